"""From data frames and arrays to numbers, and back."""

import itertools
import json

import numpy as np
import pandas as pd
import pytest
from helpers import learn
from hypothesis import given
from hypothesis import strategies as st

from bcde_tf.data.problem import Given, Options, prepare
from bcde_tf.data.tables.categories import Category
from bcde_tf.data.tables.quantities import Whole
from bcde_tf.data.tables.schema import Schema

ROWS = np.arange(60)


def test_kinds_are_inferred_overridden_and_stored():
    frame = pd.DataFrame({"real": ROWS / 7, "whole": ROWS * 1.0, "text": np.array(["a", "b", "?"])[ROWS % 3]})
    frame = frame.assign(flag=ROWS > 9, coded=pd.Categorical(ROWS % 4), day=[f"2024-03-{i % 28 + 1:02}" for i in ROWS])
    frame = frame.assign(spelled=ROWS.astype(str), zip=ROWS % 5, id=[f"row {row}" for row in ROWS])
    with pytest.warns(UserWarning, match="'id' holds unique text"):
        schema, values = learn(frame, kinds={"zip": "category"})
    assert schema.describe() == "real: real; whole: whole, spelled; category: text, flag, coded, zip; date: day"
    stored = Schema.from_json(json.loads(json.dumps(schema.to_json())))
    other = frame.iloc[:, ::-1].drop(columns="id").assign(extra=1).rename(columns=str.upper)
    np.testing.assert_array_equal(stored.read("x", other).values, values)
    with pytest.raises(ValueError, match="x has no column 'flag'"):
        stored.read("x", other.drop(columns="FLAG"))


@pytest.mark.parametrize(
    ("values", "declared", "kind"),
    [
        (ROWS / 7 - 1, None, "real"),
        (ROWS / 7, None, "positive"),
        (ROWS / 70, None, "0..1"),
        (np.minimum(ROWS * 2.1, 100), None, "0..100"),
        ([f"{row / 2}%" for row in ROWS], None, "0..100"),
        (ROWS, None, "count"),
        (ROWS - 1, None, "whole"),
        (ROWS, "real", "real"),
        (ROWS, "positive", "positive"),
        (ROWS / 7, "-1..9.5", "-1..9.5"),
        (ROWS % 5 + 1, "1..5", "whole 1..5"),
    ],
)
def test_a_target_gets_its_own_support(values, declared, kind):
    schema, _ = learn(pd.DataFrame({"a": values}), True, declared and {"a": declared})
    assert schema.columns[0].kind == kind


def test_a_value_outside_the_declared_support_is_refused():
    with pytest.raises(ValueError, match=r"'-1.0' in row 0: its kind is positive"):
        learn(pd.DataFrame({"a": ROWS / 7 - 1}), True, {"a": "positive"})


@given(st.lists(st.floats(0.05, 0.95), min_size=1, max_size=5))
def test_the_questions_of_a_category_make_a_distribution_that_its_draws_follow(yes):
    column = Category.of("c", "abcdef"[: len(yes) + 1].replace("", " ").split(), False, True)
    answers = column.encode(np.arange(len(yes) + 1.0))
    by_score = np.nanprod(np.where(answers == 1, yes, (1 - answers) * np.subtract(1, yes)), 1)
    draws = np.array(list(itertools.product([0, 1], repeat=len(yes))))
    by_draws = np.bincount(column.decode(draws, None).astype(int), np.where(draws, yes, np.subtract(1, yes)).prod(1))
    np.testing.assert_allclose(by_score, by_draws)


@given(st.lists(st.integers(0, 12), unique=True, max_size=4))
def test_every_count_has_one_code_whatever_the_common_values(common):
    column, counts = Whole("n", common=tuple(map(float, common)), counts=True), np.arange(30.0)
    coded = column.encode(counts)
    np.testing.assert_array_equal(column.decode(coded, None), counts)
    np.testing.assert_array_equal(coded[~np.isin(counts, common), -1], np.arange(30 - len(common)))


@pytest.mark.parametrize("others", [ROWS[:9] * 100 + 50, ROWS[:9] + 0.3])
def test_a_value_in_most_rows_is_a_level_and_not_a_density(others):
    schema, values = learn(pd.DataFrame({"gain": np.r_[np.zeros(51), others]}), True)
    rows = schema.encode(values)
    assert (schema.supports[0].kind, np.isnan(rows[:51, 1]).all()) == ("bit", True)
    np.testing.assert_array_equal(schema.decode(rows, None), values)


def test_a_date_is_the_same_in_every_spelling_and_gives_hour_weekday_and_season():
    moments = pd.Series(pd.date_range("2024-01-01", periods=60, freq="77h"), name="day")
    schema, values = learn(moments.to_frame())
    spellings = ["%Y-%m-%dT%H:%M:%SZ", "%d.%m.%Y %H:%M", "%m/%d/%y %I:%M %p", "%d/%m/%Y %H:%M", "%b %d, %Y %H:%M"]
    forms = [moments.astype("datetime64[s]"), moments.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")]
    for form in forms + [moments.dt.strftime(spelling) for spelling in spellings]:
        np.testing.assert_array_equal(learn(form.to_frame())[1], values)
    rows = schema.encode(values)
    answers = [np.cumprod(part == 0, 1).sum(1) for part in (rows[:, :23], rows[:, 23:29])]
    np.testing.assert_array_equal(answers, [moments.dt.hour, moments.dt.day_of_week])
    np.testing.assert_allclose(rows[:, 30], np.cos(2 * np.pi * moments.dt.day_of_year / 366), atol=0.04)


@pytest.mark.parametrize("form", [pd.DataFrame, np.array], ids=["frames", "arrays"])
def test_rows_are_sorted_by_their_blanks_and_all_are_counted(form):
    x = np.c_[np.where(ROWS < 7, np.nan, ROWS / 7), np.where(ROWS < 9, np.nan, ROWS / 9)]
    first = np.where((ROWS < 2) | (ROWS > 45), np.nan, ROWS / 3)
    found = prepare(Given(form(x), form(np.c_[first, np.where(ROWS < 30, first / 2, np.nan)]), x[-3:]), Options())
    assert found.describe()[-1] == "Rows: 39 pairs, 17 unpaired x, 5 unpaired y, 2 blank and left out"
    np.testing.assert_allclose(found.y_unlabeled[:, 0], ROWS[2:7] / 3)
    np.testing.assert_allclose(found.x_unlabeled[:, 0], np.r_[57:60, 46:60] / 7)


@pytest.mark.parametrize("outcome", ["decided", "noisy"])
def test_equal_pairs_of_coarse_values_are_no_copies(outcome):
    generator = np.random.RandomState(0)
    if outcome == "decided":
        x = generator.randint(2, size=(300, 5))
        y = x.sum(1) % 2
    else:
        x, y = generator.randn(20, 3).repeat(15, 0), generator.randint(2, size=300)
    assert len(prepare(Given(x, y), Options()).x) == 300


@pytest.mark.parametrize("mean", [1, 3, 10])
def test_plain_counts_get_no_ceiling(mean):
    samples = np.random.RandomState(0).poisson(mean, (50, 300)).astype(float)
    assert {Whole.learn(values, None, name="y").kind for values in samples} == {"count"}


def test_a_categorical_stays_one_though_the_unpaired_rows_have_other_levels():
    x, more = (pd.DataFrame({"code": pd.Categorical(np.resize(codes, 60))}) for codes in ([10, 20], [10, 40]))
    assert prepare(Given(x, ROWS, more), Options()).x_schema.describe() == "category: code"


@pytest.mark.parametrize(
    ("dtype", "columns", "kind"), [(np.uint8, 2, "byte"), (np.uint8, 1, "count"), (int, 2, "count")]
)
def test_only_several_bytes_are_pixels(dtype, columns, kind):
    y = np.tile(ROWS % 9, (columns, 1)).T.astype(dtype)
    assert prepare(Given(ROWS, y), Options()).y_schema.supports[0].kind == kind


def test_a_sentinel_in_an_array_is_a_blank_cell():
    x = np.c_[np.where(ROWS == 7, -9999, ROWS % 30), ROWS]
    with pytest.warns(UserWarning, match="-9999 in row 7"):
        assert np.argwhere(np.isnan(prepare(Given(x, ROWS), Options()).x)).tolist() == [[7, 0]]


def test_an_age_is_no_level_where_it_would_name_a_subject():
    x = pd.DataFrame({"age": 30 + ROWS % 4})
    steps = [prepare(Given(x, ROWS, groups=g), Options()).x_schema.columns[0].steps for g in (None, ROWS % 4)]
    assert steps == [(30, 31, 32, 33), ()]


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ({"colour": ["<b>red</b>", *["red", "blue"] * 30]}, "'<b>red</b>' in only one row"),
        ({"Date": 45_000 + ROWS}, "'Date' is read as numbers"),
    ],
)
def test_a_likely_slip_gets_a_warning_unless_the_kind_is_given(column, message, recwarn):
    with pytest.warns(UserWarning, match=message):
        learn(pd.DataFrame(column))
    learn(pd.DataFrame(column), kinds={"colour": "category", "Date": "whole"})
    assert not recwarn.list
