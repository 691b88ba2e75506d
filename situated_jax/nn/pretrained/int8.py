"""BERT layers with int8 matrix products, which are much faster on a CPU.

Weights have a scale per column, and inputs a scale per token. A pretrained encoder has outlier
units that would take up the int8 range, so each input unit is centred and divided by a constant,
and the matrix compensates (SmoothQuant; Xiao et al. 2023).
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, UInt8

from situated_jax.nn.params import Params
from situated_jax.nn.pretrained import bert
from situated_jax.nn.pretrained.bert import Architecture

MAX_WEIGHT, MAX_INPUT = 127, 255
EPSILON = 1e-12  # keeps a scale above zero
ATTENTION_STEP, VALUE_STEP = 2**-11, 2**-7  # quantisation steps within attention
# These matrices share an input, which is quantised once.
PROJECTIONS = ("query", "key", "value")


def apply_linear(
    params: Params, inputs: Float[Array, "items inputs"]
) -> Float[Array, "items outputs"]:
    """Applies a matrix from `quantise`, with each row of `inputs` quantised to uint8."""
    # Without the barrier, XLA spreads this line and those before it over several passes.
    smoothed = jax.lax.optimization_barrier((inputs - params["centre"]) * params["gain"])
    low, high = smoothed.min(axis=1, keepdims=True), smoothed.max(axis=1, keepdims=True)
    scale = (high - low) / MAX_INPUT + EPSILON
    rounded = ((smoothed - low) * (1 / scale) + 0.5).astype(jnp.uint8)
    unrounded = scale * _multiply_int8(rounded, params) + low * params["column_sums"]
    return unrounded * params["column_scales"] + params["bias"]


def _multiply_int8(
    inputs: UInt8[Array, "items inputs"], params: Params
) -> Int[Array, "items outputs"]:
    """Computes the exact product. Unsigned inputs are faster in XLA only with AVX-512 VNNI."""
    # With any other `precision`, JAX would widen operands of two types to 32 bits.
    dot = functools.partial(
        jax.lax.dot, precision=jax.lax.DotAlgorithmPreset.DEFAULT, preferred_element_type=jnp.int32
    )
    if _has_vnni():
        return dot(inputs, params["kernel"])
    signed = (inputs.astype(jnp.int32) - 128).astype(jnp.int8)
    return dot(signed, params["kernel"]) + 128 * params["column_sums"].astype(jnp.int32)


def _has_vnni() -> bool:
    """Returns whether NumPy detects Ice Lake's instruction set, which includes VNNI."""
    extensions = np.show_config(mode="dicts")["SIMD Extensions"]
    return "AVX512_ICL" in [*extensions.get("baseline", ()), *extensions.get("found", ())]


def _apply_exact_attention(scores: Array, values: Array) -> Array:
    """Applies softmax attention to rounded terms, whose float32 sum is independent of order.

    The order depends on a sentence's offset in its row. Quantisation would amplify a difference in
    the last bit, so that a sentence's outputs would depend on the other sentences of the batch.
    """
    weights = jnp.round(jnp.exp(scores - scores.max(axis=-1, keepdims=True)) / ATTENTION_STEP)
    exact = weights @ jnp.round(values / VALUE_STEP), weights.sum(axis=-1, keepdims=True)
    # Without the barrier, XLA would divide in one way for a single row, and in another for many.
    totals, total_weights = jax.lax.optimization_barrier(exact)
    return totals * (VALUE_STEP / total_weights)


def apply_layer(
    architecture: Architecture,
    params: Params,
    states: Float[Array, "rows width size"],
    sentences: Int[Array, "rows width"],
) -> Float[Array, "rows width size"]:
    """Applies `bert.apply_layer` in int8.

    Args:
      architecture: The encoder's sizes.
      params: The layer's parameters, from `quantise`.
      states: The previous layer's output.
      sentences: Segment ids, as for `bert.apply_layer`.

    Returns:
      The layer's output.
    """
    shared = {name: params["query"][name] for name in ("centre", "gain")}
    params = params | {name: params[name] | shared for name in PROJECTIONS}
    return bert.apply_layer(
        architecture, params, states, sentences, linear=apply_linear, attend=_apply_exact_attention
    )


def quantise(
    architecture: Architecture,
    layer: Params,
    states: Float[Array, "rows width size"],
    sentences: Int[np.ndarray, "rows width"],
) -> tuple[Params, Float[Array, "rows width size"]]:
    """Quantises a layer's matrices to int8.

    Args:
      architecture: The encoder's sizes.
      layer: The layer's float32 parameters.
      states: The layer's input for a few hundred tokens of calibration text.
      sentences: Segment ids, as for `bert.apply_layer`. Padding has a negative id.

    Returns:
      The quantised parameters, and the float32 layer's output, which calibrates the next layer.
    """
    states, inputs = _record_inputs(architecture, layer, states, sentences)
    row_norms = {name: np.linalg.norm(layer[name]["kernel"], axis=1) for name in inputs}
    row_norms |= dict.fromkeys(PROJECTIONS, sum(row_norms[name] for name in PROJECTIONS))
    is_token = sentences.ravel() >= 0
    matrices = {
        name: _quantise_matrix(layer[name], np.asarray(inputs[name])[is_token], row_norms[name])
        for name in inputs
    }
    return layer | matrices, states


def _quantise_matrix(
    params: Params,
    inputs: Float[np.ndarray, "tokens inputs"],
    row_norms: Float[np.ndarray, " inputs"],
) -> Params:
    centre = inputs.mean(axis=0)
    divisors = np.sqrt((inputs.std(axis=0) + EPSILON) / (row_norms + EPSILON))
    # A unit with low variance here may have more in other text, so no unit is scaled up.
    divisors = np.maximum(divisors / np.median(divisors), 1)
    kernel = params["kernel"] * divisors[:, None]
    column_scales = abs(kernel).max(axis=0) / MAX_WEIGHT + EPSILON
    rounded = np.rint(kernel / column_scales)
    return {
        "centre": centre,
        "gain": 1 / divisors,
        "kernel": rounded.astype(np.int8),
        "column_scales": column_scales,
        "column_sums": rounded.sum(axis=0),
        "bias": params["bias"] + centre @ params["kernel"],
    }


@functools.partial(jax.jit, static_argnames="architecture")
def _record_inputs(
    architecture: Architecture, params: Params, states: Array, sentences: Array
) -> tuple[Array, dict[str, Array]]:
    """Returns the layer's output, and the input of each of its matrices."""
    observed = {}

    def apply_and_record(submodule: Params, inputs: Array) -> Array:
        observed[submodule["name"]] = inputs
        return bert.apply_dense(submodule, inputs)

    tagged_params = {name: submodule | {"name": name} for name, submodule in params.items()}
    return bert.apply_layer(
        architecture, tagged_params, states, sentences, linear=apply_and_record
    ), observed
