"""Starting TensorFlow in a program of ours. The library itself changes no process-wide setting."""

import contextlib
import functools
import gc
import importlib
import logging
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from types import ModuleType

from bcde_tf import devices

_silenced: list[str] = []
_LAST_WORDS = "import os; os.read(0, 1) or (os.lseek(1, 0, 0), os.write(2, os.read(1, 2**20)))"
"""A program that waits for a byte. If its input ends first, it shows the file that it was given as its output."""


@functools.cache
def import_quietly() -> None:
    """Import the library with TensorFlow. No device is touched yet, so the process may still fork."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "0" if _needs_gpu() else "3")
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    devices.set_xla_flags()
    # The import makes a million objects that never die, and each collection would search them all.
    gc.disable()
    try:
        with _silence():
            importlib.import_module("bcde_tf.training.hybrid")
        gc.freeze()
    finally:
        gc.enable()
    logging.getLogger("tensorflow").setLevel(logging.ERROR)


def start_tensorflow() -> ModuleType:
    """Start TensorFlow quietly. A GPU is shared with others, computes in full float32, and repeats its results.

    Raises:
        RuntimeError: The environment has REQUIRE_GPU=1, and TensorFlow finds none.
    """
    import_quietly()
    import tensorflow as tf

    with _silence():
        tf.config.experimental.enable_tensor_float_32_execution(False)
        if gpus := tf.config.list_physical_devices("GPU"):
            tf.config.experimental.enable_op_determinism()
        # XLA announces itself at its first use.
        tf.function(lambda x: -x, jit_compile=True, autograph=False)(tf.zeros([]))
    if _needs_gpu() and not gpus:
        said = [line.partition("] ")[2] or line for line in _silenced if re.search("cuda|cuInit|GPU", line, re.I)]
        reason = " ".join(dict.fromkeys(said)) or "nothing; was it installed as tensorflow[and-cuda]?"
        raise RuntimeError(f"a GPU was asked for, and TensorFlow finds none. It said: {reason}. GPU=0 uses the CPU")
    return tf


def _needs_gpu() -> bool:
    return os.environ.get("REQUIRE_GPU") == "1"


@contextlib.contextmanager
def _silence() -> Iterator[None]:
    """Some start-up lines come from C++ before the log level is read, so the descriptor itself must move.

    If C++ aborts meanwhile, only another process can still show why.
    """
    stderr = os.dup(2)
    with tempfile.TemporaryFile() as noise:
        command = [sys.executable, "-I", "-S", "-c", _LAST_WORDS]
        witness = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=noise, start_new_session=True)
        os.dup2(noise.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(stderr, 2)
            os.close(stderr)
            witness.communicate(b".")
            noise.seek(0)
            _silenced.extend(noise.read().decode(errors="replace").splitlines())
