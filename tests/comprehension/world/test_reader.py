import contextlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from situated_jax import InputError
from situated_jax.comprehension import load_world
from situated_jax.comprehension.world import reader
from situated_jax.comprehension.world.reader import BUILTIN_PATH


def list_events(world):
    return {tuple(world.get_event_words(event).values()) for event in np.argwhere(world.possible)}


def test_builtin_world_statistics():
    world = load_world()
    assert len(world.words) == 40
    assert (world.object_features.shape[1], world.action_features.shape[1]) == (40, 16)
    actions = world.possible.any(axis=2).sum(axis=1)
    patients = world.possible[..., :-1].sum(axis=2)
    assert round(actions[actions > 0].mean()) == 5
    assert round(patients[patients > 0].mean()) == 12
    paper_events = {
        ("boy", "chases", "dog"),
        ("toddler", "looks-at", "crate"),
        ("woman", "walks", None),
    }
    assert paper_events <= list_events(world)


def test_constraints_by_name_or_feature(farm):
    animate = ["boy", "farmer", "goat", "cow"]
    assert list_events(load_world(farm)) == (
        {(agent, "eats", food) for agent in animate for food in ("apple", "hay")}
        | {(a, "follows", b) for a in animate[:3] for b in animate if a != b}
        | {(agent, "sleeps", None) for agent in animate}
    )


@pytest.mark.parametrize(
    "reformat",
    [
        str.upper,
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace('["food"]', '"food"').replace('"small"', '" Small "'),
        lambda text: "\n\n".join(reversed(text.split("\n\n"))) + "\n",
    ],
)
def test_formatting_is_normalized(farm, reformat):
    clean = load_world(farm)
    farm.write_bytes(reformat(farm.read_text()).encode())
    assert load_world(farm) == clean
    assert load_world(farm).words == clean.words


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('hay = ["food", "large"]', 'hay = ["food", "large"', "not valid TOML.*line"),
        ("[objects]", "[object]", "unknown key 'object'; did you mean 'objects'"),
        ('patients = ["food"]', 'patient = ["food"]', r"\[actions.eats\].*did you mean 'patients'"),
        ('patients = ["food"]', 'patients = ["fod"]', "patients: 'fod'.*did you mean 'food'"),
        ('agents = ["human", "goat"]', "agents = []", "agents: the list is empty"),
        ('agents = ["human", "goat"]', "", "'agents' is missing"),
        ('["food", "large"]', '["tiny", "food"]', "'apple' and 'hay' have the same features"),
        ('["food", "large"]', "[]", "'hay' has no features"),
        ('["food", "large"]', '"food, large"', "hay: expected a list"),
        ('["food", "large"]', "[1, 0]", "hay: expected a list"),
        ("hay =", "Boy =", "'boy' appears twice"),
        ("hay =", '"dry hay" =', "not one word"),
        ("actions.sleeps", "actions.hay", "also an object"),
        ('"human", "goat"]\npatients = ["animate"]', '"cow"]\npatients = ["cow"]', "only patient"),
        (
            "[objects]",
            "[objects]\n" + "".join(f'o{n} = ["f{n}"]\n' for n in range(500)),
            "1 to 500",
        ),
        ("[objects]", "#" * 10**6 + "\n[objects]", "limit of 1 MB"),
    ],
    ids=lambda text: text[:20],
)
def test_invalid_world_rejected(farm, old, new, message):
    farm.write_text(farm.read_text().replace(old, new))
    with pytest.raises(InputError, match=f"farm.toml: .*{message}"):
        load_world(farm)


@given(st.integers(0, BUILTIN_PATH.stat().st_size), st.integers(0, 60), st.binary(max_size=3))
def test_corrupt_file_raises_only_input_error(tmp_path_factory, start, length, noise):
    content, path = BUILTIN_PATH.read_bytes(), tmp_path_factory.getbasetemp() / "damaged.toml"
    path.write_bytes(content[:start] + noise + content[start + length :])
    with contextlib.suppress(InputError):
        assert load_world(path).possible.any()


def test_event_count_limit():
    lines = ["[objects]", *(f'o{n} = ["thing", "f{n}"]' for n in range(300))]
    for n in range(60):
        lines += [f"[actions.a{n}]", f'features = "g{n}"', 'agents = "thing"', 'patients = "thing"']
    with pytest.raises(InputError, match="allows 5,382,000 events, and the limit is 5,000,000"):
        reader.parse_world("\n".join(lines))


def test_sentence_count_limit(free_order, monkeypatch):
    monkeypatch.setattr(reader, "MAX_SENTENCE_COUNT", 30)  # it has 21 events
    with pytest.raises(InputError, match="allows 42 sentences"):
        load_world(free_order)
