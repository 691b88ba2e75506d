"""Finding the box that a phrase refers to, with the referent listener."""

import functools
import itertools
from collections.abc import Iterable, Sequence
from typing import Any

from situated_jax.coco.detections import Scene
from situated_jax.coco.words import tokenise
from situated_jax.errors import InputError
from situated_jax.grounding.mentions import MentionFinder
from situated_jax.grounding.referent import data, inference
from situated_jax.grounding.referent.inference import Prediction, ReferentListener
from situated_jax.io.paths import PathLike, as_path

DECIMALS = 4
MIN_PRESENCE = 0.1  # below this probability, the image has no object of the requested category


def find_referents(
    listener: ReferentListener,
    phrases: Sequence[str],
    scenes: Sequence[Scene],
    *,
    by_word: bool = False,
) -> list[dict[str, Any]]:
    """Finds each phrase's referent among its scene's boxes.

    Args:
      listener: The referent listener.
      phrases: The referring expressions.
      scenes: The image of each phrase.
      by_word: Whether to add `words`: the probability of each box after each word.

    Returns:
      For each phrase, `box`, `probability`, `fit`, `category`, `candidates` and `unchecked`. `fit`
      is None if any word is unchecked. Without a referent, `box` is None and there is a `reason`.
    """
    results: dict[int, dict[str, Any]] = {}
    queries = {}
    for index, (phrase, scene) in enumerate(zip(phrases, scenes, strict=True)):
        query = data.Scene(scene.names, scene.normalized_boxes), tokenise(phrase)
        if reason := _get_rejection_reason(*query):
            results[index] = format_null(reason, by_word=by_word)
        else:
            queries[index] = query
    checked_words = frozenset(listener.assets.checked_words)
    predictions = listener.predict_tokenized(list(queries.values()))
    for index, prediction in zip(queries, predictions, strict=True):
        if reason := _get_absence_reason(prediction, scenes[index], checked_words):
            results[index] = format_null(reason) | {"unchecked": prediction.unchecked}
        else:
            results[index] = _format_prediction(prediction, scenes[index])
        if by_word:
            rows = prediction.probabilities.round(DECIMALS).tolist()
            results[index]["words"] = [
                {"word": word, "probabilities": row}
                for word, row in zip(prediction.words, rows, strict=True)
            ]
    return [results[index] for index in range(len(phrases))]


def _get_rejection_reason(scene: data.Scene, words: Sequence[str]) -> str | None:
    try:
        inference.validate_query(scene, words)
    except InputError as error:
        return str(error)
    if not words:
        return "the phrase has no words"
    return None if scene.names else "the image has no boxes"


def _get_absence_reason(
    prediction: Prediction, scene: Scene, checked_words: frozenset[str]
) -> str | None:
    """The listener alone may take a cat for an absent dog, so the head's name is checked too."""
    if prediction.unchecked:
        words = itertools.dropwhile(checked_words.__contains__, prediction.words)
        head = list(itertools.takewhile(lambda word: word not in checked_words, words))
        mentions = _build_mention_finder(scene.categories)
        is_name = head and len(mentions.find_name_indices(head, [*scene.categories])) == len(head)
        if is_name and set(head) <= set(prediction.unchecked):
            return f"the image has no box of {' '.join(head)!r}"
    if prediction.presence < MIN_PRESENCE:
        return "the image has no box of the requested category"
    return None


_build_mention_finder = functools.lru_cache(maxsize=8)(MentionFinder)


def format_null(reason: str, *, by_word: bool = False) -> dict[str, Any]:
    """Returns the result of a phrase without a referent, with `reason` and, if `by_word`, words."""
    fields = dict.fromkeys(("box", "probability", "fit", "category", "candidates"))
    return fields | {"unchecked": [], "reason": reason} | ({"words": []} if by_word else {})


def _format_prediction(prediction: Prediction, scene: Scene) -> dict[str, Any]:
    probabilities = prediction.probabilities[-1]
    index = probabilities.argmax()
    return {
        "box": scene.boxes[index].tolist(),
        "probability": round(float(probabilities[index]), DECIMALS),
        "fit": None if prediction.unchecked else round(prediction.fit, DECIMALS),
        "category": scene.names[index],
        "candidates": scene.names.count(scene.names[index]),
        "unchecked": prediction.unchecked,
    }


def build_page(
    listener: ReferentListener,
    phrases: Sequence[str],
    scenes: Sequence[Scene],
    images: PathLike | None = None,
    inputs: Iterable[PathLike | None] = (),
) -> Any:
    """Builds a page that shows the attention over each scene's boxes, word by word.

    Args:
      listener: The referent listener.
      phrases: The referring expressions.
      scenes: The image of each phrase.
      images: The directory of the image files. By default they are sought beside `inputs`.
      inputs: The files that the phrases and scenes were read from.

    Returns:
      A `grounding.Page`.
    """
    from situated_jax.grounding import page  # here, so that `find` starts without Jinja
    from situated_jax.reporting.provenance import collect_provenance

    page.validate_section_count(len(phrases))
    paths = [as_path(path) for path in inputs if path]
    roots = dict.fromkeys(path if path.is_dir() else path.parent for path in paths)
    default_directories = [directory for root in roots for directory in (root, root / "images")]
    sections = []
    results = find_referents(listener, phrases, scenes, by_word=True)
    for result, scene in zip(results, scenes, strict=True):
        section = page.Section(
            heading=f"Image {scene.file_name or scene.image_id}: {_summarize_result(result)}",
            words=[step["word"] for step in result["words"]],
            labels=_number_repeated_names(scene.names),
            probabilities=[step["probabilities"] for step in result["words"]],
            boxes=list(enumerate(scene.boxes.tolist())),
            image_size=scene.size,
            image_path=page.find_image_file(scene.file_name, images, default_directories),
        )
        sections.append(section)
    provenance = collect_provenance({"images": images}, {"listener": listener.description})
    return page.Page("The box that each phrase refers to", sections, provenance, paths)


def _summarize_result(result: dict[str, Any]) -> str:
    summary = (
        result.get("reason") or f"{result['category']}, probability {result['probability']:.2f}"
    )
    if result["fit"] is not None:
        summary += f", fit {result['fit']:.2f}"
    return summary + (
        f"; unchecked: {', '.join(result['unchecked'])}" if result["unchecked"] else ""
    )


def _number_repeated_names(names: Sequence[str]) -> list[str]:
    return [
        f"{name} {names[: index + 1].count(name)}" if names.count(name) > 1 else name
        for index, name in enumerate(names)
    ]
