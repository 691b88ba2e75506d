"""The settings of one layout condition."""

import dataclasses

from situated_jax.io.paths import NO_FILE
from situated_jax.settings import Settings, setting

KIND = "layout"
WORKDIR = "runs/layout"
SEEDS = 1
BASELINE = "words_only"
MIN_SCORE = 0.3
MAX_SAMPLES = 1000

INSTANCES_HELP = (
    "The boxes: a COCO file, directory or zip, a YOLO or Pascal VOC directory, or detections as "
    "JSON, JSON Lines or a table. Separate several by commas."
)


@dataclasses.dataclass(frozen=True)
class Config(Settings):
    """The defaults were chosen on VSR's training and development statements."""

    statements: str | None = setting(
        None, "Tables or JSON Lines with image_id, sentence and label.", several=True
    )
    instances: str | None = setting(None, INSTANCES_HELP, several=True)
    test: str | None = setting(
        None,
        "Statements to score. Their images are excluded from training. By default a tenth of the "
        f"images is held out; `{NO_FILE}` holds out none.",
        several=True,
    )
    exclude: str = setting(
        NO_FILE,
        "Further statements, with or without labels, whose images are excluded from training.",
        several=True,
    )
    coco: str = setting(
        NO_FILE, "COCO's directory or zip, to train on its captions too.", sweepable=False
    )
    train_split: str = setting("train2017", "The captions to train on.", sweepable=False)
    test_split: str = setting(
        "val2017", f"The captions whose boxes are scored, or `{NO_FILE}`.", sweepable=False
    )
    model: str = setting(
        "pair",
        "The model of a pair of boxes, or a baseline that classifies without boxes and predicts "
        "each box from its noun alone.",
        choices=("pair", BASELINE),
    )
    encoder: str = setting(
        "sentence-transformers/all-MiniLM-L6-v2",
        "The text encoder for nouns: a BERT-like model's directory, or its name on Hugging Face.",
    )
    hidden: int = setting(128, "Hidden units.", within=(2, 2048))
    epochs: int = setting(10, "Epochs, of 200 batches each.", within=(1, 10_000))
    learning_rate: float = setting(
        0.005, "AdamW's initial learning rate.", within=(0, 1), batched=True
    )
    noun_noise: float = setting(
        1.0,
        "The standard deviation of the noise on the classifier's noun vectors, a regularizer.",
        within=(0, 10),
        batched=True,
    )
    feature_noise: float = setting(
        0.3, "The same for the classifier's box features.", within=(0, 10)
    )
    generated: float = setting(
        0.0,
        "The weight, relative to the statements, of generated pairs whose direction, depth or "
        "lack of contact is clear from their boxes.",
        within=(0, 10),
    )
    vrd: str = setting(
        NO_FILE, "The directory of 2.5VRD, to train depth and occlusion.", sweepable=False
    )
    vrd_train: str = setting("train", "The splits of --vrd to train on.", several=True)
    vrd_test: str = setting(
        "validation", f"The split of --vrd to score, or `{NO_FILE}`.", sweepable=False
    )
