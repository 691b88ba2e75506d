"""A report's tables in LaTeX."""

from collections.abc import Iterable

from situated_jax.reporting.provenance import Provenance
from situated_jax.reporting.report import Table

_LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    # Bare, these would be read as an argument of the `\\` that ends the previous row.
    | {"[": "{[}", "*": "{*}"}
    | {"\n": " ", "“": "``", "”": "''", "²": r"$^2$", "−": "$-$"}
    | {character: f"${character}$" for character in "<>|"}
    | {
        character: f"$\\{name}$"
        for character, name in zip(
            "±×≤≥≈→αβγδελμσ",
            "pm times leq geq approx to alpha beta gamma delta epsilon lambda mu sigma".split(),  # noqa: SIM905
            strict=True,
        )
    }
)


def format_latex(tables: Iterable[Table], provenance: Provenance) -> str:
    """Formats tables for `\\input` in a document that uses the package booktabs.

    Args:
      tables: Their titles, captions and cells are escaped.
      provenance: It is written as comments.

    Returns:
      A `table` environment for each table.
    """

    def format_row(values: Iterable[object]) -> str:
        return " & ".join(str(value).translate(_LATEX_ESCAPES) for value in values) + r" \\"

    comments = [provenance.version, provenance.command]
    comments += map(": ".join, [*provenance.models.items(), *provenance.settings.items()])
    lines = [f"% {line}" for comment in comments for line in comment.splitlines()]
    for title, caption, cells in tables:
        full_caption = f"{title}. {caption}".strip().translate(_LATEX_ESCAPES)
        lines += [r"\begin{table}", r"\centering\small", rf"\caption{{{full_caption}}}"]
        lines += [rf"\begin{{tabular}}{{{'l' * cells.shape[1]}}}", r"\toprule"]
        lines += [format_row(cells.columns), r"\midrule"]
        lines += map(format_row, cells.itertuples(index=False))
        lines += [r"\bottomrule", r"\end{tabular}", r"\end{table}", ""]
    return "\n".join(lines)
