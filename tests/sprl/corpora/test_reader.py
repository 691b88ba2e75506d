import contextlib
import json
import re
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from situated_jax import InputError, sprl
from situated_jax.io import embeddings
from situated_jax.sprl.corpora import fetching, reader

from references import loopback

SEMEVAL = """<?xml version="1.0" encoding="UTF-8"?>
<SpRL><TEXT>a cat &amp; a dog on a mat

 a café on the left</TEXT><TAGS>
<TRAJECTOR id="T1" start="0" end="6" text="a cat "/>
<TRAJECTOR id="T2" start="8" end="13" text="a dog"/>
<SPATIAL_INDICATOR id="S1" start="14" end="16" text="on"/>
<LANDMARK id="L1" start="17" end="22" text="a mat"/>
<TRAJECTOR id="T3" start="25" end="31" text="a café"/>
<SPATIAL_INDICATOR id="S2" start="32" end="43" text="on the left"/>
<LANDMARK id="L2" start="-1" end="-1"/>
<RELATION id="R1" spatial_indicator_id="S1" trajector_id="T1" landmark_id="L1"/>
<RELATION id="R2" spatial_indicator_id="S1" trajector_id="T2" landmark_id="L1"/>
<RELATION id="R3" spatial_indicator_id="S2" trajector_id="T3" landmark_id="L2"/>
</TAGS></SpRL>"""
MSPRL = """<SpRL><SCENE><SENTENCE id="s1"><TEXT>a cat &amp; a dog on a mat</TEXT>
<TRAJECTOR id="T1" start="0" end="5"/><TRAJECTOR id="T2" start="8" end="13"/>
<SPATIALINDICATOR id="S1" start="14" end="16"/><LANDMARK id="L1" start="17" end="22"/>
<RELATION spatial_indicator_id="S1" trajector_id="T1" landmark_id="L1"/>
<RELATION spatial_indicator_id="S1" trajector_id="T2" landmark_id="L1"/></SENTENCE>
<SENTENCE id="s2"><TEXT>a café on the left</TEXT>
<TRAJECTOR id="T1" start="0" end="6"/><SPATIALINDICATOR id="S1" start="7" end="18"/>
<RELATION spatial_indicator_id="S1" trajector_id="T1" landmark_id=""/></SENTENCE></SCENE></SpRL>"""
JSON_LINES = "\n".join(
    json.dumps(
        {
            "text": text,
            "relations": [dict(zip(sprl.Relation._fields[:3], r, strict=True)) for r in triplets],
        }
    )
    for text, triplets in [
        ("a cat & a dog on a mat", [([14, 16], [0, 6], [17, 22]), ([14, 16], [8, 13], [17, 22])]),
        ("", []),
        ("  a café on the left ", [([9, 20], [2, 8], None)]),
    ]
)
EXPECTED = [
    (
        "a cat & a dog on a mat",
        (sprl.Relation((14, 16), (0, 5), (17, 22)), sprl.Relation((14, 16), (8, 13), (17, 22))),
    ),
    ("a café on the left", (sprl.Relation((7, 18), (0, 6), None),)),
]


def write_file(tmp_path, content, name="corpus.xml"):
    """Writes a file without newline translation, and returns its path.

    Args:
      tmp_path: The directory.
      content: The text.
      name: The file's name.
    """
    (tmp_path / name).write_bytes(content.encode())
    return tmp_path / name


@pytest.mark.parametrize("retype", [str, lambda text: "\ufeff\n" + text.replace("\n", "\r\n")])
@pytest.mark.parametrize("content", [SEMEVAL, MSPRL, JSON_LINES], ids=["semeval", "msprl", "json"])
def test_equivalent_formats_agree(tmp_path, content, retype):
    assert sprl.read_corpus(write_file(tmp_path, retype(content))) == EXPECTED


def convert_to_crlf_offsets(content):
    """SEMEVAL as a tool on Windows writes it, whose offsets count both characters of a CRLF."""
    for offset in (43, 32, 31, 25):
        content = content.replace(f'"{offset}"', f'"{offset + 2}"')
    return content.replace("\n", "\r\n")


@pytest.mark.parametrize("content", [SEMEVAL, re.sub(' text="[^"]*"', "", SEMEVAL)])
def test_crlf_offsets(tmp_path, content):
    assert sprl.read_corpus(write_file(tmp_path, convert_to_crlf_offsets(content))) == EXPECTED


def test_ambiguous_crlf_offsets_are_rejected(tmp_path):
    content = '<SpRL><TEXT>a\r\nb\r\nc d e</TEXT><LANDMARK id="L" start="6" end="7"/></SpRL>'
    with pytest.raises(InputError, match="one character or two"):
        sprl.read_corpus(write_file(tmp_path, content))


def test_latin_1_file(tmp_path):
    (tmp_path / "a.xml").write_bytes(SEMEVAL.replace("UTF-8", "ISO-8859-1").encode("latin-1"))
    assert sprl.read_corpus(tmp_path / "a.xml") == EXPECTED


def test_tilde_expansion(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    write_file(tmp_path, SEMEVAL, "a,b.xml")
    assert sprl.read_corpus("~/a,b.xml,~") == EXPECTED * 2


def test_directories_and_lists_are_concatenated(tmp_path):
    paths = write_file(tmp_path, SEMEVAL, "a.XML"), write_file(tmp_path, JSON_LINES, "b.jsonl")
    write_file(tmp_path, "notes", "README")
    for raw_paths in (tmp_path, paths, ",".join(map(str, paths))):
        assert sprl.read_corpus(raw_paths) == EXPECTED * 2


def test_skipped_labels_are_logged(tmp_path, caplog):
    content = SEMEVAL.replace('"S1" trajector_id="T1"', '"S9" trajector_id="T1"')
    content = content.replace('trajector_id="T2"', 'trajector_id="T3"')
    lines = reader.extract_triplets(sprl.read_annotations(write_file(tmp_path, content)))
    assert [len(item.relations) for item in lines] == [0, 1]
    assert all(
        text in caplog.text
        for text in ("1 role(s) whose", "1 relation(s) across", "1 relation(s) without")
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (SEMEVAL.replace("</TAGS>", ""), "broken XML: mismatched tag: line 15"),
        (SEMEVAL.replace('"8" end="13"', '"9" end="14"'), "<TRAJECTOR id='T2'>: .*not 'a dog'"),
        (SEMEVAL.replace('end="43"', 'end="99"'), "<SPATIAL_INDICATOR id='S2'>: .*cover no text"),
        (SEMEVAL.replace('start="8"', 'start="x"'), "id='T2'>: needs integers"),
        (SEMEVAL.replace(' id="T2"', ' id="T1"'), "the same id"),
        (
            '<!DOCTYPE a [<!ENTITY b "c">]><SpRL><TEXT>&b;</TEXT></SpRL>',
            "entities, which are not supported",
        ),
        ("<html></html>", "one <TEXT>"),
        (
            JSON_LINES.replace("[9, 20]", "[9, 99]"),
            r"line 3: the indicator \[9, 99\] covers no text",
        ),
        (JSON_LINES.replace('"landmark": null', '"landmrk": null'), "line 3: .*`landmark`"),
        ("plain text", "line 1: not a labelled line"),
        ("", "holds no text"),
    ],
    ids=lambda text: text[-20:],
)
def test_errors_name_file_and_tag(tmp_path, content, message):
    with pytest.raises(InputError, match=f"corpus.xml: .*{message}"):
        sprl.read_corpus(write_file(tmp_path, content))


@given(
    st.sampled_from([SEMEVAL, MSPRL, JSON_LINES]),
    st.integers(0, 800),
    st.integers(0, 9),
    st.text(max_size=2),
)
def test_fuzzed_corpus_is_valid_or_rejected(tmp_path_factory, content, offset, length, noise):
    path = write_file(
        tmp_path_factory.getbasetemp(), content[:offset] + noise + content[offset + length :]
    )
    with contextlib.suppress(InputError):
        for text, relations in sprl.read_corpus(path):
            assert all(text[slice(*span)].strip() for item in relations for span in item if span)


PUBLISHED = {
    "kolomiyets/sprl2013": [
        *("IAPR TC-12/train/a.xml", "IAPR TC-12/gold/b.xml", "IAPR TC-12/test/unwanted.xml"),
        *("ConfluenceProject/train/c d.xml", "ConfluenceProject/gold/e.xml"),
    ],
    "jd-coderepos/SpatialRelEx": ["src/main/resources/space-eval/train/RFC/f.xml"],
    "aclevine/ISO-space": [
        f"modified_classifier/data/{name}.xml" for name in ("gold/CP/g", "gold++/CP/unwanted")
    ],
    "nert-nlp/streusle": [
        f"{part}/streusle.ud_{part}.conllulex" for part in ("train", "dev", "test")
    ],
    "nert-nlp/English-Little-Prince-SNACS": ["en_lpp_full.conllulex", "legacy/old.conllulex"],
}


def test_fetch_extracts_without_overwriting(tmp_path, monkeypatch, situated, rejected):
    for subset in fetching.SUBSETS:
        path = tmp_path / subset.repository / "archive" / f"{subset.commit}.zip"
        path.parent.mkdir(parents=True, exist_ok=True)
        with zipfile.ZipFile(path, "w") as archive:
            for name in PUBLISHED[subset.repository]:
                archive.writestr(f"repository-commit/{name}", SEMEVAL)
    out = tmp_path / "out"
    with loopback.serve_directory(tmp_path, monkeypatch) as (url, requests):
        monkeypatch.setattr(fetching, "HOST", url)
        directories = situated("sprl", "fetch", f"--out={out}", "--corpora=iapr").splitlines()
        assert directories == [str(out / "iapr" / "gold"), str(out / "iapr" / "train")]
        assert sprl.read_corpus(directories) == EXPECTED * 2
        sprl.fetch(out)
        assert sorted(path.relative_to(out).as_posix() for path in out.rglob("[!.]*.*")) == [
            *("confluence/gold/e.xml", "confluence/train/c d.xml"),
            *("iapr/gold/b.xml", "iapr/train/a.xml", "snacs/gold/streusle.ud_test.conllulex"),
            *("snacs/train/en_lpp_full.conllulex", "snacs/train/streusle.ud_dev.conllulex"),
            *("spaceeval/gold/CP_g.xml", "spaceeval/train/RFC_f.xml"),
        ]
        (out / "iapr" / "train" / "a.xml").write_text("mine")
        assert "a.xml: differs" in rejected("sprl", "fetch", f"--out={out}")
        run = tmp_path / "run"
        (run / "checkpoints").mkdir(parents=True)
        (run / "config.json").touch()
        (tmp_path / "link").symlink_to(run / "checkpoints")
        assert "run directory" in rejected("sprl", "fetch", f"--out={tmp_path / 'link'}")
        assert not list((run / "checkpoints").iterdir())
    assert (out / "iapr" / "train" / "a.xml").read_text() == "mine"
    assert len(requests) == len(PUBLISHED)


@pytest.mark.parametrize(
    "content",
    [
        "2 2\ncat 1 0\ndog -1 0\n",
        "cat 1 0\r\n\r\ndog\t-1\t0 \r\n",
        "\ufeffCat 9 9\ncat 1.0e0 0\nDOG -1 0",
    ],
)
def test_word2vec_and_glove_agree(tmp_path, content):
    rows, matrix = embeddings.load_embedding(str(write_file(tmp_path, content)), {"cat"})
    assert (rows, matrix.tolist()) == ({"cat": 1, "dog": 2}, [[0, 0], [1, 0], [-1, 0]])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("3 2\ncat 1 0\n", "declares 3 words, and it has 1"),
        ("cat 1 0\ndog 1\n", "line 2: expected a word and 2"),
        ("cat 1 0\ndog 0.5 1 0\n", "line 2: expected a word and 2"),
        ("cat 1 nan\n", "line 1: .*finite"),
        ("cat,1,0\n", "line 1: .*spaces"),
        ("dog 1 0\n", "no word of the corpus"),
    ],
)
def test_invalid_embedding_file_errors(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        embeddings.load_embedding(str(write_file(tmp_path, content)), {"cat"})


def test_unknown_type_is_logged(tmp_path, caplog):
    line = '{"text": "on it", "relations": [{"indicator": [0, 2], "trajector": null, '
    (actual,) = sprl.read_corpus(
        write_file(tmp_path, line + '"landmark": null, "type": "regoin"}]}')
    )
    assert actual.relations[0].type is None
    assert "1 type(s) other than region" in caplog.text
