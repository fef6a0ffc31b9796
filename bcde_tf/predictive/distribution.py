"""The distribution that the estimator hands its user."""

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bcde_tf import checks, files
from bcde_tf.data.names import find
from bcde_tf.data.tables.categories import Category
from bcde_tf.data.tables.schema import as_frame
from bcde_tf.models.base import sampling_seed
from bcde_tf.predictive import targets
from bcde_tf.predictive.marginals import Marginals
from bcde_tf.predictive.mixture import Block, Mixture
from bcde_tf.training.progress import Progress

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_KEPT_BYTES = 2**26
IMPOSSIBLE = -20.0
"""The score of a level that training never saw, or of a number beyond its target's bounds."""


class PredictiveDistribution:
    """p(y | x) for some rows, as `DensityEstimator.predict_distribution` gives it.

    It is a finite mixture over the members and over draws of z, whose noise all rows share. So every answer but a draw
    is the same for a row alone and in any batch. Answers are computed on demand, a few rows at a time.
    """

    def __init__(
        self, mixture: Mixture, x: Any, given: Any, draws: int, seed: int, series: bool, verbose: bool = False
    ) -> None:
        self._mixture, self._y, self._draws, self._seed, self._verbose = mixture, mixture.y, draws, seed, verbose
        self._x, self._shown = mixture.x.read("x", x)
        targets.check_inputs(mixture, self._x)
        self._index = x.index if isinstance(x, pd.DataFrame | pd.Series) else pd.RangeIndex(len(self._x))
        self._shape = () if series else self._y.shape if self._y.shape is not None else (len(self._y.names),)
        self._given = None if given is None else self._read("given", given, partial=True)
        self._kept: list[tuple[np.ndarray, Marginals]] = []

    def __len__(self) -> int:
        return len(self._x)

    def __repr__(self) -> str:
        return f"PredictiveDistribution({len(self):,} rows, {len(self._y.names):,} targets)"

    @functools.cached_property
    def unfamiliar(self) -> np.ndarray:
        """For each row, whether its x is far from the training data. Such a row's distribution is wider."""
        return self._mixture.unfamiliar(self._x)

    def mean(self) -> Any:
        """(n, ...), or a frame if y was one. A category has its likeliest level."""
        return self._framed(self._known_or(self._gather(self._centres)), levels=True)

    def std(self) -> Any:
        """The standard deviation, shaped like the mean. That of a category is NaN."""
        deviation = self._gather(lambda _, found: found.moments[1])
        return self._framed(np.where(self._known, 0 * deviation, deviation))

    def cdf(self, y: Any) -> Any:
        """P(target <= y) for each target by itself, shaped like the mean. It is NaN for a blank or a category.

        `y` has a row for each row or is one number for all. It may also name only some targets, as in {"price": 100}.
        """
        values = self._read("y", y, partial=True)
        below = self._gather(lambda rows, found: found.cdf(values[rows]))
        return self._framed(np.where(self._known, 0 * below + (self._known_or(below) <= values), below))

    def quantile(self, q: ArrayLike) -> np.ndarray:
        """(len(q), n, ...), or (n, ...) for one number. Those of a category are NaN."""
        levels = checks.levels(q)
        values = self._gather(lambda _, found: found.quantile(levels.ravel()), levels.size)
        return (0 * values + self._known_or(values)).reshape(*levels.shape, len(self), *self._shape)

    def probabilities(self, name: str | None = None) -> pd.DataFrame:
        """A category's probabilities, with a column for each level. `name` may be left out if there is one category."""
        categories = {c.name: i for i, c in enumerate(self._y.columns) if isinstance(c, Category)}
        if not categories or (name is None and len(categories) > 1):
            raise ValueError(f"probabilities needs the name of a target that is a category, among {list(categories)}")
        target = categories[find([str(name or next(iter(categories)))], list(categories), "y's categories")[0]]
        levels = targets.sorted_levels(self._y.columns[target])
        chances = self._gather(lambda rows, found: self._choices(rows, found, target), width=len(levels))
        return pd.DataFrame(chances[:, levels], self._index, levels.index)

    def summary(self, q: ArrayLike = (0.05, 0.95)) -> pd.DataFrame:
        """For each target NAME (the mean) and NAME_q05 and so on, or the likeliest level and NAME_probability."""
        levels = checks.levels(q).ravel()

        def answers(rows: np.ndarray, found: Marginals) -> np.ndarray:
            tops = np.full((len(rows), len(self._y.names)), np.nan)
            for target in found.choices:
                tops[:, target] = self._choices(rows, found, target).max(1)
            return np.r_[[tops, self._centres(rows, found)], found.quantile(levels)]

        tops, *values = self._gather(answers, 2 + len(levels))
        table = targets.summary(self._y, self._known_or(np.array(values)), tops, levels, self.unfamiliar)
        return table.set_axis(self._index)

    def log_prob(self, y: Any, importance_samples: int = 1000) -> np.ndarray:
        """ln p(y | x, given) in nats, (n,), of the targets that are neither blank nor given, and 0 if there is none."""
        samples, values = checks.importance_samples("importance_samples", importance_samples), self._read("y", y)
        values, impossible = targets.possible(self._y, np.where(self._known, np.nan, values), "scores as very unlikely")
        scores = self._log_prob(self._known_or(values), samples)
        if self._given is not None:
            scores -= self._log_prob(self._conditions, samples)
        return np.where(np.isnan(values).all(1), 0, scores) + IMPOSSIBLE * impossible.sum(1)

    def sample(self, n: int = 1, seed: int | None = None) -> np.ndarray:
        """Draws, (n, rows, ...), as objects if a target is a category. They are independent from row to row."""
        count, size = checks.integer("n_samples", n), len(self._y.names)
        generator = np.random.default_rng(sampling_seed(seed, count, len(self), size))
        values = np.empty((count, len(self), size))
        for block in self._shown_as_done("drawing", self._blocks()):
            values[:, block.rows] = self._y.decode(self._mixture.links.value(block.sample(count, generator)))
        return targets.with_levels(self._y, self._known_or(values)).reshape(count, len(self), *self._shape)

    def plot(self, row: int = 0, path: files.PathLike | None = None) -> "Figure":
        """A panel for each target of the row at this position, up to 12. The figure is saved if there is a `path`."""
        from bcde_tf.predictive import pictures

        rows = [checks.integer("row", row, -len(self), len(self) - 1)]
        given = None if self._given is None else self._y.encode(self._conditions[rows])
        (block,) = self._mixture.blocks(self._x[rows], given, self._draws, self._seed)
        known = self._known_or(np.full(self._known.shape, np.nan))[rows[0]]
        return pictures.plot_row(self._marginals(block), self._mixture, known, path)

    def values(self, y: Any) -> np.ndarray:
        """Targets as numbers, (n, targets): NaN for a blank, and a level's place among those of training."""
        return self._read("y", y)

    def measured(self, measure: Callable[..., np.ndarray], y: Any, count: int) -> np.ndarray:
        """What `measure(schema, marginals, values)` gives for each block of rows, (count, n, targets)."""
        values = self.values(y)
        return self._gather(lambda rows, found: measure(self._y, found, values[rows]), count)

    def _read(self, name: str, y: Any, partial: bool = False) -> np.ndarray:
        schema = self._y
        if partial and isinstance(y, Mapping):
            y = pd.DataFrame({str(key): np.broadcast_to(np.asarray(v), len(self)) for key, v in y.items()})
            find(list(y), schema.names, "y")
            y = targets.with_all_names(y, schema.names)
        elif partial and np.ndim(y) == 0:
            return np.full((len(self), len(schema.names)), float(y))
        elif partial and schema.shape is None:
            y = targets.with_all_names(as_frame(name, y, schema.given), schema.names)
        values = schema.read(name, y, self._shown).values
        checks.same_length("x", self._x, name, values)
        return values

    @functools.cached_property
    def _known(self) -> np.ndarray:
        if self._given is None:
            return np.broadcast_to(False, (len(self), len(self._y.names)))
        return np.isfinite(self._given)

    @functools.cached_property
    def _conditions(self) -> np.ndarray:
        assert self._given is not None
        return targets.possible(self._y, self._given, "is not used to predict the others")[0]

    def _known_or(self, values: np.ndarray) -> np.ndarray:
        return values if self._given is None else np.where(self._known, self._given, values)

    def _centres(self, rows: np.ndarray, found: Marginals) -> np.ndarray:
        centres = found.moments[0].copy()
        for target, chances in found.choices.items():
            if isinstance(self._y.columns[target], Category):
                centres[:, target] = chances.argmax(1)
        return centres

    def _choices(self, rows: np.ndarray, found: Marginals, target: int) -> np.ndarray:
        chances = found.choices[target] / found.choices[target].sum(1, keepdims=True)
        if self._given is None:
            return chances
        certain = self._given[rows, target, None] == np.arange(chances.shape[1])
        return np.where(self._known[rows, target, None], certain, chances)

    def _blocks(self) -> Iterator[Block]:
        """A row whose targets are all known needs no conditioning."""
        given = None
        if self._given is not None:
            given = self._y.encode(np.where(self._known.all(1, keepdims=True), np.nan, self._conditions))
        return self._mixture.blocks(self._x, given, self._draws, self._seed)

    def _marginals(self, block: Block) -> Marginals:
        return Marginals(block.emissions(), block.copies, self._y, self._mixture.links)

    def _gather(
        self, answer: Callable[[np.ndarray, Marginals], np.ndarray], *leading: int, width: int = 0
    ) -> np.ndarray:
        """Each block's answers, in the order of the rows. Blocks are kept for the next question if all are small."""
        result = np.empty((*leading, len(self), width or len(self._y.names)))
        kept = []
        made = ((block.rows, self._marginals(block)) for block in self._shown_as_done("predicting", self._blocks()))
        for rows, found in self._kept or made:
            result[..., rows, :] = answer(rows, found)
            if found.nbytes * len(self) <= MAX_KEPT_BYTES * len(rows):
                kept.append((rows, found))
        if sum(len(rows) for rows, _ in kept) == len(self):
            self._kept = kept
        return result

    def _log_prob(self, values: np.ndarray, samples: int) -> np.ndarray:
        values = targets.possible(self._y, values)[0]
        scores, blank, rows = np.zeros(len(self)), np.isnan(values), self._y.encode(values)

        def scored() -> Iterator[Block]:
            for complete in (True, False):
                own = np.flatnonzero(~blank.all(1) & (blank.any(1) != complete))
                for block in self._mixture.blocks(self._x[own], None, self._draws, self._seed, samples):
                    scores[own[block.rows]] = block.log_prob(rows[own[block.rows]], complete, samples)
                    yield block

        for _ in self._shown_as_done("scoring", scored()):
            pass
        return checks.finite(scores)

    def _shown_as_done(self, name: str, blocks: Iterable[Block]) -> Iterator[Block]:
        with contextlib.closing(Progress(name, 0, len(self), self._verbose, "row", patient=True)) as progress:
            for block in blocks:
                yield block
                progress.advance(len(block.rows))

    def _framed(self, values: np.ndarray, levels: bool = False) -> Any:
        if self._y.shape is not None:
            return (targets.with_levels(self._y, values) if levels else values).reshape(len(self), *self._shape)
        frame = targets.frame(self._y, values) if levels else pd.DataFrame(values, columns=self._y.names)
        return frame.set_axis(self._index).iloc[:, slice(None) if self._shape else 0]
