"""`--sbatch`, as far as the script that submitit writes."""

import pytest
import submitit

from situated_jax import InputError
from situated_jax.runs import sbatch


@pytest.fixture(autouse=True)
def slurm_affinity(monkeypatch):
    monkeypatch.setattr(submitit.SlurmExecutor, "affinity", lambda _: 2)


def render_script_options(text, directory):
    """Returns the options of an array of six jobs."""
    executor = submitit.SlurmExecutor(directory)
    executor.update_parameters(**sbatch.parse_executor_parameters(text))
    executor.parameters["map_count"] = 6  # as submitting does
    lines = executor._make_submission_file_text("true", uid="").splitlines()
    return [line.removeprefix("#SBATCH ") for line in lines if line.startswith("#SBATCH")]


@pytest.mark.parametrize(
    "text",
    [
        "-p gpu --gres=gpu:1 -c 8 --exclusive",
        "-pgpu --exclusive --gres gpu:1 -c8",
        "partition=gpu exclusive gres=gpu:1 cpus_per_task=8",
        '"--partition gpu --cpus-per-task=8 --exclusive gres=gpu:1"',
    ],
)
def test_sbatch_spellings_are_equivalent(text, tmp_path):
    added = set(render_script_options(text, tmp_path)) - set(render_script_options("", tmp_path))
    assert added == {"--partition=gpu", "--gres=gpu:1", "--cpus-per-task=8", "--exclusive"}


@pytest.mark.parametrize("text", ["array=%2", "-a 0-99%2"])
def test_array_limits_parallel_jobs(text, tmp_path):
    assert [option for option in render_script_options(text, tmp_path) if "--array" in option] == [
        "--array=0-5%2"
    ]


def test_cpus_per_gpu_replaces_default(tmp_path):
    options = render_script_options("-G 1 --cpus-per-gpu=4", tmp_path)
    assert [option for option in options if "--cpus" in option] == ["--cpus-per-gpu=4"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("comment='a\ntouch b'", "expected options"),
        ("comment='a", "expected options"),
        ("-Z 3", "not '-Z'"),
        ("-p --exclusive", "partition needs a value"),
        ("-t 5", "--minutes"),
        ("array=0-3", "the sweep sets the array's size"),
        ("-N 2", "nodes must be 1"),
    ],
)
def test_unsupported_option_is_rejected(text, message):
    with pytest.raises(InputError, match=message):
        sbatch.parse_executor_parameters(text)
