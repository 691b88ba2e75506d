"""From sentences to logical forms."""

import contextlib
import random

import pytest

from situated_jax.coco.class_names import COCO_NAMES
from situated_jax.layout import logic
from situated_jax.layout.checking import StatementParser
from situated_jax.layout.instantiation import instantiate_formula
from situated_jax.layout.logic import UnanswerableError
from situated_jax.layout.nouns import NounMatcher
from situated_jax.layout.semantics import iter_interpretations
from situated_jax.sprl.predicates import load_predicates

PARSER = StatementParser()
LEFT = "exists cat1, dog2: left_of(cat1, dog2)"


def parse(sentence, categories=COCO_NAMES):
    return PARSER.parse_statement(sentence, frozenset(categories))


def format_readings(sentence):
    return [logic.format_formula(r.formula, r.noun_phrases) for r in parse(sentence)]


@pytest.mark.parametrize(
    ("sentence", "expected"),
    [
        ("THE CAT IS AT THE LEFT SIDE OF THE DOG", LEFT),
        ("a photo of a cat west of a dog", LEFT),
        ("Is the cat on the dog’s left?", LEFT),
        ("The dog has a cat to its left.", "exists dog1, cat2: left_of(cat2, dog1)"),
        ("a table with a cat on top", "exists table1, cat2: on_top_of(cat2, table1)"),
        ("Right of the cat is a dog", "exists cat1, dog2: right_of(dog2, cat1)"),
        ("It is false that the cat is left of the dog", f"not ({LEFT})"),
        ("a cat and no dog", "exists cat1: not (exists dog2)"),
        ("no cats or dogs", "not (exists cat1) and not (exists dog2)"),
        ("a cat or a dog", "(exists cat1) or (exists dog2)"),
        (
            "two cats on a bed and a dog under the bed",
            "exists bed2, dog3: (exactly 2 cat1: on(cat1, bed2)) and under(dog3, bed2)",
        ),
        ("this is a cat", "exists cat1"),
        ("there isn't any cat", "not (exists cat1)"),
        ("the cat that is asleep is left of the dog", LEFT),
        ("both a cat and a dog", "exists cat1, dog2"),
        (
            "Both the cat and the dog are on the bed",
            "exists cat1, dog2, bed3: on(cat1, bed3) and on(dog2, bed3)",
        ),
        ("three benchs", "exactly 3 bench1"),
        ("there are fewer than 3 people", "at most 2 person1"),
        ("two or more cats", "at least 2 cat1"),
        ("a pair of scissors", "exists scissors1"),
        ("Two cats are on the bed", "exists bed2: (exactly 2 cat1: on(cat1, bed2))"),
        ("every cat is on a bed", "all cat1: (exists bed2: on(cat1, bed2))"),
        ("not all cats are on a bed", "not (all cat1: (exists bed2: on(cat1, bed2)))"),
        (
            "both cats are near a dog",
            "(exactly 2 cat1) and (all cat1: (exists dog2: near(cat1, dog2)))",
        ),
        (
            "All cups on the table are near the tv",
            "exists table2, tv3: (all cup1 where on(cup1, table2): near(cup1, tv3))",
        ),
        (
            "The cat isn't on the bed",
            "(exists bed2) and (all cat1: not (exists bed2: on(cat1, bed2)))",
        ),
        (
            "a cat north-east of a dog",
            "exists cat1, dog2: above(cat1, dog2) and right_of(cat1, dog2)",
        ),
        (
            "a cat to the left and below a dog",
            "exists cat1, dog2: left_of(cat1, dog2) and below(cat1, dog2)",
        ),
        (
            "The cat is on the bed and so is the dog",
            "exists cat1, bed2, dog3: on(cat1, bed2) and on(dog3, bed2)",
        ),
        (
            "The cat, not the dog, is on the bed",
            "exists cat1, bed3: on(cat1, bed3) and (all dog2: not on(dog2, bed3))",
        ),
        (
            "a cat on a bed that is behind a dog",
            "exists cat1, bed2, dog3: behind(bed2, dog3) and on(cat1, bed2)",
        ),
        (
            "a cat on a big bed, and a dog under the bed",
            "exists cat1, bed2, dog3: on(cat1, bed2) and under(dog3, bed2)",
        ),
        ("two men and a woman", "exists woman2: (exactly 2 man1: distinct_from(man1, woman2))"),
        ("a cat and a dog side by side", "exists cat1, dog2: next_to(cat1, dog2)"),
        ("the cat in the top left corner", "exists cat1: top(cat1) and left(cat1)"),
        ("a dog on side of a bus", "exists dog1, bus2: next_to(dog1, bus2)"),
        (
            "a dog hidden by a bus",
            "exists dog1, bus2: hidden_by(dog1, bus2) and behind(dog1, bus2)",
        ),
    ],
)
def test_logical_form(sentence, expected):
    assert format_readings(sentence) == [expected]


def test_ambiguous_attachment_gives_both_readings():
    assert format_readings("a cat on a bed near a dog") == [
        "exists cat1, bed2, dog3: on(cat1, bed2) and near(cat1, dog3)",
        "exists cat1, bed2, dog3: near(bed2, dog3) and on(cat1, bed2)",
    ]


@pytest.mark.parametrize(
    ("sentence", "expected"),
    [
        ("a black and white cat sleeping on a wooden chair", "black, white, sleeping, wooden"),
        ("an orange cat and an orange", "orange"),
        ("a woman in a red hat on a sofa in a kitchen", "woman, in, red hat, kitchen"),
        ("a cat facing a tv", "facing"),
        ("a cat on a sofa", ""),
    ],
)
def test_unchecked_words(sentence, expected):
    assert ", ".join(parse(sentence)[0].unchecked) == expected


@pytest.mark.parametrize(
    ("sentence", "word"),
    [
        ("a cat bigger than a dog", "bigger"),
        ("most cats are on the bed", "most"),
        ("only the cat is on the bed", "only"),
        ("the second cat is on the bed", "second"),
        ("the fluffiest cat is on the bed", "fluffiest"),
        ("the cat is nott on the bed", "nott"),
        ("the cat is chased by the dog", "chased"),
        ("a cat leftish of a dog", "leftish"),
        ("a cat almost on a bed", "almost"),
        ("a cat 5 cm from a dog", "cm"),
        ("the cat is not red", "not red"),
        ("a cat that is not sleeping is on the bed", "not"),
        ("a dog-free couch", "free"),
        ("a man wearing no hat", "hat"),
        ("a cat under a chandelier", "chandelier"),
        ("a cat on the floor", "floor"),
        ("a dog next to a picture of a cat", "of"),
        ("a cat and a dog or a bird", "or"),
        ("two red cups and three blue cups", "red cups"),
        ("three cats on two beds", "beds"),
        ("the cat and the dog are touching", "touching"),
        ("Die Katze liegt auf dem Bett", "no category|not understood"),
        ("", "no object"),
        ("a cat " * 400, "characters"),
    ],
)
def test_null_reason_names_word(sentence, word):
    with pytest.raises(UnanswerableError, match=word):
        parse(sentence)


@pytest.mark.parametrize(
    ("sentence", "categories", "expected"),
    [
        ("a bear", ["bear", "teddy bear"], ("bear",)),
        ("a bag", ["handbag", "backpack", "cat"], ("backpack", "handbag")),
        ("a couch", ["Sofa"], ("Sofa",)),
        ("a person", ["Man", "Woman", "Cat"], ("Man", "Woman")),
        ("a woman", ["Man", "Woman"], ("Woman",)),
        ("two fire_trucks", ["fire_truck"], ("fire_truck",)),
    ],
)
def test_noun_categories(sentence, categories, expected):
    assert parse(sentence, categories)[0].noun_phrases[0].categories == expected


def test_every_listed_phrase_parses():
    for name, predicate in load_predicates().items():
        expected = set(predicate.all_of or predicate.any_of or [name])
        for phrase in predicate.phrases if name != "between" else ():
            (reading,) = parse(f"The cat is {phrase} the dog.")
            assert {r.predicate for r, _ in logic.iter_relations(reading.formula)} == expected


def test_random_word_sequences_terminate_without_crash():
    words = """a, the, cat, cats, dog, two, no, not, all, both, and, or, is, are, on, left of,
    left, between, with, has, its, it, them, that, each other, red, sitting, zork, of, 's, so is,
    neither, nor, without, there, it is false that, on the left, at least, holding, ., leftmost"""
    vocabulary, rng, matcher = [*words.split(","), ","], random.Random(0), NounMatcher(COCO_NAMES)
    parsed_count = 0
    for _ in range(3000):
        sentence = " ".join(["a cat", *rng.choices(vocabulary, k=rng.randint(1, 7))])
        with contextlib.suppress(UnanswerableError):
            for reading in iter_interpretations(sentence, matcher, skip_scenery=False):
                logic.format_formula(reading.formula, reading.noun_phrases)
                instantiate_formula(reading)
            parsed_count += 1
    assert parsed_count > 300
