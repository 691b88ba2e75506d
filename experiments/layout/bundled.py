"""python experiments/layout/bundled.py [WORKDIR [SEED_COUNT]]

Trains the bundled model's condition on VSR, COCO's captions and 2.5VRD, and prints its test scores.
The first seed is written as WORKDIR.safetensors, which is the bundled file.
"""

import logging
import sys
from pathlib import Path

import data

from situated_jax import layout


def main(workdir: str = "runs/layout_vsr", seed_count: str = "3") -> None:
    logging.basicConfig(format="%(message)s")
    logging.getLogger("situated_jax").setLevel(logging.INFO)
    print(layout.train(data.make_config(Path(workdir)), workdir=workdir, seeds=int(seed_count)))
    print(layout.export(workdir, out=f"{workdir}.safetensors"))


if __name__ == "__main__":
    main(*sys.argv[1:])
