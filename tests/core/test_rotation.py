"""A rotated Gaussian against dense matrices, with a basis that is far from orthogonal."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import linalg, stats

import esbounds
from esbounds import Gaussian, InputError
from esbounds.bounds.envelope import CrossEntropyEnvelope, SquaredEnvelope
from esbounds.core.gaussian import exact_kl, log_density_ratio
from esbounds.core.head import head_of
from esbounds.core.rotation import Rotated
from esbounds.models.built_in import BuiltIn
from esbounds.models.layers import dense_outputs
from esbounds.models.tasks import Classification
from esbounds.runs.networks import single_draw

D, K, RNG = 4, 3, np.random.default_rng(0)
U = np.float32(np.linalg.qr(RNG.normal(size=(D, D)))[0] + 0.3 * RNG.normal(size=(D, D)))
S, MEAN = np.float32(RNG.uniform(0.05, 1, (D, K))), np.float32(RNG.normal(size=(D, K)))
BIAS, BIAS_SCALE = np.float32([0.1, -0.2, 0.3]), np.float32([0.2, 0.1, 0.3])
LAYER = Gaussian({"bias": BIAS, "kernel": MEAN}, {"bias": BIAS_SCALE, "kernel": Rotated(U, S)})
PRIOR = Gaussian(
    {"bias": np.zeros(K, "f4"), "kernel": np.float32(RNG.normal(size=(D, K)))},
    {"bias": np.ones(K, "f4"), "kernel": np.float32(RNG.uniform(0.5, 2, (D, K)))},
)
COLUMNS = [np.float64(U) * np.float64(s) ** 2 @ np.float64(U).T for s in S.T]


def flat(tree):
    return np.float64(np.r_[tree["bias"], np.asarray(tree["kernel"]).T.ravel()])


COVARIANCE = linalg.block_diag(np.diag(np.float64(BIAS_SCALE) ** 2), *COLUMNS)
Q = stats.multivariate_normal(flat(LAYER.mean), COVARIANCE)
P = stats.multivariate_normal(flat(PRIOR.mean), np.diag(flat(PRIOR.scale) ** 2))


def test_the_kl_is_that_of_the_dense_covariance():
    inverse, shift = np.linalg.inv(P.cov), Q.mean - P.mean
    logs = np.linalg.slogdet(P.cov)[1] - np.linalg.slogdet(Q.cov)[1]
    dense = (np.trace(inverse @ Q.cov) + shift @ inverse @ shift - len(shift) + logs) / 2
    assert dense <= exact_kl(LAYER, PRIOR) <= dense + 1e-8
    assert [LAYER.kl(PRIOR), jax.jit(Gaussian.kl)(LAYER, PRIOR)] == pytest.approx([dense] * 2, 1e-5)


def test_the_density_ratio_is_that_of_the_dense_laws():
    for drawn in (single_draw(LAYER), LAYER.sample(jax.random.key(0))):
        dense = Q.logpdf(flat(drawn)) - P.logpdf(flat(drawn))
        assert dense <= log_density_ratio(LAYER, PRIOR, drawn) <= dense + 1e-8


def test_noise_that_rounding_swallows_is_not_credited_to_the_density_ratio():
    quiet = Gaussian(MEAN, Rotated(U, S * 1e-20))
    prior = Gaussian(np.zeros_like(MEAN), 1.0)
    at_the_mean = -np.log(np.float64(S * 1e-20)).sum() - K * np.linalg.slogdet(np.float64(U))[1]
    found = log_density_ratio(quiet, prior, np.nextafter(np.float64(MEAN), 9))
    assert found >= at_the_mean + np.sum(np.float64(MEAN) ** 2) / 2


def test_both_samplers_have_the_dense_covariance():
    drawn = jax.vmap(LAYER.sample)(jax.random.split(jax.random.key(0), 100_000))
    rows = np.column_stack([drawn["bias"], drawn["kernel"].swapaxes(1, 2).reshape(100_000, -1)])
    np.testing.assert_allclose(np.cov(rows.T), COVARIANCE, atol=0.02)
    normals = RNG.normal(size=(D, K))
    np.testing.assert_allclose(Rotated(U, S).in_float64().times(normals), U @ (S * normals))


def test_the_outputs_have_the_dense_law_and_not_that_of_the_marginals():
    h = np.float32(RNG.normal(size=(50, D)))
    variances = np.stack([np.einsum("ni,ij,nj->n", h, c, h) for c in COLUMNS], 1) + BIAS_SCALE**2
    mean, deviation = dense_outputs(LAYER, jnp.asarray(h))
    np.testing.assert_allclose(mean, h @ MEAN + BIAS, atol=1e-5)
    np.testing.assert_allclose(deviation**2, variances, rtol=1e-4)
    assert not np.allclose(dense_outputs(LAYER.marginals(), h)[1] ** 2, variances, rtol=0.2)


def test_the_envelope_covers_the_widest_direction():
    head = head_of(Gaussian(*({"head": tree} for tree in LAYER.in_float64())), radius=2.0)
    widest = max(
        4 * np.linalg.eigvalsh(COLUMNS[j] + COLUMNS[k])[-1] + sum(BIAS_SCALE[[j, k]] ** 2)
        for j, k in ((0, 1), (0, 2), (1, 2))
    )
    assert widest <= CrossEntropyEnvelope.of(head).spread ** 2 <= 4 * widest
    alone = 4 * np.linalg.eigvalsh(COLUMNS[0])[-1] + BIAS_SCALE[0] ** 2
    assert alone <= SquaredEnvelope.of(head, 1.0).spread ** 2


def test_outputs_are_sampled_only_while_each_direction_outweighs_rounding():
    model = BuiltIn((), (D,), Classification(K), None)
    for factor, is_sampled in (1.0, True), (1e-7, False):
        scale = {
            "bias": BIAS_SCALE,
            "kernel": Rotated(U, S * np.float32([[factor], [1], [1], [1]])),
        }
        weights = Gaussian({"head": LAYER.mean}, {"head": scale})
        assert model.sampling(weights).samples_outputs == is_sampled


def test_a_users_loss_is_certified_under_the_correlated_noise():
    x = np.float32(RNG.normal(size=(400, D)))
    found = esbounds.certify_posterior(lambda w, x: x @ w["kernel"][:, 0] > 0, LAYER, PRIOR, x)[0]
    exact = stats.norm.cdf(x @ MEAN[:, 0] / np.einsum("ni,ij,nj->n", x, COLUMNS[0], x) ** 0.5)
    assert found.empirical == pytest.approx(exact.mean(), abs=0.008)
    assert found.kl == pytest.approx(exact_kl(LAYER, PRIOR))


def test_a_singular_basis_and_a_rotated_prior_are_refused():
    with pytest.raises(InputError, match="singular"):
        exact_kl(Gaussian(MEAN, Rotated(U[:, [0, 1, 2, 2]], S)), Gaussian(MEAN, 1.0))
    with pytest.raises(InputError, match="the prior must have independent weights"):
        esbounds.certify_posterior(lambda w, x: x[:, 0] > 0, LAYER, LAYER, np.eye(40))
