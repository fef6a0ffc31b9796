import functools
import gzip
import hashlib
import http.server
import threading
import zipfile

import numpy as np
import pytest
import tensorflow_datasets as tfds
from helpers import write_celeba, write_svhn
from PIL import Image

from bcde_tf import load_task
from bcde_tf.data.images import catalog, celeba, svhn


def test_svhn_keeps_images_and_labels_together(tmp_path):
    train, test = write_svhn(tmp_path)
    data = load_task("svhn", n_labeled=20, data_dir=tmp_path, seed=1)
    assert (data.x.shape, data.y_unlabeled.shape) == ((20, 16, 32, 3), (30, 16, 32, 3))
    np.testing.assert_array_equal(data.to_images(*data.test), test)
    np.testing.assert_array_equal(data.to_images(*data.validation), train[50:])
    rows = [np.flatnonzero((train == image).all((1, 2, 3))).item() for image in data.to_images(data.x, data.y)]
    assert rows != sorted(rows)
    np.testing.assert_array_equal(data.labels["labeled"], (np.array(rows) + 1) % 10)


def test_svhn_downloads_only_its_two_files_through_tfds_and_gives_up_soon(tmp_path, monkeypatch):
    assert set(svhn.FILES) < {info.filename for info in catalog.builder("svhn_cropped").url_infos.values()}
    assert f"{celeba.NAME}.zip" in {info.filename for info in catalog.builder("celeb_a").url_infos.values()}
    _, test = write_svhn(tmp_path)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()

        class Mirror:
            data_dir_root = tmp_path / "tfds"
            url_infos = {  # noqa: RUF012
                f"http://127.0.0.1:{server.server_port}/{path.name}": tfds.download.checksums.UrlInfo(
                    path.stat().st_size, hashlib.sha256(path.read_bytes()).hexdigest(), path.name
                )
                for path in tmp_path.glob("*.mat")
            }

        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(catalog, "builder", lambda name: Mirror)
        try:
            np.testing.assert_array_equal(svhn.load(None).images["test"], test)
        finally:
            server.shutdown()

    waits = []
    monkeypatch.setattr("urllib3.util.retry.time.sleep", waits.append)
    Mirror.data_dir_root = tmp_path / "offline"
    with pytest.raises(OSError, match=r"cannot download .* give a folder instead"):
        svhn.load(None)
    assert 0 < sum(waits) < 10


def test_a_quota_page_in_place_of_celeba_gets_the_advice(tmp_path, monkeypatch):
    def over_quota(*_):
        raise ValueError("Failed to obtain confirmation link for GDrive URL")

    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path))
    monkeypatch.setattr(tfds.download.DownloadManager, "download", over_quota)
    with pytest.raises(OSError, match="give a folder instead"):
        celeba.load(None)


def test_celeba_is_cropped_ordered_cached_and_not_copied(tmp_path, monkeypatch):
    archive = write_celeba(tmp_path)
    data = load_task("celeba", data_dir=tmp_path)
    assert (data.x.shape, data.x.dtype, len(data.test[0])) == ((48, 32, 64, 3), np.uint8, 6)
    assert np.abs(data.to_images(data.x, data.y) - 4 * np.arange(48)[:, None, None, None]).max() <= 3
    monkeypatch.setattr(celeba, "decode", None)
    zipfile.ZipFile(archive).extractall(tmp_path)
    archive.unlink()
    (tmp_path / "img_align_celeba/._000001.jpg").write_bytes(b"left by macOS")
    unpacked = load_task("celeba", n_labeled=10, data_dir=tmp_path)
    np.testing.assert_array_equal(unpacked.test[1], data.test[1])
    assert unpacked.x.base is unpacked.y_unlabeled.base is unpacked.test[0].base


@pytest.mark.parametrize(("source", "name"), [("svhn", "train_32x32.mat"), ("celeba", "img_align_celeba.zip")])
def test_missing_and_broken_files_are_named(source, name, tmp_path):
    with pytest.raises(FileNotFoundError, match=f"put {name}.* in {tmp_path}"):
        load_task(source, data_dir=tmp_path)
    write_svhn(tmp_path)
    write_celeba(tmp_path)
    whole = (tmp_path / name).read_bytes()
    for content, cause in [(whole[:9000], "truncated"), (b"<!DOCTYPE html><html>Quota", "HTML page"), (b"", "empty")]:
        (tmp_path / name).write_bytes(content)
        with pytest.raises(ValueError, match=f"{name}.*{cause}"):
            load_task(source, data_dir=tmp_path)


def write_folder(folder, mode):
    for i in range(12):
        (folder / "ab"[i % 2]).mkdir(parents=True, exist_ok=True)
        Image.new("L", (6, 4), 20 * i).convert(mode).save(folder / "ab"[i % 2] / f"{i}.{'PNG' if i % 3 else 'png'}")
    (folder / "notes.txt").write_text("not an image")
    return folder


@pytest.mark.parametrize("mode", ["L", "P", "RGB", "RGBA"])
def test_a_folder_gives_the_same_task_however_it_was_saved(tmp_path, mode):
    data = load_task(write_folder(tmp_path, mode), task="q3")
    assert (data.x.shape, data.y.shape) == ((8, 18), (8, 6))
    assert sorted(np.concatenate([data.y, data.validation[1], data.test[1]])[:, 0]) == list(range(0, 240, 20))
    np.testing.assert_array_equal(data.labels["labeled"], data.y[:, 0] // 20 % 2)
    assert set(load_task(tmp_path, binarize=True).y.ravel()) == {0, 1}


def test_odd_images_in_a_folder_are_named(tmp_path):
    odd = write_folder(tmp_path, "L") / "b/odd.png"
    for image, cause in [(Image.new("L", (5, 5)), "is 5x5 but"), (Image.new("I;16", (6, 4)), "has more than 8 bits")]:
        image.save(odd)
        with pytest.raises(ValueError, match=f"odd.png {cause}"):
            load_task(tmp_path)
    odd.write_text("text")
    with pytest.raises(ValueError, match=r"odd\.png is truncated or not an image"):
        load_task(tmp_path)


def test_archives_with_other_checksums_are_used_and_prepared_apart(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "shared"))
    for split, sizes in (("train", "_TRAIN_EXAMPLES"), ("t10k", "_TEST_EXAMPLES")):
        monkeypatch.setattr(f"tensorflow_datasets.image_classification.mnist.{sizes}", 12)
        (tmp_path / f"{split}-images-idx3-ubyte.gz").write_bytes(gzip.compress(bytes(16) + bytes([7]) * 12 * 784))
        (tmp_path / f"{split}-labels-idx1-ubyte.gz").write_bytes(gzip.compress(bytes(8 + 12)))
    data = load_task("fashion_mnist", data_dir=tmp_path)
    assert (data.x.shape, set(data.x.ravel())) == ((10, 196), {7})
    assert "their checksums differ" in caplog.text
    assert not (tmp_path / "shared/fashion_mnist").exists()


class BcdeTestSquares(tfds.core.GeneratorBasedBuilder):
    VERSION = tfds.core.Version("1.0.0")

    def _info(self):
        features = {"image": tfds.features.Image(shape=(4, 4, 3)), "label": tfds.features.ClassLabel(num_classes=24)}
        return tfds.core.DatasetInfo(builder=self, features=tfds.features.FeaturesDict(features))

    def _split_generators(self, manager):
        return {"train": self._generate_examples()}

    def _generate_examples(self):
        return ((i, {"image": np.full((4, 4, 3), i, np.uint8), "label": i}) for i in range(24))


def test_any_tfds_image_set_makes_a_task(tmp_path, monkeypatch):
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path))
    data = load_task("bcde_test_squares", task="q2", n_labeled=5)
    assert (data.x.shape, len(data.x_unlabeled), len(data.test[0])) == ((5, 4, 2, 3), 11, 4)
    assert sorted(np.concatenate(list(data.labels.values()))) == list(range(24))
    np.testing.assert_array_equal(data.y[:, 0, 0, 0], data.labels["labeled"])
    for name, message in [("no_such_set", "neither a folder nor"), ("iris", "not a set of 8-bit images")]:
        with pytest.raises(ValueError, match=message):
            load_task(name)
