import numpy as np
import pandas as pd

from situated_jax.io.spreadsheets import write_csv
from situated_jax.io.tables import read_table


def write_and_read_lines(tmp_path, **columns):
    write_csv(tmp_path / "a.csv", pd.DataFrame(columns))
    return (tmp_path / "a.csv").read_text().splitlines()[1:]


def test_missing_values_are_empty(tmp_path):
    assert write_and_read_lines(
        tmp_path,
        nullable=pd.array([1, None], "Int8"),
        category=pd.Categorical(["a", None]),
        text=["b", None],
        single=np.array([0.1, np.nan], np.float32),
        timestamp=[12345678.0, np.nan],
    ) == ["1,a,b,0.1,12345678", ",,,,"]


def test_formulas_are_escaped(tmp_path):
    cells = ["-.5", "-0,5", "+1e-3", "=1+1", "@a", "-a(1)", "+cmd|x!A0"]
    assert write_and_read_lines(tmp_path, a=cells) == [
        "-.5",
        '"-0,5"',
        "+1e-3",
        *(f"'{c}" for c in cells[3:]),
    ]


def test_signed_label_round_trip(tmp_path):
    labels = ["+animate", "-animate"]
    assert write_and_read_lines(tmp_path, label=labels) == [" +animate", " -animate"]
    assert [row["label"] for row in read_table(tmp_path / "a.csv", ["label"]).values()] == labels
