import pandas as pd
import pytest

from situated_jax import InputError, comprehension
from situated_jax.comprehension import GazeConfig

TRIALS = """Trial,Condition,scene,sentence,Target,competitor,durations,note
a,early,cow eats hay; boy eats apple,cow ga eats hay o,hay,apple,,=1+1
b,$late,cow eats hay; boy eats apple,apple o eats boy ga,boy,,100 110 200 300 95,"x, y"
"""


@pytest.fixture
def trials(tmp_path):
    (tmp_path / "trials.csv").write_text(TRIALS)
    return tmp_path / "trials.csv"


def test_export_format(slot_directory, trials, situated, tmp_path):
    flags = f"--workdir={slot_directory}", f"--trials={trials}", f"--out={tmp_path}/out.csv"
    assert "word 5" in situated("comprehension", "gaze", *flags, "--zero_word=-2", "--repeats=2")
    table = pd.read_csv(tmp_path / "out.csv")
    assert list(table)[:4] == ["participant", "trial", "time_ms", "trackloss"]
    assert (set(table["participant"]), set(table["trial"])) == ({0, 1}, {1, 2, 3, 4})
    steps = table.groupby(["participant", "trial"])["time_ms"].diff().dropna()
    assert set(steps) == {50}
    assert set(table["Target"]) == {0, 1}
    assert table["competitor"].isna().equals(table["given_Trial"] == "b")
    assert (table["Target"] == (table["object"] == table["Target_object"])).all()
    assert list(table.loc[table["time_ms"] == 0, "word"][:2]) == ["hay", "boy"]
    assert table.groupby("given_Trial")["time_ms"].min().to_dict() == {"a": -1200, "b": -400}
    assert set(table["note"]) == {"'=1+1", "x, y"}
    assert (tmp_path / "out.png").read_bytes().startswith(b"\x89PNG")


def test_anticipation_and_missing_area(slot_directory, trials):
    gaze = comprehension.simulate_gaze(trials, workdir=slot_directory)
    shares = gaze.shares.groupby(["condition", "word", "area"], observed=True)["share"].mean()
    assert shares["early", 3, "Target"] > 0.4 > 0.1 > shares["early", 3, "competitor"]
    assert set(gaze.curves.loc[gaze.curves["condition"] == "$late", "area"]) == {"Target"}
    assert gaze.fixations.equals(
        comprehension.simulate_gaze(trials, workdir=slot_directory).fixations
    )


def test_human_curves_by_participant(slot_directory, trials, tmp_path):
    people = tmp_path / "people.csv"
    people.write_text(
        "Pilot study\nSubject;Time;FixP;Condition;Lang\n"
        "p1;0;0,5;Early;L1\np1;0;1;Early;L1\np1;0;NA;Early;L1\np2;0;0;Early;L2\n"
    )
    config = GazeConfig(people=people, people_where="lang=l1")
    gaze = comprehension.simulate_gaze(trials, config, workdir=slot_directory)
    assert list(gaze.curves.loc[gaze.curves["source"] == "people", "share"]) == [0.75]
    assert len(gaze.figure.axes) == 2
    remapped = GazeConfig(people=people, people_conditions="early=$late")
    curves = comprehension.simulate_gaze(trials, remapped, workdir=slot_directory).curves
    assert list(curves.loc[curves["source"] == "people", "condition"]) == ["$late"] * 2
    people.write_text("Subject,Time,target\np1,0,25\n")
    with pytest.raises(InputError, match="line 2: target: '25' is not a proportion"):
        comprehension.simulate_gaze(trials, GazeConfig(people=people), workdir=slot_directory)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            ",hay,apple",
            ",hya,apple",
            "line 2: Target: 'hya' is not in the scene; did you mean 'hay'",
        ),
        ("300 95", "300", "line 3: durations: expected 5 numbers"),
        ("cow ga eats", "cow ga etas", "line 2: sentence: 'etas'"),
    ],
)
def test_invalid_trial_rejected(slot_directory, trials, rejected, old, new, message):
    trials.write_text(text := TRIALS.replace(old, new))
    flags = f"--workdir={slot_directory}", f"--trials={trials}", f"--out={trials}.csv"
    assert message in rejected("comprehension", "gaze", *flags)
    assert list(trials.parent.iterdir()) == [trials]
    assert trials.read_text() == text


def test_existing_files_protected(slot_directory, trials, situated, rejected, tmp_path):
    command = "comprehension", "gaze", f"--workdir={slot_directory}", f"--trials={trials}"
    (tmp_path / "cake.png").write_bytes(b"a stimulus")
    (tmp_path / "read_only.csv").touch(0o444)
    (tmp_path / "input.csv").symlink_to(trials)
    (tmp_path / "run.csv").symlink_to(slot_directory / "results.csv")
    for out, message in (
        (tmp_path / "cake.csv", "cake.png: "),
        (tmp_path / "read_only.csv", "is write-protected"),
        (tmp_path / "input.csv", "would overwrite an input"),
        (tmp_path / "run.csv", "belongs to the run directory"),
        (slot_directory / "results.csv", "belongs to the run directory"),
    ):
        assert message in rejected(*command, f"--out={out}")
    assert (tmp_path / "cake.png").read_bytes() == b"a stimulus"
    assert not (tmp_path / "cake.csv").exists()
    assert situated(*command, f"--out={tmp_path}/a.csv") == situated(
        *command, f"--out={tmp_path}/a.csv"
    )


def test_undepicted_held_out_event_rejected(slot_directory):
    listener = comprehension.load(slot_directory)
    corpus = listener.corpus

    def make_trials(events, depicted):
        agent, verb, patient = next(
            x for x in map(str.split, map(listener.world.format_event, events)) if x[2:]
        )
        scene = f"{agent} {verb} {patient}" if depicted else f"{agent}; {patient}"
        return pd.DataFrame([{"scene": scene, "sentence": f"{agent} ga {verb} {patient} o"}])

    with pytest.raises(InputError, match=r"row 1: .*held out of training.*--split=seen"):
        comprehension.simulate_gaze(
            make_trials(corpus.held_out_events, False), workdir=slot_directory
        )
    permissive = GazeConfig(allow_held_out=True)
    held_out = make_trials(corpus.held_out_events, False)
    assert (
        len(comprehension.simulate_gaze(held_out, permissive, workdir=slot_directory).shares) == 20
    )
    for allowed in (
        make_trials(corpus.held_out_events, True),
        make_trials(corpus.train_events, False),
    ):
        assert len(comprehension.simulate_gaze(allowed, workdir=slot_directory).shares) == 20
