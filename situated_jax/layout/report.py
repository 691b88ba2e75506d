"""The tables and figure of a layout report."""

from collections.abc import Iterator, Mapping, Sequence

import pandas as pd

from situated_jax.layout import regions, stored
from situated_jax.layout.config import BASELINE, KIND, WORKDIR
from situated_jax.layout.evaluate import DENSITY_METRICS, VRD_METRICS
from situated_jax.reporting import summaries
from situated_jax.reporting.report import Plot, Table
from situated_jax.runs import RunFolder, results
from situated_jax.runs.run_report import make_report_function
from situated_jax.sprl.predicates import load_predicates


def build_sections(directories: Sequence[RunFolder]) -> Iterator[Table | Plot]:
    """Builds the model-specific sections of a report.

    Args:
      directories: The run directories. The baselines, data and figure are those of the first.

    Yields:
      The tables and the figure.
    """
    directory = directories[0]
    run = min(
        directory.list_finished_runs(),
        key=lambda run: directory.get_settings(run.condition)["model"] == BASELINE,
    )
    details = directory.read_record(run).details
    counts, baselines = dict(details["counts"]), details["baselines"]
    groups = dict.fromkeys(predicate.group for predicate in load_predicates().values())
    headings = {group: f"{group} ({counts.pop(group):,})" for group in groups if group in counts}
    scores, labels = results.read_scores(directories), results.get_label_columns(directories)
    if headings:
        yield Table(
            "Statement accuracy",
            "On the test statements, overall and by group of relations. A null counts as "
            "incorrect. The rules are a threshold on one box feature for each relation.",
            _build_table(scores, labels, ["accuracy", *headings], baselines).rename(
                columns=headings
            ),
        )
    if metrics := [name for name in DENSITY_METRICS if name in baselines["untrained"]]:
        yield Table(
            "Log density of real boxes",
            "The mean over held-out pairs whose relation is true, in nats. Higher is better. "
            f"`{BASELINE}` is a prior by category.",
            _build_table(scores, labels, metrics, {"untrained": baselines["untrained"]}),
        )
    if VRD_METRICS[0] in baselines["untrained"]:
        yield Table(
            "Depth and occlusion",
            'On 2.5VRD, the accuracy of "A is in front of B" for pairs at different depths, and '
            'the accuracy and F1 of "A hides B" for all pairs. Each pair is scored in both orders.',
            _build_table(scores, labels, VRD_METRICS, baselines),
        )
    sizes = pd.DataFrame({"data": counts.keys(), "count": [f"{n:,}" for n in counts.values()]})
    yield Table("Data", "Before augmentation.", sizes)
    yield Plot(
        "Region of each relation",
        f"For {run}: the probability that a small box centred at each point is in that relation "
        "to the outlined box.",
        "regions",
        regions.plot_regions(stored.load_run(directory, run)),
    )


def _build_table(
    scores: pd.DataFrame,
    labels: Sequence[str],
    metrics: Sequence[str],
    baselines: Mapping[str, Mapping[str, float]],
) -> pd.DataFrame:
    rows = pd.DataFrame(
        {"model": name, "source": "baseline"} | {key: f"{values[key]:.3f}" for key in metrics}
        for name, values in baselines.items()
    )
    return pd.concat([summaries.build_score_table(scores, labels, metrics), rows]).fillna("")


report = make_report_function(KIND, WORKDIR, build_sections)
