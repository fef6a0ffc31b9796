"""A mixture of BCDEs over flat rows."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
from scipy import special

from bcde_tf import archives, checks
from bcde_tf.models.base import FORMAT_VERSION, Storable, sampling_seed
from bcde_tf.models.bcde import BCDE
from bcde_tf.models.likelihoods import register

VALUES_AT_ONCE = 2**22


@register
class Ensemble(Storable):
    """p(y | x) = sum of share * member(y - offset(x) | x).

    Args:
        residual: For each member, whether its offset is the regression (x - centre) @ slope, and not 0.
        notes: JSON text that is stored with the model for its owner.
    """

    def __init__(self, members: Sequence[BCDE], shares: Sequence[float], residual: Sequence[bool], notes: str) -> None:
        super().__init__(name="ensemble")
        self.members, self.shares, self.residual, self.notes = list(members), tuple(shares), tuple(residual), notes
        self.x_size, self.y_size = (space.size for space in members[0].parts.spaces.values())
        rows = self.x_size * any(residual)
        self.centre = self.add_weight("centre", [rows], "float64", "zeros", trainable=False)
        self.slope = self.add_weight("slope", [rows, self.y_size], "float64", "zeros", trainable=False)
        self.built = True

    def get_config(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "members": [member.get_config() for member in self.members],
            "shares": list(self.shares),
            "residual": list(self.residual),
            "notes": self.notes,
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        archives.check_version("the model", config.get("format_version"), FORMAT_VERSION)
        members = [BCDE.from_config(member) for member in config["members"]]
        return cls(members, config["shares"], config["residual"], config["notes"])

    def log_prob(self, x: np.ndarray, y: np.ndarray, importance_samples: int, seed: int) -> np.ndarray:
        """Members divide the samples by their shares. One that whitens a blank target is passed over for that row."""
        samples = checks.importance_samples("importance_samples", importance_samples)
        scores, totals = np.full((len(self.members), len(x)), -np.inf), np.zeros(len(x))
        for i, (member, share, offset, own_seed) in enumerate(self._each(x, seed)):
            rows = ~np.isnan(y[:, member.parts.y.mixed]).any(1)
            targets = (y if offset is None else y - offset)[rows]
            count = max(min(samples, 10), math.ceil(samples * share))
            scores[i, rows] = member.log_prob(x[rows], targets, count, seed=own_seed) + np.float64(math.log(share))
            totals += share * rows
        return np.where(np.isnan(y).all(1), 0, special.logsumexp(scores, 0) - np.log(totals))

    def mean(self, x: np.ndarray, n_samples: int, seed: int) -> np.ndarray:
        samples, total = checks.integer("n_samples", n_samples, 1, 10_000), np.zeros((len(x), self.y_size))
        for member, share, offset, own_seed in self._each(x, seed):
            total += share * member.mean(x, 2 * math.ceil(samples * share / 2), seed=own_seed)
            total += 0 if offset is None else share * offset
        return total

    def sample(self, x: np.ndarray, n_samples: int = 1, *, seed: int | None = None) -> np.ndarray:
        count, x = checks.integer("n_samples", n_samples), self.members[0].parts.x.check("x", x)
        generator = np.random.default_rng(sampling_seed(seed, count, len(x), self.y_size))
        picks = generator.choice(len(self.members), count * len(x), p=np.array(self.shares) / sum(self.shares))
        result = np.empty((len(picks), self.y_size))
        for i, (member, _, offset, _) in enumerate(self._each(x, 0)):
            places = np.flatnonzero(picks == i)
            for block in np.array_split(places, 1 + len(places) * self.x_size // VALUES_AT_ONCE):
                rows = block % max(1, len(x))
                result[block] = member.draw(x[rows], 1, seed=int(generator.integers(2**32)))[0]
                result[block] += 0 if offset is None else offset[rows]
        return result.reshape(count, len(x), self.y_size)

    def _each(self, x: np.ndarray, seed: int) -> Iterator[tuple[BCDE, float, np.ndarray | None, int]]:
        offset = np.nan_to_num(x - self.centre.numpy()) @ self.slope.numpy() if any(self.residual) else None
        for i, member in enumerate(self.members):
            yield member, self.shares[i], offset if self.residual[i] else None, (checks.random_seed(seed) + i) % 2**32
