"""`check` and `find` with the bundled models."""

import json
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from situated_jax import InputError, layout
from situated_jax.layout import stored

DESK = [
    ("cup", [20, 300, 80, 90]),
    ("cup", [520, 300, 80, 90]),
    ("laptop", [200, 200, 240, 200]),
    ("cat", [250, 90, 140, 130]),
    ("person", [470, 20, 150, 270]),
]


def make_boxes(objects, image_id=7):
    table = pd.DataFrame(objects, columns=["category", "bbox"])
    return table.assign(image_id=image_id, image_width=640, image_height=480)


def make_statements(sentences, image_id=7):
    return pd.DataFrame({"image_id": image_id, "sentence": list(sentences)})


def compute_probabilities(model, sentences, objects):
    results = model.check(make_statements(sentences), make_boxes(objects), box_format="xywh")
    return [result["probability"] for result in results]


def sample_objects(rng):
    sides = rng.uniform(30, 200, (6, 2))
    boxes = np.hstack([rng.random((6, 2)) * ([640, 480] - sides), sides]).tolist()
    return list(zip(["cat", "cat", "cat", "dog", "dog", "bed"], boxes, strict=True))


@pytest.fixture(autouse=True)
def change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make_boxes(DESK).to_json("boxes.json", orient="records")


def test_truth_values(model):
    expected = {
        "The cat is on top of the laptop.": True,
        "The laptop is on top of the cat.": False,
        "The man is to the right of the kitten.": True,
        "A cup is left of the laptop.": True,
        "The cup is not left of the laptop.": False,
        "All the cups are left of the laptop.": False,
        "Only one cup is left of the laptop.": True,
        "Both cups are below the cat.": True,
        "two cups": True,
        "three cups": False,
        "a cup and a cup and a cup": False,
        "a cat and a horse": False,
        "a cat and no horse": True,
        "a horse or a cat": True,
        "The horse is not on the laptop.": False,
        "The laptop is between two cups.": True,
        "The cat is between the laptop and the person.": False,
        "The cup left of the laptop is right of the cat.": False,
        "The leftmost cup is right of the laptop.": False,
        "a cup to the lower left of a cat": True,
        "a cup to the upper left of a cat": False,
        "The cat is on the laptop in a kitchen.": True,
        "The man is on the left.": False,
    }
    probabilities = compute_probabilities(model, expected, DESK)
    assert dict(zip(expected, np.greater(probabilities, 0.5), strict=True)) == expected


def test_depth_and_occlusion(model):
    sentences = ["a dog behind a suitcase", "a dog hidden by a suitcase", "a dog hiding a suitcase"]
    suitcase = ("suitcase", [200, 220, 240, 240])
    overlapping = compute_probabilities(model, sentences, [("dog", [240, 130, 140, 170]), suitcase])
    separate = compute_probabilities(model, sentences, [("dog", [20, 60, 90, 90]), suitcase])
    assert np.greater([overlapping, separate], 0.5).tolist() == [
        [True, True, False],
        [True, False, False],
    ]


def test_result_shows_form_and_boxes(model):
    (result,) = model.check(make_statements(["a red cup left of the laptop"]), "boxes.json")
    assert result["form"] == "exists cup1, laptop2: left_of(cup1, laptop2)"
    assert result["unchecked"] == ["red"]
    assert result["objects"] == {"cup1": [DESK[0][1], DESK[1][1]], "laptop2": [DESK[2][1]]}
    assert result["relations"][0]["boxes"] == [DESK[0][1], DESK[2][1]]


def test_ambiguity_is_null_only_if_readings_disagree(model):
    sentences = ["a cup left of a cat above a laptop", "a cat above a laptop left of a person"]
    disagreeing, agreeing = model.check(make_statements(sentences), "boxes.json")
    assert "ambiguous" in disagreeing["reason"]
    assert agreeing["probability"] > 0.5


@pytest.mark.parametrize("seed", range(3))
def test_negation_sums_to_one(model, seed):
    pairs = {
        "the cat is left of the dog": "the cat is not left of the dog",
        "a cat is on a bed": "no cat is on a bed",
        "all cats are near a dog": "not all cats are near a dog",
        "two cats are behind the bed": "it is false that two cats are behind the bed",
        "a cat is above or below a dog": "a cat is neither above nor below a dog",
    }
    objects = sample_objects(np.random.default_rng(seed))
    affirmed, negated = (compute_probabilities(model, s, objects) for s in (pairs, pairs.values()))
    assert np.add(affirmed, negated) == pytest.approx(1, abs=2e-4)


@pytest.mark.parametrize("seed", range(3))
def test_mirror_and_permutation_invariance(model, seed):
    rng = np.random.default_rng(seed)
    templates = ["two cats {0} of a dog", "every dog has a cat to its {0}", "a cat on the {0}"]
    templates += [
        "a cat hidden by a bed",
        "a cat between a dog and a bed",
        "the {0}most cat is on a bed",
    ]
    left, right = ([text.format(side) for text in templates] for side in ("left", "right"))
    objects = sample_objects(rng)
    mirrored = [(name, [640 - x - w, y, w, h]) for name, (x, y, w, h) in objects]
    shuffled = [objects[index] for index in rng.permutation(len(objects))]
    expected = pytest.approx(compute_probabilities(model, left, objects), abs=2e-4)
    assert compute_probabilities(model, right, mirrored) == expected
    assert compute_probabilities(model, left, shuffled) == expected


def test_between_with_300_boxes_per_category_fits_in_memory(model, monkeypatch):
    monkeypatch.setattr(model.pairs, "classify_pairs", lambda _, boxes: boxes[:, 0, 0])
    corners = np.random.default_rng(0).uniform(0, 400, (900, 2))
    objects = [(("cat", "dog", "bed")[i % 3], [*xy, 20, 20]) for i, xy in enumerate(corners)]
    tracemalloc.start()
    (probability,) = compute_probabilities(model, ["a cat between a dog and a bed"], objects)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert probability == pytest.approx(corners[::3, 0].max() / 640, abs=1e-4)
    assert peak_bytes < 500e6


def test_image_region_needs_image_size(model):
    boxes = make_boxes(DESK).drop(columns=["image_width", "image_height"])
    region, relation = model.check(
        make_statements(["a cat on the left", "a cat on a laptop"]), boxes
    )
    assert "width and height" in region["reason"]
    assert relation["probability"] > 0.5


def test_command_keeps_fields_and_explains_nulls(situated, tmp_path):
    (tmp_path / "rows.csv").write_text(
        "item;Image;Caption\n"
        "a;7;The cat is above the laptop\n"
        "b;000000000007.jpg;The cat is overlooking the laptop\n"
        "c;7;The unicorn is on the laptop\n"
        "d;8;The cat is on the laptop\n"
    )
    output = situated("layout", "check", "--statements=rows.csv", "--instances=boxes.json")
    first, *nulls = map(json.loads, output.splitlines())
    assert (first["item"], first["probability"] > 0.5) == ("a", True)
    assert [(row["probability"], row["reason"]) for row in nulls] == [
        (None, "the model was not trained on 'overlooking'"),
        (None, "no category is called 'unicorn'"),
        (None, "its image is not among the instances"),
    ]


def test_summary_matches_wilson_interval(model):
    sentences = ["a cat", "a red cup", "a horse", "a unicorn", "a dog"]
    statements = make_statements(sentences).assign(Tag=["x", "x", "x", "x", "y"])
    first, second = model.check(statements, "boxes.json", summary="tag")
    low, high = stats.binomtest(2, 3).proportion_ci(method="wilson")
    counts = {"statements": 4, "true": 2, "null": 1, "unchecked": 1}
    expected = {"group": "x", "score": 2 / 3, "low": low, "high": high} | counts
    assert first == pytest.approx(expected, abs=1e-4)
    assert (second["group"], second["score"]) == ("y", 0)
    repeated, _ = model.check(pd.concat([statements] * 4), "boxes.json", summary="tag")
    assert (repeated["low"], repeated["high"]) == (first["low"], first["high"])
    with pytest.raises(InputError, match="did you mean 'Tag'"):
        model.check(statements, "boxes.json", summary="Tags")


def test_find_returns_box_in_file_units(model):
    statements = make_statements(["the left cup", "the right cup"]).assign(bbox=[DESK[0][1]] * 2)
    assert [row["box"] for row in model.find(statements, "boxes.json")] == [DESK[0][1], DESK[1][1]]
    assert model.find(statements, "boxes.json", summary="all")[0]["score"] == 0.5


def test_default_run_directory_does_not_replace_bundled_model(tmp_path, model):
    (tmp_path / "runs/layout").mkdir(parents=True)
    (tmp_path / "runs/layout/config.json").write_text("{}")
    assert layout.load().pairs.assets == model.pairs.assets


def test_invalid_flags_are_rejected(rejected, tmp_path):
    (tmp_path / "rows.csv").write_text("id,sentence\n7,a cat on a bed\n")
    check = ["layout", "check", "--statements=rows.csv", "--instances=boxes.json"]
    assert "rows.csv: line 2: has no field 'image_id'" in rejected(*check)
    assert "not written by `situated layout export`" in rejected(*check, "--weights=boxes.json")
    (tmp_path / "rows.csv").write_text("image_id,sentence\n7,a cat on a bed\n")
    assert "--min_score" in rejected(*check, "--min_score=30")
    assert "choose from xywh" in rejected(*check, "--box_format=ltrb")
    assert "--samples" in rejected("layout", "draw", "rows.csv", "--samples=0")
    assert "both --statements and --instances" in rejected("layout", "train")


def test_bundled_file_is_small():
    assert stored.BUNDLED_PATH.stat().st_size < 2 * 10**6
