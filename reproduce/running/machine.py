"""What this machine and checkout are."""

import contextlib
import importlib.metadata
import itertools
import os
import platform
import re
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from bcde_tf import devices, files

CHECKOUT = Path(__file__).resolve().parents[2]
LIBRARIES = ("tensorflow", "tf-keras", "tensorflow-probability", "numpy")


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextlib.contextmanager
def own_gpu() -> Iterator[None]:
    """Use only the GPU that the fewest of this user's runs on this host have, whoever started them."""
    import filelock
    import tensorflow as tf

    with contextlib.ExitStack() as held:
        if len(gpus := tf.config.list_physical_devices("GPU")) > 1:
            folder = files.cache_path("gpus", (platform.node(), os.environ.get("CUDA_VISIBLE_DEVICES")))
            for slot in itertools.count():
                with contextlib.suppress(filelock.Timeout):
                    held.enter_context(filelock.FileLock(folder / str(slot)).acquire(blocking=False))
                    break
            tf.config.set_visible_devices(gpus[slot % len(gpus)], "GPU")
        yield


def provenance() -> dict[str, Any]:
    device = devices.name()
    return {
        "commit": commit(),
        "versions": {"python": platform.python_version(), **{n: importlib.metadata.version(n) for n in LIBRARIES}},
        "device": processor() if device == "CPU" else device,
        "threads": int(os.environ.get("TF_NUM_INTRAOP_THREADS", 0)) or cores(),
    }


def processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", cpuinfo.read_text() if cpuinfo.exists() else "")
    return f"CPU {named[1] if named else platform.processor()}".strip()


def commit() -> str:
    if not (CHECKOUT / ".git").exists():
        return "unknown"
    command = ["git", "describe", "--always", "--dirty", "--abbrev=12", "--exclude=*"]
    return (
        subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True, check=False).stdout.strip() or "unknown"
    )


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def large_product() -> tuple[Callable[[], object], float]:
    """A warmed-up product of two 2048x2048 matrices, which runs at the device's best float32 rate, and its FLOPs."""
    import tensorflow as tf

    matrix = tf.random.stateless_normal([2048, 2048], [0, 0])
    product = tf.function(lambda a: tf.matmul(a, a), jit_compile=True)
    product(matrix)
    return lambda: product(matrix)[0, 0].numpy(), 2.0 * 2048**3
