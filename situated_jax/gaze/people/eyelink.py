"""Presents an EyeLink .asc file as a table with the columns of Data Viewer's sample report.

pymovements parses the samples and messages. Trials, variables and interest areas follow Data
Viewer's message protocol: `TRIALID`, `!V TRIAL_VAR` and `!V IAREA`.
"""

import io
import logging
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from types import ModuleType

import numpy as np
import polars as pl
from jaxtyping import Float

from situated_jax.errors import InputError, error_context
from situated_jax.extras import import_extra
from situated_jax.gaze.people.batches import Table
from situated_jax.gaze.people.columns import DEFAULT_NAMES, normalize_name
from situated_jax.gaze.people.coordinates import Region, find_regions
from situated_jax.gaze.people.samples import EYE_SENSOR
from situated_jax.io.text import read_text

SUFFIX = ".asc"
LIMIT_MB = 1000
MIN_TRIAL_GAP_MS = 20  # without TRIALID messages, a longer pause in the samples starts a trial
_X, _Y, _LABEL = "AVERAGE_GAZE_X", "AVERAGE_GAZE_Y", "AVERAGE_INTEREST_AREA_LABEL"
_COLUMNS = ("TRIAL_INDEX", "TIMESTAMP", "Sensor", "SAMPLE_MESSAGE", _X, _Y)
_RESERVED_NAMES = {
    *map(normalize_name, [*_COLUMNS, _LABEL, "TRIALID"]),
    *(name for role in ("time", "share", "trackloss") for name in DEFAULT_NAMES[role].split()),
}
_VARIABLE = re.compile(r"!V[ \t]+TRIAL_VAR[ \t]+(\S+)[ \t]*(.*)")
_AREA = re.compile(r"!V[ \t]+IAREA[ \t]+(.*)")
_TRIAL_ID = re.compile(r"TRIALID\b[ \t]*(.*)")
_SAMPLES_LINE = re.compile(
    r"^SAMPLES\s+(\w+)((?:\s+(?:LEFT|RIGHT))+).*?(\s+RATE\s.*)", re.MULTILINE
)


def open_asc(path: Path) -> Table:
    """Scans the messages of `path` for its columns. The samples are parsed when it is read."""
    text = read_text(path, LIMIT_MB)
    variables = dict.fromkeys(match[1] for match in _VARIABLE.finditer(text))
    header = [
        *_COLUMNS,
        *(name for name in variables if normalize_name(name) not in _RESERVED_NAMES),
    ]
    header += [name for name, tag in (("TRIALID", "TRIALID"), (_LABEL, "IAREA")) if tag in text]

    def read(indices: Sequence[int]) -> Iterator[pl.DataFrame]:
        with error_context(path):
            rows = pl.concat(_iter_trials(*_parse_asc(text), path.parent), how="diagonal")
        columns = {
            str(index): pl.col(header[index]) if header[index] in rows else pl.lit(None, pl.String)
            for index in indices
        }
        yield rows.with_row_index("line", offset=1).select("line", **columns)

    return Table(path, header, read)


def _parse_asc(text: str) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Returns the samples (`time`, `x`, `y`), averaged over eyes, and the messages."""
    pymovements = _import_pymovements()
    if {match[1] for match in _SAMPLES_LINE.finditer(text)} != {"GAZE"}:
        raise InputError("has no GAZE samples; run edf2asc without -e, -ns, -sh or -sp")
    # pymovements 0.28 fails on the flags of remote mode and velocity, such as HTARGET and VEL.
    text = _SAMPLES_LINE.sub(r"SAMPLES\t\1\2\3", text)
    try:
        with warnings.catch_warnings(action="ignore"):  # about metadata that is not used
            gaze = pymovements.gaze.from_asc(io.StringIO(text), messages=True)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"pymovements cannot parse it ({error}); it needs one sampling rate"
        ) from None
    if gaze.samples.is_empty():
        raise InputError("has no samples; run edf2asc without -e or -ns")
    pixel = pl.col("pixel").list
    eyes = [
        [pixel.get(i, null_on_oob=True).fill_nan(None) for i in axes] for axes in ((0, 1), (2, 3))
    ]
    eyes = [[pl.when(x.is_not_null() & y.is_not_null()).then(v) for v in (x, y)] for x, y in eyes]
    x, y = (pl.mean_horizontal(values) for values in zip(*eyes, strict=True))
    samples = gaze.samples.select(_select_milliseconds(gaze.samples), x=x, y=y)
    # A leading integer is an offset, which Data Viewer subtracts from the message's time.
    content = pl.col("content").str.strip_chars()
    offset = content.str.extract(r"^([+-]?\d{1,6})\s").cast(pl.Float64).fill_null(0)
    messages = gaze.messages.select(
        logged_time=_select_milliseconds(gaze.messages),
        time=_select_milliseconds(gaze.messages) - offset,
        content=content.str.replace(r"^[+-]?\d{1,6}\s+", ""),
    )
    return samples.sort("time"), messages


def _import_pymovements() -> ModuleType:
    """Imports pymovements, and undoes its call of `logging.basicConfig`."""
    root = logging.getLogger()
    handlers, level = root.handlers[:], root.level
    try:
        return import_extra("pymovements", "eyelink")
    finally:
        root.handlers[:] = handlers
        root.setLevel(level)


def _select_milliseconds(table: pl.DataFrame) -> pl.Expr:
    time = pl.col("time")
    return (
        time.dt.total_microseconds() / 1000
        if table["time"].dtype.is_temporal()
        else time.cast(float)
    )


def _iter_trials(
    samples: pl.DataFrame, messages: pl.DataFrame, directory: Path
) -> Iterator[pl.DataFrame]:
    """Yields each trial's samples and messages as rows, with its variables as columns."""
    is_start = pl.col("content").str.contains(f"^{_TRIAL_ID.pattern}")
    if messages.select(is_start.any()).item():
        starts = messages.filter(is_start)["logged_time"]
        message_trials = messages.select(is_start.cum_sum()).to_series()
    else:
        is_after_gap = (pl.col("time").diff() > MIN_TRIAL_GAP_MS).fill_null(True)
        starts = samples.filter(is_after_gap)["time"]
        message_trials = starts.search_sorted(messages["logged_time"], side="right").clip(1)
    trials = starts.sort().search_sorted(samples["time"], side="right")
    if not trials.max():
        raise InputError("has no samples after a TRIALID message")
    for (index,), rows in (
        samples.with_columns(trial=trials).filter(trials > 0).group_by("trial", maintain_order=True)
    ):
        trial_messages = messages.filter(message_trials == index)
        contents = trial_messages["content"].to_list()
        labels = {"TRIAL_INDEX": str(index)}
        if trial_id := next(filter(None, map(_TRIAL_ID.match, contents)), None):
            labels["TRIALID"] = trial_id[1]
        labels |= {
            match[1]: match[2]
            for match in filter(None, map(_VARIABLE.match, contents))
            if normalize_name(match[1]) not in _RESERVED_NAMES
        }
        definitions = (match[1] for match in filter(None, map(_AREA.match, contents)))
        regions = list(_parse_regions(definitions, directory))
        names = pl.Series([*(name for name, _ in regions), None], dtype=pl.String)
        hits = find_regions(rows.select("x", "y").to_numpy(), [region for _, region in regions])
        tables = [
            trial_messages.select(TIMESTAMP="time", SAMPLE_MESSAGE="content"),
            rows.select(
                TIMESTAMP="time",
                Sensor=pl.lit(EYE_SENSOR),
                **{_X: pl.col("x"), _Y: pl.col("y"), _LABEL: names.gather(hits)},
            ),
        ]
        table = pl.concat(tables, how="diagonal").sort("TIMESTAMP", maintain_order=True)
        yield table.with_columns(**{name: pl.lit(value) for name, value in labels.items()})


def _parse_regions(
    definitions: Iterable[str], directory: Path | None
) -> Iterator[tuple[str, Region]]:
    """Parses interest areas. `FILE` is allowed if its base `directory` is given."""
    for definition in definitions:
        shape, *fields = definition.split()
        if shape == "FILE" and directory:
            path = directory / " ".join(fields).replace("\\", "/")
            lines = (line.strip() for line in read_text(path, limit_mb=1).splitlines())
            yield from _parse_regions((line for line in lines if line and line[0] != "#"), None)
            continue
        try:
            vertices, label = _parse_vertices(shape, fields[1:])
        except ValueError:
            raise InputError(
                f"interest area {definition!r:.80}: expected a static RECTANGLE, ELLIPSE or "
                "FREEHAND; or assign gaze by the `boxes` column of --trials"
            ) from None
        yield label or fields[0], Region(shape.lower(), vertices)


def _parse_vertices(shape: str, fields: Sequence[str]) -> tuple[Float[np.ndarray, "points 2"], str]:
    """Returns the corners of a bounding box, or a polygon's vertices, and the area's label."""
    if shape in ("RECTANGLE", "ELLIPSE"):
        return np.array(fields[:4], float).reshape(2, 2), " ".join(fields[4:])
    points = [field.split(",") for field in fields if re.fullmatch(r"-?[\d.]+,-?[\d.]+", field)]
    if shape != "FREEHAND" or len(points) < 3:
        raise ValueError(shape)
    return np.array(points, float), " ".join(fields[len(points) :])
