"""The front door for one's own data. What needs TensorFlow is imported late, so that bad input is refused at once."""

import contextlib
import sys
import warnings
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import ClassifierTags, RegressorTags, Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from bcde_tf import checks, files
from bcde_tf.data import problem as problems
from bcde_tf.data.alignment import aligned, index_of
from bcde_tf.data.problem import Given, Options, Problem
from bcde_tf.estimator.report import Report
from bcde_tf.estimator.storage import directory
from bcde_tf.predictive import DRAWS, targets

if TYPE_CHECKING:
    from bcde_tf.estimator.storage.file import Fitted
    from bcde_tf.predictive.distribution import PredictiveDistribution


def _classifies(estimator: "DensityEstimator") -> bool:
    """Whether the one target is a category. Before a fit, that is known only if it is declared."""
    if estimator.__sklearn_is_fitted__():
        return hasattr(estimator, "classes_")
    return isinstance(estimator.kinds, Mapping) and estimator.kinds.get("y") == "category"


class DensityEstimator(BaseEstimator):
    """Learns p(y | x) from arrays or data frames, with no tuning.

    It fits cheap models and BCDEs on folds of the pairs, mixes those that predict the left-out pairs well, and
    calibrates the mixture on them.

    Args:
        effort: More trains more BCDEs, and for longer. Below 0.1 only the cheap models are fitted.
        kinds: By a column's name, its kind in place of the inferred one, such as "category", "positive" or "0..100".
        cv: A scikit-learn splitter of the pairs, or a number of folds. By default five, or one with many pairs.
        x_likelihood, y_likelihood: For arrays, as for `BCDE.for_data`. By default each column gets one that suits it.
        keep_wild: Treat values that are far from all others like any other. By default a code such as -9999 is blank,
            and other far values get a heavy tail.
        directory: Where to checkpoint. A fit that is there already is resumed.
        verbose: Whether to show the columns' kinds, the rows' counts and progress.
        seed: Decides the folds, the starting weights and the noise.

    Attributes:
        report_: How well it does on left-out pairs, and what was chosen.
        members_: The BCDEs that are mixed. They work on encoded rows.
        n_features_in_, feature_names_in_: The columns of x. The names are there only if x was a data frame.
        classes_: The sorted levels, if the one target is a category.
    """

    def __init__(
        self,
        *,
        effort: float = 1.0,
        kinds: Mapping[str, str] | None = None,
        cv: Any = None,
        x_likelihood: Any = None,
        y_likelihood: Any = None,
        keep_wild: bool = False,
        directory: files.PathLike | None = None,
        verbose: bool = True,
        seed: int = 0,
    ) -> None:
        self.effort = effort
        self.kinds = kinds
        self.cv = cv
        self.x_likelihood = x_likelihood
        self.y_likelihood = y_likelihood
        self.keep_wild = keep_wild
        self.directory = directory
        self.verbose = verbose
        self.seed = seed

    def fit(
        self,
        x: Any,
        y: Any,
        x_unlabeled: Any = None,
        y_unlabeled: Any = None,
        validation: Sequence[Any] | None = None,
        *,
        groups: Any = None,
        times: Any = None,
        sample_weight: Any = None,
    ) -> Self:
        """Blanks are welcome, and a row whose targets are all blank is unpaired x.

        Args:
            validation: Pairs (x, y) that make every choice in place of folds. They are never trained on.
            groups: For each row, its subject. Whole groups are then left out, so the intervals hold for new ones.
            times: For each row, a number or a date. Later rows are then left out, so the intervals hold for the future.
            sample_weight: How many rows each row counts as.
        """
        given = Given(x, y, x_unlabeled, y_unlabeled, validation, groups, sample_weight, times)
        return self.fit_prepared(self.prepare(given))

    def prepare(self, given: Given) -> Problem:
        """The first half of `fit`, which checks and sorts the rows, and needs no TensorFlow."""
        checks.real("effort", self.effort, 100, positive=True)
        options = Options(
            kinds=self.kinds,
            cv=self.cv,
            keep_wild=checks.flag("keep_wild", self.keep_wild),
            seed=checks.random_seed(self.seed),
            as_it_is=tuple(side for side in "xy" if getattr(self, f"{side}_likelihood") is not None),
        )
        problem = problems.prepare(given, options)
        if self.verbose:
            print(*problem.describe(), sep="\n", file=sys.stderr)
        return problem

    def fit_prepared(self, problem: Problem) -> Self:
        """The second half. `fitting.fit` has the method."""
        from bcde_tf.estimator import fitting
        from bcde_tf.estimator.storage import packing
        from bcde_tf.estimator.storage.file import Fitted

        path = None if self.directory is None else files.as_path(self.directory)
        effort, seed = float(self.effort), int(self.seed)
        settings = fitting.Settings(effort, self.x_likelihood, self.y_likelihood, seed, path, bool(self.verbose))
        with contextlib.nullcontext() if path is None else directory.claimed(path, self._identity(problem)):
            mixture, report = fitting.fit(problem, settings)

        # With its arrays laid out as a file's are, it answers like a loaded copy to the last bit.
        mixture = packing.unpack(packing.pack(mixture))
        kinds = self.kinds and {str(name): str(kind) for name, kind in self.kinds.items()}
        params = {"effort": effort, "kinds": kinds, "keep_wild": bool(self.keep_wild), "seed": seed}
        self._set_fitted(Fitted(mixture, problem.y_is_series, report, params))
        for message in (self.report_.linear_lead(), self.report_.dependence()):
            if message:
                warnings.warn(message, stacklevel=3)
        return self

    def _identity(self, problem: Problem) -> dict[str, Any]:
        """What a directory must match. It stores these very words."""
        return {
            "effort": float(self.effort),
            "seed": int(self.seed),
            "likelihood": f"Sides(x={self.x_likelihood!r}, y={self.y_likelihood!r})",
            "data": problem.fingerprint(),
        }

    @classmethod
    def from_fitted(cls, fitted: "Fitted") -> Self:
        """The estimator that saved a file."""
        return cls(**fitted.params)._set_fitted(fitted)

    def _set_fitted(self, fitted: "Fitted") -> Self:
        self._fitted, mixture = fitted, fitted.mixture
        self.report_ = Report(fitted.report)
        self.members_ = [member.decoder.model for member in mixture.members if hasattr(member, "decoder")]
        self.n_features_in_ = len(mixture.x.given)
        for name in ("feature_names_in_", "classes_"):
            self.__dict__.pop(name, None)
        if mixture.x.shape is None:
            self.feature_names_in_ = np.array(mixture.x.given, object)
        if [column.kind for column in mixture.y.columns] == ["category"]:
            self.classes_ = targets.sorted_levels(mixture.y.columns[0]).index.to_numpy()
        return self

    def predict_distribution(
        self, x: Any, given: Any = None, *, n_samples: int = DRAWS, seed: int = 0
    ) -> "PredictiveDistribution":
        """p(y | x) for all rows of x, as one object that gives means, quantiles, probabilities and draws.

        Args:
            given: Targets that are known, with blanks for the others. The result is conditional on them.
            n_samples, seed: About how many draws of z the members divide among them, and which.
        """
        from bcde_tf.predictive.distribution import PredictiveDistribution

        check_is_fitted(self)
        fitted = self._fitted
        return PredictiveDistribution(fitted.mixture, x, given, n_samples, seed, fitted.series, bool(self.verbose))

    def log_prob(self, x: Any, y: Any, importance_samples: int = 1000, *, seed: int = 0) -> np.ndarray:
        """ln p(y | x) in nats for each pair, (n,), of the targets that are not blank."""
        return self.predict_distribution(x, seed=seed).log_prob(y, importance_samples)

    def score(self, x: Any, y: Any, sample_weight: ArrayLike | None = None) -> float:
        """The mean of `log_prob` over the rows that have a target. Higher is better."""
        distribution = self.predict_distribution(x)
        scored = ~np.isnan(distribution.values(y)).all(1)
        if not scored.any():
            raise ValueError("no row has a target to score")
        sample_weight = aligned("sample_weight", sample_weight, index_of(x, y))
        weights = None if sample_weight is None else np.asarray(sample_weight)[scored]
        return float(np.average(distribution.log_prob(y)[scored], weights=weights))

    def predict(self, x: Any, n_samples: int = DRAWS, *, seed: int = 0) -> Any:
        """The mean of p(y | x), (n, ...). If y was a data frame so is this. A category has its likeliest level."""
        return self.predict_distribution(x, n_samples=n_samples, seed=seed).mean()

    mean = predict

    @available_if(_classifies)
    def predict_proba(self, x: Any) -> np.ndarray:
        """The probability of each of `classes_`, (n, levels)."""
        return self.predict_distribution(x).probabilities().to_numpy()

    def quantiles(self, x: Any, q: ArrayLike, n_samples: int = DRAWS, *, seed: int = 0) -> np.ndarray:
        """Quantiles of each value of y given x, (len(q), n, ...). Those of a category are NaN."""
        return self.predict_distribution(x, n_samples=n_samples, seed=seed).quantile(q)

    def sample(self, x: Any, n_samples: int = 1, *, seed: int | None = None) -> np.ndarray:
        """Draws from p(y | x), (n_samples, n, ...), as objects if y has a category. Without a seed, new ones."""
        return self.predict_distribution(x).sample(n_samples, seed)

    def summary(self, x: Any, q: ArrayLike = (0.05, 0.95), n_samples: int = DRAWS, *, seed: int = 0) -> pd.DataFrame:
        """NAME (the mean) and NAME_q05 and so on, or the likeliest level and NAME_probability, and `unfamiliar`."""
        table = self.predict_distribution(x, n_samples=n_samples, seed=seed).summary(q)
        if count := table.iloc[:, -1].sum():
            warnings.warn(
                f"{count:,} of {len(table):,} rows are far from the training data. Their intervals are wider, "
                f"and the column {table.columns[-1]!r} marks them",
                stacklevel=2,
            )
        return table

    def save(self, path: files.PathLike) -> None:
        """Write a `.keras` file, atomically. `bcde_tf.load_model` reads it."""
        from bcde_tf.estimator.storage.file import as_ensemble

        check_is_fitted(self)
        as_ensemble(self._fitted).save(path)

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the parameters and what a file does, and no compiled program."""
        state = dict(super().__getstate__())
        if self.__sklearn_is_fitted__():
            from bcde_tf.estimator.storage.file import as_ensemble

            del state["members_"]
            state["_ensemble"] = as_ensemble(state.pop("_fitted"))
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({name: value for name, value in state.items() if name != "_ensemble"})
        if "_ensemble" in state:
            from bcde_tf.estimator.storage.file import from_ensemble

            self._set_fitted(from_ensemble(state["_ensemble"]))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fitted")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.target_tags.multi_output = True
        tags.input_tags.allow_nan = tags.input_tags.string = True
        # `score` is a log-likelihood, and so has no threshold that says "good".
        if _classifies(self):
            tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags(poor_score=True)
        else:
            tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags(poor_score=True)
        return tags
