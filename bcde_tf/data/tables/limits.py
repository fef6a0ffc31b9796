"""How large a table file may be, and what a model may keep of it. Each reader checks before it holds the cells."""

from pathlib import Path

MAX_BYTES = 2**30
MAX_FILE_COLUMNS = 4096
MAX_CELLS = 50_000_000
MIN_ROWS_A_STORED_VALUE = 5
"""Model files are shared, so nothing in one may come from fewer rows."""


def check_size(path: Path, rows: int, columns: int, unpacked: int = 0) -> None:
    if unpacked > MAX_BYTES:
        raise ValueError(f"{path} unpacks to more than the limit of {MAX_BYTES // 2**30} GiB")
    if columns > MAX_FILE_COLUMNS:
        raise ValueError(f"{path} has {columns:,} columns, over the limit of {MAX_FILE_COLUMNS:,}")
    if rows * columns > MAX_CELLS:
        raise ValueError(f"{path} has more cells than the limit of {MAX_CELLS:,}: split it")
