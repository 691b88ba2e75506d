import hypothesis
import hypothesis.strategies as st
import numpy as np
import pytest

from situated_jax.gaze.config import LANGUAGE_MODEL
from situated_jax.nn.pretrained import hub, language_model, prefix_tree
from situated_jax.nn.pretrained.language_model import LanguageModel

from references import toy_llama

TEXTS = [
    "The boy will eat the cake",
    "The boy will eat the shuttlecock",
    "The boy will move the ball",
    "The boy",
    "",
    "She saw the extraordinarily uncharacteristic wheelbarrow",
    "The boy will eat the cake",
]


@pytest.mark.parametrize("chunk", [language_model.CHUNK_SIZE, 4])
def test_log_probabilities_equal_reference(toy_language_model, monkeypatch, chunk):
    monkeypatch.setattr(language_model, "CHUNK_SIZE", chunk)
    model = LanguageModel(str(toy_language_model))
    expected = [
        toy_llama.compute_log_probability(toy_language_model, model.tokens(x)) for x in TEXTS
    ]
    np.testing.assert_allclose(model.compute_log_probabilities(TEXTS), expected, atol=1e-3)


@hypothesis.given(st.lists(st.lists(st.integers(1, 3), max_size=6), min_size=1, max_size=12))
def test_trie_nodes_attend_only_to_ancestors(tails):
    sequences = [(0, *tail) for tail in tails]
    prefixes = sorted({sequence[: n + 1] for sequence in sequences for n in range(len(sequence))})
    tree, last_node = prefix_tree.build(sequences)
    assert [prefixes[last_node[sequence]] for sequence in sequences] == sequences
    visible, path = [], np.zeros(7, int)
    for chunk in prefix_tree.iter_chunks(tree, size=3, path_length=7):
        tokens = np.r_[path, chunk.tokens]
        visible += [tuple(tokens[row]) for row in chunk.is_visible[: len(chunk.nodes)]]
        path = tokens[chunk.next_path]
    assert visible == prefixes


def compute_max_difference(directory):
    import torch
    import transformers

    model = LanguageModel(str(directory))
    reference = transformers.AutoModelForCausalLM.from_pretrained(directory, dtype=torch.float32)
    expected = []
    for tokens in (torch.tensor(model.tokens(text)) for text in TEXTS):
        with torch.no_grad():
            predicted = reference(tokens[None]).logits[0].log_softmax(-1)
        expected.append(float(predicted[:-1].gather(1, tokens[1:, None]).sum()))
    return abs(model.compute_log_probabilities(TEXTS) - expected).max()


@pytest.mark.peers
def test_default_model_equals_transformers():
    assert compute_max_difference(hub.locate(LANGUAGE_MODEL)) < 1e-3


LINEAR_ROPE = {"rope_type": "linear", "rope_theta": 100.0, "factor": 8.0}
LLAMA3_ROPE = LINEAR_ROPE | {"rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0}


@pytest.mark.peers
@pytest.mark.parametrize(
    ("model_type", "options", "edits"),
    [
        ("llama", {"rope_parameters": LINEAR_ROPE}, {}),
        ("llama", {"rope_parameters": LLAMA3_ROPE | {"original_max_position_embeddings": 32}}, {}),
        ("llama", {"max_position_embeddings": 128}, {"rope_parameters": LLAMA3_ROPE}),
        ("llama", {}, {"rope_scaling": LINEAR_ROPE}),
        ("llama", {}, {"tie_word_embeddings": True}),
        ("llama", {"tie_word_embeddings": True, "bos_token_id": None}, {}),
        ("qwen2", {"eos_token_id": 2}, {}),
        ("qwen3", {"eos_token_id": [2, 3], "head_dim": 12, "tie_word_embeddings": True}, {}),
    ],
)
def test_random_model_equals_transformers(tmp_path, model_type, options, edits):
    import torch
    import transformers

    sizes = {"hidden_size": 32, "intermediate_size": 8, "num_hidden_layers": 2, "vocab_size": 70}
    config = transformers.AutoConfig.for_model(
        model_type, **sizes, **options, num_attention_heads=4, num_key_value_heads=2
    )
    torch.manual_seed(0)
    reference = transformers.AutoModelForCausalLM.from_config(config)
    for parameter in reference.parameters():  # biases and norms too, whose defaults are neutral
        parameter.data.normal_(std=0.5)
    reference.save_pretrained(directory := toy_llama.write(tmp_path / "model"))
    toy_llama.edit_config(directory, edits)
    assert compute_max_difference(directory) < 1e-3
