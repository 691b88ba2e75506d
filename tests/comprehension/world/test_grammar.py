import collections

import jax.numpy as jnp
import numpy as np
import pytest

from situated_jax import InputError
from situated_jax.comprehension import Config, evaluate, load_world
from situated_jax.comprehension.data.corpus import sample_corpus
from situated_jax.comprehension.data.trials import parse_trial


def format_sentence(world, words):
    return " ".join(list(world.words)[word] for word in words if word >= 0)


def test_event_and_template_frequencies(free_order):
    world = load_world(free_order)
    corpus = sample_corpus(world, Config(scenes=60_000, events=1))
    events = collections.Counter(map(tuple, corpus.train.major.tolist()))
    factors = {}
    for event in events:
        agent, action, patient = world.get_event_words(event).values()
        factors[event] = 8 if (agent, action, patient) == ("goat", "eats", "hay") else 1
        factors[event] *= 2 if agent in ("boy", "farmer") and action == "follows" else 1
    assert len(set(factors.values())) > 1
    for event, count in events.items():
        assert count / 42_000 == pytest.approx(factors[event] / sum(factors.values()), rel=0.1)
    texts = [format_sentence(world, words) for words in corpus.train.words]
    meal = next(text for text in texts if text.startswith(("apple eats", "hay eats")))
    food, _, eater = meal.split()
    counts = [texts.count(f"{eater} ga eats {food} o"), texts.count(f"{food} o eats {eater} ga")]
    assert np.divide(counts, texts.count(meal)) == pytest.approx([1.5, 0.5], rel=0.15)


def test_event_columns_are_exchangeable(free_order):
    world = load_world(free_order)
    events = sample_corpus(world, Config(scenes=30_000, events=5)).train.events
    assert all(len(set(map(tuple, scene))) == 5 for scene in events[:500].tolist())
    means = [world.compute_frequencies(events[:, column]).mean() for column in range(5)]
    assert means == pytest.approx([np.mean(means)] * 5, rel=0.02)


def test_metrics_follow_roles(free_order):
    world = load_world(free_order)
    (event,), _, words = parse_trial(world, "boy eats hay", "hay o eats boy ga")
    (incorrect,), *_ = parse_trial(world, "boy eats apple", "boy")
    event, words = np.array(event), np.array([*words, -1])
    assert list(evaluate.find_scored_positions(world.nothing, event, words)) == [3, 2, 4]
    predicted = np.array([event, incorrect, event])
    possible = jnp.asarray(world.possible)
    scores = evaluate.score_predictions(
        possible, jnp.asarray(event), words, predicted, predicted[:, ::2]
    )
    # Boys eat apples, but hay has been mentioned.
    assert [scores[name] for name in ("EVp1", "EVp1_W", "EVp2", "EVp2_W")] == [1, 1, 0, 0]


@pytest.mark.parametrize(
    ("addition", "message"),
    [
        (
            '[templates]\n"{agent} {action} {patient}" = 1',
            "no template matches the event 'boy sleeps'",
        ),
        ('[templates]\n"{agent}-ga {action}" = 1', "with a space on each side"),
        ('[templates]\n"{agent} sleeps" = 1', "'sleeps' is an object or action"),
        ('[templates]\n"{agent} {agent} {action}" = 1', "once each"),
        ('[templates]\n"{agent:food} {action}" = 1', "matches no event"),
        ('[templates]\n"{agent:humna} {action}" = 1', "did you mean 'human'"),
        ('[frequencies]\n"hay eats" = 2', "allow no such event"),
        ('[frequencies]\n"boy" = 2', "expected 'agent action'"),
        ('[frequencies]\n"boy eats" = 0', "expected a number"),
        ('[frequencies]\n"boy eats" = 1e6\n"* eats" = 1e6', "times as frequent"),
    ],
)
def test_invalid_pattern_rejected(farm, addition, message):
    farm.write_text(farm.read_text() + addition)
    with pytest.raises(InputError, match=message):
        load_world(farm)


def test_summary_lists_untrained_words(farm, situated):
    assert "No problems" in situated("comprehension", "world", farm)
    farm.write_text(farm.read_text().replace("[objects]", '[objects]\nbarn = ["building"]'))
    assert "never trained: barn" in situated("comprehension", "world", f"--world={farm}")
