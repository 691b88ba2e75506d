import numpy as np
import pytest

from situated_jax.gaze.listener import reference
from situated_jax.gaze.listener.utterance import Utterance
from situated_jax.gaze.stimuli.trial_table import Trial


def resolve(sentence, scene, language="en", **priors):
    trial = Trial(tuple(sentence.split()), tuple(scene.split("; ")))
    return Utterance.from_trial(trial, language).resolve(**priors)


@pytest.mark.parametrize(
    ("sentence", "scene", "expected_index"),
    [
        ("find the cook who has plums", "cook with plums; cook with pans", 0),
        ("find the cook who has no plums", "cook with plums; cook with pans", 1),
        ("find the cook who doesn't have plums", "cook with plums; cook with pans", 1),
        ("find the cook that has nothing", "cook with plums; cook with nothing; cat", 1),
        ("the clown without a hat", "clown with a hat; clown without a hat", 1),
        ("the clown with a hat", "clown with no hat; clown with a hat", 1),
        ("the clown wearing a scarf", "clown with a hat; clown wearing a scarf", 1),
        ("the shape is not red", "red circle; green circle", 1),
        ("the cup that is blue", "red cup; blue cup; blue pen", 1),
        ("pick the green one", "red circle; green square", 1),
        ("the girl that has three of the socks", "girl with 2 socks; girl with 3 socks", 1),
        ("the frog with one red hat", "frog with two red hats; frog with a red hat", 1),
        ("touch the 2 keys", "three keys; two keys; two cups", 1),
        ("the dog house", "dog; dog house", 1),
        ("lift the glass", "plate; glass of milk", 1),
        ("open the can", "jar; can", 1),
    ],
)
def test_final_referent(sentence, scene, expected_index):
    assert resolve(sentence, scene).referents[-1, expected_index] == pytest.approx(1, abs=0.02)


def test_number_agreement_prefers_plural():
    np.testing.assert_allclose(resolve("the keys", "key; keys").referents[-1], [1 / 6, 5 / 6])


def test_modifier_prefers_contrast_set():
    referents = resolve("the small cup", "small cup; small key; big cup; big hat").referents
    np.testing.assert_allclose(referents, [[0, 0, 0, 0], [2 / 3, 1 / 3, 0, 0], [1, 0, 0, 0]])
    assert resolve("the small", "small cup; small key; pen").referents[1].tolist() == [0.5, 0.5, 0]


def test_attachment_prior_divides_instrument_and_modifier():
    scene = "frog with a feather; feather; pig with a feather"
    resolution = resolve("tap the frog with the feather", scene, modifier_probabilities={3: 0.2})
    instrument = 0.8 * (1 - reference.THEME_PROPORTION)
    np.testing.assert_allclose(resolution.referents[-1], [1 - instrument, instrument, 0])
    np.testing.assert_allclose(resolution.mentions[-1], [1, 0.8, 0])


def test_garden_path_depends_on_syntax_and_context():
    def get_goal_mentions(sentence, fourth_object):
        mentions = resolve(sentence, f"egg on a mat; mat; box; {fourth_object}").mentions[:, 1]
        return mentions[sentence.split().index("mat") :][:2]

    ambiguous = "put the egg on the mat in the box"
    np.testing.assert_allclose(get_goal_mentions(ambiguous, "pen"), [0.8, 0.04 / 0.24])
    assert get_goal_mentions(ambiguous, "egg on a plate")[0] == pytest.approx(0.8 / 2.8)
    assert not get_goal_mentions("put the egg that is on the mat in the box", "pen").any()


def test_attention_leaves_previous_referent():
    resolution = resolve("the cook will cut the pie", "cook; pie; hat")
    assert resolution.referents[[3, 5]].tolist() == [[1, 0, 0], [0, 1, 0]]
    assert resolution.mentions[-1].tolist() == [reference.MENTION_DECAY, 1, 0]


def test_pronoun_prefers_mentioned_antecedent():
    likelihoods = {4: np.array([1.0, 0.0, 1.0])}
    resolution = resolve(
        "the cook saw Ann he", "cook; Ann; king", antecedent_likelihoods=likelihoods
    )
    np.testing.assert_allclose(resolution.referents[-1], np.array([1.05, 0, 0.05]) / 1.1)
    assert not resolve("it rains", "cup", antecedent_likelihoods={0: np.ones(1)}).referents.any()


def test_english_grammar_is_off_in_other_languages():
    resolution = resolve("mira el coche rojo", "coche rojo; coche azul; sol", language="es")
    assert resolution.referents[2:].tolist() == [[0.5, 0.5, 0], [1, 0, 0]]


@pytest.mark.parametrize("seed", range(5))
def test_random_sentences_are_causal_distributions(seed):
    rng = np.random.default_rng(seed)
    vocabulary = [
        "the",
        "a",
        "frog",
        "frogs",
        "hat",
        "red",
        "two",
        "with",
        "on",
        "in",
        "that",
        "has",
        "no",
        "not",
        "one",
        "is",
        "of",
        "and",
        "see",
    ]
    scene = "frog with a red hat; two frogs; red frog on a hat; hat"
    for _ in range(10):
        words = list(rng.choice(vocabulary, 10))
        full, prefix = resolve(" ".join(words), scene), resolve(" ".join(words[:6]), scene)
        totals = full.referents.sum(axis=1)
        assert (np.isclose(totals, 1) | (totals == 0)).all(), words
        np.testing.assert_array_equal(full.referents[:6], prefix.referents)
