from situated_jax.grounding.mentions import MentionFinder

MENTIONS = MentionFinder(["dog", "hot dog", "person", "cat", "Berry_Bush"])
WORDS = "men eat hot dogs as a man s puppy and a cat sniff berry bushes".split()  # noqa: SIM905
CATEGORIES = ["dog", "hot dog", "person", "Berry_Bush"]


def test_first_mentions_of_present_categories():
    assert list(MENTIONS.iter_first_mentions(WORDS, CATEGORIES)) == [
        (0, 2),
        (2, 1),
        (8, 0),
        (13, 3),
    ]
    assert list(MENTIONS.iter_first_mentions(["hot", "dog"], ["dog"])) == []


def test_name_is_recognized_at_last_word():
    assert MENTIONS.find_named_slots(WORDS[:4], CATEGORIES) == [2, -1, -1, 1]


def test_name_indices_exclude_absent_categories():
    assert MENTIONS.find_name_indices(WORDS, CATEGORIES) == {0, 2, 3, 6, 8, 13, 14}
