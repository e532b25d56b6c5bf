import jax
import jax.numpy as jnp
import mpmath as mp
import numpy as np
import pytest
from support import random_gaussian

from esbounds.core import losses
from esbounds.core.gaussian import Shift, exact_kl
from esbounds.models.built_in import BuiltIn
from esbounds.noise import Purpose, key_for
from esbounds.tasks import Classification

MODEL = BuiltIn(channels=(), widths=(4, 3), task=Classification(2), radius=1.0)


def textbook_kl(q, p):
    columns = [np.concatenate([a.ravel() for a in jax.tree.leaves(t)]).tolist() for t in (*q, *p)]
    with mp.workdps(60):
        return sum(
            mp.log(s0 / s) + (s**2 + (m - m0) ** 2) / (2 * s0**2) - 0.5
            for m, s, m0, s0 in (map(mp.mpf, row) for row in zip(*columns, strict=True))
        )


@pytest.mark.parametrize("step", [1e-6, 1e-3, 1.0])
def test_kl_is_summed_over_all_weights_and_rounded_up(step):
    prior = random_gaussian(MODEL, 0, 0.1)
    shift = Shift(*jax.tree.map(lambda a: step * a, random_gaussian(MODEL, 1, 1.0)))
    posterior = shift.applied_to(prior)
    truth = textbook_kl(posterior, prior)
    assert truth <= exact_kl(posterior, prior) <= truth * (1 + 1e-6)
    assert float(shift.kl()) == pytest.approx(truth, rel=1e-3, abs=1e-10)


def test_kl_of_the_prior_is_zero():
    prior = random_gaussian(MODEL, 0, 0.1)
    assert exact_kl(Shift.zero(prior).applied_to(prior), prior) == 0


@pytest.mark.parametrize(
    ("logits", "error"),
    [([2, 1, 0], 0), ([1, 2, 0], 1), ([2, 2, 0], 1), ([np.nan, 0, 0], 1), ([2, np.nan, 0], 1)],
)
def test_a_tie_or_a_nan_is_an_error(logits, error):
    assert losses.zero_one(jnp.array(logits, jnp.float32), 0) == error


def test_no_two_purposes_or_seeds_share_a_key():
    keys = [jax.random.key_data(key_for(p, seed)) for p in Purpose for seed in (0, 1, 2, 2**32 - 1)]
    assert len(np.unique(keys, axis=0)) == len(keys)
