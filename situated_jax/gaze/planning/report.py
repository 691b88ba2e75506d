"""`gaze power` and its report."""

import dataclasses
import functools
import logging
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from situated_jax.errors import InputError, error_context
from situated_jax.gaze import figures, statistics
from situated_jax.gaze.analysis import contrasts
from situated_jax.gaze.analysis.data import read_dataset
from situated_jax.gaze.analysis.effects import ContrastData
from situated_jax.gaze.config import parse_window
from situated_jax.gaze.people.config import RecordingsConfig
from situated_jax.gaze.planning import simulation
from situated_jax.gaze.planning.config import (
    MAX_PARTICIPANT_COUNT,
    MIN_PARTICIPANT_COUNT,
    PowerConfig,
)
from situated_jax.gaze.planning.pilot import build_pilot_plan
from situated_jax.gaze.planning.simulation import Plan
from situated_jax.io.sources import Source, get_source_name
from situated_jax.reporting.provenance import Provenance, collect_provenance
from situated_jax.reporting.report import Plot, Report, Table
from situated_jax.reporting.style import COLORS, plot_style

log = logging.getLogger(__name__)

MAX_TRIAL_COUNT = 10**9  # simulated for the table, which takes about a minute
MAX_SEARCH_TRIAL_COUNT = 10**8  # simulated at one size of the search
PILOT_BIN_MS = 50
TEST_LABELS = {
    "by_participant": "by participant (F1)",
    "by_item": "by item (F2)",
    "both": "both F1 and F2",
    "quasi_f": "by both at once (quasi-F)",
}


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Power(Report):
    """How often simulated experiments of each size detect an effect.

    Attributes:
      table: For each number of `participants`, the `power` of the design's primary test, and that
        of each test: `by_participant`, `by_item`, `both` and `quasi_f`.
      required_participants: The smallest sample that reaches `target_power`, or None.
      target_power: The requested power.
      description: The design, the effect and the required sample, in words.
    """

    TITLE: ClassVar = "Power"
    COMMAND: ClassVar = "gaze power"
    FILE_NAMES: ClassVar = ("power.csv",)
    FIGURE_NAMES: ClassVar = ("power",)
    FIGURE_FORMATS: ClassVar = ("png", "pdf", "svg")

    table: pd.DataFrame
    required_participants: int | None
    target_power: float
    description: str
    inputs: Sequence[Source | None]
    provenance: Provenance
    _primary_test: str

    @functools.cached_property
    @plot_style()
    def figure(self) -> Figure:
        """Each test's power by sample size. The primary test's line is thick."""
        figure = figures.NotebookFigure(figsize=(6, 3.8), layout="constrained")
        axes, sizes = figure.subplots(), self.table["participants"]
        axes.axhline(self.target_power, color="0.8", linewidth=0.7)
        for (test, label), color in zip(TEST_LABELS.items(), COLORS, strict=False):
            if self.table[test].notna().any():
                width = 2.5 if test == self._primary_test else 1
                axes.plot(sizes, self.table[test], ".-", color=color, linewidth=width, label=label)
        axes.set(xlabel="Participants", ylabel="Power", ylim=(0, 1.02))
        axes.locator_params(axis="x", integer=True, min_n_ticks=1)
        figure.legend(loc="outside lower center", ncols=2, frameon=False)
        return figure

    def build_files(self) -> dict[str, pd.DataFrame]:
        return {"power.csv": self.table.assign(required_participants=self.required_participants)}

    def build_tables(self) -> Iterator[Table]:
        yield Table(
            "Power", "The proportion of simulated experiments that are significant.", self.table
        )

    def build_plots(self) -> Iterator[Plot]:
        yield Plot("Power by sample size", self.description, "power", self.figure)

    def __repr__(self) -> str:
        return f"{super().__repr__()}\n\n{self.description}"


class _Basis(NamedTuple):
    """A plan, and where it comes from."""

    plan: Plan
    contrast: contrasts.Contrast
    origin: str  # describes the source of the effect
    size_step: int  # sample sizes in multiples of this balance the lists
    has_items: bool
    sources: list[Source]
    models: dict[str, str]


def power(trials: Source | None = None, *, people: Source | None = None, **settings: Any) -> Power:
    """Simulates an experiment at several sample sizes, and counts its significant results.

    Args:
      trials: The sheet of trials, as for `predict`. It is optional with `people`.
      people: A pilot's recordings, as for `analyze`. Without them, the model predicts the effect.
      **settings: The flags of `situated gaze power`, such as `contrast="restrictive,neutral"`.

    Returns:
      The power of each test, and the smallest sufficient sample.
    """
    config = PowerConfig(**settings)
    if people is not None:
        basis = _plan_from_pilot(people, trials, config)
    elif trials is not None:
        basis = _plan_from_model(trials, config)
    else:
        raise InputError("give --trials, or a pilot's recordings as --people")
    plan, sizes = _apply_settings(basis.plan, config), config.parse_sample_sizes()

    def simulate(size: int, count: int = config.simulations) -> dict[str, float]:
        return simulation.simulate_power(
            plan, size, alpha=config.alpha, simulation_count=count, seed=config.seed
        )

    table = pd.DataFrame({"participants": size} | simulate(size) for size in sizes)
    if not basis.has_items:
        table[["by_item", "both", "quasi_f"]] = np.nan
    trial_count = (plan.lists > 0).sum(axis=1).mean()
    max_size = min(
        MAX_PARTICIPANT_COUNT, int(MAX_SEARCH_TRIAL_COUNT / trial_count / config.simulations)
    )
    candidates = range(basis.size_step, max_size + 1, basis.size_step)
    required = None
    if abs(plan.effect) > 1e-9:
        required = simulation.find_sample_size(
            lambda size, count: simulate(size, count)["power"],
            dict(zip(sizes, table["power"], strict=True)),
            config.target_power,
            candidates[(MIN_PARTICIPANT_COUNT - 1) // basis.size_step :],
            config.simulations,
        )
    design = simulation.build_design(plan, max(*sizes, 2 * len(plan.lists)))
    design = design if basis.has_items else design._replace(items=None)
    origin = basis.origin if config.effect is None else "as given"
    scaling = "" if config.effect_scale == 1 else f", times {config.effect_scale:g}"
    conclusion = (
        f"{required} participants are the fewest that reach a power of {config.target_power:g}."
        if required
        else f"No sample of up to {max(max_size, *sizes):,} reaches {config.target_power:g}."
    )
    items = f", with {plan.cells.items.max() + 1} items" if basis.has_items else ""
    description = (
        f"The effect ({basis.contrast.name}) is {plan.effect:+z.3f} of all samples in the window "
        f"({origin}{scaling}). The design is {design.description}{items}, so power is that of "
        f"the test {TEST_LABELS[design.primary_test]}. {conclusion}"
    )
    return Power(
        table.assign(effect=round(plan.effect, 9) + 0.0),
        required,
        config.target_power,
        description,
        [config.linking, *basis.sources],
        collect_provenance(config, basis.models),
        design.primary_test,
    )


def _plan_from_model(trials: Source, config: PowerConfig) -> _Basis:
    # Deferred, as a pilot's analysis needs no JAX.
    from situated_jax.gaze.experiment import Experiment
    from situated_jax.gaze.linking import rule, timeline
    from situated_jax.gaze.planning.prediction import build_predicted_plan

    config.reject_unused(RecordingsConfig.get_names(), "needs --people")
    experiment = Experiment.read(trials, config, with_fillers=False)
    stimuli, linking = experiment.stimuli, experiment.linking
    if not (area := config.area or stimuli.target):
        raise InputError(f"choose an --area from {', '.join(list(stimuli.areas)[:20])}")
    conditions = list(stimuli.design["condition"].unique())
    contrast = contrasts.parse_contrast(area, config.contrast, stimuli.areas, conditions)
    grid = timeline.build_timeline(stimuli.edges)
    is_inside = grid.get_window_mask(parse_window(config.window))
    # The design is validated on uniform looks, before the listener is loaded.
    uniform = rule.compute_uniform_proportions(stimuli.is_present)[:, None]
    _apply_settings(build_predicted_plan(stimuli, linking, uniform, is_inside, contrast), config)
    if config.effect is None:
        compared = [term.condition for term in contrast.terms if term.condition]
        if reasons := experiment.find_scope_reasons(compared):
            item, reason = next(iter(reasons.items()))
            raise InputError(
                f"the model cannot predict the effect of {len(reasons)} item(s), such as {item}: "
                f"{reason}; give the effect yourself, as in --effect=0.08"
            )
    proportions = timeline.predict_proportions(
        linking.rule, experiment.compute_evidence(), grid.times
    )
    plan = build_predicted_plan(stimuli, linking, proportions, is_inside, contrast)
    return _Basis(
        plan,
        contrast,
        "as predicted",
        len(plan.lists),
        True,
        [*stimuli.sources],
        experiment.describe_models(),
    )


def _plan_from_pilot(people: Source, trials: Source | None, config: PowerConfig) -> _Basis:
    config.reject_unused(["linking", "language_model"], "has no effect with --people")
    pilot = read_dataset(people, trials, config, PILOT_BIN_MS)
    observations = pilot.observations
    targets = [name for name in observations.areas if name.lower().startswith("target")]
    if not (area := config.area or next(iter(targets), None)):
        raise InputError(f"choose an --area from {', '.join(list(observations.areas)[:20])}")
    conditions, groups = contrasts.list_levels(observations, pilot.stimuli)
    contrast = contrasts.parse_contrast(
        area, config.contrast, observations.areas, conditions, groups
    )
    with error_context(get_source_name(people)):
        data = ContrastData.select(
            observations, contrast, observations.get_window_mask(parse_window(config.window))
        )
        plan = build_pilot_plan(data)
    estimate = statistics.estimate_contrast(data.window_means, data.design.participants)
    effect, margin = estimate.effect.item(), estimate.margin.item()
    origin = f"the pilot's, whose 95% interval is {effect - margin:+.3f} to {effect + margin:+.3f}"
    list_count = len(data.design.participants.list_blocks)
    return _Basis(plan, contrast, origin, list_count, data.items is not None, pilot.sources, {})


def _apply_settings(plan: Plan, config: PowerConfig) -> Plan:
    """Sets the plan's items, repeats, track loss and effect, and validates the sample sizes."""
    if config.items:
        plan = simulation.resize_items(plan, config.items)
    plan = plan._replace(lists=plan.lists * config.repeats, trackloss=config.trackloss)
    if config.effect is None:
        plan = simulation.transform_effect(plan, config.effect_scale)
    else:
        plan = simulation.transform_effect(plan, 0, config.effect * config.effect_scale)
    if np.bincount(plan.cells.terms, minlength=len(plan.weights)).min() < 2:
        raise InputError("a test by item needs two items in each condition; plan more with --items")
    sizes = config.parse_sample_sizes()
    if (plan.lists > 0).sum(axis=1).mean() * sum(sizes) * config.simulations > MAX_TRIAL_COUNT:
        raise InputError(
            f"over {MAX_TRIAL_COUNT:,} trials to simulate; lower --simulations or --participants"
        )
    grouping = simulation.build_design(plan, sizes[0]).participants
    if np.bincount(grouping.blocks, minlength=len(grouping.signs)).min() < 2:
        raise InputError(
            f"--participants={sizes[0]} leaves a condition with under two participants"
        )
    return plan
