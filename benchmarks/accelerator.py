"""python benchmarks/accelerator.py [--small] [--only=NAME,...] [PART...]

For a machine with a GPU or TPU. It needs `pip install torch transformers`, and no data or network.
It exits with status 1 if a command fails or a result differs from the CPU's. The parts are:

  training   trains every model on the accelerator and on the CPU, and compares the learning curves
  inference  compares and times `sprl label`, `layout check` and `gaze predict` on both
  placement  times the default sweep with --seed_axis=auto and on the CPU alone
  seeds      times the command for 1,000 seeds, and the fraction of it outside epochs
  asrn       words a second for 1,000 seeds of A-SRN_bck, beside PyTorch with CUDA graphs
  view       captions a second for five seeds of VIEW, beside PyTorch with cuDNN's LSTM

Without an accelerator, vmapped seeds on the CPU stand in for it. --small only tests this script.
"""

import argparse
import functools
import importlib.util
import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent import futures
from pathlib import Path

import numpy as np
import pandas as pd

COMPREHENSION = "comprehension train --scenes=300 --model="
SPRL = "sprl train --train=corpus.jsonl --model="
TRAINING_COMMANDS = {
    **{name: COMPREHENSION + name for name in ("srn", "asrn", "asrn_plus", "asrn_bck", "slot")},
    "view": "view train --coco=coco --batch_size=32",
    "roles": f"{SPRL}roles",
    "structured": f"{SPRL}structured",
    "encoder": f"{SPRL}encoder --encoder=bert",
    "adapter": f"{SPRL}adapter --encoder=bert --generated=0",
    # At the default learning rate, its 600 steps amplify rounding errors beyond the tolerance.
    "layout": (
        "layout train --statements=statements.csv --instances=coco --encoder=bert "
        "--learning_rate=0.0001"
    ),
    "grounding": "grounding train --coco=coco",
    "referent": (
        "grounding train --model=referent --expressions=expressions.jsonl --encoder=bert "
        "--instances=coco/instances_val2017.json --generated=0"
    ),
}
NEED_SPACY = ("roles", "structured")
# The training that each needs first, and the command. `{}` is its output's name.
INFERENCE_COMMANDS = {
    "sprl label": (
        f"{TRAINING_COMMANDS['adapter']} --epochs=30 --learning_rate=0.002 --workdir=labeller",
        "sprl label sentences.txt --workdir=labeller",
    ),
    "layout check": (
        f"{TRAINING_COMMANDS['layout']} --epochs=1 --workdir=boxes",
        "layout check --statements=statements.csv --instances=coco --workdir=boxes",
    ),
    "gaze predict": (None, "gaze predict --trials=items.csv --language_model=llama --out={}"),
}
LOSS_TOLERANCE = 1e-3  # relative to the CPU's loss
SCORE_TOLERANCE = 0.02  # the mean over scores, since rounding can flip single predictions
OUTPUT_TOLERANCE = 0.02  # on a CPU, the labeller's encoder is quantised to int8
PARALLEL_CHECK_COUNT = max(1, (os.cpu_count() or 1) // 2)
CPU_ONLY = {"JAX_PLATFORMS": "cpu"}


class CheckError(Exception):
    """A command failed, or its result differs from the CPU's."""


def run_python(*arguments, **environment):
    """Returns the output and seconds of a new process, as a process never releases a device."""
    environment = os.environ | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"} | environment
    start_time = time.perf_counter()
    result = subprocess.run(
        [sys.executable, *arguments], env=environment, capture_output=True, text=True
    )
    if result.returncode:
        raise CheckError(f"python {' '.join(arguments)}\n{result.stderr[-2000:]}")
    return result, time.perf_counter() - start_time


def run_command(command, cache_name, **environment):
    """Runs `situated` with the compilation cache `cache_name`, which is initially empty."""
    cache = str(Path("compiled", cache_name).absolute())
    arguments = "-m", "situated_jax", *command.split()
    return run_python(*arguments, JAX_COMPILATION_CACHE_DIR=cache, **environment)


def train_model(command, workdir, **environment):
    """Returns the command's standard error and seconds, and its runs' summed training seconds."""
    result, seconds = run_command(f"{command} --workdir={workdir}", workdir, **environment)
    return result.stderr, seconds, pd.read_csv(f"{workdir}/timings.csv")["seconds"].sum()


def read_values(path):
    table = pd.read_csv(path)
    return table.set_index(list(table.columns[:-1]))["value"]


def check_training(name):
    if name in NEED_SPACY and not importlib.util.find_spec("en_core_web_sm"):
        return "skipped, as spaCy's model is not installed"
    command = f"{TRAINING_COMMANDS[name]} --seeds=3 --epochs=3"
    workdirs = f"{name}-accelerator", f"{name}-cpu"
    with futures.ThreadPoolExecutor(2) as pool:
        reference = pool.submit(train_model, command, workdirs[1], **CPU_ONLY)
        train_model(f"{command} --seed_axis=vmap", workdirs[0])
        reference.result()
    losses, cpu_losses = (
        read_values(f"{workdir}/curves.csv").filter(regex="(?i)loss|error") for workdir in workdirs
    )
    scores, cpu_scores = (read_values(f"{workdir}/results.csv") for workdir in workdirs)
    loss_error = abs(losses / cpu_losses - 1).max(skipna=False)
    score_error = abs(scores - cpu_scores).mean(skipna=False)
    seed_effect = abs(cpu_losses.xs(1, level="seed") / cpu_losses.xs(0, level="seed") - 1).max()
    summary = (
        f"losses differ by {loss_error:.1e} (two seeds by {seed_effect:.1e}), "
        f"scores by {score_error:.4f}"
    )
    if not (loss_error <= LOSS_TOLERANCE and score_error <= SCORE_TOLERANCE):
        raise CheckError(summary)
    return summary


def flatten_json(value, path=()):
    if not isinstance(value, dict | list):
        return {path: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {
        leaf_path: leaf
        for key, child in items
        for leaf_path, leaf in flatten_json(child, (*path, key)).items()
    }


def check_inference(name):
    training_command, command = INFERENCE_COMMANDS[name]
    if training_command:
        run_command(f"{training_command} --seed_axis=vmap", "inference-training")
    outputs, timings = [], []
    for side, environment in (("accelerator", {}), ("cpu", CPU_ONLY)):
        output_name = f"{name.split()[0]}-output-{side}"
        run = functools.partial(run_command, command.format(output_name), output_name)
        (_, cold_seconds), (result, warm_seconds) = run(**environment), run(**environment)
        timings.append(f"{side} {cold_seconds:.1f} s cold, {warm_seconds:.1f} s warm")
        if "{}" in command:
            records = pd.read_csv(f"{output_name}/items.csv").fillna("").to_dict("records")
        else:
            records = list(map(json.loads, result.stdout.splitlines()))
        outputs.append(flatten_json(records))
    actual, expected = outputs
    floats = [key for key in expected if isinstance(expected[key], float)]
    errors = [
        abs(actual[key] - expected[key]) for key in floats if isinstance(actual.get(key), float)
    ]
    other_keys = (actual.keys() | expected.keys()).difference(floats)
    mismatch_rate = np.mean([actual.get(key) != expected.get(key) for key in other_keys])
    summary = (
        f"{len(errors):,} of {len(floats):,} numbers differ by {np.mean(errors):.1e} on average, "
        f"and {mismatch_rate:.1%} of other fields differ; {'; '.join(timings)}"
    )
    if not (np.mean(errors) <= OUTPUT_TOLERANCE and mismatch_rate <= OUTPUT_TOLERANCE):
        raise CheckError(summary)
    return summary


def time_placement(is_small):
    command = "comprehension train" + " --scenes=100 --epochs=1 --model=srn" * is_small
    _, cpu_seconds, _ = train_model(command, "default-cpu", **CPU_ONLY)
    log, seconds, _ = train_model(command, "default-auto")
    choices = [line for line in log.splitlines() if " trains on " in line]
    summary = f"auto {seconds:.1f} s, CPU alone {cpu_seconds:.1f} s: {seconds / cpu_seconds:.2f}×"
    return "\n  ".join([summary, *choices])


def time_seeds(is_small):
    command = "comprehension train --model=asrn_bck --epochs=3 --seed_axis=vmap"
    command += " --scenes=100 --seeds=4" if is_small else " --seeds=1000"
    _, seconds, epoch_seconds = train_model(command, "seeds")
    return f"{seconds:.1f} s, of which {seconds - epoch_seconds:.1f} s are outside epochs"


def measure_epoch_seconds(config, learner, seed_count):
    """Times one epoch of `seed_count` vmapped seeds, batched as `train` batches them."""
    import jax

    from situated_jax.runs import batch, placement
    from situated_jax.runs.run import Run
    from situated_jax.xla import configure_jax

    configure_jax()
    runs = {Run("timed", seed): config.get_hyperparameters() for seed in range(seed_count)}
    batches = batch.split_job(batch.Job(learner, runs), jax.local_devices(), is_vmapped=True)
    return len(batches) * min(placement.measure_epoch_seconds(batches[0]) for _ in range(2))


def get_torch_device():
    import torch

    return "cuda" if torch.cuda.is_available() else "cpu"


def compare_asrn(is_small):
    import comprehension_peers

    from situated_jax.comprehension import Config
    from situated_jax.comprehension.train import build_learner

    seed_count = 2 if is_small else 1000
    config = Config(model="asrn_bck", scenes=100 if is_small else None).resolved()
    learner = build_learner(config)
    word_count = int((learner.data.train.words >= 0).sum())
    speed = seed_count * word_count / measure_epoch_seconds(config, learner, seed_count)
    torch_speed = comprehension_peers.measure_torch_batched(seed_count, get_torch_device())
    return f"{speed:,.0f} words/s, PyTorch {torch_speed:,.0f}: {speed / torch_speed:.2f}×"


def compare_view(is_small):
    """PyTorch has its batches on the device, cut to length, and no dropout or averaging."""
    import torch
    import view_peers

    from situated_jax.view import Config, batching
    from situated_jax.view.data import read_corpus
    from situated_jax.view.train import build_learner

    seed_count, device = 2 if is_small else 5, get_torch_device()
    config = Config(coco="random_coco", lstm_size=view_peers.UNITS).resolved()
    corpus = read_corpus(config)
    epoch_seconds = measure_epoch_seconds(config, build_learner(config, corpus), seed_count)
    speed = seed_count * len(corpus.train.tokens) / epoch_seconds

    batches = []
    for tokens, labels in zip(
        *batching.batch_by_length(corpus.train, config.batch_size), strict=True
    ):
        arrays = tokens[:, -batching.count_words(tokens).max() :], labels
        batches.append([torch.as_tensor(array.astype(int), device=device) for array in arrays])
    step = view_peers.torch_step(device=device)
    for _ in range(2):  # the first epoch warms up
        start_time = time.perf_counter()
        for tensors in batches:
            step(*tensors)
        torch.get_device_module(device).synchronize()
        torch_speed = len(corpus.train.tokens) / (time.perf_counter() - start_time)
    return f"{speed:,.0f} captions/s, PyTorch {torch_speed:,.0f}: {speed / torch_speed:.2f}×"


def compare_in_subprocess(name, is_small):
    result, _ = run_python(__file__, f"--comparison={name}", *["--small"] * is_small)
    return result.stdout.strip()


def report_check(name, check):
    """Prints the result of `check`, and returns whether it passed."""
    try:
        print(f"{name}: {check()}", flush=True)
    except CheckError as error:
        print(f"{name}: FAILED: {error}", flush=True)
        return False
    return True


COMPARISONS = {"asrn": compare_asrn, "view": compare_view}
PARTS = ("training", "inference", "placement", "seeds", *COMPARISONS)


def list_checks(part, is_small):
    """Returns the function of each of a part's checks, by name."""
    if part == "training":
        return {name: functools.partial(check_training, name) for name in TRAINING_COMMANDS}
    if part == "inference":
        return {name: functools.partial(check_inference, name) for name in INFERENCE_COMMANDS}
    if part in COMPARISONS:
        return {part: functools.partial(compare_in_subprocess, part, is_small)}
    timers = {"placement": time_placement, "seeds": time_seeds}
    return {part: functools.partial(timers[part], is_small)}


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--small", action="store_true")
    parser.add_argument("--only", help="the first words of the checks to run, such as view,sprl")
    parser.add_argument("--comparison", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.comparison:
        print(COMPARISONS[arguments.comparison](arguments.small))
        return
    if not set(arguments.parts) <= set(PARTS):
        parser.error(f"the parts are {', '.join(PARTS)}")
    describe_devices = "import jax; print(jax.device_count(), '×', jax.devices()[0].device_kind)"
    print(run_python("-c", describe_devices)[0].stdout.strip(), f"and {os.cpu_count()} cores")
    results = []
    with tempfile.TemporaryDirectory() as directory:
        os.chdir(directory)
        inputs_script = str(Path(__file__).with_name("accelerator_inputs.py"))
        run_python(inputs_script, *["--small"] * arguments.small, **CPU_ONLY)
        for part in arguments.parts or PARTS:
            checks = list_checks(part, arguments.small)
            selected = arguments.only.split(",") if arguments.only else None
            names = [name for name in checks if not selected or name.split()[0] in selected]
            # The training checks are not timed, so they may share the machine.
            with futures.ThreadPoolExecutor(
                PARALLEL_CHECK_COUNT if part == "training" else 1
            ) as pool:
                results += pool.map(report_check, names, [checks[name] for name in names])
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
