"""The one gradient step, of posteriors, priors and margin heads alike."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
import optax

from esbounds.core.gaussian import Params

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
