"""Closed word classes of English, and the morphology that the listener needs."""

import functools
import re

from situated_jax.gaze.stimuli.words import DETERMINERS, FUNCTION_WORDS


def _parse_word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


RELATIVIZERS = _parse_word_set("who that which whose who's that's")
NEGATORS = _parse_word_set("no not never without isn't aren't doesn't don't hasn't haven't lacks")
# A verb takes at most one prepositional phrase of location.
LOCATIVE_PREPOSITIONS = _parse_word_set(
    "on onto in into inside under near behind beside above below next"
)
# These introduce either a modifier of the preceding noun or an argument of the verb.
AMBIGUOUS_PREPOSITIONS = (LOCATIVE_PREPOSITIONS - {"into", "onto"}) | {"with", "holding", "wearing"}
# Head nouns that fit any object, as in "the red one".
GENERIC_NOUNS = _parse_word_set("one ones thing object picture figure shape item")
NUMERALS = tuple(re.split(" ", "zero one two three four five six seven eight nine ten"))
# Maps each third-person pronoun to its nominative form.
PRONOUNS = {
    "he": "he", "him": "he", "his": "he", "he's": "he", "he'll": "he",
    "she": "she", "her": "she", "she's": "she", "she'll": "she",
    "it": "it", "its": "it", "it's": "it",
    "they": "they", "them": "they", "their": "they", "they're": "they", "they'll": "they",
}  # fmt: skip
# Singular and plural forms from which a language model predicts the number of a later noun.
NUMBER_PAIRS = (("is", "are"), ("was", "were"), ("this", "these"), ("that", "those"), ("a", "an"))
# Words whose contribution the listener does not model, by the construction that they express.
UNMODELLED_WORDS = {
    "tense or modality": _parse_word_set(
        "will would shall should can could may might must is are was were am be been being has "
        "have had do does did going about to just already soon now then yesterday tomorrow today "
        "later earlier"
    ),
    "a quantifier": _parse_word_set("some all every each most many few several both any of"),
    "definiteness": DETERMINERS | {"another", "other"},
    "focus": _parse_word_set("only even also too"),
    "a disfluency": _parse_word_set("uh um er erm uhh umm thee hmm"),
    "a connective": _parse_word_set("and or but because so although though however before after"),
    "a reflexive": _parse_word_set("himself herself itself themselves"),
    "negation of a clause": NEGATORS | {"won't", "didn't", "can't", "wasn't", "cannot"},
    "a relative clause that restricts no object": RELATIVIZERS,
}
CLOSED_CLASS_WORDS = (
    FUNCTION_WORDS | RELATIVIZERS | NEGATORS | AMBIGUOUS_PREPOSITIONS | PRONOUNS.keys()
)

_IRREGULAR_PLURALS = _parse_word_set("men women children people mice geese feet teeth")
_IRREGULAR_VERBS = """
    bend bent, bite bit bitten, blow blew blown, break broke broken, bring brought, build built,
    burn burnt, buy bought, catch caught, choose chose chosen, come came, dig dug, draw drew drawn,
    drink drank drunk, drive drove driven, eat ate eaten, fall fell fallen, feed fed, feel felt,
    fight fought, find found, fly flew flown, forget forgot forgotten, freeze froze frozen,
    get got gotten, give gave given, go went gone, grind ground, grow grew grown, hang hung,
    hear heard, hide hid hidden, hold held, keep kept, know knew known, lay laid, lead led,
    leave left, lend lent, light lit, lose lost, make made, meet met, mow mown, pay paid,
    ride rode ridden, ring rang rung, run ran, say said, see saw seen, sell sold, send sent,
    sew sewn, shake shook shaken, shoot shot, show shown, sing sang sung, sink sank sunk, sit sat,
    sleep slept, slide slid, speak spoke spoken, spend spent, spill spilt, spin spun, stand stood,
    steal stole stolen, stick stuck, sting stung, strike struck, sweep swept, swim swam swum,
    swing swung, take took taken, teach taught, tear tore torn, tell told, think thought,
    throw threw thrown, wake woke woken, wear wore worn, win won, write wrote written
"""
_INFINITIVES = {
    form: forms.split()[0] for forms in _IRREGULAR_VERBS.split(",") for form in forms.split()
}


def normalize_numeral(word: str) -> str:
    """Returns the number word for a `word` of digits up to 10, and any other `word` unchanged."""
    return NUMERALS[int(word)] if re.fullmatch(r"[0-9]|10", word) else word


def is_plural(noun: str) -> bool:
    """Returns whether the lowercase `noun` has the form of a plural."""
    return noun in _IRREGULAR_PLURALS or bool(re.search(r"..[^su']s$", noun))


def is_same_verb(first: str, second: str) -> bool:
    """Returns whether two lowercase words can be inflections of one verb."""
    return not _list_infinitives(first).isdisjoint(_list_infinitives(second))


@functools.lru_cache(2**14)
def _list_infinitives(word: str) -> frozenset[str]:
    infinitives = {word, _INFINITIVES.get(word, word)}
    if match := re.fullmatch(r"(.{2,}?)(ed|ing|es|s)", word):
        stem = match[1]
        infinitives |= {stem, f"{stem}e", re.sub(r"(.)\1$", r"\1", stem), re.sub("i$", "y", stem)}
    return frozenset(infinitives)
