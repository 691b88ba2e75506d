import json

import numpy as np
import pandas as pd
import pytest

from situated_jax import grounding

from references import toy_encoder

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    """Trains on images with two cups, which only "left" and "right" tell apart."""
    directory, rng = tmp_path_factory.mktemp("referent"), np.random.default_rng(0)
    annotations, rows = [], []
    for image_id in range(40):
        for side, x in (("left", rng.integers(30)), ("right", rng.integers(50, 80))):
            bbox = [int(x), int(rng.integers(80)), 20, 20]
            annotations.append({"image_id": image_id, "category": "cup", "bbox": bbox})
            rows.append({"image_id": image_id, "sentence": f"{side} cup", "bbox": bbox})
    images = [{"id": image_id, "width": 100, "height": 100} for image_id in range(40)]
    (directory / "boxes.json").write_text(
        json.dumps({"images": images, "annotations": annotations})
    )
    for name, split in (("train", rows[:60]), ("test", rows[60:])):
        (directory / f"{name}.jsonl").write_text("\n".join(map(json.dumps, split)))
    config = grounding.Config(
        model="referent",
        expressions=directory / "train.jsonl",
        test=directory / "test.jsonl",
        instances=directory / "boxes.json",
        encoder=toy_encoder.write_encoder(directory / "bert", texts=["left right cup"]),
        hidden=16,
        epochs=5,
        generated=0,
    )
    grounding.train(config, {"feedback": [True, False]}, workdir=directory / "run")
    return directory


def test_training_beats_largest_box(directory):
    results = pd.read_csv(directory / "run/results.csv").query("metric == 'test/accuracy'")
    assert results["value"].tolist() == [1, 1]
    assert "largest box" in (directory / "run/report.html").read_text()


@pytest.mark.parametrize("feedback", [True, False])
def test_export_round_trip(directory, situated, tmp_path, feedback):
    path = tmp_path / "listener.safetensors"
    flags = f"--workdir={directory}/run", f"--feedback={feedback}", f"--out={path}"
    situated("grounding", "export", *flags)
    listener = grounding.load_referent(path)
    scene = grounding.Scene(["cup"] * 2, np.array([[0.7, 0.2, 0.2, 0.2], [0.1, 0.2, 0.2, 0.2]]))
    (prediction,) = listener.predict([(scene, "left cup")])
    assert prediction.probabilities[-1].argmax() == 1
    assert listener.weights["feedback"].item() is feedback


def test_listen_rejects_referent_run(directory, rejected):
    flags = f"--workdir={directory}/run", "--feedback=true", "--image_id=1", "--sentence=cup"
    assert "grounding export" in rejected("grounding", "listen", *flags)
