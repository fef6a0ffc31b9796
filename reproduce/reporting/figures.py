"""Figures 3 to 7 and the plot of the sweep, from runs' own models and records."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

import bcde_tf
from bcde_tf import plots
from bcde_tf.figures import DPI
from bcde_tf.runtime import start_tensorflow
from reproduce.paper.cells import LABELS, TABLES
from reproduce.reporting import tables
from reproduce.running.records import Record, Run, Shelf
from reproduce.running.train import load_data

# Colours that also differ in lightness, each with a line and a marker of its own, so that they survive grey print.
STYLES: list[dict[str, Any]] = [
    {"color": "#000000", "linestyle": "-", "marker": "o"},
    {"color": "#e69f00", "linestyle": "--", "marker": "s"},
    {"color": "#0072b2", "linestyle": "-.", "marker": "^"},
    {"color": "#009e73", "linestyle": ":", "marker": "D"},
]


def draw(name: str, runs: Sequence[Run], shelf: Shelf, data_dir: Path | None) -> Path:
    """Write NAME.png and NAME.pdf beside the recipe's tables."""
    recorded = {record.name: record for record in shelf.records}
    records = [recorded[run.name] for run in runs]
    if name == "sweep":
        figure = sweep(shelf)
    elif name == "figure4":
        figure = loss_curves(records)
    else:
        if absent := [run.model_file for run in runs if not run.model_file.exists()]:
            raise FileNotFoundError(f"{absent[0]} is not here: figures on a cluster need RUNS in a shared folder")
        start_tensorflow()
        data = load_data(runs[0].settings, runs[0].seed, data_dir)
        models = {LABELS[run.cell.method]: bcde_tf.load_model(run.model_file) for run in runs}
        if name == "figure3":
            figure = bcde_tf.plot_completions(models, data)
        else:
            figure = (latent_space if name == "figure5" else predictions)(models, data)
    notes = [f"recipe {shelf.recipe}", *(["means nothing"] if shelf.recipe == "smoke" else [])]
    notes += ["stand-in data"] if any(record.stand_in for record in records) else []
    figure.supxlabel(", ".join(notes), fontsize=8, color="0.35")
    figure.savefig(shelf.folder / f"{name}.pdf")
    figure.savefig(shelf.folder / f"{name}.png", dpi=DPI)
    return shelf.folder / f"{name}.png"


def loss_curves(records: Sequence[Record]) -> Figure:
    """Figure 4. The test curves are only drawn: no choice depends on them."""
    figure = Figure((6, 4), layout="constrained")
    axes = figure.add_subplot(xlabel="training steps, after any pre-training", ylabel="test loss, 1 sample (nats)")
    axes.set_title("MNIST, 2 quadrants, 10,000 pairs")
    settled = []
    for record, style in zip(records, STYLES, strict=False):
        epochs, losses = np.transpose(record.curves["test_1"])
        steps = epochs * record.settings["training"]["steps_per_epoch"]
        axes.plot(steps, losses, label=LABELS[record.settings["method"]], markevery=0.15, markersize=4, **style)
        settled += list(losses[len(losses) // 5 :])
    margin = 0.1 * (max(settled) - min(settled)) + 0.1
    axes.set_ylim(min(settled) - margin, max(settled) + 3 * margin)
    axes.legend()
    return figure


def latent_space(models: dict[str, "bcde_tf.BCDE"], data: bcde_tf.ImageTask) -> Figure:
    """Figure 5: the first two principal components of p(z2 | x)'s mean, over the test images of the digit 2."""
    assert data.test is not None and data.labels is not None
    twos = np.flatnonzero(data.labels["test"][: len(data.test[0])] == 2)
    figure = Figure((4.2 * len(models) + 0.8, 4.2), layout="constrained")
    grid = figure.subplots(1, len(models), squeeze=False)[0]
    for axes, (label, model) in zip(grid, models.items(), strict=True):
        z = model.encode(data.test[0][twos])
        left, spread, _ = np.linalg.svd(z - z.mean(0), full_matrices=False)
        first, second = (left * spread).T[:2]
        points = axes.scatter(first, second, s=12, c=data.shifts["test"][twos], cmap="cividis", vmin=-4, vmax=4)
        axes.set(title=label, xlabel="first principal component", ylabel="second principal component")
    figure.colorbar(points, ax=grid, label="shift of x (pixels to the right)")
    return figure


def predictions(models: dict[str, "bcde_tf.BCDE"], data: bcde_tf.ImageTask) -> Figure:
    """Figures 6 and 7."""
    assert data.test is not None
    x, y = (part[:12] for part in data.test)
    panels = [("Original", y[None])]
    for label, model in models.items():
        both = np.stack([model.reconstruct(x, y), model.predict(x)])
        panels.append((f"{label}: reconstruction (upper row) and greedy prediction (lower row)", both))
    return plots.image_rows(data, x, panels)


def sweep(shelf: Shelf) -> Figure:
    table = TABLES["sweep"]
    found = tables.scores(table, shelf)
    figure = Figure((6, 4), layout="constrained")
    axes = figure.add_subplot(xlabel="tie strength λ", ylabel="validation loss (nats)", xscale="log", title=table.title)
    for (column, label), style in zip(table.columns.items(), STYLES, strict=False):
        scores = {table.cells[row, column].tie_strength: s for row in table.rows if (s := found[row, column])}
        if scores:
            means, errors = zip(*((s.mean, s.standard_error or 0) for s in scores.values()), strict=True)
            axes.errorbar(list(scores), means, errors, label=label, capsize=3, **style)
            axes.legend()
    return figure
