"""A condition's parsed training and test lines, with the features of their words."""

import dataclasses
import functools
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Int
from scipy import sparse

from situated_jax.io import embeddings
from situated_jax.io.embeddings import Embedding
from situated_jax.sprl.config import Config
from situated_jax.sprl.corpora import splits
from situated_jax.sprl.models.paper import features
from situated_jax.sprl.models.paper.features import FeatureIndex
from situated_jax.sprl.models.paper.selection import select_features
from situated_jax.sprl.preprocessing import syntax
from situated_jax.sprl.relations import ROLES, Relation, Sentence


class Heads(NamedTuple):
    """A relation as the indices of its head words."""

    indicator: int | None
    trajector: int | None
    landmark: int | None


@dataclasses.dataclass(frozen=True, eq=False)
class Line:
    """A line of text with its parse."""

    text: str
    words: syntax.Parse
    relations: Sequence[Relation] = ()

    @functools.cached_property
    def features(self) -> list[list[str]]:
        return features.extract_word_features(self.words)

    @functools.cached_property
    def heads(self) -> list[Heads]:
        def find_head(span: Any) -> int | None:
            return None if span is None else syntax.find_head(self.words, span)

        return [Heads(*map(find_head, relation.spans)) for relation in self.relations]

    @property
    def roles(self) -> Bool[np.ndarray, "words 3"]:
        """Whether each word heads a span of each role. A word may have several roles."""
        roles = np.zeros((len(self.words), len(ROLES)), bool)
        for triplet in self.heads:
            for role, word_index in enumerate(triplet):
                if word_index is not None:
                    roles[word_index, role] = True
        return roles


class Words(NamedTuple):
    """The words of several lines, concatenated."""

    features: Int[Any, "*words width"]
    rows: Int[Any, "*words"]  # in the embedding
    roles: Bool[Any, "*words 3"]


class Dataset(NamedTuple):
    """The training lines, test lines and word vectors of one condition."""

    train: list[Line]
    test: list[Line]
    embedding: Embedding


def encode_words(lines: Sequence[Line], index: FeatureIndex, rows: dict[str, int]) -> Words:
    """Encodes words as arrays.

    Args:
      lines: The parsed lines.
      index: Maps feature names to ids.
      rows: Maps each word to its row of the embedding.

    Returns:
      The arrays, with a first axis of words.
    """
    names = [row for line in lines for row in line.features]
    return Words(
        index.encode(names, features.WORD_WIDTH),
        np.array(
            [
                rows.get(word.form, embeddings.UNKNOWN_INDEX)
                for line in lines
                for word in line.words
            ],
            np.int32,
        ),
        np.array([row for line in lines for row in line.roles], bool),
    )


def build_feature_index(lines: Sequence[Line]) -> FeatureIndex:
    """Returns the index of the word features in `lines`."""
    return FeatureIndex.from_rows(row for line in lines for row in line.features)


def parse_lines(sentences: Sequence[Sentence]) -> list[Line]:
    """Parses `sentences` with spaCy."""
    parses = syntax.parse(sentence.text for sentence in sentences)
    return [
        Line(sentence.text, words, sentence.relations)
        for words, sentence in zip(parses, sentences, strict=True)
    ]


class DatasetCache:
    """Builds each condition's `Dataset`, and caches what the conditions of a sweep share."""

    def __init__(self, train: Sequence[Sentence], test: Sequence[Sentence]) -> None:
        self._lines = parse_lines(train), parse_lines(test)
        forms = {word.form for line in itertools.chain(*self._lines) for word in line.words}
        self._load_embedding = functools.cache(
            lambda source: embeddings.load_embedding(source, forms)
        )
        self._build_cached = functools.cache(self._build)

    def __call__(self, config: Config) -> Dataset:
        return self._build_cached(
            config.select_settings(("fold", "train_fraction", "embedding", "select"))
        )

    def _build(self, config: Config) -> Dataset:
        train, test = splits.split_train_test(config, *self._lines)
        embedding = self._load_embedding(config.embedding)
        if config.select:
            embedding = embedding._replace(
                matrix=embedding.matrix[:, _select_complementary(train, embedding, config.select)]
            )
        return Dataset(train, test, embedding)


def build_binary_matrix(words: Words, index: FeatureIndex) -> Any:
    """Returns φ_word as a sparse binary matrix."""
    row_indices, columns = np.nonzero(words.features)
    ones = (
        np.ones(len(row_indices), np.float32),
        (row_indices, words.features[row_indices, columns] - 1),
    )
    return sparse.csr_array(ones, shape=(len(words.rows), len(index.names)))


def _select_complementary(train: list[Line], embedding: Embedding, count: int) -> np.ndarray:
    index = build_feature_index(train)
    words = encode_words(train, index, embedding.rows)
    target = words.roles @ 2 ** np.arange(len(ROLES))
    return select_features(
        embedding.matrix[words.rows], build_binary_matrix(words, index), target, count
    )
