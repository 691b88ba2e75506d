"""The corpus converters and scripts in experiments/sprl, on generated data."""

import gzip
import importlib
import json
from pathlib import Path

import pytest

from situated_jax import sprl
from situated_jax.sprl.models.adapter import train

from references import toy_encoder

pytestmark = pytest.mark.slow


@pytest.fixture
def import_script(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "experiments/sprl")
    return importlib.import_module


def write_gzip(path, text):
    path.parent.mkdir(parents=True)
    path.write_bytes(gzip.compress(text.encode()))


def get_phrases(line, spans):
    return [line.text[slice(*span)] for span in spans]


def test_huric_goal_is_split_from_its_preposition(import_script):
    corpora = import_script("corpora")
    elements = [{"type": "Theme", "tokens": [2]}, {"type": "Goal", "tokens": [3, 4, 5, 6]}]
    frame = {"name": "Bringing", "lexical_unit": [1], "elements": elements}
    command = {"tokens": ["carry", "it", "next", "to", "the", "bin"], "frames": [frame]}
    write_gzip(corpora.HURIC, json.dumps(command))
    (line,) = corpora.read_huric(is_test=False)
    assert get_phrases(line, dict(line.motions[0].fillers).values()) == ["it", "the bin", "next to"]


def test_factual_keeps_verbatim_spatial_triples(import_script):
    corpora = import_script("corpora")
    rows = [
        'owl sat under a roof,"( owl , sit under , roof )"',
        'owl on top of it,"( owl , on , it )"',
    ]
    write_gzip(corpora.FACTUAL, "\n".join(["caption,scene_graph", *rows]))
    (line,) = corpora.read_factual()
    assert get_phrases(line, line.relations[0].spans) == ["under", "owl", "roof"]


def test_rad_sprl_joins_wrapped_lines(import_script):
    corpora = import_script("corpora")
    tokens = "".join(
        f'<Token cs="{start}" cl="{size}"/>' for start, size in [(7, 3), (11, 2), (14, 4)]
    )
    roles = '<Trajector ts="0" tl="1"/><Landmark ts="2" tl="1"/>'
    relation = f'<RadSpRLRelation ts="1" tl="1">{roles}</RadSpRLRelation>'
    document = f'<Document id="1"><Text>Clear. Air in\nlung.</Text>{tokens}{relation}</Document>'
    write_gzip(corpora.RAD_SPRL, f"<Corpus>{document}</Corpus>")
    _, line = corpora.read_rad_sprl()
    assert get_phrases(line, line.relations[0].spans) == ["in", "Air", "lung"]


def test_bundled_recipe_trains_only_top_layers(import_script, tmp_path):
    script = import_script("train_bundled")
    lines = sprl.read_annotations(toy_encoder.write_corpus(tmp_path / "corpus.jsonl"))[:12]
    base = train.load_base_model(None, str(toy_encoder.write_encoder(tmp_path / "bert")), 2, 1)
    recipe = script.RECIPES["continued"][0]._replace(
        step_count=4, frozen_layer_count=1, generated_count=3, focused_count=3
    )
    params = script.train_params(base, lines, recipe)
    assert not params["layer0"]["widen"]["up"].any()
    assert params["layer1"]["widen"]["up"].any()


def test_scores_of_gold_labels_are_perfect(import_script):
    scores = import_script("scores")
    gold = sprl.read_annotations(scores.PHENOMENA / "imperative.jsonl")
    assert scores.compute_scores(gold, gold)["motion"] == [1, 1, 1]
    assert not scores.is_exact_match(gold[0], gold[1])
