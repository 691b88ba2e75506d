"""Loading, applying and exporting a trained labeller."""

import copy
import dataclasses
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from situated_jax.errors import InputError
from situated_jax.io.checksums import compute_checksum
from situated_jax.io.outputs import validate_output_path
from situated_jax.io.paths import BUNDLED, PathLike, as_path
from situated_jax.io.records import Sources
from situated_jax.io.text import iter_chunks, validate_texts
from situated_jax.reporting.provenance import Provenance, collect_provenance
from situated_jax.runs.run_directory import RunFolder, has_manifest, reject_selection
from situated_jax.settings import validate_selection
from situated_jax.sprl import labeller_file, postprocessing, processes
from situated_jax.sprl.annotations import SCHEMES, Annotation
from situated_jax.sprl.config import FAST, KIND, THRESHOLDS, WORKDIR, Config
from situated_jax.sprl.corpora import json_lines
from situated_jax.sprl.documents import Labelled, read_documents
from situated_jax.sprl.highlighting import Highlighted
from situated_jax.sprl.labeller_file import StoredLabeller
from situated_jax.sprl.preprocessing import markup
from situated_jax.xla import configure_jax

log = logging.getLogger(__name__)

CHUNK_SIZE = 512  # texts per call of the model
FINGERPRINT_LENGTH = 4096  # elements per array

type Predict = Callable[[Sequence[str]], list[Annotation]]


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Labeller:
    """A trained model, as returned by `load`. It pickles as a reference to its stored weights.

    Attributes:
      find: The model's prediction function, without pre- and post-processing.
      provenance: The model and settings, for the footer of a page.
    """

    find: Predict
    provenance: Provenance | None = None

    def label(self, texts: Iterable[str]) -> Iterator[dict[str, Any]]:
        """Labels texts lazily.

        Args:
          texts: Strings of at most a million characters each.

        Returns:
          For each text, the JSON object that `sprl label` prints.
        """
        return map(json_lines.as_json, self.annotate(texts))

    def annotate(self, texts: Iterable[str]) -> Iterator[Annotation]:
        """Labels texts as `label` does, and yields `Annotation` objects."""
        for chunk in iter_chunks(validate_texts(texts), CHUNK_SIZE):
            yield from markup.predict_without_markup(self._predict, chunk)

    def label_documents(
        self, sources: Sources, *, text: str | None = None, unit: str | None = None
    ) -> Labelled:
        """Validates documents, for labelling as `sprl label` does.

        Args:
          sources: A DataFrame, or one or more files and directories.
          text: The field with a record's text; by default `text`, `sentence` or `caption`.
          unit: "line" or "paragraph", for plain text; by default inferred for each file.

        Returns:
          A lazy result, which runs the model each time that it is used.
        """
        records = read_documents(sources, text=text, unit=unit)
        return Labelled(records, self.annotate, provenance=self.provenance)

    def label_batch(self, texts: Sequence[str | None]) -> dict[str, list[Any]]:
        """Labels a batch for `datasets.Dataset.map(batched=True, input_columns="text")`.

        Args:
          texts: The batch's texts. None is an empty text.

        Returns:
          The typed columns `relations` and `motions`.
        """
        from situated_jax.sprl import arrow_columns  # needs pyarrow, which `datasets` installs

        if isinstance(texts, str | Mapping):
            raise InputError('give `map` the arguments batched=True, input_columns="text"')
        return arrow_columns.build_columns(
            self.label("" if text is None else text for text in texts)
        )

    def show(self, texts: Iterable[str]) -> Highlighted:
        """Returns `texts` with their roles highlighted, for a notebook cell or to `save`."""
        return Highlighted(list(self.label(texts)), self.provenance)

    def _predict(self, texts: Sequence[str]) -> list[Annotation]:
        return list(map(postprocessing.complete_directions, self.find(texts)))


@dataclasses.dataclass(frozen=True)
class _LoaderSpec:
    """The arguments with which another process loads the same labeller."""

    workdir: str | None
    labeller: str | None
    seed: int | None
    epoch: int | None
    settings: tuple[tuple[str, Any], ...]
    threshold: float | None
    scheme: str | None
    encoder: str | None
    fingerprint: str | None = None  # also invalidates the cache of `datasets` after retraining

    def __call__(self) -> Predict:
        model = read_model(self.workdir, self.labeller, self.seed, self.epoch, dict(self.settings))
        if self.fingerprint not in (None, _compute_fingerprint(model)):
            raise InputError(f"{self.workdir or self.labeller}: has changed since it was loaded")
        return _make_predictor(model, self)


def load(
    workdir: PathLike | None = None,
    *,
    labeller: PathLike | None = None,
    seed: int | None = None,
    epoch: int | None = None,
    threshold: float | None = None,
    scheme: str | None = None,
    **settings: Any,
) -> Labeller:
    """Loads a trained labeller: the bundled one, unless `workdir` or `labeller` names another.

    Args:
      workdir: A run directory.
      labeller: Instead of a run directory, a file of `export`, "shipped" or "fast".
      seed: The run directory's seed to use; by default the first.
      epoch: An epoch that `keep_every` retained; by default the last.
      threshold: The minimum confidence of a returned relation.
      scheme: "iapr", "confluence" or "spaceeval", to follow that corpus's annotation scheme.
      **settings: Settings that select one of a run directory's models, such as `embedding`. With
        a file, `encoder` may name a directory with a copy of the adapter's encoder.

    Returns:
      The labeller.
    """
    if threshold is not None and not (isinstance(threshold, int | float) and 0 <= threshold <= 1):
        raise InputError(f"--threshold is from 0 to 1, not {threshold!r:.50}")
    if scheme not in (None, *SCHEMES):
        raise InputError(f"--scheme={scheme}: choose from {', '.join(SCHEMES)}")
    encoder = None
    if workdir is None:
        if not labeller and has_manifest(WORKDIR):
            log.info("Using the bundled labeller. For your own, give --workdir=%s.", WORKDIR)
        labeller, encoder = labeller or BUNDLED, settings.pop("encoder", None)
    # With a run directory, `labeller` is a setting that selects a run, and is not a path to read.
    is_file = workdir is None and labeller not in (BUNDLED, FAST)
    spec = _LoaderSpec(
        None if workdir is None else _make_absolute(workdir),
        (_make_absolute(labeller) if is_file else str(labeller)) if labeller else None,
        seed,
        epoch,
        tuple(validate_selection(Config, settings).items()),
        threshold,
        scheme,
        encoder and (_make_absolute(encoder) if as_path(encoder).is_dir() else str(encoder)),
    )
    if not processes.can_use_jax():
        return Labeller(processes.LazyPicklableModel(spec))
    model = read_model(workdir, labeller, seed, epoch, settings)
    fingerprint = _compute_fingerprint(model)
    predict = processes.LazyPicklableModel(
        copy.replace(spec, fingerprint=fingerprint), _make_predictor(model, spec)
    )
    threshold = THRESHOLDS.get(model.model) if threshold is None else threshold
    provenance = collect_provenance(
        {"threshold": threshold, "scheme": scheme, "seed": seed, "epoch": epoch} | settings,
        {"labeller": f"{workdir or labeller} ({model.model}, fingerprint {fingerprint[:12]})"},
    )
    return Labeller(predict, provenance)


def export(
    workdir: PathLike | None = None,
    *,
    out: PathLike,
    seed: int | None = None,
    epoch: int | None = None,
    **settings: Any,
) -> Path:
    """Writes a run directory's model as one file.

    Args:
      workdir: The run directory; by default runs/sprl.
      out: The file to write.
      seed: As for `load`.
      epoch: As for `load`.
      **settings: As for `load`.

    Returns:
      The file's path.
    """
    path = validate_output_path(out, inputs=[labeller_file.BUNDLED_FILE.parent])
    model = read_model(WORKDIR if workdir is None else workdir, None, seed, epoch, settings)
    labeller_file.write_labeller(model, path)
    return path


def read_model(
    workdir: PathLike | None,
    labeller: PathLike | None,
    seed: int | None,
    epoch: int | None,
    settings: Mapping[str, Any],
) -> StoredLabeller:
    """Reads the weights and assets that the arguments of `load` select.

    Args:
      workdir: A run directory, or None for a file.
      labeller: The file or, with `workdir`, the labeller from which the run was continued.
      seed: The run's seed.
      epoch: The checkpoint's epoch.
      settings: Other settings that select the run.

    Returns:
      The stored labeller.
    """
    selection = validate_selection(Config, settings)
    if workdir is None:
        reject_selection(selection, seed, epoch)
        return labeller_file.read_labeller(labeller or BUNDLED)
    if labeller:
        selection["labeller"] = str(labeller)
    directory = RunFolder.open(workdir, KIND)
    run = directory.select(selection, seed, baseline_model="roles")
    run_settings = directory.get_settings(run.condition)
    model = run_settings["model"]
    if model == "roles":
        raise InputError("the role model gives no relations; train --model=adapter or structured")
    state, assets = directory.load_state(run, epoch), directory.read_assets(run.condition, dict)
    if model == "adapter" and not as_path(assets["encoder"]).is_dir():
        # In a project that was moved, the relative path of --encoder may still be valid.
        raw_encoder = run_settings["encoder"]
        if raw_encoder and as_path(raw_encoder).is_dir():
            assets["encoder"] = _make_absolute(raw_encoder)
    return StoredLabeller(model, assets, state["model"] if model == "structured" else state)


def _make_absolute(path: PathLike) -> str:
    return str(as_path(path).absolute())


def _compute_fingerprint(labeller: StoredLabeller) -> str:
    """Hashes a prefix of each array, which is fast, and which any training changes."""
    arrays = jax.tree.leaves(labeller.weights)
    prefixes = (np.ravel(array)[:FINGERPRINT_LENGTH].tobytes() for array in arrays)
    return compute_checksum(b"".join(prefixes))


def _make_predictor(labeller: StoredLabeller, spec: _LoaderSpec) -> Predict:
    """Builds the prediction function. Imports are deferred, as each model has its own slow ones."""
    if spec.threshold is not None and labeller.model not in THRESHOLDS:
        raise InputError("--threshold needs --model=adapter or encoder")
    if spec.scheme and "schemes" not in labeller.weights.get("params", ()):
        raise InputError("--scheme needs a labeller that was trained with --learn_schemes")
    configure_jax()
    if labeller.model == "structured":
        from situated_jax.sprl.models.paper import structured

        assets = labeller.convert_assets(structured.Assets)
        return structured.make_text_predictor(assets, labeller.weights)
    if labeller.model not in THRESHOLDS:
        raise InputError(f"a labeller of the model {labeller.model!r} needs a newer situated_jax")
    threshold = THRESHOLDS[labeller.model] if spec.threshold is None else spec.threshold
    if labeller.model == "encoder":
        from situated_jax.sprl.models.encoder.inference import Assets, Predictor

        return Predictor(labeller.convert_assets(Assets), labeller.weights, threshold)
    from situated_jax.sprl.models.adapter import loading

    return loading.load_predictor(labeller, threshold, spec.encoder, spec.scheme)
