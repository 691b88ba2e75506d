"""A small data set in the COCO format, whose captions say exactly what its boxes show."""

import itertools
import json

NAMES = ("cat", "table", "hot dog", "café")
CORNERS = {"on": (40, 5), "under": (40, 75), "near": (5, 40)}


def documents(repeats=1):
    """The contents of a captions file and an instances file."""
    images, boxes, captions = [], [], []
    scenes = list(itertools.product(range(len(NAMES)), range(len(NAMES)), CORNERS)) * repeats
    for image_id, (other, central, word) in enumerate(scenes, start=1):
        images.append({"id": image_id, "width": 100, "height": 100})
        for category, corner in ((central, (40, 40)), (other, CORNERS[word])):
            boxes.append(
                {"id": len(boxes), "image_id": image_id, "category_id": category + 1, "iscrowd": 0}
                | {"bbox": [*corner, 20, 20], "segmentation": [[1.5, 2, 3, 4]]}
            )
        for opening in ("A", "Here is a"):
            text = f"{opening} {NAMES[other]} {word} the {NAMES[central]}."
            captions.append({"id": len(captions), "image_id": image_id, "caption": text})
    categories = [
        {"id": category_id, "name": name} for category_id, name in enumerate(NAMES, start=1)
    ]
    return (
        {"images": [dict(image) for image in images], "annotations": captions},
        {"images": images, "annotations": boxes, "categories": categories},
    )


def write(directory, split, captions, instances, encoding="utf-8"):
    directory.mkdir(parents=True, exist_ok=True)
    for file_type, document in (("captions", captions), ("instances", instances)):
        text = json.dumps(document, ensure_ascii=False)
        (directory / f"{file_type}_{split}.json").write_text(text, encoding=encoding)


def write_both_splits(directory, repeats=1):
    write(directory, "train2017", *documents(repeats))
    write(directory, "val2017", *documents())
    return directory
