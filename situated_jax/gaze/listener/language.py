"""The language listener: evidence for each object from a sentence and the objects' names."""

import functools
import logging
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from situated_jax.gaze.linking.evidence import stack_evidence
from situated_jax.gaze.linking.rule import Evidence
from situated_jax.gaze.listener import cues, descriptions, expectation, grammar, meaning, phonology
from situated_jax.gaze.listener.reference import Resolution, find_ambiguous_prepositions
from situated_jax.gaze.listener.utterance import Utterance, compute_token_edges
from situated_jax.gaze.stimuli.trial_table import Stimuli
from situated_jax.gaze.stimuli.words import PREVERBAL_WORDS
from situated_jax.nn.pretrained.output_cache import CachedLanguageModel
from situated_jax.xla import configure_jax

log = logging.getLogger(__name__)

# Cosines in this range map linearly to a `meaning` cue from 0 to 1. Unrelated words lie below it.
SIMILARITY_RANGE = (0.15, 0.4)
MIN_AGREEMENT = 0.1  # the probability below which an object cannot be a pronoun's antecedent
MAX_LOGGED_WORDS = 12


class Interpretation(NamedTuple):
    """The language listener's output for all the trials of an experiment.

    Attributes:
      evidence: The cues over time.
      name_scores: For each trial and word, each object's score as the next name, or -inf.
      embeddings: The embedding of each word and name. It is empty outside English.
    """

    evidence: Evidence
    name_scores: list[Float[np.ndarray, "_ _"]]
    embeddings: dict[str, meaning.Embedding]


@functools.lru_cache(maxsize=1)
def load_language_model(name: str) -> CachedLanguageModel:
    """Loads the model `name`, and keeps the latest one so that a notebook loads it once."""
    configure_jax()
    return CachedLanguageModel(name)


def interpret_trials(stimuli: Stimuli, model: CachedLanguageModel | None) -> Interpretation:
    """Computes each trial's evidence from that trial's words, times and objects alone.

    Args:
      stimuli: The trials.
      model: The language model. It is required for English. Without one, there is no
        `expectation` cue.

    Returns:
      The evidence, and the intermediate results that the item checks use.
    """
    utterances = [Utterance.from_trial(trial, stimuli.language) for trial in stimuli.trials]
    distinct = list(dict.fromkeys(utterances))
    queries = dict(query for utterance in distinct for query in _build_queries(utterance))
    results = expectation.run_queries(model, queries) if model else {}
    embeddings = {}
    if model and stimuli.language == "en":
        _warn_about_unknown_words(distinct)
        embeddings = meaning.embed_phrases(model, _list_phrases(distinct))

    sentences = {x: _interpret_utterance(x, results, embeddings) for x in distinct}
    steps, name_scores = [], []
    for trial, utterance, edges in zip(stimuli.trials, utterances, stimuli.edges, strict=True):
        token_edges, last_tokens = compute_token_edges(trial.words, edges)
        sentence, scores = sentences[utterance]
        names = utterance.names
        animacy = np.array([embeddings[str(x)].animacy if embeddings else 0.0 for x in names])
        sentence = sentence._replace(edges=token_edges)
        steps.append(cues.compute_cue_steps(sentence, names, animacy, utterance.is_english))
        name_scores.append(scores[last_tokens])
    evidence = stack_evidence(steps, cues.CUE_NAMES, stimuli.is_present)
    return Interpretation(evidence, name_scores, embeddings)


def _build_queries(utterance: Utterance) -> Iterator[tuple[tuple, expectation.Query]]:
    """Yields the language model queries of one utterance, keyed by type and arguments."""
    tokens, words, names = utterance.tokens, utterance.words, utterance.names
    for index, word in enumerate(words):
        if _can_precede_name(word, utterance):
            query = expectation.build_name_query(tokens[: index + 1], names, utterance.language)
            yield ("name", tokens[: index + 1], names), query
    for index in utterance.pronoun_indices:
        yield ("name", tokens[:index], names), expectation.build_name_query(tokens[:index], names)
        for noun_phrase in _list_noun_phrases(utterance, index):
            yield ("agreement", noun_phrase), expectation.build_agreement_query(noun_phrase)
    for index in find_ambiguous_prepositions(words, utterance.scene):
        if words[index] == "with":
            prefix = tokens[: index + 1]
            yield ("attachment", prefix), expectation.build_attachment_query(prefix)


def _can_precede_name(word: str, utterance: Utterance) -> bool:
    """Returns False after an auxiliary, a subject pronoun, or a word of an object's name."""
    if utterance.is_english and word in PREVERBAL_WORDS:
        return False
    return not descriptions.compute_name_likelihoods(word, utterance.scene).any()


def _list_noun_phrases(utterance: Utterance, word_count: int) -> list[str]:
    """Returns each object's name as a subject: bare if it was spoken as a proper name."""
    tokens = utterance.tokens[:word_count]
    return [
        str(name).title() if name.head.title() in tokens else f"the {name}"
        for name in utterance.names
    ]


def _list_phrases(utterances: Sequence[Utterance]) -> Iterator[str]:
    for utterance in utterances:
        yield from (word for word in utterance.words if word not in grammar.CLOSED_CLASS_WORDS)
        yield from map(str, utterance.names)


def _interpret_utterance(
    utterance: Utterance, results: Mapping[tuple, Any], embeddings: Mapping[str, meaning.Embedding]
) -> tuple[cues.Sentence, Float[np.ndarray, "words objects"]]:
    """Returns the sentence without its times, and the name scores after each word."""
    tokens, words, names = utterance.tokens, utterance.words, utterance.names
    resolution = _resolve_utterance(utterance, results)
    scores = np.full((len(words), len(names)), -np.inf)
    similarities = np.zeros_like(scores)
    for index, word in enumerate(words):
        if _can_precede_name(word, utterance):
            scores[index] = results.get(("name", tokens[: index + 1], names), -np.inf)
        if embeddings and word not in grammar.CLOSED_CLASS_WORDS:
            cosines = [embeddings[str(name)].vector @ embeddings[word].vector for name in names]
            is_unnamed = descriptions.compute_name_likelihoods(word, utterance.scene) == 0
            similarities[index] = is_unnamed * np.interp(cosines, SIMILARITY_RANGE, (0, 1))
    # A language model favours repetition, whereas a speaker seldom names an object twice.
    new_scores = np.where(resolution.mentions > 0, -np.inf, scores)
    is_outside_modifier = 1 - resolution.restrictions.sum(axis=1, keepdims=True)
    expectations = is_outside_modifier * expectation.compute_expectation(new_scores)
    return cues.Sentence(words, np.zeros(0), resolution, expectations, similarities), scores


def _resolve_utterance(utterance: Utterance, results: Mapping[tuple, Any]) -> Resolution:
    tokens, antecedent_likelihoods = utterance.tokens, {}
    for index in utterance.pronoun_indices:
        pronoun = grammar.PRONOUNS[utterance.words[index]]
        noun_phrases = _list_noun_phrases(utterance, index)
        agreement = np.array([results["agreement", phrase][pronoun] for phrase in noun_phrases])
        scores = results["name", tokens[:index], utterance.names]
        preference = np.exp((scores - scores.max()) / expectation.TEMPERATURE)
        antecedent_likelihoods[index] = agreement * (agreement > MIN_AGREEMENT) * preference
    modifier_probabilities = {
        index: results["attachment", tokens[: index + 1]]
        for index in range(len(tokens))
        if ("attachment", tokens[: index + 1]) in results
    }
    if not modifier_probabilities and not antecedent_likelihoods:
        return utterance.default_resolution
    return utterance.resolve(modifier_probabilities, antecedent_likelihoods)


def _warn_about_unknown_words(utterances: Sequence[Utterance]) -> None:
    spoken = [word for utterance in utterances for word in utterance.words]
    displayed = [word for x in utterances for name in x.names for word in name.words]
    if unknown_words := phonology.find_unknown_words(spoken + displayed):
        log.warning(
            "%d word(s) are not in the pronouncing dictionary, and are matched by spelling: %s%s",
            len(unknown_words),
            ", ".join(word[:30] for word in unknown_words[:MAX_LOGGED_WORDS]),
            ", …" if len(unknown_words) > MAX_LOGGED_WORDS else ".",
        )
