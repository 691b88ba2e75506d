import pytest

from situated_jax.coco import Box, Image, tokenise
from situated_jax.view.spatial import compute_target
from situated_jax.view.swaps import find_swaps

NAMES = {1: "a", 2: "b", 3: "c"}


def make_box(category, x, y, side=10):
    return Box(category, x - side / 2, y - side / 2, side, side)


@pytest.mark.parametrize(
    ("boxes", "target"),
    [
        ([], None),
        ([make_box(1, 100, 50), make_box(1, 10, 10)], ("alone", "a", None)),
        ([make_box(1, 100, 50), make_box(2, 105, 80)], ("below", "b", "a")),
        ([make_box(1, 100, 50), make_box(2, 105, 20)], ("below", "a", "b")),
        ([make_box(2, 100, 50), make_box(1, 130, 60)], ("beside", "b", "a")),
        ([make_box(1, 100, 50), make_box(2, 120, 70)], ("beside", "a", "b")),  # as far in x as in y
        (
            [
                make_box(1, 100, 50),
                make_box(1, 101, 50),
                make_box(2, 150, 50),
                make_box(3, 100, 90),
            ],
            ("below", "c", "a"),
        ),
        (
            [make_box(1, 90, 50), make_box(2, 110, 50, side=20)],
            ("beside", "b", "a"),
        ),  # the larger wins a tie
        ([make_box(2, 90, 50), make_box(1, 110, 50)], ("beside", "a", "b")),  # then the lower id
    ],
)
def test_worked_targets(boxes, target):
    for order in (boxes, boxes[::-1]):
        assert compute_target(Image(200, 100, order), NAMES) == target


def test_swaps_exchange_multiword_names():
    captions = (
        "two hot dogs on a table",
        "a dog under the table now",
        "a dog near a table",
        "a dog on",
    )
    swaps = find_swaps(
        [tokenise(caption) for caption in captions], (None, "dog", "hot dog", "table")
    )
    assert [(" ".join(swap.swapped), swap.lower, swap.upper) for swap in swaps] == [
        ("two table on a hot dogs", 3, 2),
        ("a table under the dog now", 1, 3),
    ]
