"""The tables of a role-labelling report."""

import functools
from collections.abc import Iterator, Sequence

import pandas as pd

from situated_jax.reporting import summaries
from situated_jax.reporting.report import Table
from situated_jax.runs import RunFolder, results
from situated_jax.runs.run_report import make_report_function
from situated_jax.sprl.config import KIND, MATCHINGS, WORKDIR
from situated_jax.sprl.evaluation import gains, published
from situated_jax.sprl.evaluation.matching import ITEMS

MODELS = {
    "roles": "role model",
    "structured": "structured model",
    "encoder": "encoder model",
    "adapter": "adapter model",
}
PAPER_TABLES = {"roles": "Tables 2 to 6", "structured": "Tables 7 to 9"}
OTHER_METRICS = ("type_accuracy", "denial_accuracy", "calibration_error")
METRIC_NAMES = {"f1": "F1", "precision": "precision", "recall": "recall"}


def build_sections(directories: Sequence[RunFolder]) -> Iterator[Table]:
    """Yields each model's scores, and then the gain from each of the paper's steps."""
    scores, labels = results.read_scores(directories), results.get_label_columns(directories)
    if scores.empty:
        yield Table("Scores", "", pd.DataFrame({"note": ["With --test=none, nothing is scored."]}))
        return
    conditions = [
        condition
        for directory in directories
        for condition in directory.manifest.conditions.values()
    ]
    is_iapr = all(published.is_paper_corpus(condition.checksums) for condition in conditions)
    for model, rows in scores.groupby("model"):
        varying_labels = [
            label for label in labels if label == "model" or rows[label].nunique() > 1
        ]
        yield from _build_model_tables(
            model, rows, varying_labels, is_iapr and model in PAPER_TABLES
        )
    if not (steps := gains.build_table(directories, labels)).empty:
        caption = (
            "In head-word triplet F1 or, for the role model, the mean F1 of the three roles. "
            "The intervals resample test lines and seeds, the same for both sides."
        )
        yield Table("What each step gains", caption, steps)


def _build_model_tables(
    model: str, scores: pd.DataFrame, labels: list[str], has_published: bool
) -> Iterator[Table]:
    matching, rule = ("head", "head-word") if model in PAPER_TABLES else ("overlap", "overlap")
    title, caption = f"The {MODELS[model]}", ""
    if has_published:
        title = f"{PAPER_TABLES[model]}: the {MODELS[model]}"
        caption = "The paper's figures are on its own split of SemEval's IAPR corpus."
    for metric, name in METRIC_NAMES.items():
        item_names = scores["metric"].str.extract(f"{matching}_(.*)_{metric}")[0]
        rows = scores.assign(metric=item_names).dropna(subset="metric")
        items = [
            item for item in (*ITEMS, "motion", "preposition") if (rows["metric"] == item).any()
        ]
        if has_published:
            published_scores = functools.partial(published.get_published_scores, metric)
            cells = summaries.build_score_table(rows, labels, items, published_scores)
        else:
            cells = summaries.build_score_table(rows, labels, items)
        yield Table(f"{title}, {rule} {name}", caption, cells)
    triplets = [f"{matching}_triplet_f1" for matching in MATCHINGS]
    if triplets := [m for m in [*triplets, *OTHER_METRICS] if (scores["metric"] == m).any()]:
        cells = summaries.build_score_table(scores, labels, triplets)
        yield Table("Triplet F1 by matching rule", "Head words, exact spans, and overlap.", cells)


report = make_report_function(KIND, WORKDIR, build_sections)
