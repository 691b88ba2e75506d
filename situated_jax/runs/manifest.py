"""config.json: the conditions of a run directory, and the rules for adding to them."""

import copy
import dataclasses
import logging
import platform
from collections.abc import Collection, Iterable, Sequence
from importlib import metadata
from typing import Any

import msgspec

from situated_jax import __version__
from situated_jax.errors import InputError
from situated_jax.runs.fingerprint import Fingerprint
from situated_jax.settings import Settings

log = logging.getLogger(__name__)

# Formats 1 and 2 have Orbax checkpoints. A release that knows only those would retrain format 3.
FORMAT = 3
LIBRARIES = ("jax", "jaxlib", "numpy", "optax")
EPOCHS = "epochs"  # the setting whose increase continues a condition


class Condition(msgspec.Struct, frozen=True):
    """One value of every setting. Its runs differ only in their seeds.

    Attributes:
      settings: The fields of its resolved config.
      checksums: The checksum of the input that each path setting names.
      model_defaults: The settings that are at a model-specific default.
      code: The fingerprint of the model's code, if a user wrote it.
    """

    settings: dict[str, Any]
    checksums: dict[str, str]
    model_defaults: tuple[str, ...] = msgspec.field(default=(), name="own_defaults")
    code: Fingerprint | None = None

    @property
    def model(self) -> str | None:
        """None if the package has only one model, and so no such setting."""
        return self.settings.get("model")

    @property
    def identity(self) -> dict[str, Any]:
        """The settings, with each input's checksum instead of its path, so that it may move."""
        return self.settings | self.checksums

    @property
    def key(self) -> tuple[tuple[str, Any], ...]:
        """The identity in hashable form."""
        return tuple(sorted(self.identity.items()))


class Manifest(msgspec.Struct, frozen=True):
    """The content of config.json.

    Attributes:
      format: The version of the run directory's layout.
      kind: The package that trains it.
      versions: Those of this package and its libraries, when the directory was created.
      conditions: By the name of their subdirectories.
    """

    format: int
    kind: str
    versions: dict[str, str]
    conditions: dict[str, Condition]


def create_manifest(kind: str) -> Manifest:
    """Returns the manifest of a new run directory of the package `kind`."""
    versions = {"situated_jax": __version__, "python": platform.python_version()}
    versions |= {name: metadata.version(name) for name in LIBRARIES}
    return Manifest(FORMAT, kind, versions, conditions={})


def create_condition(
    config: Settings, checksums: dict[str, str], code: Fingerprint | None
) -> Condition:
    """Describes a condition for config.json.

    Args:
      config: Its resolved config.
      checksums: See `Condition`.
      code: See `Condition`.

    Returns:
      The condition.
    """
    return Condition(dataclasses.asdict(config), checksums, config.get_model_defaults(), code)


def upgrade_manifest(manifest: Manifest, config_class: type[Settings]) -> Manifest:
    """Converts a manifest to the current format and the current fields of `config_class`.

    A setting that is newer than the directory gets its default, which must change no result.

    Raises:
      InputError: A condition has a setting that `config_class` lacks.
    """
    conditions, keys, names = {}, set(), config_class.get_names()
    for name, stored in manifest.conditions.items():
        settings = dict(stored.settings)
        if "model" not in names and settings.get("model") == manifest.kind:
            del settings["model"]  # format 1 stored it for a kind with a single model
        if unknown := sorted(settings.keys() - names):
            raise InputError(f"{name} has the setting {unknown[0]}, which this release lacks")
        config = config_class(**settings).resolved()
        upgraded = create_condition(config, stored.checksums, stored.code)
        # Two conditions may differ only in a setting that their model is now known to ignore.
        # The later one then retains its value, so that tables can distinguish them.
        conditions[name] = stored if upgraded.key in keys else upgraded
        keys.add(upgraded.key)
    return copy.replace(manifest, format=FORMAT, conditions=conditions)


def find_continuations(manifest: Manifest, requested: Sequence[Condition]) -> dict[str, Condition]:
    """Finds the stored conditions that a larger `epochs` continues.

    That is only where the new value would otherwise be a contradiction. If the directory or the
    command sweeps `epochs`, the value is a new condition.

    Args:
      manifest: The directory's manifest.
      requested: The command's conditions.

    Returns:
      The requested condition that replaces each continued one, by its name.
    """
    stored = list(manifest.conditions.values())
    models = {condition.model for condition in requested}
    models = {model for model in models if _find_contradiction(EPOCHS, model, stored, requested)}
    continuations: dict[str, Condition] = {}
    for name, previous in manifest.conditions.items():
        if previous.model not in models or previous.settings.get(EPOCHS) is None:
            continue
        epochs = previous.settings[EPOCHS]
        for condition in requested:
            is_same = condition.identity | {EPOCHS: epochs} == previous.identity
            if is_same and (condition.settings[EPOCHS] or 0) > epochs:
                continuations.setdefault(name, copy.replace(condition, code=previous.code))
    return continuations


def add_conditions(
    manifest: Manifest, requested: Sequence[Condition]
) -> tuple[Manifest, list[str]]:
    """Adds the requested conditions that `manifest` lacks.

    Returns:
      The new manifest, and the name of each requested condition.

    Raises:
      InputError: A requested condition contradicts the stored ones.
    """
    stored = list(manifest.conditions.values())
    # Paths come last, as a checksum may differ only because another setting, such as a split, does.
    settings = sorted(requested[0].settings.keys() - {"model"})
    settings.sort(key=lambda setting: setting in requested[0].checksums)
    for setting in settings:
        for model in dict.fromkeys(condition.model for condition in requested):
            if message := _find_contradiction(setting, model, stored, requested):
                raise InputError(message)

    conditions = dict(manifest.conditions)
    names = {condition.key: name for name, condition in conditions.items()}
    for condition in requested:
        if condition.key not in names:
            name = condition.model or manifest.kind
            if name in conditions:
                name = f"{name}-{len(conditions) + 1}"
            names[condition.key] = name
            conditions[name] = condition
    extended = copy.replace(manifest, conditions=conditions)
    return extended, [names[condition.key] for condition in requested]


def _find_contradiction(
    setting: str, model: str | None, stored: Sequence[Condition], requested: Sequence[Condition]
) -> str | None:
    """Returns an error message if `setting` gains a value without being swept anywhere."""

    def collect_values(conditions: Iterable[Condition]) -> dict[Any, Any]:
        """Maps each value's identity to its displayed form."""
        return {
            condition.identity.get(setting): condition.settings.get(setting)
            for condition in conditions
        }

    comparable = [condition for condition in stored if condition.model == model]
    of_model = [condition for condition in requested if condition.model == model]
    if not any(setting in condition.model_defaults for condition in [*comparable, *of_model]):
        # Without a model-specific default, it must also agree with the other such models.
        comparable = [condition for condition in stored if setting not in condition.model_defaults]
    previous = collect_values(comparable)
    added = [value for key, value in collect_values(of_model).items() if key not in previous]
    for value in added:
        if value in previous.values():  # the same path, with another checksum
            return (
                f"the input of --{setting} ({value or 'the default'}) has changed since this "
                "directory was trained; restore it or choose another --workdir"
            )
    if added and len(previous) == 1 and not previous.keys() <= collect_values(requested).keys():
        (previous_value,) = previous.values()
        return (
            f"trained with {_format_flag(setting, previous_value)}, which "
            f"{_format_flag(setting, added[0])} contradicts; choose another --workdir"
        )
    return None


def _format_flag(setting: str, value: Any) -> str:
    return f"the default --{setting}" if value is None else f"--{setting}={value}"


def record_code(
    manifest: Manifest, requested: Sequence[Condition], protected_names: Collection[str]
) -> Manifest:
    """Records the current fingerprint in every condition of the requested models.

    Args:
      manifest: The directory's manifest.
      requested: The command's conditions.
      protected_names: The conditions whose code must not have changed.

    Returns:
      The new manifest.

    Raises:
      InputError: The code of a protected condition has changed.
    """
    code_by_model = {condition.model: condition.code for condition in requested}
    conditions = dict(manifest.conditions)
    for name, stored in manifest.conditions.items():
        code = code_by_model.get(stored.model)
        if code is None or code == stored.code:
            continue
        if name in protected_names and stored.code and stored.code.method == code.method:
            raise InputError(
                f"the code of {stored.model or manifest.kind} has changed since this directory was "
                "trained; choose another --workdir or, if no result changes, give "
                "--allow_code_change"
            )
        if name in protected_names:
            log.warning("%s is from an older release, so past edits cannot be detected.", name)
        conditions[name] = copy.replace(stored, code=code)
    return copy.replace(manifest, conditions=conditions)
