"""Training listeners on real scenes into a run directory."""

from typing import Any

from situated_jax import coco
from situated_jax.grounding.caption import corpus as caption_corpus
from situated_jax.grounding.caption import train as caption_train
from situated_jax.grounding.config import KIND, REFERENT, SEEDS, WORKDIR, Config
from situated_jax.grounding.referent import corpus as referent_corpus
from situated_jax.grounding.referent import learner as referent_learner
from situated_jax.grounding.report import build_sections
from situated_jax.io import embeddings
from situated_jax.runs import Experiment, Learner
from situated_jax.runs.picklable_cache import PicklableCache
from situated_jax.runs.sweep import make_train_function


def _build_experiment(_: Config) -> Experiment[Config]:
    compute_coco_checksum = PicklableCache(
        lambda config: coco.compute_checksum(config.coco, [config.train_split, config.test_split])
    )
    compute_embedding_checksum = PicklableCache(embeddings.compute_source_checksum)
    read_captions = PicklableCache(caption_corpus.read_corpus)
    compute_referent_checksums = PicklableCache(referent_corpus.compute_checksums)
    prepare_expressions = PicklableCache(referent_learner.prepare_data)

    def compute_checksums(config: Config) -> dict[str, str]:
        if config.model == REFERENT:
            return compute_referent_checksums(config.select_settings(referent_corpus.DATA_SETTINGS))
        return {
            "coco": compute_coco_checksum(config.select_settings(caption_corpus.DATA_SETTINGS)),
            "embedding": compute_embedding_checksum(config.embedding),
        }

    def build_learner(config: Config) -> Learner[Any, Any]:
        if config.model == REFERENT:
            prepared = prepare_expressions(config.select_settings(referent_corpus.DATA_SETTINGS))
            return referent_learner.build_learner(config, prepared)
        corpus = read_captions(config.select_settings(caption_corpus.DATA_SETTINGS))
        return caption_train.build_learner(config, corpus)

    return Experiment[Config](
        KIND, checksums=compute_checksums, learner=build_learner, sections=build_sections
    )


train = make_train_function(Config, _build_experiment, WORKDIR, SEEDS)
