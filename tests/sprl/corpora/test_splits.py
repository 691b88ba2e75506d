import pytest

from situated_jax import InputError, sprl
from situated_jax.sprl.corpora import splits

RELATION = sprl.Relation((0, 1), (2, 3), None)
LINES = [sprl.Sentence(f"line {number}", (RELATION,)) for number in range(23)]


def test_folds_partition_corpus():
    folds = [splits.split_train_test(sprl.Config(fold=fold), LINES, []) for fold in range(5)]
    assert [line for _, test in folds for line in test] == LINES
    for train, test in folds:
        assert sorted(train + test) == sorted(LINES)


def test_training_lines_are_not_scored(caplog):
    retyped, new = (sprl.Sentence(text, ()) for text in ("LINE  3.", "line 99"))
    assert splits.split_train_test(sprl.Config(), LINES, [retyped, new]) == (LINES, [new])
    assert "Not scoring 1 of 2 test lines" in caplog.text
    with pytest.raises(InputError, match="every line to score is also a training line"):
        splits.split_train_test(sprl.Config(fold=0), LINES * 2, [])


def test_calibration_holds_out_complete_documents():
    lines = [
        sprl.Annotation(f"line {index}", (RELATION,), document=f"document {index % 70}")
        for index in range(700)
    ]
    train, held_out = splits.split_calibration(lines)
    assert (len(train), len(held_out)) == (630, 70)
    assert {line.document for line in train}.isdisjoint(line.document for line in held_out)
    assert splits.split_calibration(lines[:99]) == (lines[:99], [])


def test_calibration_holds_out_blocks_of_one_large_file():
    lines = [sprl.Annotation(f"line {index % 995}", (RELATION,)) for index in range(1000)]
    train, held_out = splits.split_calibration(lines)
    assert held_out[:10] == lines[90:100]
    assert (len(train), len(held_out)) == (900, 95)  # five repeat a training line
