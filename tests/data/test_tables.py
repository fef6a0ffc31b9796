"""Table files as people save them."""

import gzip

import numpy as np
import openpyxl
import pandas as pd
import pytest
from helpers import PENGUINS

from bcde_tf.data import tables
from bcde_tf.data.tables.schema import Schema

TEXT, FRAME = PENGUINS.read_text(), pd.read_csv(PENGUINS)
SAVED = {
    "semicolons.csv": FRAME.to_csv(sep=";", decimal=",", index=False),
    "quoted commas.csv": FRAME.to_csv(decimal=",", index=False),
    "tabs.TSV": TEXT.replace(",", "\t"),
    "title.csv": f"Palmer penguins\n\n{TEXT}",
    "spreadsheet title.csv": f"Palmer penguins,,,,,,,\n,,,,,,,\n{TEXT},,,,,,,\n",
    "windows [1].csv": "\ufeff" + TEXT.replace("\n", "\r\n"),
    "empty rows.csv": TEXT.replace("\nGentoo", "\n\nGentoo"),
    "mixed ends.csv": TEXT.replace("2008\n", "2008\r\n"),
    "full stops.csv": TEXT.replace("female,2008", "Female.,2008"),
    "capitals.csv": TEXT.upper(),
    "packed.csv.gz": lambda path: path.write_bytes(gzip.compress(TEXT.encode())),
    "table.parquet": FRAME.to_parquet,
    "table.xlsx": lambda path: FRAME.to_excel(path, index=False, startrow=2, startcol=1),
}


def numbers(path):
    return Schema.learn(tables.read(path), {}, False, False)[1]


@pytest.mark.parametrize("name", SAVED)
def test_every_form_gives_the_clean_files_numbers(name, tmp_path):
    path, content = tmp_path / name, SAVED[name]
    content(path) if callable(content) else path.write_bytes(content.encode())
    np.testing.assert_array_equal(numbers(path), Schema.learn(FRAME, {}, False, False)[1])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", TEXT.replace("39.5,17.4", "39.5 mm,17.4").encode(), "'bill_length_mm' has '39.5 mm' in row 2"),
        ("a.csv", TEXT.replace("39.5,17.4", "39,5,17.4").encode(), "row 2 of .* has more cells"),
        ("a.csv", TEXT.replace("Adelie", "Adélie").encode("latin-1"), "UTF-8"),
        ("a.csv", (TEXT + TEXT).encode(), "header again in row 345"),
        ("a.csv", b"a,a\n1,2\n", "more than one column named 'a'"),
        ("a.csv", b"a,b\n", "no rows"),
        ("a.csv", b"", "empty"),
        ("a.xlsx", TEXT.encode(), "not an .xlsx workbook: it is text"),
        ("a.parquet", TEXT.encode(), "a.parquet.*not a parquet file"),
    ],
    ids=range(9),
)
def test_a_bad_file_names_the_cause(name, content, message, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=message):
        numbers(tmp_path / name)


def test_thousands_points_beside_decimal_commas_are_not_guessed():
    with pytest.raises(ValueError, match=r"'mass' has '3\.750'"):
        tables.check_decimal_marks(pd.DataFrame({"bill": ["39,1", "40"], "mass": ["3.750", "950"]}))


def test_text_stays_text_in_a_spreadsheet(tmp_path):
    frame = pd.DataFrame(
        {"=name": ["=1+1", "@a", "-2.5", "+x", "plain"], "code": ["007", "1", "2", "3", "4"], "n": -1.5}
    )
    tables.write(frame, tmp_path / "t.csv")
    assert [line.split(",")[0] for line in (tmp_path / "t.csv").read_text().split()] == [
        "'=name",
        "'=1+1",
        "'@a",
        "-2.5",
        "'+x",
        "plain",
    ]
    tables.write(frame, tmp_path / "t.xlsx")
    header, first, *_ = openpyxl.load_workbook(tmp_path / "t.xlsx").active
    assert [(cell.value, cell.data_type) for cell in (header[0], *first)] == [
        ("=name", "s"),
        ("=1+1", "s"),
        ("007", "s"),
        (-1.5, "n"),
    ]
