"""What every model of p(y | x) offers its users."""

import abc
import logging
import math
import secrets
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NoReturn, Self

import numpy as np
import tensorflow as tf
import tf_keras
from numpy.typing import ArrayLike
from tf_keras.layers import Layer

from bcde_tf import checks, files
from bcde_tf.data.container import SemiSupervisedData
from bcde_tf.models import configs
from bcde_tf.models.distributions import Noise, draw, no_noise, stateless_noise, tfd
from bcde_tf.models.importance import ImportanceSampler
from bcde_tf.models.ladder import Estimate
from bcde_tf.models.likelihoods import Likelihood, as_likelihood, choose_likelihood
from bcde_tf.models.networks import Network, NetworkFactory
from bcde_tf.models.space import Observed, Space, as_tensor_type

FORMAT_VERSION = 1
MAX_PARAMETERS = 250_000_000
MAX_SAMPLED_VALUES = 500_000_000
BODIES = ("x_encoder", "y_encoder", "x_decoder", "y_decoder")


class ConditionalModel(tf_keras.Model, abc.ABC):
    """A latent-variable model of p(y | x). Its methods take and return arrays in the user's shapes and units.

    Args:
        x_shape, y_shape: The shape of one example.
        x_likelihood, y_likelihood: "bernoulli", "gaussian", "discretized_logistic" or a `Likelihood`.
        hidden_size: The width of the MLPs.
        latent_size: The size of each stochastic layer.
        x_encoder, y_encoder, x_decoder, y_decoder: `tf_keras` layers in place of the MLPs. Each is a template:
            a network that needs it gets a copy of its config, with new weights.
        seed: Decides the starting weights.
    """

    def __init__(
        self,
        x_shape: checks.Shape,
        y_shape: checks.Shape,
        *,
        x_likelihood: str | Likelihood = "bernoulli",
        y_likelihood: str | Likelihood = "bernoulli",
        hidden_size: int = 500,
        latent_size: int = 50,
        x_encoder: Layer | None = None,
        y_encoder: Layer | None = None,
        x_decoder: Layer | None = None,
        y_decoder: Layer | None = None,
        seed: int = 0,
    ) -> None:
        super().__init__(name=type(self).__name__.lower())
        x_shape, y_shape = (tuple(checks.integer("a shape", n) for n in shape) for shape in (x_shape, y_shape))
        hidden, latent = checks.integer("hidden_size", hidden_size), checks.integer("latent_size", latent_size)
        parameters = hidden * (3 * (math.prod(x_shape) + math.prod(y_shape)) + 5 * hidden + 10 * latent)
        if parameters > MAX_PARAMETERS:
            raise ValueError(
                f"the model would have about {parameters:,} parameters, over the limit of {MAX_PARAMETERS:,}: "
                "lower hidden_size or latent_size, or use smaller examples"
            )
        bodies = {}
        for role, body in zip(BODIES, (x_encoder, y_encoder, x_decoder, y_decoder), strict=True):
            if isinstance(body, Layer):
                bodies[role] = configs.to_config(role, body)
            elif body is not None:
                raise ValueError(f"{role} must be a layer of tf_keras (tf.keras is Keras 3), not {type(body).__name__}")
        self._x = Space(x_shape, as_likelihood("x_likelihood", x_likelihood), "x")
        self._y = Space(y_shape, as_likelihood("y_likelihood", y_likelihood), "y")
        self._x.adapt([], standardize=False)
        self._y.adapt([], standardize=False)
        self._factory = NetworkFactory(self._x, self._y, hidden, latent, bodies, checks.random_seed(seed))
        self._sampler = ImportanceSampler(lambda x, y: self._estimator(self._x.observe(x), self._y.observe(y), False))

    @classmethod
    def for_data(
        cls,
        data: SemiSupervisedData,
        *,
        x_likelihood: str | Likelihood | None = None,
        y_likelihood: str | Likelihood | None = None,
        standardize: bool = True,
        **options: Any,
    ) -> Self:
        """Make a model that fits the shapes, values and units of `data`.

        Args:
            x_likelihood, y_likelihood: Left out, each is chosen from the values, and the choice is logged.
            standardize: Scale real-valued columns inside the model, by the training rows' mean and deviation.
            **options: Those of the constructor.
        """
        if not isinstance(data, SemiSupervisedData):
            raise ValueError(f"data must be a SemiSupervisedData, not {type(data).__name__}")
        chosen = {}
        for side, likelihood in (("x", x_likelihood), ("y", y_likelihood)):
            name = f"{side}_likelihood"
            if likelihood is None:
                likelihood = chosen[name] = choose_likelihood(data._given[side])
            options[name] = as_likelihood(name, likelihood)
            for array_name, array in data._given[side].items():
                options[name].check(array_name, array)
        standardize = checks.flag("standardize", standardize)
        model = cls(data.x.shape[1:], data.y.shape[1:], **options)
        model._x.adapt([data.x, data.x_unlabeled], standardize)
        model._y.adapt([data.y, data.y_unlabeled], standardize)
        if chosen:
            # A warning, since that is the lowest level that Python shows unasked.
            report = ", ".join(f"{name}={value!r}" for name, value in chosen.items())
            logging.getLogger("bcde_tf").warning("Chosen from the data: %s", report)
        return model

    @property
    def x_likelihood(self) -> Likelihood:
        return self._x.likelihood

    @property
    def y_likelihood(self) -> Likelihood:
        return self._y.likelihood

    def log_prob(
        self,
        x: ArrayLike,
        y: ArrayLike,
        importance_samples: int = 100,
        *,
        seed: int = 0,
        jit_compile: bool | None = None,
    ) -> np.ndarray:
        """ln p(y | x) in nats for each pair, (n,): a stochastic lower bound that tightens with more samples."""
        samples = checks.importance_samples("importance_samples", importance_samples)
        compiled = self._suits_xla() if jit_compile is None else checks.flag("jit_compile", jit_compile)
        return self._sampler(*self._check_pairs(x, y), samples, checks.random_seed(seed), compiled)

    def sample(self, x: ArrayLike, n_samples: int = 1, *, seed: int | None = None) -> np.ndarray:
        """Draws from p(y | x), (n_samples, n, ...). Without a seed, each call gives new ones."""
        rows, count = self._x.check("x", x), checks.integer("n_samples", n_samples)
        key = secrets.randbits(32) if seed is None else checks.random_seed(seed)
        total = count * len(rows)
        if total * self._y.size > MAX_SAMPLED_VALUES:
            raise ValueError(
                f"{count:,} samples for {len(rows):,} rows are {total * self._y.size:,} values, "
                f"over the limit of {MAX_SAMPLED_VALUES:,} a call"
            )
        result = self._empty_y(total)
        for block, index in enumerate(self._blocks(total)):
            observed, noise = self._x.observe(as_tensor_type(rows[index % len(rows)])), stateless_noise(key, block)
            p_y = self._generate(observed, draw(self._prior(observed), noise, "z"), noise)
            result[index] = self._y.restore(p_y.sample(seed=np.array([key, block], np.uint32).view(np.int32)))
        return result.reshape(count, len(rows), *self._y.shape)

    def predict(self, x: ArrayLike) -> np.ndarray:
        """The mode of each layer in turn, down to y (Appendix C), (n, ...)."""
        rows = self._x.check("x", x)
        result = self._empty_y(len(rows))
        for index in self._blocks(len(rows)):
            observed = self._x.observe(as_tensor_type(rows[index]))
            result[index] = self._y.restore(self._generate(observed, self._prior(observed).loc, no_noise).mode())
        return result

    def reconstruct(self, x: ArrayLike, y: ArrayLike) -> np.ndarray:
        """y again: the mode of p(y | z) at the mode of q(z | x, y), (n, ...)."""
        x, y = self._check_pairs(x, y)
        result = self._empty_y(len(x))
        for index in self._blocks(len(x)):
            observed = self._x.observe(as_tensor_type(x[index])), self._y.observe(as_tensor_type(y[index]))
            result[index] = self._y.restore(self._reconstruct(*observed).mode())
        return result

    def encode(self, x: ArrayLike) -> np.ndarray:
        """The mean of the top stochastic layer given x, (n, latent_size)."""
        rows = self._x.check("x", x)
        result = np.empty((len(rows), self._factory.latent_size), np.float32)
        for index in self._blocks(len(rows)):
            result[index] = self._prior(self._x.observe(as_tensor_type(rows[index]))).loc
        return result

    def fit(self, *arguments: Any, **options: Any) -> NoReturn:
        raise TypeError("train this model with bcde_tf.HybridTrainer(model, data).fit(), or with ConditionalTrainer")

    def save(self, filepath: files.PathLike, **options: Any) -> None:
        """Write a `.keras` file, atomically. `bcde_tf.load_model` reads it."""
        path = Path(filepath)
        if path.suffix != ".keras":
            raise ValueError(f"a model's file name must end in .keras, not {path.name!r}")
        if path.exists() and not options.pop("overwrite", True):
            raise FileExistsError(f"{path} exists")
        with files.replacing(path) as partial:
            super().save(str(partial), save_format="keras_v3")

    def get_config(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "x_shape": list(self._x.shape),
            "y_shape": list(self._y.shape),
            "x_likelihood": configs.to_config("x_likelihood", self.x_likelihood),
            "y_likelihood": configs.to_config("y_likelihood", self.y_likelihood),
            "hidden_size": self._factory.hidden_size,
            "latent_size": self._factory.latent_size,
            "seed": self._factory.seed,
            **self._factory.bodies,
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        options = dict(config)
        files.check_version("the model", options.pop("format_version", None), FORMAT_VERSION)
        configs.check_config("the model", options)
        for name in options.keys() & {"x_likelihood", "y_likelihood", *BODIES}:
            options[name] = tf_keras.saving.deserialize_keras_object(options[name], safe_mode=True)
        return cls(**options)

    @abc.abstractmethod
    def _estimator(self, x: Observed, y: Observed, training: bool) -> Callable[[Noise], Estimate]:
        """Run the encoders once, and return a function that draws the bound on ln p(y | x)."""

    @abc.abstractmethod
    def _prior(self, x: Observed) -> tfd.Normal:
        """p(z | x) for the top stochastic layer."""

    @abc.abstractmethod
    def _generate(self, x: Observed, z: tf.Tensor, noise: Noise) -> tfd.Distribution:
        """The distribution of y at the end of the generative path from the top layer's z."""

    @abc.abstractmethod
    def _reconstruct(self, x: Observed, y: Observed) -> tfd.Distribution:
        """The distribution of y at the mode of q(z | x, y)."""

    def _terms(self, x: Observed, y: Observed, noise: Noise, training: bool) -> dict[str, Estimate]:
        """The terms of conditional training, which `_term_weights` weighs."""
        return {"C": self._estimator(x, y, training)(noise)}

    def _term_weights(self) -> dict[str, float]:
        return {"C": 1.0}

    def _add_networks(self, *names: str) -> None:
        self._names = names
        for name in names:
            setattr(self, name, self._factory(name, "conditional"))
        self.built = True

    def _links(self) -> dict[str, Network]:
        return {name: getattr(self, name) for name in self._names}

    def _suits_xla(self) -> bool:
        """On a CPU, XLA turns some convolutions into plain loops, which are slower than TensorFlow's own kernels."""
        convolves = any(weight.shape.rank > 2 for weight in self.trainable_weights)
        return not convolves or bool(tf.config.list_logical_devices("GPU"))

    def _check_pairs(self, x: ArrayLike, y: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        x, y = self._x.check("x", x), self._y.check("y", y)
        checks.same_length("x", x, "y", y)
        return x, y

    def _empty_y(self, rows: int) -> np.ndarray:
        return np.empty((rows, *self._y.shape), np.float64 if self.y_likelihood.continuous else np.float32)

    def _blocks(self, rows: int) -> Iterator[np.ndarray]:
        size = int(np.clip(2**20 // (self._x.size + self._y.size), 1, 4096))
        return (np.arange(start, min(start + size, rows)) for start in range(0, rows, size))
