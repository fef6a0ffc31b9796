"""The bottleneck joint density estimator (Section 3.2): x <- z2 -> z1 -> y."""

from collections.abc import Mapping

import tf_keras

from bcde_tf.models.bcde import BCDE
from bcde_tf.models.distributions import Noise, merge, tfd
from bcde_tf.models.ladder import Bound, Estimate, Evidence, Ladder
from bcde_tf.models.networks import Network
from bcde_tf.models.space import Observed


class BJDE(tf_keras.Model):
    """The joint sibling of a BCDE: each of its networks under the same name, and those that p(x) and p(y) need.

    Args:
        model: The BCDE.
        unlabeled_y: Whether the bound Jy is needed. Under standard inference only it uses `z1_to_z2`.
        share: Use the BCDE's networks themselves, as pre-training does, and not new ones like them.
    """

    def __init__(self, model: BCDE, *, unlabeled_y: bool, share: bool = False) -> None:
        super().__init__(name="bjde")
        self.factored, self._x, self._y = model.factored, model._x, model._y
        own = model._links()
        self._names = tuple(sorted({*own, "z2_to_x"} | ({"z1_to_z2"} if unlabeled_y else set())))
        for name in self._names:
            setattr(self, name, own[name] if share and name in own else model._factory(name, "joint"))
        self.built = True

    def _links(self) -> dict[str, Network]:
        return {name: getattr(self, name) for name in self._names}

    def _Jx(self, x: Evidence) -> Bound:
        """ln p(x) >= Jx = E ln[p(z) p(x | z) / q(z | x)]."""
        return Bound(q_z2=x.z2, p_z2=tfd.Normal(0.0, 1.0), x=x)

    def _Jy(self, y: Evidence) -> Bound:
        """ln p(y) >= Jy = E ln[p(z) p(y | z) / q(z | y)], where the factored q(z | y) is p(z) l(z; y) (Eq. 14)."""
        prior = tfd.Normal(0.0, 1.0)
        return Bound(q_z2=merge(y.z2, prior) if self.factored else y.z2, p_z2=prior, y=y)

    def _Jxy(self, ladder: Ladder, x: Evidence, y: Evidence) -> Bound:
        """ln p(x, y) >= Jxy = E ln[p(z) p(x | z) p(y | z) / q(z | x, y)] (Eq. 9)."""
        return Bound(q_z2=ladder.posterior(x, y, self.factored), p_z2=tfd.Normal(0.0, 1.0), x=x, y=y)

    def _terms(self, batch: Mapping[str, Observed], noise: Noise, training: bool) -> dict[str, Estimate]:
        """Every bound that a training batch allows. It holds any of x and y (pairs), x_unlabeled and y_unlabeled."""
        ladder = Ladder(self._links(), self._x, self._y, training)
        xs = ladder.encode_x({name: rows for name, rows in batch.items() if name.startswith("x")})
        ys = ladder.encode_y(
            {name: rows for name, rows in batch.items() if name.startswith("y")},
            up_to_z2={"y", "y_unlabeled"} if self.factored else {"y_unlabeled"},
        )
        bounds = {}
        if "x_unlabeled" in batch:
            bounds["Jx_unlabeled"] = self._Jx(xs["x_unlabeled"])
        if "y_unlabeled" in batch:
            bounds["Jy_unlabeled"] = self._Jy(ys["y_unlabeled"])
        if "x" in batch:
            bounds["Jxy"] = self._Jxy(ladder, xs["x"], ys["y"])
            bounds["Jx_labeled"] = self._Jx(xs["x"])
        return ladder.estimate(bounds, noise)
