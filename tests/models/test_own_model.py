"""Users' own networks train and certify, and their certificates are about the right predictor."""

import functools
import json
import shutil

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx
from own_models import Normalised, ResNet, Transformer, linear, linear_weights
from scipy.special import logsumexp
from support import FIXTURES, ROOT, blobs, same_trees

import esbounds
from esbounds import InputError, OwnModel
from esbounds.core.gaussian import Gaussian, exact_kl
from esbounds.models.own.binding import bind
from esbounds.models.tasks import Classification

QUICK = {
    "prior.epochs": 8,
    "prior.batch_size": 50,
    "prior.learning_rate": 0.03,
    "prior.scale": 0.03,
    "train.epochs": 2,
    "train.batch_size": 50,
    "train.learning_rate": 0.02,
    "certify.draws": 4000,
    "certify.methods": ["efron-stein", "pac-bayes-kl", "margin-gaussian"],
}
ERROR = "stochastic/zero-one/pac-bayes-kl"
LINEAR = OwnModel(linear, linear_weights)


def quick(changes=None):
    return esbounds.Config().with_values(QUICK | (changes or {}))


def stripes(n, seed):
    rng = np.random.default_rng(seed)
    y, bars = rng.integers(2, size=n), np.tile([1.0, -1.0], (4, 2))
    return np.where(y[:, None, None], bars, bars.T) + 1.2 * rng.normal(size=(n, 4, 4)), y


def sentences(n, seed):
    tokens = np.random.default_rng(seed).integers(4, size=(n, 5))
    return tokens, ((tokens == 0).sum(axis=1) > 1).astype(int)


def drawn(tree, rng):
    return jax.tree.map(lambda m, s: np.float32(m + s * rng.normal(size=m.shape)), *tree)


def nested(flat):
    return nnx.traversals.unflatten_mapping(flat, sep=".")


def test_a_residual_network_keeps_its_priors_statistics_and_gets_corollary_1(tmp_path):
    data = esbounds.Dataset(*stripes(800, 0))
    model = OwnModel(functools.partial(ResNet, classes=3), stochastic="conv", bounded_head=True)
    run = esbounds.train(data, quick({"head.epochs": 1}), out=tmp_path / "run", model=model)
    prior, posterior = run.prior.part("body"), run.posterior.part("body")
    moved = {n for n in prior.mean if not np.array_equal(prior.mean[n], posterior.mean[n])}
    assert moved == {"conv.kernel", "conv.bias"}

    x = (data.x[run.split.prior] - run.scaling.shift) / run.scaling.divisor
    net = ResNet(nnx.Rngs(0), classes=3)
    net.eval()
    graph, state, rest = nnx.split(net, nnx.Not(nnx.RngState), ...)

    def network(body):
        nnx.replace_by_pure_dict(state, nested(body))
        return nnx.merge(graph, state, rest)

    at_prior = network(prior.mean)
    seen = at_prior.conv(at_prior.stem(x[..., None])).var(axis=(0, 1, 2))
    assert prior.mean["norm.var"] == pytest.approx(np.asarray(seen), rel=0.3)

    found, rng, (x, y) = esbounds.certify(run, data), np.random.default_rng(0), stripes(1000, 1)
    x, nats, errors = (x - run.scaling.shift) / run.scaling.divisor, [], []
    for weights in (drawn(run.posterior, rng) for _ in range(10)):
        h = np.asarray(network(weights["body"])(x))
        h = run.config.model.radius * h / np.linalg.norm(h, axis=1, keepdims=True)
        z = h @ weights["head"]["kernel"] + weights["head"]["bias"]
        nats.append(logsumexp(z, axis=1) - z[np.arange(len(y)), y])
        errors.append(z.argmax(axis=1) != y)
    assert {c.status for c in found} == {"certified"}
    corollary = found["stochastic/cross-entropy/efron-stein/tight"]
    assert corollary.empirical == pytest.approx(np.mean(nats), abs=0.1)
    assert np.mean(nats) < corollary.bound < np.log(2) + 0.3
    assert np.mean(errors) < found[ERROR].bound < 0.3
    assert len(esbounds.verify(run.path / "certifications" / "0001.json")) == len(found)

    (exported,) = esbounds.export(run, tmp_path / "out", data)
    rows = run.split.certification
    logits = esbounds.load_network(tmp_path / "out", model=model)(data.x[rows])
    assert np.mean(logits.argmax(axis=1) != data.y[rows]) == exported.empirical


def test_a_transformer_gets_its_tokens_as_they_are_and_says_what_it_lacks(tmp_path):
    data = esbounds.Dataset(*sentences(800, 0))
    run = esbounds.train(data, quick(), out=tmp_path / "run", model=Transformer())
    found, rng, (x, y) = esbounds.certify(run, data), np.random.default_rng(0), sentences(500, 1)
    apply = jax.jit(functools.partial(Transformer().apply, train=False))
    draws = (nested(drawn(run.posterior, rng)["body"]) for _ in range(50))
    truth = np.mean([apply(weights, x).argmax(axis=1) != y for weights in draws])
    assert found[ERROR].empirical == pytest.approx(truth, abs=0.04)
    assert truth < found[ERROR].bound < 0.2 and found[ERROR].status == "certified"
    assert {c.predictor for c in found if c.loss == "cross-entropy"} == {"smoothed"}
    assert "bounded_head=True" in found.omitted["efron-stein"]


def sampled(apply, params, x, scale):
    model = bind(OwnModel(apply, params), x.shape[1:], Classification(2), radius=1, seed=0).model
    mean = model.init(None)
    weights, keys = (
        Gaussian(mean, model.scales(mean, scale)),
        jax.random.split(jax.random.key(0), len(x)),
    )
    return model, mean, jax.vmap(model.sample, in_axes=(None, 0, 0, 0))(weights, x, keys, keys)


def test_a_recurrent_weight_is_drawn_once_for_all_its_uses():
    def twice(w, x):
        return jax.lax.fori_loop(0, 2, lambda _, h: w * h, x)

    *_, outputs = sampled(twice, np.zeros(2), np.ones((4000, 2), np.float32), scale=1.0)
    assert outputs.min() >= 0 and outputs.mean() == pytest.approx(1, abs=0.06)  # w², never w·w′


def test_weights_that_a_key_barely_moves_are_not_taken_for_fresh():
    def nudged(key):
        return np.arange(32.0).reshape(16, 2) + jax.random.normal(key, (16, 2))

    given = OwnModel(lambda w, x: x @ w, nudged)
    assert bind(given, (16,), Classification(2), radius=1, seed=0).undrawn == "params"


def test_a_model_that_casts_its_input_is_seen_to_take_tokens():
    given = OwnModel(lambda w, x: w[x.astype(int)].sum(axis=1), np.ones((9, 2)))
    assert bind(given, (4,), Classification(2), radius=1, seed=0).record.integer_inputs


def test_a_filter_of_flaxs_is_not_taken_for_a_test_of_names():
    with pytest.raises(InputError, match="patterns of dotted names"):
        OwnModel(ResNet, stochastic=nnx.LoRAParam)


def test_nothing_passes_between_the_examples_of_a_batch():
    def leaky(w, x):
        return w * (x + x.sum(axis=0))

    x = np.arange(8, dtype=np.float32).reshape(4, 2)
    model, mean, outputs = sampled(leaky, np.ones(2), x, scale=1e-9)
    assert np.allclose(outputs, 2 * x) and np.allclose(model.apply(mean, x), 2 * x)


def test_the_prior_and_its_statistics_read_no_example_that_certifies(tmp_path, data):
    def trained(data, name):
        config = quick({"train.epochs": 0, "data.scaling": "none", "data.split_seed": 0})
        return esbounds.train(data, config, out=tmp_path / name, model=Normalised())

    run, x = trained(data, "a"), data.x.copy()
    x[run.split.certification] += 100
    assert same_trees(trained(esbounds.Dataset(x, data.y), "b").prior, run.prior)
    running = run.prior.mean["body"]["batch_stats.BatchNorm_0.var"]
    assert running == pytest.approx(data.x[run.split.prior].var(axis=0), rel=0.3)


def test_a_fixed_array_that_has_moved_has_no_kl():
    scales = {"w": np.ones(2), "mean": np.float32(0)}
    prior = Gaussian({"w": np.zeros(2), "mean": np.zeros(3)}, scales)
    assert exact_kl(prior._replace(mean=prior.mean | {"w": np.ones(2)}), prior) == pytest.approx(1)
    with pytest.raises(InputError, match="mean is not stochastic"):
        exact_kl(prior._replace(mean=prior.mean | {"mean": np.ones(3)}), prior)


def squared_hinge(logits, label):
    return jnp.sum(jnp.maximum(0, 1 + (logits - logits[label])) ** 2) - 1


def test_an_own_loss_and_optimiser_train_resume_and_certify(tmp_path, data):
    def stop(progress):
        if progress.stage == "posterior":
            raise KeyboardInterrupt

    own = {"model": LINEAR, "loss": squared_hinge, "loss_bound": 4.0, "out": tmp_path / "run"}
    optimiser = {"posterior": optax.sgd(0.0)}
    config = quick({"train.checkpoint_seconds": 0, "certify.methods": "pac-bayes-kl,efron-stein"})
    with pytest.raises(KeyboardInterrupt):
        esbounds.train(data, config, optimiser=optimiser, on_progress=stop, **own)
    with pytest.raises(InputError, match="same loss, loss_bound and optimiser"):
        esbounds.train(data, resume=True, **own)
    run = esbounds.train(data, resume=True, optimiser=optimiser, **own)
    assert same_trees(run.posterior, run.prior)

    rng, fresh = np.random.default_rng(0), blobs(2000, seed=1)
    x = (fresh.x - run.scaling.shift) / run.scaling.divisor
    z = np.stack([linear(drawn(run.posterior, rng)["body"], x) for _ in range(20)])
    leads = z - z[:, np.arange(len(x)), fresh.y, None]
    truth = np.minimum(4, np.sum(np.maximum(0, 1 + leads) ** 2, axis=2) - 1).mean()
    assert run.history["posterior"][-1]["fit"] == pytest.approx(truth, abs=0.15)
    found = esbounds.certify(run, data, loss=squared_hinge, loss_bound=4.0)
    rows = [c for c in found if c.loss == "custom:squared_hinge-clipped"]
    assert len(rows) == 4 and all(truth < c.bound < 1.5 and c.status == "conditional" for c in rows)
    q, c = rows[3].empirical + rows[3].monte_carlo_slack, rows[3].delta_spent["pac-bayes-kl"]
    kl_bound = esbounds.bounds.pac_bayes_kl(empirical_risk=q / 4, kl=0, n=200, delta=c)
    assert rows[3].bound == pytest.approx(4 * kl_bound)

    path = run.path / "certifications" / "0001.json"
    assert len(esbounds.verify(path)) == len(found)
    path.write_text(path.read_text().replace('"loss_bound": 4.0', '"loss_bound": 40.0'))
    with pytest.raises(esbounds.VerificationFailed):
        esbounds.verify(path)


def test_an_own_regression_predicts_in_the_users_units(tmp_path):
    x = np.random.default_rng(0).uniform(-1, 1, (200, 1))
    data = esbounds.Dataset(x, 50 + 10 * x[:, 0], target_range=(0, 1e9))
    model = OwnModel(lambda w, x: w[0] + w[1] * x, np.array([50.0, 11.0]))
    config = quick({"train.epochs": 0})
    run = esbounds.train(data, config, out=tmp_path / "run", model=model, declare="unseen")
    assert "--second-moment" in esbounds.certify(run, data).omitted["efron-stein"]
    assert esbounds.certify(run, data, second_moment=1)[0].empirical == pytest.approx(
        1 / 3, rel=0.2
    )


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(FIXTURES / "own-model-format-1", tmp_path / "run")


def test_a_stored_run_certifies_as_it_did_once_it_is_given_its_code(stored, data):
    then = esbounds.verify(stored / "certifications" / "0001.json")
    run = esbounds.load_run(stored, model=OwnModel(linear, linear_weights, stochastic="b"))
    now = esbounds.certify(run, data, quadrature=False)
    assert [now[c.id].bound for c in then] == pytest.approx([c.bound for c in then], abs=2e-3)
    assert now[0].kl == pytest.approx(then[0].kl) and now[0].kl > 0


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (None, "imports none unless you ask"),
        (OwnModel(lambda p, x: linear(p, x) / 1.05, linear_weights), "computes other outputs"),
        (OwnModel(linear, {"layer/w": np.ones((5, 3)), "b": np.ones(1)}), r"b is \(1,\), not \(3,"),
    ],
)
def test_a_stored_run_refuses_other_code(stored, data, model, message):
    with pytest.raises(InputError, match=message):
        esbounds.certify(esbounds.load_run(stored, model=model), data)


def test_the_commands_import_only_what_the_flag_names(cli, tmp_path, data, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "tests")
    np.savez(tmp_path / "data.npz", x=data.x, y=data.y)
    mark, code, run = tmp_path / "imported", tmp_path / "mine.py", tmp_path / "run"
    code.write_text(
        f"import esbounds, own_models\nopen({str(mark)!r}, 'w').close()\n"
        "net = esbounds.OwnModel(own_models.linear, own_models.linear_weights)\n"
    )
    flags = ["--data", tmp_path / "data.npz", "--out", run, "--prior-epochs", 1, "--epochs", 0]
    assert "defines no 'other'" in cli("train", *flags, "--model", f"{code}:other").err
    assert cli("train", *flags, "--model", f"{code}:net").status == 0
    mark.unlink()
    refused = cli("certify", run)
    assert refused.status == 2 and f"--model {code}:net" in refused.err and not mark.exists()
    flags = ["--model", f"{code}:net", "--draws", 200, "--methods", "single-draw", "--json"]
    assert json.loads(cli("certify", run, *flags).out)["certificates"][0]["status"] == "certified"


TRAINED = nnx.Linear(5, 3, rngs=nnx.Rngs(0))
WEIGHTS = linear_weights(jax.random.key(0))


def behind(first):
    return lambda rngs: nnx.Sequential(first(rngs), nnx.Linear(5, 3, rngs=rngs))


class Stubborn(nnx.Module):
    """It stays in training mode, since no keyword reaches it inside a Sequential."""

    def __init__(self, layer, **mode):
        self.layer, self.mode = layer, tuple(mode.items())

    def __call__(self, x):
        return self.layer(x, **dict(self.mode))


def warmed(rngs):
    (norm := nnx.BatchNorm(5, rngs=rngs))(rngs.normal((4, 5)))
    return norm


def quantised(params, x):
    return linear(params, x) + x @ params["codes"]


@pytest.mark.parametrize(
    ("given", "settings", "message"),
    [
        ({"model": TRAINED}, {}, "did not draw"),
        ({"model": lambda rngs: TRAINED}, {}, "did not draw the model's weights, such as kernel"),
        ({"model": OwnModel(linear, WEIGHTS)}, {}, "did not draw"),
        ({"model": lambda rngs: nnx.Linear(5, 4, rngs=rngs)}, {}, "4 outputs.*3 classes"),
        ({"model": lambda rngs: nnx.Linear(6, 3, rngs=rngs)}, {}, r"batch of shape \(1, 5\)"),
        ({"model": OwnModel(lambda p, x: (x, p), linear_weights)}, {}, "one real array"),
        ({"model": OwnModel(linear, linear_weights, stochastic="w")}, {}, "has b, layer/w"),
        ({"model": behind(lambda _: lambda x: x + TRAINED(x)[:, :1])}, {}, "its code holds"),
        (
            {"model": behind(lambda _: lambda x: x @ np.int8(np.vander(range(5)) % 7))},
            {},
            "holds",
        ),
        ({"model": behind(lambda _: lambda x: x @ (2 * np.tri(5, dtype="f4") - 1))}, {}, "holds"),
        ({"model": behind(warmed)}, {}, "such as layers.0.mean"),
        (
            {
                "model": OwnModel(
                    quantised, lambda k: linear_weights(k) | {"codes": np.eye(5, 3, dtype="i1")}
                )
            },
            {},
            "such as codes",
        ),
        (
            {"model": behind(lambda r: Stubborn(nnx.Dropout(1e-4, rngs=r), deterministic=False))},
            {},
            "random numbers of its own",
        ),
        (
            {
                "model": behind(
                    lambda r: Stubborn(nnx.BatchNorm(5, rngs=r), use_running_average=False)
                )
            },
            {},
            "updates layers.0.layer.mean",
        ),
        ({"model": LINEAR, "optimiser": optax.contrib.reduce_on_plateau()}, {}, "take a step"),
        ({"model": "cnn"}, {}, "model.name"),
        ({}, {"model.name": "own"}, "model="),
        ({"model": LINEAR}, {"model.name": "cnn"}, "not both"),
        ({"model": LINEAR}, {"model.hidden": [3]}, "built-in models"),
        ({"model": LINEAR}, {"train.objective": "efron-stein"}, "needs an envelope"),
        ({"model": LINEAR}, {"head.objective": "margin-cube"}, "bounded_head=True"),
        ({"model": LINEAR, "loss": squared_hinge}, {"train.objective": "catoni"}, "loss_bound"),
        ({"model": LINEAR, "loss": lambda z, y: z}, {}, "one real number"),
        ({"model": LINEAR, "optimiser": 0.1}, {}, "Optax"),
    ],
)
def test_what_cannot_be_certified_is_refused_before_writing(
    tmp_path, data, given, settings, message
):
    with pytest.raises(InputError, match=message):
        esbounds.train(data, quick(settings), out=tmp_path / "run", **given)
    assert not (tmp_path / "run").exists()


def test_a_bfloat16_model_may_round_otherwise_but_not_be_another(tmp_path, caplog):
    def narrow(params, x, gain=1.0):
        w, b = (params[name].astype(jnp.bfloat16) for name in ("layer/w", "b"))
        return gain * (x.astype(jnp.bfloat16) @ w + b).astype(jnp.float32)

    def reloaded(apply, gain, name):
        return esbounds.load_run(
            tmp_path / name, model=OwnModel(functools.partial(apply, gain=gain), linear_weights)
        )

    def wide(params, x, gain=1.0):
        return gain * linear(params, x)

    for apply in (narrow, wide):
        model = OwnModel(apply, linear_weights)
        esbounds.train(blobs(), quick(), out=tmp_path / apply.__name__, model=model)
    esbounds.certify(reloaded(narrow, 1.01, "narrow"), blobs())
    assert "computes in bfloat16" in caplog.text
    for apply, gain in [(narrow, 1.2), (wide, 1.01)]:
        with pytest.raises(InputError, match="not the model"):
            esbounds.certify(reloaded(apply, gain, apply.__name__), blobs())
