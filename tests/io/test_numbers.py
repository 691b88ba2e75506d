from math import nan

import hypothesis
import hypothesis.strategies as st
import pytest

from situated_jax import InputError
from situated_jax.io import numbers


def make_rows(*cells):
    return {line: {"ms": cell} for line, cell in enumerate(cells, start=2)}


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,000", "2.5"], [1000, 2.5]),
        (["1,000", "0,250"], [1, 0.25]),
        (["1.200", "1.000.000", "−3"], [1200, 1e6, -3]),
        (["1.200", "1.200,5"], [1200, 1200.5]),
        (["1.200", "1200.125"], [1.2, 1200.125]),
        (["1 200", "1'200", "1\u202f200,5"], [1200, 1200, 1200.5]),
        (["1.200E+03"], [1200]),
        (["-.5", "1e3", "NA", "", "."], [-0.5, 1000, nan, nan, nan]),
    ],
)
def test_column_determines_decimal_separator(cells, values):
    assert numbers.read_column("a.csv", make_rows(*cells), "ms") == pytest.approx(
        values, nan_ok=True
    )


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["750", "1,000"], "line 3: ms: '1,000' could be 1000 or 1; write 1000 or 1,"),
        (["1.234"], "line 2: ms: '1.234' could be 1234 or 1.234; write 1234 or 1.2340,"),
        (["0.5", "0,5"], "line 3: ms: '0,5' does not have the decimal separator '.'"),
        (["inf", "2 3"], "line 2: ms: 'inf' is not a number\na.csv: line 3: ms: '2 3' is not"),
    ],
)
def test_ambiguous_column_raises(cells, message):
    with pytest.raises(InputError, match=f"^a.csv: {message}"):
        numbers.read_column("a.csv", make_rows(*cells), "ms")


def test_list_cells():
    actual = numbers.read_lists("a.csv", make_rows("200 NA  1.200", "", "0,5; 300, 400"), "ms")
    assert actual == [pytest.approx([200, nan, 1200], nan_ok=True), [], [0.5, 300, 400]]
    assert numbers.read_lists("a.csv", make_rows("[0,250,610]"), "ms") == [[0, 250, 610]]
    with pytest.raises(InputError, match=r"'1\.200' could be 1200 or 1\.2"):
        numbers.read_lists("a.csv", make_rows("200 1.200 400"), "ms")


@hypothesis.given(st.integers(-(10**7), 10**7))
@hypothesis.example(1234)
def test_format_cell_round_trip(thousandths):
    value = thousandths / 1000
    assert numbers.read_column("a.xlsx", make_rows(numbers.format_cell(value)), "ms") == [value]
