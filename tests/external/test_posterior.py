"""`certify_posterior` as researchers use it, and against risks that are known."""

import dataclasses
import json

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from row_oracle import expected_bound
from scipy import stats

import esbounds
from esbounds import BoundedHead, Gaussian, InputError, VerificationFailed, certify_posterior
from esbounds.certificates.claim import issue
from esbounds.certificates.kinds import claim_of

KL_ROW = "stochastic/custom/pac-bayes-kl"
X = np.random.default_rng(0).normal(size=(1000, 2)).astype("f4")
LABELLED = {"x": X, "y": X[:, 0] > 0}
PRIOR, POSTERIOR = Gaussian(np.zeros(2), 1.0), Gaussian(np.array([4.0, 0.0]), 1.0)


def errs(w, batch):
    return (batch["x"] @ w > 0) != batch["y"]


def trained(loss, prior, examples, n, **limit):
    algorithm = esbounds.pac_bayes(loss, prior, "betting", n=n, optimiser=optax.adam(0.1), **limit)
    keys = jax.random.split(jax.random.key(0), 200)
    state, _ = jax.lax.scan(lambda s, key: algorithm.step(key, s, examples), algorithm.init(), keys)
    return algorithm.posterior(state)


def test_an_autoencoder():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2000, 1)) * rng.normal(size=4) + 0.1 * rng.normal(size=(2000, 4))

    def loss(params, x):
        return jnp.mean((x @ params["in"] @ params["out"] - x) ** 2, axis=1)

    prior = Gaussian({"in": np.full((4, 1), 0.1), "out": np.full((1, 4), 0.1)}, scale=0.3)
    posterior = trained(loss, prior, x, len(x), loss_bound=1.0)
    found = certify_posterior(loss, posterior, prior, x, loss_bound=1.0)
    # Reconstructing nothing loses the inputs' mean square.
    assert all(c.empirical < c.bound < np.minimum(np.mean(x**2, axis=1), 1).mean() for c in found)
    assert [c.method for c in found] == ["efron-stein", "pac-bayes-kl", "betting"]


def test_a_multi_label_classifier():
    x = np.random.default_rng(0).normal(size=(2000, 3))
    examples = {"x": x, "tags": x[:, :2] > 0}

    def soft(w, batch):
        return jnp.mean(abs(jax.nn.sigmoid(batch["x"] @ w) - batch["tags"]), axis=1)

    def hamming(w, batch):
        return jnp.mean((batch["x"] @ w > 0) != batch["tags"], axis=1)

    prior = Gaussian(np.zeros((3, 2)), scale=3.0)
    found = certify_posterior(hamming, trained(soft, prior, examples, len(x)), prior, examples)
    assert found[KL_ROW].empirical < found[KL_ROW].bound < 0.15


def test_a_token_model_on_integers():
    steps = np.random.default_rng(0).choice([1, 2], p=[0.8, 0.2], size=(1000, 40))
    tokens = (steps.cumsum(axis=1) % 5).astype(np.uint8)

    def loss(table, tokens):
        assert tokens.dtype == np.uint8
        logits = table[tokens[:, :-1]]
        return optax.softmax_cross_entropy_with_integer_labels(logits, tokens[:, 1:]).mean(axis=1)

    prior = Gaussian(np.zeros((5, 5)), scale=1.0)
    posterior = trained(loss, prior, tokens, len(tokens), loss_bound=2.0)
    found = certify_posterior(loss, posterior, prior, tokens, loss_bound=2.0, draws=10_000)
    assert stats.entropy([0.8, 0.2]) < found["stochastic/custom-clipped/betting"].bound < np.log(3)


@pytest.mark.parametrize("block_size", [1, 20])
def test_it_covers_a_known_risk_where_the_sample_mean_does_not(block_size):
    """Labels are coin flips, so the risk of any weights is ½. The posterior fits the sample."""
    failures, prior = np.zeros(2), Gaussian(np.zeros(60), 1.0)
    for seed, rng in enumerate(map(np.random.default_rng, range(3))):
        examples = {"x": rng.normal(size=(200, 60)), "y": rng.random(200) < 0.5}
        fitted = Gaussian(8 * (2 * examples["y"] - 1) @ examples["x"] / 200, 1.0)
        found = certify_posterior(errs, fitted, prior, examples, seed=seed, block_size=block_size)
        failures += min(c.bound for c in found) < 0.5, found[0].empirical < 0.45
        assert found[0].kl == pytest.approx(np.sum(fitted.mean**2) / 2, rel=1e-6)
    assert failures.tolist() == [0, 3]


def test_a_squared_error_is_measured_and_bounded_as_its_closed_form_says():
    mean, scale = np.array([0.5, -0.2]), 0.3
    risk = mean @ mean + 2 * scale**2  # of (x·w)², for a standard normal x
    on_sample = np.mean((X @ mean) ** 2 + scale**2 * (X**2).sum(axis=1))
    (c,) = certify_posterior(
        lambda w, x: (x @ w) ** 2, Gaussian(mean, scale), PRIOR, X, second_moment=1.5, draws=10**6
    )
    assert c.empirical == pytest.approx(on_sample, rel=0.01) and risk < c.bound < 2 * risk
    assert c.bound == pytest.approx(float(expected_bound(c)), rel=1e-8)


def test_every_row_matches_the_oracle_verifies_and_is_reported(tmp_path):
    found = certify_posterior(errs, POSTERIOR, PRIOR, LABELLED, methods="all", priors_tried=3)
    chances = stats.norm.cdf(-4 * abs(X[:, 0]) / np.linalg.norm(X, axis=1))
    for c in found:
        assert (c.status, c.n, c.draws, c.kl) == ("conditional", 1000, 50_000, pytest.approx(8))
        assert c.empirical == pytest.approx(chances.mean(), abs=0.005)
        assert c.bound == pytest.approx(float(expected_bound(c)), rel=1e-8), c.id
    (file := tmp_path / "c.json").write_text(found.to_json())
    assert esbounds.verify(file) == found
    page = esbounds.write_report(file, tmp_path / "page.md").read_text()
    assert "fixed without these examples" in page
    document = json.loads(found.to_json())
    document["certificates"][0]["status"] = "certified"
    file.write_text(json.dumps(document))
    with pytest.raises(VerificationFailed, match="should be 'conditional'"):
        esbounds.verify(file)


def test_a_range_is_in_the_users_units():
    plain = certify_posterior(lambda w, b: 1.0 * errs(w, b), POSTERIOR, PRIOR, LABELLED)
    moved = certify_posterior(
        lambda w, b: 10.0 * errs(w, b) - 3, POSTERIOR, PRIOR, LABELLED, loss_range=(-3, 7)
    )
    assert [c.bound for c in moved] == pytest.approx([10 * c.bound - 3 for c in plain])


@pytest.mark.parametrize("target_range", [None, (10, 30)])
def test_a_bounded_head_gets_the_bounds_of_an_imported_run(target_range, tmp_path):
    apply = BoundedHead(lambda body, x: x, radius=2.0, target_range=target_range)
    y = 20 + 5 * np.tanh(X[:, 0]) if target_range else (X[:, 0] > 0).astype(int)
    kernel = np.array([[0.2], [0]] if target_range else [[-1.0, 1], [0, 0]])
    prior, posterior = (
        Gaussian({"body": {}, "head": {"kernel": k, "bias": np.zeros(k.shape[1])}}, 0.2)
        for k in (0 * kernel, kernel)
    )

    def loss(params, batch, times=1):
        outputs, nats = apply(params, batch[0]), optax.softmax_cross_entropy_with_integer_labels
        return times * ((outputs - batch[1]) ** 2 if target_range else nats(outputs, batch[1]))

    found = certify_posterior(loss, posterior, prior, (X, y), head=apply)
    data = esbounds.Dataset(X, y, target_range=target_range)
    run = esbounds.import_posterior(apply, posterior, prior, data, declare="unseen", out=tmp_path)
    theirs, name = esbounds.certify(run, data), "squared" if target_range else "cross-entropy"
    for c in found:
        twin = theirs[c.id.replace("custom", name)]
        assert c.inputs["clip"] == twin.inputs["clip"] and c.kl == pytest.approx(twin.kl)
        assert c.bound == pytest.approx(twin.bound, rel=0.02)
    (file := tmp_path / "c.json").write_text(found.to_json())
    assert esbounds.verify(file) == found
    with pytest.raises(InputError, match="its envelope does not cover this loss"):
        certify_posterior(
            lambda *given: loss(*given, times=5), posterior, prior, (X, y), head=apply
        )


def test_a_weight_that_is_used_twice_is_drawn_once():
    def agrees(w, x):
        return (x @ w > 0) != (2 * x @ w > 0)

    assert certify_posterior(agrees, PRIOR, PRIOR, X)[0].empirical == 0


@pytest.mark.parametrize("block_size", [1, 10])
def test_a_loss_that_compares_logits_counts_the_same_errors_as_argmax(block_size):
    def by_argmax(w, batch):
        return (batch[0] @ w).argmax(axis=1) != batch[1]

    @jax.jit
    def by_counting(w, batch):
        return jax.vmap(lambda z, y: (z < z[y]).sum() < 3)(batch[0] @ w, batch[1])

    weights, examples = Gaussian(np.ones((2, 4)), 1.0), (X, np.arange(1000) % 4)
    first, second = (
        certify_posterior(loss, weights, weights, examples, block_size=block_size)[0].empirical
        for loss in (by_argmax, by_counting)
    )
    assert first == second == pytest.approx(0.75, abs=0.02)


def test_what_is_not_stochastic_keeps_its_type_and_may_not_move():
    def loss(params, batch):
        assert params["fixed"].dtype == jnp.bfloat16 and params["steps"] == 3
        return errs(params["w"] * params["fixed"], batch)

    def tree(w, fixed):
        mean = {"w": w, "fixed": jnp.full(2, fixed, jnp.bfloat16), "steps": 3}
        return Gaussian(mean, {"w": 1.0, "fixed": 0.0, "steps": 0})

    found = certify_posterior(loss, tree(POSTERIOR.mean, 1), tree(PRIOR.mean, 1), LABELLED)
    assert found[0].kl == pytest.approx(8)
    with pytest.raises(InputError, match="fixed has a scale of 0 in the prior"):
        certify_posterior(loss, tree(POSTERIOR.mean, 2), tree(PRIOR.mean, 1), LABELLED)


def test_little_memory_changes_nothing(monkeypatch):
    whole = certify_posterior(errs, POSTERIOR, PRIOR, LABELLED, draws=3000)
    monkeypatch.setenv("ESBOUNDS_DEVICE_MEMORY", "16kB")
    assert certify_posterior(errs, POSTERIOR, PRIOR, LABELLED, draws=3000) == whole


COPIES = jax.tree.map(lambda leaf: np.repeat(leaf[:100], 10, axis=0), LABELLED)


def test_copies_are_refused_or_dropped():
    for examples in (COPIES, COPIES | {"id": np.arange(1000)}, COPIES | {"noise": X[::-1]}):
        with pytest.raises(InputError, match="repeats='drop'"):
            certify_posterior(errs, POSTERIOR, PRIOR, examples)
    assert certify_posterior(errs, POSTERIOR, PRIOR, COPIES, repeats="drop")[0].n == 100


def retrieval_errs(w, batch):
    """Whether another example is as near as its own. In a small batch of real ones, none is."""
    return (abs(batch["x"][:, None] - batch["x"]).sum(axis=2) < 1e-6).sum(axis=1) > 1


def test_verify_refuses_a_grid_that_was_cut_or_draws_that_were_left_out(tmp_path):
    found = certify_posterior(errs, POSTERIOR, PRIOR, LABELLED, methods="betting")
    claim = claim_of(found[0])
    summary = claim.measured.summary.model_copy(update={"monte_carlo": "quadrature"})
    integrated = claim.measured._replace(draws=None, summary=summary)
    for changes, message in (
        ({"lambdas": [1.0]}, "fixed one"),
        ({"measured": integrated}, "run's"),
    ):
        forged = issue(dataclasses.replace(claim, **changes), 0.05)
        (tmp_path / "c.json").write_text(esbounds.Certification(certificates=[forged]).to_json())
        with pytest.raises(VerificationFailed, match=message):
            esbounds.verify(tmp_path / "c.json")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"loss": lambda w, b: errs(w, b).mean()}, "one value for each example"),
        ({"loss": lambda w, b: errs(w, b)[:1]}, "returns 1 for"),
        ({"loss": lambda w, b: (z := b["x"] @ w) > z.mean()}, "mixes the examples"),
        ({"loss": lambda w, b: 720 + (b["x"] @ w).mean() + b["y"], "loss_bound": 730}, "mixes"),
        ({"loss": retrieval_errs}, "mixes the examples"),
        ({"methods": [["betting"]]}, "methods must be among"),
        ({"loss": lambda w, b: b["z"]}, "raises KeyError"),
        ({"loss": lambda w, b: (b["x"] @ w) ** 2}, r"outside its range .* loss_bound"),
        ({"loss": lambda w, b: jnp.log(b["x"] @ w), "loss_bound": 1}, "not finite on example"),
        ({"loss": lambda w, b: (b["x"] @ w) ** 2, "second_moment": 1}, "refutes the declared"),
        ({"loss_bound": 1, "second_moment": 1}, "not both"),
        ({"examples": {"x": X, "y": X[:5, 0]}}, r"lengths are \[5, 1000\]"),
        ({"examples": LABELLED | {"name": np.array(["a"] * 1000)}}, "examples.name must be"),
        ({"examples": LABELLED | {"id": np.arange(1000) + 2**40}}, "examples.id holds integers"),
        ({"examples": jax.tree.map(lambda leaf: leaf[:5], LABELLED)}, "at least 8"),
        ({"posterior": POSTERIOR.mean}, "must be an esbounds.Gaussian"),
        ({"posterior": Gaussian(POSTERIOR.mean, 0.0)}, "KL is infinite"),
        ({"methods": "efron-stein"}, "the Efron-Stein bound is theorem-5"),
        ({"methods": "hold-out"}, "give certify_losses"),
        ({"head": BoundedHead(lambda body, x: x, radius=1.0)}, "leave head out"),
        ({"delta": 1}, "delta"),
    ],
)
def test_bad_input_is_refused_with_its_cause(changes, message):
    given = {"loss": errs, "posterior": POSTERIOR, "prior": PRIOR, "examples": LABELLED}
    with pytest.raises(InputError, match=message):
        certify_posterior(**given | changes)


def test_an_id_may_leave_out_its_only_form():
    found = certify_posterior(errs, POSTERIOR, PRIOR, LABELLED)
    assert found["stochastic/custom/theorem-5"].id == "stochastic/custom/theorem-5/sharp"
    with pytest.raises(KeyError, match="Efron-Stein bound is theorem-5"):
        found["stochastic/custom/efron-stein/sharp"]
    with pytest.raises(KeyError, match="is not among"):
        certify_posterior(errs, POSTERIOR, PRIOR, LABELLED, methods="all")[
            "stochastic/custom/theorem-5"
        ]
