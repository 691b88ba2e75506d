"""The data sets of the layout experiments. docs/layout-results.md says how to get them."""

import json
import os
from pathlib import Path
from typing import Any

import pandas as pd

from situated_jax import layout

DATA = Path(os.environ.get("DATA", "data"))
COCO = DATA / "coco"
VSR = DATA / "layout/vsr"
VRD = DATA / "layout/vrd25"
PROMPTS = DATA / "layout/prompts"
# COCO's own files have VSR's boxes too.
INSTANCES = VSR / "instances_vsr.json" if (VSR / "instances_vsr.json").exists() else COCO


def read_nsr(split: str) -> list[dict[str, Any]]:
    return json.loads((DATA / f"layout/nsr1k/spatial.{split}.json").read_text(encoding="utf-8"))


def make_config(workdir: Path) -> layout.Config:
    """Returns the bundled model's settings. No test image of VSR or NSR-1K is trained on."""
    workdir.parent.mkdir(parents=True, exist_ok=True)
    nsr_images = workdir.parent / "nsr_images.csv"
    pd.DataFrame(read_nsr("val"))[["image_id", "prompt"]].to_csv(nsr_images, index=False)
    return layout.Config(
        statements=[VSR / "train.jsonl", VSR / "dev.jsonl"],
        test=VSR / "test.jsonl",
        exclude=nsr_images,
        instances=INSTANCES,
        coco=COCO,
        vrd=VRD,
        vrd_train="train_subset,validation",
        vrd_test="test",
        hidden=256,
        epochs=40,
        feature_noise=0.5,
        generated=0.08,
    )
