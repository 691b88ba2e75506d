"""python experiments/comprehension/scene_noise.py RUN_DIRECTORY

Tests whether Table III's rows without scenes depend on the scale of the initial weights.

A network that is trained without scenes never uses or updates its scene weights. Rescaling them
afterwards therefore gives exactly the network that another initial scale would have produced.
"""

import sys

import numpy as np
import pandas as pd

from situated_jax.comprehension import asrn
from situated_jax.comprehension.inference import restore_listener
from situated_jax.reporting.summaries import build_score_table
from situated_jax.runs import RunFolder

SCALES = (0, 0.1, 0.3, 0.4, 0.5, 0.6, 1)  # The scene weights are uniform in ± this.
METRICS = ["cos", "EV", "OBJ"]

directory = RunFolder.open(sys.argv[1])
rows = []
for run in directory.list_finished_runs():
    listener = restore_listener(directory, run)
    config, network = listener.config, listener.model
    for scale in SCALES if config.scene_rate == 0 else ():
        weights = network.weights._replace(scene=network.weights.scene * scale / config.init_scale)
        scores = asrn.score_trials(
            network._replace(weights=weights), listener.world.possible, listener.corpus.held_out
        )
        labels = {"model": config.model, "scale": scale, "seed": run.seed}
        rows += [labels | {"metric": name, "value": np.nanmean(scores[name])} for name in METRICS]
if not rows:
    sys.exit(f"{directory.path} has no run with --scene_rate=0")
print(build_score_table(pd.DataFrame(rows), ["model", "scale"], METRICS).to_markdown(index=False))
