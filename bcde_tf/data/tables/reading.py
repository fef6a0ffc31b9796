"""Table files as frames. Cells are read as they are written, and the columns' kinds decide what they mean."""

import ast
import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute, parquet

from bcde_tf import files
from bcde_tf.data.tables import cells, delimited, totals
from bcde_tf.data.tables.kinds import UNNAMED
from bcde_tf.data.tables.limits import MAX_BYTES, check_size
from bcde_tf.data.tables.schema import label

ROWS_TO_FIND_A_HEADER = 100
CELLS_AT_ONCE = 2**17
Row = Sequence[Any]


def read(path: Path, encoding: str | None = None) -> pd.DataFrame:
    """The rows under the header, numbered from 1. Empty rows, and any title above the header, are passed over."""
    if not 0 < path.stat().st_size <= MAX_BYTES:
        raise ValueError(f"{path} is empty, or over the limit of {MAX_BYTES // 2**30} GiB")
    kind = files.table_kind(path)
    if kind == ".parquet":
        frame = _read_parquet(path)
    elif kind == ".xlsx":
        from bcde_tf.data.tables import workbooks

        frame = _under_header(iter(workbooks.rows(path)), path, text=False)
    else:
        with delimited.rows(path, encoding or "utf-8") as rows:
            frame = _under_header(rows, path, text=True)
    if frame.empty:
        raise ValueError(f"{path} has no rows")
    if frame.columns.has_duplicates:
        raise ValueError(f"{path} has more than one column named {frame.columns[frame.columns.duplicated()][0]!r}")
    if kind != ".parquet" and totals.ends_in_totals(frame):
        cells.warn(f"the last row of {path} holds the totals of the rows above it, and is left out")
        frame = frame.iloc[:-1]
    frame.index = pd.RangeIndex(1, len(frame) + 1)
    return frame


def _read_parquet(path: Path) -> pd.DataFrame:
    """Columns keep their Arrow types, so that a long id beside a null stays exact."""
    try:
        with parquet.ParquetFile(path, page_checksum_verification=True) as file:
            about = file.metadata
            unpacked = sum(about.row_group(i).total_byte_size for i in range(about.num_row_groups))
            check_size(path, about.num_rows, about.num_columns, unpacked)
            table = file.read()
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"{path} is damaged, or not a Parquet file: {str(error)[:300]}") from None
    # pandas cannot compute with views.
    for i, field in enumerate(table.schema):
        if pa.types.is_string_view(field.type):
            table = table.set_column(i, field.name, table.column(i).cast(pa.large_string()))
    made = table.schema.pandas_metadata or {}
    nested = len(made.get("column_indexes", ())) > 1
    names = [label(ast.literal_eval(name)) if nested and name.startswith("(") else name for name in table.column_names]
    names = [
        name.replace("__index_level_", UNNAMED).removesuffix("__") if "__index" in name else name for name in names
    ]
    frame = table.rename_columns(list(map(str, range(len(names))))).to_pandas(
        ignore_metadata=True, types_mapper=lambda kind: None if pa.types.is_dictionary(kind) else pd.ArrowDtype(kind)
    )
    for i, field in enumerate(table.schema):
        if b"pandas.period" in (field.metadata or {}).values() or getattr(field.type, "freq", None):
            frame.isetitem(i, table.select([i]).to_pandas().iloc[:, 0].array)
    indices = [index for index in made.get("index_columns", ()) if isinstance(index, dict) and index.get("name")]
    frame.columns = names
    for index in indices:
        if str(index["name"]) not in frame:
            frame.insert(0, str(index["name"]), np.arange(index["start"], index["stop"], index["step"])[: len(frame)])
    return frame


def _filled(row: Row) -> int:
    return sum(cell is not None and bool(str(cell).strip()) for cell in row)


def _under_header(rows: Iterator[Row], path: Path, text: bool) -> pd.DataFrame:
    """The header is the first row that is more than half as full as the fullest of the first rows."""
    rows = (row for row in rows if any(cell is not None and str(cell).strip() for cell in row))
    if not (first := list(itertools.islice(rows, ROWS_TO_FIND_A_HEADER))):
        return pd.DataFrame()
    check_size(path, 1, max(map(len, first)))
    counts = [_filled(row) for row in first]
    top = next(i for i, count in enumerate(counts) if count > max(counts) / 2 or _is_over_an_index(first, i))
    names = ["" if cell is None else str(cell).strip() for cell in first[top]]
    body = first[top + 1 :]
    if body and all(len(row) == len(names) + 1 for row in body):
        # R writes no name over its row names. Other programs end each row with a separator.
        names = ["", *names] if any(str(row[-1]).strip() for row in body) else [*names, ""]
    elif body and not names[-1] and all(len(row) == len(names) - 1 for row in body):
        names.pop()
    columns = _columns(_checked(itertools.chain(body, rows), first[top], len(names), path), len(names), text)

    kept = [i for i, column in enumerate(columns) if names[i] or column.notna().any()]
    if stray := [i for i in kept if not any(names[i:])]:
        row = columns[stray[0]].notna().argmax() + 1
        raise ValueError(f"row {row} of {path} has more cells than the header: quote or name them")
    frame = pd.DataFrame({i: columns[i] for i in kept}, copy=False)
    frame.columns = [names[i] or f"{UNNAMED}{place}" for place, i in enumerate(kept)]
    return frame


def _is_over_an_index(rows: list[Row], place: int) -> bool:
    """Over an index and one column stands one name."""
    return len(rows[place]) == 2 and not _filled(rows[place][:1]) and place == 0


def _checked(rows: Iterable[Row], header: Row, width: int, path: Path) -> Iterator[Row]:
    for number, row in enumerate(rows, 1):
        if len(row) != width:
            how = "more" if len(row) > width else "fewer"
            remedy = "quote a cell that holds the separator" if len(row) > width else "mend it"
            raise ValueError(
                f"row {number} of {path} has {how} cells than the header, {len(row)} for {width}: {remedy}"
            )
        if row == header and not all(str(cell).isdigit() for cell in row):
            raise ValueError(f"{path} has its header again in row {number}: remove that row")
        if not number % 1024:
            check_size(path, number, width)
        yield row


def _columns(rows: Iterator[Row], width: int, text: bool) -> list[pd.Series]:
    if not text:
        grid = list(rows)
        return [pd.Series([row[i] for row in grid], dtype=object) for i in range(width)]
    # Arrow holds text in a tenth of the memory that Python does, so rows are converted as they come.
    blocks, empty = [], pa.array([], pa.large_string())
    while texts := list(itertools.chain.from_iterable(itertools.islice(rows, 1 + CELLS_AT_ONCE // width))):
        block = pa.array(texts, empty.type).take(np.arange(len(texts)).reshape(-1, width).T.ravel())
        blocks.append((compute.if_else(compute.equal(block, ""), None, block), len(texts) // width))
    columns = (pa.concat_arrays([empty, *(block.slice(i * n, n) for block, n in blocks)]) for i in range(width))
    return [pd.Series(pd.arrays.ArrowStringArray(column)) for column in columns]
