"""python benchmarks/labelling.py CORPUS... [--tokens=N] [--repeats=N] [--onnx=DIRECTORY]

Times both bundled labellers against the same networks in PyTorch and in ONNX Runtime, from text to
relations. It needs `pip install '.[benchmarks]'`, on Python 3.14. Each baseline gets its best batch
size. The implementations run in turn, and the fastest repeat of each is reported.
"""

import argparse
import itertools
import os
import tempfile
import time
from pathlib import Path

import harness
import jax
import labelling_peers as baselines
import numpy as np
import onnxruntime
import pandas as pd
import torch

from situated_jax import sprl
from situated_jax.sprl import labeller_file
from situated_jax.sprl.config import THRESHOLDS
from situated_jax.sprl.models.adapter import assets, loading, merged
from situated_jax.sprl.models.adapter.inference import Predictor
from situated_jax.sprl.preprocessing.sentences import WORD

BATCH_TOKENS = (256, 512, 1024)
THRESHOLD = THRESHOLDS["adapter"]


def get_confidences(annotations):
    return {
        (index, relation.spans): relation.confidence
        for index, line in enumerate(annotations)
        for relation in line.relations
    }


def take_texts(corpus, token_count):
    """Returns the first texts of `corpus`, with up to `token_count` words and symbols."""
    texts = [line.text for line in sprl.read_annotations(corpus)]
    totals = itertools.accumulate(len(WORD.findall(text)) for text in texts)
    return [text for text, total in zip(texts, totals, strict=True) if total <= token_count]


def select_batch_size(forward, width):
    """Returns the fastest of `BATCH_TOKENS`, for unpadded rows of `width` tokens."""

    def measure_row_seconds(size):
        tokens = np.ones((size // width, width), np.int64)
        return harness.measure_best_seconds(lambda: forward(tokens), repeats=1) / len(tokens)

    return min(BATCH_TOKENS, key=measure_row_seconds)


def build_predictors(name, sample, directory):
    """Builds each implementation of one labeller.

    Args:
      name: "shipped" or "fast".
      sample: A few texts, for the equivalence check and for warm-up.
      directory: Caches the ONNX files.

    Returns:
      The prediction functions, by implementation.
    """
    stored = labeller_file.read_labeller(name)
    encoder = assets.load_encoder(stored.convert_assets(assets.Assets), stored.weights)
    network = merged.merge(encoder, stored.weights["params"])
    module = baselines.Network(network)
    if not (directory / "int8.onnx").exists():
        directory.mkdir(parents=True, exist_ok=True)
        baselines.export_int8(module, directory)
    forwards = {
        "PyTorch, float32": baselines.make_torch_forward(module, torch.float32),
        "ONNX Runtime, int8": baselines.make_onnx_forward(directory / "int8.onnx"),
    }
    if torch.ops.mkldnn._is_mkldnn_bf16_supported():
        forwards["PyTorch, bfloat16"] = baselines.make_torch_forward(module, torch.bfloat16)
    exact = Predictor(network, stored.weights["calibration"], THRESHOLD)
    width = round(np.mean([len(window.tokens) for window in exact.split(sample)]))
    predictors = {
        label: baselines.make_predictor(exact, forward, select_batch_size(forward, width))
        for label, forward in forwards.items()
    }
    expected, actual = map(get_confidences, (exact(sample), predictors["PyTorch, float32"](sample)))
    assert expected and expected.keys() == actual.keys(), "the baseline is another network"
    np.testing.assert_allclose(
        [actual[key] for key in expected], list(expected.values()), atol=2e-3
    )
    predict = loading.load_predictor(stored, THRESHOLD)
    for texts in (sample, sample[:1]):  # compiles both batch shapes
        predict(texts)
    return predictors | {"situated_jax": predict}


def compare(predictors, texts, repeats):
    """Times each implementation.

    Args:
      predictors: Prediction functions, by (labeller, implementation).
      texts: The input.
      repeats: The number of timed runs of each.

    Returns:
      A table of speeds, with the fraction of relations that differ from PyTorch's in float32.
    """
    times, confidences = {key: [] for key in predictors}, {}
    for _, (key, predict) in itertools.product(range(repeats), predictors.items()):
        start = time.perf_counter()
        predictions = predict(texts)
        times[key].append(time.perf_counter() - start)
        confidences[key] = get_confidences(predictions)
    rows = {}
    for key, seconds in times.items():
        exact = confidences[key[0], "PyTorch, float32"]
        rows[", ".join(key)] = {
            "lines/s": len(texts) / min(seconds),
            "slowest repeat": len(texts) / max(seconds),
            "speed-up, same network": min(seconds) / min(times[key[0], "situated_jax"]),
            "speed-up of fast": min(seconds) / min(times["fast", "situated_jax"]),
            "relations changed": len(confidences[key].keys() ^ exact.keys()) / len(exact),
        }
    return pd.DataFrame(rows).T


def main(options, directory):
    print(*(f"{lib.__name__} {lib.__version__}" for lib in (jax, torch, onnxruntime)), sep=", ")
    print("Vector instructions:", torch.backends.cpu.get_cpu_capability())
    torch.set_num_threads(os.process_cpu_count())
    sample = take_texts(options.corpora[0], 500)
    predictors = {
        (name, label): predict
        for name in ("shipped", "fast")
        for label, predict in build_predictors(name, sample, directory / name).items()
    }
    for path in options.corpora:
        texts = take_texts(path, options.tokens)
        table = compare(predictors, texts, options.repeats)
        print(f"\n{path}: {len(texts)} lines\n{table.to_markdown(floatfmt='.3f')}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("corpora", nargs="+")
    parser.add_argument("--tokens", type=int, default=12_000, help="taken from each corpus")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--onnx", type=Path, help="a directory that caches the exported networks")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(arguments, arguments.onnx or Path(temporary_directory))
