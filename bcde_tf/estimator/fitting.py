"""From a problem to a mixture and its report: the guide, the BCDEs, their shares, and the calibration."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np
import threadpoolctl

from bcde_tf.data.arrays.folds import LATER_TIMES, NEW_ROWS
from bcde_tf.data.problem import Problem
from bcde_tf.estimator import report, shapes
from bcde_tf.estimator.guiding import Guiding
from bcde_tf.estimator.judging import Judge, Trial
from bcde_tf.estimator.networks import Workshop
from bcde_tf.estimator.plan import FEW_TARGETS, Plan, Sides
from bcde_tf.estimator.search import Search
from bcde_tf.models.groups import Groups, as_likelihoods
from bcde_tf.predictive.guides import Guidance
from bcde_tf.predictive.inputs import Inputs, Seen
from bcde_tf.predictive.links import Links
from bcde_tf.predictive.members import Context, Network, Shape, supports_of
from bcde_tf.predictive.mixture import Mixture

EFFORT_FOR_NETWORKS = 0.1
"""Below this only the guide is fitted, since compiling a BCDE's step takes longer than all the rest."""


@dataclasses.dataclass
class Fit:
    """One call of `DensityEstimator.fit`.

    Attributes:
        likelihoods: As the user gave them, or None.
    """

    problem: Problem
    effort: float
    likelihoods: Sides
    seed: int
    directory: Path | None
    verbose: bool

    def run(self) -> tuple[Mixture, dict[str, Any]]:
        # Small products gain nothing from threads, and with one thread a resumed fit repeats them to the last bit.
        with threadpoolctl.threadpool_limits(1):
            self._check_likelihoods()
            self._guide()
            guide = self._shape_trial("guide", self._judge.context.guidance) if self._may_guide else None
            if guide and self.effort < EFFORT_FOR_NETWORKS and self.likelihoods.y is None:
                return self._mixed([guide], None)
            workshop = self._workshop()
            has_unpaired = bool(len(workshop.unpaired_x.x) + len(workshop.unpaired_y))
            search = Search(workshop.plan, workshop, self._judge, self.problem.folds, guide, has_unpaired)
            with workshop.opened(search.usual_steps()):
                return self._mixed([*([guide] if guide else []), *search.run()], search)

    def _check_likelihoods(self) -> None:
        """A likelihood that the user made as an object is the only one that y gets, so there is then no guide."""
        given = np.ravel(np.array(self.likelihoods.y, object))
        self._may_guide = all(each is None or isinstance(each, str) for each in given)
        for side, likelihood in self.likelihoods._asdict().items():
            if likelihood is not None:
                schema, name = getattr(self.problem, f"{side}_schema"), f"{side}_likelihood"
                groups = Groups(name, likelihood := as_likelihoods(name, likelihood), len(schema.names))
                for part in (side, f"{side}_unlabeled"):
                    groups.check(part, getattr(self.problem, part))
                schema = dataclasses.replace(schema, block=supports_of(likelihood, len(schema.names)))
                self.problem = dataclasses.replace(self.problem, **{f"{side}_schema": schema})
                self.likelihoods = self.likelihoods._replace(**{side: likelihood})

    def _guide(self) -> None:
        problem, train = self.problem, self.problem.folds.train
        inputs = Inputs.learn(problem.x_schema, problem.x[train], problem.x_unlabeled)
        if later := LATER_TIMES in problem.folds.judged:
            inputs = inputs.with_clock(problem.x, problem.folds.judging)
        # A few calm stretches of the past promise no calm future.
        self._least_width = float(later)
        seen, y = inputs.see(problem.x_schema, problem.x), problem.y_schema.encode(problem.y)
        plain = Links.of(problem.y_schema.supports)
        care = float(np.clip(self.effort / EFFORT_FOR_NETWORKS - 0.5, 0, 1))
        spread_out = self._spread_out(y, plain)
        guiding = Guiding(seen, y.astype(np.float64), spread_out, problem.weights, problem.folds, care, self.seed)
        links = guiding.links(plain)
        self._guided, self._latents = guiding.fit(links), links.latent(guiding.spread_out)
        self._neighbours = guiding.neighbour_penalty(links) if problem.folds.judged == NEW_ROWS else None
        schemas, widths = (problem.x_schema, problem.y_schema), np.ones(y.shape[1])
        blank = Mixture(*schemas, links, inputs, self._guided.guide, (), np.empty(0), widths)
        context = Context(self._rows(problem.x, seen), self._guided.guidance, links)
        self._judge = Judge(blank, context, problem.y, y, problem.weights, problem.folds.judging)

    def _rows(self, values: np.ndarray, seen: Seen) -> np.ndarray:
        """Bytes and bits have no blanks to fill, and stay as small as they are."""
        return self.problem.x_schema.encode(seen.values if values.dtype.kind == "f" else values)

    def _spread_out(self, y: np.ndarray, links: Links) -> np.ndarray:
        """Whole numbers at random places in their cells, so that a density over them is a fair one."""
        spread = links.rounded & ~links.are("bit")
        if not spread.any():
            return 1.0 * y
        return y + spread * np.random.default_rng(self.seed).uniform(-0.499, 0.499, y.shape)

    def _shape(self, guidance: Guidance, rows: np.ndarray, gaussian: bool = False) -> Shape:
        residuals = (self._latents[rows] - guidance.location[rows]) / guidance.scale[rows]
        return shapes.fit(residuals, self.problem.weights[rows], self._judge.blank.links, gaussian)

    def _shape_trial(self, name: str, guidance: Guidance, gaussian: bool = False) -> Trial:
        trial = Trial(name, (), np.empty(0), guidance)
        for fold in self.problem.folds.judging:
            trial = self._judge.extended(trial, self._shape(guidance, fold.train, gaussian))
        return trial

    def _workshop(self) -> Workshop:
        problem, judge = self.problem, self._judge
        links, more_x, more_y = judge.blank.links, problem.x_unlabeled, problem.y_schema.encode(problem.y_unlabeled)
        if problem.x_schema.block and len(judge.blank.widths) > FEW_TARGETS:
            # Without hints the guide need not see these rows, which may be too many to copy.
            unpaired_x = Context(more_x, Guidance(*np.empty((2, len(more_x), 0))), links)
        else:
            unpaired_x = judge.blank.context(more_x)
        if not links.coarse.all():
            more_y = np.where(links.coarse, more_y, links.raw(links.latent(self._spread_out(more_y, links))))
        parts = (judge.context.x, unpaired_x.x), (judge.y, more_y)
        blank = Sides(*(np.isnan(paired).any(0) | np.isnan(more).any(0) for paired, more in parts))
        plan = Plan.make(problem, self.effort, self.likelihoods, blank)
        rows = judge.context, judge.y, self._latents, problem.weights, unpaired_x, more_y
        return Workshop(plan, *rows, self.seed, self.directory, self.verbose)

    def _mixed(self, trials: list[Trial], search: Search | None) -> tuple[Mixture, dict[str, Any]]:
        judge, shares = self._judge, np.zeros(len(trials))
        whole = [i for i, trial in enumerate(trials) if len(trial.members) == len(judge.folds)]
        shares[whole] = judge.shares([trials[i] for i in whole])
        kept, own = [trial for trial, share in zip(trials, shares, strict=True) if share], shares[shares > 0]
        widths = np.maximum(judge.widths(kept, own), self._least_width) if self._may_guide else judge.blank.widths

        members: list[tuple[Network | Shape, float]] = []
        if alone := isinstance(kept[0].members[0], Shape):
            members.append((self._shape(judge.context.guidance, self.problem.folds.train), own[0]))
        members += search.finalists(kept[alone:], own[alone:]) if search else []
        guided = any(isinstance(member, Shape) or member.guided for member, _ in members)
        mixture = dataclasses.replace(
            judge.blank,
            guide=judge.blank.guide if guided else None,
            members=tuple(member for member, _ in members),
            shares=np.array([share for _, share in members]),
            widths=widths,
        )
        cheap = [self._shape_trial(name, guidance, True) for name, guidance in self._guided.alone.items()]
        found = report.Findings(judge, trials, shares, widths, cheap, search.plan if search else None, self._neighbours)
        return mixture, found.report(self.problem)
