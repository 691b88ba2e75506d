"""References to one word of every sentence, for columns of times and for time zero."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Literal, NamedTuple

from situated_jax.errors import InputError
from situated_jax.gaze.stimuli import columns
from situated_jax.gaze.stimuli.columns import UNUSED, Row, normalize_column
from situated_jax.gaze.stimuli.scenes import split_objects
from situated_jax.gaze.stimuli.words import (
    DETERMINERS,
    FUNCTION_WORDS,
    find_determiner,
    find_mentions,
    tokenize_words,
)
from situated_jax.io import numbers, tables

LIST_COLUMN = re.compile(r"(word)?(onsets|durations)(ms|s|sec)?")  # a time for every word
END_COLUMN = re.compile(
    r"(end|(sent|sentence|speech|utterance)(end|offset|dur|duration))(ms|s|sec)?"
)
_UNIT = r"(?:time)?(?:in)?(?:ms|msec|s|secs?|seconds)?"
# In order of precedence. A column of "time" may hold an onset or a duration.
_TIME_COLUMNS: dict[Boundary | Literal["time"], list[str]] = {
    "onset": [
        rf"(.*?)(?:onset|start|begin){_UNIT}",
        r"(?:onset|start)(?:of)?(.+?)(?:ms)?",
        r"(det|adj|noun|verb|target|w\d+|word\d+)ons?(?:ms|s)?",
        r"((?:w|word)\d+)",
    ],
    "offset": [rf"(.+?)(?:offset|end){_UNIT}", r"(?:offset|end)(?:of)?(.+?)(?:ms)?"],
    "duration": [rf"(.+?)(?:duration|dur){_UNIT}", r"(?:duration|dur)(?:of)?(.+?)(?:ms)?"],
    "time": [r"(.+?)(?:time|on|ons|at)(?:ms|s|sec)?", r"(.+?)ms", r"(?:time|t)(.+)"],
}
_ADJECTIVES = frozenset({
    "red", "green", "blue", "yellow", "orange", "purple", "pink", "brown", "black", "white", "grey",
    "gray", "big", "small", "large", "little", "tall", "short", "long", "thin", "thick", "wide",
    "narrow", "full", "empty", "open", "closed", "striped", "spotted", "old", "new", "young",
})  # fmt: skip
_SENTENCE_SUBJECTS = ("sentence", "speech", "audio", "sound", "utterance")

type Words = Sequence[str]
type Boundary = Literal["onset", "offset", "duration"]


class Anchor(NamedTuple):
    """`find` returns the word indices of each occurrence in a row's sentence."""

    description: str
    find: Callable[[Row, Words], list[range]]


class TimeColumn(NamedTuple):
    anchor: Anchor
    boundary: Boundary


def make_index_anchor(word_number: int) -> Anchor:
    """Refers to the word with this number from 1, or from the end if it is negative."""

    def find(_: Row, words: Words) -> list[range]:
        index = word_number - 1 if word_number > 0 else len(words) + word_number
        return [range(index, index + 1)] if 1 <= abs(word_number) <= len(words) else []

    return Anchor(f"word {word_number}", find)


def make_column_anchor(column: str) -> Anchor:
    """Refers to the word, or the name of the object, in `column`."""
    is_verb = "verb" in normalize_column(column).replace("adverb", "")

    def find(row: Row, words: Words) -> list[range]:
        labels = split_objects(row[column])
        return next(filter(None, (find_mentions(words, x, is_verb=is_verb) for x in labels)), [])

    return Anchor(f"the word in {column}", find)


def parse_anchor(rows: tables.Rows, text: str) -> Anchor:
    """Parses a flag's value: a word's number, a column, a role such as "noun", or a word."""
    if re.fullmatch(r"[+-]?\d{1,4}", text):
        return make_index_anchor(int(text))
    if column := tables.find_column(rows, text):
        return make_column_anchor(column)
    is_role = text.lower() in ("target", "noun", "verb", "adjective", "adj", "determiner", "det")
    if is_role and (anchor := _infer_anchor(_get_word_columns(rows), text.lower(), False)):
        return anchor
    return Anchor(f"the word {text!r}", lambda _, words: find_mentions(words, text))


def find_time_columns(
    rows: tables.Rows, assignments: str | None, is_strict: bool
) -> dict[str, TimeColumn]:
    """Finds the columns that give the time of one word.

    Args:
      rows: The table.
      assignments: The value of --onsets, such as "NounOnset=Target,Onset2=4,PictureOnset=none".
      is_strict: Whether a column of onsets whose word is unknown is an error, or is left unused.

    Returns:
      The word and the boundary of each such column.

    Raises:
      InputError: With a line for each column of onsets whose word is unknown.
    """
    parsed_names = {name: _parse_time_column(rows, name) for name in tables.get_header(rows)}
    subjects = {name: parsed for name, parsed in parsed_names.items() if parsed}
    has_adjective = any(subject in ("adj", "adjective") for subject, _ in subjects.values())
    word_columns = _get_word_columns(rows)
    time_columns: dict[str, TimeColumn] = {}
    questions: dict[str, str] = {}
    for name, (subject, boundary) in subjects.items():
        anchor = _infer_anchor(word_columns, subject, has_adjective)
        if subject in _SENTENCE_SUBJECTS and boundary != "onset":
            continue  # a recording may end in silence
        if anchor and boundary != "time":
            time_columns[name] = TimeColumn(anchor, boundary)
        elif boundary == "onset":
            questions[name] = f"which word's onset is {name}?"
        elif anchor and not subject.isdecimal():
            questions[name] = f"is {name} a word's onset?"
    for assignment in assignments.split(",") if assignments else ():
        name, _, word = map(str.strip, assignment.partition("="))
        if not (column := tables.find_column(rows, name)) or not word:
            raise InputError(f"--onsets={assignment}: expected a column, '=' and a word")
        questions.pop(column, None)
        time_columns.pop(column, None)
        if word.lower() != UNUSED:
            boundary = subjects.get(column, ("", "time"))[1]
            anchor = parse_anchor(rows, word)
            time_columns[column] = TimeColumn(anchor, "onset" if boundary == "time" else boundary)
    if questions and is_strict:
        raise InputError(
            "\n".join(
                f"{question} Give the word's column or number, as in --onsets={name}=Target or "
                f"{name}=4, or leave it unused with {name}={UNUSED}"
                for name, question in questions.items()
            )
        )
    return time_columns


def _parse_time_column(
    rows: tables.Rows, column: str
) -> tuple[str, Boundary | Literal["time"]] | None:
    """Parses a name such as VerbOnset into ("verb", "onset")."""
    name = normalize_column(column)
    if LIST_COLUMN.fullmatch(name) or END_COLUMN.fullmatch(name):
        return None
    if re.search(r"onset(comp|competitor)$", name) or column.startswith("input_"):
        return None
    # Any column named "onset" is a time, so that a mistyped cell in it is reported.
    cells = columns.get_values(rows, column)
    has_numbers = 2 * sum(map(numbers.is_number, cells)) > len(cells)
    if not has_numbers and "onset" not in name:
        return None
    for boundary, patterns in _TIME_COLUMNS.items():
        for pattern in patterns:
            if match := re.fullmatch(pattern, name):
                return match[1], boundary
    return (name, "onset") if "onset" in name else None


def _get_word_columns(rows: tables.Rows) -> dict[str, str]:
    """Returns the columns that may hold a word, by normalised name."""
    return {
        normalize_column(name): name
        for name in tables.get_header(rows)
        if not any(map(numbers.is_number, columns.get_values(rows, name)[:1]))
        and "onset" not in normalize_column(name)
    }


def _infer_anchor(
    word_columns: Mapping[str, str], subject: str, has_adjective: bool
) -> Anchor | None:
    if subject in _SENTENCE_SUBJECTS:
        return make_index_anchor(1)
    if match := re.fullmatch(r"(?:w|word)?(\d{1,3})", subject):
        return make_index_anchor(int(match[1]))
    if column := word_columns.get(subject) or word_columns.get(subject.removesuffix("word")):
        is_design = normalize_column(column) in ("trial", "item", "condition", "list", "scene")
        return None if is_design else make_column_anchor(column)
    if subject in ("subject", "subj") and "agent" in word_columns:
        return make_column_anchor(word_columns["agent"])
    target = columns.find_target_column(word_columns.values())
    return _make_relative_anchor(target, subject, has_adjective) if target else None


def _make_relative_anchor(target: str, subject: str, has_adjective: bool) -> Anchor | None:
    """Refers to a word by its position relative to the target's name."""
    target_anchor = make_column_anchor(target)

    def make_anchor(description: str, find: Callable[[Words, range], int | None]) -> Anchor:
        def find_in_row(row: Row, words: Words) -> list[range]:
            indices = (find(words, mention) for mention in target_anchor.find(row, words))
            return [range(index, index + 1) for index in indices if index is not None]

        return Anchor(f"{description} {target}", find_in_row)

    match subject:
        case "noun" if not has_adjective:
            return make_anchor("the noun in", _find_noun)
        case "noun" | "target" | "targ" | "targetnoun" | "targetword" if has_adjective:
            return make_anchor("the last word in", lambda _, name: name[-1])
        case "target" | "targ" | "targetnoun" | "targetword":
            return target_anchor
        case "adj" | "adjective":
            return make_anchor(
                "the word before the noun in", lambda _, name: name[-1] - 1 if name[-1] else None
            )
        case "det" | "determiner" | "art" | "article":
            return make_anchor(
                "the determiner of", lambda words, name: find_determiner(words, name[0])
            )
        case "verb":
            return make_anchor("the verb before", _find_verb)
    return None


def _find_noun(words: Words, name: range) -> int:
    """Skips the adjectives of "small red cup", but not the first noun of "toy car"."""
    indices = (i for i in name if tokenize_words(words[i])[0].lower() not in _ADJECTIVES)
    return next(indices, name[-1])


def _find_verb(words: Words, name: range) -> int | None:
    """Finds the word before the target's noun phrase, if that is the first after the subject."""
    determiner = find_determiner(words, name[0])
    if not determiner:
        return None
    previous = [tokenize_words(word)[0].lower() for word in words[:determiner]]
    is_unambiguous = previous[-1] not in FUNCTION_WORDS and DETERMINERS.isdisjoint(previous[1:])
    return determiner - 1 if is_unambiguous else None
