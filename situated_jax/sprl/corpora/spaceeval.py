"""The ISO-Space tags of SpaceEval (SemEval-2015 Task 8), which mark head words."""

import collections
import re
from xml.etree.ElementTree import Element

from situated_jax.errors import InputError
from situated_jax.sprl.annotations import Annotation, Layer
from situated_jax.sprl.corpora import standoff
from situated_jax.sprl.relations import Motion, Relation, Span

# A relation that is linked both ways, as "on" often is, takes the first of these types.
LINK_TYPES = {"QSLINK": "region", "OLINK": "direction"}
# The role for each attribute of a MOVELINK. Some files use `ground` and `adjunctid`.
MOTION_ATTRIBUTES = {
    "mover": "mover",
    "source": "source",
    "goal": "goal",
    "pathid": "path",
    "midpoint": "path",
    "landmark": "path",
    "ground": "path",
    "motion_signalid": "signals",
    "adjunctid": "signals",
}
SEARCH_RADIUS = 10  # in characters, around a tag's offsets
# A line break after a long line that ends in mid-sentence. Some documents are hard-wrapped.
_HARD_WRAP = re.compile(r"(?<=[^\n]{45}[^\n.!?:”\"])\n(?=[ \t]*\S)")


def is_spaceeval(root: Element) -> bool:
    """Returns whether a document, with its tags in upper case, is in ISO-Space."""
    has_links = any(tag.tag in (*LINK_TYPES, "MOVELINK") for tag in root.iter())
    return root.tag.startswith("SPACEEVAL") or has_links


def read(document: Element, has_crlf: bool, skipped: collections.Counter[str]) -> Annotation:
    """Reads a document, converting its links to relations and motions.

    Args:
      document: The root element.
      has_crlf: Whether the file has CRLF line endings.
      skipped: Counts the labels that are dropped, by description.

    Returns:
      The document's full text with its labels.
    """
    tags = {tag.get("id", ""): tag for tag in document.iterfind(".//*[@start][@id]")}
    text = standoff.read_text(document, list(tags.values()), has_crlf)
    spans = {name: _find_span(tag, text, skipped) for name, tag in tags.items()}

    def resolve_ids(link: Element, *attributes: str) -> list[str]:
        """Returns the ids in the link's `attributes` whose tags cover some text."""
        ids = [
            tag_id for name in attributes for tag_id in re.findall(r"[^,;\s]+", link.get(name, ""))
        ]
        skipped["role(s) whose id names no tag"] += sum(tag_id not in tags for tag_id in ids)
        return [tag_id for tag_id in ids if spans.get(tag_id)]

    def get_spans(ids: list[str]) -> list[Span]:
        return [span for tag_id in ids if (span := spans[tag_id])]

    def get_first_span(link: Element, *attributes: str) -> Span | None:
        return next(iter(get_spans(resolve_ids(link, *attributes))), None)

    distances = get_spans([name for name, tag in tags.items() if tag.tag == "MEASURE"])
    relations: dict[object, Relation] = {}
    for tag, relation_type in LINK_TYPES.items():
        for link in document.iter(tag):
            indicator, trajector = (
                get_first_span(link, "trigger"),
                get_first_span(link, "trajector", "figure"),
            )
            relation = Relation(
                indicator, trajector, get_first_span(link, "landmark", "ground"), relation_type
            )
            relations.setdefault(relation.spans, standoff.attach_measure(text, relation, distances))

    fillers: dict[Span, list[tuple[str, Span]]] = {}
    for link in document.iter("MOVELINK"):
        triggers = [
            tag_id for tag_id in resolve_ids(link, "trigger") if tags[tag_id].tag == "MOTION"
        ]
        if not triggers:
            skipped["motion(s) whose trigger is no motion in the text"] += 1
            continue
        motion_fillers = fillers.setdefault(get_spans(triggers)[0], [])
        for attribute, role in MOTION_ATTRIBUTES.items():
            # A link names its own trigger for a mover that the text does not give.
            ids = [tag_id for tag_id in resolve_ids(link, attribute) if tag_id not in triggers]
            motion_fillers += [
                (role, span) for span in get_spans([i for i in ids if not _is_manner(tags[i])])
            ]
    return Annotation(
        _HARD_WRAP.sub(" ", text),
        tuple(relations.values()),
        tuple(Motion.from_fillers(trigger, fillers[trigger]) for trigger in sorted(fillers)),
        Layer.ALL,
        undecided=tuple(standoff.extend_to_landmark(text, span) for span in distances),
        scheme="spaceeval",
    )


def _is_manner(tag: Element) -> bool:
    """Returns whether a signal gives the manner of motion, as "by train" does."""
    return tag.get("motion_signal_type") == "MANNER"


def _find_span(tag: Element, text: str, skipped: collections.Counter[str]) -> Span | None:
    """Returns a tag's span. Some published offsets are shifted, so its text is also searched."""
    try:
        return standoff.parse_span(tag, text)
    except InputError:
        phrase, start = tag.get("text", "").strip(), tag.attrib["start"]
    if phrase and start.isdecimal():
        offset = text.find(
            phrase, max(int(start) - SEARCH_RADIUS, 0), int(start) + len(phrase) + SEARCH_RADIUS
        )
        if offset >= 0:
            return offset, offset + len(phrase)
    skipped["tag(s) whose offsets miss their text"] += 1
    return None
