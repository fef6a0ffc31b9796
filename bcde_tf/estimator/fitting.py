"""From a problem to a mixture and its report. `fit` is the whole method, from top to bottom."""

import contextlib
import dataclasses
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import threadpoolctl

from bcde_tf.data.arrays.folds import LATER_TIMES, NEW_ROWS
from bcde_tf.data.grid import Grid
from bcde_tf.data.problem import Problem
from bcde_tf.data.tables.schema import Schema
from bcde_tf.estimator import calibration, findings, search
from bcde_tf.estimator.baseline import residuals
from bcde_tf.estimator.baseline.cross_fitting import CrossFitter, dequantise
from bcde_tf.estimator.baseline.learners import Rows
from bcde_tf.estimator.input_density import InputDensity
from bcde_tf.estimator.novelty import Trend
from bcde_tf.estimator.plan import FEW_TARGETS, Plan, Side
from bcde_tf.estimator.pool import open_pool
from bcde_tf.estimator.preprocessing import TablePreprocessor
from bcde_tf.estimator.training_sets import TrainingSets
from bcde_tf.estimator.validation import Blend, CrossValidation, Trial
from bcde_tf.likelihoods import conformance
from bcde_tf.likelihoods.choosing import BY_NAME, as_likelihoods
from bcde_tf.likelihoods.groups import Groups, Likelihoods
from bcde_tf.predictive.identities import Identities
from bcde_tf.predictive.links import Links
from bcde_tf.predictive.members import Context, LocationScale, Member
from bcde_tf.predictive.mixture import Mixture
from bcde_tf.progress import Pulse

EFFORT_FOR_BCDES = 0.1
"""Below this only the baseline is fitted, since compiling a BCDE's step takes longer than all the rest."""


class Settings(NamedTuple):
    """The estimator's parameters that decide a fit, once its data is read. A likelihood is None unless it was given."""

    effort: float
    x_likelihood: Any
    y_likelihood: Any
    seed: int
    directory: Path | None
    verbose: bool

    @property
    def with_baseline(self) -> bool:
        """The cheap models cannot follow a likelihood that is not a plain one by name.

        That one is then all that y gets.
        """
        given = self.y_likelihood if isinstance(self.y_likelihood, list | tuple) else [self.y_likelihood]
        return all(each is None or (isinstance(each, str) and each in BY_NAME) for each in given)

    @property
    def with_bcdes(self) -> bool:
        return self.effort >= EFFORT_FOR_BCDES or self.y_likelihood is not None


# Small products gain nothing from threads, and with one thread a resumed fit repeats them to the last bit.
@threadpoolctl.threadpool_limits.wrap(1)
def fit(problem: Problem, settings: Settings) -> tuple[Mixture, dict[str, Any]]:
    """The fitted mixture, and its report."""
    # 1. Check the user's likelihoods, if there are any. They decide the supports.
    x_likelihood, x_schema = _checked_likelihood("x", settings.x_likelihood, problem)
    y_likelihood, y_schema = _checked_likelihood("y", settings.y_likelihood, problem)
    problem = dataclasses.replace(problem, x_schema=x_schema, y_schema=y_schema)
    folds, weights = problem.folds, problem.weights
    judged_on_later_times = LATER_TIMES in folds.judged
    pulse = Pulse("fitting", "cheap fits and checks", settings.verbose)

    # 2. Learn what x looks like, and impute its blanks.
    density = InputDensity.fit(x_schema, problem.x[folds.train], problem.x_unlabeled)
    if judged_on_later_times:
        density = density.with_clock(problem.x, folds.judging)
    inputs = density.prepare(x_schema, problem.x)

    # 3. Choose each target's link, and fit the baseline: a stack of cheap models.
    y = y_schema.encode(problem.y)
    dequantised = dequantise(y, Links.of(y_schema.supports), settings.seed)
    thoroughness = float(np.clip(settings.effort / EFFORT_FOR_BCDES - 0.5, 0, 1))
    pairs = inputs.features, inputs.blanks, y.astype(np.float64), dequantised, weights
    cross_fitter = CrossFitter(*pairs, folds, thoroughness, settings.seed, pulse)
    links = cross_fitter.choose_links(Links.of(y_schema.supports))
    stack = cross_fitter.fit(links)
    transformed = links.transform(dequantised)

    # 4. Cross-validate the baseline as a member.
    trend = Trend.fit(Rows(inputs.features, transformed, weights).take(folds.train), links.bits)
    preprocessor = TablePreprocessor(density, stack.baseline, trend)
    template = Mixture(x_schema, y_schema, links, preprocessor, (), np.empty(0), np.ones(len(links)))
    # Bytes and bits have no blanks to impute, and stay as small as they are.
    x = x_schema.encode(inputs.values if problem.x.dtype.kind == "f" else problem.x)
    context = Context(x, stack.left_out, links)
    validation = CrossValidation(template, context, problem.y, y, weights, folds.judging, pulse)
    baseline = _baseline_trial(validation, transformed, stack.left_out) if settings.with_baseline else None

    with contextlib.ExitStack() as until_trained:
        # 5. Search over BCDEs, and cross-validate the winners.
        plan, bcde_search, bcdes = None, None, []
        if settings.with_bcdes:
            rows = _training_sets(problem, validation, transformed, settings.seed)
            plan = _plan(problem, rows, settings, x_likelihood, y_likelihood)
            steps = search.expected_steps(plan, len(folds.judging), len(links), rows.has_unpaired)
            pool = open_pool(plan, rows, settings.seed, settings.directory, settings.verbose, steps)
            bcde_search = search.Search(until_trained.enter_context(pool), validation, folds, baseline)
            bcdes = bcde_search.run()

        # 6. Give each sort of member its share, and calibrate their mixture.
        trials = [each.trial for each in bcdes]
        if baseline:
            trials.insert(0, baseline)
        shares = validation.choose_shares(trials)
        blend = Blend([trial for trial, share in zip(trials, shares, strict=True) if share], shares[shares > 0])
        stretch = calibration.choose_stretch(validation, blend) if settings.with_baseline else template.stretch
        if judged_on_later_times:
            # A few calm stretches of the past promise no calm future.
            stretch = np.maximum(stretch, 1)
        blend = blend._replace(stretch=stretch)

        # 7. Refit on all pairs.
        baseline_share, bcde_shares = (shares[0], shares[1:]) if baseline else (0.0, shares)
        kept_bcdes = [each for each, share in zip(bcdes, bcde_shares, strict=True) if share]
        members: list[tuple[Member, float]] = []
        if baseline_share:
            members.append((_fit_residuals(validation, transformed, stack.left_out, folds.train), baseline_share))
        if bcde_search:
            members += bcde_search.final_members(kept_bcdes, bcde_shares[bcde_shares > 0])

    if not baseline_share and not any(each.candidate.residual for each in kept_bcdes):
        preprocessor = dataclasses.replace(preprocessor, baseline=None)
    mixture = dataclasses.replace(
        template,
        preprocessor=preprocessor,
        members=tuple(member for member, _ in members),
        shares=np.array([share for _, share in members]),
        stretch=stretch,
        identities=Identities.find(x_schema, y_schema, problem.x, problem.y),
    )

    # 8. Report, beside each cheap model by itself.
    cheap_models = {
        name: _baseline_trial(validation, transformed, left_out, gaussian=True)
        for name, left_out in stack.of_each_model.items()
    }
    neighbour_penalty = cross_fitter.neighbour_penalty(links) if folds.judged == NEW_ROWS else None
    found = findings.Findings(problem, validation, blend, baseline, bcdes, shares, cheap_models, plan)
    return mixture, found.report(neighbour_penalty)


def _checked_likelihood(side: str, given: Any, problem: Problem) -> tuple[Likelihoods | None, Schema]:
    """The user's likelihood of "x" or "y", and that side's schema with the likelihood's supports."""
    schema = getattr(problem, f"{side}_schema")
    if given is None:
        return None, schema
    arrays = {name: getattr(problem, name) for name in (side, f"{side}_unlabeled")}
    likelihood = as_likelihoods(f"{side}_likelihood", given, list(arrays.values()))
    x_size = len(problem.x_schema.supports) if side == "y" else 0
    groups = Groups(f"{side}_likelihood", likelihood, Grid.of_shape((len(schema.names),), x_size))
    for name, array in arrays.items():
        groups.check(name, array)
        conformance.check_blanks(name, array, groups)
    return likelihood, dataclasses.replace(schema, block=groups.supports)


def _fit_residuals(
    validation: CrossValidation,
    transformed: np.ndarray,
    left_out: LocationScale,
    rows: np.ndarray,
    gaussian: bool = False,
) -> residuals.ResidualMixture:
    standardised = (transformed[rows] - left_out.location[rows]) / left_out.scale[rows]
    return residuals.fit(standardised, validation.weights[rows], validation.template.links, gaussian)


def _baseline_trial(
    validation: CrossValidation, transformed: np.ndarray, left_out: LocationScale, gaussian: bool = False
) -> Trial:
    trial = Trial(baseline=left_out)
    for fold in validation.folds:
        trial = validation.extended(trial, _fit_residuals(validation, transformed, left_out, fold.train, gaussian))
    return trial


def _training_sets(problem: Problem, validation: CrossValidation, transformed: np.ndarray, seed: int) -> TrainingSets:
    links = validation.template.links
    if problem.x_schema.block and len(links) > FEW_TARGETS:
        # Without hints the baseline need not see these rows, which may be too many to copy.
        unpaired_x = Context(problem.x_unlabeled, LocationScale.standard(len(problem.x_unlabeled), len(links)), links)
    else:
        unpaired_x = validation.template.context(problem.x_unlabeled)
    unpaired_y = problem.y_schema.encode(problem.y_unlabeled)
    if not links.discrete.all():
        linked = links.unstandardise(links.transform(dequantise(unpaired_y, links, seed)))
        unpaired_y = np.where(links.discrete, unpaired_y, linked)
    return TrainingSets(validation.context, validation.y, transformed, problem.weights, unpaired_x, unpaired_y)


def _plan(
    problem: Problem,
    rows: TrainingSets,
    settings: Settings,
    x_likelihood: Likelihoods | None,
    y_likelihood: Likelihoods | None,
) -> Plan:
    x = Side(x_likelihood, np.isnan(rows.pairs.x).any(0) | np.isnan(rows.unpaired_x.x).any(0))
    y = Side(y_likelihood, np.isnan(rows.y).any(0) | np.isnan(rows.unpaired_y).any(0))
    return Plan.make(problem, settings.effort, x, y, settings.with_baseline)
