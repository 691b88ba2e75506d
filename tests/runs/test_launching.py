"""One sweep on one device, on four, on two hosts and through submitit."""

import functools
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import jax
import pandas as pd
import pytest

from situated_jax import InputError, comprehension, xla
from situated_jax.cli import main
from situated_jax.comprehension.train import build_learner
from situated_jax.runs import Experiment, Launch, cluster, hosts, program, run_sweep
from situated_jax.runs.program import Program, RunState

from references.walk import Walk, build_walk_learner, train_walk
from references.worlds import FARM

LAUNCH = Path(__file__).parents[2] / "launch"
# Rendering the figures would take longer than the training.
WITHOUT_FIGURES = """
from situated_jax.reporting import report
from situated_jax.runs import run_report
run_report._build_common_plots = lambda *_: ()
report.render_figure = lambda *_: b""
"""
GATE_SOURCE = """
from situated_jax import comprehension
gate = comprehension.Gate("Power", "output", lambda activations, gamma: activations + gamma)
comprehension.add_gate("power", gate)
"""


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    """Six runs of one shape, which four devices do not divide."""
    world = tmp_path_factory.mktemp("world") / "farm.toml"
    world.write_text(FARM)
    flags = [f"--world={world}", "--model=asrn_plus", "--scenes=40", "--epochs=3", "--seeds=1"]
    flags += ["--hidden=4", "--gamma=0.2,0.5,0.9", "--scene_rate=0.5,1", "--learning_rate=0.3"]
    return ["comprehension", "train", *flags]


def start_process(arguments, devices=1, prelude=""):
    code = "\n".join([prelude, WITHOUT_FIGURES, "import situated_jax.__main__"])
    command = [sys.executable, "-c", code, *map(str, arguments)]
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": str(devices), "JAX_PLATFORMS": "cpu"}
    return subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL)


@pytest.fixture(scope="module")
def expected(sweep, tmp_path_factory):
    workdir = tmp_path_factory.mktemp("one")
    assert main.run([*sweep, f"--workdir={workdir}"]) == 0
    results = pd.read_csv(workdir / "results.csv")
    assert results.loc[results["metric"] == "cos", "value"].nunique() == 6
    return results


def assert_same_results(workdir, expected):
    pd.testing.assert_frame_equal(pd.read_csv(workdir / "results.csv"), expected, atol=1e-5)


@pytest.mark.slow
def test_four_devices_resume_single_device_run(sweep, expected, tmp_path):
    exit_after_save = (
        "import os; from situated_jax.runs import RunFolder, loop\n"
        "loop.get_checkpoint_interval = lambda _: -1\n"
        "RunFolder.prune_checkpoints = lambda *_: os._exit(9)"
    )
    assert start_process([*sweep, f"--workdir={tmp_path}"], prelude=exit_after_save).wait() == 9
    assert list(tmp_path.glob("checkpoints/*/*/1.state.*"))
    assert start_process([*sweep, f"--workdir={tmp_path}"], devices=4).wait() == 0
    assert_same_results(tmp_path, expected)


def build_srun_prelude(node):
    """Returns code that sets Slurm's variables, and fails the process if JAX would hide any GPU."""
    variables = {"JOB_ID": 1, "STEP_NODELIST": "localhost", "NTASKS": 2, "PROCID": node}
    variables |= {"LOCALID": 0, "NODEID": node, "STEP_TASKS_PER_NODE": "1(x2)"}
    return (
        "import atexit, os, jax\n"
        f"os.environ.update({{f'SLURM_{{k}}': str(v) for k, v in {variables}.items()}})\n"
        "visible = lambda: jax.config.values['jax_cuda_visible_devices']\n"
        "atexit.register(lambda: visible() == 'all' or os._exit(9))"
    )


@pytest.mark.slow
def test_two_hosts_on_loopback(sweep, expected, tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        flags = f"--coordinator=127.0.0.1:{probe.getsockname()[1]}", "--process_count=2"
    command = [*sweep, *flags, f"--workdir={tmp_path}"]
    processes = [
        start_process([*command, f"--process_id={n}"], prelude=build_srun_prelude(n))
        for n in (0, 1)
    ]
    try:
        assert [host.wait(300) for host in processes] == [0, 0]
    finally:
        for host in processes:
            host.kill()
    assert_same_results(tmp_path, expected)


def test_missing_coordinator_gives_hint(monkeypatch):
    def initialize(*_, **__):
        raise ValueError("coordinator_address should be defined.")

    monkeypatch.setattr(jax.distributed, "initialize", initialize)
    monkeypatch.setattr(jax.config, "update", lambda name, value: None)
    with pytest.raises(InputError, match=r"found no other hosts .* --coordinator"):
        hosts.connect_hosts(Launch(distributed=True))


@pytest.mark.slow
def test_local_launcher(sweep, expected, tmp_path):
    assert (
        start_process(
            [*sweep, "--launcher=local", "--runs_per_job=3", f"--workdir={tmp_path}"]
        ).wait()
        == 0
    )
    assert len(list(tmp_path.glob("jobs/*_log.out"))) == 2
    assert_same_results(tmp_path, expected)


@pytest.mark.slow
def test_imported_gate_is_launched_loaded_and_reported(farm, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(sys.path))
    gate_file, workdir = tmp_path / "my-gate.py", tmp_path / "run"
    gate_file.write_text(GATE_SOURCE)
    import_flag = f"--import={gate_file}"
    train = ["comprehension", "train", import_flag, f"--world={farm}", "--model=power"]
    train += ["--scenes=20", "--epochs=1", "--seeds=1", "--hidden=4", "--gamma=0.5,1"]
    assert start_process([*train, "--launcher=local", f"--workdir={workdir}"]).wait() == 0
    assert set(pd.read_csv(workdir / "results.csv")["gamma"]) == {0.5, 1}

    html = (workdir / "report.html").read_text()
    assert main.run(["report", str(workdir)]) == 2
    assert (workdir / "report.html").read_text() == html
    assert start_process(["report", workdir, import_flag]).wait() == 0


def test_model_of_main_script_is_not_launched(tmp_path):
    def compute_gate():
        pass

    compute_gate.__module__ = "__main__"
    experiment = Experiment(
        "walk", lambda _: {}, build_walk_learner, lambda _: [], code=lambda _: compute_gate
    )
    with pytest.raises(InputError, match=r"jobs cannot import; .* runs\.import_code"):
        run_sweep(experiment, Walk(), {}, Launch(tmp_path / "run", launcher="local"))
    assert not list(tmp_path.iterdir())


def test_dry_run_writes_nothing(sweep, situated, tmp_path):
    flags = "--dry_run", "--launcher=slurm", "--runs_per_job=4", f"--workdir={tmp_path / 'run'}"
    rows = situated(*sweep, "--hidden=4,8", *flags).splitlines()[4:]
    assert [int(row.split("|")[2]) for row in rows] == [4, 2, 4, 2]
    assert not list(tmp_path.iterdir())


def test_batch_is_split_to_fit_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(program, "get_memory_bytes", lambda device: 6e6)
    learner = build_walk_learner(config := Walk(size=100_000))  # 0.4 MB in, and 0.4 MB out
    run = RunState(learner.init(jax.random.key(0)), 0, config.get_hyperparameters())
    assert Program(learner, jax.devices()[:1]).find_batch_size(run, 7, None) == 3
    tables = (train_walk(tmp_path / a, seeds=7, axis=a, size=100_000) for a in ("cores", "vmap"))
    pd.testing.assert_frame_equal(*tables)


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
@pytest.mark.parametrize("model", ["asrn_plus", "slot"])
def test_program_lowers_for_accelerators(farm, platform, model, monkeypatch):
    monkeypatch.setattr(xla, "is_cpu_backend", lambda: False)
    monkeypatch.setattr(xla, "_has_accelerator", lambda: True)
    config = comprehension.Config(model=model, world=farm, scenes=20).resolved()
    learner = build_learner(config)
    run = RunState(jax.eval_shape(learner.init, jax.random.key(0)), 0, config.get_hyperparameters())
    traced = Program(learner, jax.devices()).trace(run, 1000)
    text = traced.lower(lowering_platforms=(platform,)).as_text()
    assert "tensor<1000x" in text
    assert "xla_cpu" not in text


@pytest.mark.parametrize("visible", [None, "GPU-5d2a,GPU-9c01"])
def test_local_job_inherits_visible_gpus(tmp_path, monkeypatch, visible):
    environment = {k: v for k, v in os.environ.items() if k != "CUDA_VISIBLE_DEVICES"}
    monkeypatch.setattr(os, "environ", environment)
    if visible:
        environment["CUDA_VISIBLE_DEVICES"] = visible
    task = functools.partial(subprocess.call, ["sh", "-c", f"env > {tmp_path / 'job_environment'}"])
    monkeypatch.setattr(cluster, "_RequeueableTask", lambda task: task)  # so the job imports no JAX
    cluster.Submitter(Launch(launcher="local"), tmp_path / "jobs", "test").run([task])
    job_environment = dict(
        line.partition("=")[::2] for line in (tmp_path / "job_environment").read_text().splitlines()
    )
    assert job_environment.get("CUDA_VISIBLE_DEVICES") == visible


@pytest.mark.parametrize(
    ("tasks", "variables", "ids"),
    [
        ("1(x2)", {}, hosts.ALL_VISIBLE),
        ("2,1", {}, hosts.ALL_VISIBLE),
        ("4(x2)", {"SLURM_LOCALID": "3"}, [3]),
        ("1,2", {"SLURM_LOCALID": "1"}, [1, 3]),
        ("4(x2)", {"SLURM_LOCALID": "3", "CUDA_VISIBLE_DEVICES": "3"}, hosts.ALL_VISIBLE),
        ("2(x2)", {"CUDA_VISIBLE_DEVICES": "0,1"}, hosts.ALL_VISIBLE),
        ("1(x2)", {"JAX_LOCAL_DEVICE_IDS": "2"}, None),
    ],
)
def test_srun_tasks_partition_gpus(tasks, variables, ids):
    second_node = {"SLURM_NODEID": "1", "SLURM_LOCALID": "0", "SLURM_GPUS_ON_NODE": "4"}
    second_node |= {"SLURM_STEP_TASKS_PER_NODE": tasks, "CUDA_VISIBLE_DEVICES": "0,1,2,3"}
    assert hosts.select_srun_gpus(second_node | variables) == ids


def test_tpu_script_installs_clone_and_quotes_flags(tmp_path):
    """Stand-ins for gcloud, uv and the installed programs run the remote command here."""
    for name, script in {
        "gcloud": 'bash -c "${8#--command=}"',
        "situated-tools/bin/uv": (
            'if [[ $1 == venv ]]; then echo "Python $6"; else cat "${7%[[]*}"/situated_jax/*; fi'
        ),
        "situated-venv/bin/python": 'echo "$*"',
        "situated-venv/bin/situated": 'printf "%s\\n" "$@"',
    }.items():
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"#!/bin/bash\n{script}\n")
        path.chmod(0o700)
    clone = tmp_path / "my clone"
    (clone / "situated_jax").mkdir(parents=True)
    for name in ("setup.cfg", "pyproject.toml", "README.md", "LICENSE", ".python-version"):
        shutil.copy(LAUNCH.parent / name, clone)
    python = (clone / ".python-version").read_text().strip()
    environment = {"HOME": str(tmp_path), "PATH": f"{tmp_path}:/usr/bin:/bin"}
    flag = "--workdir=a b;$(echo c)"
    for package, download in (("view", []), ("sprl", ["-m spacy download en_core_web_sm"])):
        (clone / "situated_jax/edited.py").write_text(f"edited for {package}\n")
        command = [LAUNCH / "tpu.sh", "slice", "zone", clone, package, flag]
        printed = subprocess.check_output(command, env=environment, text=True).splitlines()
        installing = [f"Python {python}", f"edited for {package}", *download]
        assert printed == [*installing, package, "train", "--distributed", flag]
