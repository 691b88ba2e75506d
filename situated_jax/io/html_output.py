"""HTML from the package's templates, with users' text escaped."""

from pathlib import Path
from typing import Any

import jinja2

from situated_jax.errors import InputError
from situated_jax.io.outputs import Inputs, open_output, validate_output_path
from situated_jax.io.paths import PathLike, as_path

_TEMPLATES = jinja2.Environment(loader=jinja2.PackageLoader("situated_jax", "."), autoescape=True)


def render_template(template: str, **values: Any) -> str:
    """Renders a template, named by its path in the package without ".html.jinja"."""
    return _TEMPLATES.get_template(f"{template}.html.jinja").render(values)


def write_html(path: PathLike, template: str, inputs: Inputs = (), **values: Any) -> None:
    """Streams a rendered template to an output, so that a long page is never in memory.

    Args:
      path: The output's path.
      template: As for `render_template`.
      inputs: As for `validate_output_path`.
      **values: The template's variables. Iterators are consumed lazily.
    """
    inputs = list(inputs)
    path = validate_output_path(validate_html_path(path), inputs)
    stream = _TEMPLATES.get_template(f"{template}.html.jinja").stream(values)
    with open_output(path, inputs) as temporary_path:
        stream.dump(str(temporary_path), encoding="utf-8", errors="replace")


def validate_html_path(path: PathLike) -> Path:
    """Returns `path`, which must end in .html so that a typo cannot replace a data file."""
    if as_path(path).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{path}: the name of a page must end in .html")
    return as_path(path)


def wrap_in_iframe(html: str, height: int) -> str:
    """Wraps a page for a notebook cell, to isolate its styles and scripts."""
    iframe = '<iframe srcdoc="{{ html }}" width="100%" height="{{ height }}" style="border: 0">'
    return _TEMPLATES.from_string(iframe + "</iframe>").render(html=html, height=height)
