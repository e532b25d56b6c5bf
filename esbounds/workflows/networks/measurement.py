"""Measuring a run's networks: their losses on the examples that the prior never saw."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from esbounds.bounds.method import Method
from esbounds.certificates.loss import ABSOLUTE, UNCLIPPED, Loss
from esbounds.certificates.measured import Measured, Predictor
from esbounds.certificates.provenance import Provenance
from esbounds.certificates.tally import held_out
from esbounds.common.config import Config
from esbounds.common.config.values import SMOOTHED_CROSS_ENTROPY
from esbounds.common.noise import Purpose, key_for
from esbounds.core.examples import Examples
from esbounds.core.gaussian import Gaussian, Params
from esbounds.core.measure import forward
from esbounds.core.measure.draws import certifying_pass, default_block_size
from esbounds.core.measure.measure import measure, values_of
from esbounds.core.measure.passes import Pass
from esbounds.models.architecture import Architecture
from esbounds.models.scale_groups import ChosenPrior, choose_prior
from esbounds.models.tasks import Classification
from esbounds.runs.networks import weights_hash
from esbounds.workflows.networks import losses as certified_losses
from esbounds.workflows.networks.tolerance import narrowest

_MOST_HELD_OUT_DRAWS = 4  # for each example; their mean has a quarter of the weights' variance


@dataclass(frozen=True)
class Networks:
    """A run's prior and posterior, with the examples to measure them on."""

    model: Architecture
    prior: Gaussian
    posterior: Gaussian
    examples: Examples
    config: Config
    provenance: Provenance
    methods: Sequence[Method]  # the user's own, whose statistics are to be measured
    targets: np.ndarray | None = None  # a regression's own, for each example, in float64
    tolerances: Sequence[float] = ()
    seen: Examples | None = None  # some of a learnt prior's own part
    seen_targets: np.ndarray | None = None

    @functools.cached_property
    def chosen_prior(self) -> ChosenPrior:
        return choose_prior(self.model, self.prior, self.posterior, self.config.prior)

    def predictor(
        self, name: str, weights: Gaussian | Params, kl: float | None = None
    ) -> Predictor:
        provenance = self.provenance
        if name in ("stochastic", "single-draw"):  # the others never read the chosen scale
            provenance = provenance.model_copy(update=self.chosen_prior.inputs)
        return Predictor(name, weights_hash(weights), self.examples.n, kl, provenance)

    @functools.cached_property
    def of_the_posterior(self) -> list[Measured]:
        """The losses of the stochastic network, and of its smoothed or clipped form."""
        config, task, n = self.config, self.model.task, self.examples.n
        settings, kl = config.certify, self.chosen_prior.kl
        losses = self._plain_losses(self.posterior, kl)
        if isinstance(task, Classification):
            is_trained_for = config.train.loss == SMOOTHED_CROSS_ENTROPY
            if is_trained_for or self._wants_every_loss or not self.model.has_envelope:
                is_learnt = config.prior.fraction or self.provenance.prior_declared == "unseen"
                grid = settings.smoothings(n, is_learnt=bool(is_learnt))
                smoothed = certified_losses.smoothed(task, grid, kl, n)
                losses.append(smoothed.but(trained_for=is_trained_for or None))
            return self.under_the_posterior(losses)
        outside = certified_losses.outside_tolerance(task, self.tolerances)
        found = self.under_the_posterior([*losses, *self._clipped_losses(), *outside])
        return [*found[: -len(outside)], narrowest(found[-len(outside) :], settings)]

    def under_the_posterior(self, losses: Sequence[Loss]) -> list[Measured]:
        drawn = self._draws(self.posterior, Purpose.CERTIFY, self.config.certify.draws)
        predictor = self.predictor("stochastic", self.posterior, self.chosen_prior.kl)
        return [
            m.named("smoothed" if m.loss.smoothing else "clipped")
            if m.loss.smoothing or m.loss.predictions_clipped
            else m
            for m in self._measure(drawn, losses, predictor, self.methods)
        ]

    def centres(self, losses: Sequence[Loss]) -> Sequence[float | None]:
        """The mean of each loss for a learnt prior's mean, on its own part. It ignores any clip."""
        if self.seen is None:
            return [None] * len(losses)
        outputs = Pass(forward.outputs, self.model, self.prior.mean, self.seen)
        centres = {}
        for is_exact in {loss.is_exact for loss in losses}:
            alike = {i: loss for i, loss in enumerate(losses) if loss.is_exact == is_exact}
            values = values_of(outputs, [*alike.values()], self.seen_targets if is_exact else None)
            for (i, loss), own in zip(alike.items(), values, strict=True):
                whole = loss.but(clip=None, limit=UNCLIPPED) if loss.clip else loss
                centres[i] = float(whole.measured_values(own).mean())
        return [centres[i] for i in range(len(losses))]

    @property
    def held_out_draws(self) -> int:
        """How many each example gets in a hold-out."""
        return min(math.ceil(self.config.certify.draws / self.examples.n), _MOST_HELD_OUT_DRAWS)

    def of_the_prior(self) -> list[Measured]:
        """The hold-out measurements of a learnt prior, and then of its mean."""
        prior, settings = self.prior, self.config.certify
        predictor, losses = self.predictor("prior", prior), self._plain_losses(prior, 0.0)
        if self._block_size > 1 or not losses:
            found = self._measure(
                self._draws(prior, Purpose.HOLD_OUT, settings.draws), losses, predictor
            )
        else:
            key = key_for(Purpose.HOLD_OUT, settings.seed)
            drawn = Pass(
                forward.own_draws, self.model, prior, self.examples, self.held_out_draws, key
            )
            found = self._held_out(predictor, losses, values_of(drawn, losses), is_drawn=True)
        return found + self.of_fixed_weights("prior-mean", prior.mean)

    def of_fixed_weights(self, name: str, params: Params) -> list[Measured]:
        """One deterministic network's bounded losses."""
        task, outputs = self.model.task, Pass(forward.outputs, self.model, params, self.examples)
        if isinstance(task, Classification):
            losses, checked = [task.error], [task.loss]  # the cross-entropy would show an overflow
        else:
            losses, checked = [*self._clipped_losses(), self.of_the_posterior[-1].loss], []
        values = values_of(outputs, [*losses, *checked], self.targets)
        return self._held_out(self.predictor(name, params), losses, values, is_drawn=False)

    def _held_out(
        self, whose: Predictor, losses: Sequence[Loss], values: Sequence[np.ndarray], is_drawn: bool
    ) -> list[Measured]:
        delta, members = self.config.certify.delta, self.examples.members
        return [
            held_out(whose, loss, own, delta, is_drawn=is_drawn, members=members)
            for loss, own in zip(losses, values, strict=False)
        ]

    @property
    def _wants_every_loss(self) -> bool:
        """Whether the user named the methods. By default only the main losses are certified."""
        return self.config.certify.methods is not None

    def _plain_losses(self, weights: Gaussian, kl: float) -> list[Loss]:
        """The unbounded loss if it has an envelope, and a classifier's bounded ones."""
        settings, task, n = self.config.certify, self.model.task, self.examples.n
        losses = certified_losses.enveloped(self.model, weights, settings.grids.clips, kl, n)
        if isinstance(task, Classification):
            bounded = certified_losses.bounded_cross_entropy(task, settings.p_min)
            losses += [task.error, *[bounded] * self._wants_every_loss]
        return losses

    def _clipped_losses(self) -> list[Loss]:
        task = self.model.task
        losses = [] if isinstance(task, Classification) else certified_losses.clipped(task)
        return [loss for loss in losses if self._wants_every_loss or loss.name != ABSOLUTE]

    @functools.cached_property
    def _block_size(self) -> int:
        settings, model = self.config.certify, self.model
        return settings.block_size or default_block_size(
            model, self.posterior, self.examples, settings.draws
        )

    def _draws(self, weights: Gaussian, purpose: Purpose, draws: int) -> Pass:
        key = key_for(purpose, self.config.certify.seed)
        return certifying_pass(self.model, weights, self.examples, key, draws, self._block_size)

    def _measure(
        self, drawn: Pass, losses: Sequence[Loss], whose: Predictor, methods: Sequence[Method] = ()
    ) -> list[Measured]:
        settings = self.config.certify
        how = {"quadrature": settings.quadrature, "two_sided": settings.two_sided}
        return measure(drawn, losses, whose, methods, targets=self.targets, **how)
