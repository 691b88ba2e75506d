"""The settings of one grounding condition."""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar, Self

from situated_jax.errors import InputError
from situated_jax.io.paths import NO_FILE
from situated_jax.settings import Settings, setting

KIND = "grounding"
WORKDIR = "runs/grounding"
SEEDS = 1
REFERENT = "referent"
BASELINE = "scene_only"
DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"

_CAPTION_ONLY = {REFERENT: None}
_REFERENT_FILES = ("expressions", "instances", "test")


def _define_referent_setting(default: Any, description: str, **options: Any) -> Any:
    """Returns a setting that only the referent listener has."""
    return setting(None, description, by_model={REFERENT: default}, **options)


@dataclasses.dataclass(frozen=True)
class Config(Settings):
    """The flags of `grounding train`. The defaults were chosen on held-out training images."""

    NEEDS: ClassVar[Mapping[str, str]] = dict.fromkeys(
        ("encoder", "generated", "feedback", "dropout", "weight_decay"), f"--model={REFERENT}"
    )

    model: str = setting(
        "attention",
        "A caption listener (attention over categories, the same without words, or the paper's "
        "sigma-pi gate), or the referent listener.",
        choices=("attention", BASELINE, "sigma_pi", REFERENT),
    )
    coco: str | None = setting(
        None, "COCO's annotations, as a directory or zip; by default downloaded.", sweepable=False
    )
    train_split: str = setting(
        "train2017", "The split to train on.", sweepable=False, by_model=_CAPTION_ONLY
    )
    test_split: str = setting(
        "val2017",
        f"The split to score, or `{NO_FILE}` to hold out some training images.",
        sweepable=False,
        by_model=_CAPTION_ONLY,
    )
    embedding: str = setting(
        NO_FILE,
        "Initial word vectors: a word2vec or GloVe file, `none` or `random`.",
        by_model=_CAPTION_ONLY,
    )
    train_fraction: float = setting(
        1.0, "The fraction of training images to use.", within=(0.001, 1), by_model=_CAPTION_ONLY
    )
    vocabulary: int = setting(
        8000, "The maximum vocabulary size.", within=(3, 200_000), by_model=_CAPTION_ONLY
    )
    hidden: int = setting(128, "The number of hidden units.", within=(2, 2048))
    epochs: int = setting(
        4, "Passes over the training sentences.", within=(1, 10_000), by_model={REFERENT: 11}
    )
    learning_rate: float = setting(
        0.005, "The peak learning rate.", within=(0, 1), batched=True, by_model={REFERENT: 0.007}
    )
    word_dropout: float = setting(
        0.05,
        "The probability of masking a training word.",
        within=(0, 0.95),
        batched=True,
        by_model={REFERENT: 0.1},
    )
    validation: float = setting(
        0.05,
        "The fraction of training images held out, to choose the epoch or to calibrate.",
        within=(0.001, 0.5),
    )
    expressions: str | None = setting(
        None, "Referent: tables or JSON Lines with image_id, sentence and bbox.", several=True
    )
    instances: str | None = setting(
        None, "Referent: the boxes of the expressions' images, as for `layout find`.", several=True
    )
    test: str | None = setting(
        None, "Referent: expressions to score. Their images are not trained on.", several=True
    )
    encoder: str = _define_referent_setting(
        DEFAULT_ENCODER,
        "Referent: the source of word vectors, as a BERT-like model's directory or Hub name.",
    )
    generated: int = _define_referent_setting(
        150_000, "Referent: the number of generated training expressions.", within=(0, 2_000_000)
    )
    feedback: bool = _define_referent_setting(
        True, "Referent: feed each word's attention back at the next word.", batched=True
    )
    dropout: float = _define_referent_setting(
        0.25, "Referent: the dropout rate of word and box features.", within=(0, 0.95), batched=True
    )
    weight_decay: float = _define_referent_setting(
        0.25, "Referent: the decoupled weight decay.", within=(0, 10), batched=True
    )

    def resolved(self) -> Self:
        """Returns the config with its model's defaults, after checking that its files suit it."""
        if self.model != REFERENT:
            if name := next((name for name in _REFERENT_FILES if getattr(self, name)), None):
                raise InputError(f"--{name} needs --model={REFERENT}")
        elif not (self.expressions and self.instances):
            raise InputError(f"--model={REFERENT} needs both --expressions and --instances")
        elif self.coco or self.train_split or self.test_split:
            raise InputError(
                f"--model={REFERENT} reads --expressions, --instances and --test; "
                "remove --coco, --train_split and --test_split"
            )
        return super().resolved()
