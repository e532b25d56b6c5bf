"""A posterior's policies on a log's rows: with draws for each row, or one for all of them."""

from collections.abc import Iterator

import jax
import numpy as np
from scipy.special import softmax

from esbounds.claims.measured import Measured
from esbounds.core.gaussian import Gaussian
from esbounds.core.model import as_batch
from esbounds.data.examples import Examples
from esbounds.measure import forward
from esbounds.measure.losses import loss_tables
from esbounds.measure.measure import mean_loss
from esbounds.measure.passes import Pass
from esbounds.models.model import Architecture
from esbounds.offpolicy.learning.feedback import Feedback, chosen_probability, proxy_terms

_MOST_DRAWS_AT_ONCE = 32
_MOST_LOGITS = 2**23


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
