"""python experiments/gaze/fit_defaults.py DATA

Writes the bundled parameters of --linking=lab and --linking=webcam.
"""

import sys
from pathlib import Path

import msgspec
import numpy as np
import studies

from situated_jax.gaze.config import LANGUAGE_MODEL
from situated_jax.gaze.linking.parameters import BUNDLED_PATHS, Linking, Tracker, Variation
from situated_jax.gaze.linking.rule import Rule


def average_linkings(linkings: list[Linking], rule: Rule) -> Linking:
    """Averages `off_objects` and the variation of `linkings`, and takes the rest from `rule`."""
    off_objects = np.mean([linking.tracker.off_objects for linking in linkings]).round(4).item()
    fields = zip(*(msgspec.structs.astuple(linking.variation) for linking in linkings), strict=True)
    *stds, autocorrelation = (np.mean(values, axis=0).round(4).tolist() for values in fields)
    return msgspec.structs.replace(
        linkings[0],
        tracker=Tracker(round(rule.lag_ms, 1) + 0.0, round(rule.noise, 4), off_objects),
        variation=Variation(*stds, tuple(autocorrelation)),
    )


def main(data_directory: Path) -> None:
    """Fits all experiments in `data_directory`, and averages each type of tracker over its own."""
    datasets = studies.read_datasets(data_directory)
    rules = studies.fit_jointly(datasets)
    linkings = {
        name: dataset.study.build_linking(rules[name], LANGUAGE_MODEL)
        for name, dataset in datasets.items()
        if dataset.study
    }
    for name, linking in linkings.items():
        print(name, linking.tracker, linking.variation)
    for tracker in ("lab", "webcam"):
        members = [x for name, x in linkings.items() if studies.get_tracker(name) == tracker]
        BUNDLED_PATHS[tracker].write_bytes(average_linkings(members, rules[tracker]).to_json())


if __name__ == "__main__":
    main(Path(sys.argv[1]))
