"""These tests use the default language model, because they check what it predicts."""

import stat

import numpy as np
import pandas as pd
import pytest

from situated_jax import InputError, gaze

from references import sheets

CONSTRUCTIONS = {
    "instrument": ("Wipe the pig with the sponge", "pig with a sponge; sponge; cow; hat"),
    "modifier": ("Notice the pig with the sponge", "pig with a sponge; sponge; cow; hat"),
    "he": ("The prince met the bride and then he bowed", "prince; bride; chair"),
    "she": ("The prince met the bride and then she bowed", "prince; bride; chair"),
    "it": ("The prince took the chair and then it broke", "prince; bride; chair"),
    "they": ("Anna fed the ducks and then they left", "Anna; ducks; chair"),
    "affirmative": ("Find the cook who has plums", "cook with plums; cook with pans"),
    "negative": ("Find the cook who has no plums", "cook with plums; cook with pans"),
    "semantic": ("violin", "violin; flute; carrot; hammer"),
    "absent": ("piano", "trumpet; carrot; hammer"),
}


def get_window_means(prediction, start_ms, end_ms):
    samples = prediction.expected.query(f"{start_ms} <= time_ms < {end_ms}")
    return samples.groupby(["trial", "object"], observed=True)["share"].mean()


@pytest.fixture(scope="module")
def verbs():
    filler = {"item": 9, "condition": "filler", "sentence": "The dog sleeps", "scene": "dog; hat"}
    trials = pd.concat([sheets.make_verb_trials(), pd.DataFrame([filler])])
    return gaze.predict(trials, participants=4, zero=3)


@pytest.fixture(scope="module")
def constructions():
    trials = pd.DataFrame(CONSTRUCTIONS, ["sentence", "scene"]).T.rename_axis("trial")
    return gaze.predict(trials.reset_index(), zero=-1)


def test_expected_proportions_sum_to_one_on_grid(verbs):
    assert list(verbs.expected) == ["trial", "time_ms", "object", "share"]
    totals = verbs.expected.groupby(["trial", "time_ms"], observed=True)["share"].sum()
    np.testing.assert_allclose(totals, 1, atol=1e-5)
    assert list(totals["1"].index) == list(range(-500, 2901, 50))
    assert list(totals["13"].index) == list(range(-800, 1901, 50))


def test_restrictive_verb_causes_anticipation(verbs):
    assert set(verbs.items["effect_of"]) == {"target: restrictive minus neutral"}
    assert (verbs.items["effect"] > 0.01).all()
    assert (len(verbs.items), verbs.items["flagged"].sum()) == (6, 0)
    assert "filler" not in set(verbs.curves["condition"])


def test_gaze_leaves_subject(verbs):
    means = get_window_means(verbs, 2000, 2900)["1"]
    assert means["cake"] > 0.75
    assert means["boy"] < 0.1


def test_figure_plots_expected_proportions(verbs):
    restrictive = verbs.expected[verbs.expected["trial"].isin(list(map(str, range(1, 12, 2))))]
    is_target = restrictive["object"].isin(sheets.make_verb_trials()["target"])
    expected = restrictive[is_target].groupby("time_ms")["share"].mean()
    axes = verbs.figure.axes[0]
    assert axes.get_title() == "target"
    np.testing.assert_allclose(axes.lines[0].get_xydata(), expected.reset_index(), atol=1e-5)


def test_conditions_keep_table_order(verbs):
    items = gaze.predict(sheets.make_verb_trials()[::-1]).items[::-1]
    assert set(items["effect_of"]) == {"target: neutral minus restrictive"}
    np.testing.assert_allclose(items["effect"], -verbs.items["effect"], atol=1e-3)


def test_items_and_targets_are_inferred(verbs):
    trials = sheets.make_verb_trials()[["condition", "sentence", "scene", "onsets", "end"]]
    np.testing.assert_allclose(
        gaze.predict(trials).items["effect"], verbs.items["effect"], atol=1e-3
    )


def test_participants_rotate_through_lists(verbs):
    trials = verbs.looks.groupby("participant")["trial"].agg(lambda x: sorted(map(int, set(x))))
    assert list(trials) == [[2, 3, 6, 7, 10, 11, 13], [1, 4, 5, 8, 9, 12, 13]] * 2
    assert verbs.looks["target"].isna().equals(verbs.looks["trial"] == "13")


def test_flags_and_pool(tmp_path):
    trials = sheets.make_verb_trials().drop(columns="scene")[:8].set_index("item")
    trials.loc[1, "distractor"] = "sandwich; cable; kite"
    trials.loc[2, "distractor"] = "lemonade; chair; lamp"
    trials.loc[3, "sentence"] = "The man will drink the truck"
    for name in ("pizza", "castle", "snake", "juice", "broom", "wrench", "drum", "kite"):
        (tmp_path / f"{name}.png").touch()
    items = gaze.predict(trials.reset_index(), pool=tmp_path).items
    assert list(items["flags"]) == [
        "the distractor cable shares its first sounds with cake; "
        "the distractor sandwich fits 'eat the'",
        "the distractor lemonade fits 'drink the'",
        "the target truck is not favoured after 'drink the'",
        "",
    ]
    first, second, *others = (cell.split("; ") for cell in items["replacement"])
    assert others == [[""], [""]]
    assert len({*first, *second}) == 3
    assert set(first) <= {"broom.png", "wrench.png", "drum.png"}
    assert set(second) <= {"broom.png", "wrench.png", "drum.png", "castle.png"}


def test_intended_competitor_is_not_flagged():
    trials = sheets.make_verb_trials().drop(columns="scene")[:4].assign(competitor="sandwich")
    assert not gaze.predict(trials).items["flagged"].any()


def test_cohort_peaks_before_rhyme():
    curves = gaze.predict(sheets.make_cohort_trials()).curves
    means = curves.groupby(["area", "time_ms"])["share"].mean()
    gains = {area: means[area] - means["unrelated"] for area in ("cohort", "rhyme")}
    assert gains["cohort"].max() > gains["rhyme"].max() > 0.03
    assert gains["cohort"].idxmax() < gains["rhyme"].idxmax()


@pytest.mark.parametrize(
    ("trial", "expected"),
    [
        ("he", "prince"),
        ("she", "bride"),
        ("it", "chair"),
        ("they", "ducks"),
        ("affirmative", "cook with plums"),
        ("negative", "cook with pans"),
        ("absent", "trumpet"),
    ],
)
def test_final_fixations(constructions, trial, expected):
    assert get_window_means(constructions, 1000, 1500)[trial, expected] > 0.65


def test_negative_is_later_than_affirmative(constructions):
    means = get_window_means(constructions, 300, 800)
    assert means["affirmative", "cook with plums"] > means["negative", "cook with pans"] + 0.2


def test_semantic_competitor_attracts_fixations(constructions):
    means = get_window_means(constructions, 200, 1400)["semantic"]
    assert means["flute"] > means[["carrot", "hammer"]].max() + 0.05


def test_verb_biases_attachment(constructions):
    means = get_window_means(constructions, 600, 1400)
    assert means["instrument", "sponge"] > means["modifier", "sponge"] + 0.1


def test_garden_path_effect_is_after_target():
    sentences = [f"Put the egg {x}on the mat in the box" for x in ("", "that is ")]
    objects = {"target": "egg on a mat", "competitor": "mat", "distractor": "box; pen"}
    trials = pd.DataFrame({"condition": ["ambiguous", "clear"], "sentence": sentences} | objects)
    (item,) = gaze.predict(trials).items.itertuples()
    assert item.effect_of == "competitor: ambiguous minus clear"
    assert item.effect > 0.03


@pytest.fixture
def command(toy_language_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    trials = sheets.make_verb_trials()[:4].replace({"neutral": "=</script>$x^$"})
    trials.to_csv("trials.csv", index=False)
    return "gaze", "predict", f"--language_model={toy_language_model}"


def test_tense_contrast_has_no_effect(toy_language_model, caplog):
    trials = sheets.make_verb_trials()[:4]
    trials.loc[1, "sentence"] = "The boy has eaten the cake"
    items = gaze.predict(trials, language_model=toy_language_model).items
    assert (
        items["effect"].isna().tolist() == items["share_neutral"].isna().tolist() == [True, False]
    )
    assert items["reason"].str.contains("'will eat' / 'has eaten': tense").tolist() == [True, False]
    assert "1 item(s) have no predicted effect" in caplog.text


def test_interaction_contrast(toy_language_model):
    trials = sheets.make_verb_trials()[:2]
    slow = trials.assign(condition=trials["condition"] + "2", onsets="0 300 900 1400 2200 2500")
    trials = pd.concat([trials, slow.assign(end=3000)])
    contrast = "restrictive,neutral,restrictive2,neutral2"
    items = gaze.predict(trials, language_model=toy_language_model, contrast=contrast).items
    a, b, c, d = (items[f"share_{name}"][0] for name in contrast.split(","))
    assert items["effect"][0] == pytest.approx((a - b) - (c - d))


def test_command_replaces_only_unedited_outputs(command, situated, rejected, tmp_path):
    command = (*command, "--trials=trials.csv", "--out=out", "--window=700,1400")
    assert "restrictive" in situated(*command)
    file_names = {path.name for path in (tmp_path / "out").glob("[!.]*")}
    images = {f"by_{x}.{suffix}" for x in ("area", "condition") for suffix in ("png", "pdf", "svg")}
    assert file_names == {"expected.csv", "items.csv", "looks.csv", "report.html", *images}
    assert (tmp_path / "out/report.html").read_text().count("</script>") == 1
    assert "'=</script>$x^$" in set(pd.read_csv("out/looks.csv")["condition"])
    situated(*command)
    (tmp_path / "out/looks.csv").write_text("recorded data")
    (tmp_path / "out/items.csv").chmod(stat.S_IRUSR)
    message = rejected(*command)
    assert "looks.csv: was edited" in message
    assert "items.csv: is write-protected" in message
    assert (tmp_path / "out/looks.csv").read_text() == "recorded data"


def test_command_protects_inputs_and_run_directories(command, rejected, tmp_path):
    def get_error(directory):
        return rejected(*command, "--trials=trials.csv", f"--out={directory}")

    for directory in ("run/checkpoints", "to_input", "to_run"):
        (tmp_path / directory).mkdir(parents=True)
    (tmp_path / "run/config.json").write_text("{}")
    (tmp_path / "to_input/items.csv").symlink_to(tmp_path / "trials.csv")
    (tmp_path / "to_run/items.csv").symlink_to(tmp_path / "run/config.json")
    assert "would overwrite an input" in get_error("to_input")
    assert "belongs to the run directory" in get_error("to_run")
    assert "belongs to the run directory" in get_error("run")
    assert "--out needs a directory" in get_error("trials.csv")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"participant": 3}, "did you mean 'participants'"),
        ({"contrast": "a,b,c"}, "two or four distinct conditions"),
        ({"window": "9000,9500"}, "the trials last from 0 to 3400 ms"),
    ],
)
def test_invalid_setting_is_named(settings, message):
    with pytest.raises(InputError, match=message):
        gaze.predict(sheets.make_verb_trials(), **settings)


def test_boxes_select_referent_listener():
    sentences = ["the left cup", "the right cup", "the red cup", "the blue cup"]
    design = {"item": [1, 1, 2, 2], "condition": ["a", "b"] * 2, "sentence": sentences}
    scene = {"scene": "cup 1; cup 2", "target": "cup 1", "boxes": "10 30 30 30; 60 30 30 30"}
    prediction = gaze.predict(pd.DataFrame(design | scene), screen=(100, 100))
    assert prediction.items["effect"][0] > 0.05
    assert list(prediction.items["reason"]) == ["", "boxes cannot verify red, blue"]
    assert list(prediction.provenance.models) == ["linking rule", "referent listener"]
    assert {"x", "y"} <= set(prediction.looks)
