"""The adapter model on a toy encoder: training, export and continued training."""

import itertools
import json
import shutil

import pandas as pd
import platformdirs
import pytest
import safetensors.numpy

from situated_jax import InputError, sprl
from situated_jax.sprl import labeller_file
from situated_jax.sprl.models.adapter import loading, merged

from references import toy_encoder

FLAGS = ("--model=adapter", "--generated=0", "--augment=0", "--dropout=0")


def generate_lines(first, second):
    """Yields four sentences about two nouns, in the output format of `sprl label`."""
    trajector, landmark = f"a small {first}", f"the {second}"

    def find_span(text, phrase):
        return phrase and [text.index(phrase), text.index(phrase) + len(phrase)]

    def make_line(text, indicator, negated=False, measure=None):
        phrases = {"indicator": indicator, "trajector": trajector, "landmark": landmark}
        spans = {
            role: find_span(text, words) for role, words in (phrases | {"measure": measure}).items()
        }
        relation = spans | {"predicate": indicator, "type": "direction", "negated": negated}
        return {"text": text, "relations": [relation], "motions": []}

    yield make_line(f"{trajector} is in front of {landmark} .", "in front of")
    yield make_line(f"{trajector} is not near {landmark} .", "near", negated=True)
    yield make_line(f"{trajector} is ten km left of {landmark} .", "left of", measure="ten km")
    text = f"{trajector} ran from {landmark} ."
    phrases = {"mover": trajector, "source": landmark, "signals": "from"}
    motion = {role: [find_span(text, words)] for role, words in phrases.items()}
    motion |= {"trigger": find_span(text, "ran"), "path": [], "goal": [], "negated": False}
    yield {"text": text, "relations": [], "motions": [motion]}


LINES = [
    line for pair in itertools.permutations(toy_encoder.NOUNS, 2) for line in generate_lines(*pair)
]
UNSEEN = LINES[:4]  # in the fifth that is held out


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    """With corpus.jsonl, encoder/, the run directory run/, and its export toy.labeller."""
    directory = tmp_path_factory.mktemp("adapter")
    (directory / "corpus.jsonl").write_text("\n".join(map(json.dumps, LINES)))
    toy_encoder.write_encoder(directory / "encoder", texts=[line["text"] for line in LINES])
    config = sprl.Config(
        model="adapter",
        train=directory / "corpus.jsonl",
        encoder=directory / "encoder",
        generated=0,
        dropout=0,
        epochs=25,
        learning_rate=0.005,
    )
    sprl.train(config, workdir=directory / "run")
    sprl.export(directory / "run", out=directory / "toy.labeller")
    return directory


def drop_confidences(lines):
    lines = list(lines)
    for relation in (item for line in lines for item in line["relations"]):
        assert 0.5 < relation.pop("confidence") <= 1
    return lines


def test_learns_relations_negation_and_motions(directory):
    scores = pd.read_csv(directory / "run/results.csv").set_index("metric")["value"]
    assert scores[["exact_triplet_f1", "overlap_motion_f1", "denial_accuracy"]].min() > 0.95


def test_run_directory_and_export_give_all_fields(directory):
    for labeller in (sprl.load(directory / "run"), sprl.load(labeller=directory / "toy.labeller")):
        assert drop_confidences(labeller.label(line["text"] for line in UNSEEN)) == UNSEEN


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """The directory of quantised networks, which the toy encoder is otherwise too small for."""
    monkeypatch.setattr(loading, "MIN_QUANTIZED_SIZE", 0)
    monkeypatch.setattr(platformdirs, "user_cache_path", lambda name: tmp_path / "cache")
    return tmp_path / "cache/labellers"


def label_unseen(labeller):
    return list(sprl.load(labeller=labeller).label(line["text"] for line in UNSEEN))


def test_int8_cache_is_reused_and_repaired(directory, cache, monkeypatch):
    first = label_unseen(directory / "toy.labeller")
    (cached,) = cache.iterdir()
    assert labeller_file.read_labeller(cached).weights["layer0"]["widen"]["kernel"].dtype == "int8"
    content = cached.read_bytes()
    for damaged in (content[:-9], content[:-5000] + bytes(5000)):
        cached.write_bytes(damaged)
        assert label_unseen(directory / "toy.labeller") == first
        assert cached.read_bytes() == content
    monkeypatch.delattr(merged, "quantize")
    assert label_unseen(directory / "toy.labeller") == first
    assert drop_confidences(first) == UNSEEN


def test_new_weights_evict_cache_entry(directory, cache, monkeypatch):
    monkeypatch.setattr(loading, "MAX_CACHED_NETWORKS", 1)
    labeller, path = (
        labeller_file.read_labeller(directory / "toy.labeller"),
        cache.parents[1] / "own.labeller",
    )
    labeller_file.write_labeller(labeller, path)
    assert label_unseen(path)[0]["relations"]
    labeller.weights["params"]["heads"]["word"]["bias"] -= 100
    labeller_file.write_labeller(labeller, path)
    assert not label_unseen(path)[0]["relations"]
    assert len(list(cache.iterdir())) == 1


def test_unwritable_cache_is_tolerated(directory, cache):
    cache.parent.touch()
    assert drop_confidences(label_unseen(directory / "toy.labeller")) == UNSEEN


def test_html_shows_negation_measures_and_motions(directory):
    labeller = sprl.load(labeller=directory / "toy.labeller")
    page = labeller.show([line["text"] for line in UNSEEN] + ["", "<b>🙂"])._repr_html_()
    assert page.count('<b class="negated">') == 1
    assert '<mark class="measure">ten km</mark>' in page
    assert '<mark class="source">the table</mark> (source)' in page
    assert "&lt;b&gt;🙂" in page


def test_run_directory_is_used_only_if_named(directory, situated, rejected, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(labeller_file, "BUNDLED_FILE", directory / "corpus.jsonl")
    shutil.copytree(directory / "run", "runs/sprl")
    (tmp_path / "text").write_text(UNSEEN[0]["text"])
    assert "corpus.jsonl: damaged" in rejected("sprl", "label", "text")
    assert "--workdir" in rejected("sprl", "label", "--model=adapter", "text")
    assert json.loads(situated("sprl", "label", "--workdir=runs/sprl", "text"))["relations"]
    situated("sprl", "export", "--out=exported")
    assert (tmp_path / "exported").read_bytes() == (directory / "toy.labeller").read_bytes()


def test_scheme_needs_trained_offsets(directory):
    with pytest.raises(InputError, match="--learn_schemes"):
        sprl.load(directory / "run", scheme="iapr")


def test_continued_training_without_test_set(directory, situated, tmp_path):
    flags = [f"--train={directory / 'corpus.jsonl'}", f"--labeller={directory / 'toy.labeller'}"]
    flags += ["--test=none", "--epochs=1", "--learning_rate=1e-6", f"--workdir={tmp_path}"]
    assert "nothing is scored" in situated("sprl", "train", *FLAGS, *flags)
    actual = sprl.load(tmp_path).label(line["text"] for line in UNSEEN)
    assert drop_confidences(actual) == UNSEEN


def test_encoder_copy_must_match_checksum(directory, situated, rejected, tmp_path):
    shutil.copytree(directory / "encoder", tmp_path / "copy")
    (tmp_path / "text").write_text(UNSEEN[0]["text"])
    flags = f"--labeller={directory / 'toy.labeller'}", f"--encoder={tmp_path / 'copy'}"
    assert json.loads(situated("sprl", "label", *flags, tmp_path / "text"))["relations"]
    with (tmp_path / "copy/config.json").open("a") as file:
        file.write("\n")
    assert "that this labeller was trained on" in rejected(
        "sprl", "label", *flags, tmp_path / "text"
    )


def test_export_protects_run_directory(directory, rejected, tmp_path):
    config = directory / "run/config.json"
    before = config.read_bytes()
    (tmp_path / "link").symlink_to(config)
    for out in (config, tmp_path / "link"):
        assert "run directory" in rejected(
            "sprl", "export", f"--workdir={config.parent}", f"--out={out}"
        )
    assert config.read_bytes() == before


def test_invalid_labeller_file_errors(directory, rejected, tmp_path, monkeypatch):
    good = labeller_file.read_labeller(directory / "toy.labeller")
    (tmp_path / "cut").write_bytes((directory / "toy.labeller").read_bytes()[:-9])
    (tmp_path / "zeroed").write_bytes((directory / "toy.labeller").read_bytes()[:-900] + bytes(900))
    safetensors.numpy.save_file({}, tmp_path / "foreign")
    labeller_file.write_labeller(
        good._replace(weights={"calibration": [1.0]}), tmp_path / "partial"
    )
    with monkeypatch.context() as patch:
        patch.setattr(labeller_file, "FORMAT", labeller_file.FORMAT._replace(version=3))
        labeller_file.write_labeller(good, tmp_path / "newer")
    (tmp_path / "text").touch()
    for name, message in {
        "absent": "no such file",
        "cut": "damaged",
        "zeroed": "checksum",
        "foreign": "not written by",
        "partial": "do not fit its encoder",
        "newer": "needs a newer situated_jax",
    }.items():
        assert message in rejected(
            "sprl", "label", f"--labeller={tmp_path / name}", tmp_path / "text"
        )


def test_moved_project_finds_encoder(directory, tmp_path, monkeypatch):
    shutil.copytree(directory / "encoder", tmp_path / "here/encoder")
    monkeypatch.chdir(tmp_path / "here")
    config = sprl.Config(
        model="adapter", train=directory / "corpus.jsonl", encoder="encoder", generated=0, epochs=1
    )
    sprl.train(config, workdir="run")
    before = list(sprl.load("run", threshold=0).label([UNSEEN[0]["text"]]))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "here").rename("there")
    with pytest.raises(InputError, match="encoder is not there"):
        sprl.load("there/run")
    monkeypatch.chdir("there")
    assert list(sprl.load("run", threshold=0).label([UNSEEN[0]["text"]])) == before
