"""Selects the requested trials, and splits their samples into recordings (runs of one trial)."""

import logging
from collections.abc import Collection

import polars as pl

from situated_jax.errors import InputError, format_suggestion
from situated_jax.gaze.people.cells import is_missing
from situated_jax.gaze.people.columns import Layout
from situated_jax.gaze.people.config import PeopleConfig
from situated_jax.gaze.people.samples import Samples
from situated_jax.io.join import normalize_key
from situated_jax.io.tables import unify_label_case

log = logging.getLogger(__name__)

UNORDERED_PROPORTION = 0.4  # of backward time steps, above which rows are not in time order
MAX_RESTART_PROPORTION = 0.01  # of backward time steps that are restarts of a Tobii clock
MIN_OVERLAP_PROPORTION = 0.25  # of a later run's rows that overlap earlier rows, in a true repeat
OVERLAP_STEPS = 0.6  # samples closer than this many sampling intervals overlap
MIN_MARKER_INTERVAL_MS = 2000  # between two zero messages under one trial label

_ROW_INDEX = pl.int_range(pl.len(), dtype=pl.UInt32)


def split_recordings(
    samples: Samples, layout: Layout, config: PeopleConfig
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Assigns each sample of the selected trials to a recording.

    Args:
      samples: The parsed rows.
      layout: Their column roles.
      config: The row filters.

    Returns:
      The rows, sorted by a new column `recording` and then by time, and a table of labels. In
      the rows, `key` is replaced by `is_selected` and by `label_index`, a row of that table.
    """
    labels = samples.labels.with_columns(
        is_selected=_match_filters(samples.labels, layout),
        **{role: pl.col(str(index)) for role, index in layout.labels.items()},
    )
    labels = _unify_spellings(labels).with_row_index("label_index")
    # Rows that differ only in a column of --people_where belong to the same trial.
    other_indices = {*layout.sessions, *layout.presentations, *layout.periods}
    other_indices -= set(layout.labels.values())
    session = ["participant", *(str(index) for index in layout.sessions if index in other_indices)]
    labels = labels.with_columns(
        pl.min("label_index").over(*layout.labels, *map(str, other_indices)),
        session=pl.min("label_index").over(session),
    )
    labels = _select_conditions(labels, config.people_conditions)
    _reject_mixed_periods(labels.filter("is_selected"), layout)
    names = ["label_index", "is_selected", *(["session"] if layout.is_tobii else [])]
    rows = samples.rows.with_columns(
        pl.col("key").replace_strict(labels["key"], labels[name]).alias(name) for name in names
    ).drop("key")
    if layout.is_tobii:
        rows = _find_tobii_repeats(rows, has_session_column=len(session) > 1)
    selected_indices = labels.filter("is_selected")["label_index"].implode()
    rows = rows.filter(pl.col("label_index").is_in(selected_indices))
    if not rows["label_index"].is_sorted():
        rows = rows.sort("label_index", maintain_order=True)
    if not layout.is_tobii:
        rows = _find_repeats(rows, layout)
    return _index_recordings(rows, "label_index"), labels.select(*layout.labels)


def split_at_messages(rows: pl.DataFrame, layout: Layout, ms_per_unit: float) -> pl.DataFrame:
    """Splits each recording that has the zero message several times, as continuous ones do.

    Args:
      rows: The result of `split_recordings`, with `has_message`.
      layout: The column roles.
      ms_per_unit: The unit of `time`.

    Returns:
      Rows with one message in each recording. A new recording starts as long before its message
      as the first one did, but no earlier than halfway between two messages.
    """
    time, has_message = pl.col("time"), pl.col("has_message")
    # A message that is repeated on consecutive rows is a single marker.
    is_marker = has_message & (_has_changed("recording", "has_message") | (_ROW_INDEX == 0))
    starts = rows.group_by("recording").agg(start=time.min())
    markers = rows.filter(is_marker, time.is_not_null()).select("recording", "time")
    markers = markers.join(starts, on="recording", maintain_order="left").with_columns(
        interval=time.diff().over("recording"),
        lead=(time.first() - pl.col("start")).over("recording"),
    )
    markers = markers.drop_nulls("interval")
    if markers.is_empty():
        return rows
    min_interval_ms = markers.select(pl.min("interval")).item() * ms_per_unit
    if min_interval_ms < MIN_MARKER_INTERVAL_MS and layout.labels.keys() & {"trial", "item"}:
        raise InputError(
            f"--people_zero matches two messages {min_interval_ms:,.0f} ms apart in one trial; "
            "give more words of the message, or a column"
        )
    log.info("--people_zero repeats within recordings, which adds %d recordings.", len(markers))
    boundaries = markers.select(
        "recording",
        time=time - pl.min_horizontal("lead", pl.col("interval") / 2),
        repeat=_ROW_INDEX,
    )
    rows = rows.drop_nulls("time").join_asof(
        boundaries, on="time", by="recording", check_sortedness=False
    )
    return _index_recordings(rows, "recording")


def _unify_spellings(labels: pl.DataFrame) -> pl.DataFrame:
    """Gives one spelling to participants, conditions and groups that differ only in form."""
    spellings: dict[str, str] = {}
    participants = {
        name: spellings.setdefault(normalize_key(name), name)
        for name in sorted(labels["participant"].unique())
    }
    labels = labels.with_columns(pl.col("participant").replace(participants))
    for role in {"condition", "group"} & set(labels.columns):
        names = labels[role].unique(maintain_order=True).to_list()
        stems = [stem if (stem := name.removesuffix(".")) in names else name for name in names]
        labels = labels.with_columns(pl.col(role).replace(names, unify_label_case(stems)))
    return labels


def _match_filters(labels: pl.DataFrame, layout: Layout) -> pl.Expr:
    """Returns whether a row has one of the requested values in each filtered column."""
    values_by_column: dict[int, list[str]] = {}
    for index, value in layout.filters:
        present = labels[str(index)].unique().to_list()
        if not (spellings := _find_spellings(value, present)):
            hint = format_suggestion(value, present)
            raise InputError(f"no row has {layout.header[index]}={value}{hint}")
        values_by_column.setdefault(index, []).extend(spellings)
    matches = (pl.col(str(index)).is_in(values) for index, values in values_by_column.items())
    is_selected = pl.all_horizontal(pl.lit(True), *matches)
    if not labels.select(is_selected.any()).item():
        raise InputError("no row has all the values of --people_where")
    return is_selected


def _select_conditions(labels: pl.DataFrame, pairs: str | None) -> pl.DataFrame:
    """Deselects the conditions that `pairs` omits, and renames those listed as `old=new`."""
    if pairs is None:
        return labels
    if "condition" not in labels.columns:
        raise InputError("--people_conditions: the file has no column 'condition'")
    present = labels.filter("is_selected")["condition"].unique().to_list()
    new_names: dict[str, str] = {}
    for pair in pairs.split(","):
        old_name, _, new_name = map(str.strip, pair.partition("="))
        if not (spellings := _find_spellings(old_name, present)):
            hint = format_suggestion(old_name, present)
            raise InputError(f"--people_conditions: the file has no condition {old_name!r}{hint}")
        new_names |= dict.fromkeys(spellings, new_name or old_name)
    condition = pl.col("condition")
    return labels.with_columns(
        condition.replace(new_names),
        is_selected=pl.col("is_selected") & condition.is_in(list(new_names)),
    )


def _find_spellings(requested: str, present: Collection[str]) -> list[str]:
    """Returns the labels that match. Case matters only among codes such as AB and Ab."""
    matches = [label for label in present if normalize_key(label) == normalize_key(requested)]
    cased = [label for label in matches if label.lower() == requested.lower()]
    return [requested] if requested in cased and len(set(unify_label_case(cased))) > 1 else matches


def _reject_mixed_periods(labels: pl.DataFrame, layout: Layout) -> None:
    """Data Viewer repeats a trial's samples for each interest period, each with its own zero."""
    for index in layout.periods:
        periods = labels.filter(~is_missing(pl.col(str(index))))[str(index)].unique().sort()
        if len(periods) > 1:
            name = layout.header[index]
            raise InputError(
                f"{name}: the file mixes the interest periods {', '.join(periods[:8])}; "
                f"select one, as in --people_where={name}={periods[0]}"
            )


def _find_tobii_repeats(rows: pl.DataFrame, has_session_column: bool) -> pl.DataFrame:
    """Adds `repeat`. Tobii's clock does not restart, so a repeat is a new run of labels."""
    if not rows["session"].is_sorted():
        rows = rows.sort("session", maintain_order=True)
    sample_time = pl.when("is_sample").then("time").forward_fill()
    is_backward = (~_has_changed("session") & (sample_time.diff() < 0)).fill_null(False)
    backward_proportion = rows.select(is_backward.mean()).item()
    if backward_proportion > (0 if has_session_column else MAX_RESTART_PROPORTION):
        rows = rows.sort("session", "time", "is_sample")
    # An event, such as a stimulus onset, belongs to the trial of the samples that follow it.
    rows = rows.with_columns(
        pl.when("is_sample").then("label_index").backward_fill().over("session")
    )
    is_new = _has_changed("label_index") | is_backward
    return rows.with_columns(repeat=is_new.cum_sum()).drop("session")


def _find_repeats(rows: pl.DataFrame, layout: Layout) -> pl.DataFrame:
    """Adds `repeat`, which changes with each run of a trial, and sorts the rows by time."""
    is_same_trial = ~_has_changed("label_index") & (_ROW_INDEX > 0)
    is_backward = (is_same_trial & (pl.col("time").forward_fill().diff() < 0)).fill_null(False)
    step_count, backward_count = rows.select(is_same_trial.sum(), back=is_backward.sum()).row(0)
    if backward_count <= UNORDERED_PROPORTION * step_count and layout.share is None:
        rows = rows.with_columns(repeat=is_backward.cum_sum())
        return _merge_disjoint_runs(rows, layout) if backward_count else rows
    # In any other order, the second row with the same trial and time belongs to the second run.
    keys = ["label_index", "time"] if layout.share is None else ["label_index", "time", "look"]
    # A window function over so many groups would need twice the memory of sorting.
    first_index = pl.when(_has_changed(*keys) | (_ROW_INDEX == 0)).then(_ROW_INDEX).forward_fill()
    repeat = pl.when(pl.col("time").is_not_null()).then(_ROW_INDEX - first_index).otherwise(0)
    rows = rows.sort(keys, maintain_order=True).with_columns(repeat=repeat)
    if rows["repeat"].max():
        log.warning(
            "Some trials repeat and their rows are not in time order, so file order assigns "
            "samples to repeats; add a column `presentation` to identify them."
        )
    return rows.sort("label_index", "repeat", "time")


def _merge_disjoint_runs(rows: pl.DataFrame, layout: Layout) -> pl.DataFrame:
    """Merges a trial's runs unless they overlap in time: the file was sorted by another column."""
    time, repeat = pl.col("time"), pl.col("repeat")
    is_split = (repeat.max() > repeat.min()).over("label_index")
    split = rows.select("label_index", "repeat", pl.col("^(time|end)$")).filter(is_split)
    if layout.has_fixations:
        overlaps = time < pl.col("end").shift() - 1
    else:
        steps = split["time"].diff()
        overlaps = time.diff() < OVERLAP_STEPS * (steps.filter(steps > 0).quantile(0.5) or 1)
    trials = (
        split.sort("label_index", "time")
        .with_columns(overlaps=overlaps & _has_changed("repeat") & ~_has_changed("label_index"))
        .group_by("label_index")
        .agg(pl.sum("overlaps"), later_count=pl.len() - repeat.unique_counts().max())
    )
    disjoint = trials.filter(pl.col("overlaps") < MIN_OVERLAP_PROPORTION * pl.col("later_count"))
    if disjoint.is_empty():
        return rows
    is_disjoint = pl.col("label_index").is_in(disjoint["label_index"].implode())
    rows = rows.with_columns(repeat=pl.when(is_disjoint).then(0).otherwise(repeat))
    return rows.sort("label_index", "repeat", "time")


def _index_recordings(rows: pl.DataFrame, key: str) -> pl.DataFrame:
    """Numbers the runs of equal `key` and `repeat` from 0, as `recording`."""
    return rows.with_columns(recording=_has_changed(key, "repeat").cum_sum()).drop("repeat")


def _has_changed(*names: str) -> pl.Expr:
    """Returns whether a row differs from the previous row in any of these columns."""
    differences = (pl.col(name).ne_missing(pl.col(name).shift()) for name in names)
    return pl.any_horizontal(differences) & (_ROW_INDEX > 0)
