"""python experiments/sprl/radiology.py [example | rad_sprl] [LABELLER] [SEEDS]

Scores a bundled labeller on another domain, before and after continued training at the defaults.

example   50 model-written training sentences, and 60 to score: see radiology/README.md.
rad_sprl  100 training sentences from the first half of Rad-SpRL's reports, and 600 to score from
          the second half. No bundled labeller was trained on Rad-SpRL.
"""

import sys
from pathlib import Path

import corpora
import numpy as np
import pandas as pd

from situated_jax import examples, sprl

TRAIN_COUNT, TEST_COUNT = 100, 600


def split_rad_sprl() -> tuple[list[sprl.Annotation], list[sprl.Annotation]]:
    """Returns a training sample, half of it with relations, and a random test sample."""
    lines, rng = corpora.read_rad_sprl(), np.random.default_rng(0)
    documents = sorted({line.document for line in lines})
    boundary = documents[len(documents) // 2]
    shuffled = [lines[index] for index in rng.permutation(len(lines))]
    candidates = [line for line in shuffled if line.document < boundary]
    train = [line for line in candidates if line.relations][: TRAIN_COUNT // 2]
    train += [line for line in candidates if not line.relations][: TRAIN_COUNT // 2]
    return train, [line for line in shuffled if line.document >= boundary][:TEST_COUNT]


def score_triplets(labeller: sprl.Labeller, gold: list[sprl.Annotation]) -> pd.Series:
    table = sprl.score(gold, labeller.annotate(line.text for line in gold), "overlap")
    return table.set_index("item").loc["triplet", ["precision", "recall", "f1"]].astype(float)


def main(corpus: str = "example", labeller: str = "shipped", seeds: str = "1") -> None:
    if corpus == "rad_sprl":
        train, test = split_rad_sprl()
        train_path = Path("runs/rad_sprl_train.jsonl")
        sprl.write_annotations(train, train_path)
    else:
        train_path = examples.FILES / "corrected.csv"
        test = sprl.read_annotations(examples.FILES / "held_out.csv")
    print(f"{len(test)} test sentences, {sum(len(line.triplets) for line in test)} triplets")
    rows = {"before": score_triplets(sprl.load(labeller=labeller), test)}
    workdir = f"runs/radiology_{corpus}_{Path(labeller).stem}"
    config = sprl.Config(model="adapter", labeller=labeller, train=str(train_path), test="none")
    sprl.train(config, workdir=workdir, seeds=int(seeds))
    for seed in range(int(seeds)):
        rows[f"after, seed {seed}"] = score_triplets(sprl.load(workdir, seed=seed), test)
    print(pd.DataFrame(rows).T.to_markdown(floatfmt=".3f"))


if __name__ == "__main__":
    main(*sys.argv[1:])
