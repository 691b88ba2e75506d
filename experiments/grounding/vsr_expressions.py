"""python experiments/grounding/vsr_expressions.py DATA OUTPUT_DIRECTORY

Converts Visual Spatial Reasoning's statements to referring expressions. A statement that people
judged true of one image is paired with one of the same relation that they judged false of another.
The false image's trajector is moved into the true image, keeping its position relative to the
landmark, and becomes the distractor.

Writes vsr_train.jsonl, vsr_test.jsonl and vsr_instances.json. Test pairs have identical captions.
Training pairs use no image of VSR's test split or of refcoco/excluded_images.txt.
"""

import collections
import json
import random
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from situated_jax import coco
from situated_jax.io.outputs import write_output


class Statement(NamedTuple):
    caption: str
    relation: str
    is_true: bool
    image_id: int
    image_size: tuple[float, float]
    names: tuple[str, str]  # of the trajector and the landmark
    boxes: np.ndarray  # of the same, as x, y, width and height


def read_statements(path: Path, instances: dict[str, Any]) -> Iterator[Statement]:
    names = {category["id"]: category["name"] for category in instances["categories"]}
    sizes = {image["id"]: (image["width"], image["height"]) for image in instances["images"]}
    boxes = {
        (entry["image_id"], names[entry["category_id"]]): entry["bbox"]
        for entry in reversed(instances["annotations"])
    }
    name_pattern = "|".join(sorted(names.values(), key=len, reverse=True))
    for row in map(json.loads, path.read_text(encoding="utf-8").splitlines()):
        caption, image_id = row["caption"], int(Path(row["image"]).stem)
        pair = tuple(re.findall(rf"the ({name_pattern})\b", " ".join(coco.tokenise(caption))))
        if len(pair) == 2 and all((image_id, name) in boxes for name in pair):
            pair_boxes = np.array([boxes[image_id, name] for name in pair])
            yield Statement(
                caption, row["relation"], row["label"], image_id, sizes[image_id], pair, pair_boxes
            )


def pair_identical_captions(statements: Sequence[Statement]) -> Iterator[Sequence[Statement]]:
    by_caption = collections.defaultdict(dict)
    for statement in statements:
        by_caption[statement.caption][statement.is_true] = statement
    yield from ((pair[True], pair[False]) for pair in by_caption.values() if len(pair) == 2)


def pair_similar_captions(statements: Sequence[Statement]) -> Iterator[Sequence[Statement]]:
    """Pairs each statement with an opposite one of its relation that shares the most nouns."""
    rng, by_relation = random.Random(0), collections.defaultdict(list)
    for statement in statements:
        by_relation[statement.relation, statement.is_true].append(statement)
    for statement in statements:
        trajector, landmark = statement.names
        if opposites := by_relation[statement.relation, not statement.is_true]:
            similarities = [
                2 * (other.names[0] == trajector) + (other.names[1] == landmark) + rng.random()
                for other in opposites
            ]
            opposite = opposites[np.argmax(similarities)]
            yield (statement, opposite) if statement.is_true else (opposite, statement)


def merge_pair(true: Statement, false: Statement) -> tuple[np.ndarray, np.ndarray]:
    """Returns the distractor, target and landmark, and the size of an image that holds them."""
    (target, landmark), (distractor, false_landmark) = true.boxes, false.boxes
    scale = landmark[2:] / false_landmark[2:]
    corner = landmark[:2] + (distractor[:2] - false_landmark[:2]) * scale
    boxes = np.array([[*corner, *(distractor[2:] * scale)], target, landmark])
    origin = np.minimum(0, boxes[:, :2].min(axis=0))
    size = np.maximum(true.image_size, (boxes[:, :2] + boxes[:, 2:]).max(axis=0)) - origin
    return boxes - [*origin, 0, 0], size


def main(data_directory: str, output_directory: str) -> None:
    vsr_directory = Path(data_directory, "layout/vsr")
    instances = json.loads((vsr_directory / "instances_vsr.json").read_text(encoding="utf-8"))
    train, test = (
        list(read_statements(vsr_directory / f"{split}.jsonl", instances))
        for split in ("train", "test")
    )
    excluded_ids = set(np.loadtxt(Path(data_directory, "refcoco/excluded_images.txt"), int))
    excluded_ids |= {statement.image_id for statement in test}
    train = [statement for statement in train if statement.image_id not in excluded_ids]
    pairs_by_split = {"train": pair_similar_captions(train), "test": pair_identical_captions(test)}
    images, annotations = [], []
    Path(output_directory).mkdir(parents=True, exist_ok=True)
    for split, pairs in pairs_by_split.items():
        rows = {}
        for true, false in pairs:
            image_id = f"vsr {split} {true.image_id} {false.image_id} {true.caption}"
            if image_id in rows:
                continue
            boxes, (width, height) = merge_pair(true, false)
            images.append({"id": image_id, "width": width, "height": height})
            annotations += [
                {"image_id": image_id, "category": name, "bbox": box}
                for name, box in zip((true.names[0], *true.names), boxes.tolist(), strict=True)
            ]
            row = {"image_id": image_id, "sentence": true.caption, "bbox": boxes[1].tolist()}
            rows[image_id] = json.dumps(row | {"source": f"vsr_{split}"}) + "\n"
        write_output(Path(output_directory, f"vsr_{split}.jsonl"), "".join(rows.values()))
        print(f"{split}: {len(rows):,} expressions")
    merged = json.dumps({"images": images, "annotations": annotations})
    write_output(Path(output_directory, "vsr_instances.json"), merged)


if __name__ == "__main__":
    main(*sys.argv[1:])
