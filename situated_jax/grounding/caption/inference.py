"""Running a trained caption listener on the images of a split."""

import dataclasses
import functools
import itertools
import logging
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from situated_jax.coco import annotations, origin
from situated_jax.coco.annotations import Image, Instances
from situated_jax.coco.schema import ImageId
from situated_jax.coco.source import iter_annotation_files
from situated_jax.coco.words import tokenise
from situated_jax.errors import ErrorCollector, InputError
from situated_jax.grounding import page
from situated_jax.grounding.caption.data import Lexicon
from situated_jax.grounding.caption.model import Architecture, predict_in_batches
from situated_jax.grounding.caption.scenes import Scene, build_scene
from situated_jax.grounding.config import BASELINE, KIND, REFERENT, WORKDIR, Config
from situated_jax.grounding.mentions import MentionFinder
from situated_jax.io.paths import NO_FILE, PathLike, as_path
from situated_jax.io.records import Record, Records, Sources, merge_record_fields
from situated_jax.io.sources import is_dataframe
from situated_jax.nn.params import Params
from situated_jax.reporting.provenance import collect_provenance
from situated_jax.runs import RunFolder
from situated_jax.settings import validate_selection

log = logging.getLogger(__name__)

CHUNK_SIZE = 4096  # trials encoded at a time
MAX_WORD_COUNT = 256


@dataclasses.dataclass(frozen=True)
class Assets:
    """What a listener needs besides its parameters. The field names are keys of assets.json."""

    shape: Architecture
    lexicon: Lexicon
    coco: str | None = None  # the absolute path of the training annotations, if known


class _Trial(NamedTuple):
    image_id: ImageId
    image: Image
    scene: Scene
    words: list[str]


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Listener:
    """A trained caption listener with the images of one split, as `load` returns it."""

    assets: Assets
    params: Params
    coco: PathLike | None
    split: str
    description: str  # of the run, for a page's footer

    def listen(self, image_id: ImageId, sentence: str) -> dict[str, Any]:
        """Predicts, after each word, which category will be named next.

        Args:
          image_id: An image of the split.
          sentence: A caption, or its start.

        Returns:
          A dict whose list "words" has each "word", with each category's probability in "next".
        """
        (result,) = self._predict([self._parse_trial(image_id, sentence)])
        return result

    def listen_to_file(self, path: Sources, *, text: str | None = None) -> Iterator[dict[str, Any]]:
        """Runs `listen` on records that have an `image_id` and a `sentence`.

        Args:
          path: A DataFrame, or files and directories of tables and JSON Lines.
          text: The sentence's field, if it has another name.

        Returns:
          Each record's fields with its result. All records are validated first.
        """
        records = list(_open_records(path, text))
        results = self._predict(self._parse_records(records))
        return merge_record_fields(zip(records, results, strict=True))

    def show(self, image_id: ImageId, sentence: str, images: PathLike | None = None) -> page.Page:
        """Shows the result of `listen` on the image's boxes.

        Args:
          image_id: An image of the split.
          sentence: A caption, or its start.
          images: The directory of the image files. By default it is sought near the annotations.

        Returns:
          A page, for a notebook cell or to `save`.
        """
        return self._build_page([self._parse_trial(image_id, sentence)], images)

    def show_file(
        self, path: Sources, images: PathLike | None = None, *, text: str | None = None
    ) -> page.Page:
        """Runs `show` on the records of `listen_to_file`.

        Args:
          path: A DataFrame, or files and directories of tables and JSON Lines.
          images: The directory of the image files.
          text: The sentence's field, if it has another name.

        Returns:
          One page with all the records.
        """
        records = _open_records(path, text)
        trials = self._parse_records(records)
        tables = [file for file in records.files if not is_dataframe(file)]
        return self._build_page(trials, images, tables)

    @functools.cached_property
    def _instances(self) -> Instances:
        return annotations.read_instances(self.coco, self.split)

    def _parse_records(self, records: Iterable[Record]) -> list[_Trial]:
        _ = self._instances  # read now, so that an error in them is not reported for every record
        trials, errors = [], ErrorCollector()
        for record in records:
            with errors.catch(record.location):
                trials.append(self._parse_trial(record.fields["image_id"], record.text))
        errors.raise_if_any()
        if not trials:
            raise InputError("--trials: holds no trials")
        return trials

    def _parse_trial(self, raw_image_id: ImageId, sentence: str) -> _Trial:
        images, categories = self._instances.images, self._instances.categories
        image_id = annotations.parse_image_id(raw_image_id)
        if image_id not in images:
            first_ids = ", ".join(map(str, itertools.islice(images, 3)))
            raise InputError(
                f"{self.split} has no image {str(raw_image_id)[:50]!r}; check --split, "
                f"whose first images are {first_ids}"
            )
        words = tokenise(sentence)
        if len(words) > MAX_WORD_COUNT:
            raise InputError(f"sentence: more than the limit of {MAX_WORD_COUNT} words")
        return _Trial(image_id, images[image_id], build_scene(images[image_id], categories), words)

    def _predict(self, trials: Sequence[_Trial]) -> Iterator[dict[str, Any]]:
        self._warn_about_unknowns(trials)
        mentions = MentionFinder(set(self._instances.categories.values()))
        for chunk in itertools.batched(trials, CHUNK_SIZE, strict=False):
            inputs = self.assets.lexicon.encode(
                [(trial.scene, trial.words) for trial in chunk],
                mentions,
                word_count=_get_padded_size(len(trial.words) for trial in chunk),
                slot_count=_get_padded_size(len(trial.scene.categories) for trial in chunk),
            )
            log_probs = predict_in_batches(self.assets.shape, self.params, inputs)
            yield from map(_format_result, chunk, log_probs, strict=True)

    def _warn_about_unknowns(self, trials: Sequence[_Trial]) -> None:
        lexicon = self.assets.lexicon
        words = (word for trial in trials for word in trial.words)
        word_count = sum(word not in lexicon.words.token_ids for word in words)
        categories = {name for trial in trials for name in trial.scene.categories}
        category_count = len(categories.difference(lexicon.categories.words))
        if word_count or category_count:
            log.warning("%d unknown word(s); %d unknown categories.", word_count, category_count)
        if empty_count := sum(not trial.scene.categories for trial in trials):
            log.warning("%d trial(s) have an image without boxes, so no prediction.", empty_count)

    def _build_page(
        self, trials: Sequence[_Trial], images: PathLike | None, tables: Sequence[PathLike] = ()
    ) -> page.Page:
        page.validate_section_count(len(trials))
        root = as_path(self.coco or ".")
        default_directories = root / self.split, root / "images" / self.split, root / "images"
        sections = []
        for trial, result in zip(trials, self._predict(trials), strict=True):
            image, scene = trial.image, trial.scene
            slot_boxes = [(slot, box) for slot, boxes in enumerate(scene.boxes) for box in boxes]
            section = page.Section(
                heading=f"Image {trial.image_id}" + ("" if image.boxes else ": no boxes"),
                words=trial.words,
                labels=scene.categories,
                probabilities=[list(step["next"].values()) for step in result["words"]],
                boxes=[(slot, box[1:]) for slot, box in slot_boxes],
                image_size=(image.width, image.height),
                image_path=page.find_image_file(image.file_name, images, default_directories),
            )
            sections.append(section)
        settings = {"coco": self.coco, "split": self.split, "images": images}
        provenance = collect_provenance(settings, {"listener": self.description})
        inputs = [*tables, *iter_annotation_files(self.coco)]
        return page.Page("The category that will be named next", sections, provenance, inputs)


def _open_records(path: Sources, text: str | None) -> Records:
    text_fields = "sentence", "caption", "text"
    return Records(
        path,
        text=text,
        default_text_fields=text_fields,
        required=["image_id"],
        output_fields=["words"],
    )


def _format_result(trial: _Trial, log_probs: np.ndarray) -> dict[str, Any]:
    categories = trial.scene.categories
    unpadded = log_probs[: len(trial.words), : len(categories)]
    probabilities = np.exp(unpadded.astype(float)).round(6).tolist()
    return {
        "words": [
            {"word": word, "next": dict(zip(categories, row, strict=True))}
            for word, row in zip(trial.words, probabilities, strict=True)
        ]
    }


def _get_padded_size(sizes: Iterable[int]) -> int:
    """Rounds the largest size up to a power of two from 16, so that few shapes are compiled."""
    return max(16, 1 << (max(sizes) - 1).bit_length())


def load(
    workdir: PathLike = WORKDIR,
    *,
    coco: PathLike | None = None,
    split: str | None = None,
    seed: int | None = None,
    epoch: int | None = None,
    **settings: Any,
) -> Listener:
    """Loads a trained caption listener.

    Args:
      workdir: The run directory.
      coco: The annotations of the images. The default is those of training.
      split: The split of the images. The default is the test split of training.
      seed: The seed to load. The default is the first.
      epoch: An epoch that `keep_every` kept. The default is the finished model.
      **settings: Settings such as `model` that select one of several conditions. `scene_only` is
        selected only if no other model matches.

    Returns:
      The listener.
    """
    directory = RunFolder.open(workdir, KIND)
    run = directory.select(validate_selection(Config, settings), seed, baseline_model=BASELINE)
    condition = directory.manifest.conditions[run.condition]
    if condition.model == REFERENT:
        raise InputError(
            f"{directory.path}: holds a referent listener; write it to a file with `situated "
            "grounding export`, and pass that to `situated layout find` as --listener"
        )
    trained = condition.settings
    assets = directory.read_assets(run.condition, Assets)
    if coco is None or coco == "":
        checksum = condition.checksums["coco"]
        coco = origin.find_annotations(assets.coco, trained, checksum, directory.path)
    if not split:
        has_test_split = trained["test_split"] != NO_FILE
        split = str(trained["test_split"] if has_test_split else trained["train_split"])
    description = f"{directory.path} ({run.condition}, seed {run.seed})"
    return Listener(assets, directory.load_state(run, epoch), coco, split, description)
