import numpy as np
import pandas as pd
import pytest
from scipy import stats

from situated_jax import InputError, gaze
from situated_jax.gaze import statistics
from situated_jax.gaze.analysis.contrasts import Contrast, Term
from situated_jax.gaze.analysis.effects import ContrastData
from situated_jax.gaze.linking import rule
from situated_jax.gaze.linking.parameters import Linking, ListenerParameters, Variation
from situated_jax.gaze.planning import simulation
from situated_jax.gaze.planning.pilot import build_pilot_plan
from situated_jax.gaze.planning.prediction import build_predicted_plan
from situated_jax.gaze.stimuli.config import SheetConfig
from situated_jax.gaze.stimuli.trial_table import read_stimuli

from references import recordings, sheets

ITEM_COUNT, SAMPLE_COUNT = 24, 10
NO_VARIATION = Linking(listener=ListenerParameters({}, 0, 1), variation=Variation())
# For each design: the conditions, the areas, and the list of an item in a condition (or none).
DESIGNS = {
    "within": ("AB", ["target"], lambda item, condition: (item + condition) % 2),
    "between participants": ("AB", ["target"], lambda item, condition: condition),
    "between items": (
        "AB",
        ["target"],
        lambda item, condition: 0 if item % 2 == condition else None,
    ),
    "interaction": ("ABCD", ["target"], lambda item, condition: (item + condition) % 4),
    "mixed": (
        "ABCD",
        ["target"],
        lambda item, condition: condition // 2 * 2 + (item + condition) % 2,
    ),
    "areas": ("A", ["target", "rival"], lambda item, condition: 0),
}


def make_plan(design, effect, linking=NO_VARIATION, has_lists=True):
    """Four objects with a quarter of the looks each, before `effect` is added."""
    conditions, areas, assign_list = DESIGNS[design]
    sheet = pd.DataFrame(
        {"item": item, "condition": name, "list": list_index + 1}
        for item in range(ITEM_COUNT)
        for index, name in enumerate(conditions)
        if (list_index := assign_list(item, index)) is not None
    ).assign(sentence="the cup", scene="cup; pen; hat; key", target="cup", rival="pen")
    stimuli = read_stimuli(sheet if has_lists else sheet.drop(columns="list"), SheetConfig())
    uniform = rule.compute_uniform_proportions(stimuli.is_present)[:, None]
    is_inside = np.ones((len(sheet), SAMPLE_COUNT), bool)
    contrast = Contrast(tuple(areas), tuple(map(Term, conditions)))
    plan = build_predicted_plan(stimuli, linking, uniform, is_inside, contrast)
    return simulation.transform_effect(plan, 0, effect)


def simulate_power(plan, participant_count, count=2000):
    return simulation.simulate_power(
        plan, participant_count, alpha=0.05, simulation_count=count, seed=0
    )


def compute_t_test_power(effect, standard_error, dof):
    return stats.nct.sf(stats.t.isf(0.025, dof), dof, effect / standard_error)


@pytest.mark.parametrize("design", DESIGNS)
def test_type_i_error_rate_equals_alpha(design):
    result = simulate_power(make_plan(design, 0, gaze.load_linking("lab")), 8, 4000)
    assert result["power"] == pytest.approx(0.05, abs=0.015)


@pytest.mark.parametrize(
    ("design", "trial_variance", "trial_count", "dof"),
    [
        ("within", 2 * 3 / 16, 12 * 20, 18),
        ("between participants", 2 * 3 / 16, 24 * 10, 18),
        ("interaction", 4 * 3 / 16, 6 * 20, 16),
        ("areas", 1 / 2, 24 * 20, 19),
    ],
)
def test_power_equals_noncentral_t(design, trial_variance, trial_count, dof):
    standard_error = np.sqrt(trial_variance / SAMPLE_COUNT / trial_count)
    result = simulate_power(make_plan(design, 2.2 * standard_error), 20)
    assert result["power"] == pytest.approx(compute_t_test_power(2.2, 1, dof), abs=0.035)


def test_participant_variance_lowers_only_between_power():
    linking = Linking(listener=NO_VARIATION.listener, variation=Variation(participant=0.4))
    within, between = (
        simulate_power(make_plan(design, 0.04, linking), 20, 1000)["power"]
        for design in ("within", "between participants")
    )
    standard_error = np.sqrt(2 * ((0.4 * 3 / 16) ** 2 + 3 / 16 / SAMPLE_COUNT / ITEM_COUNT) / 10)
    assert within > 0.75
    assert between == pytest.approx(compute_t_test_power(0.04, standard_error, 18), abs=0.04)


def test_trackloss_removes_trials():
    counts = np.arange(1, ITEM_COUNT + 1)
    standard_error = np.sqrt(
        stats.binom.pmf(counts, ITEM_COUNT, 0.4) @ (0.5 / SAMPLE_COUNT / counts) / 20
    )
    result = simulate_power(make_plan("areas", 0.03)._replace(trackloss=0.6), 20)
    assert result["power"] == pytest.approx(
        compute_t_test_power(0.03, standard_error, 19), abs=0.035
    )


def test_default_lists_are_latin_square():
    counts = make_plan("interaction", 0, has_lists=False).lists.reshape(4, ITEM_COUNT, 4)
    assert [set(counts.sum(axis=axis).flat) for axis in range(3)] == [{1}, {ITEM_COUNT // 4}, {1}]


def test_resized_items_alternate_conditions():
    plan = simulation.resize_items(make_plan("between items", 0.1), 6)
    assert (np.bincount(plan.cells.terms).tolist(), plan.effect) == ([3, 3], pytest.approx(0.1))


@pytest.mark.parametrize("step", [1, 2])
def test_search_finds_smallest_sample(step):
    def search(powers, limit=2000):
        return simulation.find_sample_size(
            lambda size, _: size / 46, powers, 0.8, range(4, limit, step), 1000
        )

    assert search({20: 20 / 46}) == search({100: 1.0}) == 36 + step
    assert search({20: 20 / 46}, limit=30) is None


@pytest.mark.parametrize("design", ["within", "between participants", "between items"])
def test_pilot_recovers_variance_components(design):
    truth = simulation.resize_items(make_plan(design, 0.1), 200)._replace(participant_std=0.05)
    truth = truth._replace(cells=truth.cells._replace(version_stds=truth.cells.version_stds + 0.03))
    participants, cells = np.nonzero(truth.lists[np.arange(200) % len(truth.lists)])
    values = next(simulation.iter_outcomes(truth, simulation.build_design(truth, 200), 200, 1, 0))
    contrast = Contrast(("target",), (Term("A"), Term("B")))
    data = ContrastData(
        contrast, participants, truth.cells.items[cells], truth.cells.terms[cells], values, values
    )
    plan = build_pilot_plan(data)
    assert plan.participant_std == pytest.approx(0.05, abs=0.008)
    assert plan.cells.version_stds[0] == pytest.approx(0.03, abs=0.006)
    assert plan.cells.residual_stds[0] == pytest.approx(truth.cells.residual_stds[0], rel=0.02)
    assert plan.effect == pytest.approx(
        statistics.estimate_contrast(values, data.design.participants).effect.item()
    )


def test_pilot_needs_no_sheet():
    looks = recordings.label_areas(recordings.make_recordings())
    options = {"window": (1000, 2000), "contrast": "restrictive,neutral"}
    result = gaze.power(people=looks, participants=[16, 32], effect=0.1, **options)
    # A condition's mean is over 16 participants, 3 items and 5 fixations.
    expected = compute_t_test_power(0.1, np.sqrt((0.7 * 0.3 + 0.25 * 0.75) / 16 / 3 / 5), 14)
    assert result.table["power"][0] == pytest.approx(expected, abs=0.12)
    assert result.table["power"][0] < 0.8
    assert result.required_participants > 16
    primary = max(result.figure.axes[0].lines, key=lambda line: line.get_linewidth())
    np.testing.assert_array_equal(primary.get_xydata(), result.table[["participants", "power"]])
    with pytest.raises(InputError, match="--linking has no effect with --people"):
        gaze.power(people=looks, linking="webcam")


def test_command_scales_effect_and_keeps_other_report(
    situated, rejected, toy_language_model, tmp_path
):
    sheets.make_verb_trials().to_csv(tmp_path / "trials.csv", index=False)
    recordings.make_recordings(4).to_csv(tmp_path / "looks.csv", index=False)
    paths = f"--trials={tmp_path}/trials.csv", f"--out={tmp_path}/out"
    situated("gaze", "analyze", *paths, f"--people={tmp_path}/looks.csv")
    other_report = (tmp_path / "out/report.html").read_bytes()
    command = "gaze", "power", *paths, f"--language_model={toy_language_model}", "--simulations=200"
    flags = (
        "--contrast=Restrictive,neutral",
        "--window=1200,1500",
        "--items=24",
        "--participants=4,40",
    )
    output = situated(*command, *flags, "--effect=0.16", "--effect_scale=0.5")
    table = pd.read_csv(tmp_path / "out/power.csv")
    assert (list(table["participants"]), list(table["effect"])) == ([4, 40], [0.08, 0.08])
    assert table["power"][0] + 0.3 < table["power"][1]
    assert f"{table['required_participants'][0]} participants are the fewest" in output
    assert (tmp_path / "out/report.html").read_bytes() == other_report
    assert "within participants, within items" in (tmp_path / "out/power_report.html").read_text()
    assert "choose from restrictive, neutral" in rejected(*command, "--contrast=a,b")
    assert "the trials last from 0 to 3400 ms" in rejected(*command, "--window=5000,6000")
