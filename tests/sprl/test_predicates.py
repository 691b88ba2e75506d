"""The relation lexicon."""

import pytest

from situated_jax.sprl import predicates


@pytest.mark.parametrize(
    ("indicator", "expected"),
    [
        ("north east of", "north east of"),
        ("North-East of", "north east of"),
        ("northeast of", "north east of"),
        ("5 km south west of", "south west of"),
        ("2.5 miles to the west of", "west of"),
        ("to the north", "north of"),
        ("above and to the left of", "above left of"),
        ("on the left-hand side of", "left of"),
        ("just behind", "behind"),
        ("on side of", "next to"),
        ("north north east of", None),
        ("not left of", None),
        ("through", None),
        ("", None),
    ],
)
def test_find_predicate(indicator, expected):
    assert predicates.find_predicate(indicator) == expected


def test_lexicon_is_consistent():
    lexicon = predicates.load_predicates()
    phrases = [phrase for predicate in lexicon.values() for phrase in predicate.phrases]
    assert len(phrases) == len(set(phrases))
    for name, predicate in lexicon.items():
        references = {predicate.converse, predicate.mirror, *predicate.excludes, *predicate.unlike}
        assert references - {None} | {*predicate.all_of, *predicate.any_of} <= set(lexicon)
        assert predicate.mirror is None or lexicon[predicate.mirror].mirror == name
        assert {predicates.find_predicate(phrase) for phrase in predicate.phrases} == {name}
