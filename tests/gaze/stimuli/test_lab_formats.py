"""Fictional, model-written trial tables in the styles of experiment software and of labs."""

from pathlib import Path
from typing import NamedTuple

import pytest

from situated_jax.gaze.stimuli.config import SheetConfig
from situated_jax.gaze.stimuli.trial_table import read_stimuli
from situated_jax.gaze.stimuli.words import parse_object_name

DIRECTORY = Path(__file__).with_name("lab_formats")


class Case(NamedTuple):
    """The flags, the first critical trial, and the design of all critical trials."""

    flags: dict[str, str]
    sentence: str
    objects: str  # the target first, if the table marks one
    last_onset_ms: float | None  # None if it is assumed
    design: str  # item/condition/list


CASES = {
    "experiment_builder": Case(
        {},
        "Now find the candle",
        "candle; candy; shoe",
        840,
        "1/cohort/ 1/control/ 2/cohort/ 2/control/",
    ),
    "gorilla": Case(
        {"template": "Click on the {targetword}"},
        "Click on the beaker",
        "beaker; beetle; dog; coat",
        None,
        "2/TCUU/ 3/TRUU/ 4/TCUU/ 5/TRUU/",
    ),
    "psychopy": Case(
        {"columns": "sentence=Text,condition=VerbType,item=Set"},
        "The baker will slice the bread",
        "bread; radio; chair",
        None,
        "1/selective/ 1/general/ 2/selective/ 2/general/",
    ),
    "eprime": Case(
        {"template": "{Carrier} {Target}", "columns": "condition=Relatedness"},
        "Point to the piano",
        "piano; trumpet; goat; hammer",
        None,
        "2/high/ 3/low/ 4/high/",
    ),
    "pcibex": Case(
        {},
        "Find the boy who has kites",
        "boy kites; boy drums",
        None,
        "1/affirmative/A 1/negative/B 2/affirmative/B 2/negative/A",
    ),
    "file_per_list": Case(
        {},
        "Where is the red cup",
        "red cup; red hat",
        1250,
        "1/same/1 2/different/1 2/same/2 1/different/2",
    ),
    "coded_images_and_textgrids": Case(
        {"names": "names.csv", "textgrids": "grids", "columns": "condition=Predictability"},
        "She lit the candle",
        "candle; mouse; tin opener",
        600,
        "1/high/ 1/low/",
    ),
    "word_per_column": Case(
        {"template": "The {Subject} will {Verb} the {Noun}."},
        "The farmer will milk the cow.",
        "cow; farmer; gate",
        1300,
        "1/constraining/ 1/baseline/",
    ),
    "photographs": Case(
        {"screen": "1024x768", "columns": "sentence=description"},
        "the left bowl",
        "bowl 1; bowl 2; spoon",
        520,
        "1/all/ 2/all/",
    ),
    "german_two_factors": Case(
        {
            "language": "de",
            "columns": "item=Nr,condition=Genus+Tempo,sentence=Satz,"
            "target=Ziel,distractor=Ablenker",
        },
        "Wo ist die gelbe Lampe?",
        "lampe; tasse",
        None,
        "1/gleich_schnell/ 1/gleich_langsam/ 1/anders_schnell/ 1/anders_langsam/",
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_unedited_table_is_read_correctly(name, monkeypatch):
    case = CASES[name]
    monkeypatch.chdir(DIRECTORY / name)
    (source,) = Path().glob("trials*")
    stimuli = read_stimuli(source, SheetConfig(**case.flags)).drop_fillers()
    words, objects = stimuli.trials[0]
    names = [" ".join(sum(parse_object_name(name), ())) for name in objects]
    expected_names = case.objects.split("; ")
    assert (" ".join(words), sorted(names)) == (case.sentence, sorted(expected_names))
    assert names[stimuli.areas[stimuli.target][0].argmax()] == expected_names[0]
    last_word = (0, len(words) - 1)
    onset = None if stimuli.is_time_assumed[last_word] else stimuli.edges[last_word]
    assert onset == pytest.approx(case.last_onset_ms)
    design = stimuli.design[["item", "condition", "list"]].agg("/".join, axis=1)
    assert " ".join(design) == case.design
