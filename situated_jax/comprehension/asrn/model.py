"""The recurrent network of eqs. 1 to 3. Vectors multiply matrices from the left.

The field names of `Weights` and `Activations` are checkpoint keys.
"""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray

from situated_jax.comprehension.asrn.gates import Gate
from situated_jax.comprehension.world.grammar import NO_WORD

type Matrix = Any  # an array or, inside `train_stream`, a `LowRankMatrix`


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Architecture:
    """A network's structure, as a pytree whose only leaf is `gamma`.

    Attributes:
      gate: One of `GATES`, or a custom gate.
      gamma: The γ that is passed to the gate.
      reset: Whether the hidden state is cleared before each sentence.
    """

    gate: Gate = dataclasses.field(metadata={"static": True})
    gamma: Any = 0.3
    reset: bool = dataclasses.field(default=False, metadata={"static": True})


class Weights(NamedTuple):
    """The paper's matrices, transposed, and the parameters of a custom gate."""

    word: Float[Array, "vocabulary hidden"]  # W_inL
    scene: Float[Matrix, "scene hidden"]  # W_inS
    context: Float[Matrix, "hidden hidden"]  # W_hid
    output: Float[Matrix, "hidden scene"]  # W_out
    backward: Float[Matrix, "hidden scene"] | None = None  # W_bck, in A-SRN_bck
    gate: dict[str, Any] | None = None


class StepInput(NamedTuple):
    """The input at one word. `is_first` is true at the start of a sentence."""

    word: Int[Array, ""]
    is_first: Bool[Array, ""]
    scene: Float[Array, " scene"]


class Activations(NamedTuple):
    """Every layer at one word."""

    context: Float[Array, "*batch hidden"]  # the hidden layer at the previous word
    attended: Float[Array, "*batch scene"]  # the gated scene, s'_in
    hidden: Float[Array, "*batch hidden"]
    output: Float[Array, "*batch scene"]
    feedback: Float[Array, "*batch scene"]  # drives the gate at the next word


def init_weights(
    key: PRNGKeyArray,
    gate: Gate,
    vocabulary_size: int,
    scene_size: int,
    hidden_size: int = 150,
    scale: float = 0.3,
) -> Weights:
    """Samples the initial weights.

    Args:
      key: For one key, the matrices that gates have in common are identical.
      gate: Determines whether `backward` and `gate` are present.
      vocabulary_size: `len(world.words)`.
      scene_size: `codes.size`.
      hidden_size: The number of hidden units.
      scale: The matrices are uniform in ±`scale`.

    Returns:
      The weights.
    """
    # One sample is split into the matrices, because each new sample shape is slow to compile.
    sizes = np.array([vocabulary_size, scene_size, hidden_size, scene_size, scene_size])
    rows = jax.random.uniform(key, (int(sizes.sum()), hidden_size), minval=-scale, maxval=scale)
    word, scene, context, output, backward = jnp.split(rows, sizes.cumsum()[:-1])
    weights = Weights(word, scene, context, output.T)
    if gate.layer == "backward":
        weights = weights._replace(backward=backward.T)
    if gate.init_params is not None:
        params = gate.init_params(jax.random.fold_in(key, 1), scene_size)
        weights = weights._replace(gate=jax.tree.map(jnp.float32, params))
    return weights


def init_activations(weights: Weights) -> Activations:
    """Returns zeros for every layer."""
    scene, hidden = (jnp.zeros(size) for size in weights.scene.shape)
    return Activations(context=hidden, attended=scene, hidden=hidden, output=scene, feedback=scene)


def apply_gate(
    architecture: Architecture,
    gate_params: dict[str, Any] | None,
    feedback: Float[ArrayLike, " scene"],
    inputs: StepInput,
) -> Float[ArrayLike, " scene"]:
    """Gates the scene (eq. 1).

    Args:
      architecture: The gate and its γ.
      gate_params: `Weights.gate`.
      feedback: The driving layer at the previous word.
      inputs: A first word is not gated, because its feedback refers to another scene.

    Returns:
      The gated scene.
    """
    if architecture.gate.layer is None:
        return inputs.scene
    factors = architecture.gate.apply(feedback, architecture.gamma, gate_params)
    return inputs.scene * jnp.where(inputs.is_first, 1, factors)


def step(
    architecture: Architecture, weights: Weights, previous: Activations, inputs: StepInput
) -> Activations:
    """Processes one word (eqs. 2 and 3).

    Args:
      architecture: The network's structure.
      weights: Its parameters.
      previous: The activations at the previous word.
      inputs: The word and the encoded scene.

    Returns:
      The activations at this word.
    """
    context = previous.hidden
    if architecture.reset:
        context = jnp.where(inputs.is_first, 0, context)
    attended = apply_gate(architecture, weights.gate, previous.feedback, inputs)
    net_input = weights.word[inputs.word] + attended @ weights.scene + context @ weights.context
    hidden = jax.nn.sigmoid(net_input)
    output = jax.nn.sigmoid(hidden @ weights.output)
    feedback = output if weights.backward is None else jax.nn.sigmoid(hidden @ weights.backward)
    return Activations(context, jnp.asarray(attended), hidden, output, feedback)


def process_sentence(
    architecture: Architecture,
    weights: Weights,
    initial: Activations,
    words: Int[ArrayLike, " words"],
    scene: Float[ArrayLike, " scene"],
) -> tuple[Activations, Activations]:
    """Scans `step` over a sentence.

    Args:
      architecture: The network's structure.
      weights: Its parameters.
      initial: The activations before the first word.
      words: Token ids. Padding (`NO_WORD`) leaves the activations unchanged.
      scene: The encoded scene.

    Returns:
      The final activations, and the activations after each word.
    """

    def process_word(previous: Activations, index: Array) -> tuple[Activations, Activations]:
        word = jnp.asarray(words)[index]
        inputs = StepInput(word, index == 0, jnp.asarray(scene))
        updated = step(architecture, weights, previous, inputs)
        current = jax.tree.map(lambda a, b: jnp.where(word == NO_WORD, a, b), previous, updated)
        return current, current

    return lax.scan(process_word, initial, jnp.arange(jnp.size(words)))
