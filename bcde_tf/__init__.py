"""Bottleneck Conditional Density Estimation (Shu, Bui and Ghavamzadeh, ICML 2017).

`__all__` is the public interface. Each name is imported on first use, so that reading data or asking for
`bcde --help` does not wait for TensorFlow.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bcde_tf.data.arrays.container import SemiSupervisedData
    from bcde_tf.data.images.tasks import ImageTask, load_task
    from bcde_tf.estimator.estimator import DensityEstimator
    from bcde_tf.estimator.loading import load_model
    from bcde_tf.likelihoods.base import Likelihood
    from bcde_tf.likelihoods.bernoulli import Bernoulli
    from bcde_tf.likelihoods.gaussian import Gaussian
    from bcde_tf.likelihoods.mixtures import GaussianMixture
    from bcde_tf.likelihoods.pixels import DiscretizedLogistic
    from bcde_tf.models.bcde import BCDE
    from bcde_tf.models.bjde import BJDE
    from bcde_tf.models.convolutional import conv_decoder, conv_encoder
    from bcde_tf.models.cvae import CVAE, GSNN
    from bcde_tf.plots import plot_completions, plot_history
    from bcde_tf.predictive.distribution import PredictiveDistribution
    from bcde_tf.training.conditional import ConditionalTrainer
    from bcde_tf.training.history import History
    from bcde_tf.training.hybrid import HybridLoss, HybridTrainer
    from bcde_tf.training.settings import PRESETS

__version__ = "0.1.0"
__all__ = [
    "BCDE",
    "BJDE",
    "CVAE",
    "GSNN",
    "PRESETS",
    "Bernoulli",
    "ConditionalTrainer",
    "DensityEstimator",
    "DiscretizedLogistic",
    "Gaussian",
    "GaussianMixture",
    "History",
    "HybridLoss",
    "HybridTrainer",
    "ImageTask",
    "Likelihood",
    "PredictiveDistribution",
    "SemiSupervisedData",
    "conv_decoder",
    "conv_encoder",
    "load_model",
    "load_task",
    "plot_completions",
    "plot_history",
]

_HOMES = {
    "data.arrays.container": ["SemiSupervisedData"],
    "data.images.tasks": ["ImageTask", "load_task"],
    "estimator.estimator": ["DensityEstimator"],
    "estimator.loading": ["load_model"],
    "likelihoods.base": ["Likelihood"],
    "likelihoods.bernoulli": ["Bernoulli"],
    "likelihoods.gaussian": ["Gaussian"],
    "likelihoods.mixtures": ["GaussianMixture"],
    "likelihoods.pixels": ["DiscretizedLogistic"],
    "models.bcde": ["BCDE"],
    "models.bjde": ["BJDE"],
    "models.convolutional": ["conv_decoder", "conv_encoder"],
    "models.cvae": ["CVAE", "GSNN"],
    "plots": ["plot_completions", "plot_history"],
    "predictive.distribution": ["PredictiveDistribution"],
    "training.conditional": ["ConditionalTrainer"],
    "training.history": ["History"],
    "training.hybrid": ["HybridLoss", "HybridTrainer"],
    "training.settings": ["PRESETS"],
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"bcde_tf.{module}"), name)
    raise AttributeError(f"module 'bcde_tf' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
