"""Training, calibration and test splits."""

import collections
import logging
import re
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from situated_jax.errors import InputError
from situated_jax.io.paths import NO_FILE
from situated_jax.sprl.annotations import Annotation
from situated_jax.sprl.config import FOLDS, Config
from situated_jax.sprl.corpora.reader import read_annotations
from situated_jax.sprl.preprocessing import markup

log = logging.getLogger(__name__)

CALIBRATION_PERIOD = 10  # every tenth document is held out
MIN_CALIBRATION_TRIPLETS = 500  # in the full corpus
# A longer "document" is a collection such as IAPR's one file, and is held out in blocks of lines.
MAX_DOCUMENT_LINES, BLOCK_LINES = 100, 10


class Annotated(Protocol):
    """A text with relations."""

    @property
    def text(self) -> str: ...

    @property
    def relations(self) -> Sequence[object]: ...


def read_corpora(config: Config) -> list[list[Annotation]]:
    """Returns the lines of `config.train` and those of `config.test`, without markup."""
    if config.test is None:
        log.info("Without --test, a fifth of the training lines is held out and scored.")
    test = None if config.test == NO_FILE else config.test
    corpora = (read_annotations(paths) if paths else [] for paths in (config.train, test))
    return [list(map(markup.strip_markup, lines)) for lines in corpora]


def split_train_test[T: Annotated](
    config: Config, train: Sequence[T], test: Sequence[T]
) -> tuple[list[T], list[T]]:
    """Applies a condition's fold and training fraction.

    Args:
      config: Gives `fold` and `train_fraction`.
      train: The lines of --train.
      test: The lines of --test.

    Returns:
      The training lines, and the test lines that do not occur in training.
    """
    if config.fold is not None:
        # A fold is contiguous, because adjacent lines describe the same scene in similar words.
        start, end = (len(train) * edge // FOLDS for edge in (config.fold, config.fold + 1))
        train, test = [*train[:start], *train[end:]], train[start:end]
        if not test:
            raise InputError(f"--train: without --test, at least {FOLDS} lines are needed")
    test = remove_training_lines(test, train)
    order = np.random.default_rng(0).permutation(len(train)).tolist()
    sampled = [train[index] for index in sorted(order[: round(len(train) * config.train_fraction)])]
    if not any(line.relations for line in sampled):
        raise InputError(
            "--train: no training line has a relation with an indicator and a trajector"
        )
    return sampled, test


def split_calibration(lines: Sequence[Annotation]) -> tuple[list[Annotation], list[Annotation]]:
    """Returns the training lines, and the held-out documents. A small corpus holds out none."""
    if sum(len(line.triplets) for line in lines) < MIN_CALIBRATION_TRIPLETS:
        return list(lines), []
    line_counts = collections.Counter(line.document for line in lines)
    group_indices: dict[tuple[str, int], int] = {}
    train: list[Annotation] = []
    held_out: list[Annotation] = []
    for index, line in enumerate(lines):
        block = index // BLOCK_LINES if line_counts[line.document] > MAX_DOCUMENT_LINES else 0
        group_index = group_indices.setdefault((line.document, block), len(group_indices))
        (train if (group_index + 1) % CALIBRATION_PERIOD else held_out).append(line)
    return train, _exclude_texts(held_out, train)


def normalize_text(text: str) -> str:
    """Returns a key that ignores case, spacing and punctuation."""
    return " ".join(re.findall(r"\w+", text.casefold()))


def _exclude_texts[T: Annotated](lines: Sequence[T], excluded: Sequence[T]) -> list[T]:
    excluded_keys = {normalize_text(line.text) for line in excluded}
    return [line for line in lines if normalize_text(line.text) not in excluded_keys]


def remove_training_lines[T: Annotated](test: Sequence[T], train: Sequence[T]) -> list[T]:
    """Returns the lines of `test` that are not in `train`, and logs how many were removed."""
    unseen = _exclude_texts(test, train)
    if test and not unseen:
        raise InputError("every line to score is also a training line; give other lines as --test")
    if removed_count := len(test) - len(unseen):
        message = "Not scoring %d of %d test lines, as they are also training lines."
        log.warning(message, removed_count, len(test))
    return unseen
