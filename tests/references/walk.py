"""A complete model package for `runs`: a random walk."""

import dataclasses
from pathlib import Path

import jax
import jax.numpy as jnp
import pandas as pd

from situated_jax.runs import Experiment, Launch, Learner, Outcome, Settings, run_sweep, setting


@dataclasses.dataclass(frozen=True)
class Walk(Settings):
    model: str = setting("a", "Two names for the same walk.", choices=("a", "b"))
    step: float = setting(1.0, "The standard deviation of a step.", within=(0, 10), batched=True)
    growth: float = setting(1.0, "Multiplies the position at each step.", batched=True)
    epochs: int = setting(4, "Steps to take.")
    bound: float = setting(1e9, "The walk stops early at this distance from 0.")
    size: int = setting(1, "The length of an array that only makes the state large.")
    notes: str | None = setting(None, "An input file, which is only checksummed.")


def train_epoch(config, data, state, key, epoch):
    """Returns the next state and a point of each learning curve."""
    position = config.growth * state["position"] + config.step * jax.random.normal(key)
    return state | {"position": position}, {"position": position}


def build_walk_learner(config):
    def init(key):
        return {"position": jax.random.normal(key), "payload": jnp.arange(config.size)}

    def score(state, **hyperparameters):
        return Outcome({"position": state["position"]})

    def should_stop(curves):
        return any(abs(point.get("position", 0)) > config.bound for point in curves)

    return Learner(
        data=(),
        init=init,
        train_epoch=config.bind(train_epoch),
        score=score,
        epochs=config.epochs,
        assets={},
        stops_early=should_stop,
        can_continue=True,
    )


def compute_checksums(config):
    return {"notes": Path(config.notes).read_text()} if config.notes else {}


def run_walk_sweep(workdir, sweep=None, seeds=2, axis="auto", launch=None, **settings):
    experiment = Experiment(
        "walk", compute_checksums, build_walk_learner, sections=lambda directories: []
    )
    return run_sweep(
        experiment, Walk(**settings), sweep, Launch(workdir, seeds, axis, **launch or {})
    )


def train_walk(workdir, *arguments, **settings):
    run_walk_sweep(workdir, *arguments, **settings)
    return pd.read_csv(Path(workdir) / "results.csv")


def read_snapshot(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}
