"""The bottleneck conditional density estimator (Section 3.1): x -> z2 -> z1 -> y."""

from typing import Any

import tensorflow as tf

from bcde_tf import checks
from bcde_tf.likelihoods.base import register
from bcde_tf.models.conditional import ConditionalModel
from bcde_tf.models.distributions import Noise, draw, merge, tfd
from bcde_tf.models.importance import Estimator
from bcde_tf.models.ladder import Bound, Evidence, Ladder
from bcde_tf.models.space import Observed


@register
class BCDE(ConditionalModel):
    """p(y | x) through a bottleneck of two stochastic layers. Make one with `BCDE.for_data`.

    Args:
        factored: Infer z2 by merging what x and y each say of it (Section 3.4), not by a network that reads both.
        **options: Those of `LatentModel`.
    """

    latent_layers = 2

    def __init__(self, x_shape: checks.Shape, y_shape: checks.Shape, *, factored: bool = False, **options: Any) -> None:
        super().__init__(x_shape, y_shape, **options)
        self.factored = checks.flag("factored", factored)
        self._add_links("x_to_z2", "y_to_z1", "z1_to_z2" if factored else "xy_to_z2", "z2_to_z1", "z1_to_y")

    def _variant(self) -> dict[str, Any]:
        return {"factored": self.factored}

    def _C(self, ladder: Ladder, x: Observed, y: Observed) -> tuple[Bound, Evidence]:
        """ln p(y | x) >= C = E ln[p(z | x) p(y | z) / q(z | x, y)] (Eq. 8). Also returns the evidence of y."""
        from_x = ladder.encode_x({"C": x})["C"]
        from_y = ladder.encode_y({"C": y}, up_to_z2={"C"} if self.factored else set())["C"]
        return Bound(q_z2=ladder.posterior(from_x, from_y, self.factored), p_z2=from_x.z2, y=from_y), from_y

    def _estimator(self, x: Observed, y: Observed, training: bool) -> Estimator:
        ladder = Ladder(self.parts.networks, self._x, self._y, training)
        bound, _ = self._C(ladder, x, y)
        return lambda noise: ladder.estimate({"C": bound}, noise)["C"]

    def _prior(self, x: Observed) -> tfd.Normal:
        return self.x_to_z2(x.input)

    def _generate(self, x: Observed, z: tf.Tensor, noise: Noise) -> tfd.Distribution:
        return self.z1_to_y(draw(self.z2_to_z1(z), noise, "z1"), given=self._y.given(x))

    def _reconstruct(self, x: Observed, y: Observed) -> tfd.Distribution:
        bound, from_y = self._C(Ladder(self.parts.networks, self._x, self._y, training=False), x, y)
        return self.z1_to_y(merge(from_y.z1, self.z2_to_z1(bound.q_z2.loc)).loc, given=y.given)
