import zipfile

import openpyxl
import pandas as pd
import pytest

from situated_jax import InputError
from situated_jax.io.tables import parse_rows, read_table, unify_label_case

COLUMNS = ("scene", "sentence")


def read_content(tmp_path, content):
    path = tmp_path / "trials.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return list(read_table(path, COLUMNS).values())


@pytest.mark.parametrize(
    "content",
    [
        "item,scene,sentence\né,a; b,c d\n",
        "item,scene,sentence\né,a; b,c\xa0d\n".encode("cp1252"),
        '\ufeffitem;Scene;SENTENCE\r\né;"a; b";c d\r\n',
        "item\tscene\tsentence\ré\ta; b\tc d",
        "Experiment 1: scene and sentence,,\n,,\nitem,scene,sentence,,\n\né,a; b,c d,,\n,,\n",
        '"item", "scene", "sentence"\n"é", "a; b", "c d"\n',
    ],
)
def test_dialects_give_same_rows(tmp_path, content):
    assert read_content(tmp_path, content) == [{"item": "é", "scene": "a; b", "sentence": "c d"}]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("scene,text\na,b\n", "has no column 'sentence', only scene, text"),
        ("scene,sentence\n", "no rows below the header"),
        ("scene,sentence,Scene\na,b,c\n", "line 1: the column 'scene' appears twice"),
        ("scene;sentence\na; b;c d\n", "line 2: more cells than the header"),
        ('scene,sentence\n"a,b\nc,d\n', "check its quotes"),
        (bytes(range(256)), "not text in UTF-8"),
    ],
)
def test_malformed_table_raises(tmp_path, content, message):
    with pytest.raises(InputError, match=f"trials.csv: .*{message}"):
        read_content(tmp_path, content)


def write_workbook(tmp_path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name == "old" else "visible"
        for row in rows:
            sheet.append(row)
    book.save(tmp_path / "Trials.XLSX")
    return tmp_path / "Trials.XLSX"


def test_worksheet_selected_by_header(tmp_path):
    rows = [
        ["Study 1"],
        [],
        ["Item", "Scene", "sentence"],
        [7, 'a; "b", é', "c\nd"],
        [8.5, None, "e"],
    ]
    assert read_table(write_workbook(tmp_path, notes=[["x"]], old=rows, new=rows), COLUMNS) == {
        4: {"Item": "7", "scene": 'a; "b", é', "sentence": "c d"},
        5: {"Item": "8.5", "scene": "", "sentence": "e"},
    }
    with pytest.raises(InputError, match="the sheets one, two all have"):
        read_table(write_workbook(tmp_path, one=rows, two=rows), COLUMNS)


def test_oversized_workbook_raises(tmp_path):
    path = write_workbook(tmp_path, one=[COLUMNS])
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/more.xml", bytes(60 * 10**6))
    with pytest.raises(InputError, match="than the limit of 50 MB"):
        read_table(path, COLUMNS)
    with pytest.raises(InputError, match=r"save it as \.xlsx"):
        read_table(tmp_path / "trials.ods", COLUMNS)


def test_title_is_not_header(tmp_path):
    (tmp_path / "trials.csv").write_text("Sentence,list 1\nScene,Sentence\na,b\n")
    rows = read_table(tmp_path / "trials.csv", ["sentence"], optional=["scene"])
    assert rows == {3: {"scene": "a", "sentence": "b"}}


def test_dataframe_equals_file():
    table = pd.DataFrame(
        {"Scene": ["a", None], "sentence": [" b ", "c"], "id": [139.0, None], "at": [[0, 2.5], []]}
    )
    assert read_table(table.set_index("Scene"), COLUMNS) == {
        1: {"scene": "a", "sentence": "b", "id": "139", "at": "0 2.5"},
        2: {"scene": "", "sentence": "c", "id": "", "at": ""},
    }
    with pytest.raises(InputError, match=r"^the DataFrame: has no column 'scene'"):
        read_table(table.drop(columns="Scene"), COLUMNS)


def test_row_errors_are_collected():
    def require_odd(number):
        if number % 2 == 0:
            raise InputError(f"{number} is even")

    with pytest.raises(InputError) as raised:
        parse_rows("a.csv", {line: line for line in range(2, 52)}, require_odd)
    lines = str(raised.value).splitlines()
    assert lines[:2] == ["a.csv: line 2: 2 is even", "a.csv: line 4: 4 is even"]
    assert lines[20:] == ["and 5 more"]


def test_duplicate_column_raises(tmp_path):
    with pytest.raises(InputError, match="line 1: the column 'target' appears twice"):
        read_content(tmp_path, "scene,sentence,target,Target\na,b,c,d\n")


def test_first_alias_wins(tmp_path):
    (tmp_path / "a.csv").write_text("caption,Sentence\na,b\n")
    assert read_table(tmp_path / "a.csv", ["sentence|caption"]) == {
        2: {"caption": "a", "sentence": "b"}
    }


def test_unify_label_case():
    assert unify_label_case(["Low cloze", "low Cloze", "LOW CLOZE"]) == ["Low cloze"] * 3
    for codes in (["AB", "Ab", "aB", "ab"], ["List A", "List a"], ["ABC", "aBc", "abc"]):
        assert unify_label_case(codes) == codes


def test_merged_cells_are_filled(tmp_path):
    rows = [["scene", "sentence", "target"], ["a", "b", "x"], [None, "c"], ["d", "e"]]
    path = write_workbook(tmp_path, one=rows)
    book = openpyxl.load_workbook(path)
    book["one"].merge_cells("A2:A3")
    book["one"].merge_cells("C2:C3")
    book.save(path)
    cells = [list(row.values()) for row in read_table(path, COLUMNS).values()]
    assert cells == [["a", "b", "x"], ["a", "c", "x"], ["d", "e", ""]]


def test_uncalculated_formula_raises(tmp_path):
    assert read_table(write_workbook(tmp_path, one=[COLUMNS, ["a", "b"]], sums=[["=1+1"]]), COLUMNS)
    with pytest.raises(InputError, match="cell A3: its formula has no saved value"):
        read_table(write_workbook(tmp_path, one=[COLUMNS, ["a", "b"], ["=A2", "c"]]), COLUMNS)


def test_text_file_named_xls(tmp_path):
    (path := tmp_path / "report.xls").write_text("scene\tsentence\na\tb\n")
    assert read_table(path, COLUMNS) == {2: {"scene": "a", "sentence": "b"}}
    path.write_bytes(bytes.fromhex("d0cf11e0a1b11ae1"))
    with pytest.raises(InputError, match=r"save it as \.xlsx"):
        read_table(path, COLUMNS)
