"""The time course of one trial's cues, phoneme by phoneme. No step depends on a later word."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from situated_jax.gaze.listener import phonology
from situated_jax.gaze.listener.descriptions import describe_object
from situated_jax.gaze.listener.reference import MENTION_DECAY, Resolution
from situated_jax.gaze.stimuli.words import ObjectName

NAMING_CUE_NAMES = ("just_named", "named")
CUE_NAMES = (
    "expectation", "cohort", "rhyme", "meaning", *NAMING_CUE_NAMES, "named_earlier", "animacy",
    "detail",
)  # fmt: skip

MAX_PHONEME_MS = 75  # the rest of a slow word's duration is final lengthening or a pause
NEGATION_DELAY_MS = 200  # from recognizing a negated word to updating the referent
# The factors by which a cue decays with each phoneme that does not renew it.
PHONOLOGICAL_DECAY = 0.5
SEMANTIC_DECAY = 0.85
SILENCE_STEP_COUNT = 4  # steps after the sentence, over which the phonological cues decay to 0


class Sentence(NamedTuple):
    """A spoken sentence, with the listener's interpretation after each word.

    Attributes:
      words: The words, in lowercase.
      edges: Each word's onset in milliseconds, followed by the sentence's end.
      resolution: The referents and mentions.
      expectations: How strongly each object is expected to be named next, from 0 to 1.
      similarities: The semantic similarity of the word to each object that it does not name.
    """

    words: Sequence[str]
    edges: Float[np.ndarray, " edges"]
    resolution: Resolution
    expectations: Float[np.ndarray, "words objects"]
    similarities: Float[np.ndarray, "words objects"]


def compute_cue_steps(
    sentence: Sentence,
    names: Sequence[ObjectName],
    animacy: Float[np.ndarray, " objects"],
    is_english: bool = True,
) -> tuple[Float[np.ndarray, " steps"], Float[np.ndarray, "cues steps objects"]]:
    """Computes the cues of one trial as a step function of time.

    Args:
      sentence: The words and their interpretation.
      names: The objects' names.
      animacy: Each object's level in the animacy hierarchy, from 0 to 1.
      is_english: Whether words are matched by pronunciation. Otherwise they are by spelling.

    Returns:
      The onset of each step, and the cues in the order of `CUE_NAMES`. The first step is the state
      before the sentence.
    """
    phoneme_times, lexical_cues, recognition_times = _compute_lexical_cues(
        sentence, names, is_english
    )
    resolution = sentence.resolution
    delayed_times = recognition_times + NEGATION_DELAY_MS * resolution.is_negated
    reference_times = np.maximum.accumulate([sentence.edges[0], *delayed_times])
    reference_cues = np.pad([resolution.referents, resolution.mentions], ((0, 0), (1, 0), (0, 0)))

    times = np.union1d(phoneme_times, reference_times)
    lexical_cues = lexical_cues[:, np.searchsorted(phoneme_times, times, "right") - 1]
    reference_cues = reference_cues[:, np.searchsorted(reference_times, times, "right") - 1]
    (_, cohort, *_), (just_named, named) = lexical_cues, reference_cues
    named_earlier = np.clip((named - just_named) / MENTION_DECAY, 0, 1)
    has_attributes = [bool(describe_object(name, is_english).attributes) for name in names]
    # People and animals are the likely topic until the sentence names an object.
    has_topic = np.where(named.any(axis=1), 1, cohort.max(axis=1))
    detail = np.tile(has_attributes, (len(times), 1))
    cues = [*lexical_cues, *reference_cues, named_earlier, np.outer(1 - has_topic, animacy), detail]
    return times, np.array(cues, np.float32)


def _compute_lexical_cues(
    sentence: Sentence, names: Sequence[ObjectName], is_english: bool
) -> tuple[np.ndarray, Float[np.ndarray, "4 steps objects"], np.ndarray]:
    """Returns step onsets, the first four cues, and the time at which each word is recognized."""
    expectation = cohort = rhyme = meaning = restriction = np.zeros(len(names))
    times, steps, recognition_times = [sentence.edges[0]], [[expectation] * 4], []
    for index, word in enumerate(sentence.words):
        matches = np.stack(
            [
                _match_object(word, name, attribute_weight, is_english)
                for name, attribute_weight in zip(names, restriction, strict=True)
            ],
            axis=-1,
        )
        onset, end = sentence.edges[index : index + 2]
        phoneme_ms = min((end - onset) / len(matches), MAX_PHONEME_MS)
        previous_expectation = expectation
        for count, (cohort_match, rhyme_match) in enumerate(matches, start=1):
            # Similar concepts are activated throughout a word, and predictions in its second half.
            progress = count / len(matches)
            expectation = previous_expectation + max(2 * progress - 1, 0) * (
                sentence.expectations[index] - previous_expectation
            )
            meaning = np.maximum(SEMANTIC_DECAY * meaning, progress * sentence.similarities[index])
            cohort = np.maximum(PHONOLOGICAL_DECAY * cohort, cohort_match)
            rhyme = np.maximum(PHONOLOGICAL_DECAY * rhyme, rhyme_match)
            if count == len(matches):  # the referent's evidence passes to the naming cues
                # A word that was understood as a property no longer activates its namesake.
                is_namesake = restriction.any() & np.array([word in name.words for name in names])
                cohort = cohort * ((sentence.resolution.referents[index] == 0) & ~is_namesake)
            times.append(onset + count * phoneme_ms)
            steps.append([expectation, cohort, rhyme, meaning])
        recognition_times.append(times[-1])
        restriction = sentence.resolution.restrictions[index]
    for step in range(1, SILENCE_STEP_COUNT + 1):
        decay = PHONOLOGICAL_DECAY**step * (step < SILENCE_STEP_COUNT)
        times.append(sentence.edges[-1] + step * MAX_PHONEME_MS)
        steps.append([expectation, decay * cohort, decay * rhyme, meaning])
    return np.array(times), np.swapaxes(steps, 0, 1), np.array(recognition_times)


def _match_object(
    word: str, name: ObjectName, attribute_weight: float, is_english: bool
) -> Float[np.ndarray, "phonemes 2"]:
    """Matches `word` with the name, and with its attributes while a modifier of it is open."""
    matches = [phonology.match_phonemes(word, other, is_english) for other in name.words]
    if attribute_weight:
        matches += [
            attribute_weight * phonology.match_phonemes(word, other, is_english)
            for other in name.attributes
        ]
    return np.max(matches, axis=0)
