"""Restoring a checkpoint's arrays into the current state, whose fields may have been renamed."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from situated_jax.errors import InputError

_HINT = "restore the original model code, or choose another --workdir"


def restore_structure[State](template: State, stored: Any, renamed: Mapping[str, str]) -> State:
    """Replaces each leaf of `template` with the stored array at the same key path.

    Args:
      template: One run's state, as the current code creates it.
      stored: A checkpoint's state as nested dicts and lists, with a leading axis of runs.
      renamed: See `Learner.renamed`.

    Returns:
      The stored arrays in the structure of `template`.

    Raises:
      InputError: The checkpoint lacks an array, or has it in another shape or dtype.
    """
    arrays = {_format_key_path(keys): array for keys, array in jax.tree.leaves_with_path(stored)}

    def find_array(keys: jax.tree_util.KeyPath, expected: Any) -> Any:
        key_path = _format_key_path(keys)
        for candidate in (key_path, *_list_legacy_paths(key_path, renamed)):
            if candidate in arrays:
                _validate_leaf(key_path, arrays[candidate][0], expected)
                return arrays[candidate]
        raise InputError(f"the checkpoint has no array {key_path!r}; {_HINT}")

    return jax.tree.map_with_path(find_array, template)


def _format_key_path(keys: jax.tree_util.KeyPath) -> str:
    return jax.tree_util.keystr(keys, simple=True, separator="/")


def _list_legacy_paths(key_path: str, renamed: Mapping[str, str]) -> list[str]:
    return [
        legacy_prefix + key_path.removeprefix(prefix)
        for prefix, legacy_prefix in renamed.items()
        if f"{key_path}/".startswith(f"{prefix}/")
    ]


def _validate_leaf(key_path: str, restored: Any, expected: Any) -> None:
    # Python scalars in the initial state are weakly typed, so their dtype is not compared.
    # `result_type` canonicalises, as 64-bit NumPy arrays become 32-bit on a device.
    is_weak = type(expected) in (int, float)
    dtypes: Any = jnp.result_type(restored), jnp.result_type(expected)
    is_same_dtype = is_weak or dtypes[0] == dtypes[1]
    if np.shape(restored) != np.shape(expected) or not is_same_dtype:
        raise InputError(
            f"checkpoint array {key_path!r}: expected {_format_spec(expected)}, "
            f"got {_format_spec(restored)}; {_HINT}"
        )


def _format_spec(array: Any) -> str:
    return f"{jnp.result_type(array)}{list(np.shape(array))}"
