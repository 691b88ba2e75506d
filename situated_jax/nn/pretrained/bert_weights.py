"""Loading BERT, RoBERTa and DistilBERT checkpoints as parameters of `bert`'s layers."""

import re
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec

from situated_jax.errors import InputError, error_context
from situated_jax.io.paths import as_path
from situated_jax.nn.params import Params
from situated_jax.nn.pretrained import hub
from situated_jax.nn.pretrained.bert import Architecture
from situated_jax.nn.pretrained.model_config import PositiveInt, read_config

SHORT_NAMES = {
    "all-minilm-l6-v2": "sentence-transformers/all-MiniLM-L6-v2",
    "bert-base": "google-bert/bert-base-uncased",
    "bert-base-uncased": "google-bert/bert-base-uncased",
    "bert-base-cased": "google-bert/bert-base-cased",
    "roberta-base": "FacebookAI/roberta-base",
    "distilbert-base-uncased": "distilbert/distilbert-base-uncased",
}
MODEL_TYPES = ("bert", "roberta", "xlm-roberta", "distilbert")
MIN_POSITIONS = 64  # the longest token sequence that any caller encodes
# The key of each submodule in a layer's parameters, with its name in BERT and in DistilBERT.
SUBMODULE_NAMES = {
    "query": ("attention.self.query", "attention.q_lin"),
    "key": ("attention.self.key", "attention.k_lin"),
    "value": ("attention.self.value", "attention.v_lin"),
    "attended": ("attention.output.dense", "attention.out_lin"),
    "attended_norm": ("attention.output.LayerNorm", "sa_layer_norm"),
    "widen": ("intermediate.dense", "ffn.lin1"),
    "narrow": ("output.dense", "ffn.lin2"),
    "norm": ("output.LayerNorm", "output_layer_norm"),
}
DISTILBERT_ALIASES = {
    "n_heads": "num_attention_heads",
    "n_layers": "num_hidden_layers",
    "activation": "hidden_act",
}


class PretrainedEncoder(NamedTuple):
    """An encoder's sizes, parameters and tokenizer."""

    architecture: Architecture
    params: Params  # "embeddings", "layer0", "layer1", ...
    tokenizer: str  # the text of tokenizer.json


class _Config(msgspec.Struct):
    model_type: str
    num_attention_heads: PositiveInt
    num_hidden_layers: PositiveInt
    hidden_act: Literal["gelu"] = "gelu"
    layer_norm_eps: float = 1e-12
    pad_token_id: int | None = None


def resolve_name(name: str) -> str:
    """Returns the absolute path if `name` is a directory, or else the full repository name."""
    directory = as_path(name)
    return str(directory.absolute()) if directory.is_dir() else SHORT_NAMES.get(name.lower(), name)


def locate(name: str) -> Path:
    """Returns the directory of the encoder with this path, short name or repository name."""
    with error_context("--encoder"):
        return hub.locate(resolve_name(name))


def load(directory: Path, layers: int | None = None) -> PretrainedEncoder:
    """Loads the encoder in `directory`, truncated to its lowest `layers` layers."""
    config = read_config(directory, _Config, MODEL_TYPES, DISTILBERT_ALIASES)
    layer_count = min(layers or config.num_hidden_layers, config.num_hidden_layers)
    with hub.open_weights(directory, rename=_normalize_name) as weights:
        params = {"embeddings": _read_embeddings(config, weights)}
        params |= {f"layer{i}": _read_layer(config, weights, i) for i in range(layer_count)}
    tokens, positions = (len(params["embeddings"][n]["embedding"]) for n in ("tokens", "positions"))
    size, inner_size = params["layer0"]["widen"]["kernel"].shape
    heads = config.num_attention_heads
    if size % heads:
        raise InputError(f"{directory}: config.json's {heads} heads do not divide {size} units")
    if positions < MIN_POSITIONS:
        raise InputError(
            f"{directory}: expected at least {MIN_POSITIONS} position embeddings, got {positions}"
        )
    architecture = Architecture(
        tokens, positions, size, inner_size, heads, layer_count, config.layer_norm_eps
    )
    return PretrainedEncoder(architecture, params, hub.read_tokenizer(directory))


def _normalize_name(name: str) -> str:
    """Removes the prefixes and legacy spellings in which checkpoints differ."""
    name = re.sub(r"^(bert\.|roberta\.|distilbert\.)?(encoder\.|transformer\.)?", "", name)
    return name.replace(".gamma", ".weight").replace(".beta", ".bias")


def _read_submodule(weights: hub.WeightReader, name: str) -> Params:
    weight, bias = weights.read(f"{name}.weight"), weights.read(f"{name}.bias")
    return {"scale" if weight.ndim == 1 else "kernel": weight.T.copy(), "bias": bias}


def _read_embeddings(config: _Config, weights: hub.WeightReader) -> Params:
    """Adds the embedding of token type 0, the only type in use, to the position embeddings."""
    positions = weights.read("embeddings.position_embeddings.weight")
    if "roberta" in config.model_type:  # positions start after the padding id, which defaults to 1
        positions = positions[(1 if config.pad_token_id is None else config.pad_token_id) + 1 :]
    if config.model_type != "distilbert":
        positions = positions + weights.read("embeddings.token_type_embeddings.weight")[0]
    return {
        "tokens": {"embedding": weights.read("embeddings.word_embeddings.weight")},
        "positions": {"embedding": positions},
        "norm": _read_submodule(weights, "embeddings.LayerNorm"),
    }


def _read_layer(config: _Config, weights: hub.WeightReader, index: int) -> Params:
    name_index = int(config.model_type == "distilbert")
    return {
        key: _read_submodule(weights, f"layer.{index}.{names[name_index]}")
        for key, names in SUBMODULE_NAMES.items()
    }
