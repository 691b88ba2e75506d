"""Summarises a world, and lists the words that training would never include."""

import dataclasses
from collections.abc import Iterator

import numpy as np

from situated_jax.comprehension.config import Config
from situated_jax.comprehension.data.corpus import sample_corpus
from situated_jax.comprehension.world.definition import World
from situated_jax.comprehension.world.grammar import NO_WORD, build_grammar
from situated_jax.comprehension.world.reader import load_world
from situated_jax.errors import InputError
from situated_jax.io.paths import PathLike

EXAMPLE_COUNT = 5
MAX_LISTED_WORDS = 8


@dataclasses.dataclass(frozen=True, repr=False)
class WorldSummary:
    """The output of `comprehension world`."""

    facts: dict[str, str]
    examples: list[str]
    problems: list[str]

    def __repr__(self) -> str:
        lines = [f"{name:24}{value}" for name, value in self.facts.items()]
        lines += ["", "Sentences:", *(f"  {line}" for line in self.examples), ""]
        lines.append("Problems:" if self.problems else "No problems found.")
        lines += [f"  {line}" for line in self.problems]
        return "\n".join(lines)


def summarise_world(path: PathLike | None = None) -> WorldSummary:
    """Computes a world's statistics, example sentences and problems.

    Args:
      path: A world file; by default the built-in world.

    Returns:
      A summary, which prints as text.

    Raises:
      InputError: The file is not a valid world.
    """
    world = load_world(path)
    events = world.events
    vocabulary = list(world.words)
    weights = world.compute_frequencies(events)
    rng = np.random.default_rng(0)
    sampled_events = rng.choice(
        events, min(EXAMPLE_COUNT, len(events)), replace=False, p=weights / weights.sum()
    )
    sentences = build_grammar(world).sample_sentences(sampled_events, rng)
    action_counts = world.possible.any(axis=2).sum(axis=1)
    patient_counts = world.possible[..., :-1].sum(axis=2)
    function_words = vocabulary[len(world.objects) + len(world.actions) :]
    facts = {
        "objects": len(world.objects),
        "actions": len(world.actions),
        "function words": ", ".join(function_words) or "none",
        "templates": len(world.templates) or "agent action [patient]",
        "possible events": f"{len(events):,}",
        "frequency ratio": f"{weights.max() / weights.min():,g} : 1",
        "actions of an agent": f"{_average_nonzero(action_counts):.1f}",
        "patients of an action": f"{_average_nonzero(patient_counts):.1f} for a given agent",
    }
    return WorldSummary(
        {name: str(value) for name, value in facts.items()},
        [" ".join(vocabulary[word] for word in words if word != NO_WORD) for words in sentences],
        list(_iter_problems(world)),
    )


def _average_nonzero(counts: np.ndarray) -> float:
    return counts.sum() / max(np.count_nonzero(counts), 1)


def _iter_problems(world: World) -> Iterator[str]:
    vocabulary = np.array(list(world.words))
    unused_ids = np.setdiff1d(np.arange(world.nothing), world.events[:, ::2])
    if len(unused_ids):
        yield f"In no event, and so never trained: {_format_words(vocabulary[unused_ids])}."
    try:
        train_words = sample_corpus(world, Config()).train.words
    except InputError as error:
        yield f"Too small to train on: it {error}."
        return
    untrained = np.delete(vocabulary, np.append(train_words[train_words != NO_WORD], unused_ids))
    if len(untrained):
        yield (
            f"In no training sentence under the default settings: {_format_words(untrained)}. "
            "Give them more events, or train with more --scenes."
        )


def _format_words(names: np.ndarray) -> str:
    text = ", ".join(names[:MAX_LISTED_WORDS])
    return (
        text
        if len(names) <= MAX_LISTED_WORDS
        else f"{text} and {len(names) - MAX_LISTED_WORDS} more"
    )
