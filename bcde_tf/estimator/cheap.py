"""The cheap models. scikit-learn fits each, and the plain arrays of `predictive.guides` keep what it found."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, optimize
from sklearn.cross_decomposition import PLSRegression
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.linear_model import Ridge, RidgeCV, orthogonal_mp
from sklearn.utils.extmath import randomized_svd

from bcde_tf.data.arrays import folds
from bcde_tf.data.tables.limits import MIN_ROWS_A_STORED_VALUE
from bcde_tf.predictive.guides import Cheap, Forest, Linear, Process, matern

PENALTIES = np.logspace(-6, 5, 23)
MAX_SLOPES = 2**22
MAX_COMPONENTS = 25
MAX_LENGTHS = 16
"""Up to this many features each get a length of their own in a kernel."""
CHOSEN_FEATURES, LEADING_COMPONENTS = 8, 12
LENGTH_PRIOR = 1.5
"""The deviation of the lengths' logarithms around their mean."""
KERNEL_ROWS, MAX_CENTRES, MAX_ROWS, MAX_RIDGE_ROWS = 250, 500, 4000, 20_000
MAX_LEAVES = 2**11
MAX_TARGETS = 32
"""With more columns than this, only the linear models are fitted."""
MIN_ROWS = 6


class Rows(NamedTuple):
    """Standardised features and latents, with no blank, and each row's weight."""

    x: np.ndarray
    y: np.ndarray
    weights: np.ndarray

    def some(self, most: int) -> "Rows":
        rows = np.sort(np.random.default_rng(0).permutation(len(self.x))[:most])
        return self if len(rows) == len(self.x) else Rows(*(part[rows] for part in self))


Fit = Callable[[Rows], Cheap]


def choose(features: int, targets: int, care: float, seed: int) -> dict[str, Fit]:
    """The models that suit these sizes, by the name that the report shows. `care` is 1, or less for a quick look."""
    models: dict[str, Fit] = {"mean": mean, "ridge": ridge if features * targets <= MAX_SLOPES else mean}
    if targets > MAX_TARGETS:
        return models
    models["forest"] = functools.partial(forest, trees=round(20 + 60 * care), seed=seed)
    views: dict[str, Any] = {"process": _every_feature}
    if features > MAX_LENGTHS:
        models["partial least squares"] = least_squares
        views |= {"process on chosen columns": _chosen_features, "process on components": _leading_components}
    steps = round(8 + 17 * care)
    return models | {
        name: functools.partial(process, view=view, steps=steps, seed=seed) for name, view in views.items()
    }


def fit(models: dict[str, Fit], x: np.ndarray, y: np.ndarray, weights: np.ndarray) -> tuple[Cheap, ...]:
    """A row with no target is left out. Its other blanks are filled in by ridge regression, so each model fits once."""
    blank = np.isnan(y)
    used = ~blank.all(1)
    rows = Rows(x[used], np.where(blank, np.nansum(y, 0) / np.maximum(1, (~blank).sum(0)), y)[used], weights[used])
    if len(rows.x) < MIN_ROWS or not np.ptp(rows.y, axis=0).any() or not np.ptp(rows.x, axis=0).any():
        return (mean(rows),) * len(models)
    for _ in range(3 * blank[used].any()):
        rows = rows._replace(y=np.where(blank[used], models["ridge"](rows)(rows.x), rows.y))
    return tuple(model(rows) for model in models.values())


def mean(rows: Rows) -> Linear:
    centre = np.average(rows.y, 0, rows.weights) if len(rows.y) else np.zeros(rows.y.shape[1])
    return Linear(np.zeros((0, rows.y.shape[1])), centre)


def ridge(rows: Rows) -> Linear:
    x, y, weights = rows.some(MAX_RIDGE_ROWS)
    return _linear(RidgeCV(PENALTIES).fit(x, y, sample_weight=weights))


def _linear(model: Any) -> Linear:
    return Linear(np.atleast_2d(model.coef_).T, np.atleast_1d(model.intercept_))


def least_squares(rows: Rows) -> Linear:
    """One fit gives the slopes for each number of components, and folds choose among those."""
    x, y, weights = rows.some(MAX_ROWS)
    centres = [np.average(part, 0, weights) for part in (x, y)]
    x, y = ((part - centre) * np.sqrt(weights)[:, None] for part, centre in zip((x, y), centres, strict=True))
    count = max(1, min(MAX_COMPONENTS, x.shape[1], len(x) // 3))

    def parts(used: Any) -> tuple[np.ndarray, np.ndarray]:
        for number in (count, 1):
            try:
                model = PLSRegression(number, scale=False, tol=1e-3).fit(x[used], y[used])
                return model.x_rotations_, model.y_loadings_
            except ValueError:  # x has fewer directions than that.
                continue
        return np.zeros((x.shape[1], 1)), np.zeros((y.shape[1], 1))

    errors = np.zeros(count)
    for train, held in folds.shuffled(len(x), 0):
        rotations, loadings = parts(train)
        path = np.cumsum(((x[held] - x[train].mean(0)) @ rotations)[:, None] * loadings, -1)
        errors += np.square(path - (y[held] - y[train].mean(0))[..., None]).sum((0, 1))
    rotations, loadings = (part[:, : errors.argmin() + 1] for part in parts(np.s_[:]))
    return Linear(slope := rotations @ loadings.T, centres[1] - centres[0] @ slope)


def forest(rows: Rows, trees: int, seed: int) -> Forest:
    """Thresholds are drawn at random and each leaf is a mean of five rows or more."""
    x, y, weights = rows.some(2 * MAX_ROWS)
    leaf = max(MIN_ROWS_A_STORED_VALUE, round(len(x) * y.shape[1] ** 0.5 / MAX_LEAVES))
    tried = min(x.shape[1], max(round(0.6 * min(x.shape[1], 100)), round(x.shape[1] ** 0.5), 2))
    model = ExtraTreesRegressor(trees, min_samples_leaf=leaf, max_features=tried, random_state=seed)
    return as_arrays(model.fit(x, y if y.shape[1] > 1 else y[:, 0], sample_weight=weights))


def as_arrays(model: ExtraTreesRegressor) -> Forest:
    trees = [each.tree_ for each in model.estimators_]
    roots = np.cumsum([0, *(tree.node_count for tree in trees[:-1])])
    children = [
        root + np.where(tree.children_left < 0, np.arange(tree.node_count), [tree.children_left, tree.children_right]).T
        for root, tree in zip(roots, trees, strict=True)
    ]
    feature, threshold, value = (
        np.concatenate([getattr(t, n) for t in trees]) for n in ("feature", "threshold", "value")
    )
    indices = (part.astype(np.int32) for part in (roots, np.concatenate(children), feature.clip(0)))
    return Forest(next(indices), next(indices), next(indices), threshold, value[..., 0].astype(np.float32))


def process(rows: Rows, view: Callable[[Rows], np.ndarray | None], steps: int, seed: int) -> Process:
    """The kernel is fitted exactly to a few rows. Its mean is then regressed on all, through its centres (Nyström)."""
    rows = rows.some(MAX_ROWS)
    matrix, few = view(rows), rows.some(KERNEL_ROWS)
    lengths, noise = _kernel(few.x if matrix is None else few.x @ matrix, few.y, steps)
    projection = np.ones(rows.x.shape[1]) / lengths if matrix is None else matrix / lengths
    points = Process.project(rows.x, projection)
    centres = _centres(points, np.random.default_rng(seed))
    root = linalg.cholesky(matern(centres, centres) + 1e-10 * np.eye(len(centres)), lower=True)
    features = linalg.solve_triangular(root, matern(centres, points), lower=True).T
    head = _linear(Ridge(noise, solver="cholesky").fit(features, rows.y, sample_weight=rows.weights))
    return Process(projection, centres, Linear(linalg.solve_triangular(root.T, head.slope), head.constant))


def _kernel(x: np.ndarray, y: np.ndarray, steps: int) -> tuple[np.ndarray, float]:
    """The likeliest lengths, and the noise as a share of the kernel's variance."""
    size = x.shape[1] if x.shape[1] <= MAX_LENGTHS else 1

    def search(objective: Callable[..., Any], start: np.ndarray, bounds: Any) -> tuple[np.ndarray, float]:
        def penalised(theta: np.ndarray) -> tuple[float, np.ndarray]:
            value, gradient = objective(theta)
            apart = np.r_[0, theta[1:-1] - theta[1:-1].mean(), 0] / LENGTH_PRIOR
            return (value + apart @ apart / 2) / len(x), (gradient + apart / LENGTH_PRIOR) / len(x)

        options = {"maxfun": steps, "ftol": 1e-4}
        found = optimize.minimize(penalised, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
        return found.x, found.fun

    smooth = kernels.Matern(np.full(size, 1.5 * np.sqrt(x.shape[1])), (0.1, 1e4), nu=2.5)
    kernel = kernels.ConstantKernel(2, (1e-2, 1e4)) * smooth + kernels.WhiteKernel(0.1, (1e-5, 2))
    theta = np.exp(GaussianProcessRegressor(kernel, optimizer=search, normalize_y=True).fit(x, y).kernel_.theta)
    return theta[1:-1], theta[-1] / theta[0]


def _centres(points: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """Draws from the Gaussian with the points' mean and covariance. They are stored, so none may stand for a row."""
    count = min(MAX_CENTRES, 3 * len(points))
    mean = points.mean(0)
    shares = generator.standard_normal((count, len(points))) / np.sqrt(len(points))
    return mean + shares @ (points - mean)


def _every_feature(rows: Rows) -> None:
    return None


def _chosen_features(rows: Rows) -> np.ndarray:
    """Those that forward selection takes first for a linear model."""
    x, y = rows.x - rows.x.mean(0), rows.y - rows.y.mean(0)
    target = y @ np.linalg.svd(y, full_matrices=False)[2][0]
    count = min(CHOSEN_FEATURES, len(x) // 3)
    slopes = orthogonal_mp(x / (np.linalg.norm(x, axis=0) + 1e-9), target, n_nonzero_coefs=count)
    return (np.arange(x.shape[1])[:, None] == np.argsort(-abs(slopes))[:count]).astype(np.float64)


def _leading_components(rows: Rows) -> np.ndarray:
    """Each with a deviation of 1, so that a faint band of a spectrum can count."""
    centred = (rows.x - rows.x.mean(0)) / np.sqrt(len(rows.x))
    _, deviations, axes = randomized_svd(centred, min(LEADING_COMPONENTS, len(centred) // 3), random_state=0)
    return axes.T / np.maximum(deviations, 1e-4)
