import pytest

from situated_jax import InputError
from situated_jax.gaze.prediction.pool import read_pool
from situated_jax.gaze.stimuli.config import SheetConfig
from situated_jax.gaze.stimuli.trial_table import read_stimuli

from references import sheets


@pytest.fixture
def read_content(tmp_path):
    def read(content):
        (path := tmp_path / "pool.csv").write_text(content)
        pool = read_pool(path, read_stimuli(sheets.make_verb_trials(), SheetConfig()))
        return {label: str(name) for label, name in pool.items()}

    return read


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("drum\n\ntoy car\ncake\nDrum\n", {"drum": "drum", "toy car": "toy car"}),
        ("Name\ndrum\n", {"drum": "drum"}),
        ("id,image\n1,img/drum_color.png\n", {"img/drum_color.png": "drum"}),
        ("file;name\np01.png;drum\np02.png;cake\n", {"p01.png": "drum"}),
    ],
)
def test_pool_formats(read_content, content, expected):
    assert read_content(content) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [("p01.png\n", "--names"), ("cake\n", "already show"), ("\n", "pool.csv")],
)
def test_unusable_pool_is_rejected(read_content, content, message):
    with pytest.raises(InputError, match=message):
        read_content(content)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("header", ["", "name\r\n"])
def test_pool_encodings(tmp_path, encoding, header):
    (path := tmp_path / "pool.txt").write_bytes(f"{header}drum\r\npiñata \r\n".encode(encoding))
    stimuli = read_stimuli(sheets.make_verb_trials(), SheetConfig())
    assert list(read_pool(path, stimuli)) == ["drum", "piñata"]
