"""Table files as people save them."""

import csv
import gzip
import io

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from helpers import PENGUINS, learn
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow import parquet

from bcde_tf.data.tables import reading

TEXT, FRAME = PENGUINS.read_text(), pd.read_csv(PENGUINS)
HEADER, *LINES = TEXT.splitlines()


def workbook(path, rows, change=lambda book: None):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    change(book)
    book.save(path)
    return path


def hidden_first(path):
    with pd.ExcelWriter(path) as writer:
        FRAME[:3].to_excel(writer, sheet_name="old", index=False)
        FRAME.to_excel(writer, sheet_name="new", index=False)
        writer.book.active, writer.book["old"].sheet_state = 1, "hidden"


def merged_species(path):
    with pd.ExcelWriter(path) as writer:
        FRAME.to_excel(writer, index=False)
        writer.book.active.merge_cells("A2:A153")
        writer.book.active["XFD1048576"] = " "


SAVED = {
    "semicolons.csv": FRAME.to_csv(sep=";", decimal=",", index=False),
    "named separator.csv": "sep=;\n" + FRAME.to_csv(sep=";", index=False),
    "quoted commas.csv": FRAME.to_csv(decimal=",", index=False),
    "tabs.TSV": TEXT.replace(",", "\t"),
    "title.csv": f"Palmer penguins\n\n{TEXT}",
    "spreadsheet title.csv": f"Palmer penguins,,,,,,,\n,,,,,,,\n{TEXT},,,,,,,\n",
    "windows [1].csv": "\ufeff" + TEXT.replace("\n", "\r\n"),
    "empty rows.csv": TEXT.replace("\nGentoo", "\n\nGentoo"),
    "mixed ends.csv": TEXT.replace("2008\n", "2008\r\n"),
    "last separators.csv": "\n".join([HEADER, *(f"{line}," for line in LINES)]),
    "row names.csv": "\n".join([HEADER, *(f'"{i}",{line}' for i, line in enumerate(LINES))]),
    "index.csv": FRAME.to_csv(),
    "full stops.csv": TEXT.replace("female,2008", "Female.,2008"),
    "capitals.csv": TEXT.upper(),
    "packed.csv.gz": lambda path: path.write_bytes(gzip.compress(TEXT.encode())),
    "table.parquet": FRAME.to_parquet,
    "table.xlsx": lambda path: FRAME.to_excel(path, index=False, startrow=2, startcol=1),
    "hidden.xlsx": hidden_first,
    "merged.xlsx": merged_species,
}


@pytest.mark.filterwarnings("ignore:column")
@pytest.mark.parametrize("name", SAVED)
def test_every_form_gives_the_clean_files_values(name, tmp_path):
    path, content = tmp_path / name, SAVED[name]
    content(path) if callable(content) else path.write_bytes(content.encode())
    np.testing.assert_array_equal(learn(reading.read(path))[1], learn(FRAME)[1])


def test_a_further_sheet_is_not_passed_over_in_silence(tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as writer:
        FRAME[:3].to_excel(writer, sheet_name="cover", index=False)
        FRAME.to_excel(writer, sheet_name="data", index=False)
    with pytest.warns(UserWarning, match="2 sheets, and only the first is read: 'cover'"):
        assert len(reading.read(tmp_path / "t.xlsx")) == 3


CELLS = st.text(st.sampled_from("ab1 '\"\\,;|\t\n#é"), min_size=1, max_size=6).filter(lambda cell: cell == cell.strip())


@settings(max_examples=200)
@given(st.data(), st.sampled_from(",;|\t"), st.sampled_from(["\n", "\r\n"]), st.booleans(), st.booleans())
def test_random_tables_come_back_cell_for_cell(tmp_path_factory, data, separator, end, quote_all, packed):
    width = data.draw(st.integers(2, 5))
    row = st.tuples(CELLS, *[st.one_of(CELLS, st.just(""))] * (width - 1))
    header, rows, text = (
        [f"c{i}" for i in range(width)],
        data.draw(st.lists(row, min_size=1, max_size=8)),
        io.StringIO(),
    )
    quoting = csv.QUOTE_ALL if quote_all else csv.QUOTE_MINIMAL
    csv.writer(text, delimiter=separator, lineterminator=end, quoting=quoting).writerows([header, *rows])
    path = tmp_path_factory.mktemp("table") / ("t.csv.gz" if packed else "t.csv")
    path.write_bytes(gzip.compress(text.getvalue().encode()) if packed else text.getvalue().encode())
    found = reading.read(path)
    assert (list(found), list(found.fillna("").itertuples(False, None))) == (header, rows)


@pytest.mark.parametrize("text", ["a;b\n1,5;2,25\n3,5;4,5\n", "a\tb\n1,5\t2,25\n3,5\t4,5\n", "a\n1,5\n3,5\n"])
def test_decimal_commas_alone_do_not_separate(text, tmp_path):
    (tmp_path / "t.csv").write_text(text)
    assert list(reading.read(tmp_path / "t.csv")["a"]) == ["1,5", "3,5"]


def cut_zstd():
    sink = pa.BufferOutputStream()
    with pa.CompressedOutputStream(sink, "zstd") as stream:
        for line in TEXT.splitlines(keepends=True):
            stream.write(line.encode())
            stream.flush()
    return sink.getvalue().to_pybytes()[:3000]


PACKED = gzip.compress(TEXT.encode())
BAD = [
    ("a.csv", TEXT.replace("39.5,17.4", "39.5 mm,17.4").encode(), "'bill_length_mm' has '39.5 mm' in row 2"),
    ("a.csv", (TEXT + "\n".join(LINES * 9) + ",").encode(), "row 3440 of .* has more cells"),
    ("a.csv", TEXT[:-12].encode(), "row 344 of .* has fewer cells"),
    ("a.csv", TEXT.replace("Dream", '"Dream', 2).encode(), "line 32 of .* quote"),
    ("a.csv", TEXT.replace("Adelie", "Adélie").encode("latin-1"), "UTF-8.*--encoding"),
    ("a.csv", TEXT.encode("utf-16-le"), "--encoding"),
    ("a.csv", (TEXT + TEXT).encode(), "header again in row 345"),
    ("a.csv", b"a,a\n1,2\n", "more than one column named 'a'"),
    ("a.csv", b"a,b\n", "no rows"),
    ("a.csv", b"", "empty"),
    ("a.csv", b"a," * 5000 + b"a\n", "5,001 columns, over the limit"),
    ("a.csv.zst", cut_zstd(), "truncated or damaged"),
    ("a.csv.gz", PACKED[:-40], "truncated or damaged"),
    ("a.csv.gz", PACKED[:-8] + b"\0" * 4 + PACKED[-4:], "truncated or damaged"),
    ("a.csv.gz", gzip.compress(b" " * 2**20) * 1025, "unpacks to more than the limit"),
    ("a.xlsx", TEXT.encode(), "not an .xlsx workbook: it is text"),
    ("a.parquet", TEXT.encode(), "a.parquet is damaged, or not a Parquet file"),
]


@pytest.mark.parametrize(("name", "content", "message"), BAD, ids=range(len(BAD)))
def test_a_bad_file_names_the_cause(name, content, message, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=message):
        learn(reading.read(tmp_path / name))


def test_another_encoding_is_read_when_it_is_named(tmp_path):
    (tmp_path / "t.csv").write_bytes("größe,b\né,2\n".encode("cp1252"))
    assert reading.read(tmp_path / "t.csv", "cp1252").to_dict("list") == {"größe": ["é"], "b": ["2"]}


def test_a_formula_without_a_value_is_refused(tmp_path):
    with pytest.raises(ValueError, match=r"cell A3 .* formula"):
        reading.read(workbook(tmp_path / "t.xlsx", [["a", "b"], [1, 2], ["=1+1", 3]]))


def test_an_unnamed_index_of_times_is_a_column(tmp_path):
    frame = pd.DataFrame({"a": np.sin(range(30))}, pd.date_range("2023", periods=30).to_numpy())
    frame.to_csv(tmp_path / "t.csv")
    frame.to_parquet(tmp_path / "t.parquet")
    for name in ("t.csv", "t.parquet"):
        schema, values = learn(reading.read(tmp_path / name))
        np.testing.assert_array_equal(values[:, schema.names.index("Unnamed: 0")], 19_358 + np.arange(30))


def test_parquet_keeps_its_types_and_gives_text_names(tmp_path):
    parquet.write_table(pa.table({"id": [2**53 + 1, None]}), tmp_path / "t.parquet")
    assert reading.read(tmp_path / "t.parquet")["id"][1] == 2**53 + 1
    for names, expected in (([0, 1], ["0", "1"]), (pd.MultiIndex.from_tuples([("a", "m"), ("b", "")]), ["a m", "b"])):
        pd.DataFrame([[1, 2]], columns=names).to_parquet(tmp_path / "t.parquet")
        assert list(reading.read(tmp_path / "t.parquet")) == expected
