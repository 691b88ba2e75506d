import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from situated_jax import InputError
from situated_jax.cli import command, main, settings_flags, streams
from situated_jax.comprehension import MODELS, Config

EXPERIMENTS = Path(__file__).parents[2] / "experiments"


def make_python_command(code, *arguments):
    return [sys.executable, "-c", code, *map(str, arguments)]


def test_help_and_flag_errors_do_not_import_jax():
    code = """
import sys
sys.modules["jax"] = None
from situated_jax.cli import main
for name in main.COMMANDS:
    assert [main.run([*name.split(), flag]) for flag in ("--help", "--mistyped")] == [0, 2]
"""
    result = subprocess.run(make_python_command(code), capture_output=True, text=True, check=True)
    assert all(f"usage: situated {name} " in result.stdout for name in main.COMMANDS)
    messages = [line.partition(";")[0] for line in result.stderr.splitlines()]
    assert messages == ["situated: unknown flag --mistyped"] * len(main.COMMANDS)


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--hiden=3", "unknown flag --hiden; did you mean '--hidden'"),
        ("--model=srn,lstm", "--model=lstm: choose from srn"),
        ("--hidden=1.5", "--hidden=1.5: expected an integer"),
        ("--scene_rate=50", "--scene_rate=50: must be from 0 to 1"),
        ("--scene_rate=nan", "must be from 0 to 1"),
        ("--scenes=99999999999", "must be from 10 to 1,000,000"),
        ("--seeds=0", "--seeds=0: must be from 1"),
        ("--reset=maybe", "expected true or false"),
        ("--world=nowhere.toml", "nowhere.toml: No such file"),
        ("--world=", "--world=: the value is empty"),
        ("--flagfile=nowhere.flags", "nowhere.flags"),
        ("srn", "unexpected argument 'srn'"),
    ],
)
def test_invalid_flag_writes_nothing(rejected, tmp_path, flag, message):
    assert message in rejected("comprehension", "train", f"--workdir={tmp_path / 'run'}", flag)
    assert not list(tmp_path.iterdir())


def test_undersized_world_writes_nothing(rejected, tmp_path):
    world = tmp_path / "small.toml"
    world.write_text('[objects]\nboy = ["a"]\n[actions.sits]\nfeatures = ["b"]\nagents = ["boy"]')
    line = rejected("comprehension", "train", f"--workdir={tmp_path / 'run'}", f"--world={world}")
    assert "small.toml: allows 1 event(s)" in line
    assert list(tmp_path.iterdir()) == [world]


def test_unknown_command_suggestion(rejected):
    assert "did you mean 'comprehension train'" in rejected("comprehension", "trian")


def parse_train_flags(*arguments):
    values, _ = command.parse_arguments(main.COMMANDS["comprehension train"], arguments)
    return settings_flags.parse_train_arguments(values, Config)


def test_default_flags_match_paper():
    config, arguments = parse_train_flags()
    assert (config, arguments["seeds"], arguments["sweep"]) == (
        Config(),
        5,
        {"model": list(MODELS)},
    )


def test_boolean_flag_forms():
    assert parse_train_flags("--reset")[0].reset
    assert not parse_train_flags("--reset", "--noreset")[0].reset
    assert parse_train_flags("--reset=true,false")[1]["sweep"]["reset"] == ["true", "false"]


@pytest.mark.parametrize("path", sorted(EXPERIMENTS.rglob("*.flags")), ids=lambda path: path.stem)
def test_experiment_flagfile_parses(path):
    (line,) = (line for line in path.read_text().splitlines() if line.startswith("# situated "))
    _, program, package, verb, flag = line.split()
    assert (program, flag) == ("situated", f"--flagfile={path.relative_to(EXPERIMENTS.parent)}")
    values, _ = command.parse_arguments(main.COMMANDS[f"{package} {verb}"], [f"--flagfile={path}"])
    assert values["workdir"].present


def test_report_compares_directories(situated, farm, tmp_path):
    train = "comprehension", "train", "--scenes=40", "--seeds=1"
    workdirs = tmp_path / "paper", tmp_path / "farm"
    situated(*train, "--model=asrn_bck", "--hidden=4", "--epochs=1", f"--workdir={workdirs[0]}")
    situated(*train, "--model=ideal", f"--world={farm}", f"--workdir={workdirs[1]}")
    tables = situated("report", *workdirs, f"--out={tmp_path / 'both.html'}")
    assert all(text in tables for text in ("farm.toml", "asrn_bck", "paper"))
    assert "farm.toml" in (tmp_path / "both.html").read_text(encoding="utf-8")


@pytest.mark.slow
def test_resume_after_sigkill(situated, farm, tmp_path):
    train = ["comprehension", "train", f"--world={farm}", "--model=asrn", "--scenes=40"]
    train += ["--hidden=4", "--epochs=100", "--seeds=1", "--scene_rate=0.5"]
    code = "from situated_jax.runs import loop; loop.get_checkpoint_interval = lambda _: 0\n"
    killed, uninterrupted = tmp_path / "killed", tmp_path / "whole"
    with subprocess.Popen(
        make_python_command(code + "import situated_jax.__main__", *train, f"--workdir={killed}")
    ) as process:
        while process.poll() is None and not list(killed.glob("checkpoints/*/*/[3-9].state.*")):
            time.sleep(0.01)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    assert not (killed / "results.csv").exists()
    for workdir in (killed, uninterrupted):
        situated(*train, f"--workdir={workdir}")
    for name in ("results.csv", "curves.csv"):
        assert (killed / name).read_text() == (uninterrupted / name).read_text()


def test_missing_extra_hint(rejected, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "submitit", None)
    line = rejected("comprehension", "train", "--launcher=local", f"--workdir={tmp_path}")
    assert f"needs submitit; run: {sys.executable} -m pip install 'situated_jax[cluster]'" in line


def test_missing_gensim_hint(rejected, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "gensim.models", None)
    line = rejected("view", "skipgram", f"--coco={tmp_path}", f"--out={tmp_path / 'a.txt'}")
    assert line.endswith(" -m situated_jax.view.install_gensim\n")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_nested_flagfile_encodings(tmp_path, encoding):
    outer, inner = tmp_path / "outer.flags", tmp_path / "inner.flags"
    inner.write_text("--hidden=3\r\n\r\n// é\r\n--window=2", encoding=encoding)
    outer.write_text(f"# a\n--flagfile={inner}\n --hidden=4 \n")
    config, _ = parse_train_flags("--window=1", "--flagfile", str(outer))
    assert (config.hidden, config.window) == (4, 2)
    inner.write_text(f"--flagfile={outer}")
    with pytest.raises(InputError, match="includes itself"):
        parse_train_flags(f"--flagfile={outer}")


def test_json_lines_equal_json_dumps(capsys):
    items = [{"é": ['a\u2028😀"\n', 0.25, None]}, {}]
    items.append({"file": b"caf\xe9.txt".decode(errors="surrogateescape")})
    streams.print_json_lines(items)
    assert capsys.readouterr().out == "".join(json.dumps(item) + "\n" for item in items)


@pytest.mark.parametrize(
    ("moment", "status"),
    [
        ("atexit.register(interrupt)", -signal.SIGINT),
        ("main._dispatch = lambda _: weakref.finalize(set(), interrupt) and wait()", 130),
        ("main._dispatch = lambda _: mask_interrupt()", 130),
    ],
    ids=["while exiting", "in a finaliser", "in a library that raises another error"],
)
def test_sigint_exit_status(moment, status):
    code = f"""
import atexit, signal, time, weakref
from situated_jax.cli import main
signal.signal(signal.SIGINT, signal.default_int_handler)
interrupt = lambda: signal.raise_signal(signal.SIGINT)
wait = lambda: [time.sleep(0.01) for _ in range(3000)]
def mask_interrupt():
    try:
        interrupt()
    except KeyboardInterrupt:
        raise ImportError("initialization failed") from None
{moment}
main.main()
"""
    result = subprocess.run(make_python_command(code, "--version"), capture_output=True, text=True)
    assert result.returncode == status
    assert "Traceback" not in result.stderr


def test_output_does_not_replace_flagfile(rejected, tmp_path):
    (path := tmp_path / "vectors.txt").write_text("--epochs=1")
    line = rejected("view", "skipgram", f"--flagfile={path}", f"--out={path}")
    assert "would overwrite an input" in line
