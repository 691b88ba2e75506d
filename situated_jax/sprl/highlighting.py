"""An HTML rendering of labelled texts, with their roles highlighted."""

import collections
import dataclasses
import itertools
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from situated_jax.io import html_output
from situated_jax.io.outputs import Inputs
from situated_jax.io.paths import PathLike
from situated_jax.reporting.provenance import Provenance, collect_provenance
from situated_jax.sprl.relations import Span

FRAGMENT_TEMPLATE, PAGE_TEMPLATE = "sprl/highlighting", "sprl/highlighting_page"
RELATION_FIELDS = ("trajector", "measure", "indicator", "landmark")  # in reading order
ROUTE_FIELDS = ("signals", "source", "path", "goal")
LOCATION_FIELDS = ("file", "line", "id")


@dataclasses.dataclass(frozen=True, repr=False)
class Highlighted:
    """The results of `Labeller.label` as HTML. A notebook displays it inline."""

    lines: Iterable[dict[str, Any]]
    provenance: Provenance | None = None

    def save(self, path: PathLike, inputs: Inputs = ()) -> None:
        """Writes a standalone page.

        Args:
          path: The output file, whose name must end in .html.
          inputs: Files that it must not replace.
        """
        html_output.write_html(
            path,
            PAGE_TEMPLATE,
            inputs,
            title="Spatial roles",
            provenance=self.provenance or collect_provenance({}, {}),
            lines=map(_build_template_values, self.lines),
        )

    def _repr_html_(self) -> str:
        lines = map(_build_template_values, self.lines)
        return html_output.render_template(FRAGMENT_TEMPLATE, lines=lines)


class RoleSpan(NamedTuple):
    """A highlighted span."""

    role: str
    span: Span


def _build_template_values(line: dict[str, Any]) -> dict[str, Any]:
    """Returns the line's segments, and an entry for each of its relations and motions."""
    entries = [item | {"spans": _list_relation_spans(item)} for item in line["relations"]]
    entries += [item | {"spans": _list_motion_spans(item)} for item in line.get("motions", ())]
    role_spans = [role_span for entry in entries for role_span in entry["spans"]]
    return {
        "text": line["text"],
        "location": ", ".join(f"{name} {line[name]}" for name in LOCATION_FIELDS if name in line),
        "segments": _split_segments(line["text"], role_spans),
        "entries": entries,
    }


def _list_relation_spans(relation: dict[str, Any]) -> list[RoleSpan]:
    return [RoleSpan(role, relation[role]) for role in RELATION_FIELDS if relation.get(role)]


def _list_motion_spans(motion: dict[str, Any]) -> list[RoleSpan]:
    """Returns the movers, the trigger, and then the other spans in text order."""
    movers = [RoleSpan("mover", span) for span in motion["mover"]]
    route = [RoleSpan(role, span) for role in ROUTE_FIELDS for span in motion[role]]
    route.sort(key=lambda role_span: role_span.span)
    return [*movers, RoleSpan("trigger", motion["trigger"]), *route]


def _split_segments(text: str, role_spans: list[RoleSpan]) -> Iterator[tuple[str, str]]:
    """Yields each segment of `text` with all its roles: a landmark may also be a trajector."""
    changes: dict[int, collections.Counter[str]] = collections.defaultdict(collections.Counter)
    for role, (start, end) in role_spans:
        changes[start][role] += 1
        changes[end][role] -= 1
    open_roles = collections.Counter[str]()
    for start, end in itertools.pairwise(sorted({0, len(text), *changes})):
        open_roles += changes[start]  # Counter addition drops the roles that reach 0
        yield text[start:end], " ".join(sorted(open_roles))
