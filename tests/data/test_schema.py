"""From data frames to numbers, and back."""

import itertools
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bcde_tf.data import problem
from bcde_tf.data.tables.columns import Category, Whole
from bcde_tf.data.tables.schema import Schema

ROWS = np.arange(60)


def learn(target=False, kinds=None, **columns):
    return Schema.learn(pd.DataFrame(columns), kinds or {}, target, False)


def test_kinds_are_inferred_overridden_and_stored():
    columns = {
        "real": ROWS / 7,
        "whole": ROWS * 1.0,
        "text": np.array(["a", "b", "?"])[ROWS % 3],
        "flag": ROWS > 9,
        "coded": pd.Categorical(ROWS % 4),
        "day": [f"2024-03-{day % 28 + 1:02}" for day in ROWS],
        "spelled": [f"{row}" for row in ROWS],
        "zip": ROWS % 5,
        "id": [f"row {row}" for row in ROWS],
    }
    with pytest.warns(UserWarning, match="'id' holds unique text"):
        schema, rows = learn(kinds={"zip": "category"}, **columns)
    assert schema.describe() == "real: real; whole: whole, spelled; category: text, flag, coded, zip; date: day"
    stored = Schema.from_json(json.loads(json.dumps(schema.to_json())))
    other = pd.DataFrame(columns).iloc[:, ::-1].drop(columns="id").assign(extra=1).rename(columns=str.upper)
    np.testing.assert_array_equal(stored.encode("x", other), rows)
    with pytest.raises(ValueError, match="x has no column 'flag'"):
        stored.encode("x", other.drop(columns="FLAG"))


@given(st.lists(st.floats(0.05, 0.95), min_size=1, max_size=5))
def test_the_questions_of_a_category_make_a_distribution_that_its_draws_follow(yes):
    column = Category("c", tuple("abcdef"[: len(yes) + 1]))
    answers = column.encode(pd.Series(column.levels))
    by_score = np.nanprod(np.where(answers == 1, yes, (1 - answers) * np.subtract(1, yes)), 1)
    draws = np.array(list(itertools.product([0, 1], repeat=len(yes))))
    by_draws = np.bincount(column.decode(draws), np.where(draws, yes, np.subtract(1, yes)).prod(1))
    np.testing.assert_allclose(by_score, by_draws)


@given(st.lists(st.integers(0, 12), unique=True, max_size=4))
def test_every_count_has_one_code_whatever_the_common_values(common):
    column, counts = Whole("n", tuple(map(float, common)), counts=True), np.arange(30.0)
    coded = column.encode(counts)
    np.testing.assert_array_equal(column.decode(coded), counts)
    np.testing.assert_array_equal(coded[~np.isin(counts, common), -1], np.arange(30 - len(common)))


@pytest.mark.parametrize("others", [ROWS[:9] * 100 + 50, ROWS[:9] + 0.3])
def test_a_value_in_most_rows_is_a_level_and_not_a_density(others):
    schema, rows = learn(True, gain=np.r_[np.zeros(51), others])
    assert schema.supports[0] == "bit"
    assert np.isnan(rows[:51, 1]).all()
    np.testing.assert_array_equal(schema.decode(rows)[:, 0], np.r_[np.zeros(51), others])


def test_a_date_is_the_same_in_every_spelling_and_gives_hour_weekday_and_season():
    moments = pd.Series(pd.date_range("2024-01-01", periods=60, freq="77h"))
    schema, rows = learn(day=moments)
    spellings = ["%Y-%m-%dT%H:%M:%SZ", "%d.%m.%Y %H:%M", "%m/%d/%y %I:%M %p", "%d/%m/%Y %H:%M", "%b %d, %Y %H:%M"]
    forms = [moments.astype("datetime64[s]"), moments.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")]
    for form in forms + [moments.dt.strftime(spelling) for spelling in spellings]:
        np.testing.assert_array_equal(learn(day=form)[1], rows)
    np.testing.assert_array_equal(
        [np.cumprod(part == 0, 1).sum(1) for part in (rows[:, :23], rows[:, 23:29])],
        [moments.dt.hour, moments.dt.day_of_week],
    )
    np.testing.assert_allclose(rows[:, 30], np.cos(2 * np.pi * moments.dt.day_of_year / 366), atol=0.04)
    with pytest.raises(ValueError, match=r"'01/02/2024' in row 0.*day or the month"):
        schema.encode("x", pd.DataFrame({"day": ["01/02/2024"]}))


def test_unseen_levels_and_wild_cells_are_blank_with_a_warning():
    with pytest.warns(UserWarning, match="'size'.*-9999 in row 3"):
        schema, rows = learn(True, colour=np.array(["red", "blue"])[ROWS % 2], size=np.where(ROWS == 3, -9999, ROWS))
    assert schema.supports == ["bit", "count"]
    assert np.argwhere(np.isnan(rows)).tolist() == [[3, 1]]
    with pytest.warns(UserWarning, match="'colour'.*green"):
        new = schema.encode("y", pd.DataFrame({"colour": ["green", "BLUE "], "size": [1, 10**6]}))
    np.testing.assert_array_equal(new, [[np.nan, 1], [1, 10**6]])
    for impossible in (-1, 2.5):
        with pytest.raises(ValueError, match=r"row 0.*counts"):
            schema.encode("y", pd.DataFrame({"colour": ["red"], "size": [impossible]}))


def test_rows_are_sorted_by_their_blanks_and_all_are_counted():
    x = pd.DataFrame({"a": np.where(ROWS < 7, np.nan, ROWS / 7), "b": np.where(ROWS < 9, None, ROWS / 9)})
    y = pd.DataFrame({"c": np.where((ROWS < 2) | (ROWS > 45), np.nan, ROWS / 3)}).assign(d=lambda f: f["c"][:30] / 2)
    found = problem.prepare(x, y, x[["b", "a"]][-3:], None, None, None, False, 0)
    assert found.describe()[-1] == "Rows: 39 pairs, 17 unpaired x, 5 unpaired y, 2 blank and left out"
    np.testing.assert_allclose(found.data.y_unlabeled[:, 0], ROWS[2:7] / 3)
    np.testing.assert_allclose(found.data.x_unlabeled[:, 0], np.r_[57:60, 46:60] / 7)


@pytest.mark.parametrize(
    ("column", "target", "message"),
    [
        ([*map(str, ROWS[:20]), "tall"], False, "'tall' in row 20"),
        (["1,234", "5,678"], False, "decimals or thousands"),
        ([1.5, np.inf], False, "'inf' in row 1"),
        (["2024-01-05"] * 9 + ["soon"], False, "'soon' in row 9: it is not a date"),
        (["2024-01-05", "2024-01-06"], True, "only be in x"),
        ([f"level {i // 2}" for i in range(1100)], False, "550 levels, over the limit"),
        ([None, None], True, "blank in every row"),
    ],
)
def test_what_cannot_be_read_is_named(column, target, message):
    with pytest.raises(ValueError, match=message):
        learn(target, a=column)


@pytest.mark.parametrize(
    ("columns", "supports"),
    [
        ([ROWS % 2, ROWS / 7, 0 * ROWS], ["bit", "real", "real"]),
        ([ROWS % 2, ROWS, -ROWS, 0 * ROWS], ["count", "count", "whole", "count"]),
        ([ROWS.astype(np.uint8)], ["byte"]),
    ],
)
def test_each_column_of_an_array_gets_its_support(columns, supports):
    assert problem.prepare(ROWS, np.stack(columns, 1), None, None, None, None, False, 0).y.supports == supports


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ({"colour": ["<b>red</b>", *["red", "blue"] * 30]}, "'<b>red</b>' in only one row"),
        ({"Date": 45_000 + ROWS}, "'Date' is read as numbers"),
    ],
)
def test_a_likely_slip_gets_a_warning_unless_the_kind_is_given(column, message, recwarn):
    with pytest.warns(UserWarning, match=message):
        learn(**column)
    learn(kinds={"colour": "category", "Date": "whole"}, **column, day=np.arange(len(*column.values())))
    assert not recwarn.list
