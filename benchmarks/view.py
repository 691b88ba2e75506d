"""python benchmarks/view.py COCO [--every=N] [--rounds=3] [CONTENDER ... | loading]

Training speed at the paper's sizes on two cores, and loading an instances file as large as COCO's.
Each implementation has its own process, and they alternate on an epoch, or on every Nth batch.
The baselines need `pip install torch keras`. `compare_loading` needs a file with masks, as
COCO/instances_val2017.json or, if that has none, as COCO/samples/*instances*.json.
"""

import argparse
import dataclasses
import functools
import json
import multiprocessing
import os
import statistics
import tempfile
import time
from concurrent import futures
from importlib import metadata
from pathlib import Path

import harness
import numpy as np
import view_peers

PADDED_STEPS = 20  # every padded batch is the same work, so a few tell the speed
OFFICIAL_BYTES = 450e6


def prepare_jax(corpus, every, precision="float32", seeds=1):
    """Returns a training function. It has the dropout and averaging that baselines omit."""
    import jax

    from situated_jax.runs import program
    from situated_jax.view import Config
    from situated_jax.view.train import build_learner

    config = Config(lstm_size=view_peers.UNITS, precision=precision).resolved()
    learner = build_learner(config, corpus)
    batch_slice = slice(every // 2, None, every)
    data = learner.data._replace(
        train=jax.tree.map(lambda array: array[batch_slice], learner.data.train),
        bucket_indices=learner.data.bucket_indices[batch_slice],
        validation=jax.tree.map(lambda array: array[:1], learner.data.validation),
    )
    advance = program.Program(dataclasses.replace(learner, data=data), jax.devices()[:1])
    first_states = (learner.init(jax.random.key(seed)) for seed in range(seeds))
    runs = [
        advance.shard_runs(
            program.stack_runs([program.RunState(state, seed, config.get_hyperparameters())]), 1
        )
        for seed, state in enumerate(first_states)
    ]
    threads = futures.ThreadPoolExecutor(seeds)  # as `view train` spreads seeds over cores

    def train():
        list(threads.map(lambda run: jax.block_until_ready(advance(run, 1)), runs))
        return seeds * int(data.train.is_caption.sum())

    train()
    return train


def prepare_baseline(corpus, every, make_step, is_padded=False):
    """Returns a function that trains. Batched by length, it skips all padding."""
    from situated_jax.view import batching

    by_length = batching.batch_by_length(corpus.train, view_peers.BATCH)
    batches = list(zip(*(array[every // 2 :: every] for array in by_length), strict=True))
    np.random.default_rng(0).shuffle(batches)
    if is_padded:
        batches = batches[:PADDED_STEPS]
    else:
        batches = [
            (rows[:, -batching.count_words(rows).max() :], labels) for rows, labels in batches
        ]
    step = make_step()

    def train(batches=batches):
        for batch in batches:
            step(*batch)
        return len(batches) * view_peers.BATCH

    train({tokens.shape: (tokens, labels) for tokens, labels in batches}.values())
    return train


prepare_torch = functools.partial(prepare_baseline, make_step=view_peers.torch_step)
torch_bfloat16_step = functools.partial(view_peers.torch_step, in_bfloat16=True)
# How each is set up, and the number of processes among which it divides the two cores.
IMPLEMENTATIONS = {
    "jax": (prepare_jax, 1),
    "torch": (prepare_torch, 1),
    "jax_bfloat16": (functools.partial(prepare_jax, precision="bfloat16"), 1),
    "torch_bfloat16": (functools.partial(prepare_baseline, make_step=torch_bfloat16_step), 1),
    "jax_two_seeds": (functools.partial(prepare_jax, seeds=2), 1),
    "torch_two_seeds": (prepare_torch, 2),
    "torch_padded": (functools.partial(prepare_torch, is_padded=True), 1),
    "keras_padded": (
        functools.partial(prepare_baseline, make_step=view_peers.keras_step, is_padded=True),
        1,
    ),
}


def run_worker(connection, name, cores, corpus, every):
    """Warms up one implementation, and then trains on each request."""
    os.sched_setaffinity(0, cores)
    os.environ |= {"JAX_PLATFORMS": "cpu", "OMP_NUM_THREADS": str(len(cores))}
    train = IMPLEMENTATIONS[name][0](corpus, every)
    connection.send("ready")
    while connection.recv():
        connection.send(train())


def start_workers(name, corpus, every):
    """Starts an implementation's processes, and yields a connection to each."""
    context = multiprocessing.get_context("spawn")
    for cores in np.array_split(sorted(os.sched_getaffinity(0))[:2], IMPLEMENTATIONS[name][1]):
        connection, worker_connection = context.Pipe()
        arguments = (worker_connection, name, cores.tolist(), corpus, every)
        context.Process(target=run_worker, args=arguments, daemon=True).start()
        yield connection


def measure_throughput(connections):
    start_time = time.perf_counter()
    for connection in connections:
        connection.send(True)
    return sum(connection.recv() for connection in connections) / (time.perf_counter() - start_time)


def compare_training(directory, names, every, rounds):
    from situated_jax.view import Config
    from situated_jax.view import data as data_module

    corpus = data_module.read_corpus(Config(coco=directory))._replace(test_sentences=[])
    workers = {name: list(start_workers(name, corpus, every)) for name in names}
    for connections in workers.values():
        for connection in connections:
            connection.recv()
    speeds = []
    for round_number in range(1, rounds + 1):
        speeds.append({name: round(measure_throughput(workers[name])) for name in names})
        print(f"round {round_number}: {speeds[-1]}", flush=True)
    for connections in workers.values():
        for connection in connections:
            connection.send(False)
    reference = "torch" if "torch" in names else names[0]
    for name in names:
        library = name.split("_")[0]
        samples = [speed[name] for speed in speeds]
        # Within a round, since a shared machine's speed drifts.
        ratio = statistics.median(speed[name] / speed[reference] for speed in speeds)
        print(
            f"{name:16}{ratio:5.2f}× {reference}  {statistics.median(samples):7,.0f} captions/s  "
            f"({min(samples):,.0f} to {max(samples):,.0f})  {library} {metadata.version(library)}"
        )


def write_large_instances(directory, path):
    """Repeats a file with masks, under new ids, until it has the official size."""
    sample = next(
        Path(directory).glob("samples/*instances*.json"), Path(directory, "instances_val2017.json")
    )
    document = json.loads(sample.read_bytes())
    copies = range(round(OFFICIAL_BYTES / len(json.dumps(document))))
    for key, fields in (("images", ["id"]), ("annotations", ["id", "image_id"])):
        document[key] = [
            entry | {field: entry[field] + copy * 10**12 for field in fields}
            for copy in copies
            for entry in document[key]
        ]
    Path(path).write_text(json.dumps(document))


def compare_loading(coco):
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "instances_large.json"
        write_large_instances(coco, path)
        for name, code in {
            "pycocotools": f"from pycocotools.coco import COCO; COCO({str(path)!r})",
            "jax": f"from situated_jax import coco; coco.read_instances({directory!r}, 'large')",
        }.items():
            _, seconds, memory = harness.run(["-c", code], cores=2)
            print(
                f"{name:12}{path.stat().st_size / 1e6:.0f} MB in {seconds:.1f} s, {memory:.2f} GB"
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("coco")
    parser.add_argument("parts", nargs="*", choices=[*IMPLEMENTATIONS, "loading"])
    parser.add_argument("--every", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    parts = arguments.parts or [*IMPLEMENTATIONS, "loading"]
    if names := [name for name in parts if name in IMPLEMENTATIONS]:
        compare_training(arguments.coco, names, arguments.every, arguments.rounds)
    if "loading" in parts:
        compare_loading(arguments.coco)
