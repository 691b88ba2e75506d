import numpy as np
import pandas as pd
import pytest

from situated_jax.gaze.listener import cues, language, phonology
from situated_jax.gaze.stimuli.config import SheetConfig
from situated_jax.gaze.stimuli.trial_table import read_stimuli


@pytest.fixture
def compute_evidence(toy_language_model):
    def compute(*trials, language_code="en"):
        table = pd.DataFrame(trials, columns=["sentence", "scene"])
        model = language.load_language_model(str(toy_language_model))
        stimuli = read_stimuli(table, SheetConfig(language=language_code))
        return language.interpret_trials(stimuli, model).evidence

    return compute


def get_cues_until(evidence, trial_index, time_ms):
    steps, objects = evidence.onsets[trial_index] <= time_ms, evidence.is_present[trial_index]
    return np.array([cue[trial_index][steps][:, objects] for cue in evidence.cues.values()])


def test_evidence_is_causal_and_independent_across_trials(compute_evidence):
    scene, prefix = "boy; cake; small ball; frog with a cake", "the boy will eat "
    endings = ["the cake", "a frog with the cake", "small ball now", "xyzzy", "it"]
    batch = compute_evidence(*((prefix + x, scene) for x in endings), ("she saw a man", "man; dog"))
    expected = get_cues_until(compute_evidence((prefix, scene)), 0, 1600)
    for trial_index in range(len(endings)):
        np.testing.assert_allclose(get_cues_until(batch, trial_index, 1600), expected, atol=1e-4)
    assert abs(batch.cues["named"][0, -1] - batch.cues["named"][3, -1]).max() > 0.5


def test_cohort_precedes_rhyme(compute_evidence):
    values = compute_evidence(("beaker", "beaker; beetle; speaker; horse")).cues
    cohort, rhyme = values["cohort"][0, 1:5].T, values["rhyme"][0, 1:5].T
    assert cohort[:2].tolist() == [[0.5, 1, 1, 0], [0.5, 1, 0.5, 0.25]]
    np.testing.assert_allclose(rhyme[2], [0, 0, 2 / 3, 1])
    assert not cohort[2:].any()
    assert not rhyme[[0, 1, 3]].any()
    assert values["named"][0, -1].tolist() == [1, 0, 0, 0]
    assert not values["cohort"][0, -1].any()


def test_unknown_word_is_matched_by_spelling(compute_evidence, caplog):
    cohort = compute_evidence(("blorpf", "blork; bat; table")).cues["cohort"][0]
    assert cohort.max(axis=0).tolist() == [1, 0.5, 0]
    assert "2 word(s) are not in the pronouncing dictionary" in caplog.text


@pytest.mark.parametrize(
    ("word", "name", "is_english", "expected"),
    [("cake", "kayak", True, 1), ("phone", "foam", True, 2), ("phone", "foam", False, 0)],
)
def test_shared_onset(word, name, is_english, expected):
    assert phonology.count_shared_onset(word, name, is_english) == expected


def test_negation_delays_reference(compute_evidence):
    scene = "cook with plums; cook with pans"
    evidence = compute_evidence(
        ("the cook who now has plums", scene), ("the cook who has no plums", scene)
    )
    affirmative_ms, negative_ms = (
        evidence.onsets[index, (evidence.cues["just_named"][index, :, index] > 0.99).argmax()]
        for index in (0, 1)
    )
    assert negative_ms - affirmative_ms == cues.NEGATION_DELAY_MS


def test_other_language_has_no_english_cues(compute_evidence):
    values = compute_evidence(("er isst den kuchen", "kuchen; kuh; mann"), language_code="de").cues
    active_cues = {name for name, cue in values.items() if cue.any()}
    assert active_cues == {"expectation", "cohort", "just_named", "named"}
