"""The command on a table and on photos."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import PENGUINS, learn, python, skip_compilation
from PIL import Image

import bcde_tf
from bcde_tf.cli.main import main
from bcde_tf.data.tables import reading
from bcde_tf.training.trainer import Trainer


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
    assert "x: category: species, island; real: bill_length_mm, bill_depth_mm, flipper_length_mm\n" in said
    assert "Rows: 342 pairs, 2 unpaired x, 0 unpaired y\n" in said
    frame = pd.read_csv(PENGUINS).iloc[::-9, ::-1].assign(note="=1+1")
    frame.to_csv("new.csv", index=False)
    estimator = bcde_tf.load_model("r/model.keras")

    result, _ = bcde("predict r/model.keras new.csv --quantiles 0.1,0.5 --above body_mass_g=4000 --out p.csv")
    written, expected = pd.read_csv("p.csv"), estimator.summary(frame, [0.1, 0.5]).reset_index(drop=True)
    added = "body_mass_g body_mass_g_q10 body_mass_g_q50 sex sex_probability body_mass_g_above_4000 unfamiliar"
    assert (list(written)[-7:], result["unfamiliar_rows"]) == (added.split(), 0)
    pd.testing.assert_frame_equal(written[list(expected)], expected, check_dtype=False)
    np.testing.assert_array_equal(written["body_mass_g_above_4000"] > 0.5, written["body_mass_g_q50"] > 4000)
    np.testing.assert_array_equal(written["body_mass_g_observed"], frame["body_mass_g"])
    assert set(written["note"]) == {"'=1+1"}

    result, _ = bcde("evaluate r/model.keras new.csv --plot c.png")
    assert (result["pairs"], result["loss"]) == (38, pytest.approx(-estimator.score(frame, frame)))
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

    assert "already holds another model" in bcde("train mnist --method gsnn --out r")[1]
    assert "would overwrite" in bcde("predict r/model.keras new.csv --out new.csv")[1]
    frame.drop(columns="island").to_csv("new.csv", index=False)
    result = python("-X", "importtime", "-m", "bcde_tf", "predict", "r/model.keras", "new.csv", cwd=".")
    assert "new.csv has no column 'island'" in result.stderr
    assert "tensorflow" not in result.stderr


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".xlsx"])
def test_fill_uses_the_known_targets_and_keeps_their_cells(suffix, bcde):
    a, shared, noise = np.random.RandomState(0).randn(3, 160)
    frame = pd.DataFrame({"a": a, "first": a + shared, "second": shared + 0.1 * noise}).round(3)
    frame[:150].to_csv("t.csv", sep=";", decimal=",", index=False)
    later = frame[150:].assign(second=frame["second"].mask(frame.index % 2 == 0))
    write = {".csv": lambda name, **_: later.to_csv(name, sep=";", decimal=",", index=False)}
    write |= {".parquet": later.to_parquet, ".xlsx": later.to_excel}
    write[suffix](f"new{suffix}", index=False)
    bcde("train t.csv --target first,second --effort 0.01 --out r")
    assert bcde(f"fill r/model.keras new{suffix} --out f{suffix}")[0]["cells"] == 5
    filled = reading.read(Path(f"f{suffix}"))
    values, blank = learn(filled[["first", "second"]])[1], later["second"].isna().to_numpy()
    np.testing.assert_array_equal(values[~blank], later[["first", "second"]][~blank])
    np.testing.assert_allclose(values[blank, 1], frame["second"][150:][blank], atol=0.35)
    assert list(filled["second_filled"].map(str) == "True") == list(filled["second_q95"].notna()) == list(blank)


def test_a_group_a_time_and_a_weight_are_named_by_flags(bcde):
    rows = np.arange(120)
    frame = pd.DataFrame({"who": rows % 15, "day": pd.date_range("2024", periods=120)[::-1], "w": 1 + rows % 2})
    frame.assign(a=np.sin(rows), y=np.sin(rows) + np.cos(rows**2)).to_csv("t.csv", index=False)
    _, said = bcde("train t.csv --target y --group who --time day --weight w --effort 0.01 --out r")
    assert "x: date: day; real: a\n" in said
    assert "Judged on later times of new groups" in said
    frame[["day"]].assign(a=0.5).to_csv("new.csv", index=False)
    assert bcde("predict r/model.keras new.csv")[0]["rows"] == 120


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
    bcde("train a.npz --method auto --effort 0.01 --out r")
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
    assert str(tmp_path) not in model.notes and '"source": ""' in model.notes
    assert any(weight.shape.rank == 4 for weight in model.weights)

    assert bcde("predict f/run/model.keras f --out f/done")[0]["images"] == 12
    bcde("sample f/run/model.keras f --out f/sheet.png")
    task = bcde_tf.load_task("f", size=10, crop=True, architecture="conv")
    assert not any(weight.numpy().any() for weight in model.weights if "moving_mean" in weight.name)
    for i in range(12):
        done, given = (np.asarray(Image.open(path)) for path in (f"f/done/{i}.png", f"f/{i}.jpg"))
        half = len(given) // 2
        np.testing.assert_array_equal(done[:half], given[:half])
        assert (done.shape, done[half + 1 :, 6:24].std() < 0.8 * given.std()) == (given.shape, True)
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


def test_a_mask_from_a_file_is_remembered_and_only_its_hole_is_painted(bcde):
    Path("f").mkdir()
    photos = np.random.RandomState(0).randint(0, 256, (12, 16, 16, 3), np.uint8)
    for i, pixels in enumerate(photos):
        Image.fromarray(pixels).save(f"f/{i}.png")
    known = np.ones((16, 16), bool)
    known[4:10, 6:] = known[10:12, 2:8] = False
    Image.fromarray(known).save("mask.png")
    trained, _ = bcde("train f --size 8 --mask mask.png --hidden-size 4 --epochs 1 --out r")
    assert bcde("evaluate r/model.keras f --mask mask.png")[0]["loss"] == trained["test_loss"]
    assert "trained with a mask" in bcde("evaluate r/model.keras f --task td")[1]
    assert "only one of them" in bcde("train f --task td --mask mask.png")[1]
    bcde("predict r/model.keras f/3.png --out done.png")
    np.testing.assert_array_equal((np.asarray(Image.open("done.png")) == photos[3]).all(-1), known)
    assert bcde("sample r/model.keras f --out sheet.png")[0]


@pytest.mark.parametrize(
    ("flags", "likelihood", "convolutions", "tie", "x_size"),
    [
        ("", "CoarseToFineBytes", False, None, 48),
        ("--task centre --n-labeled 4", "CoarseToFineBytes", False, None, 144),
        ("--shift invariant --tie-strength 2", "CoarseToFineBytes", False, 2, 96),
        ("--architecture conv --task q1", "DiscretizedLogistic", True, None, 48),
        ("--architecture conv --n-labeled 4", "DiscretizedLogistic", True, 30, 96),
        ("--architecture mlp", "DiscretizedLogistic", False, 0.01, 48),
        ("--binarize", "Bernoulli", False, 0.01, 48),
    ],
)
def test_photos_get_settings_of_their_own_and_keep_their_task(
    flags, likelihood, convolutions, tie, x_size, bcde, monkeypatch
):
    Path("f").mkdir()
    for i in range(12):
        Image.fromarray(np.random.RandomState(i).randint(0, 256, (8, 8, 3), np.uint8)).save(f"f/{i}.png")
    trainers = []

    def stop(trainer):
        trainers.append(trainer)
        raise ValueError("stopped before training")

    monkeypatch.setattr(Trainer, "fit", stop)
    assert "stopped before training" in bcde(f"train f --latent-size 2 {flags}")[1]
    (trainer,) = trainers
    assert any(weight.shape.rank == 4 for weight in trainer.model.weights) == convolutions
    assert len(trainer.phases) == 1 + (flags == "--task centre --n-labeled 4")
    assert type(trainer.model.y_likelihood).__name__ == likelihood
    assert trainer.settings.frozen_norm_fraction == (convolutions or likelihood == "CoarseToFineBytes")
    assert (trainer._identity().get("tie_strength"), trainer.data.x[0].size) == (tie, x_size)
