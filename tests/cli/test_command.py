import json

import numpy as np
import pytest
from helpers import binary_data, python
from PIL import Image

import bcde_tf
from bcde_tf.cli.main import main

SMALL = ["--hidden-size=8", "--latent-size=2", "--epochs=2", "--no-xla"]


@pytest.fixture
def npz(tmp_path):
    data = binary_data()
    np.savez(tmp_path / "data.npz", x=data.x, y=data.y, x_unlabeled=data.x_unlabeled)
    return str(tmp_path / "data.npz")


def test_help_imports_nothing_heavy():
    result = python("-X", "importtime", "-m", "bcde_tf", "train", "--help")
    assert "--n-labeled" in result.stdout
    assert not any(name in result.stderr for name in ("tensorflow", "numpy", "matplotlib"))


def test_train_evaluate_and_sample_an_npz(npz, tmp_path, capsys):
    result = python("-m", "bcde_tf", "train", npz, "--method=cvae", *SMALL, "--out", tmp_path / "run", "--json")
    path = json.loads(result.stdout)["model"]
    assert [line.split(":")[0] for line in result.stderr.splitlines()] == ["Chosen from the data", "Device", "training"]
    model, data = bcde_tf.load_model(path), binary_data()
    assert main(["evaluate", path, npz, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["loss"] == pytest.approx(-model.log_prob(data.x, data.y).mean())
    assert main(["sample", path, npz, "--samples=2", "--out", str(tmp_path / "s.npz")]) == 0
    np.testing.assert_array_equal(np.load(tmp_path / "s.npz")["samples"], model.sample(data.x, 2, seed=0))
    assert main(["sample", path, npz, "--out", npz]) == 1
    assert "would overwrite" in capsys.readouterr().err


def test_train_and_picture_a_folder_of_images(tmp_path, capsys):
    (folder := tmp_path / "images").mkdir()
    for i, pixels in enumerate(np.random.RandomState(0).randint(0, 256, (12, 4, 4, 3), np.uint8)):
        Image.fromarray(pixels).save(folder / f"{i}.png")
    assert main(["train", str(folder), "--task=td", "--method=cvae", *SMALL, "--out", str(tmp_path)]) == 0
    assert "test loss: " in capsys.readouterr().out
    assert main(["sample", str(tmp_path / "model.keras"), str(folder), "--task=td", f"--out={tmp_path}/s.png"]) == 0
    assert Image.open(tmp_path / "s.png").width > 100


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train table.dat", "table.dat is not an .npz file, as numpy.savez writes: it is text, such as CSV"),
        ("train data.npz --method auto --epochs 3", "--epochs does not apply to --method auto"),
        ("train ~/no-such-folder", "there is no file or folder /"),
        ("train absent.npz", "No such file"),
        ("train misspelt.npz", "x_unlabelled"),
        ("train objects.npz", "x in objects.npz is not a plain array"),
        ("train cut.npz", "cut.npz is truncated"),
        ("train data.npz --task q1", "--task is for image tasks"),
        ("train data.npz --method cvae --alpha 1", "--alpha does not apply"),
        ("train data.npz --epochs 0", "epochs must be"),
        ("train mnist --task q2 --shift invariant", "only the task td"),
        ("evaluate data.npz data.npz", "not a bcde-tf model"),
    ],
)
def test_an_error_is_one_line(arguments, message, npz, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "table.dat").write_text("x,y\n1,2\n")
    (tmp_path / "cut.npz").write_bytes((tmp_path / "data.npz").read_bytes()[:300])
    np.savez("misspelt.npz", x=[1], y=[1], x_unlabelled=[1])
    np.savez("objects.npz", x=np.array([{}]), y=[1])
    assert main(arguments.split()) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


def test_the_demo_trains_both_models_and_draws_them(tmp_path, capsys, monkeypatch):
    data = bcde_tf.load_task("mnist", task="q2", n_labeled=5000)
    data.validation, data.test = ((x[:50], y[:50]) for x, y in (data.validation, data.test))
    monkeypatch.setattr(bcde_tf, "load_task", lambda *_, **__: data)
    monkeypatch.setattr("bcde_tf.models.contract.Parts.suits_xla", False)
    assert main(["demo", "--steps=4", f"--out={tmp_path}", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    for name in ("conditional", "hybrid"):
        model = bcde_tf.load_model(tmp_path / name / "model.keras")
        assert model.factored == (name == "hybrid")
        assert result[f"{name}_test_loss"] == pytest.approx(-model.log_prob(*data.test).mean())
    assert np.asarray(Image.open(result["picture"])).std() > 30
