"""Fixed features of one scene's boxes and box pairs, each scaled to about unit size.

A box is (left, top, right, bottom) in fractions of the image, with y growing downwards. Boxes of
one category share a group id, and group 0 is padding.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

BOX_FEATURE_COUNT = 102
PAIR_FEATURE_COUNT = 28
MIN_SIDE = 1e-3
SALIENT_AREA_RATIO = 0.3  # speakers ignore boxes below this fraction of the referent's area
MAX_RANK = 6
MAX_SALIENT_RANK = 3
MARGIN_GAIN = 8


def compute_box_features(
    boxes: Float[Array, "boxes 4"], group_ids: Int[Array, " boxes"]
) -> Float[Array, "boxes features"]:
    """Computes each box's position and size, absolute and relative to its competitors.

    Args:
      boxes: The corners of each box.
      group_ids: The category group of each box.

    Returns:
      `BOX_FEATURE_COUNT` features per box.
    """
    centers, sizes = _get_centers_and_sizes(boxes)
    x, y, area = centers[:, 0] - 0.5, centers[:, 1] - 0.5, sizes.prod(axis=1)
    log_area, log_sizes, eccentricity = jnp.log(area) / 4, jnp.log(sizes) / 2, jnp.hypot(x, y)
    is_other = (group_ids > 0) & ~jnp.eye(len(boxes), dtype=bool)
    is_salient = is_other & (area > SALIENT_AREA_RATIO * area[:, None])
    is_same_group = group_ids == group_ids[:, None]
    is_peer, is_salient_peer = is_other & is_same_group, is_salient & is_same_group

    keys = jnp.stack([x, y, log_area], axis=1)
    ranks = _compute_ranks(keys, is_peer)
    salient_ranks = _compute_ranks(keys[:, :2], is_salient_peer)
    other_keys = jnp.stack([x + y, x - y, eccentricity, boxes[:, 3], *log_sizes.T], axis=1)
    features = (
        4 * (boxes - 0.5),
        4 * jnp.stack([x, y, abs(x), abs(y), eccentricity], axis=1),
        jnp.stack([2 * log_area + 1.5, 3 * jnp.sqrt(area)], axis=1),
        2 * sizes,
        log_sizes[:, :1] - log_sizes[:, 1:],
        jnp.exp(-60 * jnp.abs(boxes - jnp.array([0, 0, 1, 1]))),  # cut off by the image's edge
        jax.nn.one_hot(ranks, MAX_RANK).reshape(len(boxes), -1),
        jax.nn.one_hot(salient_ranks, MAX_SALIENT_RANK).reshape(len(boxes), -1),
        ranks[:, :2] == ranks[:, 3:5],  # the median of its group
        salient_ranks[:, :2] == salient_ranks[:, 2:],
        _compute_margins(jnp.hstack([keys, other_keys]), is_peer),
        _compute_margins(keys[:, :2], is_salient_peer),
        _compute_margins(keys, is_salient),
        jnp.log1p(jnp.stack([is_peer, is_salient_peer, is_salient], axis=2).sum(axis=1)),
        ~is_peer.any(axis=1, keepdims=True),
    )
    return jnp.hstack(features, dtype=jnp.float32)


def compute_pair_features(
    boxes: Float[Array, "boxes 4"], group_ids: Int[Array, " boxes"]
) -> Float[Array, "boxes boxes features"]:
    """Computes how each box (first axis) lies relative to each landmark (second axis).

    Args:
      boxes: The corners of each box.
      group_ids: The category group of each box.

    Returns:
      `PAIR_FEATURE_COUNT` features per pair.
    """
    centers, sizes = _get_centers_and_sizes(boxes)
    offsets = centers[:, None] - centers[None]
    distances = jnp.sqrt((offsets**2).sum(axis=2, keepdims=True))
    box_sizes, landmark_sizes = sizes[:, None], sizes[None]
    gaps = abs(offsets) - (box_sizes + landmark_sizes) / 2
    min_sizes = jnp.minimum(box_sizes, landmark_sizes)
    overlaps = (-gaps).clip(0, min_sizes)
    log_ratios = jnp.log(sizes)[:, None] - jnp.log(sizes)[None]
    is_self = jnp.eye(len(boxes))[..., None]
    # Both signs, for the nearest and the farthest box of each group from each landmark.
    signed_distances = jnp.concatenate([distances + 10 * is_self, -distances], axis=2)
    group_minima = jax.ops.segment_min(signed_distances, group_ids, len(boxes) + 1)[group_ids]
    features = (
        3 * offsets,
        3 * abs(offsets),
        jnp.tanh(40 * offsets),
        jnp.tanh(2 * offsets / landmark_sizes),
        offsets / (distances + 0.02),
        3 * distances,
        jnp.tanh(8 * (boxes[:, None] - boxes[None])),
        jnp.tanh(8 * gaps),
        jnp.tanh((boxes[:, None, 3:] - boxes[None, :, 1:2]) / landmark_sizes[..., 1:]),
        overlaps / min_sizes,
        (overlaps / box_sizes).prod(axis=2, keepdims=True),
        (overlaps / landmark_sizes).prod(axis=2, keepdims=True),
        jnp.tanh(2 * log_ratios),
        jnp.tanh(log_ratios.sum(axis=2, keepdims=True)),
        jnp.exp(30 * (group_minima - signed_distances)),
        (group_ids == group_ids[:, None])[..., None] + is_self,
    )
    return jnp.concatenate(features, axis=2, dtype=jnp.float32)


def _get_centers_and_sizes(boxes: Float[Array, "boxes 4"]) -> tuple[Array, Array]:
    return (boxes[:, :2] + boxes[:, 2:]) / 2, (boxes[:, 2:] - boxes[:, :2]).clip(MIN_SIDE)


def _compute_ranks(keys: Float[Array, "boxes keys"], mask: Bool[Array, "boxes boxes"]) -> Array:
    """Counts the competitors in `mask` with a lower key, and then those with a higher key."""
    signed_keys = jnp.hstack([keys, -keys])
    return ((signed_keys[None] < signed_keys[:, None]) & mask[..., None]).sum(axis=1)


def _compute_margins(keys: Float[Array, "boxes keys"], mask: Bool[Array, "boxes boxes"]) -> Array:
    """Returns the lead of each key and its negation over the best competitor in `mask`, or 1."""
    signed_keys = jnp.hstack([keys, -keys])
    best_keys = jnp.where(mask[..., None], signed_keys[None], -10).max(axis=1)
    return jnp.tanh(MARGIN_GAIN * (signed_keys - best_keys))
