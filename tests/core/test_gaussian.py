import jax
import jax.numpy as jnp
import mpmath as mp
import numpy as np
import pytest
from flax import nnx
from support import random_gaussian

from esbounds import Gaussian, InputError
from esbounds.common.noise import Purpose, key_for
from esbounds.core import losses
from esbounds.core.gaussian import Shift, exact_kl, log_density_ratio
from esbounds.models.built_in import BuiltIn
from esbounds.models.tasks import Classification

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
    assert float(jax.jit(Gaussian.kl)(posterior, prior)) == pytest.approx(truth, rel=1e-3, abs=1e-9)


@pytest.mark.parametrize("scale", [0.25, {"a": 0.25, "b": 0.25}, {"a": 0.25, "b": [0.25]}])
def test_a_shared_scale_counts_once_for_each_weight(scale):
    mean = {"a": np.ones((3, 4), "f4"), "b": [np.ones(5, "f4")]}
    posterior, prior = Gaussian(mean, scale), Gaussian(jax.tree.map(np.zeros_like, mean), 0.5)
    truth = 17 * (np.log(2) + (0.25**2 + 1) / (2 * 0.5**2) - 0.5)
    assert exact_kl(posterior, prior) == pytest.approx(truth, rel=1e-10)
    kl, slopes = jax.jit(jax.value_and_grad(Gaussian.kl))(posterior, prior)
    assert kl == pytest.approx(truth, rel=1e-6)
    np.testing.assert_allclose(slopes.mean["a"], 1 / 0.5**2)
    assert sum(jax.tree.leaves(slopes.scale)) == pytest.approx(17 * (0.25 / 0.5**2 - 1 / 0.25))
    at_the_mean = log_density_ratio(posterior, prior, mean)
    assert at_the_mean == pytest.approx(17 * (np.log(2) + 1 / (2 * 0.5**2)))


def test_noise_that_rounding_swallows_still_counts_in_the_density_ratio():
    mean, noise = np.ones(50), np.random.default_rng(0).standard_normal(50)
    posterior, prior = Gaussian(mean, 1e-20), Gaussian(mean, 1e-22)
    truth = np.sum(np.log(0.01) + (100 * noise) ** 2 / 2 - noise**2 / 2)
    assert log_density_ratio(posterior, prior, mean + 1e-20 * noise) >= truth > 0


def test_fixed_weights_cost_nothing_until_they_move():
    mask = np.float32([1, 0, 1])
    prior = Gaussian({"w": np.zeros(3, "f4"), "count": np.int32(7)}, {"w": mask, "count": 1.0})
    posterior = prior._replace(mean=prior.mean | {"w": 2 * mask})
    assert exact_kl(posterior, prior) == pytest.approx(4) == posterior.kl(prior)
    slope = jax.grad(lambda w: posterior._replace(mean=prior.mean | {"w": w}).kl(prior))(2 * mask)
    np.testing.assert_array_equal(slope, 2 * mask)
    drawn = posterior.sample(jax.random.key(0))
    assert (drawn["count"], drawn["w"][1]) == (7, 0) and drawn["w"][0] != 2
    for name, value in [("w", np.ones(3, "f4")), ("count", np.int32(8))]:
        moved = posterior._replace(mean=posterior.mean | {name: value})
        assert moved.kl(prior) == np.inf
        with pytest.raises(InputError, match=f"{name} is not stochastic"):
            exact_kl(moved, prior)


def test_training_in_place_does_not_move_a_prior():
    module, params = nnx.Linear(1, 1, rngs=nnx.Rngs(0)), {"w": np.zeros(2), "v": jnp.zeros(2)}
    of_module, of_dict = Gaussian(nnx.state(module), 1.0), Gaussian(params, 1.0)
    module.bias[...] += 2
    params["w"] += 1
    params["v"] += 1
    assert Gaussian(nnx.state(module), 1.0).kl(of_module) == 2 == Gaussian(params, 1.0).kl(of_dict)


def test_a_narrow_mean_gets_noise_of_full_precision():
    drawn = Gaussian(jnp.zeros(400_000, jnp.bfloat16), 1.0).sample(jax.random.key(0))
    assert abs(np.mean(np.float64(drawn))) < 0.006 and drawn.max() > 3.5


def test_weights_that_share_a_scale_are_drawn_independently():
    gaussian = Gaussian([jnp.full(4000, 3.0), jnp.zeros(4000)], 0.5)
    first, second = gaussian.sample(jax.random.key(0))
    assert [first.mean(), first.std(), second.std()] == pytest.approx([3, 0.5, 0.5], abs=0.03)
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.06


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
