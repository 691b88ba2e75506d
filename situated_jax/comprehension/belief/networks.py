"""The registry of Flax networks, which implement the interface in `comprehension.beliefs`.

`--help` imports this module, so it must not import JAX.
"""

import pkgutil

# Maps each `--model` to its class, or to the class's import path.
NETWORKS: dict[str, str | type] = {
    "slot": "situated_jax.comprehension.belief.model:Slot",
}


def get_module_class(model: str) -> type:
    """Returns the Flax class that is registered for `model`."""
    entry = NETWORKS[model]
    return pkgutil.resolve_name(entry) if isinstance(entry, str) else entry
