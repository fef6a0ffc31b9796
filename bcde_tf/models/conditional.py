"""What every model of p(y | x) offers its users."""

import abc
import contextlib
import dataclasses
import functools
import json
import logging
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike

from bcde_tf import checks
from bcde_tf.data.arrays.container import SemiSupervisedData
from bcde_tf.data.images.tasks import ImageTask
from bcde_tf.models import convolutional
from bcde_tf.models.base import LatentModel, sampling_seed
from bcde_tf.models.compiled import Compiled
from bcde_tf.models.distributions import Noise, antithetic_noise, centre, draw, no_noise, sample, stateless_noise, tfd
from bcde_tf.models.groups import Groups, LikelihoodsLike, as_likelihoods, choose_likelihood
from bcde_tf.models.importance import Estimator, ImportanceSampler
from bcde_tf.models.ladder import Estimate
from bcde_tf.models.space import Observed, as_tensor_type

DRAWN_AT_ONCE = 2**23


class ConditionalModel(LatentModel, abc.ABC):
    """A model of p(y | x) that meets `contract.Trainable`. A subclass adds networks and the four abstract methods."""

    def __init__(self, x_shape: checks.Shape, y_shape: checks.Shape, **options: Any) -> None:
        super().__init__(x_shape, y_shape, **options)
        self._sampler = ImportanceSampler(lambda pairs: self._estimator(pairs["x"], pairs["y"], False))
        self._drawing: Compiled | None = None

    @classmethod
    def for_data(
        cls,
        data: SemiSupervisedData,
        *,
        x_likelihood: LikelihoodsLike | None = None,
        y_likelihood: LikelihoodsLike | None = None,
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
            name, arrays = f"{side}_likelihood", data.as_given(side)
            if likelihood is None:
                likelihood = chosen[name] = choose_likelihood(arrays)
            options[name] = as_likelihoods(name, likelihood)
            options.setdefault(f"{side}_layout", dataclasses.asdict(data.layouts[side]))
            for array_name, array in arrays.items():
                Groups(name, options[name], arrays[side][0].size).check(array_name, array)
        standardize = checks.flag("standardize", standardize)
        if (options.get("whiten") or options.get("whiten_x")) and not standardize:
            raise ValueError("whitening needs standardize=True")
        if isinstance(data, ImageTask) and data.memory:
            options.setdefault("notes", json.dumps({"images_task": data.memory}))
            if data.for_convolutions:
                options = convolutional.bodies(data.x.shape[1:], data.y.shape[1:]) | options
        model = cls(data.x.shape[1:], data.y.shape[1:], **options)
        data = data.suited(*model.parts.needs)
        for side, space in model.parts.spaces.items():
            space.adapt(data.training_rows(side), standardize)
        if chosen:
            # A warning, since that is the lowest level that Python shows unasked.
            report = ", ".join(f"{name}={value!r}" for name, value in chosen.items())
            logging.getLogger("bcde_tf").warning("Chosen from the data: %s", report)
        return model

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
        x, y = self._check_pairs(x, y)
        return self._sampler(self.parts, {"x": x, "y": y}, importance_samples, seed, jit_compile)

    def sample(
        self, x: ArrayLike, n_samples: int = 1, *, decoder_mean: bool = False, seed: int | None = None
    ) -> np.ndarray:
        """Draws from p(y | x), (n_samples, n, ...). Without a seed, each call gives new ones.

        Args:
            decoder_mean: Draw only z, and give the centre of p(y | z). In a picture, pixels drawn one by one are noise.
        """
        rows, count = self._x.check("x", x), checks.integer("n_samples", n_samples)
        key = sampling_seed(seed, count, len(rows), self._y.size)
        result = self._y.empty(count * len(rows))
        for block, index in enumerate(self._blocks(len(result))):
            p_y = self._forward(as_tensor_type(rows[index % len(rows)]), stateless_noise(key, block))
            result[index] = self._y.restore(centre(p_y) if decoder_mean else sample(p_y, key, block))
        return checks.finite(result.reshape(count, len(rows), *self._y.shape), 1)

    def mean(self, x: ArrayLike, n_samples: int = 256, *, seed: int = 0) -> np.ndarray:
        """The mean of p(y | x), (n, ...): the decoder's mean over draws of z, with the same noise for every row."""
        rows, count = self._x.check("x", x), checks.integer("n_samples", n_samples, 1, 10_000)
        result, noise = self._y.empty(len(rows)), antithetic_noise(checks.random_seed(seed), count)
        for block, index in enumerate(self._blocks(len(rows), count)):
            p_y, values = self._forward(as_tensor_type(rows[index]), noise), None
            with contextlib.suppress(NotImplementedError):
                values = p_y.mean()
            result[index] = self._y.restore(tf.reduce_mean(sample(p_y, seed, block) if values is None else values, 0))
        return checks.finite(result)

    def quantiles(self, x: ArrayLike, q: ArrayLike, n_samples: int = 1000, *, seed: int = 0) -> np.ndarray:
        """Quantiles of each value of y given x, (len(q), n, ...), from `n_samples` draws."""
        rows, levels, count = self._x.check("x", x), checks.levels(q), checks.integer("n_samples", n_samples)
        step, seed = max(1, DRAWN_AT_ONCE // (count * self._y.size)), checks.random_seed(seed)
        blocks = (self._drawn(rows[i : i + step], count, (seed + i) % 2**32) for i in range(0, max(1, len(rows)), step))
        return np.concatenate([np.quantile(block, levels, 0, method="inverted_cdf") for block in blocks], levels.ndim)

    def _drawn(self, rows: np.ndarray, count: int, seed: int) -> np.ndarray:
        """`sample` for checked rows, and compiled: that takes seconds at first, and then a fraction of the time."""
        if (program := self._drawing) is None:
            parts = self.parts
            xla, key = parts.suits_xla, parts.architecture and ("draw", parts.architecture)
            program = self._drawing = Compiled(functools.partial(self._draw, xla), parts.weights(), key, xla)
        result = np.empty((count * len(rows), self._y.size), np.float32)
        size = int(np.clip(2**18 // (self._x.size + self._y.size), 8, 4096))
        for block, start in enumerate(range(0, len(result), size)):
            values = program(as_tensor_type(rows[np.arange(start, start + size) % len(rows)]), np.array([seed, block]))
            result[start : start + size] = values.numpy()[: len(result) - start]
        return checks.finite(self._y.restore(result).reshape(count, len(rows), *self._y.shape), 1)

    def _draw(self, xla: bool, x: tf.Tensor, key: tf.Tensor) -> tf.Tensor:
        p_y = self._forward(x, stateless_noise(key[0], key[1], xla=xla))
        return p_y.sample(seed=tf.cast(key, tf.int32))

    def predict(self, x: ArrayLike) -> np.ndarray:
        """The mode of each layer in turn, down to y (Appendix C), (n, ...)."""
        rows = self._x.check("x", x)
        result = self._y.empty(len(rows))
        for index in self._blocks(len(rows)):
            result[index] = self._y.restore(self._forward(as_tensor_type(rows[index]), no_noise).mode())
        return checks.finite(result)

    def reconstruct(self, x: ArrayLike, y: ArrayLike) -> np.ndarray:
        """y again: the mode of p(y | z) at the mode of q(z | x, y), (n, ...)."""
        x, y = self._check_pairs(x, y)
        result = self._y.empty(len(x))
        for index in self._blocks(len(x)):
            observed = self._x.observe(as_tensor_type(x[index])), self._y.observe(as_tensor_type(y[index]))
            result[index] = self._y.restore(self._reconstruct(*observed).mode())
        return checks.finite(result)

    def encode(self, x: ArrayLike) -> np.ndarray:
        """The mean of the top stochastic layer given x, (n, latent_size)."""
        rows = self._x.check("x", x)
        result = np.empty((len(rows), self._factory.latent_size), np.float32)
        for index in self._blocks(len(rows)):
            result[index] = self._prior(self._x.observe(as_tensor_type(rows[index]))).loc
        return checks.finite(result)

    def terms(self, batch: Mapping[str, Observed], noise: Noise, training: bool) -> dict[str, Estimate]:
        return {"C": self._estimator(batch["x"], batch["y"], training)(noise)}

    def term_weights(self) -> dict[str, float]:
        return {"C": 1.0}

    @abc.abstractmethod
    def _estimator(self, x: Observed, y: Observed, training: bool) -> Estimator:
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

    def _forward(self, x: tf.Tensor, noise: Noise) -> tfd.Distribution:
        observed = self._x.observe(x)
        return self._generate(observed, draw(self._prior(observed), noise, "z"), noise)

    def _add_links(self, *names: str) -> None:
        self._add_networks({name: self._factory(name, "conditional") for name in names})
