"""`situated sprl ...`"""

from absl import flags

from situated_jax import sprl
from situated_jax.cli import command, settings_flags, streams
from situated_jax.errors import InputError
from situated_jax.io.outputs import validate_output_path
from situated_jax.io.paths import BUNDLED
from situated_jax.io.text import STANDARD_INPUT
from situated_jax.sprl.annotations import SCHEMES
from situated_jax.sprl.config import (
    CORPORA,
    FAST,
    FETCH_DIRECTORY,
    FORMATS,
    GROUPINGS,
    MATCHINGS,
    SEEDS,
    THRESHOLDS,
    WORKDIR,
    Config,
)


def _define_fetch_flags(values: flags.FlagValues) -> None:
    flags.DEFINE_string("out", FETCH_DIRECTORY, "The output directory.", values)
    flags.DEFINE_list("corpora", ",".join(CORPORA), "The corpora to download.", values)


def _fetch(values: flags.FlagValues, _: list[str]) -> None:
    print(*sprl.fetch(values.out, values.corpora), sep="\n")


def _define_label_flags(values: flags.FlagValues) -> None:
    streams.define_input_flags(values)
    formats = f"One of: {', '.join(FORMATS)}. By default jsonl, or what the name of --out implies."
    flags.DEFINE_string("format", None, formats, values)
    flags.DEFINE_string("out", None, "The output file, or the directory for brat.", values)
    flags.DEFINE_string("html", None, "Write a page with the roles highlighted, not JSON.", values)
    defaults = " and ".join(f"{value} for an {model}" for model, value in THRESHOLDS.items())
    flags.DEFINE_float(
        "threshold", None, f"The minimum confidence; by default {defaults}.", flag_values=values
    )
    settings_flags.define_load_or_bundled_flags(values, Config, WORKDIR)
    values["labeller"].help = f"A file of `sprl export`, `{BUNDLED}` (the default) or `{FAST}`."
    schemes = f"With a --learn_schemes model, follow one scheme: {', '.join(SCHEMES)}."
    flags.DEFINE_string("scheme", None, schemes, values)


def _label(values: flags.FlagValues, files: list[str]) -> None:
    from situated_jax.sprl.corpora.writer import resolve_format

    files = files or [STANDARD_INPUT]
    inputs = [*files, values.labeller]
    if values.html and (values.out or values.format):
        raise InputError("--html writes a page; give it without --out and --format")
    if values.html:
        from situated_jax.io import html_output

        validate_output_path(html_output.validate_html_path(values.html), inputs)
    format = resolve_format(values.out, values.format, inputs)
    records = sprl.read_documents(files, text=values.text, unit=values.unit)
    load_arguments = settings_flags.parse_load_arguments(values, Config)
    labeller = sprl.load(threshold=values.threshold, scheme=values.scheme, **load_arguments)
    is_printing = not (values.html or values.out)
    has_progress = streams.should_show_progress(is_printing)
    labelled = sprl.Labelled(records, labeller.annotate, has_progress, labeller.provenance)
    if values.html:
        labelled.save_page(values.html)
    elif is_printing and format == "jsonl":
        streams.print_json_lines(labelled)
    else:
        labelled.save(values.out, format)


def _define_score_flags(values: flags.FlagValues) -> None:
    flags.DEFINE_string("gold", None, "The gold annotations: files or directories.", values)
    flags.DEFINE_string("predicted", None, "Predicted annotations of the same texts.", values)
    matchings = f"By default {', '.join(MATCHINGS)}; with --by or --errors, overlap."
    flags.DEFINE_list("matching", None, f"The matching rules to score by. {matchings}", values)
    groupings = " or ".join(GROUPINGS)
    flags.DEFINE_string("by", None, f"Score triplets for each {groupings}, or by a field.", values)
    flags.DEFINE_bool("errors", False, "First list each error in its sentence.", values)


def _score(values: flags.FlagValues, _: list[str]) -> None:
    if not (values.gold and values.predicted):
        raise InputError("give both --gold and --predicted")
    is_detailed = values.by is not None or values.errors
    matchings = values.matching or (["overlap"] if is_detailed else MATCHINGS)
    if values.errors and len(matchings) > 1:
        raise InputError("--errors takes one --matching")
    gold, predicted = sprl.read_annotations(values.gold), sprl.read_annotations(values.predicted)
    scores = sprl.score(gold, predicted, matchings, by=values.by)
    if values.errors:
        for error in sprl.list_errors(gold, predicted, matchings[0]).itertuples():
            print(f"{error.document}, text {error.item}: {error.error}")
            for side in ("gold", "predicted"):
                print(f"  {side + ':':11}{getattr(error, side)}")
            print()
    names = [column for column, dtype in enumerate(scores.dtypes) if dtype.kind == "O"]
    print(scores.to_markdown(index=False, floatfmt=".3f", disable_numparse=names))


COMMANDS = {
    "sprl fetch": command.Command("Download the annotated corpora.", _define_fetch_flags, _fetch),
    "sprl train": settings_flags.make_train_command(
        sprl,
        Config,
        "Train a spatial role labeller.",
        workdir=WORKDIR,
        seeds=SEEDS,
    ),
    "sprl label": command.Command(
        "Find the spatial relations and motions in text files, tables and JSON Lines.",
        _define_label_flags,
        _label,
        "[FILE...]",
    ),
    "sprl export": settings_flags.make_export_command(
        sprl, Config, "Write a labeller as one file.", WORKDIR
    ),
    "sprl score": command.Command("Print precision, recall and F1.", _define_score_flags, _score),
}
