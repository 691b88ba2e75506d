"""The scores in Tables II to VII of Švantner, Farkaš & Crocker (2012)."""

from collections.abc import Mapping
from typing import Any, NamedTuple


class PaperTable(NamedTuple):
    """One of the paper's tables, with a score for each of its metrics in each row."""

    title: str
    metrics: tuple[str, ...]
    rows: dict[tuple[str, float, str], tuple[float, ...]]  # by model, scene rate and events


TABLES = (
    PaperTable(
        "Table II: the end of the sentence",
        ("cos", "EV", "OBJ"),
        {
            ("srn", 1, "2"): (0.995, 0.985, 0.986),
            ("asrn", 1, "2"): (0.981, 0.899, 0.949),
            ("asrn_plus", 1, "2"): (0.986, 0.949, 0.976),
            ("asrn_bck", 1, "2"): (0.995, 0.996, 0.992),
        },
    ),
    PaperTable(
        "Table III: the end of the sentence, with scenes omitted in training",
        ("cos", "EV", "OBJ", "EVe", "OBJe"),
        {
            ("srn", 0.5, "2"): (0.995, 0.995, 0.989, 0.995, 0.992),
            ("asrn", 0.5, "2"): (0.991, 0.989, 0.988, 0.991, 0.990),
            ("asrn_plus", 0.5, "2"): (0.993, 0.992, 0.990, 0.995, 0.994),
            ("asrn_bck", 0.5, "2"): (0.997, 0.998, 0.994, 1.000, 1.000),
            ("srn", 0, "2"): (0.929, 0.504, 0.627, 0.999, 0.997),
            ("asrn", 0, "2"): (0.963, 0.769, 0.823, 0.998, 0.994),
            ("asrn_plus", 0, "2"): (0.947, 0.671, 0.688, 1.000, 0.994),
            ("asrn_bck", 0, "2"): (0.970, 0.863, 0.822, 0.999, 0.999),
        },
    ),
    PaperTable(
        "Table IV: anticipating the target",
        ("EVa1", "EVp1", "EVp2", "OBJ1", "OBJ2"),
        {
            ("srn", 1, "2"): (0.522, 0.575, 0.706, 0.501, 0.625),
            ("asrn", 1, "2"): (0.503, 0.510, 0.645, 0.452, 0.588),
            ("asrn_plus", 1, "2"): (0.491, 0.517, 0.667, 0.484, 0.608),
            ("asrn_bck", 1, "2"): (0.498, 0.545, 0.697, 0.479, 0.597),
        },
    ),
    PaperTable(
        "Table V: anticipating a possible filler",
        ("EVa1_W", "EVp1_W", "EVp2_W"),
        {
            ("srn", 1, "2"): (0.975, 0.872, 0.964),
            ("asrn", 1, "2"): (0.971, 0.836, 0.939),
            ("asrn_plus", 1, "2"): (0.969, 0.843, 0.952),
            ("asrn_bck", 1, "2"): (0.971, 0.857, 0.963),
        },
    ),
    PaperTable(
        "Table VI: anticipating the target, with scenes omitted in training",
        ("EVa1", "EVp1", "EVp2", "OBJ1", "OBJ2"),
        {
            ("srn", 0.5, "2"): (0.509, 0.521, 0.681, 0.449, 0.549),
            ("asrn", 0.5, "2"): (0.475, 0.456, 0.639, 0.423, 0.506),
            ("asrn_plus", 0.5, "2"): (0.492, 0.477, 0.664, 0.454, 0.569),
            ("asrn_bck", 0.5, "2"): (0.489, 0.556, 0.675, 0.492, 0.561),
            ("srn", 0, "2"): (0.201, 0.039, 0.074, 0.015, 0.031),
            ("asrn", 0, "2"): (0.203, 0.033, 0.085, 0.006, 0.022),
            ("asrn_plus", 0, "2"): (0.183, 0.039, 0.090, 0.005, 0.016),
            ("asrn_bck", 0, "2"): (0.201, 0.042, 0.080, 0.015, 0.020),
        },
    ),
    PaperTable(
        "Table VII: more events in a scene",
        ("cos", "EV", "OBJ", "EVa1", "EVp1", "EVp2"),
        {
            ("srn", 1, "2-3"): (0.995, 0.989, 0.989, 0.463, 0.447, 0.586),
            ("asrn", 1, "2-3"): (0.986, 0.957, 0.970, 0.426, 0.347, 0.508),
            ("asrn_plus", 1, "2-3"): (0.989, 0.981, 0.984, 0.450, 0.363, 0.523),
            ("asrn_bck", 1, "2-3"): (0.995, 0.997, 0.993, 0.447, 0.430, 0.558),
        },
    ),
)


def get_published_scores(table: PaperTable, settings: Mapping[str, Any]) -> dict[str, float]:
    """Returns the scores of `table` for a condition, or none if the paper lacks the condition."""
    row = table.rows.get((settings["model"], settings["scene_rate"], settings["events"]), ())
    unset_names = "world", "test_events", "scenes_file"
    is_comparable = (
        all(settings.get(name, "default") == "default" for name in unset_names)
        and settings.get("event_rate", 1) in (1, "default")
        and settings["split"] != "seen"
    )
    return dict(zip(table.metrics, row, strict=False)) if is_comparable else {}
