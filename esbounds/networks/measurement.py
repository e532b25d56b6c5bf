"""Measuring a run's networks: their sampled losses on unseen examples, and their test errors."""

import dataclasses
import functools
import logging
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from esbounds.bounds import grids
from esbounds.bounds.clips import declared_clip, enveloped_clip
from esbounds.bounds.envelope import Envelope, SquaredEnvelope
from esbounds.bounds.method import LossKind, Method, Statistic
from esbounds.bounds.numerics import round_up
from esbounds.claims import monte_carlo
from esbounds.claims.certificate import Declaration
from esbounds.claims.claim import Measurement
from esbounds.claims.sampled_loss import Clip, SampledInputs, SampledLoss, monte_carlo_rule
from esbounds.config import Config
from esbounds.core.gaussian import Gaussian, Params
from esbounds.core.losses import bounded_cross_entropy
from esbounds.data.examples import Examples
from esbounds.errors import InputError
from esbounds.loss_names import BOUNDED_CROSS_ENTROPY, ZERO_ONE
from esbounds.measure.margins import past_fixed_layers
from esbounds.measure.moments import Moments, Quantity, moments, moments_of_one
from esbounds.measure.passes import fixed_losses, sampled_losses
from esbounds.models.model import Model
from esbounds.networks.declared import DeclaredLoss
from esbounds.networks.prior_scale import ChosenPrior, choose_prior
from esbounds.noise import Purpose, key_for
from esbounds.runs.arrays import flatten, hash_arrays
from esbounds.runs.networks import weights_hash
from esbounds.tasks import Classification, Loss

_TEST_DRAWS = 10_000
_LARGEST_LOSS = 1e60  # its fourth power is still finite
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
    values: Quantity  # in the user's units, before any clip
    kind: LossKind
    inputs: dict[str, Any]

    @property
    def clip(self) -> float:
        return self.inputs["clip"].value if "clip" in self.inputs else 1.0

    def clipped(self, chunk: np.ndarray) -> np.ndarray:
        values = self.values(chunk)
        return values if self.kind == "bounded" else np.minimum(values, self.clip)

    def statistic(self, function: Statistic, chunk: np.ndarray) -> np.ndarray:
        return function(self.clipped(chunk) / self.clip)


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
        each = self._draws_each
        return self._of_task(self._stochastic, self.posterior, each, Purpose.CERTIFY, self.methods)

    def prior_losses(self) -> list[SampledLoss]:
        """The task's losses under one draw of the prior for each example, and its mean's errors."""
        predictor = _Predictor("prior", hash_arrays(flatten(self.prior)))
        found = [m.sample for m in self._of_task(predictor, self.prior, 1, Purpose.HOLD_OUT, ())]
        if isinstance(self.model.task, Classification):
            mean = _Predictor("prior-mean", weights_hash(self.prior.mean))
            errors = self.errors_of(self.prior.mean)
            found.append(self._sample(mean, ZERO_ONE, errors, y_grid=self._ys(1.0)))
        return found

    def declared_loss(self, declared: DeclaredLoss, y: np.ndarray) -> MeasuredLoss:
        """The user's loss, under the stochastic network. `y` is the data's own, unprepared."""
        (loss, moment, most), predictor, n = declared, self._stochastic, len(self.examples)
        exact = dataclasses.replace(self.examples, y=self.model.task.for_loss(y))
        stream = self._draw([loss], self.posterior, exact, self._draws_each, Purpose.CERTIFY)
        if moment is None:
            assert most is not None
            clip = Clip(value=most, grid=[most])
            inputs = {"clip": clip, "loss_bound": most, "y_grid": self._ys(most)}
        else:
            value = declared_clip(moment, kl=predictor.kl or 0.0, n=n, draws=n * self._draws_each)
            clip = Clip(value=value, grid=list(grids.WIDE_CLIPS))
            inputs = {"clip": clip, "second_moment": moment, "y_grid": list(grids.WIDE_YS)}
        kind: LossKind = "enveloped" if moment is None else "declared"
        wanted = _LossToMeasure(loss.name, lambda chunk: chunk[0], kind, inputs)
        (found,) = self._measure(predictor, stream, [wanted], self.methods)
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
        return moments_of_one(fixed_losses(self.model, losses, params, self.examples))

    def test_errors(
        self, whole: Model, test: Examples, fixed: dict[str, Params]
    ) -> dict[str, float] | None:
        """The errors of the stochastic network, its mean, and each network in `fixed`."""
        error, key = self.model.task.error, key_for(Purpose.TEST, self.config.certify.seed)
        losses, each = (error.of_example,), math.ceil(_TEST_DRAWS / len(test))
        try:
            model, test = past_fixed_layers(whole, self.prior.mean, test)
            streams = {
                "stochastic": sampled_losses(
                    model, losses, self.posterior, test, draws_each=each, key=key
                ),
                **{
                    name: fixed_losses(model, losses, params, test)
                    for name, params in ({"mean": self.posterior.mean} | fixed).items()
                },
            }
            return {name: error.unit * moments_of_one(s).mean for name, s in streams.items()}
        except InputError:  # no bound reads the test set, so it must not cost the certificates
            _log.warning("the loss is not finite on the test set, so there is no test error")
            return None

    @functools.cached_property
    def _stochastic(self) -> _Predictor:
        return _Predictor("stochastic", hash_arrays(flatten(self.posterior)), self.chosen_prior.kl)

    @property
    def _draws_each(self) -> int:
        return math.ceil(self.config.certify.draws / len(self.examples))

    def _of_task(
        self,
        predictor: _Predictor,
        weights: Gaussian,
        draws_each: int,
        purpose: Purpose,
        methods: Sequence[Method],
    ) -> list[MeasuredLoss]:
        """The unbounded loss if it has an envelope, and a classifier's two bounded ones."""
        settings, task, n = self.config.certify, self.model.task, len(self.examples)
        whole, envelope = task.loss, self.model.envelope(weights.in_float64())
        losses, wanted, ys = [whole], [], {"y_grid": self._ys(whole.unit)}
        if envelope is not None:
            kl = predictor.kl or 0.0
            clip = {"clip": _envelope_clip(envelope, settings.clip_grid, kl, n, whole.unit)}
            wanted.append(
                _LossToMeasure(whole.name, lambda c: c[0] * whole.unit, "enveloped", ys | clip)
            )
        if isinstance(task, Classification):
            losses.append(task.error)
            wanted += [
                _LossToMeasure(ZERO_ONE, lambda chunk: chunk[1], "bounded", ys),
                _LossToMeasure(
                    BOUNDED_CROSS_ENTROPY,
                    lambda chunk: bounded_cross_entropy(chunk[0], settings.p_min),
                    "bounded",
                    ys | {"p_min": settings.p_min},
                ),
            ]
        if not wanted:
            return []
        stream = self._draw(losses, weights, self.examples, draws_each, purpose)
        return self._measure(predictor, stream, wanted, methods)

    def _ys(self, unit: float) -> list[float]:
        ratio = self.config.certify.y_grid_ratio
        return [y * unit**2 for y in grids.y_grid(len(self.examples), ratio)]

    def _draw(
        self,
        losses: list[Loss],
        weights: Gaussian,
        examples: Examples,
        draws_each: int,
        purpose: Purpose,
    ) -> Iterator[np.ndarray]:
        functions = tuple(loss.of_example for loss in losses)
        key = key_for(purpose, self.config.certify.seed)
        return sampled_losses(
            self.model, functions, weights, examples, draws_each=draws_each, key=key
        )

    def _measure(
        self,
        predictor: _Predictor,
        stream: Iterator[np.ndarray],
        losses: list[_LossToMeasure],
        methods: Sequence[Method],
    ) -> list[MeasuredLoss]:
        """Every loss, and every statistic of it that a method needs, in the one pass."""
        quantities: dict[tuple[str, Any], Quantity] = {}
        for loss in losses:
            quantities[loss.name, "clipped"] = loss.clipped
            if loss.kind == "declared":
                quantities[loss.name, "whole"] = lambda chunk: np.minimum(chunk[0], _LARGEST_LOSS)
            for method in (method for method in methods if loss.kind in method.losses):
                for function in monte_carlo.further_statistics(method).values():
                    quantities[loss.name, function] = functools.partial(loss.statistic, function)
        found, measured = moments(stream, quantities), []
        for name, _, _, inputs in losses:
            if whole := found.get((name, "whole")):
                inputs = inputs | {"sample_second_moment": whole.mean_square}
            statistics = {
                function: monte_carlo.Moments(mean=of.mean, mean_square=of.mean_square)
                for (loss_name, function), of in found.items()
                if loss_name == name and callable(function)
            }
            sample = self._sample(predictor, name, found[name, "clipped"], **inputs)
            measured.append(MeasuredLoss(sample, statistics))
        return measured

    def _sample(self, predictor: _Predictor, loss: str, found: Moments, **own: Any) -> SampledLoss:
        n, (name, identity, kl) = len(self.examples), predictor
        if name == "stochastic":  # the hold-out bounds are about the stored scale
            own |= self.chosen_prior.inputs
        inputs = SampledInputs(
            mean_square=found.mean_square,
            mean_fourth=found.mean_fourth,
            monte_carlo=monte_carlo_rule(loss),
            lambda_grid=list(self.config.certify.lambdas(n)),
            **own | self.prior_inputs,
        )
        draws = None if name == "prior-mean" else found.draws
        return SampledLoss(Measurement(name, identity, loss, n, found.mean, kl, draws), inputs)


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
