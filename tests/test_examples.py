"""The examples in the README and the manual, and the notebooks, at a small size."""

import re
import shlex
import sys
from pathlib import Path

import nbclient
import nbformat
import pytest

from situated_jax.cli import command, main
from situated_jax.comprehension.asrn.gates import GATES
from situated_jax.comprehension.belief.networks import NETWORKS

from references import small

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]


def is_run(page):
    """The commands of the results and of speed.md repeat whole studies, so they are only parsed."""
    return not page.stem.endswith("results") and page.stem != "speed"


def list_manual_pages():
    """Returns the README and the executable pages, in the order of its table."""
    readme = ROOT / "README.md"
    table = readme.read_text().partition("## Documentation")[2]
    pages = [readme, *(ROOT / name for name in re.findall(r"\((docs/[\w-]+\.md)\)", table))]
    assert {*pages, ROOT / "docs/index.md"} >= set(ROOT.glob("docs/*.md"))
    return list(filter(is_run, pages))


def find_blocks(page):
    return re.findall(
        r"^```(sh|python|toml)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL
    )


def find_commands(block):
    """Returns each `situated` command, with its piped input and its output file."""
    pattern = r'(?:echo "(.*)" \| |^|&& \.venv/bin/)situated ([^>#\n]*)(?:> (\S+))?'
    return re.findall(pattern, block.replace("\\\n", ""), re.MULTILINE)


def expand_glob(word):
    return sorted(Path().glob(word)) if "*" in word else [word]


def run_examples(page, situated):
    scope, world = {}, ""
    for language, block in find_blocks(page):
        if module := re.match(r"# (\w+\.py)\n", block):
            Path(module[1]).write_text(block)
        elif language == "python":
            exec(block, scope)
        elif language == "toml":
            Path("world.toml").write_text(world := world + block)
            assert "No problems" in situated("comprehension", "world", "world.toml")
        for piped, line, output_name in find_commands(block) if language == "sh" else ():
            Path("piped").write_text(piped)
            words = [element for word in shlex.split(line) for element in expand_glob(word)]
            output = situated(*words, *["piped"] * bool(piped))
            Path(output_name or "output").write_text(output)


@pytest.mark.slow
def test_manual_examples_run(english, situated, monkeypatch, tmp_path, subtests, request):
    small.shrink(monkeypatch, tmp_path)
    monkeypatch.setitem(NETWORKS, "bag", "")  # unregisters the manual's network afterwards
    monkeypatch.setitem(GATES, "threshold", None)
    for page in list_manual_pages():
        with subtests.test(page.stem):
            if "situated view skipgram" in page.read_text():
                request.getfixturevalue("gensim")
            run_examples(page, situated)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_resolve_and_commands_parse(page, monkeypatch):
    monkeypatch.chdir(ROOT)
    for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
        assert (page.parent / target).exists(), target
    for script in re.findall(r"\bpython ([\w/]+\.py)", page.read_text()):
        assert (ROOT / script).exists(), script
    for _, line, _ in (
        element for _, block in find_blocks(page) for element in find_commands(block)
    ):
        name = next(name for name in main.COMMANDS if line.startswith(name))
        command.parse_arguments(main.COMMANDS[name], shlex.split(line.removeprefix(name)))


@pytest.mark.slow
@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
def test_notebook_runs_and_plots(path, english, tmp_path):
    notebook = nbformat.read(path, as_version=4)
    prelude = (
        f"import sys, pytest; sys.path[:0] = {sys.path!r}; from references import small\n"
        f"small.shrink(pytest.MonkeyPatch(), {str(tmp_path)!r})"
    )
    notebook.cells.insert(0, nbformat.v4.new_code_cell(prelude))
    nbclient.execute(notebook, timeout=600)
    outputs = [
        element.get("data", {}) for cell in notebook.cells for element in cell.get("outputs", ())
    ]
    assert any(
        "image/png" in element or "image/png" in element.get("text/html", "") for element in outputs
    )
