"""The identity of a run."""

from typing import NamedTuple


class Run(NamedTuple):
    """One seed of one condition."""

    condition: str
    seed: int

    def __str__(self) -> str:
        return f"{self.condition}, seed {self.seed}"
