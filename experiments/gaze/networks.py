"""python experiments/gaze/networks.py DATA WORKDIR

A-SRN_bck and slot as listeners, on the one experiment whose sentences a world can express. The
world is given the design: a restrictive verb takes only its target, and a neutral verb takes every
object of its scene. The language listener is given nothing.
"""

import sys
from pathlib import Path

import pandas as pd
import studies

from situated_jax import comprehension
from situated_jax.comprehension import evidence
from situated_jax.gaze.fitting import validation
from situated_jax.gaze.linking.evidence import build_word_evidence
from situated_jax.gaze.stimuli.config import SheetConfig
from situated_jax.gaze.stimuli.trial_table import Stimuli

EXPERIMENT, MODELS, SEED_COUNT = "verb_anticipation_webcam", ("asrn_bck", "slot"), 3
EFFECT = "target", "restrictive,neutral", (1000, 1650)
VERB_INDEX, NOUN_INDEX = 3, 5  # in "The boy will eat the cake"


def build_row(stimuli: Stimuli, trial_index: int, patient: str) -> dict[str, str]:
    """Returns a trial of `stimuli` with another `patient`, and each name as one word."""
    (words, objects), edges = stimuli.trials[trial_index], stimuli.edges[trial_index]
    return {
        "scene": "; ".join(name.replace(" ", "-") for name in objects),
        "sentence": " ".join([*words[:NOUN_INDEX], patient.replace(" ", "-")]),
        "verb": words[VERB_INDEX],
        "onsets": " ".join(f"{time:.0f}" for time in [*edges[: NOUN_INDEX + 1], edges[-1]]),
    }


def main(data_directory: Path, workdir: Path) -> None:
    """Trains the networks in `workdir`, and prints their scores on held-out items."""
    study, trials, possible_trials = studies.read_study(data_directory, EXPERIMENT), [], []
    for index, cells in study.stimuli.cells.iterrows():
        trials.append(build_row(study.stimuli, index, cells["target"]))
        objects = set(study.stimuli.trials[index].objects) - {cells["agent"]}
        patients = sorted(objects) if cells["condition"] == "neutral" else [cells["target"]]
        possible_trials += [build_row(study.stimuli, index, patient) for patient in patients]
    workdir.mkdir(parents=True, exist_ok=True)
    world = workdir / "world.toml"
    world.write_text(comprehension.draft_world(pd.DataFrame(possible_trials)))
    config = comprehension.Config(world=world, split="seen", scenes=3000)
    comprehension.train(config, sweep={"model": MODELS}, workdir=workdir / "runs", seeds=SEED_COUNT)

    initial = studies.NEUTRAL.rule
    listeners = [("language listener", study.observed, initial)]
    for model in MODELS:
        for seed in range(SEED_COUNT):
            network = comprehension.load(workdir / "runs", model=model, seed=seed)
            stimuli, scenes = evidence.read_stimuli(network, pd.DataFrame(trials), SheetConfig())
            cues = build_word_evidence(stimuli, network.predict(scenes).gaze, evidence.CUE)
            rule = initial._replace(weights={evidence.CUE: 1.0})
            listeners.append((model, study.observed._replace(evidence=cues), rule))
    folds, rows = validation.assign_item_folds(study.stimuli, study.observed, 5, 0), []
    for name, observed, rule in listeners:
        predicted = validation.predict_held_out(observed, folds, rule)
        rows.append({"listener": name} | study.score(predicted) | study.compare(predicted, *EFFECT))
    summary = pd.DataFrame(rows).groupby("listener")[["r2", "bits", "model"]].agg(["mean", "std"])
    print(summary.round(3).to_string())
    print(
        "People's effect: {people:+.3f} [{people_low:+.3f}, {people_high:+.3f}]".format(**rows[0])
    )


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
