"""The settings of a comprehension condition, and of a gaze simulation."""

import collections
import dataclasses
import re
from typing import Any

from situated_jax.comprehension.asrn.gates import GATES, is_gamma_used
from situated_jax.comprehension.belief.networks import NETWORKS
from situated_jax.errors import InputError
from situated_jax.gaze.people.config import PeopleConfig
from situated_jax.gaze.stimuli.config import ONSETS_HELP
from situated_jax.settings import Settings, setting

KIND = "comprehension"
WORKDIR = "runs/comprehension"
SEEDS = 5
IDEAL = "ideal"
SLOT = "slot"
BUILT_IN_MODELS = ("srn", "asrn", "asrn_plus", "asrn_bck", SLOT, IDEAL)
# A live view, which follows `add_gate` and `add_network`. It lists the last map first.
ALL_MODELS = collections.ChainMap[str, Any]({IDEAL: None}, NETWORKS, GATES).keys()
PAPER_ONLY = dict.fromkeys((SLOT, IDEAL))
MAX_EVENT_COUNT = 20
SAMPLING_SETTINGS = ("scenes", "events", "test_events", "shared_rate")


def _make_network_defaults(default: float) -> dict[str, float | None]:
    return {SLOT: default, IDEAL: None}


@dataclasses.dataclass(frozen=True)
class Config(Settings):
    """One condition. The defaults are the paper's basic condition, with its best network."""

    model: str = setting("asrn_bck", "The model.", choices=ALL_MODELS)
    world: str | None = setting(None, "A world file; by default the built-in world.")
    scene_rate: float = setting(
        1.0,
        "The proportion of training sentences that are paired with their scene.",
        within=(0, 1),
        batched=True,
    )
    event_rate: float = setting(
        1.0,
        "The proportion of a training scene's events that are depicted; objects always are.",
        within=(0, 1),
        batched=True,
        by_model=_make_network_defaults(0.8),
    )
    events: str = setting("2", "Events per scene: an integer, or a range such as 2-3.")
    test_events: str | None = setting(None, "Events per held-out scene; by default --events.")
    scenes: int = setting(
        10_000, "The number of scenes, split 70/30 by described event.", within=(10, 1_000_000)
    )
    hidden: int = setting(
        150, "The number of hidden units.", within=(1, 4096), by_model=_make_network_defaults(128)
    )
    window: int = setting(
        3, "The truncation length of BPTT, in words.", within=(1, 20), by_model=PAPER_ONLY
    )
    epochs: int = setting(
        120,
        "Passes over the training scenes.",
        within=(1, 100_000),
        by_model=_make_network_defaults(20),
    )
    learning_rate: float = setting(
        0.01,
        "The step size.",
        within=(0, 100),
        batched=True,
        by_model=_make_network_defaults(0.005),
    )
    gamma: float = setting(
        0.3,
        "The minimum gate factor of asrn_plus. It is also passed to a custom gate.",
        within=(0, 1),
        batched=True,
        by_model=dict.fromkeys(("srn", "asrn", "asrn_bck")) | PAPER_ONLY,
    )
    init_scale: float = setting(
        0.3, "Initial weights are uniform in ± this.", within=(0, 10), by_model=PAPER_ONLY
    )
    reset: bool = setting(
        False, "Clear the hidden state before each sentence.", by_model=PAPER_ONLY
    )
    split: str = setting(
        "test",
        "The split to score. Validation events are removed from the training events. "
        "With seen, every event is trained on, and new scenes of those events are scored.",
        choices=("test", "validation", "seen"),
    )
    data_seed: int = setting(
        0, "Seeds the scenes, their split and their codes.", within=(0, 2**31 - 1)
    )
    shared_rate: float = setting(
        0.0,
        "The proportion of scenes in which two events are made to share a constituent: a common "
        "patient, or one's agent as the other's patient.",
        within=(0, 1),
    )
    scenes_file: str | None = setting(
        None,
        "A table of your own scenes to use instead of sampled ones, with the columns scene and "
        "sentence, and optionally event and split.",
    )

    def __post_init__(self) -> None:
        model = str(self.model or "").strip().lower()
        if re.fullmatch(r"\w+", model) and self.model is not None and model not in ALL_MODELS:
            raise InputError(
                f"--model={model}: choose from {', '.join(ALL_MODELS)}; for your own model, pass "
                "--import=FILE.py, or in Python call add_gate or add_network first"
            )
        super().__post_init__()
        train_counts, _ = self.parse_event_counts()
        if self.shared_rate and max(train_counts) < 2:
            raise InputError(f"--shared_rate={self.shared_rate} needs --events of at least 2")
        for name in SAMPLING_SETTINGS if self.scenes_file else ():
            if getattr(self, name) != getattr(Config, name):
                raise InputError(f"--{name} applies to sampled scenes, not to --scenes_file")

    @property
    def family(self) -> str:
        """The built-in model whose defaults apply."""
        if self.model in BUILT_IN_MODELS:
            return self.model
        if self.model in NETWORKS:
            return SLOT
        return "asrn_plus" if is_gamma_used(GATES[self.model]) else "asrn"

    def parse_event_counts(self) -> tuple[range, range]:
        """Returns the possible numbers of events in a training scene and in a held-out scene."""
        test_events = self.test_events or self.events
        return _parse_range("events", self.events), _parse_range("test_events", test_events)


def _parse_range(name: str, text: str) -> range:
    match = re.fullmatch(r"([1-9][0-9]?)(?:-([1-9][0-9]?))?", text)
    counts = range(int(match[1]), int(match[2] or match[1]) + 1) if match else range(0)
    if not counts or counts[-1] > MAX_EVENT_COUNT:
        raise InputError(
            f"--{name}={text}: expected 1 to {MAX_EVENT_COUNT}, or a range such as 2-3"
        )
    return counts


@dataclasses.dataclass(frozen=True, kw_only=True)
class GazeConfig(PeopleConfig):
    """The timing of a gaze simulation in milliseconds, and the human data to plot beside it."""

    areas: str | None = setting(
        None,
        "The trials' columns that name areas of interest; by default all that name objects. "
        "If there is no column `scene`, these form the scene.",
        several=True,
    )
    columns: str | None = setting(
        None, "Assigns roles to columns: sentence=Text,condition=VerbType.", several=True
    )
    textgrids: str | None = setting(None, "A directory of Praat TextGrids with the words' times.")
    word_ms: int = setting(
        400, "A word's duration, if the trials have no column `durations`.", within=(1, 10_000)
    )
    saccade_ms: int = setting(200, "The lag from a word to its effect on gaze.", within=(0, 10_000))
    fixation_ms: int = setting(250, "The mean duration of a fixation.", within=(1, 10_000))
    sample_ms: int = setting(50, "The sampling interval.", within=(1, 1000))
    after_ms: int = setting(600, "The recording time after a sentence ends.", within=(0, 60_000))
    zero_word: int = setting(
        1, "The word at whose onset time is 0; -1 is the last.", within=(-50, 50)
    )
    repeats: int = setting(1, "Repetitions of each trial per participant.", within=(1, 10_000))
    onsets: str | None = setting(None, ONSETS_HELP, several=True)
    allow_held_out: bool = setting(
        False, "Accept trials whose event was held out of training, to test generalisation."
    )
