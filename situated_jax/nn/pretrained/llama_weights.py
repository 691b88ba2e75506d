"""Loading Llama, Qwen2 and Qwen3 checkpoints in the format of transformers."""

from pathlib import Path
from typing import Literal, NamedTuple

import jax
import msgspec
import numpy as np
from jaxtyping import Array, Float

from situated_jax.errors import InputError
from situated_jax.nn.pretrained import hub, llama
from situated_jax.nn.pretrained.model_config import PositiveInt, read_config

MODEL_TYPES = ("llama", "qwen2", "qwen3")
# The checkpoint's name for each field of `llama.Layer`.
_WEIGHT_NAMES = {
    "attention_norm": "input_layernorm.weight",
    "query": "self_attn.q_proj.weight",
    "key": "self_attn.k_proj.weight",
    "value": "self_attn.v_proj.weight",
    "attention_output": "self_attn.o_proj.weight",
    "mlp_norm": "post_attention_layernorm.weight",
    "gate": "mlp.gate_proj.weight",
    "up": "mlp.up_proj.weight",
    "down": "mlp.down_proj.weight",
}
_EXTRA_WEIGHT_NAMES = {
    "llama": {},
    "qwen2": {
        f"{name}_bias": f"self_attn.{name[0]}_proj.bias" for name in ("query", "key", "value")
    },
    "qwen3": {f"{name}_norm": f"self_attn.{name[0]}_norm.weight" for name in ("query", "key")},
}


class Llama(NamedTuple):
    """A causal language model's parameters and constants."""

    embedding: Float[Array, "vocabulary size"]
    layers: list[llama.Layer]
    final_norm: Float[Array, " size"]
    output: Float[Array, "vocabulary size"]
    frequencies: Float[np.ndarray, " half_head_size"]  # of the rotary position embedding
    epsilon: float
    start_token: int


class _RotaryConfig(msgspec.Struct, forbid_unknown_fields=True):
    rope_type: Literal["default", "linear", "llama3"] | None = None
    type: Literal["default", "linear", "llama3"] = "default"  # legacy alias of `rope_type`
    rope_theta: float | None = None
    factor: float = 1
    low_freq_factor: float = 1
    high_freq_factor: float = 4
    original_max_position_embeddings: int | None = None


class _Config(msgspec.Struct):
    model_type: str
    num_attention_heads: PositiveInt
    num_hidden_layers: PositiveInt
    bos_token_id: int | msgspec.UnsetType | None = msgspec.UNSET
    eos_token_id: int | list[int] | None = None
    hidden_act: Literal["silu"] = "silu"
    attention_bias: bool = False
    layer_types: list[Literal["full_attention"]] | None = None
    max_position_embeddings: int = 2048
    rms_norm_eps: float = 1e-6
    tie_word_embeddings: bool = False
    rope_theta: float = 10_000
    rope_scaling: _RotaryConfig | None = None  # written by transformers 4, and takes precedence
    rope_parameters: _RotaryConfig | None = None  # written by transformers 5


def load(directory: Path) -> Llama:
    """Loads the model in `directory` onto the default device.

    Weights that are stored in bfloat16 stay so, which halves the memory and the time to load. All
    computation is in float32.
    """
    config = read_config(directory, _Config, MODEL_TYPES)
    if config.attention_bias and config.model_type != "qwen2":
        raise InputError(f"{directory}: attention_bias is not implemented for {config.model_type}")
    weight_names = _WEIGHT_NAMES | _EXTRA_WEIGHT_NAMES[config.model_type]
    with hub.open_weights(directory, rename=lambda name: name.removeprefix("model.")) as weights:

        def load_array(name: str) -> Array:
            return jax.device_put(weights.read(name, keep_bfloat16=True))

        def load_layer(index: int) -> llama.Layer:
            names = weight_names.items()
            return llama.Layer(**{key: load_array(f"layers.{index}.{name}") for key, name in names})

        # As in transformers, an output matrix in the checkpoint overrides `tie_word_embeddings`.
        input_name, output_name = "embed_tokens.weight", "lm_head.weight"
        is_tied = config.tie_word_embeddings and not (
            input_name in weights and output_name in weights
        )
        embedding = load_array(output_name if is_tied and output_name in weights else input_name)
        layers = [load_layer(index) for index in range(config.num_hidden_layers)]
        head_size = len(layers[0].query) // config.num_attention_heads
        return Llama(
            embedding,
            layers,
            final_norm=load_array("norm.weight"),
            output=embedding if is_tied else load_array(output_name),
            frequencies=_compute_frequencies(config, head_size).astype(np.float32),
            epsilon=config.rms_norm_eps,
            start_token=_get_start_token(directory, config),
        )


def _get_start_token(directory: Path, config: _Config) -> int:
    """Returns the BOS token or, if there is none, the EOS token, which separates documents."""
    if config.bos_token_id is msgspec.UNSET and config.model_type == "llama":
        return 1  # the default of transformers
    if isinstance(config.bos_token_id, int):
        return config.bos_token_id
    if config.eos_token_id in (None, []):
        raise InputError(f"{directory}: config.json has neither bos_token_id nor eos_token_id")
    return int(np.ravel(config.eos_token_id)[0])


def _compute_frequencies(config: _Config, head_size: int) -> np.ndarray:
    rotary = config.rope_scaling or config.rope_parameters or _RotaryConfig()
    base = rotary.rope_theta or config.rope_theta
    frequencies = base ** -(np.arange(0, head_size, 2) / head_size)
    match rotary.rope_type or rotary.type:
        case "linear":
            return frequencies / rotary.factor
        case "llama3":  # scales low frequencies, keeps high ones, and interpolates between them
            context_length = rotary.original_max_position_embeddings
            periods = (context_length or config.max_position_embeddings) * frequencies / (2 * np.pi)
            weight = np.interp(periods, [rotary.low_freq_factor, rotary.high_freq_factor], [0, 1])
            return frequencies * (weight + (1 - weight) / rotary.factor)
    return frequencies
