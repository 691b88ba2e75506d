import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from situated_jax import InputError, gaze

from references import recordings, sheets

SHEET = sheets.make_verb_trials()
LOOKS = recordings.make_recordings()
AREA_LOOKS = recordings.label_areas(LOOKS)
OPTIONS = {"area": "target", "contrast": "restrictive,neutral", "window": (600, 2000)}


def analyze(looks, sheet=SHEET, **overrides):
    return gaze.analyze(looks, sheet, **OPTIONS | {"permutations": 500} | overrides)


def compute_means(looks, keys, area="target", start=600):
    """Each participant's proportion on an area of `AREA_LOOKS`, with a column for each key."""
    window = looks[looks["time_ms"] >= start]
    return (
        (window["object"] == area)
        .groupby([window[key] for key in ("participant", *keys)])
        .mean()
        .unstack()
    )


@pytest.fixture(scope="module")
def baseline():
    return analyze(LOOKS)


def test_effect_equals_ols_of_participant_means(baseline):
    means = compute_means(AREA_LOOKS, ["condition"])
    table = pd.DataFrame(
        {
            "y": means["restrictive"] - means["neutral"],
            "list": LOOKS.groupby("participant")["list"].first(),
        }
    )
    expected = smf.ols("y ~ C(list, Sum)", table).fit()
    (row,) = baseline.effects.itertuples()
    assert row.effect == "target: restrictive minus neutral"
    assert (row.estimate, row.p) == pytest.approx(
        (expected.params.iloc[0], expected.pvalues.iloc[0])
    )
    assert (row.df, row.item_df, row.test) == (14, 4, "by_participant")


def test_divergence_is_start_of_significant_cluster(baseline):
    (cluster,) = baseline.clusters.query("p < 0.05").itertuples()
    (row,) = baseline.effects.itertuples()
    assert (cluster.start_ms, cluster.end_ms) == (recordings.ONSET_MS, 2000)
    assert (
        600 <= row.divergence_low_ms <= row.divergence_ms == 1000 <= row.divergence_high_ms <= 1400
    )


def test_no_divergence_outside_window_or_without_effect():
    for result in (analyze(LOOKS, window=(0, 1000)), analyze(recordings.make_recordings(effect=0))):
        assert result.effects.filter(regex="_ms$").isna().all(axis=None)
    (late,) = analyze(LOOKS, window=(1400, 2000)).effects.itertuples()
    assert (late.divergence_ms, late.divergence_note) == (
        1400,
        "at or before the start of the window",
    )
    assert np.isnan(late.divergence_low_ms)


def test_sheet_is_optional(baseline):
    result = gaze.analyze(
        AREA_LOOKS, contrast="restrictive,neutral", window=(600, 2000), permutations=500
    )
    pd.testing.assert_frame_equal(result.effects, baseline.effects)


def test_coarse_bins_stay_adjacent(baseline):
    result = analyze(LOOKS[LOOKS["time_ms"] % 200 == 0])
    columns = ["start_ms", "end_ms", "p"]
    pd.testing.assert_frame_equal(result.clusters[columns], baseline.clusters[columns])


def test_area_contrast_is_paired():
    (row,) = analyze(LOOKS, area="target,agent", contrast="neutral").effects.itertuples()
    target, agent = (
        compute_means(AREA_LOOKS, ["condition"], x)["neutral"] for x in ("target", "agent")
    )
    assert row.effect == "target minus agent: neutral"
    assert row.p == pytest.approx(stats.ttest_rel(target, agent).pvalue)


def test_groups_and_their_interaction():
    """The groups reuse each other's participant ids."""
    other = recordings.label_areas(recordings.make_recordings(effect=0, seed=1))
    looks = pd.concat([AREA_LOOKS.assign(Lang="L1"), other.assign(Lang="L2")]).drop(columns="item")
    first, second = (compute_means(table, ["condition"]) for table in (AREA_LOOKS, other))
    for contrast, weights in (
        ("L1,L2", [0.5, 0.5]),
        ("restrictive:L1,neutral:L1,L2:restrictive,L2:neutral", [-1, 1]),
    ):
        (row,) = analyze(
            looks, None, contrast=contrast, people_columns="group=Lang"
        ).effects.itertuples()
        expected = stats.ttest_ind(first @ weights, second @ weights, equal_var=False)
        assert (row.t, row.p) == pytest.approx((expected.statistic, expected.pvalue))
        assert row.design.endswith("between participants")
        assert row.participants == 32


def test_between_items_permutes_items():
    looks = AREA_LOOKS[(AREA_LOOKS["item"] > 3) == (AREA_LOOKS["condition"] == "neutral")]
    result = analyze(looks, None)
    assert (result.effects["test"].item(), set(result.clusters["unit"])) == ("quasi_f", {"item"})
    assert result.clusters["p"].min() == pytest.approx(2 / 20)  # of the 6 choose 3 assignments


def test_proportions_among_objects():
    looks = pd.DataFrame({"participant": 1, "time": [0, 10, 20, 30], "aoi": ["a", "b", "b", ""]})
    for among, expected in (("samples", 1 / 4), ("objects", 1 / 3)):
        curves = gaze.analyze(looks, among=among).curves.set_index("area")
        assert curves.loc["a", "share"] == pytest.approx(expected)


PERTURBATIONS = {
    "shuffle rows": lambda table, rng: table.sample(frac=1, random_state=rng),
    "sort by object": lambda table, rng: table.sort_values("object", kind="stable"),
    "renumber trials": lambda table, rng: table.assign(
        trial=rng.permutation(12)[table["trial"]] + 1
    ),
    "pad ids": lambda table, rng: table.assign(
        item=[str(x).zfill(n) for x, n in zip(table["item"], table["trial"] % 3 + 1, strict=True)]
    ),
    "add column": lambda table, rng: table.assign(
        **{str(rng.choice(["rt", "end", "x"])): rng.random(len(table))}
    ),
    "change case": lambda table, rng: table.assign(
        participant=table["participant"].mask(
            table["trial"] % 2 == 0, table["participant"].str.upper()
        )
    ),
    "drop a key": lambda table, rng: table.drop(columns=rng.choice(["list", "condition"])),
}


@settings(max_examples=8)
@given(names=st.sets(st.sampled_from(sorted(PERTURBATIONS)), min_size=1), seed=st.integers(0, 99))
def test_irrelevant_changes_preserve_results(baseline, names, seed):
    looks, rng = LOOKS, np.random.default_rng(seed)
    for name in sorted(names):
        looks = PERTURBATIONS[name](looks, rng)
    result = analyze(looks)
    pd.testing.assert_frame_equal(result.effects, baseline.effects)
    pd.testing.assert_frame_equal(result.clusters, baseline.clusters)


def test_label_for_family_of_areas(baseline):
    distractors = SHEET["distractor"].str.split("; ", expand=True).add_prefix("distractor")
    sheet = pd.concat([SHEET.drop(columns="distractor"), distractors], axis=1)
    for among in ("samples", "objects"):
        result = analyze(AREA_LOOKS, sheet, among=among)
        pd.testing.assert_frame_equal(result.effects, analyze(LOOKS, among=among).effects)
    assert set(result.curves["area"]) == {"target", "agent", "distractor"}
    with pytest.raises(InputError, match="there is no area 'distractor1'"):
        analyze(AREA_LOOKS, sheet, area="distractor1")


def test_unknown_label_needs_mapping(baseline):
    looks = AREA_LOOKS.replace({"object": {"distractor": "Foil"}})
    with pytest.raises(InputError, match=r"'Foil'.*--people_labels=Foil=AREA"):
        analyze(looks)
    pd.testing.assert_frame_equal(
        analyze(looks, people_labels="Foil=distractor").effects, baseline.effects
    )


@pytest.mark.parametrize(
    ("looks", "options", "message"),
    [
        (
            AREA_LOOKS.drop(columns=["item", "list", "condition"]),
            {},
            "looks like presentation order",
        ),
        (LOOKS.drop(columns=["list", "condition"]), {}, "conflict with the trials"),
        (LOOKS.assign(list=3 - LOOKS["list"]), {}, "conflict with the trials"),
        (LOOKS.assign(item=LOOKS["item"] + 4).drop(columns="list"), {}, "match none of the trials"),
        (LOOKS, {"zero": "4"}, "the two zeros may differ"),
        (LOOKS, {"contrast": "L1,L2"}, "--people_columns=group=COLUMN"),
        (LOOKS, {"contrast": "neutral,Neutral"}, "also belong to an earlier term"),
        (LOOKS, {"contrast": "a,b,c"}, "expected two conditions"),
        (LOOKS, {"window": (5000, 6000)}, "the recordings last from 0 to 2000 ms"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_input_is_rejected(looks, options, message):
    with pytest.raises(InputError, match=message):
        analyze(looks, **options)


def test_trial_as_row_number_is_never_silent(caplog):
    sheet, looks = (
        SHEET.drop(columns="list"),
        AREA_LOOKS.drop(columns=["item", "list", "condition"]),
    )
    with pytest.raises(InputError, match="only the first 6 of the sheet's 12 rows"):
        analyze(looks, sheet)
    analyze(looks, sheet.head(6))
    assert "`trial` is read as the sheet's row number" in caplog.text


def test_fillers_are_excluded(baseline):
    fillers = pd.concat(LOOKS.assign(condition="Filler", item=90 + n) for n in range(2))
    looks = pd.concat([AREA_LOOKS, fillers])
    for sheet in (SHEET, None):
        result = analyze(looks, sheet)
        pd.testing.assert_frame_equal(result.effects, baseline.effects)
        assert set(result.curves["condition"]) == {"restrictive", "neutral"}


def test_word_relative_window(baseline):
    delays = 100 * SHEET["item"]
    sheet = SHEET.assign(
        onsets=[f"0 150 300 {400 + ms} {1600 + ms} {1700 + ms}" for ms in delays], end=3000
    )
    looks = LOOKS.assign(time_ms=LOOKS["time_ms"] + 100 * LOOKS["item"])
    result = analyze(looks, sheet, window="word4+200,last+300")
    assert result.effects["estimate"].item() == baseline.effects["estimate"].item()
    with pytest.raises(InputError, match="96 of 96 recordings have no such window"):
        analyze(looks, sheet.assign(onsets="0 NA NA NA 900 1000"), window="word4,last")


def test_sentence_clock_is_shifted_to_zero_word(baseline):
    result = analyze(LOOKS, zero="4", people_clock="sentence", window=(-100, 1300))
    assert result.effects["estimate"].item() == baseline.effects["estimate"].item()
    assert result.effects["divergence_ms"].item() == recordings.ONSET_MS - 700


@pytest.mark.parametrize("scale", [1, np.array([800, 600])], ids=["pixels", "fractions"])
def test_coordinates_are_assigned_to_smallest_box(scale):
    sheet = pd.DataFrame(
        {
            "trial": [1, 2],
            "sentence": "the cup",
            "scene": ["table; cup", "cup; table"],
            "boxes": "0 0 400 400; 100 100 50 50",
        }
    )
    points = np.array([[120, 120], [300, 300], [700, 500], [900, 100], [np.nan, np.nan]]) / scale
    samples = pd.DataFrame(points, columns=["x", "y"]).assign(participant=1, time=range(0, 250, 50))
    result = gaze.analyze(
        pd.concat(samples.assign(trial=n) for n in (1, 2)), sheet, screen="800,600"
    )
    assert result.binned[["cup", "table"]].to_numpy().tolist() == [
        [1, 0],
        [0, 1],
        [0, 0],
        [0, 1],
        [1, 0],
        [0, 0],
    ]
    assert result.trackloss["trackloss"].tolist() == [0.4, 0.4]
    with pytest.raises(InputError, match="off the screen; coordinates and `boxes` must"):
        gaze.analyze(samples.assign(trial=1, y=-samples["y"]), sheet, screen="800,600")


def test_trackloss_counts_lost_and_absent_samples():
    looks = AREA_LOOKS.assign(
        trackloss=(AREA_LOOKS["participant"] == "p1") & (AREA_LOOKS["item"] == 1)
    )
    looks = looks[~((looks["participant"] == "p2") & looks["time_ms"].between(500, 950))]
    result = analyze(looks, max_trackloss=0.2)
    table = result.trackloss.set_index(["participant", "item"]).sort_index()
    assert table.loc["p1", "trackloss"].tolist() == [1, 0, 0, 0, 0, 0]
    assert table.loc["p2", "trackloss"].tolist() == [0.25] * 6
    assert (table["excluded"].sum(), result.effects["participants"].item()) == (7, 15)


def test_figures_show_computed_values(baseline):
    means = compute_means(
        AREA_LOOKS.query("condition == 'restrictive'"), ["time_ms"], start=0
    ).mean()
    curve = baseline.curves.query("area == 'target' and condition == 'restrictive'")
    np.testing.assert_allclose(curve["share"], means)
    plots = {plot.name: plot.figure for plot in baseline.build_plots()}
    assert any(
        np.allclose(line.get_ydata(), means)
        for line in plots["by_area"].axes[0].lines
        if len(line.get_ydata()) == len(means)
    )
    lines = {line.get_label(): line for line in plots["differences"].axes[0].lines}
    neutral = baseline.curves.query("area == 'target' and condition == 'neutral'")["share"]
    np.testing.assert_allclose(
        lines["difference"].get_ydata(), means.to_numpy() - neutral, atol=1e-6
    )
    assert list(lines["significant cluster"].get_xdata()) == [1000, 2000]
    assert list(lines["divergence point"].get_xdata()) == [1000]


def test_command_writes_files_that_read_back(situated, rejected, tmp_path, baseline):
    (tmp_path / "gaze").mkdir()
    for participant, rows in AREA_LOOKS.groupby("participant"):
        rows.drop(columns="participant").to_csv(tmp_path / f"gaze/{participant}.csv", index=False)
    command = "gaze", "analyze", "--contrast=restrictive,neutral", "--window=600,2000"
    for _ in range(2):
        output = situated(*command, f"--people={tmp_path}/gaze", f"--out={tmp_path}/gaze/out")
    assert "target: restrictive minus neutral" in output
    directory = tmp_path / "gaze/out"
    assert {"start_ms", "end_ms", "p"} <= set(pd.read_csv(directory / "clusters.csv"))
    expected = baseline.effects["estimate"].item()
    assert pd.read_csv(directory / "effects.csv")["estimate"].item() == pytest.approx(
        expected, abs=1e-5
    )
    assert analyze(directory / "binned.csv", None).effects["estimate"].item() == pytest.approx(
        expected
    )
    assert "--zero needs --trials" in rejected(
        *command, f"--people={tmp_path}/gaze", "--zero=2", f"--out={tmp_path}/x"
    )
