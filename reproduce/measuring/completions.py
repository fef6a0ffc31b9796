"""The likelihood from coarse to fine beside ridge regression, on photos and series. Each call adds a line to a log.

python -m reproduce.measuring.completions svhn FOLDER METHOD     recipe best with 1,000 pairs of those images
python -m reproduce.measuring.completions photos FOLDER FLAGS    `bcde train FOLDER FLAGS`
python -m reproduce.measuring.completions series FILE            windows of the series in an .npy file, (time, channels)
"""

import argparse
import contextlib
import json
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

import bcde_tf
from bcde_tf import archives, files
from bcde_tf.cli import inputs
from bcde_tf.cli import main as command
from bcde_tf.cli.errors import run_command
from bcde_tf.runtime import start_tensorflow
from reproduce.markdown import markdown_grid
from reproduce.measuring import svhn_part, timed
from reproduce.measuring.ridge import CorrelatedRidge
from reproduce.paper.cells import BCDE_METHODS, Cell
from reproduce.running import machine
from reproduce.running.records import Run
from reproduce.running.train import load_data, train

FORMAT_VERSION = 1
FILE = "completions.jsonl"
DRAWS = {"svhn": 16, "photos": 16, "series": 128}
"""Rare spikes decide the mean of a series, so with 16 draws its error is uncertain by a per cent or two."""
WINDOW, BLOCK = 48, 1008
"""A window is that many readings of x and as many of y. It lies within one block, and a block within one split."""
Trained = tuple[Any, bcde_tf.SemiSupervisedData]


def on_svhn(folder: Path, words: list[str], seed: int, scratch: Path) -> Trained:
    if len(words) != 1 or words[0] not in BCDE_METHODS:
        raise ValueError(f"name one method, of {', '.join(BCDE_METHODS)}")
    run = Run(scratch, "best", Cell("svhn", "td", svhn_part.PAIRS, words[0]), seed)
    train(run, folder, any_images=True)
    return bcde_tf.load_model(run.model_file), load_data(run.settings, seed, folder)


def on_photos(folder: Path, words: list[str], seed: int, scratch: Path) -> Trained:
    arguments = ["train", str(folder), *words, "--seed", str(seed), "--out", str(scratch)]
    with contextlib.redirect_stdout(sys.stderr):
        if command.main(arguments):
            raise RuntimeError("bcde train failed")
    data = inputs.training_data(command.build_parser().parse_args(arguments))
    return bcde_tf.load_model(scratch / "model.keras"), data


def on_series(path: Path, words: list[str], seed: int, scratch: Path) -> Trained:
    series = np.load(path, allow_pickle=False)
    blocks = np.array_split(series.reshape(len(series), -1), len(series) // BLOCK)

    def windows(numbers: list[int], stride: int) -> tuple[np.ndarray, np.ndarray]:
        views = [np.lib.stride_tricks.sliding_window_view(blocks[i], 2 * WINDOW, 0)[::stride] for i in numbers]
        whole = np.concatenate(views).swapaxes(1, 2)
        return whole[:, :WINDOW], whole[:, WINDOW:]

    validation, test = (list(range(first, len(blocks), 5)) for first in (1, 3))
    training = [i for i in range(len(blocks)) if i not in validation + test]
    data = bcde_tf.SemiSupervisedData(*windows(training, 2), validation=windows(validation, 8), test=windows(test, 8))
    start_tensorflow()
    options: dict[str, Any] = {"mask": np.arange(2 * WINDOW) < WINDOW, "hidden_size": 128, "latent_size": 32}
    model = bcde_tf.BCDE.for_data(data, y_likelihood="coarse_to_fine", **options, seed=seed)
    bcde_tf.ConditionalTrainer(model, data, batch_size=32, validation_samples=10, seed=seed).fit()
    return model, data


SOURCES = {"svhn": on_svhn, "photos": on_photos, "series": on_series}


def scores_of_draws(draws: np.ndarray, y: np.ndarray) -> dict[str, float]:
    """The CRPS of each value and the error of the mean, both without the bias of a finite number of draws."""
    count = len(draws)
    # The mean distance between two different draws, from their ranks.
    between = np.tensordot(2 * np.arange(count) - count + 1, np.sort(draws, 0), 1).mean() * 2 / (count * (count - 1))
    squared_error = np.square(draws.mean(0) - y).mean() - draws.var(0, ddof=1).mean() / count
    return {"crps": float(abs(draws - y).mean() - between / 2), "error": float(np.sqrt(squared_error))}


def measure(source: str, path: Path, words: list[str], seed: int, picture: Path) -> dict[str, Any]:
    started = time.monotonic()
    with tempfile.TemporaryDirectory() as scratch:
        model, data = SOURCES[source](path, words, seed, Path(scratch))
    cost = {"seconds": round(time.monotonic() - started), "peak_gb": round(timed.peak_gb(), 2)}
    assert data.test is not None
    x, y = data.test
    ours = {"loss": inputs.loss(model.log_prob(x, y)), **scores_of_draws(model.sample(x, DRAWS[source], seed=seed), y)}
    if isinstance(data, bcde_tf.ImageTask):
        bcde_tf.plot_completions(model, data, picture, n_images=14)
    ridge = CorrelatedRidge(data, seed)
    return {
        "format_version": FORMAT_VERSION,
        "source": source,
        "words": words,
        "seed": seed,
        "rows": {"pairs": len(data.x), "unpaired": len(data.y_unlabeled), "test": len(x)},
        "ours": ours,
        "ridge": {"loss": ridge.loss(x, y), "crps": ridge.crps(x, y), "error": ridge.error(x, y)},
        "provenance": machine.provenance() | cost,
    }


def read(path: Path) -> list[dict[str, Any]]:
    lines = [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]
    for line in lines:
        archives.check_version(path, line.get("format_version"), FORMAT_VERSION)
    return lines


def as_markdown(lines: list[dict[str, Any]]) -> str:
    """Ours, and ridge's in brackets."""
    grid = [["Data", "Run", "Pairs", "Seed", "Loss", "CRPS", "Error of the mean", "Minutes (threads)"]]
    for line in lines:
        digits = {"loss": ",.0f", "crps": ".4g", "error": ".4g"}
        scores = [f"{line['ours'][name]:{style}} ({line['ridge'][name]:{style}})" for name, style in digits.items()]
        run = f"`{' '.join(line['words'])}`" if line["words"] else ""
        minutes = f"{line['provenance']['seconds'] / 60:.1f} ({line['provenance']['threads']})"
        grid.append([line["name"], run, f"{line['rows']['pairs']:,}", str(line["seed"]), *scores, minutes])
    return markdown_grid(grid)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--name", required=True, help="of the data, for the table")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--runs", type=files.as_path, default=Path("runs"), help=f"gets {FILE} and completions.png")
    parser.add_argument("source", choices=SOURCES)
    parser.add_argument("path", type=files.as_path)
    parser.add_argument("words", nargs=argparse.REMAINDER)
    arguments = parser.parse_args()
    arguments.runs.mkdir(parents=True, exist_ok=True)
    line = measure(
        arguments.source, arguments.path, arguments.words, arguments.seed, arguments.runs / "completions.png"
    )
    line["name"] = arguments.name
    with (arguments.runs / FILE).open("a", encoding="utf-8") as log:
        print(json.dumps(line), file=log)
    print(as_markdown([line]))


if __name__ == "__main__":
    sys.exit(run_command(main))
