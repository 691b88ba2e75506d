"""Construction of a stored adapter's predictor. On a CPU the network is quantized and cached."""

import contextlib
import logging
from pathlib import Path

import jax
import platformdirs

from situated_jax import __version__
from situated_jax.errors import InputError
from situated_jax.io.checksums import compute_checksum
from situated_jax.nn.params import Params
from situated_jax.nn.pretrained import hub
from situated_jax.nn.pretrained.bert import Architecture
from situated_jax.nn.pretrained.bert_weights import PretrainedEncoder
from situated_jax.sprl import labeller_file
from situated_jax.sprl.labeller_file import StoredLabeller
from situated_jax.sprl.models.adapter import merged
from situated_jax.sprl.models.adapter.assets import Assets, load_encoder, locate_encoder
from situated_jax.sprl.models.adapter.inference import Predictor
from situated_jax.xla import is_cpu_backend

log = logging.getLogger(__name__)

CACHE_FORMAT = 2  # increment it whenever `merged.quantize` changes
MAX_CACHED_NETWORKS = 3  # of 140 MB each, for the default labeller's encoder
MIN_QUANTIZED_SIZE = 256  # a narrower encoder gains no speed from int8


def load_predictor(
    labeller: StoredLabeller,
    threshold: float,
    encoder_name: str | None = None,
    scheme: str | None = None,
) -> Predictor:
    """Builds the predictor of a stored adapter.

    Args:
      labeller: The adapter.
      threshold: The minimum confidence of a returned relation.
      encoder_name: The location of a copy of its encoder.
      scheme: The annotation scheme to condition on, or None for the default convention.

    Returns:
      The predictor.
    """
    assets, weights = labeller.convert_assets(Assets), labeller.weights
    network = _load_network(locate_encoder(assets, encoder_name), assets, weights)
    if scheme:
        network = merged.select_scheme(network, weights["params"], scheme)
    calibration = weights["scheme_calibration" if scheme else "calibration"]
    return Predictor(network, calibration, threshold, assets.knows_types)


def _load_network(directory: Path, assets: Assets, weights: Params) -> PretrainedEncoder:
    if not is_cpu_backend():
        return merged.merge(load_encoder(assets, weights, directory), weights["params"])
    path = _get_cache_path(assets, weights)
    with contextlib.suppress(InputError, OSError):  # a missing or damaged entry is rebuilt
        cached = labeller_file.read_labeller(path)
        architecture = cached.convert_assets(Architecture)
        return PretrainedEncoder(architecture, cached.weights, hub.read_tokenizer(directory))
    network = merged.merge(load_encoder(assets, weights, directory), weights["params"])
    if network.architecture.size >= MIN_QUANTIZED_SIZE:
        network = merged.quantize(network)
        _write_cache(network, path)
    return network


def _get_cache_path(assets: Assets, weights: Params) -> Path:
    """Returns a path that depends on every input of the quantized network."""
    arrays, structure = jax.tree.flatten(weights)
    specs = [(array.shape, array.dtype) for array in arrays]
    metadata = repr((__version__, CACHE_FORMAT, assets, structure, specs)).encode()
    key = compute_checksum(b"".join([metadata, *(array.tobytes() for array in arrays)]))
    return platformdirs.user_cache_path("situated_jax") / "labellers" / f"{key}.safetensors"


def _write_cache(network: PretrainedEncoder, path: Path) -> None:
    """Writes `network` to `path`, and evicts all but the newest `MAX_CACHED_NETWORKS` entries."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        entry = StoredLabeller("quantised", network.architecture, network.params)
        labeller_file.write_unprotected(entry, path)
        entries = sorted(path.parent.glob("*.safetensors"), key=lambda file: file.stat().st_mtime)
        for stale_path in entries[:-MAX_CACHED_NETWORKS]:
            stale_path.unlink(missing_ok=True)
    except (InputError, OSError) as error:
        log.warning("The labeller is not cached, so it will be slow to start again: %s.", error)
