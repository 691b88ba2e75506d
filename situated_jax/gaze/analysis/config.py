"""Settings of `gaze analyze`. Times are in milliseconds."""

import dataclasses
from collections.abc import Iterable

from situated_jax.errors import InputError
from situated_jax.gaze.people.config import RecordingsConfig
from situated_jax.gaze.stimuli.config import SheetConfig
from situated_jax.settings import setting

CONTRAST_HELP = (
    "A,B for A minus B, or A,B,C,D for the interaction (A minus B) minus (C minus D). Each is a "
    "condition, a group of participants, or CONDITION:GROUP."
)


@dataclasses.dataclass(frozen=True, kw_only=True)
class DatasetConfig(SheetConfig, RecordingsConfig):
    """The sheet, the recordings and the comparison, for `gaze analyze`, `fit` and `power`."""

    area: str | None = setting(
        None, "The area of interest, or two for their difference: cohort,unrelated.", several=True
    )
    contrast: str | None = setting(None, CONTRAST_HELP, several=True)
    window: str | None = setting(
        None, "The start and end of the analysis, from time zero: 200,800.", several=True
    )
    alpha: float = setting(0.05, "The two-sided significance level.", within=(1e-6, 0.5))
    seed: int = setting(0, "The random seed.", within=(0, 2**31 - 1))

    def __post_init__(self) -> None:
        super().__post_init__()
        area_count, term_count = (len(x.split(",")) if x else 0 for x in (self.area, self.contrast))
        if area_count > 2:
            raise InputError(f"--area={self.area}: expected one area, or two: cohort,unrelated")
        if term_count not in (0, 2, 4) and (term_count, area_count) != (1, 2):
            raise InputError(
                f"--contrast={self.contrast}: expected two conditions A,B, or A,B,C,D for the "
                "interaction (A minus B) minus (C minus D)"
            )

    def reject_unused(self, names: Iterable[str], reason: str) -> None:
        """Raises `InputError` with `reason` if a setting in `names` is not at its default."""
        defaults = type(self)()
        for name in names:
            if getattr(self, name) != getattr(defaults, name):
                raise InputError(f"--{name} {reason}")


@dataclasses.dataclass(frozen=True, kw_only=True)
class TimeCourseConfig(DatasetConfig):
    """Adds the settings of the cluster test and the divergence point."""

    permutations: int = setting(
        10_000, "Permutations of the cluster test.", within=(100, 1_000_000)
    )
    unit: str | None = setting(
        None,
        "What the cluster test permutes; by default items if each condition has its own, and "
        "otherwise participants.",
        choices=("participant", "item"),
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class AnalyzeConfig(TimeCourseConfig):
    """All settings of `gaze analyze`."""

    window: str | None = setting(
        None,
        "The start and end of the analysis: 200,800 from time zero, or Verb+200,Noun+200 from each "
        "trial's own onsets.",
        several=True,
    )
    bin_ms: int = setting(50, "The width of a time bin.", within=(1, 10_000))
    among: str = setting(
        "samples",
        "The denominator of a proportion: all tracked `samples`, or those on any of the `objects`.",
        choices=("samples", "objects"),
    )
