import gzip
import hashlib
import json
from pathlib import Path

import numpy as np
import pytest

from bcde_tf import load_task
from bcde_tf.data.images import mnist

CHECKSUMS = json.loads((Path(__file__).parents[1] / "reference/mnist_checksums.json").read_text())


def sha256(array):
    assert array.dtype == np.uint8
    return hashlib.sha256(array.tobytes()).hexdigest()


@pytest.mark.parametrize(("split", "key"), [("train", "train"), ("validation", "valid"), ("test", "test")])
def test_shipped_images_are_the_authors(split, key):
    images = mnist.load().images[split]
    assert {"ones": images.sum(), "sha256": sha256(images)} == CHECKSUMS["binarized"][key]
    assert mnist.SHA256[split] == CHECKSUMS["binarized"][key]["sha256"]


@pytest.mark.parametrize("case", CHECKSUMS["splits"], ids=lambda case: f"{case['task']}-{case['shift']}")
def test_tasks_are_the_authors(case):
    data = load_task("mnist", task=case["task"], n_labeled=case["n_labeled"], seed=case["seed"], shift=case["shift"])
    arrays = {"x_labeled": data.x, "y_labeled": data.y, "x_unlabeled": data.x_unlabeled}
    arrays["x_test"], arrays["y_test"] = data.test
    assert {name: sha256(arrays[name]) for name in case["sha256"]} == case["sha256"]


@pytest.mark.parametrize("task", ["q1", "q2", "q3", "td"])
def test_x_and_y_make_the_picture_again(task):
    data = load_task("mnist", task=task)
    np.testing.assert_array_equal(data.to_images(*data.test), mnist.load().images["test"][..., 0])
    assert data.to_images(data.x[:5], np.stack([data.y[:5]] * 3)).shape == (3, 5, 28, 28)


def test_labels_and_shifts_follow_their_images():
    plain = load_task("mnist", task="td", n_labeled=100, seed=3)
    shifted = load_task("mnist", n_labeled=100, seed=3, shift="sensitive")
    np.testing.assert_array_equal(shifted.labels["labeled"], np.repeat(np.arange(10), 10))
    assert set(shifted.shifts["labeled"]) == set(range(-4, 5))
    before, after = plain.to_images(plain.x, plain.y), shifted.to_images(shifted.x, shifted.y)
    for old, new, shift in zip(before, after, shifted.shifts["labeled"], strict=True):
        np.testing.assert_array_equal(new[:, 4 + shift : 24 + shift], old[:, 4:24])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"task": "q4"}, "task must be one of"),
        ({"task": "q1", "shift": "invariant"}, "only the task td"),
        ({"shift": "left"}, "shift must be one of"),
        ({"n_labeled": 55}, "multiple of 10"),
        ({"n_labeled": 49_000}, "multiple of 10 up to"),
        ({"n_labeled": 60_000}, "n_labeled must be"),
    ],
)
def test_impossible_tasks_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        load_task("mnist", **options)


def test_rebuild_names_missing_archives(tmp_path):
    with pytest.raises(ValueError, match="lacks train-images-idx3"):
        mnist.rebuild(tmp_path)


def test_a_data_dir_is_read_and_a_damaged_archive_is_named(tmp_path):
    for name in mnist.ARCHIVES:
        shape = [12, 4, 4] if "images" in name else [12]
        content = np.array([0, *shape], ">u4").tobytes() + bytes([1]) * int(np.prod(shape))
        (tmp_path / name).write_bytes(gzip.compress(content))
    assert load_task("mnist", data_dir=tmp_path).x.shape == (10, 4)
    for damaged in (gzip.compress(content)[:-9], gzip.compress(content[:-1]), b"<html>"):
        (tmp_path / name).write_bytes(damaged)
        with pytest.raises(ValueError, match=f"{name} is truncated or damaged"):
            mnist.rebuild(tmp_path)
