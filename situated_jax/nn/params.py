"""The type of a network's parameters, importable without Flax."""

from typing import Any

type Params = dict[str, Any]
