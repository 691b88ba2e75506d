"""The scripts of experiments/gaze, on generated data with a toy language model."""

import importlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from situated_jax import gaze
from situated_jax.gaze.listener import language

from references import sheets

pytestmark = pytest.mark.slow

DIRECTORY = Path(__file__).parents[2] / "experiments" / "gaze"


@pytest.fixture
def import_script(monkeypatch, toy_language_model):
    model = language.load_language_model(str(toy_language_model))
    monkeypatch.setattr(language, "load_language_model", lambda _: model)
    monkeypatch.syspath_prepend(DIRECTORY)
    return importlib.import_module


def test_flags_finds_planted_onsets(import_script):
    items = pd.read_csv(DIRECTORY / "verb_items.csv")
    table = import_script("flags").propose_replacements(items[:12], items[-10:])
    assert table["flags"].str.contains("first sounds").tolist() == [False] * 10 + [True] * 2


def test_norms_scores_each_word(import_script):
    words = pd.DataFrame({"context": ["She saw the", "The boy will eat"], "word": "cake"})
    scores = import_script("norms").score_words(words)
    assert scores["no_context"][0] == scores["no_context"][1] < 0
    assert scores["log_probability"][0] != scores["log_probability"][1]


def test_joint_fit_ignores_left_out_group(import_script, tmp_path):
    studies, trials = import_script("studies"), sheets.make_cohort_trials()
    trials["trial"] = trials["item"]
    looks, datasets = gaze.predict(trials, participants=8).looks, {}
    for name in ("cohort_rhyme", "verb_anticipation_50"):
        (tmp_path / name).mkdir()
        trials.to_csv(tmp_path / name / "trials.csv", index=False)
        looks.to_csv(tmp_path / name / "looks.csv", index=False)
        study = studies.read_study(tmp_path, name)
        datasets[name] = studies.Dataset(study.stimuli, study.observed, study)

    def fit_weights(counts):
        observed = study.observed._replace(counts=counts)
        semantic = {studies.SEMANTIC: studies.Dataset(study.stimuli, observed, study)}
        return studies.fit_jointly(datasets | semantic, left_out="semantic")["lab"].weights

    weights = fit_weights(study.observed.counts)
    assert weights == fit_weights(np.flip(study.observed.counts, axis=-1))
    assert weights["named"] + weights["just_named"] > 2.5
