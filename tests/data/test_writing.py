"""What passes through to an output file comes out as it went in."""

import openpyxl
import pandas as pd
import pytest

from bcde_tf.data.tables import reading, writing


def test_text_stays_text_in_a_spreadsheet(tmp_path):
    frame = pd.DataFrame({"=name": ["=1+1", "@a", "-2.5", "+x", "plain"], "code": list("01234"), "n": -1.5})
    writing.write(frame.assign(code="0" + frame["code"]), tmp_path / "t.csv")
    first_cells = [line.split(",")[0] for line in (tmp_path / "t.csv").read_text().split()]
    assert first_cells == ["'=name", "'=1+1", "'@a", "-2.5", "'+x", "plain"]
    writing.write(frame.assign(code="0" + frame["code"]), tmp_path / "t.xlsx")
    header, first, *_ = openpyxl.load_workbook(tmp_path / "t.xlsx").active
    found = [(cell.value, cell.data_type) for cell in (header[0], *first)]
    assert found == [("=name", "s"), ("=1+1", "s"), ("00", "s"), (-1.5, "n")]


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".parquet"])
def test_ids_codes_and_odd_text_survive(suffix, tmp_path):
    columns = {
        "id": pd.array([2**53 + 1, 2**60 + 3], "int64[pyarrow]"),
        "long": pd.array(["12345678901234567", "7"], "string"),
        "code": pd.array(["250.10", "250.1"], "string"),
        "self": pd.array(["line\vbreak", "_x0041_"], "string"),
    }
    writing.write(pd.DataFrame(columns), tmp_path / f"t{suffix}")
    found = reading.read(tmp_path / f"t{suffix}")
    assert {name: list(map(str, found[name])) for name in found} == {n: list(map(str, c)) for n, c in columns.items()}


def test_numbers_that_were_read_as_text_are_numbers_again(tmp_path):
    writing.write(pd.DataFrame({"a": ["1.5", "20", None]}, dtype="string"), tmp_path / "t.parquet")
    assert pd.read_parquet(tmp_path / "t.parquet")["a"].sum() == 21.5


def test_a_private_file_stays_private_and_a_link_stays_a_link(tmp_path):
    real, link = tmp_path / "real.csv", tmp_path / "link.csv"
    real.touch(0o600)
    link.symlink_to(real)
    writing.write(pd.DataFrame({"a": [1]}), link)
    assert (link.is_symlink(), real.read_text(), real.stat().st_mode & 0o777) == (True, "a\n1\n", 0o600)
