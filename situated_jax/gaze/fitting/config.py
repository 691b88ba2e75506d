"""Settings of `gaze fit`."""

import dataclasses

from situated_jax.gaze.analysis.config import TimeCourseConfig
from situated_jax.gaze.config import ExperimentConfig
from situated_jax.settings import setting


@dataclasses.dataclass(frozen=True, kw_only=True)
class FitConfig(TimeCourseConfig, ExperimentConfig):
    """All settings of `gaze fit`."""

    folds: int = setting(5, "Cross-validation folds over items.", within=(2, 100))
