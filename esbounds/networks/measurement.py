"""Measuring a run's networks: their losses on the examples that the prior never saw."""

import functools
import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from esbounds.bounds import grids
from esbounds.bounds.clips import declared_clip, enveloped_clip
from esbounds.bounds.envelope import Envelope, SquaredEnvelope
from esbounds.bounds.method import LossKind, Method, Statistic
from esbounds.bounds.numerics import Side, round_up
from esbounds.claims import monte_carlo
from esbounds.claims.certificate import Declaration
from esbounds.claims.claim import Measurement
from esbounds.claims.sampled_loss import Clip, SampledInputs, SampledLoss, monte_carlo_rule
from esbounds.config import Config
from esbounds.core.gaussian import Gaussian, Params
from esbounds.data.examples import Examples
from esbounds.loss_names import BOUNDED_CROSS_ENTROPY, ZERO_ONE
from esbounds.measure import forward
from esbounds.measure.chances import error_rate_bounds, has_gaussian_outputs
from esbounds.measure.draws import certifying_pass, default_block_size
from esbounds.measure.moments import Moments, Quantity, moments, moments_of_first
from esbounds.measure.passes import Pass
from esbounds.models.model import Model
from esbounds.networks.declared import DeclaredLoss
from esbounds.networks.prior_scale import ChosenPrior, choose_prior
from esbounds.noise import Purpose, key_for
from esbounds.runs.arrays import flatten, hash_arrays
from esbounds.runs.networks import weights_hash
from esbounds.tasks import Classification, Loss

_log = logging.getLogger(__name__)


class MeasuredLoss(NamedTuple):
    """A sampled loss, with the moments of any further statistics of it."""

    sample: SampledLoss
    statistics: Mapping[Statistic, monte_carlo.Moments]


class _Predictor(NamedTuple):
    name: str
    weights_hash: str
    kl: float | None = None


class _LossToMeasure(NamedTuple):
    name: str
    clipped: Quantity  # in the user's units
    kind: LossKind
    inputs: dict[str, Any]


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

    @functools.cached_property
    def chosen_prior(self) -> ChosenPrior:
        return choose_prior(self.prior, self.posterior, self.config.prior)

    @property
    def prior_inputs(self) -> dict[str, Any]:
        """The fields of `PriorInputs` that all of its certificates share."""
        task = self.model.task
        tried = {
            "priors_tried": self.config.prior.priors_tried,
            "adaptive_search": self.config.prior.adaptive_search or None,
            "prior_declared": self.declaration,
            "own_model": self.config.model.name == "own" or None,
        }
        if not isinstance(task, Classification):
            return tried | {"target_range": list(task.targets)}
        positive = None if task.positive is None else list(task.positive)
        return tried | {"classes": task.classes, "positive_classes": positive}

    def posterior_losses(self) -> list[MeasuredLoss]:
        """The task's losses, under the stochastic network."""
        return self._of_task(self._stochastic, self._posterior_draws, self.methods)

    def prior_losses(self) -> list[SampledLoss]:
        """The task's losses under one draw of the prior for each example, and its mean's errors."""
        predictor = _Predictor("prior", hash_arrays(flatten(self.prior)))
        draws = len(self.examples) if self._block_size == 1 else self.config.certify.draws
        drawn = self._draws(self.prior, Purpose.HOLD_OUT, draws)
        found = [measured.sample for measured in self._of_task(predictor, drawn, ())]
        if isinstance(self.model.task, Classification):
            mean = _Predictor("prior-mean", weights_hash(self.prior.mean))
            errors = self.errors_of(self.prior.mean)
            found.append(self._sample(mean, ZERO_ONE, errors, y_grid=self._ys(1.0)))
        return found

    def declared_loss(self, declared: DeclaredLoss, y: np.ndarray) -> MeasuredLoss:
        """The user's loss, under the stochastic network. `y` is the data's own, unprepared."""
        (loss, moment, most), predictor, n = declared, self._stochastic, len(self.examples)
        drawn, exact = self._posterior_draws, self.model.task.for_loss(y[self.examples.rows])
        if moment is None:
            assert most is not None
            clip = Clip(value=most, grid=[most])
            inputs = {"clip": clip, "loss_bound": most, "y_grid": self._ys(most)}
        else:
            draws = n * drawn.columns if drawn.blocks is None else len(drawn.blocks)
            value = declared_clip(moment, kl=predictor.kl or 0.0, n=n, draws=draws)
            clip = Clip(value=value, grid=list(grids.WIDE_CLIPS))
            inputs = {"clip": clip, "second_moment": moment, "y_grid": list(grids.WIDE_YS)}
        kind: LossKind = "enveloped" if moment is None else "declared"
        wanted = [_LossToMeasure(loss.name, Quantity(clip=clip.value), kind, inputs)]
        targets = exact if exact.dtype == np.float64 else None
        (found,) = self._measure(predictor, drawn, [loss], wanted, self.methods, targets)
        if moment and (own := found.sample.inputs.sample_second_moment or 0.0) > moment:
            _log.warning(
                "the sample's own second moment is %.6g, above the declared %.6g; "
                "if the declaration is wrong, its certificates do not hold",
                *(own, moment),
            )
        return found

    def errors_of(self, params: Params) -> Moments:
        """One deterministic classifier's errors. Its cross-entropy would show an overflow."""
        losses = self.model.task.error.of_example, self.model.task.loss.of_example
        return moments_of_first(Pass(forward.outputs, self.model, params, self.examples), losses)

    @functools.cached_property
    def _stochastic(self) -> _Predictor:
        return _Predictor("stochastic", hash_arrays(flatten(self.posterior)), self.chosen_prior.kl)

    @functools.cached_property
    def _block_size(self) -> int:
        settings = self.config.certify
        return settings.block_size or default_block_size(self.model, self.examples, settings.draws)

    @property
    def _posterior_draws(self) -> Pass:
        return self._draws(self.posterior, Purpose.CERTIFY, self.config.certify.draws)

    def _draws(self, weights: Gaussian, purpose: Purpose, draws: int) -> Pass:
        key = key_for(purpose, self.config.certify.seed)
        return certifying_pass(self.model, weights, self.examples, key, draws, self._block_size)

    def _of_task(
        self, predictor: _Predictor, drawn: Pass, methods: Sequence[Method]
    ) -> list[MeasuredLoss]:
        """The unbounded loss if it has an envelope, and a classifier's two bounded ones."""
        settings, task, n = self.config.certify, self.model.task, len(self.examples)
        whole = task.loss
        losses, wanted, ys = [whole], [], {"y_grid": self._ys(whole.unit)}
        if self.model.has_envelope:
            envelope = self.model.envelope(_head_in_float64(drawn.weights))
            assert envelope is not None
            clip = _envelope_clip(envelope, settings.clip_grid, predictor.kl or 0.0, n, whole.unit)
            clipped = Quantity(unit=whole.unit, clip=clip.value)
            wanted.append(_LossToMeasure(whole.name, clipped, "enveloped", ys | {"clip": clip}))
        if not isinstance(task, Classification):
            return self._measure(predictor, drawn, losses, wanted, methods) if wanted else []
        bounded = Quantity(unit=1 / -math.log(settings.p_min), clip=1.0)
        inputs = ys | {"p_min": settings.p_min}
        wanted.append(_LossToMeasure(BOUNDED_CROSS_ENTROPY, bounded, "bounded", inputs))
        if settings.quadrature and has_gaussian_outputs(self.model, drawn.weights, self.examples):
            *found, last = self._measure(predictor, drawn, losses, wanted, methods)
            return [*found, self._integrated(predictor, drawn.weights, methods), last]
        wanted.insert(-1, _LossToMeasure(ZERO_ONE, Quantity(loss=1, clip=1.0), "bounded", ys))
        return self._measure(predictor, drawn, [whole, task.error], wanted, methods)

    def _ys(self, unit: float) -> list[float]:
        ratio = self.config.certify.y_grid_ratio
        return [y * unit**2 for y in grids.y_grid(len(self.examples), ratio)]

    def _measure(
        self,
        predictor: _Predictor,
        drawn: Pass,
        losses: list[Loss],
        wanted: list[_LossToMeasure],
        methods: Sequence[Method],
        targets: np.ndarray | None = None,
    ) -> list[MeasuredLoss]:
        """Every loss, and every statistic of it that a method needs, in the one pass."""
        quantities: dict[tuple[str, Any], Quantity] = {}
        for name, clipped, kind, _ in wanted:
            quantities[name, "clipped"] = clipped
            if kind == "declared":
                quantities[name, "whole"] = Quantity()
            for function in _statistics_for(kind, methods):
                quantities[name, function] = clipped._replace(statistic=function)
        functions = tuple(loss.of_example for loss in losses)
        found, measured = moments(drawn, functions, quantities, targets), []
        for name, _, kind, inputs in wanted:
            if whole := found.get((name, "whole")):
                inputs = inputs | {"sample_second_moment": whole.mean_square}
            statistics = {f: _of_draws(found[name, f]) for f in _statistics_for(kind, methods)}
            sample = self._sample(predictor, name, found[name, "clipped"], **inputs)
            measured.append(MeasuredLoss(sample, statistics))
        return measured

    def _integrated(
        self, predictor: _Predictor, weights: Gaussian, methods: Sequence[Method]
    ) -> MeasuredLoss:
        """The 0-1 loss by quadrature. It is its own square, and a statistic has only two values."""
        further = _statistics_for("bounded", methods)
        is_bracketed = (
            further or self.config.certify.two_sided or any(m.from_below for m in methods)
        )
        sides: tuple[Side, ...] = ("upper", "lower") if is_bracketed else ("upper",)
        rates = error_rate_bounds(self.model, weights, self.examples, sides)
        upper, inputs = rates["upper"], dict[str, Any](y_grid=self._ys(1.0))
        if is_bracketed:
            inputs["quadrature_width"] = min(1.0, round_up(upper - rates["lower"]))

        def largest(function: Statistic) -> monte_carlo.Moments:
            values = function(np.array([0.0, 1.0]))
            chances = max((np.array([1 - p, p]) for p in rates.values()), key=lambda c: c @ values)
            mean, square = (float(chances @ values**power) for power in (1, 2))
            return monte_carlo.Moments(mean=mean, mean_square=square)

        sample = self._sample(predictor, ZERO_ONE, Moments(0, upper, upper, upper), **inputs)
        return MeasuredLoss(sample, {function: largest(function) for function in further})

    def _sample(self, predictor: _Predictor, loss: str, found: Moments, **own: Any) -> SampledLoss:
        n, (name, identity, kl) = len(self.examples), predictor
        if name == "stochastic":  # the hold-out bounds are about the stored scale
            own |= self.chosen_prior.inputs
        if found.of_blocks:
            own["block_size"] = self._block_size
            own["block_mean_square"], own["block_mean_fourth"] = found.of_blocks
        rule = monte_carlo_rule(loss, has_draws=bool(found.draws), in_blocks=bool(found.of_blocks))
        inputs = SampledInputs(
            mean_square=found.mean_square,
            mean_fourth=found.mean_fourth,
            monte_carlo=rule,
            sum_error=None if loss == ZERO_ONE else found.sum_error,  # counts are exact
            lambda_grid=list(self.config.certify.lambdas(n)),
            **own | self.prior_inputs,
        )
        draws = None if name == "prior-mean" else found.draws or None
        return SampledLoss(Measurement(name, identity, loss, n, found.mean, kl, draws), inputs)


def _statistics_for(kind: LossKind, methods: Sequence[Method]) -> list[Statistic]:
    further = (monte_carlo.further_statistics(m) for m in methods if kind in m.losses)
    return [function for statistics in further for function in statistics.values()]


def _of_draws(found: Moments) -> monte_carlo.Moments:
    """The moments of the independent values, one for each weight draw."""
    square = found.of_blocks[0] if found.of_blocks else found.mean_square
    return monte_carlo.Moments(mean=found.mean, mean_square=square)


def _head_in_float64(weights: Gaussian) -> Gaussian:
    return Gaussian(*({"head": tree} for tree in weights.part("head").in_float64()))


def _envelope_clip(
    envelope: Envelope, grid: tuple[float, ...], kl: float, n: int, unit: float
) -> Clip:
    """The clip and the envelope in the user's units. The arguments are in the network's."""
    shape = float(envelope.mean_gap), float(envelope.spread)
    if isinstance(envelope, SquaredEnvelope):
        shape = round_up(shape[0] * math.sqrt(unit)), round_up(shape[1] * math.sqrt(unit))
    return Clip(
        value=enveloped_clip(envelope, grid, kl=kl, n=n) * unit,
        grid=[clip * unit for clip in grid],
        mean_gap=shape[0],
        spread=shape[1],
    )
