import runpy
import sys
from pathlib import Path

import pytest

from references import recordings, sheets

SCRIPTS = Path(__file__).parents[3] / "experiments/gaze"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("script", "arguments", "expected"),
    [
        ("calibration.py", ["--simulations=3"], "2 × 2 mixed"),
        ("known_effects.py", ["."], "target: restrictive minus neutral"),
        ("pilots.py", [".", "--pilots=1", "--fits=0", "--simulations=20"], "error of one pilot"),
    ],
)
def test_script_runs(script, arguments, expected, tmp_path, monkeypatch, capsys):
    (directory := tmp_path / "verb_anticipation_50").mkdir()
    sheets.make_verb_trials().to_csv(directory / "trials.csv", index=False)
    recordings.make_recordings(24).to_csv(directory / "looks.csv", index=False)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [script, *arguments])
    runpy.run_path(str(SCRIPTS / script), run_name="__main__")
    assert expected in capsys.readouterr().out
