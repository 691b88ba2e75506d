"""Incremental reference resolution: a beam of weighted parses, updated after each word.

Each parse holds a distribution over the referent of its current noun phrase. A word multiplies
that distribution by its likelihood under each object, or starts a new phrase. An ambiguous
preposition splits a parse in two, and later words reweight them. No update reads a later word.
"""

import enum
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from situated_jax.gaze.listener import descriptions, grammar
from situated_jax.gaze.listener.descriptions import Description
from situated_jax.gaze.stimuli.words import DETERMINERS

# These constants are assumed, not fitted.
BEAM_SIZE = 8
REANALYSIS_PROBABILITY = 0.05  # of a word that contradicts a parse, or of a verb's second goal
MODIFIER_PRIOR = 0.2  # a prepositional phrase is first read as the verb's (Tanenhaus et al. 1995)
AMBIGUOUS_HEAD_ODDS = 10.0  # multiplies the odds of a modifier if the head fits several objects
UNIQUE_REFERENT_THRESHOLD = 0.75
THEME_PROPORTION = 0.5  # of attention that stays on "the frog" in "poke the frog with the stick"
MENTION_DECAY = 0.25  # applied to earlier referents, but not a theme, when a noun phrase starts
UNLICENSED_LIKELIHOOD = 0.25  # of "has" for an object with nothing, or "no" if it lacks nothing
UNMENTIONED_ANTECEDENT_WEIGHT = 0.05  # for "he" and "she", relative to a mentioned object

type Distribution = Float[np.ndarray, " objects"]


class Resolution(NamedTuple):
    """The marginals over parses after each word.

    Attributes:
      referents: The probability that an object is the referent of the most recent noun phrase. An
        instrument or goal shares it with the verb's direct object.
      mentions: The same for any noun phrase so far, decayed by each later one.
      restrictions: The probability that a modifier of the object is open and awaits a property.
      is_negated: Whether the word lies between a negator and the negated property, inclusive.
    """

    referents: Float[np.ndarray, "words objects"]
    mentions: Float[np.ndarray, "words objects"]
    restrictions: Float[np.ndarray, "words objects"]
    is_negated: Bool[np.ndarray, " words"]


class _State(enum.Enum):
    CLOSED = enum.auto()  # between noun phrases
    BEFORE_HEAD = enum.auto()  # "the small"
    AFTER_HEAD = enum.auto()  # "the small frog"
    BEFORE_PROPERTY = enum.auto()  # "the frog that has no"
    AFTER_PROPERTY = enum.auto()  # "the frog that has no hat"


class _Parse(NamedTuple):
    probability: float
    state: _State
    referent: Distribution  # all zeros before the first noun phrase
    previous_mentions: Distribution
    is_negated: bool = False
    has_goal: bool = False
    theme: Distribution | None = None  # the noun before a preposition that belongs to the verb

    @property
    def focus(self) -> Distribution:
        if self.theme is None:
            return self.referent
        return THEME_PROPORTION * self.theme + (1 - THEME_PROPORTION) * self.referent

    @property
    def mentions(self) -> Distribution:
        return np.maximum(self.previous_mentions, self.referent)

    @property
    def is_ambiguous(self) -> bool:
        return bool(self.referent.max() < UNIQUE_REFERENT_THRESHOLD)

    def start_phrase(self, likelihoods: Distribution, state: _State) -> _Parse:
        # Modifiers without a head noun, as in "the small sofa" for a small couch, mention nothing.
        is_abandoned = self.state == _State.BEFORE_HEAD
        mentions = self.previous_mentions if is_abandoned else self.mentions
        referent = likelihoods / likelihoods.sum()
        # A theme shares attention only with the first phrase after its preposition.
        theme = self.theme if self.theme is self.referent else None
        mentions = np.maximum(MENTION_DECAY * mentions, 0 if theme is None else theme)
        return _Parse(self.probability, state, referent, mentions, False, self.has_goal, theme)

    def restrict(self, likelihoods: Distribution, state: _State) -> _Parse:
        posterior = self.referent * likelihoods
        return self._replace(state=state, referent=posterior / posterior.sum(), is_negated=False)

    def reweight(self, factor: float) -> _Parse:
        return self._replace(probability=self.probability * factor)


class _Word(NamedTuple):
    text: str
    is_closed_class: bool
    is_head: bool
    name_likelihoods: Distribution
    property_likelihoods: Distribution
    modifier_probability: float = MODIFIER_PRIOR  # that a preposition modifies the preceding noun
    antecedent_likelihoods: Distribution | None = None  # of a pronoun


def resolve_references(
    words: Sequence[str],
    scene: Sequence[Description],
    *,
    modifier_probabilities: Mapping[int, float] | None = None,
    antecedent_likelihoods: Mapping[int, Distribution] | None = None,
    is_english: bool = True,
) -> Resolution:
    """Resolves each word's reference from the words up to it.

    Args:
      words: The sentence, in lowercase.
      scene: The objects' descriptions.
      modifier_probabilities: By the index of a preposition, the prior probability that its phrase
        modifies the preceding noun and not the verb. The default is `MODIFIER_PRIOR`.
      antecedent_likelihoods: By the index of a pronoun, how well each object fits it, from 0 to 1.
        A pronoun without an entry is not resolved.
      is_english: Whether the English word classes apply. Otherwise only names are matched.

    Returns:
      The marginal probabilities after each word.
    """
    zeros = np.zeros(len(scene))
    beam, rows = [_Parse(1.0, _State.CLOSED, zeros, zeros)], []
    for index in range(len(words)):
        word = _analyze_word(words, index, scene, is_english)._replace(
            modifier_probability=(modifier_probabilities or {}).get(index, MODIFIER_PRIOR),
            antecedent_likelihoods=(antecedent_likelihoods or {}).get(index),
        )
        was_negated = beam[0].is_negated
        if is_english:
            beam = [new for parse in beam for new in _extend_parse(parse, word, scene)]
        else:
            beam = [_match_name(parse, word) for parse in beam]
        beam = sorted(beam, key=lambda parse: -parse.probability)[:BEAM_SIZE]
        total = sum(parse.probability for parse in beam)
        beam = [parse.reweight(1 / total) for parse in beam]
        is_negated = beam[0].is_negated or (was_negated and beam[0].state == _State.AFTER_PROPERTY)
        rows.append((*_marginalize(beam), is_negated))
    return Resolution(*map(np.array, zip(*rows, strict=True)))


def find_ambiguous_prepositions(words: Sequence[str], scene: Sequence[Description]) -> list[int]:
    """Finds the prepositions that follow the head noun of an object with attributes.

    Args:
      words: The sentence, in lowercase.
      scene: The objects' descriptions.

    Returns:
      The prepositions' indices in `words`.
    """
    hosts = [description for description in scene if description.attributes]
    return [
        index
        for index in range(1, len(words))
        if words[index] in grammar.AMBIGUOUS_PREPOSITIONS
        and descriptions.is_head_noun(words[index - 1], hosts)
    ]


def _analyze_word(
    words: Sequence[str], index: int, scene: Sequence[Description], is_english: bool
) -> _Word:
    text = grammar.normalize_numeral(words[index]) if is_english else words[index]
    is_head = descriptions.is_head_noun(text, scene)
    name_likelihoods = descriptions.compute_name_likelihoods(text, scene)
    property_likelihoods = descriptions.compute_property_likelihoods(text, scene)
    if is_english and index and text in grammar.GENERIC_NOUNS and not is_head:
        previous = words[index - 1]
        is_modified = descriptions.compute_name_likelihoods(previous, scene).any()
        if previous in DETERMINERS or is_modified:
            is_head, name_likelihoods = True, np.ones(len(scene))
    # An object can be named by a word that is also a function word, as "can" and "saw" are.
    is_closed_class = text in grammar.CLOSED_CLASS_WORDS and not (
        is_head and index and words[index - 1] in DETERMINERS
    )
    return _Word(text, is_closed_class, is_head, name_likelihoods, property_likelihoods)


def _extend_parse(parse: _Parse, word: _Word, scene: Sequence[Description]) -> Iterator[_Parse]:
    is_phrase_complete = parse.state in (_State.AFTER_HEAD, _State.AFTER_PROPERTY)
    if parse.state == _State.BEFORE_PROPERTY:
        yield _match_property(parse, word, scene)
    elif word.antecedent_likelihoods is not None:
        yield _resolve_pronoun(parse, word.text, word.antecedent_likelihoods)
    elif is_phrase_complete and word.text in grammar.AMBIGUOUS_PREPOSITIONS:
        yield from _attach_preposition(parse, word, scene)
    elif is_phrase_complete and _is_restrictor_start(parse, word):
        yield _match_property(parse._replace(state=_State.BEFORE_PROPERTY), word, scene)
    elif word.is_closed_class:
        is_inside_name = word.text == "of"  # "glass of beer", "two of the socks"
        yield parse._replace(state=_State.CLOSED) if not is_inside_name else parse
    elif parse.state == _State.AFTER_PROPERTY and (parse.referent @ word.property_likelihoods):
        yield parse.restrict(word.property_likelihoods, _State.AFTER_PROPERTY)
    else:
        # After "with", a word that only describes the theme is no instrument.
        is_property = parse.theme is not None and parse.theme @ word.property_likelihoods
        is_contradiction = is_property and not word.name_likelihoods.any()
        yield _match_name(parse, word).reweight(REANALYSIS_PROBABILITY if is_contradiction else 1)


def _is_restrictor_start(parse: _Parse, word: _Word) -> bool:
    """Returns whether `word` opens a clause or phrase that restricts the preceding noun."""
    if word.text in grammar.RELATIVIZERS or word.text == "without":
        return True
    # While the referent is ambiguous, any predicate restricts it: "the figure is not red".
    is_noun_phrase = word.text in DETERMINERS or word.name_likelihoods.any()
    continues_property = parse.state == _State.AFTER_PROPERTY and word.property_likelihoods.any()
    is_conjunction = word.text in ("and", "or", "then")
    return parse.is_ambiguous and not (is_noun_phrase or continues_property or is_conjunction)


def _attach_preposition(
    parse: _Parse, word: _Word, scene: Sequence[Description]
) -> Iterator[_Parse]:
    """Yields the parses in which the phrase modifies the noun, and in which it does not."""
    has_attributes = [bool(description.attributes) for description in scene]
    odds = word.modifier_probability / max(1 - word.modifier_probability, 1e-6)
    odds *= AMBIGUOUS_HEAD_ODDS if parse.is_ambiguous else 1
    is_restrictable = parse.state == _State.AFTER_HEAD or parse.is_ambiguous
    probability = odds / (1 + odds) if is_restrictable and parse.referent @ has_attributes else 0
    if probability:
        yield parse._replace(state=_State.BEFORE_PROPERTY).reweight(probability)
    is_goal = word.text in grammar.LOCATIVE_PREPOSITIONS
    penalty = REANALYSIS_PROBABILITY if is_goal and parse.has_goal else 1
    argument = parse._replace(state=_State.CLOSED, has_goal=parse.has_goal or is_goal)
    yield argument._replace(theme=parse.referent).reweight((1 - probability) * penalty)


def _match_property(parse: _Parse, word: _Word, scene: Sequence[Description]) -> _Parse:
    """Extends a parse whose phrase or clause has not yet named a property."""
    if word.text in grammar.NEGATORS:
        # A speaker negates a property that the referent lacks and another candidate has.
        properties = [{*description.modifiers, *description.attributes} for description in scene]
        candidate_properties = set().union(*itertools.compress(properties, parse.referent))
        is_licensed = [bool(candidate_properties - x) for x in properties]
        # Undoing the update for "has" makes "has no" and "does not have" equivalent.
        uniform = parse._replace(referent=(parse.referent > 0).astype(float))
        restricted = uniform.restrict(np.where(is_licensed, 1, UNLICENSED_LIKELIHOOD), parse.state)
        return restricted._replace(is_negated=not parse.is_negated)
    if word.text in ("has", "have") and not parse.is_negated:
        is_licensed = [bool(description.attributes) for description in scene]
        return parse.restrict(np.where(is_licensed, 1, UNLICENSED_LIKELIHOOD), parse.state)
    if word.is_closed_class:
        return parse
    if parse.referent @ word.property_likelihoods:
        likelihoods = word.property_likelihoods
        if parse.is_negated:
            likelihoods = (likelihoods == 0).astype(float)
        if parse.referent @ likelihoods:
            return parse.restrict(likelihoods, _State.AFTER_PROPERTY)
    if parse.is_negated and word.property_likelihoods.any():  # true of every candidate
        return parse._replace(state=_State.AFTER_PROPERTY, is_negated=False)
    if word.name_likelihoods.any():  # the word names another object
        closed = parse._replace(state=_State.CLOSED)
        return _match_name(closed, word).reweight(REANALYSIS_PROBABILITY)
    return parse


def _match_name(parse: _Parse, word: _Word) -> _Parse:
    """Narrows the open noun phrase by a content word, or starts a new phrase with it."""
    if not word.name_likelihoods.any():
        return parse if parse.state == _State.BEFORE_HEAD else parse._replace(state=_State.CLOSED)
    state = _State.AFTER_HEAD if word.is_head else _State.BEFORE_HEAD
    is_open = parse.state in (_State.BEFORE_HEAD, _State.AFTER_HEAD)
    if is_open and parse.referent @ word.name_likelihoods:
        return parse.restrict(word.name_likelihoods, state)
    return parse.start_phrase(word.name_likelihoods, state)


def _resolve_pronoun(parse: _Parse, pronoun: str, likelihoods: Distribution) -> _Parse:
    # "it" and "they" often refer to nothing on the screen, so they need a mentioned antecedent.
    is_personal = grammar.PRONOUNS[pronoun] in ("he", "she")
    weights = likelihoods * ((parse.mentions > 0) + UNMENTIONED_ANTECEDENT_WEIGHT * is_personal)
    if not weights.any():
        return parse._replace(state=_State.CLOSED)
    return parse.start_phrase(weights, _State.CLOSED)


def _marginalize(beam: Sequence[_Parse]) -> Float[np.ndarray, "3 objects"]:
    values = [
        (parse.focus, parse.mentions, parse.referent * (parse.state == _State.BEFORE_PROPERTY))
        for parse in beam
    ]
    return np.tensordot([parse.probability for parse in beam], values, axes=1)
