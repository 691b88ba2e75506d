import pandas as pd
import pytest

from situated_jax.gaze.listener.scope import find_scope_reasons
from situated_jax.gaze.stimuli.config import SheetConfig
from situated_jax.gaze.stimuli.trial_table import read_stimuli


def find_reason(first, second, scene="cook; tea; soup", language="en", has_model=True, **columns):
    design = {"item": 1, "condition": ["a", "b"], "sentence": [first, second], "scene": scene}
    stimuli = read_stimuli(pd.DataFrame(design | columns), SheetConfig(language=language))
    return find_scope_reasons(stimuli, None, has_model).get("1", "")


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("The cook will drink the tea", "The cook has drunk the soup", "tense"),
        ("The cook stirs the tea", "The cook stirred the tea", "tense"),
        ("The cook is eating the soup", "The cook ate the soup", "tense"),
        ("Stir some of the tea", "Stir all of the tea", "quantifier"),
        ("Stir the tea", "Stir the uh tea", "disfluency"),
        ("Stir the tea", "Stir a tea", "definiteness"),
        ("The cook will stir the tea", "The cook will not stir the tea", "negation of a clause"),
        ("Stir the TEA", "Stir the tea.", "prosody"),
    ],
)
def test_unmodelled_contrast_has_reason(first, second, expected):
    assert expected in find_reason(first, second)


@pytest.mark.parametrize(
    ("first", "second", "scene"),
    [
        ("The cook will sip the tea", "The cook has moved the tea", "cook; tea"),
        ("Where is the cup", "Where are the pens", "cup; pens"),
        ("Stir the tea", "Stir the soup", "tea; soup"),
        ("Ann met Tom and he left", "Ann met Tom and she left", "Ann; Tom"),
        ("the cook who has figs", "the cook who has no figs", "cook with figs; cook with pans"),
        ("Put the egg on the mat", "Put the egg that is on the mat", "egg on a mat; mat"),
        ("Stir the tea", "Stir the tea", ["tea; teeth", "tea; hat"]),
    ],
)
def test_modelled_contrast_has_no_reason(first, second, scene):
    assert find_reason(first, second, scene) == ""


def test_speech_rate_is_in_scope():
    assert find_reason("Stir the tea", "Stir the tea", end=[900, 1500]) == ""
    assert "prosody" in find_reason("Stir the tea", "Stir the tea", end=[900, 950])


def test_indistinguishable_target_has_reason():
    sentences = "Lift the tall glass", "Lift the short glass"
    reason = find_reason(*sentences, "big glass; small glass; jug", target="big glass")
    assert "no word separates" in reason


@pytest.mark.parametrize(
    ("second", "scene"),
    [("Er sieht den Tee", "Tee; Hut"), ("Er trinkt den Tee", ["Tee; Hut", "Tee; Lampe"])],
)
def test_other_language_needs_multilingual_model(second, scene):
    arguments = "Er trinkt den Tee", second, scene, "de"
    assert "multilingual --language_model" in find_reason(*arguments, has_model=False)
    assert find_reason(*arguments, has_model=True) == ""
