"""The adapter network in PyTorch and in ONNX Runtime: the baselines of labelling.py.

Each baseline has merged adapters, takes batches sorted by length, and uses this package's
tokenization and decoding.
"""

import copy

import numpy as np
import onnxruntime
import torch
import torch.nn.functional as F
from onnxruntime import quantization

from situated_jax.sprl.models.adapter import inference, model
from situated_jax.sprl.models.adapter.model import PAIR_ROLES, WORD_TASK_COUNT, Outputs
from situated_jax.sprl.preprocessing.windows import WIDTH


def build_linear(*layers):
    """Returns one linear module whose outputs are those of `layers`, concatenated."""
    kernel, bias = (np.hstack([layer[name] for layer in layers]) for name in ("kernel", "bias"))
    module = torch.nn.Linear(*kernel.shape, device="meta")
    weights = {"weight": torch.tensor(kernel.T.copy()), "bias": torch.tensor(bias)}
    module.load_state_dict(weights, assign=True)
    return module


def build_layer_norm(params, epsilon):
    module = torch.nn.LayerNorm(len(params["scale"]), epsilon)
    module.load_state_dict(
        {"weight": torch.tensor(params["scale"]), "bias": torch.tensor(params["bias"])}
    )
    return module


class Layer(torch.nn.Module):
    def __init__(self, architecture, params):
        super().__init__()
        self.heads = architecture.heads
        self.project = build_linear(params["query"], params["key"], params["value"])
        self.attended = build_linear(params["attended"])
        self.attended_norm = build_layer_norm(params["attended_norm"], architecture.epsilon)
        self.widen, self.narrow = build_linear(params["widen"]), build_linear(params["narrow"])
        self.norm = build_layer_norm(params["norm"], architecture.epsilon)

    def forward(self, states, mask):
        rows, width, size = states.shape
        query, key, value = (
            projection.view(rows, width, self.heads, -1).transpose(1, 2)
            for projection in self.project(states).chunk(3, -1)
        )
        attended = F.scaled_dot_product_attention(query, key, value, mask)
        attended = self.attended(attended.transpose(1, 2).reshape(rows, width, size))
        states = self.attended_norm(states + attended)
        return self.norm(states + self.narrow(F.gelu(self.widen(states))))


class Network(torch.nn.Module):
    """A result of `merged.merge` in PyTorch. The padding token is -1."""

    def __init__(self, merged):
        super().__init__()
        architecture, params = merged.architecture, merged.params
        self.tokens, self.positions = (
            torch.nn.Parameter(torch.tensor(params["embeddings"][name]["embedding"]))
            for name in ("tokens", "positions")
        )
        self.norm = build_layer_norm(params["embeddings"]["norm"], architecture.epsilon)
        self.layers = torch.nn.ModuleList(
            Layer(architecture, params[name]) for name in architecture.layer_names
        )
        self.heads = torch.nn.ModuleDict(
            {name: build_linear(head) for name, head in params["heads"].items()}
        )
        self.register_buffer("distances", torch.tensor(model.encode_distances(WIDTH)))

    def forward(self, tokens):
        rows, width = tokens.shape
        states = self.norm(F.embedding(tokens.clamp(min=0), self.tokens) + self.positions[:width])
        mask = -1e4 * (tokens < 0)[:, None, None].to(states.dtype)
        for layer in self.layers:
            states = layer(states, mask)
        words, triggers, fillers = (
            F.gelu(self.heads[f"{name}_hidden"](states), approximate="tanh")
            for name in ("word", "trigger", "filler")
        )
        queries, keys, distance_weights = (
            self.heads[name](inputs).view(rows, width, len(PAIR_ROLES), -1)
            for name, inputs in (("query", triggers), ("key", fillers), ("distance", triggers))
        )
        pairs = queries.transpose(1, 2) @ keys.permute(0, 2, 3, 1) / model.ROLE_SIZE**0.5
        pairs = pairs.permute(0, 2, 3, 1)
        pairs = pairs + self.distances[:width, :width] @ distance_weights.transpose(2, 3)
        words = self.heads["word"](words).float()
        return (
            torch.sigmoid(words[..., :WORD_TASK_COUNT] + model.WORD_PRIOR),
            torch.softmax(words[..., WORD_TASK_COUNT:], -1),
            torch.sigmoid(pairs.float() + model.PAIR_PRIOR),
        )


def make_torch_forward(module, dtype):
    module = copy.deepcopy(module).to(dtype).eval()

    @torch.inference_mode()
    def forward(tokens):
        return [output.numpy() for output in module(torch.from_numpy(tokens))]

    return forward


def export_int8(module, directory):
    """Writes int8.onnx, with dynamic per-channel quantization."""
    torch.onnx.export(
        module.eval(),
        (torch.ones(3, 5, dtype=torch.int64),),
        directory / "float32.onnx",
        input_names=["tokens"],
        dynamic_axes={"tokens": {0: "rows", 1: "width"}},
        opset_version=20,
        dynamo=False,
    )
    quantization.quantize_dynamic(
        directory / "float32.onnx", directory / "int8.onnx", ["MatMul"], per_channel=True
    )


def make_onnx_forward(path):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = torch.get_num_threads()
    # Otherwise its idle threads spin, and slow down the next measurement.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(path, options)
    return lambda tokens: session.run(None, {"tokens": tokens})


def make_predictor(predictor, forward, batch_tokens):
    """Returns a prediction function that runs a baseline's network.

    Args:
      predictor: This package's `Predictor`, for tokenization and decoding.
      forward: The baseline's network.
      batch_tokens: The approximate number of tokens in a batch.
    """

    def iter_batches(windows):
        indices = sorted(range(len(windows)), key=lambda index: -len(windows[index].tokens))
        while indices:
            row_count = batch_tokens // len(windows[indices[0]].tokens)
            yield indices[:row_count]
            indices = indices[row_count:]

    def predict(lines):
        windows, labels = predictor.split(lines), {}
        for indices in iter_batches(windows):
            tokens = np.full((len(indices), len(windows[indices[0]].tokens)), -1)
            for row, index in enumerate(indices):
                tokens[row, : len(windows[index].tokens)] = windows[index].tokens
            outputs = Outputs(*forward(tokens))
            for row, index in enumerate(indices):
                line = lines[windows[index].line_index]
                labels[index] = predictor.decode(line, windows[index], outputs, row * WIDTH)
        return inference.collect_annotations(lines, windows, labels)

    return predict
