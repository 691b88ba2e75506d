"""Makes the docs' examples and the notebooks small: toy data, toy encoder, hardly any training."""

import dataclasses
import functools
import json
import os
import shutil
from pathlib import Path

import jax
import numpy as np

from situated_jax import sprl
from situated_jax.coco import source
from situated_jax.gaze.listener import language
from situated_jax.layout.embeddings import WordEmbeddings
from situated_jax.nn.pretrained import bert_weights, hub
from situated_jax.runs import Launch, Settings
from situated_jax.sprl import labeller_file
from situated_jax.sprl.models.adapter import model
from situated_jax.sprl.models.adapter.assets import Assets

from references import toy_coco, toy_encoder, toy_layout, toy_llama

ROOT = Path(__file__).parents[2]
CAPS = {
    "epochs": 1,
    "generated": 10,
    "scenes": 40,
    "hidden": 4,
    "lstm_size": 4,
    "embedding_size": 4,
}


def write_labeller(path, encoder_directory):
    """An untrained stand-in for the shipped labeller, on the toy encoder."""
    encoder = bert_weights.load(encoder_directory)
    init = functools.partial(model.init, encoder.architecture, encoder.params, 1)
    shapes = jax.eval_shape(init, jax.random.key(0))
    params = jax.tree.map(lambda leaf: np.zeros(leaf.shape, np.float16), shapes)
    assets = Assets(
        "toy", hub.compute_checksum(encoder_directory), encoder.architecture.layers, 1, True
    )
    weights = {"params": params, "calibration": np.array([1.0, 0.0])}
    labeller_file.write_labeller(
        labeller_file.StoredLabeller("adapter", dataclasses.asdict(assets), weights), path
    )
    return path


def get_mean_vectors(lexicon, phrases):
    """Replaces the layout model's encoder, with the same vector for every new word."""
    return np.tile(lexicon._projection["mean"], (len(phrases), 1))


def shrink(patch, directory):
    """Changes to `directory`, which stands in for a clone with the files that the examples name."""
    directory = Path(directory)
    shutil.copytree(ROOT / "experiments", directory / "experiments")
    for split in ("train2017", "val2017"):
        toy_coco.write(directory / "coco", split, *toy_coco.documents(repeats=3))
    for split_name, start in (("train", 0), ("gold", 24)):
        (directory / "data/sprl/iapr" / split_name).mkdir(parents=True)
        lines = list(toy_encoder.generate_corpus_lines())[start : start + 24]
        (directory / "data/sprl/iapr" / split_name / "a.xml").write_text(
            "\n".join(map(json.dumps, lines))
        )
    (directory / "people.csv").write_text("Subject,Time,FixP,Lang\np1,0,0.5,L1\n")
    toy_layout.statements().to_csv(directory / "labelled.csv", index=False)
    encoder, resolved, check = (
        toy_encoder.write_encoder(directory / "bert"),
        Settings.resolved,
        Launch.__post_init__,
    )

    def cap_sizes(config):
        config = resolved(config)
        sizes = {name: cap for name, cap in CAPS.items() if getattr(config, name, None)}
        if getattr(config, "scenes_file", None):
            sizes.pop("scenes", None)
        return dataclasses.replace(
            config, **sizes | ({"epochs": 1} if hasattr(config, "lstm_size") else {})
        )

    def use_one_seed(launch):
        check(launch)
        vars(launch).update(seeds=1, dry_run=launch.dry_run or launch.launcher == "slurm")

    patch.setattr(Settings, "resolved", cap_sizes)
    patch.setattr(Launch, "__post_init__", use_one_seed)
    patch.setattr(source, "_official", lambda: directory / "coco")
    language_model = language.load_language_model(str(toy_llama.write(directory / "llama")))
    patch.setattr(language, "load_language_model", lambda name: language_model)
    patch.setattr(WordEmbeddings, "_encode", get_mean_vectors)
    patch.setattr(bert_weights, "locate", lambda name: encoder)
    patch.setattr(labeller_file, "BUNDLED_FILE", write_labeller(directory / "shipped", encoder))
    patch.setattr(labeller_file, "FAST_FILE", labeller_file.BUNDLED_FILE)
    patch.setattr(sprl, "fetch", lambda *_: [directory / "data/sprl"])
    patch.chdir(os.fspath(directory))
