"""Tiny untrained encoders in the format of transformers, and a synthetic corpus for them."""

import itertools
import json

NOUNS = ("cat", "table", "tree", "house", "bench", "woman", "car")
TEMPLATES = (
    ("there is {0} {1} {2} .", "in front of", True, "direction"),
    ("{1} {2} there is {0} .", "near", True, "distance"),
    ("there is {0} {1} .", "on the left", False, "direction"),
    ("we talk about {0} with {2} .", None, True, None),
)


def generate_corpus_lines():
    for first, second in itertools.permutations(NOUNS, 2):
        for template, indicator, has_landmark, relation_type in TEMPLATES:
            roles = {"indicator": indicator, "trajector": f"a small {first}"}
            roles["landmark"] = f"the {second}" if has_landmark else None
            text = template.format(roles["trajector"], indicator, roles["landmark"])
            spans = {
                role: phrase and [text.index(phrase), text.index(phrase) + len(phrase)]
                for role, phrase in roles.items()
            }
            yield {
                "text": text,
                "relations": [spans | {"type": relation_type}] if indicator else [],
            }


def write_corpus(path):
    path.write_text("\n".join(map(json.dumps, generate_corpus_lines())))
    return path


def build_tokenizer_json(vocabulary):
    """Returns a WordPiece tokenizer.json. It is a literal because the library has two APIs."""
    return {
        "version": "1.0",
        "added_tokens": [],
        "normalizer": {
            "type": "BertNormalizer",
            "clean_text": True,
            "handle_chinese_chars": True,
            "strip_accents": None,
            "lowercase": True,
        },
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {"type": "BertProcessing", "sep": ["[SEP]", 2], "cls": ["[CLS]", 1]},
        "model": {
            "type": "WordPiece",
            "unk_token": "[UNK]",
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
            "vocab": vocabulary,
        },
    }


def write_encoder(directory, size=32, layers=2, texts=()):
    """Writes a random BERT model, without PyTorch.

    Args:
      directory: The new directory.
      size: The hidden size.
      layers: The number of layers.
      texts: The source of the vocabulary; by default the synthetic corpus.

    Returns:
      `directory`.
    """
    import numpy as np
    import safetensors.numpy

    texts = texts or [line["text"] for line in generate_corpus_lines()]
    words = sorted({word for text in texts for word in text.split()})
    vocabulary = {word: n for n, word in enumerate(["[UNK]", "[CLS]", "[SEP]", *words])}
    directory.mkdir()
    (directory / "tokenizer.json").write_text(json.dumps(build_tokenizer_json(vocabulary)))
    settings = {"model_type": "bert", "num_attention_heads": 2, "num_hidden_layers": layers}
    (directory / "config.json").write_text(json.dumps(settings))
    rows = {"word": len(vocabulary), "position": 64, "token_type": 1}
    shapes = {f"embeddings.{name}_embeddings": (count, size) for name, count in rows.items()}
    shapes["embeddings.LayerNorm"] = (size,)
    for layer in (f"encoder.layer.{index}" for index in range(layers)):
        for name in ("query", "key", "value"):
            shapes[f"{layer}.attention.self.{name}"] = size, size
        for name in ("attention.output", "intermediate", "output"):
            shapes[f"{layer}.{name}.dense"] = size, size
            shapes[f"{layer}.{name}.LayerNorm"] = (size,)
    rng, weights = np.random.default_rng(0), {}
    for name, shape in shapes.items():
        values = np.ones(shape) if len(shape) == 1 else rng.normal(0, 0.1, shape)
        weights[f"{name}.weight"] = values.astype(np.float32)
        weights[f"{name}.bias"] = np.zeros(shape[0], np.float32)
    safetensors.numpy.save_file(weights, directory / "model.safetensors")
    return directory
