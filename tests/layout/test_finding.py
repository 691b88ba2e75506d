import numpy as np
import pytest

from situated_jax import grounding
from situated_jax.coco.detections import Scene
from situated_jax.layout import finding


def make_scene(*objects):
    names, boxes = [name for name, *_ in objects], [box for _, *box in objects]
    return Scene(1, "a.png", (800, 600), True, tuple(names), np.array(boxes, float).reshape(-1, 4))


def make_row(name):
    return make_scene(*((name, x, 250, 90 + x / 20, 120) for x in (430, 20, 640, 220)))


PETS = frozenset(("cat", "dog", "bed"))
GRID = make_scene(*(("vase", x, y, 120, 120 + x / 10) for y in (40, 400) for x in (60, 600)))
DESK = make_scene(
    ("book", 30, 300, 90, 70),
    ("book", 250, 310, 60, 50),
    ("book", 660, 290, 120, 100),
    ("keyboard", 340, 300, 180, 80),
)
ROOM = make_scene(
    ("cat", 80, 210, 130, 110), ("cat", 600, 430, 150, 130), ("bed", 30, 280, 400, 250)
)


@pytest.fixture(scope="module")
def find():
    listener = grounding.load_referent()
    return lambda phrase, scene, **options: finding.find_referents(
        listener, [phrase], [scene], **options
    )[0]


@pytest.mark.parametrize(
    ("phrase", "scene", "index"),
    [
        ("top right vase", GRID, 1),
        ("the vase in the lower left corner", GRID, 2),
        ("the second sheep from the left", make_row("sheep"), 3),
        ("sheep third from left", make_row("sheep"), 0),
        ("the second forklift from the right", make_row("forklift"), 0),
        ("leftmost pallet jack", make_row("pallet_jack"), 1),
        ("the smallest book", DESK, 1),
        ("the book closest to the keyboard", DESK, 1),
        ("the book to the right of the keyboard", DESK, 2),
        ("right of the keyboard, the book", DESK, 2),
        ("the book that is not left of the keyboard", DESK, 2),
        ("the cat on the bed", ROOM, 0),
        ("the cat that is not on the bed", ROOM, 1),
    ],
)
def test_checked_phrase_finds_referent(find, phrase, scene, index):
    result = find(phrase, scene)
    assert (result["box"], result["unchecked"]) == (scene.boxes[index].tolist(), [])
    assert min(result["probability"], result["fit"]) > 0.6


def test_unchecked_words_null_the_fit(find):
    result = find("the striped cat on the left", ROOM)
    assert result["box"] == ROOM.boxes[0].tolist()
    assert (result["unchecked"], result["fit"], result["candidates"]) == (["striped"], None, 2)


@pytest.mark.parametrize(
    ("phrase", "scene", "expected"),
    [
        ("the biggest thing", DESK, ["the", "biggest", "thing"]),
        ("the object left of the keyboard", DESK, ["object"]),
        ("not the keyboard", DESK, ["not"]),
        ("the left one", make_row("sheep"), []),
    ],
)
def test_unnamed_head_is_unchecked_among_categories(find, phrase, scene, expected):
    assert find(phrase, scene)["unchecked"] == expected


def test_absent_modifier_is_not_the_head(find):
    assert find("the dog sized cat", ROOM._replace(categories=PETS))["category"] == "cat"


def test_ambiguous_phrase_has_low_probability(find):
    assert find("the blue vase", GRID)["probability"] < 0.6


@pytest.mark.parametrize(
    ("phrase", "scene"),
    [
        ("the sixth sheep from the left", make_row("sheep")),
        ("the bed to the right of the rightmost cat", ROOM),
    ],
)
def test_false_phrase_has_low_fit(find, phrase, scene):
    assert find(phrase, scene)["fit"] < 0.3


@pytest.mark.parametrize(
    ("phrase", "scene", "reason"),
    [
        ("the giraffe on the left", ROOM, "no box of the requested category"),
        ("the dog on the bed", ROOM._replace(categories=PETS), "no box of 'dog'"),
        ("leftmost puppy", ROOM._replace(categories=PETS), "no box of 'puppy'"),
        ("?", ROOM, "no words"),
        ("cat " * 300, ROOM, "300 words"),
        ("the cat", make_scene(), "no boxes"),
    ],
)
def test_missing_referent_gives_reason(find, phrase, scene, reason):
    result = find(phrase, scene)
    assert (result["box"], result["probability"], result["fit"]) == (None, None, None)
    assert reason in result["reason"]


def test_by_word_follows_box_order(find):
    result = find("Vase, top right", GRID, by_word=True)
    assert [step["word"] for step in result["words"]] == ["vase", "top", "right"]
    _, top, right = (step["probabilities"] for step in result["words"])
    assert top[0] + top[1] > 0.85
    assert right[1] == result["probability"]


def test_page_embeds_image_and_escapes_names(tmp_path):
    (tmp_path / "a.png").write_bytes(b"image")
    scene = make_scene(("<b>cat", 0, 0, 400, 300), ("<b>cat", 400, 300, 200, 300))
    inputs = [tmp_path / "boxes.json"]
    page = finding.build_page(grounding.load_referent(), ["left one"], [scene], inputs=inputs)
    page.save(tmp_path / "page.html")
    html = (tmp_path / "page.html").read_text()
    assert "data:image/png;base64,aW1hZ2U=" in html
    assert 'left: 50.0%; top: 50.0%; width: 25.0%; height: 50.0%">&lt;b&gt;cat 2' in html
