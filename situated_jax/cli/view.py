"""`situated view ...`"""

from absl import flags

from situated_jax import coco, view
from situated_jax.cli import command, settings_flags, streams
from situated_jax.errors import InputError
from situated_jax.io.outputs import validate_output_path
from situated_jax.io.records import Records, merge_record_fields
from situated_jax.io.text import STANDARD_INPUT
from situated_jax.settings import get_sweepable_names
from situated_jax.view.config import (
    COCO_HELP,
    OUTPUT_FIELDS,
    SEEDS,
    WORKDIR,
    Config,
    SkipgramConfig,
)


def _define_targets(values: flags.FlagValues) -> None:
    flags.DEFINE_string("coco", None, COCO_HELP, values)
    flags.DEFINE_string("split", "val2017", "The split to read.", values)


def _run_targets(values: flags.FlagValues, _: list[str]) -> None:
    streams.print_json_lines(view.targets(values.coco, values.split))


def _define_train(values: flags.FlagValues) -> None:
    settings_flags.define_train_flags(values, Config, workdir=WORKDIR, seeds=SEEDS)
    flags.DEFINE_string("out", None, "Then export the first seed's vectors to this file.", values)


def _run_train(values: flags.FlagValues, _: list[str]) -> None:
    config, arguments = settings_flags.parse_train_arguments(values, Config)
    if values.out:
        if arguments["sweep"]:
            raise InputError(
                "--out takes one condition's vectors; after a sweep, use `view export`"
            )
        validate_output_path(
            values.out, coco.iter_annotation_files(config.coco), workdir=values.workdir
        )
    settings_flags.print_report(view.train(config, **arguments))
    if values.out and not arguments["dry_run"]:
        stored = config.resolved()
        selection = {name: getattr(stored, name) for name in get_sweepable_names(Config)}
        view.load(values.workdir, **selection).vectors.save(values.out)


def _define_selection(values: flags.FlagValues) -> None:
    settings_flags.define_load_flags(values, Config, WORKDIR)


def _load(values: flags.FlagValues) -> view.Predictor:
    selection = settings_flags.parse_load_arguments(values, Config)
    return view.load(**selection)


def _define_predict(values: flags.FlagValues) -> None:
    streams.define_input_flags(values)
    _define_selection(values)


def _run_predict(values: flags.FlagValues, files: list[str]) -> None:
    records = Records(
        files or [STANDARD_INPUT], text=values.text, unit=values.unit, output_fields=OUTPUT_FIELDS
    )
    predictions = records.map_texts(
        _load(values).predict, streams.should_show_progress(is_printing=True)
    )
    streams.print_json_lines(merge_record_fields(predictions))


def _define_out(values: flags.FlagValues) -> None:
    formats = "word2vec's binary format if it ends in .bin, or else its text; .gz is gzipped"
    flags.DEFINE_string("out", None, f"The file to write: {formats}.", values)


def _require_out(values: flags.FlagValues) -> str:
    if not values.out:
        raise InputError("name the file to write with --out")
    return values.out


def _define_export(values: flags.FlagValues) -> None:
    _define_out(values)
    _define_selection(values)


def _run_export(values: flags.FlagValues, _: list[str]) -> None:
    out = _require_out(values)
    _load(values).vectors.save(out)


def _define_neighbours(values: flags.FlagValues) -> None:
    flags.DEFINE_integer("count", 10, "Neighbours for each word.", 1, flag_values=values)
    _define_selection(values)


def _run_neighbours(values: flags.FlagValues, words: list[str]) -> None:
    if not words:
        raise InputError("name at least one word")
    vectors = _load(values).vectors
    # Every word is looked up before any is printed, so that an error leaves no partial output.
    rows = []
    for word in words:
        nearest = vectors.neighbours(word, values.count)
        cosines = {neighbour: round(cosine, 3) for neighbour, cosine in nearest}
        rows.append({"word": word, "neighbours": cosines})
    streams.print_json_lines(rows)


def _define_skipgram(values: flags.FlagValues) -> None:
    _define_out(values)
    settings_flags.define_settings(values, SkipgramConfig, {})


def _run_skipgram(values: flags.FlagValues, _: list[str]) -> None:
    config = settings_flags.parse_settings(values, SkipgramConfig)
    out = validate_output_path(_require_out(values), coco.iter_annotation_files(config.coco))
    view.skipgram(config).save(out)


COMMANDS = {
    "view targets": command.Command(
        "Print each image's spatial target.", _define_targets, _run_targets
    ),
    "view train": command.Command(
        "Train VIEW on captions and boxes. A comma-separated value sweeps a setting.",
        _define_train,
        _run_train,
    ),
    "view predict": command.Command(
        "Predict the spatial target of each caption.", _define_predict, _run_predict, "[FILE...]"
    ),
    "view export": command.Command("Write the word vectors.", _define_export, _run_export),
    "view neighbours": command.Command(
        "Print the nearest words by cosine.", _define_neighbours, _run_neighbours, "WORD..."
    ),
    "view skipgram": command.Command(
        "Write Word2Vec vectors from the same captions.", _define_skipgram, _run_skipgram
    ),
}
