from situated_jax.coco.names import NameMatcher

MATCHER = NameMatcher({("dog",): 1, ("hot", "dog"): 2, ("dog", "bed"): 3, (): 4})


def test_longest_match_wins():
    words = ["dog", "hot", "dog", "bed", "hot", "a", "dog", "bed", "dog"]
    assert list(MATCHER.find_all(words)) == [(0, 1, 1), (1, 3, 2), (6, 8, 3), (8, 9, 1)]


def test_name_matches_at_last_word():
    words = ["dog", "bed", "hot", "dog"]
    matches = [MATCHER.find_ending_at(words, end) for end in range(1, 5)]
    assert matches == [(0, 1, 1), (0, 2, 3), None, (2, 4, 2)]
