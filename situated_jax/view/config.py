"""The settings of VIEW and of its skip-gram baseline."""

import dataclasses

from situated_jax.settings import Settings, setting

KIND = "view"
WORKDIR = "runs/view"
SEEDS = 1
OUTPUT_FIELDS = ("second",)  # identifies a previous output of `predict` in an input directory
MAX_EPOCHS = 30
EARLY_STOPPING_EPOCHS = 2
EARLY_STOPPING_STEPS = 200  # a lower bound, since a small data set's epoch has few steps
COCO_HELP = "A directory or zip of COCO annotations; by default COCO 2017, downloaded once."
TEST_HELP = "The split to score, or `none` to hold out a tenth of the training images."


@dataclasses.dataclass(frozen=True)
class CaptionSettings(Settings):
    """The settings that VIEW and its baseline share."""

    coco: str | None = setting(None, COCO_HELP, sweepable=False)
    train_split: str = setting("train2017", "The split to train on.", sweepable=False)
    vocabulary: int = setting(8000, "The maximum vocabulary size.", within=(3, 200_000))
    embedding_size: int = setting(200, "The size of a word vector.", within=(2, 2048))


@dataclasses.dataclass(frozen=True)
class Config(CaptionSettings):
    """The paper's network with a smaller LSTM, and the training chosen on validation images."""

    test_split: str = setting("val2017", TEST_HELP, sweepable=False)
    objective: str = setting(
        "hinge",
        "The loss: a multiclass hinge, or eq. 9 or squared error on sigmoid outputs.",
        choices=("hinge", "eq9", "mse"),
    )
    batch_size: int = setting(128, "Captions per step.", within=(1, 4096))
    epochs: int | None = setting(
        None, "Passes over the captions; by default until early stopping.", within=(1, 10_000)
    )
    learning_rate: float = setting(0.004, "Adam's step size.", within=(0, 1), batched=True)
    activation: str = setting("tanh", "The MLP's activation function.", choices=("tanh", "sigmoid"))
    dropout: float = setting(
        0.3, "The dropout rate of the sentence vector.", within=(0, 0.95), batched=True
    )
    word_dropout: float = setting(
        0.1, "The rate at which words are replaced by <unknown>.", within=(0, 0.95), batched=True
    )
    averaging: float = setting(
        0.998,
        "The decay of the parameters' moving average, which is the saved model.",
        within=(0, 0.99999),
        batched=True,
    )
    lstm_size: int = setting(96, "The size of a sentence vector.", within=(2, 2048))
    validation: float = setting(
        0.05, "The fraction of training images held out for early stopping.", within=(0.001, 0.5)
    )
    precision: str = setting(
        "float32",
        "The dtype of the LSTM's matrix products in training; bfloat16 needs hardware support.",
        choices=("float32", "bfloat16"),
    )


@dataclasses.dataclass(frozen=True)
class SkipgramConfig(CaptionSettings):
    """The settings of `skipgram`."""

    epochs: int = setting(5, "Passes over the captions.", within=(1, 10_000))
    window: int = setting(5, "Words of context on each side.", within=(1, 100))
    seed: int = setting(0, "The random seed.", within=(0, 2**31 - 1))
