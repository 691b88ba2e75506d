"""Parses `--area` and `--contrast` into linear contrasts of areas, conditions and groups."""

import itertools
import logging
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from situated_jax.errors import InputError
from situated_jax.gaze.analysis.config import DatasetConfig
from situated_jax.gaze.analysis.observations import Observations
from situated_jax.gaze.stimuli.trial_table import Stimuli
from situated_jax.io.join import normalize_key

log = logging.getLogger(__name__)

NO_TERM = -1
MAX_DEFAULT_COUNT = 24
_WEIGHTS = {1: (1.0,), 2: (1.0, -1.0), 4: (1.0, -1.0, -1.0, 1.0)}


class Term(NamedTuple):
    """The trials of a condition, of a group of participants, or both. None matches any value."""

    condition: str | None = None
    group: str | None = None

    def __str__(self) -> str:
        return ":".join(level for level in self if level is not None)


class Contrast(NamedTuple):
    """An outcome, and a comparison of its means.

    Attributes:
      areas: The outcome is the proportion on one area, or the first's minus the second's.
      terms: One term (no comparison), two (A - B) or four ((A - B) - (C - D)).
    """

    areas: tuple[str, ...]
    terms: tuple[Term, ...] = (Term(),)

    @property
    def weights(self) -> Float[np.ndarray, " terms"]:
        return np.array(_WEIGHTS[len(self.terms)])

    @property
    def name(self) -> str:
        """For example, "Target: restrictive minus neutral"."""
        pairs = [
            " minus ".join(map(str, pair))
            for pair in itertools.batched(self.terms, 2, strict=False)
        ]
        comparison = pairs[0] if len(pairs) == 1 else "({}) minus ({})".format(*pairs)
        return ": ".join(filter(None, [" minus ".join(self.areas), comparison]))

    @property
    def has_groups(self) -> bool:
        return any(term.group is not None for term in self.terms)

    def compute_outcomes(self, observations: Observations) -> Float[np.ndarray, "recordings bins"]:
        """Returns the outcome, which for two areas is NaN in recordings that lack either."""
        outcomes = observations.compute_area(self.areas[0])
        if len(self.areas) == 1:
            return outcomes
        has_both = observations.areas[self.areas[0]] & observations.areas[self.areas[1]]
        differences = outcomes - observations.compute_area(self.areas[1])
        return np.where(has_both[:, None], differences, np.nan)

    def assign_terms(self, labels: pd.DataFrame) -> Int[np.ndarray, " rows"]:
        """Returns the index of the term that each row of `labels` belongs to, or `NO_TERM`."""
        indices = np.full(len(labels), NO_TERM)
        for index, term in enumerate(self.terms):
            is_member = np.ones(len(labels), bool)
            for column, level in term._asdict().items():
                if level is not None:
                    is_member &= (labels[column] == level).to_numpy()
            if (indices[is_member] != NO_TERM).any():
                raise InputError(f"--contrast: the trials of {term} also belong to an earlier term")
            indices[is_member] = index
        return indices


def parse_areas(text: str, area_names: Collection[str]) -> tuple[str, ...]:
    """Resolves the comma-separated names of `--area` to their spellings in `area_names`."""
    areas = []
    for name in text.split(","):
        if (area := _find_level(name.strip("_"), area_names)) is None:
            raise InputError(
                f"--area: there is no area {name.strip()!r}; "
                f"choose from {_format_levels(area_names)}"
            )
        areas.append(area)
    if len(set(areas)) < len(areas):
        raise InputError(f"--area={text}: expected two different areas")
    return tuple(areas)


def list_levels(observations: Observations, stimuli: Stimuli | None) -> tuple[list[str], list[str]]:
    """Returns the conditions, in the sheet's order or else sorted, and the sorted groups."""
    labels = observations.labels
    conditions = sorted(labels["condition"].unique(), key=str.casefold)
    if stimuli is not None:
        conditions = [
            x for x in stimuli.design["condition"].unique() if x in conditions
        ] or conditions
    return conditions, sorted(labels["group"].unique()) if "group" in labels else []


def _parse_terms(text: str, conditions: Sequence[str], groups: Sequence[str]) -> tuple[Term, ...]:
    """Resolves each value of `--contrast`: CONDITION, GROUP or CONDITION:GROUP."""
    terms = []
    for value in text.split(","):
        first, _, second = value.rpartition(":")
        candidates = [(value, None), (None, value), (first, second), (second, first)]
        for condition_text, group_text in candidates:
            term = Term(_find_level(condition_text, conditions), _find_level(group_text, groups))
            if (term.condition is None, term.group is None) == (
                condition_text is None,
                group_text is None,
            ):
                terms.append(term)
                break
        else:
            hint = (
                f", or the groups {_format_levels(groups)}, or CONDITION:GROUP"
                if groups
                else "; to compare groups of participants, give --people_columns=group=COLUMN"
            )
            raise InputError(
                f"--contrast: there is no condition {value.strip()!r}; "
                f"choose from {_format_levels(conditions)}{hint}"
            )
    return tuple(terms)


def parse_contrast(
    area: str,
    contrast: str | None,
    area_names: Collection[str],
    conditions: Sequence[str],
    groups: Sequence[str] = (),
) -> Contrast:
    """Resolves the flags to a single contrast.

    Args:
      area: The value of `--area`.
      contrast: The value of `--contrast`. It may be None for two areas, or for two conditions.
      area_names: The valid areas.
      conditions: The valid conditions, in their default order.
      groups: The valid groups of participants.

    Returns:
      The contrast.
    """
    areas = parse_areas(area, area_names)
    if contrast:
        return Contrast(areas, _parse_terms(contrast, conditions, groups))
    if len(areas) == 2:
        return Contrast(areas)
    if len(conditions) != 2:
        raise InputError(
            f"give --contrast two or four of the conditions {_format_levels(conditions)}, "
            "or give --area two areas"
        )
    return Contrast(areas, tuple(map(Term, conditions)))


def list_contrasts(
    config: DatasetConfig, observations: Observations, stimuli: Stimuli | None
) -> list[Contrast]:
    """Lists the requested contrasts, with defaults for the flags that are omitted.

    Args:
      config: Without `contrast`, each pair of conditions is compared, and each competitor with a
        distractor. Without `area`, that is done for the sheet's areas other than distractors or,
        without a sheet, for the target if there is one.
      observations: The recordings.
      stimuli: The sheet, which also gives the order of the conditions.

    Returns:
      At most `MAX_DEFAULT_COUNT` contrasts that have data on all their terms.
    """
    labels, names = observations.labels, list(observations.areas)
    conditions, groups = list_levels(observations, stimuli)
    if config.area and (config.contrast or "," in config.area):
        return [parse_contrast(config.area, config.contrast, names, conditions, groups)]
    if stimuli is not None:
        areas = [x for x in names if x in stimuli.areas and x not in stimuli.distractors]
        areas.sort(key=lambda name: name != stimuli.target)
        area_pairs = list(itertools.product(stimuli.competitors, stimuli.distractors[:1]))
    else:
        areas = [name for name in names if name.lower().startswith("target")] or names
        area_pairs = []
    if config.area:
        areas = list(parse_areas(config.area, names))
        area_pairs = list(itertools.product(areas, stimuli.distractors[:1] if stimuli else ()))
    if config.contrast:
        area_pairs, all_terms = [], [_parse_terms(config.contrast, conditions, groups)]
    else:
        all_terms = list(itertools.islice(itertools.combinations(map(Term, conditions), 2), 1000))
    candidates = itertools.chain(
        (Contrast(pair) for pair in area_pairs if len(set(pair) & set(names)) == 2),
        (Contrast((name,), terms) for terms in all_terms for name in areas),
    )

    def has_data(contrast: Contrast) -> bool:
        is_displayed = np.all([observations.areas[name] for name in contrast.areas], axis=0)
        terms = contrast.assign_terms(labels)[is_displayed]
        return len(np.unique(terms[terms != NO_TERM])) == len(contrast.terms)

    contrasts = list(itertools.islice(filter(has_data, candidates), MAX_DEFAULT_COUNT + 1))
    if config.contrast and not contrasts:
        raise InputError(
            f"--contrast={config.contrast}: no area occurs in all of these; give --area"
        )
    if len(contrasts) > MAX_DEFAULT_COUNT:
        log.warning("Only %d contrasts are tested; give --area and --contrast.", MAX_DEFAULT_COUNT)
    return contrasts[:MAX_DEFAULT_COUNT]


def _find_level(text: str | None, levels: Collection[str]) -> str | None:
    """Returns the level that `text` spells exactly, or else the only one that it normalizes to."""
    if text is None or text.strip() in levels:
        return text and text.strip()
    matches = [level for level in levels if normalize_key(level) == normalize_key(text)]
    return matches[0] if len(matches) == 1 else None


def _format_levels(levels: Iterable[str]) -> str:
    return ", ".join(itertools.islice(levels, 20))
