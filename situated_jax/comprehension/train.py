"""Trains comprehension models into a run directory."""

import copy
import dataclasses
import functools
from typing import Any

import jax
import msgspec

from situated_jax.comprehension.asrn import train as asrn_train
from situated_jax.comprehension.asrn.codes import Codes, learn_codes
from situated_jax.comprehension.asrn.gates import GATES
from situated_jax.comprehension.belief import ideal
from situated_jax.comprehension.belief.networks import NETWORKS
from situated_jax.comprehension.config import (
    IDEAL,
    KIND,
    SAMPLING_SETTINGS,
    SEEDS,
    WORKDIR,
    Config,
)
from situated_jax.comprehension.data.corpus import Corpus
from situated_jax.comprehension.data.examples import Example, build_corpus, read_examples
from situated_jax.comprehension.evaluate import Data
from situated_jax.comprehension.registry import get_user_code
from situated_jax.comprehension.report.sections import iter_sections
from situated_jax.comprehension.world.definition import World
from situated_jax.comprehension.world.reader import compute_world_checksum, load_world
from situated_jax.errors import error_context
from situated_jax.io.checksums import compute_checksum
from situated_jax.runs import Experiment, Learner
from situated_jax.runs.sweep import make_train_function

DATA_SETTINGS = (*SAMPLING_SETTINGS, "split", "data_seed")


def _build_experiment(_: Config) -> Experiment[Config]:
    return Experiment(
        KIND, _compute_checksums, build_learner, iter_sections, _list_baselines, get_user_code
    )


train = make_train_function(Config, _build_experiment, WORKDIR, SEEDS)


def _compute_checksums(config: Config) -> dict[str, str]:
    world = load_world(config.world)
    checksums = {"world": compute_world_checksum(world)}
    if config.scenes_file:
        examples = read_examples(world, config.scenes_file)
        checksums["scenes_file"] = compute_checksum(msgspec.json.encode(examples))
    return checksums


def _list_baselines(config: Config) -> list[Config]:
    """Returns the ideal observer's config for each of `NETWORKS`."""
    return [copy.replace(config, model=IDEAL)] if config.model in NETWORKS else []


def build_learner(config: Config) -> Learner[Any, Any]:
    """Returns the learner of the condition `config`, with its scenes."""
    config = config.resolved()
    world = load_world(config.world)
    examples = read_examples(world, config.scenes_file) if config.scenes_file else ()
    data_key = world, config.select_settings(DATA_SETTINGS), examples
    # On the CPU, so that the codes do not depend on the device that trains the network.
    with jax.default_device("cpu"):
        with error_context(config.scenes_file or config.world or "the built-in world"):
            _, data = _prepare_data(*data_key)
        codes = _prepare_codes(*data_key) if config.model in GATES else None
    learner: Learner[Any, Any]
    if codes is not None:
        learner = asrn_train.build_learner(config, world, data, codes)
    elif config.model == IDEAL:
        learner = ideal.build_learner(world, data)
    else:
        from situated_jax.comprehension.belief import train as belief_train  # Imports Flax.

        learner = belief_train.build_learner(config, world, data)
    if not examples:
        return learner
    # The run directory stores the examples, so that it still opens after their file has moved.
    assets = msgspec.to_builtins(world) | {"examples": examples}
    return dataclasses.replace(learner, assets=assets)


@functools.lru_cache(maxsize=8)
def _prepare_data(
    world: World, config: Config, examples: tuple[Example, ...]
) -> tuple[Corpus, Data]:
    """Cached for the conditions that agree in `DATA_SETTINGS`."""
    corpus = build_corpus(world, config, examples)
    return corpus, Data.from_corpus(world, corpus)


@functools.lru_cache(maxsize=8)
def _prepare_codes(world: World, config: Config, examples: tuple[Example, ...]) -> Codes:
    corpus, _ = _prepare_data(world, config, examples)
    return learn_codes(world, corpus.train_events, config.data_seed)
