"""Sentinels, copies, totals and cells: what is guessed of a table before any model sees it."""

import io
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from helpers import learn
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet
from sklearn.model_selection import PredefinedSplit

from bcde_tf.data.problem import Given, Options, prepare
from bcde_tf.data.tables import reading, sentinels, writing

NORMAL = np.random.RandomState(0).randn(400)


@given(st.sampled_from([-9999, 999, -999.25, 9.97e36, 12345, -32768]), st.integers(5, 360), st.booleans())
def test_a_sentinel_is_found_at_any_share(code, count, whole):
    values = np.round(5 * NORMAL) if whole else NORMAL
    assert sentinels.find(np.r_[values, np.full(count * 5, code)]) == (code,)


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        (np.r_[NORMAL, -9999, -8888, 9999], (-9999, -8888, 9999)),
        (np.r_[np.exp(10 + NORMAL), -9999], (-9999,)),
        (np.r_[np.arange(100) % 5 + 1, 99, 99], (99,)),
        (np.r_[NORMAL, np.float32(-999.9)], (float(np.float32(-999.9)),)),
        (np.r_[NORMAL, 812.5, 1403.25, 977.75], ()),
        (np.r_[1000 + NORMAL, np.zeros(50)], ()),
        (np.tile([1.0, 2, 5, 100], 20), ()),
        (np.tile([0.0, 999], 20), ()),
        (np.r_[np.linspace(1, 41_000, 100), np.full(9, 99_999)], ()),
        (np.arange(100.0), ()),
    ],
)
def test_codes_are_told_from_data(values, codes):
    assert sentinels.find(values) == codes


def pairs_of(x, y, **more):
    return len(prepare(Given(x, y, **more), Options()).x)


def test_repeats_of_a_level_are_observations_and_those_of_a_measurement_are_copies():
    rows = np.arange(240) % 60
    places = pd.DataFrame({"city": [f"c{i}" for i in rows], "latitude": NORMAL[rows]})
    assert pairs_of(places, rows % 15) == pairs_of(rows, rows % 15) == 240
    assert pairs_of(places[["latitude"]], rows % 15) == 60
    assert pairs_of(np.arange(60) % 3, NORMAL[:60], sample_weight=np.full(60, 2500.5)) == 60
    assert pairs_of([0, 0, 1, 1], [0, 1, 0, 1], sample_weight=[30, 10, 5, 25]) == 70
    with pytest.raises(ValueError, match="at least 10"):
        pairs_of(NORMAL[:3], NORMAL[3:6], sample_weight=[50, 50, 50])


def test_a_predefined_split_counts_the_rows_that_are_no_pairs():
    x, cv = np.arange(60.0), PredefinedSplit([-1] * 45 + [0] * 15)
    problem = prepare(Given(x, np.where(x < 5, np.nan, x), sample_weight=x != 50), Options(cv=cv))
    assert list(problem.x[problem.folds.judging[0].held, 0]) == [*range(45, 50), *range(51, 60)]


def test_floats_too_large_to_have_fractions_are_no_whole_numbers():
    assert learn(pd.DataFrame({"joules": 1e20 * (10 + NORMAL)}), target=True)[0].describe() == "positive: joules"


def test_later_cells_are_read_as_training_showed():
    schema, _ = learn(pd.DataFrame({"day": ["12.31.2023", "01.15.2023"], "lift": ["0", "1"]}))
    later = schema.read("x", pd.DataFrame({"day": ["02.11.2023", "2023-02-11"], "lift": ["False", "TRUE"]})).values
    assert (later[0, 0], list(later[:, 1])) == (later[1, 0], [0, 1])
    with pytest.raises(ValueError, match="the other cells are numbers"):
        schema.read("x", pd.DataFrame({"day": ["2023-02-11"] * 2, "lift": ["2", "True"]}))


def test_null_is_a_level_only_where_a_category_is_declared():
    frame = pd.DataFrame({"result": ["NULL", "effect", "harm"] * 9})
    levels = [len(learn(frame, True, kinds)[0].columns[0].levels) for kinds in (None, {"result": "category"})]
    assert levels == [2, 3]


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
@pytest.mark.parametrize(
    ("last", "is_data"),
    [(["Total", 36, None], False), ([None, 36, 4.0], False), (["Total", 9, 0.5], True), (["Shell", 36, 0.5], True)],
)
def test_a_last_row_of_totals_is_left_out_with_a_warning(suffix, last, is_data, tmp_path, recwarn):
    rows = [*([f"firm {i}", i, 0.5] for i in range(1, 9)), last]
    writing.write(pd.DataFrame(rows, columns=["name", "sales", "share"]), path := tmp_path / f"t.{suffix}")
    assert (len(reading.read(path)), len(recwarn)) == ((9, 0) if is_data else (8, 1))


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_odd_text_comes_back_as_it_was(suffix, tmp_path):
    notes = ["one\rtwo", "Order_x0020_Date", "bell\x07", *["long" * 50_000] * (suffix == "csv")]
    writing.write(pd.DataFrame({"note": notes, "n": 1}), path := tmp_path / f"t.{suffix}")
    assert list(reading.read(path)["note"]) == notes


def test_a_shared_string_that_looks_like_an_escape_is_unescaped_once(tmp_path):
    """openpyxl may write text inline, so the shared strings are put in by hand."""
    book = openpyxl.Workbook()
    book.active.append([7])
    book.active.append([8])
    book.save(plain := io.BytesIO())
    namespace = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
    kind = "application/vnd.openxmlformats-officedocument.spreadsheetml.sharedStrings+xml"
    with zipfile.ZipFile(plain) as source, zipfile.ZipFile(tmp_path / "t.xlsx", "w") as changed:
        for name in set(source.namelist()) - {"xl/sharedStrings.xml"}:
            text = source.read(name).decode().replace('t="n"><v>7<', 't="s"><v>0<')
            changed.writestr(
                name, text.replace("</Types>", f'<Override PartName="/s.xml" ContentType="{kind}"/></Types>')
            )
        for name in ("s.xml", "xl/sharedStrings.xml"):
            changed.writestr(name, f'<sst xmlns="{namespace}"><si><t>Order_x005F_x0020_Date</t></si></sst>')
    assert list(reading.read(tmp_path / "t.xlsx")) == ["Order_x0020_Date"]


def test_string_views_are_text_and_spaces_are_no_separator(tmp_path):
    parquet.write_table(pa.table({"town": pa.array(list("abab"), pa.string_view())}), tmp_path / "t.parquet")
    assert learn(reading.read(tmp_path / "t.parquet"))[0].describe() == "category: town"
    (tmp_path / "t.csv").write_text(pd.DataFrame(NORMAL[:30].reshape(10, 3), columns=list("ugz")).to_string())
    with pytest.raises(ValueError, match="spaces as its separator"):
        reading.read(tmp_path / "t.csv")
    (tmp_path / "t.csv").write_text("home town\nNew York\nSan Jose\n")
    assert reading.read(tmp_path / "t.csv").shape == (2, 1)
