"""The settings of one role-labelling condition."""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar, Self

from situated_jax.errors import InputError
from situated_jax.io.paths import BUNDLED, NO_FILE
from situated_jax.settings import Settings, setting

KIND = "sprl"
WORKDIR = "runs/sprl"
SEEDS = 1
FOLDS = 5
THRESHOLDS = {"adapter": 0.35, "encoder": 0.4}  # the default minimum confidence
FAST = "fast"  # the value of --labeller for the small bundled labeller
MATCHINGS = ("head", "exact", "overlap")
FORMATS = ("jsonl", "table", "brat", "conll", "label-studio")
GROUPINGS = ("indicator", "document")  # of `score --by`, which also takes any field of the records
CORPORA = ("iapr", "confluence", "spaceeval", "snacs")
FETCH_DIRECTORY = "data/sprl"
# Values of `by_model`, in which None marks a model that ignores the setting.
PRETRAINED_ONLY = dict.fromkeys(("roles", "structured"))
ENCODER_ONLY = PRETRAINED_ONLY | {"adapter": None}
ADAPTER_ONLY = PRETRAINED_ONLY | {"encoder": None}
# Defaults with --labeller. The usual number of generated sentences would outweigh a few
# corrections, and a higher learning rate causes more forgetting.
CONTINUING_DEFAULTS = {"epochs": 8, "learning_rate": 3e-4, "generated": 100}


@dataclasses.dataclass(frozen=True)
class Config(Settings):
    """The flags of `sprl train`. No default was chosen on a gold file."""

    NEEDS: ClassVar[Mapping[str, str]] = {
        "select": "an --embedding, and --model=roles or structured",
        "tune_f1": "--model=roles",
        "fold": "a run without --test",
        "labeller": "--model=adapter",
        "generated": "--model=adapter",
        "learn_schemes": "--model=adapter",
        "rank": "--model=adapter, and no --labeller",
        "encoder": "--model=adapter or encoder, and no --labeller",
        "layers": "--model=adapter or encoder, and no --labeller",
    }

    model: str = setting(
        "structured",
        "The paper's per-word role classifier or its structured triplet model, a fine-tuned "
        "encoder, or the bundled labellers' adapters, which also predict motions.",
        choices=("roles", "structured", "encoder", "adapter"),
    )
    train: str | None = setting(None, "Files or directories to train on.", several=True)
    test: str | None = setting(
        None,
        "Files or directories to score, or `none`; by default a fold of --train.",
        several=True,
    )
    fold: int | None = setting(
        None, "Without --test, which fifth of --train to hold out and score.", within=(0, FOLDS - 1)
    )
    embedding: str = setting(
        NO_FILE, "A word2vec or GloVe text file, `none`, or `random` (or `random:SIZE`)."
    )
    select: int = setting(0, "Keep this many complementary dimensions; 0 is all.", within=(0, 4096))
    tune_f1: bool = setting(False, "Fine-tune the role model's output layer for F1.")
    train_fraction: float = setting(
        1.0, "The fraction of training lines to use.", within=(0.001, 1)
    )
    epochs: int = setting(
        30, "Passes over the corpus.", within=(1, 100_000), by_model={"encoder": 8, "adapter": 12}
    )
    learning_rate: float = setting(
        0.01,
        "Adam's peak learning rate, which decays to 0.",
        within=(0, 10),
        batched=True,
        by_model={"encoder": 1e-4, "adapter": 1e-3},
    )
    penalty: float = setting(
        1e-3,
        "The weight of the L2 penalty.",
        within=(0, 100),
        batched=True,
        by_model={"encoder": None, "adapter": None},
    )
    dropout: float = setting(
        0.3,
        "The dropout rate.",
        within=(0, 0.95),
        by_model={"encoder": 0.1, "adapter": 0.1},
    )
    encoder: str = setting(
        "roberta-base",
        "A BERT, RoBERTa or DistilBERT model's name on Hugging Face, or its directory. "
        "A small, fast one is all-MiniLM-L6-v2.",
        by_model=PRETRAINED_ONLY,
    )
    layers: int = setting(
        8, "The number of lowest encoder layers to keep.", within=(1, 100), by_model=PRETRAINED_ONLY
    )
    tuned_layers: int = setting(
        6, "The number of top layers to fine-tune.", within=(1, 100), by_model=ENCODER_ONLY
    )
    upper_layers: int = setting(
        3,
        "The number of top layers that run once per indicator.",
        within=(1, 100),
        by_model=ENCODER_ONLY,
    )
    augment: float = setting(
        0.3,
        "The probability, per epoch, of substituting a location or a trajector.",
        within=(0, 1),
        by_model=PRETRAINED_ONLY,
    )
    generated: int = setting(
        1200,
        "The number of generated sentences per epoch, for negation, imperatives and idioms.",
        within=(0, 100_000),
        by_model=ADAPTER_ONLY,
    )
    rank: int = setting(8, "The rank of each adapter.", within=(1, 256), by_model=ADAPTER_ONLY)
    learn_schemes: bool = setting(
        False, "Also learn each XML corpus's own annotation scheme, for `label --scheme`."
    )
    labeller: str | None = setting(
        None,
        f"With --model=adapter, continue from a file of `sprl export`, `{BUNDLED}` or `{FAST}`. "
        "The defaults are then "
        + " ".join(f"--{name}={value}" for name, value in CONTINUING_DEFAULTS.items())
        + ".",
    )

    def resolved(self) -> Self:
        """Returns the config with defaults filled in, and inapplicable settings cleared."""
        is_adapter, has_embedding = self.model == "adapter", self.embedding != NO_FILE
        if is_adapter and has_embedding:
            raise InputError("--embedding does not apply to --model=adapter")
        cleared: dict[str, Any] = {
            "select": self.select if has_embedding and self.model != "encoder" else 0,
            "tune_f1": self.tune_f1 and self.model == "roles",
            "fold": None if self.test else self.fold or 0,
            "learn_schemes": self.learn_schemes and is_adapter,
            "labeller": self.labeller if is_adapter else None,
        }
        if cleared["labeller"]:
            cleared |= dict.fromkeys(("encoder", "layers", "rank"))  # its file sets them
            unset = (name for name in CONTINUING_DEFAULTS if getattr(self, name) is None)
            cleared |= {name: CONTINUING_DEFAULTS[name] for name in unset}
        return dataclasses.replace(super().resolved(), **cleared)
