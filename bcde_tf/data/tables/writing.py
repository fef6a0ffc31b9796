"""Frames as table files. A cell that only passes through comes out as it went in."""

import datetime
import decimal
import re
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from bcde_tf import files
from bcde_tf.data.tables import cells
from bcde_tf.data.tables.kinds import EXACT_DIGITS

MAX_SHEET_ROWS, MAX_CELL_CHARACTERS = 2**20 - 1, 2**15 - 1
_FORMULA = r"^(?=[=+\-@\t\r])(?![-+]?[$€£]?[\d.,' ]*(?:[eE][-+]?\d+)? ?%?$)"
_SHORTEST_NUMBER = r"0|-?[1-9]\d*|-?(?:0|[1-9]\d*)\.\d*[1-9]"


def check_output(path: Path, *inputs: Path) -> None:
    packed = path.suffix.lower() == ".gz" and files.table_kind(path) in (".parquet", ".xlsx")
    if not files.table_kind(path) or path.suffix.lower() == ".zst" or packed:
        raise ValueError(f"--out must end in .csv, .tsv, .csv.gz, .parquet or .xlsx, unlike {path}")
    files.check_not_input(path, *inputs)


def check_rows(path: Path, rows: int) -> None:
    if files.table_kind(path) == ".xlsx" and rows > MAX_SHEET_ROWS:
        raise ValueError(f"{rows:,} rows are over a sheet's limit of {MAX_SHEET_ROWS:,}: write CSV or Parquet")


def write(frame: pd.DataFrame, path: Path) -> None:
    """Text stays text in a spreadsheet: in CSV, a cell that would be a formula gets an apostrophe before it."""
    kind, columns = files.table_kind(path), [frame.iloc[:, i] for i in range(frame.shape[1])]
    with files.replacing(path) as partial:
        if kind == ".parquet":
            parquet.write_table(pa.table([_for_parquet(column) for column in columns], list(frame)), partial)
        elif kind == ".xlsx":
            _write_sheet(list(frame), [_typed(column) for column in columns], partial)
        else:
            safe = pd.concat([_inert(column) for column in columns], axis=1)
            safe.columns = _inert(pd.Series(frame.columns))
            # A cell is quoted only for the characters that end a line, and a bare carriage return must be.
            texts = [pd.Series(safe.columns), *(column for _, column in safe.items() if cells.is_text(column))]
            ending = "\r\n" if any(column.str.contains("\r", regex=False).any() for column in texts) else "\n"
            safe.to_csv(partial, sep="," if kind == ".csv" else "\t", index=False, lineterminator=ending)


def _inert(column: pd.Series) -> pd.Series:
    if column.dtype.kind not in "OU":
        return column
    spelled = pd.Series(list(column), column.index, object).map(str, na_action="ignore")
    return spelled.astype("string[python]").str.replace(_FORMULA, "'", regex=True)


def _typed(column: pd.Series) -> pd.Series:
    """Text of a CSV file becomes numbers only if each would be written again as it stands."""
    if not isinstance(column.dtype, pd.StringDtype) or (found := column.dropna()).empty:
        return column
    forms = _SHORTEST_NUMBER, r"-?(?:0|[1-9]\d*)\.(?:0|\d*[1-9])"
    short = (found.str.count(r"\d") <= EXACT_DIGITS).all()
    return pd.to_numeric(column) if short and any(cells.matches(found, form).all() for form in forms) else column


def _for_parquet(column: pd.Series) -> Any:
    """A workbook's column may mix types, which then become text."""
    mixed = column.dtype == object and len({type(cell) for cell in column.dropna()} - {int}) > 1
    try:
        return pa.array(column.map(str, na_action="ignore") if mixed else _typed(column), from_pandas=True)
    except (pa.ArrowException, OverflowError):
        return pa.array(column.map(str, na_action="ignore"), from_pandas=True)


def _write_sheet(names: list[str], columns: list[pd.Series], path: Path) -> None:
    import openpyxl

    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()

    def as_cell(value: Any) -> Any:
        if not isinstance(value := _for_sheet(value), str):
            return value
        if len(value) > MAX_CELL_CHARACTERS:
            raise ValueError(f"a cell is over a sheet's limit of {MAX_CELL_CHARACTERS:,} characters: write CSV")
        # A workbook holds a control character as _x000B_, and so must escape text that looks like that.
        escaped = re.sub(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)", _escape, value)
        cell = openpyxl.cell.WriteOnlyCell(sheet, escaped)
        cell.data_type = "s"
        return cell

    for row in (names, *zip(*(column.tolist() for column in columns), strict=True)):
        sheet.append([as_cell(value) for value in row])
    book.save(path)


def _escape(match: re.Match[str]) -> str:
    return f"_x{ord(match[0]):04X}_"


def _for_sheet(value: Any) -> Any:
    """What a spreadsheet cannot hold exactly becomes text: a long number, or a time with a zone."""
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return None
    if isinstance(value, int | decimal.Decimal):
        return str(value) if sum(map(str.isdigit, str(value))) > EXACT_DIGITS else value
    if isinstance(value, float | datetime.date | datetime.time | datetime.timedelta):
        return str(value) if getattr(value, "tzinfo", None) or str(value).endswith("inf") else value
    return str(value)
