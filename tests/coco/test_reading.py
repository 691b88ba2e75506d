import contextlib
import gzip
import hashlib
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from situated_jax import InputError, coco, view
from situated_jax.coco import source, splits
from situated_jax.view.data import OFFICIAL_IDS, read_corpus

from references import loopback, toy_coco


def read_arrays(directory):
    corpus = read_corpus(view.Config(coco=directory, test_split="train2017"))
    subsets = corpus.train, corpus.validation, corpus.test
    return corpus.vocabulary, corpus.slots, [np.hstack(subset).tolist() for subset in subsets]


@pytest.fixture
def clean(tmp_path):
    return toy_coco.write_both_splits(tmp_path / "clean")


def convert_numbers_to_strings(captions, instances):
    for image in instances["images"][::2]:
        image |= {name: str(value) for name, value in image.items()}
    for box in instances["annotations"][::3]:
        box |= {name: str(box[name]) for name in ("image_id", "category_id", "iscrowd")}
        box["bbox"] = [str(number) for number in box["bbox"]]
    captions["annotations"][0]["image_id"] = "1"


def convert_ids_to_floats(captions, instances):
    for entry in captions["annotations"] + instances["annotations"]:
        entry["image_id"] = float(entry["image_id"])
    for entry in instances["annotations"]:
        entry["category_id"] = float(entry["category_id"])
    for image in instances["images"]:
        image["id"] = f"{image['id']}.0"


def drop_and_repeat_ids(captions, instances):
    for entry in instances["annotations"]:
        entry["id"] = 1
        del entry["iscrowd"]
    for entry in captions["annotations"]:
        del entry["id"]


def renumber_categories(captions, instances):
    for entry in instances["annotations"]:
        entry["category_id"] = (entry["category_id"] - 1) * 500
    for entry in instances["categories"]:
        entry["id"] = (entry["id"] - 1) * 500
    instances["categories"].insert(0, {"id": 7, "name": "root"})
    captions["categories"] = []


def add_skipped_entries(captions, instances):
    instances["images"] += [{"id": value, "width": 9, "height": 9} for value in (900, 901)]
    crowd = {"image_id": 1, "category_id": 3, "bbox": [0, 0, 100, 100], "iscrowd": True}
    instances["annotations"] += [crowd, crowd | {"image_id": 901, "iscrowd": 0}]
    captions["annotations"] += [
        {"image_id": 900, "caption": "no box"},
        {"image_id": 1, "caption": "!"},
    ]


def reverse_entries(captions, instances):
    for entries in (captions["annotations"], *instances.values()):
        entries.reverse()


@pytest.mark.parametrize(
    "change",
    [
        convert_numbers_to_strings,
        convert_ids_to_floats,
        drop_and_repeat_ids,
        renumber_categories,
        add_skipped_entries,
        reverse_entries,
    ],
)
def test_file_variants_equal_clean_file(clean, tmp_path, change):
    documents = toy_coco.documents()
    change(*documents)
    toy_coco.write(tmp_path / "real" / "annotations", "train2017", *documents, encoding="utf-8-sig")
    assert read_arrays(tmp_path / "real") == read_arrays(clean)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "cp1252"])
def test_encodings_equal_utf8(clean, tmp_path, encoding):
    toy_coco.write(tmp_path / "saved", "train2017", *toy_coco.documents(), encoding=encoding)
    assert read_arrays(tmp_path / "saved") == read_arrays(clean)


@pytest.mark.parametrize("ending", [".gz", ""])
def test_gzipped_files_equal_plain_ones(clean, tmp_path, monkeypatch, ending):
    packed = tmp_path / "packed"
    packed.mkdir()
    for path in clean.iterdir():
        (packed / f"{path.name}{ending}").write_bytes(gzip.compress(path.read_bytes()))
    archive = shutil.make_archive(tmp_path / "coco", "zip", packed)
    assert read_arrays(packed) == read_arrays(archive) == read_arrays(clean)
    assert coco.compute_checksum(packed, ["val2017"]) == coco.compute_checksum(clean, ["val2017"])

    path = packed / f"instances_val2017.json{ending}"
    path.write_bytes(path.read_bytes()[:-50])
    with pytest.raises(InputError, match=r"instances_val2017.*gzip file is damaged or truncated"):
        coco.read_instances(packed, "val2017")
    path.write_bytes(gzip.compress(b" " * 10**5))
    monkeypatch.setattr(source, "LIMIT_BYTES", 10**4)
    with pytest.raises(InputError, match="larger than the limit"):
        coco.read_instances(packed, "val2017")


@pytest.mark.parametrize(
    ("convert", "cause"),
    [
        (lambda x, y, w, h: [x / 100, y / 100, w / 100, h / 100], "96 box.* from 0 to 1"),
        (lambda x, y, w, h: [x, y, x + w, y + h], "only as corners"),
        (lambda x, y, w, h: [x + w / 2, y + h / 2, w, h], "only if x and y are their centre"),
        (lambda x, y, w, h: [x, y, -w, -h], "96 box.* negative width or height"),
        (lambda x, y, w, h: [x, y + h, w, -h] if y == 5 else [x, y, w, h], "16 box.* negative"),
        (lambda x, y, w, h: [2 * x, 2 * y, 2 * w, 2 * h], "are the images' sizes right"),
    ],
)
def test_other_box_formats_are_rejected(tmp_path, convert, cause):
    captions, instances = toy_coco.documents()
    for entry in instances["annotations"]:
        entry["bbox"] = convert(*entry["bbox"])
    toy_coco.write(tmp_path, "a", captions, instances)
    with pytest.raises(InputError, match=rf"instances_a.json: annotations\[\d+\]: .*{cause}"):
        coco.read_instances(tmp_path, "a")


@pytest.mark.parametrize(
    ("box", "count", "expects_warning"),
    [
        ([10, 10, 80, 80], 96, False),  # these would fit as corners, too
        ([-1, 0, 102, 101], 96, False),
        ([0, 0, 1, 1], 1, False),
        ([0, 0, 0, 0], 10, False),
        ([70, -10, 50, 50], 10, True),  # an object that the picture cuts off
    ],
)
def test_unusual_valid_boxes_are_read(tmp_path, caplog, box, count, expects_warning):
    captions, instances = toy_coco.documents()
    for entry in instances["annotations"][:count]:
        entry["bbox"] = box
    toy_coco.write(tmp_path, "a", captions, instances)
    assert coco.read_instances(tmp_path, "a").images[1].boxes[0] == coco.Box(1, *box)
    assert ("boxes exceed" in caplog.text) == expects_warning


def test_percent_boxes_are_rejected(tmp_path):
    captions, instances = toy_coco.documents()
    for image in instances["images"]:
        image |= {"width": 640, "height": 480}
    toy_coco.write(tmp_path, "a", captions, instances)
    with pytest.raises(InputError, match="in percent"):
        coco.read_instances(tmp_path, "a")


def test_tilde_is_expanded(clean, monkeypatch):
    monkeypatch.setenv("HOME", str(clean.parent))
    assert read_arrays("~/clean") == read_arrays(clean)


@pytest.mark.parametrize(
    "call",
    [
        lambda directory: coco.read_instances(5, "val2017"),
        lambda directory: coco.read_captions(directory, None),
        lambda directory: coco.compute_checksum(directory, None),
        lambda directory: coco.tokenise(None),
    ],
)
def test_invalid_argument_raises_input_error(clean, call):
    with pytest.raises(InputError, match="expected"):
        call(clean)


def test_zip_equals_directory(clean, tmp_path):
    archive = shutil.make_archive(tmp_path / "coco", "zip", tmp_path, "clean")
    assert read_arrays(archive) == read_arrays(clean)
    assert coco.compute_checksum(archive, ["val2017"]) == coco.compute_checksum(clean, ["val2017"])
    Path(archive).write_bytes(Path(archive).read_bytes()[:-100])
    with pytest.raises(InputError, match="neither a directory nor an intact zip"):
        read_arrays(archive)


def test_official_categories_keep_their_91_slots(tmp_path):
    captions, instances = toy_coco.documents()
    instances["categories"] += [{"id": n, "name": f"n{n}"} for n in sorted(OFFICIAL_IDS)[4:-1]]
    instances["categories"].append({"id": 90, "name": "toothbrush"})
    toy_coco.write(tmp_path, "train2017", captions, instances)
    slots = read_arrays(tmp_path)[1]
    assert (len(slots), slots[0], slots[1], slots[12], slots[90]) == (
        91,
        None,
        "cat",
        None,
        "toothbrush",
    )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"width": 100', '"width": -1', r"images\[0\]: image 1 has the size -1"),
        ('"width": 100', '"width": null', r"images\[0\].width"),
        ('"width": 100,', "", "missing required field `width`"),
        ("[40, 40, 20, 20]", "[40, 40, 20]", r"annotations\[0\].bbox.*four finite numbers"),
        ("[40, 40, 20, 20]", '[40, 40, 20, "inf"]', "four finite numbers"),
        ("[40, 40, 20, 20]", "[40, 40, 20, NaN]", "must be finite"),
        ('"category_id": 1', '"category_id": 99', "category 99 is not among"),
        ('"image_id": 1,', '"image_id": 999,', "image 999 is not among"),
        ('"id": 2, "name"', '"id": 1, "name"', "id 1 is also 'cat'"),
        ('"café"}]}', '"caf', "truncated"),
    ],
)
def test_error_names_its_location(clean, old, new, message):
    path = clean / "instances_val2017.json"
    path.write_bytes(path.read_bytes().replace(old.encode(), new.encode(), 1))
    with pytest.raises(InputError, match=f"instances_val2017.json: .*{message}"):
        coco.read_instances(clean, "val2017")


def test_incorrect_file_type_is_diagnosed(tmp_path):
    captions, instances = toy_coco.documents()
    toy_coco.write(tmp_path, "swapped", instances, captions)
    toy_coco.write(tmp_path, "results", captions["annotations"], instances["annotations"])
    for read in (coco.read_captions, coco.read_instances):
        for split, message in (
            ("swapped", "swapped[?]"),
            ("results", "detection results"),
            ("x", "holds no"),
        ):
            with pytest.raises(InputError, match=message):
                read(tmp_path, split)


def test_oversized_file_is_rejected(clean):
    with (clean / "instances_val2017.json").open("r+b") as file:
        file.truncate(source.LIMIT_BYTES + 1)
    with pytest.raises(InputError, match="larger than the limit"):
        coco.read_instances(clean, "val2017")


@given(st.integers(0, 16_000), st.integers(0, 30), st.binary(max_size=3))
def test_damaged_file_never_crashes(tmp_path_factory, start, length, noise):
    directory = toy_coco.write_both_splits(tmp_path_factory.getbasetemp() / "damaged")
    path = directory / "instances_val2017.json"
    content = path.read_bytes()
    path.write_bytes(content[:start] + noise + content[start + length :])
    with contextlib.suppress(InputError):
        assert {row["relation"] for row in view.targets(directory)} <= {
            "alone",
            "below",
            "beside",
            None,
        }


@pytest.fixture
def official(clean, tmp_path, monkeypatch):
    """Serves a stand-in for the official zip on loopback, and lists the requests for it."""
    archive = Path(shutil.make_archive(tmp_path / "official", "zip", tmp_path, "clean"))
    checksum = hashlib.md5(archive.read_bytes()).hexdigest()
    with loopback.serve_directory(tmp_path, monkeypatch) as (url, requests):
        monkeypatch.setattr(source, "OFFICIAL_URL", f"{url}/official.zip")
        monkeypatch.setattr(source, "OFFICIAL_CHECKSUM", f"md5:{checksum}")
        yield requests
    source._official.cache_clear()


def test_official_download_is_cached(official, clean):
    for _ in range(2):
        source._official.cache_clear()  # as a new process would start
        assert list(view.targets()) == list(view.targets(clean))
    assert official == ["/official.zip"]


def test_bad_download_is_discarded(official, tmp_path):
    (tmp_path / "official.zip").write_bytes(b"something else")
    with pytest.raises(InputError, match="wrong checksum"):
        list(view.targets())
    (tmp_path / "official.zip").unlink()
    with pytest.raises(InputError, match="download failed"):
        list(view.targets())
    assert not list((tmp_path / "cache").iterdir())


def test_vocabulary_orders_by_frequency_and_pads_front():
    sentences = [coco.tokenise(text) for text in ("A cat's CAFE\u0301.", "a dog, a cat", "")]
    vocabulary = coco.Vocabulary.from_sentences(sentences, size=5)
    assert vocabulary.words[2:] == ("a", "cat", "café")
    assert vocabulary.encode(sentences, 5).tolist() == [[0, 2, 3, 1, 4], [0, 2, 1, 2, 3], [0] * 5]
    assert vocabulary.encode(sentences, 2).tolist() == [[2, 3], [2, 1], [0, 0]]


def test_single_split_holds_out_test_images(tmp_path):
    toy_coco.write(tmp_path, "default", *toy_coco.documents())
    with pytest.raises(InputError, match=r"its splits are default.*none holds some images out"):
        splits.read_splits(tmp_path, "train2017", "val2017")
    with pytest.raises(InputError, match="name the directory"):
        splits.read_splits(tmp_path / "captions_default.json", "default", "none")
    train, test = (
        {caption.image_id for caption in split.captions}
        for split in splits.read_splits(tmp_path, "default", "none")
    )
    assert (len(train), len(test), train & test) == (43, 5, set())
