"""What a log holds of each row besides its context, as one array that batches like labels."""

from typing import NamedTuple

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
    action: jax.Array
    reward: jax.Array
    propensity: jax.Array
    behaviour: jax.Array  # no columns, if the log has none

    @classmethod
    def unpacked(cls, y: jax.Array) -> "Feedback":
        return cls(y[..., 0].astype(jnp.int32), y[..., 1], y[..., 2], y[..., 3:])


def packed(log: Log, names: Names | None = None, *, exact: bool = False) -> np.ndarray:
    least = 0 if exact else _LEAST
    action, propensity = logged_for(log, names)
    parts = [action, log._reward, np.maximum(propensity, least)]
    if (table := log._behaviour) is not None:
        table = np.where(table > 0, np.maximum(table, least), 0)
        parts.append(np.broadcast_to(table, (len(log), table.shape[-1])))
    return np.column_stack(parts).astype(np.float64 if exact else np.float32)


def chosen_probability(logits: jax.Array, action: jax.Array) -> jax.Array:
    return jax.nn.softmax(logits)[action]


def weighted_reward(logits: jax.Array, y: jax.Array) -> jax.Array:
    row = Feedback.unpacked(y)
    return chosen_probability(logits, row.action) * row.reward / row.propensity


def proxy_terms(logits: jax.Array, rows: Feedback, n: int) -> tuple[jax.Array, jax.Array]:
    """A batch's weights, and its terms of V̄ in a log of n rows."""
    policy, logged = jax.nn.softmax(logits.astype(rows.behaviour.dtype)), rows.behaviour > 0
    laws = Laws(logged * policy / jnp.where(logged, rows.behaviour, 1), rows.behaviour)
    weights = laws.values[jnp.arange(len(policy)), rows.action]
    return weights, clipped_proxy_terms(weights, laws, n)
