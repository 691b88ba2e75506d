import shutil

import pytest

from situated_jax import InputError, coco
from situated_jax.coco import origin

from references import toy_coco

SETTINGS = {"coco": "data", "train_split": "train2017", "test_split": "val2017"}


@pytest.mark.parametrize("recorded", [None, "/moved/away/data"])
def test_relative_path_is_resolved_by_checksum(tmp_path, monkeypatch, recorded):
    expected = toy_coco.write_both_splits(tmp_path / "project" / "data")
    toy_coco.write_both_splits(tmp_path / "elsewhere" / "data", repeats=2)
    monkeypatch.chdir(tmp_path / "elsewhere")
    checksum = coco.compute_checksum(expected, ["train2017", "val2017"])
    workdir = tmp_path / "project" / "runs" / "grounding"
    assert origin.find_annotations(recorded, SETTINGS, checksum, workdir) == expected
    shutil.rmtree(expected)
    with pytest.raises(InputError, match="name them with --coco"):
        origin.find_annotations(recorded, SETTINGS, checksum, workdir)
