"""Loads a trained model, and predicts the event and gaze after each word."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from typing import Any

import jax

from situated_jax.comprehension.asrn.inference import Network
from situated_jax.comprehension.asrn.train import build_architecture
from situated_jax.comprehension.belief.ideal import Observer
from situated_jax.comprehension.belief.networks import NETWORKS
from situated_jax.comprehension.config import IDEAL, KIND, WORKDIR, Config
from situated_jax.comprehension.data.corpus import Corpus
from situated_jax.comprehension.data.examples import Example, build_corpus
from situated_jax.comprehension.data.trials import Trial, parse_trial, read_trials, stack_trials
from situated_jax.comprehension.predictions import Predictions
from situated_jax.comprehension.registry import get_user_code
from situated_jax.comprehension.scenes import Scenes
from situated_jax.comprehension.world.definition import World
from situated_jax.errors import InputError, error_context
from situated_jax.io import tables
from situated_jax.io.paths import PathLike
from situated_jax.io.sources import Source
from situated_jax.nn.batches import apply_in_batches
from situated_jax.runs import RunFolder
from situated_jax.runs.run_directory import Run
from situated_jax.settings import validate_selection

BATCH_SIZES = (1, 128, 2048)


@dataclasses.dataclass(frozen=True, repr=False)
class Listener:
    """A trained model.

    Attributes:
      config: Its resolved settings.
      world: Its world.
      model: Maps `Scenes` to `Predictions`. For the paper's networks it is an `asrn.Network`.
    """

    config: Config
    world: World
    model: Any
    _examples: tuple[Example, ...] = ()

    @functools.cached_property
    def corpus(self) -> Corpus:
        """The scenes that the model was trained and scored on."""
        return build_corpus(self.world, self.config, self._examples)

    def parse(self, scene: str, sentence: str) -> Scenes:
        """Converts the arguments of `listen` to arrays, with a leading axis of length 1."""
        return stack_trials(self.world, [parse_trial(self.world, scene, sentence)])

    def listen(self, scene: str, sentence: str) -> dict[str, Any]:
        """Processes one sentence in one scene.

        Args:
          scene: Events and objects, such as "boy chases dog; house". It may be empty.
          sentence: Words of the model's world.

        Returns:
          A dict whose list "words" has an entry for each word, with the decoded "event" and
          each object's proportion of "gaze".
        """
        return next(self._iter_results([parse_trial(self.world, scene, sentence)]))

    def listen_to_file(self, path: Source) -> Iterator[dict[str, Any]]:
        """Applies `listen` to each row of a table. All rows are validated first.

        Args:
          path: A file or DataFrame with the columns `scene` and `sentence`.

        Returns:
          Each row's columns, with the result of `listen`.
        """
        rows, trials = read_trials(self.world, path)
        return tables.merge_row_columns(path, rows, self._iter_results(trials))

    def predict(self, scenes: Scenes) -> Predictions:
        """Returns the event and gaze after each word, for any number of `scenes`."""
        if isinstance(self.model, Observer):  # It is not compiled, and rejects padding rows.
            return self.model(scenes)
        return apply_in_batches(self.model, scenes, BATCH_SIZES)

    def _iter_results(self, trials: Sequence[Trial]) -> Iterator[dict[str, Any]]:
        vocabulary = list(self.world.words)
        predictions = self.predict(stack_trials(self.world, trials))
        rounded_gaze = predictions.gaze.astype(float).round(6)
        for trial, events, gaze in zip(trials, predictions.events, rounded_gaze, strict=True):
            object_names = [vocabulary[object_id] for object_id in trial.objects]
            # The arrays are padded, so the trial's words and objects end each `zip`.
            steps = zip(trial.words, events.tolist(), gaze.tolist(), strict=False)
            yield {
                "words": [
                    {
                        "word": vocabulary[word],
                        "event": self.world.get_event_words(event),
                        "gaze": dict(zip(object_names, proportions, strict=False)),
                    }
                    for word, event, proportions in steps
                ]
            }


def load(
    workdir: PathLike = WORKDIR,
    *,
    seed: int | None = None,
    epoch: int | None = None,
    **settings: Any,
) -> Listener:
    """Loads a trained model.

    Args:
      workdir: The run directory.
      seed: The run's seed; by default the first.
      epoch: An epoch that `keep_every` retained; by default the last.
      **settings: Select a condition if the directory has several, as in `model="srn"`.

    Returns:
      The model, with its settings and its world.
    """
    return restore_listener(*select_run(workdir, seed, settings), epoch)


def select_run(
    workdir: PathLike, seed: int | None, settings: dict[str, Any]
) -> tuple[RunFolder, Run]:
    """Opens a run directory and selects one of its runs.

    Args:
      workdir: The run directory.
      seed: The run's seed, or None for the first.
      settings: The values that identify its condition.

    Returns:
      The directory and the run.
    """
    directory = RunFolder.open(workdir, KIND)
    selection = validate_selection(Config, settings)
    return directory, directory.select(selection, seed, baseline_model=IDEAL)


def read_config(directory: RunFolder, condition: str) -> Config:
    """Returns the resolved config of `condition`, whose model must be registered and unedited."""
    with error_context(directory.path):
        config = Config(**directory.get_settings(condition)).resolved()
    directory.validate_code(condition, get_user_code(config))
    return config


@dataclasses.dataclass(frozen=True)
class _StoredExamples:
    examples: tuple[Example, ...]


def restore_listener(directory: RunFolder, run: Run, epoch: int | None = None) -> Listener:
    """Restores the model of a finished run.

    Args:
      directory: The run directory.
      run: One of its runs.
      epoch: A retained epoch, or None for the last.

    Returns:
      The model.
    """
    config = read_config(directory, run.condition)
    world = directory.read_assets(run.condition, World)
    examples: tuple[Example, ...] = ()
    if config.scenes_file:
        examples = directory.read_assets(run.condition, _StoredExamples).examples
    if config.model == IDEAL:
        if epoch is not None:
            raise InputError(f"--epoch={epoch}: the ideal observer is not trained")
        return Listener(config, world, Observer(world), examples)
    state = directory.load_state(run, epoch)
    if config.model in NETWORKS:
        from situated_jax.comprehension import beliefs  # Flax takes half a second to import.

        shape = beliefs.Shape(config.model, world, config.hidden)
        predict = functools.partial(beliefs.predict, shape, jax.device_put(state["params"]))
        return Listener(config, world, predict, examples)
    network = Network.from_checkpoint(build_architecture(config), state)
    return Listener(config, world, network, examples)
