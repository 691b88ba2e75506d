"""An HTML page that steps through a listener's attention over an image's boxes, word by word."""

import base64
import collections
import dataclasses
import logging
import mimetypes
from collections.abc import Iterable, Sequence
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

from situated_jax.errors import InputError
from situated_jax.io import html_output
from situated_jax.io.paths import PathLike, as_path
from situated_jax.reporting.provenance import Provenance

log = logging.getLogger(__name__)

TEMPLATE = "grounding/page"
MAX_SECTION_COUNT = 200
MAX_IMAGE_MB = 20
MAX_TABLE_ROW_COUNT = 14


class Section(NamedTuple):
    """One sentence in one image. Attention is over slots, each of which has one or more boxes.

    Attributes:
      heading: The line above the sentence.
      words: The sentence.
      labels: The name of each slot.
      probabilities: After each word, the probability of each slot.
      boxes: Each box's slot, and its x, y, width and height in the units of `image_size`.
      image_size: The image's width and height.
      image_path: The image file, if there is one.
    """

    heading: str
    words: Sequence[str]
    labels: Sequence[str]
    probabilities: Sequence[Sequence[float]]
    boxes: Sequence[tuple[int, Sequence[float]]]
    image_size: tuple[float, float]
    image_path: Path | None

    def list_table_slots(self) -> list[int]:
        """Returns the `MAX_TABLE_ROW_COUNT` slots with the highest peak probability, in order."""
        peaks = collections.Counter(
            dict(enumerate(map(max, zip(*self.probabilities, strict=True))))
        )
        return sorted(slot for slot, _ in peaks.most_common(MAX_TABLE_ROW_COUNT))

    def encode_image(self) -> str | None:
        """Returns the image file as a data URI, so that the page is self-contained."""
        if self.image_path is None:
            return None
        content = base64.b64encode(self.image_path.read_bytes()).decode()
        return f"data:{mimetypes.guess_file_type(self.image_path)[0]};base64,{content}"


@dataclasses.dataclass(frozen=True, repr=False)
class Page:
    """A self-contained HTML page, which also displays inline in a notebook."""

    title: str
    sections: Sequence[Section]
    provenance: Provenance
    inputs: Sequence[PathLike | None] = ()  # the files that it was made from, besides images

    def save(self, path: PathLike) -> None:
        """Writes the page to `path`, which must not be one of its inputs."""
        inputs = [*self.inputs, *(section.image_path for section in self.sections)]
        html_output.write_html(path, TEMPLATE, inputs, **self._get_template_values())

    def _repr_html_(self) -> str:
        html = html_output.render_template(TEMPLATE, **self._get_template_values())
        return html_output.wrap_in_iframe(html, height=720)

    def _get_template_values(self) -> dict[str, Any]:
        return {"title": self.title, "sections": self.sections, "provenance": self.provenance}


def validate_section_count(count: int) -> None:
    """Raises `InputError` if a page cannot hold `count` sentences."""
    if count > MAX_SECTION_COUNT:
        raise InputError(
            f"--html: a page holds at most {MAX_SECTION_COUNT} sentences, not {count:,}"
        )


def find_image_file(
    file_name: str, images: PathLike | None, default_directories: Iterable[Path] = ()
) -> Path | None:
    """Finds an image file, which is always inside one of the searched directories.

    Args:
      file_name: The image's name in the annotations. Its longest existing suffix wins, so
        "prompt1/0000.png" is not taken for "0000.png".
      images: The directory that the user named. If it lacks the image, a warning is logged.
      default_directories: The directories to search if `images` is not given.

    Returns:
      The path, or None if there is no image file of at most `MAX_IMAGE_MB`.
    """
    if images and not as_path(images).is_dir():
        raise InputError(f"--images={images}: no such directory")
    name = PureWindowsPath(file_name)  # which splits at both kinds of slash
    parts = name.parts[bool(name.anchor) :]
    suffixes = [parts[start:] for start in range(len(parts)) if ".." not in parts[start:]]
    if (mimetypes.guess_file_type(name.name)[0] or "").startswith("image/"):
        for directory in [as_path(images)] if images else default_directories:
            for path in (directory.joinpath(*suffix) for suffix in suffixes):
                if path.is_file() and path.stat().st_size <= MAX_IMAGE_MB * 10**6:
                    return path
    if images:
        log.warning("%s has no image %r of at most %d MB.", images, name.name, MAX_IMAGE_MB)
    return None
