"""Settings that are younger than the first release, so that what was stored without them still matches."""

from collections.abc import Mapping
from typing import Any

ADDED: dict[str, Any] = {
    "optimizer": None,
    "pair_weight": 1.0,
    "conditional_weight": 1.0,
    "pretrain_learning_rate": None,
    "whiten": 0.0,
    "whiten_x": 0.0,
    "raw_inputs": [],
    "augment": None,
}
"""Each such setting, with the value that gives the behaviour from before it existed."""


def essential(settings: Mapping[str, Any]) -> dict[str, Any]:
    """`settings`, and its sections, without those whose absence means the same. "model.whiten" counts as "whiten"."""
    return {
        name: essential(value) if isinstance(value, Mapping) and name in _SECTIONS else value
        for name, value in settings.items()
        if (short := name.removeprefix("model.")) not in ADDED or value != ADDED[short]
    }


_SECTIONS = ("data", "model", "training", "test")
