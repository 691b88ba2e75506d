import pytest

from situated_jax.errors import ErrorCollector, InputError, error_context


def test_location_prefixes_every_line():
    errors = ErrorCollector()
    errors.raise_if_any()
    with errors.catch("line 2"):
        raise InputError("no verb\nno noun")
    errors.add("line 5", "empty")
    with pytest.raises(InputError) as raised, error_context("a.csv"):
        errors.raise_if_any()
    assert str(raised.value).splitlines() == [
        "a.csv: line 2: no verb",
        "a.csv: line 2: no noun",
        "a.csv: line 5: empty",
    ]


def test_command_prints_one_error_per_line(rejected, tmp_path):
    (path := tmp_path / "a.csv").write_text("scene,sentence\na,b,c\nd,e\nf,g,h\n")
    lines = rejected("comprehension", "world", f"--trials={path}").splitlines()
    assert [line.split(": ")[:3] for line in lines] == [
        ["situated", str(path), "line 2"],
        ["situated", str(path), "line 4"],
    ]
