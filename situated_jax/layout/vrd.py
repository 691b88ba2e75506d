"""The reader of 2.5VRD: pairs of Open Images boxes with depth and occlusion labels."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from situated_jax.errors import InputError
from situated_jax.io.paths import as_path
from situated_jax.layout.examples import Example
from situated_jax.layout.nouns import normalize_category
from situated_jax.layout.pairs import Triplet

CLASSES_FILE = "class-descriptions-boxable"
# The values of `distance` and `occlusion`. 0 is "unsure" for distance, and "neither" for occlusion.
FIRST, SECOND, BOTH, NO_MAJORITY = 1, 2, 3, -1


class RatedPair(NamedTuple):
    """Two boxes of one image, with the raters' majority labels."""

    nouns: tuple[str, str]
    boxes: Float[np.ndarray, "2 4"]
    distance: int  # which is closer to the camera; BOTH is the same depth
    occlusion: int  # which hides the other


def list_files(directory: str, splits: Sequence[str]) -> list[Path]:
    """Locates the files of some splits.

    Args:
      directory: It has the CSV files of 2.5VRD, which may be gzipped, and Open Images' class names.
      splits: The ends of the files' names, such as "train" in within_image_vrd_train.csv.

    Returns:
      The class names' file, and then each split's objects and relations.
    """
    stems = (f"within_image_{table}_{split}" for split in splits for table in ("objects", "vrd"))
    files = []
    for stem in (CLASSES_FILE, *stems):
        paths = [as_path(directory) / f"{stem}{suffix}" for suffix in (".csv", ".csv.gz")]
        if not any(path.is_file() for path in paths):
            raise InputError(
                f"--vrd={directory}: has no {stem}.csv; see --vrd_train and --vrd_test"
            )
        files.append(next(path for path in paths if path.is_file()))
    return files


def read_pairs(directory: str, splits: Sequence[str]) -> list[RatedPair]:
    """Reads the within-image pairs.

    Args:
      directory: As for `list_files`.
      splits: Likewise.

    Returns:
      The pairs of all the splits.
    """
    import pandas as pd

    classes_path, *paths = list_files(directory, splits)
    pairs: list[RatedPair] = []
    try:
        classes = pd.read_csv(classes_path, header=None, index_col=0)[1].map(normalize_category)
        for objects_path, relations_path in zip(paths[::2], paths[1::2], strict=True):
            objects = pd.read_csv(
                objects_path, dtype={"image_id": str}, index_col=["image_id", "object_id"]
            )
            relations = pd.read_csv(relations_path, dtype={"image_id_1": str, "image_id_2": str})
            first, second = (
                objects.loc[
                    pd.MultiIndex.from_frame(relations[[f"image_id_{n}", f"object_id_{n}"]])
                ]
                for n in (1, 2)
            )
            nouns = zip(classes[first["entity"]], classes[second["entity"]], strict=True)
            boxes = np.stack(
                [
                    table[["xmin", "ymin", "xmax", "ymax"]].to_numpy(float)
                    for table in (first, second)
                ],
                axis=1,
            )
            boxes[..., 2:] -= boxes[..., :2]
            pairs += map(
                RatedPair, nouns, boxes, relations["distance"], relations["occlusion"], strict=True
            )
    except (KeyError, ValueError, OSError, EOFError) as error:
        raise InputError(
            f"--vrd={directory}: not in the format of 2.5VRD: {error!s:.100}"
        ) from None
    return pairs


def iter_depth_examples(pairs: Sequence[RatedPair]) -> Iterator[Example]:
    """Converts depth labels to examples of "in front of".

    Args:
      pairs: The rated pairs.

    Yields:
      A true and a false example for each pair at different depths.
    """
    for pair in pairs:
        if pair.distance in (FIRST, SECOND):
            labels = pair.distance == FIRST, pair.distance == SECOND
            yield from _make_both_orders("in front of", pair, *labels)


def iter_tie_examples(pairs: Sequence[RatedPair]) -> Iterator[Example]:
    """Converts pairs at the same depth to examples of "in front of".

    Args:
      pairs: The rated pairs.

    Yields:
      Two false examples for each such pair, one for each order.
    """
    for pair in pairs:
        if pair.distance == BOTH:
            yield from _make_both_orders("in front of", pair, False, False)


def iter_occlusion_examples(pairs: Sequence[RatedPair]) -> Iterator[Example]:
    """Converts occlusion labels to examples of "hiding".

    Args:
      pairs: The rated pairs.

    Yields:
      Two examples for each pair with a majority label, one for each order.
    """
    for pair in pairs:
        if pair.occlusion != NO_MAJORITY:
            labels = pair.occlusion in (FIRST, BOTH), pair.occlusion in (SECOND, BOTH)
            yield from _make_both_orders("hiding", pair, *labels)


def _make_both_orders(
    predicate: str, pair: RatedPair, label: bool, reverse_label: bool
) -> Iterator[Example]:
    yield Example(Triplet(predicate, *pair.nouns), pair.boxes, label)
    yield Example(Triplet(predicate, *pair.nouns[::-1]), pair.boxes[::-1], reverse_label)
