"""`situated examples`"""

from absl import flags

from situated_jax.cli.command import Command


def _define_flags(values: flags.FlagValues) -> None:
    flags.DEFINE_string("out", "examples", "The output directory.", values)


def _copy_examples(values: flags.FlagValues, _: list[str]) -> None:
    from situated_jax import examples

    print(*examples.copy(values.out), sep="\n")


COMMANDS = {
    "examples": Command("Copy the manual's example files here.", _define_flags, _copy_examples)
}
