"""The program and the machine that it runs on."""

import os
import subprocess

import pytest
import tensorflow as tf
from helpers import ENVIRONMENT, ROOT, make, python

from bcde_tf import devices
from bcde_tf.cli.errors import run_command
from reproduce.running import machine


def test_a_gpu_that_was_asked_for_and_is_not_found_stops_the_command_with_the_reason(tmp_path):
    environment = ENVIRONMENT | {"REQUIRE_GPU": "1", "CUDA_VISIBLE_DEVICES": ""}
    environment.pop("TF_CPP_MIN_LOG_LEVEL", None)
    result = python("-m", "bcde_tf", "demo", "--steps=2", f"--out={tmp_path}", env=environment)
    assert result.returncode == 1
    assert "cu" in result.stderr.partition("TensorFlow finds none. It said: ")[2].lower()
    assert not list(tmp_path.glob("conditional"))


def test_runs_on_one_host_take_its_gpus_in_turn(monkeypatch):
    taken = []
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda _: ["first", "second"])
    monkeypatch.setattr(tf.config, "set_visible_devices", lambda gpu, _: taken.append(gpu))
    with machine.own_gpu():
        with machine.own_gpu(), machine.own_gpu():
            pass
        with machine.own_gpu():
            assert taken == ["first", "second", "first", "second"]


def test_a_record_names_the_gpu_that_its_run_can_see(monkeypatch):
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda _: ["first", "second"])
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda _: ["second"])
    monkeypatch.setattr(tf.config.experimental, "get_device_details", lambda gpu: {"device_name": gpu})
    assert machine.provenance()["device"] == "GPU second"


@pytest.mark.parametrize(
    ("listed", "options", "expected"),
    [("GPU 0: A card", [], True), ("GPU 0: A card", ["GPU=0"], False), ("No devices found.", [], False)],
)
def test_make_installs_cuda_where_the_driver_lists_a_gpu(listed, options, expected, tmp_path):
    (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho {listed}\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    command = ["make", "--dry-run", "install", f"VENV={tmp_path}/venv", *options]
    environment = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    planned = subprocess.check_output(command, cwd=ROOT, env=environment, text=True)
    assert ("requirements-gpu.txt" in planned) == expected


def test_xla_takes_our_flags_and_the_users_own_stand(tmp_path, monkeypatch):
    (tmp_path / "a folder/nvidia/cuda_nvcc").mkdir(parents=True)
    monkeypatch.syspath_prepend(tmp_path / "a folder")
    monkeypatch.setenv("XLA_FLAGS", own := "--xla_gpu_command_buffer_scheduling_mode=SERIALIZE")
    devices.set_xla_flags()
    flags = os.environ["XLA_FLAGS"]
    assert flags == f'{own} --xla_gpu_cuda_data_dir="{tmp_path}/a folder/nvidia/cuda_nvcc"'
    # XLA aborts on the one that it does not know, while standard error is silenced.
    start = "from bcde_tf.runtime import start_tensorflow; start_tensorflow()"
    result = python("-c", start, env=ENVIRONMENT | {"XLA_FLAGS": f"{flags} --xla_no_such_flag"})
    assert result.returncode != 0
    assert "XLA_FLAGS: --xla_no_such_flag" in result.stderr


def test_every_operation_on_bytes_has_a_gpu_kernel_without_xla():
    from tensorflow.python.framework import kernels

    (phase,) = make("gsnn", epochs=1).phases
    batches = {name: tf.zeros([phase.capacity, 2, *pool.shape], tf.uint8) for name, pool in phase.pools.items()}
    arguments = batches, tf.zeros([phase.capacity, 2]), tf.zeros(3, tf.int64), phase.objective.factors
    graph = tf.function(lambda: phase._steps(True, *arguments), autograph=False).get_concrete_function().graph
    nodes = [node for function in graph.as_graph_def().library.function for node in function.node_def]
    of_bytes = tf.uint8.as_datatype_enum
    operations = {node.op for node in nodes if any(value.type == of_bytes for value in node.attr.values())}
    assert operations
    for operation in operations:
        on_gpu = [k for k in kernels.get_registered_kernels_for_op(operation).kernel if k.device_type == "GPU"]
        assert any(of_bytes in rule.allowed_values.list.type for k in on_gpu for rule in k.constraint), operation


def test_a_run_goes_on_where_xla_is_another_default(tmp_path):
    make("gsnn", epochs=1, directory=tmp_path, jit_compile=False).fit()
    assert len(make("gsnn", epochs=2, directory=tmp_path, jit_compile=True).fit()["loss"]) == 2


def test_running_out_of_memory_is_one_line(monkeypatch, capsys):
    def exhausted(*_):
        raise tf.errors.ResourceExhaustedError(None, None, "pages\n" * 99)

    trainer = make("gsnn", epochs=1)
    monkeypatch.setattr(
        type(tf.function(lambda: 0).get_concrete_function().inference_fn), "call_preflattened", exhausted
    )
    assert run_command(trainer.fit) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("error: out of memory") and "batch_size" in line


def test_the_library_imports_without_posix_modules():
    script = "import sys; sys.modules.update(resource=None, pwd=None, grp=None, termios=None); from bcde_tf import *"
    assert python("-c", f"{script}; import bcde_tf.cli.train, bcde_tf.cli.tables").returncode == 0


@pytest.mark.parametrize("name", ["m.keras", "run"])
def test_a_tilde_is_the_home_folder(name, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    trainer = make("gsnn", epochs=1, directory=f"~/{name}")
    trainer.fit() if name == "run" else trainer.model.save(f"~/{name}")
    assert (tmp_path / name).exists()
