"""A log's rows as examples, and the passes that take a posterior's policies over them."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy.special import softmax

from esbounds.bounds.off_policy import clipped_proxy_terms
from esbounds.bounds.weighted import Laws
from esbounds.certificates.measured import Measured
from esbounds.core.examples import Examples
from esbounds.core.gaussian import Gaussian
from esbounds.core.measure import forward
from esbounds.core.measure.losses import loss_tables
from esbounds.core.measure.measure import mean_loss
from esbounds.core.measure.passes import Pass
from esbounds.core.model import as_batch
from esbounds.data.logs.actions import Names
from esbounds.data.logs.log import Log
from esbounds.models.architecture import Architecture
from esbounds.offpolicy.learning.action_set import logged_for

_LEAST = 1e-12  # for training only: a float32 weight's square must not overflow
_MOST_DRAWS_AT_ONCE = 32
_MOST_LOGITS = 2**23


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


def chosen_moments(
    model: Architecture, weights: Gaussian, examples: Examples, *, draws_each: int, key: jax.Array
) -> np.ndarray:
    """2 × n: the means of π_θ(a|x) and of its square, over each row's own draws of θ."""
    drawn = Pass(forward.own_draws, model, weights, examples, draws_each, key)
    sums = np.zeros((2, len(examples)))
    for values, positions in loss_tables(drawn, (chosen_probability,)):
        chosen = np.minimum(values[0], 1.0)
        sums[:, positions[:, 0]] += chosen.sum(axis=1), (chosen**2).sum(axis=1)
    return sums / draws_each


def mean_proxy(
    model: Architecture,
    weights: Gaussian,
    examples: Examples,
    feedback: Feedback,
    *,
    draws_each: int,
    key: jax.Array,
) -> Measured:
    """The mean of n times a row's term of V̄, from each row's `feedback` in float64."""
    n = len(examples)

    def term(logits: jax.Array, row: Feedback) -> jax.Array:
        return n * proxy_terms(logits[None], as_batch(row), n)[1][0]

    drawn = Pass(forward.own_draws, model, weights, examples, draws_each, key)
    return mean_loss(drawn, term, feedback)


def drawn_policies(
    model: Architecture,
    weights: Gaussian,
    examples: Examples,
    *,
    draws: int,
    key: jax.Array,
    locally: bool = False,
) -> Iterator[np.ndarray]:
    """For each draw of real weights, its n × K probabilities in float64.

    `locally` leaves the other processes of a job out of it.
    """
    fitting = _MOST_LOGITS // (len(examples) * model.task.outputs)
    width = max(1, min(fitting, draws, _MOST_DRAWS_AT_ONCE))
    drawn = Pass(forward.shared_draws, model, weights, examples, width, key, locally=locally)
    for first in range(0, draws, width):
        for logits in drawn.table(first).swapaxes(0, 1)[: draws - first]:
            yield softmax(logits.astype(np.float64), axis=1)
