"""The baselines' training: on the pairs alone (Eq. 8), optionally after pre-training on x and y apart."""

from typing import Any

from bcde_tf import checks
from bcde_tf.data.container import SemiSupervisedData
from bcde_tf.models.base import ConditionalModel
from bcde_tf.models.bcde import BCDE
from bcde_tf.models.bjde import BJDE
from bcde_tf.models.networks import named_weights
from bcde_tf.training.batches import Pool
from bcde_tf.training.loop import Trainer, check_arguments, prefixed
from bcde_tf.training.phase import Objective, Phase


class ConditionalTrainer(Trainer):
    """Trains a BCDE, a CVAE or a GSNN on its own objective.

    Args:
        pretrain_epochs: First train a BCDE's own networks on Jx + Jy, over every x and y, paired or not. That phase
            has its own optimizer and runs through the schedule of rates by itself.
        pretrain_steps_per_epoch: By default, one pass over the larger of those two sets.
        **options: `directory`, `checkpoint_seconds`, `verbose`, and any field of `Settings`, such as `epochs`.
    """

    def __init__(
        self,
        model: ConditionalModel,
        data: SemiSupervisedData,
        *,
        pretrain_epochs: int = 0,
        pretrain_steps_per_epoch: int | None = None,
        **options: Any,
    ) -> None:
        check_arguments(model, data)
        super().__init__(model, data, rows=len(data.x), **options)
        if checks.integer("pretrain_epochs", pretrain_epochs, 0):
            self._phases.append(self._pretraining(int(pretrain_epochs), pretrain_steps_per_epoch))
        objective = Objective(
            pools={"x": Pool(data.x), "y": Pool(data.y)},
            bounds=lambda batch, noise, training: model._terms(batch["x"], batch["y"], noise, training),
            weights=model._term_weights(),
            variables=prefixed("bcde", named_weights(list(model._links().values()), trainable=True)),
        )
        settings = self.settings
        self._phases.append(Phase("training", model, objective, settings, settings.epochs, settings.steps_per_epoch))

    def _pretraining(self, epochs: int, steps: int | None) -> Phase:
        model, data = self.model, self.data
        if not isinstance(model, BCDE):
            raise ValueError(f"pretrain_epochs needs a BCDE: a {type(model).__name__} has no bound on ln p(y)")
        joint = BJDE(model, unlabeled_y=True, share=True)
        self._joint_networks = [network for name, network in joint._links().items() if name not in model._links()]
        pools = {"x_unlabeled": Pool(data.x_unlabeled, data.x), "y_unlabeled": Pool(data.y_unlabeled, data.y)}
        if steps is None:
            steps = max(1, max(map(len, pools.values())) // self.settings.batch_size)
        objective = Objective(
            pools=pools,
            bounds=joint._terms,
            weights={"Jx_unlabeled": 1.0, "Jy_unlabeled": 1.0},
            variables=prefixed("bcde", named_weights(list(joint._links().values()), trainable=True)),
        )
        steps = checks.integer("pretrain_steps_per_epoch", steps)
        return Phase("pretraining", model, objective, self.settings, epochs, steps)

    def _identity(self) -> dict[str, Any]:
        if len(self._phases) == 1:
            return {"pretrain_epochs": 0}
        return {"pretrain_epochs": self._phases[0].epochs, "pretrain_steps_per_epoch": self._phases[0].steps_per_epoch}
