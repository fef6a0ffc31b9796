"""Pictures of a run and of a model's completions. They need no display."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure

from bcde_tf import checks, files
from bcde_tf.data.images.tasks import ImageTask
from bcde_tf.figures import saved
from bcde_tf.training.history import History

if TYPE_CHECKING:
    from bcde_tf.models.conditional import ConditionalModel


def plot_history(history: History, path: files.PathLike | None = None) -> Figure:
    """The training and validation losses with the chosen epoch, and a panel for each other term. Saved if `path`."""
    curves = history.history
    if not curves:
        raise ValueError("the history is empty: no epoch has finished")
    conditional = [name for name in ("C", "GSNN", "val_loss", "val_loss_1", "test_loss_1") if name in curves]
    others = [name for name in curves if name not in (*conditional, "loss")]
    panels = [("-ln p(y | x)", curves, conditional)] + [(name, curves, [name]) for name in others]
    if history.pretraining:
        panels.append(("pre-training", history.pretraining, list(history.pretraining)))
    columns = min(3, len(panels))
    rows = -(-len(panels) // columns)
    figure = Figure((4.4 * columns, 3.2 * rows), layout="constrained")
    for place, (title, source, names) in enumerate(panels, 1):
        axes = figure.add_subplot(rows, columns, place)
        axes.set(title=title, xlabel="epoch", ylabel="half squared distance" if title == "tie" else "loss (nats)")
        for name in names:
            values = np.array(source[name])
            measured = np.flatnonzero(~np.isnan(values))
            axes.plot(measured + 1, values[measured], ".-" if "_loss" in name or len(values) < 3 else "-", label=name)
        if place == 1 and history.best_epoch:
            axes.axvline(history.best_epoch, color="grey", linestyle=":", label="chosen epoch")
        if len(names) > 1:
            axes.legend()
    return saved(figure, path)


def plot_completions(
    model: "ConditionalModel | Mapping[str, ConditionalModel]",
    data: ImageTask,
    path: files.PathLike | None = None,
    *,
    n_images: int = 10,
    n_samples: int = 3,
    seed: int = 0,
) -> Figure:
    """The first test images, and under them samples of y given x from a model, or from several by name.

    Where pixels are independent given z and are not binary, a sample is the decoder's mean at a draw of z.
    """
    if not isinstance(data, ImageTask) or data.test is None:
        raise ValueError("plot_completions needs an image task from load_task")
    x, y = (part[: checks.integer("n_images", n_images, 1, 100)] for part in data.test)
    models = model if isinstance(model, Mapping) else {"Samples": model}
    count = checks.integer("n_samples", n_samples, 1, 100)
    binary = np.isin(y, (0, 1)).all()
    panels = {
        name: each.sample(x, count, decoder_mean=not (binary or each.parts.y.links_its_values), seed=seed)
        for name, each in models.items()
    }
    return saved(image_rows(data, x, [("Original", y[None]), *panels.items()]), path)


def image_rows(data: ImageTask, x: np.ndarray, panels: Sequence[tuple[str, np.ndarray]]) -> Figure:
    """Titled panels of y, (rows, len(x), ...), each put beside its x. In grey images x is on a grey ground."""
    heights = [len(ys) for _, ys in panels]
    figure = Figure((0.62 * len(x) + 0.3, 0.62 * sum(heights) + 0.35 * len(panels) + 0.3), layout="constrained")
    brightest = 1 if max(data.x.max(), data.y.max()) <= 1 else 255
    grid = figure.subplots(len(panels), height_ratios=heights, squeeze=False)
    for axes, (title, ys) in zip(grid[:, 0], panels, strict=True):
        images = np.clip(data.to_images(x, ys) / brightest, 0, 1)
        if images.ndim == 4:
            images = np.where(data.mask, 0.4 + 0.6 * images, images)[..., None].repeat(3, -1)
        framed = np.pad(images, [(0, 0), (0, 0), (1, 1), (1, 1), (0, 0)], constant_values=1)
        axes.imshow(np.vstack([np.hstack(list(row)) for row in framed])[..., :3], interpolation="nearest")
        axes.set_title(title, fontsize=10, loc="left", pad=2, parse_math=False)
        axes.set_axis_off()
    return figure
