import itertools
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from situated_jax import InputError, sprl

from references import toy_encoder

WITHOUT_PEERS = (
    "import sys; sys.modules.update(spacy=None, torch=None, transformers=None)\n"
    "import situated_jax.__main__"
)


@pytest.fixture(scope="module")
def workdir(tmp_path_factory):
    """Trained with neither spaCy nor PyTorch. Afterwards the encoder's directory is gone.

    The held-out fifth pairs its nouns as no training line does.
    """
    directory = tmp_path_factory.mktemp("with,comma")
    corpus = toy_encoder.write_corpus(directory / "corpus.jsonl")
    encoder = toy_encoder.write_encoder(tmp_path_factory.mktemp("toy") / "encoder")
    flags = [f"--train={corpus}", f"--encoder={encoder}", f"--workdir={directory / 'run'}"]
    flags += ["--model=encoder", "--epochs=40", "--learning_rate=0.003", "--upper_layers=1"]
    subprocess.run([sys.executable, "-c", WITHOUT_PEERS, "sprl", "train", *flags], check=True)
    shutil.rmtree(encoder)
    return directory / "run"


@pytest.fixture(scope="module")
def labeller(workdir):
    return sprl.load(workdir)


def get_phrases(line):
    return [
        [span and line["text"][slice(*span)] for span in list(relation.values())[:3]]
        + [relation["type"]]
        for relation in line["relations"]
    ]


def test_learns_relations_and_types(workdir):
    scores = pd.read_csv(workdir / "results.csv").set_index("metric")["value"]
    assert scores[["exact_triplet_f1", "type_accuracy"]].min() > 0.95
    assert "head_triplet_f1" not in scores


def test_offsets_index_input_text(labeller):
    lines = ["  THERE is a small\tCát in front of the  house. Near the tree there is a small car."]
    lines += ["", " 🙂 \ud800", "there is a small bench on the left."]
    actual = list(labeller.label(lines))
    assert [item["text"] for item in actual] == lines
    assert list(map(get_phrases, actual)) == [
        [
            ["in front of", "a small\tCát", "the  house", "direction"],
            ["Near", "a small car", "the tree", "distance"],
        ],
        [],
        [],
        [["on the left", "a small bench", None, "direction"]],
    ]
    assert all(0.7 < item["confidence"] <= 1 for item in actual[0]["relations"])


def test_long_paragraph_is_fully_labelled(labeller):
    (actual,) = labeller.label("There is a small cat in front of the house. " * 700)
    assert len({tuple(item["indicator"]) for item in actual["relations"]}) == 700


def test_infinite_iterator_streams(labeller):
    results = labeller.label(itertools.repeat("there is a small cat on the left ."))
    assert len(next(results)["relations"]) == 1


def test_pipe_is_labelled_interactively(workdir):
    command = [sys.executable, "-c", WITHOUT_PEERS, "sprl", "label", f"--workdir={workdir}"]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:
        for noun in ("cat", "car"):
            print(f"there is a small {noun} on the left .", file=process.stdin, flush=True)
            assert get_phrases(json.loads(process.stdout.readline()))[0][1] == f"a small {noun}"


def test_html_highlights_and_escapes(workdir, labeller, situated, tmp_path):
    line = "<script>alert(1)</script>. There is a small cat in front of the house."
    (tmp_path / "text").write_text(line)
    situated(
        "sprl", "label", f"--workdir={workdir}", f"--html={tmp_path}/a.html", tmp_path / "text"
    )
    for page in ((tmp_path / "a.html").read_text(), labeller.show(line)._repr_html_()):
        assert '<mark class="landmark" title="landmark">the house</mark>' in page
        assert "&lt;" in page
        assert "<script" not in page


@pytest.mark.parametrize("make_link", [Path.symlink_to, Path.hardlink_to, None])
def test_html_protects_inputs_and_run_files(workdir, rejected, tmp_path, make_link):
    text = tmp_path / "text.html"
    text.write_text("a cat near the tree")
    for protected in (text, workdir / "report.html"):
        before, page = protected.read_bytes(), protected
        if make_link is Path.hardlink_to and protected != text:
            continue  # replacing a hard link leaves the run's own file alone
        if make_link:
            make_link(page := tmp_path / f"link-to-{protected.name}", protected)
        message = rejected("sprl", "label", f"--workdir={workdir}", f"--html={page}", text)
        assert "choose another name" in message
        assert protected.read_bytes() == before


@pytest.mark.parametrize(
    "call",
    [
        lambda workdir: sprl.load(workdir, threshold="high"),
        lambda workdir: list(sprl.load(workdir).label(None)),
        lambda _: sprl.read_corpus(None),
        lambda _: sprl.read_corpus([7]),
        lambda _: sprl.fetch(None),
        lambda _: sprl.score("a", "b", matchings=None),
        lambda _: sprl.select_features([1, 2], [3, 4], [0, 1], count="1"),
    ],
)
def test_invalid_arguments_raise_input_error(workdir, call):
    with pytest.raises(InputError):
        call(workdir)


def test_export_matches_run_directory(workdir, labeller, tmp_path):
    from_file = sprl.load(labeller=sprl.export(workdir, out=tmp_path / "labeller"))
    line = "near the tree there is a small car ."
    assert list(from_file.label(line)) == list(labeller.label(line))
    assert next(from_file.label(line))["relations"]


def test_threshold_filters_by_confidence(workdir, rejected, tmp_path):
    lines = ["near the cat the car on the left there tree of with a house in front"] * 2
    loose, strict = (next(sprl.load(workdir, threshold=t).label(lines)) for t in (0, 0.99))
    assert strict["relations"] == [r for r in loose["relations"] if r["confidence"] >= 0.99]
    assert len(strict["relations"]) < len(loose["relations"])
    (tmp_path / "text").touch()
    assert "from 0 to 1" in rejected(
        "sprl", "label", f"--workdir={workdir}", "--threshold=70", tmp_path / "text"
    )
