"""Parsing of XML corpora, and dispatch by annotation scheme."""

import collections
from collections.abc import Iterator
from xml.etree.ElementTree import ParseError

from defusedxml import DefusedXmlException, ElementTree

from situated_jax.errors import InputError, error_context
from situated_jax.sprl.annotations import Annotation
from situated_jax.sprl.corpora import semeval, spaceeval, standoff


def parse(content: str, has_crlf: bool, skipped: collections.Counter[str]) -> Iterator[Annotation]:
    """Parses a file of SemEval-2013, mSpRL-2017 or SpaceEval.

    Args:
      content: The file's text, with LF line endings.
      has_crlf: Whether the file itself has CRLF line endings.
      skipped: Counts the labels that are dropped, by description.

    Yields:
      Each non-empty line of text with its labels.
    """
    try:
        root = ElementTree.fromstring(content.lstrip())
    except ParseError as error:
        raise InputError(f"broken XML: {error}") from None
    except DefusedXmlException:
        raise InputError("declares XML entities, which are not supported") from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].upper()
        element.attrib = {name.lower(): value for name, value in element.items()}
    read = spaceeval.read if spaceeval.is_spaceeval(root) else semeval.read
    # mSpRL has a text in each SENTENCE, and the others have one per document.
    for unit in list(root.iter("SENTENCE")) or [root]:
        with error_context(standoff.format_tag(unit)):
            yield from standoff.split_lines(read(unit, has_crlf, skipped), skipped)
