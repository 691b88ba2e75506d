"""The description of an adapter's encoder, which a labeller stores instead of its weights."""

import dataclasses
import functools
from pathlib import Path

import jax
import numpy as np

from situated_jax.errors import InputError
from situated_jax.nn.params import Params
from situated_jax.nn.pretrained import bert_weights, hub
from situated_jax.nn.pretrained.bert_weights import PretrainedEncoder
from situated_jax.sprl.models.adapter import model


@dataclasses.dataclass(frozen=True)
class Assets:
    """An adapter's stored metadata.

    Attributes:
      encoder: The encoder's name on the Hub, or its directory.
      checksum: The checksum of the encoder's files.
      layers: The number of its lowest layers that are used.
      rank: The rank of each adapter.
      knows_types: Whether the training data had relation types.
    """

    encoder: str
    checksum: str
    layers: int
    rank: int
    knows_types: bool


def locate_encoder(assets: Assets, name: str | None = None) -> Path:
    """Returns the verified directory of the encoder in `assets`, or of its copy `name`."""
    name = name or assets.encoder
    if Path(name).is_absolute() and not Path(name).is_dir():
        raise InputError(
            f"{name}: the labeller's encoder is not there. Name its directory with --encoder, "
            "and the labeller with --labeller; `sprl export` makes that file from a run directory"
        )
    directory = bert_weights.locate(name)
    if hub.compute_checksum(directory) != assets.checksum:
        raise InputError(f"{directory}: not the {assets.encoder} that this labeller was trained on")
    return directory


def load_encoder(
    assets: Assets, weights: Params, directory: Path | None = None
) -> PretrainedEncoder:
    """Loads an adapter's encoder, and checks that the adapter's shapes fit it.

    Args:
      assets: The adapter's metadata.
      weights: The adapter's weights.
      directory: A result of `locate_encoder`; by default that of `assets`.

    Returns:
      The encoder, without the adapter.
    """
    encoder = bert_weights.load(directory or locate_encoder(assets), assets.layers)
    init = functools.partial(model.init, encoder.architecture, encoder.params, assets.rank)
    expected = {"params": jax.eval_shape(init, jax.random.key(0)), "calibration": np.zeros(2)}
    if "scheme_calibration" in weights:
        expected["params"] |= model.init_schemes(encoder.architecture)
        expected["scheme_calibration"] = np.zeros(2)
    if jax.tree.map(np.shape, weights) != jax.tree.map(np.shape, expected):
        raise InputError("the labeller is damaged: its weights do not fit its encoder")
    return encoder
