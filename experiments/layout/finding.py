"""python experiments/layout/finding.py DATA [LISTENER]

Scores `layout find` on relations in real scenes of COCO's val2017, where exactly one box of a
category has its center left of, right of, above or below a single landmark's. A rule sets these
answers, so they test the listener's geometry and not the words' meaning. Images of VSR's training
and development splits are excluded.
"""

import collections
import itertools
import json
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from situated_jax import grounding
from situated_jax.coco import detections
from situated_jax.coco.detections import Scene
from situated_jax.layout.finding import find_referents

DIRECTIONS = {"left of": (0, -1), "right of": (0, 1), "above": (1, -1), "below": (1, 1)}
TRIAL_COUNT = 1000


def iter_trials(scene: Scene) -> Iterator[tuple[str, Scene, list[int], int]]:
    """Yields each phrase with its scene, its candidates' indices and its referent's index."""
    groups = collections.defaultdict(list)
    for index, name in enumerate(scene.names):
        groups[name].append(index)
    centers = scene.boxes[:, :2] + scene.boxes[:, 2:] / 2
    for (name, candidates), (landmark_name, landmarks) in itertools.permutations(groups.items(), 2):
        offsets = centers - centers[landmarks[0]]
        for relation, (axis, sign) in DIRECTIONS.items():
            matches = [index for index in candidates if sign * offsets[index, axis] > 0]
            if len(candidates) > 1 and len(landmarks) == len(matches) == 1:
                yield f"the {name} {relation} the {landmark_name}", scene, candidates, matches[0]


def main(data_directory: str, listener: str | None = None) -> None:
    vsr_ids = {
        int(Path(json.loads(line)["image"]).stem)
        for split in ("train", "dev")
        for line in Path(data_directory, f"layout/vsr/{split}.jsonl").read_bytes().splitlines()
    }
    instances = next(Path(data_directory, "coco").rglob("instances_val2017.json*"))
    scenes = [
        scene for scene in detections.read_scenes(instances, 0) if scene.image_id not in vsr_ids
    ]
    # Images with odd ids are the test; those with even ids are for development.
    trials = [trial for scene in scenes if scene.image_id % 2 for trial in iter_trials(scene)]
    trials = [
        trials[index] for index in np.random.default_rng(0).permutation(len(trials))[:TRIAL_COUNT]
    ]
    phrases, trial_scenes, *_ = zip(*trials, strict=True)
    results = find_referents(grounding.load_referent(listener), phrases, trial_scenes)
    scores = collections.defaultdict(list)
    for (_, scene, candidates, referent), result in zip(trials, results, strict=True):
        areas = scene.boxes[:, 2] * scene.boxes[:, 3]
        scores["listener"].append(result["box"] == scene.boxes[referent].tolist())
        scores["largest candidate"].append(max(candidates, key=areas.__getitem__) == referent)
        scores["chance"].append(1 / len(candidates))
    for name, values in scores.items():
        print(f"{name}: {np.mean(values):.3f} of {len(values):,}")


if __name__ == "__main__":
    main(*sys.argv[1:])
