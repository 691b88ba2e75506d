"""The spoken names of objects that a trial table lists as image files or codes."""

import collections
import logging
import re
import string
from collections.abc import Iterable, Sequence

from situated_jax.errors import InputError, error_context
from situated_jax.gaze.stimuli.config import SheetConfig
from situated_jax.gaze.stimuli.words import (
    ATTRIBUTE_PREPOSITIONS,
    IMAGE_SUFFIX,
    get_image_stem,
    is_same_word,
    tokenize_label,
    tokenize_words,
)
from situated_jax.io import tables
from situated_jax.io.join import join_rows, normalize_key
from situated_jax.io.sources import format_location

log = logging.getLogger(__name__)

MAX_TAG_COUNT = 4  # at each end of a file name
NAMES_HINT = "give the spoken names with --names=FILE, a table with the columns file and name"
# Words at either end of a file name that describe the file, and not the object.
_FILE_TAGS = frozenset({
    "img", "image", "pic", "pict", "picture", "photo", "stim", "stimulus", "obj", "object", "item",
    "color", "colour", "colored", "coloured", "bw", "grayscale", "greyscale", "resized", "scaled",
    "cropped", "flipped", "mirrored", "edited", "final", "copy", "px", "dpi", "target", "targ",
    "competitor", "comp", "distractor", "dist", "unrelated", "filler",
})  # fmt: skip
_SHORT_NOUNS = frozenset({"ox", "ax", "tv", "cd", "pc", "dj"})


def resolve_object_names(
    labels: Iterable[str], config: SheetConfig, sentences: Iterable[str] = ()
) -> dict[str, str]:
    """Finds the spoken name of each object.

    Names come from `config.names`. In other file names, words that describe the file are removed,
    as in cake_color.png: those of a fixed list, and those that most of the files share.

    Args:
      labels: The objects, as the trial table or a directory listing spells them.
      config: The settings.
      sentences: The experiment's sentences. A word that occurs in them is not removed.

    Returns:
      The name of each label, which is the label itself if `parse_object_name` needs no help.
    """
    labels = list(dict.fromkeys(labels))
    names = _read_names(config.names, labels) if config.names else {}
    images = {
        label: tokenize_label(label)
        for label in labels
        if label not in names and IMAGE_SUFFIX.search(label)
    }
    spoken_words = {word.lower() for sentence in sentences for word in tokenize_words(sentence)}
    stripped = _strip_file_tags(set(map(tuple, images.values())), spoken_words)
    renames = {
        label: " ".join(stripped[tuple(words)])
        for label, words in images.items()
        if len(stripped[tuple(words)]) < len(words)
    }
    if renames:
        log.info(
            "Image files are named without their tags: %s is %r.", *next(iter(renames.items()))
        )
    return {label: label for label in labels} | renames | names


def is_opaque(name: str) -> bool:
    """Returns whether `name` is an image file with a code for a name, such as pic01.png."""
    if not IMAGE_SUFFIX.search(name):
        return False
    stem = get_image_stem(name)
    is_hash = bool(re.fullmatch(r"(?=.*\d)[\da-f-]{8,}", stem))
    has_code = any(map(str.isdigit, stem))
    return is_hash or (has_code and all(map(_is_code_word, tokenize_label(name))))


def _is_code_word(word: str) -> bool:
    is_short = len(word) <= 2 and word.isascii() and word not in _SHORT_NOUNS
    return word.isdecimal() or word in _FILE_TAGS or is_short or word in ("dsc", "tgt", "dis")


def _read_names(path: str, labels: Sequence[str]) -> dict[str, str]:
    rows = tables.read_table(path, ["file|filename|file_name|image|picture", "name"])
    for line_number, row in rows.items():
        if row["file"] and not tokenize_words(row["name"]):
            raise InputError(f"{format_location(path, line_number)}: the name is empty")
    entries = list({(row["file"], row["name"]): None for row in rows.values() if row["file"]})
    files = [file for file, _ in entries]
    # A label without an extension is a code only if the table lists it. Otherwise it is a name.
    stems = {normalize_key(get_image_stem(file)) for file in files}
    labels = [
        label for label in labels if IMAGE_SUFFIX.search(label) or normalize_key(label) in stems
    ]
    with error_context(path):
        matches = join_rows(
            {"file": labels},
            {"file": files},
            ["file"],
            path_keys=["file"],
            left_name="objects",
            right_name="rows of --names",
            max_unmatched_fraction=1,
        )
    pairs = zip(labels, matches, strict=True)
    return {label: entries[match][1] for label, match in pairs if match is not None}


def _strip_file_tags(
    file_names: set[tuple[str, ...]], spoken_words: set[str]
) -> dict[tuple[str, ...], tuple[str, ...]]:
    """Maps the words of each file name to those that remain without its tags."""
    stripped = {words: words for words in file_names}
    for end in (-1, 0) * MAX_TAG_COUNT:
        names = set(stripped.values())
        # In "boy with nothing" and "glass of beer", a shared word is part of the name.
        compounds = [words for words in names if len(words) > 1]
        counts = collections.Counter(
            words[end] for words in compounds if {"of", *ATTRIBUTE_PREPOSITIONS}.isdisjoint(words)
        )
        min_count = min(max(3, len(names) / 2), len(names)) if end else len(names)
        tags = {
            word
            for word in {words[end] for words in compounds}
            if (word in _FILE_TAGS or counts[word] >= max(min_count, 2))
            and not any(is_same_word(word, spoken_word) for spoken_word in spoken_words)
        }
        if end:
            tags.update(string.ascii_lowercase)  # as in cake_t.png and cake_v2.png
        for original, words in stripped.items():
            remainder = words[:-1] if end else words[1:]
            if remainder and words[end] in tags and not all(map(_is_code_word, remainder)):
                stripped[original] = remainder
    return stripped
