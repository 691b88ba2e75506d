import json

import pytest

from situated_jax import InputError, sprl
from situated_jax.sprl.evaluation import matching
from situated_jax.sprl.evaluation.matching import count_triplets
from situated_jax.sprl.preprocessing import syntax

TEXT = "a black cat sits on the old mat"


def make_relation(*phrases):
    return sprl.Relation(
        *(phrase and (TEXT.index(phrase), TEXT.index(phrase) + len(phrase)) for phrase in phrases)
    )


GOLD = make_relation("on", "a black cat", "the old mat")


@pytest.mark.parametrize(
    ("predicted", "matches"),
    [
        (GOLD, {"head", "exact", "overlap"}),
        (make_relation("on", "cat", "old mat"), {"head", "overlap"}),
        (make_relation("on", "a black", "the old mat"), {"overlap"}),
        (make_relation("on", "a black cat", None), set()),
        (make_relation("on", "the old mat", "a black cat"), set()),  # swapped
        (make_relation("sits ", "a black cat", "the old mat"), set()),  # touching is no overlap
    ],
)
def test_matching_rules(english, predicted, matches):
    (words,) = syntax.parse([TEXT])
    for rule in ("head", "exact", "overlap"):
        assert count_triplets([predicted], [GOLD], rule, words)[3].tolist() == [
            rule in matches,
            1,
            1,
        ]


def test_matching_is_maximum_and_one_to_one():
    wide, black, cat = (
        make_relation("on", phrase, None) for phrase in ("black cat", "black", "cat")
    )
    assert count_triplets([wide, wide], [black, cat], "overlap", []).tolist() == [
        [1, 1, 1], [1, 1, 2], [0, 0, 0], [1, 1, 2]
    ]  # fmt: skip
    assert count_triplets([wide, black], [black, cat], "overlap", [])[3].tolist() == [2, 2, 2]


def test_motion_counts():
    gold = sprl.Motion((0, 3), mover=((4, 6),), source=((7, 9),), goal=((10, 12),))
    predicted = sprl.Motion((1, 2), mover=((5, 9),), path=((7, 9),), source=((10, 12),))
    assert matching.count_motions([predicted], [gold]).tolist() == [1, 2, 3]
    assert matching.count_motions([gold._replace(trigger=(3, 4))], [gold]).tolist() == [0, 3, 3]


def test_calibration_error_weights_bins():
    confidences, is_correct = [0.92, 0.98, 1.0, 0.3], [True, False, True, True]
    expected = 3 / 4 * (2.9 / 3 - 2 / 3) + 1 / 4 * (1 - 0.3)
    assert matching.compute_calibration_error(confidences, is_correct) == pytest.approx(expected)


def write_corpus(path, *lines):
    items = (
        {"text": text, "relations": [relation._asdict() for relation in relations]}
        for text, relations in lines
    )
    path.write_text("\n".join(map(json.dumps, items)))
    return path


def test_scores_are_micro_averaged(english, tmp_path, situated, rejected):
    gold = write_corpus(tmp_path / "gold", (TEXT, [GOLD]), (TEXT, [GOLD]))
    half = write_corpus(tmp_path / "half", (TEXT, [GOLD]), (TEXT, []))
    assert (sprl.score(gold, gold)[["precision", "recall", "f1"]] == 1).all(axis=None)
    last = situated("sprl", "score", f"--gold={gold}", f"--predicted={half}").splitlines()[-1]
    assert last.replace("|", "").split() == ["overlap", "triplet", "1.000", "0.500", "0.667"]
    other = write_corpus(tmp_path / "other", (TEXT, []), ("another line", []))
    assert "text 2 is 'another line'" in rejected(
        "sprl", "score", f"--gold={gold}", f"--predicted={other}"
    )


def test_missing_parser_skips_head_matching(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(syntax, "MODEL", "no_such_model")
    monkeypatch.setattr(syntax, "load_parser", syntax.load_parser.__wrapped__)
    gold = write_corpus(tmp_path / "gold", (TEXT, [GOLD]))
    assert set(sprl.score(gold, gold)["matching"]) == {"exact", "overlap"}
    assert "python -m spacy download" in caplog.text
    with pytest.raises(InputError, match="spacy download"):
        sprl.train(sprl.Config(train=gold), workdir=tmp_path / "run")
    assert not (tmp_path / "run").exists()
