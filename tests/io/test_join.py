import hypothesis
import hypothesis.strategies as st
import pandas as pd
import pytest

from situated_jax import InputError
from situated_jax.io.join import join_rows, normalize_key

TRIALS = pd.DataFrame(
    {
        "trial": [1, 2, 3, 4, 5, 6],
        "item": [1, 1, 2, 2, 10, 10],
        "condition": ["gené", "neutral"] * 3,
        "list": ["A", "B", "B", "A", "A", "B"],
    }
)


def join_trials(recordings, trials=TRIALS, **options):
    keys = ["item", "condition", "list"]
    return join_rows(recordings, trials, keys, fallback_keys=["trial"], **options)


def join_paths(left_paths, right_paths):
    left, right = {"file": left_paths}, {"file": right_paths}
    return join_rows(left, right, ["file"], path_keys=["file"], max_unmatched_fraction=1)


def test_normalize_key_equivalence_classes():
    classes = [
        ["P01", " p1", "Ｐ001"],
        [7, "007", 7.0, "7,0"],
        ["Zoë", "ZOE\u0308"],
        [None, float("nan"), pd.NA, ""],
        ["None"],
        ["1.05"],
        ["1.5"],
        [0, "000"],
        ["10"],
        ["100"],
    ]
    keys = [set(map(normalize_key, values)) for values in classes]
    assert [len(key_set) for key_set in keys] == [1] * len(classes)
    assert len(set.union(*keys)) == len(classes)


@hypothesis.given(
    positions=st.lists(st.integers(0, 5), min_size=1, max_size=12),
    trial_order=st.permutations(range(6)),
    presentation_order=st.permutations(range(1, 13)),
    width=st.integers(1, 4),
    dropped_column=st.sampled_from(["condition", "list", "trial"]),
    change_case=st.sampled_from([str.upper, str.lower, str.title]),
)
def test_join_invariant_to_order_padding_and_case(
    positions, trial_order, presentation_order, width, dropped_column, change_case
):
    recordings = TRIALS.iloc[positions].assign(
        trial=presentation_order[: len(positions)],
        item=lambda table: table["item"].map(f"{{:0{width}d}}".format),
        condition=lambda table: table["condition"].map(change_case),
        unrelated="x",
    )
    actual = join_trials(recordings.drop(columns=dropped_column), TRIALS.iloc[trial_order])
    assert [trial_order[position] for position in actual] == positions


def test_fallback_key_breaks_ties():
    assert join_trials({"trial": ["03", "6"]}) == [2, 5]
    assert join_trials({"item": [2, 2], "trial": [4, 3]}) == [3, 2]


@pytest.mark.parametrize(
    ("recordings", "message"),
    [
        ({"item": [1], "condition": ["neutral"], "list": ["A"]}, "item='1', .* conflict"),
        ({"item": [1], "trial": [5]}, "conflict"),
        ({"item": [1]}, "ambiguous, as 2 rows match"),
        ({"item": [1, 7, 8], "list": ["A"] * 3}, "2 of 3 rows match none.*item='7'"),
        ({"block": [1]}, "share no column 'item' or"),
    ],
)
def test_invalid_join_raises(recordings, message):
    with pytest.raises(InputError, match=f"{message}.*; fix it$"):
        join_trials(recordings, hint="fix it")


def test_unmatched_rows_are_counted(caplog):
    assert join_trials({"item": [1, 99], "list": ["b", "b"]}) == [1, None]
    assert "1 of 2 rows match none" in caplog.text


def test_extra_rows_allowed_only_with_complete_coverage():
    fillers = pd.DataFrame({"item": range(20, 40), "condition": "filler", "list": "A"})
    recordings = pd.concat([TRIALS, fillers])
    assert join_trials(recordings, allow_extra_rows=True) == [*range(6), *[None] * 20]
    with pytest.raises(InputError, match="20 of 25"):
        join_trials(recordings[1:], allow_extra_rows=True)


def test_exact_spelling_breaks_ties():
    trials = {"condition": ["AB", "Ab", "aB"]}
    assert join_trials({"condition": ["aB", "AB"]}, trials) == [2, 0]
    with pytest.raises(InputError, match="ambiguous"):
        join_trials({"condition": ["ab"]}, trials)


def test_missing_value_is_wildcard():
    trials = {"item": [1, 2, None], "list": ["A", "", ""]}
    recordings = {"item": [1, 2, 2, 3], "list": [None, "A", "B", None]}
    assert join_trials(recordings, trials) == [0, 1, 1, None]


def test_paths_match_by_suffix():
    images = ["out/prompt1/0000.png", "out/prompt2/0000.png", "cat.jpg", "7"]
    queries = [r"Prompt2\0000.PNG", "/data/out/prompt1/0000.png", "prompt3/0000.png", "./cat"]
    assert join_paths([*queries, "cat.png", "img/007.jpg"], images) == [1, 0, None, 2, None, 3]
    assert join_paths(["x/01.png", "1.png"], ["1.png", "01.png"]) == [1, 0]


@pytest.mark.parametrize(
    ("left_paths", "right_paths"),
    [(["0.png"], ["a/0.png", "b/0.png"]), (["a/0.png", "0.png", "b/0.png"], ["0.png"])],
)
def test_same_base_name_is_ambiguous(left_paths, right_paths):
    with pytest.raises(InputError, match="ambiguous"):
        join_paths(left_paths, right_paths)
