"""A `BoundedHead` at every position of a sequence, and for several outputs."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from esbounds import BoundedHead, Gaussian, InputError, certify_posterior, pac_bayes

RNG = np.random.default_rng(0)
TOKENS = RNG.integers(4, size=(300, 12))
APPLY = BoundedHead(lambda table, tokens: table[tokens], radius=2.0)
HEAD = {"kernel": RNG.normal(size=(3, 4)).astype("f4"), "bias": np.zeros(4, "f4")}
PRIOR = Gaussian({"body": RNG.normal(size=(4, 3)).astype("f4"), "head": HEAD}, 0.3)


def cross_entropy(logits, tokens):
    return optax.softmax_cross_entropy_with_integer_labels(logits, tokens[:, 1:]).mean(axis=1)


def untied(params, tokens):
    return cross_entropy(APPLY(params, tokens[:, :-1]), tokens)


def embeds_by_the_head(params, tokens):
    return untied(params | {"body": params["head"]["kernel"].T}, tokens)


def predicts_by_the_embedding(params, tokens):
    return untied(params | {"head": params["head"] | {"kernel": params["body"].T}}, tokens)


def feeds_back(params, tokens):
    return cross_entropy(APPLY(params, APPLY(params, tokens[:, :-1]).argmax(axis=2)), tokens)


def feeds_back_in_a_loop(params, tokens):
    def step(token, _):
        logits = APPLY(params, token)
        return logits.argmax(axis=1).astype(token.dtype), logits

    return cross_entropy(jax.lax.scan(step, tokens[:, 0], length=11)[1].swapaxes(0, 1), tokens)


def test_each_position_is_scaled_by_its_own_norm():
    h = PRIOR.mean["body"][TOKENS]
    expected = 2 * h / np.linalg.norm(h, axis=2, keepdims=True) @ HEAD["kernel"]
    np.testing.assert_allclose(APPLY(PRIOR.mean, TOKENS), expected, atol=1e-4)


def test_other_features_are_flattened_or_refused():
    apply, params = BoundedHead(lambda _, x: x), {"body": None, "head": HEAD}
    np.testing.assert_allclose(apply(params, np.ones((2, 3, 1))), apply(params, np.ones((2, 3))))
    with pytest.raises(InputError, match=r"takes 3 features, and a batch's have shape \(2, 5, 2\)"):
        apply(params, np.ones((2, 5, 2)))


@pytest.mark.parametrize("wrapped", [lambda loss: loss, jax.jit, jax.checkpoint])
def test_a_sequences_whole_cross_entropy_is_bounded(wrapped):
    found = certify_posterior(wrapped(untied), PRIOR, PRIOR, TOKENS, head=APPLY, draws=3000)
    # The next token is uniform, so the risk is a sum over the 16 pairs.
    pairs = np.indices((4, 4)).reshape(2, -1).T
    keys = jax.random.split(jax.random.key(1), 2000)
    risk = float(jax.vmap(lambda key: untied(PRIOR.sample(key), jnp.asarray(pairs)))(keys).mean())
    assert found[0].empirical == pytest.approx(risk, rel=0.05)
    assert all(risk < c.bound < risk + 1.5 for c in found)


@pytest.mark.parametrize(
    "loss", [embeds_by_the_head, predicts_by_the_embedding, feeds_back, feeds_back_in_a_loop]
)
def test_a_head_that_is_tied_or_feeds_back_is_refused(loss):
    with pytest.raises(InputError, match="tied to other weights"):
        certify_posterior(jax.jit(loss), PRIOR, PRIOR, TOKENS, head=APPLY)
    algorithm = pac_bayes(loss, PRIOR, n=300, optimiser=optax.sgd(0.1), head=APPLY)
    with pytest.raises(InputError, match="tied to other weights"):
        jax.eval_shape(algorithm.step, jax.random.key(0), algorithm.init(), TOKENS)


def test_a_loss_that_never_calls_the_head_is_refused():
    def loss(params, tokens):
        return cross_entropy(params["body"][tokens[:, :-1]] @ params["head"]["kernel"], tokens)

    with pytest.raises(InputError, match="never calls"):
        certify_posterior(loss, PRIOR, PRIOR, TOKENS, head=APPLY)


def test_the_envelope_of_several_outputs_is_that_of_the_worst():
    apply = BoundedHead(lambda _, x: x, radius=1.0, target_range=(0, 4))
    mean = {"kernel": np.array([[0.0, 3], [0, 4]]), "bias": np.array([0.5, -1])}
    scale = {"kernel": np.array([[0.1, 0.3], [0.1, 0.1]]), "bias": np.array([0.1, 0.4])}
    weights = Gaussian({"body": None, "head": mean}, {"body": None, "head": scale})
    x, y = RNG.normal(size=(300, 2)), RNG.uniform(0, 4, size=(300, 2))

    def loss(params, batch):
        return jnp.mean((apply(params, batch[0]) - batch[1]) ** 2, axis=1)

    row = certify_posterior(loss, weights, weights, (x, y), head=apply)[0]
    clip = row.inputs["clip"]
    assert (clip["mean_gap"], clip["spread"]) == pytest.approx((2 * (5 + 1 + 1), 2 * 0.5))
    h = x / np.linalg.norm(x, axis=1, keepdims=True)
    errors = 2 + 2 * (h @ mean["kernel"] + mean["bias"]) - y
    noise = 4 * (h**2 @ scale["kernel"] ** 2 + scale["bias"] ** 2)
    assert row.empirical == pytest.approx(np.mean(errors**2 + noise), rel=0.02)


def test_a_random_temperature_after_the_head_is_refused():
    apply = BoundedHead(lambda body, tokens: body["table"][tokens], radius=2.0)
    prior = Gaussian({"body": {"table": PRIOR.mean["body"], "t": np.zeros(())}, "head": HEAD}, 1.0)

    def loss(params, tokens):
        return cross_entropy(apply(params, tokens[:, :-1]) * jnp.exp(params["body"]["t"]), tokens)

    with pytest.raises(InputError, match="envelope does not cover"):
        certify_posterior(loss, prior, prior, TOKENS, head=apply)
