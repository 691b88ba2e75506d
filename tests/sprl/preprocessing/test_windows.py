import hypothesis
import hypothesis.strategies as st
import jax
import numpy as np
import pytest

from situated_jax import InputError
from situated_jax.nn import modules
from situated_jax.nn.pretrained import bert_weights
from situated_jax.sprl.corpora import reader
from situated_jax.sprl.models.encoder import inference
from situated_jax.sprl.models.encoder import model as model_module
from situated_jax.sprl.preprocessing import packing, windows
from situated_jax.sprl.preprocessing.augmentation import Augmenter

from references import toy_encoder


@pytest.fixture(scope="module")
def splitter(tmp_path_factory):
    directory = toy_encoder.write_encoder(tmp_path_factory.mktemp("toy") / "encoder")
    return windows.WindowSplitter(bert_weights.load(directory).tokenizer, {})


def compute_max_difference(directory, sentences):
    """Compares packed rows with PyTorch's states for one window at a time."""
    import torch
    import transformers

    encoder, reference = (
        bert_weights.load(directory),
        transformers.AutoModel.from_pretrained(directory).eval(),
    )
    shape = model_module.Shape(encoder.architecture, upper_layers=0, words=1, word_size=1)
    added = {
        "vectors": np.zeros((1, 1)),
        "heads": modules.init_params(model_module.Heads, shape, jax.random.key(0)),
    }
    text_windows = windows.WindowSplitter(encoder.tokenizer, {})(sentences)
    offsets, rows = packing.pack([len(item.tokens) for item in text_windows])
    assert rows < len(text_windows)
    text = packing.build_text(text_windows, offsets, rows)
    states, _ = jax.jit(lambda p: model_module.Tagger(shape, p).encode(text))(
        encoder.params | added
    )
    states, differences = np.reshape(states, (rows * windows.WIDTH, -1)), []
    for window, offset in zip(text_windows, offsets, strict=True):
        with torch.no_grad():
            expected = reference(torch.tensor(window.tokens)[None]).last_hidden_state[0].numpy()
        differences.append(abs(states[offset : offset + len(expected)] - expected).max())
    return max(differences)


SENTENCES = ["There is a cat in front of the café.", "near", "a tree , " * 15]


@pytest.mark.peers
@pytest.mark.parametrize("family", bert_weights.MODEL_TYPES)
def test_hidden_states_match_pytorch(family, tmp_path):
    import torch
    import transformers

    directory = toy_encoder.write_encoder(tmp_path / "encoder")
    sizes = {"vocab_size": 40, "hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
    # Number 39 is in no text, whereas RoBERTa gives its padding token no position.
    config = transformers.AutoConfig.for_model(family, **sizes, pad_token_id=39)
    model = transformers.AutoModelForMaskedLM.from_config(config)
    torch.manual_seed(0)
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter, std=0.3)
    model.save_pretrained(directory)
    assert compute_max_difference(directory, SENTENCES) < 1e-4


@pytest.mark.peers
def test_minilm_hidden_states_match_pytorch():
    assert compute_max_difference(bert_weights.locate("all-MiniLM-L6-v2"), SENTENCES) < 1e-4


@hypothesis.given(
    st.lists(st.sampled_from([*"a.,É🙂\t\u0301\ud800 ", "cat ", "tree " * 20]), max_size=30)
)
def test_central_words_partition_text(splitter, segments):
    line = "".join(segments)
    line_windows = splitter([line])
    central_spans = [
        tuple(span) for window in line_windows for span in window.spans[window.is_central]
    ]
    assert central_spans == sorted(set(central_spans))
    assert all(len(window.tokens) <= windows.WIDTH for window in line_windows)
    covered = "".join(line[start:end] for start, end in central_spans)
    assert [c for c in covered if c.isalpha()] == [c for c in line if c.isalpha()]


@hypothesis.given(st.lists(st.integers(1, windows.WIDTH), max_size=40))
def test_packing_is_valid(lengths):
    offsets, rows = packing.pack(lengths)
    used = [
        offset + n for offset, length in zip(offsets, lengths, strict=True) for n in range(length)
    ]
    assert len(set(used)) == len(used)
    assert all(
        p % windows.WIDTH + n <= windows.WIDTH for p, n in zip(offsets, lengths, strict=True)
    )
    assert rows <= 2 * sum(lengths) / windows.WIDTH + 1


def test_short_versions_are_cycled():
    stacked = packing.stack_versions([np.arange(2), np.arange(10, 13)])
    assert stacked.tolist() == [[0, 1, 0], [10, 11, 12]]


def test_leftward_bio_decoding():
    tags = np.eye(3)[[2, 0, 2, 2, 1, 1, 0]]
    assert inference.decode_phrases(tags, model_module.LEFTWARDS) == [(2, 4, 1), (5, 5, 1)]


def test_augmentation_preserves_roles(tmp_path):
    corpus = reader.read_corpus(toy_encoder.write_corpus(tmp_path / "corpus.jsonl"))

    def collect_phrases(lines):
        return {
            (role, text[slice(*span)], relation.type if role == 0 else None)
            for text, relations in lines
            for relation in relations
            for role, span in enumerate(relation.spans)
            if span
        }

    augment, rng = Augmenter(corpus), np.random.default_rng(0)
    augmented = [augment(line, 1, rng) for line in corpus]
    assert collect_phrases(augmented) == collect_phrases(corpus)
    assert len({line.text for line in augmented} - {line.text for line in corpus}) > 30


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("config.json", '{"model_type": "gpt2"}', "model_type 'gpt2'"),
        ("config.json", "{", "config.json"),
        ("model.safetensors", "nonsense", "cannot be read"),
    ],
)
def test_invalid_encoder_errors(tmp_path, name, content, message):
    directory = toy_encoder.write_encoder(tmp_path / "encoder")
    (directory / name).write_text(content)
    with pytest.raises(InputError, match=message):
        bert_weights.load(directory)
