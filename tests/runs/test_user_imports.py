"""`--import` and `runs.import_code`."""

import sys

import pytest

from situated_jax import InputError
from situated_jax.runs import import_code, user_imports


@pytest.fixture(autouse=True)
def isolated_imports(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(user_imports, "_completed_imports", [])
    yield
    for name in ("my_gates", "my_helper"):
        sys.modules.pop(name, None)


@pytest.mark.parametrize("target", ["my_gates.py", "my_gates", "json.py", "sub/my-gates v2.py"])
def test_code_runs_once_and_sees_siblings(tmp_path, capsys, target):
    path = (tmp_path / target).with_suffix(".py")
    path.parent.mkdir(exist_ok=True)
    path.write_text("import json, my_helper\nprint(json.dumps(my_helper.VALUE))")
    path.with_name("my_helper.py").write_text("VALUE = 7")
    import_code(target)
    import_code(target)
    assert capsys.readouterr().out == "7\n"
    assert len(user_imports.list_imports()) == 1


@pytest.mark.parametrize(
    ("target", "source", "message"),
    [
        ("missing.py", "", "missing.py: no such file"),
        ("no_such_module", "", "No module named 'no_such_module'"),
        ("gates/", "", "expected a .py file or a module name"),
        ("my_gates.py", "x = 1\ny = z", "my_gates.py: line 2: NameError: name 'z'"),
        ("my_gates", "\n\ndef f(:", r"SyntaxError: .*line 3"),
    ],
)
def test_import_error_names_location(tmp_path, target, source, message):
    (tmp_path / "my_gates.py").write_text(source)
    with pytest.raises(InputError, match=message):
        import_code(target)
    assert not user_imports.list_imports()
