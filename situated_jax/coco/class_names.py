"""The names of a detector's class ids."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from situated_jax.errors import InputError

_COCO_NAMES_TEXT = """
person, bicycle, car, motorcycle, airplane, bus, train, truck, boat, traffic light, fire hydrant,
stop sign, parking meter, bench, bird, cat, dog, horse, sheep, cow, elephant, bear, zebra, giraffe,
backpack, umbrella, handbag, tie, suitcase, frisbee, skis, snowboard, sports ball, kite,
baseball bat, baseball glove, skateboard, surfboard, tennis racket, bottle, wine glass, cup, fork,
knife, spoon, bowl, banana, apple, sandwich, orange, broccoli, carrot, hot dog, pizza, donut, cake,
chair, couch, potted plant, bed, dining table, toilet, tv, laptop, mouse, remote, keyboard,
cell phone, microwave, oven, toaster, sink, refrigerator, book, clock, vase, scissors, teddy bear,
hair drier, toothbrush
"""
COCO_NAMES = tuple(name.strip() for name in _COCO_NAMES_TEXT.split(","))  # in order of id
NUMBERINGS = ("listed", "from_0", "from_1")


class ClassList(NamedTuple):
    """The classes that a detector or a data set declares."""

    names: dict[int, str]
    is_positional: bool = False  # the ids are list indices, as in data.yaml, and not stated


def resolve_class_ids(
    class_ids: Collection[int], class_list: ClassList, numbering: str | None
) -> Mapping[int, str]:
    """Maps a detector's class ids to names.

    Detectors write either the listed ids or positions in the list. COCO's 17 is "cat", but the
    17th class is "dog".

    Args:
      class_ids: The ids that occur in the detections.
      class_list: The declared classes.
      numbering: One of `NUMBERINGS`, or None to use the listed ids if no other numbering fits.

    Returns:
      The name of each id.

    Raises:
      InputError: An id is not listed, or `numbering` is None and the ids are ambiguous.
    """
    listed = class_list.names
    ordered_names = [listed[class_id] for class_id in sorted(listed)]
    mappings = {
        "listed": listed,
        "from_0": dict(enumerate(ordered_names)),
        "from_1": dict(enumerate(ordered_names, start=1)),
    }
    valid = [
        name
        for name, mapping in mappings.items()
        if mapping.keys() >= set(class_ids) and (name == "listed" or mapping != listed)
    ]
    selected = mappings[numbering or "listed"]
    if invalid_ids := sorted(set(class_ids) - selected.keys()):
        hint = f"; --class_ids={' or '.join(valid)} fits all ids" if valid else ""
        raise InputError(f"class id {invalid_ids[0]} is not among the listed categories{hint}")
    has_gaps = max(listed) - min(listed) >= len(listed)
    if numbering is None and (has_gaps or class_list.is_positional):
        for class_id in sorted(class_ids):
            if len({mappings[name][class_id] for name in valid}) > 1:
                options = (
                    f"{mappings[name][class_id]!r} with --class_ids={name}" for name in valid
                )
                raise InputError(f"class id {class_id} is ambiguous: it is {', '.join(options)}")
    return selected
