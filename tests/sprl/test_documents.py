"""`sprl label` on documents, and detailed scoring. A regular expression replaces the network."""

import json
import re
import textwrap

import hypothesis
import hypothesis.strategies as st
import pandas as pd
import pytest

from situated_jax import InputError, sprl
from situated_jax.sprl import Annotation, Motion, Relation, inference
from situated_jax.sprl.annotations import Layer
from situated_jax.sprl.corpora import table_writer
from situated_jax.sprl.preprocessing import markup
from situated_jax.sprl.relations import ROLES

from references.walk import read_snapshot

PROSE = (
    "When we came home there was a tee-shirt on the bed, and it was still wet from the rain. "
    "Nobody could say who had left a cat under the old-fashioned table, or why it had stayed."
)
RELATIONS = [["on", "a tee-shirt", "the bed"], ["under", "a cat", "the old-fashioned"]]


def predict_by_regex(texts):
    pattern = re.compile(r"\b(a\s+[\w-]+)\s+(on|under)\s+(the\s+[\w-]+)")
    return [
        Annotation(text, tuple(Relation(*map(m.span, (2, 1, 3))) for m in pattern.finditer(text)))
        for text in texts
    ]


@pytest.fixture(autouse=True)
def regex_labeller(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(inference, "_make_predictor", lambda *_: predict_by_regex)


def extract_relations(output):
    def normalize_phrase(line, span):
        return " ".join(re.sub(r"[_*]|(?<=-)\s+", "", line["text"][slice(*span)]).split())

    lines = map(json.loads, output.splitlines())
    return [
        [normalize_phrase(line, span) for span in map(r.get, ROLES)]
        for line in lines
        for r in line["relations"]
    ]


@pytest.mark.parametrize("width", [10, 18, 36, 60, 70, 1000])
def test_wrapping_and_emphasis_invariance(situated, tmp_path, width):
    marked = PROSE.replace(" on ", " _on_ ").replace("cat under", "**cat *under***")
    (tmp_path / "a.txt").write_text(textwrap.fill(marked, width), newline="\r\n")
    output = situated("sprl", "label", "a.txt")
    assert extract_relations(output) == RELATIONS
    assert json.loads(output)["text"] == (tmp_path / "a.txt").read_text(newline="")
    (tmp_path / "a.jsonl").write_text(output)
    assert (sprl.score(predict_by_regex([PROSE]), "a.jsonl", "exact")["f1"] == 1).all()


def test_literal_asterisks_survive():
    assert markup.PlainText("*a_b* is 2*3 * 4, _so_-so").text == "a_b is 2*3 * 4, so-so"


@hypothesis.given(st.text("ab*_- \n\xad", max_size=12))
def test_plain_offsets_round_trip(text):
    plain = markup.PlainText(text)
    for offset, letter in enumerate(plain.text):
        span = plain.to_original((offset, offset + 1))
        assert (text[slice(*span)], plain.to_plain(span)) == (letter, (offset, offset + 1))


def test_record_fields_survive(situated, tmp_path):
    table = pd.DataFrame({"id": ["a"], "text": ["a title"], "body": [PROSE], "motions": ["mine"]})
    table.to_csv("a.csv", index=False)
    output = situated("sprl", "label", "--text=body", "a.csv")
    assert extract_relations(output) == RELATIONS
    line = json.loads(output)
    assert (line["id"], line["input_text"], line["input_motions"]) == ("a", "a title", "mine")
    labelled = sprl.load().label_documents(table, text="body")
    assert list(labelled) == [line]
    assert labelled.table()["landmark"].tolist() == ["the bed", "the old-fashioned"]
    assert (sprl.score(labelled.table(), labelled, "exact")["f1"] == 1).all()


@pytest.mark.parametrize("format", ["table", "conll", "label-studio", "brat"])
def test_output_formats_match_json(situated, tmp_path, format):
    (tmp_path / "a.txt").write_text(f"{textwrap.fill(PROSE, 36)}\n", newline="\r\n")
    (tmp_path / "b.txt").write_text("  a dog on the sofa\n\nNothing.")
    situated("sprl", "label", "--out=gold.jsonl", "a.txt", "b.txt")
    flags = [f"--format={format}", *["--out=found"] * (format == "brat")]
    if output := situated("sprl", "label", *flags, "a.txt", "b.txt"):
        (tmp_path / "found").write_text(output)
    assert (sprl.score("gold.jsonl", "found", "exact")["f1"] == 1).all()


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx", "a.conll", "a.json"])
def test_label_file_texts_are_deduplicated(situated, monkeypatch, name):
    monkeypatch.setattr(table_writer, "MAX_REPEATED_LENGTH", 20)
    labelled = sprl.load().label_documents(pd.DataFrame({"id": ["x"], "text": [PROSE]}))
    labelled.save(name, "label-studio" if name == "a.json" else None)
    assert [json.loads(situated("sprl", "label", name))] == list(labelled)


def test_continued_training_defaults():
    config = sprl.Config(model="adapter", labeller="shipped", epochs=2).resolved()
    assert (config.epochs, config.generated) == (2, 100)
    assert sprl.Config(model="adapter").resolved().generated == 1200


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--out=texts/a.csv", "would overwrite an input"),
        ("--format=brat", "name it with --out"),
        ("--format=brat --out=texts/a.csv", "implies --format=table"),
        ("--format=conll --out=b.xlsx", "implies --format=table, not conll"),
        ("--format=xml", "choose from jsonl, table"),
        ("--unit=word --out=b.csv", "choose from line, paragraph"),
        ("--text=txet --out=b.csv", "did you mean 'text'?"),
        ("--html=a.html --out=b.csv", "give it without --out"),
    ],
)
def test_invalid_flags_write_nothing(rejected, tmp_path, flags, message):
    (tmp_path / "texts").mkdir()
    (tmp_path / "texts/a.csv").write_text("text\na cat")
    before = read_snapshot(tmp_path)
    assert message in rejected("sprl", "label", *flags.split(), "texts")
    assert read_snapshot(tmp_path) == before


@pytest.fixture
def corpora():
    text = "Hello. A cat is on a mat in a hut. Bo ran home."
    on = Relation((16, 18), (7, 12), (19, 24), negated=False)
    inside = Relation((25, 27), (19, 24), (28, 33), negated=False)
    ran = Motion((38, 41), mover=((35, 37),))
    lines = {
        "gold": [((on, inside), (ran,)), ((on,), ())],
        "found": [
            (
                (on._replace(indicator=(13, 18), negated=True), inside._replace(trajector=(7, 12))),
                (),
            ),
            ((inside,), ()),
        ],
    }
    for name, labels in lines.items():
        annotations = (
            Annotation(text, *layers, Layer.ALL, fields={"id": f"0{number}", "genre": "tale"})
            for number, layers in enumerate(labels)
        )
        sprl.write_annotations(annotations, f"{name}.jsonl")
    return "sprl", "score", "--gold=gold.jsonl", "--predicted=found.jsonl"


@pytest.mark.parametrize(
    ("by", "expected"),
    [
        ("indicator", ["on 2 1 1.000 0.500 0.667", "in 1 2 0.000 0.000 0.000"]),
        ("document", ["00 2 2 0.500 0.500 0.500", "01 1 1 0.000 0.000 0.000"]),
        ("genre", ["tale 3 3 0.333 0.333 0.333"]),
    ],
)
def test_scores_by_group(corpora, situated, by, expected):
    rows = situated(*corpora, f"--by={by}").replace("|", "").splitlines()[2:]
    assert [" ".join(row.split()[1:]) for row in rows] == expected


def test_errors_are_formatted_in_context(corpora, situated, rejected):
    errors = sprl.list_errors("gold.jsonl", "found.jsonl")
    assert errors["error"].tolist() == [
        "wrong denial", "wrong trajector", "missed motion", "missed relation", "spurious relation",
    ]  # fmt: skip
    assert (
        "00, text 1: wrong trajector\n"
        "  gold:      A cat is on [a mat: trajector] [in: indicator] [a hut: landmark].\n"
        "  predicted: [A cat: trajector] is on a mat [in: indicator] [a hut: landmark].\n"
    ) in situated(*corpora, "--errors")
    assert "choose from indicator, document, id, genre" in rejected(*corpora, "--by=author")


@pytest.mark.parametrize("name", ["labels.csv", "labels.jsonl.gz", "labels.xlsx", "labels.html"])
def test_output_is_replaced_only_if_unedited(situated, rejected, tmp_path, name):
    (tmp_path / "a.txt").write_text(PROSE)
    command = "sprl", "label", f"--{'html' if 'html' in name else 'out'}={name}", "a.txt"
    situated(*command)
    situated(*command)
    corrected = (tmp_path / name).read_bytes() + b"corrected"
    (tmp_path / name).write_bytes(corrected)
    assert "was edited" in rejected(*command)
    assert (tmp_path / name).read_bytes() == corrected


def test_glob_after_out_keeps_first_document(rejected, tmp_path):
    for name in ("a.txt", "b.txt"):
        (tmp_path / name).write_text(PROSE)
    assert "not a recorded output" in rejected("sprl", "label", "--out", "a.txt", "b.txt")
    assert (tmp_path / "a.txt").read_text() == PROSE


def test_earlier_outputs_in_directory_are_skipped(situated, tmp_path):
    (texts := tmp_path / "texts").mkdir()
    (texts / "a.txt").write_text(PROSE)
    (texts / "redirected.jsonl").write_text(situated("sprl", "label", "texts"))
    (texts / "redirected.csv").write_text(situated("sprl", "label", "--format=table", "texts"))
    situated("sprl", "label", "--out=labels.xlsx", "texts/a.txt")
    situated("sprl", "label", "--out=texts/labels.conll", "texts/a.txt")
    assert extract_relations(situated("sprl", "label", "texts")) == RELATIONS


@pytest.mark.parametrize("wrap", [str, lambda text: [text]], ids=["string", "list"])
def test_oversized_text_is_rejected(wrap):
    with pytest.raises(InputError, match="1,000,000"):
        next(sprl.load().label(wrap("a " * 500_001)))


def test_html_records_labeller_and_settings(situated, tmp_path):
    (tmp_path / "a.txt").write_text(PROSE)
    situated("sprl", "label", "--html=a.html", "--threshold=0.5", "a.txt")
    footer = (tmp_path / "a.html").read_text().partition("<footer>")[2]
    assert "labeller: shipped (adapter" in footer
    assert "<code>threshold=0.5</code>" in footer
