"""Training layout models into a run directory."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from situated_jax.layout import embeddings, epoch, evaluate, examples, vrd
from situated_jax.layout.config import KIND, SEEDS, WORKDIR, Config
from situated_jax.layout.data import DATA_SETTINGS, Corpus, compute_checksums, read_corpus
from situated_jax.layout.embeddings import Vocabulary
from situated_jax.layout.epoch import TrainingData
from situated_jax.layout.examples import Example
from situated_jax.layout.model import Architecture, init_params
from situated_jax.layout.pairs import Assets, PairModel
from situated_jax.layout.report import build_sections
from situated_jax.nn import optimization
from situated_jax.nn.optimization import TrainState
from situated_jax.nn.params import Params
from situated_jax.nn.pretrained import bert_weights, text_vectors
from situated_jax.runs import Experiment, Learner, Outcome
from situated_jax.runs.picklable_cache import PicklableCache
from situated_jax.runs.sweep import make_train_function
from situated_jax.xla import LIGHTLY_OPTIMISED, UNOPTIMISED, with_tuned_jit

GENERATED_COUNT = 40_000
VRD_NOISE_SCALES = (0.2, 0.6)  # 2.5VRD has enough examples to need less regularization


class Source(NamedTuple):
    """Examples of one origin, with their total sampling weight for each network."""

    examples: list[Example]
    classifier_weight: float
    density_weight: float = 0  # divided among the true examples
    noise_scales: tuple[float, float] = (1, 1)  # factors for `feature_noise` and `noun_noise`


def _build_experiment(config: Config) -> Experiment[Config]:
    get_checksums, get_corpus = PicklableCache(compute_checksums), PicklableCache(read_corpus)
    return Experiment[Config](
        KIND,
        checksums=lambda condition: get_checksums(condition.select_settings(DATA_SETTINGS)),
        learner=lambda condition: build_learner(
            condition, get_corpus(condition.select_settings(DATA_SETTINGS))
        ),
        sections=build_sections,
    )


train = make_train_function(Config, _build_experiment, WORKDIR, SEEDS)


def build_learner(config: Config, corpus: Corpus) -> Learner[TrainingData, TrainState]:
    """Prepares the training of one condition.

    Args:
      config: The condition.
      corpus: Its data.

    Returns:
      The functions that initialize, train and score its runs.
    """
    sources = _build_sources(corpus)
    encoder = text_vectors.load_text_encoder(config.encoder)
    # A predicate that occurs only in derived negative examples cannot be learned.
    triplets = {e.triplet for source in sources for e in source.examples if e.label}
    triplets |= {example.triplet for example in sources[0].examples}
    vocabulary = Vocabulary(
        tuple(sorted({triplet.predicate for triplet in triplets})),
        tuple(
            sorted(
                {noun for t in triplets for noun in t[1:]}
                | {noun for pair in corpus.rated_pairs for noun in pair.nouns}
            )
        ),
        bert_weights.resolve_name(config.encoder),
        encoder.checksum,
    )
    generated = examples.generate_clear_examples(
        vocabulary.relations,
        vocabulary.nouns,
        GENERATED_COUNT if config.generated else 0,
        np.random.default_rng(0),
    )
    sources.append(Source(generated, config.generated, noise_scales=(0.5, 0.5)))
    nouns = embeddings.fit_projection(encoder(vocabulary.nouns))
    nouns |= _fit_sizes(corpus, vocabulary, nouns["known"])
    assets = Assets(
        Architecture(config.model, len(vocabulary.relations), config.hidden), vocabulary
    )
    init_state = functools.partial(_init_state, assets.shape)

    def export_weights(state: TrainState) -> Params:
        return state.params | {"nouns": nouns}

    @functools.cache
    def score_baselines() -> dict[str, dict[str, float]]:
        untrained = PairModel(assets, export_weights(init_state(jax.random.key(0))))
        return {
            "untrained": evaluate.score_model(untrained, corpus),
            "rules": evaluate.score_rules(corpus),
        }

    def score_state(state: TrainState, **_: float) -> Outcome:
        model = PairModel(assets, export_weights(state))
        counts = corpus.counts | evaluate.count_test_rows(model, corpus)
        return Outcome(
            evaluate.score_model(model, corpus), {"baselines": score_baselines(), "counts": counts}
        )

    return Learner(
        _build_training_data(sources, vocabulary, nouns["known"], config.feature_noise),
        init=init_state,
        train_epoch=functools.partial(epoch.train_epoch, assets.shape, config.epochs),
        score=score_state,
        epochs=config.epochs,
        assets=assets,
        cpu_options=LIGHTLY_OPTIMISED,
        export=export_weights,
    )


def _build_sources(corpus: Corpus) -> list[Source]:
    """Returns the augmented examples, the statements first."""
    rng = np.random.default_rng(0)
    statements, captions, depth, ties, occlusion = map(
        examples.add_equivalents,
        (
            corpus.statements,
            corpus.captions,
            vrd.iter_depth_examples(corpus.rated_pairs),
            vrd.iter_tie_examples(corpus.rated_pairs),
            vrd.iter_occlusion_examples(corpus.rated_pairs),
        ),
    )
    return [
        Source(statements, 1, density_weight=0.4),
        Source(examples.sample_contradictions(statements, rng), 0.1),
        Source(captions, 0.1, density_weight=0.6),
        Source(examples.sample_contradictions(captions, rng), 0.02),
        Source(examples.sample_displacements(captions, rng), 0.08),
        Source(depth, 1, 0.1, VRD_NOISE_SCALES),
        Source(ties, 0.02, 0, VRD_NOISE_SCALES),
        # One pair in nine is positive. Three times those odds is at the top of the validation F1.
        Source([row for row in occlusion if row.label], 0.1, 0.05, VRD_NOISE_SCALES),
        Source([row for row in occlusion if not row.label], 0.24, 0, VRD_NOISE_SCALES),
    ]


def _fit_sizes(corpus: Corpus, vocabulary: Vocabulary, noun_vectors: np.ndarray) -> Params:
    indices = {noun: index for index, noun in enumerate(vocabulary.nouns)}
    ratios = [ratio for ratio in corpus.size_ratios if indices.keys() >= set(ratio.nouns)]
    pairs = np.array([[indices[noun] for noun in ratio.nouns] for ratio in ratios], int)
    log_ratios = np.array([ratio.log_ratio for ratio in ratios], float)
    return embeddings.fit_sizes(noun_vectors, pairs.reshape(-1, 2), log_ratios)


def _build_training_data(
    sources: Sequence[Source],
    vocabulary: Vocabulary,
    noun_vectors: np.ndarray,
    feature_noise: float,
) -> TrainingData:
    predicate_indices = {name: index for index, name in enumerate(vocabulary.relations)}
    noun_indices = {name: index for index, name in enumerate(vocabulary.nouns)}
    rows, classifier_weights, density_weights, noise_scales = [], [], [], []
    for source in sources:
        retained = [e for e in source.examples if e.triplet.predicate in predicate_indices]
        labels = np.array([example.label for example in retained], bool)
        rows += retained
        classifier_weights.append(
            np.full(len(retained), source.classifier_weight / max(1, len(retained)))
        )
        density_weights.append(labels * source.density_weight / max(1, labels.sum()))
        noise_scales.append(np.full((len(retained), 2), source.noise_scales) * (feature_noise, 1))
    return TrainingData(
        np.array([predicate_indices[row.triplet.predicate] for row in rows], np.int32),
        np.array([[noun_indices[noun] for noun in row.triplet[1:]] for row in rows], np.int32),
        np.array([row.boxes for row in rows], np.float32),
        np.array([row.label for row in rows]),
        np.concatenate(classifier_weights, dtype=np.float32),
        np.concatenate(density_weights, dtype=np.float32),
        np.concatenate(noise_scales, dtype=np.float32),
        noun_vectors,
    )


@with_tuned_jit(UNOPTIMISED, static_argnames="architecture")
def _init_state(architecture: Architecture, key: PRNGKeyArray) -> TrainState:
    # The optimizer's initial state does not depend on its schedule.
    optimizer = epoch.make_optimizer(learning_rate=0, step_count=1)
    return optimization.init_train_state(optimizer, init_params(architecture, key))
