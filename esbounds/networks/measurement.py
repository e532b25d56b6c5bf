"""Measuring a run's networks: their losses on the examples that the prior never saw."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from esbounds.bounds import grids
from esbounds.bounds.clips import declared_clip
from esbounds.bounds.method import LossKind, Method, Statistic
from esbounds.bounds.numerics import Side, round_up
from esbounds.claims import monte_carlo
from esbounds.claims.certificate import Declaration
from esbounds.claims.claim import Measurement
from esbounds.claims.sampled_loss import Clip, SampledInputs, SampledLoss, monte_carlo_rule
from esbounds.config import Config
from esbounds.core.gaussian import Gaussian, Params
from esbounds.data.examples import Examples
from esbounds.loss_names import BINARY, ZERO_ONE
from esbounds.measure import forward
from esbounds.measure.chances import error_rate_bounds, has_gaussian_outputs
from esbounds.measure.draws import certifying_pass, default_block_size
from esbounds.measure.moments import Moments, Quantity, moments, values_of
from esbounds.measure.passes import Pass
from esbounds.models.model import Model
from esbounds.networks import certified_losses
from esbounds.networks.certified_losses import CertifiedLoss
from esbounds.networks.declared import DeclaredLoss
from esbounds.networks.prior_scale import ChosenPrior, choose_prior
from esbounds.networks.tolerance import narrowest
from esbounds.noise import Purpose, key_for
from esbounds.runs.arrays import flatten, hash_arrays
from esbounds.tasks import Classification


class MeasuredLoss(NamedTuple):
    """A sampled loss, with the moments of any further statistics of it."""

    sample: SampledLoss
    statistics: Mapping[Statistic, monte_carlo.Moments]


class Predictor(NamedTuple):
    name: str
    weights_hash: str
    kl: float | None = None


@dataclass(frozen=True)
class Measurer:
    """A run's networks, the examples that its prior never saw, and the methods to measure for."""

    model: Model
    prior: Gaussian
    posterior: Gaussian
    examples: Examples
    config: Config
    declaration: Declaration | None = None
    methods: Sequence[Method] = ()
    targets: np.ndarray | None = None  # a regression's own, for each example, in float64
    tolerances: Sequence[float] = ()
    scope: Mapping[str, Any] | None = None  # which rows the risk is about
    backbone: str | None = None  # the hash of its weights

    @functools.cached_property
    def chosen_prior(self) -> ChosenPrior:
        return choose_prior(self.prior, self.posterior, self.config.prior)

    @functools.cached_property
    def block_size(self) -> int:
        settings = self.config.certify
        return settings.block_size or default_block_size(self.model, self.examples, settings.draws)

    @property
    def prior_inputs(self) -> dict[str, Any]:
        """The fields of `PriorInputs` that all of its certificates share."""
        task = self.model.task
        tried = {
            "priors_tried": self.config.prior.priors_tried,
            "adaptive_search": self.config.prior.adaptive_search or None,
            "prior_declared": self.declaration,
            "backbone": self.backbone,
            "repeats": self.config.data.repeats,
            "own_model": self.config.model.name == "own" or None,
            **(self.scope or {}),
        }
        if isinstance(task, Classification):
            positive = None if task.positive is None else list(task.positive)
            return tried | {"classes": task.classes, "positive_classes": positive}
        ranged = {"target_range": list(task.targets)} if task.is_declared else {"regression": True}
        return tried | ranged

    @functools.cached_property
    def posterior_losses(self) -> list[MeasuredLoss]:
        """The losses of the stochastic network, and of its smoothed or clipped form."""
        settings, task, n = self.config.certify, self.model.task, len(self.examples)
        kl, drawn = self.chosen_prior.kl, self._posterior_draws
        wanted = self.plain_losses(self.posterior, kl)
        if isinstance(task, Classification):
            is_learnt = bool(self.config.prior.fraction) or self.declaration == "unseen"
            grid = settings.smoothings(n, is_learnt=is_learnt)
            wanted.append(certified_losses.smoothed(task.classes, self.config, grid, kl, n))
            return self.measure(self._stochastic, drawn, wanted, self.methods)
        outside = certified_losses.outside_tolerance(task, self.tolerances)
        exact = [*certified_losses.clipped(task), *outside]
        found = self.measure(self._stochastic, drawn, wanted, self.methods)
        found += self.measure(self._stochastic, drawn, exact, self.methods)
        found, each = found[: -len(outside)], found[-len(outside) :]
        return [*found, each[narrowest([measured.sample for measured in each], settings)]]

    def plain_losses(self, weights: Gaussian, kl: float) -> list[CertifiedLoss]:
        """The unbounded loss if it has an envelope, and a classifier's two bounded ones."""
        settings, task, n = self.config.certify, self.model.task, len(self.examples)
        wanted = []
        if self.model.has_envelope and (isinstance(task, Classification) or task.is_declared):
            wanted.append(certified_losses.enveloped(self.model, weights, settings, kl, n))
        if isinstance(task, Classification):
            wanted.append(certified_losses.error_rate())
            wanted.append(certified_losses.bounded_cross_entropy(settings.p_min))
        return wanted

    def fixed_losses(self, params: Params) -> list[tuple[CertifiedLoss, np.ndarray]]:
        """One deterministic network's bounded losses, each with its value for each example."""
        task, outputs = self.model.task, Pass(forward.outputs, self.model, params, self.examples)
        if isinstance(task, Classification):
            # The cross-entropy would show an overflow.
            wanted, checked = [certified_losses.error_rate()], [Quantity(task.loss.of_example)]
        else:
            (chosen,) = (
                m.sample.inputs for m in self.posterior_losses if m.sample.inputs.tolerance
            )
            outside = certified_losses.outside_tolerance(task, self.tolerances)
            wanted, checked = certified_losses.clipped(task), []
            wanted += [loss for loss in outside if loss.quantity.threshold == chosen.tolerance]
        found = values_of(outputs, [*(loss.quantity for loss in wanted), *checked], self.targets)
        return list(zip(wanted, found, strict=False))

    def declared_loss(self, declared: DeclaredLoss) -> MeasuredLoss:
        """The user's loss, under the stochastic network."""
        (loss, moment, most), drawn, n = declared, self._posterior_draws, len(self.examples)
        if moment is None:
            assert most is not None
            clip = Clip(value=most, grid=[most])
            inputs: dict[str, Any] = {"clip": clip, "loss_bound": most}
        else:
            draws = n * drawn.columns if drawn.blocks is None else len(drawn.blocks)
            value = declared_clip(moment, kl=self.chosen_prior.kl, n=n, draws=draws)
            clip = Clip(value=value, grid=list(grids.WIDE_CLIPS))
            inputs = {"clip": clip, "second_moment": moment, "y_grid": list(grids.WIDE_YS)}
        kind: LossKind = "enveloped" if moment is None else "declared"
        quantity = Quantity(loss.of_example, clip=clip.value)
        wanted = CertifiedLoss(loss.name, quantity, kind, inputs, most or 1.0, is_exact=True)
        (found,) = self.measure(self._stochastic, drawn, [wanted], self.methods)
        return found

    def draws(self, weights: Gaussian, purpose: Purpose, draws: int) -> Pass:
        key = key_for(purpose, self.config.certify.seed)
        return certifying_pass(self.model, weights, self.examples, key, draws, self.block_size)

    def measure(
        self,
        predictor: Predictor,
        drawn: Pass,
        wanted: list[CertifiedLoss],
        methods: Sequence[Method] = (),
    ) -> list[MeasuredLoss]:
        """Every loss, and every statistic of it that a method needs, in the one pass."""
        if not wanted:
            return []
        integrates = self.config.certify.quadrature and any(w.name == ZERO_ONE for w in wanted)
        integrates = integrates and has_gaussian_outputs(self.model, drawn.weights, self.examples)
        quantities: dict[tuple[int, Any], Quantity] = {}
        for index, loss in enumerate(wanted):
            if not (integrates and loss.name == ZERO_ONE):
                quantities[index, "clipped"] = loss.quantity
                for function in _statistics_for(loss.kind, methods):
                    quantities[index, function] = loss.quantity._replace(statistic=function)
            if loss.kind == "declared":
                quantities[index, "whole"] = Quantity(loss.quantity.loss)
        found = moments(drawn, quantities, self.targets if wanted[0].is_exact else None)

        def measured(index: int, loss: CertifiedLoss) -> MeasuredLoss:
            if integrates and loss.name == ZERO_ONE:
                return self._integrated(predictor, drawn.weights, methods)
            whole = found.get((index, "whole"))
            own = {"sample_second_moment": whole.mean_square} if whole else {}
            sample = self.sample(predictor, loss, found[index, "clipped"], **own)
            further = _statistics_for(loss.kind, methods)
            return MeasuredLoss(sample, {f: _of_draws(found[index, f]) for f in further})

        return [measured(index, loss) for index, loss in enumerate(wanted)]

    def sample(
        self, predictor: Predictor, loss: CertifiedLoss, found: Moments, **own: Any
    ) -> SampledLoss:
        """The record of a loss's moments, with all else that its claims need."""
        n, (name, identity, kl), settings = len(self.examples), predictor, self.config.certify
        if name == "stochastic":  # the hold-out bounds are about the stored scale
            name, own = loss.predictor or name, own | self.chosen_prior.inputs
            own["monte_carlo_share"] = settings.monte_carlo_share
        if found.of_blocks:
            own["block_size"] = self.block_size
            own["block_mean_square"], own["block_mean_fourth"] = found.of_blocks
        own = {"y_grid": settings.ys(n, loss.unit), **loss.inputs, **own}
        in_blocks = bool(found.of_blocks)
        inputs = SampledInputs(
            mean_square=found.mean_square,
            mean_fourth=found.mean_fourth,
            monte_carlo=monte_carlo_rule(
                loss.name, has_draws=bool(found.draws), in_blocks=in_blocks
            ),
            sum_error=None if loss.name in BINARY else found.sum_error,  # counts are exact
            lambda_grid=list(settings.lambdas(n)),
            **own | self.prior_inputs,
        )
        draws = None if name == "prior-mean" else found.draws or None
        return SampledLoss(Measurement(name, identity, loss.name, n, found.mean, kl, draws), inputs)

    @functools.cached_property
    def _stochastic(self) -> Predictor:
        return Predictor("stochastic", hash_arrays(flatten(self.posterior)), self.chosen_prior.kl)

    @property
    def _posterior_draws(self) -> Pass:
        return self.draws(self.posterior, Purpose.CERTIFY, self.config.certify.draws)

    def _integrated(
        self, predictor: Predictor, weights: Gaussian, methods: Sequence[Method]
    ) -> MeasuredLoss:
        """The 0-1 loss by quadrature. It is its own square, and a statistic has only two values."""
        further = _statistics_for("bounded", methods)
        is_bracketed = (
            further or self.config.certify.two_sided or any(m.from_below for m in methods)
        )
        sides: tuple[Side, ...] = ("upper", "lower") if is_bracketed else ("upper",)
        rates = error_rate_bounds(self.model, weights, self.examples, sides)
        upper, own = rates["upper"], {}
        if is_bracketed:
            own["quadrature_width"] = min(1.0, round_up(upper - rates["lower"]))

        def largest(function: Statistic) -> monte_carlo.Moments:
            values = function(np.array([0.0, 1.0]))
            chances = max((np.array([1 - p, p]) for p in rates.values()), key=lambda c: c @ values)
            mean, square = (float(chances @ values**power) for power in (1, 2))
            return monte_carlo.Moments(mean=mean, mean_square=square)

        found = Moments(0, upper, upper, upper)
        sample = self.sample(predictor, certified_losses.error_rate(), found, **own)
        return MeasuredLoss(sample, {function: largest(function) for function in further})


def _statistics_for(kind: LossKind, methods: Sequence[Method]) -> list[Statistic]:
    further = (monte_carlo.further_statistics(m) for m in methods if kind in m.losses)
    return [function for statistics in further for function in statistics.values()]


def _of_draws(found: Moments) -> monte_carlo.Moments:
    """The moments of the independent values, one for each weight draw."""
    square = found.of_blocks[0] if found.of_blocks else found.mean_square
    return monte_carlo.Moments(mean=found.mean, mean_square=square)
