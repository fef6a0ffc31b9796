"""What the conditional models and the joint one share: two spaces, networks by name, and a plain config."""

import copy
import dataclasses
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NoReturn, Self

import numpy as np
import tf_keras
from numpy.typing import ArrayLike
from tf_keras.layers import Layer

from bcde_tf import archives, checks, files
from bcde_tf.data.alignment import aligned, index_of
from bcde_tf.data.arrays.layout import Layout
from bcde_tf.data.grid import Grid, as_mask, mask_as_text
from bcde_tf.likelihoods.choosing import LikelihoodsLike, as_likelihoods
from bcde_tf.likelihoods.groups import Likelihoods
from bcde_tf.models import configs
from bcde_tf.models.bodies import Template
from bcde_tf.models.contract import Parts
from bcde_tf.models.networks import Network, NetworkFactory, check_precision
from bcde_tf.models.space import Space

FORMAT_VERSION = 3
MAX_PARAMETERS = 250_000_000
BODIES = ("x_encoder", "y_encoder", "x_decoder", "y_decoder")


class Storable(tf_keras.Model):
    """A Keras model that `load_model` reads.

    Keras stores each weight under the names of the attributes and classes that lead to it, properties included. Those
    names are therefore part of the file format, and `tests/test_stored.py` pins them.
    """

    def save(self, filepath: files.PathLike, **options: Any) -> None:
        """Write a `.keras` file, atomically. `bcde_tf.load_model` reads it."""
        path = files.as_path(filepath)
        if path.suffix != ".keras":
            raise ValueError(f"a model's file name must end in .keras, not {path.name!r}")
        if path.exists() and not options.pop("overwrite", True):
            raise FileExistsError(f"{path} exists")
        with files.replacing(path) as partial:
            super().save(str(partial), save_format="keras_v3")

    def fit(self, *arguments: Any, **options: Any) -> NoReturn:
        raise TypeError("train this model with bcde_tf.HybridTrainer(model, data).fit(), or with ConditionalTrainer")


class LatentModel(Storable):
    """A latent-variable model of x and y. Its methods take and return arrays in the user's shapes and units.

    Args:
        x_shape, y_shape: The shape of one example.
        x_likelihood, y_likelihood: "bernoulli", "gaussian", "discretized_logistic", "counts" or a `Likelihood`; or
            a list of those, one for each column.
        hidden_size: The width of the MLPs.
        latent_size: The size of each stochastic layer.
        x_encoder, y_encoder, x_decoder, y_decoder: `tf_keras` layers in place of the MLPs. Each network that
            needs one gets a copy, with the weights that it has. An encoder that has any gets rows in the user's units.
        from_scratch: Take only their configs: each copy gets new weights, and encoders get scaled rows.
        raw_inputs: The sides whose encoders get the user's units. A file states them, since it holds no template.
        whiten, whiten_x: How far the Gaussian columns of y and of x are decorrelated inside the model, from 0 to 1.
        x_layout, y_layout: The fields of a `Layout`, which `for_data` takes from data frames.
        mask: If x and y are parts of one image or series, a boolean array over it that is true on x.
        notes: JSON text that is stored with the model, such as the image task that `for_data` saw.
        seed: Decides the starting weights.
    """

    def __init__(
        self,
        x_shape: checks.Shape,
        y_shape: checks.Shape,
        *,
        x_likelihood: LikelihoodsLike = "bernoulli",
        y_likelihood: LikelihoodsLike = "bernoulli",
        hidden_size: int = 500,
        latent_size: int = 50,
        x_encoder: Layer | None = None,
        y_encoder: Layer | None = None,
        x_decoder: Layer | None = None,
        y_decoder: Layer | None = None,
        from_scratch: bool = False,
        raw_inputs: Sequence[str] | None = None,
        whiten: float = 0.0,
        whiten_x: float = 0.0,
        x_layout: Mapping[str, Any] | None = None,
        y_layout: Mapping[str, Any] | None = None,
        mask: ArrayLike | None = None,
        notes: str = "",
        seed: int = 0,
    ) -> None:
        check_precision()
        x_shape, y_shape = (tuple(checks.integer("a shape", n) for n in shape) for shape in (x_shape, y_shape))
        hidden, latent = checks.integer("hidden_size", hidden_size), checks.integer("latent_size", latent_size)
        parameters = hidden * (3 * (math.prod(x_shape) + math.prod(y_shape)) + 5 * hidden + 10 * latent)
        if parameters > MAX_PARAMETERS:
            raise ValueError(
                f"the model would have about {parameters:,} parameters, over the limit of {MAX_PARAMETERS:,}: "
                "lower hidden_size or latent_size, or use smaller examples"
            )
        bodies, from_scratch = {}, checks.flag("from_scratch", from_scratch)
        for role, body in zip(BODIES, (x_encoder, y_encoder, x_decoder, y_decoder), strict=True):
            if isinstance(body, Layer):
                check_precision(role, body)
                bodies[role] = Template(role, body, from_scratch)
            elif body is not None:
                raise ValueError(f"{role} must be a layer of tf_keras (tf.keras is Keras 3), not {type(body).__name__}")
        whiten_x, whiten = checks.real("whiten_x", whiten_x, 1), checks.real("whiten", whiten, 1)
        x_grid, y_grid = Grid.of_shape(x_shape), Grid.of_shape(y_shape, math.prod(x_shape))
        if mask is not None:
            mask = as_mask("mask", mask)
            x_grid, y_grid = Grid.of_mask(mask, math.prod(x_shape), math.prod(y_shape))
        x_likelihood = as_likelihoods("x_likelihood", x_likelihood)
        y_likelihood = as_likelihoods("y_likelihood", y_likelihood)
        encoders: dict[str, Any] = {}
        for side in "xy":
            template = bodies.get(f"{side}_encoder")
            is_built = template and (template.is_built if raw_inputs is None else side in raw_inputs)
            encoders[side] = "built" if is_built else "unbuilt" if template else "ours"
        x = Space(x_shape, x_likelihood, "x", whiten_x, Layout(**x_layout or {}), x_grid, encoders["x"])
        y = Space(y_shape, y_likelihood, "y", whiten, Layout(**y_layout or {}), y_grid, encoders["y"])
        factory = NetworkFactory(x, y, hidden, latent, bodies, checks.random_seed(seed), from_scratch)
        self._start(factory, notes, None if mask is None else mask_as_text(mask))

    def _start(self, factory: NetworkFactory, notes: str, mask: str | None) -> None:
        super().__init__(name=type(self).__name__.lower())
        self._x, self._y, self._factory = factory.x, factory.y, factory
        self.notes, self._mask = str(notes), mask

    def _add_networks(self, networks: dict[str, Network]) -> None:
        self._names = tuple(networks)
        for name, network in networks.items():
            setattr(self, name, network)
        self.built = True

    @property
    def parts(self) -> Parts:
        networks = {name: getattr(self, name) for name in self._names}
        parts = Parts(self._x, self._y, networks, self._factory.latent_size, None)
        if not (type(self).__module__.startswith("bcde_tf.") and parts.only_mlps):
            return parts
        architecture: Any = (type(self), tuple(networks), *self._variant().items(), self._factory.architecture)
        return dataclasses.replace(parts, architecture=architecture)

    def _variant(self) -> dict[str, Any]:
        """The subclass's own options."""
        return {}

    @property
    def x_likelihood(self) -> Likelihoods:
        return self._x.likelihood

    @property
    def y_likelihood(self) -> Likelihoods:
        return self._y.likelihood

    def get_config(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "x_shape": list(self._x.shape),
            "y_shape": list(self._y.shape),
            "x_likelihood": configs.to_config("x_likelihood", self.x_likelihood),
            "y_likelihood": configs.to_config("y_likelihood", self.y_likelihood),
            "hidden_size": self._factory.hidden_size,
            "latent_size": self._factory.latent_size,
            "whiten": self._y.whiten,
            "whiten_x": self._x.whiten,
            "x_layout": dataclasses.asdict(self._x.layout),
            "y_layout": dataclasses.asdict(self._y.layout),
            "mask": self._mask,
            "notes": self.notes,
            "seed": self._factory.seed,
            **self._factory.config_of_bodies(),
            **self._variant(),
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        """An option that an older format lacks gets the value that gives the older behaviour."""
        options = copy.deepcopy(config)
        archives.check_version("the model", options.get("format_version"), FORMAT_VERSION)
        if options.pop("format_version") < 3:
            options["from_scratch"] = True
        configs.check_config("the model", options)
        for name in options.keys() & {"x_likelihood", "y_likelihood", *BODIES}:
            options[name] = tf_keras.saving.deserialize_keras_object(options[name], safe_mode=True)
        return cls(**options)

    def _check_pairs(self, x: ArrayLike, y: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        x, y = self._x.check("x", x), self._y.check("y", aligned("y", y, index_of(x)))
        checks.same_length("x", x, "y", y)
        return x, y

    def _blocks(self, rows: int, passes: int = 1) -> Iterator[np.ndarray]:
        """Row numbers, as many at a time as fit in memory when each takes `passes` through the networks."""
        size = max(1, int(np.clip(2**20 // (self._x.size + self._y.size), 1, 4096)) * min(passes, 4) // passes)
        return (np.arange(start, min(start + size, rows)) for start in range(0, rows, size))
