"""python experiments/layout/drawings.py [SPLIT [WORKDIR [SEED_COUNT]]]

Scores `layout draw`: on NSR-1K, under `layout check`, on relative sizes, and on whether it keeps
every object. SPLIT is `val`, which is NSR-1K's test, or `train`, on which the sampler's settings
were chosen. Without WORKDIR, it scores the bundled model.
"""

import itertools
import logging
import sys
from typing import Any

import data
import numpy as np
import pandas as pd
from prompts import read_prompts

from situated_jax import layout
from situated_jax.reporting.summaries import format_mean_std

# Objects in five classes of increasing real size. The classes are model-labelled.
SIZE_CLASSES = {
    "COCO": "cup apple spoon, cat laptop backpack, person bicycle couch, "
    "car elephant, bus airplane",
    "other": "coin key lemon, rabbit pillow violin, wizard piano wardrobe, "
    "tractor tent, castle ship",
}
ACTIONS = """a man climbs a ladder, a woman waters a plant, a boy kicks a ball, a chef stirs a pot,
a dog buries a bone, a girl paints a fence, a pilot flies a plane, a cat scratches a sofa,
a farmer feeds a goat, a robot lifts a box, a man drives a car, a knight fights a dragon,
a child builds a tower, a bird pecks an apple, a monkey peels a banana, a nurse pushes a wheelchair,
a horse pulls a cart, a baker bakes a cake, a student opens a book, a sailor rows a boat"""
PROMPT_STRIDE = 7  # every seventh text-to-image prompt is drawn

type Drawing = dict[str, Any]


def get_sector(first: list[float], second: list[float]) -> str:
    """Applies NSR-1K's rule: the direction from the second centre to the first, in four sectors."""
    offset = np.subtract(first, second)
    x, y = offset[:2] + offset[2:] / 2
    if abs(y) >= abs(x):
        return "top" if y < 0 else "bottom"
    return "left" if x < 0 else "right"


def is_nsr_correct(row: dict[str, Any], drawing: Drawing) -> bool:
    """A prompt fails if either of its two categories is not drawn."""
    first, second = (
        next((item["box"] for item in drawing["boxes"] if item["category"] == row[key][0]), None)
        for key in ("obj1", "obj2")
    )
    expected = ("left", "right") if row["relation"] == "next to" else (row["relation"],)
    return bool(first and second) and get_sector(first, second) in expected


def score_nsr(model: layout.Model, split: str) -> dict[str, float]:
    rows = data.read_nsr(split)
    drawings = model.draw([row["prompt"] for row in rows])
    table = pd.DataFrame(rows).assign(
        correct=list(map(is_nsr_correct, rows, drawings, strict=True))
    )
    by_type = {
        f"NSR-1K, {name} ({len(g)})": g["correct"].mean() for name, g in table.groupby("type")
    }
    return {"NSR-1K": table["correct"].mean()} | by_type


def score_with_check(model: layout.Model, prompts: list[str]) -> float:
    """Returns the proportion of prompts whose drawing passes `check`. A refusal is a failure."""
    rows = [
        {"image_id": index, "category": item["category"] or item["name"], "bbox": item["box"]}
        for index, drawing in enumerate(model.draw(prompts))
        for item in drawing["boxes"] or [{"category": "nothing", "box": [0, 0, 1, 1]}]
    ]
    statements = pd.DataFrame({"image_id": range(len(prompts)), "sentence": prompts})
    results = model.check(statements, pd.DataFrame(rows), box_format="xywh")
    return float(np.mean([(result["probability"] or 0) > 0.5 for result in results]))


def score_sizes(model: layout.Model, classes: str) -> float:
    """Returns how often the object of the larger class is drawn larger."""
    pairs = [
        pair
        for smaller, larger in itertools.combinations(classes.split(","), 2)
        for pair in itertools.product(smaller.split(), larger.split())
    ]
    sides = itertools.cycle(["left", "right"])
    drawings = model.draw([f"a {small} {next(sides)} of a {large}" for small, large in pairs])
    areas = [[np.prod(item["box"][2:]) for item in drawing["boxes"]] for drawing in drawings]
    return float(np.mean([len(pair) == 2 and pair[0] < pair[1] for pair in areas]))


def score_model(model: layout.Model, split: str) -> dict[str, float]:
    prompts = list(itertools.chain(*read_prompts().values()))[::PROMPT_STRIDE]
    actions = list(model.draw(ACTIONS.split(",")))
    return (
        score_nsr(model, split)
        | {f"passes check ({len(prompts)})": score_with_check(model, prompts)}
        | {f"sizes, {name} nouns": score_sizes(model, c) for name, c in SIZE_CLASSES.items()}
        | {"both objects of an action": np.mean([len(row["boxes"]) == 2 for row in actions])}
    )


def main(split: str = "val", workdir: str | None = None, seed_count: str = "3") -> None:
    logging.basicConfig(format="%(message)s")
    models = (
        [layout.load(workdir, seed=seed) for seed in range(int(seed_count))]
        if workdir
        else [layout.load()]
    )
    print(
        pd.DataFrame(score_model(model, split) for model in models)
        .agg(format_mean_std)
        .to_markdown()
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
