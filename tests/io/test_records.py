import csv
import gzip
import json
import os
import textwrap

import hypothesis
import hypothesis.strategies as st
import pandas as pd
import pytest

from situated_jax import InputError
from situated_jax.io import paragraphs, text
from situated_jax.io.outputs import write_output
from situated_jax.io.records import Records, merge_record_fields
from situated_jax.io.tables import read_table

PROSE = (
    "The ferry left the harbour at dawn, and a gull stood on the rail of the upper deck. Zoë had "
    "put her bag under a bench near the funnel, where it was out of the wind. Behind the town the "
    "hills were still dark, and a line of smoke rose from one of the farms above the road."
)
CAPTIONS = [
    "A man riding a horse on the beach.",
    "two dogs in a field",
    "A plate of food",
    "a woman with a red hat on",
    "A bus is parked beside a very old building in the rain.",
]
ROWS = [
    {"id": "a1", "text": 'The "old" lamp, a gift; it is behind the sofa.'},
    {"id": "a2", "text": "Zoë sleeps under\nthe table."},
    {"id": "a3", "text": ""},
]


def write_file(tmp_path, name, content):
    (path := tmp_path / name).parent.mkdir(exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def read_texts(*arguments, **options):
    return [record.text for record in Records(*arguments, **options)]


@pytest.mark.parametrize("width", [12, 30, 50, 72, 100])
@pytest.mark.parametrize(
    ("end", "encoding"), [("\n", "utf-8"), ("\r\n", "utf-16"), ("\r", "cp1252")]
)
def test_wrapped_prose_paragraph_offsets(tmp_path, width, end, encoding):
    wrapped = textwrap.fill(PROSE, width)
    content = f"A title\n \n{wrapped}\n\n\n  {wrapped}\n".replace("\n", end)
    actual = list(Records(write_file(tmp_path, "a.txt", content.encode(encoding))))
    assert [record.text.split() for record in actual] == [
        ["A", "title"],
        PROSE.split(),
        PROSE.split(),
    ]
    for record in actual:
        assert content[record.fields["offset"] :].startswith(record.text)
        assert content.splitlines()[record.fields["line"] - 1] == record.text.splitlines()[0]


@hypothesis.given(st.text("ab -.\n\r", max_size=30))
def test_paragraphs_cover_all_words(content):
    actual = list(paragraphs.iter_paragraphs(content.splitlines(keepends=True)))
    assert [word for record in actual for word in record.text.split()] == content.split()
    assert all(content[record.offset :].startswith(record.text) for record in actual)


def test_paragraph_boundaries(monkeypatch):
    monkeypatch.setattr(paragraphs, "SOFT_PARAGRAPH_LIMIT", 20)
    content = "# Top\nPack:\n- a\n  b\n- c\n\nI saw\n- not he - that it was so\nvery far.\nThen"
    actual = paragraphs.iter_paragraphs(content.splitlines(keepends=True))
    assert [record.text for record in actual] == [
        "# Top", "Pack:", "- a\n  b", "- c", "I saw\n- not he - that it was so\nvery far.", "Then",
    ]  # fmt: skip


@pytest.mark.parametrize(
    "lines",
    [
        CAPTIONS,
        ["a cat on a mat", "", "a dog in a box", "a hen on a log"],
        [PROSE, PROSE],
        ["A sign, text, and a dog", "A cat"],
    ],
)
def test_captions_read_by_line(tmp_path, lines):
    actual = Records(write_file(tmp_path, "a.txt", "\r\n".join(lines)))
    assert [(record.text, record.fields) for record in actual] == [(line, {}) for line in lines]


def test_ambiguous_unit_raises(tmp_path):
    path = write_file(
        tmp_path, "a.txt", "the cat sat on the\nmat by the door and\na dog lay near it"
    )
    with pytest.raises(InputError, match="give --unit=line or --unit=paragraph"):
        Records(path)
    assert [len(read_texts(path, unit=unit)) for unit in ("line", "paragraph")] == [3, 1]


TABLE = pd.DataFrame(ROWS)
JSON_LINES = "\n".join(map(json.dumps, ROWS))
FILE_CONTENTS = {
    "a.jsonl": JSON_LINES,
    "no suffix": f"\ufeff{JSON_LINES}\n\n",
    "lines.json": JSON_LINES.replace('""', "NaN"),
    "list.json": json.dumps(ROWS, indent=1).encode("utf-16"),
    "a.jsonl.gz": gzip.compress(JSON_LINES.encode()),
    "a.csv": TABLE.to_csv(),
    "title.csv": ("My texts\n\n" + TABLE.to_csv(sep=";", index=False) + ";\n").encode("cp1252"),
    "excel.txt": TABLE.rename(columns={"text": "Text"}).to_csv(sep="\t").encode("utf-16"),
}


@pytest.mark.parametrize("name", FILE_CONTENTS)
def test_formats_preserve_ids(tmp_path, name):
    actual = Records(write_file(tmp_path, name, FILE_CONTENTS[name]))
    assert [{"id": record.fields["id"], "text": record.text} for record in actual] == ROWS


def test_workbook_dataframe_and_tsv(tmp_path):
    TABLE.to_excel(tmp_path / "a.xlsx")
    assert read_texts(tmp_path / "a.xlsx") == [row["text"].replace("\n", " ") for row in ROWS]
    frame = pd.DataFrame({"Body": ["a", None]}, index=pd.Index([7, 8], name="id"))
    actual = Records(frame, text="body")
    assert [(record.text, record.fields["id"]) for record in actual] == [("a", 7), ("", 8)]
    assert read_texts(write_file(tmp_path, "a.tsv", 'id\ttext\n1\t"Go," he said.')) == [
        '"Go," he said.'
    ]
    assert read_texts(write_file(tmp_path, "cut.jsonl", r'{"text": "a \ud83d"}')) == ["a \ufffd"]


def test_directory_adds_file_field(tmp_path, caplog):
    for name, content in {
        "b/c.txt": "x\ny",
        "a.csv": "text\nz",
        "d.png": "",
        ".e.txt": "no",
    }.items():
        write_file(tmp_path, name, content)
    actual = [
        (record.text, record.fields["file"], record.fields.get("line"))
        for record in Records(tmp_path)
    ]
    lines = str(tmp_path / "b/c.txt")
    assert actual == [("z", str(tmp_path / "a.csv"), None), ("x", lines, 1), ("y", lines, 2)]
    assert "skipped 1 other file(s)" in caplog.text


def test_redirection_target_is_skipped(tmp_path):
    """`sprl label texts > texts/out.jsonl` would otherwise never end."""
    write_file(tmp_path, "a.txt", "x")
    write_file(tmp_path, "out.jsonl", "")
    records = Records(tmp_path)
    write_file(tmp_path, "out.jsonl", '{"text": "x"}')
    assert len(list(records)) == 1


def test_constructor_collects_all_errors(tmp_path):
    files = {
        "a.jsonl": '{"text": "fine"}\n{"text": 3}\n{"body": "b"}\n{"text"\n[1]',
        "b.csv": "id,body\n1,b",
        "c.csv": 'id,text\n1,a,b\n2,"c\n3,d',
        "d.pdf": "%PDF",
    }
    with pytest.raises(InputError) as error:
        Records([*(write_file(tmp_path, *record) for record in files.items()), tmp_path / "e.txt"])
    expected = [
        "a.jsonl: line 2: 'text' must be text, not 3",
        "a.jsonl: line 3: has no field 'text' or 'sentence' or 'caption', only body",
        "a.jsonl: line 4: broken JSON",
        "a.jsonl: line 5: expected an object",
        "b.csv: has no column 'text' or 'sentence' or 'caption', only id, body; name",
        "c.csv: line 2: more cells than the header names",
        "c.csv: line 3: unexpected end of data; check its quotes",
        "d.pdf: save it as plain text",
        "e.txt: No such file",
    ]
    for line, start in zip(str(error.value).splitlines(), expected, strict=True):
        assert line.startswith(f"{tmp_path}/{start}")


def test_conflicting_field_is_renamed():
    records = Records(pd.DataFrame({"text": ["ab"], "size": ["big"], "input_size": [0]}))
    (row,) = merge_record_fields(
        records.map_texts(lambda texts: ({"size": len(record)} for record in texts))
    )
    assert row == {"text": "ab", "input_input_size": "big", "input_size": 0, "size": 2}


@pytest.mark.parametrize("written", ["a cat\n", '{"text": "a cat"}\n', "id,text\n1,a cat\n"])
def test_pipe_record_does_not_block(monkeypatch, written):
    read_descriptor, write_descriptor = os.pipe()
    with (
        os.fdopen(read_descriptor) as stdin,
        os.fdopen(write_descriptor, "wb", buffering=0) as writer,
    ):
        monkeypatch.setattr("sys.stdin", stdin)
        writer.write(written.encode())
        _, chunk = next(Records("-").map_texts(lambda texts: text.iter_chunks(texts, 100)))
        assert chunk == ["a cat"]


def test_progress_bar_needs_terminal(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("situated_jax.io.records.PROGRESS_DELAY_SECONDS", 0)
    records = Records(write_file(tmp_path, "a.txt", "abc\n" * 25))
    list(records.map_texts(iter))
    assert not capsys.readouterr().err
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    list(records.map_texts(iter))
    assert "/100 " in capsys.readouterr().err


@pytest.mark.parametrize(
    "content",
    [
        "id,kind,body\n1,image,A bird.\n2,text,A cup.\n3,image,A dog.",
        "kind;body\ntext;A cup.\nimage;A dog.",
        ",kind,body\n0,text,A cup.",
        "body\nA bird\ntext\nA dog",
    ],
)
def test_data_row_is_not_header(tmp_path, content):
    with pytest.raises(InputError, match=r"has no column 'text' .*, only .*body; name .* --text"):
        Records(write_file(tmp_path, "a.csv", content))


def test_unnamed_column_is_preserved(tmp_path):
    (record,) = Records(write_file(tmp_path, "a.csv", ",,text,\npatient_17,,A cat.,\n"))
    assert record.fields == {"column_1": "patient_17", "text": "A cat."}
    (record,) = Records(pd.DataFrame({"text": ["A cat."]}, index=["patient_17"]))
    assert record.fields == {"index": "patient_17", "text": "A cat."}


def test_earlier_outputs_in_directory_are_skipped(tmp_path, caplog):
    source = write_file(tmp_path, "a.txt", "A cat.")
    write_output(tmp_path / "recorded.jsonl", '{"text": "A cat."}', inputs=[source])
    write_file(tmp_path, "redirected.jsonl", '{"text": "A cat.", "spans": []}'.encode("utf-16"))
    write_file(tmp_path, "redirected.csv", "text,spans\nA cat.,")
    write_output(tmp_path / "example.txt", "A dog.")
    assert read_texts(tmp_path, output_fields=["spans"]) == ["A cat.", "A dog."]
    assert "skipped 3 earlier output(s)" in caplog.text
    source.unlink()
    (tmp_path / "example.txt").unlink()
    assert len(read_texts(tmp_path, output_fields=["spans"])) == 3


def test_oversized_text_raises_before_iteration(tmp_path):
    long_text = "a " * text.MAX_LINE
    path = write_file(tmp_path, "a.json", json.dumps([{"text": "a"}, {"text": long_text}]))
    for source in (path, pd.DataFrame({"text": [long_text]})):
        with pytest.raises(InputError, match="'text' is over 1,000,000 characters"):
            Records(source)
    for texts in (long_text, ["a", long_text]):
        with pytest.raises(InputError, match="is over 1,000,000 characters"):
            text.validate_texts(texts)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ('id\ttext\n1\t"Stop" said the boy', '"Stop" said the boy'),
        ('id\ttext\n1\t"""Stop"" said the boy"', '"Stop" said the boy'),
        ('id,text\n1, "a, b"', "a, b"),
        ('id;text\n1;"a\nb"\n\ufeffid;text\n', "a\nb"),
    ],
)
def test_records_and_tables_agree(tmp_path, content, expected):
    path = write_file(tmp_path, "a.csv", content)
    assert [record.fields for record in Records(path)] == [{"id": "1", "text": expected}]
    assert read_table(path, ["text"]) == {2: {"id": "1", "text": expected}}


def test_csv_field_limit_is_restored(tmp_path):
    limit = csv.field_size_limit()
    assert read_texts(write_file(tmp_path, "a.csv", "text\n" + "a" * 200_000)) == ["a" * 200_000]
    assert csv.field_size_limit() == limit


@hypothesis.given(
    texts=st.lists(st.sampled_from(["text", "1", "a, b", '"c" d', "e;f", "id"]), min_size=1),
    columns=st.permutations(["id", "text", "kind"]),
    separator=st.sampled_from(",;\t|"),
    title=st.sampled_from(["", "Batch 2\n", "Texts, final\nMarch\n\n"]),
)
def test_table_layout_does_not_change_records(tmp_path_factory, texts, columns, separator, title):
    table = pd.DataFrame({"id": range(len(texts)), "text": texts, "kind": "text"})[columns]
    content = title + table.to_csv(sep=separator, index=False)
    records = Records(write_file(tmp_path_factory.getbasetemp(), "layout.csv", content))
    assert [(int(record.fields["id"]), record.text) for record in records] == [*enumerate(texts)]
