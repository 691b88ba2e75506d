"""Queries to a language model: the next name, prepositional attachment, and pronoun agreement.

A query is a list of texts and a function of their log probabilities, so that all the queries of
an experiment are scored in one pass over a shared prefix tree.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from situated_jax.gaze.stimuli.words import DETERMINERS, ObjectName
from situated_jax.nn.pretrained.output_cache import CachedLanguageModel

NEUTRAL_CONTEXTS = ("The man will look at the", "She saw the")
# The fraction of a name's log probability in the neutral contexts that is subtracted. A visible
# object is as easy to name as any other, so most of a word's frequency should not count.
FREQUENCY_DISCOUNT = 0.75
# The score of the outcome that no object is named next. It bounds the mass of unlikely names.
NULL_SCORE = -3.0
# Above 1, because the scores of names vary widely even after a neutral verb.
TEMPERATURE = 1.5
MODIFIER_PHRASES = ("the stripes", "the long tail", "the blue eyes")
INSTRUMENT_PHRASES = ("a stick", "your hand", "your finger")
# The log ratio of the two sets midway between verbs such as "watch" and verbs such as "wipe".
ATTACHMENT_OFFSET = -3.5
REFLEXIVES = {"he": "himself", "she": "herself", "it": "itself", "they": "themselves"}
UNSPACED_LANGUAGES = ("zh", "ja", "th")


class Query[T](NamedTuple):
    """Texts to score, and the function that reduces their log probabilities to a result."""

    texts: list[str]
    reduce: Callable[[np.ndarray], T]


def run_queries[K: Hashable](
    model: CachedLanguageModel, queries: Mapping[K, Query]
) -> dict[K, Any]:
    """Scores the texts of all queries in one pass.

    Args:
      model: The language model.
      queries: The queries, by any key.

    Returns:
      Each query's result under its key.
    """
    texts = [text for query in queries.values() for text in query.texts]
    log_probabilities = model.compute_log_probabilities(texts) if texts else np.zeros(0)
    slices = np.split(log_probabilities, np.cumsum([len(q.texts) for q in queries.values()]))
    return {key: queries[key].reduce(values) for key, values in zip(queries, slices, strict=False)}


def build_name_query(
    prefix: Sequence[str], names: Sequence[ObjectName], language: str = "en"
) -> Query[Float[np.ndarray, " names"]]:
    """Builds the query for each name's score as the continuation of `prefix`.

    The score is log P(name | prefix) minus `FREQUENCY_DISCOUNT` times the name's mean log
    probability in neutral contexts. A name can be said whole or by its head noun. In English, an
    article can precede it.

    Args:
      prefix: The words so far, which may be none.
      names: The candidate names.
      language: The sentence's language code.

    Returns:
      A query whose result has one score for each name.
    """
    separator = "" if language in UNSPACED_LANGUAGES else " "
    context = _format_sentence(prefix, separator)
    neutral_contexts = NEUTRAL_CONTEXTS if language == "en" else (":",)
    if language != "en" or (prefix and prefix[-1].lower() in DETERMINERS):
        prompts = [context]
    else:
        prompts = [f"{context} the", context] if prefix else ["The"]
    full_names = [separator.join(name.words) for name in names]
    # German capitalizes nouns, and object names are stored in lowercase.
    variants = [name.head if language == "en" else str(name).title() for name in names]
    is_distinct = np.not_equal(full_names, variants)
    contexts = [*neutral_contexts, context]

    def reduce(log_probabilities: np.ndarray) -> np.ndarray:
        context_values, name_values = np.split(log_probabilities, [len(contexts)])
        full, variant = name_values.reshape(2, -1, len(names))
        either = np.where(is_distinct, np.logaddexp(full, variant), full)
        neutral, prompted = np.split(either, [len(neutral_contexts)])
        baseline = (neutral - context_values[:-1, None]).mean(axis=0)
        return np.logaddexp.reduce(prompted) - context_values[-1] - FREQUENCY_DISCOUNT * baseline

    texts = [
        f"{prompt}{separator}{name}"
        for forms in (full_names, variants)
        for prompt in (*neutral_contexts, *prompts)
        for name in forms
    ]
    return Query([*contexts, *texts], reduce)


def compute_expectation(scores: Float[np.ndarray, "*words n"]) -> Float[np.ndarray, "*words n"]:
    """Converts name scores to the `expectation` cue.

    Args:
      scores: Results of `build_name_query`, with -inf for a name that cannot come next.

    Returns:
      The squared probability that each name is next. Squaring suppresses slight preferences.
    """
    odds = np.exp((scores - NULL_SCORE) / TEMPERATURE)
    return (odds / (1 + odds.sum(axis=-1, keepdims=True))) ** 2


def build_attachment_query(prefix: Sequence[str]) -> Query[float]:
    """Builds the query for the probability that a "with" phrase modifies the preceding noun.

    Args:
      prefix: The words so far, of which the last is "with".

    Returns:
      A query that compares typical modifiers with typical instruments as continuations.
    """

    def reduce(log_probabilities: np.ndarray) -> float:
        modifier, instrument = np.logaddexp.reduce(log_probabilities.reshape(2, -1), axis=1)
        return float(1 / (1 + np.exp(instrument - modifier + ATTACHMENT_OFFSET)))

    context = _format_sentence(prefix)
    return Query([f"{context} {x}" for x in MODIFIER_PHRASES + INSTRUMENT_PHRASES], reduce)


def build_agreement_query(noun_phrase: str) -> Query[dict[str, float]]:
    """Builds the query for the pronoun that agrees with a noun phrase in gender and number.

    Args:
      noun_phrase: A subject, such as "the king" or "Anna".

    Returns:
      A query whose result maps "he", "she", "it" and "they" to probabilities that sum to 1.
    """

    def reduce(log_probabilities: np.ndarray) -> dict[str, float]:
        probabilities = np.exp(log_probabilities - np.logaddexp.reduce(log_probabilities))
        return dict(zip(REFLEXIVES, probabilities.tolist(), strict=True))

    context = _format_sentence([noun_phrase, "stood there all by"])
    return Query([f"{context} {reflexive}" for reflexive in REFLEXIVES.values()], reduce)


def _format_sentence(words: Sequence[str], separator: str = " ") -> str:
    text = separator.join(words)
    return text[:1].upper() + text[1:]
