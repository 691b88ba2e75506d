"""Training VIEW into a run directory."""

import functools
import math

import jax

from situated_jax import coco
from situated_jax.coco import origin
from situated_jax.runs import Experiment, Learner, early_stopping
from situated_jax.runs.learner import Outcome
from situated_jax.runs.picklable_cache import PicklableCache
from situated_jax.runs.sweep import make_train_function
from situated_jax.view import batch_inference, batching, epoch, evaluate, swaps
from situated_jax.view.config import (
    EARLY_STOPPING_EPOCHS,
    EARLY_STOPPING_STEPS,
    KIND,
    MAX_EPOCHS,
    SEEDS,
    WORKDIR,
    Config,
)
from situated_jax.view.data import Corpus, read_corpus
from situated_jax.view.inference import Assets, Predictor
from situated_jax.view.model import Shape
from situated_jax.view.report import build_sections
from situated_jax.xla import UNOPTIMISED, make_tuned_jit

DATA_SETTINGS = ("coco", "train_split", "test_split", "vocabulary", "validation")
# The work per epoch, in words times LSTM units, that an additional bucket must save to amortise
# its compilation within five epochs. A small data set therefore gets a single bucket.
BUCKET_COST = 1e7
RENAMED_FIELDS = {
    "train/params": "training/params",
    "train/opt_state": "training/moments",
    "average": "training/average",
    "steps": "training/steps",
}


def _build_experiment(config: Config) -> Experiment[Config]:
    checksum = PicklableCache(
        lambda: coco.compute_checksum(config.coco, [config.train_split, config.test_split])
    )
    read = PicklableCache(read_corpus)
    return Experiment[Config](
        KIND,
        checksums=lambda _: {"coco": checksum()},
        learner=lambda condition: build_learner(
            condition, read(condition.select_settings(DATA_SETTINGS))
        ),
        sections=build_sections,
    )


train = make_train_function(Config, _build_experiment, WORKDIR, SEEDS)


def build_learner(config: Config, corpus: Corpus) -> Learner[epoch.Data, epoch.State]:
    """Returns the functions that train and score the resolved `config` on `corpus`."""
    shape = Shape.from_config(config, len(corpus.vocabulary.words), len(corpus.slots))
    assets = Assets(shape, corpus.vocabulary, corpus.slots, origin.resolve_path(config.coco))
    validation_metrics = evaluate.select_metrics(corpus.validation.labels)
    batches = batching.localize_vocabularies(
        batching.batch_by_length(corpus.train, config.batch_size)
    )
    bucket_cost = BUCKET_COST / (config.batch_size * shape.lstm_size)
    buckets, bucket_indices = batching.choose_buckets(batches, bucket_cost)
    setup = epoch.Setup(shape, config.objective, config.precision, buckets, validation_metrics)
    validation = batching.batch_by_length(corpus.validation, batch_inference.BATCH_SIZE)
    step_count = len(bucket_indices)
    # An explicit `epochs` disables early stopping.
    stopping_epochs = config.epochs or max(
        EARLY_STOPPING_EPOCHS, math.ceil(EARLY_STOPPING_STEPS / step_count)
    )

    def score(state: epoch.State, **_: float) -> Outcome:
        return _score(Predictor(assets, jax.device_put(state.best.params)), corpus)

    return Learner(
        epoch.Data(*jax.device_put((batches, bucket_indices, validation, assets.is_category))),
        init=make_tuned_jit(functools.partial(epoch.init_state, shape), UNOPTIMISED),
        train_epoch=functools.partial(epoch.train_epoch, setup),
        score=score,
        epochs=config.epochs or MAX_EPOCHS,
        assets=assets,
        renamed=RENAMED_FIELDS,
        can_continue=True,
        cpu_options=epoch.CPU_OPTIONS,
        stops_early=functools.partial(
            early_stopping.has_plateaued, epoch.VALIDATION_MEAN, stopping_epochs
        ),
    )


def _score(predictor: Predictor, corpus: Corpus) -> Outcome:
    labels = corpus.test.labels
    metrics = evaluate.select_metrics(labels)
    predicted = predictor.run(corpus.test_sentences).labels
    swappable = list(swaps.find_swaps(corpus.test_sentences, corpus.slots))
    baseline = evaluate.compute_accuracies(
        evaluate.find_majority_classes(corpus.train.labels), labels, metrics
    )
    details = {
        "commonest": [float(baseline[name]) for name in metrics],
        "confusions": list(map(evaluate.count_confusions, labels.T, predicted.T, strict=True)),
        "swaps": len(swappable),
        "decoding": "joint",
    }
    scores = evaluate.compute_accuracies(predicted, labels, metrics)
    return Outcome(scores | swaps.score_swaps(predictor.run, swappable), details)
