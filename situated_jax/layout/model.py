"""Two networks over a pair of boxes: a relation classifier and a mixture density network."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jax.scipy.stats import norm
from jaxtyping import Array, Bool, Float

from situated_jax.layout import geometry
from situated_jax.layout.config import BASELINE
from situated_jax.layout.geometry import BOX_FEATURE_COUNT, PAIR_FEATURE_COUNT, Box
from situated_jax.nn import modules
from situated_jax.nn.params import Params
from situated_jax.xla import LIGHTLY_OPTIMISED, with_tuned_jit

NOUN_SIZE = 32
COMPONENT_COUNT = 6
COMPONENT_OUTPUT_COUNT = 1 + 3 * 4  # a logit, and each coordinate's offset, scale and skip weight
COORDINATE_SCALES = (0.2, 0.2, 0.7, 0.7)  # typical standard deviations of the box coordinates
MIN_RELATIVE_STD = 0.1  # of a component, as a fraction of `COORDINATE_SCALES`
# The keys of the two networks in checkpoints and model files. The modules' attributes are too.
CLASSIFIER_KEY, DENSITY_KEY = "judge", "placer"


class Architecture(NamedTuple):
    """The sizes of both networks. The field names are stored."""

    model: str
    relations: int
    hidden: int


class TripletVectors(NamedTuple):
    """A one-hot relation, and the embeddings of its two nouns."""

    relation: Float[Any, "*batch relations"]
    trajector: Float[Any, "*batch noun"]
    landmark: Float[Any, "*batch noun"]


class Mixture(NamedTuple):
    """Gaussians with diagonal covariance, over `geometry.compute_coordinates`."""

    log_weights: Float[Any, "*batch components"]
    means: Float[Any, "*batch components 4"]
    stds: Float[Any, "*batch components 4"]

    def compute_log_density(self, box: Box) -> Float[Array, ""]:
        """Returns the log density of `box` under one mixture."""
        by_axis = norm.logpdf(geometry.compute_coordinates(box), self.means, self.stds)
        return jax.nn.logsumexp(self.log_weights + by_axis.sum(axis=1))


class RelationClassifier(nnx.Module):
    """Computes the logit that a relation holds between two boxes.

    Each relation has a bias in the first hidden layer, and its own output weights.
    """

    def __init__(self, architecture: Architecture, rngs: nnx.Rngs) -> None:
        linear = functools.partial(nnx.Linear, rngs=rngs)
        small_init = nnx.initializers.variance_scaling(0.1, "fan_in", "normal")
        relation_count, hidden_size = architecture.relations, architecture.hidden
        self.uses_boxes = architecture.model != BASELINE
        self.measures = linear(PAIR_FEATURE_COUNT, hidden_size)
        self.nouns = linear(2 * NOUN_SIZE, hidden_size, use_bias=False, kernel_init=small_init)
        self.relation = linear(relation_count, hidden_size, use_bias=False)
        self.hidden = linear(hidden_size, hidden_size)
        self.output = linear(relation_count, hidden_size + 1, kernel_init=small_init)

    def __call__(
        self, vectors: TripletVectors, features: Float[Array, " features"]
    ) -> Float[Array, ""]:
        noun_input = self.nouns(jnp.concatenate([vectors.trajector, vectors.landmark]))
        box_input = self.measures(features * self.uses_boxes)
        hidden = jax.nn.relu(box_input + noun_input + self.relation(vectors.relation))
        hidden = jax.nn.relu(self.hidden(hidden))
        return jnp.append(hidden, 1) @ self.output(vectors.relation)


class BoxDensityNetwork(nnx.Module):
    """Predicts the distribution of one of a relation's boxes, optionally given the other."""

    def __init__(self, architecture: Architecture, rngs: nnx.Rngs) -> None:
        linear = functools.partial(nnx.Linear, rngs=rngs)
        hidden_size = architecture.hidden
        self.uses_context = architecture.model != BASELINE
        self.own_noun = linear(NOUN_SIZE, hidden_size)
        self.context = linear(NOUN_SIZE + BOX_FEATURE_COUNT + 1, hidden_size, use_bias=False)
        self.relation = linear(2 * architecture.relations, 2 * hidden_size, use_bias=False)
        self.hidden = linear(hidden_size, hidden_size)
        self.output = linear(
            hidden_size,
            COMPONENT_COUNT * COMPONENT_OUTPUT_COUNT,
            kernel_init=nnx.initializers.normal(0.02),
        )

    def __call__(
        self,
        vectors: TripletVectors,
        is_trajector: Bool[Array, ""],
        other_box: Box,
        is_conditioned: Bool[Array, ""],
    ) -> Mixture:
        """Predicts the trajector's or landmark's box. `other_box` is used if `is_conditioned`."""
        noun = jnp.where(is_trajector, vectors.trajector, vectors.landmark)
        other_noun = jnp.where(is_trajector, vectors.landmark, vectors.trajector)
        other_features = is_conditioned * jnp.append(geometry.compute_box_features(other_box), 1)
        context = jnp.concatenate([other_noun, other_features]) * self.uses_context
        role = jnp.outer(jnp.array([is_trajector, ~is_trajector]), vectors.relation).ravel()
        shift, scale = self.relation(role * self.uses_context).reshape(2, -1)
        hidden = jax.nn.relu(self.own_noun(noun) + self.context(context) + shift)
        hidden = jax.nn.relu(self.hidden(hidden * (1 + scale)))

        outputs = self.output(hidden).reshape(COMPONENT_COUNT, -1)
        offsets, raw_stds, skip_weights = jnp.split(outputs[:, 1:], 3, axis=1)
        # A gated skip connection from the other box, so that the hidden layers need not copy it.
        origin = geometry.compute_coordinates(geometry.DEFAULT_BOX)
        skip = skip_weights * (geometry.compute_coordinates(other_box) - origin)
        scales = jnp.array(COORDINATE_SCALES)
        return Mixture(
            jax.nn.log_softmax(outputs[:, 0]),
            origin + scales * offsets + skip * is_conditioned * self.uses_context,
            scales * (MIN_RELATIVE_STD + jax.nn.softplus(raw_stds)),
        )


def init_params(architecture: Architecture, key: Array) -> Params:
    """Initializes both networks.

    Args:
      architecture: Their sizes.
      key: A PRNG key.

    Returns:
      Their parameters, under `CLASSIFIER_KEY` and `DENSITY_KEY`.
    """
    classifier_key, density_key = jax.random.split(key)
    return {
        CLASSIFIER_KEY: modules.init_params(RelationClassifier, architecture, classifier_key),
        DENSITY_KEY: modules.init_params(BoxDensityNetwork, architecture, density_key),
    }


@with_tuned_jit(LIGHTLY_OPTIMISED, static_argnames="architecture")
def classify_pairs(
    architecture: Architecture,
    params: Params,
    vectors: TripletVectors,
    mirrored_relations: Float[Array, "pairs relations"],
    boxes: Float[Array, "pairs 2 4"],
) -> Float[Array, " pairs"]:
    """Classifies pairs of boxes. Averaging with the mirror image makes the result equivariant.

    Args:
      architecture: The networks' sizes.
      params: Their parameters.
      vectors: The relation and nouns of each pair.
      mirrored_relations: The one-hot relation of each pair's mirror image.
      boxes: The trajector's and the landmark's boxes.

    Returns:
      The probability that each pair's relation holds.
    """
    classifier = modules.bind(RelationClassifier, architecture, params[CLASSIFIER_KEY])

    @jax.vmap
    def compute_logits(vectors: TripletVectors, pair: Array) -> Array:
        return classifier(vectors, geometry.compute_pair_features(*pair))

    mirrored_vectors = vectors._replace(relation=mirrored_relations)
    mirrored_logits = compute_logits(mirrored_vectors, geometry.mirror_boxes(boxes))
    return jax.nn.sigmoid((compute_logits(vectors, boxes) + mirrored_logits) / 2)


@with_tuned_jit(LIGHTLY_OPTIMISED, static_argnames="architecture")
def predict_mixtures(
    architecture: Architecture,
    params: Params,
    vectors: TripletVectors,
    is_trajector: Bool[Array, ""],
    other_boxes: Float[Array, "boxes 4"],
    is_conditioned: Bool[Array, ""],
) -> Mixture:
    """Applies the `BoxDensityNetwork` to one triplet and many positions of the other box.

    Args:
      architecture: The networks' sizes.
      params: Their parameters.
      vectors: The relation and its nouns.
      is_trajector: Whether to predict the trajector's box, rather than the landmark's.
      other_boxes: The positions of the other box.
      is_conditioned: Whether to use `other_boxes`.

    Returns:
      A mixture for each of `other_boxes`.
    """
    network = modules.bind(BoxDensityNetwork, architecture, params[DENSITY_KEY])
    return jax.vmap(lambda box: network(vectors, is_trajector, box, is_conditioned))(other_boxes)


@with_tuned_jit(LIGHTLY_OPTIMISED, static_argnames="architecture")
def compute_log_densities(
    architecture: Architecture,
    params: Params,
    vectors: TripletVectors,
    boxes: Float[Array, "pairs 2 4"],
) -> Float[Array, " pairs"]:
    """Scores pairs of boxes under the density network.

    Args:
      architecture: The networks' sizes.
      params: Their parameters.
      vectors: The relation and nouns of each pair.
      boxes: The trajector's and the landmark's boxes.

    Returns:
      log p(landmark) + log p(trajector | landmark) for each pair.
    """
    network = modules.bind(BoxDensityNetwork, architecture, params[DENSITY_KEY])
    true, false = jnp.array(True), jnp.array(False)

    def score_pair(vectors: TripletVectors, trajector: Box, landmark: Box) -> Array:
        marginal = network(vectors, false, trajector, false).compute_log_density(landmark)
        return marginal + network(vectors, true, landmark, true).compute_log_density(trajector)

    return jax.vmap(score_pair)(vectors, boxes[:, 0], boxes[:, 1])
