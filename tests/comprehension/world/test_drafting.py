import re
from pathlib import Path

import pandas as pd
import pytest

from situated_jax import InputError, comprehension
from situated_jax.comprehension import evidence
from situated_jax.comprehension.belief.ideal import Observer
from situated_jax.comprehension.world.reader import parse_world
from situated_jax.gaze.stimuli.config import SheetConfig

FINDINGS = Path(__file__).parents[3] / "experiments/findings"
ITEMS = """Item,Sentence,Agent,Target,Other
1,The boy will eat the cake.,boy,cake,"ball, café"
1,The boy will move the cake.,boy,cake,NA
2,The man will eat the pear.,man,pear,ball
2,The man will see the pear.,man,pear,
"""
AREAS = "agent,target,other"


def read_stimuli(world, path, areas=None):
    """Reads trials as `comprehension gaze` does.

    Args:
      world: The vocabulary.
      path: The trial table.
      areas: The columns of objects.
    """
    listener = comprehension.Listener(comprehension.Config(model="ideal"), world, Observer(world))
    return evidence.read_stimuli(listener, path, SheetConfig(areas=areas))


def draft_from_text(tmp_path, text, areas=None):
    """Drafts and parses a world.

    Args:
      tmp_path: The directory for trials.csv.
      text: Its content.
      areas: The columns of objects.
    """
    (tmp_path / "trials.csv").write_text(text, encoding="utf-8")
    return parse_world(comprehension.draft_world(tmp_path / "trials.csv", areas))


def test_draft_from_area_columns(tmp_path, situated):
    world, path = draft_from_text(tmp_path, ITEMS, AREAS), tmp_path / "trials.csv"
    assert set(world.objects) == {"boy", "man", "cake", "pear", "ball", "café"}
    assert list(world.actions) == ["eat", "move", "see"]
    assert world.actions["eat"].agents == ("boy", "man")
    assert world.actions["eat"].patients == ("cake", "pear")
    assert world.templates == {"the {agent} will {action} the {patient}": 4}
    stdout = situated("comprehension", "world", f"--trials={path}", f"--areas={AREAS}")
    assert parse_world(stdout) == world
    stimuli, scenes = read_stimuli(world, path, AREAS)
    assert (scenes.objects != world.nothing).sum(axis=1).tolist() == [4, 2, 3, 2]
    assert stimuli.areas["Other"].sum(axis=1).tolist() == [2, 0, 1, 0]


@pytest.mark.parametrize("name", ["verb", "word_order", "stereotype"])
def test_draft_recovers_templates(name):
    drafted = parse_world(comprehension.draft_world(FINDINGS / f"{name}.csv"))
    written = comprehension.load_world(FINDINGS / f"{name}.toml").templates
    actual, expected = (
        {re.sub(r":[\w-]+", "", text) for text in templates}
        for templates in (drafted.templates, written)
    )
    assert actual <= expected
    _, scenes = read_stimuli(drafted, FINDINGS / f"{name}.csv")
    assert Observer(drafted)(scenes).gaze.sum(axis=2) == pytest.approx(1)


def test_verb_and_agent_columns(tmp_path):
    text = "scene,sentence,Verb,agent\ncat; dog,the cat was seen by the dog,seen,dog\n"
    assert list(draft_from_text(tmp_path, text).templates) == [
        "the {patient} was {action} by the {agent}"
    ]


@pytest.mark.parametrize(
    ("old", "new", "areas", "message"),
    [
        ("", "", None, "has no column 'scene'.*--areas"),
        ("", "", "agent,targte", "no column 'targte'; did you mean 'Target'"),
        ("ball, café", "toy car", AREAS, "line 2: 'toy car': join an object's words"),
        ("will move", "will quickly move", AREAS, "line 3: which of 'quickly', 'move' is the verb"),
        ("boy will eat", "will eat", AREAS, "line 2: no object comes before 'eat'"),
        ("see the pear", "see the pears", AREAS, "line 5: the sentence has 'pears' and .* 'pear'"),
        ("see the pear", "see the pear the ball", AREAS, "line 5: .* one or two objects"),
    ],
)
def test_ambiguous_row_rejected(tmp_path, old, new, areas, message):
    with pytest.raises(InputError, match=message):
        draft_from_text(tmp_path, ITEMS.replace(old, new), areas)


PAIRS = """scene,sentence,verb
queen; child; yacht; raft,The queen will sail the yacht.,sail
queen; child; yacht; raft,The child will sail the raft.,sail
"""
GENDER = """scene,sentence,verb
Koch; Topf; Pfanne; Sieb,Der Koch holt den Topf.,holt
Magd; Pfanne; Topf; Sieb,Die Magd holt die Pfanne.,holt
Koch; Glas; Topf,Der Koch putzt das Glas.,putzt
"""


def get_final_gaze(world, scene, sentence):
    """Returns the ideal observer's gaze after the last word.

    Args:
      world: Its world.
      scene: The scene's text.
      sentence: The sentence's text.
    """
    listener = comprehension.Listener(None, world, Observer(world))
    return listener.listen(scene, sentence)["words"][-1]["gaze"]


def test_agent_patient_pairs_preserved(tmp_path):
    world = draft_from_text(tmp_path, PAIRS)
    for agent, paired, other in (("queen", "yacht", "raft"), ("child", "raft", "yacht")):
        gaze = get_final_gaze(world, "queen; child; yacht; raft", f"the {agent} will sail")
        assert gaze[paired] > 50 * gaze[other]


def test_article_agreement(tmp_path):
    world = draft_from_text(tmp_path, GENDER)
    at_verb = get_final_gaze(world, "koch; topf; pfanne", "der koch holt")
    assert at_verb["topf"] == at_verb["pfanne"] > 0
    for article, matching, mismatching in (("den", "topf", "pfanne"), ("die", "pfanne", "topf")):
        gaze = get_final_gaze(world, "koch; topf; pfanne", f"der koch holt {article}")
        assert (gaze[matching], gaze[mismatching]) == (0.5, 0)


def test_unknown_gender_flagged(tmp_path, caplog):
    (tmp_path / "trials.csv").write_text(GENDER)
    text = comprehension.draft_world(tmp_path / "trials.csv")
    assert re.search("^sieb = .*# CHECK", text, re.MULTILINE)
    assert "marked CHECK" in caplog.text
    world = parse_world(re.sub(r"(?m)^patients = .*", 'patients = ["thing"]', text))
    assert get_final_gaze(world, "magd; glas; topf", "die magd holt das")["glas"] == 0.5


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("cook; cherry,the cook eats the cherries", "has 'cherries' and the scene 'cherry'"),
        ("cook; plums,the cook eats the plum", "has 'plum' and the scene 'plums'"),
        ("cook; ice-cream,the cook eats the ice cream", "'ice cream' and the scene 'ice-cream'"),
        ("cook; ice-cream,the cook eats the cream", "'cream' and the scene 'ice-cream'"),
        ("cook; ice cream,the cook eats the ice cream", "write 'ice-cream'"),
    ],
)
def test_inconsistent_spelling_rejected(tmp_path, row, message):
    with pytest.raises(InputError, match=f"line 2: .*{message}"):
        draft_from_text(tmp_path, f"scene,sentence,verb\n{row},eats\n")


def test_possible_patient_flagged():
    trials = pd.DataFrame(
        {"scene": ["cat; mouse"], "sentence": "the cat sees mice", "verb": "sees"}
    )
    assert "# CHECK: no patient; if 'mice' is one" in comprehension.draft_world(trials)


@pytest.mark.parametrize("template", ["“{}.”", "{}…", "„{}“", "‘{}’", "«{}»", '"""{}"""'])
def test_punctuation_ignored(tmp_path, template):
    punctuated = re.sub(r"(The .*)\.", lambda match: template.format(match[1]), PAIRS)
    assert draft_from_text(tmp_path, punctuated) == draft_from_text(tmp_path, PAIRS)


def test_draft_file_round_trip(tmp_path, situated, rejected):
    world, trials = draft_from_text(tmp_path, ITEMS, AREAS.split(",")), tmp_path / "trials.csv"
    command = "comprehension", "world", f"--trials={trials}", f"--areas={AREAS}"
    redirected = tmp_path / "redirected.toml"
    redirected.write_text(situated(*command), encoding="utf-16", newline="\r\n")
    assert comprehension.load_world(redirected) == world
    assert situated(*command, f"--out={tmp_path / 'out.toml'}") == ""
    assert comprehension.load_world(tmp_path / "out.toml") == world
    assert "would overwrite an input" in rejected(*command, f"--out={trials}")
