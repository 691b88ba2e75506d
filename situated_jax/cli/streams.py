"""Flags for reading documents, and JSON Lines output."""

import json
import re
import sys
from collections.abc import Iterable
from typing import Any

import msgspec
from absl import flags

_NON_ASCII = re.compile(r"[^\x00-\x7f]+")


def define_text_flag(
    values: flags.FlagValues, default_fields: str = "text, sentence or caption"
) -> None:
    """Defines the flag that names the field with a record's text."""
    flags.DEFINE_string(
        "text", None, f"The column or field with the text; by default {default_fields}.", values
    )


def define_input_flags(values: flags.FlagValues) -> None:
    """Defines the flags that control how the files among a command's operands are read."""
    define_text_flag(values)
    flags.DEFINE_string(
        "unit", None, "`line` or `paragraph`; by default inferred for each text file.", values
    )


def should_show_progress(is_printing: bool) -> bool:
    """Returns False if a progress bar would interleave with output on the same terminal."""
    return not (is_printing and sys.stdout.isatty())


def print_json_lines(items: Iterable[Any]) -> None:
    """Prints each item as a line of ASCII JSON, and flushes it for a reader that is blocked."""
    for item in items:
        print(_as_ascii_json(item), flush=True)


def _as_ascii_json(item: Any) -> str:
    """Returns the result of `json.dumps`, about four times faster."""
    try:
        line = msgspec.json.format(msgspec.json.encode(item), indent=0).decode()
    except UnicodeEncodeError:  # a file name that is not UTF-8 has surrogates
        return json.dumps(item)
    return _NON_ASCII.sub(lambda match: json.dumps(match[0])[1:-1], line)
