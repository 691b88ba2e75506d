"""An experiment's stimuli, and reading them from its trial tables."""

import dataclasses
import functools
import logging
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from situated_jax.errors import ErrorCollector, InputError, error_context
from situated_jax.gaze.stimuli import columns, design, scenes, timing, validation
from situated_jax.gaze.stimuli.columns import Row
from situated_jax.gaze.stimuli.config import SheetConfig
from situated_jax.gaze.stimuli.names import resolve_object_names
from situated_jax.gaze.stimuli.parsing import ParsedRow, find_boxes_column, parse_table
from situated_jax.gaze.stimuli.scenes import Scene
from situated_jax.gaze.stimuli.words import parse_object_name, split_sentence
from situated_jax.io import documents, tables
from situated_jax.io.paths import PathLike, as_path, split_paths
from situated_jax.io.sources import Source, get_source_name, is_dataframe

log = logging.getLogger(__name__)

MAX_WORDS = 200
NO_WORD = -1
TABLE_SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".dat", ".xlsx")
_LIST_IN_FILE_NAME = re.compile(r"(?i)(?:liste?|version|group)[\W_]*(\d+|[a-z])(?![a-z\d])")

type TrialSources = Source | Sequence[PathLike]


class Trial(NamedTuple):
    """A sentence's words, and the spoken names of the objects on the screen."""

    words: tuple[str, ...]
    objects: tuple[str, ...]


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Stimuli:
    """The trials of an experiment. Times are in milliseconds from each trial's zero.

    Attributes:
      trials: Each trial's words and objects.
      object_labels: The objects as the table spells them.
      edges: Each word's onset, and then the sentence's end, which is repeated to pad the row.
      is_time_assumed: Which of `edges` are interpolated or taken from `word_ms`.
      areas: Which of a trial's objects are in each area of interest.
      landmarks: The index of each word that the table singles out, or `NO_WORD`.
      boxes: Each object's x, y, width and height on the screen, padded with zeros, or None.
      design: The columns `trial`, `item`, `condition`, `list` and `is_filler`.
      cells: The table's columns, as text.
      has_trial_column: Whether `trial` comes from the table, rather than from row numbers.
      has_item_column: Whether `item` comes from the table.
      sources: The files that were read.
      config: The settings with which they were read.
    """

    trials: list[Trial]
    object_labels: list[tuple[str, ...]]
    edges: Float[np.ndarray, "trials boundaries"]
    is_time_assumed: Bool[np.ndarray, "trials boundaries"]
    areas: dict[str, Bool[np.ndarray, "trials objects"]]
    landmarks: dict[str, Int[np.ndarray, " trials"]]
    boxes: Float[np.ndarray, "trials objects 4"] | None
    design: pd.DataFrame
    cells: pd.DataFrame
    has_trial_column: bool
    has_item_column: bool
    sources: list[PathLike]
    config: SheetConfig

    @functools.cached_property
    def lengths(self) -> Int[np.ndarray, " trials"]:
        """The word count of each sentence."""
        return np.array([len(trial.words) for trial in self.trials])

    @functools.cached_property
    def is_present(self) -> Bool[np.ndarray, "trials objects"]:
        """The mask of the objects that are not padding."""
        counts = np.array([len(trial.objects) for trial in self.trials])
        return np.arange(counts.max()) < counts[:, None]

    @functools.cached_property
    def object_ids(self) -> Int[np.ndarray, "trials objects"]:
        """An id for each object, which is the same in all the trials of its item."""
        ids_by_key: dict[tuple[str, object, int], int] = {}
        object_ids = np.zeros(self.is_present.shape, int)
        for row, item, trial in zip(object_ids, self.design["item"], self.trials, strict=True):
            names = list(map(parse_object_name, trial.objects))
            for position, name in enumerate(names):
                key = (item, name, names[:position].count(name))
                row[position] = ids_by_key.setdefault(key, len(ids_by_key))
        return object_ids

    @functools.cached_property
    def lists(self) -> dict[str, np.ndarray]:
        """The trial indices of each counterbalancing list."""
        return design.group_by_list(self.design)

    @functools.cached_property
    def competitors(self) -> list[str]:
        """The areas of objects that are meant to draw fixations from the target."""
        return list(filter(columns.is_competitor_column, self.areas))

    @functools.cached_property
    def distractors(self) -> list[str]:
        """The areas of objects that are meant to be unrelated to the sentence."""
        return list(filter(columns.is_distractor_column, self.areas))

    @property
    def target(self) -> str | None:
        """The target's area, if the table has one."""
        return columns.find_target_column(self.areas)

    @property
    def is_critical(self) -> Bool[np.ndarray, " trials"]:
        """The trials that are analysed: all but the fillers, unless there are only fillers."""
        is_filler = self.design["is_filler"].to_numpy()
        return is_filler if is_filler.all() else ~is_filler

    @property
    def has_list_column(self) -> bool:
        """Whether the trials are assigned to lists, by a column or by their files."""
        return bool(self.design["list"].any())

    @property
    def screen(self) -> tuple[int, int] | None:
        """The screen's width and height, in the units of `boxes`."""
        return self.config.parse_screen()

    @property
    def language(self) -> str:
        """The sentences' two-letter language code."""
        return self.config.parse_language()

    @property
    def timing_note(self) -> str:
        """A sentence about the critical trials' assumed times, or "" if all are measured."""
        rows = np.flatnonzero(self.is_critical)
        is_assumed = [self.is_time_assumed[row, : self.lengths[row] + 1] for row in rows]
        return timing.format_timing_note(is_assumed, self.config.word_ms)

    def find_object(self, trial_index: int, label: str) -> int | None:
        """Returns the position of the one object of a trial with this label or spoken name."""
        scene = Scene(self.object_labels[trial_index], self.trials[trial_index].objects)
        return scene.find_object(label)

    def resolve_area(self, name: str) -> str:
        """Returns the table's spelling of an area that the user named."""
        for area in self.areas:
            if area.lower() == name.strip().lower():
                return area
        raise InputError(f"there is no area {name!r}; choose from {', '.join(self.areas)}")

    def resolve_condition(self, name: str) -> str:
        """Returns the table's spelling of a condition that the user named."""
        conditions = list(self.design["condition"].unique())
        if name.strip() in conditions:
            return name.strip()
        matches = [other for other in conditions if other.lower() == name.strip().lower()]
        if len(matches) != 1:
            choices = ", ".join(conditions[:20])
            raise InputError(f"there is no condition {name!r}; choose from {choices}")
        return matches[0]

    def select(self, mask: Bool[np.ndarray, " trials"]) -> Self:
        """Returns the trials for which `mask` is true."""
        rows = np.flatnonzero(mask)
        width = max(len(self.trials[row].objects) for row in rows)
        return dataclasses.replace(
            self,
            trials=[self.trials[row] for row in rows],
            object_labels=[self.object_labels[row] for row in rows],
            edges=self.edges[rows],
            is_time_assumed=self.is_time_assumed[rows],
            areas={name: area[rows, :width] for name, area in self.areas.items()},
            landmarks={name: indices[rows] for name, indices in self.landmarks.items()},
            boxes=None if self.boxes is None else self.boxes[rows, :width],
            design=self.design.iloc[rows].reset_index(drop=True),
            cells=self.cells.iloc[rows].reset_index(drop=True),
        )

    def drop_fillers(self) -> Self:
        """Returns the critical trials."""
        return self.select(self.is_critical)


def read_stimuli(
    source: TrialSources, config: SheetConfig, *, for_listener: bool = True
) -> Stimuli:
    """Reads trial tables with any sentences and objects.

    Args:
      source: A DataFrame or a file. Several files, as a list, comma-separated or in a directory,
        are one counterbalancing list each.
      config: The settings.
      for_listener: Whether to require English unless `config.language` is set, and objects whose
        names the sentences use. An analysis of recorded gaze needs neither, nor the word of
        each onset column unless `config.zero` is a word.

    Returns:
      The stimuli.

    Raises:
      InputError: With a line for each error in the tables.
    """
    sources = list_trial_tables(source, config)
    errors, rows, designs = ErrorCollector(), [], []
    for table_source, list_name in zip(sources, _name_lists(sources), strict=True):
        with errors.catch():
            table_rows, table_design = _read_table(table_source, config, for_listener)
            rows += table_rows
            has_lists = table_design["list"].any()
            designs.append(table_design if has_lists else table_design.assign(list=list_name))
    errors.raise_if_any()
    stimuli = _assemble_stimuli(rows, pd.concat(designs, ignore_index=True), sources, config)
    if for_listener:
        critical_rows = [rows[index] for index in np.flatnonzero(stimuli.is_critical)]
        if config.language is None:
            with error_context(get_source_name(sources[0])):
                validation.validate_english(row.words for row in critical_rows)
        validation.validate_object_names(critical_rows, stimuli.target, stimuli.language)
    if stimuli.timing_note:
        log.info("%s", stimuli.timing_note)
    return stimuli


def build_stimuli(
    source: Source, rows: tables.Rows, parse: Callable[[Row], Trial], config: SheetConfig
) -> Stimuli:
    """Builds stimuli for a listener that has its own vocabulary.

    Args:
      source: The table, for messages.
      rows: Its rows.
      parse: Reads a row's words and objects, or raises `InputError`.
      config: The settings.

    Returns:
      The stimuli, with a trial for each row.
    """

    def parse_row(row: Row) -> tuple[tuple[str, ...], Scene]:
        words, objects = parse(row)
        return words, Scene(objects, objects)

    parsed_rows, raw_design = parse_table(source, rows, parse_row, config, for_listener=True)
    return _assemble_stimuli(parsed_rows, raw_design, [source], config)


def list_trial_tables(source: TrialSources, config: SheetConfig) -> list[Source]:
    """Expands the `source` of `read_stimuli` into its tables."""
    if is_dataframe(source):
        return [source]
    if isinstance(source, str):
        paths: Sequence[PathLike] = split_paths(source) or [source]
    else:
        paths = source if isinstance(source, list | tuple) and source else [as_path(source)]  # type: ignore[arg-type]
    names_file = config.names and as_path(config.names).resolve()
    files = list(documents.iter_files(paths, TABLE_SUFFIXES, output_fields=()))
    return [path for path in files if len(files) == 1 or as_path(path).resolve() != names_file]


def _name_lists(sources: Sequence[Source]) -> list[str]:
    """Names each file's list: "2" for exp_list2.csv, or else the file's stem or path."""
    if len(sources) == 1:
        return [""]
    paths = list(map(get_source_name, sources))
    stems = [Path(path).stem for path in paths]
    matches = [_LIST_IN_FILE_NAME.search(stem) for stem in stems]
    for names in ([match[1] for match in matches if match], stems, paths):
        if len(set(names)) == len(sources):
            return names
    raise InputError(f"a trial table is given twice: {', '.join(paths):.200}")


def _read_table(
    source: Source, config: SheetConfig, for_listener: bool
) -> tuple[list[ParsedRow], pd.DataFrame]:
    rows = scenes.resolve_position_references(columns.read_rows(source, config))
    scene_columns = scenes.find_scene_columns(source, rows, config.areas)
    labels = [
        label
        for row in rows.values()
        for column in scene_columns
        for label in scenes.split_objects(row[column])
    ]
    sentences = [row.get("sentence", config.template or "") for row in rows.values()]
    names = resolve_object_names(labels, config, sentences)
    if config.template:
        rows = columns.fill_template(source, rows, config, names)
    trial_rows = {
        line_number: row
        for line_number, row in rows.items()
        if any(row[column] for column in ("sentence", *scene_columns))
    }
    if skipped_count := len(rows) - len(trial_rows):
        message = f"{skipped_count} row(s) have neither a sentence nor objects"
        if skipped_count > len(trial_rows):
            raise InputError(f"{get_source_name(source)}: {message}, which is most of them")
        log.warning("%s: %s, and are skipped.", get_source_name(source), message)
    has_boxes = find_boxes_column(rows) is not None

    def parse_row(row: Row) -> tuple[tuple[str, ...], Scene]:
        words = split_sentence(row["sentence"])
        if not 1 <= len(words) <= MAX_WORDS:
            raise InputError(f"sentence: has {len(words):,} words; expected 1 to {MAX_WORDS}")
        return words, scenes.read_scene(row, scene_columns, names, has_boxes)

    return parse_table(source, trial_rows, parse_row, config, for_listener)


def _assemble_stimuli(
    rows: Sequence[ParsedRow],
    raw_design: pd.DataFrame,
    sources: Sequence[Source],
    config: SheetConfig,
) -> Stimuli:
    """Pads and stacks the trials."""
    shape = (len(rows), max(len(row.scene.labels) for row in rows))
    # If no column is an area, each object is one.
    has_areas = any(row.members for row in rows)
    areas: dict[str, np.ndarray] = {}
    spellings: dict[str, str] = {}  # files may spell a column in different cases
    for index, row in enumerate(rows):
        singletons = ((label, [position]) for position, label in enumerate(row.scene.labels))
        for name, positions in row.members.items() if has_areas else singletons:
            name = spellings.setdefault(name.lower(), name)
            if name not in areas:
                areas[name] = np.zeros(shape, bool)
            areas[name][index, positions] = True
    landmarks = {
        name: np.array([NO_WORD if (i := row.landmarks.get(name)) is None else i for row in rows])
        for name in dict.fromkeys(name for row in rows for name in row.landmarks)
    }
    boxes = None
    if any(row.boxes is not None for row in rows):
        boxes = np.zeros((*shape, 4))
        for padded_boxes, row in zip(boxes, rows, strict=True):
            if row.boxes is None:
                raise InputError(f"{row.location}: has no boxes, unlike the other tables")
            padded_boxes[: len(row.boxes)] = row.boxes
    indices = np.arange(max(len(row.edges) for row in rows))
    files = [source for source in sources if isinstance(source, str | os.PathLike)]
    return Stimuli(
        trials=[Trial(row.words, row.scene.names) for row in rows],
        object_labels=[row.scene.labels for row in rows],
        edges=np.array([row.edges.take(indices, mode="clip") for row in rows]),
        is_time_assumed=np.array([row.is_time_assumed.take(indices, mode="clip") for row in rows]),
        areas=areas,
        landmarks=landmarks,
        boxes=boxes,
        design=design.complete_design(raw_design, [row.display for row in rows]),
        cells=pd.DataFrame([row.cells for row in rows]).fillna(""),
        has_trial_column=design.has_trial_ids(raw_design),
        has_item_column=bool(raw_design["item"].any()),
        sources=[*files, *filter(None, [config.names, config.textgrids])],
        config=config,
    )
