"""The device that a program of ours runs on, and the flags with which XLA does well on a GPU."""

import importlib.util
import os
import sys
from pathlib import Path


def name() -> str:
    """It starts TensorFlow's devices, after which the process may not fork."""
    import tensorflow as tf

    if gpus := tf.config.get_visible_devices("GPU"):
        return f"GPU {tf.config.experimental.get_device_details(gpus[0]).get('device_name', '')}".strip()
    return "CPU"


def announce() -> None:
    print(f"Device: {name()}", file=sys.stderr, flush=True)


def set_xla_flags() -> None:
    """Add ours to XLA_FLAGS, unless the user has set them. XLA reads them once, at its first use."""
    # A step is hundreds of small kernels, and those that do not depend on each other can run at once.
    flags = {"--xla_gpu_command_buffer_scheduling_mode": "CONCURRENT"}
    # XLA would prefer the system's ptxas to pip's, and a newer one no longer compiles for older cards.
    if compiler := _pips_cuda_compiler():
        flags["--xla_gpu_cuda_data_dir"] = f'"{compiler}"'
    given = os.environ.get("XLA_FLAGS", "")
    # Anything that does not start as a flag names a file of them.
    if not given or given.lstrip().startswith("--"):
        added = [f"{flag}={value}" for flag, value in flags.items() if flag not in given]
        os.environ["XLA_FLAGS"] = " ".join([given, *added]).strip()


def _pips_cuda_compiler() -> Path | None:
    package = importlib.util.find_spec("nvidia")
    folders = [Path(root) / "cuda_nvcc" for root in (package and package.submodule_search_locations) or ()]
    return next(filter(Path.is_dir, folders), None)
