"""The front door for one's own data."""

import json
import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from bcde_tf import checks, files
from bcde_tf.data import problem as problems
from bcde_tf.data.problem import Problem
from bcde_tf.data.tables.schema import Schema
from bcde_tf.estimator import frames
from bcde_tf.estimator.report import Report
from bcde_tf.models import summaries

if TYPE_CHECKING:
    from bcde_tf.models.ensemble import Ensemble


class DensityEstimator(BaseEstimator):
    """Learns p(y | x) from arrays or data frames, with no tuning: it trains several BCDEs, and mixes the good ones.

    Args:
        effort: The time to spend, as a multiple of the usual. It sets the number of members and their length.
        kinds: For data frames, "real", "whole", "category" or "date" by a column's name, in place of the inferred kind.
        x_likelihood, y_likelihood: For arrays, as for `BCDE.for_data`. By default each column gets one that suits it.
        keep_wild: Train on values that are far from all others. By default they are left out, with a warning.
        directory: Where to checkpoint. A fit that is there already is resumed.
        verbose: Whether to show the columns' kinds, the rows' counts and progress.
        seed: Decides the validation pairs, the starting weights and the noise.

    Attributes:
        report_: What was chosen, and whether it helped.
        members_: The BCDEs that are mixed.
    """

    def __init__(
        self,
        *,
        effort: float = 1.0,
        kinds: Mapping[str, str] | None = None,
        x_likelihood: Any = None,
        y_likelihood: Any = None,
        keep_wild: bool = False,
        directory: files.PathLike | None = None,
        verbose: bool = True,
        seed: int = 0,
    ) -> None:
        self.effort, self.kinds, self.x_likelihood, self.y_likelihood = effort, kinds, x_likelihood, y_likelihood
        self.keep_wild, self.directory, self.verbose, self.seed = keep_wild, directory, verbose, seed

    def fit(
        self, x: Any, y: Any, x_unlabeled: Any = None, y_unlabeled: Any = None, validation: Sequence[Any] | None = None
    ) -> Self:
        """Search, train and mix. In data frames, blanks are welcome.

        Args:
            validation: Pairs (x, y) that make every choice. Left out, a fifth of the pairs, 2,000 at most, is held out.
        """
        return self.fit_prepared(self.prepare(x, y, x_unlabeled, y_unlabeled, validation))

    def prepare(
        self, x: Any, y: Any, x_unlabeled: Any = None, y_unlabeled: Any = None, validation: Any = None
    ) -> Problem:
        """The first half of `fit`, which checks and sorts the rows, and needs no TensorFlow."""
        checks.real("effort", self.effort, 100, positive=True)
        options = self.kinds, checks.flag("keep_wild", self.keep_wild), checks.random_seed(self.seed)
        problem = problems.prepare(x, y, x_unlabeled, y_unlabeled, validation, *options)
        for side, coding, given in (("x", problem.x, self.x_likelihood), ("y", problem.y, self.y_likelihood)):
            if given is not None and isinstance(coding, Schema):
                raise ValueError(f"{side}_likelihood is for arrays: give a table's columns their kinds")
        if self.verbose:
            print(*problem.describe(), sep="\n", file=sys.stderr)
        return problem

    def fit_prepared(self, problem: Problem) -> Self:
        from bcde_tf.estimator.mixing import fit_ensemble

        directory = None if self.directory is None else files.as_path(self.directory)
        effort, seed, likelihoods = float(self.effort), int(self.seed), (self.x_likelihood, self.y_likelihood)
        ensemble, report = fit_ensemble(problem, effort, likelihoods, seed, directory, bool(self.verbose))
        kinds = self.kinds and {str(name): kind for name, kind in self.kinds.items()}
        params = {"effort": effort, "kinds": kinds, "keep_wild": bool(self.keep_wild), "seed": seed}
        notes = {"x": problem.x.to_json(), "y": problem.y.to_json(), "series": problem.y_is_series}
        ensemble.notes = json.dumps(notes | {"report": report, "params": params})
        self._adopt(ensemble)
        if report["linear_loss"] < report["validation_loss"]:
            warnings.warn(
                f"The linear-Gaussian baseline wins: its validation loss is {report['linear_loss']:.3f}, "
                f"and the estimator's {report['validation_loss']:.3f}",
                stacklevel=3,
            )
        return self

    @classmethod
    def around(cls, ensemble: "Ensemble") -> Self:
        """The estimator that saved `ensemble`."""
        estimator = cls(**json.loads(ensemble.notes)["params"])
        estimator._adopt(ensemble)
        return estimator

    def _adopt(self, ensemble: "Ensemble") -> None:
        notes = json.loads(ensemble.notes)
        self.x_coding_, self.y_coding_ = (problems.coding_from_json(notes[side]) for side in "xy")
        self._ensemble, self._series = ensemble, notes["series"]
        self.report_, self.members_ = Report(notes["report"]), list(ensemble.members)

    def log_prob(self, x: Any, y: Any, importance_samples: int = 1000, *, seed: int = 0) -> np.ndarray:
        """ln p(y | x) in nats for each pair, (n,), of the targets that are not blank: a stochastic lower bound."""
        rows, targets = self._rows(x), self.y_coding_.encode("y", y)
        checks.same_length("x", rows, "y", targets)
        return self._ensemble.log_prob(rows, targets, importance_samples, seed)

    def score(self, x: Any, y: Any) -> float:
        """The mean of `log_prob` over the rows that have a target. Higher is better."""
        scores, scored = self.log_prob(x, y), ~np.isnan(self.y_coding_.encode("y", y)).all(1)
        if not scored.any():
            raise ValueError("no row has a target to score")
        return float(scores[scored].mean())

    def predict(self, x: Any, n_samples: int = 1000, *, seed: int = 0) -> Any:
        """The mean of p(y | x), (n, ...). If y was a data frame so is this, with the likeliest level of a category."""
        check_is_fitted(self)
        if not isinstance(self.y_coding_, Schema):
            return self.y_coding_.decode(self._ensemble.mean(self._rows(x), n_samples, seed))
        table = self.summary(x, (), n_samples, seed=seed)[self.y_coding_.names]
        return table.iloc[:, 0] if self._series else table

    mean = predict

    def quantiles(self, x: Any, q: ArrayLike, n_samples: int = 1000, *, seed: int = 0) -> np.ndarray:
        """Quantiles of each value of y given x, (len(q), n, ...). Those of a category are NaN."""
        values = summaries.quantiles(self._draw, self._rows(x), q, n_samples, seed, self._ensemble.y_size)
        return self._shaped(
            frames.without_categories(self.y_coding_, values) if isinstance(self.y_coding_, Schema) else values
        )

    def sample(self, x: Any, n_samples: int = 1, *, seed: int | None = None) -> np.ndarray:
        """Draws from p(y | x), (n_samples, n, ...), as objects if y has a category. Without a seed, new ones."""
        draws = self._draw(self._rows(x), n_samples, seed=seed)
        return self._shaped(frames.with_levels(self.y_coding_, draws) if isinstance(self.y_coding_, Schema) else draws)

    def summary(self, x: Any, q: ArrayLike = (0.05, 0.95), n_samples: int = 1000, *, seed: int = 0) -> pd.DataFrame:
        """For named targets: NAME (the mean) and NAME_q05 and so on, or the likeliest level and NAME_probability."""
        blocks = self.coded_draws(x, n_samples, seed)
        if not isinstance(self.y_coding_, Schema):
            raise ValueError("summary needs targets with names: fit with y as a data frame")
        levels = summaries.check_levels(q).ravel()
        table = pd.concat([frames.summarize(self.y_coding_, draws, levels) for draws in blocks], ignore_index=True)
        return table.set_axis(x.index) if isinstance(x, pd.DataFrame | pd.Series) else table

    def coded_draws(self, x: Any, n_samples: int, seed: int) -> Iterator[np.ndarray]:
        """Draws for some rows at a time, with a category's level as its number."""
        return summaries.draws(self._draw, self._rows(x), n_samples, seed, self._ensemble.y_size)

    def save(self, path: files.PathLike) -> None:
        """Write a `.keras` file, atomically. `bcde_tf.load_model` reads it."""
        check_is_fitted(self)
        self._ensemble.save(path)

    def _rows(self, x: Any) -> np.ndarray:
        check_is_fitted(self)
        return self.x_coding_.encode("x", x)

    def _draw(self, rows: np.ndarray, n_samples: int, *, seed: int | None) -> np.ndarray:
        return self.y_coding_.decode(self._ensemble.sample(rows, n_samples, seed=seed))

    def _shaped(self, values: np.ndarray) -> np.ndarray:
        return values[..., 0] if self._series else values

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds each member once."""
        return {name: value for name, value in super().__getstate__().items() if name != "members_"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_ensemble" in state:
            self._adopt(self._ensemble)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.target_tags.multi_output = True
        return tags
