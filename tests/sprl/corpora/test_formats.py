"""The flat table, brat, CoNLL and Label Studio: written, corrected, and read back."""

import csv
import json
import re
from pathlib import Path
from xml.etree import ElementTree

import hypothesis
import hypothesis.strategies as st
import openpyxl
import pytest

from situated_jax import InputError, sprl
from situated_jax.io import spreadsheets
from situated_jax.sprl import Annotation, Motion, Relation
from situated_jax.sprl.annotations import Layer
from situated_jax.sprl.corpora import label_studio

OUTS = {
    "a.csv": "table",
    "a.tsv": "table",
    "a.xlsx": "table",
    "brat": "brat",
    "a.conll": "conll",
    "a.json": "label-studio",
    "a.jsonl": "jsonl",
}
TEXT = "=😀 The inn is not 10 km north\r\nof Lyon. Bo ran from it to _Oslo_, and to Rome."


def find_span(phrase, text=TEXT):
    return re.search(rf"(?<![a-z]){phrase}(?![a-z])", text).span()


LINES = [
    Annotation(
        TEXT,
        (
            Relation(
                find_span("north\r\nof"),
                find_span("The inn"),
                find_span("Lyon"),
                "direction",
                0.5,
                True,
                find_span("10 km"),
            ),
        ),
        (
            Motion(
                find_span("ran"),
                (find_span("Bo"),),
                (find_span("it"),),
                (),
                (find_span("Oslo"), find_span("Rome")),
                (find_span("from"),),
                True,
            ),
        ),
        Layer.ALL,
        fields={"id": "007", "source": "@home", "Type": "x"},
    ),
    Annotation("Nothing # here", complete=Layer.ALL, fields={"id": "b", "late": "'=1"}),
    Annotation("Nothing # here", complete=Layer.ALL, fields={"id": "c"}),
]


def normalize_labels(line):
    """Returns a line's text and labels, without their order and confidences."""
    relations = {relation._replace(confidence=None) for relation in line.relations}
    return re.sub(r"\s", " ", line.text), relations, set(line.motions)


def write_and_read(directory, lines, name):
    """Round-trips annotations.

    Args:
      directory: The output directory.
      lines: The annotations.
      name: A key of `OUTS`, which selects the format.
    """
    sprl.write_annotations(lines, directory / name, OUTS[name])
    return sprl.read_annotations(directory / name)


@pytest.mark.parametrize("name", OUTS)
def test_format_round_trip(tmp_path, name):
    actual = write_and_read(tmp_path, LINES, name)
    assert list(map(normalize_labels, actual)) == list(map(normalize_labels, LINES))
    assert [line.document for line in actual] == ["007", "b", "c"]
    assert actual[0].complete == Layer.ALL
    scores = sprl.score(LINES, tmp_path / name, ["exact", "overlap"])
    assert {"triplet", "denial", "measure", "motion"} < set(scores["item"])
    assert (scores["f1"] == 1).all()


@pytest.mark.parametrize("name", OUTS)
def test_unlabelled_layers_round_trip(tmp_path, name):
    line = Annotation("a cat on the left", (Relation((6, 17), (0, 5), None),))
    assert write_and_read(tmp_path, [line], name) == [line]


@st.composite
def sample_annotation(draw):
    words = ["a", "a", "'", "=b", "é😀.", "B", '"c",', "|", "#", "1-2", ";"]
    separators = st.sampled_from([" ", " ", "\n", "\r\n", "\t", "\n\n", "\xa0"])
    segments = draw(st.lists(st.tuples(st.sampled_from(words), separators), min_size=1, max_size=8))
    text = "".join(word + gap for word, gap in segments).strip()
    tokens = st.sampled_from([word.span() for word in re.finditer(r"\S+", text)])
    spans = st.tuples(tokens, tokens).map(lambda ends: (min(ends)[0], max(ends)[1]))
    optional_spans, types = st.none() | spans, st.sampled_from([None, "region"])
    relations = st.builds(
        Relation,
        tokens,
        optional_spans,
        optional_spans,
        types,
        st.none(),
        st.booleans(),
        optional_spans,
    )
    fillers = st.lists(st.tuples(st.sampled_from(["mover", "goal", "signals"]), tokens), max_size=4)
    motions = st.lists(st.builds(Motion.from_fillers, tokens, fillers, st.booleans()), max_size=2)
    return Annotation(
        text, tuple(draw(st.lists(relations, max_size=4))), tuple(draw(motions)), Layer.ALL
    )


@pytest.mark.parametrize("name", ["a.csv", "brat", "a.conll", "a.json"])
@hypothesis.settings(max_examples=30)
@hypothesis.given(lines=st.lists(sample_annotation(), min_size=1, max_size=2))
def test_random_labels_round_trip(tmp_path_factory, name, lines):
    actual = write_and_read(tmp_path_factory.mktemp("formats"), lines, name)
    assert list(map(normalize_labels, actual)) == list(map(normalize_labels, lines))


@hypothesis.given(st.text("'=+-@ \t1a", max_size=5))
def test_formula_escape_round_trip(text):
    assert spreadsheets.unescape_formula(spreadsheets.escape_formula(text)) == text


def test_spreadsheet_cells_stay_text(tmp_path):
    for name in ("a.csv", "a.xlsx"):
        first, second, _ = write_and_read(tmp_path, LINES, name)
        assert first.fields == {"id": "007", "source": "@home", "input_Type": "x", "late": ""}
        assert second.fields["late"] == "'=1"
    rows = csv.reader((tmp_path / "a.csv").read_text("utf-8-sig").splitlines())
    assert not any(cell.startswith(("=", "@")) for row in rows for cell in row)
    sheet = openpyxl.load_workbook(tmp_path / "a.xlsx").active
    assert "f" not in {cell.data_type for row in sheet for cell in row}


def read(tmp_path, name, content):
    """Writes a file, and reads it as a corpus.

    Args:
      tmp_path: The directory.
      name: The file's name.
      content: Text, or a value to write as JSON.
    """
    (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content))
    return sprl.read_annotations(tmp_path / name)


def test_edited_phrases_override_offsets(tmp_path):
    text = "A cat in a box, and Bo’s cat in the big box."
    first, second = read(
        tmp_path,
        "a.csv",
        "Item;Text;Trajector;Indicator;Landmark;Negated;landmark_span\n"
        "2;Sorted to the top;;;;;\n"
        f"1;{text};a cat;in;a box;;[20, 24]\n"
        ";;bo's cat;in;the big box;TRUE;[40, 43]\n",
    )
    assert first.relations == (
        Relation((6, 8), (0, 5), (9, 14), negated=False),
        Relation((29, 31), (20, 28), (32, 43), negated=True),
    )
    assert (second.text, second.relations) == ("Sorted to the top", ())


def test_table_errors_are_collected(tmp_path):
    rows = ["a cat on it,cta,on,", "b on it,b,,", "on c on,c,on,", "d on it,d,on,maybe"]
    with pytest.raises(InputError) as error:
        read(tmp_path, "a.csv", "\n".join(["text,trajector,indicator,negated", *rows]))
    assert [line.partition("a.csv: ")[2] for line in str(error.value).splitlines()] == [
        "line 2: the trajector 'cta' is not in the text, as whole words",
        "line 3: needs one indicator; to drop a label, empty all its cells",
        "line 4: the indicator 'on' could be at [0, 2] or at [5, 7]; put one under indicator_span",
        "line 5: negated is true or false, not 'maybe'",
    ]


BRAT = """T1\tPhrase 0 2\tBo
T2\tPhrase 7 9\tAl
T3\tRelation 15 17\tin
T4\tPhrase 18 22\tOslo
E1\tRelation:T3 Trajector:T1 Landmark:T4 Trajector2:T2
A1\tNegated E1
"""


@pytest.mark.parametrize("first_line", ["", "Hi\r\n"])
def test_reads_brat_editor_output(tmp_path, first_line):
    (tmp_path / "a.txt").write_bytes(f"{first_line}Bo and Al are  in Oslo\n".encode())
    shifted = re.sub(r"(?<= )\d+", lambda number: str(int(number[0]) + len(first_line)), BRAT)
    assert read(tmp_path, "a.ann", shifted)[-1].relations == tuple(
        Relation((15, 17), who, (18, 22), negated=True) for who in ((0, 2), (7, 9))
    )
    with pytest.raises(InputError, match=r"a\.ann: T4: offsets .* not 'Rome'"):
        read(tmp_path, "a.ann", shifted.replace("Oslo", "Rome"))


def test_brat_export_is_repeatable_until_edited(tmp_path):
    assert write_and_read(tmp_path, LINES, "brat") == write_and_read(tmp_path, LINES, "brat")
    with pytest.raises(InputError, match="holds another export"):
        write_and_read(tmp_path, LINES[:1], "brat")
    edited = min((tmp_path / "brat").glob("*.ann"))
    edited.write_text("corrected")
    with pytest.raises(InputError, match="edited"):
        write_and_read(tmp_path, LINES, "brat")
    assert edited.read_text() == "corrected"


def test_span_inside_word_warns(tmp_path, caplog):
    (tmp_path / "a.txt").write_text("Bo and Al are  in Oslo")
    read(tmp_path, "a.ann", BRAT.replace("22\tOslo", "21\tOsl"))
    assert "a.ann: text 1: the landmark 'Osl' cuts a word" in caplog.text


def test_conll_column_needs_indicator(tmp_path):
    write_and_read(tmp_path, LINES, "a.conll")
    content = re.sub(r"[BI]-indicator\S*", "O", (tmp_path / "a.conll").read_text())
    with pytest.raises(InputError, match="line 4: column 5 of this sentence: needs one indicator"):
        read(tmp_path, "a.conll", content)


def test_label_studio_annotations_override_predictions(tmp_path, caplog):
    write_and_read(tmp_path, LINES, "a.json")
    tasks = json.loads((tmp_path / "a.json").read_text())
    for number, task in enumerate(tasks, start=1):
        task |= {"id": number, "annotations": task["predictions"][: number < 3], "predictions": [9]}
    results = tasks[0]["annotations"][0]["result"]
    results[:] = [result for result in results if result.get("from_name") != "negated"]
    for result in results:
        if result["type"] == "relation":
            result["from_id"], result["to_id"] = result["to_id"], result["from_id"]
        else:
            result["value"]["text"] = result["value"]["text"].replace("\n", "\\n")
    first, _ = read(tmp_path, "a.json", tasks[::-1])
    assert first.relations == (LINES[0].relations[0]._replace(negated=False, confidence=None),)
    assert "Skipped 1 task(s) without an annotation" in caplog.text
    results[-1]["labels"] = []
    with pytest.raises(InputError, match=r"task 1: the link between 'from' and 'ran' has no role"):
        read(tmp_path, "a.json", tasks)


def test_label_studio_config_covers_tasks(tmp_path):
    write_and_read(tmp_path, LINES, "a.json")
    configured = {
        (control.get("name"), option.get("value"))
        for control in ElementTree.fromstring(label_studio.CONFIG)
        for option in control
    }
    results = json.loads((tmp_path / "a.json").read_text())[0]["predictions"][0]["result"]
    used = {
        (result.get("from_name"), option)
        for result in results
        for option in result.get("labels") or result["value"][result["type"]]
    }
    assert len(used) > 10 and used <= configured
    assert label_studio.CONFIG in (Path(__file__).parents[3] / "docs/documents.md").read_text()


def make_task(text, labels, shift=0):
    """Returns a Label Studio task for "… A cup is on it", with shifted offsets.

    Args:
      text: The task's text.
      labels: The labels of "A cup" and "on".
      shift: Added to each offset.
    """
    regions = [
        {
            "id": phrase,
            "type": "labels",
            "value": {
                "start": start + shift,
                "end": end + shift,
                "text": phrase,
                "labels": [label],
            },
        }
        for phrase, label in zip(("A cup", "on"), labels, strict=True)
        for start, end in [find_span(phrase, text)]
    ]
    link = {"type": "relation", "from_id": "on", "to_id": "A cup", "labels": ["trajector"]}
    return {"data": {"text": text}, "annotations": [{"result": [*regions, link]}]}


@pytest.mark.parametrize("shift", [0, 2], ids=["characters", "utf16"])
def test_label_studio_offset_units(tmp_path, shift):
    (line,) = read(
        tmp_path, "a.json", [make_task("😀😀 A cup is on it", ["phrase", "indicator"], shift)]
    )
    assert line.relations[0].spans == ((12, 14), (3, 8), None)


def test_unknown_span_labels_are_listed(tmp_path):
    with pytest.raises(InputError, match=r"task 1: unknown span label.*'Figure', 'Prep'"):
        read(tmp_path, "a.json", [make_task("A cup is on it", ["Figure", "Prep"])])
    (tmp_path / "a.txt").write_text("A cup is on it")
    with pytest.raises(InputError, match=r"a\.ann: unknown span label.*'Figure', 'Prep'"):
        read(tmp_path, "a.ann", "T1\tFigure 0 5\tA cup\nT2\tPrep 9 11\ton\nR1\tOf Arg1:T1 Arg2:T2")


def test_reads_doccano_relations(tmp_path):
    record = {
        "id": 4,
        "text": "A cup is on it",
        "entities": [
            {"id": 7, "label": "phrase", "start_offset": 0, "end_offset": 5},
            {"id": 8, "label": "indicator", "start_offset": 9, "end_offset": 11},
        ],
        "relations": [{"id": 1, "from_id": 7, "to_id": 8, "type": "trajector"}],
    }
    (line,) = read(tmp_path, "a.jsonl", record)
    assert (line.relations, line.fields) == ((Relation((9, 11), (0, 5), None),), {"id": 4})
    with pytest.raises(InputError, match=r"line 1: .*ambiguous after an emoji"):
        read(tmp_path, "a.jsonl", record | {"text": "😀 cup is on it"})
    with pytest.raises(InputError, match="the corpus formats are"):
        read(tmp_path, "a.jsonl", {"text": "A cup", "label": [[0, 5, "phrase"]]})


def test_concatenated_tables_may_reuse_item_numbers(tmp_path):
    header = "item,text,trajector,indicator\n"
    rows = "1,A cup on it,A cup,on\n2,Hello,,\n1,Two owls in there,Two owls,in\n2,Bye,,\n3,End,,\n"
    lines = read(tmp_path, "a.csv", header + rows + "1,A cup on it,it,on\n")
    assert [(line.text, len(line.relations)) for line in lines] == [
        ("A cup on it", 2), ("Hello", 0), ("Two owls in there", 1), ("Bye", 0), ("End", 0),
    ]  # fmt: skip
    with pytest.raises(InputError, match="line 7: item 1 has another text"):
        read(tmp_path, "a.csv", header + rows + "1,A cups on it,it,on\n")
