"""What a mixture asks of its members, and of the preprocessor that prepares x for them."""

import dataclasses
from typing import NamedTuple, Protocol, Self

import numpy as np

from bcde_tf.data.tables.schema import Schema
from bcde_tf.predictive.emission import Emission
from bcde_tf.predictive.links import Links

DRAWS_A_CALL = 16
"""Members get their draws of z in multiples of this, so that one compiled program serves any number."""


class LocationScale(NamedTuple):
    """Where each transformed value is expected, and how far from there it tends to be, (rows, columns)."""

    location: np.ndarray
    scale: np.ndarray

    @classmethod
    def standard(cls, rows: int, columns: int) -> Self:
        return cls(np.broadcast_to(0.0, (rows, columns)), np.broadcast_to(1.0, (rows, columns)))

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(self.location[rows], self.scale[rows])


class Novelty(NamedTuple):
    """How unlike the training data each row is.

    Attributes:
        distance: From the pairs, as a multiple of the distance that nearly all of those are within.
        horizon: How far past the last pair it is in time, as a multiple of how far the left-out pairs were past theirs.
        overshoot: How far past the pairs a linear trend takes each transformed value, (rows, columns or 1).
    """

    distance: np.ndarray
    horizon: np.ndarray
    overshoot: np.ndarray


class Context(NamedTuple):
    """What members know of some rows.

    Attributes:
        x: The rows that networks see.
        baseline: What the cheap models predict.
        batch_size: Unless it is 0, so many batches of this many rows will come that compiling with XLA pays.
    """

    x: np.ndarray
    baseline: LocationScale
    links: Links
    novelty: Novelty | None = None
    batch_size: int = 0

    def take(self, rows: np.ndarray) -> "Context":
        novelty = self.novelty and Novelty(*(field[rows] for field in self.novelty))
        return self._replace(x=self.x[rows], baseline=self.baseline.take(rows), novelty=novelty)


class Known(NamedTuple):
    """Targets that are given or are to be scored, with NaN for the others.

    Attributes:
        rows: As networks see them.
        transformed: The same on the members' own scale, so before any calibration. A bit stays as it is.
        complete: Whether they are as whole as the rows that the encoders were trained on.
    """

    rows: np.ndarray
    transformed: np.ndarray
    complete: bool


class Member(Protocol):
    """One model of the transformed y given x. The weights of an emission's draws estimate a total of 1."""

    @property
    def has_latent(self) -> bool:
        """Whether it needs draws of z. One that does not ignores their number and their seed."""

    @property
    def from_draws(self) -> np.ndarray:
        """For each column, whether its likelihood has no closed form, so that its components are points."""

    def emit(self, context: Context, draws: int, seed: int) -> Emission:
        """At draws from p(z | x), whose noise all rows share."""

    def emit_near(self, context: Context, known: Known, draws: int, seed: int) -> Emission:
        """At draws of z that suit the known targets, weighted to stand for draws from p(z | x)."""

    def sample(self, context: Context, generator: np.random.Generator) -> np.ndarray:
        """Transformed values, (rows, columns), each row from a draw of z of its own."""


@dataclasses.dataclass(frozen=True)
class Preprocessor:
    """Hands x to the members as it is. The estimator's subclass also fills blanks, and runs the cheap models."""

    def context(self, schema: Schema, links: Links, values: np.ndarray) -> Context:
        return Context(schema.encode(values), LocationScale.standard(len(values), len(links)), links)

    def check(self, schema: Schema, values: np.ndarray) -> None:
        """Refuse rows that the members cannot compute with."""

    def needs_imputation(self, values: np.ndarray) -> np.ndarray:
        """For each row, whether it has a blank that the members cannot take."""
        return np.zeros(len(values), bool)

    def impute(self, schema: Schema, values: np.ndarray, count: int, seed: int) -> np.ndarray:
        """Each row `count` times, (rows, count, columns), with evenly spread guesses in those blanks."""
        return np.repeat(values[:, None], count, 1)

    def novelty(self, schema: Schema, values: np.ndarray) -> Novelty:
        """Nothing is new where the training rows are not known."""
        return Novelty(np.zeros(len(values)), np.zeros(len(values)), np.zeros((len(values), 1)))
