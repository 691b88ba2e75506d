"""Scenes with their sentences, as the arrays that every model takes."""

from typing import Any, NamedTuple, Self

from jaxtyping import Int


class Scenes(NamedTuple):
    """Scenes, each with a sentence that describes one event.

    Attributes:
      events: The depicted events. A padding row has `world.nothing` as its agent.
      objects: The visible objects, padded with `world.nothing`.
      words: The sentence, padded with -1.
      major: The described event: the label, which no model reads. None if it is unknown.
    """

    events: Int[Any, "*scenes events 3"]
    objects: Int[Any, "*scenes objects"]
    words: Int[Any, "*scenes words"]
    major: Int[Any, "*scenes 3"]

    def select(self, index: Any) -> Self:
        """Indexes the leading axis of every array with `index`, such as a slice or a mask."""
        return type(self)(*(None if array is None else array[index] for array in self))
