import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx

from esbounds import BoundedHead, Gaussian, InputError, Method, bounds, pac_bayes
from esbounds.core.objective import Objective

N, KEY, KL = 5000, jax.random.key(0), 8.0
LOSSES = np.float32([0.1, 0.2, 0.0, 0.6, 3.0])
PRIOR = Gaussian(jnp.zeros(4), 0.5)
HEAD = {"kernel": jnp.zeros((2, 3)), "bias": jnp.zeros(3)}
ONE_OUTPUT = {"kernel": jnp.zeros((2, 1)), "bias": jnp.zeros(1)}


def info_of(method, prior=PRIOR, mean=None, **options):
    """Of a step whose losses are `LOSSES`, by default at a KL of 8."""
    algorithm = pac_bayes(
        lambda _, batch: batch, prior, method, n=N, optimiser=optax.sgd(0.1), **options
    )
    state = algorithm.init(jnp.ones(4) if mean is None else mean)
    return jax.jit(algorithm.step)(KEY, state, LOSSES)[1]


@pytest.mark.parametrize(
    ("method", "bound", "most"),
    [("pac-bayes-kl", bounds.pac_bayes_kl, 1.0), ("catoni", bounds.catoni, 2.0)],
)
def test_a_bounded_methods_estimate_is_its_bound_on_the_clipped_loss(method, bound, most):
    info, b = info_of(method, loss_bound=most), most
    risk = np.minimum(LOSSES, b).mean() / b
    expected = b * bound(empirical_risk=risk, kl=KL, n=N, delta=0.05 * 0.75)
    assert info == pytest.approx((LOSSES.mean(), KL, expected), rel=1e-5)


def test_corollary_1_with_a_declared_moment():
    def at(clip):
        return bounds.declared_moment_bound(
            clipped_risk=np.minimum(LOSSES, clip).mean(),
            clipped_second_moment=np.mean(np.minimum(LOSSES, clip) ** 2),
            second_moment=4.0,
            clip=clip,
            clip_choices=32,
            kl=KL,
            n=N,
            delta=0.05 * 0.75,
            form="sharp",
        )

    found = float(info_of("efron-stein", second_moment=4.0).bound)
    assert any(found == pytest.approx(at(4.0**power), rel=1e-5) for power in (3, 4, 5))


def test_corollary_1_with_a_bounded_head_clips_in_the_envelopes_tail():
    prior = Gaussian({"body": None, "head": HEAD}, 0.5)
    mean = {"body": None, "head": HEAD | {"bias": jnp.array([2.0, 0, 0])}}
    expected = bounds.enveloped_loss_bound(
        clipped_risk=LOSSES.mean(),
        clipped_second_moment=LOSSES.var(),
        centre=LOSSES.mean(),
        clip=math.log(3) + 2 + 3 * math.sqrt((3**2 + 1) * 2 * 0.5**2),
        clip_choices=24,
        tails=(0, 0),
        kl=KL,
        n=N,
        delta=0.05 * 0.775,
        form="sharp",
        ys=[64**k / N**2 for k in range(2 + int(math.log(N, 64)))],
        clipped_fourth_moment=np.mean((LOSSES - LOSSES.mean()) ** 4),
    )
    info = info_of("efron-stein", prior, mean, head=BoundedHead(lambda _, x: x, 3))
    assert info.bound == pytest.approx(expected, rel=1e-5)


def test_a_regressions_estimate_is_in_the_targets_units():
    def bound(half):
        apply = BoundedHead(lambda _, x: x, target_range=(10 - half, 10 + half))
        algorithm = pac_bayes(
            lambda params, x: (apply(params, x) - 10) ** 2,
            Gaussian({"body": None, "head": ONE_OUTPUT}, 0.1),
            "efron-stein",
            n=N,
            optimiser=optax.sgd(0.1),
            head=apply,
        )
        return float(jax.jit(algorithm.step)(KEY, algorithm.init(), jnp.eye(2))[1].bound)

    assert bound(30) == pytest.approx(900 * bound(1), rel=1e-4)


def test_a_users_method_gets_the_mean_of_each_statistic():
    method = Method(
        "mine",
        {"above": lambda u: jnp.maximum(2 * u - 1, 0), "root": lambda u: (1 + u) ** 0.5 / 2},
        {"monte-carlo-above": 0.1, "monte-carlo-root": 0.1, "mine": 0.8},
        lambda above, root, kl, n, delta: above + 10 * root + (kl - jnp.log(delta)) / n,
    )

    def expected(u):
        means = np.maximum(2 * u - 1, 0).mean() + 5 * np.sqrt(1 + u).mean()
        return pytest.approx(means + (KL - math.log(0.04)) / N, rel=1e-5)

    assert info_of(method, loss_bound=1).bound == expected(np.minimum(LOSSES, 1))
    on_chances = Objective(method, N, 0.05).bounded(jnp.full(3, 0.25), chances=True)
    assert on_chances.bound(KL) == expected(np.array([1, 0, 0, 0]))


class Layer(NamedTuple):
    w: jax.Array
    steps: jax.Array


GRAPH, STATE = nnx.split(nnx.Linear(2, 1, kernel_init=nnx.initializers.zeros, rngs=nnx.Rngs(0)))
TREES = {
    "array": (jnp.zeros(2), lambda w, x: x @ w),
    "nested": ({"a": [Layer(jnp.zeros(2), jnp.int32(1))]}, lambda p, x: x @ p["a"][0].w),
    "nnx": (STATE, lambda state, x: nnx.merge(GRAPH, state)(x)[:, 0]),
}


@pytest.mark.parametrize("tree", TREES)
def test_any_tree_is_trained_inside_a_users_scan_and_vmap(tree):
    (params, score), x = TREES[tree], np.random.default_rng(0).normal(size=(200, 2)).astype("f4")
    batch = {"x": x, "y": np.sign(x[:, 0])}

    def fit(scale):
        prior = Gaussian(params, scale)
        algorithm = pac_bayes(
            lambda params, batch: jax.nn.sigmoid(-batch["y"] * score(params, batch["x"])),
            prior,
            n=200,
            optimiser=optax.adam(0.05),
        )
        step = lambda state, key: algorithm.step(key, state, batch)  # noqa: E731
        state, infos = jax.lax.scan(step, algorithm.init(), jax.random.split(KEY, 150))
        return infos.bound, step(state, KEY)[1].kl, algorithm.posterior(state).kl(prior)

    history, kl, posteriors_kl = jax.jit(jax.vmap(fit))(jnp.array([2.0, 4.0]))
    assert (history[:, -20:].mean(axis=1) < 0.35).all()
    np.testing.assert_allclose(kl, posteriors_kl, rtol=1e-4)


def test_the_kls_weight_scales_its_gradient_and_not_the_info():
    algorithm = pac_bayes(lambda _, batch: batch, PRIOR, n=N, optimiser=optax.sgd(100.0))
    step, state = jax.jit(algorithm.step), algorithm.init(jnp.ones(4))
    (free, info), (paying, same) = (step(KEY, state, LOSSES / 3, weight) for weight in (0.0, 1.0))
    assert info == same
    assert (algorithm.posterior(free).mean == 1).all()
    assert (algorithm.posterior(paying).mean < 1).all()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"method": "efron-stein"}, "needs second_moment or head"),
        ({"method": "hold-out"}, "method must be 'efron-stein' or"),
        ({"second_moment": 1}, "pac-bayes-kl takes head or loss_bound, and not second_moment"),
        ({"second_moment": 1, "loss_bound": 1}, "not both"),
        ({"method": "efron-stein", "second_moment": -1}, "second_moment must be"),
        ({"head": BoundedHead(lambda _, x: x)}, "parameters are"),
        ({"n": 3}, "n must be a whole number from 8"),
        ({"delta": 1}, "delta must be"),
        ({"optimiser": optax.adam}, "an Optax one"),
        ({"prior": jnp.zeros(4)}, "must be an esbounds.Gaussian"),
        ({"prior": Gaussian({"w": jnp.zeros(4)}, -3.0)}, "negative scale for w"),
        ({"prior": Gaussian({"w": jnp.zeros(4)}, 0)}, "no floating-point weight"),
        ({"prior": Gaussian({"w": jnp.zeros(4)}, {"v": 1})}, "the scale lacks w"),
        ({"prior": Gaussian({"w": jnp.zeros(4)}, jnp.ones(3))}, r"w has shape \(4,\)"),
        ({"loss": lambda w, batch: w.mean()}, r"for each example, and returns shape \(\)"),
    ],
)
def test_bad_arguments_are_named(changes, message):
    usual = {"loss": lambda w, _: w, "prior": PRIOR, "n": N, "optimiser": optax.sgd(0.1)}
    with pytest.raises(InputError, match=message):
        algorithm = pac_bayes(**usual | changes)
        algorithm.step(KEY, algorithm.init(), None)


@pytest.mark.parametrize("outside", [114.0, 1.1, -0.5])
def test_with_no_stated_limit_a_loss_outside_the_unit_range_fails_visibly(outside):
    algorithm = pac_bayes(lambda w, batch: batch + 0 * w[0], PRIOR, n=N, optimiser=optax.sgd(0.1))
    inside, bad = jnp.array([0.0, 0.3, 1.0]), jnp.array([0.0, 0.3, outside])
    with pytest.raises(InputError, match=r"left \[0, 1\].*loss_bound"):
        algorithm.step(KEY, algorithm.init(), bad)

    def trained(*batches):
        step = lambda state, batch: algorithm.step(KEY, state, batch)  # noqa: E731
        return jax.lax.scan(step, algorithm.init(), jnp.stack(batches))

    state, info = trained(inside, bad, inside)
    assert np.isnan(info.bound).tolist() == [False, True, True]
    with pytest.raises(InputError, match=r"left \[0, 1\]"):
        algorithm.posterior(state)
    state, info = trained(inside)
    expected = bounds.pac_bayes_kl(empirical_risk=1.3 / 3, kl=0, n=N, delta=0.05 * 0.75)
    assert info.bound[0] == pytest.approx(expected, rel=1e-5)
    assert np.isfinite(algorithm.posterior(state).mean).all()
