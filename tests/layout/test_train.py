"""Training on toy statements, through the run directory to a model in use."""

import json

import numpy as np
import pytest

from situated_jax import InputError, layout
from situated_jax.layout import data, regions, vrd

from references import toy_coco, toy_encoder, toy_layout


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("layout")
    toy_coco.write_both_splits(directory / "coco", repeats=2)
    statements = toy_layout.statements()
    statements.to_csv(directory / "train.csv", index=False)
    statements[statements["image_id"] < 10].to_csv(directory / "test.csv", index=False)
    toy_layout.write_vrd(directory / "vrd")
    return directory


def make_config(directory, **settings):
    files = {"statements": "train.csv", "test": "test.csv", "instances": "coco", "coco": "coco"}
    return layout.Config(**{name: directory / file for name, file in files.items()} | settings)


def test_test_images_are_excluded_from_training(directory):
    (directory / "more.jsonl").write_text(json.dumps({"image_id": 48 + 4, "caption": "any"}))
    corpus = data.read_corpus(make_config(directory, exclude=directory / "more.jsonl"))
    # Of 48 images, 36 have two categories. Six of those are the test's, with 3 statements each.
    assert (len(corpus.statements), len(corpus.test)) == (3 * 30, 3 * 6)
    # Only the 48 further images give captions, two each, and one of those images is excluded.
    assert len(corpus.captions) == 2 * 35
    assert len(corpus.test_captions) == 2 * 6


def test_checksum_covers_statement_directory(directory, tmp_path):
    def compute_checksum(label):
        (tmp_path / "a.csv").write_text(f"image_id,sentence,label\n4,a cat on a table,{label}\n")
        return data.compute_checksums(make_config(directory, statements=tmp_path))["statements"]

    assert compute_checksum(1) == compute_checksum(1) != compute_checksum(0)


def test_vrd_corners_are_converted(tmp_path):
    toy_layout.write_vrd(tmp_path)
    (tmp_path / "within_image_objects_x.csv").write_text(
        "image_id,object_id,entity,xmin,xmax,ymin,ymax\n0a,0,/m/1,.1,.3,.5,.9\n0a,1,/m/2,0,1,0,1\n"
    )
    (tmp_path / "within_image_vrd_x.csv").write_text(
        "image_id_1,object_id_1,image_id_2,object_id_2,distance,occlusion\n0a,0,0a,1,2,3\n"
    )
    (pair,) = vrd.read_pairs(str(tmp_path), ["x"])
    assert pair.nouns == ("cat", "dog")
    assert pair.boxes[0] == pytest.approx([0.1, 0.5, 0.2, 0.4])
    assert [row.label for row in vrd.iter_depth_examples([pair])] == [
        False,
        True,
    ]
    assert [row.label for row in vrd.iter_occlusion_examples([pair])] == [True, True]


def test_trained_model_checks_its_statements(directory, tmp_path, situated):
    encoder = toy_encoder.write_encoder(tmp_path / "bert", layers=1, texts=toy_coco.NAMES)
    config = make_config(directory, encoder=encoder, epochs=2, hidden=16, vrd=directory / "vrd")
    report = layout.train(config, workdir=tmp_path / "run")
    scores = report.scores.set_index("metric")["value"]
    assert scores["accuracy"] == 1
    assert scores["depth order"] > 0.9
    densities = report.tables[1].cells["log density, captions"].astype(float)
    assert densities.iloc[0] > densities.iloc[1] + 3  # the untrained model's
    assert (tmp_path / "run/figures/regions.png").exists()

    situated("layout", "export", f"--workdir={tmp_path / 'run'}", f"--out={tmp_path / 'model'}")
    results = layout.load(weights=tmp_path / "model").check(
        directory / "test.csv", directory / "coco"
    )
    assert [row["probability"] > 0.5 for row in results] == [row["label"] == "1" for row in results]


def test_region_figure_shows_probabilities(model, monkeypatch):
    monkeypatch.setattr(regions, "GRID_SIZE", 8)
    monkeypatch.setattr(regions, "NOUN_PAIR_COUNT", 1)
    (axes,) = (axes for axes in model.regions().axes if axes.get_title() == "above")
    probabilities = np.asarray(axes.images[0].get_array())
    assert probabilities[0].mean() > 0.7 > 0.3 > probabilities[-1].mean()


def test_invalid_labels_are_listed_together(directory, tmp_path):
    (tmp_path / "bad.csv").write_text(
        "image_id,sentence,label\n4,a cat on a table,maybe\n5,a cat,\n"
    )
    with pytest.raises(InputError, match=r"line 2: label must be.*\n.*line 3"):
        layout.train(
            make_config(directory, statements=tmp_path / "bad.csv"), workdir=tmp_path / "run"
        )
    assert not (tmp_path / "run").exists()
