"""python benchmarks/comprehension.py [--batched SEED_COUNT...]

Times online training against NumPy and PyTorch on one core or, with --batched, vmapped seeds
against batched PyTorch on JAX's default device. Each reference must reproduce our weights.
"""

import argparse
import functools

import comprehension_peers
import harness
import jax
import numpy as np

from situated_jax import comprehension, xla
from situated_jax.comprehension import asrn
from situated_jax.comprehension.asrn.evaluate import CPU_OPTIONS

LEARNING_RATE = 0.01
BATCHED_WORD_COUNT = 1200


@functools.cache
def sample_epoch():
    world = comprehension.load_world()
    corpus = comprehension.sample_corpus(world, comprehension.Config())
    codes = asrn.learn_codes(world, corpus.train_events)
    sample_stream = jax.jit(lambda key: asrn.sample_stream(key, codes, corpus.train))
    return len(world.words), sample_stream(jax.random.key(0))


def init_state(model, key):
    vocabulary_size, stream = sample_epoch()
    weights = asrn.init_weights(key, asrn.GATES[model], vocabulary_size, stream.scenes.shape[1])
    return asrn.init_train_state(asrn.GATES[model], weights)


def train(model, state, stream):
    architecture = asrn.Architecture(asrn.GATES[model])
    return asrn.train_stream(architecture, state, stream, LEARNING_RATE)[0].weights


def time_one_core():
    """Prints words per second over one epoch of the default corpus."""
    _, stream = sample_epoch()
    for model in ("srn", "asrn", "asrn_bck"):
        state = init_state(model, jax.random.key(0))
        compiled = xla.make_tuned_jit(functools.partial(train, model), CPU_OPTIONS)
        run = functools.partial(compiled, state, stream)
        seconds = harness.measure_best_seconds(lambda run=run: jax.block_until_ready(run()))
        print(f"{model:9} jax   {len(stream.words) / seconds:8,.0f} words/s")
    arrays = jax.device_get((state.weights, stream))
    for name in ("numpy", "torch"):
        run_reference = functools.partial(
            getattr(comprehension_peers, f"train_{name}"), *arrays, LEARNING_RATE
        )
        np.testing.assert_allclose(run_reference(), run().backward, atol=1e-4)
        reference_seconds = harness.measure_best_seconds(run_reference, repeats=2)
        print(
            f"asrn_bck  {name:5} {len(stream.words) / reference_seconds:8,.0f} words/s; "
            f"jax is {reference_seconds / seconds:.1f}×"
        )


def time_batch(seed_count):
    """Prints words per second for A-SRN_bck, with a different stream for each seed."""
    _, stream = sample_epoch()
    starts = np.resize(np.flatnonzero(stream.is_first[:-BATCHED_WORD_COUNT]), seed_count)
    indices = starts[:, None] + np.arange(BATCHED_WORD_COUNT)
    stream = asrn.Stream(*(column[indices] for column in stream[:3]), *stream[3:])
    keys = jax.random.split(jax.random.key(0), seed_count)
    states = jax.jit(jax.vmap(functools.partial(init_state, "asrn_bck")))(keys)
    axes = 0, asrn.Stream(0, 0, 0, None, None)
    compiled = xla.make_tuned_jit(jax.vmap(functools.partial(train, "asrn_bck"), axes), CPU_OPTIONS)
    seconds = harness.measure_best_seconds(lambda: jax.block_until_ready(compiled(states, stream)))
    backward, torch_seconds = comprehension_peers.train_torch_batched(
        *jax.device_get((states.weights, stream)),
        LEARNING_RATE,
        "cpu" if xla.is_cpu_backend() else "cuda",
    )
    np.testing.assert_allclose(backward, compiled(states, stream).backward, atol=1e-4)
    print(
        f"{seed_count:5} seeds: jax {indices.size / seconds:10,.0f} words/s; torch "
        f"{indices.size / torch_seconds:10,.0f}; jax is {torch_seconds / seconds:.1f}×"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--batched", nargs="+", type=int, default=[])
    parser.add_argument("--pinned", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    xla.configure_jax()
    for seed_count in arguments.batched:
        time_batch(seed_count)
    if arguments.pinned:
        time_one_core()
    elif not arguments.batched:
        print(harness.run([__file__, "--pinned"], cores=1)[0])
