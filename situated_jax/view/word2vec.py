"""Skip-gram vectors from the same captions: the baseline that sees no boxes."""

import shlex
import sys
from types import ModuleType

from situated_jax import coco
from situated_jax.coco.words import RESERVED
from situated_jax.errors import InputError
from situated_jax.view.config import SkipgramConfig
from situated_jax.view.vectors import WordVectors


def _import_gensim_models() -> ModuleType:
    try:
        import gensim.models
    except ModuleNotFoundError:
        step = (
            f"run: {shlex.quote(sys.executable)} -m situated_jax.view.install_gensim"
            if sys.version_info < (3, 15)
            else "it has no build for this Python, so install situated_jax under Python 3.14, "
            "and there run: python -m situated_jax.view.install_gensim"
        )
        raise InputError(f"this needs gensim; {step}") from None
    return gensim.models


def skipgram(config: SkipgramConfig) -> WordVectors:
    """Trains gensim's Word2Vec on the training captions, and returns the vocabulary's vectors."""
    if not isinstance(config, SkipgramConfig):
        raise InputError(f"expected a SkipgramConfig, not {config!r:.50}")
    models = _import_gensim_models()
    sentences = [
        coco.tokenise(text) for _, text in coco.read_captions(config.coco, config.train_split)
    ]
    vocabulary = coco.Vocabulary.from_sentences(sentences, config.vocabulary)
    words = vocabulary.words[len(RESERVED) :]
    if not words:
        raise InputError(f"{config.train_split}: the captions hold no words")
    trained = models.Word2Vec(
        [[word for word in sentence if word in vocabulary.token_ids] for sentence in sentences],
        sg=1,
        vector_size=config.embedding_size,
        window=config.window,
        epochs=config.epochs,
        min_count=1,
        seed=config.seed,
        workers=1,  # more workers are not deterministic
    )
    return WordVectors(words, trained.wv[words], list(coco.iter_annotation_files(config.coco)))
