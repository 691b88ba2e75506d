"""Detectors' formats, class ids, and the join of statements to images."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from situated_jax import InputError
from situated_jax.coco.detections import ImageKey, match_scenes, read_scenes

BOX = [40, 100, 60, 50]
CORNERS = {"xmin": 40, "ymin": 100, "xmax": 100, "ymax": 150}
DETECTION = {"score": 0.9, "label": "cat", "box": CORNERS}
VOC = (
    "<annotation><size><width>200</width><height>250</height></size><object><name>cat</name>"
    "<bndbox><xmin>40</xmin><ymin>100</ymin><xmax>100</xmax><ymax>150</ymax></bndbox>"
    "<part><name>head</name></part></object></annotation>"
)
SPARSE_CLASSES = {
    "categories": [{"id": i, "name": n} for i, n in ((1, "ant"), (3, "bee"), (4, "cat"))]
}


@pytest.fixture(autouse=True)
def change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_files(files):
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(content if isinstance(content, str) else json.dumps(content))
    return Path(next(iter(files))).parts[0]


def read_files(files, **options):
    return read_scenes(write_files(files), 0.3, **options)


def make_coco(file_names, image_ids=None):
    image_ids = image_ids or range(1, len(file_names) + 1)
    return {
        "images": [
            {"id": image_id, "file_name": name, "width": 200, "height": 250}
            for image_id, name in zip(image_ids, file_names, strict=True)
        ],
        "categories": [{"id": 1, "name": "cat"}],
        "annotations": [],
    }


@pytest.mark.parametrize(
    "files",
    [
        {"transformers.json": [DETECTION | {"image_id": "a.jpg"}]},
        {"by_image.json": {"a.jpg": [DETECTION], "b.jpg": []}},
        {
            "nested.jsonl": {
                "image": "a.jpg",
                "width": 200,
                "height": 250,
                "detections": [DETECTION],
            }
        },
        {
            "ultralytics/a.json": [
                {"name": "cat", "class": 15, "box": {"x1": 40, "y1": 100, "x2": 100, "y2": 150}}
            ]
        },
        {
            "supervision.csv": "x_min,y_min,x_max,y_max,class_id,tracker_id,class_name,image_id\n"
            "40,100,100,150,15,,cat,a.jpg"
        },
        {
            "tensorflow.csv": "filename,width,height,class,xmin,ymin,xmax,ymax\n"
            "a.jpg,200,250,cat,40,100,100,150"
        },
        {"excel.csv": "Image;Category;X;Y;Width;Height;Score\na.jpg;cat;40,0;100;60;50;0,9"},
        {"pandas.csv": 'image_id,category,bbox\na.jpg,cat,"[40, 100, 60, 50]"'},
        {"voc/a.xml": VOC},
    ],
    ids=lambda files: next(iter(files)),
)
def test_formats_give_same_box(files):
    (scene,) = match_scenes([ImageKey(file_name="photos/a.jpg")], read_files(files))
    assert (scene.names, scene.boxes.tolist()) == (("cat",), [BOX])
    assert not scene.has_size or scene.size == (200, 250)


@pytest.mark.parametrize("names", ["names: [dog, cat]", "names:\n  0: dog\n  1: cat"])
def test_yolo_directory(names):
    labels = "1 0.35 0.5 0.3 0.2 0.9\n0 0.5 0.5 0.1 0.1 0.05\n"
    write_files(
        {"set/data.yaml": names, "set/labels/val/a.txt": labels, "set/labels/val/b.txt": ""}
    )
    for path in ("set", "set/labels/val"):
        keys = [ImageKey(file_name=f"images/val/{stem}.png") for stem in "ab"]
        first, empty = match_scenes(keys, read_scenes(path, 0.3))
        assert (first.names, empty.names, first.categories) == (("cat",), (), {"cat", "dog"})
        assert first.normalized_boxes[0] == pytest.approx([0.2, 0.4, 0.3, 0.2])


def test_yolo_needs_class_names():
    files = {"labels/a.txt": "15 0.5 0.5 0.2 0.2"}
    with pytest.raises(InputError, match="--categories=coco80"):
        read_files(files)
    assert read_files(files, categories="coco80")[0].names == ("cat",)


@pytest.mark.parametrize(
    ("listing", "class_id", "expected"),
    [
        ({"classes.json": SPARSE_CLASSES}, 3, {"listed": "bee", "from_1": "cat"}),
        ({"data.yaml": "names: [ant, bee, cat]"}, 1, {"from_0": "bee", "from_1": "ant"}),
    ],
)
def test_ambiguous_class_ids(listing, class_id, expected):
    categories = write_files(listing)
    detection = {"image_id": 1, "category_id": class_id, "bbox": BOX}
    with pytest.raises(InputError, match=r"ambiguous.*--class_ids=from_1"):
        read_files({"results.json": [detection]}, categories=categories)
    for numbering, name in expected.items():
        assert read_scenes("results.json", 0.3, categories, class_ids=numbering)[0].names == (name,)
    named = {"results.json": [detection | {"category_name": "cat"}]}
    assert read_files(named, categories=categories)[0].names == ("cat",)


def test_id_beyond_class_count_selects_listed_ids():
    results = [{"image_id": 1, "category_id": class_id, "bbox": BOX} for class_id in (3, 4)]
    categories = write_files({"classes.json": SPARSE_CLASSES})
    assert read_files({"results.json": results}, categories=categories)[0].names == ("bee", "cat")


@pytest.mark.parametrize("field", ["score", "confidence", "Conf"])
def test_low_scores_are_dropped(field):
    rows = [
        {"image_id": 1, "category": n, "bbox": BOX, field: s}
        for n, s in (("cat", 0.9), ("dog", 0.02))
    ]
    assert read_files({"results.json": rows})[0].names == ("cat",)
    assert read_scenes(pd.DataFrame(rows), 0.3)[0].names == ("cat",)


def test_unstated_box_format():
    rows = [{"image_id": 1, "category": "cat", "bbox": list(CORNERS.values())}] * 2
    with pytest.raises(InputError, match="--box_format"):
        read_files({"results.json": rows})
    assert read_scenes("results.json", 0.3, box_format="xyxy")[0].boxes.tolist() == [BOX] * 2
    centred = {"results.json": [{"image_id": 1, "label": "cat", "box": [70, 125, 60, 50]}]}
    with pytest.raises(InputError, match="--box_format"):
        read_files(centred)
    assert read_files(centred, box_format="cxcywh")[0].boxes.tolist() == [BOX]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.json": [DETECTION]}, "item 1: has no field 'image_id'"),
        ({"a.json": [DETECTION | {"image_id": 1, "score": 90}]}, "from 0 to 1"),
        ({"a.json": [{"image_id": 1, "label": "cat"}]}, "has no box"),
        (
            {"a.csv": "image,label,x1,y1,x2,y2\na,cat,5,5,1,1\nb,cat,x,1,2,2"},
            "line 2.*negative.*\n.*line 3",
        ),
        ({"yolo/a.txt": "0 40 100 60 50"}, "a.txt: line 1: expected 'class x_center"),
        ({"voc/a.xml": "<annotation>"}, "invalid XML"),
        (
            {
                "a.json": make_coco(["a"])
                | {"annotations": [{"image_id": 2, "category_id": 1, "bbox": BOX}]}
            },
            "match none|not among",
        ),
    ],
)
def test_invalid_files(files, message):
    with pytest.raises(InputError, match=message):
        read_files(files)


def test_same_base_name_in_different_directories():
    scenes = read_files({"coco.json": make_coco(["p1/0.png", "p2/0.png"])})
    keys = [ImageKey(file_name=name) for name in ("p2/0.png", "out\\p1\\0.png", "p3/0.png")]
    assert match_scenes(keys, scenes) == [scenes[1], scenes[0], None]
    with pytest.raises(InputError, match="ambiguous"):
        match_scenes([ImageKey(file_name="0.png")], scenes)
    with pytest.raises(InputError, match="conflict"):
        match_scenes([ImageKey(1, "p2/0.png")], scenes)


def test_file_name_wins_over_id_derived_from_it():
    categories = write_files({"labels.json": make_coco(["1.jpg", "2.jpg"], image_ids=[2, 1])})
    detection = {"image_id": 1, "file_name": "1.jpg", "category_id": 1, "bbox": BOX}
    scenes = read_files({"results.json": [detection]}, categories=categories)
    assert {scene.file_name: scene.names for scene in scenes} == {"1.jpg": ("cat",), "2.jpg": ()}
    assert match_scenes([ImageKey(file_name="1.jpg"), ImageKey(2)], scenes) == [scenes[0]] * 2


@pytest.mark.parametrize("seed", range(5))
def test_row_order_padding_and_extra_columns_change_nothing(seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"image_id": rng.integers(1, 6, 30), "category": "cat"})
    table[["x", "y", "width", "height"]] = rng.integers(1, 99, (30, 4))
    variant = table.sample(frac=1, random_state=seed).assign(note="a", trial=rng.permutation(30))
    variant["image_id"] = [f"{image_id:0{rng.integers(1, 5)}}" for image_id in variant["image_id"]]
    variant.to_csv("variant.csv", index=False)
    image_ids = table["image_id"].unique().tolist()
    keys = [ImageKey(f"{image_id:03}") for image_id in image_ids]
    for image_id, scene in zip(
        image_ids, match_scenes(keys, read_scenes("variant.csv", 0.3)), strict=True
    ):
        expected = table[table["image_id"] == image_id].iloc[:, 2:].to_numpy().tolist()
        assert sorted(scene.boxes.tolist()) == sorted(expected)
