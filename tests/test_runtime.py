"""The program and the machine that it runs on."""

import pytest
import tensorflow as tf
from helpers import ENVIRONMENT, make, python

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
