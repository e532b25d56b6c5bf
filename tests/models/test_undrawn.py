"""Sampling by the traced program has the law of real weight draws, whatever the program."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from esbounds.core.undrawn import Sampler, Undrawn

DRAWS = 20_000
RNG = np.random.default_rng(0)
X = np.float32([1.0, 0.8, 1.2, 0.9])
MEANS = {"w": np.float32(RNG.normal(0, 0.3, (4, 4))), "b": np.float32(RNG.normal(0, 0.3, 4))}
SCALES = jax.tree.map(lambda mean: np.float32(RNG.uniform(0.2, 1, mean.shape)), MEANS)


def scanned(w, b, x):
    return jax.lax.scan(lambda h, _: (jnp.tanh(h @ w + b), None), x, length=2)[0]


def convolved(w, b, x):
    return jnp.convolve(x, w[0], mode="same") + b


# Each with the normal numbers that one draw of it should take.
PROGRAMS = {
    "dense": (lambda w, b, x: x @ w + b, 4),
    "transposed": (lambda w, b, x: jax.nn.relu(w.T @ x) - b, 8),
    "a batch of one": (lambda w, b, x: (x[None] @ w + b[None])[0], 4),
    "jitted": (jax.jit(lambda w, b, x: jnp.einsum("i,ij->j", x, w) + b), 4),
    "times a literal": (lambda w, b, x: jnp.einsum("i,ij,->j", x, w, -0.25) + b / 9, 8),
    "a literal last": (lambda w, b, x: jnp.dot(x @ w + b, 0.1), 4),
    "batched": (lambda w, b, x: jnp.einsum("ij,ij->j", jnp.outer(x, x**3), w) + b, 4),
    "of two normals": (lambda w, b, x: (x + b) @ w, 8),
    "tied": (lambda w, b, x: jnp.tanh(x @ w) @ w.T + b, 20),
    "tied through a jit": (lambda w, b, x: jax.jit(lambda u, v: x @ u - x @ v + b)(w, w), 20),
    "an output used twice": (lambda w, b, x: (h := x @ w) + h[::-1] + b, 8),
    "a bias used twice": (lambda w, b, x: x @ w + b + b, 8),
    "a broadcast bias": (lambda w, b, x: x @ w + b[:1], 8),
    "at two positions": (lambda w, b, x: (jnp.stack([x, x**2]) @ w + b).sum(axis=0), 20),
    "an outer product": (lambda w, b, x: jnp.einsum("i,j->ij", x, b).sum(axis=1) + w[0], 20),
    "scanned": (scanned, 20),
    "convolved": (convolved, 20),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_outputs_have_the_joint_law_of_real_draws(name):
    (program, normals), sampler = PROGRAMS[name], Sampler()

    def sampled(key):
        keys = jax.random.split(key)
        w, b = (Undrawn(MEANS[n], SCALES[n], own) for n, own in zip("wb", keys, strict=True))
        return sampler.drawn(sampler.call(program, w, b, X))

    ours = np.asarray(jax.jit(jax.vmap(sampled))(jax.random.split(jax.random.key(0), DRAWS)))
    rng = np.random.default_rng(1)
    drawn = (np.float32(rng.normal(MEANS[n], SCALES[n], (DRAWS, *MEANS[n].shape))) for n in "wb")
    real = np.asarray(jax.jit(jax.vmap(program, (0, 0, None)))(*drawn, X))
    for direction in [*np.eye(4), [1, 1, 1, 1], [1, -1, 0, 0], [1, 0, 0, -1]]:
        assert stats.ks_2samp(ours @ direction, real @ direction).pvalue > 1e-4
    assert sampler.normals == normals


@pytest.mark.parametrize("huge", [1.7e18, 1e35])
def test_a_huge_input_with_no_noise_hides_no_others(huge):
    w = Undrawn(np.zeros((2, 2), "f4"), np.float32([[1.5, 3], [0, 0]]), jax.random.key(0))
    found = Sampler().call(jnp.matmul, np.float32([0.05, huge]), w)
    np.testing.assert_allclose(found.deviation, [0.075, 0.15], rtol=1e-6)
