import numpy as np
import pytest
import safetensors.numpy

from situated_jax import InputError
from situated_jax.nn.pretrained import bert_weights, hub, llama_weights

from references import toy_encoder, toy_llama


@pytest.fixture
def llama_directory(tmp_path):
    return toy_llama.write(tmp_path / "llama")


@pytest.mark.parametrize(
    ("edits", "message"),
    [
        ({"model_type": "gpt2"}, "model_type 'gpt2' is not supported"),
        ({"quantization_config": {"bits": 4}}, "quantization_config: this key is not implemented"),
        ({"logit_scale": 0.5}, "logit_scale: this key is not implemented"),
        ({"use_sliding_window": True}, "use_sliding_window: only False"),
        ({"partial_rotary_factor": 0.5}, "partial_rotary_factor: only 1"),
        ({"layer_types": ["sliding_attention"]}, "layer_types"),
        ({"attention_bias": True}, "attention_bias"),
        ({"hidden_act": "gelu"}, "hidden_act"),
        ({"rope_scaling": {"rope_type": "yarn"}}, "'yarn'"),
        ({"rope_parameters": {"partial_rotary_factor": 0.5}}, "partial_rotary_factor"),
        ({"bos_token_id": None}, "neither bos_token_id nor eos_token_id"),
    ],
)
def test_unimplemented_llama_config_is_rejected(llama_directory, edits, message):
    toy_llama.edit_config(llama_directory, edits)
    with pytest.raises(InputError, match=message):
        llama_weights.load(llama_directory)


@pytest.mark.parametrize(
    "edits", [{"is_decoder": True}, {"position_embedding_type": "relative_key"}, {"auto_map": {}}]
)
def test_unimplemented_encoder_config_is_rejected(tmp_path, edits):
    toy_llama.edit_config(directory := toy_encoder.write_encoder(tmp_path / "bert"), edits)
    with pytest.raises(InputError, match=next(iter(edits))):
        bert_weights.load(directory)


def test_inert_keys_are_accepted(llama_directory):
    edits = {"torch_dtype": "bfloat16", "attention_dropout": 0.1, "quantization_config": None}
    toy_llama.edit_config(llama_directory, edits | {"use_sliding_window": False})
    assert len(llama_weights.load(llama_directory).layers) == toy_llama.LAYERS


def test_start_token_defaults_to_eos(llama_directory):
    toy_llama.edit_config(llama_directory, {"bos_token_id": None, "eos_token_id": [2, 5]})
    assert llama_weights.load(llama_directory).start_token == 2


def test_integer_weights_are_rejected(llama_directory):
    weights = safetensors.numpy.load_file(path := llama_directory / hub.WEIGHTS)
    weights["lm_head.weight"] = weights["lm_head.weight"].astype(np.int8)
    safetensors.numpy.save_file(weights, path)
    with pytest.raises(InputError, match="dtype I8; quantised"):
        llama_weights.load(llama_directory)


def test_roberta_positions_start_at_2_by_default(tmp_path, monkeypatch):
    monkeypatch.setattr(bert_weights, "MIN_POSITIONS", 1)
    directory = toy_encoder.write_encoder(tmp_path / "bert")
    bert_positions = bert_weights.load(directory).params["embeddings"]["positions"]["embedding"]
    toy_llama.edit_config(directory, {"model_type": "roberta"})
    positions = bert_weights.load(directory).params["embeddings"]["positions"]["embedding"]
    np.testing.assert_array_equal(positions, bert_positions[2:])
