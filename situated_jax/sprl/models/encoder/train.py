"""The encoder model as a learner of `runs`."""

import functools
from collections.abc import Sequence

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from situated_jax.io import embeddings
from situated_jax.nn import modules
from situated_jax.nn.optimization import TrainState
from situated_jax.nn.pretrained.bert_weights import PretrainedEncoder
from situated_jax.runs import Learner
from situated_jax.runs.learner import Outcome
from situated_jax.sprl.config import THRESHOLDS, Config
from situated_jax.sprl.evaluation import scoring
from situated_jax.sprl.models.encoder import data, fine_tuning, model
from situated_jax.sprl.models.encoder.fine_tuning import Data
from situated_jax.sprl.models.encoder.inference import Assets, Predictor
from situated_jax.sprl.models.fine_tuning import MAX_VERSIONS, Hyperparameters
from situated_jax.sprl.postprocessing import complete_directions
from situated_jax.sprl.preprocessing import packing
from situated_jax.sprl.preprocessing.augmentation import Augmenter
from situated_jax.sprl.preprocessing.sentences import WORD
from situated_jax.sprl.preprocessing.windows import WindowSplitter
from situated_jax.sprl.relations import Sentence


def make_learner(
    config: Config, encoder: PretrainedEncoder, train: Sequence[Sentence], test: Sequence[Sentence]
) -> Learner[Data, TrainState]:
    """Builds the learner of one condition.

    Args:
      config: The resolved settings.
      encoder: The pretrained encoder.
      train: The sentences to fine-tune on.
      test: The sentences to score.

    Returns:
      The learner.
    """
    words = {word.lower() for line in [*train, *test] for word in WORD.findall(line.text)}
    rows, vectors = embeddings.load_embedding(config.embedding, words)
    shape = model.Shape(encoder.architecture, config.upper_layers, *vectors.shape)
    has_types = any(relation.type for line in train for relation in line.relations)
    assets = Assets(shape, encoder.tokenizer, rows, has_types)
    tuned_names = set(shape.architecture.layer_names[-config.tuned_layers :])
    frozen = {name: params for name, params in encoder.params.items() if name not in tuned_names}
    frozen["vectors"] = vectors
    versions = _build_versions(config, WindowSplitter(encoder.tokenizer, rows), train)
    parse_test = functools.cache(lambda: scoring.try_parse(test))

    def init(key: PRNGKeyArray) -> TrainState:
        params = {name: encoder.params[name] for name in tuned_names}
        params["heads"] = modules.init_params(model.Heads, shape, key)
        optimizer = fine_tuning.make_optimizer(Hyperparameters(0.0), step_count=1)
        return TrainState(params, jax.jit(optimizer.init)(params))

    def score(state: TrainState, **_: float) -> Outcome:
        predict = Predictor(assets, frozen | state.params, THRESHOLDS["encoder"])
        predictions = map(complete_directions, predict([line.text for line in test]))
        return scoring.score_triplets([line.relations for line in predictions], test, parse_test())

    return Learner(
        Data(frozen, versions),
        init,
        functools.partial(fine_tuning.train_epoch, config, shape),
        score,
        epochs=config.epochs,
        assets=assets,
        renamed={"params": "tuned", "opt_state": "moments"},
        export=lambda state: frozen | state.params,
    )


def _build_versions(
    config: Config, splitter: WindowSplitter, train: Sequence[Sentence]
) -> data.Batch:
    """Returns reshuffled versions of the corpus. All except version 0 are augmented."""
    rng = np.random.default_rng(0)
    augment = Augmenter(train)
    query_rows, versions = 0, []
    for index in range(min(config.epochs, MAX_VERSIONS)):
        rate = config.augment if index else 0
        examples = data.build_examples(splitter, [augment(line, rate, rng) for line in train])
        query_rows = query_rows or data.count_query_rows(examples)
        shuffled = [examples[position] for position in rng.permutation(len(examples))]
        versions.append(data.build_batches(shuffled, query_rows))
    return packing.stack_versions(versions)
