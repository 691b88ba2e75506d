"""The settings of the `gaze` commands. Times are in milliseconds."""

import dataclasses
import re

from situated_jax.errors import InputError
from situated_jax.gaze.stimuli.config import SheetConfig
from situated_jax.settings import setting

LANGUAGE_MODEL = "HuggingFaceTB/SmolLM2-135M"


@dataclasses.dataclass(frozen=True, kw_only=True)
class ExperimentConfig(SheetConfig):
    """The settings of every command that runs a listener."""

    language_model: str = setting(
        LANGUAGE_MODEL,
        "A Llama, Qwen2 or Qwen3 model: its name on Hugging Face, or a directory.",
    )
    listener: str | None = setting(
        None,
        "For a table with `boxes`, a file of `grounding export`; by default the bundled listener.",
        sweepable=False,
    )
    linking: str = setting(
        "lab",
        "The linking rule's parameters: lab, webcam, or a file that `gaze fit` wrote. With `boxes`,"
        " lab selects those for real scenes.",
    )
    contrast: str | None = setting(
        None,
        "Two conditions A,B for the effect A minus B, or four for (A minus B) minus (C minus D).",
        several=True,
    )
    window: str | None = setting(
        None, "The analysis window's start and end, relative to --zero: 200,800.", several=True
    )
    seed: int = setting(0, "The random seed.", within=(0, 2**31 - 1))

    def __post_init__(self) -> None:
        super().__post_init__()
        self.window_ms()

    def window_ms(self) -> tuple[float, float] | None:
        """Returns the analysis window as (start, end), or None if there is none."""
        return parse_window(self.window)


@dataclasses.dataclass(frozen=True, kw_only=True)
class PredictConfig(ExperimentConfig):
    """The settings of `gaze predict`."""

    participants: int | None = setting(
        None,
        "Participants to simulate for looks.csv; by default one per list.",
        within=(1, 100_000),
    )
    pool: str | None = setting(
        None,
        "A directory of spare images, or a file that lists them, to replace flagged distractors.",
        sweepable=False,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        self.parse_contrast()

    def parse_contrast(self) -> list[str]:
        """Returns the names in `contrast`: none, two or four."""
        names = [name.strip() for name in self.contrast.split(",")] if self.contrast else []
        if len(names) not in (0, 2, 4) or len(set(names)) < len(names):
            raise InputError(
                f"--contrast={self.contrast}: expected two or four distinct conditions, as in A,B"
            )
        return names


def parse_window(text: str | None) -> tuple[float, float] | None:
    """Parses the value of `--window`.

    Args:
      text: A start and an end in milliseconds, such as "200,800", or None.

    Returns:
      The start and the end, or None if `text` is None.
    """
    if text is None:
        return None
    match = re.fullmatch(r"(-?\d+(?:\.\d*)?)\s*(?:[,:-]|\.\.)\s*(-?\d+(?:\.\d*)?)", text)
    if not match or float(match[2]) - float(match[1]) < 50:
        raise InputError(
            f"--window={text}: expected a start and an end at least 50 ms later, such as 200,800"
        )
    return float(match[1]), float(match[2])
