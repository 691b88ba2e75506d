import contextlib
import itertools
import json

import hypothesis
import hypothesis.strategies as st
import numpy as np
import pandas as pd
import pytest

from situated_jax import InputError, grounding
from situated_jax.grounding.caption import model as caption_model

from references import toy_coco

CATEGORIES = ("cat", "dog", "hot dog", "lamp", "<script>")
VERBS = dict(zip(CATEGORIES, ("pet", "walk", "eat", "light", "run"), strict=True))
MODELS = ("attention", "scene_only", "sigma_pi")
CORNERS = {"on": (40, 75), "under": (40, 5), "next to": (5, 40)}


def make_annotations(arrangements):
    """Three objects lie around a box. Only a spatial word, or a verb, says which will be named."""
    images, boxes, captions = [{"id": 0, "width": 9, "height": 9}], [], []
    for index, category_ids in enumerate(arrangements, start=1):
        images.append({"id": index, "width": 100, "height": 100, "file_name": "../a/photo.png"})
        for category, corner in zip((9, *category_ids), ((40, 40), *CORNERS.values()), strict=True):
            boxes.append({"image_id": index, "category_id": category, "bbox": [*corner, 20, 20]})
        for word, category_id in zip(CORNERS, category_ids, strict=True):
            name = CATEGORIES[category_id]
            for cue in (word, VERBS[name]):
                captions.append({"image_id": index, "caption": f"Two boxes {cue} a {name}."})
    categories = [{"id": n, "name": name} for n, name in [*enumerate(CATEGORIES), (9, "Box")]]
    instances = {"images": images, "annotations": boxes, "categories": categories}
    return {"annotations": captions}, instances


@pytest.fixture(scope="module")
def coco(tmp_path_factory):
    """No arrangement of the test split occurs in training."""
    directory = tmp_path_factory.mktemp("coco")
    arrangements = list(itertools.permutations(range(len(CATEGORIES)), 3))
    held_out = arrangements[::5]
    toy_coco.write(
        directory, "train2017", *make_annotations(a for a in arrangements if a not in held_out)
    )
    toy_coco.write(directory, "val2017", *make_annotations(held_out))
    return directory


@pytest.fixture(scope="module")
def workdir(tmp_path_factory, coco):
    """Trained with a relative --coco, from a directory that no test works in."""
    directory = tmp_path_factory.mktemp("grounding")
    config = grounding.Config(coco=".", hidden=24, epochs=4, embedding="random:16")
    with contextlib.chdir(coco):
        grounding.train(config, sweep={"model": MODELS}, workdir=directory)
    return directory


@pytest.fixture(scope="module")
def listeners(workdir):
    return {model: grounding.load(workdir, model=model) for model in MODELS}


def test_spatial_words_shift_attention(workdir):
    scores = pd.read_csv(workdir / "results.csv").set_index(["model", "metric"])["value"]
    assert scores["attention", "accuracy"] > 0.95
    # Half the mentions are of the box, and most of the rest are a guess among three.
    assert scores["scene_only", "accuracy"] < 0.85
    assert min(scores["attention", f"{word}_effect"] for word in ("on", "under", "next_to")) > 0.2
    assert abs(scores["scene_only", "on_effect"]) < 0.1


def test_sigma_pi_learns_verb_selection(listeners):
    def compute_accuracy(listener):
        is_correct = []
        for image_id in range(1, 13):  # the test split's
            present = listener.listen(image_id, "two")["words"][0]["next"].keys() - {"Box"}
            for name in present:
                probabilities = listener.listen(image_id, f"two boxes {VERBS[name]} a")["words"][
                    -1
                ]["next"]
                is_correct.append(max(probabilities, key=probabilities.get) == name)
        return np.mean(is_correct)

    assert compute_accuracy(listeners["sigma_pi"]) > 0.95
    assert compute_accuracy(listeners["scene_only"]) <= 1 / 3


WORDS = st.lists(st.sampled_from(["hot", "dog", "boxes", "on", "a", "cat", "new"]), max_size=12)


@pytest.mark.parametrize("model", MODELS)
@hypothesis.given(start=WORDS, ending=WORDS)
@hypothesis.example(start=["a", "hot"], ending=["dog"])
@hypothesis.example(start=["a", "dog"], ending=["bed"] * 20)
def test_outputs_are_causal(listeners, model, start, ending):
    short, long = (
        listeners[model].listen(1, " ".join(w))["words"] for w in (start, start + ending)
    )
    assert len(short) == len(start)
    for actual, expected in zip(short, long, strict=False):
        assert actual["next"] == pytest.approx(expected["next"], abs=1e-5)
        assert sum(actual["next"].values()) == pytest.approx(1, abs=1e-4)


def test_batched_matches_single(listeners, tmp_path, monkeypatch):
    monkeypatch.setattr(caption_model, "BATCH_SIZE", 2)
    trials = [(index, "boxes on a " * index) for index in range(1, 11)]
    (tmp_path / "a.csv").write_text(
        "image_id,sentence\n" + "".join(f"{a},{b}\n" for a, b in trials)
    )
    listener = listeners["attention"]
    for batched, trial in zip(listener.listen_to_file(tmp_path / "a.csv"), trials, strict=True):
        single = listener.listen(*trial)["words"][-1]["next"]
        assert batched["words"][-1]["next"] == pytest.approx(single, abs=1e-4)


def test_command_handles_degenerate_trials(
    workdir, listeners, situated, rejected, tmp_path, caplog
):
    listen = "grounding", "listen", f"--workdir={workdir}", "--model=attention"
    (tmp_path / "trials.csv").write_text("Image_ID;sentence;item\n1;boxes zzz;a\n0;a cat;b\n1;;c\n")
    lines = situated(*listen, f"--trials={tmp_path}/trials.csv", "--json").splitlines()
    valid, boxless, wordless = map(json.loads, lines)
    single = listeners["attention"].listen(1, "boxes zzz")["words"]
    assert valid["words"][1]["next"] == pytest.approx(single[1]["next"], abs=1e-4)
    assert ([step["next"] for step in boxless["words"]], wordless["words"]) == ([{}, {}], [])
    assert "1 unknown word(s)" in caplog.text
    assert "hot dog" in situated(*listen, "--image_id=1", "--sentence=boxes")
    assert "val2017 has no image '999'" in rejected(*listen, "--image_id=999", "--sentence=a")


def test_json_records_keep_fields(workdir, listeners, situated, rejected, tmp_path):
    listen = "grounding", "listen", f"--workdir={workdir}", "--model=attention", "--json"
    record = {"id": [7], "image_id": 2, "utterance": "boxes on"}
    (tmp_path / "a.jsonl").write_text(json.dumps(record))
    result = json.loads(situated(*listen, f"--trials={tmp_path}", "--text=utterance"))
    assert result == {"file": f"{tmp_path}/a.jsonl"} | record | listeners["attention"].listen(
        2, "boxes on"
    )
    assert "line 1: has no field 'sentence'" in rejected(*listen, f"--trials={tmp_path}")


def test_decimal_image_id(listeners, tmp_path):
    listener = listeners["attention"]
    expected = listener.listen(2, "boxes on")["words"]
    (tmp_path / "ids.csv").write_text("image_id,sentence\n2.0,boxes on\n")
    frame = pd.DataFrame({"image_id": [2.0], "sentence": ["boxes on"]})
    for table in (tmp_path / "ids.csv", frame):
        assert next(listener.listen_to_file(table))["words"] == expected
    for image_id in (2.0, np.int64(2), np.float64(2)):
        assert listener.listen(image_id, "boxes on")["words"] == expected
    with pytest.raises(InputError, match=r"has no image '2\.5'"):
        listener.listen(2.5, "boxes on")


@pytest.mark.parametrize(
    "call",
    [
        lambda listener: listener.listen([1], "a cat"),
        lambda listener: listener.listen(1, None),
        lambda listener: listener.listen_to_file(None),
        lambda listener: listener.show(1, "a cat", images=5),
        lambda listener: listener.show(1, "a cat").save(None),
    ],
)
def test_invalid_argument_raises_input_error(listeners, call):
    with pytest.raises(InputError, match="expected"):
        call(listeners["attention"])


def test_html_never_overwrites_inputs(coco, workdir, listeners, rejected, tmp_path):
    trials, image_path = tmp_path / "trials.html", tmp_path / "photo.png"
    trials.write_text("image_id,sentence\n1,boxes on\n")
    image_path.write_bytes(b"image")
    listen = "grounding", "listen", f"--workdir={workdir}", "--model=attention"
    flags = f"--trials={trials}", f"--images={tmp_path}"
    page = listeners["attention"].show_file(trials, tmp_path)
    inputs = trials, image_path, coco / "instances_val2017.json"
    for index, target in enumerate([*inputs, workdir / "report.html", workdir / "config.json"]):
        before = target.read_bytes()
        link = tmp_path / f"link{index}.html"
        link.symlink_to(target)
        for path in (target, link):
            message = "must end in .html" if path.suffix != ".html" else "choose another"
            assert message in rejected(*listen, *flags, f"--html={path}")
            with pytest.raises(InputError, match=message):
                page.save(path)
        assert target.read_bytes() == before


def test_page_embeds_image_and_escapes_names(workdir, situated, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "photo.png").write_bytes(b"image")
    flags = "--model=attention", "--image_id=2", "--sentence=boxes on", "--images=~"
    situated("grounding", "listen", f"--workdir={workdir}", *flags, "--html=~/page.html")
    page = (tmp_path / "page.html").read_text()
    assert "data:image/png;base64,aW1hZ2U=" in page
    assert (page.count("<script>"), page.count("&lt;script&gt;")) == (1, 2)
