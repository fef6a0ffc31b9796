"""The two stochastic layers that the BCDE and the BJDE share.

    x <- z2 -> z1 -> y

Inference is top-down: z2 is drawn first, then z1 from q(z1 | z2, y), the merge of p(z1 | z2) with a bottom-up term
from y. All four of the paper's bounds are the expectation under q of

    ln p(z2) / q(z2)  +  ln p(x | z2)  +  ln p(z1 | z2) / q(z1 | z2, y)  +  ln p(y | z1).

They differ in q(z2), in p(z2), and in whether they explain x (the second term) and y (the last two).
"""

import dataclasses
from collections.abc import Mapping
from typing import NamedTuple

import tensorflow as tf

from bcde_tf.models.distributions import Noise, draw, log_ratio, merge, tfd
from bcde_tf.models.networks import Network
from bcde_tf.models.space import Given, Observed, Space


class Evidence(NamedTuple):
    """A batch of x or y, and what the encoders make of it."""

    observed: Observed
    z2: tfd.Normal | None
    z1: tfd.Normal | None = None


class Bound(NamedTuple):
    """What sets one of the paper's bounds apart from the others."""

    q_z2: tfd.Normal
    p_z2: tfd.Normal
    x: Evidence | None = None
    y: Evidence | None = None


class Estimate(NamedTuple):
    """One draw of a bound for each row. Its two parts are apart so that training can warm up the KL term.

    Attributes:
        p_y: p(y | z) at that draw, if the bound explains y.
    """

    log_likelihood: tf.Tensor
    log_ratio: tf.Tensor
    p_y: tfd.Distribution | None = None

    def value(self, kl_weight: tf.Tensor | float = 1.0) -> tf.Tensor:
        return self.log_likelihood + kl_weight * self.log_ratio


@dataclasses.dataclass(frozen=True)
class Ladder:
    """Inference and estimation over a model's networks. Batches come by name, so that they can share a product."""

    networks: Mapping[str, Network]
    x: Space
    y: Space
    training: bool

    def encode_x(self, batches: Mapping[str, Observed]) -> dict[str, Evidence]:
        z2 = self._each("x_to_z2", {name: x.input for name, x in batches.items()})
        return {name: Evidence(x, z2[name]) for name, x in batches.items()}

    def encode_y(self, batches: Mapping[str, Observed], *, up_to_z2: set[str]) -> dict[str, Evidence]:
        z1 = self._each("y_to_z1", {name: y.input for name, y in batches.items()})
        z2 = self._each("z1_to_z2", {name: z1[name].loc for name in batches if name in up_to_z2})
        return {name: Evidence(y, z2.get(name), z1[name]) for name, y in batches.items()}

    def posterior(self, x: Evidence, y: Evidence, factored: bool) -> tfd.Normal:
        """q(z2 | x, y): a merge of what x and y say (Eq. 14), or a network of its own."""
        if factored:
            return merge(y.z2, x.z2)
        return self.networks["xy_to_z2"](tf.concat([x.observed.input, y.observed.input], -1), training=self.training)

    def estimate(self, bounds: Mapping[str, Bound], noise: Noise) -> dict[str, Estimate]:
        """Draw the module's formula once for each bound."""
        z2 = {name: draw(bound.q_z2, noise, f"{name}/z2") for name, bound in bounds.items()}
        ratio = {name: log_ratio(bound.p_z2, bound.q_z2, z2[name]) for name, bound in bounds.items()}
        likelihood = dict.fromkeys(bounds, 0.0)

        xs = {name: bound.x for name, bound in bounds.items() if bound.x}
        for name, p_x in self._each("z2_to_x", {name: z2[name] for name in xs}).items():
            likelihood[name] += self.x.log_prob(p_x, xs[name].observed)

        ys = {name: bound.y for name, bound in bounds.items() if bound.y}
        z1 = {}
        for name, p_z1 in self._each("z2_to_z1", {name: z2[name] for name in ys}).items():
            q_z1 = merge(ys[name].z1, p_z1)
            z1[name] = draw(q_z1, noise, f"{name}/z1")
            ratio[name] += log_ratio(p_z1, q_z1, z1[name])
        p_y = self._each("z1_to_y", z1, **{name: y.observed.given for name, y in ys.items()})
        for name, y in ys.items():
            likelihood[name] += self.y.log_prob(p_y[name], y.observed)
        return {name: Estimate(likelihood[name], ratio[name], p_y.get(name)) for name in bounds}

    def _each(self, network: str, batches: Mapping[str, tf.Tensor], **given: Given) -> dict[str, tfd.Distribution]:
        return self.networks[network].each(batches, self.training, given) if batches else {}
