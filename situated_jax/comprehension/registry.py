"""Registers a user's gate or network as a value of `--model`."""

import re
from typing import Any

import jax

from situated_jax.comprehension.asrn.gates import GATES, Gate
from situated_jax.comprehension.belief.networks import NETWORKS, get_module_class
from situated_jax.comprehension.config import BUILT_IN_MODELS, Config
from situated_jax.errors import InputError

GATE_LAYERS = ("output", "backward")


def add_gate(name: str, gate: Gate) -> None:
    """Registers the paper's network with a custom gate, for the rest of this process.

    A run directory stores only `name`, so register the gate again before loading or reporting.

    Args:
      name: The value of `model`. Registering it again replaces the gate.
      gate: The gate.

    Raises:
      InputError: `name` is invalid or belongs to another model, or `gate` is malformed.
    """
    _validate_name(name, other_registry=NETWORKS)
    if not isinstance(gate, Gate):
        raise InputError(f"gate: expected a comprehension.Gate, not {gate!r:.50}")
    if not isinstance(gate.label, str):
        raise InputError(f"Gate.label: expected a string, not {gate.label!r:.50}")
    if gate.layer not in GATE_LAYERS:
        raise InputError(f"Gate.layer: expected one of {GATE_LAYERS}, not {gate.layer!r:.50}")
    if not callable(gate.gate_activation):
        raise InputError(
            f"Gate.gate_activation: expected a function, not {gate.gate_activation!r:.50}"
        )
    if not (gate.init_params is None or callable(gate.init_params)):
        raise InputError(f"Gate.init_params: expected a function, not {gate.init_params!r:.50}")
    GATES[name] = gate


def add_network(name: str, module: type[Any]) -> None:
    """Registers a Flax network, for the rest of this process.

    A run directory stores only `name`, so register the class again before loading or reporting.

    Args:
      name: The value of `model`. Registering it again replaces the class.
      module: A subclass of `flax.nnx.Module` with the interface in `comprehension.beliefs`.

    Raises:
      InputError: `name` is invalid or belongs to another model, or `module` is not such a class.
    """
    from flax import nnx  # Takes half a second, and `add_gate` does not need it.

    _validate_name(name, other_registry=GATES)
    if not (isinstance(module, type) and issubclass(module, nnx.Module)):
        raise InputError(f"module: expected a subclass of flax.nnx.Module, not {module!r:.50}")
    if NETWORKS.get(name, module) is not module:
        jax.clear_caches()  # Compiled programs are keyed by `name`, and hold the previous class.
    NETWORKS[name] = module


def get_user_code(config: Config) -> object:
    """Returns a user's gate or module, whose source is fingerprinted to detect edits."""
    if config.model in BUILT_IN_MODELS:
        return None
    if config.model in NETWORKS:
        return get_module_class(config.model)
    return GATES[config.model]._replace(label="")  # The label affects no result.


def _validate_name(name: str, other_registry: dict[str, Any]) -> None:
    if not (isinstance(name, str) and re.fullmatch(r"[a-z][a-z0-9_]*", name)):
        raise InputError(f"name: expected lower-case letters, digits and underscores, not {name!r}")
    if name in BUILT_IN_MODELS or name in other_registry:
        raise InputError(f"name: {name!r} belongs to another model")
