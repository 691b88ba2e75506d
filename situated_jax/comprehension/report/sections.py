"""Assembles the tables and figures of a comprehension report."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from situated_jax.comprehension.asrn import train as asrn_train
from situated_jax.comprehension.asrn.gates import GATES
from situated_jax.comprehension.belief.networks import NETWORKS
from situated_jax.comprehension.config import KIND, WORKDIR
from situated_jax.comprehension.data.trials import parse_event
from situated_jax.comprehension.evaluate import Data
from situated_jax.comprehension.inference import Listener, read_config, restore_listener
from situated_jax.comprehension.report import claims, clustering, figures, published
from situated_jax.comprehension.scenes import Scenes
from situated_jax.reporting import summaries
from situated_jax.reporting.report import Plot, Table
from situated_jax.runs import RunFolder, results
from situated_jax.runs.program import make_epoch_key
from situated_jax.runs.run_directory import Run
from situated_jax.runs.run_report import make_report_function
from situated_jax.xla import UNOPTIMISED, make_tuned_jit

PAPER_SCENE = "boy chases dog; girl looks-at boy; house; sparrow"
PAPER_SENTENCE = "boy chases dog"
CLUSTERING_SCENE_COUNT = 2000
MAX_BASELINE_SEED_COUNT = 5
METRIC_DESCRIPTIONS = {
    "cos": "cosine of output and target",
    "EV": "agent, action and patient all correct",
    "OBJ": "both objects correct",
    "EVe": "EV without the scene",
    "OBJe": "OBJ without the scene",
    "EVa1": "action correct after the subject",
    "EVp1": "patient correct after the subject",
    "EVp2": "patient correct after the verb",
    "OBJ1": "OBJ after the subject",
    "OBJ2": "OBJ after the verb",
    "EVa1_W": "a possible action after the subject",
    "EVp1_W": "a possible patient after the subject",
    "EVp2_W": "a possible patient after the verb",
    "EVo": "EV with only the scene's objects",
    "EVp2o": "EVp2 with only the scene's objects",
}
SHARED_RATE_NOTE = (
    " Patient scores at shared_rate=0 are below the paper's because a scene's events are sampled "
    "independently, so they rarely share an object. The paper's events may share a constituent, at "
    "a rate that it does not state. Sweep --shared_rate to compare."
)


def iter_sections(directories: Sequence[RunFolder]) -> Iterator[Table | Plot]:
    """Yields the scores beside the paper's and beside baselines, its claims, and its figures."""
    for directory in directories:
        for condition in _group_runs(directory):
            read_config(directory, condition)  # Raises if a user's model is not registered.
    scores, labels = results.read_scores(directories), results.get_label_columns(directories)
    yield from _iter_score_tables(scores, labels)
    if scores["model"].isin(NETWORKS).any():
        yield _build_baseline_table(directories, scores, labels)
    # Conditions that differ in any other setting are not a test of a claim.
    if set(labels) <= set(claims.Cell._fields) and len(rows := claims.evaluate_claims(scores)):
        caption = (
            "A claim holds if the 95% interval of each of its differences, paired by seed, has "
            "the predicted sign. It does not hold if one has the opposite sign, and is otherwise "
            "not shown."
        )
        yield Table("The paper's claims", caption, rows)
    yield from _iter_network_analyses(directories[0], labels)


def _group_runs(directory: RunFolder) -> dict[str, list[Run]]:
    runs_by_condition: dict[str, list[Run]] = {}
    for run in directory.list_finished_runs():
        runs_by_condition.setdefault(run.condition, []).append(run)
    return runs_by_condition


def _iter_score_tables(scores: pd.DataFrame, labels: list[str]) -> Iterator[Table]:
    has_two_events = scores["events"] == "2"
    is_restricted = has_two_events & (scores["scene_rate"] < 1)
    is_basic = has_two_events & ~is_restricted
    masks = is_basic, is_restricted, is_basic, is_basic, is_restricted, ~has_two_events  # II to VII
    for paper_table, mask in zip(published.TABLES, masks, strict=True):
        if mask.any():
            rows, title, metrics = scores[mask], paper_table.title, paper_table.metrics
            get_published = functools.partial(published.get_published_scores, paper_table)
            table = _build_table(title, rows, labels, metrics, get_published)
            if _has_patient_difference(rows, get_published):
                table = table._replace(caption=table.caption + SHARED_RATE_NOTE)
            yield table
    if not scores["model"].isin(GATES).all():
        metrics = "EV", "EVp2", "EVo", "EVp2o", "EVe"
        yield _build_table("With events, objects only, or no scene", scores, labels, metrics)


def _has_patient_difference(scores: pd.DataFrame, get_published: summaries.PublishedScores) -> bool:
    """Returns whether a run with scenes and independent events is below the paper's EVp1."""
    rows = scores[(scores["metric"] == "EVp1") & (scores["scene_rate"] > 0)].to_dict("records")
    return any(
        row.get("shared_rate", 0) in (0, "default")
        and row["value"] < get_published(row).get("EVp1", 0)
        for row in rows
    )


def _build_table(
    title: str,
    scores: pd.DataFrame,
    labels: list[str],
    metrics: Sequence[str],
    get_published: summaries.PublishedScores = lambda settings: {},
) -> Table:
    metrics = [metric for metric in metrics if (scores["metric"] == metric).any()]
    legend = "; ".join(f"{metric}: {METRIC_DESCRIPTIONS[metric]}" for metric in metrics)
    cells = summaries.build_score_table(scores, labels, metrics, get_published)
    data = "new scenes of training events" if (scores["split"] == "seen").all() else "held-out data"
    return Table(title, f"On {data}. {legend}.", cells)


def _build_baseline_table(
    directories: Sequence[RunFolder], scores: pd.DataFrame, labels: list[str]
) -> Table:
    baseline_rows = [row for path in directories for row in _iter_baseline_rows(path, labels)]
    rows = pd.concat([scores[scores["model"].isin(NETWORKS)], pd.DataFrame(baseline_rows)])
    metrics = "EV", "EVa1", "EVp1", "EVp2", "EVo", "EVe"
    table = _build_table("What training adds", rows, labels, metrics)
    caption = (
        f"{table.caption} The agent rule selects any depicted event with the sentence's agent. "
        "slot matches words to depicted events by design, so it scores well untrained."
    )
    return table._replace(caption=caption)


def _iter_baseline_rows(directory: RunFolder, labels: list[str]) -> Iterator[dict[str, Any]]:
    """Yields tidy held-out scores of each Flax network's initial weights, and of the agent rule."""
    from situated_jax.comprehension.belief import baselines  # Imports Flax.
    from situated_jax.comprehension.beliefs import Shape

    for condition, runs in _group_runs(directory).items():
        if directory.get_settings(condition)["model"] not in NETWORKS:
            continue
        listener = restore_listener(directory, runs[0])
        config, world = listener.config, listener.world
        data = Data.from_corpus(world, listener.corpus)
        shape = Shape(config.model, world, config.hidden)
        untrained_name = f"{config.model}, untrained"
        for run in runs[:MAX_BASELINE_SEED_COUNT]:
            scores = baselines.score_untrained(shape, data, run.seed)
            yield from _iter_score_rows(directory, run, labels, untrained_name, scores)
        scores = baselines.score_agent_rule(data.held_out, world.nothing)
        yield from _iter_score_rows(directory, runs[0], labels, "agent rule", scores)


def _iter_score_rows(
    directory: RunFolder, run: Run, labels: list[str], model: str, scores: dict[str, float]
) -> Iterator[dict[str, Any]]:
    row = results.make_run_row(directory, run, [*labels, "split"]) | {"model": model}
    return (row | {"metric": metric, "value": value} for metric, value in scores.items())


def _iter_network_analyses(directory: RunFolder, labels: list[str]) -> Iterator[Table | Plot]:
    """Analyses the first condition of each gate. Figures use the paper's model if it is present."""
    runs_by_model: dict[str, list[Run]] = {}
    for condition, runs in _group_runs(directory).items():
        if (model := directory.get_settings(condition)["model"]) in GATES:
            runs_by_model.setdefault(model, runs)
    if not runs_by_model:
        return

    def restore_first_run(preferred_model: str) -> tuple[Listener, str]:
        model = preferred_model if preferred_model in runs_by_model else next(iter(runs_by_model))
        run = runs_by_model[model][0]
        return restore_listener(directory, run), f"{GATES[model].label}, seed {run.seed}"

    rows = [
        row
        for runs in runs_by_model.values()
        for row in _iter_clustering_rows(directory, runs[:MAX_BASELINE_SEED_COUNT], labels)
    ]
    scores = pd.DataFrame(rows)
    caption = (
        "From each word's mean hidden activations over training sentences. silhouette: the "
        "separation of possible agents, other nouns, verbs and function words, from -1 to 1; "
        "feature correlation: Spearman's correlation of nouns' hidden and feature distances."
    )
    cells = summaries.build_score_table(scores, labels, list(scores["metric"].unique()))
    yield Table("Word clustering in the hidden layer", caption, cells)

    listener, name = restore_first_run("asrn")
    figure = figures.plot_object_codes(listener.world, listener.model)
    caption = "The three most active units of the self-organising map."
    yield Plot("Figure 2: object codes", caption, "figure2", figure)
    trial, scene = _get_example_trial(listener)
    figure = figures.plot_processing(listener.world, listener.model, trial)
    caption = f"{name}, in the scene “{scene}”. The input is the gated scene."
    yield Plot("Figure 5: processing a sentence", caption, "figure5", figure)
    listener, name = restore_first_run("asrn_bck")
    vectors = clustering.compute_word_vectors(listener.model, _get_clustering_scenes(listener))
    caption = f"{name}: hidden activations at each word, averaged over training sentences."
    figure = figures.plot_word_clusters(listener.world, vectors)
    yield Plot("Figure 6: word clusters", caption, "figure6", figure)


def _get_clustering_scenes(listener: Listener) -> Scenes:
    """Returns evenly spaced training scenes, because a user's file may be sorted."""
    scenes = listener.corpus.train
    stride = max(len(scenes.words) // CLUSTERING_SCENE_COUNT, 1)
    return scenes.select(slice(0, stride * CLUSTERING_SCENE_COUNT, stride))


def _iter_clustering_rows(
    directory: RunFolder, runs: Sequence[Run], labels: list[str]
) -> Iterator[dict[str, Any]]:
    """Yields tidy clustering scores of the `runs` of one condition, before and after training."""
    listeners = [restore_listener(directory, run) for run in runs]
    config, world, network = listeners[0].config, listeners[0].world, listeners[0].model
    scenes = _get_clustering_scenes(listeners[0])
    init_state = make_tuned_jit(
        functools.partial(asrn_train.init_state, config, world), UNOPTIMISED
    )
    for run, listener in zip(runs, listeners, strict=True):
        state = init_state(network.codes, make_epoch_key(run.seed, 0))
        networks = {
            config.model: listener.model,
            f"{config.model}, untrained": state.to_network(network.architecture),
        }
        for name, variant in networks.items():
            vectors = clustering.compute_word_vectors(variant, scenes)
            scores = clustering.score_clustering(world, vectors)
            yield from _iter_score_rows(directory, run, labels, name, scores)


def _get_example_trial(listener: Listener) -> tuple[Scenes, str]:
    """Returns the paper's example in the built-in world, and otherwise a held-out scene."""
    world = listener.world
    if listener.config.world is None:
        trial = listener.parse(PAPER_SCENE, PAPER_SENTENCE)
        return trial._replace(major=np.array([parse_event(world, PAPER_SENTENCE)])), PAPER_SCENE
    trial = listener.corpus.held_out.select(slice(1))
    events = [event for event in trial.events[0] if event[0] != world.nothing]
    return trial, "; ".join(map(world.format_event, events))


report = make_report_function(KIND, WORKDIR, iter_sections)
