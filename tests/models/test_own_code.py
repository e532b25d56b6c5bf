"""What a user's code can hide, or mean otherwise than esbounds takes it."""

import contextlib
import shutil

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from jax.experimental import io_callback
from own_models import linear, linear_weights
from support import FIXTURES, ROOT, small_config

import esbounds
from esbounds import InputError, OwnModel
from esbounds.models.own.adapters import FunctionAdapter
from esbounds.models.own.inspection import callback_of
from esbounds.training.networks.prepare import prepare
from esbounds.training.networks.user_inputs import UserInputs

CONFIG = small_config({"model.hidden": []})


def prepared(data, model, declare=None):
    return prepare(data, CONFIG, None, UserInputs(OwnModel.of(model), declare=declare))


def on_host(x):
    like = jax.ShapeDtypeStruct(x.shape, x.dtype)
    return jax.pure_callback(np.asarray, like, x, vmap_method="expand_dims")


def exported(x):
    scaled = jax.jit(lambda v: v * np.arange(5, dtype="f4"))
    return jax.export.export(scaled)(jax.ShapeDtypeStruct(x.shape, x.dtype)).call(x)


def behind(backbone):
    return OwnModel(lambda params, x: linear(params, backbone(x)), linear_weights)


class HidesInTraining(nnx.Module):
    def __init__(self, rngs):
        self.out = nnx.Linear(5, 3, rngs=rngs)

    def __call__(self, x, train):
        return self.out(on_host(x) if train else x)


@pytest.mark.parametrize(
    ("model", "step"),
    [
        (behind(on_host), "pure_callback"),
        (
            behind(lambda x: io_callback(np.asarray, jax.ShapeDtypeStruct(x.shape, x.dtype), x)),
            "io_callback",
        ),
        (
            behind(jax.jit(lambda x: jax.lax.cond(x.sum() > 9, on_host, jnp.abs, x))),
            "pure_callback",
        ),
        (behind(jax.checkpoint(lambda x: jax.lax.map(on_host, x))), "pure_callback"),
        (HidesInTraining, "pure_callback"),
    ],
)
def test_a_callback_needs_a_declaration(data, model, step):
    with pytest.raises(InputError, match=f"behind its {step}.*--declare unseen"):
        prepared(data, model)


def test_an_exported_program_counts_as_a_callback():
    adapter = FunctionAdapter(lambda params, x: params * exported(x), jnp.ones(5))
    assert callback_of(adapter, jnp.zeros((1, 5))) == "call_exported"


def test_a_declared_callback_is_conditional(data, tmp_path):
    run = esbounds.train(
        data, CONFIG, model=behind(on_host), declare="unseen", out=tmp_path / "run"
    )
    assert esbounds.certify(run, data, methods="pac-bayes-kl")[0].status == "conditional"


def test_a_print_is_no_hiding_place(data):
    def printing(x):
        jax.debug.callback(lambda _: None, x)
        return x

    assert prepared(data, behind(printing)).manifest_fields["declared"] is None


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(FIXTURES / "own-model-format-1", tmp_path / "run")


def test_a_stored_run_is_not_certified_through_an_undeclared_callback(stored, data, tmp_path):
    esbounds.certify(
        esbounds.load_run(stored, model=behind(jnp.asarray)), data, methods="single-draw"
    )
    run = esbounds.load_run(stored, model=behind(on_host))
    with pytest.raises(InputError, match="pure_callback may hide weights"):
        esbounds.certify(run, data)
    with pytest.raises(InputError, match="pure_callback may hide weights"):
        esbounds.export(run, tmp_path / "net", predictor="single-draw")


def test_a_mutable_array_in_the_code_needs_a_declaration(data):
    hidden = jax.new_ref(jnp.ones((5, 5)))
    with pytest.raises(InputError, match=r"array of shape \(5, 5\).*--declare unseen"):
        prepared(data, behind(lambda x: x @ hidden[...]))


def test_what_cannot_be_checked_stands_beside_the_bound(stored, data, cli, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "tests")
    (tmp_path / "net.py").write_text(
        "import esbounds\nfrom own_models import *\nnet = esbounds.OwnModel(linear, linear_weights)"
    )
    np.savez(tmp_path / "data.npz", x=data.x, y=data.y)
    flags = "--data", tmp_path / "data.npz", "--model", f"{tmp_path / 'net.py'}:net"
    status, out, err = cli("certify", stored, *flags)
    assert (status, err) == (0, "") and "given what is assumed below" in out
    texts = [out] + [
        esbounds.write_report(stored, tmp_path / f"a.{kind}").read_text("utf-8")
        for kind in ("html", "md", "tex")
    ]
    said = "came from the certification examples. That is assumed: esbounds cannot check it."
    assert all(said in " ".join(text.split()) for text in texts)


@pytest.mark.parametrize(
    ("last", "refused"),
    [
        (jax.nn.softmax, True),
        (jax.nn.sigmoid, True),
        (lambda z: jax.nn.softmax(z.astype(jnp.bfloat16)), True),
        (lambda z: jax.nn.softmax(z) + 1e-7, True),
        (lambda z: 100 * jax.nn.softmax(z), True),
        (jax.nn.log_softmax, False),
        (jax.nn.relu, False),
        (lambda z: jnp.tanh(z / 100), False),
        (lambda z: z, False),
    ],
)
def test_probabilities_are_refused_with_the_cure(data, last, refused):
    with pytest.raises(InputError, match="Return logits") if refused else contextlib.nullcontext():
        prepared(data, OwnModel(lambda params, x: last(linear(params, x)), linear_weights))
