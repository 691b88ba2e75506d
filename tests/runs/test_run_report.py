"""Reports of run directories, and the protection of their files."""

import pytest

from situated_jax import InputError
from situated_jax.runs.run_report import make_report_function

from references.walk import read_snapshot, train_walk

report = make_report_function("walk", "runs/walk", lambda directories: [])


@pytest.fixture
def workdir(tmp_path):
    train_walk(tmp_path / "run", {"step": [1, 2]}, seeds=3)
    return tmp_path / "run"


def test_sweep_has_figures_and_provenance(workdir):
    names = {path.name for path in workdir.glob("figures/[!.]*")}
    stems = "learning_curves", "sweep_step"
    assert names == {f"{stem}.{suffix}" for stem in stems for suffix in ("png", "pdf")}
    html = (workdir / "report.html").read_text()
    assert "step=1.0, 2.0" in html
    assert "a (user code, sha256 " in html


def test_compare_conditions_preserves_main_report(workdir):
    html = (workdir / "report.html").read_text()
    result = report(workdir, compare=[2, 1])
    means = result.scores.groupby("step")["value"].mean()
    assert result.tables[-1].cells["difference"].item() == pytest.approx(means[1] - means[2])
    assert "step=1.0 − step=2.0" in (workdir / "differences.html").read_text()
    assert (workdir / "report.html").read_text() == html


def test_compare_directories_as_latex(workdir, tmp_path):
    train_walk(tmp_path / "other", {"step": [1, 2]}, seeds=3, growth=0.5)
    result = report(workdir, tmp_path / "other", compare=True, out=tmp_path / "table.tex")
    means = result.scores.groupby(["growth", "step"])["value"].mean()
    differences = list(means[0.5] - means[1])
    assert list(result.tables[-1].cells["difference"]) == pytest.approx(differences)
    assert f"& {differences[0]:.3f} &" in (tmp_path / "table.tex").read_text()


@pytest.mark.parametrize("name", ["results.csv", "report.html", "figures/sweep_step.pdf"])
def test_edited_output_is_not_replaced(workdir, name):
    (workdir / name).write_text("edited")
    snapshot = read_snapshot(workdir)
    with pytest.raises(InputError, match=f"{name}: was edited"):
        train_walk(workdir, {"step": [1, 2]}, seeds=4)
    assert read_snapshot(workdir) == snapshot
    (workdir / name).unlink()
    assert len(train_walk(workdir, {"step": [1, 2]}, seeds=4)) == 8


def test_legacy_outputs_are_replaced_but_user_pdf_is_not(workdir):
    for path in workdir.rglob(".situated_outputs.json"):
        path.unlink()
    (workdir / "figures/learning_curves.pdf").unlink()
    with pytest.raises(InputError, match=r"sweep_step\.pdf: is not a recorded output"):
        report(workdir)
    (workdir / "figures/sweep_step.pdf").rename(workdir / "figures/mine.pdf")
    assert report(workdir).page == workdir / "report.html"


@pytest.mark.parametrize("name", ["paper.tex", "page.html"])
def test_out_does_not_replace_user_file(workdir, tmp_path, name):
    (tmp_path / name).write_text("the user's")
    with pytest.raises(InputError, match="not a recorded output"):
        report(workdir, out=tmp_path / name)
    assert (tmp_path / name).read_text() == "the user's"
    with pytest.raises(InputError, match=r"must end in \.html or \.tex"):
        report(workdir, out=tmp_path / "results.csv")
