"""NGBoost and zuko's conditional flows. Each stops early and chooses on validation. Neither can use unpaired rows."""

import copy
import itertools
from typing import Any

import numpy as np
from scipy import stats

from reproduce.comparison.sets import LEVELS, Fitted, Split, best, in_standard_units

MAX_FULL_COVARIANCE = 8


@in_standard_units
def ngboost(data: Split, seed: int) -> Fitted:
    """A Gaussian for each principal axis of y or, for few targets, one with a full covariance."""
    from ngboost import NGBRegressor, distns
    from sklearn.tree import DecisionTreeRegressor

    held_x, held_y = data.validation
    axes = np.linalg.eigh(np.cov(np.vstack([data.y, data.y_unlabeled]).T))[1]

    def boost(distribution: Any, depth: int, y: np.ndarray, held: np.ndarray) -> Any:
        tree = DecisionTreeRegressor(max_depth=depth, min_samples_leaf=10, random_state=seed)
        options = {"n_estimators": 600, "learning_rate": 0.04, "verbose": False, "random_state": seed}
        model = NGBRegressor(distribution, Base=tree, **options)
        model.fit(data.x, y, held_x, held, early_stopping_rounds=15)
        return lambda x: model.pred_dist(x, model.best_val_loss_itr + 1)

    def by_axis(depth: int) -> Fitted:
        models = [boost(distns.Normal, depth, data.y @ axis, held_y @ axis) for axis in axes.T]

        def moments(x: np.ndarray) -> np.ndarray:
            return np.array([(found.loc, found.scale) for found in (model(x) for model in models)]).transpose(1, 2, 0)

        def interval(x: np.ndarray) -> np.ndarray:
            mean, deviation = moments(x)
            return _ends(mean @ axes.T, deviation**2 @ axes.T**2)

        return Fitted(lambda x, y: stats.norm.logpdf(y @ axes, *moments(x)).sum(1), interval)

    def full(depth: int) -> Fitted:
        model = boost(distns.MultivariateNormal(len(axes)), depth, data.y, held_y)
        return Fitted(
            lambda x, y: model(x).logpdf(y), lambda x: _ends(model(x).loc, np.diagonal(model(x).cov, 0, 1, 2))
        )

    forms = (by_axis, full) if len(axes) <= MAX_FULL_COVARIANCE else (by_axis,)
    return best((form(depth) for form, depth in itertools.product(forms, (2, 4))), data)


@in_standard_units
def flow(data: Split, seed: int) -> Fitted:
    """Affine and spline flows with coupling layers, and an affine autoregressive one."""
    import torch
    import zuko

    def tensor(array: np.ndarray) -> Any:
        return torch.as_tensor(array, dtype=torch.float32)

    def train(kind: Any, transforms: int, decay: float, **options: Any) -> Fitted:
        torch.manual_seed(seed)
        model = kind(data.y.shape[1], data.x.shape[1], transforms=transforms, hidden_features=(64, 64), **options)
        optimizer, x, y = (
            torch.optim.AdamW(model.parameters(), 2e-3, weight_decay=decay),
            tensor(data.x),
            tensor(data.y),
        )

        @torch.no_grad()
        def log_prob(x: np.ndarray, y: np.ndarray) -> np.ndarray:
            return model(tensor(x)).log_prob(tensor(y)).numpy()

        @torch.no_grad()
        def interval(x: np.ndarray) -> np.ndarray:
            blocks = (model(tensor(rows)).sample((200,)).numpy() for rows in np.array_split(x, 50))
            return np.concatenate([np.quantile(draws, LEVELS, 0, method="weibull") for draws in blocks], 1)

        top, kept, stale = -np.inf, copy.deepcopy(model.state_dict()), 0
        while stale < 20:
            for rows in torch.randperm(len(x)).split(64):
                optimizer.zero_grad()
                (-model(x[rows]).log_prob(y[rows]).mean()).backward()
                torch.nn.utils.clip_grad_norm_(model.parameters(), 5.0)
                optimizer.step()
            stale += 1
            if (score := log_prob(*data.validation).mean()) > top:
                top, kept, stale = score, copy.deepcopy(model.state_dict()), 0
        model.load_state_dict(kept)
        return Fitted(log_prob, interval)

    forms = [(zuko.flows.MAF, 1, {}), (zuko.flows.MAF, 3, {}), (zuko.flows.MAF, 4, {"passes": 2})]
    forms.append((zuko.flows.NSF, 2, {"passes": 2}))
    return best((train(kind, n, decay, **more) for (kind, n, more), decay in itertools.product(forms, (0.01, 2))), data)


def _ends(mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
    return mean + stats.norm.ppf(LEVELS)[:, None, None] * np.sqrt(variance)
