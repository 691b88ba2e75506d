"""Training and scoring on a user's own scenes."""

import numpy as np
import pandas as pd
import pytest

from situated_jax import InputError, comprehension
from situated_jax.comprehension import Config
from situated_jax.comprehension.data.examples import build_corpus, read_examples

MEALS = [f"{agent} eats {food}" for agent in ("boy", "cow", "goat") for food in ("hay", "apple")]
TABLE = pd.DataFrame(
    {"scene": f"{other}; {meal}", "sentence": meal}
    for meal in MEALS
    for other in ("farmer sleeps", "farmer")
)


def list_described(world, scenes):
    return [world.format_event(event) for event in scenes.major]


def test_event_inferred_from_template(free_order):
    world = comprehension.load_world(free_order)
    table = pd.DataFrame(
        {
            "scene": ["cow sleeps; boy eats hay", "boy; goat", "", "boy"],
            "sentence": [
                "hay o eats boy ga",
                "boy o follows goat ga",
                "apple ga sleeps",
                "eats boy",
            ],
            "Event": ["", "", "", "boy eats"],
        }
    )
    expected = ["boy eats hay", "goat follows boy", "apple sleeps", "boy eats"]
    assert list_described(world, comprehension.read_scenes(world, table)) == expected


def test_ambiguous_sentence_needs_scene_or_event(farm):
    templates = "{agent} {action}", "{agent} {action} {patient}", "{patient} {action} {agent}"
    farm.write_text(farm.read_text() + "[templates]\n" + "".join(f'"{t}" = 1\n' for t in templates))
    world = comprehension.load_world(farm)
    table = pd.DataFrame({"scene": ["goat follows boy", "boy"], "sentence": "boy follows goat"})
    assert list_described(world, comprehension.read_scenes(world, table[:1])) == [
        "goat follows boy"
    ]
    with pytest.raises(InputError, match="row 2: sentence: can mean 'boy follows goat' or 'goat"):
        comprehension.read_scenes(world, table)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"sentence": "eats boy"}, "row 1: sentence: matches no template"),
        ({"event": "cow eats hay"}, "row 1: event: 'cow' is not in the sentence"),
        ({"split": "dev"}, "row 1: split: expected train or test, not 'dev'"),
        ({"split": "train"}, "2 training and 0 held-out rows"),
        ({}, "describes 1 event"),
    ],
)
def test_invalid_table_rejected(farm, columns, message):
    world = comprehension.load_world(farm)
    with pytest.raises(InputError, match=message):
        build_corpus(world, Config(), read_examples(world, TABLE[:2].assign(**columns)))


def test_splits_are_disjoint_by_event(farm):
    world = comprehension.load_world(farm)
    examples = read_examples(world, TABLE)
    test, validation = (
        [list_described(world, x) for x in build_corpus(world, Config(split=split), examples)[:2]]
        for split in ("test", "validation")
    )
    assert list(map(len, test)) == [8, 4]
    assert not set(test[0]) & set(test[1])
    assert not set(validation[0]) & set(validation[1])
    assert sorted(validation[0] + validation[1]) == sorted(test[0])
    explicit = read_examples(world, TABLE.assign(split=["Test"] + ["train"] * 11))
    assert list_described(world, build_corpus(world, Config(), explicit).held_out) == [MEALS[0]]


def test_sampling_settings_rejected():
    with pytest.raises(InputError, match="--shared_rate applies to sampled scenes"):
        Config(scenes_file="scenes.csv", shared_rate=0.5)


@pytest.mark.slow
def test_run_directory_is_independent_of_file(farm, tmp_path):
    path, workdir = tmp_path / "scenes.csv", tmp_path / "run"
    TABLE.to_csv(path, index=False)
    config = Config(world=farm, scenes_file=path, model="srn", hidden=8, epochs=1)
    scores = comprehension.train(config, workdir=workdir, seeds=1).scores
    TABLE[1:].to_csv(path, index=False)
    with pytest.raises(InputError, match=r"--scenes_file .* has changed"):
        comprehension.train(config, workdir=workdir, seeds=2)
    path.unlink()
    assert comprehension.report(workdir).scores.equals(scores)
    listener = comprehension.load(workdir)
    corpus = listener.corpus
    described = [list_described(listener.world, scenes) for scenes in corpus[:2]]
    assert sorted(np.concatenate(described)) == sorted(TABLE["sentence"])
