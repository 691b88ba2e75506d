"""python benchmarks/layout_commands.py DATA

Times `layout check` on 10,000 statements and on a scene with 300 boxes per category, and
`layout draw` on 100 lines. DATA has layout/vsr/. Run it twice, as the first run compiles.
"""

import itertools
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
from harness import time_command

STATEMENT_COUNT = 10_000
BOXES_PER_CATEGORY = 300


def write_crowded_scene(directory):
    names = ["cat", "dog", "chair"] * BOXES_PER_CATEGORY
    corners = np.random.default_rng(0).uniform(0, 950, (len(names), 2)).tolist()
    rows = [
        {"image_id": 1, "category": name, "bbox": [*corner, 50, 50]}
        for name, corner in zip(names, corners, strict=True)
    ]
    (directory / "crowd.json").write_text(json.dumps(rows))
    (directory / "between.csv").write_text("image_id,sentence\n1,a cat between a dog and a chair")


def main(data):
    vsr = Path(data, "layout/vsr")
    splits = (
        (vsr / f"{split}.jsonl").read_text().splitlines() for split in ("train", "dev", "test")
    )
    lines = list(itertools.chain(*splits))[:STATEMENT_COUNT]
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        (directory / "vsr.jsonl").write_text("\n".join(lines))
        (directory / "draw.jsonl").write_text("\n".join(lines[:100]))
        write_crowded_scene(directory)
        for label, statements, instances in (
            (f"check, {len(lines):,} statements", "vsr.jsonl", vsr / "instances_vsr.json"),
            ("check, between", "between.csv", directory / "crowd.json"),
        ):
            flags = f"--statements={directory / statements}", f"--instances={instances}"
            time_command(label, "layout", "check", *flags)
        time_command("draw, 100 lines", "layout", "draw", directory / "draw.jsonl")


if __name__ == "__main__":
    main(*sys.argv[1:])
