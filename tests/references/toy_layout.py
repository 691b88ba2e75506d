"""True and false statements about the images of `toy_coco`."""

import itertools

import numpy as np
import pandas as pd

from references.toy_coco import CORNERS, NAMES


def statements():
    """Returns each of the three relations for every image. One of them is true."""
    scenes = itertools.product(NAMES, NAMES, CORNERS)
    return pd.DataFrame(
        {
            "image_id": image_id,
            "sentence": f"The {other} is {stated} the {central}.",
            "label": int(stated == word),
        }
        for image_id, (other, central, word) in enumerate(scenes, start=1)
        for stated in CORNERS
        if other != central
    )


def write_vrd(directory):
    """Writes 2.5VRD files in which the box with the lower bottom edge is closer."""
    directory.mkdir(exist_ok=True)
    (directory / "class-descriptions-boxable.csv").write_text("/m/1,Cat\n/m/2,Dog\n")
    rng = np.random.default_rng(0)
    for split in ("train", "validation"):
        image_ids = [f"{split}{index}" for index in range(60)]
        x, y = rng.uniform(0, 0.7, (2, 120))
        objects = pd.DataFrame({"image_id": np.repeat(image_ids, 2), "object_id": [0, 1] * 60})
        objects = objects.assign(
            entity=["/m/1", "/m/2"] * 60, xmin=x, xmax=x + 0.3, ymin=y, ymax=y + 0.3
        )
        objects.to_csv(directory / f"within_image_objects_{split}.csv", index=False)
        distance = np.where(y[::2] > y[1::2], 1, 2)
        pairs = pd.DataFrame(
            {"image_id_1": image_ids, "object_id_1": 0, "image_id_2": image_ids, "object_id_2": 1}
        )
        pairs = pairs.assign(distance=distance, occlusion=distance * (abs(x[::2] - x[1::2]) < 0.2))
        pairs.to_csv(directory / f"within_image_vrd_{split}.csv", index=False)
