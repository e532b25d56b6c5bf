"""Measuring a run: the evidence about each of its predictors, and their test errors."""

import dataclasses
import functools
import logging
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from esbounds.bounds import grids
from esbounds.bounds.clips import declared_clip, enveloped_clip
from esbounds.bounds.envelope import Envelope, SquaredEnvelope
from esbounds.bounds.numerics import round_up
from esbounds.claims.certificate import Declaration
from esbounds.claims.evidence import Clip, Evidence, Inputs, monte_carlo_rule
from esbounds.config import Config
from esbounds.core.gaussian import Gaussian, Params
from esbounds.core.losses import bounded_cross_entropy
from esbounds.data.scaling import Examples
from esbounds.errors import InputError
from esbounds.loss_names import BOUNDED_CROSS_ENTROPY, ZERO_ONE
from esbounds.measure.margins import past_fixed_layers
from esbounds.measure.moments import Moments, Quantity, moments, moments_of_one
from esbounds.measure.passes import fixed_losses, sampled_losses
from esbounds.models.model import Model
from esbounds.networks.declared import Declared
from esbounds.networks.prior_scale import ChosenPrior, choose_prior
from esbounds.noise import Purpose, key_for
from esbounds.runs.arrays import flatten, hash_arrays
from esbounds.runs.networks import weights_hash
from esbounds.tasks import Classification, Loss

_TEST_DRAWS = 10_000
_LARGEST_LOSS = 1e60  # its fourth power is still finite
_log = logging.getLogger(__name__)


class _Predictor(NamedTuple):
    name: str
    weights_hash: str
    kl: float | None = None


@dataclass(frozen=True)
class Subject:
    """A run's networks, and the examples that its prior has never seen."""

    model: Model
    prior: Gaussian
    posterior: Gaussian
    examples: Examples
    config: Config
    declaration: Declaration | None = None

    @functools.cached_property
    def chosen_prior(self) -> ChosenPrior:
        return choose_prior(self.prior, self.posterior, self.config.prior)

    @property
    def common_inputs(self) -> dict[str, Any]:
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

    def posterior_evidence(self) -> list[Evidence]:
        found = self._sampled(self._stochastic, self.posterior, self._draws_each, Purpose.CERTIFY)
        votes = [
            dataclasses.replace(e, predictor="majority-vote") for e in found if e.loss == ZERO_ONE
        ]
        return found + votes

    def declared_evidence(self, declared: Declared, y: np.ndarray) -> Evidence:
        """`y` is the data's own, before it was prepared for the network."""
        (loss, moment, most), predictor, n = declared, self._stochastic, len(self.examples)
        exact = dataclasses.replace(self.examples, y=self.model.task.for_loss(y))
        stream = self._draw([loss], self.posterior, exact, self._draws_each, Purpose.CERTIFY)
        if moment is None:
            assert most is not None
            clip = Clip(value=most, grid=[most])
            (found,) = moments(stream, {"clipped": _clipped(loss, clip)}).values()
            ys = self._ys(most)
            return self._evidence(
                predictor, loss.name, found, clip=clip, loss_bound=most, y_grid=ys
            )
        value = declared_clip(moment, kl=predictor.kl or 0.0, n=n, draws=n * self._draws_each)
        clip = Clip(value=value, grid=list(grids.WIDE_CLIPS))
        quantities: dict[str, Quantity] = {
            "clipped": _clipped(loss, clip),
            "whole": lambda chunk: np.minimum(chunk[0], _LARGEST_LOSS),
        }
        found, whole = moments(stream, quantities).values()
        if whole.mean_square > moment:
            _log.warning(
                "the sample's own second moment is %.6g, above the declared %.6g; "
                "if the declaration is wrong, its rows do not hold",
                whole.mean_square,
                moment,
            )
        extras = {
            "clip": clip,
            "second_moment": moment,
            "sample_second_moment": whole.mean_square,
            "y_grid": list(grids.WIDE_YS),
        }
        return self._evidence(predictor, loss.name, found, **extras)

    def prior_evidence(self) -> list[Evidence]:
        predictor = _Predictor("prior", hash_arrays(flatten(self.prior)))
        evidence = self._sampled(predictor, self.prior, 1, Purpose.HOLD_OUT)
        if isinstance(self.model.task, Classification):
            mean = _Predictor("prior-mean", weights_hash(self.prior.mean))
            evidence.append(self._evidence(mean, ZERO_ONE, self.errors_of(self.prior.mean)))
        return evidence

    def errors_of(self, params: Params) -> Moments:
        """Of one deterministic classifier. The cross-entropy goes along, so an overflow raises."""
        losses = self.model.task.error.of_example, self.model.task.loss.of_example
        return moments_of_one(fixed_losses(self.model, losses, params, self.examples))

    def test_errors(
        self, whole: Model, test: Examples, fixed: dict[str, Params]
    ) -> dict[str, float] | None:
        """Of the stochastic network, its mean, and each deterministic network in `fixed`."""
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

    def _sampled(
        self, predictor: _Predictor, weights: Gaussian, draws_each: int, purpose: Purpose
    ) -> list[Evidence]:
        settings, task, n = self.config.certify, self.model.task, len(self.examples)
        unbounded, envelope = task.loss, self.model.envelope(weights.in_float64())
        losses, ys = [unbounded], self._ys(unbounded.unit)
        quantities: dict[str, Quantity] = {}
        extras: dict[str, dict[str, Any]] = {}
        if envelope is not None:
            clip = _envelope_clip(
                envelope, settings.clip_grid, kl=predictor.kl or 0.0, n=n, unit=unbounded.unit
            )
            quantities[unbounded.name] = _clipped(unbounded, clip)
            extras[unbounded.name] = {"clip": clip}
        if isinstance(task, Classification):
            losses.append(task.error)
            quantities[ZERO_ONE] = lambda chunk: chunk[1]
            quantities[BOUNDED_CROSS_ENTROPY] = lambda chunk: bounded_cross_entropy(
                chunk[0], settings.p_min
            )
            extras[BOUNDED_CROSS_ENTROPY] = {"p_min": settings.p_min}
        if not quantities:
            return []
        stream = self._draw(losses, weights, self.examples, draws_each, purpose)
        return [
            self._evidence(predictor, loss, found, y_grid=ys, **extras.get(loss, {}))
            for loss, found in moments(stream, quantities).items()
        ]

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

    def _evidence(self, predictor: _Predictor, loss: str, found: Moments, **own: Any) -> Evidence:
        n, settings = len(self.examples), self.config.certify
        own |= self.common_inputs
        if predictor.name == "stochastic":  # the hold-out rows are about the stored scale
            own |= self.chosen_prior.inputs
        own.setdefault("y_grid", self._ys(1.0))
        inputs = Inputs(
            mean_square=found.mean_square,
            mean_fourth=found.mean_fourth,
            monte_carlo=monte_carlo_rule(loss),
            lambda_grid=list(settings.lambdas(n)),
            **own,
        )
        name, identity, kl = predictor
        draws = None if name == "prior-mean" else found.draws
        return Evidence(name, identity, loss, n, kl, draws, found.mean, inputs)


def _clipped(loss: Loss, clip: Clip) -> Quantity:
    """Of the chunk's first loss, in the user's units."""
    return lambda chunk: np.minimum(chunk[0] * loss.unit, clip.value)


def _envelope_clip(
    envelope: Envelope, grid: tuple[float, ...], *, kl: float, n: int, unit: float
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
