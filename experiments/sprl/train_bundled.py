"""python experiments/sprl/train_bundled.py fast OUT | continued OUT BASE_LABELLER

Trains a labeller by a bundled one's recipe, and writes it to OUT. No test set is read. The bundled
files came from interactive runs with these step counts and rates, and a slightly different mixture.

fast       New rank-32 adapters on all-MiniLM-L6-v2.
continued  The default labeller: the top four layers and the heads of BASE_LABELLER, which is the
           labeller of release 0.4.0, are trained further.

The default labeller has two stages, between which the weights are interpolated with those of
BASE_LABELLER, to limit forgetting. With a GPU, prefer `sprl train --model=adapter`.
"""

import copy
import functools
import itertools
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import corpora
import jax
import numpy as np
import optax

from situated_jax import sprl
from situated_jax.nn.dropout import Dropout
from situated_jax.nn.params import Params
from situated_jax.sprl import Annotation, labeller_file
from situated_jax.sprl.corpora import splits
from situated_jax.sprl.models.adapter import fine_tuning, generation, model, train
from situated_jax.sprl.models.adapter.data import Batch, EpochSampler
from situated_jax.sprl.models.fine_tuning import make_schedule
from situated_jax.sprl.preprocessing.windows import WindowSplitter


class Recipe(NamedTuple):
    step_count: int
    learning_rate: float
    averaging_rate: (
        float  # of the weights' moving average; with 1, the learning rate decays instead
    )
    dropout: float
    frozen_layer_count: int
    generated_count: int  # per epoch
    focused_count: int  # further generated sentences per epoch, of verbs and imperatives
    senses_rate: float  # the fraction of the SNACS lines in an epoch


RECIPES = {
    "fast": [Recipe(400, 1.5e-3, 0.01, 0.0, 0, 1800, 0, 0.4)],
    "continued": [
        Recipe(300, 7e-4, 0.04, 0.1, 4, 2200, 1500, 0.6),
        Recipe(50, 3e-4, 1.0, 0.1, 4, 1200, 2200, 0.25),
    ],
}
INTERPOLATION_WEIGHT = 0.65  # of the first stage's weights
FACTUAL_RATE = 0.3
FOCUSED_RULES = ("{by_verb}.", "{by_verb}.", "{opening} {by_verb} {ending}", "{instruction}.")
WARMUP_STEPS = 30


def split_for_continuation(lines: list[Annotation]) -> tuple[list[Annotation], list[Annotation]]:
    """Holds out the lines on which release 0.4.0 was calibrated, as it trained on all others."""
    count = len(sprl.read_annotations(corpora.list_training_files()))
    train_lines, validation = splits.split_calibration(lines[count:])
    for index, line in enumerate(lines[:count]):
        (validation if index // 5 % 10 == 9 else train_lines).append(line)
    return train_lines, splits.remove_training_lines(validation, train_lines)


def iter_batches(
    splitter: WindowSplitter, lines: Sequence[Annotation], recipe: Recipe
) -> Iterator[Batch]:
    """Yields batches without end.

    Args:
      splitter: The encoder's splitter.
      lines: The training lines.
      recipe: Gives the mixture of corpora.
    """
    rng = np.random.default_rng(0)
    rates = [
        FACTUAL_RATE if line.document == "factual" else recipe.senses_rate if line.senses else 1
        for line in lines
    ]
    while True:
        sampled = list(itertools.compress(lines, rng.random(len(lines)) < rates))
        for template in rng.choice(FOCUSED_RULES, recipe.focused_count):
            sampled += generation.generate(1, rng, template)
        batches = EpochSampler(splitter, sampled, recipe.generated_count, 0.3).sample(rng)
        for step in range(len(batches.types)):
            yield jax.tree.map(lambda array, step=step: array[step], batches)


def train_params(base: train.BaseModel, lines: Sequence[Annotation], recipe: Recipe) -> Params:
    """Trains the adapters and heads.

    Args:
      base: The starting point.
      lines: The training lines.
      recipe: The hyperparameters.

    Returns:
      The averaged parameters.
    """
    architecture, key = base.encoder.architecture, jax.random.key(0)
    frozen = jax.device_put(model.freeze(architecture, base.encoder.params))
    if base.weights:
        params = jax.tree.map(np.float32, base.weights["params"])
    else:
        params = model.init(architecture, frozen, base.assets.rank, key)
    fixed = {
        name: params.pop(name) for name in architecture.layer_names[: recipe.frozen_layer_count]
    }
    schedule = optax.linear_schedule(0, recipe.learning_rate, WARMUP_STEPS)
    if recipe.averaging_rate == 1:
        schedule = make_schedule(recipe.learning_rate, recipe.step_count)
    optimizer = optax.chain(optax.clip_by_global_norm(1.0), optax.adam(schedule, b2=0.98))

    def compute_loss(frozen: Params, batch: Batch, step: int, params: Params) -> jax.Array:
        dropout = Dropout(recipe.dropout, jax.random.fold_in(key, step))
        logits = model.apply(architecture, frozen, fixed | params, batch.text, dropout)
        return fine_tuning.compute_loss(logits, batch)

    @jax.jit
    def train_step(frozen: Params, batch: Batch, step: int, state: tuple) -> tuple:
        params, opt_state, average = state
        gradients = jax.grad(functools.partial(compute_loss, frozen, batch, step))(params)
        updates, opt_state = optimizer.update(gradients, opt_state)
        params = optax.apply_updates(params, updates)
        return params, opt_state, optax.incremental_update(params, average, recipe.averaging_rate)

    state = params, optimizer.init(params), params
    batches = iter_batches(WindowSplitter(base.encoder.tokenizer), lines, recipe)
    for step, batch in enumerate(itertools.islice(batches, recipe.step_count)):
        state = train_step(frozen, batch, step, state)
    return fixed | state[-1]


def main(name: str, out: str, base_labeller: str | None = None) -> None:
    if (name == "continued") != bool(base_labeller):
        raise SystemExit(__doc__)
    split = split_for_continuation if base_labeller else splits.split_calibration
    lines, validation = split(corpora.read_training_lines())
    base = train.load_base_model(base_labeller, "all-MiniLM-L6-v2", layers=6, rank=32)
    first_stage, *later_stages = RECIPES[name]
    params = train_params(base, lines, first_stage)
    for recipe in later_stages:
        start = optax.incremental_update(params, base.weights["params"], INTERPOLATION_WEIGHT)
        params = train_params(base._replace(weights={"params": start}), lines, recipe)
    weights = train.calibrate_weights(base, params, validation)
    assets = copy.replace(base.assets, knows_types=True)
    labeller_file.write_labeller(
        labeller_file.StoredLabeller("adapter", assets, weights), Path(out)
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
