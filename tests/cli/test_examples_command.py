from pathlib import Path

from situated_jax import examples


def test_edited_example_is_preserved(situated, rejected, tmp_path):
    for _ in range(2):
        copies = map(Path, situated("examples", f"--out={tmp_path}").splitlines())
        expected = {path.name: path.read_bytes() for path in examples.FILES.iterdir()}
        assert {path.name: path.read_bytes() for path in copies} == expected
    (tmp_path / "items.csv").write_text("mine")
    assert "items.csv" in rejected("examples", f"--out={tmp_path}")
    assert (tmp_path / "items.csv").read_text() == "mine"
