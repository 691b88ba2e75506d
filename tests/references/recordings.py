"""Simulated recordings of `sheets.make_verb_trials`, which need no model."""

import numpy as np
import pandas as pd

from references import sheets

TIMES = np.arange(0, 2000, 50)
ONSET_MS = 1000


def make_recordings(participant_count=16, effect=0.45, seed=0):
    """Fixations of 200 ms. From `ONSET_MS`, a restrictive verb adds `effect` to the target."""
    rng, sheet, tables = np.random.default_rng(seed), sheets.make_verb_trials(), []
    for participant in range(participant_count):
        trials = sheet[sheet["list"] == 1 + participant % 2].sample(frac=1, random_state=rng)
        for position, trial in enumerate(trials.itertuples(), start=1):
            starts = TIMES[::4]
            probabilities = 0.25 + effect * (trial.condition == "restrictive") * (
                starts >= ONSET_MS
            )
            others = rng.choice([trial.agent, *trial.distractor.split("; "), ""], len(starts))
            objects = np.where(rng.random(len(starts)) < probabilities, trial.target, others)
            labels = {"participant": f"p{participant + 1}", "trial": position, "item": trial.item}
            labels |= {"list": trial.list, "condition": trial.condition}
            tables.append(pd.DataFrame(labels | {"time_ms": TIMES, "object": objects.repeat(4)}))
    return pd.concat(tables, ignore_index=True)


def label_areas(recordings):
    """Replaces each object's name with that of its area."""
    sheet = sheets.make_verb_trials()
    areas = (
        {"": ""} | dict.fromkeys(sheet["target"], "target") | dict.fromkeys(sheet["agent"], "agent")
    )
    return recordings.assign(object=recordings["object"].map(areas).fillna("distractor"))
