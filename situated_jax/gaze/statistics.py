"""Tests of a linear contrast between conditions, by participant (F1), by item (F2) and by both.

A contrast is a weighted sum of term means, such as A - B or (A - B) - (C - D). Each trial belongs
to one participant, item and term. Arrays of values have a row for each trial and a column for each
independent analysis, such as a time bin or a simulated experiment. NaN marks a missing value.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import sparse, special
from scipy.sparse import csgraph

MIN_WELCH_DOF = 3  # in each block
MAX_LIST_IMBALANCE = 0.25  # proportion of item weight that may fail to cancel across lists

type Values = Float[np.ndarray, "trials columns"]
type Scores = Float[np.ndarray, "units columns"]


class Estimate(NamedTuple):
    """A contrast's value, sampling variance and degrees of freedom, for each column."""

    effect: np.ndarray
    variance: np.ndarray
    dof: np.ndarray

    @property
    def t_value(self) -> np.ndarray:
        with np.errstate(invalid="ignore", divide="ignore"):
            return self.effect / np.sqrt(self.variance)

    @property
    def p_value(self) -> np.ndarray:
        """The two-sided p value."""
        return 2 * special.stdtr(self.dof, -abs(self.t_value))

    @property
    def margin(self) -> np.ndarray:
        """The half-width of the 95% confidence interval."""
        return special.stdtrit(self.dof, 0.975) * np.sqrt(self.variance)


class Grouping(NamedTuple):
    """How trials reduce to one score for each unit (participant or item).

    A block is a set of terms that are observed within the same units: a paired contrast has one
    block, and a comparison of two groups has two. The contrast is the signed sum of block means.

    Attributes:
      membership: Indicator matrix from trials to cells, which are (unit, term) pairs.
      score_weights: Matrix from cell means to unit scores.
      unit_ids: Each score's unit. Units that lack a term of their block have no score.
      blocks: Each score's block.
      lists: Each score's counterbalancing list, numbered across blocks.
      signs: Each block's sign in the contrast.
    """

    membership: sparse.csr_array
    score_weights: sparse.csr_array
    unit_ids: Int[np.ndarray, " units"]
    blocks: Int[np.ndarray, " units"]
    lists: Int[np.ndarray, " units"]
    signs: Float[np.ndarray, " blocks"]

    @property
    def is_between(self) -> bool:
        """Whether different terms are observed in different units."""
        return len(self.signs) > 1

    @property
    def list_blocks(self) -> Int[np.ndarray, " lists"]:
        """Each list's block."""
        return self.blocks[np.unique(self.lists, return_index=True)[1]]


class Design(NamedTuple):
    """The groupings of an experiment's trials. `items` is None if items are not identified."""

    participants: Grouping
    items: Grouping | None
    terms: Int[np.ndarray, " trials"]
    weights: Float[np.ndarray, " terms"]

    @property
    def primary_test(self) -> str:
        """F1 if items are counterbalanced, otherwise quasi-F (Raaijmakers et al. 1999)."""
        return "quasi_f" if self.items is not None and self.items.is_between else "by_participant"

    @property
    def permutation_unit(self) -> str:
        """The unit to which terms were assigned, whose permutation test is exact."""
        is_between_items = self.items is not None and self.items.is_between
        return "item" if is_between_items and not self.participants.is_between else "participant"

    @property
    def description(self) -> str:
        """For example, "within participants, between items"."""
        groupings = {"participants": self.participants, "items": self.items}
        words_by_block_count = {len(self.weights): "between", 1: "within"}
        return ", ".join(
            f"{words_by_block_count.get(len(grouping.signs), 'within and between')} {name}"
            for name, grouping in groupings.items()
            if grouping is not None
        )


class TestResults(NamedTuple):
    """F1, F2 and the quasi-F, as t tests. The last two are NaN without items."""

    by_participant: Estimate
    by_item: Estimate
    quasi_f: Estimate

    @property
    def p_values(self) -> dict[str, np.ndarray]:
        participant_p, item_p = self.by_participant.p_value, self.by_item.p_value
        return {
            "by_participant": participant_p,
            "by_item": item_p,
            "both": np.maximum(participant_p, item_p),
            "quasi_f": self.quasi_f.p_value,
        }


def build_design(
    participants: Int[np.ndarray, " trials"],
    items: Int[np.ndarray, " trials"] | None,
    terms: Int[np.ndarray, " trials"],
    weights: Float[np.ndarray, " terms"],
) -> Design:
    """Infers pairing and counterbalancing lists from the trials that were run.

    Args:
      participants: Each trial's participant index.
      items: Each trial's item index, or None if unknown.
      terms: Each trial's index into `weights`.
      weights: Each term's weight in the contrast.

    Returns:
      The design, which holds for any values of these trials.
    """
    return Design(
        _group_trials(participants, items, terms, weights),
        None if items is None else _group_trials(items, participants, terms, weights),
        terms,
        weights,
    )


def run_tests(values: Values, design: Design) -> TestResults:
    """Returns the three tests of the contrast, for each column of `values`."""
    by_participant = estimate_contrast(values, design.participants)
    if design.items is None:
        missing = np.full(values.shape[1], np.nan)
        return TestResults(by_participant, *[Estimate(missing, missing, missing)] * 2)
    by_item = estimate_contrast(values, design.items)
    mean_square, residual_dof = estimate_residual_variance(values, design)
    term_counts = build_indicator(design.terms, len(design.weights)) @ _count_values(values)
    with np.errstate(invalid="ignore", divide="ignore"):
        # Both variances contain the trial noise, so it is subtracted once (Satterthwaite 1946).
        noise = mean_square * (design.weights[:, None] ** 2 / term_counts).sum(axis=0)
        variances = np.stack([by_participant.variance, by_item.variance, -noise])
        dofs = np.stack([by_participant.dof, by_item.dof, residual_dof])
        # The floors keep the test at its nominal level where the subtraction leaves little.
        variance = np.maximum(variances.sum(axis=0), variances[:2].min(axis=0))
        dof = np.maximum(variance**2 / (variances**2 / dofs).sum(axis=0), dofs[:2].min(axis=0))
    return TestResults(by_participant, by_item, Estimate(by_participant.effect, variance, dof))


def estimate_contrast(values: Values, grouping: Grouping) -> Estimate:
    """Returns the t test over unit scores: paired within a block, and Welch's between blocks.

    Lists are a between-unit factor of the model, so their differences leave the error term
    together with their degrees of freedom (Pollatsek & Well 1995).
    """
    scores = compute_scores(values, grouping)
    by_list = build_indicator(grouping.lists)
    filled = np.nan_to_num(scores)
    by_block = build_indicator(grouping.list_blocks, len(grouping.signs))
    counts = by_list @ _count_values(scores)
    inverse_counts = (counts > 0) / counts.clip(1)
    list_means = by_list @ filled * inverse_counts
    square_sums = by_list @ np.nan_to_num(scores - list_means[grouping.lists]) ** 2
    list_counts = by_block @ (counts > 0).astype(float)
    dof = by_block @ counts - list_counts
    with np.errstate(invalid="ignore", divide="ignore"):
        means = by_block @ list_means / list_counts
        mean_squares = np.where(dof > 0, by_block @ square_sums / dof, np.nan)
        variances = mean_squares * (by_block @ inverse_counts) / list_counts**2
    if not grouping.is_between:
        return Estimate(grouping.signs[0] * means[0], variances[0], np.where(dof, dof, np.nan)[0])
    with np.errstate(invalid="ignore", divide="ignore"):
        welch_dof = variances.sum(axis=0) ** 2 / (variances**2 / dof).sum(axis=0)
    # Equal blocks give the pooled t, and Welch's correction halves its level if they are tiny.
    is_pooled = (np.ptp(dof, axis=0) == 0) & (dof[0] < MIN_WELCH_DOF)
    total_dof = np.where(is_pooled, dof.sum(axis=0), welch_dof)
    return Estimate(grouping.signs @ means, variances.sum(axis=0), total_dof)


def compute_scores(values: Values, grouping: Grouping) -> Scores:
    """Returns each unit's contrast within its block, or NaN where it lacks a term."""
    return grouping.score_weights @ compute_group_means(values, grouping.membership)


def estimate_residual_variance(values: Values, design: Design) -> tuple[np.ndarray, np.ndarray]:
    """Returns the mean square and degrees of freedom left by participant and item means."""
    residuals, dof = values, _count_values(values).sum(axis=0, dtype=float)
    for grouping in (design.participants, design.items):
        if grouping is not None:
            means = compute_group_means(residuals, grouping.membership)
            residuals = residuals - grouping.membership.T @ np.nan_to_num(means).astype(
                values.dtype
            )
            dof = dof - _count_values(means).sum(axis=0)
    if design.items is not None:
        # Each connected set of participant and item cells has one redundant mean.
        links = design.participants.membership @ design.items.membership.T
        graph = sparse.block_array([[None, links], [links.T, None]])
        dof = dof + csgraph.connected_components(graph, return_labels=False)
    dof = np.where(dof > 0, dof, np.nan)
    return np.nansum(residuals**2, axis=0, dtype=float) / dof, dof


def compute_group_means(
    values: Values, membership: sparse.csr_array
) -> Float[np.ndarray, "groups columns"]:
    """Returns the mean of each group's rows, ignoring NaN. A group without values gets NaN."""
    is_missing = np.isnan(values)
    if not is_missing.any():
        sums, counts = membership @ values, membership.sum(axis=1)[:, None]
    else:
        sums, counts = membership @ np.where(is_missing, 0, values), membership @ ~is_missing
    with np.errstate(invalid="ignore", divide="ignore"):
        return sums.astype(float) / counts


def build_indicator(groups: Int[np.ndarray, " rows"], count: int | None = None) -> sparse.csr_array:
    """Returns the `count` by rows matrix that has a 1 in the row of each column's group."""
    shape = (groups.max(initial=-1) + 1 if count is None else count, len(groups))
    ones = np.ones(len(groups), np.float32)
    return sparse.csr_array((ones, (groups, np.arange(len(groups)))), shape=shape)


def _count_values(values: np.ndarray) -> np.ndarray:
    """Returns 1 for each value that is not NaN, and otherwise 0."""
    return (~np.isnan(values)).astype(values.dtype)


def _group_trials(
    units: np.ndarray, crossed_units: np.ndarray | None, terms: np.ndarray, weights: np.ndarray
) -> Grouping:
    """Groups trials by `units`. Lists are inferred from `crossed_units`, if those are known."""
    unit_ids, units = np.unique(units, return_inverse=True)
    cell_keys, cells = np.unique(units * len(weights) + terms, return_inverse=True)
    cell_indices = np.full((len(unit_ids), len(weights)), -1)
    cell_indices.flat[cell_keys] = np.arange(len(cell_keys))
    has_term = cell_indices >= 0
    term_blocks = _find_blocks(has_term)

    score_weights, scored_units, signs = [], [], []
    lists: list[np.ndarray] = []
    for block in range(term_blocks.max() + 1):
        (block_terms,) = np.nonzero(term_blocks == block)
        (members,) = np.nonzero(has_term[:, block_terms].all(axis=1))
        signs.append(np.sign(weights[block_terms[0]]))
        score_weights.append(
            sum(
                signs[-1] * weights[term] * build_indicator(indices, len(cell_keys)).T
                for term, indices in zip(
                    block_terms, cell_indices[members].T[block_terms], strict=True
                )
            )
        )
        block_lists = np.zeros(len(members), int)
        if crossed_units is not None and len(block_terms) > 1:
            is_run = np.zeros((len(unit_ids), crossed_units.max() + 1, len(weights)), bool)
            is_run[units, crossed_units, terms] = True
            block_lists = _infer_lists(is_run[members][..., block_terms], weights[block_terms])
        lists.append(block_lists + sum(previous.max(initial=-1) + 1 for previous in lists))
        scored_units.append(unit_ids[members])
    return Grouping(
        build_indicator(cells),
        sparse.vstack(score_weights, format="csr"),
        np.concatenate(scored_units),
        np.repeat(np.arange(len(signs)), [len(ids) for ids in scored_units]),
        np.concatenate(lists),
        np.array(signs, float),
    )


def _find_blocks(has_term: Bool[np.ndarray, "units terms"]) -> Int[np.ndarray, " terms"]:
    """Two terms share a block if most units that have either of them have both."""
    both_counts = has_term.T.astype(int) @ has_term
    either_counts = np.add.outer(*[both_counts.diagonal()] * 2) - both_counts
    return csgraph.connected_components(2 * both_counts > either_counts)[1]


def _infer_lists(
    is_run: Bool[np.ndarray, "units crossed terms"], weights: Float[np.ndarray, " terms"]
) -> Int[np.ndarray, " units"]:
    """Groups the units that met the crossed units in the same terms, despite missing trials.

    Returns a single list unless the groups form a Latin square, in which the crossed units' own
    means cancel. With random assignment those means are part of the sampling error.
    """
    single_list = np.zeros(len(is_run), int)
    lists, templates = single_list.copy(), is_run[:0]
    for unit in np.argsort(-is_run.sum(axis=(1, 2)), kind="stable"):
        is_met = is_run[unit].any(axis=-1)
        overlaps = (templates.any(axis=-1) & is_met).sum(axis=1)
        agreements = (templates & is_run[unit]).any(axis=-1).sum(axis=1)
        (matches,) = np.nonzero((agreements == overlaps) & (2 * overlaps > is_met.sum()))
        if len(matches):
            lists[unit] = matches[0]
            templates[matches[0]] |= is_run[unit]
        elif 2 * (len(templates) + 1) <= len(is_run):
            lists[unit] = len(templates)
            templates = np.concatenate([templates, is_run[unit, None]])
        else:
            return single_list
    loadings = templates / templates.sum(axis=1, keepdims=True) * weights
    imbalance = abs(loadings.sum(axis=(0, 2))).sum()
    return lists if imbalance < MAX_LIST_IMBALANCE * abs(loadings).sum() else single_list
