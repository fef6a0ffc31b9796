"""Fitting the cheap models. scikit-learn fits each, and the plain arrays of `regressors.py` keep what it found."""

import contextlib
import functools
import math
import warnings
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, optimize
from sklearn.cross_decomposition import PLSRegression
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.linear_model import HuberRegressor, Ridge, RidgeCV, orthogonal_mp
from sklearn.utils.extmath import randomized_svd

from bcde_tf.data.arrays import folds
from bcde_tf.data.tables.limits import MIN_ROWS_A_STORED_VALUE
from bcde_tf.estimator.baseline.regressors import Forest, Linear, Process, Regressor, matern, project

PENALTIES = np.logspace(-6, 5, 23)
MAX_SLOPES = 2**22
MAX_COMPONENTS = 25
MAX_LENGTH_SCALES = 16
"""Up to this many features each get a length scale of their own in a kernel."""
SELECTED_FEATURES, LEADING_COMPONENTS = 8, 12
LENGTH_SCALE_PRIOR = 1.5
"""The deviation of the length scales' logarithms around their mean."""
KERNEL_ROWS, MAX_ROWS, MAX_RIDGE_ROWS = 250, 4000, 20_000
MAX_LEAVES, STAGES = 2**11, 3
ROWS_FOR_FINE_LEAVES = 200
"""With this many for each feature, further stages of trees would learn only noise."""
CELLS_A_SPLIT = 100_000
"""With few rows, a tree can afford to try most of very many features."""
MAX_TARGETS = 32
"""With more columns than this, only the linear models are fitted."""
MIN_ROWS = 6
IMPUTATION_ROUNDS = 3


class Rows(NamedTuple):
    """Standardised features and transformed targets, and each row's weight."""

    x: np.ndarray
    y: np.ndarray
    weights: np.ndarray

    def take(self, which: np.ndarray) -> "Rows":
        return Rows(self.x[which], self.y[which], self.weights[which])

    def at_most(self, count: int) -> "Rows":
        if len(self.x) <= count:
            return self
        return self.take(np.sort(np.random.default_rng(0).permutation(len(self.x))[:count]))


Learner = Callable[[Rows], Regressor]
Reduction = Callable[[Rows], np.ndarray]
"""Gives a matrix that takes x to fewer features."""


def choose(features: int, targets: int, thoroughness: float, seed: int) -> dict[str, Learner]:
    """The learners that suit these sizes, by the name that the report shows. `thoroughness` is from 0 to 1."""
    learners: dict[str, Learner] = {"mean": mean, "ridge": ridge if features * targets <= MAX_SLOPES else mean}
    if targets > MAX_TARGETS:
        return learners
    learners["forest"] = functools.partial(forest, trees=round(20 + 60 * thoroughness), seed=seed)
    iterations, centres = round(8 + 17 * thoroughness), round(300 + 600 * thoroughness)
    a_process = functools.partial(process, iterations=iterations, count=centres, seed=seed)
    if features <= MAX_LENGTH_SCALES:
        return learners | {"process": a_process}
    return learners | {
        "partial least squares": partial_least_squares,
        "robust line on chosen columns": robust_line,
        "process": a_process,
        "process on chosen columns": functools.partial(a_process, reduction=_forward_selection),
        "process on components": functools.partial(a_process, reduction=_leading_components),
    }


def fit_all(learners: Mapping[str, Learner], rows: Rows) -> tuple[Regressor, ...]:
    """A row with no target is left out. Its other blanks are imputed by ridge regression, so each model fits once."""
    rows = rows.take(~np.isnan(rows.y).all(1))
    blank = np.isnan(rows.y)
    column_means = np.nansum(rows.y, 0) / np.maximum(1, (~blank).sum(0))
    rows = rows._replace(y=np.where(blank, column_means, rows.y))
    if len(rows.x) < MIN_ROWS or not np.ptp(rows.y, axis=0).any() or not np.ptp(rows.x, axis=0).any():
        return (mean(rows),) * len(learners)
    with warnings.catch_warnings(action="ignore"):
        for _ in range(IMPUTATION_ROUNDS if blank.any() else 0):
            rows = rows._replace(y=np.where(blank, learners["ridge"](rows).predict(rows.x), rows.y))
        return tuple(learner(rows) for learner in learners.values())


def mean(rows: Rows) -> Linear:
    columns = rows.y.shape[1]
    intercept = np.average(rows.y, 0, rows.weights) if len(rows.y) else np.zeros(columns)
    return Linear(np.zeros((0, columns)), intercept)


def ridge(rows: Rows) -> Linear:
    x, y, weights = rows.at_most(MAX_RIDGE_ROWS)
    return _as_linear(RidgeCV(PENALTIES).fit(x, y, sample_weight=weights))


def _as_linear(model: Any) -> Linear:
    return Linear(np.atleast_2d(model.coef_).T, np.atleast_1d(model.intercept_))


def partial_least_squares(rows: Rows) -> Linear:
    """One fit gives the slopes for each number of components, and folds choose among those."""
    x, y, weights = rows.at_most(MAX_ROWS)
    x_mean, y_mean = np.average(x, 0, weights), np.average(y, 0, weights)
    x = (x - x_mean) * np.sqrt(weights)[:, None]
    y = (y - y_mean) * np.sqrt(weights)[:, None]
    most = max(1, min(MAX_COMPONENTS, x.shape[1], len(x) // 3))

    errors = np.zeros(most)
    for train, held in folds.shuffled(len(x), 0):
        rotations, loadings = _components(x[train], y[train], most)
        scores = (x[held] - x[train].mean(0)) @ rotations
        by_number_of_components = np.cumsum(scores[:, None] * loadings, -1)
        errors += np.square(by_number_of_components - (y[held] - y[train].mean(0))[..., None]).sum((0, 1))
    best = errors.argmin() + 1
    rotations, loadings = _components(x, y, most)
    slopes = rotations[:, :best] @ loadings[:, :best].T
    return Linear(slopes, y_mean - x_mean @ slopes)


def _components(x: np.ndarray, y: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    for count in (most, 1):
        try:
            model = PLSRegression(count, scale=False, tol=1e-3).fit(x, y)
            return model.x_rotations_, model.y_loadings_
        except ValueError:  # x has fewer directions than that.
            continue
    return np.zeros((x.shape[1], 1)), np.zeros((y.shape[1], 1))


def robust_line(rows: Rows) -> Linear:
    """For each target, nearly the median's line in a few features. It finds a column that the target mostly copies."""
    x, y, weights = rows.at_most(MAX_ROWS)
    slopes, intercept = np.zeros((x.shape[1], y.shape[1])), np.zeros(y.shape[1])
    for column, target in enumerate(y.T):
        selection = _forward_selection(Rows(x, target[:, None], weights))
        # Where the solver gives up, the mean stands in, and the stack weighs it like any other model.
        intercept[column] = np.average(target, weights=weights)
        with contextlib.suppress(ValueError):
            model = HuberRegressor(epsilon=1.05, alpha=0.1).fit(x @ selection, target, weights)
            slopes[:, column], intercept[column] = selection @ model.coef_, model.intercept_
    return Linear(slopes, intercept)


def forest(rows: Rows, trees: int, seed: int) -> Forest:
    """Thresholds are drawn at random and each leaf is a mean of several rows, so no row can be read from it.

    Such leaves are too coarse for few rows, so each stage of trees learns what the stages before it leave.
    """
    x, y, weights = rows.at_most(2 * MAX_ROWS)
    features, targets = x.shape[1], y.shape[1]
    leaf_size = max(MIN_ROWS_A_STORED_VALUE, round(len(x) * targets**0.5 / MAX_LEAVES))
    affordable = min(features, max(100, CELLS_A_SPLIT // len(x)))
    tried = min(features, max(round(0.6 * affordable), round(features**0.5), 2))
    options = {"min_samples_leaf": leaf_size, "max_features": tried, "random_state": np.random.RandomState(seed)}
    count = STAGES if len(x) < ROWS_FOR_FINE_LEAVES * features else 1
    stages: list[ExtraTreesRegressor] = []
    for _ in range(count):
        if stages:
            y = y - stages[-1].predict(x).reshape(y.shape)
        model = ExtraTreesRegressor(math.ceil(trees / count), **options)
        stages.append(model.fit(x, y if targets > 1 else y[:, 0], sample_weight=weights))
    return as_forest(*stages)


def as_forest(*stages: ExtraTreesRegressor) -> Forest:
    trees = [each.tree_ for model in stages for each in model.estimators_]
    roots = np.cumsum([0, *(tree.node_count for tree in trees[:-1])])
    children = []
    for root, tree in zip(roots, trees, strict=True):
        is_leaf = tree.children_left < 0
        children.append(
            root + np.where(is_leaf, np.arange(tree.node_count), [tree.children_left, tree.children_right]).T
        )
    return Forest(
        roots=roots.astype(np.int32),
        children=np.concatenate(children).astype(np.int32),
        feature=np.concatenate([tree.feature for tree in trees]).clip(0).astype(np.int32),
        threshold=np.concatenate([tree.threshold for tree in trees]),
        value=np.concatenate([tree.value[..., 0] for tree in trees]).astype(np.float32),
        stages=len(stages),
    )


def process(rows: Rows, iterations: int, count: int, seed: int, reduction: Reduction | None = None) -> Process:
    """The kernel is fitted exactly to a few rows. Its mean is regressed on all, through `count` centres (Nyström)."""
    rows = rows.at_most(MAX_ROWS)
    projection = np.ones(rows.x.shape[1]) if reduction is None else reduction(rows)
    few = rows.at_most(KERNEL_ROWS)
    length_scales, noise = _fit_kernel(project(few.x, projection), few.y, iterations)
    projection = projection / length_scales

    points = project(rows.x, projection)
    centres = _centres(points, count, np.random.default_rng(seed))
    cholesky = linalg.cholesky(matern(centres, centres) + 1e-10 * np.eye(len(centres)), lower=True)
    features = linalg.solve_triangular(cholesky, matern(centres, points), lower=True).T
    on_features = _as_linear(Ridge(noise, solver="cholesky").fit(features, rows.y, sample_weight=rows.weights))
    on_kernels = Linear(linalg.solve_triangular(cholesky.T, on_features.slopes), on_features.intercept)
    return Process(projection, centres, on_kernels)


def _fit_kernel(x: np.ndarray, y: np.ndarray, iterations: int) -> tuple[np.ndarray, float]:
    """The likeliest length scales, and the noise as a share of the kernel's variance."""

    def optimizer(objective: Callable[..., Any], start: np.ndarray, bounds: Any) -> tuple[np.ndarray, float]:
        def with_prior(theta: np.ndarray) -> tuple[float, np.ndarray]:
            loss, gradient = objective(theta)
            log_length_scales = theta[1:-1]
            apart = np.r_[0, log_length_scales - log_length_scales.mean(), 0] / LENGTH_SCALE_PRIOR
            return (loss + apart @ apart / 2) / len(x), (gradient + apart / LENGTH_SCALE_PRIOR) / len(x)

        options = {"maxfun": iterations, "ftol": 1e-4}
        found = optimize.minimize(with_prior, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
        return found.x, found.fun

    features = x.shape[1]
    start = np.full(features if features <= MAX_LENGTH_SCALES else 1, 1.5 * np.sqrt(features))
    signal = kernels.ConstantKernel(2, (1e-2, 1e4)) * kernels.Matern(start, (0.1, 1e4), nu=2.5)
    model = GaussianProcessRegressor(
        signal + kernels.WhiteKernel(0.1, (1e-5, 2)), optimizer=optimizer, normalize_y=True
    )
    variance, *length_scales, noise = np.exp(model.fit(x, y).kernel_.theta)
    return np.array(length_scales), noise / variance


def _centres(points: np.ndarray, count: int, generator: np.random.Generator) -> np.ndarray:
    """Draws from a Gaussian that is spread like the points. They are stored, so none may stand for a row.

    With more features than rows, the whole covariance would give away the rows' span. So only its first axes are kept.
    """
    centre = points.mean(0)
    centred = (points - centre) / np.sqrt(len(points))
    _, deviations, axes = np.linalg.svd(centred, full_matrices=False)
    loadings, kept = deviations[:, None] * axes, len(points) // 3
    shared = generator.standard_normal((count, len(loadings[:kept]))) @ loadings[:kept]
    own = generator.standard_normal((count, len(centre))) * np.linalg.norm(loadings[kept:], axis=0)
    return centre + shared + own


def _forward_selection(rows: Rows) -> np.ndarray:
    """The features that a linear model of y's first principal component takes first."""
    x, y = rows.x - rows.x.mean(0), rows.y - rows.y.mean(0)
    first_axis = np.linalg.svd(y, full_matrices=False).Vh[0]
    count = min(SELECTED_FEATURES, len(x) // 3)
    slopes = orthogonal_mp(x / (np.linalg.norm(x, axis=0) + 1e-9), y @ first_axis, n_nonzero_coefs=count)
    selected = np.argsort(-abs(slopes))[:count]
    return (np.arange(x.shape[1])[:, None] == selected).astype(np.float64)


def _leading_components(rows: Rows) -> np.ndarray:
    """Each with a deviation of 1, so that a faint band of a spectrum can count."""
    centred = (rows.x - rows.x.mean(0)) / np.sqrt(len(rows.x))
    _, deviations, axes = randomized_svd(centred, min(LEADING_COMPONENTS, len(centred) // 3), random_state=0)
    return axes.T / np.maximum(deviations, 1e-4)
