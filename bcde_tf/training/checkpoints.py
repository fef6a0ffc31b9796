"""A run's directory: one checkpoint, replaced atomically, under a lock that dies with its process."""

import contextlib
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import filelock
import numpy as np

from bcde_tf import files
from bcde_tf.models.base import ConditionalModel

FORMAT_VERSION = 1


class RunDirectory:
    """Holds `checkpoint.npz`: arrays by name, and under "state" a JSON text with the run's identity and progress.

    Args:
        identity: Everything that decides the result, as plain values by name.
        extendable: Whether a run with more epochs may continue this one.
    """

    def __init__(self, path: files.PathLike, identity: Mapping[str, Any], extendable: bool) -> None:
        self.path, self.file = Path(path), Path(path) / "checkpoint.npz"
        self.identity, self.extendable = json.loads(json.dumps(identity)), extendable

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = filelock.FileLock(self.path / "lock").acquire(blocking=False)
        except filelock.Timeout:
            raise RuntimeError(f"another live process is training in {self.path}") from None
        with lock:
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
        with files.open_zip(self.file, "a checkpoint"), np.load(self.file, allow_pickle=False) as stored:
            arrays = dict(stored)
        state = json.loads(arrays.pop("state").tobytes()) if "state" in arrays else {}
        files.check_version(self.file, state.get("format_version"), FORMAT_VERSION)
        if reasons := self._differences(state["identity"]):
            raise ValueError(f"{self.path} holds another run: {'; '.join(reasons)}. Use a new directory")
        return state["progress"], arrays

    def _differences(self, stored: Mapping[str, Any]) -> list[str]:
        reasons = []
        for name in sorted(stored.keys() | self.identity.keys()):
            old, new = stored.get(name), self.identity.get(name)
            if old == new:
                continue
            if name == "epochs" and stored[name] < self.identity[name]:
                if not self.extendable:
                    reasons.append(f"its schedule ends at {old} epochs, so it cannot continue")
            elif name == "data" or isinstance(old, dict) or isinstance(new, dict):
                reasons.append(f"its {name} differs")
            else:
                reasons.append(f"{name} was {old!r} and is now {new!r}")
        return reasons


def describe_model(model: ConditionalModel) -> dict[str, Any]:
    """The model's config, without the layer names that Keras numbers by order of creation."""

    def unnamed(config: Any) -> Any:
        if isinstance(config, dict):
            naming = {"name", "inbound_nodes", "input_layers", "output_layers", "shared_object_id", "module"}
            return {key: unnamed(value) for key, value in config.items() if key not in naming}
        return [unnamed(item) for item in config] if isinstance(config, list | tuple) else config

    config = {f"model.{name}": unnamed(value) for name, value in model.get_config().items() if name != "format_version"}
    scaling = {s.name: [float(np.sum(s.shift)), float(np.sum(s.scale))] for s in (model._x, model._y)}
    return config | {
        "model": type(model).__name__,
        "standardisation": {k: f"{a:.6g} {b:.6g}" for k, (a, b) in scaling.items()},
    }
