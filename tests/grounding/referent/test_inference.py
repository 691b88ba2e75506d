import hypothesis
import hypothesis.strategies as st
import jax
import numpy as np
import pytest

from situated_jax import InputError, grounding
from situated_jax.grounding.referent import data, inference, model
from situated_jax.grounding.referent.vocabulary import dequantize_vectors
from situated_jax.nn import modules

WORDS = st.lists(st.sampled_from(["hot", "dog", "left", "of", "not", "cat", "qzx"]), max_size=9)


def make_scene(box_count):
    rng = np.random.default_rng(box_count)
    names = rng.choice(["dog", "hot dog", "cat"], box_count).tolist()
    return grounding.Scene(names, rng.uniform(0.05, 0.5, (box_count, 4)))


@pytest.fixture(scope="module")
def listener():
    return grounding.load_referent()


def test_bundled_file_size():
    assert inference.BUNDLED_FILE.stat().st_size <= 3_000_000


@hypothesis.given(prefix=WORDS, suffix=WORDS)
@hypothesis.example(prefix=["hot"], suffix=["dog"])
def test_outputs_are_causal(listener, prefix, suffix):
    short, long = listener.predict((make_scene(6), " ".join(w)) for w in (prefix, prefix + suffix))
    np.testing.assert_allclose(short.probabilities, long.probabilities[: len(prefix)], atol=1e-5)
    np.testing.assert_allclose(long.probabilities.sum(axis=1), 1)


def test_box_order_permutes_outputs(listener):
    scene, order = make_scene(7), [4, 2, 6, 0, 1, 5, 3]
    shuffled = grounding.Scene([scene.names[index] for index in order], scene.boxes[order])
    expected, actual = listener.predict((item, "dog left of a cat") for item in (scene, shuffled))
    np.testing.assert_allclose(actual.probabilities, expected.probabilities[:, order], atol=1e-4)


def test_padded_inference_matches_training_forward_pass(listener):
    query, (architecture, vocabulary) = (
        (make_scene(5), ["dog", "left", "of", "cat"]),
        (
            listener.assets.architecture,
            listener.assets.vocabulary,
        ),
    )
    inputs = data.InputEncoder(vocabulary, [query[0]]).encode([query], word_count=4, box_count=5)
    params = jax.tree.map(np.float32, listener.weights["params"])

    @jax.jit
    def compute_logits(params, vectors, inputs):
        network = modules.bind(model.ReferentNetwork, architecture, params)
        return network(vectors, True, *jax.tree.map(lambda array: array[0], inputs)).logits

    logits = compute_logits(params, dequantize_vectors(listener.weights["vectors"]), inputs)
    expected = jax.nn.softmax(logits / listener.weights["temperature"].item())
    _, actual = listener.predict_tokenized([(make_scene(8), ["cat"] * 9), query])
    np.testing.assert_allclose(actual.probabilities, expected, atol=1e-4)


def test_feedback_affects_only_later_words(listener):
    weights = listener.weights | {"feedback": np.array(False)}
    ablated = grounding.ReferentListener(listener.assets, weights)
    query = make_scene(6), "left dog"
    expected, actual = (item.predict([query])[0].probabilities for item in (listener, ablated))
    np.testing.assert_allclose(actual[0], expected[0], atol=1e-6)
    assert not np.allclose(np.log(actual[1]), np.log(expected[1]), atol=0.01)


@pytest.mark.parametrize(
    ("scene", "sentence", "message"),
    [
        (make_scene(2), "cat " * 257, "257 words"),
        (make_scene(1025), "cat", "1,025 boxes"),
        (grounding.Scene(["cat"], np.zeros((2, 4))), "cat", r"expected shape \(1, 4\)"),
        (grounding.Scene(["cat"], np.array([[20.0, 30, 200, 100]])), "cat", "fractions"),
        (grounding.Scene(["cat"], np.full((1, 4), np.nan)), "cat", "fractions"),
    ],
)
def test_invalid_query_is_rejected(listener, scene, sentence, message):
    with pytest.raises(InputError, match=message):
        listener.predict([(scene, sentence)])
