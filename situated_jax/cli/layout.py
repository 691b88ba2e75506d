"""`situated layout ...`"""

from typing import Any

from absl import flags

from situated_jax import layout
from situated_jax.cli import command, settings_flags, streams
from situated_jax.errors import InputError
from situated_jax.io.outputs import validate_output_path
from situated_jax.io.paths import split_paths
from situated_jax.io.text import STANDARD_INPUT
from situated_jax.layout.config import INSTANCES_HELP, MIN_SCORE, SEEDS, WORKDIR, Config

_READER_FLAGS = ("categories", "min_score", "box_format", "class_ids")


def _define_model_flags(values: flags.FlagValues) -> None:
    flags.DEFINE_string(
        "weights", None, "A file of `layout export`; by default the bundled model.", values
    )
    settings_flags.define_load_or_bundled_flags(values, Config, WORKDIR)


def _load_model(values: flags.FlagValues) -> layout.Model:
    return layout.load(
        weights=values.weights, **settings_flags.parse_load_arguments(values, Config)
    )


def _define_input_flags(values: flags.FlagValues) -> None:
    for name, text in {
        "statements": "A table or JSON Lines with image_id or image, and sentence.",
        "instances": INSTANCES_HELP,
        "categories": "The classes, for detections that only have ids: a data.yaml, a COCO file, "
        "a text file with one name per line, or `coco80`.",
        "box_format": "xywh, xyxy or cxcywh, for boxes whose field names do not determine it.",
        "class_ids": "listed, from_0 or from_1: whether class ids are those of --categories, or "
        "positions in its list. Needed only where that is ambiguous.",
        "summary": "Print a score for each value of this column, or for `all`.",
    }.items():
        flags.DEFINE_string(name, None, text, values)
    flags.DEFINE_float(
        "min_score", MIN_SCORE, "Detections with a lower score are dropped.", flag_values=values
    )


def _parse_input_flags(values: flags.FlagValues) -> dict[str, Any]:
    if not (values.statements and values.instances):
        raise InputError("give both --statements and --instances")
    return {name: values[name].value for name in ("statements", "instances", *_READER_FLAGS)}


def _validate_html_flag(path: str, inputs: list[Any]) -> None:
    from situated_jax.io import html_output  # Jinja is slow to import

    validate_output_path(html_output.validate_html_path(path), inputs)


def _define_check_flags(values: flags.FlagValues) -> None:
    _define_input_flags(values)
    _define_model_flags(values)


def _run_check(values: flags.FlagValues, _: list[str]) -> None:
    arguments = _parse_input_flags(values)
    streams.print_json_lines(_load_model(values).check(summary=values.summary, **arguments))


def _define_find_flags(values: flags.FlagValues) -> None:
    _define_input_flags(values)
    flags.DEFINE_string(
        "listener", None, "A file of `grounding export`; by default the bundled listener.", values
    )
    flags.DEFINE_bool("by_word", False, "Add each box's probability after each word.", values)
    flags.DEFINE_string("html", None, "Write a page of the attention instead of JSON.", values)
    flags.DEFINE_string("images", None, "The directory of the image files, for --html.", values)


def _run_find(values: flags.FlagValues, _: list[str]) -> None:
    arguments = _parse_input_flags(values)
    if values.html and values.summary:
        raise InputError("give --html or --summary, not both")
    if values.html:
        _validate_html_flag(values.html, [values.statements, *split_paths(values.instances)])
    model = layout.load(listener=values.listener)
    if values.html:
        model.show_referents(images=values.images, **arguments).save(values.html)
    else:
        streams.print_json_lines(
            model.find(by_word=values.by_word, summary=values.summary, **arguments)
        )


def _define_draw_flags(values: flags.FlagValues) -> None:
    flags.DEFINE_string("html", None, "Write a page of the drawings instead of JSON.", values)
    flags.DEFINE_integer("samples", 1, "Layouts per sentence.", flag_values=values)
    flags.DEFINE_integer("random_seed", 0, "The seed of the sampler.", flag_values=values)
    _define_model_flags(values)


def _run_draw(values: flags.FlagValues, files: list[str]) -> None:
    from situated_jax.layout import statements

    files = files or [STANDARD_INPUT]
    if values.html:
        _validate_html_flag(values.html, [*files, values.weights])
    sentences, model = statements.read_sentences(files), _load_model(values)
    options = {"samples": values.samples, "random_seed": values.random_seed}
    if values.html:
        model.show(sentences, **options).save(values.html, [*files, values.weights])
    else:
        streams.print_json_lines(model.draw(sentences, **options))


COMMANDS = {
    "layout check": command.Command(
        "Compute the probability that each statement is true of its image's boxes.",
        _define_check_flags,
        _run_check,
    ),
    "layout find": command.Command(
        "Find the box that each phrase refers to.", _define_find_flags, _run_find
    ),
    "layout draw": command.Command(
        "Generate boxes for each line of a text.", _define_draw_flags, _run_draw, "[FILE]"
    ),
    "layout train": settings_flags.make_train_command(
        layout, Config, "Train the networks of `check` and `draw`.", workdir=WORKDIR, seeds=SEEDS
    ),
    "layout export": settings_flags.make_export_command(
        layout, Config, "Write a model as one file.", WORKDIR
    ),
}
