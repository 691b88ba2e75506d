"""The figures of Tables 2 to 9 of Ludwig et al. (2016), which are on another split."""

import re
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

from situated_jax.sprl.evaluation.matching import ITEMS, METRICS

# By model, embedding, selection and F1 tuning.
TABLE_NUMBERS = {
    ("roles", "none", False, False): 2,
    ("roles", "view", False, False): 3,
    ("roles", "view", True, False): 4,
    ("roles", "view", True, True): 5,
    ("roles", "word2vec", False, False): 6,
    ("structured", "none", False, False): 7,
    ("structured", "view", False, False): 8,
    ("structured", "word2vec", False, False): 9,
}
# Precision, recall and F1 of indicators, trajectors, landmarks and triplets.
TABLES = {
    2: ((0.636, 0.839, 0.724), (0.541, 0.723, 0.619), (0.405, 0.684, 0.509)),
    3: ((0.625, 0.894, 0.735), (0.650, 0.743, 0.693), (0.569, 0.775, 0.656)),
    4: ((0.656, 0.871, 0.748), (0.633, 0.838, 0.721), (0.550, 0.853, 0.669)),
    5: ((0.658, 0.869, 0.749), (0.666, 0.813, 0.732), (0.600, 0.778, 0.678)),
    6: ((0.612, 0.871, 0.719), (0.602, 0.648, 0.624), (0.461, 0.552, 0.503)),
    7: ((0.758, 0.722, 0.739), (0.534, 0.718, 0.613), (0.316, 0.431, 0.364), (0.245, 0.226, 0.235)),
    8: ((0.727, 0.757, 0.741), (0.513, 0.755, 0.611), (0.354, 0.555, 0.432), (0.228, 0.242, 0.235)),
    9: ((0.693, 0.726, 0.709), (0.496, 0.772, 0.604), (0.303, 0.462, 0.366), (0.170, 0.184, 0.177)),
}
# The checksums of IAPR's files, as SemEval-2013 and as mSpRL-2017 published them.
IAPR_TRAIN = (
    "fcc6b9150367ca10bfc1db7fc3c4bc758fa9c7c1c853d53f3760f186f1dc029d",
    "76bca69369fdddbf6527301c14e9a87cc6b1dd998b262b0844af71de92f3af7e",
)
IAPR_GOLD = (
    "91780ac74a76df2a2f3017ce03c8eb8207101a0d694198abdc28d0cd3f4753d0",
    "1d09fd1773a31148af177dc6032c66486c9419b1f6cb27b8bd85b09bf2e6e522",
)
_FAMILIES = {"none": "none", "view": "view", "word2vec": "word2vec", "skipgram": "word2vec"}


def is_paper_corpus(checksums: Mapping[str, str]) -> bool:
    """Returns whether a condition trained on IAPR, and was scored on its gold file or a fold."""
    return checksums.get("train") in IAPR_TRAIN and checksums.get("test") in (*IAPR_GOLD, None)


def get_table_number(settings: Mapping[str, Any]) -> int | None:
    """Returns the paper's table. A file's name begins with view, word2vec or skipgram."""
    family = _FAMILIES.get(re.split(r"[\W_]", PurePath(settings["embedding"]).name.lower())[0], "")
    key = settings["model"], family, bool(settings["select"]), bool(settings["tune_f1"])
    return TABLE_NUMBERS.get(key) if settings["train_fraction"] == 1 else None


def get_published_scores(metric: str, settings: Mapping[str, Any]) -> dict[str, float]:
    """Returns the paper's `metric` for each item, if it has a table for `settings`."""
    rows = TABLES.get(get_table_number(settings) or 0, ())
    return {item: row[METRICS.index(metric)] for item, row in zip(ITEMS, rows, strict=False)}
