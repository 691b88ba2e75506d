"""Matches recordings to the trials of a sheet, and look labels to its objects and areas."""

import logging
import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from situated_jax.errors import InputError
from situated_jax.gaze.stimuli.design import is_filler_label
from situated_jax.gaze.stimuli.trial_table import Stimuli
from situated_jax.io.join import join_rows, normalize_key

log = logging.getLogger(__name__)

NO_TRIAL = -1
MIN_PREFIX_LENGTH = 4  # leading rows of a sheet that suggest presentation order, if only they match
MAX_UNKNOWN_PROPORTION = 0.02  # of the labelled samples
# Labels for parts of the screen without an object, unless the sheet has an object of that name.
BACKGROUND_LABELS = frozenset(
    {"other", "away", "elsewhere", "background", "whitespace", "blank", "screen", "nothing"}
    | {"center", "centre", "middle", "cross", "fixation", "fixationcross", "fixcross", "noaoi"}
)

type ObjectMask = Bool[np.ndarray, "trials objects"]


class LookMatches(NamedTuple):
    """The meaning of each distinct (trial, label) pair in a table of looks.

    Attributes:
      pair_indices: The pair of each row.
      object_weights: The fraction of a pair's look that each object receives.
      area_weights: For each area that the labels resolve, whether a pair's look is in it.
      areas: The objects in each of those areas.
      is_coded: The objects that some label can refer to.
    """

    pair_indices: Int[np.ndarray, " rows"]
    object_weights: Float[np.ndarray, "pairs objects"]
    area_weights: dict[str, Bool[np.ndarray, " pairs"]]
    areas: dict[str, ObjectMask]
    is_coded: ObjectMask


def match_trials(stimuli: Stimuli, labels: pd.DataFrame) -> Int[np.ndarray, " recordings"]:
    """Joins recordings to trials.

    Args:
      stimuli: The sheet, including any fillers.
      labels: A row for each recording, with `participant` and any of `trial`, `item`, `condition`
        and `list`. `trial` is often presentation order, so it is used only if the others do not
        identify the trial.

    Returns:
      Each recording's index in `stimuli.drop_fillers()`, or `NO_TRIAL`.
    """
    design = stimuli.design
    keys = ["item"] if stimuli.has_item_column else []
    conditions = set(design["condition"].map(normalize_key))
    # A sheet with a single condition may leave it unnamed.
    if len(conditions) > 1 or conditions & set(map(normalize_key, labels.get("condition", ()))):
        keys.append("condition")
    if "list" in labels and len(stimuli.lists) > 1:
        keys.append("list")
        design = pd.concat(
            design.iloc[rows].assign(list=name) for name, rows in stimuli.lists.items()
        )
    is_candidate = np.ones(len(labels), bool)
    if "condition" in labels and not design["is_filler"].all():
        is_candidate = ~labels["condition"].map(is_filler_label).to_numpy(bool)
    positions = join_rows(
        labels[is_candidate],
        design,
        keys,
        fallback_keys=["trial"],
        left_name="recordings",
        right_name="trials",
        hint="give both files the same `item` and `condition`, or the same `trial`",
        allow_extra_rows=True,
    )
    rows = np.full(len(labels), NO_TRIAL)
    rows[is_candidate] = [NO_TRIAL if i is None else design.index[i] for i in positions]
    if design.duplicated([key for key in keys if key in labels] or "is_filler").any():
        _reject_presentation_order(stimuli, labels["participant"].to_numpy(), rows)
    is_critical = (rows != NO_TRIAL) & stimuli.is_critical[rows]
    if not is_critical.any():
        raise InputError("all of its recordings are of fillers")
    return np.where(is_critical, stimuli.is_critical.cumsum()[rows] - 1, NO_TRIAL)


def match_looks(
    stimuli: Stimuli, looks: pd.DataFrame, trial_indices: Int[np.ndarray, " recordings"]
) -> LookMatches:
    """Resolves each look label to objects of its trial.

    A label names an object, an area, or a family of areas, as `Distractor` does for
    `Distractor1` and `Distractor2`.

    Args:
      stimuli: The trials.
      looks: The columns `recording`, `look` and `share`.
      trial_indices: Each recording's trial.

    Returns:
      The matches.

    Raises:
      InputError: More than `MAX_UNKNOWN_PROPORTION` of the labelled samples cannot be resolved.
    """
    labels, codes = looks["look"].cat.categories, looks["look"].cat.codes.to_numpy()
    pair_indices, pairs = pd.factorize(trial_indices[looks["recording"]] * len(labels) + codes)
    trials, pair_labels = pairs // len(labels), labels[pairs % len(labels)]
    totals = np.bincount(pair_indices, looks["share"].to_numpy())

    areas = _add_area_families(stimuli.areas)
    names = {_normalize_label(name): name for name in areas}
    pair_areas = np.array([names.get(_normalize_label(label), "") for label in pair_labels])
    by_area, by_object = np.zeros((2, len(pairs), stimuli.is_present.shape[1]), bool)
    for pair, (trial, label, area) in enumerate(zip(trials, pair_labels, pair_areas, strict=True)):
        if area:
            by_area[pair] = areas[area][trial]
        if label and (position := stimuli.find_object(trial, label)) is not None:
            by_object[pair, position] = True
    # A label may be both, such as a picture of a target, so the rest of the file decides.
    is_area, is_object = by_area.any(axis=1), by_object.any(axis=1)
    names_areas = totals @ is_area > totals @ is_object
    is_area &= names_areas | ~is_object
    members = np.where(is_area[:, None], by_area, by_object)
    is_background = pair_labels.map(_normalize_label).isin(BACKGROUND_LABELS) | (pair_labels == "")
    _validate_labels(pair_labels, totals * ~is_background, members.any(axis=1), stimuli)

    is_coded = stimuli.is_present
    if names_areas:
        is_coded = np.any([areas[name] for name in set(pair_areas[is_area])], axis=0)
    area_weights = {}
    for name, mask in areas.items():
        is_inside = (members & mask[trials]).any(axis=1)
        if names_areas and name in pair_areas[is_area] and name in stimuli.areas:
            area_weights[name] = is_inside & (~is_area | (pair_areas == name))  # areas may overlap
        elif not (mask & ~is_coded).any():
            is_partial = is_inside & (members & ~mask[trials]).any(axis=1)
            if totals @ is_partial <= MAX_UNKNOWN_PROPORTION * (totals @ is_inside):
                area_weights[name] = is_inside & ~is_partial
    return LookMatches(
        pair_indices,
        (members / members.sum(axis=1, keepdims=True).clip(1)).astype(np.float32),
        area_weights,
        {name: areas[name] for name in area_weights},
        is_coded,
    )


def _reject_presentation_order(
    stimuli: Stimuli, participants: np.ndarray, rows: np.ndarray
) -> None:
    """Checks a join that relied on `trial`, whose values may be presentation order."""
    hint = "give both files the same `item`, and `condition` or `list`"
    participants, rows = participants[rows != NO_TRIAL], rows[rows != NO_TRIAL]
    is_listed = np.zeros((len(stimuli.design), len(stimuli.lists)), bool)
    for position, trial_indices in enumerate(stimuli.lists.values()):
        is_listed[trial_indices, position] = True
    if pd.DataFrame(is_listed[rows]).groupby(participants).all().any(axis=1).mean() < 0.5:
        raise InputError(
            "`trial` looks like presentation order, as it gives most participants trials from "
            f"several lists; {hint}"
        )
    is_prefix = MIN_PREFIX_LENGTH <= len(set(rows)) == rows.max() + 1 < len(stimuli.design)
    if is_prefix and not stimuli.has_trial_column:
        raise InputError(
            f"`trial` looks like presentation order, as it matches only the first {rows.max() + 1} "
            f"of the sheet's {len(stimuli.design)} rows; {hint}"
        )
    if not stimuli.has_trial_column:
        log.warning(
            "`trial` is read as the sheet's row number. If it is presentation order, %s.", hint
        )


def _add_area_families(areas: Mapping[str, ObjectMask]) -> dict[str, ObjectMask]:
    """Adds the union of areas that differ only in a final number, if that name is unused."""
    families: dict[str, list[ObjectMask]] = {}
    for name, mask in areas.items():
        families.setdefault(re.sub(r"[\W_]*\d+$", "", name), []).append(mask)
    used_names = {"", *map(_normalize_label, areas)}
    return dict(areas) | {
        name: np.any(masks, axis=0)
        for name, masks in families.items()
        if _normalize_label(name) not in used_names
    }


def _normalize_label(label: str) -> str:
    return re.sub(r"[\W_]", "", normalize_key(label))


def _validate_labels(
    labels: pd.Index, totals: np.ndarray, is_resolved: np.ndarray, stimuli: Stimuli
) -> None:
    unknown = pd.Series(totals * ~is_resolved).groupby(labels).sum().sort_values(ascending=False)
    if (unknown := unknown[unknown > 0]).empty:
        return
    proportion = unknown.sum() / totals.sum()
    listing = ", ".join(repr(label[:40]) for label in unknown.index[:6])
    message = f"{proportion:.1%} of the looks name no object or area of their trial: {listing}"
    if proportion > MAX_UNKNOWN_PROPORTION:
        example = unknown.index[0][:40]
        raise InputError(
            f"{message}; map each label to one of {', '.join(list(stimuli.areas)[:8])}, as in "
            f"--people_labels={example}=AREA, or to no object with {example}=none"
        )
    log.warning("%s. They count as looks at no object.", message)
