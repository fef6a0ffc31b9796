"""What a run has measured."""

import dataclasses
import math
from collections.abc import Mapping


@dataclasses.dataclass
class History:
    """Losses in nats, one value an epoch, NaN where one was not measured. `history["C"]` is `history.history["C"]`.

    Attributes:
        history: "loss", each of its terms unweighted, and "val_loss". With `curve_every`, also "val_loss_1" and
            "test_loss_1".
        pretraining: "loss" and its terms during pre-training.
        best_epoch: The epoch, counted from 1, whose weights the model was left with.
        best_loss: Its validation loss.
        seconds: Time spent in `fit`, over all resumptions.
    """

    history: dict[str, list[float]] = dataclasses.field(default_factory=dict)
    pretraining: dict[str, list[float]] = dataclasses.field(default_factory=dict)
    best_epoch: int = 0
    best_loss: float = math.inf
    seconds: float = 0.0

    def __getitem__(self, name: str) -> list[float]:
        return self.history[name]


def append_epoch(curves: dict[str, list[float]], logs: Mapping[str, float]) -> None:
    done = len(curves.get("loss", []))
    for name in {**curves, **logs}:
        curves.setdefault(name, [math.nan] * done).append(logs.get(name, math.nan))
