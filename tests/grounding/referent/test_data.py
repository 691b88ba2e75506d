import json
import re

import jax
import numpy as np
import pytest

from situated_jax import InputError, grounding
from situated_jax.coco import Vocabulary
from situated_jax.grounding.referent import corpus, data, evaluate, generation, geometry, train
from situated_jax.grounding.referent.data import NO_REFERENT, Expression, Scene
from situated_jax.grounding.referent.vocabulary import build_word_table, dequantize_vectors

SCENE = Scene(
    ["cup", "cup", "cup", "dining table"],
    np.array([[0.1, 0.4, 0.1, 0.1], [0.4, 0.4, 0.2, 0.2], [0.8, 0.4, 0.1, 0.1], [0, 0.5, 1, 0.5]]),
)


def make_expression(sentence, referent_index):
    return Expression(SCENE, sentence.split(), referent_index, True, "test")


def embed_randomly(words):
    return np.random.default_rng(0).normal(size=(len(words), 8))


@pytest.fixture(scope="module")
def generated():
    return generation.generate_expressions([SCENE], ["wug", "dax"], count=2500)


def test_box_features_ignore_padding_and_order():
    boxes = np.sort(np.random.default_rng(0).random((5, 2, 2), np.float32), axis=1).reshape(5, 4)
    group_ids, order = np.array([1, 1, 2, 1, 2]), [3, 0, 4, 2, 1]
    padded = np.pad(boxes[order], ((0, 3), (0, 0))), np.pad(group_ids[order], (0, 3))
    compute_features = jax.jit(geometry.compute_box_features)
    expected = compute_features(boxes, group_ids)[np.array(order)]
    assert expected.shape[1] == geometry.BOX_FEATURE_COUNT
    np.testing.assert_allclose(compute_features(*padded)[:5], expected, atol=1e-6)


def test_generated_ordinals_match_sorting(generated):
    pattern = re.compile(r"(?:the )?(second|third) (.+) from (?:the )?(left|right)")
    matches = [(item, pattern.fullmatch(" ".join(item.words))) for item in generated]
    cases = [(item, match) for item, match in matches if match and match[2] in item.scene.names]
    assert len(cases) > 10
    for ((names, boxes), _, referent_index, *_), match in cases:
        indices = [index for index, name in enumerate(names) if name == match[2]]
        indices.sort(key=lambda i: 2 * boxes[i, 0] + boxes[i, 2], reverse=match[3] == "right")
        assert [*indices, NO_REFERENT, NO_REFERENT][1 + (match[1] == "third")] == referent_index


def test_generated_words_are_checked_words_or_names(generated):
    words = {word for expression in generated for word in expression.words}
    assert words - {*generation.list_grammar_words()} == {"cup", "dining", "table", "wug", "dax"}
    assert {expression.source for expression in generated} == {generation.SOURCE}


def test_truncated_scene_keeps_referent():
    examples = data.encode_expressions(
        Vocabulary.from_sentences([["cup"]], 3), [make_expression("right cup", 2)], 2, box_count=2
    )
    np.testing.assert_allclose(examples.scenes.boxes[0], [[0.8, 0.4, 0.9, 0.5], [0, 0.5, 1, 1]])
    assert examples.referent_indices.tolist() == [0]
    assert examples.words.named_group_ids.tolist() == [[0, 1]]


@pytest.mark.parametrize(
    ("sentence", "expected"),
    [
        ("leftmost cup", {("leftmost", True), ("rightmost", False)}),
        ("first cup", {("first", True)}),
    ],
)
def test_mirroring_swaps_sides_with_words(sentence, expected):
    expressions = [make_expression(sentence, 0)]
    table = build_word_table(expressions, [], embed_randomly)
    training_data = jax.device_put(train.build_training_data(table, expressions, generated_count=0))
    example = jax.tree.map(lambda array: array[0], training_data.strata[0].human)
    augment = jax.jit(jax.vmap(train.augment_example, (None, None, None, 0)))
    batch = augment(training_data, 0.0, example, jax.random.split(jax.random.key(0), 16))
    words = [table.vocabulary.words[token_id] for token_id in batch.words.token_ids[:, 0].tolist()]
    assert set(zip(words, (batch.scenes.boxes[:, 0, 0] < 0.5).tolist(), strict=True)) == expected


def test_word_table_has_unit_vectors():
    table = build_word_table([make_expression("cup", 0)], ["zebra", "cup"], embed_randomly)
    norms = np.linalg.norm(dequantize_vectors(table.quantized_vectors), axis=1)
    np.testing.assert_allclose(norms, [0, 0] + [1] * (len(norms) - 2), atol=1e-6)
    assert table.vocabulary.words[table.trained_word_count :] == ("cup", "dining", "table", "zebra")


def test_baselines_match_manual_counts():
    cases = ("right cup", 2), ("cup", 1), ("middle cup", 1), ("red cup", 0), ("table", 3)
    baselines = evaluate.score_baselines([make_expression(*case) for case in cases])
    assert baselines == {"largest_box": 1 / 5, "position_rule": 4 / 5}


def test_calibration_error_matches_manual_count():
    confidences, is_correct = np.array([0.95, 1, 0.55, 0.55]), np.array([1, 0, 1, 1], bool)
    error = evaluate.compute_calibration_error(confidences, is_correct)
    assert error == pytest.approx((0.475 + 0.45) / 2)


@pytest.fixture
def read_corpus(tmp_path):
    boxes = [0, 0, 20, 20], [60, 0, 20, 20]
    instances = {
        "images": [{"id": index, "width": 100, "height": 50} for index in range(4)],
        "annotations": [
            {"image_id": index, "category": "cup", "bbox": box}
            for index in range(4)
            for box in boxes
        ],
    }
    (tmp_path / "boxes.json").write_text(json.dumps(instances))

    def read(rows, test_rows='3,left cup,"[0, 0, 20, 20]"'):
        for name, text in (("train", rows), ("test", test_rows)):
            (tmp_path / f"{name}.csv").write_text(f"image_id,sentence,bbox\n{text}\n")
        paths = {"expressions": "train.csv", "test": "test.csv", "instances": "boxes.json"}
        paths = {name: tmp_path / path for name, path in paths.items()}
        return corpus.read_corpus(grounding.Config(model="referent", **paths).resolved())

    return read


def test_corpus_splits_share_no_image(read_corpus, caplog):
    result = read_corpus("0,a,61 1 20 20\n1,b,\n2,c,30 30 5 5\n3,leaked,0 0 20 20")
    labels = {item.words[0]: item.referent_index for item in result.train + result.validation}
    assert labels == {"a": 1, "b": NO_REFERENT}
    assert list(map(len, result)) == [1, 1, 1]
    np.testing.assert_allclose(result.test[0].scene.boxes[1], [0.6, 0, 0.2, 0.4])
    assert "Skipped 1 of 4" in caplog.text


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("0,a,60 0 80 20\n1,b,60 0 80 20", "bbox must be x, y, width and height"),
        ("0,a,1 2 3\n1,b,0 0 20 20", "bbox: expected x, y"),
        ("0,a,0 0 20 20\n3,b,0 0 20 20", "at least 2 images"),
    ],
)
def test_invalid_expressions_are_rejected(read_corpus, rows, message):
    with pytest.raises(InputError, match=message):
        read_corpus(rows)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--expressions=a.csv"], "--expressions needs --model=referent"),
        (["--model=referent", "--expressions=a.csv"], "both --expressions and --instances"),
        (["--model=referent", "--expressions=a", "--instances=b", "--coco=c"], "remove --coco"),
    ],
)
def test_mismatched_flags_are_rejected(rejected, tmp_path, flags, message):
    assert message in rejected("grounding", "train", f"--workdir={tmp_path}/run", *flags)
