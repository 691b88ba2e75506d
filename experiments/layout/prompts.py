"""python experiments/layout/prompts.py [SCENE_COUNT]

Scores `layout check` on text-to-image prompts: the proportion that parse, and its verdicts on
scenes built from GenEval's metadata to be clearly right or clearly wrong, SCENE_COUNT of each.
"""

import gzip
import json
import sys
from collections.abc import Iterator
from typing import Any

import data
import numpy as np
import pandas as pd

from situated_jax import layout
from situated_jax.coco.class_names import COCO_NAMES
from situated_jax.layout.examples import DIRECTIONS
from situated_jax.layout.logic import UnanswerableError
from situated_jax.layout.nouns import NounMatcher, normalize_category
from situated_jax.layout.semantics import iter_interpretations

IMAGE_SIZE = 512

type Objects = list[tuple[str, list[float]]]


def read_geneval() -> list[dict[str, Any]]:
    with gzip.open(data.PROMPTS / "geneval.jsonl.gz") as file:
        return list(map(json.loads, file))


def read_prompts() -> dict[str, list[str]]:
    """Returns the prompts of GenEval and of each T2I-CompBench file."""
    prompts = {"geneval": [row["prompt"] for row in read_geneval()]}
    for path in sorted(data.PROMPTS.glob("*.txt")):
        prompts[path.stem] = list(filter(str.strip, path.read_text().splitlines()))
    return prompts


def is_parsed(prompt: str, matcher: NounMatcher) -> bool:
    """Tests that every reading accounts for every word."""
    try:
        readings = list(iter_interpretations(prompt, matcher, skip_scenery=True))
    except UnanswerableError:
        return False
    return not any(reading.unknown for reading in readings)


def sample_box(rng: np.random.Generator) -> list[float]:
    sides = rng.uniform(0.08, 0.45, 2)
    return [*rng.random(2) * (1 - sides), *sides]


def sample_pair(direction: str, rng: np.random.Generator) -> list[list[float]]:
    """Samples two boxes that are disjoint along the direction, and within 30 degrees of it."""
    axis, sign = DIRECTIONS[direction]
    while True:
        boxes = np.array([sample_box(rng), sample_box(rng)])
        offset = -np.diff(boxes[:, :2] + boxes[:, 2:] / 2, axis=0)[0]
        if sign * offset[axis] > max(boxes[:, 2 + axis].mean(), 3**0.5 * abs(offset[1 - axis])):
            return boxes.tolist()


def iter_scenes(row: dict[str, Any], rng: np.random.Generator) -> Iterator[tuple[bool, Objects]]:
    """Yields a right scene, and one with an object missing, added or on the opposite side."""
    names = [
        normalize_category(item["class"]) for item in row["include"] for _ in range(item["count"])
    ]
    distractor = (rng.choice([name for name in COCO_NAMES if name not in names]), sample_box(rng))
    boxes = [sample_box(rng) for _ in names]
    if row["tag"] == "position":
        boxes = sample_pair(row["include"][1]["position"][0], rng)[::-1]
    objects = list(zip(names, boxes, strict=True))
    yield True, [*objects, distractor]
    if row["tag"] == "position" and rng.random() < 0.75:
        objects = list(zip(names, boxes[::-1], strict=True))
    elif row["tag"] == "counting" and rng.random() < 0.5:
        objects.append((names[0], sample_box(rng)))
    else:
        objects.pop(rng.integers(len(objects)))
    yield False, [*objects, distractor]


def score_geneval(scene_count: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    statements, detections = [], []
    for row in read_geneval() * scene_count:
        for label, objects in iter_scenes(row, rng):
            image_id = len(statements)
            statements.append((image_id, row["prompt"], row["tag"], label))
            detections += [(image_id, name, np.multiply(box, IMAGE_SIZE)) for name, box in objects]
    table = pd.DataFrame(statements, columns=["image_id", "sentence", "tag", "label"])
    boxes = pd.DataFrame(detections, columns=["image_id", "category", "bbox"])
    boxes = boxes.assign(image_width=IMAGE_SIZE, image_height=IMAGE_SIZE)
    results = pd.DataFrame(layout.check(table, boxes, box_format="xywh"))
    is_correct = results["probability"].notna() & ((results["probability"] > 0.5) == table["label"])
    return is_correct.groupby(table["tag"]).agg(scenes="size", accuracy="mean")


def main(scene_count: str = "5") -> None:
    matcher = NounMatcher(COCO_NAMES)
    for name, prompts in read_prompts().items():
        failures = [prompt for prompt in prompts if not is_parsed(prompt, matcher)]
        print(
            f"{name}: {len(prompts) - len(failures)} of {len(prompts)} parse",
            *failures[:5],
            sep="\n  ",
        )
    print(score_geneval(int(scene_count)).to_markdown())


if __name__ == "__main__":
    main(*sys.argv[1:])
