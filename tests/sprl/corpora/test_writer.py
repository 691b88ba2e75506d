"""Output files: containers, and values that spreadsheets would alter."""

import gzip

import openpyxl
import pytest

from situated_jax import InputError, sprl
from situated_jax.sprl import Annotation, Relation
from situated_jax.sprl.corpora.writer import write_annotations

LINES = [Annotation("cat on mat", (Relation((4, 6), (0, 3), (7, 10)),), fields={"id": "#N/A"})]


def test_workbook_keeps_error_code_as_text(tmp_path):
    write_annotations(LINES, tmp_path / "labels.xlsx")
    cell = openpyxl.load_workbook(tmp_path / "labels.xlsx").active["B2"]
    assert (cell.value, cell.data_type) == ("#N/A", "s")


@pytest.mark.parametrize("name", ["labels.jsonl", "labels.csv", "labels.tsv", "labels.conll"])
def test_gz_suffix_compresses(tmp_path, name):
    plain, packed = tmp_path / name, tmp_path / f"{name}.gz"
    write_annotations(LINES, plain)
    write_annotations(LINES, packed)
    assert gzip.decompress(packed.read_bytes()) == plain.read_bytes()
    assert sprl.read_annotations(packed) == sprl.read_annotations(plain)


def test_gzipped_workbook_is_rejected(tmp_path):
    with pytest.raises(InputError, match="already compressed"):
        write_annotations(LINES, tmp_path / "labels.xlsx.gz")
    assert not any(tmp_path.iterdir())


def test_workbook_keeps_long_integers_exactly(tmp_path):
    ids = [2**62 + 1, -(10**15) - 1, 10**15 - 1]
    write_annotations([Annotation("a", fields={"id": id_}) for id_ in ids], tmp_path / "a.xlsx")
    cells = [cell.value for cell in openpyxl.load_workbook(tmp_path / "a.xlsx").active["B"][1:]]
    assert cells == [str(ids[0]), str(ids[1]), ids[2]]
