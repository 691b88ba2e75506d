"""Drafts a world file from an experiment's trials."""

import collections
import json
import logging
from collections.abc import Iterator, Sequence

from situated_jax.comprehension.data.trials import read_trial_rows
from situated_jax.comprehension.world.agreement import Agreement, Sentence, find_agreement
from situated_jax.comprehension.world.reader import parse_world
from situated_jax.comprehension.world.sentences import Event, EventFinder, Row, format_words
from situated_jax.errors import InputError, error_context
from situated_jax.io import tables
from situated_jax.io.outputs import validate_output_path, write_output
from situated_jax.io.paths import PathLike
from situated_jax.io.sources import Source, get_source_name

log = logging.getLogger(__name__)

UNATTESTED_FREQUENCY = 0.01  # of an agent with a patient that is attested with another agent
HEADER_COMMENT = """\
# A draft, in which each verb takes only the agents and patients that it has in the trials.
# The listener will expect nothing else. Before training:
# 1. Widen the less selective verbs: patients = ["thing"] takes every object.
# 2. Check which noun each template makes the agent.
# 3. Give objects shared features, such as "edible", by which a verb can take them all.
"""
FREQUENCIES_COMMENT = """\
# In the trials, each of these patients is in view but goes with another agent.
# Delete a line if the agent is as likely to take that patient as its own."""

type LabelledRows = Sequence[tuple[Row, Event]]  # each trial, with the event of its sentence


def draft_world(
    trials_file: Source,
    areas: str | Sequence[str] | None = None,
    out: PathLike | None = None,
) -> str:
    """Drafts a world with every word, event and sentence form of some trials.

    Args:
      trials_file: A table with `scene` and `sentence`, and optionally `verb` and `agent`.
      areas: The columns of objects that form the scene, if there is no column `scene`.
      out: A file to write the text to as well.

    Returns:
      The text of the world file.
    """
    path = None if out is None else validate_output_path(out, [trials_file])
    labelled_rows = _read_labelled_rows(trials_file, areas)
    objects = {name for row, _ in labelled_rows for name in row.objects}
    agents = {event[0] for row, described in labelled_rows for event in (described, *row.events)}
    sentences = [
        Sentence(row.make_template(described), described) for row, described in labelled_rows
    ]
    agreement = find_agreement(sentences, {"agent": agents, "patient": objects})
    lines = [
        HEADER_COMMENT,
        "[objects]",
        *(_format_object(name, agreement) for name in sorted(objects)),
    ]
    lines += _iter_action_lines(labelled_rows)
    if unattested := _find_unattested_events(labelled_rows, agreement):
        lines += ["", "[frequencies]", FREQUENCIES_COMMENT]
        lines += [
            f"{_format_toml(' '.join(event))} = {UNATTESTED_FREQUENCY}" for event in unattested
        ]
    lines += ["", "[templates]"]
    lines += [
        f"{_format_toml(text)} = {weight:.4g}" for text, weight in agreement.templates.items()
    ]
    text = "\n".join(lines) + "\n"
    with error_context(f"{get_source_name(trials_file)}: its world"):
        parse_world(text)
    if warning_count := text.count("# CHECK"):
        log.warning("%d line(s) of the draft are ambiguous, and are marked CHECK.", warning_count)
    if path:
        write_output(path, text, [trials_file])
    return text


def _read_labelled_rows(path: Source, areas: str | Sequence[str] | None) -> LabelledRows:
    if isinstance(areas, list | tuple):
        areas = ",".join(map(str, areas))
    if not isinstance(areas, str | None):
        raise InputError(f"areas: expected the names of columns, not {areas!r:.50}")
    table = read_trial_rows(path, areas)
    verb = tables.find_column(table, "verb", "action") or ""
    agent = tables.find_column(table, "agent") or ""

    def read_row(cells: dict[str, str]) -> Row:
        return Row.from_cells(
            cells["scene"], cells["sentence"], cells.get(verb, ""), cells.get(agent, "")
        )

    rows = tables.parse_rows(path, table, read_row)
    events = tables.parse_rows(path, dict(zip(table, rows, strict=True)), EventFinder(rows))
    return list(zip(rows, events, strict=True))


def _format_object(name: str, agreement: Agreement) -> str:
    assumed = agreement.assumed[name]
    features = ["thing", name, *sorted(agreement.attested[name] | assumed)]
    line = f"{_format_key(name)} = {_format_toml(features)}"
    if assumed:
        line += (
            f"  # CHECK: no sentence shows which of {format_words(sorted(assumed))} fit; keep those"
        )
    return line


def _iter_action_lines(labelled_rows: LabelledRows) -> Iterator[str]:
    uses = collections.defaultdict(list)
    for row, described in labelled_rows:
        for event in (described, *row.events):
            uses[event[1]].append((row, event))
    for verb, verb_uses in sorted(uses.items()):
        agents = {event[0] for _, event in verb_uses}
        patients = {event[2] for _, event in verb_uses if len(event) == 3}
        warning = _find_warning(verb, verb_uses, labelled_rows)
        yield ""
        yield f"[actions.{_format_key(verb)}]" + (f"  # CHECK: {warning}" if warning else "")
        yield f"features = {_format_toml([verb])}"
        yield f"agents = {_format_toml(sorted(agents))}"
        if patients:
            others = {name for row, _ in verb_uses for name in row.objects} - agents - patients
            note = f"  # also in its scenes: {format_words(sorted(others))}" if others else ""
            yield f"patients = {_format_toml(sorted(patients))}{note}"


def _find_warning(verb: str, uses: LabelledRows, labelled_rows: LabelledRows) -> str | None:
    """Returns the reason why `verb` may have been parsed incorrectly, if there is one."""
    verb_rows = [(row, event) for row, event in labelled_rows if event[1] == verb]
    if not verb_rows:
        _, event = uses[0]
        if len(event) == 2:
            return f"in no sentence; if {' '.join(event)!r} is an object, hyphenate it"
    for row, event in verb_rows:
        if len(event) == 2 and not row.depicted and row.words[-1] not in event:
            return f"no patient; if {row.words[-1]!r} is one, spell it as the scene does"
    return None


def _find_unattested_events(labelled_rows: LabelledRows, agreement: Agreement) -> list[Event]:
    """Returns the events that a verb's agents and patients allow, but the trials contradict.

    If the man rides the motorbike and the girl the carousel, and his scene has the carousel, it is
    "man ride carousel". It is omitted if the two patients take different articles and the girl is
    absent from his scene, because the experiment is then assumed to manipulate the article.
    """
    attested = {event for row, described in labelled_rows for event in (described, *row.events)}
    agents_of = collections.defaultdict(set)  # by verb and patient
    for event in attested:
        agents_of[event[1:]].add(event[0])

    def get_markers(noun: str) -> set[str]:
        return {feature for feature in agreement.attested[noun] if "patient" in feature}

    unattested = set()
    for row, described in labelled_rows:
        if row.depicted or len(described) < 3:
            continue
        agent, verb, patient = described
        for competitor in row.objects - {agent, patient}:
            other_agents = agents_of[verb, competitor]
            is_agent_contrast = get_markers(competitor) == get_markers(patient) or bool(
                other_agents & row.objects
            )
            if other_agents and agent not in other_agents and is_agent_contrast:
                unattested.add((agent, verb, competitor))
    return sorted(unattested)


def _format_toml(value: str | list[str]) -> str:
    """TOML formats strings, and lists of strings, as JSON does."""
    return json.dumps(value, ensure_ascii=False)


def _format_key(word: str) -> str:
    return word if word.isascii() and word.replace("-", "").isalnum() else _format_toml(word)
