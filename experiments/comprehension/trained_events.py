"""python experiments/comprehension/trained_events.py RUN_DIRECTORY...

Scores trained networks on new scenes of their *training* events. The difference from their
held-out scores is the effect of the split by event on anticipation.
"""

import copy
import sys

import numpy as np
import pandas as pd

from situated_jax.comprehension import asrn, sample_corpus
from situated_jax.comprehension.inference import restore_listener
from situated_jax.reporting.summaries import build_score_table
from situated_jax.runs import RunFolder

LABELS = ["model", "scene_rate", "events"]
METRICS = ["EVa1", "EVp1", "EVp2", "OBJ1", "OBJ2", "EVp2_W"]

rows = []
for directory in map(RunFolder.open, sys.argv[1:]):
    for run in directory.list_finished_runs():
        listener = restore_listener(directory, run)
        # Another scene count retains the split of the events, but samples different scenes.
        config = copy.replace(listener.config, scenes=listener.config.scenes + 10)
        scenes = sample_corpus(listener.world, config).train
        scores = asrn.score_trials(listener.model, listener.world.possible, scenes)
        labels = directory.get_settings(run.condition) | {"seed": run.seed}
        rows += [labels | {"metric": name, "value": np.nanmean(scores[name])} for name in METRICS]
print(build_score_table(pd.DataFrame(rows), LABELS, METRICS).to_markdown(index=False))
