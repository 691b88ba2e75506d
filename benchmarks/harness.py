"""Timing on selected cores, with each measurement in its own process. Linux only."""

import os
import resource
import subprocess
import sys
import time


def run(arguments, cores):
    """Runs Python on `cores` cores. Returns its output, its seconds and its peak memory in GB."""
    allowed = sorted(os.sched_getaffinity(0))[:cores]
    command = ["taskset", "-c", ",".join(map(str, allowed)), sys.executable, *map(str, arguments)]
    process = subprocess.run(
        [sys.executable, __file__, *command],
        capture_output=True,
        text=True,
        env=os.environ | {"JAX_PLATFORMS": "cpu"},
    )
    if process.returncode:
        raise SystemExit(f"{process.stderr}failed: python {' '.join(map(str, arguments))}")
    return process.stdout, *map(float, process.stderr.split()[-2:])


def measure(command):
    """Runs `command` from this small process, as a child's peak memory starts at its parent's."""
    start = time.perf_counter()
    subprocess.run(command, check=True)
    memory = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e9
    print("", time.perf_counter() - start, memory, file=sys.stderr)


def measure_best_seconds(function, repeats=3):
    """Returns the shortest time of `repeats` calls, after one warm-up call."""
    function()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)


def time_command(label, *arguments, cores=2):
    """Prints and returns the wall time of a `situated` command, in seconds."""
    _, seconds, memory = run(["-m", "situated_jax", *arguments], cores)
    print(f"{label:46}{seconds:6.1f} s  {memory:.2f} GB", flush=True)
    return seconds


if __name__ == "__main__":
    measure(sys.argv[1:])
