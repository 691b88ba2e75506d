"""The tags of SemEval-2013 Task 3 (IAPR and Confluence) and of mSpRL-2017."""

import collections
import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from situated_jax.errors import InputError, error_context
from situated_jax.sprl.annotations import Annotation, Layer
from situated_jax.sprl.corpora import standoff
from situated_jax.sprl.preprocessing import word_lists
from situated_jax.sprl.relations import Motion, Relation, Span, parse_type, trim_span

ROLE_TAGS = {"SPATIAL_INDICATOR", "SPATIALINDICATOR", "TRAJECTOR", "LANDMARK"}
MOTION_TAGS = {"MOTION_INDICATOR", "PATH", "DIRECTION", "DISTANCE"}
ID_ATTRIBUTES = ("spatial_indicator_id", "trajector_id", "landmark_id")
_WORD = re.compile(r"\w+(?:-\w+)*")
_ANY_SIGNAL = word_lists.SIGNAL_ROLES | word_lists.OPENING_SIGNAL_ROLES
_SIGNAL = re.compile(
    rf"\b(?:{'|'.join(word_lists.SIGNAL_ROLES)})\b|^(?:{'|'.join(word_lists.OPENING_SIGNAL_ROLES)})\b",
    re.IGNORECASE | re.ASCII,
)


def read(unit: Element, has_crlf: bool, skipped: collections.Counter[str]) -> Annotation:
    """Reads a document, or one of mSpRL's sentences.

    Args:
      unit: The element that contains the text and its tags.
      has_crlf: Whether the file has CRLF line endings.
      skipped: Counts the labels that are dropped, by description.

    Returns:
      The unit's full text with its labels.
    """
    tags = [tag for tag in unit.iter() if tag.tag in ROLE_TAGS | MOTION_TAGS]
    text = standoff.read_text(unit, [tag for tag in tags if tag.tag in ROLE_TAGS], has_crlf)
    spans = _parse_spans(tags, text)

    def resolve_ids(link: Element, attribute: str) -> list[Span]:
        ids = [tag_id.strip() for tag_id in link.get(attribute, "").split(",")]
        dangling = [tag_id for tag_id in ids if tag_id not in spans and tag_id not in ("", "-1")]
        skipped["role(s) whose id names no tag"] += len(dangling)
        return [span for tag_id in ids if tag_id and (span := spans.get(tag_id))]

    def get_tagged_spans(tag_name: str) -> list[Span]:
        ids = [tag.get("id", "").strip() for tag in tags if tag.tag == tag_name]
        return [span for tag_id in ids if (span := spans.get(tag_id))]

    relations = []
    fillers: dict[Span, list[tuple[str, Span]]] = collections.defaultdict(list)
    distances = get_tagged_spans("DISTANCE")
    undecided = [
        standoff.extend_to_landmark(text, span)
        for span in distances + get_tagged_spans("DIRECTION")
    ]
    for link in unit.iter("RELATION"):
        if not link.attrib.keys() & set(ID_ATTRIBUTES):
            raise InputError(f"{standoff.format_tag(link)}: has none of {', '.join(ID_ATTRIBUTES)}")
        indicators, trajectors, landmarks = (resolve_ids(link, name) for name in ID_ATTRIBUTES)
        motion_phrases = resolve_ids(link, "motion_id")
        if indicators or not motion_phrases:
            relation_type = parse_type(link.get("general_type"), skipped)
            roles = [next(iter(role), None) for role in (indicators, trajectors, landmarks)]
            relation = Relation(roles[0], roles[1], roles[2], relation_type)
            relations.append(standoff.attach_measure(text, relation, distances))
        for phrase in motion_phrases:
            trigger, particles = _split_trigger(text, phrase)
            if trigger is None:
                skipped["motion(s) with no verb or noun"] += 1
                undecided.append(phrase)
                continue
            fillers[trigger] += [("mover", span) for span in trajectors]
            fillers[trigger] += [("signals", span) for span in particles]
            fillers[trigger] += [("signals", span) for span in resolve_ids(link, "direction_id")]
            for path in resolve_ids(link, "path_id"):
                fillers[trigger] += _split_path(text, path, phrase, trigger)
    # Confluence's documents have a URL, and all label motions. IAPR's have neither.
    has_motions = bool(fillers) or unit.find("URL") is not None
    return Annotation(
        text,
        tuple(relations),
        tuple(Motion.from_fillers(trigger, fillers[trigger]) for trigger in sorted(fillers)),
        Layer.ALL if has_motions else Layer.RELATIONS,
        undecided=tuple(undecided),
        scheme="confluence" if has_motions else "iapr",
    )


def _parse_spans(tags: list[Element], text: str) -> dict[str, Span | None]:
    spans: dict[str, Span | None] = {}
    for tag in tags:
        with error_context(standoff.format_tag(tag)):
            span = standoff.parse_span(tag, text)
            if spans.setdefault(tag.get("id", "").strip(), span) != span:
                raise InputError("another tag has the same id")
    return spans


def _split_trigger(text: str, phrase: Span) -> tuple[Span | None, list[Span]]:
    """Splits a motion phrase into its trigger and its trailing particles: "went", "back"."""
    particles: list[Span] = []
    for word in reversed(list(_WORD.finditer(text, *phrase))):
        if word[0].lower() not in {"after", *word_lists.PARTICLES, *_ANY_SIGNAL}:
            return word.span(), particles
        particles.append(word.span())
    return None, []


def _split_path(text: str, path: Span, motion: Span, trigger: Span) -> Iterator[tuple[str, Span]]:
    """Yields the signals and locations of a path that has one tag, such as "from A to B"."""
    role, start = _infer_object_role(text, motion, trigger), path[0]
    for signal in _SIGNAL.finditer(text[slice(*path)]):
        signal_span = path[0] + signal.start(), path[0] + signal.end()
        yield from _iter_location(text, role, start, signal_span[0])
        yield "signals", signal_span
        role, start = _ANY_SIGNAL[signal[0].lower()], signal_span[1]
    yield from _iter_location(text, role, start, path[1])


def _infer_object_role(text: str, motion: Span, trigger: Span) -> str:
    """Returns the role of a location without a signal, as in "left Vidin"."""
    last_word = text[slice(*motion)].split()[-1].lower()
    by_verb = (
        role for role, verbs in word_lists.OBJECT_ROLES.items() if verbs.match(text, *trigger)
    )
    by_particle = "source" if last_word == "out" else word_lists.SIGNAL_ROLES.get(last_word)
    return by_particle or next(by_verb, "goal")


def _iter_location(text: str, role: str, start: int, end: int) -> Iterator[tuple[str, Span]]:
    words = list(_WORD.finditer(text, start, end))
    while words and words[-1][0].lower() in word_lists.CONJUNCTIONS | word_lists.PARTICLES:
        words.pop()
    while words and words[0][0].lower() in ("and", "of"):  # as in "get out" and "of the village"
        start = words.pop(0).end()
    if words:
        yield role, trim_span(text, start, words[-1].end())
