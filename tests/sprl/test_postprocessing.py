"""Compound directions, predicate names and sentence boundaries."""

import pytest

from situated_jax.sprl import Annotation, Motion, Relation
from situated_jax.sprl.postprocessing import complete_directions, name_predicate
from situated_jax.sprl.preprocessing.sentences import split_sentences


def find_span(text, phrase):
    return phrase and (text.index(phrase), text.index(phrase) + len(phrase))


def make_relation(text, *phrases, **fields):
    return Relation(*(find_span(text, phrase) for phrase in phrases), **fields)


@pytest.mark.parametrize(
    ("direction", "predicted", "predicate"),
    [
        ("north east of", "east of", "north east of"),
        ("South-West of", "West of", "south west of"),
        ("to the north west of", "to the north", "north west of"),
        ("north north east of", "east of", None),
        ("above and to the left of", "left of", "above left of"),
        ("above and to the left of", "above", "above left of"),
        ("to the lower right of", "to the lower", "below right of"),
    ],
)
def test_direction_is_never_shortened(direction, predicted, predicate):
    text = f"A mill is {direction} Bern"
    line = Annotation(text, (make_relation(text, predicted, "A mill", "Bern"),))
    (relation,) = complete_directions(line).relations
    assert relation == make_relation(text, direction, "A mill", "Bern")
    assert name_predicate(text, relation) == predicate


@pytest.mark.parametrize("first_landmark", ["Bern", None])
def test_parts_of_one_direction_are_merged(first_landmark):
    text = "A mill above and left of Bern"
    relations = tuple(
        make_relation(text, part, "A mill", landmark, confidence=confidence)
        for part, landmark, confidence in (("above", first_landmark, 0.4), ("left of", "Bern", 0.7))
    )
    assert complete_directions(Annotation(text, relations)).relations == (
        make_relation(text, "above and left of", "A mill", "Bern", confidence=0.7),
    )


def test_roles_are_clipped_to_outside_the_direction():
    text = "the hut north east of Bern"
    relations = tuple(
        make_relation(text, "east of", role, "Bern") for role in ("north", "the hut north")
    )
    assert complete_directions(Annotation(text, relations)).relations == (
        make_relation(text, "north east of", "the hut", "Bern"),
    )


def test_direction_inside_a_landmark_is_unchanged():
    text = "A mill in the north east of Spain"
    relations = (
        make_relation(text, "in", "A mill", "the north east of Spain"),
        make_relation(text, "of", "the north east", "Spain"),
    )
    assert complete_directions(Annotation(text, relations)).relations == relations


def test_signal_is_completed():
    line = Annotation("go south west", motions=(Motion((0, 2), signals=((9, 13),)),))
    assert complete_directions(line).motions[0].signals == ((3, 13),)


@pytest.mark.parametrize(
    ("text", "phrases", "predicate"),
    [
        ("A box contains a cat", ("contains", "a cat", "A box"), "in"),
        ("A box contains a cat", ("contains", "A box", "a cat"), "contains"),
        ("A jar full of bees", ("full of", "bees", "A jar"), "in"),
        ("A lake around which reeds grow", ("around", "reeds", "A lake"), "surrounding"),
        ("A jar holds bees", ("holds", "bees", "A jar"), None),
        ("The rim of a cup", ("of", "The rim", "a cup"), None),
    ],
)
def test_predicate_is_oriented_from_trajector(text, phrases, predicate):
    assert name_predicate(text, make_relation(text, *phrases)) == predicate


def test_abbreviations_do_not_end_sentences():
    sentences = ["😀 He sat next to Prof. Smith.", "It is in Fig. 3, near St. Kilda.", "Go!"]
    text = " \n ".join(sentences)
    assert list(split_sentences(text)) == [(text.index(item), item) for item in sentences]
