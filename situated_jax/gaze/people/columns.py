"""Assigns roles to the columns of an eye-tracking file, by the names that trackers export."""

import collections
import dataclasses
import re
from collections.abc import Sequence
from typing import NamedTuple

from situated_jax.errors import InputError, format_suggestion
from situated_jax.gaze.people.config import PeopleConfig, parse_pairs

LABEL_ROLES = ("participant", "trial", "item", "condition", "list", "group")
FIXATION_START_NAMES = "currentfixstart fixationstart fixstart startms"
# Normalized column names for each role, in order of precedence.
DEFAULT_NAMES = {
    "participant": "participant subject participantname participantid subjectid subj subjid "
    "recordingsessionlabel administrationid",
    "time": "currentfixstart timems timefromtrialonset time timestamp recordingtimestamp tnorm "
    f"times {FIXATION_START_NAMES}",
    "end": "currentfixend fixationend fixend",
    "duration": "currentfixduration",
    "trial": "trial trialid",
    "item": "item itemid presentedstimulusname medianame",
    "condition": "condition cond",
    "list": "list",
    "group": "group",
    "look": "object look currentfixinterestarealabel ialabel aoi",
    "share": "share prop proportion fixp",
    "trackloss": "trackloss",
    "x": "currentfixx gazepointx gazepointxdacspx gazepointxadcspx gazex fixationx xpos xpred x",
    "y": "currentfixy gazepointy gazepointydacspx gazepointyadcspx gazey fixationy ypos ypred y",
}
FILE_COLUMN = "Recording file"  # added to the tables of a directory
SESSION_NAMES = "recordingsessionlabel recordingname recordingfile administrationid"
PRESENTATION_NAMES = "trialindex presentation recording presentedstimulusname medianame"
MESSAGE_NAMES = "samplemessage message event eventvalue studioevent studioeventdata"
EYES = ("right", "left", "average")  # prefixes of Data Viewer's columns
FIRST_SAMPLE = "start"  # a value of --people_zero
TOBII_AREA = re.compile(r"AOI hit \[(?:.* - )?(.+)\]|AOI\[(.+)\]Hit(?:_\d+)?", re.IGNORECASE)

_UNITS = {"ms": "ms", "s": "s", "sec": "s", "us": "us", "μs": "us", "µs": "us"}
_BRACKETED_UNIT = re.compile(r"[\[(]\s*(ms|s|sec|us|μs|µs|px)\s*[\])]$", re.IGNORECASE)
_VWPRE_AREA = re.compile(r"IA_(?!(?:0|outside)_P$)(.+)_P", re.IGNORECASE)
_DEFAULT_AREA = re.compile(r"(target|competitor|distract[oe]r|cohort|rhyme|unrelated|other)\d*")


class Eye(NamedTuple):
    """The column indices for one eye. `look` is None if `x` and `y` are assigned to boxes."""

    look: int | None
    x: int | None = None
    y: int | None = None
    in_blink: int | None = None


type AreaColumns = dict[str, list[int]]  # Tobii has a column for each stimulus that has the area


@dataclasses.dataclass(frozen=True)
class Layout:
    """Column indices by role. Exactly one of `eyes` and `areas` is non-empty."""

    header: Sequence[str]
    labels: dict[str, int]  # the `LABEL_ROLES` that the file has
    sessions: list[int]  # identify a run of the tracker
    presentations: list[int]  # distinguish repeats of a trial within a session
    periods: list[int]  # Data Viewer's interest period
    filters: list[tuple[int, str]]  # from --people_where
    time: int
    unit: str | None  # from the flag or the header
    is_clock: bool  # time does not restart with each trial
    is_tobii: bool
    clock_start: int | None  # the trial's start on the tracker's clock
    zero: int | None
    messages: list[int]  # searched for --people_zero
    end: int | None  # of a fixation
    duration: int | None  # of a fixation
    eyes: list[Eye]
    areas: AreaColumns
    is_look_explicit: bool  # set by --people_columns
    share: int | None  # in a file with a row for each time and area
    trackloss: int | None
    sensor: int | None
    events: list[int]  # Tobii only, as are the next three
    validity: list[int]
    movement_type: int | None
    gaze_x: int | None
    required: list[int]  # all of the above

    @property
    def has_fixations(self) -> bool:
        return self.end is not None or self.duration is not None

    @property
    def has_coordinates(self) -> bool:
        """Whether objects are found from gaze coordinates, and not from labels."""
        return bool(self.eyes) and self.eyes[0].look is None


def normalize_name(name: str) -> str:
    """Removes a column name's unit, case and punctuation: "Time [ms]" becomes "time"."""
    return re.sub(r"[\W_]", "", _BRACKETED_UNIT.sub("", name).lower())


def get_header_names(config: PeopleConfig) -> dict[str, list[str]]:
    """Returns the normalized names that the participant and time columns may have."""
    pairs = parse_pairs("people_columns", config.people_columns)
    overrides = {role.lower(): name for role, name in pairs}
    return {
        role: [normalize_name(overrides[role])]
        if role in overrides
        else DEFAULT_NAMES[role].split()
        for role in ("participant", "time")
    }


def format_missing_column(role: str) -> str:
    """Returns the error message for a file that has no column for `role`."""
    hint = ", or give the directory of a file for each participant" if role == "participant" else ""
    return f"has no column {role!r}; name it with --people_columns={role}=COLUMN{hint}"


def find_layout(
    header: Sequence[str],
    config: PeopleConfig,
    areas: Sequence[str],
    *,
    prefer_areas: bool,
    has_boxes: bool,
) -> Layout:
    """Assigns the columns of `header` to roles.

    Args:
      header: The column names.
      config: The user's overrides and filters.
      areas: Names of columns that may hold an area's proportion.
      prefer_areas: Use those columns even if another names the fixated object.
      has_boxes: Whether gaze coordinates can be assigned to objects.

    Returns:
      The layout.
    """
    columns = _ColumnFinder(header, config)
    time = columns.find_role("time")
    if time is None or columns.find_role("participant") is None:
        raise InputError(format_missing_column("time" if time is None else "participant"))
    time_name = normalize_name(header[time])
    is_tobii = time_name == "recordingtimestamp"
    is_clock = is_tobii or time_name == "timestamp"
    unit_match = _BRACKETED_UNIT.search(header[time])
    zero, messages = _find_zero(columns, config.people_zero)
    filters = parse_pairs("people_where", config.people_where)
    eyes, area_columns = _find_gaze_columns(columns, areas, prefer_areas, has_boxes)
    end, duration = columns.find_role("end"), columns.find_role("duration")
    if end is None and duration is None and time_name in FIXATION_START_NAMES.split():
        end = columns.find_first("endms end")
        duration = columns.find_first("fixationduration fixduration durationms duration")
    labels = {role: columns.find_role(role) for role in LABEL_ROLES}
    return Layout(
        header=header,
        labels={role: index for role, index in labels.items() if index is not None},
        sessions=columns.find_all(SESSION_NAMES),
        presentations=columns.find_all(PRESENTATION_NAMES),
        periods=columns.find_all("iplabel") or columns.find_all("ipindex"),
        filters=[(columns.require(name, "people_where"), value) for name, value in filters],
        time=time,
        unit=config.people_unit or (_UNITS.get(unit_match[1].lower()) if unit_match else None),
        is_clock=is_clock,
        is_tobii=is_tobii,
        # Data Viewer times a fixation from the trial's start, whatever the interest period.
        clock_start=columns.find_first(f"{'ipstarttime' if is_clock else ''} trialstarttime"),
        zero=zero,
        messages=messages,
        end=end,
        duration=duration,
        eyes=eyes,
        areas=area_columns,
        is_look_explicit="look" in columns.explicit_roles,
        share=columns.find_role("share") if eyes and eyes[0].look is not None else None,
        trackloss=columns.find_role("trackloss"),
        sensor=columns.find_first("sensor" if is_clock else ""),
        events=columns.find_all("event studioevent" if is_tobii else ""),
        validity=columns.find_all("validityleft validityright"),
        movement_type=columns.find_first("eyemovementtype gazeeventtype"),
        gaze_x=columns.find_role("x") if is_tobii else None,
        required=sorted(columns.used_indices),
    )


class _ColumnFinder:
    """Looks up columns by name, and records their indices so that only those are read."""

    def __init__(self, header: Sequence[str], config: PeopleConfig) -> None:
        self.header = header
        self.used_indices: set[int] = set()
        self._indices_by_name = collections.defaultdict(list)
        for index, name in enumerate(header):
            self._indices_by_name[normalize_name(name)].append(index)
        self.explicit_roles = {}
        self.explicit_areas: AreaColumns = {}
        for key, name in parse_pairs("people_columns", config.people_columns):
            if key.lower() in DEFAULT_NAMES:
                self.explicit_roles[key.lower()] = self.require(name, "people_columns")
            else:
                self.explicit_areas[key] = [self.require(name, "people_columns")]

    def find_role(self, role: str) -> int | None:
        """Returns the user's column for `role`, or an unassigned one with a default name."""
        if role in self.explicit_roles:
            return self.explicit_roles[role]
        index = self.find_first(DEFAULT_NAMES[role])
        return None if index in self.explicit_roles.values() else index

    def find(self, name: str) -> int | None:
        indices = self._indices_by_name.get(normalize_name(name) or "-", [])
        indices = [i for i in indices if self.header[i].lower() == name.lower()] or indices
        if len(indices) > 1:
            names = " and ".join(repr(self.header[index]) for index in indices)
            raise InputError(f"the columns {names} have the same name; rename one")
        self.used_indices.update(indices)
        return indices[0] if indices else None

    def require(self, name: str, flag: str) -> int:
        # The exact spelling selects among columns whose names differ only in case.
        index = self.header.index(name) if self.header.count(name) == 1 else self.find(name)
        if index is None:
            hint = format_suggestion(name, self.header)
            raise InputError(f"--{flag}: there is no column {name!r}{hint}")
        self.used_indices.add(index)
        return index

    def find_first(self, names: str) -> int | None:
        return next((index for index in map(self.find, names.split()) if index is not None), None)

    def find_all(self, names: str) -> list[int]:
        """Returns every match, such as both `TRIAL_INDEX` and Experiment Builder's copy of it."""
        indices = [index for name in names.split() for index in self._indices_by_name[name]]
        self.used_indices.update(indices)
        return indices


def _find_gaze_columns(
    columns: _ColumnFinder, areas: Sequence[str], prefer_areas: bool, has_boxes: bool
) -> tuple[list[Eye], AreaColumns]:
    """Chooses the source of gaze: explicit columns, coordinates, labels, or area columns."""
    if "look" in columns.explicit_roles:
        return [Eye(columns.explicit_roles["look"])], {}
    if columns.explicit_areas:
        explicit_names = {name.lower() for name in columns.explicit_areas}
        others = [area for area in areas if area.lower() not in explicit_names]
        return [], columns.explicit_areas | _find_area_columns(columns, others)
    if has_boxes and (eyes := _find_coordinates(columns)):
        return eyes, {}
    if columns.explicit_roles.keys().isdisjoint({"x", "y"}):
        if area_columns := _find_tracker_areas(columns):
            return [], area_columns
        if eyes := _find_eye_labels(columns):
            return eyes, {}
        if prefer_areas and (area_columns := _find_area_columns(columns, areas)):
            return [], area_columns
        if eyes := _find_look_label(columns):
            return eyes, {}
        if area_columns := _find_plain_areas(columns, areas):
            return [], area_columns
    if _find_coordinates(columns):
        raise InputError(
            "has gaze coordinates but no areas; give --trials a sheet with a `boxes` column "
            "(x y w h for each object of `scene`), and --screen=WIDTH,HEIGHT"
        )
    raise InputError(
        f"has no column of looks, such as {', '.join(['object', 'FixP', *areas[:8]])}; name one "
        "with --people_columns=look=COLUMN, an area's with AREA=COLUMN, or coordinates with "
        "x=COLUMN,y=COLUMN"
    )


def _find_coordinates(columns: _ColumnFinder) -> list[Eye]:
    if columns.explicit_roles.keys().isdisjoint({"x", "y"}):
        eyes = [
            Eye(None, *(columns.find(f"{eye}_{name}") for name in ("GAZE_X", "GAZE_Y", "IN_BLINK")))
            for eye in EYES
        ]
        if eyes := [eye for eye in eyes if eye.x is not None and eye.y is not None]:
            return eyes
    x, y = columns.find_role("x"), columns.find_role("y")
    return [] if x is None or y is None else [Eye(None, x, y, columns.find("In_Blink"))]


def _find_eye_labels(columns: _ColumnFinder) -> list[Eye]:
    """Returns the eyes of Data Viewer's sample report, unless VWPre has already chosen one."""
    if columns.find("IA_LABEL") is not None:
        return _find_look_label(columns)
    return [
        Eye(look, columns.find(f"{eye}_GAZE_X"), in_blink=columns.find(f"{eye}_IN_BLINK"))
        for eye in EYES
        if (look := columns.find(f"{eye}_INTEREST_AREA_LABEL")) is not None
    ]


def _find_look_label(columns: _ColumnFinder) -> list[Eye]:
    look = columns.find_role("look")
    return [] if look is None else [Eye(look, in_blink=columns.find("In_Blink"))]


def _find_area_columns(columns: _ColumnFinder, areas: Sequence[str]) -> AreaColumns:
    indices = [index for area in areas if (index := columns.find(area)) is not None]
    return {columns.header[index].strip("_"): [index] for index in indices}


def _find_plain_areas(columns: _ColumnFinder, areas: Sequence[str]) -> AreaColumns:
    """Returns the requested areas, or else `FixP`, or else columns named like `target`."""
    default_names = [
        name for name in columns.header if _DEFAULT_AREA.fullmatch(normalize_name(name))
    ]
    if requested := _find_area_columns(columns, areas):
        # An underscore prefix marks a column as an area, and not as a stimulus name.
        prefixed_names = [name for name in default_names if name.startswith("_")]
        return requested | _find_area_columns(columns, prefixed_names)
    return _find_area_columns(columns, ["FixP"]) or _find_area_columns(columns, default_names)


def _find_tracker_areas(columns: _ColumnFinder) -> AreaColumns:
    """Returns Tobii's hit columns, or VWPre's proportion columns."""
    areas = collections.defaultdict(list)
    for index, name in enumerate(columns.header):
        if match := TOBII_AREA.fullmatch(name) or _VWPRE_AREA.fullmatch(name):
            areas[next(filter(None, match.groups()))].append(index)
            columns.used_indices.add(index)
    return dict(areas)


def _find_zero(columns: _ColumnFinder, marker: str | None) -> tuple[int | None, list[int]]:
    """Returns the column named `marker`, or else the columns in which it may be a message."""
    if marker is None:
        return None, []
    if (column := columns.find(marker)) is not None or marker.lower() == FIRST_SAMPLE:
        return column, []
    if messages := columns.find_all(MESSAGE_NAMES):
        return None, messages
    hint = format_suggestion(marker, columns.header)
    raise InputError(f"--people_zero: there is no column {marker!r}, and no message column{hint}")
