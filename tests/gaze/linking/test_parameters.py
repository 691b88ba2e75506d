import json

import pytest

from situated_jax import InputError, gaze
from situated_jax.gaze.listener.cues import CUE_NAMES


@pytest.fixture
def load_document(tmp_path):
    def load(document):
        (path := tmp_path / "linking.json").write_text(json.dumps(document, sort_keys=True))
        return gaze.load_linking(path)

    return load


@pytest.fixture
def document():
    return json.loads(gaze.load_linking("webcam").to_json())


def test_round_trip_ignores_formatting(load_document, document):
    assert load_document(document) == gaze.load_linking("webcam") != gaze.load_linking("lab")


@pytest.mark.parametrize(("section", "key"), [("tracker", "lag_ms"), ("variation", "item")])
def test_changed_value_fails_checksum(load_document, document, section, key):
    document[section][key] = 1.25
    with pytest.raises(InputError, match=r"linking\.json: .* do not match its checksum"):
        load_document(document)
    del document["checksum"]
    assert getattr(getattr(load_document(document), section), key) == 1.25


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 3}, "format 3 needs a newer situated_jax"),
        ({"format": "two"}, "not a linking file"),
        ({"tracker": {"noise": 1.5}}, r"not a linking file .*tracker\.noise"),
    ],
)
def test_invalid_file_is_rejected(load_document, document, change, message):
    del document["checksum"]
    with pytest.raises(InputError, match=message):
        load_document(document | change)


def test_format_1_is_migrated(load_document):
    weights = {name: 1.5 for name in CUE_NAMES if name not in ("detail", "named_earlier")}
    listener = {"weights": weights, "saccade_ms": 60, "fixation_ms": 300}
    linking = load_document({"format": 1, "listener": listener})
    assert linking.listener.weights == weights | {"detail": 0, "named_earlier": 0}
    assert linking.format == 2
