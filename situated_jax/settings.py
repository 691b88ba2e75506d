"""Settings: dataclass fields with their own help and limits, and sweeps over them."""

import copy
import dataclasses
import functools
import itertools
import os
import typing
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, ClassVar, Self

from situated_jax.errors import InputError, format_suggestion

type Sweep = Mapping[str, Iterable[Any]]  # the values to try, by the name of their setting

MAX_CONDITION_COUNT = 10_000
_TRUTH_VALUES = {"true": True, "1": True, "false": False, "0": False}
_TYPE_NAMES = {int: "an integer", float: "a number", bool: "true or false"}


def setting[T](
    default: T,
    description: str,
    *,
    choices: Collection[str] = (),
    within: tuple[float, float] | None = None,
    sweepable: bool = True,
    several: bool = False,
    batched: bool = False,
    by_model: Mapping[str, Any] | None = None,
) -> T:
    """Defines a field of a `Settings` class, which is also a flag of its command.

    Args:
      default: The value where none is given.
      description: The flag's help.
      choices: The values allowed, for a setting that is text.
      within: The lowest and highest values allowed, for a number.
      sweepable: Whether comma-separated values in the flag sweep it.
      several: Whether a list is a single value, such as the files of one corpus, and not a sweep.
      batched: A hyperparameter that changes no array's shape, so that one compiled program trains
        all its values. A `Learner` gets it as a keyword.
      by_model: For a config with a setting `model`: the model-specific defaults, with None for
        models that ignore this setting. The field is None until the config is `resolved`.

    Returns:
      The dataclass field.
    """
    metadata = {
        "help": description,
        "default": default,
        "choices": choices,
        "within": within,
        "sweepable": sweepable and not several,
        "several": several,
        "batched": batched,
        "by_model": by_model or {},
    }
    field = dataclasses.field(default=None if by_model else default, metadata=metadata)
    return typing.cast(T, field)


@dataclasses.dataclass(frozen=True)
class Settings:
    """Base of every config. Values are converted to their field's type and validated.

    None means a setting's default. An invalid name or value raises `InputError`.
    """

    # For each setting that a subclass's `resolved` may clear, the flag that enables it.
    NEEDS: ClassVar[Mapping[str, str]] = {}

    def __new__(cls, *values: Any, **kwargs: Any) -> Self:
        # Ahead of the generated `__init__`, which would raise TypeError.
        names = cls.get_names()
        for name in kwargs:
            if name not in names:
                raise InputError(f"{name} is not a setting{format_suggestion(name, names)}")
        if len(values) > len(names) or not kwargs.keys().isdisjoint(names[: len(values)]):
            raise InputError("give each setting once, as name=value")
        return super().__new__(cls)

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            if field.init:
                raw_value = getattr(self, field.name)
                value = field.default if raw_value is None else _convert_value(field, raw_value)
                object.__setattr__(self, field.name, value)

    @classmethod
    def get_names(cls) -> list[str]:
        """Returns the names of the settings that the constructor accepts."""
        return [field.name for field in dataclasses.fields(cls) if field.init]

    def resolved(self) -> Self:
        """Returns the canonical config, which is trained and stored.

        Model-specific defaults are filled in, and settings that the model ignores are None.
        """
        defaults = {}
        for field in self._list_model_specific_fields():
            default = field.metadata["by_model"].get(self.family, field.metadata["default"])
            if default is None or getattr(self, field.name) is None:
                defaults[field.name] = default
        return dataclasses.replace(self, **defaults)

    def get_model_defaults(self) -> tuple[str, ...]:
        """Returns the settings that are at a model-specific default, or that the model ignores."""
        return tuple(
            field.name
            for field in self._list_model_specific_fields()
            if (self.family, getattr(self, field.name)) in field.metadata["by_model"].items()
        )

    def _list_model_specific_fields(self) -> list[dataclasses.Field[Any]]:
        return [field for field in dataclasses.fields(self) if field.metadata.get("by_model")]

    @property
    def family(self) -> str | None:
        """The key of this config's defaults in `by_model`."""
        return getattr(self, "model", None)

    def get_hyperparameters(self) -> dict[str, float]:
        """Returns the value of each batched setting that the model uses."""
        names = (field.name for field in dataclasses.fields(self) if field.metadata.get("batched"))
        return {name: value for name in names if (value := getattr(self, name)) is not None}

    def bind[T](self, function: Callable[..., T]) -> Callable[..., T]:
        """Adapts a function that reads its hyperparameters from a config, for use in a `Learner`.

        Args:
          function: Its first argument is a config.

        Returns:
          A function of the other arguments, and of the hyperparameters as keywords. It passes on a
          copy of this config that holds those. They may be tracers, so the copy must not be hashed.
        """

        @functools.wraps(function, assigned=(), updated=())
        def call_with_config(*arguments: Any, **hyperparameters: Any) -> T:
            config = copy.copy(self)
            vars(config).update(hyperparameters)  # not validated, as tracers cannot be compared
            return function(config, *arguments)

        return call_with_config

    def select_settings(self, names: Iterable[str]) -> Self:
        """Returns a config with only `names` set, as a cache key for work that conditions share."""
        return type(self)(**{name: getattr(self, name) for name in names})


def get_sweepable_names(config_class: type[Settings]) -> list[str]:
    """Returns the names of the settings that can be swept."""
    return [
        field.name for field in dataclasses.fields(config_class) if field.metadata.get("sweepable")
    ]


def get_value_type(field: dataclasses.Field[Any]) -> type:
    """Returns a field's type, without its `| None`."""
    annotation: Any = field.type
    return next(iter(typing.get_args(annotation)), annotation)


def _convert_value(field: dataclasses.Field[Any], raw_value: Any) -> Any:
    """Converts `raw_value` to the field's type, and validates it against the field's limits."""
    value_type = get_value_type(field)
    choices, within = field.metadata["choices"], field.metadata["within"]
    if isinstance(raw_value, list | tuple) and field.metadata["several"]:
        raw_value = ",".join(map(str, raw_value))
    if isinstance(raw_value, list | tuple):
        hint = f"; use sweep={{{field.name!r}: {raw_value}}}" if field.metadata["sweepable"] else ""
        raise InputError(f"{field.name} takes one value{hint}")
    # Conversion through text gives flags and Python values the same rules: 2.5 is no integer.
    text = os.fspath(raw_value) if isinstance(raw_value, os.PathLike) else str(raw_value).strip()
    flag = f"--{field.name}={text}"
    try:
        if value_type is bool:
            value = _TRUTH_VALUES[text.lower()]
        else:
            value = value_type(text.lower() if choices else text)
    except KeyError, ValueError:
        raise InputError(f"{flag}: expected {_TYPE_NAMES[value_type]}") from None
    if not text:
        raise InputError(f"{flag}: the value is empty")
    if choices and value not in choices:
        raise InputError(f"{flag}: choose from {', '.join(choices)}")
    if within and not within[0] <= value <= within[1]:
        raise InputError(f"{flag}: must be from {within[0]:,} to {within[1]:,}")
    return value


def validate_selection(
    config_class: type[Settings], raw_values: Mapping[str, Any]
) -> dict[str, Any]:
    """Converts and validates a subset of the settings, as `config_class` does."""
    config = config_class(**raw_values)
    return {name: getattr(config, name) for name in raw_values}


def expand_sweep[ConfigT: Settings](config: ConfigT, sweep: Sweep) -> list[ConfigT]:
    """Returns a resolved config for each distinct combination of the swept values.

    Raises:
      InputError: The sweep is malformed or too large, or none of its models uses a setting.
    """
    if not isinstance(sweep, Mapping):
        raise InputError(f"a sweep is a dict of lists, such as {{'epochs': [1, 2]}}, not {sweep!r}")
    names = get_sweepable_names(type(config))
    for name, values in sweep.items():
        if name not in names:
            raise InputError(
                f"{name} is not a sweepable setting{format_suggestion(str(name), names)}"
            )
        if isinstance(values, str) or not isinstance(values, Iterable):
            raise InputError(f"the sweep of {name} must be a list of values")
    combinations = list(
        itertools.islice(itertools.product(*sweep.values()), MAX_CONDITION_COUNT + 1)
    )
    if not 0 < len(combinations) <= MAX_CONDITION_COUNT:
        raise InputError(f"a sweep must have from 1 to {MAX_CONDITION_COUNT:,} conditions")
    overrides = (dict(zip(sweep, values, strict=True)) for values in combinations)
    requested = [dataclasses.replace(config, **override) for override in overrides]
    configs = list(dict.fromkeys(candidate.resolved() for candidate in requested))
    for name in names:
        is_requested = any(getattr(candidate, name) for candidate in requested)
        is_used = any(getattr(candidate, name) for candidate in configs)
        if is_requested and not is_used:
            raise InputError(f"--{name} needs {config.NEEDS.get(name, 'another --model')}")
    return configs
