"""Hybrid training (Section 3.3): the BCDE learns p(y | x) while softly tied to a BJDE that learns p(x, y).

The loss is Eq. 13, negated and divided by the size N of the training set:

    λ tie - u_x Jx(x_u) - u_y Jy(y_u) - l [α Jxy(x, y) + (1 - α) (Jx(x) + C(x, y))]

with N = n_l + max(n_xu, n_yu), u_x = n_xu / N, u_y = n_yu / N and l = n_l / N.
"""

from collections.abc import Mapping
from typing import Any

from bcde_tf import checks
from bcde_tf.data.container import SemiSupervisedData
from bcde_tf.models.bcde import BCDE
from bcde_tf.models.bjde import BJDE
from bcde_tf.models.distributions import Noise
from bcde_tf.models.ladder import Estimate
from bcde_tf.models.networks import named_weights
from bcde_tf.models.space import Observed
from bcde_tf.training.batches import Pool
from bcde_tf.training.loop import Trainer, check_arguments, prefixed
from bcde_tf.training.phase import Objective, Phase
from bcde_tf.training.tie import tie_by_name


class HybridTrainer(Trainer):
    """Trains a BCDE on pairs and, through its BJDE, on unpaired x and y.

    Args:
        tie_strength: The paper's λ (Eq. 12).
        alpha: The paper's α (Eq. 13): how much of the pairs' weight goes to Jxy, and not to Jx + C.
        shared_start: Start the BJDE from the BCDE's weights. By default, only under the automatic schedule.
        **options: `directory`, `checkpoint_seconds`, `verbose`, and any field of `Settings`, such as `epochs`.

    Attributes:
        joint: The BJDE.
        tie_map: NETWORK/LAYER/WEIGHT -> (BCDE variable, BJDE variable), for every trainable BCDE variable.
    """

    def __init__(
        self,
        model: BCDE,
        data: SemiSupervisedData,
        *,
        tie_strength: float = 0.01,
        alpha: float = 0.5,
        shared_start: bool | None = None,
        **options: Any,
    ) -> None:
        check_arguments(model, data)
        if not isinstance(model, BCDE):
            raise ValueError(f"hybrid training needs a BCDE; train a {type(model).__name__} with ConditionalTrainer")
        self._tie_strength, self._alpha = checks.real("tie_strength", tie_strength), checks.real("alpha", alpha, 1)
        if self._alpha == 1 and self._tie_strength == 0:
            raise ValueError("with alpha=1 and tie_strength=0 nothing would train the BCDE")
        automatic = options.get("epochs") is None
        self._shared_start = automatic if shared_start is None else checks.flag("shared_start", shared_start)
        rows = len(data.x) + max(len(data.x_unlabeled), len(data.y_unlabeled))
        super().__init__(model, data, rows=rows, **options)

        self.joint = BJDE(model, unlabeled_y=len(data.y_unlabeled) > 0)
        self._joint_networks = list(self.joint._links().values())
        conditional = named_weights(list(model._links().values()), trainable=True)
        joint = named_weights(self._joint_networks, trainable=True)
        self.tie_map = tie_by_name(conditional, joint)

        pools = {"x": Pool(data.x), "y": Pool(data.y)}
        labeled = len(data.x) / rows
        weights = {"C": labeled * (1 - self._alpha), "Jxy": labeled * self._alpha}
        weights["Jx_labeled"] = weights["C"]
        for side, unlabeled in (("x", data.x_unlabeled), ("y", data.y_unlabeled)):
            if len(unlabeled):
                pools[f"{side}_unlabeled"] = Pool(unlabeled)
                weights[f"J{side}_unlabeled"] = len(unlabeled) / rows
        variables = prefixed("bcde", conditional) | prefixed("bjde", joint)
        objective = Objective(pools, self._bounds, weights, variables, self.tie_map, self._tie_strength)
        settings = self.settings
        self._phases = [Phase("training", model, objective, settings, settings.epochs, settings.steps_per_epoch)]

    def _bounds(self, batch: Mapping[str, Observed], noise: Noise, training: bool) -> dict[str, Estimate]:
        return self.model._terms(batch["x"], batch["y"], noise, training) | self.joint._terms(batch, noise, training)

    def _start(self) -> None:
        super()._start()
        if self._shared_start:
            for conditional, joint in self.tie_map.values():
                joint.assign(conditional)

    def _identity(self) -> dict[str, Any]:
        return {"tie_strength": self._tie_strength, "alpha": self._alpha, "shared_start": self._shared_start}
