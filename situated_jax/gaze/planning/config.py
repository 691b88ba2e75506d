"""Settings of `gaze power`."""

import dataclasses

from situated_jax.errors import InputError
from situated_jax.gaze.analysis.config import DatasetConfig
from situated_jax.gaze.config import ExperimentConfig
from situated_jax.settings import setting

MIN_PARTICIPANT_COUNT = 4
MAX_PARTICIPANT_COUNT = 2000


@dataclasses.dataclass(frozen=True, kw_only=True)
class PowerConfig(DatasetConfig, ExperimentConfig):
    """All settings of `gaze power`."""

    people: str | None = setting(
        None, "A pilot's recordings, whose design, effect and variances replace the model's."
    )
    participants: str = setting("20,40,60,80,100", "The sample sizes to simulate.", several=True)
    items: int | None = setting(
        None, "Plan for this many items like the sheet's; by default its own.", within=(4, 2000)
    )
    repeats: int = setting(1, "Presentations of each trial to a participant.", within=(1, 100))
    effect: float | None = setting(
        None,
        "The effect to detect, as a proportion of samples, in place of the predicted or the "
        "pilot's effect: 0.08.",
        within=(-1, 1),
    )
    effect_scale: float = setting(
        1.0, "Multiplies the effect: 0.5 is cautious, and 0 is no effect.", within=(0, 10)
    )
    trackloss: float = setting(
        0.0, "The proportion of trials that are lost, beyond a pilot's own.", within=(0, 0.9)
    )
    target_power: float = setting(
        0.8, "Find the smallest sample that reaches this power.", within=(0.5, 0.999)
    )
    simulations: int = setting(1000, "Experiments simulated at each size.", within=(10, 100_000))

    def __post_init__(self) -> None:
        super().__post_init__()
        self.parse_sample_sizes()

    def parse_sample_sizes(self) -> list[int]:
        """Returns the distinct values of `participants`, in ascending order."""
        values = [value.strip() for value in self.participants.split(",")]
        valid_sizes = range(MIN_PARTICIPANT_COUNT, MAX_PARTICIPANT_COUNT + 1)
        if not all(value.isdecimal() and int(value[:9]) in valid_sizes for value in values):
            raise InputError(
                f"--participants={self.participants}: expected integers from "
                f"{MIN_PARTICIPANT_COUNT} to {MAX_PARTICIPANT_COUNT:,}, such as 20,40"
            )
        return sorted(set(map(int, values)))
