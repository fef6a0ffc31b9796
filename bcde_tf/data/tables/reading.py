"""Table files. Cells are read as they are written, and `cells` decides what they mean."""

import glob
import zipfile
from pathlib import Path
from typing import Any

import duckdb
import pandas as pd

from bcde_tf import archives, files
from bcde_tf.data.tables import cells

MAX_BYTES = 2**30
_FORMULA = r"^(?=[=+\-@\t\r])(?![-+]?[\d.,]+(?:[eE][-+]?\d+)?$)"


def read(path: Path) -> pd.DataFrame:
    """The rows under the header, numbered from 1. Empty rows, and any title above the header, are passed over."""
    if not 0 < path.stat().st_size <= MAX_BYTES:
        raise ValueError(f"{path} is empty, or over the limit of {MAX_BYTES // 2**30} GiB")
    try:
        if files.table_kind(path) == ".parquet":
            frame = pd.read_parquet(path)
            frame = frame.reset_index(drop=not any(frame.index.names))
        else:
            frame = _under_header(_read_xlsx(path) if files.table_kind(path) == ".xlsx" else _read_text(path), path)
    except (duckdb.Error, zipfile.BadZipFile, KeyError, OSError, UnicodeError) as error:
        reason = str(error).partition("\n\n")[0].partition("Possible ")[0][:300]
        raise ValueError(f"{path} is not a table in UTF-8 CSV, TSV, Parquet or xlsx: {reason}") from None
    if frame.empty:
        raise ValueError(f"{path} has no rows")
    if frame.columns.has_duplicates:
        raise ValueError(f"{path} has more than one column named {frame.columns[frame.columns.duplicated()][0]!r}")
    return frame.set_axis(pd.RangeIndex(1, len(frame) + 1))


def _read_text(path: Path) -> pd.DataFrame:
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
        database.execute("SET enable_progress_bar = false")
        options: dict[str, Any] = {
            "header": False,
            "all_varchar": True,
            "null_padding": True,
            "sample_size": -1,
            "parallel": False,
        }
        return database.read_csv(
            glob.escape(str(path.absolute())), hive_partitioning=False, strict_mode=False, **options
        ).df()


def _read_xlsx(path: Path) -> pd.DataFrame:
    with archives.open_zip(path, "an .xlsx workbook"):
        return pd.read_excel(path, header=None, dtype=object, keep_default_na=False)


def _under_header(grid: pd.DataFrame, path: Path) -> pd.DataFrame:
    filled = grid.apply(lambda column: column.astype("string").str.strip().fillna("") != "")
    grid, filled = (each.loc[filled.any(axis=1), filled.any()] for each in (grid, filled))
    if grid.empty:
        return grid
    counts = filled.sum(axis=1).to_numpy()
    top = int((counts > counts[:100].max() / 2).argmax())
    names, named = grid.iloc[top].astype("string").str.strip(), filled.iloc[top]
    if (repeated := (grid.iloc[top + 1 :] == grid.iloc[top]).loc[:, named].all(axis=1).to_numpy()).any():
        raise ValueError(f"{path} has its header again in row {repeated.argmax() + 1}: remove that row")
    if (stray := filled.iloc[top + 1 :, int(named.to_numpy().nonzero()[0][-1]) + 1 :].any(axis=1).to_numpy()).any():
        raise ValueError(f"row {stray.argmax() + 1} of {path} has more cells than the header: quote or name them")
    if not named.all():
        cells.warn(f"column {named.to_numpy().argmin() + 1} of {path} has no name, and is left out")
    return grid.iloc[top + 1 :].loc[:, named].set_axis(list(names[named]), axis=1)


def check_decimal_marks(frame: pd.DataFrame) -> None:
    """Where decimals follow a comma, 3.750 is likelier 3750 than 3.75, but a column by itself cannot tell."""
    texts = [cells.text(frame[name]).dropna() for name in frame]
    if any(
        text.str.fullmatch(r"-?\d+(,\d+)?").all() and text.str.contains(r",(?:\d\d?|\d{4,})$").any() for text in texts
    ):
        for text in texts:
            if text.str.fullmatch(r"-?\d{1,3}(\.\d{3})*").all() and (dotted := text.str.contains(r"\.")).any():
                cells.refuse(text, dotted, "other columns have decimal commas; save it without thousands separators")


def check_output(path: Path, *inputs: Path) -> None:
    if not files.table_kind(path) or path.suffix.lower() == ".zst":
        raise ValueError(f"--out must end in .csv, .tsv, .csv.gz, .parquet or .xlsx, unlike {path}")
    files.check_not_input(path, *inputs)


def write(frame: pd.DataFrame, path: Path) -> None:
    """Text stays text in a spreadsheet: in CSV, a cell that would be a formula gets an apostrophe before it."""
    kind, worded = files.table_kind(path), [name for name in frame if frame[name].dtype.kind == "O"]
    with files.replacing(path) as partial:
        if kind == ".parquet":
            frame.assign(**{name: _typed(frame[name]) for name in worded}).to_parquet(partial, index=False)
        elif kind == ".xlsx":
            with pd.ExcelWriter(partial, engine="openpyxl") as book:
                frame.assign(**{name: _typed(frame[name]) for name in worded}).to_excel(book, index=False)
                for cell in (cell for row in book.book.active for cell in row if cell.data_type == "f"):
                    cell.data_type = "s"
        else:
            safe = frame.assign(**{name: _inert(frame[name]) for name in worded})
            safe = safe.set_axis(_inert(pd.Series(frame.columns)), axis=1)
            safe.to_csv(partial, sep="," if kind == ".csv" else "\t", index=False)


def _inert(column: pd.Series) -> pd.Series:
    return column.astype("string[python]").str.replace(_FORMULA, "'", regex=True)


def _typed(column: pd.Series) -> pd.Series:
    """Numbers that were read as text are numbers again, unless a leading 0 or their length marks them as codes."""
    text = column.astype("string")
    return pd.to_numeric(text) if text.str.fullmatch(r"-?(0|[1-9]\d{0,14})(\.\d+)?").all() else text
