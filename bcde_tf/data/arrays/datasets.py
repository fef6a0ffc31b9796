"""Reading a `tf.data.Dataset` once, into arrays or memory maps.

A dataset does not say whether it is batched or shuffled. Only the private names of its steps do, which tests guard.
"""

import contextlib
import hashlib
import tempfile
from collections.abc import Iterator, Sequence
from typing import IO, Any

import numpy as np
import tensorflow as tf

from bcde_tf import checks, files
from bcde_tf.archives import MAX_UNPACKED_BYTES

MAX_BYTES_IN_MEMORY = 2**26
ROWS_AT_ONCE = 256
_ENDINGS = ("Take", "Zip", "Directed")
"""Steps that may end although one of their inputs does not."""


def read(
    name: str, dataset: Any, parts: int, batched: bool | None, ranks: Sequence[int] | None = None
) -> list[np.ndarray]:
    """An array for each of an element's `parts`.

    Rows of a shuffled dataset come in an order that depends only on their values, so that a run can resume.

    Args:
        ranks: Those of an example's parts, if they are known. They then tell whether it is batched.
    """
    specs = _specs(name, dataset, parts)
    if _is_endless(dataset):
        raise ValueError(f"{name} never ends: leave out its repeat(), since the trainer repeats the rows by itself")
    if ranks is not None and specs[0].shape.rank is not None:
        batched = specs[0].shape.rank > ranks[0]
    elif batched is None:
        batched = _is_batched(name, dataset, specs)
    with contextlib.ExitStack() as open_files:
        stores = [open_files.enter_context(_scratch_file()) for _ in specs]
        empty = _copy(name, dataset if batched else dataset.batch(ROWS_AT_ONCE), stores)
        arrays = [_mapped(store, like) for store, like in zip(stores, empty, strict=True)]
    if any("Shuffle" in type(step).__name__ for step in _steps(dataset)):
        return take(arrays, np.argsort([_digest(row) for row in zip(*arrays, strict=True)], kind="stable"))
    return arrays


def take(arrays: Sequence[np.ndarray], rows: np.ndarray) -> list[np.ndarray]:
    """Those rows of each array, without holding a large one in memory."""
    taken = []
    for array in arrays:
        with _scratch_file() as store:
            for start in range(0, len(rows), ROWS_AT_ONCE):
                store.write(array[rows[start : start + ROWS_AT_ONCE]].tobytes())
            taken.append(_mapped(store, array))
    return taken


def _specs(name: str, dataset: Any, parts: int) -> list[tf.TensorSpec]:
    if not isinstance(dataset, tf.data.Dataset):
        raise ValueError(
            f"{name} must be a tf.data.Dataset, not {type(dataset).__name__}: give arrays to the constructor"
        )
    element = dataset.element_spec
    specs = list(element) if isinstance(element, tuple) else [element]
    if len(specs) != parts or not all(isinstance(spec, tf.TensorSpec) for spec in specs):
        wanted = "a tuple (x, y) of tensors" if parts == 2 else "one tensor"
        remedy = "pick them with map(), or load a set of tensorflow-datasets with as_supervised=True"
        raise ValueError(f"each element of {name} must be {wanted}, not {str(element)[:200]}: {remedy}")
    if not all(spec.dtype.is_integer or spec.dtype.is_floating or spec.dtype.is_bool for spec in specs):
        raise ValueError(f"{name} must hold numbers, not {', '.join(spec.dtype.name for spec in specs)}")
    return specs


def _steps(dataset: Any) -> Iterator[Any]:
    """From the last to the first."""
    yield dataset
    for earlier in dataset._inputs():
        yield from _steps(earlier)


def _is_endless(dataset: Any) -> bool:
    cardinality = dataset.cardinality()
    if cardinality != tf.data.UNKNOWN_CARDINALITY:
        return bool(cardinality == tf.data.INFINITE_CARDINALITY)
    return not any(word in type(dataset).__name__ for word in _ENDINGS) and any(map(_is_endless, dataset._inputs()))


def _is_batched(name: str, dataset: Any, specs: Sequence[tf.TensorSpec]) -> bool:
    if any(spec.shape.rank == 0 for spec in specs):
        return False
    leading = {spec.shape[0] if spec.shape.rank else None for spec in specs}
    if len(leading - {None}) > 1:
        return False
    regrouping = next((step for step in _steps(dataset) if "batch" in type(step).__name__.lower()), None)
    if regrouping is not None and "Unbatch" in type(regrouping).__name__:
        return False
    if regrouping is not None:
        size = tf.nest.flatten(regrouping.element_spec)[0].shape[0]
        if size is not None or leading == {None}:
            # A batch that was then cut up was a window of a series.
            return leading <= {None, size}
    if regrouping is not None or leading == {None}:
        raise ValueError(f"the shapes of {name} do not show whether it is batched: give batched=True or batched=False")
    return False


def _copy(name: str, batches: Any, stores: Sequence[IO[bytes]]) -> list[np.ndarray]:
    """Write each part's rows to its file. Returns an array of each with no rows."""
    empty: list[np.ndarray] = []
    try:
        for batch in batches.as_numpy_iterator():
            arrays = [np.asarray(part) for part in tf.nest.flatten(batch)]
            empty = empty or [array[:0] for array in arrays]
            checks.same_length(f"a batch of {name}'s x", arrays[0], "its y", arrays[-1])
            for store, array, like in zip(stores, arrays, empty, strict=True):
                if array.shape[1:] != like.shape[1:]:
                    raise ValueError(
                        f"{name} has examples of the shapes {like.shape[1:]} and {array.shape[1:]}: resize them"
                    )
                store.write(array.tobytes())
                if store.tell() > MAX_UNPACKED_BYTES:
                    raise ValueError(
                        f"{name} is over the limit of {MAX_UNPACKED_BYTES // 2**30} GiB: does it ever end?"
                    )
    except tf.errors.InvalidArgumentError as error:
        raise ValueError(f"{name} cannot be read: {error.message.splitlines()[0][-300:]}") from None
    if not empty:
        raise ValueError(f"{name} holds no examples")
    return empty


def _scratch_file() -> IO[bytes]:
    """It has no name, so it goes with the process. It is in the user's cache, since /tmp may be in memory."""
    folder = files.cache_path("datasets", None).parent
    folder.mkdir(parents=True, exist_ok=True)
    return tempfile.TemporaryFile(dir=folder)


def _mapped(store: IO[bytes], like: np.ndarray) -> np.ndarray:
    store.flush()
    rows = np.memmap(store, like.dtype, "r").reshape(-1, *like.shape[1:])
    return rows if rows.nbytes > MAX_BYTES_IN_MEMORY else np.array(rows)


def _digest(row: Sequence[np.ndarray]) -> bytes:
    return hashlib.blake2b(b"".join(part.tobytes() for part in row), digest_size=16).digest()
