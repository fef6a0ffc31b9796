"""Folders of images as people have them."""

import numpy as np
import pytest
from PIL import Image

from bcde_tf import load_task
from bcde_tf.data.images.sets import Sizing

DRAWINGS = (np.random.RandomState(0).rand(12, 8, 8) < 0.4).astype(np.uint8)


def save(folder, images, suffix="png"):
    folder.mkdir(parents=True, exist_ok=True)
    for i, pixels in enumerate(images):
        Image.fromarray(pixels).save(folder / f"{i:02}.{suffix}", "JPEG" if suffix == "jfif" else None)
    return folder


def everything(task):
    return np.concatenate([task.to_images(*pairs) for pairs in ((task.x, task.y), task.validation, task.test)])


@pytest.mark.parametrize("ink", [0, 255])
def test_a_drawing_stands_out_from_its_transparent_ground(ink, tmp_path):
    clear = save(tmp_path / "a", [np.dstack([ink + 0 * d] * 3 + [255 * d]) for d in DRAWINGS])
    opaque = save(tmp_path / "b", 255 * (DRAWINGS if ink else 1 - DRAWINGS))
    np.testing.assert_array_equal(everything(load_task(clear)), everything(load_task(opaque)))


def test_masks_of_0_and_1_stay_as_they_are(tmp_path):
    assert everything(load_task(save(tmp_path, DRAWINGS), binarize=True)).sum() == DRAWINGS.sum()


def test_links_formats_and_pages_are_read_and_the_rest_is_named(tmp_path):
    folder = tmp_path / "f"
    save(folder / "a", DRAWINGS[:2], "jfif")
    save(folder / "b", DRAWINGS[:2], "avif")
    (folder / "linked").symlink_to(save(tmp_path / "elsewhere", DRAWINGS[:2]))
    (folder / "a/loop").symlink_to(folder)
    first, *others = map(Image.fromarray, DRAWINGS[:3])
    first.save(folder / "pages.tif", append_images=others)
    (folder / "phone.heic").write_bytes(b"")
    with pytest.warns(UserWarning, match=r"1 files, such as .*phone\.heic.*left out"):
        assert len(everything(load_task(folder))) == 9


def test_16_bit_colour_is_cut_with_a_warning(tmp_path):
    import tensorflow as tf

    for i in range(4):
        (tmp_path / f"{i}.png").write_bytes(tf.io.encode_png(np.full((4, 4, 3), 0x1234, np.uint16)).numpy())
    with pytest.warns(UserWarning, match="16 bits"):
        assert set(everything(load_task(tmp_path)).ravel()) == {0x12}


def test_train_and_test_subfolders_are_the_splits_and_hold_classes(tmp_path):
    for split, level in (("train", 0), ("Test", 200)):
        for label, name in enumerate(("cat", "dog")):
            save(tmp_path / split / name, 2 * np.roll(DRAWINGS, level // 100 + label, 1) + level + label)
    task = load_task(tmp_path)
    assert (len(task.x), task.x.max(), task.validation[0].max() <= 3, len(task.test[0])) == (20, 3, True, 24)
    np.testing.assert_array_equal(task.labels["test"], task.test[0][:, 0] % 2)


def test_a_folder_named_mnist_is_the_users_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mnist").mkdir()
    assert len(load_task("mnist").x) == 50_000
    save(tmp_path / "mnist", DRAWINGS)
    with pytest.warns(UserWarning, match="not the data set mnist"):
        assert len(load_task("mnist", n_labeled=3).x_unlabeled) == 5


@pytest.mark.parametrize(("crop", "bright"), [(None, 0.5), (True, 1), (10, 1)])
def test_mixed_sizes_are_squashed_or_cropped(crop, bright, tmp_path):
    save(
        tmp_path,
        [np.pad(np.full((side, side), 255, np.uint8), [(0, 0), (side // 2,) * 2]) for side in (20, 40, 60, 80)],
    )
    with pytest.raises(ValueError, match="--size"):
        load_task(tmp_path)
    task = load_task(tmp_path, size=6, crop=crop, architecture="conv")
    assert task.x.shape[1:] == task.y.shape[1:] == (3, 6, 1)
    assert everything(task).mean() / 255 == pytest.approx(bright, abs=0.03)


@pytest.mark.parametrize("mode", ["L", "P", "RGBA"])
def test_a_tiff_that_lies_on_its_side_is_turned_upright(mode, tmp_path):
    upright = Image.fromarray(np.random.RandomState(0).randint(0, 256, (6, 10), np.uint8)).convert(mode)
    for i in range(6):
        upright.rotate(90, expand=True).save(tmp_path / f"{i}.tif", tiffinfo={274: 6})
    task = load_task(tmp_path)
    np.testing.assert_array_equal(task.to_images(task.x, task.y)[0], upright.convert("L"))


def photos(count, height, width):
    """Smooth ones, which a JPEG keeps well."""
    coarse = np.random.RandomState(0).randint(0, 256, (count, 3, 3, 3), np.uint8)
    return np.array([Image.fromarray(each).resize((width, height)) for each in coarse])


@pytest.mark.parametrize("task", ["q1", "td", "centre", np.indices((36, 48)).sum(0) < 40])
@pytest.mark.parametrize(("size", "crop"), [(8, None), (8, True), (12, 36), (60, None)])
def test_nothing_of_the_hidden_part_reaches_x_through_resizing(task, size, crop, tmp_path):
    images = photos(8, 36, 48)
    first = load_task(save(tmp_path / "a", images), task, size=size, crop=crop)
    black, sizing = Image.new("RGB", (size, size)), Sizing.of(size, crop)
    painted = np.array([sizing.pasted(black, first.mask, Image.fromarray(image)) for image in images])
    for source in (save(tmp_path / "b", painted), painted):
        second = load_task(source, task, size=size, crop=crop)
        np.testing.assert_array_equal(second.x, first.x)
        assert second.y.mean() < 0.3 * first.y.mean()
    # And x is still what a plain resize gives, but for a little at its edge.
    plain = np.array([sizing.resized(Image.fromarray(image), "") for image in images])
    assert abs(load_task(plain, first.mask).x.astype(int) - first.x).mean() < 2


def test_copies_stay_in_one_split_also_when_they_were_saved_again(tmp_path):
    images = photos(30, 16, 16)
    for folder, suffix in (("phone", "png"), ("backup", "png"), ("mail", "jpg")):
        save(tmp_path / folder, images, suffix)
    task = load_task(tmp_path)
    splits = [task.to_images(*pairs).astype(int) for pairs in ((task.x, task.y), task.validation, task.test)]
    shown = [{abs(images - image).sum((1, 2, 3)).argmin() for image in split} for split in splits]
    assert ([len(each) for each in shown], [len(each) for each in splits]) == ([20, 5, 5], [60, 15, 15])


def test_a_test_image_with_a_copy_among_the_training_images_joins_them(tmp_path):
    images = photos(20, 8, 8)
    save(tmp_path / "train", images[:14]), save(tmp_path / "test", images[12:])
    with pytest.warns(UserWarning, match="2 held-out images"):
        task = load_task(tmp_path)
    assert len(task.test[0]) == 6


@pytest.mark.parametrize("images", [DRAWINGS, DRAWINGS > 0, photos(12, 8, 8), photos(12, 8, 8) / 255])
def test_an_array_is_a_source_under_any_mask(images):
    mask = np.random.RandomState(0).rand(8, 8) < 0.5
    task = load_task(images, mask)
    np.testing.assert_array_equal(task.mask, mask)
    assert {image.tobytes() for image in everything(task).astype(images.dtype)} == {each.tobytes() for each in images}
    np.testing.assert_array_equal(np.argwhere(~load_task(images, "centre").mask)[[0, -1]], [[2, 2], [5, 5]])


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (DRAWINGS, {"task": np.ones((8, 8))}, "must be a boolean array"),
        (DRAWINGS, {"task": np.ones((8, 8), bool)}, "True everywhere"),
        (DRAWINGS, {"task": np.eye(6, dtype=bool)}, r"mask has the shape \(6, 6\)"),
        (DRAWINGS, {"task": "center"}, "must be one of q1"),
        (DRAWINGS[:, 0], {}, "must have the shape"),
        (DRAWINGS / 3, {"size": 4}, "whole numbers from 0 to 255"),
    ],
)
def test_a_wrong_array_or_mask_is_refused(source, options, message):
    with pytest.raises(ValueError, match=message):
        load_task(source, **options)
