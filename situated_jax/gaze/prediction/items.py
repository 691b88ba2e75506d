"""The table of items: each one's predicted effect, or the reason why it has none."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float

from situated_jax.gaze.linking.timeline import compute_area_proportion, compute_masked_mean
from situated_jax.gaze.prediction.targets import Design

CONTRAST_SIGNS = (1, -1, -1, 1)  # of A - B, or of (A - B) - (C - D)


def build_item_table(
    design: Design,
    proportions: Float[np.ndarray, "trials times objects"],
    is_in_window: Bool[np.ndarray, "trials times"],
    contrast: Sequence[str] | None,
    scope_reasons: Mapping[str, str],
) -> pd.DataFrame:
    """Computes each item's mean fixation proportions and effect.

    Args:
      design: The critical trials.
      proportions: Their expected fixation proportions.
      is_in_window: The samples to average.
      contrast: The two or four conditions to compare. By default an item with two conditions has
        the difference between them, in the table's order, and any other item that between the area
        and a distractor.
      scope_reasons: The items that the listener cannot predict.

    Returns:
      The columns `item`, `sentence`, `share_CONDITION`, `effect`, `effect_of` and `reason`.
    """
    stimuli = design.stimuli
    area = stimuli.target or next(iter(stimuli.areas))
    if stimuli.competitors and (design.late_starts or not design.is_anticipatory):
        area = stimuli.competitors[0]

    def compute_window_mean(objects: np.ndarray) -> np.ndarray:
        return compute_masked_mean(compute_area_proportion(proportions, objects), is_in_window, 1)

    is_unrelated = design.find_unrelated_objects()
    shares = compute_window_mean(stimuli.areas[area])
    advantages = shares - compute_window_mean(is_unrelated) / is_unrelated.sum(axis=1).clip(1)
    trials = stimuli.design.assign(share=shares, advantage=advantages)
    by_item, conditions = trials.groupby("item", sort=False), trials["condition"].unique()
    means = trials.groupby(["item", "condition"])["share"].mean().unstack()[conditions]
    advantage_by_item, rows = by_item["advantage"].mean(), []
    for item, trial_indices in by_item.indices.items():
        item_means = means.loc[item]
        compared = contrast or (list(item_means.dropna().index) if item_means.count() == 2 else [])
        if compared:
            effect = item_means[list(compared)].to_numpy() @ CONTRAST_SIGNS[: len(compared)]
            label = f"{area}: {_format_contrast(compared)}"
            missing = f"the item lacks a compared condition, or has no {area} in its window"
        else:
            effect, label = advantage_by_item[item], f"{area} minus a distractor"
            missing = f"the item has no {area} in its window, or no unrelated object to compare"
        reason = scope_reasons.get(item, missing if np.isnan(effect) else "")
        is_predicted = item not in scope_reasons
        rows.append(
            {"item": item, "sentence": " ".join(stimuli.trials[trial_indices[0]].words)}
            | {f"share_{name}": x if is_predicted else np.nan for name, x in item_means.items()}
            | {"effect": np.nan if reason else effect, "effect_of": label, "reason": reason}
        )
    return pd.DataFrame(rows)


def _format_contrast(conditions: Sequence[str]) -> str:
    template = "{} minus {}" if len(conditions) == 2 else "({} minus {}) minus ({} minus {})"
    return template.format(*conditions)
