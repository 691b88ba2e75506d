"""The adapter model as a learner of `runs`."""

import copy
import functools
from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from situated_jax.nn import optimization
from situated_jax.nn.optimization import TrainState
from situated_jax.nn.params import Params
from situated_jax.nn.pretrained import bert_weights, hub
from situated_jax.nn.pretrained.bert_weights import PretrainedEncoder
from situated_jax.runs import Learner
from situated_jax.runs.learner import Outcome
from situated_jax.sprl import labeller_file
from situated_jax.sprl.annotations import SCHEMES, Annotation, Layer
from situated_jax.sprl.config import THRESHOLDS, Config
from situated_jax.sprl.evaluation import matching, scoring
from situated_jax.sprl.models.adapter import calibration, fine_tuning, merged, model
from situated_jax.sprl.models.adapter.assets import Assets, load_encoder
from situated_jax.sprl.models.adapter.data import EpochSampler
from situated_jax.sprl.models.adapter.fine_tuning import Data
from situated_jax.sprl.models.adapter.inference import Predictor
from situated_jax.sprl.models.fine_tuning import MAX_VERSIONS, Hyperparameters
from situated_jax.sprl.postprocessing import complete_directions
from situated_jax.sprl.preprocessing import packing
from situated_jax.sprl.preprocessing.windows import WindowSplitter

MIN_CALIBRATION_SCORE = 0.1  # of the candidates that calibration is fitted on


class BaseModel(NamedTuple):
    """The starting point of training. `weights` are those of the labeller that it continues."""

    encoder: PretrainedEncoder
    assets: Assets
    weights: Params | None


def load_base_model(labeller: str | None, encoder_name: str, layers: int, rank: int) -> BaseModel:
    """Loads the starting point of training.

    Args:
      labeller: An adapter to continue from. If given, the other arguments are ignored.
      encoder_name: The pretrained encoder.
      layers: The maximum number of its lowest layers to keep.
      rank: The rank of each new adapter.

    Returns:
      The base model.
    """
    if labeller:
        stored = labeller_file.read_adapter(labeller)
        assets = stored.convert_assets(Assets)
        return BaseModel(load_encoder(assets, stored.weights), assets, stored.weights)
    directory = bert_weights.locate(encoder_name)
    encoder = bert_weights.load(directory, layers)
    name, checksum = bert_weights.resolve_name(encoder_name), hub.compute_checksum(directory)
    return BaseModel(
        encoder, Assets(name, checksum, encoder.architecture.layers, rank, False), None
    )


def calibrate_weights(base: BaseModel, params: Params, validation: Sequence[Annotation]) -> Params:
    """Converts trained parameters to a labeller's stored weights.

    Args:
      base: The base model, whose calibration is kept if `validation` is too small.
      params: The trained parameters.
      validation: Lines that were not trained on.

    Returns:
      The "params" in float16 and their "calibration", with "scheme_calibration" if applicable.
    """
    params = jax.tree.map(lambda array: np.asarray(array, np.float16), params)
    network = merged.merge(base.encoder, params)
    lines = [line for line in validation if Layer.RELATIONS in line.complete]

    def predict(conditioned: PretrainedEncoder, gold: list[Annotation]) -> list[Annotation]:
        predictor = Predictor(conditioned, calibration.IDENTITY, MIN_CALIBRATION_SCORE)
        return predictor([line.text for line in gold])

    def fit(name: str, scores: list[float], is_correct: list[bool]) -> Params:
        default = (base.weights or {}).get(name, np.array(calibration.IDENTITY))
        return {name: np.asarray(calibration.fit(scores, is_correct, default), np.float32)}

    results = matching.evaluate_confidences(predict(network, lines), lines, skip_undecided=True)
    weights = {"params": params} | fit("calibration", *results)
    if "schemes" in params:
        predictions, references = [], []
        for scheme in SCHEMES:
            scheme_lines = [line for line in lines if line.scheme == scheme]
            predictions += predict(merged.select_scheme(network, params, scheme), scheme_lines)
            references += scheme_lines
        weights |= fit(
            "scheme_calibration", *matching.evaluate_confidences(predictions, references)
        )
    return weights


def make_learner(
    config: Config,
    base: BaseModel,
    train: Sequence[Annotation],
    validation: Sequence[Annotation],
    test: Sequence[Annotation],
) -> Learner[Data, TrainState]:
    """Builds the learner of one condition.

    Args:
      config: The resolved settings.
      base: A result of `load_base_model`.
      train: The lines to train on.
      validation: The lines to calibrate on.
      test: The lines to score.

    Returns:
      The learner.
    """
    encoder, architecture = base.encoder, base.encoder.architecture
    has_types = bool(config.generated) or any(
        relation.type for line in train for relation in line.relations
    )
    assets = copy.replace(base.assets, knows_types=base.assets.knows_types or has_types)
    frozen = model.freeze(architecture, encoder.params)
    splitter, rng = WindowSplitter(encoder.tokenizer), np.random.default_rng(0)
    sampler = EpochSampler(splitter, train, config.generated, config.augment, config.learn_schemes)
    version_count = min(config.epochs, MAX_VERSIONS)
    versions = [sampler.sample(rng) for _ in range(version_count)]

    def init(key: PRNGKeyArray) -> TrainState:
        if base.weights:
            params = jax.tree.map(np.float32, base.weights["params"])
        else:
            params = model.init(architecture, frozen, assets.rank, key)
        if config.learn_schemes:
            params = model.init_schemes(architecture) | params
        else:
            params.pop("schemes", None)  # untrained offsets would no longer fit the adapters
        optimizer = fine_tuning.make_optimizer(Hyperparameters(0.0), step_count=1)
        return optimization.init_train_state(optimizer, params)

    def export(state: TrainState) -> Params:
        return calibrate_weights(base, state.params, validation)

    def score(state: TrainState, **_: float) -> Outcome:
        weights = export(state)
        network = merged.merge(encoder, weights["params"])
        predict = Predictor(
            network, weights["calibration"], THRESHOLDS["adapter"], assets.knows_types
        )
        predictions = map(complete_directions, predict([line.text for line in test]))
        return scoring.score_annotations(list(predictions), test)

    return Learner(
        Data(frozen, packing.stack_versions(versions)),
        init,
        functools.partial(fine_tuning.train_epoch, architecture, config.epochs, config.dropout),
        score,
        epochs=config.epochs,
        assets=assets,
        cpu_options=merged.CPU_OPTIONS,
        export=export,
    )
