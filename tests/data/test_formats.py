"""What a cell means, in training and ever after."""

import datetime
import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from helpers import learn

from bcde_tf.data.tables.schema import Schema

NAN = np.nan


def days(*moments):
    return [(pd.Timestamp(each) - pd.Timestamp(0)) / pd.Timedelta(days=1) for each in moments]


def trained(kinds=None, target=False, **columns):
    """A function that reads later cells, with the schema as a model file would give it back."""
    schema, _ = learn(pd.DataFrame({name: np.resize(cells, 60) for name, cells in columns.items()}), target, kinds)
    schema = Schema.from_json(json.loads(json.dumps(schema.to_json())))
    return lambda **later: schema.read("x", pd.DataFrame(later)).values.T.tolist()


MEANINGS = [
    (["12%", "3.5%", "0"], [12, 3.5, 0]),
    (["$1,200.50", "($3)", "-$4", "5"], [1200.5, -3, -4, 5]),
    (["1.234,5", "2", "1 000,25"], [1234.5, 2, 1000.25]),
    (["5 kg", "2.5 kg"], [5, 2.5]),
    (["1.5", "-", "n/a", "#DIV/0!", "\u22122"], [1.5, NAN, NAN, NAN, -2]),
    (["<0.5", ">9", *"12345"], [0.25, 9, 1, 2, 3, 4, 5]),
    ([1.234, "2,5"], [1.234, 2.5]),
    (["06:00", "6:00 PM", "36:00:00"], [0.25, 0.75, 1.5]),
    ([datetime.time(6), datetime.time(12)], [0.25, 0.5]),
    ([datetime.timedelta(hours=6), datetime.timedelta(days=2)], [0.25, 2]),
    (pd.array([datetime.timedelta(hours=6), None], pd.ArrowDtype(pa.duration("s"))), [0.25, NAN]),
    (["20141013T060000", "20141014T000000"], days("2014-10-13 06:00", "2014-10-14")),
    (["2015-01", "2016-12"], days("2015-01-01", "2016-12-01")),
    (["2015Q3", "2020-W05", "Jan 2015", "5-Mar-99"], days("2015-07-01", "2020-01-27", "2015-01-01", "1999-03-05")),
    (["15/03/55", "30/01/80"], days("1955-03-15", "1980-01-30")),
    (["12/31/98", "01/02/03"], days("1998-12-31", "2003-01-02")),
    (["01.02.2024", "03.04.2024"], days("2024-02-01", "2024-04-03")),
    (["2023-07-04 12:00:00 GMT+0200", "2023-07-04T12:00-03:00"], days("2023-07-04 10:00", "2023-07-04 15:00")),
]


@pytest.mark.parametrize(("cells", "expected"), MEANINGS, ids=range(len(MEANINGS)))
def test_cells_mean_what_they_say(cells, expected):
    np.testing.assert_allclose(learn(pd.DataFrame({"a": cells}))[1][:, 0], expected, rtol=1e-12)


@pytest.mark.parametrize(
    ("cells", "levels"),
    [
        (["AA", "Aa", "aa"], 3),
        (["AABB", "aabb"], 2),
        (["042", "42"], 2),
        (["NA", "EU", "APAC"], 3),
        (["Na", "K"], 2),
        (["yes", ""], 2),
        (["<10", "10-20", ">20"], 3),
        (["12345678901234567", "12345678901234568"], 2),
        (pd.Categorical(["NA", "null", "x"]), 3),
    ],
    ids=range(9),
)
def test_what_may_carry_meaning_is_neither_merged_nor_dropped(cells, levels):
    schema, values = learn(pd.concat([pd.DataFrame({"a": cells})] * 4))
    assert (schema.columns[0].kind, len(set(values[:, 0])), np.isnan(values).any()) == ("category", levels, False)


def test_a_word_in_two_spellings_is_one_level_and_na_among_words_is_blank():
    with pytest.warns(UserWarning, match="are one level"):
        schema, values = learn(pd.DataFrame({"sex": ["male", "MALE", "female", "NA"]}), target=True)
    np.testing.assert_array_equal(values[:, 0], [0, 0, 1, NAN])
    assert (
        len(learn(pd.DataFrame({"sex": ["male", "MALE", "NA"]}), True, {"sex": "category"})[0].columns[0].levels) == 3
    )
    assert schema.columns[0].levels[1] == "female"


def test_a_format_is_learnt_once_and_a_plainly_different_one_is_followed():
    read = trained(amount=["1.234,75", "2,5"], count=["1.200", "950"], when=["25/07/2023", "01/02/2023"])
    assert read(amount=["5.250"], count=["1.300"], when=["04/07/2023"]) == [[5250], [1300], days("2023-07-04")]
    later = read(amount=["5.25", "1"], count=["1.300", "1"], when=["04/07/2023", "12/31/2023"])
    assert later == [[5.25, 1], [1.3, 1], days("2023-04-07", "2023-12-31")]
    assert read(amount=[5.25], count=[1.3], when=[45111.5]) == [[5.25], [1.3], days("2023-07-04 12:00")]


def test_a_declared_convention_settles_what_no_cell_shows():
    read = trained({"a": "decimal-point", "b": "day-first", "c": "date"}, a=["1,234"], b=["01/02/2024"], c=[45_000])
    assert read(a=["2,500"], b=["03/04/2024"], c=["2023-07-04"]) == [[2500], days("2024-04-03"), days("2023-07-04")]


def test_levels_are_recognised_as_other_programs_write_them():
    read = trained({"code": "category"}, flag=[True, True, False], code=["007", "007", "042"])
    assert read(flag=[1, 0, "TRUE", "no"], code=[7, 42.0, "042", "7"]) == [[0, 1, 0, 1], [0, 1, 1, 0]]
    assert trained(town=["Bern", "Bern", "L'Isle"])(town=["L\u2019Isle"]) == [[1]]


@pytest.mark.parametrize(
    ("before", "later", "message"),
    [
        (["12%", "50%"], [0.12], "may be a fraction"),
        (["$1", "$2.5"], ["€3"], r"training had it in \$"),
        (["1.5", "2"], ["15%"], "with no unit"),
        (["2024-01-05", "2024-01-06"], ["01/02/2024"], "the day or the month"),
    ],
)
def test_a_later_cell_that_may_mean_something_else_is_refused(before, later, message):
    with pytest.raises(ValueError, match=f"column 'a' has .*{message}"):
        trained(a=before)(a=later)


@pytest.mark.parametrize(
    ("column", "target", "message"),
    [
        ([*map(str, range(20)), "tall"], False, "'tall' in row 20.*--kind a=category"),
        ([*map(str, range(30)), *["ND"] * 30], False, "'ND' in row 30"),
        (["1,234", "5,678"], False, "decimals or thousands.*--kind a=decimal-point"),
        (["$1", "$2", "€3"], False, "one unit"),
        ([f"{i}.5 {['kg', 'g'][i % 2]}" for i in range(30)], False, "different units.*--ignore a"),
        ([1.5, np.inf], False, "'inf' in row 1"),
        ([[1], [2, 3]], False, "lists.*--ignore a"),
        (["2024-01-05"] * 9 + ["soon"], False, "'soon' in row 9: it is not a date"),
        (["2024-01-05 10:00 CST"], False, "zones as"),
        (["2024-01-05", "2024-01-06"], True, "only be in x"),
        (["<0.5", *"123456"], True, "detection limit"),
        ([f"level {i // 2}" for i in range(1100)], False, "550 levels, over the limit"),
        ([None, None], True, "blank in every row"),
    ],
    ids=range(13),
)
def test_what_cannot_be_read_is_named(column, target, message):
    with pytest.raises(ValueError, match=message):
        learn(pd.DataFrame({"a": column}), target)


def test_a_sentinel_of_training_is_blank_later():
    with pytest.warns(UserWarning, match="'a'.*-9999 in row 59"):
        read = trained(a=np.r_[np.sin(range(59)), -9999])
    np.testing.assert_array_equal(read(a=[-9999, -50]), [[NAN, -50]])
