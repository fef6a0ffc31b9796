"""The peers on tables. Each models one target at a time, and none can use unpaired rows."""

import itertools
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import stats
from sklearn.cross_decomposition import PLSRegression
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import GroupKFold, KFold, TimeSeriesSplit, cross_val_predict
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor

from reproduce.comparison.sets import PERCENTILES, Percentiles, Table

NORMAL = stats.norm.ppf(PERCENTILES)[:, None]
MAX_LENGTH_SCALES = 20
TREEFFUSER_DRAWS = 100


def each_target(fit: Callable[[Table, int], Percentiles]) -> Callable[[Table, int], Percentiles]:
    """Give `fit` a standardised x and one target. What it returns gives percentiles of shape (99, n)."""

    def wrapped(data: Table, seed: int) -> Percentiles:
        scaler = StandardScaler().fit(data.x)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            fitted = [fit(data._replace(x=scaler.transform(data.x), y=target), seed) for target in data.y.T]
        return lambda x: np.stack([each(scaler.transform(x)) for each in fitted], -1)

    return wrapped


def _folds(data: Table, seed: int) -> list[tuple[np.ndarray, np.ndarray]]:
    if data.groups is not None:
        return list(GroupKFold(5).split(data.x, groups=data.groups))
    return list((TimeSeriesSplit(4) if data.ordered else KFold(5, shuffle=True, random_state=seed)).split(data.x))


@each_target
def ridge(data: Table, seed: int) -> Percentiles:
    """A Gaussian with the mean square of the left-out residuals."""
    plain = data.groups is None and not data.ordered
    options = {"cv": None if plain else _folds(data, seed), "scoring": "neg_mean_squared_error"}
    model = RidgeCV(np.logspace(-6, 4, 31), **options).fit(data.x, data.y)
    return lambda x: model.predict(x) + np.sqrt(-model.best_score_) * NORMAL


@each_target
def pls(data: Table, seed: int) -> Percentiles:
    """Partial least squares, with the number of components that has the least left-out error."""
    folds = KFold(10, shuffle=True, random_state=seed)
    models = [PLSRegression(count) for count in range(1, 1 + min(25, data.x.shape[1]))]
    errors = [np.mean((cross_val_predict(model, data.x, data.y, cv=folds) - data.y) ** 2) for model in models]
    model = models[int(np.argmin(errors))].fit(data.x, data.y)
    return lambda x: model.predict(x) + np.sqrt(min(errors)) * NORMAL


@each_target
def process(data: Table, seed: int) -> Percentiles:
    """A Matérn 5/2 kernel by marginal likelihood, with a length for each column if there are few."""
    size = data.x.shape[1]
    smooth = kernels.Matern(np.full(size if size <= MAX_LENGTH_SCALES else 1, 2 * size**0.5), (0.1, 1e4), nu=2.5)
    kernel = kernels.ConstantKernel(1, (1e-2, 1e5)) * smooth + kernels.WhiteKernel(0.1, (1e-5, 2))
    model = GaussianProcessRegressor(kernel, normalize_y=True).fit(data.x, data.y)

    def percentiles(x: np.ndarray) -> np.ndarray:
        mean, deviation = model.predict(x, return_std=True)
        return mean + deviation * NORMAL

    return percentiles


@each_target
def forest(data: Table, seed: int) -> Percentiles:
    """A quantile forest (Meinshausen 2006) of extremely randomised trees."""
    model = ExtraTreesRegressor(200, min_samples_leaf=2, max_features=0.6, bootstrap=True, random_state=seed)
    leaves = model.fit(data.x, data.y).apply(data.x)

    def of_a_row(own: np.ndarray) -> np.ndarray:
        shared = leaves == own
        return np.quantile(data.y, PERCENTILES, weights=(shared / shared.sum(0)).sum(1), method="inverted_cdf")

    return lambda x: np.stack([of_a_row(own) for own in model.apply(x)], 1)


@each_target
def ngboost(data: Table, seed: int) -> Percentiles:
    """The family, the depth and the number of trees are chosen on a fifth of the pairs. Then all are trained on."""
    from ngboost import NGBRegressor, distns

    def boost(family: Any, depth: int, trees: int) -> Any:
        tree = DecisionTreeRegressor(max_depth=depth, min_samples_leaf=5, random_state=seed)
        return NGBRegressor(family, Base=tree, n_estimators=trees, learning_rate=0.05, verbose=False, random_state=seed)

    (train, held), tried = _folds(data, seed)[-1], []
    for family, depth in itertools.product([distns.Normal, distns.LogNormal][: 1 + (data.y.min() > 0)], (2, 4)):
        model = boost(family, depth, 500)
        model.fit(data.x[train], data.y[train], data.x[held], data.y[held], early_stopping_rounds=15)
        trees = model.best_val_loss_itr + 1
        tried.append((model.pred_dist(data.x[held], trees).dist.logpdf(data.y[held]).mean(), family, depth, trees))
    model = boost(*max(tried, key=lambda trial: trial[0])[1:]).fit(data.x, data.y)
    return lambda x: model.pred_dist(x).dist.ppf(PERCENTILES[:, None])


@each_target
def treeffuser(data: Table, seed: int) -> Percentiles:
    """Its authors' defaults, which stop early, but for smaller trees: on a tuning split those covered better."""
    from treeffuser import Treeffuser

    model = Treeffuser(num_leaves=8, n_jobs=1, seed=seed)
    model.fit(data.x.astype(np.float32), data.y.astype(np.float32))

    def percentiles(x: np.ndarray) -> np.ndarray:
        draws = model.sample(x.astype(np.float32), TREEFFUSER_DRAWS, seed=seed)
        return np.quantile(draws.reshape(TREEFFUSER_DRAWS, len(x)), PERCENTILES, 0, method="weibull")

    return percentiles
