"""Strict parsing of a pretrained model's config.json.

Each key is implemented, required to have one value, or known not to affect the forward pass. Any
other key raises `InputError`, because ignoring it could change the model's outputs.
"""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import msgspec

from situated_jax.errors import ErrorCollector, InputError, error_context
from situated_jax.io.text import read_text

type PositiveInt = Annotated[int, msgspec.Meta(ge=1)]

_INERT_KEYS = re.compile(
    r"""
    # Provenance and storage.
    _.* | architectures | model_type | (torch_)?dtype | transformers_version
    | unsloth_(fixed|version) | transformers\.js_config | is_llama_config | directionality
    # Sizes that the weights' shapes determine.
    | (hidden|intermediate|vocab|type_vocab)_size | (hidden_|head_)?dim | num_key_value_heads
    | max_position_embeddings | sinusoidal_pos_embds
    # Training, generation and runtime options.
    | .*dropout(_prob)? | initializer_range | gradient_checkpointing | pretraining_tp | use_cache
    | output_(past|attentions|hidden_states) | return_dict | chunk_size_feed_forward
    | (bos|eos|pad|sep)_token_ids? | tie_word_embeddings | tie_weights_
    # Task heads, which are not loaded.
    | id2label | label2id | num_labels | problem_type | finetuning_task | pooler_.*
    # Read only if `use_sliding_window` is true.
    | sliding_window | max_window_layers
    """,
    re.VERBOSE,
)
_REQUIRED_VALUES: dict[str, Any] = {
    "add_cross_attention": False,
    "is_decoder": False,
    "is_encoder_decoder": False,
    "mlp_bias": False,
    "partial_rotary_factor": 1,
    "position_embedding_type": "absolute",
    "pruned_heads": {},
    "rope_interleaved": False,
    "use_mrope": False,
    "use_sliding_window": False,
}


def read_config[T: msgspec.Struct](
    directory: Path,
    config_class: type[T],
    model_types: Sequence[str],
    aliases: Mapping[str, str] | None = None,
) -> T:
    """Reads and validates `directory`/config.json.

    Args:
      directory: The model's directory.
      config_class: A struct whose fields are the implemented keys.
      model_types: The supported values of `model_type`.
      aliases: Maps alternative spellings of keys to fields of `config_class`.

    Returns:
      The implemented keys' values.

    Raises:
      InputError: The model type, a key or a value is not supported.
    """
    text = read_text(path := directory / "config.json", limit_mb=10)
    with error_context(path):
        try:
            raw_config: dict[str, Any] = msgspec.json.decode(text, type=dict)
            if (model_type := raw_config.get("model_type")) not in model_types:
                raise InputError(
                    f"model_type {model_type!r} is not supported; use {', '.join(model_types)}"
                )
            config = {(aliases or {}).get(key, key): value for key, value in raw_config.items()}
            _validate_keys(config, config_class.__struct_fields__)
            return msgspec.convert(config, config_class)
        except msgspec.DecodeError as error:
            raise InputError(str(error)) from None


def _validate_keys(config: Mapping[str, Any], implemented_keys: Sequence[str]) -> None:
    errors = ErrorCollector()
    for key, value in config.items():
        if value is None or key in implemented_keys or _INERT_KEYS.fullmatch(key):
            continue
        if key not in _REQUIRED_VALUES:
            errors.add(key, "this key is not implemented; use a model without it")
        elif value != _REQUIRED_VALUES[key]:
            errors.add(key, f"only {_REQUIRED_VALUES[key]!r} is implemented, got {value!r:.50}")
    errors.raise_if_any()
