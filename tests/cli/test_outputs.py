"""`train` and `report` replace no input and no file of a run directory, even through a link."""

import shutil
from pathlib import Path

import pytest

from situated_jax.cli import main

from references.walk import read_snapshot
from references.worlds import FARM

# The world's name ends in .html, so that only the rule for outputs can protect it.
TRAIN = ["comprehension", "train", "--world=world.html", "--model=ideal", "--seeds=1"]
TRAIN += ["--scenes=20", "--workdir=run"]


@pytest.fixture(scope="module")
def original_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("outputs")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(directory)
        Path("world.html").write_text(FARM)
        assert main.run(TRAIN) == 0
        shutil.copytree("run", "other")
    return directory


@pytest.fixture
def run_rejected(original_directory, tmp_path, monkeypatch, rejected):
    """In a copy of the files, runs a command that must fail and change none of them."""
    shutil.copytree(original_directory, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        before = read_snapshot(tmp_path)
        message = rejected(*arguments)
        assert read_snapshot(tmp_path) == before
        return message

    return run


@pytest.mark.parametrize("by_link", [False, True])
@pytest.mark.parametrize(
    "target", ["world.html", "run/config.json", "run/records/a.html", "other/report.html"]
)
def test_report_out(run_rejected, target, by_link):
    Path("link.html").symlink_to(target)
    message = run_rejected("report", "run", f"--out={'link.html' if by_link else target}")
    reasons = {"world.html": "an input", "run/config.json": "run directory" if by_link else ".html"}
    assert reasons.get(target, "belongs to the run directory") in message


@pytest.mark.parametrize("target", ["world.html", "other/config.json"])
@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("results.csv", TRAIN),
        ("report.html", TRAIN),
        ("report.html", ["report", "run"]),
        ("figures/a.png", ["report", "run"]),
        ("comparison.html", ["report", "run", "other"]),
    ],
)
def test_link_inside_run_directory(run_rejected, name, command, target):
    link = Path("run", name)
    link.parent.mkdir(exist_ok=True)
    link.unlink(missing_ok=True)
    link.symlink_to(Path(target).absolute())
    assert f"{link}: is a link" in run_rejected(*command)


def test_write_protected_files(run_rejected):
    shutil.copy("run/report.html", "kept.html")
    for name in ("kept.html", "run/results.csv"):
        Path(name).chmod(0o444)
    assert "write-protected" in run_rejected("report", "run", "--out=kept.html")
    assert "write-protected" in run_rejected(*TRAIN)


def test_invalid_workdir(run_rejected):
    assert "--workdir needs a directory" in run_rejected(*TRAIN, "--workdir=world.html")
    assert "belongs to the run directory" in run_rejected(*TRAIN, "--workdir=other/records/ideal")


def test_report_replaces_previous_report(run_rejected, situated, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    for out in ("run/report.html", "~/mine.html", "~/mine.html"):
        situated("report", "~/run", f"--out={out}")
    assert "--out=~/mine.html" in Path("mine.html").read_text()
    assert "--out=run/report.html" in Path("run/report.html").read_text()
    Path("mine.html").write_text("edited")
    assert "mine.html: was edited" in run_rejected("report", "run", "--out=mine.html")
