"""The command on a table and on photos."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import PENGUINS, python, skip_compilation
from PIL import Image

import bcde_tf
from bcde_tf.cli.main import main


@pytest.fixture
def bcde(tmp_path, monkeypatch, capsys):
    """Runs a command, and returns its result, or None if it fails, and what it said."""
    monkeypatch.chdir(tmp_path)
    skip_compilation(monkeypatch)

    def run(line):
        status = main([*line.replace("PENGUINS", str(PENGUINS)).split(), "--json"])
        out, err = capsys.readouterr()
        return None if status else json.loads(out), err

    return run


def test_a_table_from_training_to_samples(bcde):
    _, said = bcde(
        "train PENGUINS --target body_mass_g,sex --ignore year --kind flipper_length_mm=real --effort 0.1 --out r"
    )
    assert "x: real: bill_length_mm, bill_depth_mm, flipper_length_mm; category: species, island\n" in said
    assert "Rows: 342 pairs, 2 unpaired x, 0 unpaired y\n" in said
    frame = pd.read_csv(PENGUINS).iloc[::-9, ::-1].assign(note="=1+1")
    frame.to_csv("new.csv", index=False)
    estimator = bcde_tf.load_model("r/model.keras")

    bcde("predict r/model.keras new.csv --quantiles 0.1,0.5 --out p.csv")
    written, expected = pd.read_csv("p.csv"), estimator.summary(frame, [0.1, 0.5]).reset_index(drop=True)
    assert list(written)[-5:] == ["body_mass_g", "body_mass_g_q10", "body_mass_g_q50", "sex", "sex_probability"]
    pd.testing.assert_frame_equal(written[list(expected)], expected, check_dtype=False)
    np.testing.assert_array_equal(written["body_mass_g_observed"], frame["body_mass_g"])
    assert set(written["note"]) == {"'=1+1"}

    result, _ = bcde("evaluate r/model.keras new.csv --plot c.png")
    assert (result["pairs"], result["loss"]) == (38, pytest.approx(-estimator.score(frame, frame), abs=0.02))
    mass, sex, summary = *result["targets"].values(), estimator.summary(frame := frame.dropna(subset="body_mass_g"))
    assert mass["error"] == pytest.approx(np.sqrt(np.mean((summary["body_mass_g"] - frame["body_mass_g"]) ** 2)))
    assert (
        mass["coverage"] == frame["body_mass_g"].between(summary["body_mass_g_q05"], summary["body_mass_g_q95"]).mean()
    )
    assert sex["error"] == (summary["sex"] != frame["sex"])[frame["sex"].notna()].mean()
    assert Image.open("c.png").width > 300

    frame = pd.read_csv("new.csv")
    bcde("sample r/model.keras new.csv --samples 2 --out s.parquet")
    drawn = pd.read_parquet("s.parquet")
    assert list(drawn["sample"][:4]) == [1, 2, 1, 2]
    np.testing.assert_array_equal(drawn[["body_mass_g", "sex"]][1::2], estimator.sample(frame, 2, seed=0)[1])

    assert "would overwrite" in bcde("predict r/model.keras new.csv --out new.csv")[1]
    frame.drop(columns="island").to_csv("new.csv", index=False)
    result = python("-X", "importtime", "-m", "bcde_tf", "predict", "r/model.keras", "new.csv", cwd=".")
    assert "new.csv has no column 'island'" in result.stderr
    assert "tensorflow" not in result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("absent.csv --target a", "No such file"),
        (f"{PENGUINS} --target mass_g", "is 'body_mass_g' meant?"),
        (f"{PENGUINS}", "needs --target"),
        (f"{PENGUINS} --target sex --kind sex=real", "'male' in row 1"),
    ],
)
def test_a_wrong_table_is_refused_before_tensorflow_loads(arguments, message):
    result = python("-X", "importtime", "-m", "bcde_tf", "train", *arguments.split())
    assert message in result.stderr.splitlines()[-1]
    assert "tensorflow" not in result.stderr


def test_an_npz_file_with_the_estimator(bcde):
    bits = np.random.RandomState(0).rand(40, 5) < 0.5
    np.savez("a.npz", x=bits[:, :3], y=bits[:, 3:])
    bcde("train a.npz --method auto --effort 0.1 --out r")
    bcde("predict r/model.keras a.npz")
    estimator = bcde_tf.load_model("r/model.keras")
    np.testing.assert_array_equal(np.load("predictions.npz")["mean"], estimator.predict(bits[:, :3]))
    assert bcde("evaluate r/model.keras a.npz")[0]["loss"] == pytest.approx(-estimator.score(bits[:, :3], bits[:, 3:]))


@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_photos_of_mixed_sizes(mode, bcde, tmp_path):
    (tmp_path / "f").mkdir()
    photos = [np.random.RandomState(i).randint(0, 256, (20 + i, 30, 3), np.uint8) for i in range(14)]
    for i, pixels in enumerate(photos[:12]):
        Image.fromarray(pixels).convert(mode).save(f"f/{i}.jpg")
    trained, _ = bcde("train f --size 10 --crop --architecture conv --method cvae --hidden-size 8 --out f/run")
    model = bcde_tf.load_model(trained["model"])
    assert any(weight.shape.rank == 4 for weight in model.weights)

    assert bcde("predict f/run/model.keras f --out f/done")[0]["images"] == 12
    bcde("sample f/run/model.keras f --out f/sheet.png")
    task = bcde_tf.load_task("f", size=10, crop=True, architecture="conv")
    assert not any(weight.numpy().any() for weight in model.weights if "moving_mean" in weight.name)
    completed = {np.asarray(Image.open(path)).tobytes() for path in (tmp_path / "f/done").iterdir()}
    assert {image.astype(np.uint8).tobytes() for image in task.to_images(task.x, model.predict(task.x))} < completed
    noisy, smooth = (model.sample(task.x, 20, decoder_mean=flag, seed=0).std(0).mean() for flag in (False, True))
    assert smooth < noisy / 2

    (tmp_path / "f/new").mkdir()
    for i, pixels in enumerate(photos[11:]):
        Image.fromarray(255 - pixels).save(f"f/new/{i}.png")
    result, said = bcde("evaluate f/run/model.keras f")
    assert (result["loss"], result["pairs"]) == (trained["test_loss"], 2)
    assert "3 new ones are not" in said
    assert bcde("evaluate f/run/model.keras f/new --size 10")[0]["pairs"] == 3
    assert "--task contradicts the model" in bcde("evaluate f/run/model.keras f --task q2")[1]
    assert "did not draw" in bcde("predict f/run/model.keras f/new --out f/new")[1]
