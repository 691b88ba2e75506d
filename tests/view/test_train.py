import dataclasses
import functools
import json
import math
import shutil
import sys
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from situated_jax import InputError, view
from situated_jax.nn import modules
from situated_jax.runs import RunFolder
from situated_jax.view import decoding, epoch, objectives
from situated_jax.view.data import read_corpus
from situated_jax.view.model import Shape, View
from situated_jax.view.report import build_sections as report_sections
from situated_jax.view.train import EARLY_STOPPING_EPOCHS, MAX_EPOCHS
from situated_jax.view.train import build_learner as train_learner

from references import toy_coco

SIZES = ("embedding_size", "lstm_size")
SMALL = {"embedding_size": 16, "lstm_size": 32, "batch_size": 16}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return toy_coco.write_both_splits(tmp_path_factory.mktemp("coco"), repeats=20)


@pytest.fixture(scope="module")
def workdir(tmp_path_factory, data):
    directory = tmp_path_factory.mktemp("view")
    view.train(view.Config(coco=data, learning_rate=0.005, **SMALL), workdir=directory)
    return directory


@pytest.fixture
def without_figures(monkeypatch):
    """Truncates reports after their first table, to skip plotting."""
    train_module = sys.modules["situated_jax.view.train"]
    monkeypatch.setattr(train_module, "build_sections", lambda runs: [next(report_sections(runs))])


def test_paper_flags_give_paper_sizes():
    lines = (Path(__file__).parents[2] / "experiments/view/paper.flags").read_text().splitlines()
    flags = dict(line.removeprefix("--").split("=") for line in lines if line.startswith("--"))
    config = view.Config(**{name: flags[name] for name in ("vocabulary", *SIZES)}).resolved()
    shape = Shape.from_config(config, config.vocabulary, slots=91)
    params = jax.eval_shape(functools.partial(modules.init_params, View, shape), jax.random.key(0))
    assert (params["embedding"].shape, params["recurrent"].shape) == ((8000, 200), (300, 1200))
    kernels = [layer["kernel"].shape for layer in params["mlp"].values()]
    assert kernels == [(300, 250), (250, 200), (200, 185)]


@pytest.mark.parametrize("labels", [(1, 3, 0), (0, 2, -1)])
def test_objectives_equal_their_formulas(labels):
    outputs = np.random.default_rng(0).normal(size=3 + 4 + 4).astype(np.float32)
    blocks = [
        (start, stop, start + label)
        for start, stop, label in zip((0, 3, 7), (3, 7, 11), labels, strict=True)
        if label >= 0
    ]
    target = np.isin(np.arange(11), [correct for _, _, correct in blocks])
    expected = {
        "eq9": np.maximum(1 - expit(outputs) * (2 * target - 1), 0).mean(),
        "mse": ((expit(outputs) - target) ** 2).mean(),
        "hinge": sum(
            math.hypot(
                *(
                    max(0, 2 + outputs[j] - outputs[correct])
                    for j in range(start, stop)
                    if j != correct
                )
            )
            for start, stop, correct in blocks
        ),
    }
    for name, objective in objectives.OBJECTIVES.items():
        loss = jax.jit(objective)(outputs, np.array(labels))
        assert loss == pytest.approx(expected[name], rel=1e-5)


def test_validation_split_is_by_image(data):
    corpus = read_corpus(view.Config(coco=data))
    assert (len(corpus.train.labels), len(corpus.validation.labels)) == (1824, 96)
    for examples in (corpus.train, corpus.validation):  # each image has two captions
        np.testing.assert_array_equal(examples.labels[::2], examples.labels[1::2])


def test_training_converges_and_stops_early(workdir):
    scores = pd.read_csv(workdir / "results.csv").set_index("metric")["value"]
    assert scores[["relation", "first", "second", "swap_follows"]].min() > 0.9
    curve = pd.read_csv(workdir / "curves.csv").query("metric == 'validation mean'")["value"]
    assert len(curve) < MAX_EPOCHS
    assert curve.max() == pytest.approx(curve[:-EARLY_STOPPING_EPOCHS].max(), abs=0.002)
    names = {path.stem for path in (workdir / "figures").glob("*.png")}
    assert names == {"confusions", "figure4", "figure5", "learning_curves"}


@pytest.mark.usefixtures("without_figures")
def test_vmapped_seeds_equal_seeds_on_cores(data, tmp_path):
    config = view.Config(coco=data, objective="mse", epochs=2, **SMALL | {"batch_size": 200})
    for axis in ("cores", "vmap"):
        view.train(config, workdir=tmp_path / axis, seeds=2, seed_axis=axis)
    both = (view.load(tmp_path / axis, seed=1).params for axis in ("cores", "vmap"))
    jax.tree.map(functools.partial(np.testing.assert_allclose, atol=1e-4), *both)


def test_predict_preserves_line_order(workdir, situated, tmp_path):
    path = tmp_path / "captions.txt"
    lines = ["A CAT on the café!", "", "zebra " * 40, *["a cat under the table"] * 40]
    path.write_text("\r\n".join(lines), encoding="utf-8-sig")
    rows = list(
        map(json.loads, situated("view", "predict", f"--workdir={workdir}", path).splitlines())
    )
    assert len(rows) == len(lines)
    assert rows[0] == {"relation": "below", "first": "café", "second": "cat"}
    assert rows[1] == rows[2] == dict.fromkeys(rows[0])  # no word is in the vocabulary
    assert rows[-1] == {"relation": "below", "first": "cat", "second": "table"}


def test_long_captions_are_read_to_the_end(workdir):
    model, prefix = view.load(workdir), "here is a " * 12
    captions = [f"{prefix}cat under the table", "a cat", f"{prefix}table under the cat"]
    expected = [view.forward(model.shape, model.params, model.encode([text])) for text in captions]
    vectors = model.embed(captions)
    np.testing.assert_allclose(vectors, [row.sentences[0] for row in expected], atol=1e-4)
    assert abs(vectors[0] - vectors[2]).max() > 0.1
    assert next(model.predict(["cat " * 301]))["relation"] is None
    assert np.isnan(model.embed(["cat " * 301])).all()


def test_predict_keeps_record_fields(workdir, situated, tmp_path):
    (path := tmp_path / "a.csv").write_text("id,caption,relation\nx,a cat on the table,on\n")
    (prediction,) = view.load(workdir).predict(["a cat on the table"])
    expected = {"id": "x", "caption": "a cat on the table", "input_relation": "on"} | prediction
    assert json.loads(situated("view", "predict", f"--workdir={workdir}", path)) == expected
    assert list(view.load(workdir).predict_documents(path)) == [expected]


def test_predict_never_names_one_category_twice(workdir):
    predictor, captions = view.load(workdir), ["a cat on the cat", "a table near the table", "cat"]
    separate = predictor.run(
        [caption.split() for caption in captions], decoding.decode_separately
    ).labels
    assert (separate[:, 1] == separate[:, 2]).any()
    assert all(row["first"] != row["second"] for row in predictor.predict(captions))


def test_undefined_metric_is_omitted(tmp_path):
    captions, instances = toy_coco.documents()
    for box in instances["annotations"]:
        box["category_id"] = 1  # so every target is `alone`
    toy_coco.write(tmp_path, "train2017", captions, instances)
    config = view.Config(coco=tmp_path, test_split="none", **SMALL).resolved()
    learner = train_learner(config, read_corpus(config))
    key = jax.random.key(0)
    state = learner.init(key)
    _, curves = jax.eval_shape(
        learner.train_epoch, learner.data, state, key, 1, **config.get_hyperparameters()
    )
    assert "validation first" in curves
    assert "validation second" not in curves
    assert learner.score(state).scores == {"relation": 1, "first": 1}
    predictions = view.Predictor(learner.assets, state.average).predict(["a cat"])
    assert list(predictions) == [{"relation": "alone", "first": "cat", "second": None}]


def test_sentence_vector_is_independent_of_batch(workdir):
    predictor, captions = view.load(workdir), ["cat", "here is a cat on the table", "", "a table"]
    together = predictor.embed(captions)
    assert together.shape == (4, 32)
    np.testing.assert_allclose(
        together, [predictor.embed(caption)[0] for caption in captions], atol=1e-3
    )


@pytest.mark.parametrize("name", ["view.txt", "view.bin", "view.bin.gz"])
def test_gensim_loads_export(gensim, workdir, situated, rejected, tmp_path, monkeypatch, name):
    monkeypatch.setenv("HOME", str(tmp_path))
    situated("view", "export", f"--workdir={workdir}", f"--out=~/{name}")
    loaded = gensim.KeyedVectors.load_word2vec_format(tmp_path / name, binary=".bin" in name)
    np.testing.assert_array_equal(loaded["café"], view.load(workdir).vectors["Café"])
    assert "<pad>" not in loaded
    prediction = json.loads(
        situated("view", "neighbours", f"--workdir={workdir}", "--count=3", "cat")
    )
    assert prediction["neighbours"] == pytest.approx(
        dict(loaded.most_similar("cat", topn=3)), abs=1e-3
    )
    assert "did you mean 'table'" in rejected("view", "neighbours", f"--workdir={workdir}", "tabel")
    assert "holds view runs" in rejected(
        "comprehension", "listen", f"--workdir={workdir}", "--sentence=a"
    )


def test_skipgram_is_deterministic(gensim, data, workdir, situated, tmp_path):
    for name, seed in (("a", 0), ("b", 0), ("c", 1)):
        situated("view", "skipgram", f"--coco={data}", f"--out={tmp_path / name}", f"--seed={seed}")
    assert (
        (tmp_path / "a").read_bytes()
        == (tmp_path / "b").read_bytes()
        != (tmp_path / "c").read_bytes()
    )
    loaded = gensim.KeyedVectors.load_word2vec_format(tmp_path / "a")
    assert set(loaded.index_to_key) == set(view.load(workdir).vectors.words)


def test_train_exports_vectors(gensim, data, workdir, situated, tmp_path):
    flags = [f"--{name}={value}" for name, value in (SMALL | {"learning_rate": 0.005}).items()]
    situated(
        "view", "train", f"--coco={data}", f"--workdir={workdir}", f"--out={tmp_path / 'v'}", *flags
    )
    exported = gensim.KeyedVectors.load_word2vec_format(tmp_path / "v")
    np.testing.assert_array_equal(exported.vectors, view.load(workdir).vectors.matrix)


def read_contents(*directories):
    return {
        p: p.read_bytes() for directory in directories for p in directory.rglob("*") if p.is_file()
    }


@pytest.mark.parametrize("command", ["export", "skipgram", "train"])
@pytest.mark.parametrize("link", [None, "symlink_to", "hardlink_to"])
def test_out_protects_inputs_and_run_files(data, workdir, rejected, tmp_path, command, link):
    flags = {
        "export": [f"--workdir={workdir}"],
        "skipgram": [f"--coco={data}"],
        "train": [f"--coco={data}", f"--workdir={tmp_path / 'new'}"],
    }
    causes = {data / "captions_train2017.json": "input", data / "instances_val2017.json": "input"}
    if link != "hardlink_to":  # replacing a second name of a file leaves the first as it was
        causes |= {
            workdir / "config.json": "run directory",
            workdir / "results.csv": "run directory",
        }
    before = read_contents(data, workdir)
    for target, cause in causes.items():
        out = tmp_path / target.name if link else target
        if link:
            getattr(out, link)(target)
        assert cause in rejected("view", command, *flags[command], f"--out={out}")
    assert read_contents(data, workdir) == before
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize("name", ["new", "new/config.json", "new/records/vectors.txt"])
def test_out_inside_workdir_is_rejected(data, rejected, tmp_path, name):
    flags = f"--coco={data}", f"--workdir={tmp_path / 'new'}", f"--out={tmp_path / name}"
    assert "choose another name" in rejected("view", "train", *flags)
    assert not (tmp_path / "new").exists()


def test_save_protects_training_data(gensim, data, workdir, tmp_path):
    archive = shutil.make_archive(tmp_path / "coco", "zip", data)
    skipgram = view.skipgram(view.SkipgramConfig(coco=archive, epochs=1, embedding_size=2))
    trained = view.load(workdir).vectors
    for vectors, path in (
        (skipgram, archive),
        (skipgram, workdir / "config.json"),
        (trained, data / "captions_val2017.json"),
    ):
        with pytest.raises(InputError, match="choose another name"):
            vectors.save(path)
    for _ in range(2):  # an earlier export may be replaced, even beside the annotations
        trained.save(data / "vectors.txt")
    assert (data / "vectors.txt").read_text().startswith(f"{len(trained.words)} 16\n")


@pytest.mark.parametrize(
    "call",
    [
        lambda model: list(model.predict(None)),
        lambda model: list(model.predict(["a cat", None])),
        lambda model: model.embed([["a", "cat"]]),
        lambda model: model.embed([float("nan")]),
        lambda model: model.vectors[3],
        lambda model: model.vectors.neighbours("cat", "3"),
        lambda model: model.vectors.save(None),
        lambda model: view.skipgram(view.Config()),
        lambda model: list(view.targets(3)),
    ],
)
def test_invalid_argument_raises_input_error(workdir, call):
    with pytest.raises(InputError, match="expected"):
        call(view.load(workdir))


def test_legacy_scores_are_flagged_until_rescored(situated, tmp_path, monkeypatch):
    """Scoring it again restores its whole state, whose fields have since been renamed."""
    monkeypatch.chdir(tmp_path)
    shutil.unpack_archive(Path(__file__).parents[1] / "stored" / "0.3.0.zip")
    train = json.loads(Path("commands.json").read_text())["view"]["train"]
    train.append("--learning_rate=0.002")  # the default of 0.3.0
    before = view.load("view").params

    def format_table():
        return str(next(report_sections([RunFolder.open("view")])))

    assert "1 run(s) were scored by release 0.3.0" in format_table()
    Path("view/records/view/seed-0.json").unlink()
    monkeypatch.setattr(epoch, "train_epoch", lambda *_, **__: pytest.fail("trained anew"))
    situated(*train)
    assert "0.3.0" not in format_table()
    jax.tree.map(np.testing.assert_array_equal, view.load("view").params, before)


@pytest.mark.usefixtures("without_figures")
def test_legacy_run_resumes(situated, tmp_path, monkeypatch):
    """The stored run of one epoch stands in for a stopped run of two."""
    monkeypatch.chdir(tmp_path)
    shutil.unpack_archive(Path(__file__).parents[1] / "stored" / "0.3.0.zip")
    train = json.loads(Path("commands.json").read_text())["view"]["train"]
    train.append("--learning_rate=0.002")  # the default of 0.3.0
    before = pd.read_csv("view/curves.csv").set_index(["metric", "epoch"])["value"]
    stored = Path("view/config.json")
    stored.write_text(stored.read_text().replace('"epochs": 1', '"epochs": 2'))
    Path("view/records/view/seed-0.json").unlink()
    situated(*train, "--epochs=2", "--out=vectors.txt")
    after = pd.read_csv("view/curves.csv").set_index(["metric", "epoch"])["value"]
    pd.testing.assert_series_equal(after[before.index], before)
    assert after["training loss", 2] < after["training loss", 1]
    assert Path("vectors.txt").exists()


def test_continued_run_equals_uninterrupted_run(data, tmp_path, without_figures):
    config = view.Config(coco=data, epochs=2, **SMALL | {"batch_size": 200})
    view.train(config, workdir=tmp_path / "direct", keep_every=1)
    view.train(dataclasses.replace(config, epochs=1), workdir=tmp_path / "continued")
    assert_equal = functools.partial(jax.tree.map, np.testing.assert_array_equal)
    first_epoch = view.load(tmp_path / "direct", epoch=1)
    assert_equal(view.load(tmp_path / "continued").params, first_epoch.params)
    view.train(config, workdir=tmp_path / "continued")
    assert_equal(view.load(tmp_path / "continued").params, view.load(tmp_path / "direct").params)


def test_targets_prints_one_line_per_image(situated, tmp_path):
    captions, instances = toy_coco.documents()
    instances["images"].append({"id": "empty.jpg", "width": 5, "height": 5})
    toy_coco.write(tmp_path, "val2017", captions, instances)
    rows = list(map(json.loads, situated("view", "targets", f"--coco={tmp_path}").splitlines()))
    assert len(rows) == 49
    assert rows[3] == {"image_id": 4, "relation": "below", "first": "table", "second": "cat"}
    assert rows[-1] == {"image_id": "empty.jpg", "relation": None, "first": None, "second": None}
