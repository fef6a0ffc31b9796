"""An estimator's directory: which fit it belongs to. Each BCDE keeps its checkpoint in a folder of its own there."""

import contextlib
import json
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock

from bcde_tf import archives, files

FORMAT_VERSION = 1
FILE = "fit.json"


@contextlib.contextmanager
def claimed(path: Path, identity: dict[str, Any]) -> Iterator[None]:
    """Hold the directory for the fit that `identity` describes, or refuse it."""
    path.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(path / "lock").acquire(blocking=False)
    except filelock.Timeout:
        raise RuntimeError(f"another live process is training in {path}") from None
    with lock:
        if (path / FILE).exists():
            stored = json.loads((path / FILE).read_bytes())
            archives.check_version(path / FILE, stored.get("format_version"), FORMAT_VERSION)
            if changed := [name for name, value in identity.items() if stored.get(name) != value]:
                raise ValueError(f"{path} holds another run: its {changed[0]} differs. Use a new directory")
        else:
            _make_room(path)
            files.write_text(path / FILE, json.dumps({"format_version": FORMAT_VERSION, **identity}) + "\n")
        yield


def _make_room(path: Path) -> None:
    """A fit from before there were folds has `member-N` folders. They stay, and its model gets another name."""
    if (path / "checkpoint.npz").exists():
        raise ValueError(f"{path} holds another run, of a single model. Use a new directory")
    if (path / "member-0").is_dir():
        if had_model := (path / "model.keras").exists():
            (path / "model.keras").rename(path / "model-format-2.keras")
        kept = "Its checkpoints stay" + ", and its model is now model-format-2.keras" * had_model
        warnings.warn(f"{path} holds a fit that had no folds, so training starts anew. {kept}", stacklevel=2)
