"""The authors' binarized MNIST, which ships with the package. Run as a module, this rebuilds it."""

import argparse
import gzip
import hashlib
import logging
import zlib
from pathlib import Path

import numpy as np

from bcde_tf import files
from bcde_tf.data.images.sets import SPLITS, ImageSet, binarize, held_out

FILE = Path(__file__).with_name("binarized_mnist.npz")
ARCHIVES = [f"{split}-{kind}-ubyte.gz" for split in ("train", "t10k") for kind in ("images-idx3", "labels-idx1")]
SHA256 = {
    "train": "64e95ad3c559957a73322e6a24fddb132bb4a91f6b690ad3f44e21c94bfcf5fe",
    "validation": "4b76e482b1e1493c84176e0650519efbf5e0ce88c499936e74337eaa011677d7",
    "test": "99713796f7af273e7f67bdaf6b0a54d9434518aab56041fc49bacb7e53dff652",
}


def load() -> ImageSet:
    with np.load(FILE) as stored:
        return ImageSet(
            {split: np.unpackbits(stored[f"{split}_images"], axis=1).reshape(-1, 28, 28, 1) for split in SPLITS},
            {split: stored[f"{split}_labels"].astype(np.int64) for split in SPLITS},
        )


def read_archives(folder: Path) -> ImageSet:
    """The grey images in MNIST's four files. The last sixth of the training images validate."""
    if missing := [name for name in ARCHIVES if not (folder / name).is_file()]:
        raise ValueError(f"{folder} lacks {', '.join(missing)}")
    arrays = []
    for name in ARCHIVES:
        try:
            content = gzip.decompress((folder / name).read_bytes())
            shape = np.frombuffer(content, ">u4", 3 if "images" in name else 1, 4)
            arrays.append(np.frombuffer(content, np.uint8, offset=4 + shape.nbytes).reshape(shape))
        except (OSError, EOFError, zlib.error, ValueError) as error:
            raise ValueError(f"{folder / name} is truncated or damaged: fetch it again ({error})") from None
    count, held = len(arrays[0]), held_out(len(arrays[0]))
    rows = dict(zip(SPLITS, (np.s_[: count - held], np.s_[count - held : count], np.s_[count:]), strict=True))
    return ImageSet.cut(np.concatenate(arrays[::2])[..., None], np.concatenate(arrays[1::2], dtype=np.int64), rows)


def _download() -> ImageSet:
    import tensorflow_datasets as tfds

    from bcde_tf.data.images import catalog

    class OrderedMnist(tfds.image_classification.MNIST):
        """MNIST in file order, on which the validation split and the binarization depend."""

        url_infos = catalog.builder("mnist").url_infos

        def _info(self) -> tfds.core.DatasetInfo:
            return tfds.core.DatasetInfo(builder=self, features=super()._info().features, disable_shuffling=True)

    try:
        return catalog.read(OrderedMnist(), None)
    except OSError as error:
        raise OSError(f"{error}. Without a network, use `make data ARCHIVES=folder`") from None


def rebuild(archives: Path | None) -> None:
    """Binarize MNIST again, check it against the authors' arrays, and write it."""
    source = read_archives(archives) if archives else _download()
    assert source.labels is not None
    arrays = {}
    for split, images in binarize(source.images).items():
        if hashlib.sha256(images.tobytes()).hexdigest() != SHA256[split]:
            raise ValueError(f"the rebuilt {split} images differ from the authors'")
        arrays[f"{split}_images"] = np.packbits(images.reshape(len(images), -1), axis=1)
        arrays[f"{split}_labels"] = source.labels[split].astype(np.uint8)
    with files.replacing(FILE) as partial:
        np.savez_compressed(partial, allow_pickle=False, **arrays)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Rebuild and verify the binarized MNIST.")
    parser.add_argument(
        "archives", nargs="?", type=files.as_path, help="a folder with the four archives, to work offline"
    )
    logging.getLogger("urllib3").setLevel(logging.ERROR)
    try:
        rebuild(parser.parse_args().archives)
    except (ValueError, OSError) as error:
        raise SystemExit(f"error: {error}") from None
    print(f"Rebuilt {FILE.name}: all three splits match the authors' checksums.")
