"""Training of role labellers into a run directory."""

import copy
from typing import Any

from situated_jax.errors import InputError
from situated_jax.io import embeddings
from situated_jax.io.paths import NO_FILE
from situated_jax.nn.pretrained import bert_weights, hub
from situated_jax.runs import Experiment, Learner
from situated_jax.runs.learner import Outcome
from situated_jax.runs.picklable_cache import PicklableCache
from situated_jax.runs.sweep import make_train_function
from situated_jax.sprl import labeller_file
from situated_jax.sprl.config import KIND, SEEDS, WORKDIR, Config
from situated_jax.sprl.corpora import reader, splits
from situated_jax.sprl.models.adapter import train as adapter_train
from situated_jax.sprl.models.encoder import train as encoder_train
from situated_jax.sprl.models.paper import roles, structured
from situated_jax.sprl.models.paper.data import DatasetCache
from situated_jax.sprl.report import build_sections


def _make_experiment(sweep_config: Config) -> Experiment[Config]:
    if sweep_config.train is None:
        raise InputError("name a corpus with --train; `situated sprl fetch` downloads some")
    # Each is computed once, when the first condition of a sweep needs it.
    read_corpora = PicklableCache(lambda: splits.read_corpora(sweep_config))
    read_triplets = PicklableCache(lambda: list(map(reader.extract_triplets, read_corpora())))
    get_datasets = PicklableCache(lambda: DatasetCache(*read_triplets()))
    locate_encoder = PicklableCache(bert_weights.locate)
    load_encoder = PicklableCache(
        lambda name, count: bert_weights.load(locate_encoder(name), count)
    )
    load_base_model = PicklableCache(adapter_train.load_base_model)
    checksum_functions = {
        "train": PicklableCache(reader.compute_corpus_checksum),
        "test": PicklableCache(
            lambda paths: NO_FILE if paths == NO_FILE else reader.compute_corpus_checksum(paths)
        ),
        "embedding": PicklableCache(embeddings.compute_source_checksum),
        "encoder": PicklableCache(lambda name: hub.compute_checksum(locate_encoder(name))),
        "labeller": PicklableCache(labeller_file.compute_adapter_checksum),
    }

    def make_model_learner(config: Config) -> Learner[Any, Any]:
        if config.model == "adapter":
            base = load_base_model(config.labeller, config.encoder, config.layers, config.rank)
            lines, test = splits.split_train_test(config, *read_corpora())
            return adapter_train.make_learner(config, base, *splits.split_calibration(lines), test)
        if config.model == "encoder":
            encoder = load_encoder(config.encoder, config.layers)
            sentences = splits.split_train_test(config, *read_triplets())
            return encoder_train.make_learner(config, encoder, *sentences)
        module = roles if config.model == "roles" else structured
        return module.make_learner(config, get_datasets()(config))

    def make_learner(config: Config) -> Learner[Any, Any]:
        learner = make_model_learner(config)
        if config.test == NO_FILE:
            return copy.replace(learner, score=lambda state, **_: Outcome({}))
        return learner

    def compute_checksums(config: Config) -> dict[str, str]:
        return {
            name: compute(value)
            for name, compute in checksum_functions.items()
            if (value := getattr(config, name))
        }

    return Experiment(KIND, compute_checksums, make_learner, build_sections)


train = make_train_function(Config, _make_experiment, WORKDIR, SEEDS)
