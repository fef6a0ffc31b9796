"""Fitting the guide: each target's link, the cheap models on every fold, and their blend from what they left out."""

import dataclasses
import warnings
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from bcde_tf.data.arrays import folds as splits
from bcde_tf.data.arrays.folds import Fold, Folds
from bcde_tf.data.arrays.moments import moments
from bcde_tf.estimator import cheap, stacking
from bcde_tf.predictive.guides import Blend, Cheap, Guidance, Guide, Opinions
from bcde_tf.predictive.inputs import Seen
from bcde_tf.predictive.links import Links

MAX_ALONE = 6
"""Up to this many numbers, and half as many bits, each get models of their own. More share theirs."""
MIN_SIGN_SPREAD = 0.1
"""A sign that hardly varies only tells the folds apart."""
SCALE_PENALTY, LOGIT_PENALTY = 10.0, 0.5
GAIN_TO_BEND_WIDE = 0.03
LEVELS = np.arange(1, 40, 2) / 40


class Guided(NamedTuple):
    """The guide, and what it and each of its models alone say of the pairs, each from a fit that left the pair out."""

    guide: Guide
    guidance: Guidance
    alone: dict[str, Guidance]


@dataclasses.dataclass(frozen=True)
class Guiding:
    """The pairs as the cheap models see them.

    Attributes:
        y: Rows as networks see them, with each whole number moved at random within its cell in `spread_out`.
        care: As for `cheap.choose`.
    """

    seen: Seen
    y: np.ndarray
    spread_out: np.ndarray
    weights: np.ndarray
    folds: Folds
    care: float
    seed: int

    def links(self, plain: Links) -> Links:
        """Each bounded column's knee that scores best when left out: at the bound, midway, or beyond the values."""
        distances = np.fmin(self.spread_out - plain.low, plain.high - self.spread_out) + 0.5 * plain.rounded
        distances = np.where(plain.bounded & ~np.isnan(distances[self.folds.train]).all(0), distances, 1)
        nearest, middle, furthest = np.nanquantile(distances[self.folds.train], [0, 0.5, 1], 0)
        sharp = np.maximum(0.02 * np.minimum(moments([self.spread_out])[1], middle), 1e-300)
        options = [self._standardised(dataclasses.replace(plain, knee=knee)) for knee in (sharp, middle, 4 * furthest)]
        knees, open_ = sharp.copy(), plain.bounded & (furthest > 2 * nearest)
        for columns in _groups(plain):
            if len(columns := columns[open_[columns]]):
                scores = np.array([self._quick_score(option, columns) for option in options])
                scores[0] *= 1 - GAIN_TO_BEND_WIDE * (len(columns) > 1)
                knees[columns] = np.choose(scores.argmin(0), [option.knee[columns] for option in options])
        return self._standardised(dataclasses.replace(plain, knee=knees))

    def _standardised(self, links: Links) -> Links:
        centre, spread = moments([links.latent(self.spread_out[self.folds.train])])
        bits = links.are("bit")
        spread = np.where(links.rounded & (spread == 0), 1, spread)
        return dataclasses.replace(links, centre=np.where(bits, 0, centre), spread=np.where(bits, 1, spread))

    def _quick_score(self, links: Links, columns: np.ndarray) -> np.ndarray:
        """The pinball loss in the targets' own units, from quick fits."""
        links, names = links.take(columns), ("mean", "ridge", "forest", "process")[: 2 if len(columns) > 1 else 4]
        latents = links.latent(self.spread_out[:, columns])
        models = cheap.choose(self.seen.features.shape[1], len(columns), 0, self.seed)
        folds = [*self.folds.judging, *self.folds.filling]
        opinions = self._left_out({name: models[name] for name in names}, latents, folds)
        rows = self.folds.train
        opinions, latents, blanks = opinions.take(rows), latents[rows], self.seen.blanks[rows]
        location, scale = _blend(opinions, latents, blanks, self.weights[rows], links)(opinions, blanks)
        shape = np.nanquantile((latents - location) / scale, LEVELS, 0)[:, None]
        excess = self.y[rows][:, columns] - links.value(location + scale * shape)
        return np.nansum(excess * (LEVELS[:, None, None] - (excess < 0)) * self.weights[rows, None], (0, 1))

    def fit(self, links: Links) -> Guided:
        latents = np.where(links.coarse, links.latent(self.y), links.latent(self.spread_out))
        rows, blanks, groups = self.folds.train, self.seen.blanks, []
        guidance, alone = Guidance(*np.empty((2, *latents.shape))), dict[str, Guidance]()
        for columns in _groups(links):
            own, y = links.take(columns), latents[:, columns]
            models = cheap.choose(self.seen.features.shape[1], len(columns), self.care, self.seed)
            opinions = self._left_out(models, y, [*self.folds.judging, *self.folds.filling])
            blend = _blend(opinions.take(rows), y[rows], blanks[rows], self.weights[rows], own)
            guidance.location[:, columns], guidance.scale[:, columns] = blend(opinions, blanks)
            # A model with no share is not fitted again, and not stored.
            kept = [
                name for name, share in zip(models, blend.shares, strict=True) if share or name in ("ridge", "forest")
            ]
            fitted = self._fitted({name: models[name] for name in kept}, y, rows)
            shares = blend.shares[np.isin(list(models), kept)]
            groups.append((columns, fitted, dataclasses.replace(blend, shares=shares)))
            for name, means in zip(models, opinions.means, strict=True):
                single = Opinions(means[None], 0 * means)
                plain = _blend(single.take(rows), y[rows], blanks[rows], self.weights[rows], own, constant_scale=True)
                found = alone.setdefault(name, Guidance(*np.full((2, *latents.shape), np.nan)))
                found.location[:, columns], found.scale[:, columns] = plain(single, blanks)
        complete = {name: found for name, found in alone.items() if not np.isnan(found.location).any()}
        return Guided(Guide(tuple(groups)), guidance, complete)

    def neighbour_penalty(self, links: Links) -> float:
        """How many times as large a forest's error is on blocks of neighbouring rows as on shuffled ones."""
        columns = np.argsort(np.isnan(self.y).sum(0), kind="stable")[:MAX_ALONE]
        latents, rows = links.latent(self.y)[:, columns], self.folds.train
        models = cheap.choose(self.seen.features.shape[1], len(columns), 0, self.seed)
        errors = []
        for folds in (splits.blocks(len(rows)), splits.shuffled(len(rows), self.seed)):
            found = self._left_out({name: models[name] for name in ("ridge", "forest")}, latents, folds)
            errors.append(np.nansum(abs(found.means - latents)[:, rows], (1, 2)).min())
        return float(errors[0] / max(errors[1], 1e-9))

    def _fitted(self, models: dict[str, cheap.Fit], y: np.ndarray, rows: np.ndarray) -> tuple[Cheap, ...]:
        with warnings.catch_warnings(action="ignore"):
            return cheap.fit(models, self.seen.features[rows], y[rows], self.weights[rows])

    def _left_out(self, models: dict[str, cheap.Fit], y: np.ndarray, folds: Sequence[Fold]) -> Opinions:
        means, doubt = np.zeros((len(models), *y.shape)), np.zeros(y.shape)
        for train, held in folds:
            fitted = self._fitted(models, y, train)
            for part in np.array_split(held, 1 + len(held) // 1000):
                means[:, part], doubt[part] = Opinions.of(fitted, self.seen.features[part])
        return Opinions(means, doubt)


def _groups(links: Links) -> Iterator[np.ndarray]:
    for among, most in ((~links.are("bit"), MAX_ALONE), (links.are("bit"), MAX_ALONE // 2)):
        columns = np.flatnonzero(among)
        yield from columns[:, None] if len(columns) <= most else [columns]


def _blend(
    opinions: Opinions,
    y: np.ndarray,
    blanks: np.ndarray,
    weights: np.ndarray,
    links: Links,
    constant_scale: bool = False,
) -> Blend:
    known, bits = ~np.isnan(y), links.are("bit")
    counts, y = known * weights[:, None], np.nan_to_num(y)
    low, high = np.where(known, y, 0).min(0), np.where(known, y, 0).max(0)
    # Rounded outwards, since the extremes themselves are somebody's values.
    limits = np.array([np.floor(4 * (1.5 * low - 0.5 * high)), np.ceil(4 * (1.5 * high - 0.5 * low))]) / 4
    errors = ((np.clip(opinions.means, *limits) - y) * np.sqrt(counts)).transpose(1, 0, 2)
    shares = stacking.by_squares(errors @ errors.swapaxes(1, 2))
    blend = Blend(shares, limits, bits, np.ones(len(bits)), *np.empty((3, 0)))
    sizes = abs(y - blend.mean(opinions))
    # A whole number is uncertain by its cell, however exact the models are.
    sizes = np.hypot(sizes, np.where(links.rounded, 0.1 / np.maximum(links.spread, 1), 1e-4))
    typical = ((counts * sizes).sum(0) + 1e-3) / (counts.sum(0) + 1e-3)
    blend = dataclasses.replace(blend, floor=0.1 * typical)
    signs = blend.signs(opinions, blanks)
    blend = dataclasses.replace(blend, centre=signs.mean(0), spread=np.maximum(signs.std(0), MIN_SIGN_SPREAD))
    design = blend.design(opinions, blanks)
    if constant_scale:
        design[:, ~bits, 1:] = 0
    return dataclasses.replace(blend, slopes=_slopes(design, np.where(bits, y, sizes), counts, bits, np.log(typical)))


def _slopes(design: np.ndarray, y: np.ndarray, counts: np.ndarray, bits: np.ndarray, start: np.ndarray) -> np.ndarray:
    """Penalised Fisher scoring, for all columns at once: logistic for a bit, else of a Laplace's scale."""
    design, y, counts = design.swapaxes(0, 1), y.T, counts.T
    penalty = np.where(bits, LOGIT_PENALTY, SCALE_PENALTY)[:, None] * np.r_[0.05, np.ones(design.shape[-1] - 1)]
    prior = np.c_[np.where(bits, 0, start), np.zeros((len(bits), design.shape[-1] - 1))]
    slopes = prior.copy()
    for _ in range(25):
        index = np.matvec(design, slopes)
        chance = special.expit(index)
        pull = np.where(bits[:, None], y - chance, np.minimum(y * np.exp(-index.clip(-30)), 10) - 1)
        information = np.where(bits[:, None], chance * (1 - chance) + 1e-3, 1.3) * counts
        curvature = design.swapaxes(1, 2) * information[:, None] @ design + penalty[..., None] * np.eye(slopes.shape[1])
        gradient = np.vecmat(pull * counts, design) - penalty * (slopes - prior)
        slopes += np.linalg.solve(curvature, gradient[..., None])[..., 0].clip(-1, 1)
    return slopes
