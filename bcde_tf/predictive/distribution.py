"""The distribution that a model or an estimator hands its user."""

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bcde_tf import checks, files
from bcde_tf.data.alignment import aligned, index_of
from bcde_tf.data.names import find
from bcde_tf.data.tables.schema import as_frame
from bcde_tf.predictive import targets
from bcde_tf.predictive.marginals import Marginals
from bcde_tf.predictive.mixture import Batch, Mixture
from bcde_tf.progress import Progress

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_KEPT_BYTES = 2**26
IMPOSSIBLE = -20.0
"""The score of a level that training never saw, or of a number beyond its target's bounds, in its standard units."""
Question = Callable[[np.ndarray, Marginals], np.ndarray]
"""From the numbers of some rows and their marginals to an answer, (..., rows, any)."""


class PredictiveDistribution:
    """p(y | x) for some rows, as `predict_distribution` gives it.

    It is a finite mixture over the members and over draws of z, whose noise all rows share. So every answer but a
    sample is the same for a row alone and in any batch. Answers are computed on demand, a few rows at a time.
    """

    def __init__(
        self, mixture: Mixture, x: Any, given: Any, draws: int, seed: int, series: bool = False, verbose: bool = False
    ) -> None:
        self._mixture, self._schema, self._verbose = mixture, mixture.y, verbose
        self._draws = checks.integer("n_samples", draws, 1, 1_000_000)
        self._seed = checks.random_seed(seed)
        self._x, self._conventions = mixture.x.read("x", x)
        mixture.preprocessor.check(mixture.x, self._x)
        self._labels = index_of(x)
        self._index = pd.RangeIndex(len(self._x)) if self._labels is None else self._labels
        self._targets = len(self._schema.names)
        self._row_shape = (self._targets,) if self._schema.shape is None else self._schema.shape
        if series:
            self._row_shape = ()
        # NaN where a target is not given.
        self._given = np.broadcast_to(np.nan, (len(self), self._targets))
        self._is_given = np.broadcast_to(False, self._given.shape)
        self._has_given = given is not None
        self._is_deduced = self._is_given
        if given is not None:
            stated = self._read_some("given", given)
            deduced = self._deduced(stated)
            self._is_deduced = ~np.isnan(deduced)
            self._given = np.where(self._is_deduced, deduced, stated)
            self._is_given = np.isfinite(self._given)
        self._kept: list[tuple[np.ndarray, Marginals]] = []

    def __len__(self) -> int:
        return len(self._x)

    def __repr__(self) -> str:
        return f"PredictiveDistribution({len(self):,} rows, {self._targets:,} targets)"

    @functools.cached_property
    def unfamiliar(self) -> np.ndarray:
        """For each row, whether its x is far from an estimator's training data. Such a row's distribution is wider."""
        return self._mixture.unfamiliar(self._x)

    def mean(self) -> Any:
        """(n, ...), or a frame if an estimator's y was one. A category has its likeliest level."""
        return self._as_y_was(self._given_or(self._ask(self._centres)), with_levels=True)

    def std(self) -> Any:
        """The standard deviation, shaped like the mean. That of a category is NaN."""
        deviation = self._ask(lambda _, marginals: marginals.deviation)
        return self._as_y_was(np.where(self._is_given_number, 0, deviation))

    def cdf(self, y: Any) -> Any:
        """P(target <= y) for each target by itself, shaped like the mean. It is NaN for a blank or a category.

        `y` has a row for each row or is one number for all. It may also name only some targets, as in {"price": 100}.
        """
        limits = self._read_some("y", y)
        below = self._ask(lambda rows, marginals: marginals.cdf(limits[rows]))
        certain = self._is_given_number & ~np.isnan(limits)
        return self._as_y_was(np.where(certain, self._given <= limits, below))

    def quantile(self, q: ArrayLike) -> np.ndarray:
        """(len(q), n, ...), or (n, ...) for one number. Those of a category are NaN."""
        levels = checks.levels(q)
        quantiles = self._ask(lambda _, marginals: marginals.quantile(levels.ravel()), levels.size)
        quantiles = np.where(self._is_given_number, self._given, quantiles)
        return quantiles.reshape(*levels.shape, len(self), *self._row_shape)

    def probabilities(self, name: str | None = None) -> pd.DataFrame:
        """A category's probabilities, with a column for each level. `name` may be left out if there is one category."""
        by_name = {column.name: target for target, column in targets.categories(self._schema).items()}
        if not by_name or (name is None and len(by_name) > 1):
            raise ValueError(f"probabilities needs the name of a target that is a category, among {list(by_name)}")
        (name,) = by_name if name is None else find([str(name)], list(by_name), "y's categories")
        levels = targets.sorted_levels(self._schema.columns[by_name[name]])
        chances = self._ask(functools.partial(self._chances, by_name[name]), width=len(levels))
        return pd.DataFrame(chances[:, levels], self._index, levels.index)

    def summary(self, q: ArrayLike = (0.05, 0.95)) -> pd.DataFrame:
        """For each target NAME (the mean) and NAME_q05 and so on, or the likeliest level and NAME_probability."""
        levels = checks.levels(q).ravel()

        def all_at_once(rows: np.ndarray, marginals: Marginals) -> np.ndarray:
            top_probabilities = np.full((len(rows), self._targets), np.nan)
            for target in targets.categories(self._schema):
                top_probabilities[:, target] = self._chances(target, rows, marginals).max(1)
            return np.array([top_probabilities, self._centres(rows, marginals), *marginals.quantile(levels)])

        top_probabilities, means, *quantiles = self._ask(all_at_once, 2 + len(levels))
        by_level = dict(zip(levels, map(self._given_or, quantiles), strict=True))
        table = targets.summary(self._schema, self._given_or(means), by_level, top_probabilities, self.unfamiliar)
        return table.set_axis(self._index)

    def log_prob(self, y: Any, importance_samples: int = 1000) -> np.ndarray:
        """ln p(y | x, given) in nats, (n,), of the targets that are neither blank nor given, and 0 if there is none."""
        draws = checks.importance_samples("importance_samples", importance_samples)
        asked = self.values(y).astype(np.float64)
        values = np.where(self._is_given, np.nan, asked)
        impossible = targets.ruled_out(self._schema, values, "scores as very unlikely")
        values[impossible] = np.nan
        scores = self._log_prob(np.where(self._is_given, self._conditions, values), draws)
        if self._has_given:
            scores -= self._log_prob(self._conditions, draws)
        scores[np.isnan(values).all(1)] = 0
        impossible |= self._is_deduced & ~np.isnan(asked) & ~np.isclose(asked, self._given)
        return scores + self._schema.log_density_in_tails(values) + impossible @ self._scores_of_the_impossible()

    def sample(self, n: int = 1, seed: int | None = None) -> np.ndarray:
        """Draws, (n, rows, ...), as objects if a target is a category. They are independent from row to row."""
        count = checks.integer("n_samples", n)
        generator = np.random.default_rng(checks.sampling_seed(seed, count, len(self), self._targets))
        values = np.empty((count, len(self), self._targets))
        for batch in self._with_progress("drawing", self._batches()):
            encoded = self._mixture.links.value(batch.sample(count, generator))
            values[:, batch.rows] = self._schema.decode(encoded, generator)
        return targets.with_levels(self._schema, self._given_or(values)).reshape(count, len(self), *self._row_shape)

    def plot(self, row: int = 0, path: files.PathLike | None = None) -> "Figure":
        """A panel for each target of the row at this position, up to 12. The figure is saved if there is a `path`."""
        from bcde_tf.predictive import pictures

        row = checks.integer("row", row, -len(self), len(self) - 1)
        (batch,) = self._batches([row])
        given = np.where(self._is_given[row], self._given[row], np.nan)
        return pictures.plot_row(self._marginals(batch), self._schema, given, path)

    def values(self, y: Any) -> np.ndarray:
        """Targets as numbers, (n, targets): NaN for a blank, and a level's place among those of training."""
        return self._read("y", y)

    def measured(self, measure: Callable[..., np.ndarray], y: Any, count: int) -> np.ndarray:
        """What `measure(schema, marginals, values)` gives for each batch of rows, (count, n, targets)."""
        values = self.values(y)
        return self._ask(lambda rows, marginals: measure(self._schema, marginals, values[rows]), count)

    def _read(self, name: str, y: Any) -> np.ndarray:
        values = self._schema.read(name, aligned(name, y, self._labels), self._conventions).values
        checks.same_length("x", self._x, name, values)
        return values

    def _read_some(self, name: str, y: Any) -> np.ndarray:
        """As `_read`, but `y` may also be one number for all targets, or name only some."""
        names = self._schema.names
        if isinstance(y, Mapping):
            columns = find(list(map(str, y)), names, "y")
            values = [np.broadcast_to(np.asarray(aligned(name, each, self._labels)), len(self)) for each in y.values()]
            y = pd.DataFrame(dict(zip(columns, values, strict=True)), self._index).reindex(columns=names)
            if self._schema.shape not in (None, (len(names),)):
                y = y.to_numpy().reshape(len(self), *self._schema.shape or ())
        elif np.ndim(y) == 0:
            return np.full((len(self), len(names)), float(y))
        elif self._schema.shape is None:
            frame = as_frame(name, aligned(name, y, self._labels), self._schema.given)
            checks.same_length("x", self._x, name, np.empty(len(frame)))
            y = targets.with_all_names(frame.set_axis(self._index), names)
        return self._read(name, y)

    def _deduced(self, stated: np.ndarray) -> np.ndarray:
        """The targets that follow exactly from x and the stated ones, if they can have those values. Others are NaN."""
        if self._mixture.identities is None:
            return np.broadcast_to(np.nan, stated.shape)
        return targets.possible_or_blank(self._schema, self._mixture.identities.deduced(self._x, stated))

    def _scores_of_the_impossible(self) -> np.ndarray:
        """For each target. A density has units, and a probability cannot be larger than it is in standard units."""
        links = self._mixture.links.take([part.stop - 1 for part in self._schema.parts])
        log_unit = np.log(np.where(links.varies, links.spread, 1))
        return IMPOSSIBLE - np.where(links.rounded, np.maximum(log_unit, 0) * ~links.discrete, log_unit)

    @functools.cached_property
    def _conditions(self) -> np.ndarray:
        """The given targets that the model can condition on."""
        if not self._has_given:
            return self._given
        impossible = targets.ruled_out(self._schema, self._given, "is not used to predict the others")
        return np.where(impossible, np.nan, self._given)

    @functools.cached_property
    def _is_given_number(self) -> np.ndarray:
        return self._is_given & np.isin(np.arange(self._targets), self._schema.numeric)

    def _given_or(self, values: np.ndarray) -> np.ndarray:
        return np.where(self._is_given, self._given, values) if self._has_given else values

    def _centres(self, rows: np.ndarray, marginals: Marginals) -> np.ndarray:
        """The means, and the numbers of the likeliest levels."""
        centres = marginals.mean.copy()
        for target in targets.categories(self._schema):
            centres[:, target] = marginals.choices[target].argmax(1)
        return centres

    def _chances(self, target: int, rows: np.ndarray, marginals: Marginals) -> np.ndarray:
        """Of a category's levels."""
        chances = marginals.choices[target] / marginals.choices[target].sum(1, keepdims=True)
        certain = self._given[rows, target, None] == np.arange(chances.shape[1])
        return np.where(self._is_given[rows, target, None], certain, chances)

    def _batches(self, rows: Any = slice(None)) -> Iterator[Batch]:
        given = None
        if self._has_given:
            # A row whose targets are all given needs no conditioning.
            all_given = self._is_given[rows].all(1, keepdims=True)
            given = self._schema.encode(np.where(all_given, np.nan, self._conditions[rows]))
        return self._mixture.batches(self._x[rows], given, self._draws, self._seed)

    def _marginals(self, batch: Batch) -> Marginals:
        return Marginals(batch.emissions(), self._schema, self._mixture.links, batch.imputations)

    def _ask(self, question: Question, *leading: int, width: int | None = None) -> np.ndarray:
        """Each batch's answers, in the order of the rows. Marginals are kept for the next question if all are small."""
        answers = np.empty((*leading, len(self), width or self._targets))
        new = ((batch.rows, self._marginals(batch)) for batch in self._with_progress("predicting", self._batches()))
        small = []
        for rows, marginals in self._kept or new:
            answers[..., rows, :] = question(rows, marginals)
            if marginals.nbytes / len(rows) * len(self) <= MAX_KEPT_BYTES:
                small.append((rows, marginals))
        if sum(len(rows) for rows, _ in small) == len(self):
            self._kept = small
        return answers

    def _log_prob(self, values: np.ndarray, draws: int) -> np.ndarray:
        """ln p(the values that are not NaN | x). For rows with no blank, the encoders propose the draws."""
        scores = np.zeros(len(self))
        blank, encoded = np.isnan(values), self._schema.encode(values)
        whole, partial = ~blank.any(1), blank.any(1) & ~blank.all(1)
        with contextlib.closing(self._progress("scoring")) as progress:
            for complete, rows in ((True, np.flatnonzero(whole)), (False, np.flatnonzero(partial))):
                for batch in self._mixture.batches(self._x[rows], None, self._draws, self._seed, draws):
                    scores[rows[batch.rows]] = batch.log_prob(encoded[rows[batch.rows]], draws, complete)
                    progress.advance(len(batch.rows))
        return checks.finite(scores)

    def _progress(self, name: str) -> Progress:
        return Progress(name, 0, len(self), self._verbose, "row", patient=True)

    def _with_progress(self, name: str, batches: Iterable[Batch]) -> Iterator[Batch]:
        with contextlib.closing(self._progress(name)) as progress:
            for batch in batches:
                yield batch
                progress.advance(len(batch.rows))

    def _as_y_was(self, values: np.ndarray, with_levels: bool = False) -> Any:
        """An array, a frame or a series."""
        schema = self._schema
        if schema.shape is not None:
            array = targets.with_levels(schema, values) if with_levels else values
            return array.reshape(len(self), *self._row_shape)
        frame = targets.frame(schema, values) if with_levels else pd.DataFrame(values, columns=schema.names)
        frame = frame.set_axis(self._index)
        return frame if self._row_shape else frame.iloc[:, 0]
