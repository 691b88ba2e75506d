"""The labeller in spaCy and `datasets`, including worker processes started after JAX."""

import configparser
import importlib.metadata
import json
import os
import pickle
import re
import subprocess
import sys
from pathlib import Path

import datasets
import jax
import numpy as np
import pytest
import spacy
import srsly
from spacy.tokens import Doc

from situated_jax import InputError, sprl
from situated_jax.sprl import Annotation, Motion, Relation, labeller_file, spacy_component  # noqa: F401
from situated_jax.sprl.annotations import Layer

from references import small, toy_encoder

TEXTS = ["", "", "there is a small cat near the tree .", "the house in front of a car"]


@pytest.fixture(scope="module")
def arguments(tmp_path_factory):
    """A random labeller, which at a threshold of 0 finds something in every sentence."""
    directory = tmp_path_factory.mktemp("tools")
    encoder = toy_encoder.write_encoder(directory / "encoder", layers=1)
    file = small.write_labeller(directory / "labeller", encoder)
    model, rng = labeller_file.read_labeller(file), np.random.default_rng(0)
    params = jax.tree.map(lambda array: rng.normal(0, 0.3, array.shape), model.weights["params"])
    labeller_file.write_labeller(model._replace(weights=model.weights | {"params": params}), file)
    return {"labeller": str(file), "threshold": 0.0}, {"encoder": str(encoder)}


@pytest.fixture(scope="module")
def nlp(arguments):
    nlp = spacy.blank("en")
    nlp.add_pipe("spatial_roles", config=arguments[0] | {"settings": arguments[1]})
    return nlp


@pytest.fixture(scope="module")
def labeller(nlp):
    return nlp.get_pipe("spatial_roles").labeller


def predict_by_regex(texts):
    """Labels "X in Y" as a negated relation, and "X ran" as a motion."""
    return [
        Annotation(
            text,
            tuple(
                Relation(match.span(2), match.span(1), match.span(3), negated=True)
                for match in re.finditer(r"(\w+) (in) (\w+)", text)
            ),
            tuple(
                Motion(match.span(2), mover=(match.span(1),), negated=False)
                for match in re.finditer(r"(\w+) (ran)", text)
            ),
            Layer.ALL,
        )
        for text in texts
    ]


@pytest.fixture
def regex_nlp(monkeypatch):
    monkeypatch.setattr(sprl, "load", lambda **_: sprl.Labeller(predict_by_regex))
    nlp = spacy.blank("en")
    nlp.add_pipe("spatial_roles")
    return nlp


def format_labels(doc):
    relations = [
        f"{relation['trajector']} {relation['indicator']} {relation['landmark']}"
        for relation in doc._.spatial_relations
    ]
    return relations + [f"{motion['mover'][0]} {motion['trigger']}" for motion in doc._.motions]


def test_spans_survive_serialization(regex_nlp):
    assert regex_nlp.make_doc("Bo in Oslo")._.spatial_relations is None
    doc = regex_nlp("Bo in Oslo ran")
    copies = [Doc(doc.vocab).from_bytes(doc.to_bytes())]
    for names, dump in (
        (["spatial_relations", "motions"], srsly.json_dumps),
        (["spatial_roles"], json.dumps),
    ):
        content = doc.to_json(underscore=names)
        copies += [
            Doc(doc.vocab).from_json(value) for value in (content, json.loads(dump(content)))
        ]
    for copy in copies:
        spans = {"indicator": copy[1:2], "trajector": copy[:1], "landmark": copy[2:3]}
        fields = {"predicate": "in", "negated": True, "measure": None}
        assert copy._.spatial_relations == [spans | fields]
        assert [(motion["trigger"], motion["mover"]) for motion in copy._.motions] == [
            (copy[3:], [copy[2:3]])
        ]


def test_labels_follow_slices_and_merges(regex_nlp):
    doc = regex_nlp("Bo in Oslo . Al in Rome . Cy in Bern ran")
    first, second, third = (
        doc[start:end].as_doc(copy_user_data=True) for start, end in ((0, 4), (4, 8), (8, 12))
    )
    assert format_labels(second) == ["Al in Rome"]
    assert format_labels(doc[1:4].as_doc(copy_user_data=True)) == []
    assert format_labels(Doc.from_docs([first, second, third])) == format_labels(doc)
    assert format_labels(Doc.from_docs([third, first])) == ["Cy in Bern", "Bo in Oslo", "Bern ran"]
    merged = Doc.from_docs([regex_nlp("Hello"), regex_nlp("Di ran")])
    assert format_labels(merged) == ["Di ran"]


def test_saved_pipeline_contains_labeller(arguments, tmp_path):
    (source := tmp_path / "labeller").write_bytes(Path(arguments[0]["labeller"]).read_bytes())
    nlp = spacy.blank("en")
    config = arguments[0] | {"labeller": str(source), "settings": arguments[1]}
    nlp.add_pipe("spatial_roles", config=config)
    expected = nlp(TEXTS[-1])._.spatial_roles
    nlp.to_disk(tmp_path / "saved")
    source.unlink()
    assert expected["relations"]
    assert (
        spacy.load((tmp_path / "saved").rename(tmp_path / "moved"))(TEXTS[-1])._.spatial_roles
        == expected
    )


@pytest.mark.parametrize("batch_size", [10, 1000])
def test_datasets_schema_is_fixed_before_first_motion(batch_size):
    labeller = sprl.Labeller(predict_by_regex)
    texts = ["Hello"] * 1000 + ["Bo in Oslo ran"]
    dataset = datasets.Dataset.from_dict({"text": texts}).map(
        labeller.label_batch, batched=True, input_columns="text", batch_size=batch_size
    )
    assert dataset[1000]["motions"] == next(labeller.label(texts[-1:]))["motions"]
    assert dataset.features["relations"].feature["predicate"].dtype == "string"


def test_spacy_multiprocessing(nlp):
    expected = [str((doc._.spatial_relations, doc._.motions)) for doc in map(nlp, TEXTS)]
    assert "indicator" in expected[-1]
    docs = nlp.pipe(TEXTS, n_process=2, batch_size=2)
    assert [str((doc._.spatial_relations, doc._.motions)) for doc in docs] == expected


@pytest.mark.filterwarnings("ignore:.*fork")
def test_datasets_multiprocessing(labeller):
    """The first shard has no relation from which the columns' types could be guessed."""
    expected = list(labeller.label(TEXTS))
    texts = datasets.Dataset.from_dict({"text": TEXTS})
    actual = texts.map(labeller.label_batch, batched=True, input_columns="text", num_proc=2)
    assert expected[-1]["relations"]
    assert actual.to_list() == expected


def test_pickle_is_small_and_detects_changed_file(arguments, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = labeller_file.read_labeller(arguments[0]["labeller"])
    labeller_file.write_labeller(model, tmp_path / "mine")
    pickled = pickle.dumps(sprl.load(labeller="mine", **arguments[1]))
    assert len(pickled) < 1000
    model.weights["calibration"] = model.weights["calibration"] + 1
    labeller_file.write_labeller(model, tmp_path / "mine")
    monkeypatch.chdir("/")
    with pytest.raises(InputError, match="mine: has changed since it was loaded"):
        list(pickle.loads(pickled).label(TEXTS))


def test_entry_point_imports_no_model(tmp_path):
    environment = dict(os.environ)
    if not importlib.metadata.entry_points(group="spacy_factories", name="spatial_roles"):
        assert not os.environ.get("CI"), "the installed package lacks its entry point"
        # From a clone that is not installed, the entry point is declared as pip would do it.
        (setup := configparser.ConfigParser()).read(Path(__file__).parents[2] / "setup.cfg")
        (info := tmp_path / "situated_jax-0.dist-info").mkdir()
        (info / "METADATA").write_text("Name: situated_jax\nVersion: 0\n")
        declared = setup["options.entry_points"]["spacy_factories"]
        (info / "entry_points.txt").write_text(f"[spacy_factories]{declared}")
        environment["PYTHONPATH"] = os.pathsep.join([str(tmp_path), *sys.path])
    code = (
        "import spacy, sys; assert spacy.blank('en').has_factory('spatial_roles'); "
        "assert not {'jax', 'pandas'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], env=environment, check=True)
