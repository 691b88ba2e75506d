"""The .conllulex files of the SNACS corpora: each preposition's sense, in a dependency parse."""

import collections
import re
from collections.abc import Iterator
from typing import NamedTuple

from situated_jax.errors import InputError, error_context
from situated_jax.sprl.annotations import Annotation, Layer, Sense
from situated_jax.sprl.relations import Motion, Relation, Span

COLUMNS = 19
MOTION_SENSES = {"p.Source": "source", "p.Path": "path", "p.Goal": "goal", "p.Direction": "goal"}
SPATIAL_SENSES = {"p.Locus", *MOTION_SENSES}
NOMINALS = {"NOUN", "PROPN", "PRON", "NUM"}
PREMODIFIERS = {"det", "det:predet", "amod", "compound", "nummod", "nmod:poss"}
ROOT = -1


class Token(NamedTuple):
    span: Span
    part_of_speech: str
    head: int  # an index into the sentence, or ROOT
    dependency: str
    expression: str  # the number of its multiword expression, or "_"
    category: str  # "P" for a preposition, and "PP" for an idiom that begins with one
    sense: str


def parse(content: str) -> Iterator[Annotation]:
    """Yields each sentence with its senses, and the roles and phrases that its parse implies."""
    rows: list[tuple[int, str]] = []
    for line_number, line in enumerate([*content.split("\n"), ""], start=1):
        if line.strip():
            rows.append((line_number, line))
        elif rows:
            text, tokens = _parse_sentence(rows)
            if tokens:
                yield _build_annotation(text, tokens)
            rows = []


def _parse_sentence(rows: list[tuple[int, str]]) -> tuple[str, list[Token]]:
    text, tokens = "", list[Token]()
    for line_number, line in rows:
        if text_comment := re.match(r"#\s*text\s*=(.*)", line):
            text = text_comment[1].strip()
        elif not re.match(r"#|\d+[-.]\d+\t", line):  # skips contractions and empty nodes
            with error_context(f"line {line_number}"):
                tokens.append(_parse_token(line, text, tokens[-1].span[1] if tokens else 0))
    for index in range(len(tokens)):
        for _ in tokens:  # a path to the root is no longer than the sentence
            index = tokens[index].head if 0 <= index < len(tokens) else index
        if index != ROOT:
            raise InputError(f"line {rows[0][0]}: this sentence's heads do not form a tree")
    return text, tokens


def _parse_token(line: str, text: str, after: int) -> Token:
    cells = line.split("\t")
    if len(cells) != COLUMNS or not cells[6].isdecimal():
        raise InputError(f"expected the {COLUMNS} columns of .conllulex, with a head in the 7th")
    form = cells[1].strip()
    start = text.find(form, after)
    if start < 0 or not form:
        raise InputError(f"the word {form[:30]!r} is not in the sentence's '# text =' line")
    return Token(
        span=(start, start + len(form)),
        part_of_speech=cells[3],
        head=int(cells[6]) - 1,
        dependency=cells[7],
        expression=cells[10].partition(":")[0],
        category=cells[11],
        sense=cells[13],
    )


def _build_annotation(text: str, tokens: list[Token]) -> Annotation:
    senses, relations, fillers = [], [], collections.defaultdict(list)
    for index, token in enumerate(tokens):
        if token.category not in ("P", "PP") or not token.sense.startswith("p."):
            continue
        words = _find_preposition(tokens, index)
        span = token.span[0], tokens[words[-1]].span[1]
        senses.append(Sense(span, token.sense in SPATIAL_SENSES))
        objects = [tokens[word].head for word in words if tokens[word].dependency == "case"]
        noun = objects[-1] if objects and objects[-1] > words[-1] else None
        landmark = None if noun is None else _find_phrase(tokens, noun)
        if token.sense == "p.Locus":
            relations.append(Relation(span, _find_trajector(tokens, noun), landmark))
        elif token.sense in MOTION_SENSES:
            verb = token.head if noun is None else tokens[noun].head
            if verb != ROOT and _can_be_motion(tokens[verb], token.sense):
                fillers[tokens[verb].span].append(("signals", span))
                if landmark:
                    fillers[tokens[verb].span].append((MOTION_SENSES[token.sense], landmark))
    motions = tuple(Motion.from_fillers(trigger, fillers[trigger]) for trigger in sorted(fillers))
    return Annotation(
        text, tuple(relations), motions, Layer.NONE, tuple(senses), _split_phrases(tokens)
    )


def _can_be_motion(verb: Token, sense: str) -> bool:
    """Uses the verb's supersense or, if the corpus has none, the preposition's `sense`."""
    if verb.part_of_speech != "VERB":
        return False
    return verb.sense == "v.motion" or (verb.sense == "_" and sense != "p.Source")


def _find_preposition(tokens: list[Token], first: int) -> range:
    """Returns the token indices of a preposition such as "in front of"."""
    end, expression = first + 1, tokens[first].expression
    if tokens[first].category == "P" and expression != "_":
        while end < len(tokens) and tokens[end].expression == expression:
            end += 1
    return range(first, end)


def _find_children(tokens: list[Token], head: int, *dependencies: str) -> list[int]:
    return [
        index
        for index, token in enumerate(tokens)
        if token.head == head and (token.dependency in dependencies or not dependencies)
    ]


def _find_trajector(tokens: list[Token], noun: int | None) -> Span | None:
    """Returns the phrase that the object `noun` locates, if the parse determines it."""
    if noun is None:
        return None
    governor = tokens[noun].head
    if _find_children(tokens, noun, "cop"):  # "the cat is on the mat"
        candidates = _find_children(tokens, noun, "nsubj")
    elif tokens[noun].dependency == "nmod" and governor != ROOT:  # "the cat on the mat"
        candidates = [governor]
    elif tokens[noun].dependency == "obl" and governor != ROOT:  # "it sat on", "put it on"
        candidates = _find_children(tokens, governor, "obj") or _find_subjects(tokens, governor)
    else:
        candidates = []
    return _find_phrase(tokens, candidates[0]) if candidates else None


def _find_subjects(tokens: list[Token], verb: int) -> list[int]:
    """Returns a verb's subject, which it may inherit from the clause or noun that it modifies."""
    head, dependency = tokens[verb].head, tokens[verb].dependency
    if (subjects := _find_children(tokens, verb, "nsubj", "nsubj:pass")) or head == ROOT:
        return subjects
    if dependency == "acl":  # "a cat sitting on the mat"
        return [head]
    if dependency == "xcomp":  # "she wants to sit", "she told him to sit"
        return _find_children(tokens, head, "obj") or _find_subjects(tokens, head)
    return _find_subjects(tokens, head) if dependency in ("conj", "advcl") else []


def _find_phrase(tokens: list[Token], head: int) -> Span:
    """Returns the span of a noun with its premodifiers and the rest of its name."""
    first, modifiers = head, _find_children(tokens, head, *PREMODIFIERS)
    while modifiers and modifiers[0] < first:
        first = modifiers[0]
        modifiers = _find_children(tokens, first)
    last = max([head, *_find_children(tokens, head, "flat", "goeswith")])
    return tokens[first].span[0], tokens[last].span[1]


def _split_phrases(tokens: list[Token]) -> tuple[Span, ...]:
    """Splits the sentence into noun phrases and single words."""
    spans = [
        _find_phrase(tokens, index) if token.part_of_speech in NOMINALS else token.span
        for index, token in enumerate(tokens)
    ]
    widest: list[Span] = []
    for span in sorted(spans, key=lambda span: (span[0], -span[1])):
        if not widest or span[0] >= widest[-1][1]:
            widest.append(span)
    return tuple(widest)
