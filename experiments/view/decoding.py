"""python experiments/view/decoding.py WORKDIR COCO

Scores the same trained weights with joint and with separate decoding, on the validation and the
test captions, beside the untrained network and the majority target. WORKDIR is a run directory of
one condition with the default data settings, such as the one that table1.flags trains.
"""

import collections
import functools
import sys

import jax
import numpy as np
import pandas as pd

from situated_jax import view
from situated_jax.reporting import summaries
from situated_jax.runs import RunFolder, program
from situated_jax.view import batch_inference, decoding, epoch, evaluate, inference, swaps
from situated_jax.view.data import ABSENT, read_corpus

DECODERS = {"joint": decoding.decode_jointly, "separate": decoding.decode_separately}


def measure(predicted: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    """The three accuracies, that of the full target, and how many pairs name a category twice."""
    relation, first, second = predicted.T
    is_pair = relation != decoding.ALONE
    return evaluate.compute_accuracies(predicted, labels, evaluate.METRICS) | {
        "full target": ((predicted == labels) | (labels == ABSENT)).all(axis=1).mean(),
        "pairs that repeat": ((first == second) & is_pair).sum() / max(is_pair.sum(), 1),
    }


def predict(
    model: view.Predictor, decode: batch_inference.Decoder, tokens: np.ndarray
) -> np.ndarray:
    assets = model.assets
    return batch_inference.infer(
        assets.shape, model.params, assets.is_category, tokens, decode
    ).labels


def main(workdir: str, coco: str) -> None:
    directory = RunFolder.open(workdir)
    corpus = read_corpus(view.Config(coco=coco))
    swappable = list(swaps.find_swaps(corpus.test_sentences, corpus.slots))
    [(majority, _)] = collections.Counter(map(tuple, corpus.train.labels)).most_common(1)
    baseline = np.tile(majority, (len(corpus.test.labels), 1))
    rows = [{"case": "test, majority target"} | measure(baseline, corpus.test.labels)]
    for run in directory.list_finished_runs():
        model = inference.restore(directory, run)
        for name, decode in DECODERS.items():
            for split, examples in (("validation", corpus.validation), ("test", corpus.test)):
                scores = measure(predict(model, decode, examples.tokens), examples.labels)
                if split == "test":
                    run_model = functools.partial(model.run, decode=decode)
                    scores |= swaps.score_swaps(run_model, swappable)
                rows.append({"case": f"{split}, {name}"} | scores)
        start = jax.jit(epoch.init_state, static_argnums=0)(
            model.assets.shape, program.make_epoch_key(run.seed, 0)
        )
        untrained = view.Predictor(model.assets, start.average)
        predicted = predict(untrained, decoding.decode_jointly, corpus.test.tokens)
        rows.append({"case": "test, untrained"} | measure(predicted, corpus.test.labels))
    table = pd.DataFrame(rows).set_index("case").astype(float)
    summary = table.groupby("case").agg(lambda values: summaries.format_mean_std(values.dropna()))
    print(f"{len(directory.list_finished_runs())} seed(s), {len(swappable)} captions to swap")
    print(summary.T.to_string())


if __name__ == "__main__":
    main(*sys.argv[1:])
