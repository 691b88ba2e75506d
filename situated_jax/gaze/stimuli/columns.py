"""Reading a trial table's rows, and assigning roles to its columns."""

import logging
import re
from collections.abc import Callable, Iterable, Mapping, Sequence

from situated_jax.errors import ErrorCollector, InputError, error_context, format_suggestion
from situated_jax.gaze.stimuli.config import SheetConfig
from situated_jax.gaze.stimuli.words import IMAGE_SUFFIX, parse_object_name, tokenize_label
from situated_jax.io import tables
from situated_jax.io.records import rename_conflicting_fields
from situated_jax.io.rows import Schema
from situated_jax.io.sources import Source, get_source_name

log = logging.getLogger(__name__)

UNUSED = "none"
AUDIO_SUFFIX = re.compile(r"\.(wav|mp3|ogg|flac|m4a|aiff?|mp4|webm)$", re.IGNORECASE)
# The separator with which `--columns=role=A+B` joins the cells. The source columns remain.
_ROLE_SEPARATORS = {
    "sentence": " ", "scene": "; ", "boxes": "; ", "condition": "_", "item": "_", "list": "_",
    "trial": "_", "type": "_", "onsets": " ", "durations": " ", "end": " ", "textgrid": "",
}  # fmt: skip
_WORD_ROLES = ("verb", "noun", "adjective", "determiner", "subject")
_SENTENCE_NAMES = ("sentence", "stimulus", "utterance", "text")  # in order of preference
_SENTENCE_COLUMN = re.compile(r"sentence|stimulus|utterance|transcript|^(stim|sent)?text$")
_TEMPLATE_FIELD = re.compile(r"\{([^{}]+)\}")

# The remaining patterns match the result of `normalize_column`.
_IMAGE = r"(?:image|img|im|picture|pict|pic|object|obj|file|name)"
_TARGET = r"(?:target|targ|tgt)"
_COMPETITOR = r"(?:competitor|comp|cohort|rhyme|(?<!un)related|semantic|sem|phonological|phon)"
_DISTRACTOR = r"(?:distractor|distracter|distr|dist|unrelated|unrel|foil)"
_ROLE_COLUMN = re.compile(
    rf"{_IMAGE}*({_TARGET}|{_COMPETITOR}|{_DISTRACTOR}|agent|patient)+(\d*|[a-d]){_IMAGE}*\d*"
)
_ROLE_WORD = re.compile(
    r"target|competitor|distract[oe]r|cohort|rhyme|unrelated|foil|referent|goal"
)
_PROPERTY_WORD = re.compile(
    r"word|noun|verb|sent|text|type|cond|freq|gender|categ|class|pos|loc|side|audio|sound|wav"
    r"|colou?r|size|length|phon(?!olog)|lemma|transl|gloss|^is|^has|^input|id$|code"
)
_POSITION = r"(?:(?:top|bottom|upper|lower)?(?:left|right)|top|bottom|cent(?:er|re)|middle)"
_POSITION_COLUMN = re.compile(
    rf"{_IMAGE}*{_POSITION}\d*{_IMAGE}*\d*|(image|img|pic|picture|object|obj)\d*{_IMAGE}*\d*"
    rf"|[tbul]?[lr]{_IMAGE}+|{_IMAGE}+[tbul]?[lr]|(position|pos|location|loc|quadrant|aoi|ia)\d+"
)
_TARGET_COLUMN = re.compile(rf"target.*|{_IMAGE}*{_TARGET}\d*{_IMAGE}*\d*")
_ANSWER_COLUMN = re.compile(rf"answer|correct(answer|response|{_IMAGE})?|critical(word|noun)")
_COMPETITOR_COLUMN = re.compile(r"comp|cohort|rhyme|rival|contrast|(?<!un)related|seman|phono")
_DISTRACTOR_COLUMN = re.compile(rf"{_IMAGE}*(dist|unrel|foil|d\d+$)")

type Row = Mapping[str, str]


def normalize_column(name: str) -> str:
    """Returns the letters and digits of a column's name, in lower case."""
    return re.sub(r"[\W_]+", "", name).lower()


def find_columns(rows: tables.Rows, pattern: str | re.Pattern[str]) -> list[str]:
    """Returns the columns whose whole normalised name matches `pattern`."""
    header = tables.get_header(rows)
    return [name for name in header if re.fullmatch(pattern, normalize_column(name))]


def get_values(rows: tables.Rows, column: str) -> list[str]:
    """Returns the non-empty cells of `column`."""
    return [row[column] for row in rows.values() if row[column]]


def is_role_column(name: str) -> bool:
    """Returns whether `name` is an object's role, such as past_target or distractor_img_2."""
    key = normalize_column(name)
    ends_in_role = re.search(rf"({_ROLE_WORD.pattern})\d*{_IMAGE}*\d*$", key)
    return bool(_ROLE_COLUMN.fullmatch(key) or (ends_in_role and has_role_word(name)))


def has_role_word(name: str) -> bool:
    """Returns whether `name` mentions a role, as target_animal does, and no property of it."""
    key = normalize_column(name)
    return bool(_ROLE_WORD.search(key)) and not _PROPERTY_WORD.search(key)


def is_position_column(name: str) -> bool:
    """Returns whether `name` is a screen position, such as TopLeft or image3."""
    return bool(_POSITION_COLUMN.fullmatch(normalize_column(name)))


def find_target_column(names: Iterable[str]) -> str | None:
    """Returns the first of `names` that denotes the target, or else the correct answer."""
    names = sorted(names, key=lambda name: normalize_column(name) != "target")
    for pattern in (_TARGET_COLUMN, _ANSWER_COLUMN):
        for name in names:
            if pattern.fullmatch(normalize_column(name)):
                return name
    return None


def is_competitor_column(name: str) -> bool:
    """Returns whether `name` denotes an object that is meant to compete with the target."""
    return bool(_COMPETITOR_COLUMN.search(normalize_column(name)))


def is_distractor_column(name: str) -> bool:
    """Returns whether `name` denotes an object that is meant to be unrelated to the sentence."""
    return bool(_DISTRACTOR_COLUMN.match(normalize_column(name)))


def read_rows(source: Source, config: SheetConfig) -> tables.Rows:
    """Reads a trial table, and applies `config.columns`.

    Returns:
      The rows. Unless `config.template` is set, they have the column "sentence".
    """
    assignments = _parse_assignments(config.columns)
    names = [name for names in assignments.values() for name in names if name.lower() != UNUSED]
    names += _TEMPLATE_FIELD.findall(config.template or "")
    header_columns = [[name] for name in names] or [list(_SENTENCE_NAMES)]
    rows = tables.read_rows(source, Schema([], header_columns, should_respell=False))
    rows = _assign_roles(source, rows, assignments)
    if config.template:
        return rows
    with error_context(get_source_name(source)):
        column = "sentence" if "sentence" in assignments else _find_sentence_column(rows)
    if column.lower() != "sentence":
        log.info("The sentences are those of the column %s.", column)
    return _set_column(rows, "sentence", lambda row: row[column], dropped=[column])


def fill_template(
    source: Source, rows: tables.Rows, config: SheetConfig, names: Mapping[str, str]
) -> tables.Rows:
    """Builds the column "sentence" from `config.template`.

    Args:
      source: The table, for messages.
      rows: The result of `read_rows`.
      config: The settings.
      names: The spoken name of each object, which replaces an image file in a field.

    Returns:
      The rows. The sentence is empty where all the fields are.
    """
    template = config.template or ""
    renames = {
        old.lower(): role
        for role, old_names in _parse_assignments(config.columns).items()
        for old in old_names
        if not tables.find_column(rows, old)
    }
    fields = {
        field: tables.require_column(source, rows, renames.get(field.lower(), field))
        for field in _TEMPLATE_FIELD.findall(template)
    }
    if not fields:
        raise InputError(f"--template={template}: expected a column in braces, such as {{Target}}")

    def format_field(cell: str) -> str:
        name = names.get(cell, cell)
        is_file = IMAGE_SUFFIX.search(name) and parse_object_name(name).words
        return " ".join(tokenize_label(name)) if is_file else name

    def format_sentence(row: Row) -> str:
        if not any(row[column] for column in fields.values()):
            return ""
        sentence = _TEMPLATE_FIELD.sub(lambda match: format_field(row[fields[match[1]]]), template)
        return " ".join(sentence.split())

    return _set_column(rows, "sentence", format_sentence)


def _parse_assignments(text: str | None) -> dict[str, list[str]]:
    """Parses --columns into the source columns of each role."""
    assignments: dict[str, list[str]] = {}
    # A comma starts the next assignment only if "=" follows, since column names may have commas.
    for assignment in re.split(r",(?=[^,]*=)", text) if text else ():
        role, _, columns = map(str.strip, assignment.partition("="))
        if not role or not columns:
            raise InputError(f"--columns={assignment}: expected role=Column, as in sentence=Text")
        fixed_roles = [*_ROLE_SEPARATORS, *_WORD_ROLES, "ignore"]
        if role.lower() in fixed_roles:
            role = role.lower()
        elif not (is_role_column(role) or has_role_word(role) or "onset" in role.lower()):
            roles = [*fixed_roles, "target", "competitor", "distractor", "agent"]
            hint = format_suggestion(role.lower(), roles) or f"; choose from {', '.join(roles)}"
            raise InputError(f"--columns={assignment}: {role!r} is not a role{hint}")
        assignments.setdefault(role, []).append(columns)
    return {
        role: [name.strip() for value in values for name in re.split(r"(?<=.)\+(?=.)", value)]
        for role, values in assignments.items()
    }


def _assign_roles(
    source: Source, rows: tables.Rows, assignments: Mapping[str, Sequence[str]]
) -> tables.Rows:
    errors, sources = ErrorCollector(), {}
    for role, names in assignments.items():
        with errors.catch(f"--columns={role}={'+'.join(names)}"):
            is_unused = [name.lower() for name in names] == [UNUSED]
            sources[role] = (
                [] if is_unused else [tables.require_column(source, rows, n) for n in names]
            )
    errors.raise_if_any()
    renamed = {name for role in sources if role not in _ROLE_SEPARATORS for name in sources[role]}
    renamed -= {name for role in _WORD_ROLES for name in sources.get(role, ())}
    # A column that is assigned to the role of its own name needs no copy.
    renamed |= {
        names[0] for role, names in sources.items() if list(map(normalize_column, names)) == [role]
    }
    sources.pop("ignore", None)

    def assign_roles(row: Row) -> dict[str, str]:
        cells = {
            role: _ROLE_SEPARATORS.get(role, "; ").join(filter(None, (row[n] for n in names)))
            for role, names in sources.items()
        }
        return _merge_cells({name: row[name] for name in row if name not in renamed}, cells)

    return {line_number: assign_roles(row) for line_number, row in rows.items()}


def _set_column(
    rows: tables.Rows, name: str, compute_cell: Callable[[Row], str], dropped: Sequence[str] = ()
) -> tables.Rows:
    return {
        line_number: _merge_cells(
            {column: cell for column, cell in row.items() if column not in dropped},
            {name: compute_cell(row)},
        )
        for line_number, row in rows.items()
    }


def _merge_cells(row: Row, new_cells: Row) -> dict[str, str]:
    """Adds `new_cells` to `row`. A column with one of their names, in any case, is renamed."""
    new_names = set(map(normalize_column, new_cells))
    conflicts = [name for name in row if normalize_column(name) in new_names]
    return rename_conflicting_fields(row, conflicts) | dict(new_cells)


def _find_sentence_column(rows: tables.Rows) -> str:
    header = tables.get_header(rows)
    candidates = [
        name
        for name in header
        if _SENTENCE_COLUMN.search(normalize_column(name)) and _has_text(rows, name)
    ]
    if column := next((name for name in candidates if name.lower() == "sentence"), None):
        return column
    # Columns such as stimulus_type have a matching name too, but few words.
    exact_candidates = [name for name in candidates if normalize_column(name) in _SENTENCE_NAMES]
    candidates = exact_candidates or [name for name in candidates if _has_text(rows, name, 2)]
    if len(candidates) > 1:
        candidates = [name for name in candidates if _has_text(rows, name, 2)] or candidates
    if len({tuple(get_values(rows, name)) for name in candidates}) == 1:
        return candidates[0]
    column = tables.find_column(rows, "sentence")
    if column and not candidates and not any(map(AUDIO_SUFFIX.search, get_values(rows, column))):
        return column  # its rows' errors are more specific
    examples = candidates or [name for name in header if _has_text(rows, name, 3)] or ["Text"]
    problem = (
        f"could be in {' or '.join(candidates)}" if candidates else "are in no column 'sentence'"
    )
    raise InputError(
        f"the sentences {problem}; name their column, as in --columns=sentence={examples[0]}, or "
        f'build them, as in --template="Click on the {{Target}}". The columns are '
        f"{', '.join(header):.300}"
    )


def _has_text(rows: tables.Rows, column: str, min_word_count: int = 1) -> bool:
    """Returns whether most cells are words, rather than file names, numbers or codes."""

    def is_text(cell: str) -> bool:
        is_file = AUDIO_SUFFIX.search(cell) or IMAGE_SUFFIX.search(cell)
        words = [word for word in cell.split() if not re.search(r"[\d_]", word)]
        return not is_file and len(words) >= min_word_count

    cells = get_values(rows, column)
    return 2 * sum(map(is_text, cells)) > len(cells)
