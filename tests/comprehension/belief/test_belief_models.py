"""The ideal observer and the slot network."""

import collections
import copy
import itertools
import re

import numpy as np
import pandas as pd
import pytest

from situated_jax import InputError, comprehension
from situated_jax.comprehension import Config, load_world
from situated_jax.comprehension.belief import baselines, ideal
from situated_jax.comprehension.data.corpus import sample_corpus
from situated_jax.comprehension.data.masking import mask_scenes
from situated_jax.comprehension.data.trials import parse_trial, stack_trials
from situated_jax.comprehension.train import build_learner


def enumerate_sentences(world, event):
    """Returns each sentence of `event` with its probability, by filling the templates as text."""
    role_words, weights = world.get_event_words(event), {}
    for template, weight in world.templates.items():
        parts = [part.strip("{}").split(":") for part in template.split()]
        has = lambda role, feature: feature in world.objects.get(role_words[role], ())  # noqa: E731
        if ("{patient" in template) == bool(role_words["patient"]) and all(
            has(*part) for part in parts if len(part) == 2
        ):
            weights[tuple(world.words[role_words.get(part[0], part[0])] for part in parts)] = weight
    return {words: weight / sum(weights.values()) for words, weight in weights.items()}


def compute_reference_posterior(world, events, objects, prefix):
    """Applies Bayes' rule by enumeration.

    Args:
      world: The frequencies and templates.
      events: The depicted events.
      objects: The visible objects.
      prefix: The token ids so far.
    """
    frequencies = dict(
        zip(map(tuple, world.events), world.compute_frequencies(world.events), strict=True)
    )
    visible = {*objects, world.nothing}
    for priors in (
        {tuple(item): 1 for item in events if item[0] != world.nothing},
        {item: weight for item, weight in frequencies.items() if set(item[::2]) <= visible},
        frequencies,
    ):
        posterior = collections.Counter()
        for event, prior in priors.items():
            for words, probability in enumerate_sentences(world, event).items():
                if words[: len(prefix)] == prefix:
                    posterior[event] += prior * probability
        if posterior:
            return {event: weight / posterior.total() for event, weight in posterior.items()}
    raise AssertionError("the corpus holds an impossible sentence")


def test_observer_matches_enumeration(free_order):
    world, rng = load_world(free_order), np.random.default_rng(0)
    scenes = sample_corpus(world, Config(scenes=120, events="2-3")).train
    masks = rng.random(scenes.events.shape[:2]) < 0.4, rng.random(scenes.objects.shape) < 0.3
    scenes = type(scenes)(*map(np.asarray, mask_scenes(scenes, world.nothing, *masks)))
    predictions = ideal.Observer(world)(scenes)
    for events, objects, words, _, predicted, gaze in zip(*scenes, *predictions, strict=True):
        for count in range(1, (words >= 0).sum() + 1):
            posterior = compute_reference_posterior(world, events, objects, tuple(words[:count]))
            assert posterior[tuple(predicted[count - 1])] == pytest.approx(max(posterior.values()))
            involvement = [
                sum(p for e, p in posterior.items() if item in e[::2]) for item in objects
            ]
            involvement = np.multiply(involvement, objects != world.nothing)
            if involvement.any():
                np.testing.assert_allclose(
                    gaze[count - 1], involvement / involvement.sum(), atol=1e-6
                )


@pytest.mark.parametrize("length", [1, 2, None])
def test_is_depicted_matches_enumeration(free_order, length):
    world, rng = load_world(free_order), np.random.default_rng(0)
    scenes = sample_corpus(world, Config(scenes=120, events="2-3")).train
    masks = rng.random(scenes.events.shape[:2]) < 0.5, np.zeros(scenes.objects.shape, bool)
    scenes = mask_scenes(scenes._replace(words=scenes.words[:, :length]), world.nothing, *masks)
    expected = [
        any(
            sentence[: (words >= 0).sum()] == tuple(words[words >= 0])
            for event in events[events[:, 0] != world.nothing]
            for sentence in enumerate_sentences(world, event)
        )
        for events, words in zip(np.asarray(scenes.events), np.asarray(scenes.words), strict=True)
    ]
    assert any(expected) and not all(expected)
    assert ideal.Observer(world).is_depicted(scenes).tolist() == expected


def test_slot_generalizes_to_more_events(slot_directory):
    results = pd.read_csv(slot_directory / "results.csv")
    assert list(results) == ["model", "seed", "metric", "value"]
    means = results.groupby(["model", "metric"])["value"].mean()
    for metric in ("EV", "EVa1", "EVp1", "EVp2"):
        assert means["slot", metric] > means["ideal", metric] - 0.08
    assert means["ideal", "EVa1"] < 0.95 < means["ideal", "EVe"]


@pytest.mark.parametrize("model", ["slot", "ideal"])
def test_scene_order_invariance(slot_directory, model):
    listener = comprehension.load(slot_directory, model=model)
    parts = ["cow eats hay", "cow sleeps", "boy follows goat", "apple"]
    first, *others = (
        listener.listen("; ".join(order), "cow ga eats")["words"]
        for order in itertools.permutations(parts)
    )
    for other in others:
        for expected, actual in zip(first, other, strict=True):
            assert expected["event"] == actual["event"]
            assert expected["gaze"] == pytest.approx(actual["gaze"], abs=1e-5)


@pytest.mark.parametrize("model", ["slot", "ideal"])
def test_anticipation_from_events_objects_or_words(slot_directory, model):
    def predict_patient(scene, sentence):
        listener = comprehension.load(slot_directory, model=model)
        return listener.listen(scene, sentence)["words"][-1]["event"]["patient"]

    assert predict_patient("boy eats apple; cow eats hay", "boy ga eats") == "apple"
    assert predict_patient("boy; hay; cow", "boy ga eats") == "hay"
    assert predict_patient("", "boy ga eats apple o") == "apple"


def test_held_out_event_anticipated(slot_directory):
    listener = comprehension.load(slot_directory)
    world, events = listener.world, listener.corpus.held_out_events
    meals = [item for item in map(world.get_event_words, events) if item["action"] == "eats"]
    assert meals
    for agent, _, food in (item.values() for item in meals):
        distractor = "cow" if agent != "cow" else "goat"
        gaze = listener.listen(f"{agent}; {food}; {distractor}", f"{agent} ga eats")["words"][-1][
            "gaze"
        ]
        assert gaze[food] > 0.45


def test_paper_network_with_templates(free_order, tmp_path):
    config = Config(world=free_order, scenes=60)
    comprehension.train(copy.replace(config, hidden=8, epochs=1), workdir=tmp_path, seeds=1)
    observer = copy.replace(config, model="ideal")
    scores = comprehension.train(observer, workdir=tmp_path, seeds=1).scores
    assert list(scores) == ["model", "seed", "metric", "value"]
    prefix = comprehension.load(tmp_path).listen("boy eats hay", "hay o eats boy ga")
    assert [step["word"] for step in prefix["words"]] == ["hay", "o", "eats", "boy", "ga"]


def test_unused_setting_rejected(rejected, tmp_path):
    line = rejected("comprehension", "train", "--model=slot", "--window=2", f"--workdir={tmp_path}")
    assert "--window needs another --model" in line


def test_slot_is_causal(slot_directory):
    listener = comprehension.load(slot_directory)
    scenes = listener.corpus.held_out
    scenes = scenes.select(slice(128))
    before, rng = listener.predict(scenes), np.random.default_rng(0)
    for length in range(1, scenes.words.shape[1]):
        words = scenes.words.copy()
        words[:, length:] = rng.integers(len(listener.world.words), size=words[:, length:].shape)
        after = listener.predict(scenes._replace(words=words))
        np.testing.assert_array_equal(after.events[:, :length], before.events[:, :length])
        np.testing.assert_allclose(after.gaze[:, :length], before.gaze[:, :length], atol=1e-6)
        assert np.abs(after.gaze[:, length] - before.gaze[:, length]).max() > 0.1


@pytest.mark.parametrize(
    ("sentence", "prefix"), [("boy eats cow", "boy eats cow"), ("eats boy hay", "eats")]
)
def test_observer_rejects_zero_probability_sentence(farm, sentence, prefix):
    world = load_world(farm)
    listener = comprehension.Listener(Config(model="ideal"), world, ideal.Observer(world))
    with pytest.raises(InputError, match=f"no prediction for '{prefix}':"):
        listener.listen("boy; cow; hay", sentence)
    event = listener.listen("boy eats cow", "boy eats cow")["words"][-1]["event"]
    assert list(event.values()) == ["boy", "eats", "cow"]


def test_agent_rule_expected_scores(farm):
    world = load_world(farm)
    described_first = [
        "boy eats hay; cow sleeps",  # always correct
        "boy eats hay; boy eats apple",  # the action always, the patient half the time
        "cow sleeps; cow eats hay; boy sleeps",  # the action half the time; it has no patient
    ]
    scenes = stack_trials(world, [parse_trial(world, scene, "boy") for scene in described_first])
    scenes = scenes._replace(major=scenes.events[:, 0])
    expected = {"EV": 2 / 3, "EVa1": 2.5 / 3, "EVp1": 0.75, "EVp2": 0.75}
    assert baselines.score_agent_rule(scenes, world.nothing) == pytest.approx(expected)


def test_report_has_untrained_baseline(slot_directory):
    tables = {table.title: table.cells for table in comprehension.report(slot_directory).tables}
    cells = tables["What training adds"].set_index("model")
    assert list(cells.index) == ["slot", "slot, untrained", "agent rule"]
    without_scene = cells["EVe"].iloc[:2].str.split().str[0].astype(float)
    assert without_scene["slot, untrained"] < 0.5 < without_scene["slot"]


def test_patient_metrics_omitted_if_intransitive(farm):
    farm.write_text(re.sub("patients = .*", "", farm.read_text()))
    learner = build_learner(Config(model="ideal", world=farm, scenes=20))
    scores = learner.score(None).scores
    assert list(scores) == ["EV", "OBJ", "EVe", "OBJe", "EVa1", "EVa1_W", "EVo"]
    assert np.isfinite(list(scores.values())).all()
