"""Linking files: the rule's parameters for a type of tracker, and the variance components."""

from pathlib import Path
from typing import Annotated, Any

import msgspec
import pandas as pd

from situated_jax.errors import InputError, error_context
from situated_jax.gaze.linking.rule import Rule
from situated_jax.io.checksums import compute_checksum
from situated_jax.io.paths import PathLike
from situated_jax.io.text import read_text

FORMAT = 2
BUNDLED_PATHS = {
    name: Path(__file__).with_name(f"{name}.json") for name in ("lab", "webcam", "scene")
}
AUTOCORRELATION_LAGS_MS = (50, 100, 200, 400, 800, 1600)

type Fraction = Annotated[float, msgspec.Meta(ge=0, lt=1)]
type StandardDeviation = Annotated[float, msgspec.Meta(ge=0, le=10)]


class ListenerParameters(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The parameters of `Rule` that describe people, and are shared by all trackers."""

    weights: dict[str, Annotated[float, msgspec.Meta(ge=-100, le=100)]]
    saccade_ms: Annotated[float, msgspec.Meta(ge=0, le=10_000)]
    fixation_ms: Annotated[float, msgspec.Meta(ge=1, le=10_000)]


class Tracker(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The parameters that describe an eye tracker."""

    lag_ms: Annotated[float, msgspec.Meta(ge=-10_000, le=10_000)] = 0
    noise: Fraction = 0
    off_objects: Fraction = 0  # the fraction of samples that are on no object


class Variation(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Standard deviations around the rule's prediction.

    Attributes:
      participant: Of the gain on a participant's deviation from uniform proportions.
      item: Of the log odds of fixating one object of an item, in all its conditions.
      item_by_condition: The same, for one condition alone.
      autocorrelation: Of fixating an object within a trial, at `AUTOCORRELATION_LAGS_MS`.
    """

    participant: StandardDeviation = 0
    item: StandardDeviation = 0
    item_by_condition: StandardDeviation = 0
    autocorrelation: Annotated[tuple[Fraction, ...], msgspec.Meta(min_length=6, max_length=6)] = (
        0,
    ) * 6


class Linking(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The parameters that map a listener's evidence to a tracker's samples."""

    format: int = FORMAT
    language_model: str | None = None  # the one with which the weights were fitted
    listener: ListenerParameters
    tracker: Tracker = Tracker()
    variation: Variation = Variation()

    @property
    def rule(self) -> Rule:
        """The parameters of the expected proportions, as a pytree."""
        listener, tracker = self.listener, self.tracker
        return Rule(
            listener.weights,
            saccade_ms=float(listener.saccade_ms),
            fixation_ms=float(listener.fixation_ms),
            lag_ms=float(tracker.lag_ms),
            noise=float(tracker.noise),
        )

    def table(self) -> pd.DataFrame:
        """Returns a table with a row for each parameter."""
        rows = [("weight", name, value) for name, value in self.listener.weights.items()]
        for section in ("listener", "tracker", "variation"):
            values = msgspec.structs.asdict(getattr(self, section))
            rows += [(section, name, value) for name, value in values.items() if name != "weights"]
        return pd.DataFrame(rows, columns=["part", "parameter", "value"]).astype(str)

    def to_json(self) -> bytes:
        """Returns the content of a linking file, with its checksum."""
        document = msgspec.to_builtins(self)
        content = msgspec.json.encode({"checksum": _compute_document_checksum(document)} | document)
        return msgspec.json.format(content) + b"\n"


def load_linking(source: PathLike = "lab") -> Linking:
    """Reads linking parameters.

    Args:
      source: "lab", "webcam" or "scene" for bundled parameters, or a file that `gaze fit` wrote.

    Returns:
      The parameters, migrated to the current format.

    Raises:
      InputError: If the file is malformed, is of a newer format, or does not match its checksum.
    """
    path = BUNDLED_PATHS.get(str(source).lower(), source)
    text = read_text(path, limit_mb=1)
    with error_context(path):
        try:
            document = msgspec.json.decode(text, type=dict)
            version = msgspec.convert(document.get("format", 1), int)
            if version > FORMAT:
                raise InputError(f"format {version} needs a newer situated_jax")
            if document.pop("checksum", None) not in (None, _compute_document_checksum(document)):
                raise InputError(
                    "its values do not match its checksum, so it is damaged; "
                    'if you edited it on purpose, delete the line "checksum"'
                )
            linking = msgspec.convert(document, Linking)
        except msgspec.DecodeError as error:
            raise InputError(f"not a linking file ({error})") from None
    return linking if version == FORMAT else _migrate_format_1(linking)


def _compute_document_checksum(document: dict[str, Any]) -> str:
    """The checksum is of the values, so that line endings, encoding and key order do not count."""
    return compute_checksum(msgspec.json.encode(document, order="sorted"))


def _migrate_format_1(linking: Linking) -> Linking:
    """Format 1 had no weights for the cues `named_earlier` and `detail`."""
    weights = linking.listener.weights | {"named_earlier": 0.0, "detail": 0.0}
    listener = msgspec.structs.replace(linking.listener, weights=weights)
    return msgspec.structs.replace(linking, format=FORMAT, listener=listener)
