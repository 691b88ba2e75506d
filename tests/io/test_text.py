import gzip
import os

import hypothesis
import hypothesis.strategies as st
import pytest

from situated_jax import InputError
from situated_jax.io import text

ENCODERS = {
    "utf-8": str.encode,
    "utf-8 with BOM": lambda content: content.encode("utf-8-sig"),
    "utf-16": lambda content: content.encode("utf-16"),
    "utf-16, big-endian": lambda content: f"\ufeff{content}".encode("utf-16-be"),
    "utf-16 without BOM": lambda content: content.encode("utf-16-le"),
    "windows-1252": lambda content: content.encode("cp1252"),
    "gzipped windows-1252": lambda content: gzip.compress(content.encode("cp1252")),
}


def read_all_lines(path):
    with text.read_lines(path) as lines:
        return list(lines)


@pytest.mark.parametrize("encoding_name", ENCODERS)
@pytest.mark.parametrize("block_bytes", [3, 2**20])
def test_encodings_give_same_text(tmp_path, monkeypatch, encoding_name, block_bytes):
    monkeypatch.setattr(text, "BLOCK_BYTES", block_bytes)
    (path := tmp_path / "a").write_bytes(ENCODERS[encoding_name]("plain\r\n\rZoë\n“£5”…\r\nend"))
    assert text.read_text(path, 1) == "plain\n\nZoë\n“£5”…\nend"
    assert read_all_lines(path) == ["plain", "", "Zoë", "“£5”…", "end"]


@hypothesis.given(st.text("a £€°é猫😀,", max_size=8))
def test_short_utf8_is_detected(tmp_path_factory, content):
    (path := tmp_path_factory.getbasetemp() / "short").write_bytes(content.encode())
    assert text.read_text(path, 1) == content


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_pipe_read_does_not_block(monkeypatch, encoding):
    read_descriptor, write_descriptor = os.pipe()
    with (
        os.fdopen(read_descriptor) as stdin,
        os.fdopen(write_descriptor, "wb", buffering=0) as writer,
    ):
        monkeypatch.setattr("sys.stdin", stdin)
        writer.write("é\nb\r\n".encode(encoding))
        with text.read_lines() as lines:
            assert next(text.iter_chunks(lines, 100)) == ["é", "b"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (gzip.compress(b"a" * 1000)[:-9], "the gzip file is damaged or truncated"),
        (gzip.compress(b"a" * 2 * 10**6), "larger than the limit of 1 MB"),
        (b"\x81\x8d\xff", "not text in UTF-8, UTF-16 or Windows-1252"),
        (b"caf\xc3\xa9 caf\xe9", "not text in UTF-8, UTF-16 or Windows-1252"),
    ],
    ids=["truncated", "large", "binary", "mixed"],
)
def test_invalid_content_raises(tmp_path, content, message):
    (path := tmp_path / "a").write_bytes(content)
    with pytest.raises(InputError, match=f"a: {message}"):
        text.read_text(path, 1)


def test_tilde_expansion(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "a").write_text("b")
    assert (text.read_text("~/a", 1), read_all_lines("~/a")) == ("b", ["b"])


@pytest.mark.parametrize("value", [None, 0, ["a"], b"a", "a\0"])
def test_non_path_raises(value):
    for read in (read_all_lines, lambda path: text.read_text(path, 1)):
        with pytest.raises(InputError, match="expected a path"):
            read(value)
