"""`situated report` and `situated status`"""

import collections
from types import ModuleType

from absl import flags

from situated_jax import comprehension, grounding, layout, runs, sprl, view
from situated_jax.cli.command import Command
from situated_jax.cli.imports import with_import_flag
from situated_jax.errors import InputError

PACKAGES: dict[str, ModuleType] = {
    "comprehension": comprehension,
    "view": view,
    "sprl": sprl,
    "layout": layout,
    "grounding": grounding,
}
OUT_HELP = (
    "An .html page, or a .tex file of the tables. By default, the first directory's report.html, "
    "comparison.html for several directories, or differences.html with --compare."
)
COMPARE_HELP = (
    "Report each metric's difference from the first condition or directory, with a 95% interval. "
    "Values of one setting, as in --compare=srn,asrn, select the conditions."
)


def _define_report_flags(values: flags.FlagValues) -> None:
    flags.DEFINE_string("out", None, OUT_HELP, values)
    # A boolean flag needs no value, but still accepts text.
    parser, serializer = flags.ArgumentParser[str](), flags.ArgumentSerializer[str]()
    values["compare"] = flags.Flag(parser, serializer, "compare", None, COMPARE_HELP, boolean=True)


def _run_report(values: flags.FlagValues, directories: list[str]) -> None:
    _require_directories(directories)
    kind = runs.RunFolder.open(directories[0]).manifest.kind
    if kind not in PACKAGES:
        raise InputError(f"{directories[0]}: this release has no report for {kind} runs")
    compare = {None: False, "false": False, "true": True}.get(values.compare, values.compare)
    print(PACKAGES[kind].report(*directories, out=values.out, compare=compare))


def _run_status(values: flags.FlagValues, directories: list[str]) -> None:
    _require_directories(directories)
    for directory in directories:
        table = runs.run_status(directory)
        for metric in table.loc[:, "epochs":].columns[1:] if len(table) else ():
            table[metric] = table[metric].map("{:.4g}".format, na_action="ignore").fillna("")
        print(table.to_markdown(index=False, disable_numparse=True), end="\n\n")
        counts = collections.Counter(table.get("state", []))
        print(f"{directory}:", ", ".join(f"{count} {state}" for state, count in counts.items()))


def _require_directories(directories: list[str]) -> None:
    if not directories:
        raise InputError("name at least one run directory")


COMMANDS = {
    "status": Command(
        "Show which runs are done, running, waiting or failed, and their latest metrics.",
        lambda _: None,
        _run_status,
        operands="DIRECTORY...",
    ),
    "report": with_import_flag(
        Command(
            "Rewrite a run directory's tables and figures, or compare conditions or directories.",
            _define_report_flags,
            _run_report,
            operands="DIRECTORY...",
        )
    ),
}
