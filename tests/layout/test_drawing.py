"""`draw` with the bundled model."""

import numpy as np
import pandas as pd
import pytest

from situated_jax import InputError
from situated_jax.layout.geometry import compute_iou
from situated_jax.layout.sampling import LayoutSampler


def get_boxes(layout):
    return np.array([item["box"] for item in layout])


def get_centres(layout):
    return get_boxes(layout)[:, :2] + get_boxes(layout)[:, 2:] / 2


def test_every_sample_satisfies_relations(model):
    sentences = ["a cat under a chair and a dog right of the chair", "a chair under a cat"]
    first, swapped = model.draw(sentences, samples=4)
    for sample in first["samples"]:
        assert [item["name"] for item in sample] == ["cat", "chair", "dog"]
        cat, chair, dog = get_centres(sample)
        assert cat[1] > chair[1] and dog[0] > chair[0]
        for x, y, width, height in get_boxes(sample):
            assert 0 <= x < x + width <= 1 and 0 <= y < y + height <= 1
    assert first["boxes"] == first["samples"][0] != first["samples"][1]
    chair, cat = get_centres(swapped["boxes"])
    assert chair[1] > cat[1]
    assert next(model.draw(sentences[1]))["boxes"] == swapped["boxes"]


@pytest.mark.parametrize(
    ("sentence", "expected"),
    [
        ("three cats on a couch and no dog", "cat cat cat couch"),
        ("two men and a woman", "person person person"),
        ("both cups are left of the laptop", "cup cup laptop"),
        ("a cat that is not on the bed", "cat bed"),
        ("a bowl between two cups", "bowl cup cup"),
        ("a cat north east of a dog", "cat dog"),
    ],
)
def test_drawing_passes_check(model, sentence, expected):
    (drawing,) = model.draw(sentence)
    assert [item["category"] for item in drawing["boxes"]] == expected.split()
    boxes = pd.DataFrame(drawing["boxes"]).assign(image_id=1)
    statements = pd.DataFrame({"image_id": [1], "sentence": [sentence]})
    assert model.check(statements, boxes, box_format="xywh")[0]["probability"] > 0.5


def test_unknown_verb_keeps_both_objects(model):
    (drawing,) = model.draw("a man washes a car")
    assert [item["name"] for item in drawing["boxes"]] == ["man", "car"]
    assert "washes" in drawing["unchecked"]


@pytest.mark.parametrize(
    ("sentence", "reason"),
    [
        ("a cup left of a tv, the tv left of a vase, the cup right of the vase", "contradiction: "),
        ("a cat on a bed and the cat is under the bed", "contradiction: "),
        ("a cat is near a dog and the dog is not near the cat", "contradiction: "),
        ("a cat and no cat", "may be a contradiction"),
        ("31 cats", "over 30 objects"),
        ("many cats", "'many' was not understood"),
        (" ", "no object"),
    ],
)
def test_undrawable_sentence_has_reason(model, sentence, reason):
    (drawing,) = model.draw(sentence)
    assert drawing["boxes"] == []
    assert reason in drawing["reason"]


def test_overlap_of_unrelated_boxes_is_penalized(model):
    box, elsewhere = [0.1, 0.1, 0.3, 0.3], [0.6, 0.6, 0.3, 0.3]
    particles = {0: np.array([box, box]), 1: np.array([box, elsewhere])}
    sampler = LayoutSampler(model.pairs, ["cat", "cat"], [])
    assert sampler.compute_log_weights(particles, newest=1).tolist() == pytest.approx([-10, 0])
    (drawing,) = model.draw("three cats", samples=5)
    boxes = np.array([get_boxes(sample) for sample in drawing["samples"]])
    assert compute_iou(boxes.reshape(-1, 4), np.roll(boxes, 1, axis=1).reshape(-1, 4)).mean() < 0.1


def test_relative_sizes(model):
    for drawing in model.draw(["an elephant left of a cup", "a bus behind a dog"]):
        large, small = get_boxes(drawing["boxes"])[:, 2:].prod(axis=1)
        assert large > 2 * small


def test_new_nouns_use_text_encoder(model):
    (drawing,) = model.draw("a village west of a lagoon")
    village, lagoon = get_centres(drawing["boxes"])
    assert village[0] < lagoon[0]


def test_non_text_sentence_is_rejected(model):
    with pytest.raises(InputError, match="sentence 2: expected text"):
        list(model.draw(pd.Series(["a cat on a table", float("nan")])))


def test_page_escapes_text_and_protects_edits(situated, rejected, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "lines.txt").write_text("a cat on a bed <3\na cat on a bed\n")
    arguments = ["layout", "draw", "lines.txt", "--html=page.html", "--samples=3"]
    situated(*arguments)
    html = (tmp_path / "page.html").read_text()
    assert "a bed &lt;3" in html and html.count("<rect") == 6 and "layout: bundled" in html
    (tmp_path / "page.html").write_text(html + "a note")
    assert "edited" in rejected(*arguments)
