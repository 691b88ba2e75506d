"""The scope check: why the language listener cannot predict an item's effect.

It needs no language model, so `gaze power` can run it before any slow step.
"""

import itertools
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from situated_jax.gaze.listener import descriptions, grammar, phonology
from situated_jax.gaze.listener.utterance import Utterance
from situated_jax.gaze.stimuli.trial_table import Stimuli

# Recordings of one sentence whose durations differ by more than this ratio manipulate speech rate.
MIN_DURATION_RATIO = 1.2
MIN_SHARED_LETTERS = 2
SAME_STIMULI_REASON = "the conditions have the same words and objects; prosody is not modelled"


def find_scope_reasons(
    stimuli: Stimuli, conditions: Sequence[str] | None, has_language_model: bool
) -> dict[str, str]:
    """Finds the items whose effect depends on something that the listener has no cue for.

    Args:
      stimuli: The trials, without fillers.
      conditions: The compared conditions: none, A and B, or A, B, C and D for (A - B) - (C - D).
        With None, the two conditions of each item that has exactly two.
      has_language_model: Whether the `expectation` cue is available.

    Returns:
      The reason for each such item.
    """
    utterances = [Utterance.from_trial(trial, stimuli.language) for trial in stimuli.trials]
    durations = stimuli.edges[:, -1] - stimuli.edges[:, 0]

    def compare_trials(first: int, second: int) -> str | None:
        ratio = durations[first] / durations[second]
        is_rate_different = bool(max(ratio, 1 / ratio) > MIN_DURATION_RATIO)
        pair = utterances[first], utterances[second]
        return _compare_utterances(*pair, is_rate_different, has_language_model)

    target_reasons = {
        item: reason
        for index, item in enumerate(stimuli.design["item"])
        if (reason := _check_target(stimuli, index, utterances[index]))
    }
    return _compare_conditions(stimuli, conditions, compare_trials) | target_reasons


def find_scene_reasons(
    stimuli: Stimuli, conditions: Sequence[str] | None, unchecked: Sequence[Sequence[str]]
) -> dict[str, str]:
    """Finds the items of real scenes whose conditions differ in nothing that boxes can verify.

    Args:
      stimuli: The trials, with boxes and without fillers.
      conditions: As for `find_scope_reasons`.
      unchecked: Each trial's words that the referent listener cannot verify, such as colours.

    Returns:
      The reason for each such item.
    """
    utterances = [Utterance.from_trial(trial) for trial in stimuli.trials]
    boxes = np.asarray(stimuli.boxes)

    def compare_trials(first: int, second: int) -> str | None:
        is_same_scene = utterances[first].names == utterances[second].names
        words = [*itertools.chain(*_list_differing_words(utterances[first], utterances[second]))]
        is_checked = not {*words} <= {*unchecked[first], *unchecked[second]}
        if is_checked or not is_same_scene or (boxes[first] != boxes[second]).any():
            return None
        return f"boxes cannot verify {', '.join(words)}" if words else SAME_STIMULI_REASON

    return _compare_conditions(stimuli, conditions, compare_trials)


def _compare_conditions(
    stimuli: Stimuli,
    conditions: Sequence[str] | None,
    compare_trials: Callable[[int, int], str | None],
) -> dict[str, str]:
    """An item has a reason if each trial of one condition has an equivalent trial in the other."""
    reasons = {}
    for item, design in stimuli.design.groupby("item", sort=False):
        indices = design.groupby("condition", sort=False).groups
        default_conditions = list(indices) if len(indices) == 2 else []
        for a, b in _list_pairs(default_conditions if conditions is None else conditions):
            trial_reasons = [
                next(filter(None, (compare_trials(i, j) for j in indices.get(b, ()))), "")
                for i in indices.get(a, ())
            ]
            if trial_reasons and all(trial_reasons):
                reasons[str(item)] = trial_reasons[0]
    return reasons


def _list_pairs(conditions: Sequence[str]) -> Iterator[tuple[str, ...]]:
    yield from itertools.batched(conditions, 2, strict=True)
    if len(conditions) == 4:  # an interaction also needs a cue for its second factor
        yield conditions[0], conditions[2]


def _check_target(stimuli: Stimuli, trial_index: int, utterance: Utterance) -> str | None:
    """Returns a reason if the sentence names the target but never separates it from another."""
    if stimuli.target is None or utterance.pronoun_indices:
        return None
    objects = stimuli.trials[trial_index].objects
    is_target = stimuli.areas[stimuli.target][trial_index, : len(objects)]
    referents = utterance.default_resolution.referents
    if not is_target.any() or not referents[:, is_target].any():
        return None
    target_index = int(is_target.argmax())
    is_tied = np.isclose(referents, referents[:, [target_index]]).all(axis=0) & ~is_target
    if not is_tied.any():
        return None
    return (
        f"no word separates the target {objects[target_index]!r} from "
        f"{objects[is_tied.argmax()]!r}; put the distinguishing words in their names"
    )


def _compare_utterances(
    first: Utterance, second: Utterance, is_rate_different: bool, has_language_model: bool
) -> str | None:
    if changed_names := set(first.names) ^ set(second.names):
        name_words = {word for name in changed_names for word in name.words}
        if has_language_model or _shares_onset(name_words, {*first.words, *second.words}):
            return None
        return "the conditions differ in objects that only a multilingual --language_model relates"
    if first.words == second.words:
        if is_rate_different:
            return None
        return SAME_STIMULI_REASON
    first_words, second_words = _list_differing_words(first, second)
    second = second._replace(names=first.names)
    if first.is_english:
        constructions = _list_unmodelled_constructions(first_words, second_words, first, second)
    else:
        name_words = {word for name in first.names for word in name.words}
        has_cue = has_language_model or _shares_onset(name_words, {*first_words, *second_words})
        constructions = [] if has_cue else ["it needs a multilingual --language_model"]
    if not constructions:
        return None
    difference = " / ".join(
        f"'{' '.join(words)}'" for words in (first_words, second_words) if words
    )
    return f"the listener has no cue for {difference}: {', '.join(constructions)}"


def _list_differing_words(first: Utterance, second: Utterance) -> tuple[list[str], list[str]]:
    first_counts, second_counts = Counter(first.words), Counter(second.words)
    return [*(first_counts - second_counts).elements()], [
        *(second_counts - first_counts).elements()
    ]


def _list_unmodelled_constructions(
    first_words: Sequence[str], second_words: Sequence[str], first: Utterance, second: Utterance
) -> list[str]:
    """Names what the differing words express. The list is empty if some cue separates them."""
    word_pairs = {*itertools.product(first_words, second_words)}
    word_pairs |= {(b, a) for a, b in word_pairs}
    if not word_pairs.isdisjoint(grammar.NUMBER_PAIRS):
        return []
    words, constructions = [*first_words, *second_words], []
    if first.default_resolution.is_negated.any() != second.default_resolution.is_negated.any():
        return []
    # Different names are no cue to the anticipation that precedes them.
    is_name = [descriptions.compute_name_likelihoods(word, first.scene).any() for word in words]
    for word in itertools.compress(words, np.logical_not(is_name)):
        matches = (name for name, members in grammar.UNMODELLED_WORDS.items() if word in members)
        if word in grammar.PRONOUNS:
            return []
        if construction := next(matches, None):
            constructions.append(construction)
        elif any(word == a and grammar.is_same_verb(a, b) for a, b in word_pairs):
            constructions.append("tense or modality")
        else:
            return []
    if not any(is_name) and _list_referents(first) != _list_referents(second):
        return []  # a relative clause changed the resolution
    return list(dict.fromkeys(constructions))


def _list_referents(utterance: Utterance) -> list[tuple[float, ...]]:
    """Returns the successive distinct distributions over referents."""
    rows = map(tuple, utterance.default_resolution.referents.round(3).tolist())
    return [row for row, _ in itertools.groupby(rows) if any(row)]


def _shares_onset(name_words: set[str], spoken_words: set[str]) -> bool:
    return any(
        phonology.count_shared_onset(word, name, False) >= min(MIN_SHARED_LETTERS, len(name))
        for word in spoken_words
        for name in name_words
    )
