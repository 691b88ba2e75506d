"""Settings for reading eye-tracking files."""

import dataclasses

from situated_jax.errors import InputError
from situated_jax.settings import Settings, setting


@dataclasses.dataclass(frozen=True)
class PeopleConfig(Settings):
    """The location of the recordings, and the properties that their files do not state."""

    people: str | None = setting(
        None, "Recordings: a table, an EyeLink .asc file, or a directory of either."
    )
    people_where: str | None = setting(
        None, "Select rows by column value, such as Lang=L1.", several=True
    )
    people_conditions: str | None = setting(
        None, "Select conditions, and optionally rename them: Targ=restrictive.", several=True
    )
    people_columns: str | None = setting(
        None, "Columns with non-standard names: participant=Subj,time=T,group=Lang.", several=True
    )
    people_unit: str | None = setting(
        None, "The time unit; by default the header's, or ms.", choices=("ms", "s", "us")
    )
    people_zero: str | None = setting(
        None, "Time zero in each recording: a column, a message, or `start`."
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class RecordingsConfig(PeopleConfig):
    """Adds the alignment, label and exclusion settings of `gaze analyze`, `fit` and `power`."""

    people_clock: str | None = setting(
        None,
        "What the recordings' time 0 is: `sentence` (its onset; each trial is then shifted to the "
        "word of --zero) or `zero` (already that word).",
        choices=("sentence", "zero"),
    )
    people_labels: str | None = setting(
        None, "Map look labels to areas, or to no object: Comp=competitor,Frame=none.", several=True
    )
    max_trackloss: float = setting(
        1.0, "Exclude recordings with a larger proportion of lost time.", within=(0, 1)
    )


def parse_pairs(flag: str, text: str | None) -> list[tuple[str, str]]:
    """Parses the value of `flag`, such as "Lang=L1,Group=2", into (name, value) pairs."""
    pairs = []
    for pair in text.split(",") if text else ():
        name, equals, value = pair.partition("=")
        if not (equals and name.strip()):
            raise InputError(f"--{flag}: expected NAME=VALUE, got {pair!r}")
        pairs.append((name.strip(), value.strip()))
    return pairs
