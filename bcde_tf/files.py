"""Paths, locks, and writing a file whole or not at all."""

import contextlib
import hashlib
import os
import stat
import uuid
from collections.abc import Iterator
from pathlib import Path

import filelock

PathLike = str | os.PathLike[str]


def as_path(path: PathLike) -> Path:
    """A user's path. No shell expands the ~ in a Python string or in `--out=~/run`."""
    return Path(path).expanduser()


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path that takes the place of `path` at once and whole, or not at all.

    A link stays, and its file is replaced. A file that exists keeps its permissions and its group.
    """
    real = path.resolve()
    real.parent.mkdir(parents=True, exist_ok=True)
    before = real.stat() if real.exists() else None
    if before and not (stat.S_ISREG(before.st_mode) and os.access(real, os.W_OK)):
        raise PermissionError(f"{path} is not a file that may be written")
    partial = real.with_name(f".partial-{uuid.uuid4().hex[:8]}-{path.name}")
    try:
        partial.touch(0o600 if before else 0o666, exist_ok=False)
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        if before:
            _inherit(partial, before)
        partial.replace(real)
    finally:
        partial.unlink(missing_ok=True)


def _inherit(path: Path, before: os.stat_result) -> None:
    mode = stat.S_IMODE(before.st_mode)
    try:
        os.chown(path, before.st_uid if os.geteuid() == 0 else -1, before.st_gid)
    except PermissionError:
        mode &= ~stat.S_IRWXG  # Those rights were another group's.
    path.chmod(mode)


@contextlib.contextmanager
def locked(directory: Path) -> Iterator[None]:
    """Make a directory and hold it for one run. The lock dies with its process."""
    directory.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(directory / "lock").acquire(blocking=False)
    except filelock.Timeout:
        raise RuntimeError(f"another live process is training in {directory}") from None
    with lock:
        yield


def cache_path(kind: str, inputs: object) -> Path:
    """Where the user's cache keeps what is made from `inputs`, which count by their `repr`."""
    key = hashlib.sha256(repr(inputs).encode()).hexdigest()[:16]
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "bcde_tf" / f"{kind}-{key}"


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8")


def table_kind(path: Path) -> str | None:
    """The suffix that decides how a table is read, or None if `path` is not named as one."""
    suffix = (path.with_suffix("") if path.suffix.lower() in (".gz", ".zst") else path).suffix.lower()
    return suffix if suffix in (".csv", ".tsv", ".tab", ".txt", ".parquet", ".xlsx") else None


def check_not_input(out: Path, *inputs: Path) -> None:
    if out.exists() and any(path.exists() and out.samefile(path) for path in inputs):
        raise ValueError(f"--out would overwrite the input {out}")
