import json

import pytest

from situated_jax import InputError, comprehension
from situated_jax.comprehension import inference

SCENE = "boy chases dog; girl looks-at boy; house; sparrow"


@pytest.fixture(scope="module")
def listener(trained):
    return comprehension.load(trained, model="asrn_bck")


def test_listen_predicts_event_and_gaze(listener):
    words = listener.listen(SCENE, "boy chases dog")["words"]
    assert [step["word"] for step in words] == ["boy", "chases", "dog"]
    assert words[-1]["event"] == {"agent": "boy", "action": "chases", "patient": "dog"}
    assert list(words[-1]["gaze"]) == ["boy", "dog", "girl", "house", "sparrow"]
    assert [sum(step["gaze"].values()) for step in words] == pytest.approx([1] * 3, abs=1e-5)
    gaze = words[-1]["gaze"]
    assert (
        min(gaze["boy"], gaze["dog"]) > gaze["girl"] > gaze["house"]
    )  # The codes of boy and girl overlap.


def test_input_is_normalized(listener):
    actual = listener.listen(
        " Boy  chases dog;GIRL looks-at boy, house; sparrow; house;", "Boy chases dog."
    )
    assert actual == listener.listen(SCENE, "boy chases dog")


def test_empty_scene_has_no_gaze(listener):
    assert [step["gaze"] for step in listener.listen("", "woman walks")["words"]] == [{}, {}]


def test_trials_are_independent(listener, tmp_path, monkeypatch):
    monkeypatch.setattr(inference, "BATCH_SIZES", (1, 2))
    trials = [(SCENE, "boy chases dog"), ("house", "woman walks"), ("cat sits; milk", "cat")]
    path = tmp_path / "trials.csv"
    path.write_text("Item,scene,sentence\n" + "".join(f"007,{a},{b}\n" for a, b in trials))
    for row, trial in zip(listener.listen_to_file(path), trials, strict=True):
        assert (row["Item"], row["scene"], row["sentence"]) == ("007", *trial)
        for batched, single in zip(row["words"], listener.listen(*trial)["words"], strict=True):
            assert batched["event"] == single["event"]
            assert batched["gaze"] == pytest.approx(single["gaze"], abs=1e-3)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("house,boy chases dgo", "line 3: sentence: 'dgo' is not a word.*did you mean 'dog'"),
        ("boy dog,boy walks", "line 3: scene: 'boy dog' is not"),
        ("house,", "line 3: sentence: has 0 words"),
    ],
)
def test_invalid_row_rejected_before_output(listener, tmp_path, row, message):
    (tmp_path / "trials.csv").write_text(f"scene,sentence\nhouse,boy walks\n{row}\n")
    with pytest.raises(InputError, match=f"trials.csv: {message}"):
        listener.listen_to_file(tmp_path / "trials.csv")


def test_command_matches_library(trained, listener, situated, rejected):
    listen = [
        "comprehension",
        "listen",
        f"--workdir={trained}",
        f"--scene={SCENE}",
        "--sentence=boy",
    ]
    expected = listener.listen(SCENE, "boy")
    assert json.loads(situated(*listen, "--model=asrn_bck", "--json")) == expected
    assert json.loads(situated(*listen, "--model=asrn_bck", "--json", "--seed=1")) != expected
    assert "understood as" in situated(*listen, "--model=srn")
    assert "choose a --model from srn, asrn_bck" in rejected(*listen)
    assert "no run has --model=asrn;" in rejected(*listen, "--model=asrn")
    assert "--seed=9 has not been trained" in rejected(*listen, "--model=srn", "--seed=9")


@pytest.mark.parametrize(
    "call",
    [
        lambda listener: listener.listen(None, "boy walks"),
        lambda listener: listener.listen(["boy", "dog"], "boy walks"),
        lambda listener: listener.listen("boy", 7),
        lambda listener: listener.listen_to_file(None),
        lambda listener: comprehension.load_world(3),
        lambda listener: comprehension.summarise_world(listener.world),
        lambda listener: comprehension.draft_world(None),
        lambda listener: comprehension.draft_world("trials.csv", areas=3),
    ],
)
def test_invalid_argument_raises_input_error(listener, call):
    with pytest.raises(InputError, match="expected"):
        call(listener)
