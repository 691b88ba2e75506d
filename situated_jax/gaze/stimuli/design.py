"""An experiment's design: each trial's item, condition and list, and which are fillers."""

import logging
import re
import unicodedata
from collections.abc import Sequence

import numpy as np
import pandas as pd

from situated_jax.errors import InputError
from situated_jax.gaze.stimuli.columns import AUDIO_SUFFIX, normalize_column
from situated_jax.io import tables

log = logging.getLogger(__name__)

NO_CONDITION = "all"
MAX_FACTOR_LEVELS = 12
_FILLER = re.compile(
    r"(filler|fill|practi[cs]e|prac|warm\W?up)s?[\W_]*(\d*|[a-z]|(trial|item|block|proc)s?\d*)",
    re.IGNORECASE,
)
_FILLER_FLAGS = {
    r"(is|exp|crit|critical|target)?(filler|practi[cs]e)(exp)?": (
        "1", "true", "yes", "y", "f", "filler", "practice",
    ),
    r"(is)?(critical|experimental)": ("0", "false", "no", "n", "filler"),
}  # fmt: skip
# Each role's column names, after `normalize_column`, in order of preference.
_ID = r"(id|no|nr|num|number|name|label|code)?"
_ROLE_PATTERNS = {
    "trial": ["trial", r"trialid"],
    "item": ["item", rf"item{_ID}"],
    "condition": ["condition", "cond", rf"(cond|condition){_ID}", r"(?!sec).*cond(ition)?"],
    "list": ["list", rf"list{_ID}", r"counterbalanc.*|(exp|stim|stimulus)list"],
}
# These names have other uses too, so the column must also have the role's structure.
_POSSIBLE_ITEM = re.compile(
    rf"(item|stim|stimulus)?(pair|set|quad|quadruplet|frame){_ID}"
    r"|(stim|stimulus|sent|sentence|scene|display)?(id|no|nr|num|number)"
)
_POSSIBLE_LIST = re.compile(rf"(group|version){_ID}")
_TRIAL_TYPE = re.compile(
    r".*(type|cond|condition|kind)|phase|block|status|category|procedure|display|exp|experiment"
)
_NOT_A_FACTOR = re.compile(
    r".*(pos|position|loc|location|side|order|answer|ans|key|response|question|block).*"
    r"|list.*|trial|(group|version).*|input.*"
)


class DesignColumns:
    """Finds the design columns of one table.

    Attributes:
      roles: The column of "trial", "item", "condition" and "list", for those that the table has.
      design: A DataFrame with those four columns, empty if absent, and `is_filler`.
      used_columns: The columns that it comes from.
    """

    def __init__(self, rows: tables.Rows) -> None:
        self._cells = pd.DataFrame(list(rows.values())).map(_normalize_label)
        filler_masks = self._find_fillers()
        is_filler = pd.DataFrame(filler_masks, self._cells.index).any(axis=1)
        self._critical = self._cells[~is_filler | is_filler.all()]
        self.roles: dict[str, str] = {}
        for role, patterns in _ROLE_PATTERNS.items():
            names = next(filter(None, map(self._find_columns, patterns)), [])
            if len(names) > 1 and role == "condition":
                raise _make_condition_error(names)
            self.roles |= {role: names[0]} if names else {}
        if "condition" not in self.roles:
            self._infer_role(
                "condition", list(filter(self._is_factor, self._find_columns(".*type")))
            )
        if "condition" in self.roles and "item" not in self.roles:
            names = self._find_columns(_POSSIBLE_ITEM)
            self._infer_role("item", [n for n in names if self._is_key(n, self.roles["condition"])])
        if "item" in self.roles and "list" not in self.roles:
            names = self._find_columns(_POSSIBLE_LIST)
            self._infer_role("list", [n for n in names if self._is_key(self.roles["item"], n)])
        self.design = pd.DataFrame(
            {role: self._cells.get(self.roles.get(role), "") for role in _ROLE_PATTERNS}
            | {"is_filler": is_filler}
        )
        self.used_columns = [*self.roles.values(), *filler_masks]

    def validate_no_factor(self, displays: Sequence[str], names: Sequence[str]) -> None:
        """Raises `InputError` if the table has no condition, but a column that appears to be one.

        Args:
          displays: A key for each row's set of objects.
          names: The columns that have no role.
        """
        if "condition" in self.roles:
            return
        items = self.design["item"] if "item" in self.roles else pd.Series(displays)
        factors = [
            name
            for name in filter(self._is_factor, names)
            if (self._critical[name].groupby(items).nunique() > 1).mean() > 0.5
        ]
        if factors:
            raise _make_condition_error(factors)

    def _find_columns(self, pattern: str | re.Pattern[str]) -> list[str]:
        names = (name for name in self._cells if not name.startswith("input_"))
        return [name for name in names if re.fullmatch(pattern, normalize_column(name))]

    def _find_fillers(self) -> dict[str, pd.Series]:
        """Returns the mask of fillers of each column that marks some."""
        masks = {n: self._cells[n].map(is_filler_label) for n in self._find_columns(_TRIAL_TYPE)}
        for pattern, values in _FILLER_FLAGS.items():
            masks |= {
                n: self._cells[n].str.lower().isin(values) for n in self._find_columns(pattern)
            }
        return {name: mask for name, mask in masks.items() if mask.any()}

    def _is_factor(self, name: str) -> bool:
        cells = self._critical[name]
        if _NOT_A_FACTOR.fullmatch(normalize_column(name)) or not cells.all():
            return False
        is_free_text = any(AUDIO_SUFFIX.search(cell) or cell.count(" ") > 2 for cell in cells)
        max_levels = min(MAX_FACTOR_LEVELS, max(len(cells) // 2, 2))
        return 1 < cells.nunique() <= max_levels and not is_free_text

    def _is_key(self, first: str, second: str) -> bool:
        """Returns whether two columns identify each critical trial, and neither does alone."""
        is_unique = not self._critical.duplicated([first, second]).any()
        return is_unique and not any(self._critical[name].is_unique for name in (first, second))

    def _infer_role(self, role: str, names: Sequence[str]) -> None:
        if len(names) > 1 and role == "condition":
            raise _make_condition_error(names)
        if len(names) == 1:
            log.info("The column %s is taken as the %s (--columns).", names[0], role)
            self.roles[role] = names[0]


def complete_design(design: pd.DataFrame, displays: Sequence[str]) -> pd.DataFrame:
    """Fills in the trial ids, items and conditions that the tables lack.

    Args:
      design: The concatenated `DesignColumns.design` of all the tables.
      displays: A key for each row's set of objects.

    Returns:
      The design, with unique trial ids.
    """
    trials = design["trial"]
    if not has_trial_ids(design):
        trials = pd.Series(range(1, len(design) + 1)).astype(str)
    has_conditions = design["condition"].any()
    conditions = design["condition"] if has_conditions else [NO_CONDITION] * len(design)
    design = design.assign(trial=trials, condition=tables.unify_label_case(conditions))
    if design["item"].any():
        items = design["item"].where(design["item"] != "", "trial " + trials)
    elif design["condition"].nunique() > 1:
        items = trials.groupby(list(displays)).transform("first")
    else:
        items = trials
    return design.assign(item=items)


def is_filler_label(label: str) -> bool:
    """Returns whether a condition or trial type denotes a filler or a practice trial."""
    return bool(_FILLER.fullmatch(label))


def group_by_list(design: pd.DataFrame) -> dict[str, np.ndarray]:
    """Returns the trial indices of each list, by its lower-case name, or of "" without lists.

    A trial is in every list if its cell is empty or "all", or names a list with only fillers.
    """
    cells = design["list"].str.lower().str.replace(" ", "").str.split(r"[;,]", regex=True)
    critical_names = set(cells[~design["is_filler"]].explode()) - {"", "all", "both"}
    is_shared = cells.map(critical_names.isdisjoint).to_numpy(bool)
    return {
        name: np.flatnonzero(is_shared | [name in cell for cell in cells])
        for name in sorted(critical_names, key=lambda name: (len(name), name)) or [""]
    }


def has_trial_ids(design: pd.DataFrame) -> bool:
    """Returns whether the tables give every trial a unique id."""
    return bool(design["trial"].is_unique and design["trial"].all())


def _make_condition_error(names: Sequence[str]) -> InputError:
    example = "+".join(names[:2])
    return InputError(
        f"the conditions appear to be in {' or '.join(names)}; name their column(s), as in "
        f"--columns=condition={example}, or give --columns=condition=none"
    )


def _normalize_label(cell: str) -> str:
    """Removes differences of Unicode form, a full stop after a word, and ".0" after an integer."""
    return re.sub(r"(?<=[^\W\d]{3})\.$|^(\d+)\.0$", r"\1", unicodedata.normalize("NFKC", cell))
