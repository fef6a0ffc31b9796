"""A run's directory: one checkpoint, replaced atomically, under a lock that dies with its process."""

import contextlib
import dataclasses
import json
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import tf_keras

from bcde_tf import archives, files
from bcde_tf.compatibility import ADDED, essential
from bcde_tf.models.contract import Trainable
from bcde_tf.training.settings import Settings

FORMAT_VERSION = 2
# These follow from the data or show in the starting weights, and both are compared by themselves.
NOT_COMPARED = "format_version", "x_layout", "y_layout", "mask", "notes", "from_scratch"
MAY_CHANGE = {"jit_compile"}
"""Its default follows the device, and a run may go on on another."""


class RunDirectory:
    """Holds `checkpoint.npz`: arrays by name, and under "state" a JSON text with the run's identity and progress.

    Args:
        identity: Everything that decides the result, as plain values by name.
        extendable: Whether a run with more epochs may continue this one.
    """

    def __init__(self, path: files.PathLike, identity: Mapping[str, Any], extendable: bool) -> None:
        self.path = files.as_path(path)
        self.file = self.path / "checkpoint.npz"
        self.identity, self.extendable = json.loads(json.dumps(essential(identity))), extendable

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        with files.locked(self.path):
            for leftover in self.path.glob(f".partial-*-{self.file.name}"):
                leftover.unlink()
            yield

    def save(self, progress: Mapping[str, Any], arrays: Mapping[str, Any]) -> None:
        state = json.dumps({"format_version": FORMAT_VERSION, "identity": self.identity, "progress": progress})
        with files.replacing(self.file) as partial:
            np.savez(partial, state=np.frombuffer(state.encode(), np.uint8), **arrays)

    def load(self) -> tuple[dict[str, Any], dict[str, np.ndarray]] | None:
        """The progress and arrays of the run so far, if there is one and it is this run."""
        if not self.file.exists():
            return None
        with archives.open_zip(self.file, "a checkpoint"), np.load(self.file, allow_pickle=False) as stored:
            arrays = dict(stored)
        state = json.loads(arrays.pop("state").tobytes()) if "state" in arrays else {}
        archives.check_version(self.file, state.get("format_version"), FORMAT_VERSION)
        if reasons := self._differences(state["identity"]):
            raise ValueError(f"{self.path} holds another run: {'; '.join(reasons)}. Use a new directory")
        if state["format_version"] == 1:
            # It kept the best weights of the BCDE alone, so its BJDE stays at the latest until a new best.
            arrays = {name.replace("best/", "best/bcde/", 1): array for name, array in arrays.items()}
        return state["progress"], arrays

    def _differences(self, stored: Mapping[str, Any]) -> list[str]:
        reasons = []
        for name in sorted((stored.keys() | self.identity.keys()) - MAY_CHANGE):
            old, new = (side.get(name, ADDED.get(name.removeprefix("model."))) for side in (stored, self.identity))
            if old == new:
                continue
            if name == "epochs" and stored[name] < self.identity[name]:
                if not self.extendable:
                    reasons.append(f"its schedule ends at {old} epochs, so it cannot continue")
            elif name == "data" or isinstance(old, dict | list) or isinstance(new, dict | list):
                reasons.append(f"its {name} differs")
            else:
                reasons.append(f"{name} was {old!r} and is now {new!r}")
        return reasons


def describe_model(model: Trainable) -> dict[str, Any]:
    """The model's config, without the layer names that Keras numbers by order of creation."""

    def unnamed(config: Any) -> Any:
        if isinstance(config, dict):
            naming = {"name", "inbound_nodes", "input_layers", "output_layers", "shared_object_id", "module"}
            return {key: unnamed(value) for key, value in config.items() if key not in naming}
        return [unnamed(item) for item in config] if isinstance(config, list | tuple) else config

    config = {f"model.{name}": unnamed(value) for name, value in model.get_config().items() if name not in NOT_COMPARED}
    scaling = {s.name: [float(np.sum(s.shift)), float(np.sum(s.scale))] for s in model.parts.spaces.values()}
    return config | {
        "model": type(model).__name__,
        "standardisation": {k: f"{a:.6g} {b:.6g}" for k, (a, b) in scaling.items()},
    }


def describe_settings(settings: Settings) -> dict[str, Any]:
    """The settings as plain values, with the class and config of a user's optimizer or schedule."""
    plain = {field.name: getattr(settings, field.name) for field in dataclasses.fields(settings)}
    for name, value in plain.items():
        if hasattr(value, "get_config"):
            try:
                config = {key: item for key, item in value.get_config().items() if key != "jit_compile"}
            except NotImplementedError:
                raise ValueError(f"to be checkpointed, the schedule in {name} needs a get_config method") from None
            plain[name] = {type(value).__name__: tf_keras.saving.serialize_keras_object(config)}
    return plain
