"""Run directories and model files of every release, as stored by `make.py`."""

import json
import zipfile
from pathlib import Path

import msgspec
import pandas as pd
import pytest

from situated_jax import InputError, gaze
from situated_jax.runs import checkpoints, program
from situated_jax.runs.run import Run

pytestmark = pytest.mark.slow

ARCHIVES = sorted(Path(__file__).parent.glob("*.zip"))
NEED_SPACY = ("structured", "roles")


def list_cases(index_name):
    """Returns a test case for each entry of the JSON file `index_name` in each archive."""
    return [
        pytest.param(path, name, commands, id=f"{path.stem}-{name}")
        for path in ARCHIVES
        if (index := zipfile.Path(path, index_name)).exists()
        for name, commands in json.loads(index.read_text()).items()
    ]


CASES = list_cases("commands.json")
# A run of one epoch is finished at its first checkpoint. 0.4.0-stopped.zip has a longer one.
STOPPED_CASES = [
    case for case in CASES if "--epochs=1" not in case.values[2].get("resume", ["--epochs=1"])
]


def upgrade_command(archive, name, arguments):
    """Applies the changelog's upgrade step for VIEW runs that used a previous default."""
    return [*arguments, *["--learning_rate=0.002"] * (name == "view" and archive.stem < "0.4.0")]


def assert_contains(actual, expected):
    """Asserts that `actual` equals `expected`, apart from fields that a later release adds."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_contains(actual[key], value)
    elif isinstance(expected, list):
        for actual_element, expected_element in zip(actual, expected, strict=True):
            assert_contains(actual_element, expected_element)
    else:
        assert actual == pytest.approx(expected, abs=2e-3)


@pytest.fixture
def unpack(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda path: zipfile.ZipFile(path).extractall(tmp_path)


@pytest.mark.parametrize(("path", "name", "commands"), CASES)
def test_stored_run_reproduces_outputs(request, unpack, situated, path, name, commands):
    if name in NEED_SPACY:
        request.getfixturevalue("english")
    unpack(path)
    if "use" in commands:
        assert_contains(json.loads(situated(*commands["use"])), commands["answer"])
    results = pd.read_csv(f"{name}/results.csv")
    assert "ours, n=1" in situated(*upgrade_command(path, name, commands["train"]))
    pd.testing.assert_frame_equal(pd.read_csv(f"{name}/results.csv"), results)
    assert "done" in situated("status", name)


def test_first_release_resumes_with_new_model(unpack, situated):
    """Without its record, the run is scored again from its checkpoint and newly drawn scenes."""
    path, name, commands = CASES[0].values
    unpack(path)
    before = pd.read_csv(f"{name}/results.csv")
    Path(name, "records/asrn_plus/seed-0.json").unlink()
    situated(*commands["train"], "--model=asrn_plus,ideal")
    after = pd.read_csv(f"{name}/results.csv")
    assert set(after["model"]) == {"asrn_plus", "ideal"}
    after = after.merge(before.drop(columns="value"))
    pd.testing.assert_frame_equal(after, before, atol=1e-5)


@pytest.mark.parametrize(("path", "name", "commands"), STOPPED_CASES)
def test_resumed_run_equals_uninterrupted_run(
    request, unpack, situated, caplog, monkeypatch, path, name, commands
):
    if name in NEED_SPACY:
        request.getfixturevalue("english")
    unpack(path)
    epochs_trained = []
    train_epoch = program.Program.__call__

    def record_epoch(self, runs, epoch):
        epochs_trained.append(epoch)
        return train_epoch(self, runs, epoch)

    monkeypatch.setattr(program.Program, "__call__", record_epoch)
    situated(*commands["resume"])
    assert epochs_trained[0] == 2
    assert not [record for record in caplog.records if "NaN" in record.getMessage()]
    assert json.loads(Path(f"{name}-stopped/config.json").read_text())["format"] == 3
    resumed, uninterrupted = (
        pd.read_csv(f"{directory}/curves.csv") for directory in (f"{name}-stopped", name)
    )
    resumed = resumed[resumed["metric"].isin(uninterrupted["metric"])].reset_index(drop=True)
    early = uninterrupted["epoch"] <= 3  # later, the rounding of another JAX adds up
    pd.testing.assert_frame_equal(resumed[early], uninterrupted[early], atol=2e-3)
    assert len(resumed) == len(uninterrupted)


@pytest.mark.parametrize(("path", "file_type", "commands"), list_cases("files.json"))
def test_stored_model_file_reproduces_output(unpack, situated, path, file_type, commands):
    unpack(path)
    moved_encoder = ["--encoder=bert"] * (file_type == "labeller")
    assert_contains(json.loads(situated(*commands["use"], *moved_encoder)), commands["answer"])


@pytest.mark.parametrize("version", ["0.4.0", "0.5.0"])
def test_stored_linking_file_keeps_parameters(unpack, version):
    unpack(Path(__file__).with_name(f"{version}.zip"))
    stored = json.loads(Path("linking.json").read_text())
    stored = {key: value for key, value in stored.items() if key not in ("format", "checksum")}
    assert_contains(json.loads(msgspec.json.encode(gaze.load_linking("linking.json"))), stored)


@pytest.mark.parametrize("gammas", [[0.3], [0.1, 0.3]])
def test_unused_stored_gamma_is_ignored(unpack, situated, monkeypatch, gammas):
    """Format 1 stored it for every gate. The stored run stands in for those of srn."""
    path, name, commands = CASES[0].values
    unpack(path)
    config = json.loads(Path(name, "config.json").read_text())
    stored = config["conditions"]["asrn_plus"]
    for condition, gamma in zip(("srn", "srn-3"), gammas, strict=False):
        settings = stored["settings"] | {"model": "srn", "gamma": gamma}
        config["conditions"][condition] = stored | {"settings": settings}
        for subdirectory in ("records", "checkpoints"):
            Path(name, subdirectory, "asrn_plus").copy(Path(name, subdirectory, condition))
    Path(name, "config.json").write_text(json.dumps(config))
    monkeypatch.delattr(program.Program, "__call__")  # nothing may be trained
    situated(*commands["train"], "--model=srn,asrn_plus")
    results = pd.read_csv(f"{name}/results.csv")
    assert ("gamma" in results) == (len(gammas) > 1)
    assert (results["metric"] == "EV").sum() == 1 + len(gammas)


def test_only_checksum_marks_checkpoint_damaged(unpack):
    unpack(Path(__file__).with_name("0.3.0.zip"))
    directory = Path("gated-stopped/checkpoints/asrn_plus/seed-0")
    arguments = directory.parents[1], [Run("asrn_plus", 0)], {}, {}
    metadata = directory / "1/_CHECKPOINT_METADATA"
    content = json.loads(metadata.read_text())
    metadata.write_text("{")
    with pytest.raises(InputError, match=r"cannot be read .* left as it is"):
        checkpoints.restore_progress(*arguments)
    content["custom_metadata"]["checksum"] += 1
    metadata.write_text(json.dumps(content))
    assert not checkpoints.restore_progress(*arguments)
    assert [path.name for path in directory.iterdir()] == ["1.damaged"]
