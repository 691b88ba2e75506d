import pandas as pd
import pytest

from situated_jax.gaze.prediction.targets import infer_design
from situated_jax.gaze.stimuli.config import SheetConfig
from situated_jax.gaze.stimuli.trial_table import read_stimuli


def make_design(items, sentences, scene="cup; hat", **columns):
    trials = pd.DataFrame({"item": items, "sentence": sentences, "scene": scene} | columns)
    return infer_design(read_stimuli(trials, SheetConfig(language="en")), has_expectation=True)


@pytest.mark.parametrize(
    ("items", "contexts", "expected"),
    [
        ([1, 2], ["Point to", "Now look at"], False),
        ([1, 2, 3, 4], ["Ann likes"] * 4, False),
        ([1, 2], ["Ann fills", "Tom breaks"], True),
        ([1, 1, 2, 2, 3, 3, 4, 4], ["Here is", "Here are"] * 4, True),
    ],
)
def test_carrier_phrases_are_not_anticipatory(items, contexts, expected):
    assert make_design(items, [f"{x} the cup" for x in contexts]).is_anticipatory == expected


@pytest.mark.parametrize(
    ("sentences", "expected"),
    [
        (["Ann will fill the cup", "Ann will see the cup"], [[1200, 1600]] * 2),
        (["Click on the cup", "Click on the cup"], [[1200, 1800]] * 2),
        (["Put the cup on it", "Put the cup that is on it"], [[1200, 2200], [2000, 3000]]),
    ],
)
def test_default_windows(sentences, expected):
    assert make_design(1, sentences, target="cup").compute_default_windows().tolist() == expected


@pytest.mark.parametrize("sentence", ["The hat hides the cup", "Put the hat in the cup"])
def test_default_target_is_last_referent(sentence):
    assert make_design(1, [sentence]).targets[0].object_index == 0
