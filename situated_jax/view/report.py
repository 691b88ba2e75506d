"""The tables and figures of a VIEW report."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pandas as pd

from situated_jax.reporting import summaries
from situated_jax.reporting.report import Plot, Table
from situated_jax.runs import RunFolder, results
from situated_jax.runs.run_report import make_report_function
from situated_jax.view import figures, inference, swaps
from situated_jax.view.config import KIND, WORKDIR
from situated_jax.view.evaluate import METRICS

PUBLISHED_MSE = (0.997, 0.831, 0.735)
PUBLISHED_HINGE = (0.997, 0.863, 0.747)


def _get_published_scores(settings: Mapping[str, Any]) -> dict[str, float]:
    row = PUBLISHED_MSE if settings["objective"] == "mse" else PUBLISHED_HINGE
    return dict(zip(METRICS, row, strict=True))


def build_sections(directories: Sequence[RunFolder]) -> Iterator[Table | Plot]:
    """Yields the tables of all runs in `directories`, and then the figures of the first run."""
    scores = results.read_scores(directories)
    labels = results.get_label_columns(directories)
    run = directories[0].list_finished_runs()[0]
    details = directories[0].read_record(run).details

    metrics = [name for name in METRICS if name in set(scores["metric"])]
    baseline = {"model": "majority class", "source": "baseline"}
    for name, accuracy in zip(METRICS, details["commonest"], strict=False):
        if accuracy is not None:
            baseline[name] = f"{accuracy:.3f}"
    cells = summaries.build_score_table(scores, labels, metrics, _get_published_scores)
    note = _describe_legacy_decoding(directories)
    title_suffix = " (with scores of an earlier decoding: see the report)" if note else ""
    yield Table(
        f"Table 1: accuracy on the test split{title_suffix}",
        "The second object is scored where there is one. The paper's figures are on COCO, and out "
        "of reach: a caption rarely says which objects are nearest the centre." + note,
        pd.concat([cells, pd.DataFrame([baseline])]).fillna(""),
    )
    if details["swaps"]:
        yield Table(
            f"Swapping the objects of “on” and “under”{title_suffix}",
            f"Over {details['swaps']:,} test captions. Original and swapped: the prediction is the "
            "relation that the caption states. Of the correct originals, the proportion that "
            "follows the swap, and the proportion that is unchanged.",
            summaries.build_score_table(scores, labels, swaps.METRICS),
        )

    predictor = inference.restore(directories[0], run)
    name = f"Run {run.condition}, seed {run.seed}"
    matrices = figures.plot_confusions(details["confusions"], predictor.assets.slots)
    yield Plot("Confusion matrices", f"{name}, on the test split.", "confusions", matrices)
    yield Plot(
        "Figure 4: words for objects", f"{name}.", "figure4", figures.plot_object_words(predictor)
    )
    caption = f"{name}. In brackets, the distance between the full vectors."
    yield Plot(
        "Figure 5: sentence pairs", caption, "figure5", figures.plot_sentence_pairs(predictor)
    )


def _describe_legacy_decoding(directories: Sequence[RunFolder]) -> str:
    """Returns a note if any scores were stored by a release without joint decoding."""
    records = [
        directory.read_record(run)
        for directory in directories
        for run in directory.list_finished_runs()
    ]
    count = sum("decoding" not in record.details for record in records)
    if not count:
        return ""
    return (
        f" {count} run(s) were scored by release 0.3.0 or earlier, which could name one category "
        "twice. To score them with joint decoding, delete their seed-N.json under "
        "records/ and repeat the training command, which does not retrain."
    )


report = make_report_function(KIND, WORKDIR, build_sections)
