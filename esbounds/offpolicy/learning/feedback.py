"""What a log holds of each row besides its context."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from esbounds.bounds.off_policy import clipped_proxy_terms
from esbounds.bounds.weighted import Laws
from esbounds.offpolicy.actions import Names
from esbounds.offpolicy.learning.action_set import logged_for
from esbounds.offpolicy.log import Log

_LEAST = 1e-12  # for training only: a float32 weight's square must not overflow


class Feedback(NamedTuple):
    """The targets of a policy's examples."""

    action: Any
    reward: Any
    propensity: Any
    behaviour: Any  # the logger's probability of every action, or None

    @classmethod
    def of(cls, log: Log, names: Names | None = None, *, exact: bool = False) -> "Feedback":
        """Each row's own: in float64 if it is to be `exact`, and else fit for training."""
        least, dtype = (0, np.float64) if exact else (_LEAST, np.float32)
        action, propensity = logged_for(log, names)
        if (table := log._behaviour) is not None:
            table = np.where(table > 0, np.maximum(table, least), 0).astype(dtype)
            table = np.broadcast_to(table, (len(log), table.shape[-1]))
        propensity = np.maximum(propensity, least).astype(dtype)
        return cls(action.astype(np.int32), log._reward.astype(dtype), propensity, table)


def chosen_probability(logits: jax.Array, action: jax.Array) -> jax.Array:
    return jax.nn.softmax(logits)[action]


def weighted_reward(logits: jax.Array, row: Feedback) -> jax.Array:
    return chosen_probability(logits, row.action) * row.reward / row.propensity


def proxy_terms(logits: jax.Array, rows: Feedback, n: int) -> tuple[jax.Array, jax.Array]:
    """A batch's weights, and its terms of V̄ in a log of n rows."""
    policy, logged = jax.nn.softmax(logits.astype(rows.behaviour.dtype)), rows.behaviour > 0
    laws = Laws(logged * policy / jnp.where(logged, rows.behaviour, 1), rows.behaviour)
    weights = laws.values[jnp.arange(len(policy)), rows.action]
    return weights, clipped_proxy_terms(weights, laws, n)
