"""Labels as typed Arrow columns, for Hugging Face `datasets`.

Without explicit types, `datasets` infers them from the first batch, and fails at the first measure
or motion of a later batch.
"""

from collections.abc import Iterable
from typing import Any

import pyarrow as pa

from situated_jax.sprl.relations import MOTION_ROLES, ROLES

_SPAN = pa.list_(pa.int64())
_RELATION = dict.fromkeys(ROLES, _SPAN)
_RELATION |= {"predicate": pa.string(), "type": pa.string(), "confidence": pa.float64()}
_RELATION |= {"negated": pa.bool_(), "measure": _SPAN}
_MOTION = {"trigger": _SPAN} | dict.fromkeys(MOTION_ROLES, pa.list_(_SPAN))
_MOTION |= {"negated": pa.bool_()}


class _TypedColumn(list[Any]):
    """A column that keeps its Arrow type. `datasets` rejects arrays, and untypes a Series."""

    def __init__(self, array: pa.Array) -> None:
        super().__init__(array.to_pylist())
        self._array = array

    def __arrow_array__(self, type: pa.DataType | None = None) -> pa.Array:
        return self._array if type is None else self._array.cast(type)


def build_columns(results: Iterable[dict[str, Any]]) -> dict[str, list[Any]]:
    """Returns the columns `relations` and `motions`. A field that the model lacks is null."""
    results = list(results)
    return {
        name: _TypedColumn(
            pa.array([result.get(name) for result in results], pa.list_(pa.struct(fields)))
        )
        for name, fields in (("relations", _RELATION), ("motions", _MOTION))
    }
