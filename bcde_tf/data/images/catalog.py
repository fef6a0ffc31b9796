"""Images and files from tensorflow-datasets."""

import contextlib
import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow_datasets as tfds
from tensorflow_datasets.core.download import downloader

from bcde_tf import files
from bcde_tf.data.images.sets import ImageSet, allocate, held_out

_FAILURES = (
    OSError,
    tfds.download.DownloadError,
    tfds.download.download_manager.NonMatchingChecksumError,
    tfds.download.extractor.ExtractError,
)
RETRIES = 3


@contextlib.contextmanager
def _retrying_briefly() -> Iterator[None]:
    """It has no option for this, and its ten ever longer waits take over three minutes where there is no network."""
    usual, downloader.MAX_RETRIES = downloader.MAX_RETRIES, RETRIES
    try:
        yield
    finally:
        downloader.MAX_RETRIES = usual


def builder(name: str) -> tfds.core.DatasetBuilder:
    if name.partition("/")[0].partition(":")[0] not in tfds.list_builders(with_community_datasets=False):
        raise ValueError(f"{name!r} is neither a folder nor a data set of tensorflow-datasets")
    return tfds.builder(name)


def load(name: str, archives: Path | None) -> ImageSet:
    """An image set by name. A user's archives may differ from the published ones, as Debian's recompressed ones do."""
    source = builder(name)
    published = source.url_infos or {}
    own = {
        url: tfds.download.checksums.compute_url_info(archives / info.filename)
        for url, info in published.items()
        if archives and info.filename and (archives / info.filename).is_file()
    }
    checksums = sorted(info.checksum for url, info in own.items() if info.checksum != published[url].checksum)
    if not checksums:
        return read(source, archives)
    logging.getLogger("bcde_tf").warning("The archives in %s are used as they are: their checksums differ", archives)
    # Prepared apart, so that other programs never take them for the verified set.
    folder = files.cache_path("tfds", checksums)
    members = {"name": source.name, "url_infos": published | own, "__module__": type(source).__module__}
    trusting = type(type(source).__name__, (type(source),), members, skip_registration=True)
    return read(trusting(data_dir=folder, config=source.builder_config, version=source.version), archives)


@_retrying_briefly()
def read(source: tfds.core.DatasetBuilder, archives: Path | None) -> ImageSet:
    """Prepare and read an image set. Archives in the folder `archives` are not downloaded."""
    features = source.info.features
    shape = features["image"].shape if "image" in features else ()
    if len(shape) != 3 or None in shape or features["image"].np_dtype != np.uint8:
        raise ValueError(f"{source.name} is not a set of 8-bit images of one size")
    try:
        source.download_and_prepare(
            download_config=tfds.download.DownloadConfig(manual_dir=archives, try_download_gcs=False)
        )
    except _FAILURES as error:
        raise OSError(f"cannot get {source.name}; give a folder with its archives ({str(error)[:200]})") from None
    splits = source.info.splits
    if "train" not in splits:
        raise ValueError(f"{source.name} has no train split")
    present = [split for split in ("train", "validation", "test") if split in splits]
    images = allocate(source.name, sum(splits[split].num_examples for split in present), shape)
    labeled = "label" in features and features["label"].shape == ()
    labels, rows, end = np.zeros(len(images), np.int64), {}, 0
    for split in present:
        start = end
        for batch in tfds.as_numpy(source.as_dataset(split, batch_size=1000)):
            here = slice(end, end + len(batch["image"]))
            images[here], labels[here], end = batch["image"], batch["label"] if labeled else 0, here.stop
        rows[split] = slice(start, end)
    held = held_out(rows["train"].stop)
    for split in ("test", "validation"):
        if split not in rows:
            stop = rows["train"].stop
            rows["train"], rows[split] = slice(0, stop - held), slice(stop - held, stop)
    return ImageSet.cut(images, labels if labeled else None, rows)


@_retrying_briefly()
def download(name: str, filenames: Sequence[str]) -> list[Path]:
    """Fetch and verify just some of a data set's files. Preparing it would fetch all of them."""
    source = builder(name)
    known: dict[str, Any] = {info.filename: url for url, info in source.url_infos.items()}
    manager = tfds.download.DownloadManager(
        download_dir=Path(source.data_dir_root) / "downloads", url_infos=source.url_infos, dataset_name=name
    )
    try:
        return [Path(path) for path in manager.download([known[filename] for filename in filenames])]
    # Google Drive's page about its quota, in place of the file, gives a ValueError.
    except (*_FAILURES, ValueError) as error:
        raise OSError(
            f"cannot download {' and '.join(filenames)}; give a folder instead ({str(error)[:200]})"
        ) from None
