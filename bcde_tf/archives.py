"""Opening stored files: their signatures, ZIP archives and format versions."""

import contextlib
import json
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

MAX_UNPACKED_BYTES = 16 * 2**30


def check_signature(path: Path, signature: bytes, kind: str) -> None:
    """Refuse a file that does not start as `kind` does, and say what it is instead."""
    with path.open("rb") as file:
        start = file.read(512)
    if start.startswith(signature):
        return
    if not start:
        found = "it is empty"
    elif b"<html" in start.lower() or b"<!doctype" in start.lower():
        found = "it is an HTML page, as a failed download leaves"
    elif all(byte >= 9 for byte in start):
        found = "it is text, such as CSV"
    else:
        found = "it is in another format"
    raise ValueError(f"{path} is not {kind}: {found}")


@contextlib.contextmanager
def open_zip(path: Path, kind: str) -> Iterator[zipfile.ZipFile]:
    """Open a format that is built on ZIP, and name the file in any error about damage."""
    check_signature(path, b"PK", kind)
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise ValueError(f"{path} unpacks to more than the limit of {MAX_UNPACKED_BYTES // 2**30} GiB")
            yield archive
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise ValueError(f"{path} is truncated or damaged ({error})") from None


def read_model_config(path: Path) -> tuple[str, dict[str, Any]]:
    """The registered name and the options in a `.keras` file."""
    with open_zip(path, "a .keras model") as archive:
        # Keras would unpickle weights that are stored in another way.
        if set(archive.namelist()) != {"config.json", "metadata.json", "model.weights.h5"}:
            raise ValueError(f"{path} is an archive, but not a bcde-tf model")
        if damaged := archive.testzip():
            raise ValueError(f"{path} is damaged: {damaged} fails its checksum")
        stored = archive.read("config.json")
    try:
        config = json.loads(stored)
        return str(config["registered_name"]), {**config["config"]}
    except (ValueError, KeyError, TypeError):
        raise ValueError(f"{path} is not a bcde-tf model: its config.json is not a Keras config") from None


def check_version(source: object, found: Any, supported: int) -> None:
    if not isinstance(found, int) or found < 1:
        raise ValueError(f"{source} was not written by bcde-tf: it has no format version")
    if found > supported:
        raise ValueError(f"{source} has format {found}, newer than this release reads ({supported}): upgrade bcde-tf")
