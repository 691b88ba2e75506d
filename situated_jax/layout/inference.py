"""Using trained models: checking statements, finding boxes and drawing sentences."""

import collections
import functools
import logging
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from situated_jax.coco import detections
from situated_jax.coco.detections import Instances, Scene
from situated_jax.errors import InputError
from situated_jax.io.outputs import validate_output_path
from situated_jax.io.paths import BUNDLED, PathLike
from situated_jax.io.records import (
    Record,
    Records,
    Sources,
    merge_record_fields,
    rename_conflicting_fields,
)
from situated_jax.io.sources import Source, is_dataframe
from situated_jax.io.text import validate_texts
from situated_jax.layout import checking, drawing, stored
from situated_jax.layout import statements as statement_files
from situated_jax.layout import summary as summaries
from situated_jax.layout.checking import Result
from situated_jax.layout.config import BASELINE, KIND, MAX_SAMPLES, MIN_SCORE, Config
from situated_jax.layout.pairs import PairModel
from situated_jax.runs.run_directory import RunFolder, reject_selection
from situated_jax.settings import validate_selection
from situated_jax.xla import configure_jax

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from situated_jax.grounding.referent.inference import ReferentListener
    from situated_jax.layout.page import Page

log = logging.getLogger(__name__)

NO_IMAGE = "its image is not among the instances"

type Sentences = Iterable[str] | Source | Records


class _Query(NamedTuple):
    """Statements joined to their images."""

    records: list[Record]
    scenes: list[Scene | None]

    def list_matched(self) -> tuple[list[str], list[Scene]]:
        """Returns the sentences that have an image, and those images."""
        pairs = zip(self.records, self.scenes, strict=True)
        return [record.text for record, scene in pairs if scene], list(filter(None, self.scenes))


class Model:
    """Trained models, as `load` returns them. Each result is one line of its command's output.

    Args:
      pairs: The networks of `check` and `draw`.
      description: Their origin, for the footers of pages.
      listener: The listener of `find`: a file of `grounding export`, or None for the bundled one.
    """

    def __init__(
        self, pairs: PairModel, description: str = "", listener: PathLike | None = None
    ) -> None:
        self.pairs = pairs
        self._description = description
        self._listener_path = listener

    @functools.cached_property
    def _listener(self) -> ReferentListener:
        from situated_jax import grounding

        return grounding.load_referent(self._listener_path)

    def check(
        self,
        statements: Sources,
        instances: Instances,
        *,
        categories: PathLike | None = None,
        min_score: float = MIN_SCORE,
        box_format: str | None = None,
        class_ids: str | None = None,
        summary: str | None = None,
    ) -> list[Result]:
        """Computes the probability that each statement is true of its image's boxes.

        Args:
          statements: A table, JSON Lines or DataFrame with `image_id` or `image`, and `sentence`.
          instances: Annotations or detections: a file, directory, DataFrame or list of paths.
          categories: The classes, for files that only have ids: a COCO file, a data.yaml, a text
            file with one name per line, or "coco80".
          min_score: Detections with a lower score are dropped.
          box_format: "xywh", "xyxy" or "cxcywh", for boxes whose field names do not determine it.
          class_ids: "listed", "from_0" or "from_1", where the class ids are ambiguous.
          summary: A column of `statements`, or "all". The result is then one score per value.

        Returns:
          Each statement's fields with its "probability", "form", "unchecked", "relations" and
          "objects", or with a "probability" of None and a "reason".
        """
        query = _read_query(statements, instances, min_score, categories, box_format, class_ids)
        compute = functools.partial(checking.check_statements, self.pairs)
        return _answer_query(
            query,
            compute,
            {"probability": None, "reason": NO_IMAGE},
            summary,
            summaries.score_statement,
        )

    def find(
        self,
        statements: Sources,
        instances: Instances,
        *,
        by_word: bool = False,
        summary: str | None = None,
        **options: Any,
    ) -> list[Result]:
        """Finds the box that each phrase refers to, with the referent listener.

        Args:
          statements: As for `check`.
          instances: As for `check`.
          by_word: Adds "words": the probability of each box after each word.
          summary: As for `check`. With a `bbox` column, the score is the accuracy.
          **options: `categories`, `min_score`, `box_format` and `class_ids`, as for `check`.

        Returns:
          Each phrase's fields with its "box", "probability", "fit", "category", "candidates" and
          "unchecked", or with a "box" of None and a "reason".
        """
        from situated_jax.layout import finding

        query = _read_query(statements, instances, **options)
        compute = functools.partial(finding.find_referents, self._listener, by_word=by_word)
        null = finding.format_null(NO_IMAGE, by_word=by_word)
        return _answer_query(query, compute, null, summary, summaries.score_referent)

    def show_referents(
        self,
        statements: Sources,
        instances: Instances,
        *,
        images: PathLike | None = None,
        **options: Any,
    ) -> Any:
        """Builds a page on which `find`'s attention moves over the boxes word by word.

        Args:
          statements: As for `check`.
          instances: As for `check`.
          images: The directory of the image files; by default they are sought beside the inputs.
          **options: `categories`, `min_score`, `box_format` and `class_ids`, as for `check`.

        Returns:
          A page, to display in a notebook or to `save`.
        """
        from situated_jax.layout import finding

        query = _read_query(statements, instances, **options)
        sources = (statements, *detections.list_sources(instances), options.get("categories"))
        inputs = [source for source in sources if isinstance(source, str | os.PathLike)]
        return finding.build_page(self._listener, *query.list_matched(), images, inputs)

    def draw(
        self, sentences: Sentences, *, samples: int = 1, random_seed: int = 0
    ) -> Iterator[Result]:
        """Generates boxes for each sentence, in a unit square with y downwards.

        Args:
          sentences: A sentence or several, or else a DataFrame or the `Path` of a text or table,
            whose records keep their other fields.
          samples: Above 1, each result also has that many "samples". The first is "boxes", a
            typical layout, and the others are random.
          random_seed: The same seed always gives the same layouts for a sentence.

        Returns:
          A lazy iterator of each "sentence" with its "boxes", "form", "unchecked" and "relations",
          or with no boxes and a "reason".
        """
        if not (isinstance(samples, int) and 1 <= samples <= MAX_SAMPLES):
            raise InputError(
                f"--samples must be an integer from 1 to {MAX_SAMPLES:,}, got {samples!r}"
            )
        if not (isinstance(random_seed, int) and random_seed >= 0):
            raise InputError(f"--random_seed must be a non-negative integer, got {random_seed!r}")
        draw_texts = functools.partial(
            drawing.draw_sentences, self.pairs, sample_count=samples, seed=random_seed
        )
        if isinstance(sentences, Records):
            records = sentences
        elif isinstance(sentences, os.PathLike) or is_dataframe(sentences):
            records = statement_files.read_sentences(sentences)
        else:
            return draw_texts(validate_texts(cast(Iterable[str], sentences), "sentence"))
        return (
            rename_conflicting_fields(record.fields, result.keys() - {"sentence"}) | result
            for record, result in records.map_texts(draw_texts)
        )

    def show(self, sentences: Sentences, *, samples: int = 1, random_seed: int = 0) -> Page:
        """Draws sentences on a page.

        Args:
          sentences: As for `draw`.
          samples: The number of layouts per sentence.
          random_seed: As for `draw`.

        Returns:
          A page, to display in a notebook or to `save`.
        """
        from situated_jax.layout.page import Page  # Jinja is slow to import
        from situated_jax.reporting.provenance import collect_provenance

        settings = {"samples": samples, "random_seed": random_seed}
        provenance = collect_provenance(settings, {"layout": self._description})
        return Page(list(self.draw(sentences, **settings)), provenance)

    def regions(self) -> Figure:
        """Returns the report's figure of the region in which each relation holds."""
        from situated_jax.layout import regions  # Matplotlib is slow to import

        return regions.plot_regions(self.pairs)


def load(
    workdir: PathLike | None = None,
    *,
    weights: PathLike | None = None,
    listener: PathLike | None = None,
    seed: int | None = None,
    epoch: int | None = None,
    **settings: Any,
) -> Model:
    """Loads the bundled models, unless an argument names another.

    Args:
      workdir: A run directory of `layout train`.
      weights: Instead of `workdir`, a file of `export`.
      listener: For `find`, a file of `grounding export`.
      seed: One of the run directory's seeds; by default the first.
      epoch: An epoch whose checkpoint was kept; by default the last.
      **settings: Select one condition, if the run directory has several.

    Returns:
      The models.
    """
    configure_jax()
    selection = validate_selection(Config, settings)
    if workdir is None:
        reject_selection(selection, seed, epoch)
        description = "bundled" if weights in (None, BUNDLED) else str(weights)
        return Model(stored.read_model(weights or BUNDLED), description, listener)
    if weights is not None:
        raise InputError("give --weights or --workdir, not both")
    directory = RunFolder.open(workdir, KIND)
    run = directory.select(selection, seed, baseline_model=BASELINE)
    return Model(stored.load_run(directory, run, epoch), f"{workdir}: {run}", listener)


def export(workdir: PathLike | None = None, *, out: PathLike, **selection: Any) -> Path:
    """Writes a model as one file.

    Args:
      workdir: A run directory, or None for the bundled model.
      out: The file to write.
      **selection: Further arguments of `load`.

    Returns:
      The file's path.
    """
    path = validate_output_path(out, inputs=[stored.BUNDLED_PATH])
    stored.write_model(load(workdir, **selection).pairs, path)
    return path


def check(statements: Sources, instances: Instances, **options: Any) -> list[Result]:
    """Calls `Model.check` on the bundled model.

    Args:
      statements: A table, JSON Lines or a DataFrame.
      instances: The boxes.
      **options: As for `Model.check`.

    Returns:
      One result per statement, or per group with `summary`.
    """
    return load().check(statements, instances, **options)


def find(
    statements: Sources, instances: Instances, *, listener: PathLike | None = None, **options: Any
) -> list[Result]:
    """Calls `Model.find`.

    Args:
      statements: A table, JSON Lines or a DataFrame.
      instances: The boxes.
      listener: A file of `grounding export`; by default the bundled listener.
      **options: As for `Model.find`.

    Returns:
      One result per phrase, or per group with `summary`.
    """
    return load(listener=listener).find(statements, instances, **options)


def draw(sentences: Sentences, **options: Any) -> list[Result]:
    """Calls `Model.draw` on the bundled model.

    Args:
      sentences: A sentence, several, a DataFrame or a `Path`.
      **options: As for `Model.draw`.

    Returns:
      One result per sentence.
    """
    return list(load().draw(sentences, **options))


def _read_query(
    sources: Sources,
    instances: Instances,
    min_score: float = MIN_SCORE,
    categories: PathLike | None = None,
    box_format: str | None = None,
    class_ids: str | None = None,
) -> _Query:
    records = statement_files.read_records(sources)
    keys = statement_files.get_image_keys(records)
    scenes = detections.read_scenes(instances, min_score, categories, box_format, class_ids)
    return _Query(records, detections.match_scenes(keys, scenes))


def _answer_query(
    query: _Query,
    compute: Callable[[Sequence[str], Sequence[Scene]], Iterable[Result]],
    null: Result,
    summary: str | None,
    is_true: Callable[[Any, Any], bool],
) -> list[Result]:
    groups = summary and summaries.get_groups([record.fields for record in query.records], summary)
    matched_results = iter(compute(*query.list_matched()))
    results = [next(matched_results) if scene else null for scene in query.scenes]
    if reasons := collections.Counter(result["reason"] for result in results if "reason" in result):
        ((reason, count),) = reasons.most_common(1)
        log.warning(
            "%d of %d results are null. The most frequent reason, for %d: %s.",
            reasons.total(), len(results), count, reason,
        )  # fmt: skip
    if groups:
        return summaries.summarize_results(groups, query.records, results, is_true)
    return list(merge_record_fields(zip(query.records, results, strict=True)))
