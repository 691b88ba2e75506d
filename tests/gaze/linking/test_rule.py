import numpy as np
import pytest
from scipy import integrate, stats

from situated_jax.gaze.linking import rule, simulation, timeline
from situated_jax.gaze.linking.parameters import Linking, ListenerParameters, Tracker

ATTENTION = np.array([[1 / 3, 1 / 3, 1 / 3, 0], [0.8, 0.15, 0.05, 0], [0.1, 0.1, 0.8, 0]])
EVIDENCE = rule.Evidence(
    np.array([[0, 100, 700]], np.float32),
    {"belief": np.log(ATTENTION + 1e-3 * (ATTENTION == 0), dtype=np.float32)[None]},
    np.array([[True, True, True, False]]),
)


@pytest.mark.parametrize("elapsed_ms", [-50, 0, 30, 250, 900, 1e6])
def test_refixation_probability_integrates_gamma_survival(elapsed_ms):
    survival = stats.gamma(rule.FIXATION_SHAPE, scale=250 / rule.FIXATION_SHAPE).sf
    expected = integrate.quad(survival, 0, np.clip(elapsed_ms, 0, 5000))[0] / 250
    assert rule.compute_refixation_probability(elapsed_ms, 250) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(("fixation_ms", "sample_ms"), [(250, 50), (60, 200)])
def test_simulation_mean_equals_prediction(fixation_ms, sample_ms):
    listener = ListenerParameters({"belief": 1.0}, 200, fixation_ms)
    linking = Linking(listener=listener, tracker=Tracker(lag_ms=80, noise=0.2, off_objects=0.3))
    times, trial_indices = np.arange(0, 3000, sample_ms), np.zeros(20_000, int)
    uniform = rule.compute_uniform_proportions(EVIDENCE.is_present)
    attention = np.asarray(rule.compute_attention(listener.weights, EVIDENCE))
    arrays = (array[trial_indices] for array in (attention, uniform, EVIDENCE.onsets))
    fixated = simulation.simulate_fixations(
        linking, *arrays, times, np.random.default_rng(0)
    ).objects
    (expected,) = timeline.predict_proportions(linking.rule, EVIDENCE, times)
    observed = (fixated[..., None] == np.arange(4)).mean(axis=0)
    np.testing.assert_allclose(observed, 0.7 * expected, atol=0.012)
    is_early = times <= 100 + 200 + 80
    np.testing.assert_allclose(expected[is_early], ATTENTION[[0] * is_early.sum()], atol=1e-6)
    np.testing.assert_allclose(expected[-1], 0.8 * ATTENTION[2] + 0.2 * ATTENTION[0], atol=1e-5)
