"""An estimator's directory: which fit it belongs to. Each BCDE keeps its checkpoint in a folder of its own there."""

import contextlib
import json
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bcde_tf import archives, files

FORMAT_VERSION = 2
FILE = "fit.json"


def holds_a_fit(path: Path) -> bool:
    """Before there was a `fit.json`, there were `member-N` folders."""
    return (path / FILE).exists() or (path / "member-0").is_dir()


@contextlib.contextmanager
def claimed(path: Path, identity: dict[str, Any]) -> Iterator[None]:
    """Hold the directory for the fit that `identity` describes, or refuse it."""
    with files.locked(path):
        version = _check_is_ours(path, identity)
        if version != FORMAT_VERSION:
            if holds_a_fit(path):
                _set_aside(path)
            files.write_text(path / FILE, json.dumps({"format_version": FORMAT_VERSION, **identity}) + "\n")
        yield


def _check_is_ours(path: Path, identity: dict[str, Any]) -> int | None:
    """Returns the version of its `fit.json`, if it has one."""
    if not (path / FILE).exists():
        if (path / "checkpoint.npz").exists():
            raise ValueError(f"{path} holds another run, of a single model. Use a new directory")
        return None
    stored = json.loads((path / FILE).read_bytes())
    archives.check_version(path / FILE, stored.get("format_version"), FORMAT_VERSION)
    for name, value in identity.items():
        if stored.get(name) != value:
            raise ValueError(f"{path} holds another run: its {name} differs. Use a new directory")
    return stored["format_version"]


def _set_aside(path: Path) -> None:
    """The BCDEs of an earlier release trained on other rows, so they cannot go on. Their folders have other names."""
    kept = "Its checkpoints stay"
    if (path / "model.keras").exists():
        _, config = archives.read_model_config(path / "model.keras")
        name = f"model-format-{int(config['format_version'])}.keras"
        (path / "model.keras").rename(path / name)
        kept += f", and its model is now {name}"
    warnings.warn(f"{path} holds a fit of an earlier release, so training starts anew. {kept}", stacklevel=2)
