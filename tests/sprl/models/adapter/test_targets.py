import re

import jax
import numpy as np
import pytest
from scipy import special

from situated_jax import sprl
from situated_jax.nn.pretrained import bert, bert_weights, hub, lora
from situated_jax.sprl.annotations import SCHEMES, Layer, Sense
from situated_jax.sprl.models.adapter import calibration, generation, merged, model
from situated_jax.sprl.models.adapter.data import EpochSampler
from situated_jax.sprl.models.adapter.decoding import Decoder, calibrate
from situated_jax.sprl.models.adapter.model import INDICATOR, MOTION, NEGATED, PAIR_ROLES, Outputs
from situated_jax.sprl.models.adapter.targets import NEGATIVE, POSITIVE, UNKNOWN, build_targets
from situated_jax.sprl.preprocessing import packing, windows

from references import toy_encoder


@pytest.fixture(scope="module")
def encoder_directory(tmp_path_factory):
    return toy_encoder.write_encoder(tmp_path_factory.mktemp("toy") / "encoder")


@pytest.fixture(scope="module")
def splitter(encoder_directory):
    return windows.WindowSplitter(hub.read_tokenizer(encoder_directory), {})


def find_span(text, phrase):
    return phrase and re.search(rf"\b{phrase}\b", text).span()


def make_relation(text, *phrases, **fields):
    return sprl.Relation(*(find_span(text, phrase) for phrase in phrases), **fields)


def make_oracle_decoder(splitter, line):
    """Returns a decoder whose probabilities are the line's training targets."""
    (window,) = splitter([line.text])
    words, types, pairs = build_targets(line, window)
    outputs = Outputs((words == POSITIVE) * 1.0, np.eye(3)[types], (pairs == POSITIVE) * 1.0)
    return Decoder(line.text, window, outputs)


@pytest.mark.parametrize(
    ("text", "corpus", "convention"),
    [
        (
            "a hut south of the pass",
            ["of", "a hut", "the pass"],
            [["south of", "a hut", "the pass"]],
        ),
        ("a hut located in Peru", ["located in", "a hut", "Peru"], [["in", "a hut", "Peru"]]),
        (
            "we sat on the road to Lima",
            ["on", "we", "the road to Lima"],
            [["on", "we", "the road"]],
        ),
        ("a bag of tools on it", ["on", "a bag", "it"], [["on", "a bag of tools", "it"]]),
        ("the rim of the cup", ["of", "the rim", "the cup"], [["of", "the rim", "the cup"]]),
        ("Bo’s sun-hat on it", ["on", "Bo’s sun-hat", "it"], [["on", "Bo’s sun-hat", "it"]]),
        ("a hut on the left", ["on the left", "a hut", None], [["on the left", "a hut", None]]),
        (
            "a hut between the lake and the road",
            ["between", "a hut", "the lake and the road"],
            [["between", "a hut", "the lake"], ["between", "a hut", "the road"]],
        ),
    ],
)
def test_span_convention(splitter, text, corpus, convention):
    line = sprl.Annotation(text, (make_relation(text, *corpus),))
    decoded = make_oracle_decoder(splitter, line).decode_relations()
    assert [[span and text[slice(*span)] for span in item.spans] for item in decoded] == convention


def test_generated_labels_round_trip_through_targets(splitter):
    lines = generation.generate(300, np.random.default_rng(0))
    assert 0.1 < np.mean([relation.negated for line in lines for relation in line.relations]) < 0.5
    for line in (line for line in lines if len(splitter([line.text])) == 1):
        decoder = make_oracle_decoder(splitter, line)
        assert {relation._replace(confidence=None) for relation in decoder.decode_relations()} == {
            *line.relations
        }
        assert sorted(decoder.decode_motions()) == sorted(line.motions)


def test_grammar_rules_are_defined_and_used():
    rules = generation.load_grammar()
    slots = {
        slot
        for alternatives in rules.values()
        for slot in re.findall(r"\{(.*?)\}", " ".join(alternatives))
    }
    referenced = {slot.rpartition("=")[2] for slot in slots if not slot.endswith("'")}
    assert referenced == rules.keys() - {"sentence"}


def test_unlabelled_layers_are_masked(splitter):
    text = "we never ran near it on time"
    (window,) = splitter([text])
    near = make_relation(text, "near", "we", "it")

    caption = build_targets(sprl.Annotation(text, (near,)), window)
    assert caption.words[:, INDICATOR].tolist() == [
        NEGATIVE,
        NEGATIVE,
        NEGATIVE,
        POSITIVE,
        NEGATIVE,
        NEGATIVE,
        NEGATIVE,
    ]
    assert (caption.words[:, [MOTION, NEGATED]] == UNKNOWN).all()
    assert (caption.pairs[..., PAIR_ROLES.index("measure") :] == UNKNOWN).all()

    senses = Sense(find_span(text, "near"), True), Sense(find_span(text, "on"), False)
    parsed = sprl.Annotation(text, (near._replace(trajector=None),), (), Layer.NONE, senses)
    partial = build_targets(parsed, window)
    assert partial.words[:, INDICATOR].tolist() == [
        *[UNKNOWN] * 3,
        POSITIVE,
        UNKNOWN,
        NEGATIVE,
        UNKNOWN,
    ]
    assert (partial.pairs[..., PAIR_ROLES.index("trajector")] == UNKNOWN).all()

    undecided = build_targets(sprl.Annotation(text, undecided=(near.indicator,)), window)
    assert undecided.words[:, INDICATOR].tolist() == [
        NEGATIVE,
        NEGATIVE,
        NEGATIVE,
        UNKNOWN,
        NEGATIVE,
        NEGATIVE,
        NEGATIVE,
    ]


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-5), (jax.numpy.bfloat16, 0.05)])
def test_lora_gradients_match_merged_weights(encoder_directory, dtype, tolerance):
    encoder, rng = bert_weights.load(encoder_directory), np.random.default_rng(0)
    plain, states = encoder.params["layer0"], rng.normal(size=(1, 5, 32)).astype(np.float32)
    adapters = jax.tree.map(
        lambda array: rng.normal(0, 0.1, array.shape).astype(np.float32),
        jax.eval_shape(lambda: lora.init(plain, 2, jax.random.key(0))),
    )

    def compute_loss(linear, params):
        outputs = bert.apply_layer(
            encoder.architecture, params, states, np.zeros((1, 5), int), linear=linear
        )
        return (outputs * states).mean()

    def compute_adapted_loss(adapters):
        frozen = lora.freeze(plain, dtype)
        return compute_loss(lora.apply_linear, lora.attach(frozen, adapters))

    def compute_merged_loss(adapters):
        kernels = {
            name: {"kernel": plain[name]["kernel"] + lora.SCALE * item["down"] @ item["up"]}
            for name, item in adapters.items()
        }
        return compute_loss(bert.apply_dense, lora.attach(plain, kernels))

    actual, reference = jax.jit(
        lambda: [
            jax.value_and_grad(item)(adapters)
            for item in (compute_adapted_loss, compute_merged_loss)
        ]
    )()
    for actual_leaf, expected_leaf in zip(
        jax.tree.leaves(actual), jax.tree.leaves(reference), strict=True
    ):
        assert abs(actual_leaf - expected_leaf).max() <= tolerance * abs(expected_leaf).max()


def test_merged_lora_matches_attached(encoder_directory):
    layer, rng = bert_weights.load(encoder_directory).params["layer0"], np.random.default_rng(0)
    adapters = {"widen": {"down": rng.normal(size=(32, 2)), "up": rng.normal(size=(2, 32))}}
    inputs = rng.normal(size=(5, 32))
    attached = lora.attach(lora.freeze(layer, np.float32), adapters)["widen"]
    actual = bert.apply_dense(lora.merge(layer, adapters)["widen"], inputs)
    np.testing.assert_allclose(actual, jax.jit(lora.apply_linear)(attached, inputs), atol=1e-4)


def test_platt_scaling_recovers_parameters():
    rng = np.random.default_rng(0)
    log_odds = rng.normal(0, 3, 20_000)
    scores = special.expit(log_odds)
    is_correct = rng.random(len(scores)) < special.expit(0.5 * log_odds - 1)
    fitted = calibration.fit(scores, is_correct, default=None)
    assert fitted == pytest.approx([0.5, -1], abs=0.05)
    assert calibrate(fitted, special.expit(2)) == pytest.approx(0.5, abs=0.02)
    assert calibration.fit(scores[:30], is_correct[:30], default="kept") == "kept"


def test_implicit_trajector_is_a_self_arc(splitter):
    text = "wait by the piano"
    line = sprl.Annotation(text, (make_relation(text, "by", None, "the piano"),))
    arcs = build_targets(line, *splitter([text])).pairs[1, :, PAIR_ROLES.index("trajector")]
    assert arcs.tolist() == [NEGATIVE, POSITIVE, NEGATIVE, NEGATIVE]


def test_scheme_copy_unmasks_undecided_words(splitter):
    line = sprl.Annotation(
        "a cat near", undecided=((6, 10),), complete=Layer.ALL, scheme="spaceeval"
    )
    sampler = EpochSampler(splitter, [line] * 20, 0, 0, learn_schemes=True)
    batch = sampler.sample(np.random.default_rng(0))
    is_near = batch.text.positions == 3
    conditioned = batch.schemes[is_near, SCHEMES.index("spaceeval")]
    assert 0 < conditioned.mean() < 1
    expected = np.where(conditioned, NEGATIVE, UNKNOWN)
    np.testing.assert_array_equal(batch.words[is_near, INDICATOR], expected)


def test_merged_scheme_matches_conditioned_network(encoder_directory, splitter):
    encoder, rng = bert_weights.load(encoder_directory), np.random.default_rng(0)
    architecture = encoder.architecture
    shapes = jax.eval_shape(
        lambda key: (
            model.init(architecture, encoder.params, 1, key) | model.init_schemes(architecture)
        ),
        jax.random.key(0),
    )
    params = jax.tree.map(lambda leaf: np.float32(rng.normal(0, 0.1, leaf.shape)), shapes)
    text = packing.build_text(splitter(["a cat near the tree"]), [0], 1)
    frozen = encoder.params | {
        name: lora.freeze(encoder.params[name], np.float32) for name in architecture.layer_names
    }
    schemes = np.broadcast_to(np.array(SCHEMES) == "confluence", (1, windows.WIDTH, len(SCHEMES)))
    logits = jax.jit(lambda: model.apply(architecture, frozen, params, text, None, schemes))()
    default = merged.merge(encoder, params)
    differences = [
        abs(
            merged.compute_probabilities(architecture, network.params, text).words[0, :7]
            - special.expit(logits.words[0, :7])
        ).max()
        for network in (merged.select_scheme(default, params, "confluence"), default)
    ]
    assert differences[0] < 1e-4 < differences[1]
