"""A condition's training examples and test sets, with no image in both."""

import collections
import itertools
import logging
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from situated_jax import coco
from situated_jax.coco import detection_formats, detections
from situated_jax.coco.detections import Scene
from situated_jax.coco.splits import TEST_FRACTION
from situated_jax.errors import InputError
from situated_jax.io import documents
from situated_jax.io.checksums import combine_checksums, compute_checksum
from situated_jax.io.join import normalize_key
from situated_jax.io.paths import NO_FILE, as_path, split_paths
from situated_jax.layout import statements, vrd
from situated_jax.layout.checking import StatementParser
from situated_jax.layout.config import MIN_SCORE, Config
from situated_jax.layout.examples import Example, extract_examples
from situated_jax.layout.logic import Interpretation, UnanswerableError
from situated_jax.layout.nouns import NounMatcher
from situated_jax.layout.semantics import iter_interpretations
from situated_jax.layout.vrd import RatedPair

log = logging.getLogger(__name__)

FILE_SETTINGS = ("statements", "instances", "test", "exclude")
DATA_SETTINGS = (
    *FILE_SETTINGS,
    "coco",
    "train_split",
    "test_split",
    "vrd",
    "vrd_train",
    "vrd_test",
)
MIN_CAPTION_COUNT = 100
MAX_BASELINE_OFFSET = 0.1  # boxes whose bottom edges are this close are at a similar depth


class LabelledStatement(NamedTuple):
    sentence: str
    scene: Scene | None
    label: bool
    reading: Interpretation | None  # None if the statement cannot be checked

    def extract_examples(self) -> list[Example]:
        """Returns the pairs of boxes whose relation the statement determines."""
        if self.scene is None or self.reading is None:
            return []
        return extract_examples(self.reading, self.scene, self.label)


class SizeRatio(NamedTuple):
    """The log area of one box minus that of another in the same image."""

    nouns: tuple[str, str]
    log_ratio: float


class Corpus(NamedTuple):
    statements: list[Example]
    captions: list[Example]
    rated_pairs: list[RatedPair]
    size_ratios: list[SizeRatio]
    test: list[LabelledStatement]
    test_captions: list[Example]
    test_rated_pairs: list[RatedPair]
    counts: dict[str, int]


def compute_checksums(config: Config) -> dict[str, str]:
    """Hashes the input files.

    Args:
      config: The condition.

    Returns:
      A checksum for each setting that names files.
    """
    if not (config.statements and config.instances):
        raise InputError("give both --statements and --instances")
    checksums = {name: _hash_files(_list_files(config, name)) for name in FILE_SETTINGS}
    splits = [config.train_split, config.test_split]
    checksums["coco"] = (
        NO_FILE if config.coco == NO_FILE else coco.compute_checksum(config.coco, splits)
    )
    if config.vrd != NO_FILE:
        train_splits, test_splits = _get_vrd_splits(config)
        checksums["vrd"] = _hash_files(vrd.list_files(config.vrd, train_splits + test_splits))
    return checksums


def read_corpus(config: Config) -> Corpus:
    """Reads the input files. No caption of an image that has a statement is trained on.

    Args:
      config: The condition.

    Returns:
      The training examples, before augmentation, and the test sets.
    """
    scenes = detections.read_scenes(str(config.instances), MIN_SCORE)
    labelled = _read_statements(str(config.statements), scenes)
    if config.test is None:
        held_out = _sample_test_images(labelled)
        test = [row for row in labelled if _get_image_key(row.scene) in held_out]
    else:
        test = [] if config.test == NO_FILE else _read_statements(config.test, scenes)
    excluded = {_get_image_key(row.scene) for row in test} | _read_excluded(config.exclude, scenes)
    retained = [row for row in labelled if _get_image_key(row.scene) not in excluded]
    examples_by_row = [row.extract_examples() for row in retained]
    counts = {
        "statements": len(labelled),
        "statements excluded by image": len(labelled) - len(retained),
        "statements without a relation between two single boxes": examples_by_row.count([]),
    }
    log.info("%s.", "; ".join(f"{count:,} {name}" for name, count in counts.items()))
    examples = list(itertools.chain.from_iterable(examples_by_row))
    if len({example.label for example in examples}) < 2:
        raise InputError(
            f"{config.statements}: training needs both true and false statements that relate two "
            "categories with one box each, in images that are not held out"
        )

    excluded |= {_get_image_key(row.scene) for row in labelled}
    captions, caption_scenes = _read_captions(config.coco, config.train_split, excluded)
    captions = _drop_rare_predicates(captions, examples)
    training_images = {_get_image_key(row.scene) for row in retained}
    test_captions, _ = _read_captions(config.coco, config.test_split, training_images)
    rated_pairs, test_rated_pairs = (
        vrd.read_pairs(config.vrd, splits) if config.vrd != NO_FILE else []
        for splits in _get_vrd_splits(config)
    )
    statement_scenes = {id(row.scene): row.scene for row in retained if row.scene}
    size_ratios = list(
        _iter_size_ratios([*statement_scenes.values(), *caption_scenes], rated_pairs)
    )
    counts |= {"pairs from captions": len(captions), "pairs from 2.5VRD": len(rated_pairs)}
    return Corpus(
        examples, captions, rated_pairs, size_ratios, test, test_captions, test_rated_pairs, counts
    )


def _get_vrd_splits(config: Config) -> tuple[list[str], list[str]]:
    train_splits = [split.strip() for split in config.vrd_train.split(",")]
    if config.vrd_test in train_splits:
        raise InputError(f"--vrd_test={config.vrd_test} is also in --vrd_train")
    return train_splits, [] if config.vrd_test == NO_FILE else [config.vrd_test]


def _list_files(config: Config, setting_name: str) -> list[Path]:
    value = getattr(config, setting_name) or NO_FILE
    files: list[Path] = []
    for path in map(as_path, [] if value == NO_FILE else split_paths(value)):
        if not path.exists():
            raise InputError(f"{path}: no such file")
        if setting_name == "instances":
            files += detection_formats.list_source_files(path)
        else:
            files += map(as_path, documents.iter_files([path], documents.FILE_TYPES))
    return files


def _hash_files(files: Sequence[Path]) -> str:
    return combine_checksums(map(compute_checksum, files)) if files else NO_FILE


def _get_image_key(scene: Scene | None) -> str | None:
    if scene is None:
        return None
    return normalize_key(scene.file_name if scene.image_id is None else scene.image_id)


def _read_statements(paths: str, scenes: Sequence[Scene]) -> list[LabelledStatement]:
    records = statements.read_records(split_paths(paths))
    labels = statements.get_labels(records)
    matches = detections.match_scenes(statements.get_image_keys(records), scenes)
    parser = StatementParser()

    def parse_record(sentence: str, scene: Scene | None) -> Interpretation | None:
        try:
            return parser.parse_statement(sentence, scene.categories)[0] if scene else None
        except UnanswerableError:
            return None

    return [
        LabelledStatement(record.text, scene, label, parse_record(record.text, scene))
        for record, scene, label in zip(records, matches, labels, strict=True)
    ]


def _sample_test_images(labelled: Sequence[LabelledStatement]) -> set[str | None]:
    images = sorted({_get_image_key(row.scene) for row in labelled}, key=str)
    order = np.random.default_rng(0).permutation(len(images))
    return {images[index] for index in order[: max(1, round(TEST_FRACTION * len(images)))]}


def _read_excluded(paths: str, scenes: Sequence[Scene]) -> set[str | None]:
    """Returns the images' keys. An id that --instances lacks may still be one of --coco."""
    if paths == NO_FILE:
        return set()
    keys = statements.get_image_keys(statements.read_records(split_paths(paths)))
    matches = detections.match_scenes(keys, scenes, "excluded statements", max_unmatched_fraction=1)
    stems = (Path(key.file_name).stem for key in keys if key.file_name)
    image_ids = (key.image_id for key in keys)
    return {*map(_get_image_key, matches), *map(normalize_key, (*stems, *image_ids))}


def _read_captions(
    path: str, split: str, excluded: Collection[str | None]
) -> tuple[list[Example], list[Scene]]:
    """Returns the relations that captions state, taken as true, and the retained images."""
    if NO_FILE in (path, split):
        return [], []
    images, categories = coco.read_instances(path, split)
    scenes = {
        image_id: Scene(
            image_id,
            image.file_name,
            (image.width, image.height),
            True,
            tuple(categories[box.category] for box in image.boxes),
            np.array([box[1:] for box in image.boxes], float).reshape(-1, 4),
        )
        for image_id, image in images.items()
        if normalize_key(image_id) not in excluded
    }
    matcher = NounMatcher(categories.values())
    examples = []
    for image_id, caption in sorted(coco.read_captions(path, split), key=str):
        # The first test skips the parser for the many captions that cannot give a pair.
        if image_id in scenes and len(list(matcher.find_nouns(coco.tokenise(caption)))) >= 2:
            try:
                reading = next(iter_interpretations(caption, matcher, skip_scenery=True))
            except UnanswerableError:
                continue
            examples += extract_examples(reading, scenes[image_id], True)
    log.info("%s: %d pairs from the captions of %d images.", split, len(examples), len(scenes))
    return [example for example in examples if example.label], list(scenes.values())


def _drop_rare_predicates(
    captions: Sequence[Example], labelled: Sequence[Example]
) -> list[Example]:
    """Drops predicates that only a few captions use, as the model would answer them at chance."""
    counts = collections.Counter(example.triplet.predicate for example in captions)
    retained = {predicate for predicate, count in counts.items() if count >= MIN_CAPTION_COUNT}
    retained |= {example.triplet.predicate for example in labelled}
    return [example for example in captions if example.triplet.predicate in retained]


def _iter_size_ratios(
    scenes: Iterable[Scene], rated_pairs: Iterable[RatedPair]
) -> Iterator[SizeRatio]:
    """Compares each scene's largest box of each category with the others at a similar depth."""
    for scene in scenes:
        boxes = scene.normalized_boxes.tolist()
        by_area = sorted(
            zip(scene.names, boxes, strict=True), key=lambda item: item[1][2] * item[1][3]
        )
        for (name, box), (other_name, other_box) in itertools.combinations(
            dict(by_area).items(), 2
        ):
            if abs(box[1] + box[3] - other_box[1] - other_box[3]) < MAX_BASELINE_OFFSET:
                yield SizeRatio((name, other_name), _compute_log_ratio(box, other_box))
    for pair in rated_pairs:
        yield SizeRatio(pair.nouns, _compute_log_ratio(*pair.boxes))


def _compute_log_ratio(box: Sequence[float], other_box: Sequence[float]) -> float:
    return float(np.log((box[2] * box[3] + 1e-5) / (other_box[2] * other_box[3] + 1e-5)))
