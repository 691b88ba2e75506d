import numpy as np
import pandas as pd
import pytest

from situated_jax import InputError
from situated_jax.gaze import load_linking
from situated_jax.gaze.linking import regions
from situated_jax.gaze.linking.timeline import build_timeline
from situated_jax.gaze.listener import referent
from situated_jax.gaze.prediction.gaze_model import GazeModel
from situated_jax.gaze.stimuli.config import SheetConfig
from situated_jax.gaze.stimuli.trial_table import read_stimuli

SCREEN = 1600, 1000
BOXES = np.array([[100, 300, 300, 300], [1200, 300, 300, 300], [60, 420, 1480, 500]])


def make_model(sentences, **settings):
    boxes = "; ".join(" ".join(map(str, box)) for box in BOXES)
    table = pd.DataFrame({"sentence": sentences, "scene": "cup 1; cup 2; table", "boxes": boxes})
    stimuli = read_stimuli(table, SheetConfig(screen=SCREEN, **settings))
    evidence = referent.compute_evidence(stimuli)
    return GazeModel(stimuli, evidence, load_linking("scene"), build_timeline(stimuli.edges))


@pytest.fixture(scope="module")
def model():
    return make_model(["the cup on the left", "the cup on the right", "the right-most cup"])


def test_gaze_moves_from_center_to_referent(model):
    proportions = model.predict_proportions()
    assert (proportions[:, 0, 2] > 0.9).all()  # the table covers the screen's center
    assert proportions[:, -1].argmax(axis=1).tolist() == [0, 1, 1]


def test_proportions_ignore_later_words(model):
    left, right, _ = model.predict_proportions()
    is_early = model.timeline.times <= model.stimuli.edges[0, 4]
    np.testing.assert_allclose(left[is_early], right[is_early], atol=1e-5)


def test_naming_cues_ignore_position_words(model):
    for name in referent.NAMING_CUE_NAMES:
        np.testing.assert_allclose(*model.evidence.cues[name][:2])
    assert model.evidence.cues["first_named"][0, -1].argsort()[0] == 2


def test_coordinates_lie_in_fixated_object(model):
    session = model.simulate_session(1, np.arange(3).repeat(20), np.random.default_rng(0))
    for (x, y), index in zip(session.coordinates.reshape(-1, 2), session.fixated.flat, strict=True):
        hits = [
            i for i, (x0, y0, w, h) in enumerate(BOXES) if x0 <= x <= x0 + w and y0 <= y <= y0 + h
        ]
        assert [*hits, -1][0] == index  # BOXES is in ascending order of area
    on_table = session.coordinates[session.fixated[:, 0] == 2, 0]
    np.testing.assert_allclose(np.median(on_table, axis=0), np.divide(SCREEN, 2), atol=50)
    table = model.build_fixation_table([session], ["trial"])
    assert table[["x", "y"]].iloc[0].tolist() == session.coordinates[0, 0].round(3).tolist()


def test_region_masses_match_monte_carlo():
    boxes, mean, std = BOXES / np.tile(SCREEN, 2), np.array([0.35, 0.5]), np.array([0.1, 0.12])
    points = np.random.default_rng(0).normal(mean, std, (20_000, 2))
    expected = np.bincount(regions.find_regions(boxes, points) + 1, minlength=4)[1:] / len(points)
    actual = regions.compute_region_masses(boxes, mean[None], std[None])[0]
    np.testing.assert_allclose(actual, expected, atol=0.015)


def test_other_language_is_rejected():
    with pytest.raises(InputError, match="must be in English"):
        make_model(["die linke Tasse"], language="de")
