"""The style of all figures, and their rendering to files."""

import contextlib
import io
from collections.abc import Iterator
from typing import Any

import matplotlib
from matplotlib import rcsetup
from matplotlib.figure import Figure
from matplotlib.layout_engine import PlaceHolderLayoutEngine

# Okabe and Ito's palette, which is distinguishable with colour blindness.
COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")
DPI = 120
_RC_PARAMS: Any = {
    "axes.prop_cycle": rcsetup.cycler(color=COLORS),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "pdf.fonttype": 42,  # text stays editable, and journals reject Type 3 fonts
    "svg.fonttype": "none",
    "svg.hashsalt": "situated_jax",  # deterministic element ids
    "text.parse_math": False,  # labels are users' text, in which "$" is literal
}
_NO_TIMESTAMP = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}


@contextlib.contextmanager
def plot_style() -> Iterator[None]:
    """Applies the style inside a block or a decorated function, and then restores `rcParams`."""
    with matplotlib.rc_context(_RC_PARAMS):
        yield


@plot_style()
def render_figure(figure: Figure, file_format: str = "png") -> bytes:
    """Renders a figure deterministically.

    Args:
      figure: The figure. Its layout is frozen, because a layout engine is slow to run again.
      file_format: "png", "pdf" or "svg".

    Returns:
      The content of the file.
    """
    content = io.BytesIO()
    if engine := figure.get_layout_engine():
        # With an engine, even a placeholder, `savefig` draws the whole figure twice.
        engine.execute(figure)
        figure.set_layout_engine(None)
    figure.savefig(
        content,
        format=file_format,
        dpi=DPI,
        bbox_inches=None if engine else "tight",  # a layout engine makes cropping unnecessary
        metadata=_NO_TIMESTAMP.get(file_format),
    )
    if engine:
        placeholder = PlaceHolderLayoutEngine(engine.adjust_compatible, engine.colorbar_gridspec)
        figure.set_layout_engine(placeholder)
    return content.getvalue()
