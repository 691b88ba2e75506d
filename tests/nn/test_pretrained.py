import contextlib
import hashlib
import http.server
import json
import threading

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
from huggingface_hub import constants

from situated_jax import InputError
from situated_jax.nn.pretrained import bert_weights, hub
from situated_jax.nn.pretrained.tokenizer import Tokenizer

from references import toy_encoder

COMMIT = "c" * 40


@pytest.fixture
def model(tmp_path):
    return toy_encoder.write_encoder(tmp_path / "model")


@contextlib.contextmanager
def serve_hub(model, monkeypatch, status=200):
    """Serves `model` on loopback under every name, with HTTP `status`. Yields the requests."""
    files, requests = {path.name: path.read_bytes() for path in model.iterdir()}, []
    tree = [{"type": "file", "path": name, "size": len(files[name]), "oid": "0"} for name in files]

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            listing = tree if "/tree/" in self.path else {"id": "our/toy", "sha": COMMIT}
            body = files.get(self.path.rpartition("/")[2], json.dumps(listing).encode())
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.send_header("ETag", hashlib.sha256(body).hexdigest())
            self.send_header("X-Repo-Commit", COMMIT)
            if status == 404:
                self.send_header("X-Error-Code", "RepoNotFound")
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(body)

        do_HEAD = do_GET

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        url = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(constants, "ENDPOINT", url)
        template = url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(model.parent / "cache"))
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield requests
        server.shutdown()


def test_cached_model_needs_no_network(model, monkeypatch):
    with serve_hub(model, monkeypatch) as requests:
        directory = hub.locate("our/toy")
        assert hub.compute_checksum(directory) == hub.compute_checksum(model)
        requests.clear()
        assert hub.locate("our/toy") == directory
        assert not requests


@pytest.mark.parametrize("setting", ["HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"])
def test_download_accepts_very_large_timeout(model, monkeypatch, setting):
    monkeypatch.setattr(constants, setting, 1_500_000_000)
    with serve_hub(model, monkeypatch):
        assert hub.compute_checksum(hub.locate("our/toy")) == hub.compute_checksum(model)
    assert getattr(constants, setting) == 1_500_000_000


def test_pinned_model_is_verified_on_every_load(model, monkeypatch):
    monkeypatch.setitem(hub.PINS, "our/toy", hub.Pin(COMMIT, hub.compute_checksum(model)))
    with serve_hub(model, monkeypatch) as requests:
        directory = hub.locate("our/toy")
    assert all(COMMIT in path for path in requests)
    assert bert_weights.load(directory).architecture.heads == 2
    path = directory / hub.WEIGHTS
    content = path.read_bytes()
    for damaged in (content[:-100] + bytes(100), content[:-100]):
        path.write_bytes(damaged)
        with pytest.raises(InputError, match="wrong checksum"):
            bert_weights.load(directory)


def test_download_errors_name_their_cause(model, monkeypatch):
    with (
        serve_hub(model, monkeypatch, status=404),
        pytest.raises(InputError, match="no such public model"),
    ):
        hub.locate("our/toy")
    with pytest.raises(InputError, match=r"download .* failed .*refused"):  # the server has gone
        hub.locate("our/toy")


def test_sharded_bfloat16_weights_load(model):
    (model / hub.WEIGHTS).unlink()
    shards = {"first": "model-1-of-2.safetensors", "second": "model-2-of-2.safetensors"}
    for index, (name, shard) in enumerate(shards.items()):
        weight = np.full(3, index + 0.5, ml_dtypes.bfloat16)
        safetensors.numpy.save_file({name: weight}, model / shard)
    (model / hub.SHARD_INDEX).write_text(json.dumps({"weight_map": shards}))
    with hub.open_weights(hub.locate(str(model)), rename=str.upper) as weights:
        assert weights.read("FIRST").dtype == np.float32
        assert weights.read("SECOND").tolist() == [1.5] * 3
        with pytest.raises(InputError, match="has no weights 'third'"):
            weights.read("third")
    (model / shards["second"]).unlink()
    with pytest.raises(InputError, match="has no model-2-of-2"):
        hub.locate(str(model))


@pytest.mark.parametrize(
    "release", ["as installed", pytest.param("as transformers needs", marks=pytest.mark.peers)]
)
def test_tokenizer_ignores_padding_truncation_and_special_tokens(model, release):
    definition = json.loads(hub.read_tokenizer(model))
    vocabulary = definition["model"]["vocab"]
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    definition["added_tokens"] = [{"id": 2, "content": "[SEP]", "special": True} | flags]
    definition["truncation"] = {
        "direction": "Right", "max_length": 3, "strategy": "LongestFirst", "stride": 0
    }  # fmt: skip
    definition["padding"] = {
        "strategy": {"Fixed": 9}, "direction": "Right", "pad_to_multiple_of": None,
        "pad_id": 0, "pad_type_id": 0, "pad_token": "[UNK]",
    }  # fmt: skip
    tokenizer, words = Tokenizer(json.dumps(definition)), ["a", "cat", "near", "the", "tree"]
    assert tokenizer.encode(" ".join(words)) == [vocabulary[word] for word in words]
    assert tokenizer.get_special_tokens() == [1, 2]
    assert 2 not in tokenizer.encode("[SEP]")
