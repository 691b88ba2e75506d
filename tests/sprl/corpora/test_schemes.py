"""The corpora that label more than relations, each in a small file of our own."""

import re

import pytest

from situated_jax import InputError, sprl
from situated_jax.sprl.annotations import Layer


def read(tmp_path, content, name="corpus.xml"):
    """Writes a file, and reads it as a corpus.

    Args:
      tmp_path: The directory.
      content: The text.
      name: The file's name.
    """
    (tmp_path / name).write_text(content)
    return sprl.read_annotations(tmp_path / name)


def format_tag(text, tag_name, name, phrase, shift=0, attributes=""):
    """Formats a stand-off tag.

    Args:
      text: The document's text.
      tag_name: The element's name.
      name: Its id.
      phrase: The words that it covers.
      shift: An error added to its offsets.
      attributes: Further XML attributes.
    """
    start, end = (edge + shift for edge in re.search(rf"\b{phrase}\b", text).span())
    return f'<{tag_name} id="{name}" start="{start}" end="{end}" text="{phrase}" {attributes}/>'


def get_phrases(line, spans):
    return [span and line.text[slice(*span)] for span in spans]


def format_motions(line):
    return {
        line.text[slice(*motion.trigger)]: [
            f"{role}: {line.text[slice(*span)]}" for role, span in motion.fillers
        ]
        for motion in line.motions
    }


def test_confluence_path_is_split_into_roles(tmp_path):
    text = "Day one.\nWe went back from the hut over a bridge to Oslo and left it 2 km east of us."
    tags = [
        format_tag(text, "TRAJECTOR", "T", "We"),
        format_tag(text, "MOTION_INDICATOR", "M1", "went back"),
        format_tag(text, "PATH", "P1", "from the hut"),
        format_tag(text, "PATH", "P2", "over a bridge to Oslo"),
        format_tag(text, "MOTION_INDICATOR", "M2", "left"),
        format_tag(text, "PATH", "P3", "it"),
        format_tag(text, "TRAJECTOR", "T2", "it"),
        format_tag(text, "DISTANCE", "D", "2 km"),
        format_tag(text, "SPATIAL_INDICATOR", "S", "of"),
        format_tag(text, "LANDMARK", "L", "us"),
        '<RELATION trajector_id="T" motion_id="M1" path_id="P1, P2"/>',
        '<RELATION trajector_id="T" motion_id="M2" path_id="P3"/>',
        '<RELATION trajector_id="T2" spatial_indicator_id="S" landmark_id="L"/>',
    ]
    first, line = read(tmp_path, f"<SpRL><TEXT>{text}</TEXT><TAGS>{''.join(tags)}</TAGS></SpRL>")
    assert (first.motions, first.complete) == ((), Layer.ALL)
    assert format_motions(line) == {
        "went": [
            *("mover: We", "source: the hut", "path: a bridge", "goal: Oslo"),
            *("signals: back", "signals: from", "signals: over", "signals: to"),
        ],
        "left": ["mover: We", "source: it"],
    }
    (relation,) = line.relations
    assert get_phrases(line, [*relation.spans, relation.measure]) == ["of", "it", "us", "2 km"]
    assert get_phrases(line, line.undecided) == ["2 km east of"]


def test_spaceeval_irregular_links(tmp_path, caplog):
    text = "On a cold and windy morning in spring Ada biked by tandem\n   to the inn on a hill."
    tags = [
        format_tag(text, "SPATIAL_ENTITY", "se0", "Ada"),
        format_tag(text, "MOTION", "m0", "biked"),
        format_tag(
            text, "MOTION_SIGNAL", "a0", "by tandem", attributes='motion_signal_type="MANNER"'
        ),
        format_tag(text, "MOTION_SIGNAL", "a1", "to", attributes='motion_signal_type="PATH"'),
        format_tag(text, "PLACE", "pl0", "inn", shift=2),
        format_tag(text, "SPATIAL_SIGNAL", "s0", "on"),
        format_tag(text, "PLACE", "pl1", "hill"),
        format_tag(text, "PLACE", "pl3", "cold", shift=40),
        '<PLACE id="pl2" start="-1" end="-1" text=""/>',
        '<OLINK id="ol0" trajector="pl0" landmark="pl1" trigger="s0"/>',
        '<QSLINK id="qsl0" trajector="pl0" landmark="pl1" trigger="s0"/>',
        '<QSLINK id="qsl1" trajector="se0" landmark="pl0" trigger=""/>',
        '<MOVELINK id="mvl0" trigger="m0" mover="se0" goal="pl0" source="pl2" adjunctID="a0,a1"/>',
        '<MOVELINK id="mvl1" trigger="m0" mover="m0" ground="pl1"/>',
        '<MOVELINK id="mvl2" trigger="se0" mover="m0"/>',
    ]
    content = f"<SpaceEvalTaskv1.2><TEXT><![CDATA[{text}]]></TEXT><TAGS>{''.join(tags)}</TAGS>"
    (line,) = read(tmp_path, content + "</SpaceEvalTaskv1.2>")
    assert [(get_phrases(line, relation.spans), relation.type) for relation in line.triplets] == [
        (["on", "inn", "hill"], "region")
    ]
    assert len(line.relations) == 2
    assert format_motions(line) == {
        "biked": ["mover: Ada", "path: hill", "goal: inn", "signals: to"]
    }
    assert "1 tag(s) whose offsets miss" in caplog.text
    assert "1 motion(s) whose trigger" in caplog.text


# Each word with its part of speech, head, dependency, expression, category and sense.
WORDS = """Bo PROPN 3 nmod:poss _ N _
's PART 1 case _ POSS p.Possessor
cat NOUN 8 nsubj _ N _
next ADV 7 case 1:1 P p.Locus
to ADP 4 fixed 1:2 _ _
the DET 7 det _ DET _
shed NOUN 3 nmod _ N _
ran VERB 0 root _ V v.motion
to ADP 10 case _ P p.Goal
us PRON 8 obl _ PRON _
at ADP 12 case _ P p.Time
noon NOUN 8 obl _ N _"""
CONLLULEX = "# text = Bo's cat next to the shed ran to us at noon\n1-2\tBo's\n" + "".join(
    f"{number}\t{form}\t_\t{kind}\t_\t_\t{head}\t{dependency}\t_\t_\t{group}\t{category}\t_\t{sense}"
    + "\t_" * 5
    + "\n"
    for number, (form, kind, head, dependency, group, category, sense) in enumerate(
        map(str.split, WORDS.splitlines()), start=1
    )
)


def test_snacs_senses_and_derived_roles(tmp_path):
    (line,) = read(tmp_path, CONLLULEX, "corpus.conllulex")
    assert line.complete == Layer.NONE
    senses = [(line.text[slice(*span)], is_spatial) for span, is_spatial in line.senses]
    assert senses == [("next to", True), ("to", True), ("at", False)]
    assert get_phrases(line, line.relations[0].spans) == ["next to", "Bo's cat", "the shed"]
    assert format_motions(line) == {"ran": ["goal: us", "signals: to"]}
    assert get_phrases(line, line.phrases[:4]) == ["Bo's cat", "next", "to", "the shed"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("\tNOUN\t_\t_\t8\tnsubj", "", "line 5: expected the 19 columns"),
        ("the shed ran", "the hut ran", "line 9: the word 'shed'"),
        ("\t0\troot", "\t3\troot", "line 1: .* do not form a tree"),
    ],
)
def test_conllulex_errors(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, CONLLULEX.replace(old, new), "corpus.conllulex")


def test_preposition_score(tmp_path):
    (tmp_path / "gold.conllulex").write_text(CONLLULEX)
    (tmp_path / "found").write_text(
        '{"text": "Bo\'s cat next to the shed ran to us at noon", "relations": [{"indicator": '
        '[36, 38], "trajector": [0, 8], "landmark": null}], "motions": [{"trigger": [26, 29], '
        '"signals": [[30, 32]]}]}'
    )
    scores = sprl.score(tmp_path / "gold.conllulex", tmp_path / "found")
    assert scores.to_numpy().tolist() == [["overlap", "preposition", 0.5, 0.5, 0.5]]
