"""Weights from an ordinary Orbax checkpoint, as the prior or as the posterior's start."""

import json
import shutil

import jax
import jax.numpy as jnp
import numpy as np
import optax
import orbax.checkpoint as legacy
import pytest
import safetensors.numpy
from flax import nnx, serialization, traverse_util
from flax.training.train_state import TrainState
from orbax.checkpoint import v1 as ocp
from own_models import Normalised, ResNet, linear, linear_weights
from support import small_config

import esbounds
from esbounds import InputError, OwnModel
from esbounds.models.own.leaves import Leaves
from esbounds.models.saved.checkpoints import weights_from

# The best linear rule for the blobs, in their raw units.
UNITS = np.array([1, 10, 0.1, 5, 1])
GOOD = {"layer/w": np.float32(2.5 * np.eye(5, 3) / UNITS[:, None])}
GOOD["b"] = -3 * GOOD["layer/w"].sum(axis=0)
INITIAL = jax.device_get(linear_weights(jax.random.key(7)))
LINEAR = OwnModel(linear, linear_weights)


def saved(folder, tree):
    ocp.save(folder, tree)
    return folder


def config(**changes):
    settings = {"train.epochs": 0, "certify.draws": 400} | changes
    return esbounds.Config().with_values(settings)


def test_a_checkpoint_as_the_prior_makes_every_row_conditional(tmp_path, data):
    given = {"model": LINEAR, "prior_weights": saved(tmp_path / "ckpt", GOOD), "declare": "unseen"}
    run = esbounds.train(data, config(), out=tmp_path / "run", **given)
    found = esbounds.certify(run, data)
    errors = np.mean(linear(GOOD, data.x).argmax(axis=1) != data.y)
    assert found["prior-mean/zero-one/hold-out"].empirical == errors < 0.1
    assert {"single-draw", "betting", "hold-out"} < {c.method for c in found}
    for c in found:
        assert (c.status, c.n) == ("conditional", len(data))
        assert any(s.startswith("Declared: the weights") for s in c.assumptions)

    path = run.path / "certifications" / "0001.json"
    esbounds.verify(path)
    for row in (0, -1):
        document = json.loads(found.to_json())
        document["certificates"][row]["status"] = "certified"
        path.write_text(json.dumps(document))
        with pytest.raises(esbounds.VerificationFailed, match="conditional"):
            esbounds.verify(path)

    second = esbounds.train(data, config(), out=tmp_path / "b", model=LINEAR, prior_from=run.path)
    assert esbounds.certify(second, data, methods="hold-out")[0].status == "conditional"


def test_a_trained_checkpoint_starts_the_posterior_and_pays_its_distance(tmp_path, data):
    given = {"prior_weights": INITIAL, "start_weights": saved(tmp_path / "ckpt", GOOD)}
    settings = config(**{"prior.scale": 2.0, "train.epochs": 1, "train.learning_rate": 1e-6})
    run = esbounds.train(
        data, settings, out=tmp_path / "run", model=LINEAR, declare="initial", **given
    )
    for name in GOOD:
        assert np.array_equal(run.prior.mean["body"][name], INITIAL[name])
        assert run.posterior.mean["body"][name] == pytest.approx(GOOD[name], abs=1e-3)
    found = esbounds.certify(run, data, methods="pac-bayes-kl,hold-out")
    distance = sum(np.sum((GOOD[name] - INITIAL[name]) ** 2) for name in GOOD)
    assert found[0].kl == pytest.approx(distance / 8, rel=1e-3) and found[0].n == len(data)
    assert found[0].status == "conditional" and "initial ones" in found[0].assumptions[2]
    assert "hold-out" in found.omitted


def test_the_command_takes_a_checkpoint_of_a_built_in_model(cli, trained, tmp_path, data):
    np.savez(tmp_path / "data.npz", x=data.x, y=data.y)
    flags = ["--data", tmp_path / "data.npz", "--out", tmp_path / "run", "--epochs", 0]
    flags += [
        "--set",
        "model.hidden=[16]",
        "--set",
        "model.radius=3",
        "--set",
        "head.objective=none",
    ]
    flags += ["--prior-weights", saved(tmp_path / "ckpt", {"model": trained.prior.mean | GOOD})]
    flags += ["--leave-out", "layer,b"]
    assert "--declare unseen" in cli("train", *flags).err
    assert cli("train", *flags, "--declare", "unseen").status == 0
    table = cli("certify", tmp_path / "run", "--draws", 400, "--methods", "catoni").out
    assert "Declared: the weights that were given" in table and " certified" not in table


def normalised():
    before = jax.device_get(Normalised().init(jax.random.key(0), np.ones((1, 5)), train=False))
    return before, jax.tree.map(lambda leaf: leaf + np.arange(leaf.shape[-1]), before)


def test_statistics_that_saw_the_examples_are_refused_or_left_out(tmp_path, data):
    before, after = normalised()

    def train(model=Normalised(), prior=before, start=after, **settings):  # noqa: B008
        given = {"prior_weights": prior, "start_weights": start, "declare": "initial"}
        return esbounds.train(data, config(**settings), out=tmp_path / "run", model=model, **given)

    for changes, message in [
        ({}, "BatchNorm_0.mean was fitted on the certification examples"),
        (
            {"model": OwnModel(Normalised(), stochastic="Dense_0"), "start": after["params"]},
            "params.BatchNorm_0.bias was fitted",
        ),
        ({"prior": after}, "declared initial, but batch_stats.BatchNorm_0.mean"),
        ({"start": before}, "equal the prior's"),
        ({"prior": None}, "need the prior's own weights"),
        ({"prior.fraction": 0.5}, "prior.fraction 0"),
    ]:
        with pytest.raises(InputError, match=message):
            train(**changes)
    body = train(start=after["params"]).posterior.mean["body"]
    assert np.array_equal(body["batch_stats.BatchNorm_0.var"], np.ones(5))
    assert body["params.Dense_0.bias"] == pytest.approx([0, 1, 2])


def test_a_mask_is_part_of_the_prior_as_any_fixed_array_is(tmp_path, data):
    pruned, whole = (
        GOOD | {"mask": np.eye(5, 3, dtype=bool)},
        INITIAL | {"mask": np.ones((5, 3), bool)},
    )

    def masked(params, x):
        return x @ jnp.where(params["mask"], params["layer/w"], 0) + params["b"]

    def train(template, **given):
        return esbounds.train(
            data, config(), out=tmp_path / "run", model=OwnModel(masked, template), **given
        )

    with pytest.raises(InputError, match="mask was fitted on the certification examples"):
        train(pruned, prior_weights=whole, start_weights=pruned, declare="initial")
    checkpoint = saved(tmp_path / "ckpt", pruned | {"step": np.array(2**30)})
    run = train(whole | {"mask": ~whole["mask"]}, prior_weights=checkpoint, declare="unseen")
    assert np.array_equal(
        run.model.apply(run.prior.mean, data.x).argmax(1), linear(GOOD, data.x).argmax(1)
    )


def assert_read(folder, tree):
    values = Leaves(tree).values
    found = weights_from(folder, jax.tree.map(np.zeros_like, values), "it")
    assert all(np.array_equal(found[name], values[name]) for name in values)


def test_the_usual_ways_of_saving_are_read(tmp_path):
    module = ResNet(nnx.Rngs(3))
    with legacy.StandardCheckpointer() as checkpointer:
        checkpointer.save(tmp_path / "nnx", nnx.state(module))
    assert_read(tmp_path / "nnx", nnx.state(module, nnx.Not(nnx.RngState)))

    params = normalised()[1]["params"]
    state = TrainState.create(apply_fn=None, params=params, tx=optax.adam(0.1))
    with legacy.CheckpointManager(tmp_path / "steps") as manager:
        manager.save(7, args=legacy.args.StandardSave(state))
    assert_read(tmp_path / "steps" / "7", {"params": params})
    with pytest.raises(InputError, match=r"name one, such as .*7"):
        assert_read(tmp_path / "steps", {"params": params})

    halves = jax.tree.map(lambda leaf: jnp.asarray(leaf, "bfloat16"), GOOD)
    assert_read(saved(tmp_path / "halves", {"net": halves, "step": 3}), halves)


@pytest.mark.parametrize(
    ("tree", "message"),
    [
        ({"b": GOOD["b"]}, "it lacks layer/w"),
        (GOOD | {"extra": np.ones(2)}, "the model has no extra"),
        (GOOD | {"b": np.ones(4)}, r"b of shape \(4,\), but the model needs \(3,\)"),
        (GOOD | {"b": np.full(3, np.nan)}, "NaN or an infinity in b"),
        ({"ema": GOOD, "model": GOOD}, "twice, under ema. and model."),
    ],
)
def test_a_mismatch_names_the_leaf(tree, message):
    with pytest.raises(InputError, match=message):
        weights_from(tree, GOOD, "it")


def test_only_what_the_model_lacks_can_be_left_out(caplog):
    variables = normalised()[1]
    wanted = Leaves(variables).values
    more = {"state": {key: part | {"aux": {"w": np.ones(2)}} for key, part in variables.items()}}
    np.testing.assert_equal(
        *jax.device_get([weights_from(more, wanted, "it", leave_out="aux"), wanted])
    )
    with pytest.raises(InputError, match=r"the model has no batch_stats.aux.w \(see --leave-out"):
        weights_from(more, wanted, "it", leave_out="params.aux, typo")
    assert "it has no array 'typo' to leave out" in caplog.text
    with pytest.raises(InputError, match=r"cannot leave out 'Batch.*the model has"):
        weights_from(more, wanted, "it", leave_out=["aux", "BatchNorm_0"])


def test_a_damaged_or_missing_checkpoint_gets_one_message(tmp_path, data):
    shutil.rmtree(saved(tmp_path / "damaged", GOOD) / "state" / "d")
    (tmp_path / "empty").mkdir()
    for name, message in [("damaged", "cannot read"), ("empty", "not an Orbax"), ("no", "folder")]:
        with pytest.raises(InputError, match=message):
            given = {"prior_weights": tmp_path / name, "declare": "unseen"}
            esbounds.train(data, small_config(), out=tmp_path / "run", **given)


def test_each_kind_of_file_is_read(tmp_path):
    variables = normalised()[1]
    flat = jax.device_get(Leaves(variables).values)
    np.savez(tmp_path / "w.npz", **flat)
    np.savez(tmp_path / "slashes.npz", **traverse_util.flatten_dict(variables, sep="/"))
    safetensors.numpy.save_file(flat, tmp_path / "w.safetensors")
    (tmp_path / "w.msgpack").write_bytes(serialization.to_bytes(variables))
    for name in ("w.npz", "slashes.npz", "w.safetensors", "w.msgpack"):
        assert_read(tmp_path / name, variables)


def test_batch_statistics_are_found_beside_the_state(tmp_path, data, caplog):
    before, after = normalised()
    state = TrainState.create(apply_fn=None, params=after["params"], tx=optax.adam(0.1))
    beside = {"state": state, "batch_stats": after["batch_stats"]}
    (file := tmp_path / "w.msgpack").write_bytes(serialization.to_bytes(beside))
    assert_read(file, after)
    assert_read(after["params"] | {"batch_stats": after["batch_stats"]}, after)
    with pytest.raises(InputError, match=r"statistics twice, under batch_stats\. and ema\."):
        assert_read(beside | {"ema": before["batch_stats"]}, after)

    given = {"prior_weights": before, "start_weights": file, "declare": "initial"}
    run = esbounds.train(data, config(), out=tmp_path / "a", model=Normalised(), **given)
    assert np.array_equal(run.posterior.mean["body"]["batch_stats.BatchNorm_0.var"], np.ones(5))
    assert "the prior's value is kept" in caplog.text

    def build(rngs):
        return nnx.Sequential(nnx.BatchNorm(5, rngs=rngs), nnx.Linear(5, 3, rngs=rngs))

    _, params, rest = nnx.split(build(nnx.Rngs(0)), nnx.Param, ...)
    folder = saved(tmp_path / "nnx", {"model": params, "rest": jax.tree.map(lambda v: v + 2, rest)})
    given = {"prior_weights": folder, "declare": "unseen"}
    run = esbounds.train(data, config(), out=tmp_path / "b", model=build, **given)
    assert np.array_equal(run.prior.mean["body"]["layers.0.var"], np.full(5, 3))
