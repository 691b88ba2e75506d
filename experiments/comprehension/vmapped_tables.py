"""python experiments/comprehension/vmapped_tables.py output|backward OUT.csv [--epochs=120]

Trains Tables II and IV to VII across values of --shared_rate as one vmapped program, for a GPU.

Online training is sequential in words, so the time depends little on the number of runs. The
`train` command compiles a program for each corpus and gate. Here the corpus is on the batch axis
too, and `output` covers three networks: A-SRN⁺ is A-SRN at γ = 0 and SRN at γ = 1. Each epoch is
truncated to the shortest corpus's word count, which drops under 1% of its shuffled words.
Seeds have the same keys as in `train`.
"""

import argparse
import functools
import itertools
from collections.abc import Iterable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from tqdm import trange

from situated_jax import comprehension, xla
from situated_jax.comprehension import Scenes, asrn
from situated_jax.comprehension.asrn import Architecture, TrainState
from situated_jax.comprehension.asrn.stream import count_words
from situated_jax.comprehension.report import clustering
from situated_jax.runs.program import make_epoch_key

GAMMAS = {"output": {"srn": 1.0, "asrn": 0.0, "asrn_plus": 0.3}, "backward": {"asrn_bck": 0.0}}
SHARED_RATES = (0, 0.33, 0.67, 1)
CONDITIONS = ((1.0, "2"), (0.5, "2"), (0.0, "2"), (1.0, "2-3"))  # scene_rate and events

parser = argparse.ArgumentParser(usage=__doc__)
parser.add_argument("layer", choices=GAMMAS)
parser.add_argument("out")
parser.add_argument("--epochs", type=int, default=120)
parser.add_argument("--scenes", type=int, default=10_000)
parser.add_argument(
    "--default_seeds", type=int, default=30, help="For the paper's basic condition."
)
parser.add_argument("--seeds", type=int, default=3, help="For each other condition.")
arguments = parser.parse_args()
xla.configure_jax()


def stack_leaves(trees: Iterable[Scenes]) -> Scenes:
    return jax.tree.map(lambda *leaves: np.stack(leaves), *trees)


def pad_scenes(scenes: Scenes) -> Scenes:
    """Pads to the shape of three events, which no score or gradient depends on."""
    events = np.full((len(scenes.words), 3, 3), world.null_event)
    objects = np.full((len(scenes.words), 9), world.nothing)
    events[:, : scenes.events.shape[1]] = scenes.events
    objects[:, : scenes.objects.shape[1]] = scenes.objects
    return scenes._replace(events=events, objects=objects)


@functools.cache
def sample_corpus(shared_rate: float, events: str) -> comprehension.Corpus:
    config = comprehension.Config(scenes=arguments.scenes, shared_rate=shared_rate, events=events)
    corpus = comprehension.sample_corpus(world, config)
    return corpus._replace(train=pad_scenes(corpus.train), held_out=pad_scenes(corpus.held_out))


def get_seed_count(shared_rate: float, condition: tuple[float, str]) -> int:
    is_default = shared_rate == 0 and condition == CONDITIONS[0]
    return arguments.default_seeds if is_default else arguments.seeds


world = comprehension.load_world()
runs = pd.DataFrame(
    [
        (model, gamma, shared_rate, *condition, seed)
        for model, gamma in GAMMAS[arguments.layer].items()
        for shared_rate, condition in itertools.product(SHARED_RATES, CONDITIONS)
        for seed in range(get_seed_count(shared_rate, condition))
    ],
    columns=["model", "gamma", "shared_rate", "scene_rate", "events", "seed"],
)
corpora = [sample_corpus(run.shared_rate, run.events) for run in runs.itertuples()]
word_count = min(count_words(corpus.train) for corpus in corpora)
train_scenes = jax.device_put(stack_leaves(corpus.train for corpus in corpora))
held_out_scenes = stack_leaves(corpus.held_out for corpus in corpora)
codes = asrn.learn_codes(world, corpora[0].train_events)  # All corpora have the same split.
gate = asrn.GATES["asrn_plus" if arguments.layer == "output" else "asrn_bck"]
architectures = Architecture(gate, jnp.asarray(runs["gamma"].to_numpy()))
seeds, scene_rates = runs["seed"].to_numpy(), runs["scene_rate"].to_numpy()


@jax.jit
@jax.vmap
def init_states(seed: Any) -> TrainState:
    weights = asrn.init_weights(make_epoch_key(seed, 0), gate, len(world.words), codes.size)
    return asrn.init_train_state(gate, weights)


@jax.jit
@functools.partial(jax.vmap, in_axes=(0, 0, 0, 0, 0, None))
def train_epoch(
    architecture: Architecture,
    state: TrainState,
    scenes: Scenes,
    scene_rate: Any,
    seed: Any,
    epoch: Any,
) -> TrainState:
    """Trains one run for an epoch.

    Args:
      architecture: Its gate and γ.
      state: Its state.
      scenes: Its training scenes.
      scene_rate: The proportion of them that are shown.
      seed: With `epoch`, determines the random key.
      epoch: Counted from 1.
    """
    key = make_epoch_key(seed, epoch)
    stream = asrn.sample_stream(key, codes, scenes, scene_rate, word_count=word_count)
    return asrn.train_stream(architecture, state, stream)[0]


def to_network(architecture: Architecture, state: TrainState) -> asrn.Network:
    return asrn.Network(architecture, codes, state.weights, state.activity)


@jax.jit
@jax.vmap
def score_runs(architecture: Architecture, state: TrainState, scenes: Scenes) -> dict[str, Any]:
    """Averages each metric.

    Args:
      architecture: A run's gate and γ.
      state: Its trained state.
      scenes: Its held-out scenes.
    """
    scores = asrn.score_trials(to_network(architecture, state), world.possible, scenes)
    return jax.tree.map(jnp.nanmean, scores)


def score_clustering(states: TrainState) -> pd.DataFrame:
    def score_run(index: int) -> dict[str, float]:
        network = to_network(*jax.tree.map(lambda leaf: leaf[index], (architectures, states)))
        vectors = clustering.compute_word_vectors(network, corpora[index].train)
        return clustering.score_clustering(world, vectors)

    is_default = (runs["shared_rate"] == 0) & (runs["scene_rate"] == 1) & (runs["events"] == "2")
    return pd.DataFrame(map(score_run, runs.index[is_default]), runs.index[is_default])


states = initial_states = init_states(seeds)
for epoch in trange(1, arguments.epochs + 1, mininterval=10):
    states = train_epoch(architectures, states, train_scenes, scene_rates, seeds, epoch)
    jax.block_until_ready(states)
results = runs.assign(**jax.device_get(score_runs(architectures, states, held_out_scenes)))
results.to_csv(arguments.out, index=False)
untrained_scores = score_clustering(initial_states).add_prefix("untrained ")
results.join([score_clustering(states), untrained_scores]).to_csv(arguments.out, index=False)
