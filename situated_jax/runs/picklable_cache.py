"""A cache for the work that the conditions of a sweep share."""

import functools
from collections.abc import Callable, Hashable
from typing import Any


class PicklableCache[T]:
    """Like `functools.cache`, but it can be pickled for a submitted job, without its results."""

    def __init__(self, function: Callable[..., T]) -> None:
        self.__wrapped__ = function
        self._cached_function = functools.cache(function)

    def __call__(self, *arguments: Hashable) -> T:
        return self._cached_function(*arguments)

    def __reduce__(self) -> tuple[Any, ...]:
        return PicklableCache, (self.__wrapped__,)
