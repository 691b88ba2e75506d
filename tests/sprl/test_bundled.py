"""The bundled labellers, on their real encoders, which are downloaded once."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from situated_jax import sprl
from situated_jax.sprl import labeller_file

# The indicator, trajector, landmark and measure of each relation, and whether it is negated.
RELATIONS = {
    "The spoons are not in the dishwasher.": [["in", "The spoons", "the dishwasher", None, True]],
    "The spoons in the dishwasher are not clean.": [
        ["in", "The spoons", "the dishwasher", None, False]
    ],
    "The abbey is 10 km north of Lyon.": [["north of", "The abbey", "Lyon", "10 km", False]],
    "There is a nodule in the right lung.": [["in", "a nodule", "the right lung", None, False]],
    "Ida’s van is between the police station and the pier.": [
        ["between", "Ida’s van", "the police station", None, False],
        ["between", "Ida’s van", "the pier", None, False],
    ],
    "The mill is south west of Prof. Lee’s farm.": [
        ["south west of", "The mill", "Prof. Lee’s farm", None, False]
    ],
    "Wait by the gate.": [["by", None, "the gate", None, False]],
    "Kenya borders Uganda to the west.": [
        ["borders", "Kenya", "Uganda", None, False],
        ["to the west", "Uganda", "Kenya", None, False],
    ],
    "We are behind schedule, he is on antibiotics, and the novel is by Dickens.": [],
    "She walked from the station to the hotel.": [],
}
# IAPR's triplets, SpaceEval's triplets and SpaceEval's motions, on the sample below. Each is about
# 0.03 under the measured F1, to allow for int8 rounding on other CPUs.
MIN_F1 = {"shipped": (0.70, 0.40, 0.75), "fast": (0.66, 0.37, 0.69)}


def test_default_labeller_output(situated, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "story.txt").write_text("\n".join(RELATIONS), encoding="utf-8")
    lines = list(map(json.loads, situated("sprl", "label", "story.txt").splitlines()))

    def get_phrases(line, spans):
        return [span and line["text"][slice(*span)] for span in spans]

    for line, expected in zip(lines, RELATIONS.values(), strict=True):
        fields = ("indicator", "trajector", "landmark", "measure")
        assert expected == [
            [*get_phrases(line, map(relation.get, fields)), relation["negated"]]
            for relation in line["relations"]
        ]
    (motion,) = (motion for line in lines for motion in line["motions"])
    roles = ("mover", "source", "path", "goal", "signals")
    assert [get_phrases(lines[-1], motion[role]) for role in roles] == [
        ["She"], ["the station"], [], ["the hotel"], ["from", "to"]
    ]  # fmt: skip


def test_labels_are_batch_invariant():
    find, lines = sprl.load(labeller="shipped").find, [*RELATIONS, ""] * 5
    assert find(lines) == [find([line])[0] for line in lines[: len(RELATIONS) + 1]] * 5


def test_inference_skips_training_imports():
    program = "import sys, situated_jax.sprl.inference, situated_jax.sprl.models.adapter.loading\n"
    program += "print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "jax" in imported
    assert not {"flax", "optax", "orbax", "pandas", "scipy"} & set(imported)


@pytest.mark.parametrize("name", ["shipped", "fast"])
def test_file_size_limit(name):
    assert labeller_file.locate_labeller(name).stat().st_size <= 5_000_000


@pytest.mark.slow
@pytest.mark.skipif("SPRL_CORPORA" not in os.environ, reason="set SPRL_CORPORA to the corpora")
@pytest.mark.parametrize(("name", "min_scores"), MIN_F1.items())
def test_f1_on_real_sample(name, min_scores):
    """SPRL_CORPORA is a directory such as `sprl fetch` writes."""
    root, labeller = Path(os.environ["SPRL_CORPORA"]), sprl.load(labeller=name)
    iapr_files = [
        path for path in root.glob("iapr/**/*.xml") if "gold" in str(path.relative_to(root))
    ]
    scores = []
    for paths, step, items in (
        (iapr_files, 5, ["triplet"]),
        (root / "spaceeval/gold", 3, ["triplet", "motion"]),
    ):
        gold = sprl.read_annotations(paths)[::step]
        table = sprl.score(gold, labeller.annotate(line.text for line in gold), "overlap")
        scores += table.set_index("item").loc[items, "f1"].tolist()
    assert all(score >= minimum for score, minimum in zip(scores, min_scores, strict=True)), scores
