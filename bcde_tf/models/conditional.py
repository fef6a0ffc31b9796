"""What every model of p(y | x) offers its users."""

import abc
import dataclasses
import functools
import json
import logging
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike

from bcde_tf import checks, files
from bcde_tf.data.arrays.container import HOW_TO_MAKE_ONE, SemiSupervisedData
from bcde_tf.data.grid import Grid
from bcde_tf.data.images.tasks import ImageTask
from bcde_tf.likelihoods.choosing import LikelihoodsLike, as_likelihoods, name_that_suits
from bcde_tf.likelihoods.groups import Groups
from bcde_tf.likelihoods.rows import RowDistribution
from bcde_tf.models import exporting, member, photos
from bcde_tf.models.base import LatentModel
from bcde_tf.models.decoding import Decoder
from bcde_tf.models.distributions import Noise, centre, draw, no_noise, sample, stateless_noise, tfd
from bcde_tf.models.importance import Estimator, ImportanceSampler
from bcde_tf.models.ladder import Estimate
from bcde_tf.models.space import Observed, as_tensor_type
from bcde_tf.models.tensors import ConditionalDistribution, Programs
from bcde_tf.predictive import DRAWS
from bcde_tf.predictive.distribution import PredictiveDistribution


class ConditionalModel(LatentModel, abc.ABC):
    """A model of p(y | x) that meets `contract.Trainable`. A subclass adds networks and the four abstract methods."""

    latent_layers: ClassVar[int]

    def __init__(self, x_shape: checks.Shape, y_shape: checks.Shape, **options: Any) -> None:
        super().__init__(x_shape, y_shape, **options)
        self._sampler = ImportanceSampler(lambda pairs: self._estimator(pairs["x"], pairs["y"], False))
        # Made at its first use. It keeps the compiled programs, which read the weights as they are at each call.
        self._decoder = functools.cache(lambda: Decoder(self))
        self._programs = Programs(self, self._sampler)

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
            raise ValueError(f"data must be a SemiSupervisedData, not {type(data).__name__}{HOW_TO_MAKE_ONE}")
        options = photos.model_defaults(data) | options
        chosen = {}
        for side, likelihood in (("x", x_likelihood), ("y", y_likelihood)):
            name, arrays = f"{side}_likelihood", data.as_given(side)
            # An x is never drawn, and whitening needs Gaussians.
            large_counts = side == "y" and not options.get("whiten")
            if likelihood is None:
                likelihood = chosen[name] = options.get(name) or name_that_suits(list(arrays.values()), large_counts)
            options[name] = as_likelihoods(name, likelihood, list(arrays.values()))
            options.setdefault(f"{side}_layout", dataclasses.asdict(data.layouts[side]))
            groups = Groups(name, options[name], Grid.of_shape(arrays[side].shape[1:]))
            for array_name, array in arrays.items():
                groups.check(array_name, array)
        standardize = checks.flag("standardize", standardize)
        if (options.get("whiten") or options.get("whiten_x")) and not standardize:
            raise ValueError("whitening needs standardize=True")
        if isinstance(data, ImageTask):
            options.setdefault("mask", data.mask)
        if isinstance(data, ImageTask) and data.memory:
            options.setdefault("notes", json.dumps({"images_task": data.memory}))
        model = cls(data.x.shape[1:], data.y.shape[1:], **options)
        data = data.suited(*model.parts.needs)
        for side, space in model.parts.spaces.items():
            space.adapt(data.training_rows(side), standardize)
        model.parts.y.regress_on(model.parts.x, data.x, data.y)
        if chosen:
            # A warning, since that is the lowest level that Python shows unasked.
            report = ", ".join(f"{name}={value!r}" for name, value in chosen.items())
            logging.getLogger("bcde_tf").warning("Chosen from the data: %s", report)
        return model

    def __call__(self, x: Any, *arguments: Any, training: bool = False, **options: Any) -> ConditionalDistribution:
        """Arrays and frames are checked, as in every other method. Of a tensor, only the shape can be.

        Keras's own `__call__` has nothing to do here, and would add a sixth to the time for one row.
        """
        if training:
            raise ValueError("model(x) runs its layers as at test time: for a training loop, use HybridLoss")
        checks.refuse_containers("x", x)
        rows = x if tf.is_tensor(x) else as_tensor_type(self._x.check("x", x))
        return self.call(tf.convert_to_tensor(rows), *arguments, **options)

    def call(
        self,
        x: tf.Tensor,
        importance_samples: int = 100,
        *,
        n_samples: int = DRAWS,
        seed: int = 0,
        jit_compile: bool | None = None,
    ) -> ConditionalDistribution:
        """p(y | x) as a TFP distribution in the user's units, whose `log_prob` is the importance-weighted bound.

        Args:
            n_samples: The draws of z over which its `mean` averages.
            seed: Decides those and the importance samples.
        """
        if {tuple(x.shape[1:]), self._x.shape} == {(), (1,)}:
            x = tf.reshape(x, [-1, *self._x.shape])
        if not x.shape.rank or not x.shape[1:].is_compatible_with(self._x.shape):
            raise ValueError(f"x has the shape {x.shape}, where rows of the shape {self._x.shape} are expected")
        return ConditionalDistribution(
            self._programs,
            tf.ensure_shape(x, [None, *self._x.shape]),
            checks.importance_samples("importance_samples", importance_samples),
            checks.integer("n_samples", n_samples, 1, 10_000),
            checks.random_seed(seed),
            self._programs.suits_xla if jit_compile is None else checks.flag("jit_compile", jit_compile),
        )

    def export(self, folder: files.PathLike, **options: Any) -> None:
        """Write a SavedModel with the signatures `mean`, `sample` and `log_prob`. The options are those of `call`."""
        exporting.export(self.parts, functools.partial(self.call, **options), files.as_path(folder))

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
        key = checks.sampling_seed(seed, count, len(rows), self._y.size)
        result = self._y.empty(count * len(rows))
        for block, index in enumerate(self._blocks(len(result))):
            p_y = self._forward(as_tensor_type(rows[index % len(rows)]), stateless_noise(key, block))
            result[index] = self._y.restore(centre(p_y) if decoder_mean else sample(p_y, key, block))
        return checks.finite(result.reshape(count, len(rows), *self._y.shape), 1)

    def predict_distribution(
        self, x: ArrayLike, given: Any = None, *, n_samples: int = DRAWS, seed: int = 0
    ) -> PredictiveDistribution:
        """p(y | x) for all rows of x, as one object that gives means, quantiles, probabilities and draws.

        Args:
            given: Values of y that are known, with NaN for the others. The result is conditional on them.
            n_samples, seed: About how many draws of z it mixes, and which.
        """
        return member.ModelDistribution(member.as_mixture(self._decoder()), x, given, n_samples, seed)

    def mean(self, x: ArrayLike, n_samples: int = DRAWS, *, seed: int = 0) -> np.ndarray:
        """The mean of p(y | x), (n, ...)."""
        return self.predict_distribution(x, n_samples=n_samples, seed=seed).mean()

    def quantiles(self, x: ArrayLike, q: ArrayLike, n_samples: int = DRAWS, *, seed: int = 0) -> np.ndarray:
        """Quantiles of each value of y given x, (len(q), n, ...)."""
        return self.predict_distribution(x, n_samples=n_samples, seed=seed).quantile(q)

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
            pairs = self.parts.observe({"x": as_tensor_type(x[index]), "y": as_tensor_type(y[index])})
            result[index] = self._y.restore(self._reconstruct(pairs["x"], pairs["y"]).mode())
        return checks.finite(result)

    def encode(self, x: ArrayLike) -> np.ndarray:
        """The mean of the top stochastic layer given x, (n, latent_size)."""
        rows = self._x.check("x", x)
        result = np.empty((len(rows), self._factory.latent_size), np.float32)
        for index in self._blocks(len(rows)):
            result[index] = self._prior(self._x.observe(as_tensor_type(rows[index]))).loc
        return checks.finite(result)

    def decode(self, x: Observed, y: Observed | None, noise: Noise) -> tuple[RowDistribution, tf.Tensor | float]:
        """p(y | z) and ln p(z | x) - ln q(z | x, y) at z from q or, with no y, from p."""
        if y is None:
            return self._generate(x, draw(self._prior(x), noise, "z"), noise), 0.0
        estimate = self._estimator(x, y, False)(noise)
        assert estimate.p_y is not None
        return estimate.p_y, estimate.log_ratio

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
        return self.decode(self._x.observe(x), None, noise)[0]

    def _add_links(self, *names: str) -> None:
        self._add_networks({name: self._factory(name, "conditional") for name in names})
