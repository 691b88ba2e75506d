"""Evidence for search in a real scene: the referent listener, and a prior by size and centrality.

There is no preview: the scene appears just before the sentence, with the eyes at its center. Gaze
first spreads outwards by the prior, and the words take control as the objects become known.
"""

import itertools
import re

import numpy as np
from jaxtyping import Bool, Float

from situated_jax.coco.words import tokenise
from situated_jax.errors import InputError
from situated_jax.gaze.linking import regions
from situated_jax.gaze.linking.evidence import stack_evidence
from situated_jax.gaze.linking.rule import Evidence
from situated_jax.gaze.stimuli.trial_table import Stimuli
from situated_jax.gaze.stimuli.words import parse_object_name
from situated_jax.grounding.referent.data import Scene
from situated_jax.grounding.referent.inference import Prediction, ReferentListener, load_referent

PRIOR_CUE_NAMES = ("initial_fixation", "size", "centrality", "early_centrality")
NAMING_CUE_NAMES = (*PRIOR_CUE_NAMES, "first_named", "last_named")  # the category-only baseline
CUE_NAMES = (*NAMING_CUE_NAMES, "referent")

# These constants were chosen on the training split of RefCOCO-Gaze.
SCENE_LEAD_MS = 265  # from the scene's onset to the first word's
SEARCH_STEPS_MS = np.arange(0, 2400, 150)  # from the scene's onset
SEARCH_TIME_MS, SEARCH_SHAPE = 800, 1.5  # of the Weibull CDF by which the words take control
EARLY_DECAY_MS = 380
EXPLORATION_FLOOR = 0.03  # the prior's weight in each linguistic cue, which bounds its repulsion
UNIFORM_STD = 100  # in fractions of the screen, like `regions.INITIAL_STD`
EARLY_STD = (0.09, 0.1)

_INSTANCE_NUMBER = re.compile(r" ?\d+$")  # as in "cup 2"


def compute_evidence(stimuli: Stimuli, listener: ReferentListener | None = None) -> Evidence:
    """Runs the referent listener on all trials.

    Args:
      stimuli: Trials with `boxes` and a `screen`.
      listener: The default is the bundled listener.

    Returns:
      The cues `CUE_NAMES`. A word's evidence starts at its onset, and none depends on a later word.
    """
    trial_boxes = regions.normalize_boxes(stimuli.boxes, stimuli.screen, stimuli.is_present)
    predictions = predict_referents(stimuli, listener)
    token_counts = [np.cumsum([0, *(len(tokenise(x)) for x in t.words)]) for t in stimuli.trials]
    trials = zip(trial_boxes, predictions, token_counts, stimuli.edges, strict=True)
    steps = [_compute_trial_cues(*trial) for trial in trials]
    return stack_evidence(steps, CUE_NAMES, stimuli.is_present)


def predict_referents(stimuli: Stimuli, listener: ReferentListener | None) -> list[Prediction]:
    """Returns the output of `listener`, or of the bundled one, for each trial of `stimuli`."""
    if stimuli.language != "en":
        raise InputError(f"--language={stimuli.language}: a table with `boxes` must be in English")
    trial_boxes = regions.normalize_boxes(stimuli.boxes, stimuli.screen, stimuli.is_present)
    queries = []
    for trial, boxes in zip(stimuli.trials, trial_boxes, strict=True):
        names = [_INSTANCE_NUMBER.sub("", str(parse_object_name(label))) for label in trial.objects]
        tokens = [tokenise(word) for word in trial.words]
        queries.append((Scene(names, _crop_to_image(boxes)), [*itertools.chain(*tokens)]))
    return (listener or load_referent()).predict_tokenized(queries)


def _crop_to_image(boxes: regions.Boxes) -> regions.Boxes:
    """Rescales `boxes` to the smallest centered frame around them, as images are letterboxed."""
    corners = np.vstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])
    size = 2 * abs(corners - 0.5).max(axis=0).clip(0.1)
    return np.hstack([(boxes[:, :2] - 0.5) / size + 0.5, boxes[:, 2:] / size])


def _compute_trial_cues(
    boxes: regions.Boxes, prediction: Prediction, token_counts: np.ndarray, edges: np.ndarray
) -> tuple[Float[np.ndarray, " steps"], Float[np.ndarray, "cues steps objects"]]:
    """`token_counts` has the number of the listener's tokens after 0, 1, ... of the words."""
    word_onsets, scene_onset = edges[: len(token_counts) - 1], edges[0] - SCENE_LEAD_MS
    onsets = np.sort([scene_onset, *(scene_onset + SEARCH_STEPS_MS), *word_onsets])
    elapsed_ms = (onsets - scene_onset)[:, None]
    token_indices = token_counts[np.searchsorted(word_onsets, onsets, side="right")]

    central_stds = [regions.INITIAL_STD, EARLY_STD, regions.SEARCH_STD, (UNIFORM_STD,) * 2]
    means = np.vstack([np.full((len(central_stds), 2), 0.5), boxes[:, :2] + boxes[:, 2:] / 2])
    stds = np.vstack([central_stds, regions.OBJECT_STD * boxes[:, 2:]])
    masses = regions.compute_region_masses(boxes, means, stds)
    masses /= masses.sum(axis=1, keepdims=True)
    (initial, early, prior, area), landings = np.split(masses, [len(central_stds)])
    control = 1 - np.exp(-((elapsed_ms / SEARCH_TIME_MS) ** SEARCH_SHAPE))

    def compute_linguistic_cue(targets: Float[np.ndarray, "tokens objects"]) -> np.ndarray:
        """Returns the log ratio to the prior of where fixations aimed at `targets` land."""
        proportions = np.vstack([prior, targets @ landings])
        proportions[~proportions.any(axis=1)] = prior
        return control * np.log(proportions[token_indices] / prior + EXPLORATION_FLOOR)

    is_initial = np.arange(len(onsets))[:, None] == 0
    named_targets = (mask * prior for mask in _find_named_objects(prediction.is_named))
    cues = (
        is_initial * np.log(initial),
        ~is_initial * np.log(area),
        ~is_initial * np.log(prior / area),
        ~is_initial * np.exp(-elapsed_ms / EARLY_DECAY_MS) * np.log(early / area),
        *(compute_linguistic_cue(_normalize_rows(targets)) for targets in named_targets),
        compute_linguistic_cue(prediction.probabilities),
    )
    return onsets, np.array(cues)


def _find_named_objects(is_named: Bool[np.ndarray, "tokens objects"]) -> list[np.ndarray]:
    """Returns the objects of the first and of the latest category named up to each token."""
    indices, has_name = np.arange(len(is_named)), is_named.any(axis=1)
    first_index = min(indices[has_name], default=len(indices))
    last_indices = np.maximum.accumulate(indices * has_name)
    return [is_named[np.minimum(indices, first_index)], is_named[last_indices]]


def _normalize_rows(weights: np.ndarray) -> np.ndarray:
    return weights / weights.sum(axis=1, keepdims=True).clip(1e-12)
