"""`--pool`: replacements for flagged distractors, from the user's spare images."""

import logging
from collections.abc import Mapping, Sequence

import numpy as np
from jaxtyping import Float

from situated_jax.errors import InputError
from situated_jax.gaze.listener import expectation, meaning, phonology
from situated_jax.gaze.listener.language import Interpretation
from situated_jax.gaze.listener.utterance import Utterance
from situated_jax.gaze.prediction import item_flags
from situated_jax.gaze.prediction.item_flags import Flag
from situated_jax.gaze.prediction.targets import Design, Target
from situated_jax.gaze.stimuli.names import NAMES_HINT, is_opaque, resolve_object_names
from situated_jax.gaze.stimuli.trial_table import Stimuli, Trial
from situated_jax.gaze.stimuli.words import IMAGE_SUFFIX, ObjectName, find_name, parse_object_name
from situated_jax.io import documents, tables
from situated_jax.io.paths import PathLike, as_path
from situated_jax.io.text import read_text
from situated_jax.nn.pretrained.output_cache import CachedLanguageModel

log = logging.getLogger(__name__)

MAX_POOL_SIZE = 5000
FIT_MARGIN = 0.5  # by which a replacement's fit must lie below the threshold for a flag
MAX_COSINE = 0.25  # with the target; about 7% of unrelated pairs exceed it
ANIMACY_COST = 3.0  # people and animals attract fixations, and are preferred less
NO_REPLACEMENT = "(none)"
_LABEL_COLUMNS = ("file", "filename", "file_name", "image", "picture", "name", "object", "word")
_REJECTED_COST = 1e6


def read_pool(source: PathLike, stimuli: Stimuli) -> dict[str, ObjectName]:
    """Reads the candidate objects that the trials do not already show.

    Args:
      source: A directory of images, a file with one image or name on each line, or a table with a
        column `file`, a column `name`, or both.
      stimuli: The trials, whose settings say how images are named.

    Returns:
      The name of each candidate, by its label. Of several labels with one name, the first is kept.
    """
    if stimuli.boxes is not None or stimuli.language != "en":
        raise InputError("--pool needs English sentences, and a trial table without `boxes`")
    entries = _read_entries(source)
    if not 1 <= len(entries) <= MAX_POOL_SIZE:
        raise InputError(f"{source}: has {len(entries):,} objects; expected 1 to {MAX_POOL_SIZE:,}")
    unnamed = [label for label, name in entries.items() if not name]
    names = entries | resolve_object_names(unnamed, stimuli.config)
    if opaque := [name for name in names.values() if is_opaque(name)]:
        raise InputError(f"{source}: {opaque[0]!r} is not a spoken name; {NAMES_HINT}")
    used_names = {parse_object_name(name) for trial in stimuli.trials for name in trial.objects}
    labels_by_name: dict[ObjectName, str] = {}
    for label, name in names.items():
        if (parsed := parse_object_name(name)).words and parsed not in used_names:
            labels_by_name.setdefault(parsed, label)
    if not labels_by_name:
        raise InputError(f"{source}: the trials already show all of its objects")
    return {label: name for name, label in labels_by_name.items()}


def assign_replacements(
    pool: Mapping[str, ObjectName],
    flags: Mapping[str, Sequence[Flag]],
    design: Design,
    interpretation: Interpretation,
    model: CachedLanguageModel,
) -> dict[str, str]:
    """Assigns candidates to flagged distractors, each at most once, at the least total cost.

    A candidate must not fit the verb, resemble the target in meaning, begin with its first phoneme,
    rhyme with it, or occur in the sentence.

    Args:
      pool: The result of `read_pool`.
      flags: Each item's flags.
      design: The critical trials.
      interpretation: The listener's output for them.
      model: The language model.

    Returns:
      For each item with flagged distractors, their replacements in order, separated by "; ".
    """
    from scipy.optimize import linear_sum_assignment  # slow to import

    slots = {
        (item, flag.distractor): flag.target
        for item, entries in flags.items()
        for flag in entries
        if flag.distractor
    }
    if not slots:
        return {}
    names, targets = list(pool.values()), set(slots.values())
    queries = {
        target: expectation.build_name_query(_get_context(design, target), names)
        for target in targets
        if item_flags.has_context(design, interpretation, target)
    }
    scores = expectation.run_queries(model, queries)
    embeddings = meaning.embed_phrases(model, map(str, names))
    costs_by_target = {
        target: _compute_costs(
            design, interpretation, target, names, embeddings, scores.get(target)
        )
        for target in targets
    }
    costs = np.array([costs_by_target[target] for target in slots.values()])
    labels, assigned = list(pool), [NO_REPLACEMENT] * len(slots)
    for slot_index, pool_index in zip(*linear_sum_assignment(costs), strict=True):
        if costs[slot_index, pool_index] < _REJECTED_COST:
            assigned[slot_index] = labels[pool_index]
    if missing_count := assigned.count(NO_REPLACEMENT):
        log.warning("--pool has no suitable object for %d flagged distractor(s).", missing_count)
    replacements: dict[str, list[str]] = {}
    for (item, _), label in zip(slots, assigned, strict=True):
        replacements.setdefault(item, []).append(label)
    return {item: "; ".join(item_labels) for item, item_labels in replacements.items()}


def _read_entries(source: PathLike) -> dict[str, str]:
    """Returns each label with the spoken name that `source` gives for it, or with ""."""
    if (path := as_path(source)).is_dir():
        files = (file.relative_to(path) for file in sorted(path.rglob("*")) if file.is_file())
        visible = (file for file in files if not any(x.startswith(".") for x in file.parts))
        return {file.as_posix(): "" for file in visible if IMAGE_SUFFIX.search(file.name)}
    if documents.get_suffix(path) != ".xlsx":
        lines = [line.strip() for line in read_text(path, limit_mb=10).splitlines() if line.strip()]
        first_line = lines[0].strip('"').lower() if lines else ""
        if first_line not in _LABEL_COLUMNS and not any(x in first_line for x in ",;\t"):
            return dict.fromkeys((line.strip('"') for line in lines), "")
    rows = tables.read_table(source, ["|".join(_LABEL_COLUMNS)])
    name_column = tables.find_column(rows, "name")
    return {row["file"]: row.get(name_column or "", "") for row in rows.values() if row["file"]}


def _get_context(design: Design, target: Target) -> tuple[str, ...]:
    words = design.stimuli.trials[target.trial_index].words[: target.determiner + 1]
    return Utterance.from_trial(Trial(words, ())).tokens


def _compute_costs(
    design: Design,
    interpretation: Interpretation,
    target: Target,
    names: Sequence[ObjectName],
    embeddings: Mapping[str, meaning.Embedding],
    scores: Float[np.ndarray, " names"] | None,
) -> Float[np.ndarray, " names"]:
    """Returns each candidate's cost for `target`. `scores` is None if no verb predicts it."""
    words, objects = design.stimuli.trials[target.trial_index]
    target_name = str(parse_object_name(objects[target.object_index]))
    vectors = np.array([embeddings[str(name)].vector for name in names])
    cosines = vectors @ interpretation.embeddings[target_name].vector
    spoken = item_flags.get_spoken_noun(design, target)
    is_rejected = (cosines > MAX_COSINE) | [
        bool(find_name(words, str(name)))
        or any(phonology.match_phonemes(spoken, word).any() for word in name.words)
        for name in names
    ]
    costs = item_flags.SIMILARITY_WEIGHT * cosines
    if scores is not None:
        trial_scores = interpretation.name_scores[target.trial_index]
        target_score = float(trial_scores[target.determiner, target.object_index])
        costs = item_flags.compute_fit(scores, target_score, cosines)
        is_rejected |= (costs > item_flags.FIT_THRESHOLD - FIT_MARGIN) | (scores > target_score)
    animacies = np.array([embeddings[str(name)].animacy for name in names])
    return np.where(is_rejected, _REJECTED_COST, costs + ANIMACY_COST * animacies)
