"""python experiments/findings/effects.py

Requires the runs of the three flag files here. Simulates each experiment with each model, and
prints the effects with 95% intervals over seeds. Fixations and plots go to the run directories.
"""

from pathlib import Path

import pandas as pd

from situated_jax import comprehension
from situated_jax.reporting.summaries import compute_confidence_interval

# An effect is a signed sum of gaze proportions, by condition and area, at the word before the
# second noun's article. The findings predict that each is positive.
WORD = 4
EFFECTS = {
    "verb": {"verb": {("restrictive", "target"): 1, ("neutral", "target"): -1}},
    "word_order": {
        "word order": {
            ("subject first", "patient"): 1,
            ("subject first", "agent"): -1,
            ("object first", "agent"): 1,
            ("object first", "patient"): -1,
        }
    },
    "stereotype": {
        "depicted over stereotype": {("conflict", "rival"): 1, ("conflict", "stereotypical"): -1},
        "stereotype alone": {
            ("stereotype alone", "stereotypical"): 1,
            ("stereotype alone", "rival"): -1,
        },
    },
}

config = comprehension.GazeConfig(repeats=5, allow_held_out=True)
table = {}
for finding, effects in EFFECTS.items():
    workdir, trials = Path("runs/findings") / finding, Path(__file__).with_name(f"{finding}.csv")
    for model in (*comprehension.MODELS, "slot", "ideal"):
        gaze = comprehension.simulate_gaze(trials, config, workdir=workdir, model=model)
        gaze.save(workdir / f"gaze_{model}.csv")
        shares = gaze.shares[gaze.shares["word"] == WORD]
        means = shares.groupby(["condition", "area", "participant"], observed=True)["share"].mean()
        for name, signs in effects.items():
            by_seed = sum(sign * means[cell] for cell, sign in signs.items())
            table.setdefault(name, {})[model] = str(compute_confidence_interval(by_seed))
print(pd.DataFrame(table).to_markdown())
