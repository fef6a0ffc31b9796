"""Starting TensorFlow in a program of ours. The library itself changes no process-wide setting."""

import logging
import os
import tempfile
from types import ModuleType


def start_tensorflow() -> ModuleType:
    """Import TensorFlow quietly. A GPU is shared with others, computes in full float32, and repeats its results."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    # Some start-up lines are written before the log level is read, and from C++, so the descriptor itself must move.
    stderr = os.dup(2)
    with tempfile.TemporaryFile() as noise:
        os.dup2(noise.fileno(), 2)
        try:
            import tensorflow as tf

            gpus = tf.config.list_physical_devices("GPU")
            tf.config.experimental.enable_tensor_float_32_execution(False)
            if gpus:
                tf.config.experimental.enable_op_determinism()
            tf.function(tf.negative, jit_compile=True)(1.0 + tf.zeros([]))
        finally:
            os.dup2(stderr, 2)
            os.close(stderr)
    logging.getLogger("tensorflow").setLevel(logging.ERROR)
    return tf
