"""The mean and the variance of a column's values, from a mixture over its transformed values.

Each function takes mixtures of one column, or of several with the same link, and returns an array for each moment.
"""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

from bcde_tf.predictive.components import Components, standard_cdf
from bcde_tf.predictive.links import Links

Moments = tuple[np.ndarray, np.ndarray]
Mapping = Callable[[np.ndarray], np.ndarray]
NODES, NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(7)
_STEPS = np.r_[1:13, np.round(13 * 1.2 ** np.arange(12))]
EDGES = np.r_[-_STEPS[::-1], 0, _STEPS]
"""Around a discrete column's mean, in cells, or in quarters of a deviation if those are wider."""
SHARP_SCALE, SHARP_REACH = 0.5, 6
"""A logistic with a smaller scale than the first is summed over that many cells on each side."""


def of_points(mixtures: Components, link: Links) -> Moments:
    values = link.value(mixtures.loc.astype(np.float64))
    weight = mixtures.weight / mixtures.weight.sum(1, np.float64, keepdims=True)
    mean = np.vecdot(weight, values)
    return mean, np.vecdot(weight, np.square(values - mean[:, None]))


def by_quadrature(mixtures: Components, link: Links, to_value: Mapping) -> Moments:
    """Gauss-Hermite quadrature over each Gaussian.

    `to_value` is applied to the inverse transform, and is continuous.
    """
    # Differences from a nearby value keep their digits.
    reference = link.inverse_transform(mixtures.mean()[:, None].astype(np.float64))
    first, second = np.zeros((2, len(reference)))
    for node, weight in zip(NODES, NODE_WEIGHTS / NODE_WEIGHTS.sum(), strict=True):
        values = link.inverse_transform(mixtures.loc + np.float32(node) * mixtures.scale)
        if link.rounded[0]:
            values = np.clip(values, link.low, link.high)
        differences = to_value(values) - reference
        first += weight * np.vecdot(mixtures.weight, differences)
        second += weight * np.vecdot(mixtures.weight, np.square(differences))
    return reference[:, 0] + first, second - first**2


def by_cells(mixtures: Components, link: Links, to_value: Mapping) -> Moments:
    """Sums over the cells near the mean, and over ever wider groups of cells further out."""
    edges = _edges(mixtures, link)
    inner_cdf = [mixtures.cdf(link.upper_edge(edge[:, None])[:, 0]) for edge in edges.T[1:-1]]
    mass = np.diff(np.column_stack([np.zeros(len(edges)), *inner_cdf, np.ones(len(edges))]))
    last = edges[:, 1:].clip(link.low[0])
    first = np.minimum(edges[:, :-1] + 1, edges[:, 1:]).clip(link.low[0])
    middle = (to_value(first) + to_value(last)) / 2
    mean = np.vecdot(mass, middle)
    sheppards_correction = (np.square(last - first + 1) - 1) / 12
    return mean, np.vecdot(mass, np.square(middle - mean[:, None]) - sheppards_correction)


def _edges(mixtures: Components, link: Links) -> np.ndarray:
    """The last value of each group of cells, after the last one below them all, (mixtures, 1 + groups)."""
    low, high = link.low[0], link.high[0]
    if high - low <= len(EDGES):
        return np.tile(np.arange(low - 1, high + 1), (len(mixtures.loc), 1))
    mean, deviation = (each.astype(np.float64)[:, None] for each in mixtures.moments())
    centre = link.inverse_transform(mean)
    stride = np.maximum(1, (link.inverse_transform(mean + deviation) - centre) / 4)
    return np.clip(np.round(centre + stride * EDGES), low - 1, high)


def mean_of_bytes(mixtures: Components, link: Links) -> np.ndarray:
    """As `by_cells` gives it, in a twentieth of the time, which an image's many values need.

    The mean is the sum over k from 0 to 254 of P(L > k + 1/2). Unless L is sharp, that sum is an integral.
    """
    loc = link.unstandardise(mixtures.loc).astype(np.float32)
    scale = mixtures.scale * np.float32(link.spread[0])
    with tf.device("/CPU:0"):
        means = np.array(scale * (tf.nn.softplus(loc / scale) - tf.nn.softplus((loc - 255) / scale)))
    # There the two terms cancel, and the value is 0 or 255 by a toss.
    vast = scale > 1e5
    means[vast] = 255 * standard_cdf(loc[vast] / scale[vast], mixtures.family)
    sharp = scale < SHARP_SCALE
    lowest = np.clip(np.round(loc[sharp]) - SHARP_REACH, 0, 255 - 2 * SHARP_REACH)
    edges = lowest[:, None] + np.arange(0.5, 2 * SHARP_REACH, dtype=np.float32)
    means[sharp] = lowest + standard_cdf((loc[sharp, None] - edges) / scale[sharp, None], mixtures.family).sum(1)
    return np.vecdot(mixtures.weight, means)
