"""The report of grounding run directories."""

from collections.abc import Iterator, Sequence

from situated_jax.grounding.caption import report as caption_report
from situated_jax.grounding.config import KIND, REFERENT, WORKDIR
from situated_jax.grounding.referent import report as referent_report
from situated_jax.reporting.report import Plot, Table
from situated_jax.runs import RunFolder, results
from situated_jax.runs.run_report import make_report_function


def build_sections(directories: Sequence[RunFolder]) -> Iterator[Table | Plot]:
    """Yields the sections of the caption listeners in `directories`, then the referent ones'."""
    scores, labels = results.read_scores(directories), results.get_label_columns(directories)
    runs = [
        (directory, run, directory.get_settings(run.condition))
        for directory in directories
        for run in directory.list_finished_runs()
    ]
    for is_referent, family_report in ((False, caption_report), (True, referent_report)):
        if family_runs := [run for run in runs if (run[2]["model"] == REFERENT) == is_referent]:
            # The baselines are those of the first run with the most training images.
            directory, run, _ = max(family_runs, key=lambda run: run[2]["train_fraction"] or 1)
            family_scores = scores[(scores["model"] == REFERENT) == is_referent]
            details = directory.read_record(run).details
            yield from family_report.build_sections(family_scores, labels, details)


report = make_report_function(KIND, WORKDIR, build_sections)
