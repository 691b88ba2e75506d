"""The flag `--import`."""

from absl import flags

from situated_jax.cli.command import Command
from situated_jax.runs.user_imports import import_code

HELP = (
    "A .py file or module that calls comprehension.add_gate or add_network. It may be repeated, "
    "and launched jobs import it too."
)


def with_import_flag(command: Command) -> Command:
    """Returns `command` with `--import`, whose code runs before any setting is validated."""

    def define_flags(values: flags.FlagValues) -> None:
        command.define(values)
        flags.DEFINE_multi_string("import", None, HELP, values)

    def run(values: flags.FlagValues, operands: list[str]) -> None:
        for target in values["import"].value or ():
            import_code(target)
        command.run(values, operands)

    return command._replace(define=define_flags, run=run)
