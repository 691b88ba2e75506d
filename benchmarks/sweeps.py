"""python benchmarks/sweeps.py [cores | seeds]

cores: how a sweep's throughput follows its cores.
seeds: the time outside epochs with 100 and 1,000 seeds, on one core. The networks have the default
       size, but few scenes, so that the machinery dominates. Compilations are cached.
"""

import sys
import tempfile

import harness
import pandas as pd


def time_training(workdir, core_count, *flags):
    """Prints the time and memory of a `train` command, and returns its seconds."""
    arguments = "comprehension", "train", "--model=asrn_bck", f"--workdir={workdir}", *flags
    _, seconds, gigabytes = harness.run(["-m", "situated_jax", *arguments], core_count)
    epoch_seconds = pd.read_csv(f"{workdir}/timings.csv")["seconds"].sum() / core_count
    print(
        f"{' '.join(flags)} on {core_count} core(s): {seconds:.1f} s, "
        f"{seconds - epoch_seconds:.1f} s outside epochs, {gigabytes:.2f} GB",
        flush=True,
    )
    return seconds


def compare_core_counts(root):
    time_training(f"{root}/warm-up", 2, "--seeds=1", "--epochs=1")
    flags = "--learning_rate=0.005,0.01,0.02,0.04", "--seeds=2", "--epochs=40"
    one_core, two_cores = (time_training(f"{root}/{count}", count, *flags) for count in (1, 2))
    print(f"two cores give {one_core / two_cores:.2f}× the throughput of one")


def compare_seed_counts(root):
    for axis in ("cores", "vmap"):
        for index, seed_count in enumerate((100, 100, 1000)):  # the first fills the cache
            flags = f"--seeds={seed_count}", f"--seed_axis={axis}", "--scenes=20", "--epochs=1"
            time_training(f"{root}/{axis}-{index}", 1, *flags)


if __name__ == "__main__":
    parts = {"cores": compare_core_counts, "seeds": compare_seed_counts}
    with tempfile.TemporaryDirectory() as root:
        for name in sys.argv[1:] or parts:
            parts[name](root)
