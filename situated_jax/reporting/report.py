"""The base class of all reports: tables and figures, shown as text or as one HTML page."""

import abc
import base64
import functools
import logging
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import pandas as pd
from matplotlib.figure import Figure

from situated_jax.io import html_output, spreadsheets
from situated_jax.io.output_directory import OutputDirectory
from situated_jax.io.paths import PathLike
from situated_jax.io.sources import Source
from situated_jax.reporting.provenance import Provenance
from situated_jax.reporting.style import plot_style, render_figure

log = logging.getLogger(__name__)

PAGE_NAME = "report.html"
NOTEBOOK_HEIGHT = 700  # pixels


class Table(NamedTuple):
    """A table of a report."""

    title: str
    caption: str
    cells: pd.DataFrame


class Plot(NamedTuple):
    """A figure of a report. `name` is the stem of its files."""

    title: str
    caption: str
    name: str
    figure: Figure


class Report(abc.ABC):
    """Prints as Markdown tables, shows as a page in a notebook, and saves to a directory.

    A subclass that is a dataclass needs `repr=False`.

    Attributes:
      TITLE: The heading of the page.
      COMMAND: The command that writes this report, such as "gaze power".
      TEMPLATE: The page's template, which extends `reporting/base.html.jinja`.
      FILE_NAMES: The keys of `build_files`, which are validated before the computation.
      FIGURE_NAMES: Likewise, the names of the plots.
      FIGURE_FORMATS: Each figure is saved in all of these, which must include "png".
      MAX_ROW_COUNT: The rows of a table that are displayed, or None for all.
      inputs: The files that were read, and must not be overwritten.
      provenance: The footer of the page.
    """

    TITLE: ClassVar[str]
    COMMAND: ClassVar[str]
    TEMPLATE: ClassVar[str] = "reporting/base"
    FILE_NAMES: ClassVar[Sequence[str]] = ()
    FIGURE_NAMES: ClassVar[Sequence[str]] = ()
    FIGURE_FORMATS: ClassVar[Sequence[str]] = ("png", "pdf")
    MAX_ROW_COUNT: ClassVar[int | None] = 300
    inputs: Sequence[Source | None]
    provenance: Provenance

    @abc.abstractmethod
    def build_tables(self) -> Iterable[Table]:
        """Builds the tables that are printed and shown on the page."""

    def build_plots(self) -> Iterable[Plot]:
        """Builds the figures. It is called at most once, under `plot_style`."""
        return ()

    def build_files(self) -> Mapping[str, pd.DataFrame | bytes]:
        """Builds the content of each of `FILE_NAMES`. A DataFrame is saved as CSV."""
        return {}

    def get_template_values(self) -> Mapping[str, Any]:
        """Returns further variables for `TEMPLATE`. A `title` overrides `TITLE`."""
        return {}

    @classmethod
    def validate_directory(
        cls, directory: PathLike, inputs: Iterable[Source | None]
    ) -> OutputDirectory:
        """Checks that `save` may write to a directory. Call it before the computation.

        Args:
          directory: The output directory, which need not exist.
          inputs: The files that the command reads.

        Returns:
          The directory's writer.

        Raises:
          InputError: Saving would replace an input, or a file that is not an unmodified output.
        """
        images = [f"{name}.{suffix}" for name in cls.FIGURE_NAMES for suffix in cls.FIGURE_FORMATS]
        return OutputDirectory(
            directory, [*cls.FILE_NAMES, *images, PAGE_NAME], inputs, cls.COMMAND
        )

    def save(self, folder: PathLike) -> None:
        """Writes the data files, the figures and report.html to the directory `folder`."""
        directory = self.validate_directory(folder, self.inputs)
        contents = {**self.build_files(), **self.render_figures()}
        contents[PAGE_NAME] = self.render_html().encode(errors="replace")
        with directory.stage() as staging_directory:
            for name, content in contents.items():
                if isinstance(content, bytes):
                    (staging_directory / name).write_bytes(content)
                else:
                    spreadsheets.write_csv(staging_directory / name, content)
        log.info("Report: %s", directory.get_path(PAGE_NAME))

    def render_figures(self) -> dict[str, bytes]:
        """Renders each figure in each of `FIGURE_FORMATS`, and returns them by file name."""
        return {
            f"{plot.name}.{suffix}": png if suffix == "png" else render_figure(plot.figure, suffix)
            for plot, png in self._rendered_plots
            for suffix in self.FIGURE_FORMATS
        }

    def render_html(self) -> str:
        """Renders the self-contained page."""
        values = {
            "title": self.TITLE,
            "provenance": self.provenance,
            "tables": self.format_tables(),
            "plots": [(plot, base64.b64encode(png).decode()) for plot, png in self._rendered_plots],
        }
        return html_output.render_template(
            self.TEMPLATE, **{**values, **self.get_template_values()}
        )

    def format_tables(self) -> list[Table]:
        """Returns the tables as they are displayed: see `format_cells`."""
        return [format_cells(table, self.MAX_ROW_COUNT) for table in self.build_tables()]

    @functools.cached_property
    def _rendered_plots(self) -> list[tuple[Plot, bytes]]:
        with plot_style():
            return [(plot, render_figure(plot.figure)) for plot in self.build_plots()]

    def __repr__(self) -> str:
        return format_markdown(self.format_tables())

    def _repr_html_(self) -> str:
        return html_output.wrap_in_iframe(self.render_html(), NOTEBOOK_HEIGHT)


def format_cells(table: Table, max_row_count: int | None = None) -> Table:
    """Formats a table for display.

    Args:
      table: Float columns get three decimals, or none if their name ends in `_ms`. Missing values
        become empty.
      max_row_count: Further rows are replaced by a row that counts them.

    Returns:
      The formatted copy.
    """
    cells = table.cells.iloc[:max_row_count].reset_index(drop=True)
    for name in cells.select_dtypes("floating"):
        decimals = 0 if str(name).endswith("_ms") else 3
        cells[name] = cells[name].map(f"{{:z.{decimals}f}}".format, na_action="ignore")
    cells = cells.astype(object).fillna("")
    if omitted_count := len(table.cells) - len(cells):
        cells.loc[len(cells)] = [f"and {omitted_count:,} more", *[""] * (cells.shape[1] - 1)]
    return table._replace(cells=cells)


def format_markdown(tables: Iterable[Table]) -> str:
    """Returns the tables in Markdown, each under its title."""
    return "\n\n".join(
        f"### {table.title}\n\n{table.cells.to_markdown(index=False, disable_numparse=True)}"
        for table in tables
    )
