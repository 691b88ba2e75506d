"""The manual's recipe from a directory of images to a score, and the experiment scripts."""

import gzip
import json
import re
import runpy
import sys
from pathlib import Path

import pandas as pd
import pytest
from matplotlib import cbook

from situated_jax import layout

ROOT = Path(__file__).parents[2]

pytestmark = pytest.mark.slow


@pytest.mark.peers
def test_transformers_recipe(tmp_path, monkeypatch):
    pytest.importorskip("timm")
    monkeypatch.chdir(tmp_path)
    Path("images").mkdir()
    portrait = Path(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False))
    portrait.copy("images/portrait.jpg")
    exec(re.search(r"# detect.py\n(.*?)```", (ROOT / "docs/layout.md").read_text(), re.S)[1], {})
    prompts = ["a photo of a person", "a person and a tie", "two people", "a cat"]
    statements = pd.DataFrame({"image": "portrait.jpg", "prompt": prompts})
    results = layout.check(statements, "detections.jsonl")
    assert [result["probability"] > 0.5 for result in results] == [True, True, False, False]
    assert layout.check(statements, "detections.jsonl", summary="all")[0]["score"] == 0.5


def test_experiment_scripts_run(tmp_path, monkeypatch, capsys):
    monkeypatch.syspath_prepend(ROOT / "experiments/layout")
    monkeypatch.delitem(sys.modules, "data", raising=False)
    monkeypatch.setenv("DATA", str(tmp_path))
    (prompts := tmp_path / "layout/prompts").mkdir(parents=True)
    (nsr := tmp_path / "layout/nsr1k").mkdir()
    include = [{"class": "cat", "count": 1}, {"class": "dog", "count": 1, "position": ["above", 0]}]
    row = {"tag": "position", "include": include, "prompt": "a photo of a dog above a cat"}
    (prompts / "geneval.jsonl.gz").write_bytes(gzip.compress(json.dumps(row).encode()))
    row = {"prompt": "a clock above a bed", "obj1": ["clock"], "obj2": ["bed"], "type": "template"}
    rows = [row | {"relation": relation} for relation in ("top", "top", "top", "bottom")]
    (nsr / "spatial.val.json").write_text(json.dumps(rows))

    def load_script(name):
        return runpy.run_path(ROOT / f"experiments/layout/{name}.py")

    load_script("prompts")["main"]("2")
    assert re.search(r"position\s*\|\s*4\s*\|\s*1 ", capsys.readouterr().out)
    drawings, model = load_script("drawings"), layout.load()
    assert drawings["score_nsr"](model, "val")["NSR-1K"] == 0.75
    assert drawings["score_with_check"](model, ["two cats", "a cat and no cat"]) == 0.5
    assert drawings["score_sizes"](model, "cup, bus") == 1
    load_script("relation_vectors")["main"](str(tmp_path))
    assert (tmp_path / "relations_shuffled.txt").exists()
