import logging

import hypothesis
import hypothesis.strategies as st
import numpy as np
import pandas as pd
import pytest

from situated_jax import InputError
from situated_jax.gaze.stimuli.config import SheetConfig
from situated_jax.gaze.stimuli.trial_table import read_stimuli
from situated_jax.gaze.stimuli.words import ObjectName, is_same_word, parse_object_name

from references.sheets import format_textgrid, make_verb_trials

TABLE = """Experiment 2, final
Item;List;Type;Condition;Sentence;Audio;Agent;Target;Distractor1;TargetPos;VerbOnset;DetOnset;NounOnset;Verb
1;1;exp;fit;The cook ate the red apples today.;a.wav;cook;img/Apple_02.PNG;toy-car;TL;600;1000;1400;ate
1;2;exp;Fit;The cook moved the apple.;b.wav;cook;img/Apple_02.PNG;toy-car;BR;500;900;1000;moved
9;0;filler;filler;The girl sings.;f.wav;girl;;ball;;;;;sings
"""  # noqa: E501


def read_content(tmp_path, text, **settings):
    (tmp_path / "sheet.csv").write_text(text)
    return read_stimuli(tmp_path / "sheet.csv", SheetConfig(**settings))


def read_trial(sentence="the boy eats cake", scene="boy; cake", settings=None, **columns):
    table = pd.DataFrame([{"sentence": sentence, "scene": scene} | columns])
    return read_stimuli(table, SheetConfig(**settings or {}))


def test_typical_table(tmp_path):
    stimuli = read_content(tmp_path, TABLE)
    assert stimuli.trials[0].objects == ("cook", "img/Apple_02.PNG", "toy-car")
    assert list(stimuli.areas) == ["Agent", "Target", "Distractor1"]
    assert stimuli.areas["Target"].tolist() == [[0, 1, 0], [0, 1, 0], [0, 0, 0]]
    assert list(stimuli.design["condition"]) == ["fit", "fit", "filler"]
    assert list(stimuli.is_critical) == [True, True, False]
    # "The " and "cook " share 600 ms by their lengths, and words after the last onset take 400.
    np.testing.assert_allclose(stimuli.edges[0], [0, 800 / 3, 600, 1000, 1200, 1400, 1800, 2200])
    np.testing.assert_allclose(stimuli.edges[2], [0, 400, 800] + [1200] * 5)


@pytest.mark.parametrize(
    ("zero", "starts"),
    [
        ("Verb", [-600, -500, -800]),
        ("verbonset", [-600, -500, -800]),
        ("NounOnset", [-1400, -1000, 0]),
        ("Target", [-1400, -1000, 0]),
        ("apple", [-1400, -1000, 0]),
        (3, [-600, -500, -800]),
        (-1, [-1800, -1000, -800]),
    ],
)
def test_zero_anchor(tmp_path, zero, starts):
    assert list(read_content(tmp_path, TABLE, zero=zero).edges[:, 0]) == starts


@pytest.mark.parametrize(
    ("columns", "edges"),
    [
        ({"durations": "100 200 300 400"}, [0, 100, 300, 600, 1000]),
        ({"onsets": "0 NA 400 700", "end": 1000}, [0, 200, 400, 700, 1000]),
        ({"onsets": "0 0.2 0.4 0.7", "end": 1.1}, [0, 200, 400, 700, 1100]),
        ({"onsets": "0 0,2 0,4 0,7"}, [0, 200, 400, 700, 1100]),
        ({"onsets": "300 500 700 1000"}, [0, 200, 400, 700, 1100]),
        ({"word3_onset_ms": 400, "Onset4": 700}, [0, 200, 400, 700, 1100]),
        ({"target": "cake", "target_onset": 1300}, [0, 400, 800, 1300, 1700]),
    ],
)
def test_time_formats(columns, edges):
    np.testing.assert_allclose(read_trial(**columns).edges[0], edges)


def test_ambiguous_duration_raises():
    with pytest.raises(InputError, match=r"'1\.200' could be 1200 or 1\.2"):
        read_trial(durations="200 300 1.200 400")


def test_unassigned_onset_column_raises(caplog):
    with pytest.raises(InputError, match="which word's onset is CueOnset"):
        read_trial(CueOnset=100)
    with caplog.at_level(logging.INFO):
        assert read_trial(CueOnset=100, settings={"onsets": "cueonset=2"}).edges[0, 1] == 100
    assert "CueOnset is the onset of word 2" in caplog.text
    assert read_trial(CueOnset=100, settings={"onsets": "CueOnset=none"}).edges[0, 1] == 400


def test_verb_inferred_only_if_unambiguous():
    assert read_trial("the boy eats the cake", target="cake", VerbOnset=500).edges[0, 2] == 500
    with pytest.raises(InputError, match="VerbOnset: the sentence lacks the verb before target"):
        read_trial("the boy looks at the cake", target="cake", VerbOnset=500)


def test_errors_are_collected(tmp_path):
    text = """scene,sentence,target,onsets,PictureOnset
boy; cake,the cake,cak,0 100,1
boy; cake,,cake,,1
,the cake,,,1
boy; cake,the cake,cake,0 100 200 300,1
boy; cake,the cake,cake,300 100,1
"""
    with pytest.raises(InputError) as raised:
        read_content(tmp_path, text)
    for expected in (
        "which word's onset is PictureOnset",
        "line 2: target: 'cak' is not in the scene; did you mean 'cake'",
        "line 3: sentence: has 0 words",
        "line 4: scene: has no objects",
        "line 5: onsets: expected 2 numbers",
        "line 6: 'cake' at 100 ms is not after 'the' at 300 ms",
    ):
        assert expected in str(raised.value)


def test_target_name_merges_with_image():
    row = {"Sentence": "eat the cake", "TopLeft": "cake.png", "TopRight": "ball.png"}
    stimuli = read_stimuli(pd.DataFrame([row | {"Target": "Cake"}]), SheetConfig())
    assert stimuli.trials[0].objects == ("cake.png", "ball.png")
    assert {name: area.tolist() for name, area in stimuli.areas.items()} == {"Target": [[1, 0]]}


def test_trial_ids_must_be_unique():
    table = pd.DataFrame({"Trial": ["x", "y"], "sentence": "cake", "scene": "cake"})
    assert list(read_stimuli(table, SheetConfig()).design["trial"]) == ["x", "y"]
    assert list(read_stimuli(table.assign(Trial="x"), SheetConfig()).design["trial"]) == ["1", "2"]


def test_object_name_parsing():
    assert (
        parse_object_name(r"C:\pics\ToyCar_02.jpeg")
        == parse_object_name("a toy-car")
        == ObjectName(("toy", "car"), ())
    )
    assert parse_object_name("big frog with a feather") == ObjectName(("big", "frog"), ("feather",))
    assert all(
        map(
            is_same_word,
            ["boxes", "Puppies", "mice", "boy's"],
            ["box", "puppy", "mouse", "boy"],
            strict=False,
        )
    )
    assert not any(map(is_same_word, ["bus", "glass", "cap"], ["bu", "glas", "cape"], strict=False))


def test_markup_and_unicode_form_are_ignored():
    conditions = ["gené", "gene\u0301", "ｇené", "gené."]
    sentences = ["the big cake", "the <b>big</b>&nbsp;cake", "the **big** cake", "“the big cake…”"]
    table = pd.DataFrame({"condition": conditions, "sentence": sentences})
    stimuli = read_stimuli(table.assign(scene="cake", end=1300), SheetConfig())
    assert set(stimuli.design["condition"]) == {"gené"}
    np.testing.assert_allclose(stimuli.edges, [[0, 400, 800, 1300]] * 4)


@pytest.mark.parametrize("column", ["VerbOnset", "Verb onset (s)", "Verb_onset_ms", "onset_Verb"])
def test_landmark_name_omits_unit(column):
    assert list(read_trial(Verb="eats", **{column: "600"}).landmarks) == ["Verb"]


def read_dataframe(table, **settings):
    return read_stimuli(pd.DataFrame(table), SheetConfig(**settings))


def make_table(objects, sentence="The boy will eat the cake.", **columns):
    names = ["Target", "Distractor1", "Distractor2"]
    return [{"sentence": sentence} | dict(zip(names, objects.split(), strict=False)) | columns]


@pytest.mark.parametrize(
    "objects",
    [
        "cake_color.png ball_color.png toy_car_color.png",
        "cake_snod.png ball_snod.png toy_car_snod.png",
        "BOSS_cake_300px.png BOSS_ball_bw.png BOSS_toy_car_v2.png",
        "img01_cake_t.png img02_ball_d.png img03_ToyCar_d.png",
    ],
)
def test_file_tags_are_removed(objects):
    stimuli = read_dataframe(make_table(objects))
    assert stimuli.trials[0].objects == ("cake", "ball", "toy car")
    assert stimuli.object_labels == [tuple(objects.split())]
    assert [stimuli.find_object(0, label) for label in (objects.split()[1], "cake")] == [1, 0]


def test_spoken_word_is_not_a_file_tag():
    objects = "red_ball.png blue_ball.png pink_ball.png"
    stimuli = read_dataframe(make_table(objects, "Find the red ball"))
    assert stimuli.trials[0].objects == tuple(objects.split())


@pytest.mark.parametrize(
    ("objects", "message"),
    [
        ("t01.png d01.png", "'t01.png' does not say what it shows"),
        ("cake.png IMG_2041.jpg", "'IMG_2041.jpg' does not say what it shows"),
        ("gateau.png ball.png", "never names its target 'gateau.png'"),
        ("cake1.png cake2.png", "has the same name as 'cake2.png'"),
    ],
)
def test_unusable_names_require_names_file(tmp_path, objects, message):
    with pytest.raises(InputError, match=f"row 1: .*{message}.*--names"):
        read_dataframe(make_table(objects))
    assert read_stimuli(pd.DataFrame(make_table(objects)), SheetConfig(), for_listener=False).trials
    target, distractor = objects.split()
    (tmp_path / "names.csv").write_text(f"File;Name\npics/{target};cake\n{distractor[:-4]};kite")
    stimuli = read_dataframe(make_table(objects, NounOnset=900), names=tmp_path / "names.csv")
    assert (stimuli.trials[0].objects, stimuli.edges[0, 5]) == (("cake", "kite"), 900)


def test_conflicting_names_raise(tmp_path):
    (tmp_path / "names.csv").write_text("file,name\nt01.png,cake\nt01.png,pie")
    with pytest.raises(InputError, match=r"names\.csv: .*t01\.png' are ambiguous"):
        read_dataframe(make_table("t01.png ball.png"), names=tmp_path / "names.csv")


@pytest.mark.parametrize(
    ("sentence", "target"),
    [
        ("Take the glass", "glass of beer"),
        ("Click on the red one", "red cup"),
        ("Click on the flat circle", "green circle (bumpy 2)"),
        ("Find the frog that has no hat", "frog without a hat"),
    ],
)
def test_indirectly_named_target_is_accepted(sentence, target):
    assert read_trial(sentence, f"{target}; kite", target=target).target == "target"


@pytest.mark.parametrize(
    ("sentence", "objects", "language"),
    [
        ("Die Katze frisst gleich den Fisch.", "Fisch Stuhl", "de"),
        ("La niña se come la manzana.", "manzana silla", "es"),
        ("Chłopiec zje marchewkę.", "marchewka piłka", "pl"),
        ("小猫 要 吃 那条 鱼", "鱼 椅子", "zh"),
    ],
)
def test_other_language_requires_flag(sentence, objects, language):
    with pytest.raises(InputError, match=r"not appear to be English.*--language="):
        read_dataframe(make_table(objects, sentence))
    assert read_dataframe(make_table(objects, sentence), language=language).language == language


def test_unsegmented_sentence_raises():
    with pytest.raises(InputError, match="put spaces between the words"):
        read_dataframe(make_table("鱼 椅子", "小猫要吃鱼"), language="zh-CN")


@pytest.mark.parametrize("sentence", ["Look at the blicket", "Anna peels a blicket", "blicket"])
def test_pseudoword_is_english(sentence):
    assert read_dataframe(make_table("blicket dax", sentence)).language == "en"


def test_audio_file_is_not_sentence():
    row = {"stimulus": "audio/s1.wav", "text": "Eat the cake", "Target": "cake", "Foil": "ball"}
    assert read_dataframe([row]).trials == [(("Eat", "the", "cake"), ("cake", "ball"))]
    del row["text"]
    with pytest.raises(InputError, match=r"--columns=sentence=.*--template"):
        read_dataframe([row])


@pytest.mark.parametrize("column", ["screen", "scene", "Background"])
def test_display_image_is_not_object(column):
    row = {"sentence": "Eat the cake", column: "s1.png", "position1": "cake", "position2": "ball"}
    assert read_dataframe([row]).trials[0].objects == ("cake", "ball")
    row = {"sentence": "Eat the cake", column: "s1.png", "A": "cake", "B": "ball"}
    with pytest.raises(InputError, match=r"no column appears to hold objects.*--columns"):
        read_dataframe([row])
    assert read_dataframe([row], columns="scene=A+B").trials[0].objects == ("cake", "ball")


@pytest.mark.parametrize("item_column", ["pair", "stim_id"])
def test_design_columns_are_inferred(item_column):
    table = make_verb_trials().rename(
        columns={"item": item_column, "condition": "StimulusCondition", "list": "group"}
    )
    table["stimulustype"] = ["Experimental"] * 10 + ["Filler"] * 2
    expected = read_dataframe(make_verb_trials()).design.assign(is_filler=table.index >= 10)
    pd.testing.assert_frame_equal(read_dataframe(table).design, expected)


def test_unrecognized_condition_column_raises():
    table = make_verb_trials().rename(columns={"condition": "Constraint"})
    with pytest.raises(InputError, match="--columns=condition=Constraint,"):
        read_dataframe(table)
    for value, expected in (("constraint", {"restrictive", "neutral"}), ("none", {"all"})):
        design = read_dataframe(table, columns=f"condition={value}").design
        assert set(design["condition"]) == expected


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"columns": "sentance=item"}, "'sentance' is not a role; did you mean 'sentence'"),
        ({"columns": "condition=Lst"}, "has no column 'Lst'; did you mean 'list'"),
        ({"columns": "item"}, "expected role=Column"),
        ({"template": "Find the {targt}"}, "has no column 'targt'"),
        ({"template": "Find the target"}, "expected a column in braces"),
        ({"textgrids": "missing"}, "not a directory with .TextGrid files"),
        ({"language": "German"}, "two-letter code"),
        ({"screen": "1680"}, "a width and a height"),
    ],
)
def test_invalid_setting_raises(settings, message):
    with pytest.raises(InputError, match=message):
        read_dataframe(make_verb_trials(), **settings)


@hypothesis.settings(max_examples=15)
@hypothesis.given(st.permutations(range(12)), st.permutations(range(11)))
def test_result_invariant_to_row_and_column_order(row_order, column_order):
    expected = read_dataframe(make_verb_trials(), language="en")
    table = make_verb_trials().assign(notes="checked").iloc[row_order, column_order]
    actual = read_dataframe(table, language="en")
    assert actual.trials == [expected.trials[row] for row in row_order]
    assert actual.areas.keys() == expected.areas.keys()
    for name, area in expected.areas.items():
        np.testing.assert_array_equal(actual.areas[name], area[row_order])
    columns = ["item", "condition", "list"]
    np.testing.assert_array_equal(actual.design[columns], expected.design[columns].iloc[row_order])


def test_one_file_per_list(tmp_path):
    table = make_verb_trials().sort_values("list", kind="stable")
    paths = [tmp_path / f"study2_List{name}.csv" for name in (1, 2)]
    for path, (_, rows) in zip(paths, table.groupby("list"), strict=True):
        rows.drop(columns="list").to_csv(path, index=False)
    expected = read_dataframe(table)
    for source in (paths, ",".join(map(str, paths)), tmp_path):
        actual = read_stimuli(source, SheetConfig())
        pd.testing.assert_frame_equal(actual.design, expected.design)
        assert actual.trials == expected.trials
    assert {name: list(rows) for name, rows in actual.lists.items()} == {
        "1": [*range(6)],
        "2": [*range(6, 12)],
    }


def test_noun_onset_skips_homographic_verb():
    sentence = "The cook will peel the fruit and bin the peel."
    table = make_table("peel kite", sentence, Verb="peel", VerbOnset=600, NounOnset=3000)
    stimuli = read_dataframe(table, zero="Target")
    assert {name: list(i) for name, i in stimuli.landmarks.items()} == {"Verb": [3], "Noun": [9]}
    assert list(stimuli.edges[0, [3, 9]]) == [-2400, 0]


def test_repeated_noun_needs_word_number():
    table = make_table("cup kite", "Put the cup on the cup", NounOnset=1500)
    with pytest.raises(InputError, match="could be word 3 and 6"):
        read_dataframe(table)
    assert read_dataframe(table, onsets="NounOnset=-1").edges[0, 5] == 1500
    table[0]["onsets"] = "0 200 400 900 1200 1500"
    assert read_dataframe(table).landmarks["Noun"] == [5]


@pytest.mark.parametrize(
    "times",
    [{"NounOnset": [1100, 1.1]}, {"onsets": ["0 300", "0 0.3"]}, {"end": [900, 0.9]}],
)
def test_mixed_time_units_raise(times):
    table = {"sentence": "the cake", "scene": "cake; kite", "target": "cake"} | times
    with pytest.raises(InputError, match=r"^the DataFrame: row 2: .*do not mix seconds"):
        read_dataframe(table)


def test_ambiguous_time_column_raises():
    table = make_table("cake kite", noun_time=1500, preview_ms=1000)
    with pytest.raises(InputError, match=r"^[^\n]*is noun_time a word's onset[^\n]*$"):
        read_dataframe(table)
    assert read_dataframe(table, onsets="noun_time=noun").edges[0, 5] == 1500


@pytest.mark.parametrize(
    ("times", "is_assumed", "note"),
    [
        ({}, "0111111", "Word timing is assumed, not measured: 400 ms for each word."),
        ({"verb_start": 310, "noun_start": 720}, "0110101", "3 of 6 word onsets are assumed"),
        ({"VerbOnset": 310, "verb_dur": 99, "NounOffset": 999}, "0110010", "3 of 6 word onsets"),
        ({"onsets": "0 100 200 300 400 500"}, "0000001", "The last word's duration is assumed"),
        ({"durations": "100 100 100 100 100 100"}, "0000000", ""),
    ],
)
def test_assumed_times_are_marked(times, is_assumed, note):
    stimuli = read_dataframe(make_table("cake kite", **times))
    assert "".join(map(str, stimuli.is_time_assumed[0].astype(int))) == is_assumed
    assert stimuli.timing_note.startswith(note)
    assert bool(stimuli.timing_note) == bool(note)


@pytest.mark.parametrize(
    ("labels", "edges"),
    [
        ("the boy 's toy car", [0.1, 0.2, 0.4, 0.5, 0.7, 1.0]),
        ("THE BOY'S sp TOY-CAR sil", [0.1, 0.2, 0.45, 0.5, 1.0, 1.5]),
        ("the <unk> toycar", [0.1, 0.2, 0.5, 1.0]),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_textgrid_times(tmp_path, labels, edges, encoding):
    (tmp_path / "S1.a.TextGrid").write_text(format_textgrid(labels, edges), encoding=encoding)
    table = make_table("toy-car kite", "The boy's toy-car.", audio="wav/s01.a.wav")
    stimuli = read_dataframe(table, textgrids=tmp_path, zero=0)
    assert (stimuli.edges.tolist(), stimuli.timing_note) == ([[100, 200, 500, 1000]], "")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("s2", format_textgrid("the kite", [0, 1, 2]), "no interval tier has the words 'the cake'"),
        ("s2", "not a grid", "not a TextGrid"),
        ("s3", "", "no file in --textgrids matches"),
    ],
    ids=["other words", "malformed", "missing"],
)
def test_unusable_textgrid_raises(tmp_path, name, content, message):
    (tmp_path / "s1.TextGrid").write_text(format_textgrid("the cake", [0, 1, 2]))
    (tmp_path / f"{name}.TextGrid").write_text(content)
    table = {"id": ["s1", "s2"], "sentence": "the cake", "scene": "cake; kite"}
    with pytest.raises(InputError, match=f"^the DataFrame: row 2: .*{message}"):
        read_dataframe(table, textgrids=tmp_path)


@pytest.mark.parametrize(
    "boxes",
    [
        "10 20 30.5 40; 0 0 800 600",
        "10,20,30.5,40;0,0,800,600",
        "10 20 30,5 40; 0 0 800 600",
        "[[10, 20, 30.5, 40], [0, 0, 800, 600]]",
        [[10, 20, 30.5, 40], [0, 0, 800, 600]],
    ],
)
def test_boxes_keep_repeated_objects(boxes):
    table = {"sentence": "left one", "scene": ["cup; cup", "cup"], "boxes": [boxes, "1 2 3 4"]}
    stimuli = read_dataframe(table, screen=(800, 600))
    expected = [[[10, 20, 30.5, 40], [0, 0, 800, 600]], [[1, 2, 3, 4], [0, 0, 0, 0]]]
    assert (stimuli.boxes.tolist(), stimuli.screen) == (expected, (800, 600))
    assert stimuli.select(np.array([False, True])).boxes.tolist() == [[[1, 2, 3, 4]]]
    assert stimuli.object_ids[0].tolist() == [0, 1]


@pytest.mark.parametrize(
    ("columns", "screen", "message"),
    [
        ({"boxes": "1 2 3 4; 5 6 7 8"}, None, "needs .* --screen"),
        ({"boxes": "1 2 3 4"}, "800,600", "has 1 boxes for the 2 objects"),
        ({"boxes": "1 2 3; 5 6 7 8"}, "800,600", "expected x, y, width and height"),
        ({"boxes": "1 2 3 4; 500 300 700 500"}, "800,600", "is outside --screen"),
        ({"boxes": "0 0 .2 .2; .5 .5 .2 .2"}, "800,600", "fractions of the screen"),
        ({"boxes": "1 2 3 4; 5 6 7 8", "target": "cup"}, "800,600", "more than once"),
    ],
)
def test_invalid_boxes_raise(columns, screen, message):
    with pytest.raises(InputError, match=message):
        read_trial("the cup", "cup; cup", {"screen": screen}, **columns)


@pytest.mark.parametrize("column", ["Onset Competitor", "past_target", "Other referent"])
def test_column_ending_in_role_holds_objects(column):
    table = make_table("cake kite", target_gender="neuter", **{column: "cape"})
    stimuli = read_dataframe(table)
    assert stimuli.trials[0].objects == ("cake", "kite", "cape")
    assert stimuli.areas[column].tolist() == [[0, 0, 1]]


def test_possible_object_column_raises():
    table = make_table("cake kite", competitor_shape="wheel")
    with pytest.raises(InputError, match=r"--columns=scene=Target\+Distractor1\+competitor_shape"):
        read_dataframe(table)
    stimuli = read_dataframe(table, columns="scene=Target+Distractor1+competitor_shape")
    assert stimuli.competitors == ["competitor_shape"]


def test_unused_columns_are_logged(caplog):
    with caplog.at_level(logging.INFO):
        read_dataframe(make_table("cake kite", Shape="wheel", item=1))
    assert "only pass through: Shape." in caplog.text


def test_redundant_assignment_adds_no_column():
    stimuli = read_dataframe(make_table("cake kite", Item=7), columns="item=Item")
    assert sorted(stimuli.cells) == ["Distractor1", "Target", "item", "sentence"]


def test_list_literal_cell():
    stimuli = read_trial(scene="['img/boy.png', \"img/cake.png\"]")
    assert stimuli.trials[0].objects == ("img/boy.png", "img/cake.png")


def test_numbered_word_columns_are_onsets():
    assert read_trial(w1=0, w2=90, w3=500, w4=800).edges.tolist() == [[0, 90, 500, 800, 1200]]


def test_analysis_ignores_unassigned_onset_unless_zero_is_word():
    table = pd.DataFrame(make_table("cake kite", suffix_onset=700))
    assert read_stimuli(table, SheetConfig(), for_listener=False).is_time_assumed[0, 1:].all()
    with pytest.raises(InputError, match="which word's onset is suffix_onset"):
        read_stimuli(table, SheetConfig(zero="Target"), for_listener=False)
