"""python benchmarks/output_kills.py [KILL_COUNT] [NAME...]

Kills each command that writes outputs with SIGKILL, and checks that a rerun succeeds and gives the
files of an uninterrupted run. Half of the kills come at a random time, and half just before a
random file operation in the output directory. Half of each start with the outputs of an earlier
run. benchmarks/kills.py does the same for training.
"""

import contextlib
import io
import itertools
import logging
import multiprocessing
import os
import random
import shlex
import shutil
import signal
import sys
import tempfile
import time
import zipfile
from pathlib import Path

from situated_jax import examples
from situated_jax.cli import main
from situated_jax.io.manifest import MANIFEST_NAME

STORED = Path(__file__).parents[1] / "tests/stored/0.4.0.zip"  # small run directories and inputs
OUT = Path("outputs")
GAZE = f"--trials=examples/items.csv --out={OUT}"
PEOPLE = "--people=examples/pilot.txt"
LABEL = "sprl label examples/story.txt --workdir=structured"
COMMANDS = {
    "examples": f"examples --out={OUT}",
    "predict": f"gaze predict {GAZE}",
    "analyze": f"gaze analyze {GAZE} {PEOPLE}",
    "fit": f"gaze fit {GAZE} {PEOPLE} --folds=2",
    "power": f"gaze power {GAZE} --simulations=20 --participants=8",
    "world": f"comprehension world --trials=drafted.csv --out={OUT}/world.toml",
    "network_gaze": f"comprehension gaze --workdir=slot --trials=trials.csv --out={OUT}/looks.csv",
    "view_export": f"view export --workdir=view --out={OUT}/vectors.txt",
    "label_csv": f"{LABEL} --out={OUT}/labels.csv",
    "label_xlsx": f"{LABEL} --out={OUT}/labels.xlsx",
    "label_brat": f"{LABEL} --format=brat --out={OUT}",
    "label_html": f"{LABEL} --html={OUT}/labels.html",
    "sprl_export": f"sprl export --workdir=adapter --out={OUT}/labeller.safetensors",
    "layout_html": f"layout draw text.txt --html={OUT}/layout.html",
    "layout_export": f"layout export --workdir=layout --out={OUT}/layout.safetensors",
    "listen_html": "grounding listen --workdir=grounding --image_id=4 --sentence='a cat on' "
    f"--html={OUT}/listen.html",
    "report": f"report slot gated --out={OUT}/report.html",
}
# The fork server imports the libraries once, so that each process starts quickly.
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(
    [
        "situated_jax.cli.main",
        "jax",
        "optax",
        "pandas",
        "polars",
        "scipy.stats",
        "matplotlib.figure",
    ]
)


def run_command(arguments):
    """Runs a command in this process, and returns its exit status and its error output."""
    with (
        contextlib.redirect_stdout(io.StringIO()),
        contextlib.redirect_stderr(io.StringIO()) as log,
    ):
        return main.run(arguments), log.getvalue()


def run_until_operation(arguments, kill_index, operation_count):
    """Runs a command, and kills its process before file operation `kill_index` in `OUT`."""
    logging.disable()
    indices = itertools.count()

    def count_operation(event, event_arguments):
        is_file_event = event == "open" or event.startswith(("os.", "shutil."))
        if is_file_event and event_arguments and OUT.name in str(event_arguments[0]):
            if (index := next(indices)) == kill_index:
                os.kill(os.getpid(), signal.SIGKILL)
            operation_count.value = index + 1

    sys.addaudithook(count_operation)
    status, log = run_command(arguments)
    sys.exit(log if status else 0)


def run_process(arguments, kill_index=None, timeout=None):
    """Runs a command in a new process, and returns its exit code and its file operation count."""
    operation_count = PROCESSES.RawValue("i")
    process = PROCESSES.Process(
        target=run_until_operation, args=(arguments, kill_index, operation_count)
    )
    process.start()
    process.join(timeout)
    process.kill()
    process.join()
    return process.exitcode, operation_count.value


def read_outputs():
    """Returns the content of each file in `OUT`. Temporary files that were left count too."""
    contents = {}
    for path in OUT.rglob("*"):
        if path.suffix == ".xlsx" and not path.name.startswith("."):  # it has timestamps
            contents[path] = zipfile.ZipFile(path).read("xl/worksheets/sheet1.xml")
        elif path.name != MANIFEST_NAME:
            contents[path] = path.is_file() and path.read_bytes()
    return contents


def check_command(name, kill_count, rng):
    """Kills one command `kill_count` times, and exits if a rerun fails or differs."""
    arguments = shlex.split(COMMANDS[name])
    shutil.rmtree(OUT, ignore_errors=True)
    status, log = run_command(arguments)  # also fills the caches
    if status:
        raise SystemExit(f"{name}: {log}")
    expected = read_outputs()
    start_time = time.perf_counter()
    _, operation_count = run_process(arguments)
    duration = time.perf_counter() - start_time
    completed_count = partial_count = 0
    while completed_count < kill_count:
        if completed_count % 4 < 2:
            shutil.rmtree(OUT)
        if completed_count % 2:
            exit_code, _ = run_process(arguments, timeout=rng.uniform(0, duration))
        else:
            exit_code, _ = run_process(arguments, kill_index=rng.randrange(operation_count))
        if exit_code not in (0, -signal.SIGKILL):
            raise SystemExit(f"{name}: exit code {exit_code}")
        completed_count += exit_code != 0
        partial_count += read_outputs() not in ({}, expected)
        status, log = run_command(arguments)
        if status:
            raise SystemExit(f"{name}: the rerun failed: {log}")
        if differences := read_outputs().items() ^ expected.items():
            raise SystemExit(f"{name}: the rerun differs in {sorted({p for p, _ in differences})}")
    print(f"{name}: the same after {kill_count} kills, {partial_count} inside a write", flush=True)


if __name__ == "__main__":
    logging.disable()
    with tempfile.TemporaryDirectory() as root, contextlib.chdir(root):
        zipfile.ZipFile(STORED).extractall()
        examples.copy()
        Path("drafted.csv").write_text("scene,sentence\nboy eats cake; dog,the boy eats cake")
        for command_name in sys.argv[2:] or COMMANDS:
            check_command(command_name, int(sys.argv[1]) if sys.argv[1:] else 50, random.Random(0))
