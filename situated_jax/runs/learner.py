"""The interface between a model and the training loop."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:  # it imports JAX, which `sprl score` does without
    from jaxtyping import PRNGKeyArray

type Scores = dict[str, Any]  # a scalar for each metric
type Curves = Sequence[Mapping[str, float]]  # the metrics of each completed epoch


class Outcome(NamedTuple):
    """A trained run's final scores.

    Attributes:
      scores: Omit a metric that does not apply. One that is NaN is reported as a fault.
      details: Other results for the report, such as a confusion matrix. Stored as JSON.
    """

    scores: Scores
    details: Any = None


@dataclasses.dataclass(frozen=True)
class Learner[Data, State]:
    """The functions that train and score one run of a model.

    One learner serves all runs that differ only in their seeds and hyperparameters, which are the
    `batched` settings. `train_epoch` and `score` must therefore read those from their keyword
    arguments, and not from the config that the learner was built for. A setting that the model
    ignores is not passed. `Settings.bind` adapts a function that expects them in a config.

    Attributes:
      data: A pytree of arrays that all runs share.
      init: Maps a key to a run's initial state, a pytree that holds everything a checkpoint needs.
      train_epoch: A pure function from data, state, key and epoch number (from 1) to the next state
        and one point of each learning curve. It is jitted, and may be vmapped over runs.
      score: Computes the final scores of one trained state, on the host.
      epochs: The maximum number of epochs.
      assets: What inference needs besides arrays, such as a vocabulary. Stored as JSON.
      cpu_options: XLA options that speed up `train_epoch` on a CPU.
      stops_early: Returns whether a run with these learning curves should stop.
      export: Extracts the arrays that inference needs, if that is not the entire state.
      renamed: Maps the key path of a field of the state to its path in a previous release, such as
        `{"train/opt_state": "moments"}`.
      can_vmap_score: Whether `init` and `score` are pure JAX functions, and there are no `details`.
        Vmapped runs are then initialised together and, on an accelerator, scored together.
      can_continue: Whether the first N epochs are independent of `epochs`, unlike with a learning
        rate schedule over the total. A larger `--epochs` then continues a finished run.
      max_batch_size: The maximum number of vmapped runs on one device, such as to fit its cache.
    """

    data: Data
    init: Callable[[PRNGKeyArray], State]
    train_epoch: Callable[..., tuple[State, Scores]]
    score: Callable[..., Outcome]
    epochs: int
    assets: Any
    cpu_options: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    stops_early: Callable[[Curves], bool] | None = None
    export: Callable[[State], Any] | None = None
    renamed: Mapping[str, str] = dataclasses.field(default_factory=dict)
    can_vmap_score: bool = False
    can_continue: bool = False
    max_batch_size: int | None = None
