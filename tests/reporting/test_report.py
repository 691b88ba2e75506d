"""The base report class, its page and its LaTeX tables."""

import dataclasses

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from situated_jax import InputError, __version__
from situated_jax.reporting.latex import format_latex
from situated_jax.reporting.provenance import Provenance, collect_provenance, record_command
from situated_jax.reporting.report import Plot, Report, Table, format_cells

CELLS = pd.DataFrame({"item": ["<b>", "$x$"], "effect": [-0.0001, np.nan], "onset_ms": [1.6, 2.0]})


@dataclasses.dataclass(frozen=True, repr=False)
class ToyReport(Report):
    TITLE, COMMAND, FILE_NAMES, FIGURE_NAMES = "Toy", "toy run", ("items.csv",), ("line",)
    provenance: Provenance
    inputs: tuple = ()

    def build_tables(self):
        return [Table("Items", "A caption.", CELLS)]

    def build_files(self):
        return {"items.csv": CELLS}

    def build_plots(self):
        figure = Figure(figsize=(1, 1))
        figure.text(0.1, 0.5, r"$\unknown$")
        return [Plot("Line", "", "line", figure)]


@pytest.fixture
def report():
    with record_command(["toy", "run", "--out=a b"]):
        return ToyReport(collect_provenance({"rate": 0.5, "unset": None}, {"listener": "bundled"}))


def test_page_escapes_text_and_records_provenance(report):
    html = report.render_html()
    assert "<td>&lt;b&gt;</td><td>0.000</td><td>2</td>" in html
    for text in (__version__, "toy run &#39;--out=a b&#39;", "rate=0.5", "listener: bundled"):
        assert text in html
    assert "unset" not in html
    assert collect_provenance({}, {}).command == "(called from Python)"


@pytest.mark.renders
def test_save_is_deterministic_and_restores_rc_params(report, tmp_path):
    rc_params = dict(dict.items(matplotlib.rcParams))
    contents = []
    for name in ("first", "second"):
        dataclasses.replace(report).save(tmp_path / name)
        contents.append({path.name: path.read_bytes() for path in (tmp_path / name).glob("[!.]*")})
    assert contents[0] == contents[1]
    assert contents[0].keys() == {"items.csv", "line.png", "line.pdf", "report.html"}
    assert contents[0]["line.pdf"].startswith(b"%PDF")
    assert dict(dict.items(matplotlib.rcParams)) == rc_params


def test_save_rejects_edited_file(report, tmp_path):
    report.save(tmp_path)
    (tmp_path / "items.csv").write_text("edited")
    with pytest.raises(InputError, match=r"items\.csv: was edited"):
        report.save(tmp_path)
    assert (tmp_path / "items.csv").read_text() == "edited"


def test_long_table_counts_omitted_rows():
    cells = format_cells(Table("", "", CELLS), max_row_count=1).cells
    assert cells.to_numpy().tolist() == [["<b>", "0.000", "2"], ["and 1 more", "", ""]]


def test_latex_escapes_commands_and_symbols():
    cells = pd.DataFrame({"asrn_plus": ["[a] 5% ± 1", r"\input{x} & γ"]})
    lines = format_latex([Table("A#", "", cells)], collect_provenance({"a": "b\n\\c"}, {}))
    assert lines.splitlines()[2:13] == [
        "% a: b",
        r"% \c",
        r"\begin{table}",
        r"\centering\small",
        r"\caption{A\#.}",
        r"\begin{tabular}{l}",
        r"\toprule",
        r"asrn\_plus \\",
        r"\midrule",
        r"{[}a] 5\% $\pm$ 1 \\",
        r"\textbackslash{}input\{x\} \& $\gamma$ \\",
    ]
