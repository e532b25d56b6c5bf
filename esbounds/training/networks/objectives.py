"""What a config asks a network's posterior to minimise: a method, on a loss that suits it."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from esbounds.bounds import grids
from esbounds.bounds.envelope import Envelope
from esbounds.bounds.method import LossKind, Method
from esbounds.bounds.methods import METHODS, sharpest_form
from esbounds.certificates.loss import BOUNDED_CROSS_ENTROPY, ZERO_ONE
from esbounds.common.config import Config
from esbounds.common.config.tables import TrainConfig
from esbounds.common.config.values import (
    CLIPPED_SQUARED,
    CUSTOM,
    NO_OBJECTIVE,
    SMOOTH_TOLERANCE,
    SMOOTH_ZERO_ONE,
    SMOOTHED_CROSS_ENTROPY,
)
from esbounds.core import losses
from esbounds.core.gaussian import Gaussian
from esbounds.core.objective import Estimate, Objective
from esbounds.errors import InputError
from esbounds.models.architecture import Architecture
from esbounds.models.built_in import BuiltIn
from esbounds.models.layers import dense_outputs
from esbounds.models.tasks import Classification, Regression, Task, loss_name
from esbounds.training.networks.overrides import NO_OVERRIDES, Overrides

_USUAL_TOLERANCE = 0.25  # of half the usual targets' width


class TrainingLoss(NamedTuple):
    """The loss that `train.loss` names, with the objective on it."""

    loss: str
    objective: Objective
    task: Task
    config: Config
    overrides: Overrides

    def sampled_losses(
        self, model: Architecture, weights: Gaussian, x: jax.Array, y: jax.Array, key: jax.Array
    ) -> jax.Array:
        one_draw = self.config.train.sampling == "weights"
        if self.loss != ZERO_ONE:
            if one_draw:
                return self.losses(model.apply(weights.sample(key), x), y)
            return self.losses(model.sample_batch(weights, x, key), y)
        assert isinstance(model, BuiltIn)
        body_key, head_key = jax.random.split(key)
        if one_draw:
            h = model.features(weights.sample(body_key), x)
        else:
            h = model.sample_features(weights, x, body_key)
        outputs = dense_outputs(weights.part("head"), h)
        return jax.vmap(losses.chance_of_error)(*outputs, y, jax.random.split(head_key, len(y)))

    def losses(self, outputs: jax.Array, y: jax.Array) -> jax.Array:
        if self.overrides.loss:
            own = jnp.maximum(self.overrides.losses(self.task, outputs, y), 0)
            return jnp.minimum(own, 1) if self.overrides.loss_bound else own
        if self.loss == SMOOTH_ZERO_ONE:
            smooth = jax.vmap(losses.smooth_zero_one, in_axes=(0, 0, None))
            return smooth(outputs, y, self.config.train.temperature)
        unclipped = jax.vmap(self.task.loss.of)(outputs, y)
        if isinstance(self.task, Regression) and self.loss == SMOOTH_TOLERANCE:
            return unclipped / (unclipped + (_USUAL_TOLERANCE * self.task.half) ** 2)
        if self.loss == BOUNDED_CROSS_ENTROPY:
            return losses.bounded_cross_entropy(unclipped, self.config.certify.p_min)
        return unclipped

    def estimate(self, values: jax.Array, envelope: Envelope | None) -> Estimate:
        """The objective on a batch's losses."""
        task, objective = self.task, self.objective
        if self.loss == SMOOTHED_CROSS_ENTROPY:
            return self._smoothed(values)
        if isinstance(task, Regression) and self.loss == CLIPPED_SQUARED:
            # The raw error, which is never less, keeps a gradient outside the range.
            return objective.bounded(values, 4 * task.half**2, task.half**2)
        if envelope is not None and self.loss == task.loss.name:
            return objective.enveloped(values, envelope)
        return objective.bounded(values, chances=self.loss == ZERO_ONE)

    def _smoothed(self, unsmoothed: jax.Array) -> Estimate:
        """α follows the KL, as in a certification, and stays within any declared grid."""
        classes, grid = self.task.outputs, self.config.certify.smoothing_grid or (0.0, 1.0)

        def bound(kl: jax.Array) -> jax.Array:
            usual = grids.usual_smoothing(jax.lax.stop_gradient(kl), self.objective.n)
            alpha = jnp.clip(usual, min(grid), max(grid))
            values = losses.smoothed_cross_entropy(unsmoothed, classes, alpha)
            return self.objective.bounded(values, jnp.log(classes / alpha)).bound(kl)

        return Estimate(jnp.mean(unsmoothed), bound)


def training_loss_for(
    config: Config, model: Architecture, n: int, overrides: Overrides = NO_OVERRIDES
) -> TrainingLoss:
    """The config's loss and objective. It refuses a bound and a loss that do not go together."""
    settings, task = config.train, model.task
    method = overrides.objective or built_in_objective(settings)
    objective = Objective(method, n, config.delta_of_each_prior, config.certify.grids)
    if overrides.loss:
        _check_for_own_loss(method, overrides, settings.loss)
        return TrainingLoss(loss_name(overrides.loss), objective, task, config, overrides)
    offered: dict[str, LossKind]
    if isinstance(task, Classification):
        offered = dict.fromkeys([BOUNDED_CROSS_ENTROPY, SMOOTH_ZERO_ONE], "bounded")
        offered |= dict.fromkeys([task.loss.name, SMOOTHED_CROSS_ENTROPY], "enveloped")
        offered |= {ZERO_ONE: "bounded"} if isinstance(model, BuiltIn) else {}
    else:
        offered = dict.fromkeys([task.loss.name, CLIPPED_SQUARED] * task.is_declared, "enveloped")
        offered[SMOOTH_TOLERANCE] = "bounded"
    fitting = [loss for loss, kind in offered.items() if kind in method.losses]
    if not fitting:
        raise InputError(
            f"the objective {method.name} is for the squared error, which needs "
            "data.target_range; declare that, or use pac-bayes-kl"
        )
    loss = settings.loss or fitting[0]
    if loss not in fitting:
        raise InputError(
            f"here the objective {method.name} takes train.loss = "
            f"{' or '.join(fitting)}, not {loss}"
        )
    if loss == task.loss.name and not (model.has_envelope or method.is_estimate):
        raise InputError(
            f"the objective {method.name} on the {loss} loss needs an envelope, and this model has "
            "none; give it bounded_head=True, or set train.loss = "
            f"{SMOOTHED_CROSS_ENTROPY if isinstance(task, Classification) else CLIPPED_SQUARED}"
        )
    return TrainingLoss(loss, objective, task, config, overrides)


def built_in_objective(settings: TrainConfig) -> Method:
    name = settings.objective
    if name.startswith(CUSTOM):
        raise InputError(f"{name} is a Method of your own; give it to esbounds.train as objective=")
    if name == NO_OBJECTIVE:
        raise InputError(f"train.objective = {name} is for an imported posterior; name a method")
    forms = {m.form or "tight": m for m in METHODS if m.name == name}
    if not forms:
        raise InputError(f"the objective {name} is for esbounds offpolicy learn")
    if (form := settings.form or sharpest_form(name)) not in forms:
        raise InputError(f"the objective {name} has no train.form = {form}")
    return forms[form]


def _check_for_own_loss(method: Method, overrides: Overrides, named: str | None) -> None:
    if named:
        raise InputError("give a loss of your own or train.loss, not both")
    if not (method.is_estimate or (overrides.loss_bound and "bounded" in method.losses)):
        raise InputError(
            f"a loss of your own has no envelope, so the objective cannot be {method.name}: use "
            "efron-stein-plug-in, or give loss_bound and use one such as pac-bayes-kl"
        )
