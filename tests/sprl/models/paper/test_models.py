import numpy as np
import pandas as pd
import pytest

from situated_jax import sprl
from situated_jax.sprl.corpora import reader
from situated_jax.sprl.evaluation import published
from situated_jax.sprl.relations import ROLES

from references.toy_encoder import NOUNS, write_corpus


@pytest.fixture(scope="module")
def files(english, tmp_path_factory):
    """A made-up corpus, and vectors for its nouns."""
    directory, rng = tmp_path_factory.mktemp("sprl"), np.random.default_rng(0)
    write_corpus(directory / "corpus.jsonl")
    (directory / "view.txt").write_text(
        "".join(f"{word} {' '.join(map(str, rng.normal(size=6)))}\n" for word in NOUNS)
    )
    return directory / "corpus.jsonl", directory / "view.txt"


@pytest.fixture(scope="module")
def workdir(files, tmp_path_factory):
    directory, (corpus, vectors) = tmp_path_factory.mktemp("run"), files
    config = sprl.Config(train=[corpus], select=3, tune_f1=True, epochs=10)
    sprl.train(
        config,
        sweep={"model": ["roles", "structured"], "embedding": ["none", vectors]},
        workdir=directory,
    )
    return directory


def test_both_models_learn(workdir):
    results = pd.read_csv(workdir / "results.csv")
    assert list(results) == ["model", "embedding", "select", "tune_f1", "seed", "metric", "value"]
    assert len(results.groupby(["model", "embedding"])) == 4
    assert "exact_triplet_f1" in set(results["metric"])
    assert results["value"].min() > 0.9


def test_published_scores_only_for_iapr(files, workdir, monkeypatch):
    assert "difference" not in str(sprl.report(workdir))
    monkeypatch.setattr(published, "IAPR_TRAIN", [reader.compute_corpus_checksum(files[0])])
    report = str(sprl.report(workdir))
    assert all(text in report for text in ("difference", " 0.749", " 0.235"))


def test_heads_expand_to_phrases(workdir):
    lines = [
        "  There is a tall  man\tin front of the café.",
        "",
        "there is a red bus on the left .",
        " 🙂 ",
    ]
    actual = list(sprl.load(workdir, embedding="none").label(lines))
    assert [line["text"] for line in actual] == lines
    assert [
        [
            [span and line["text"][slice(*span)] for span in map(relation.get, ROLES)]
            for relation in line["relations"]
        ]
        for line in actual
    ] == [
        [["in front of", "a tall  man", "the café"]],
        [],
        [["on the left", "a red bus", None]],
        [],
    ]


def test_export_matches_run_directory(workdir, tmp_path):
    file = sprl.export(workdir, out=tmp_path / "labeller", embedding="none")
    line = "there is a red bus on the left ."
    (actual,) = sprl.load(labeller=file).label(line)
    assert actual["relations"] == [
        {"indicator": [19, 30], "trajector": [9, 18], "landmark": None, "predicate": "left of"}
    ]


def test_output_is_valid_corpus(files, workdir, situated, tmp_path):
    corpus, vectors = files
    (tmp_path / "text").write_text("\n".join(line.text for line in sprl.read_corpus(corpus)))
    labelled = tmp_path / "labelled.jsonl"
    labelled.write_text(
        situated(
            "sprl", "label", f"--workdir={workdir}", f"--embedding={vectors}", tmp_path / "text"
        )
    )
    assert sprl.score(corpus, labelled)["f1"].min() > 0.9
    flags = (
        f"--train={labelled}",
        "--embedding=none,random:4",
        "--seed_axis=vmap",
        "--seeds=2",
    )
    assert "embedding=none" in situated(
        "sprl", "train", *flags, "--epochs=2", f"--workdir={tmp_path / 'run'}"
    )


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--select=3"], "--select needs an --embedding"),
        (["--labeller=shipped"], "--labeller needs --model=adapter"),
        (["--tune_f1"], "--tune_f1 needs --model=roles"),
        (["--tune_f1=true,false"], "--tune_f1 needs --model=roles"),
        (["--embedding=random:4", "--select=5"], "cannot select 5 of 4"),
        (["--embedding=nowhere.txt"], "nowhere.txt: No such file"),
    ],
)
def test_inapplicable_flags_are_rejected(files, rejected, tmp_path, flags, message):
    assert message in rejected(
        "sprl", "train", f"--train={files[0]}", f"--workdir={tmp_path / 'run'}", *flags
    )
    assert not list(tmp_path.iterdir())
