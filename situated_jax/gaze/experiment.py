"""The inputs that the gaze commands share: the trials, the linking rule and the listener."""

import dataclasses
import importlib
import logging
from collections.abc import Sequence
from types import ModuleType
from typing import NamedTuple

from situated_jax import grounding
from situated_jax.errors import InputError
from situated_jax.gaze.config import LANGUAGE_MODEL, ExperimentConfig
from situated_jax.gaze.linking.parameters import Linking, load_linking
from situated_jax.gaze.linking.rule import Evidence
from situated_jax.gaze.listener import cues, language, scope
from situated_jax.gaze.stimuli.trial_table import Stimuli, TrialSources, read_stimuli
from situated_jax.io.checksums import compute_checksum
from situated_jax.nn.pretrained import hub
from situated_jax.nn.pretrained.output_cache import CachedLanguageModel

log = logging.getLogger(__name__)

_REFERENT_MODULE = "situated_jax.gaze.listener.referent"


class Experiment(NamedTuple):
    """A trial table with its settings and linking parameters."""

    config: ExperimentConfig
    stimuli: Stimuli
    linking: Linking

    @classmethod
    def read(cls, trials: TrialSources, config: ExperimentConfig, with_fillers: bool) -> Experiment:
        """Reads and validates the inputs, without loading a model.

        Args:
          trials: The trial table.
          config: The settings.
          with_fillers: Whether filler trials are retained.

        Returns:
          The experiment.
        """
        stimuli = read_stimuli(trials, config)
        has_boxes = stimuli.boxes is not None
        if config.listener and not has_boxes:
            raise InputError("--listener needs a trial table with a column `boxes`, and --screen")
        if has_boxes and config.linking.lower() == "lab":
            config = dataclasses.replace(config, linking="scene")
        linking = load_linking(config.linking)
        experiment = cls(config, stimuli if with_fillers else stimuli.drop_fillers(), linking)
        cue_names = experiment._get_cue_module().CUE_NAMES
        if linking.listener.weights.keys() != set(cue_names):
            raise InputError(
                f"--linking={config.linking}: expected weights for {', '.join(cue_names)}, "
                f"as the table has {'a' if has_boxes else 'no'} column `boxes`"
            )
        if experiment.has_language_model and linking.language_model not in (
            None,
            config.language_model,
        ):
            log.warning("The linking rule was fitted with %s.", linking.language_model)
        if stimuli.language != "en":
            extra = ", and the language model" if experiment.has_language_model else ""
            log.info("With --language, the listener uses only names and their spelling%s.", extra)
        if filler_count := stimuli.design["is_filler"].sum():
            log.info("%d filler(s) are excluded from the analyses and figures.", filler_count)
        return experiment

    @property
    def has_boxes(self) -> bool:
        """Whether the scenes are real images, which selects the referent listener."""
        return self.stimuli.boxes is not None

    @property
    def naming_cue_names(self) -> tuple[str, ...]:
        """The cues of the baseline listener that knows only what was named."""
        return self._get_cue_module().NAMING_CUE_NAMES

    @property
    def has_language_model(self) -> bool:
        """Whether a language model applies. The default one is trained on English only."""
        is_supported = self.stimuli.language == "en" or self.config.language_model != LANGUAGE_MODEL
        return is_supported and not self.has_boxes

    def load_language_model(self) -> CachedLanguageModel | None:
        """Returns the language model, or None unless `has_language_model`."""
        if not self.has_language_model:
            return None
        return language.load_language_model(self.config.language_model)

    def compute_evidence(self) -> Evidence:
        """Runs the listener on all trials."""
        if self.has_boxes:
            listener = grounding.load_referent(self.config.listener)
            return self._get_cue_module().compute_evidence(self.stimuli, listener)
        return language.interpret_trials(self.stimuli, self.load_language_model()).evidence

    def describe_models(self) -> dict[str, str]:
        """Returns the models that a report's provenance records, by role."""
        checksum = compute_checksum(self.linking.to_json())
        models = {"linking rule": f"{self.config.linking} (sha256 {checksum[:12]})"}
        if self.has_boxes:
            models["referent listener"] = grounding.load_referent(self.config.listener).description
        if self.has_language_model:
            name = self.config.language_model
            revision = f" (revision {hub.PINS[name].revision[:12]})" if name in hub.PINS else ""
            models["language model"] = name + revision
        return models

    def find_scope_reasons(self, conditions: Sequence[str] | None) -> dict[str, str]:
        """Finds the items whose effect the listener cannot predict.

        Args:
          conditions: The two or four compared conditions, as the table spells them. With None, the
            conditions of each item that has exactly two.

        Returns:
          The reason for each such item.
        """
        critical = self.stimuli.drop_fillers()
        if self.has_boxes:
            listener = grounding.load_referent(self.config.listener)
            predictions = self._get_cue_module().predict_referents(critical, listener)
            return scope.find_scene_reasons(
                critical, conditions, [x.unchecked for x in predictions]
            )
        return scope.find_scope_reasons(critical, conditions, self.has_language_model)

    def _get_cue_module(self) -> ModuleType:
        """The referent listener's module is imported on demand, as its imports are slow."""
        return importlib.import_module(_REFERENT_MODULE) if self.has_boxes else cues
