"""An HTML page of drawings."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any

from situated_jax.io import html_output
from situated_jax.io.paths import PathLike
from situated_jax.reporting.provenance import Provenance, collect_provenance

TEMPLATE = "layout/page"
TITLE = "Sentences as boxes"


@dataclasses.dataclass(frozen=True, repr=False)
class Page:
    """A self-contained HTML page, which also displays inline in a notebook.

    Attributes:
      drawings: The results of `Model.draw`.
      provenance: The settings and model for the page's footer.
    """

    drawings: Sequence[dict[str, Any]]
    provenance: Provenance = dataclasses.field(default_factory=lambda: collect_provenance({}, {}))

    def save(self, path: PathLike, inputs: Iterable[PathLike | None] = ()) -> None:
        """Writes the page through the protected output writer.

        Args:
          path: The output file, which must end in .html.
          inputs: Files that must not be replaced.
        """
        html_output.write_html(path, TEMPLATE, inputs, title=TITLE, **vars(self))

    def _repr_html_(self) -> str:
        html = html_output.render_template(TEMPLATE, title=TITLE, **vars(self))
        return html_output.wrap_in_iframe(html, height=640)
