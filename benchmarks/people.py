"""python benchmarks/people.py [--rows=10000000] [CASE...]

Time and memory of `gaze analyze` on large files in the formats that cost the most, and the time of
the cluster test beside MNE's. The cases are the keys of `FORMATS`, and `clusters`.
"""

import argparse
import importlib.util
import tempfile
from pathlib import Path

import harness
import numpy as np
import polars as pl

from situated_jax.gaze import statistics
from situated_jax.gaze.analysis import clusters

AREAS = ["target", "competitor", "distractor", "other"]
TRIAL_COUNT = 100  # for each participant
CHUNK_ROW_COUNT = 10**6
PARTICIPANT_COUNT, BIN_COUNT, PERMUTATION_COUNT = 100, 60, 10_000


def generate_samples(start, count, samples_per_trial, step_ms):
    rows, rng = np.arange(start, start + count), np.random.default_rng(start)
    participants, items = np.divmod(rows // samples_per_trial, TRIAL_COUNT)
    areas = rng.integers(len(AREAS) + 1, size=count // 5 + 1).repeat(5)[:count]
    return pl.DataFrame(
        {
            "participant": "p" + pl.Series(participants).cast(pl.String),
            "item": items,
            "condition": pl.Series(["restrictive", "neutral"]).gather((participants + items) % 2),
            "time": rows % samples_per_trial * step_ms,
            "object": pl.Series([*AREAS, None]).gather(areas),
            "trackloss": (rng.random(count) < 0.05).astype(np.int8),
        }
    )


def generate_long(start, count):
    """A sample every 50 ms, so that binning leaves as many rows as there were."""
    return generate_samples(start, count, samples_per_trial=100, step_ms=50)


def generate_area_columns(start, count):
    """TRUE and FALSE for each area, at 60 Hz with decimal times."""
    table = generate_samples(start, count, samples_per_trial=250, step_ms=16.667)
    hits = {area: pl.col("object").eq_missing(area) for area in AREAS}
    return table.with_columns(pl.col("time").round(3), **hits).drop("object")


def generate_sample_report(start, count):
    """Data Viewer's sample report at 500 Hz, which is saved as UTF-16."""
    trial_start = 1_000_000 + pl.col("item") * 10_000
    return generate_samples(start, count, samples_per_trial=2000, step_ms=2).select(
        "item",
        "condition",
        RECORDING_SESSION_LABEL="participant",
        TRIAL_INDEX="item",
        TIMESTAMP=trial_start + pl.col("time"),
        IP_START_TIME=trial_start,
        RIGHT_GAZE_X=pl.col("trackloss").replace_strict({0: "512.3", 1: "."}),
        RIGHT_IN_BLINK="trackloss",
        RIGHT_INTEREST_AREA_LABEL=pl.col("object").fill_null("."),
        SAMPLE_MESSAGE=pl.lit("."),
    )


FORMATS = {
    "long": generate_long,
    "area_columns": generate_area_columns,
    "sample_report": generate_sample_report,
}


def write_samples(path, name, row_count):
    with path.open("w", encoding="utf-16" if name == "sample_report" else "utf-8") as file:
        for start in range(0, row_count, CHUNK_ROW_COUNT):
            table = FORMATS[name](start, min(CHUNK_ROW_COUNT, row_count - start))
            file.write(table.write_csv(separator="\t", include_header=start == 0))


def measure_analysis(name, row_count):
    with tempfile.TemporaryDirectory() as directory:
        write_samples(path := Path(directory, "people.txt"), name, row_count)
        label = f"{name}, {row_count:,} rows, {path.stat().st_size / 1e6:.0f} MB"
        harness.time_command(label, "gaze", "analyze", f"--people={path}", f"--out={directory}/out")


def measure_clusters():
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(PARTICIPANT_COUNT, BIN_COUNT + 5))
    scores = np.lib.stride_tricks.sliding_window_view(noise, 6, axis=1).mean(axis=-1)
    scores[:, 20:40] += 0.15
    units = np.arange(PARTICIPANT_COUNT)

    def run_cluster_test():
        grouping = statistics.build_design(units, None, 0 * units, np.ones(1)).participants
        return clusters.find_clusters(scores, grouping, PERMUTATION_COUNT, rng)

    seconds = harness.measure_best_seconds(run_cluster_test)
    print(f"cluster test {seconds:8.3f} s")
    if importlib.util.find_spec("mne"):
        from mne.stats import permutation_cluster_1samp_test

        mne_seconds = harness.measure_best_seconds(
            lambda: permutation_cluster_1samp_test(
                scores, n_permutations=PERMUTATION_COUNT, verbose="error"
            )
        )
        print(f"MNE          {mne_seconds:8.3f} s, {mne_seconds / seconds:.0f} times as long")


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("cases", nargs="*", choices=[*FORMATS, "clusters"])
    options = parser.parse_args()
    for name in options.cases or [*FORMATS, "clusters"]:
        if name == "clusters":
            measure_clusters()
        else:
            measure_analysis(name, options.rows)


if __name__ == "__main__":
    main()
