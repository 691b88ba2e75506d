import msgspec
import numpy as np
import pandas as pd
import pytest

from situated_jax import InputError, gaze
from situated_jax.gaze.experiment import Experiment
from situated_jax.gaze.fitting import alignment, scores, validation, variation
from situated_jax.gaze.fitting.config import FitConfig
from situated_jax.gaze.fitting.study import Study
from situated_jax.gaze.linking.parameters import Linking, ListenerParameters, Tracker, Variation
from situated_jax.gaze.stimuli.trial_table import read_stimuli

from references import sheets

SHEET = pd.concat([sheets.make_verb_trials(), sheets.make_cohort_trials().assign(condition="word")])
SHEET = SHEET.drop(columns=["list", "scene"])
WEIGHTS = {"cohort": 1.5, "rhyme": 1.0, "just_named": 1.0, "named": 2.5, "animacy": 1.5}
DEFAULT = gaze.load_linking()
TRUTH = Linking(
    listener=ListenerParameters(
        DEFAULT.listener.weights | WEIGHTS,
        DEFAULT.listener.saccade_ms,
        250,
    ),
    tracker=Tracker(lag_ms=200, noise=0.3, off_objects=0.25),
)


@pytest.fixture(scope="module")
def simulate(toy_language_model, tmp_path_factory):
    def simulate_looks(linking, participant_count, sheet=SHEET):
        path = tmp_path_factory.mktemp("truth") / "linking.json"
        path.write_bytes(linking.to_json())
        options = {"linking": path, "participants": participant_count}
        return gaze.predict(sheet, language_model=toy_language_model, **options).looks

    return simulate_looks


@pytest.fixture(scope="module")
def looks(simulate):
    return simulate(TRUTH, 40)


@pytest.fixture(scope="module")
def read_study(toy_language_model):
    def read(looks, sheet=SHEET, **settings):
        config = FitConfig(language_model=toy_language_model, **settings)
        return Study.read(Experiment.read(sheet, config, with_fillers=True), looks, config)

    return read


def test_parameters_are_recovered(simulate, read_study):
    study = read_study(simulate(TRUTH, 400))
    linking = study.build_linking(validation.fit_rule(study.observed, DEFAULT.rule), "toy")
    assert {cue: linking.listener.weights[cue] for cue in WEIGHTS} == pytest.approx(
        WEIGHTS, abs=0.4
    )
    actual, expected = (validation.predict(x.rule, study.observed) for x in (linking, TRUTH))
    np.testing.assert_allclose(actual, expected, atol=0.025)
    assert linking.listener.fixation_ms == pytest.approx(250, abs=60)
    assert linking.tracker.lag_ms == pytest.approx(200, abs=40)
    assert linking.tracker.noise == pytest.approx(0.3, abs=0.08)
    assert linking.tracker.off_objects == pytest.approx(0.25, abs=0.01)
    assert max(msgspec.structs.astuple(linking.variation)[:3]) < 0.12


def estimate_variation(study):
    predicted = validation.predict(TRUTH.rule, study.observed)
    return variation.estimate_variation(
        study.stimuli, study.recordings, predicted, TRUTH.tracker.noise
    )


def test_variation_is_recovered(simulate, read_study):
    verbs = sheets.make_verb_trials()
    sheet = pd.concat(verbs.assign(item=verbs["item"] + 10 * index) for index in range(8))
    truth = msgspec.structs.replace(TRUTH, variation=Variation(0.3, 0.5, 0.3))
    actual = estimate_variation(read_study(simulate(truth, 100, sheet), sheet))
    assert msgspec.structs.astuple(actual)[:3] == pytest.approx((0.3, 0.5, 0.3), abs=0.1)
    assert actual.autocorrelation[0] > 0.7 > 0.1 > actual.autocorrelation[-1]


@pytest.mark.parametrize("step_ms", [100, 150, 200])
def test_autocorrelation_is_independent_of_bin_width(looks, read_study, step_ms):
    expected = estimate_variation(read_study(looks)).autocorrelation
    coarse = estimate_variation(read_study(looks[looks["time_ms"] % step_ms == 0]))
    assert coarse.autocorrelation == pytest.approx(expected, abs=0.06)


def test_command_reports_held_out_fit(looks, situated, toy_language_model, tmp_path):
    SHEET.to_csv(tmp_path / "trials.csv", index=False)
    looks.to_csv(tmp_path / "people.csv", index=False)
    situated(
        *("gaze", "fit", f"--language_model={toy_language_model}", "--folds=2"),
        *(f"--{name}={tmp_path}/{name}.csv" for name in ("trials", "people")),
        *("--area=target,unrelated", "--window=200,1500", f"--out={tmp_path}"),
    )
    fit = pd.read_csv(tmp_path / "fit.csv", index_col="model")
    assert fit.loc["listener", "bits"] < fit.loc["naming only", "bits"] < fit.loc["chance", "bits"]
    assert fit.loc["listener", "r2"] == pytest.approx(fit.loc["split-half ceiling", "r2"], abs=0.03)
    (effect,) = pd.read_csv(tmp_path / "effects.csv").itertuples()
    assert 0.1 < effect.people_low < effect.model < effect.people_high
    assert 200 < effect.people_low_ms <= effect.model_ms <= effect.people_high_ms < 1200
    assert gaze.load_linking(tmp_path / "linking.json").tracker.lag_ms > 100
    analysis = gaze.analyze(
        looks, SHEET, area="target,unrelated", window=(200, 1500), among="objects"
    )
    expected = analysis.effects[["estimate", "divergence_ms"]].iloc[0].tolist()
    assert [effect.people, effect.people_ms] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("shift_ms", "direction"), [(600, "later"), (1300, "later"), (-600, "earlier")]
)
def test_shifted_zero_is_rejected(looks, read_study, shift_ms, direction):
    study = read_study(looks.assign(time_ms=looks["time_ms"] + shift_ms))
    with pytest.raises(InputError, match=f"the two zeros differ: .* ms {direction}"):
        alignment.validate_alignment(study, validation.fit_rule(study.observed, DEFAULT.rule))


def test_unconfirmed_zero_lowers_lag_limit(looks, read_study):
    study = read_study(looks)
    fitted = validation.fit_rule(study.observed, DEFAULT.rule)
    alignment.validate_alignment(study._replace(unconfirmed_shift_ms=1000), fitted)
    with pytest.raises(InputError, match="--people_clock=sentence"):
        alignment.validate_alignment(study._replace(unconfirmed_shift_ms=250), fitted)


@pytest.fixture
def read_recordings(read_study):
    def read(columns):
        looks = pd.DataFrame(columns).assign(participant="p")
        return read_study(looks, sheets.make_verb_trials(), area="agent").recordings

    return read


def test_item_and_condition_precede_trial(read_recordings):
    labels = {"trial": 1, "item": "02", "condition": "Neutral", "time_ms": [0, 50, 100]}
    actual = read_recordings(labels | {"object": ["Wine", "lamp", ""]})
    assert list(actual.trials) == [3]
    assert actual.looks[0, :3].tolist() == [[0, 1, 0, 0, 0], [0, 0, 0, 0, 1], [0] * 5]
    assert actual.is_tracked[0, :4].tolist() == [True, True, True, False]


def test_area_columns_code_only_their_objects(read_recordings):
    actual = read_recordings(
        {"trial": 1, "time_ms": [0, 50], "agent": [1, 0], "distractor": [0, 1]}
    )
    assert actual.is_coded[0].tolist() == [True, False, True, True, True]
    np.testing.assert_allclose(actual.looks[0, :2], [[1, 0, 0, 0, 0], [0, 0, 1 / 3, 1 / 3, 1 / 3]])


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"condition": "neutral"}, "conflict with the trials"),
        ({"trial": "x"}, "match none of the trials"),
        ({"object": ["AOI_1", "AOI_2"]}, "name no object or area of their trial"),
        ({"object": ["agent", ""]}, "looks at only one area"),
        ({"time_ms": [9000, 9050]}, "no look is from 0 to 3400 ms"),
    ],
)
def test_foreign_looks_are_rejected(read_recordings, overrides, message):
    with pytest.raises(InputError, match=message):
        read_recordings({"trial": 1, "time_ms": [0, 50], "object": ["boy", "cake"]} | overrides)


def test_scores_equal_manual_values():
    stimuli = read_stimuli(
        pd.DataFrame([{"sentence": "the cup", "scene": "cup; pen"}]), FitConfig()
    )
    counts, predicted = np.array([[[1.0, 1], [3, 1]]]), np.array([[[0.5, 0.5], [0.625, 0.375]]])
    assert scores.compute_bits(counts, np.full((1, 2, 2), 0.5)) == pytest.approx(1)
    # The observed 0.75 and 0.25 are 0.25 from the mean, and 0.125 from the prediction.
    assert scores.compute_r_squared(stimuli, np.array([0, 100]), counts, predicted) == 0.75


def test_items_are_held_out_together(looks, read_study):
    study = read_study(looks)
    folds = validation.assign_item_folds(study.stimuli, study.observed, 4, seed=0)
    by_item = pd.Series(folds).groupby(study.stimuli.design["item"])
    assert (by_item.nunique().max(), list(by_item.first().value_counts())) == (1, [3] * 4)
    scaled = study.observed.counts * np.where(folds == 0, 100, 1)[:, None, None].astype(np.float32)
    first, second = (
        validation.predict_held_out(
            study.observed._replace(counts=counts), folds.clip(max=1), TRUTH.rule
        )
        for counts in (study.observed.counts, scaled)
    )
    np.testing.assert_array_equal(first[folds == 0], second[folds == 0])
