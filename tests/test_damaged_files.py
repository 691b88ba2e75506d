"""On a damaged or oversized file, every reader gives a valid result or an `InputError`."""

import json
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import hypothesis
import hypothesis.strategies as st
import numpy as np
import pandas as pd
import pytest

from situated_jax import InputError, coco, comprehension, runs, sprl
from situated_jax.cli import command, main, settings_flags
from situated_jax.comprehension.world import reader as reader_module
from situated_jax.gaze import people
from situated_jax.gaze.stimuli.config import SheetConfig
from situated_jax.gaze.stimuli.trial_table import read_stimuli
from situated_jax.io import embeddings, tables
from situated_jax.io.text import read_lines
from situated_jax.nn.pretrained import bert_weights

from references import toy_encoder, worlds

STORED = Path(__file__).parent / "stored" / "0.2.0.zip"
XML = """<SpRL><TEXT>a cat on a mat</TEXT><TAGS><TRAJECTOR id="T" start="0" end="5" text="a cat"/>
<SPATIAL_INDICATOR id="S" start="6" end="8"/><LANDMARK id="L" start="9" end="14"/>
<RELATION spatial_indicator_id="S" trajector_id="T" landmark_id="L"/></TAGS></SpRL>"""
CAPTIONS = {"annotations": [{"image_id": 1, "caption": "A cat."}]}
INSTANCES = {
    "images": [{"id": 1, "width": 9, "height": 9, "file_name": "a.jpg"}],
    "annotations": [{"image_id": 1, "category_id": 2, "bbox": [1, 2, 3, 4], "iscrowd": 0}],
    "categories": [{"id": 2, "name": "cat"}],
}


def are_spans_in_bounds(corpus):
    spans = (
        (text, s)
        for text, relations in corpus
        for relation in relations
        for s in relation.spans
        if s
    )
    return all(0 <= start < end <= len(text) for text, (start, end) in spans)


def are_bins_normalized(looks):
    return len(looks) and np.allclose(looks.groupby(["recording", "time_ms"])["share"].sum(), 1)


def read_text_lines(path):
    with read_lines(path) as lines:
        return list(lines)


def read_flags(path):
    values, _ = command.parse_arguments(
        main.COMMANDS["comprehension train"], [f"--flagfile={path}"]
    )
    return settings_flags.parse_train_arguments(values, comprehension.Config)


# The file's name, its clean content, its reader, and what must hold of any result.
READERS = {
    "world": (
        "world.toml",
        worlds.FARM + worlds.FREE_ORDER,
        comprehension.load_world,
        lambda world: (
            np.isfinite(world.compute_frequencies(world.events)).all() and len(world.events)
        ),
    ),
    "trials": (
        "trials.csv",
        'item,scene,sentence,target,durations\n1,"boy; cake; dog",eat cake,cake,90 200\n',
        lambda path: read_stimuli(path, SheetConfig(language="en")),
        lambda read: (np.diff(read.edges) >= 0).all() and read.areas,
    ),
    "workbook": (
        "trials.xlsx",
        None,
        lambda path: tables.read_table(path, ("scene", "sentence")),
        lambda rows: rows == {2: {"scene": "boy", "sentence": "boy walks"}},
    ),
    "trials for a world": (
        "items.csv",
        "scene,sentence,verb\nboy eats cake; dog,the boy eats cake,\ndog; boy,dog sees boy,sees\n",
        comprehension.draft_world,
        lambda text: len(reader_module.parse_world(text).events),
    ),
    "people": (
        "people.csv",
        "Subject,Time,FixP,Condition,trackloss\np1,0,0.5,a,0\np2,50,1,b,0\n",
        lambda path: people.read_looks(path, areas=["target"]),
        are_bins_normalized,
    ),
    "fixation report": (
        "fixations.txt",
        "subject\tCURRENT_FIX_START\tCURRENT_FIX_END\taoi\np\t0\t70\tcake\np\t90\t200\t.\n",
        people.read_looks,
        are_bins_normalized,
    ),
    "captions": (
        "captions_val.json",
        json.dumps(CAPTIONS),
        lambda path: coco.read_captions(path.parent, "val"),
        lambda captions: all(isinstance(text, str) for _, text in captions),
    ),
    "instances": (
        "instances_val.json",
        json.dumps(INSTANCES),
        lambda path: coco.read_instances(path.parent, "val"),
        lambda read: all(
            b.category in read.categories for i in read.images.values() for b in i.boxes
        ),
    ),
    "xml": ("corpus.xml", XML, sprl.read_corpus, are_spans_in_bounds),
    "jsonl": (
        "corpus.jsonl",
        json.dumps(next(toy_encoder.generate_corpus_lines())),
        sprl.read_corpus,
        are_spans_in_bounds,
    ),
    "vectors": (
        "vectors.txt",
        "2 2\ncat 0.5 -1\nmat 2e3 4\n",
        lambda path: embeddings.load_embedding(str(path), ["cat"]),
        lambda read: np.isfinite(read.matrix).all(),
    ),
    "binary vectors": (
        "vectors.bin",
        "1 2\ncat \0\0\0?\0\0\0@\n",
        lambda path: embeddings.load_embedding(str(path), ["cat"]),
        lambda read: np.isfinite(read.matrix).all(),
    ),
    "text": (
        "text.txt",
        "a cat\n\non a mat\n",
        read_text_lines,
        lambda lines: "\n" not in "".join(lines),
    ),
    "flags": (
        "a.flags",
        "# a\n--hidden=3,4\n--events=2-3\n--reset\n",
        read_flags,
        lambda read: read[1]["seeds"] > 0,
    ),
    "run config": (
        "slot/config.json",
        None,
        lambda path: runs.run_status(path.parent),
        lambda table: "state" in table or table.empty,
    ),
    "run record": (
        "slot/records/slot/seed-0.json",
        None,
        lambda path: runs.run_status(path.parents[2]),
        len,
    ),
    "encoder config": (
        "bert/config.json",
        None,
        lambda path: bert_weights.load(path.parent),
        lambda read: read.architecture.size % read.architecture.heads == 0,
    ),
}
INSERTS = [b"", b"\x00", b"\xff", b"\n", b'"', b",", b";", b" ", b"-", b"0", b"1e999", b"9" * 30]
INSERTS += [b"NaN", b"null", b"[]", b"{", b"<", b"=", b"*", "é²".encode()]
EDITS = st.lists(
    st.tuples(
        st.integers(0, 10**6), st.sampled_from([0, 0, 1, 1, 3, 10, 10**6]), st.sampled_from(INSERTS)
    ),
    min_size=1,
    max_size=2,
)


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("damaged")
    zipfile.ZipFile(STORED).extractall(directory)
    pd.DataFrame({"scene": ["boy"], "sentence": ["boy walks"]}).to_excel(
        directory / "trials.xlsx", index=False
    )
    return directory


@pytest.mark.parametrize("reader", READERS)
@hypothesis.settings(max_examples=200)
@hypothesis.given(edits=EDITS)
@hypothesis.example(edits=[])
def test_damaged_file_result_or_input_error(directory, reader, edits):
    name, clean, read, is_valid = READERS[reader]
    content = original = clean.encode() if clean else (directory / name).read_bytes()
    for position, removed, inserted in edits:
        position %= len(content) + 1
        content = content[:position] + inserted + content[position + removed :]
    (directory / name).write_bytes(content)
    try:
        assert is_valid(read(directory / name))
    except InputError as error:
        assert edits, error
    finally:
        (directory / name).write_bytes(original)


def test_oversized_file_rejected_under_memory_limit(tmp_path):
    code = """
import os, resource, sys
from pathlib import Path
from test_damaged_files import READERS, InputError
import polars, psutil  # before the cap, since Polars reserves address space
cap = psutil.Process().memory_info().vms + 10**9
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
for name, clean, read, _ in READERS.values():
    if clean:
        path = Path(sys.argv[1], name)
        path.write_text("long")
        os.truncate(path, 20 * 10**9)  # sparse, so it takes no room
        try:
            read(path)
        except InputError as error:
            print(error)
        path.unlink()
"""
    lines = subprocess.check_output(
        [sys.executable, "-c", code, tmp_path], cwd=Path(__file__).parent, text=True
    ).splitlines()
    assert len(lines) == sum(bool(reader[1]) for reader in READERS.values())
    assert not [line for line in lines if not re.search("limit|is over|not text", line)]
