"""python tests/stored/make.py

Writes VERSION.zip here: a small run directory of each kind, each model file, and their outputs.
Run it for each release that changes what is stored. Every later one must open all the zips.
NAME-stopped is the same run, killed after its first checkpoint.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE.parent))

from situated_jax import __version__  # noqa: E402

from references import toy_coco, toy_encoder, toy_layout, worlds  # noqa: E402

FARM = "comprehension train --world=farm.toml --scenes=40 --hidden=6 --epochs=3"
LISTEN = "comprehension listen --trials=trials.csv --json"
SPRL = "sprl train --train=corpus.jsonl --train_fraction=0.2 --epochs=5"
# The first version that has each, how it is trained, and how it is used.
RUNS = {
    "gated": ("0.1.0", f"{FARM} --model=asrn_plus", LISTEN),
    "view": (
        "0.1.0",
        "view train --coco=coco --embedding_size=4 --lstm_size=4 --epochs=1",
        "view predict text.txt",
    ),
    "structured": ("0.1.0", SPRL, "sprl label text.txt"),
    "slot": ("0.2.0", f"{FARM} --model=slot", LISTEN),
    "encoder": (
        "0.2.0",
        f"{SPRL} --model=encoder --encoder=bert --epochs=60 --learning_rate=0.01",
        "sprl label text.txt",
    ),
    "grounding": (
        "0.2.0",
        "grounding train --coco=coco --hidden=4 --epochs=2",
        "grounding listen --image_id=4 --sentence=a-cat-on --json",
    ),
    "roles": ("0.3.0", f"{SPRL} --model=roles", None),
    "adapter": (
        "0.4.0",
        f"{SPRL} --model=adapter --encoder=bert --epochs=60 --learning_rate=0.01 --generated=0",
        "sprl label text.txt",
    ),
    "referent": (
        "0.5.0",
        "grounding train --model=referent --expressions=expressions.jsonl --instances=coco "
        "--encoder=bert --generated=0 --hidden=4 --epochs=1",
        None,
    ),
    "layout": (
        "0.4.0",
        "layout train --statements=statements.csv --instances=coco --hidden=4 --epochs=3",
        "layout check --statements=statement.csv --instances=coco",
    ),
}
# VIEW's and the adapter's are omitted for their size.
STOPPED = ("gated", "structured", "roles", "slot", "encoder", "grounding", "layout")
# Model files: the command that writes each, and a command that reads it.
FILES = {
    "labeller": (
        "sprl export --workdir=adapter --out=labeller.safetensors",
        "sprl label text.txt --labeller=labeller.safetensors --encoder=bert",
    ),
    "layout": (
        "layout export --workdir=layout --out=layout.safetensors",
        "layout check --statements=statement.csv --instances=coco --weights=layout.safetensors",
    ),
    "listener": (
        "grounding export --workdir=referent --out=listener.safetensors",
        "layout find --statements=statement.csv --instances=coco --listener=listener.safetensors",
    ),
    "linking": (
        "gaze fit --trials=examples/items.csv --people=examples/pilot.txt --out=fitted",
        None,
    ),
}
STOP_AFTER_FIRST_CHECKPOINT = """
import os
from situated_jax.cli import main
from situated_jax.runs import RunFolder, loop

loop.get_checkpoint_interval = lambda save_seconds: -1

def stop_after_an_epoch(directory, *_):
    if any(directory.path.rglob("1.state.*")):  # not after a baseline, which trains for no epoch
        os._exit(0)

RunFolder.prune_checkpoints = stop_after_an_epoch
main.main()
"""

with tempfile.TemporaryDirectory() as temporary_directory:
    root, commands = Path(temporary_directory), {}
    (root / "farm.toml").write_text(worlds.FARM)
    (root / "trials.csv").write_text("scene,sentence\nboy eats hay; cow sleeps,boy eats\n")
    (root / "text.txt").write_text("there is a small cat in front of the table .\n")
    toy_coco.write_both_splits(root / "coco")
    toy_encoder.write_corpus(root / "corpus.jsonl")
    toy_encoder.write_encoder(root / "bert", size=16, layers=1)
    expression = {"sentence": "the cat", "bbox": [40, 40, 20, 20]}
    lines = (json.dumps(expression | {"image_id": image_id}) for image_id in (1, 2, 3, 13, 14, 15))
    (root / "expressions.jsonl").write_text("\n".join(lines))
    toy_layout.statements().to_csv(root / "statements.csv", index=False)
    toy_layout.statements()[:1].to_csv(root / "statement.csv", index=False)
    for name, (since, train, use) in RUNS.items():
        if since <= __version__:
            train = [*train.split(), f"--workdir={name}", "--seeds=1"]
            situated = [sys.executable, "-m", "situated_jax"]
            subprocess.check_call([*situated, *train], cwd=root)
            commands[name] = {"train": train}
            if use:
                use = [*use.split(), f"--workdir={name}"]
                output = subprocess.check_output([*situated, *use], cwd=root)
                commands[name] |= {"use": use, "answer": json.loads(output)}
            shutil.rmtree(root / name / "figures")  # `report` makes them again
            (root / name / "report.html").unlink()
            if name in STOPPED:
                stopped = [*train, f"--workdir={name}-stopped"]
                program = [sys.executable, "-c", STOP_AFTER_FIRST_CHECKPOINT]
                subprocess.check_call([*program, *stopped], cwd=root)
                shutil.rmtree(root / f"{name}-stopped" / ".claims", ignore_errors=True)
                commands[name]["resume"] = stopped
    subprocess.check_call([*situated, "examples"], cwd=root)
    files = {}
    for name, (write, use) in FILES.items():
        subprocess.check_call([*situated, *write.split()], cwd=root)
        if use:
            output = subprocess.check_output([*situated, *use.split()], cwd=root)
            files[name] = {"use": use.split(), "answer": json.loads(output)}
    (root / "fitted/linking.json").move(root / "linking.json")
    for directory in ("examples", "fitted"):
        shutil.rmtree(root / directory)
    (root / "files.json").write_text(json.dumps(files, indent=1))
    (root / "commands.json").write_text(json.dumps(commands, indent=1))
    shutil.make_archive(str(HERE / __version__), "zip", root)
