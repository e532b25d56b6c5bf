"""The one gradient step, and `PacBayes`, which takes it on a bound to train a posterior."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import jax
import optax

from esbounds.bounds.numerics import Real
from esbounds.common.devices.compiling import mostly_zeros
from esbounds.core.gaussian import Gaussian, Params, Shift, check_alike
from esbounds.core.objective import Estimate

Aux = TypeVar("Aux")


class State(NamedTuple):
    """The parameters that are being trained, and the optimiser's state. Runs store these names."""

    params: Params
    optimiser: Any


def gradient_step(
    objective: Callable[[Params], tuple[jax.Array, Aux]],
    optimiser: optax.GradientTransformation,
    state: State,
) -> tuple[State, Aux]:
    """The next state, and the objective's second result, which is about the given state."""
    gradient, aux = jax.grad(objective, has_aux=True)(state.params)
    updates, optimiser_state = optimiser.update(gradient, state.optimiser, state.params)
    return State(optax.apply_updates(state.params, updates), optimiser_state), aux


class Info(NamedTuple):
    """The loss, the KL and the bound of the posterior before a step's update."""

    loss: jax.Array  # the batch's mean
    kl: jax.Array
    bound: jax.Array  # an estimate from one batch and its draws, and not a certificate


@dataclass(frozen=True, eq=False)
class PacBayes:
    """The pure functions `init`, `step` and `posterior`. `pac_bayes` makes one."""

    prior: Gaussian
    estimate: Callable[[jax.Array, Gaussian, Any], Estimate]  # of a key, a posterior and a batch
    optimiser: optax.GradientTransformation

    def init(self, mean: Params = None) -> State:
        """The state whose posterior is the prior, or has the prior's scales about `mean`."""
        if mean is None:
            params = mostly_zeros(lambda: self._params(Shift.zero(self.prior)))
        else:
            check_alike(mean, "the mean", self.prior.mean, "the prior")
            params = self._params(Shift.towards(mean, self.prior))
        return State(params, mostly_zeros(self.optimiser.init, params))

    def step(
        self, key: jax.Array, state: State, batch: Any, kl_weight: Real | None = None
    ) -> tuple[State, Info]:
        """One gradient step on the bound, with weights that are drawn from `key`.

        `kl_weight` multiplies the KL in the gradient, and not in the `Info`. Starting below 1 keeps
        a network from sticking at chance.
        """

        def objective(params: Params) -> tuple[jax.Array, Info]:
            kl = self._kl(params)
            loss, bound_at = self.estimate(key, self._posterior(params), batch)
            info = Info(loss, kl, bound_at(kl))
            return info.bound if kl_weight is None else bound_at(kl_weight * kl), info

        return gradient_step(objective, self.optimiser, state)

    def posterior(self, state: State) -> Gaussian:
        """The state's posterior, with a scale for each weight."""
        return self._posterior(state.params)

    # A subclass may train other parameters than a `Shift`, by overriding these three.

    def _params(self, shift: Shift) -> Params:
        return shift

    def _posterior(self, params: Params) -> Gaussian:
        return params.applied_to(self.prior)

    def _kl(self, params: Params) -> jax.Array:
        return params.kl()
