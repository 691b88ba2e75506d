"""python benchmarks/inputs.py COCO IAPR_TRAIN

Writes the inputs of commands.py, at both sizes, into the working directory.
"""

import json
import sys
from pathlib import Path

import gaze_commands
import large_world
import numpy as np
import pandas as pd

from situated_jax import comprehension, examples, gaze, sprl
from situated_jax.comprehension.data.corpus import sample_corpus


def write_trials(count):
    world = comprehension.load_world()
    config = comprehension.Config(scenes=2 * count, data_seed=1)
    rows = []
    for index, events in enumerate(sample_corpus(world, config).train.events[:count].tolist()):
        first, second = (list(filter(None, world.get_event_words(e).values())) for e in events)
        sentence, target = " ".join(first), first[-1 if len(first) == 3 else 0]
        rows.append(
            ("ab"[index % 2], f"{sentence}; {' '.join(second)}", sentence, target, second[0])
        )
    columns = "condition", "scene", "sentence", "target", "competitor"
    pd.DataFrame(rows, columns=columns).to_csv(f"trials{count}.csv", index=False)


def write_coco(documents, count):
    """Both splits hold the first images of val2017."""
    image_ids = {image["id"] for image in documents["instances"]["images"][:count]}
    Path(f"coco{count}").mkdir()
    for file_type, document in documents.items():
        subset = {
            key: [entry for entry in document[key] if entry[field] in image_ids]
            for key, field in (("images", "id"), ("annotations", "image_id"))
        }
        for split in ("train2017", "val2017"):
            Path(f"coco{count}/{file_type}_{split}.json").write_text(json.dumps(document | subset))
    return subset["annotations"]


def make_statements(instances):
    """Returns left-of statements about pairs of objects that are unique in their category."""
    names = {category["id"]: category["name"] for category in instances["categories"]}
    boxes = pd.DataFrame(instances["annotations"])
    boxes = boxes.drop_duplicates(["image_id", "category_id"], keep=False)
    boxes["name"] = boxes["category_id"].map(names)
    boxes["x"] = boxes["bbox"].str[0] + boxes["bbox"].str[2] / 2
    pairs = boxes.merge(boxes, on="image_id", suffixes=("", "2")).query("name != name2")
    pairs["sentence"] = "the " + pairs["name"] + " is left of the " + pairs["name2"]
    pairs["label"] = (pairs["x"] < pairs["x2"]).astype(int)
    return pairs[["image_id", "sentence", "label"]].sample(frac=1, random_state=0)


coco, corpus = sys.argv[1:]
documents = {
    file_type: json.loads(Path(coco, f"{file_type}_val2017.json").read_bytes())
    for file_type in ("instances", "captions")
}
few, many = (write_coco(documents, count) for count in (500, 5000))
lines = [
    json.dumps({"text": text, "relations": [relation._asdict() for relation in relations]})
    for text, relations in sprl.read_corpus(corpus)
]
sides = make_statements(documents["instances"])
(examples.FILES / "items.csv").copy("items.csv")
for scale in (1, 10):
    gaze_commands.sample_trials(64 * scale).to_csv(f"sheet{64 * scale}.csv", index=False)
    looks = gaze.predict("items.csv", participants=40 * scale).looks
    looks.to_csv(f"people{40 * scale}.csv", index=False)
    sides[: 1000 * scale].to_csv(f"statements{1000 * scale}.csv", index=False)
    Path(f"scenes{100 * scale}.txt").write_text("\n".join(sides["sentence"][: 100 * scale] + "."))
    write_trials(10_000 * scale)
    Path(f"world{40 * scale}.toml").write_text(large_world.generate_world(40 * scale))
    Path(f"corpus{150 * scale}.jsonl").write_text("\n".join(np.resize(lines, 150 * scale)))
    texts = [" ".join(entry["caption"].split()) for entry in many[: 1000 * scale]]
    Path(f"captions{1000 * scale}.txt").write_text("\n".join(texts))
    table = pd.DataFrame(np.resize(few, 1000 * scale).tolist())[["image_id", "caption"]]
    table.rename(columns={"caption": "sentence"}).to_csv(f"images{1000 * scale}.csv", index=False)
