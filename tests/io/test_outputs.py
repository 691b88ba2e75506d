import hashlib
import itertools
import json
import os
import subprocess
import sys

import pandas as pd
import pytest

from situated_jax import InputError
from situated_jax.io import html_output
from situated_jax.io.atomic import write_bytes_atomically
from situated_jax.io.manifest import MANIFEST_NAME
from situated_jax.io.output_directory import OutputDirectory
from situated_jax.io.outputs import open_output, validate_output_path, write_output


@pytest.fixture
def home(tmp_path, monkeypatch):
    """The home and working directory, with inputs, a run directory, and links across both."""
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    for name in ("in.html", "corpus/a.xml", "far/b.xml", "far/curves.csv", "old", "locked"):
        write_output(name, "original")
    for name in ("run/config.json", "run/records/a", "notes.txt"):
        write_bytes_atomically(name, b"original")
    (tmp_path / "locked").chmod(0o444)
    (tmp_path / "hard").hardlink_to("in.html")
    links = {
        "soft": "in.html",
        "to_config": "run/config.json",
        "to_run": "run",
        "corpus/b.xml": "../far/b.xml",
        "run/curves.csv": "../far/curves.csv",
    }
    for name, target in links.items():
        (tmp_path / name).symlink_to(target)
    return tmp_path


def read_files(directory):
    paths = (path for path in directory.rglob("*") if path.is_file() and path.name != MANIFEST_NAME)
    return {str(path.relative_to(directory)): path.read_text() for path in paths}


@pytest.mark.parametrize(
    ("output", "message"),
    [
        *((name, "overwrite an input") for name in ("~/in.html", "soft", "hard", "corpus/a.xml")),
        *((name, "overwrite an input") for name in ("corpus/b.xml", "far/b.xml")),
        *((name, "run directory") for name in ("run/config.json", "run/Results.CSV", "to_config")),
        *((name, "run directory") for name in ("to_run/records/new", "run/curves.csv")),
        ("locked", "write-protected"),
        ("corpus", "not a regular file"),
        ("old/new", "not a writable directory"),
        (MANIFEST_NAME, "reserved"),
        (3, "expected a path"),
    ],
)
def test_unsafe_output_is_rejected(home, output, message):
    inputs = [None, pd.DataFrame(), "missing", "~/in.html", home / "corpus"]
    with pytest.raises(InputError, match=message):
        validate_output_path(output, inputs)
    with pytest.raises(InputError, match=message):
        write_output(output, "new", inputs)


@pytest.mark.parametrize("output", ["old", "new/deep/file", "run/vectors.txt", "corpus/new.xml"])
def test_safe_output_is_written(home, output):
    assert validate_output_path(f"~/{output}", ["in.html", "corpus"]) == home / output
    write_output(output, "new", ["in.html", "corpus"])
    assert (home / output).read_text() == "new"


def test_output_inside_input_directory_is_replaceable(home):
    for content in ("first", "second"):
        write_output("corpus/labels.csv", content, inputs=["corpus"])
    assert (home / "corpus/labels.csv").read_text() == "second"
    with pytest.raises(InputError, match="overwrite an input"):
        write_output("corpus/labels.csv", "third", inputs=["corpus/labels.csv"])


def test_unrecorded_file_is_preserved(home):
    with pytest.raises(InputError, match=r"notes\.txt: exists, and is not a recorded output"):
        write_output("notes.txt", "new")
    with pytest.raises(InputError, match="is not a recorded output"):
        validate_output_path("notes.txt")
    assert (home / "notes.txt").read_text() == "original"


def test_empty_or_identical_file_is_replaceable(home):
    (home / "empty").touch()
    for name in ("empty", "notes.txt"):
        write_output(name, "original")
        write_output(name, "new")
        assert (home / name).read_text() == "new"


def test_edit_during_write_is_preserved(home):
    def write_with_concurrent_edit():
        with open_output("old") as temporary_path:
            temporary_path.write_text("new")
            (home / "old").write_text("corrected")

    with pytest.raises(InputError, match="old: was edited"):
        write_with_concurrent_edit()
    with pytest.raises(InputError, match="old: was edited"):
        validate_output_path("old")
    assert (home / "old").read_text() == "corrected"


def test_failed_write_leaves_no_trace(tmp_path):
    with pytest.raises(ZeroDivisionError), open_output(tmp_path / "a/b/c") as temporary_path:
        temporary_path.write_text(f"{1 / 0}")
    assert not list(tmp_path.iterdir())


def test_write_breaks_hard_link_and_keeps_mode(home):
    (home / "backup").hardlink_to("old")
    (home / "old").chmod(0o600)
    write_output("~/old", b"new")
    assert (home / "backup").read_text() == "original"
    assert ((home / "old").read_text(), (home / "old").stat().st_mode & 0o777) == ("new", 0o600)


def test_truncated_manifest_line_is_ignored(home):
    with (home / MANIFEST_NAME).open("ab") as file:
        file.write(b'\n{"format":2,"checks\xff')
    for content in ("second", "third"):
        write_output("old", content)
    assert (home / "old").read_text() == "third"


@pytest.mark.parametrize("name", ["in.html", "run/report.html", "old"])
def test_html_output_is_protected(home, name):
    with pytest.raises(InputError, match=name):
        html_output.write_html(name, "any", inputs=["soft"])


def write_report(path, command, content, names=("report.html",)):
    directory = OutputDirectory(path, names, command=command)
    for name in names:
        directory.write(name, content.encode())


def test_commands_share_directory(tmp_path):
    for version, command in itertools.product("12", ["gaze predict", "gaze power"]):
        write_report(tmp_path, command, f"{command} {version}")
    expected = {"report.html": "gaze predict 2", "power_report.html": "gaze power 2"}
    assert read_files(tmp_path) == expected
    with pytest.raises(InputError, match="output of another command"):
        write_output(tmp_path / "report.html", "new")


def test_format_1_manifest_is_read(tmp_path):
    names = ["report.html", "items.csv", "looks.csv"]
    for name in names:
        (tmp_path / name).write_text("old")
    checksums = dict.fromkeys(names, hashlib.sha256(b"old").hexdigest())
    (tmp_path / MANIFEST_NAME).write_text(json.dumps({"format": 1, "checksums": checksums}))
    write_report(tmp_path, "gaze power", "power")
    write_report(tmp_path, "gaze predict", "new", names)
    assert read_files(tmp_path) == dict.fromkeys(names, "new") | {"power_report.html": "power"}


def test_staged_files_commit_together(tmp_path):
    def export(content):
        with OutputDirectory(tmp_path, ()).stage() as staging_directory:
            for name in ("a.txt", "b.txt"):
                (staging_directory / name).write_text(content)

    export("first")
    (tmp_path / "b.txt").write_text("corrected")
    with pytest.raises(InputError, match=r"b\.txt: was edited"):
        export("second")
    assert read_files(tmp_path) == {"a.txt": "first", "b.txt": "corrected"}


# Forks a writer for each file system operation, and kills it just before that operation.
KILL_SCRIPT = """
import itertools, os, signal, sys
from pathlib import Path
import psutil
from situated_jax.io.output_directory import OutputDirectory
from situated_jax.io.outputs import write_output

def write_all(root, content):
    write_output(root / "single/a.txt", content)
    OutputDirectory(root / "named", ["a.txt"]).write("a.txt", content.encode())
    with OutputDirectory(root / "staged", ()).stage() as staging_directory:
        for name in ("a.txt", "b.txt"):
            (staging_directory / name).write_text(content)

for has_previous in (False, True):
    for kill_step in itertools.count():
        root = Path(sys.argv[1], f"{has_previous}{kill_step}")
        if has_previous:
            write_all(root, "first")
        if not (process_id := os.fork()):
            steps = itertools.count()
            def kill_at_step(event, _):
                is_write = event == "open" or event.startswith(("os.", "shutil."))
                if is_write and event != "os.kill" and next(steps) == kill_step:
                    os.kill(os.getpid(), signal.SIGKILL)
            sys.addaudithook(kill_at_step)
            write_all(root, "second")
            os._exit(0)
        status = os.waitpid(process_id, 0)[1]
        assert {path.read_text() for path in root.glob("*/[ab].txt")} <= {"first", "second"}
        write_all(root, "third")
        if not status:
            break
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_rerun_succeeds_after_kill_at_every_step(tmp_path):
    subprocess.run([sys.executable, "-c", KILL_SCRIPT, tmp_path], check=True)
    names = ["single/a.txt", "named/a.txt", "staged/a.txt", "staged/b.txt"]
    roots = list(tmp_path.iterdir())
    assert len(roots) > 40
    for root in roots:
        assert read_files(root) == dict.fromkeys(names, "third")
