"""A small random Llama checkpoint, and a slow reference implementation of its forward pass."""

import json
import string

import numpy as np
import safetensors.numpy
from scipy.special import expit, log_softmax, softmax

from references.toy_encoder import build_tokenizer_json

SIZE, HEADS, KEY_HEADS, LAYERS, INNER = 16, 4, 2, 2, 24
HEAD_SIZE = SIZE // HEADS
WORDS = ["the", "boy", "will", "eat", "move", "cake", "ball", "look", "at", "man", "she", "saw"]


def write(directory):
    """Writes the checkpoint. Words outside `WORDS` are tokenised letter by letter."""
    letters = [prefix + token for prefix in ("", "##") for token in string.ascii_lowercase]
    vocabulary = {token: n for n, token in enumerate(["[UNK]", "[CLS]", "[SEP]", *WORDS, *letters])}
    directory.mkdir()
    (directory / "tokenizer.json").write_text(json.dumps(build_tokenizer_json(vocabulary)))
    settings = {"num_attention_heads": HEADS, "num_hidden_layers": LAYERS, "bos_token_id": 1}
    (directory / "config.json").write_text(json.dumps(settings | {"model_type": "llama"}))
    shapes = {"model.norm": (SIZE,)}
    shapes |= dict.fromkeys(["model.embed_tokens", "lm_head"], (len(vocabulary), SIZE))
    for layer in (f"model.layers.{index}." for index in range(LAYERS)):
        for name in ("input_layernorm", "post_attention_layernorm"):
            shapes[layer + name] = (SIZE,)
        for name, heads in zip("qkvo", (HEADS, KEY_HEADS, KEY_HEADS, HEADS), strict=True):
            shapes[f"{layer}self_attn.{name}_proj"] = heads * HEAD_SIZE, SIZE
        shapes |= {f"{layer}mlp.{name}_proj": (INNER, SIZE) for name in ("gate", "up")}
        shapes[f"{layer}mlp.down_proj"] = SIZE, INNER
    rng = np.random.default_rng(0)
    weights = {f"{n}.weight": rng.normal(0, 0.5, s).astype(np.float32) for n, s in shapes.items()}
    safetensors.numpy.save_file(weights, directory / "model.safetensors")
    return directory


def edit_config(directory, edits):
    """Merges `edits` into a checkpoint's config.json."""
    path = directory / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | edits))


def compute_log_probability(directory, tokens):
    """Returns the log probability of `tokens[1:]`, looping over positions and heads."""
    stored = safetensors.numpy.load_file(directory / "model.safetensors")
    w = {name.removeprefix("model.").removesuffix(".weight"): stored[name] for name in stored}

    def normalise(x, name):
        return x / np.sqrt((x**2).mean(-1, keepdims=True) + 1e-6) * w[name]

    def rotate(head, position):
        pairs = head[: HEAD_SIZE // 2] + 1j * head[HEAD_SIZE // 2 :]
        pairs *= np.exp(1j * position / 10_000 ** (np.arange(0, HEAD_SIZE, 2) / HEAD_SIZE))
        return np.r_[pairs.real, pairs.imag]

    x = w["embed_tokens"][list(tokens)].astype(float)
    for layer in (f"layers.{index}." for index in range(LAYERS)):
        h = normalise(x, layer + "input_layernorm")
        q, k, v = (
            (h @ w[f"{layer}self_attn.{name}_proj"].T).reshape(len(x), -1, HEAD_SIZE)
            for name in "qkv"
        )
        attended = np.zeros_like(q)
        for query_index, head in np.ndindex(len(x), HEADS):
            group = head // (HEADS // KEY_HEADS)
            keys = np.array(
                [rotate(k[key_index, group], key_index) for key_index in range(query_index + 1)]
            )
            attention = softmax(keys @ rotate(q[query_index, head], query_index) / HEAD_SIZE**0.5)
            attended[query_index, head] = attention @ v[: query_index + 1, group]
        x += attended.reshape(x.shape) @ w[layer + "self_attn.o_proj"].T
        h = normalise(x, layer + "post_attention_layernorm")
        gate, up = (h @ w[f"{layer}mlp.{name}_proj"].T for name in ("gate", "up"))
        x += (gate * expit(gate) * up) @ w[layer + "mlp.down_proj"].T
    predicted = log_softmax(normalise(x, "norm") @ w["lm_head"].T, axis=1)
    return sum(predicted[index, token] for index, token in enumerate(tokens[1:]))
