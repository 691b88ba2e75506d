"""`situated grounding ...`"""

from typing import Any

from absl import flags

from situated_jax import coco, grounding
from situated_jax.cli import command, listening, settings_flags, streams
from situated_jax.errors import InputError
from situated_jax.grounding.config import SEEDS, WORKDIR, Config
from situated_jax.io.outputs import validate_output_path


def _define_listen_flags(values: flags.FlagValues) -> None:
    flags.DEFINE_string("coco", None, "COCO annotations; by default those of training.", values)
    flags.DEFINE_string("split", None, "The split with the image; by default the test one.", values)
    listening.define_flags(values, "image_id", "The image.", example="a man riding a horse")
    values[
        "trials"
    ].help = "A table, JSON Lines or a directory of them, with image_id and sentence."
    streams.define_text_flag(values, default_fields="sentence, caption or text")
    flags.DEFINE_string("html", None, "Write a page that shows the attention by word.", values)
    flags.DEFINE_string("images", None, "The directory of the image files, for --html.", values)
    settings_flags.define_load_flags(values, Config, WORKDIR)


def _run_listen(values: flags.FlagValues, _: list[str]) -> None:
    listening.validate_flags(values, "image_id")
    if values.trials is None and values.image_id is None:
        raise InputError("name the image with --image_id")
    if values.html:
        from situated_jax.io import html_output

        validate_output_path(html_output.validate_html_path(values.html), [values.trials])
    choice = settings_flags.parse_load_arguments(values, Config)
    listener = grounding.load(coco=values.coco, split=values.split, **choice)
    if values.html:
        _write_page(values, listener)
    if values.json or not values.html:
        listening.print_trials(values, listener, values.image_id, _format_cells, text=values.text)


def _write_page(values: flags.FlagValues, listener: grounding.Listener) -> None:
    # Validated again, as the run directory may have supplied the annotations' path.
    validate_output_path(values.html, coco.iter_annotation_files(listener.coco))
    if values.trials:
        page = listener.show_file(values.trials, values.images, text=values.text)
    else:
        page = listener.show(values.image_id, values.sentence, values.images)
    page.save(values.html)


def _format_cells(step: dict[str, Any]) -> list[tuple[str, str]]:
    return [(name, f"{probability:.2f}") for name, probability in step["next"].items()]


COMMANDS = {
    "grounding train": settings_flags.make_train_command(
        grounding,
        Config,
        "Train a listener on real scenes.",
        workdir=WORKDIR,
        seeds=SEEDS,
    ),
    "grounding export": settings_flags.make_export_command(
        grounding, Config, "Write a referent listener as one file.", WORKDIR
    ),
    "grounding listen": command.Command(
        "Predict the next category of a caption, word by word.", _define_listen_flags, _run_listen
    ),
}
