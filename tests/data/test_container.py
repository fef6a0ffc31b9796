import numpy as np
import pandas as pd
import pytest
from helpers import make

import bcde_tf
from bcde_tf import SemiSupervisedData

X, Y = np.arange(60.0).reshape(20, 3), np.arange(20.0)


def with_value(array, row, value):
    changed = array.copy()
    changed[row] = value
    return changed


def test_validation_pairs_are_held_out_by_seed():
    data = SemiSupervisedData(X, Y)
    assert sorted([*data.y, *data.validation[1]]) == list(Y)
    np.testing.assert_array_equal(data.validation[0][:, 0], 3 * data.validation[1])
    assert len(data.y) == 16
    assert list(SemiSupervisedData(X, Y).y) == list(data.y) != list(SemiSupervisedData(X, Y, seed=1).y)


def test_frames_lists_and_memory_maps_train_like_arrays(tmp_path):
    x = np.c_[X, Y > 9]
    np.save(tmp_path / "x.npy", x.astype(">i2"))
    mapped = np.load(tmp_path / "x.npy", mmap_mode="r")
    frame = pd.DataFrame(X).astype("Int64").assign(flag=Y > 9)
    forms = [
        SemiSupervisedData(x, Y),
        SemiSupervisedData(frame, pd.Series(Y, dtype="float16")),
        SemiSupervisedData(mapped, Y.astype(int).tolist()),
    ]
    losses = [make("gsnn", data, {"likelihood": "gaussian"}, epochs=1).fit().best_loss for data in forms]
    assert losses[0] == losses[1] == losses[2]
    assert np.shares_memory(SemiSupervisedData(x, Y, x_unlabeled=mapped).x_unlabeled, mapped)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"x": with_value(X, 7, np.nan)}, "x has nan in row 7"),
        ({"y_unlabeled": with_value(Y, 3, -np.inf)}, "y_unlabeled has -inf in row 3"),
        ({"x": pd.DataFrame(with_value(X, 5, np.nan)).astype("Int64")}, "x has nan in row 5"),
        ({"y": np.ma.masked_equal(Y, 4)}, "y has .* in row 4.*masked"),
        ({"y": Y[:19]}, "x has 20 rows and y has 19"),
        ({"x_unlabeled": X[:, :2]}, r"x_unlabeled has rows of shape \(2,\), where \(3,\)"),
        ({"validation": (X, Y[:3])}, "validation x has 20 rows and validation y has 3"),
        ({"validation": (X[:0], Y[:0])}, "validation holds no pairs"),
        ({"validation": X}, "validation must be a tuple"),
        ({"x": X[:0], "y": Y[:0]}, "no pairs"),
        ({"x": X.astype(str)}, "x must hold real numbers"),
        ({"x": X.astype(object)}, "x must hold real numbers"),
        ({"x": pd.DataFrame({"a": Y, "b": ["1"] * 20})}, "x must hold real numbers"),
        ({"x": X * 1j}, "x must hold real numbers"),
        ({"x": [[1, 2], [3]]}, "x is not a rectangular array"),
        ({"x": X[:, :0]}, "x must have a row of values"),
    ],
)
def test_bad_arrays_are_named(changes, message):
    with pytest.raises(ValueError, match=message):
        SemiSupervisedData(**{"x": X, "y": Y} | changes)


def test_columns_go_by_name_in_data_models_and_files(tmp_path):
    frame = pd.DataFrame(X % 7 + 0.5, columns=["a", "b", "c"])
    shuffled = frame[["c", "a", "b"]].assign(note="text")
    data = SemiSupervisedData(frame, Y, x_unlabeled=shuffled, validation=(shuffled, Y))
    np.testing.assert_array_equal([data.x_unlabeled, data.validation[0]], [frame, frame])
    make("gsnn", data).model.save(tmp_path / "m.keras")
    model = bcde_tf.load_model(tmp_path / "m.keras")
    np.testing.assert_array_equal(model.encode(shuffled), model.encode(frame.to_numpy()))
    with pytest.raises(ValueError, match="x has no column 'b'"):
        model.encode(shuffled.drop(columns="b"))
    with pytest.warns(UserWarning, match="shares no column name"):
        np.testing.assert_array_equal(model.encode(frame.add_prefix("other ")), model.encode(frame))
    again = SemiSupervisedData(frame[["c", "a", "b"]], Y, validation=(frame, Y))
    np.testing.assert_array_equal(bcde_tf.ConditionalTrainer(model, again).data.x, frame)


@pytest.mark.parametrize("label", ["day", 0])
def test_a_date_is_days_whatever_its_unit_or_zone(label):
    days = pd.Series(np.datetime64("1970-01-11", "s") + Y.astype("timedelta64[D]"))
    for column in (days, days.astype("datetime64[ns]"), days.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")):
        np.testing.assert_array_equal(SemiSupervisedData(column.to_frame(label), Y, validation=(Y, Y)).x[:, 0], 10 + Y)
