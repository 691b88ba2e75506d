"""A trial as the language listener receives it: spoken tokens, and the objects' names."""

import functools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from situated_jax.gaze.listener import grammar, reference
from situated_jax.gaze.listener.descriptions import Description, describe_object
from situated_jax.gaze.stimuli.trial_table import Trial
from situated_jax.gaze.stimuli.words import ObjectName, parse_object_name, tokenize_words


class Utterance(NamedTuple):
    """A trial without its times. "toy-car" is one written word and two tokens."""

    tokens: tuple[str, ...]
    names: tuple[ObjectName, ...]
    language: str = "en"

    @classmethod
    def from_trial(cls, trial: Trial, language: str = "en") -> Utterance:
        """Tokenizes the sentence of `trial`, and parses its objects' names."""
        # Uppercase words mark stress or a table's style, and would mislead the language model.
        tokens = tokenize_words(" ".join(trial.words))
        tokens = tuple(x.lower() if x.isupper() and x != "I" else x for x in tokens)
        return cls(tokens, tuple(map(parse_object_name, trial.objects)), language)

    @property
    def is_english(self) -> bool:
        return self.language == "en"

    @property
    def words(self) -> list[str]:
        """The tokens in lowercase."""
        return [token.lower() for token in self.tokens]

    @property
    def scene(self) -> list[Description]:
        return [describe_object(name, self.is_english) for name in self.names]

    @property
    def pronoun_indices(self) -> list[int]:
        return [
            i for i, word in enumerate(self.words) if self.is_english and word in grammar.PRONOUNS
        ]

    @property
    def default_resolution(self) -> reference.Resolution:
        """The resolution without a language model: default attachments, and no pronouns."""
        return _resolve_with_defaults(self)

    def resolve(
        self,
        modifier_probabilities: Mapping[int, float] | None = None,
        antecedent_likelihoods: Mapping[int, np.ndarray] | None = None,
    ) -> reference.Resolution:
        """Resolves the references.

        Args:
          modifier_probabilities: As for `reference.resolve_references`.
          antecedent_likelihoods: As for `reference.resolve_references`.

        Returns:
          The marginal probabilities after each token.
        """
        return reference.resolve_references(
            self.words,
            self.scene,
            modifier_probabilities=modifier_probabilities,
            antecedent_likelihoods=antecedent_likelihoods,
            is_english=self.is_english,
        )


@functools.lru_cache(2**14)
def _resolve_with_defaults(utterance: Utterance) -> reference.Resolution:
    return utterance.resolve()


def compute_token_edges(
    words: Sequence[str], word_edges: Float[np.ndarray, " edges"]
) -> tuple[Float[np.ndarray, " token_edges"], list[int]]:
    """Divides each written word's duration among its tokens, in proportion to their lengths.

    Args:
      words: The written words.
      word_edges: Their onsets and the sentence's end, possibly padded.

    Returns:
      The tokens' onsets and the sentence's end, and the index of each word's last token.
    """
    token_edges, last_tokens = [word_edges[0]], []
    for word, onset, end in zip(words, word_edges, word_edges[1:], strict=False):
        letter_counts = np.cumsum([len(token) for token in tokenize_words(word)])
        token_edges += list(onset + (end - onset) * letter_counts / letter_counts[-1])
        last_tokens.append(len(token_edges) - 2)
    return np.array(token_edges), last_tokens
