"""python benchmarks/kills.py [KILL_COUNT] [NAME...]

Kills each kind of training with SIGKILL at random moments, half of them during a checkpoint's
write, and checks that it ends with the results and retained epochs of an uninterrupted run.
"""

import json
import multiprocessing
import os
import random
import sys
import tempfile
import time
import zipfile
from pathlib import Path

import jax
import numpy as np
import safetensors.numpy

from situated_jax.cli import main
from situated_jax.runs import RunFolder, loop

ARCHIVE = Path(__file__).parents[1] / "tests/stored/0.2.0.zip"  # for its small inputs and commands
# The stored command that each case uses, and further flags.
CASES = {
    "gated": ("gated", []),
    "batch": ("gated", ["--seeds=4", "--seed_axis=vmap"]),
    "view": ("view", []),
    "encoder": ("encoder", []),
    "grounding": ("grounding", []),
}
KEEP_EVERY = 3
WRITE_DELAY_SECONDS = 0.03  # widens each write, which otherwise takes about a millisecond
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(["situated_jax.runs.sweep", "situated_jax.cli.main", "flax.nnx"])


def run_command(root, arguments, saves_every_epoch):
    os.chdir(root)
    for descriptor in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
    if saves_every_epoch:
        save_file = safetensors.numpy.save_file
        safetensors.numpy.save_file = lambda *args: (
            time.sleep(WRITE_DELAY_SECONDS) or save_file(*args)
        )
        loop.get_checkpoint_interval = lambda _: -1
    sys.exit(main.run(arguments))


def start_training(root, arguments, workdir, saves_every_epoch=False):
    arguments = [*arguments, f"--workdir={workdir}"]
    process = PROCESSES.Process(target=run_command, args=(root, arguments, saves_every_epoch))
    process.start()
    return process


def kill_training(process, workdir, is_during_write, rng):
    """Kills `process` after its first write begins. Returns whether a write was interrupted."""

    def list_partial_files():
        return set(workdir.glob("checkpoints/**/.*.safetensors"))

    previous_files = list_partial_files()
    while process.is_alive() and not list_partial_files() - previous_files:
        time.sleep(0.002)
    time.sleep(rng.uniform(0, WRITE_DELAY_SECONDS / 2 if is_during_write else 0.3))
    if not process.is_alive():
        raise SystemExit(f"{workdir.name} ended before it was killed")
    process.kill()
    process.join()
    return bool(list_partial_files() - previous_files)


def assert_same_results(workdir, expected_workdir):
    for name in ("results.csv", "curves.csv"):
        assert (workdir / name).read_bytes() == (expected_workdir / name).read_bytes(), name
    directories = RunFolder.open(workdir), RunFolder.open(expected_workdir)
    for run in directories[1].list_finished_runs():
        epoch_count = len(directories[1].read_record(run).curves)
        for epoch in (*range(KEEP_EVERY, epoch_count, KEEP_EVERY), None):
            states = (directory.load_state(run, epoch) for directory in directories)
            jax.tree.map(np.testing.assert_array_equal, *states)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        root, rng = Path(temporary_directory), random.Random(0)
        zipfile.ZipFile(ARCHIVE).extractall(root)
        commands = json.loads((root / "commands.json").read_text())
        kill_count = int(sys.argv[1]) if sys.argv[1:] else 20
        for name in sys.argv[2:] or CASES:
            stored_name, flags = CASES[name]
            command = [*commands[stored_name]["train"], *flags]
            command += [f"--epochs={10 * kill_count}", f"--keep_every={KEEP_EVERY}"]
            workdir, expected_workdir = root / f"{name}-killed", root / f"{name}-uninterrupted"
            start_training(root, command, expected_workdir).join()
            interrupted_count = sum(
                kill_training(start_training(root, command, workdir, True), workdir, index % 2, rng)
                for index in range(kill_count)
            )
            start_training(root, command, workdir).join()
            assert_same_results(workdir, expected_workdir)
            print(f"{name}: identical after {kill_count} kills, {interrupted_count} during a write")
