"""The first sheet of an xlsx workbook that can be seen, as rows of one width."""

import bisect
import re
import warnings
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import openpyxl
from openpyxl.utils import escape, range_boundaries

from bcde_tf import archives
from bcde_tf.data.tables.cells import warn
from bcde_tf.data.tables.limits import check_size

MAX_UNPACKED_BYTES = 2**28


def rows(path: Path) -> list[list[Any]]:
    with archives.open_zip(path, "an .xlsx workbook") as archive, warnings.catch_warnings(action="ignore"):
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise ValueError(f"{path} unpacks to over the limit of {MAX_UNPACKED_BYTES // 2**20} MiB: save it as CSV")
        try:
            with path.open("rb") as file:
                book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
                sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
                grid = _grid(sheets[0], _merged_ranges(sheets[0], path), path)
        except (KeyError, IndexError, TypeError, ElementTree.ParseError) as error:
            raise ValueError(f"{path} is not a workbook with a sheet that can be read ({error!r})") from None
    if len(sheets) > 1:
        warn(f"{path} has {len(sheets)} sheets, and only the first is read: {sheets[0].title!r}")
    return grid


def _merged_ranges(sheet: Any, path: Path) -> list[tuple[int, ...]]:
    """Also refuses a formula that has no value. When it streams a sheet, openpyxl tells of neither."""
    ranges = []
    with sheet._get_source() as source:
        for _, element in ElementTree.iterparse(source):
            tag = element.tag.rpartition("}")[2]
            if tag == "mergeCell":
                ranges.append(range_boundaries(element.attrib["ref"]))
            elif tag == "c" and len(element) and element.find("{*}f") is not None:
                if not (element.findtext("{*}v") or element.get("t") in ("str", "inlineStr")):
                    remedy = "open the workbook in a spreadsheet program and save it"
                    raise ValueError(f"cell {element.get('r')} of {path} is a formula with no stored value: {remedy}")
            elif tag == "row":
                element.clear()
    return ranges


def _grid(sheet: Any, merged: list[tuple[int, ...]], path: Path) -> list[list[Any]]:
    # The size that a sheet claims includes every cell that was ever touched.
    sheet.reset_dimensions()
    filled: dict[int, dict[int, Any]] = {}
    seen = 0
    for number, row in enumerate(sheet.iter_rows(values_only=True), 1):
        check_size(path, seen := seen + len(row), 1)
        if cells := {i: _plain(cell) for i, cell in enumerate(row, 1) if cell is not None and str(cell).strip()}:
            filled[number] = cells
    numbers, used = list(filled), sorted(set().union(*filled.values()))
    check_size(path, len(filled), len(used))
    # A label that is merged downwards stands in each of its rows. Merged sideways, it is a title.
    for left, top, _, bottom in merged:
        if left in filled.get(top, ()):
            for number in numbers[bisect.bisect(numbers, top) : bisect.bisect(numbers, bottom)]:
                filled[number][left] = filled[top][left]
    return [[cells.get(column) for column in used] for cells in filled.values()]


def _plain(cell: Any) -> Any:
    """Undoes only the escapes that a workbook needs. openpyxl has freed text such as _x0020_ of its own already."""
    if not isinstance(cell, str):
        return cell
    return re.sub(r"_x(?:00[01][0-9A-F]|005F|FFF[EF])_", lambda match: escape.unescape(match[0]), cell, flags=re.I)
