"""`import-posterior`, on files that other libraries wrote and on files in their namings."""

import json
import pickle
import re
import shlex

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import safetensors.numpy
from flax import linen, nnx, serialization
from orbax.checkpoint import v1 as ocp
from scipy.special import ndtr
from support import FIXTURES

import esbounds
from esbounds import BoundedHead, Dataset, Gaussian, InputError, OwnModel
from esbounds.cli.import_posterior import import_posterior as command
from esbounds.core.gaussian import exact_kl
from esbounds.models.saved.contents import read_contents
from esbounds.models.saved.files import read_weights
from esbounds.models.saved.formats import FORMATS

ROW = "stochastic/zero-one/pac-bayes-kl"
METHODS = "pac-bayes-kl,single-draw"
REAL = FIXTURES / "posteriors"
RNG = np.random.default_rng(0)
X = np.float32(RNG.normal(size=(400, 2)))
DATA = Dataset(X, X @ [1, -1] + RNG.normal(size=400) / 2 > 0)
MEANS = {"fc.weight": np.float32([[2, -1.5]]), "fc.bias": np.float32([0.25])}
SCALES = {"fc.weight": np.float32([[0.5, 0.25]]), "fc.bias": np.float32([0.75])}
PRIOR = (
    {n: np.full_like(a, 0.5) for n, a in MEANS.items()},
    {n: 0 * a + 2 for n, a in MEANS.items()},
)
CODE = 'def apply(p, x):\n    return x @ p["fc"]["weight"].T + p["fc"]["bias"]\n'


def apply(params, x):
    return x @ params["fc"]["weight"].T + params["fc"]["bias"]


def rho(scale):
    return np.log(np.expm1(scale))


def named(mean="mean.{}.{}", scale="scale.{}.{}", stored=np.array, gaussian=(MEANS, SCALES)):
    return {mean.format(*n.split(".")): a for n, a in gaussian[0].items()} | {
        scale.format(*n.split(".")): stored(a) for n, a in gaussian[1].items()
    }


def npz(path, arrays):
    np.savez(path, **{name: array for name, array in arrays.items() if array is not None})
    return path


def kl_from(mean0, scale0):
    m, s = (np.float64(np.hstack([a.ravel() for a in part.values()])) for part in (MEANS, SCALES))
    return np.sum(np.log(scale0 / s) + (s**2 + (m - mean0) ** 2) / (2 * scale0**2) - 0.5)


def imported(folder, arrays, prior=None, model=apply, **options):
    files = npz(folder / "q.npz", arrays), prior and npz(folder / "p.npz", prior)
    options = {"declare": "unseen", "out": folder / "run"} | options
    return esbounds.import_posterior(model, *files, DATA, **options)


def kl_of(run):
    return exact_kl(run.posterior, run.prior)


def certified(run):
    return esbounds.certify(run, DATA, methods="pac-bayes-kl", draws=400)[ROW]


@pytest.mark.parametrize(
    ("library", "suffix", "model", "flags"),
    [
        ("blackjax", "msgpack", "mlp", []),
        ("numpyro", "npz", "logistic", ["--set", "data.positive_classes=[1,3,5,7,9]"]),
        ("bayesian-torch", "safetensors", "cnn", []),
    ],
)
def test_the_kl_and_the_error_are_the_librarys_own(cli, tmp_path, library, suffix, model, flags):
    model = ["--model", f"{REAL / 'models.py'}:{model}"]
    flags = [*flags, "--data", REAL / "examples.npz", "--out", tmp_path, "--declare", "unseen"]
    flags += ["--format", library, "--prior-scales", 0.5]
    assert cli("import-posterior", REAL / f"{library}.{suffix}", *model, *flags).status == 0
    done = cli("certify", tmp_path, *model, "--methods", "pac-bayes-kl", "--json")
    (ours,) = (c for c in json.loads(done.out)["certificates"] if c["id"] == ROW)
    theirs = json.loads((REAL / f"{library}.json").read_text())
    (kl, kl_error), (error, standard_error) = theirs["kl"], theirs["error"]
    assert ours["kl"] == pytest.approx(kl, rel=1e-6, abs=4 * kl_error)
    variance = standard_error**2 + error * (1 - error) / (ours["draws"] or np.inf)
    assert ours["empirical"] == pytest.approx(error, abs=4 * variance**0.5)


def test_a_grid_is_paid_for_and_the_run_is_an_ordinary_one(cli, tmp_path):
    (tmp_path / "net.py").write_text(CODE)
    rows = (f"{a},{i},{'yes' if y else 'no'},{b}\n" for i, ((a, b), y) in enumerate(zip(X, DATA.y)))  # noqa: B905
    (tmp_path / "t.csv").write_text("a,id,label,b\n" + "".join(rows))
    run, model = tmp_path / "run", ["--model", f"{tmp_path / 'net.py'}:apply"]
    flags = [npz(tmp_path / "q.npz", named()), *model, "--data", tmp_path / "t.csv", "--out", run]
    flags += ["--target", "label", "--set", "data.ignore=id", "--set", "certify.draws=400"]
    flags += ["--prior-scales", "0.125,1.5,10,1.5", "--priors-tried", 2]
    assert "--declare unseen" in cli("import-posterior", *flags).err
    flags += ["--declare", "unseen"]
    said = cli("import-posterior", *flags).out
    assert "'a', 'b'.\nFrom 0, the classes are 'no', 'yes'" in said
    assert "--overwrite" in cli("import-posterior", *flags).err

    certify = [*shlex.split(said.partition("with: esbounds")[2]), "--methods", METHODS]
    assert "2 prior scales of 3, for 2.2 more nats" in " ".join(cli(*certify).out.split())
    saved = run / "certifications" / "0001.json"
    found = esbounds.verify(saved)
    assert {c.status for c in found} == {"conditional"}
    assert all(any("one of 2 that" in s for s in c.assumptions) for c in found)
    lead = (X @ MEANS["fc.weight"][0] + 0.25) * (2 * DATA.y - 1)
    risk = ndtr(-lead / np.sqrt(X**2 @ SCALES["fc.weight"][0] ** 2 + 0.75**2)).mean()
    kl, bound = kl_from(0, 1.5), found[ROW].bound
    assert (found[ROW].kl, found[ROW].empirical) == pytest.approx((kl, risk), rel=1e-5)
    divergence = risk * np.log(risk / bound) + (1 - risk) * np.log((1 - risk) / (1 - bound))
    assert divergence == pytest.approx((kl + np.log(2 * 20 * 2 * 3**2 / 0.05)) / 400, rel=1e-4)

    assert cli("report", run, "--out", tmp_path / "report.md").status == 0
    flags = ["--out", tmp_path / "net", "--predictor", "single-draw"]
    assert cli("export", run, *model, *flags).status == 0
    logits = esbounds.load_network(tmp_path / "net", model=apply)(X)
    errors = np.mean(logits.argmax(axis=1) != DATA.y)
    assert errors == pytest.approx(found["single-draw/zero-one/single-draw"].empirical)

    rows = cli("predict", run, tmp_path / "t.csv", *model, "--seed", 0).out.splitlines()[1:]
    errors = np.mean([row.startswith("yes") for row in rows] != DATA.y)
    assert errors == pytest.approx(risk, abs=4 * np.sqrt(risk / 400))

    document = json.loads(saved.read_text())
    for c in document["certificates"]:
        c["inputs"]["prior_scale_grid"] += [20.0, 30.0]
    saved.write_text(json.dumps(document))
    assert "is under" in cli("verify", saved).err


PBB = named("{}.{}.mu", "{}.{}.rho", rho) | named("{}.{}_prior.mu", "{}.{}_prior.rho", rho, PRIOR)
NAMINGS = {
    "gaussian": named(),
    "bayesian-torch": named("{}.mu_{}", "{}.rho_{}", rho),
    "blackjax": named("mu.{}.{}", "rho.{}.{}", np.log) | {"opt_state.0.mu.0.fc.bias": X},
    "numpyro": named("{}.{}_auto_loc", "{}.{}_auto_scale"),
    "posteriors": named("params.{}.{}", "log_sd_diag.{}.{}", np.log),
    "pbb": PBB,
    "pacbb": named("{}._{}_dist.mu", "{}._{}_dist.rho", rho)
    | named("{}._prior_{}_dist.mu", "{}._prior_{}_dist.rho", rho, PRIOR)
    | {"fc.weight": np.zeros((1, 2))},
    "mean=m/*,variance=v/*": named("m/{}.{}", "v/{}.{}", np.square),
    "mean=*_m,precision=*_h + p0": named("{}.{}_m", "{}.{}_h", lambda s: s**-2 - 2) | {"p0": 2.0},
    "mean=*_m,precision=*_p": named("{}.{}_m", "{}.{}_p", lambda s: s**-2),
    "mean=*, log-variance=*_lv": named("{}.{}", "{}.{}_lv", lambda s: 2 * np.log(s)),
}


@pytest.mark.parametrize("format", NAMINGS)
def test_each_naming_gives_the_same_gaussian(tmp_path, format):
    own, prior, _ = read_contents(npz(tmp_path / "q.npz", NAMINGS[format]), format)
    for found, due in zip([*own, *prior], [MEANS, SCALES, *PRIOR], strict=True):
        if found or due is MEANS or due is SCALES or format in ("pbb", "pacbb"):
            assert found.keys() == due.keys()
            assert all(found[name] == pytest.approx(due[name], rel=1e-6) for name in due)


def test_every_format_is_tested_and_is_in_the_help():
    help_text = command.__annotations__["format"].__metadata__[0].help
    assert all(name in NAMINGS and name in help_text for name in FORMATS)


def test_a_layer_may_be_named_like_a_mark(tmp_path):
    file = npz(tmp_path / "q.npz", named("rho_{}.mu_{}", "rho_{}.rho_{}", rho))
    assert {*read_contents(file, "bayesian-torch").gaussian.scales} == {f"rho_{n}" for n in MEANS}


def test_each_kind_of_file_gives_the_same_arrays(tmp_path):
    halves = {name: array.astype(jnp.bfloat16) for name, array in named().items()}
    safetensors.numpy.save_file(halves, tmp_path / "q.SafeTensors")
    trees = [{"fc": {n[3:]: nnx.Param(a) for n, a in part.items()}} for part in (MEANS, SCALES)]
    ocp.save(tmp_path / "orbax", Gaussian(*map(nnx.State, trees))._asdict())
    bare = Gaussian(*(nnx.to_pure_dict(nnx.State(tree)) for tree in trees))
    (tmp_path / "checkpoint_7").write_bytes(serialization.to_bytes(bare))
    for path in tmp_path.iterdir():
        found = read_contents(path, None).gaussian
        assert jax.tree.all(jax.tree.map(np.array_equal, tuple(found), (MEANS, SCALES))), path


def sharded(folder, changes=None):
    arrays, weight_map = named(), {}
    for i, part in enumerate(("mean", "scale"), 1):
        held = {name: array for name, array in arrays.items() if name.startswith(part)}
        safetensors.numpy.save_file(held, folder / (shard := f"m-{i}-of-2.safetensors"))
        weight_map |= dict.fromkeys(held, shard)
    index = folder / "m.safetensors.index.json"
    index.write_text(json.dumps({"metadata": {}, "weight_map": weight_map | (changes or {})}))
    return index


def test_safetensors_are_read_from_a_folder_or_an_index(tmp_path):
    def assert_read(path):
        np.testing.assert_equal(read_weights(path), named())

    index, whole = sharded(tmp_path), tmp_path / "m.safetensors"
    assert_read(tmp_path)
    safetensors.numpy.save_file(named(), whole)
    assert_read(index)
    with pytest.raises(InputError, match=r"both m.safetensors.index.json and m.safetensors;"):
        read_weights(tmp_path)
    index.unlink()
    with pytest.raises(InputError, match=r"both m-1-of-2.* that lists the shards"):
        read_weights(tmp_path)
    (cache := tmp_path / "cache").mkdir()
    (cache / whole.name).symlink_to(whole)
    assert_read(cache)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"t": "m-3.safetensors"}, "m-3.safetensors, which is missing"),
        ({"t": "../m.safetensors"}, "outside its folder"),
        ({"t": "/m.safetensors"}, "outside its folder"),
        ({"t": "m-1-of-2.safetensors"}, "whether that shard holds t"),
        ({"mean.fc.bias": "m-2-of-2.safetensors"}, "whether that shard holds mean.fc.bias"),
        ({"t": 1}, "not an index"),
    ],
)
def test_an_index_must_agree_with_the_shards_beside_it(tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        read_weights(sharded(tmp_path, changes))


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_a_pickle_is_never_opened_and_a_damaged_file_is_named(tmp_path):
    trap = Trap(tmp_path / "opened")
    np.savez(tmp_path / "objects.npz", w=np.array([trap]))
    np.savez(tmp_path / "halves.npz", w=np.ones(2, jnp.bfloat16))
    for name, message in [
        ("my net.pt", "is a pickle.*\n.*weights_only=True"),
        ("net.pkl", "is a pickle"),
        ("net.bin", "cannot read .* as Flax's msgpack.*\n.*safetensors"),
        ("net.safetensors", "cannot read .* as safetensors"),
        ("net.npz", "not an .npz archive"),
        ("objects.npz", "holds Python objects"),
        ("halves.npz", "holds w as raw bytes"),
    ]:
        if not (path := tmp_path / name).exists():
            path.write_bytes(pickle.dumps(trap))
        with pytest.raises(InputError, match=message) as caught:
            read_weights(path)
        if name.endswith(".pt"):
            words = shlex.split(str(caught.value).splitlines()[-1])
            assert words[3:] == [str(path), str(tmp_path / "my net.safetensors")]
    assert not trap.path.exists()


@pytest.mark.parametrize(
    ("arrays", "prior", "format"),
    [
        (named(), named(gaussian=PRIOR), None),
        (PBB, None, "pbb"),
        (PBB, PBB, "pbb"),
        # Another network's file: its own Gaussian is the prior, and not the one that it began from.
        (PBB, named("{}.{}.mu", "{}.{}.rho", rho, PRIOR) | {"fc.bias_prior.mu": [9.0]}, "pbb"),
    ],
)
def test_the_prior_is_in_a_file_or_in_the_same_file(tmp_path, arrays, prior, format):
    prior = prior and {"fc.bias_prior.rho": [0.0] if "fc.bias_prior.mu" in prior else None} | prior
    row = certified(imported(tmp_path, arrays, prior, format=format))
    assert row.kl == pytest.approx(kl_from(0.5, 2), rel=1e-6) and "prior_scales" not in row.inputs


def tempered(params, x):
    return apply(params, x) / params["t"]


GRID, T = {"prior_scales": [1]}, {"t": np.float32(2)}
APART = {"prior": named(gaussian=PRIOR)}
NO_BIAS = {"mean.fc.bias": None, "scale.fc.bias": None}
WIDE = {"mean.fc.weight": np.ones((1, 3)), "scale.fc.weight": np.ones((1, 3))}
UNPAID = {"model": tempered}
REFUSED = [
    ({"scale.fc.bias": None}, GRID, "has mean.fc.bias, but no array scale.*"),
    ({"mean.fc.bias": None}, GRID, "has scale.fc.bias, but no array mean.*"),
    (NO_BIAS, GRID, "lacks fc.bias, which the model reads"),
    ({"mean.fc.b": [1.0], "scale.fc.b": [1.0]}, GRID, "has 'fc.b', which the model does not read"),
    (T, GRID, "has 't', which the model does not read"),
    ({"fc.bias": [1.0]}, GRID, "fc.bias both as a plain array and as a Gaussian"),
    ({"mean.0": 1.0, "scale.0": 1.0}, GRID | {"model": lambda p, _: p[0]}, "ask for '0'"),
    ({"fc": [1.0]}, GRID, "fc.bias cannot be nested"),
    (WIDE, GRID, "fc.weight (1, 3)"),
    ({"scale.fc.weight": np.ones(2)}, GRID, "but scale.fc.weight has (2,)"),
    ({"mean.fc.bias": [np.nan]}, GRID, "q.npz holds a NaN or an infinity"),
    ({"scale.fc.bias": [1e60]}, GRID, "in float32, the scale from scale.fc.bias"),
    ({"scale.fc.bias": [-1.0]}, GRID, "is negative, so it is no scale"),
    ({"scale.fc.weight": [[1.0, 0]]}, GRID, "gives fc.weight a scale of 0"),
    ({"scale.fc.bias": [0.0]}, GRID, "no KL covers 'fc.bias'"),
    ({"scale.fc.bias": [0.0]}, APART, "gives fc.bias a scale of 0"),
    (T, GRID | UNPAID, "no KL covers 't'"),
    ({"t": 2}, GRID | UNPAID, "no KL covers 't'"),
    (T, APART | UNPAID, "p.npz lacks 't', which"),
    (T, UNPAID | {"prior": APART["prior"] | {"t": 1.0}}, "t has a scale of 0 in the prior"),
    ({}, {"prior": APART["prior"] | T}, "p.npz has 't', which"),
    ({}, {"prior": APART["prior"] | WIDE}, "fc.weight has shape (1, 2) in the posterior"),
    ({}, {"prior": named()}, "holds the posterior itself"),
    ({}, {}, "there is no prior"),
    ({}, GRID | APART, "not both"),
    ({}, {"prior_scales": [1, 0]}, "must be positive"),
    ({}, GRID | {"fixed": "fc"}, "no such array lacks a scale"),
    ({}, APART | {"fixed": "fc"}, "leave fixed out"),
    ({}, GRID | {"leave_out": "fd"}, "no array 'fd' to leave out"),
    ({}, GRID | {"format": "blackjax"}, "Give gaussian if"),
    ({}, GRID | {"format": "mean=mean.*,rho=scale.*"}, "the format must be one of"),
    ({}, GRID | {"format": "mean=*,scale=*"}, "a pattern of its own"),
    ({}, GRID | {"config": esbounds.Config(prior={"fraction": 0.5})}, "prior.fraction is a"),
    ({}, GRID | {"config": esbounds.Config(data={"scaling": "auto"})}, "data.scaling is a"),
]


@pytest.mark.parametrize(("changes", "options", "message"), REFUSED, ids=[c[2] for c in REFUSED])
def test_a_bad_file_is_refused_by_name_and_nothing_is_written(tmp_path, changes, options, message):
    with pytest.raises(InputError, match=re.escape(message)):
        imported(tmp_path, named() | changes, **options)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("format", ["blackjax", "bayesian-torch", "numpyro", "pbb"])
def test_no_librarys_format_is_guessed(tmp_path, format):
    with pytest.raises(InputError, match=f"say what the arrays .* Give .*{format}"):
        imported(tmp_path, NAMINGS[format], **GRID)


def test_an_array_outside_the_kl_needs_the_priors_file_or_a_declaration(tmp_path, caplog):
    with pytest.raises(InputError, match="no KL covers 't'"):
        imported(tmp_path, PBB | T, PBB | T, tempered, format="pbb")
    more = T | {"step": 7, "loss": 0.5}
    for arrays, options, due in [
        (PBB | more, {"format": "pbb", "fixed": "t"}, kl_from(0.5, 2)),
        (named() | more, GRID | {"fixed": ["t"]}, kl_from(0, 1)),
        (named() | more, {"prior": APART["prior"] | T}, kl_from(0.5, 2)),
    ]:
        run = imported(tmp_path, arrays, **UNPAID, **options, leave_out="loss", overwrite=True)
        assert kl_of(run) == pytest.approx(due, rel=1e-5)
        assert run.prior.mean["body"]["t"] == 2 and run.prior.scale["body"]["t"] == 0
    assert caplog.text.count("no KL covers 't'") == 1


class Dense(linen.Module):
    @linen.compact
    def __call__(self, x):
        return linen.Dense(1, name="0")(x)


@pytest.mark.parametrize(
    ("model", "layer"),
    [
        (lambda rngs: nnx.Sequential(nnx.Linear(2, 1, rngs=rngs)), "layers.0"),
        (Dense(), "0"),
        (
            OwnModel(
                lambda layers, x: sum(x @ own["kernel"] + own["bias"] for own in layers),
                [{"kernel": np.zeros((2, 1)), "bias": np.zeros(1)}],
            ),
            "0",
        ),
    ],
)
def test_a_model_with_a_tree_of_its_own_is_matched_by_name(tmp_path, model, layer):
    arrays = {
        name.replace("fc", layer).replace("weight", "kernel"): a.T for name, a in named().items()
    }
    kernels = [name for name in arrays if "kernel" in name]
    for changes, message in [
        (dict.fromkeys(kernels), "lacks .*0.kernel, which the model has"),
        (dict.fromkeys(kernels, X**2), r"0.kernel of shape \(400, 2\), but .* needs \(2, 1\)"),
        (T, "'t', which the model does not read"),
    ]:
        with pytest.raises(InputError, match=message):
            imported(tmp_path, arrays | changes, model=model, **GRID)
    slashed = {name.replace(".", "/"): array for name, array in arrays.items()}
    imported(tmp_path, slashed, model=model, format="mean=mean/*,scale=scale/*", **GRID)
    run = esbounds.load_run(tmp_path / "run", model=model)
    assert kl_of(run) == pytest.approx(kl_from(0, 1), rel=1e-5)
    logits = run.model.apply(run.posterior.mean, X)
    np.testing.assert_allclose(logits[:, 1], X @ [2, -1.5] + 0.25, atol=1e-5)


def numpyro_module(scope, layer="0"):
    """The names that NumPyro 0.22's `AutoNormal` gives a `random_flax_module`, or an NNX one."""
    return {
        f"{scope}/{name}".replace("fc", layer).replace("weight", "kernel"): array.T
        for name, array in NAMINGS["numpyro"].items()
    }


@pytest.mark.parametrize(
    ("model", "scope", "layer"),
    [
        (Dense(), "nn", "0"),
        (lambda rngs: nnx.Sequential(nnx.Linear(2, 1, rngs=rngs)), "outer/nn", "layers.0"),
    ],
)
def test_a_numpyro_module_is_found_under_its_scope(tmp_path, model, scope, layer):
    arrays, options = numpyro_module(scope, layer), GRID | {"model": model, "format": "numpyro"}
    with pytest.raises(InputError, match=r"lacks \S*0.kernel"):
        imported(tmp_path, {n: a for n, a in arrays.items() if "kernel" not in n}, **options)
    arrays |= {name: 2 * array for name, array in numpyro_module("a", layer).items()}
    with pytest.raises(InputError, match=f"under both a/ and {scope}/"):
        imported(tmp_path, arrays, **options)
    run = imported(tmp_path, arrays, **options, leave_out="a/*")
    assert kl_of(run) == pytest.approx(kl_from(0, 1), rel=1e-5)


def flat(params, x):
    return x @ params[:2] + params[2]


LOC, SCALE = (np.hstack([a.ravel() for a in part.values()]) for part in (MEANS, SCALES))
DIAGONAL = {"auto_loc": LOC, "auto_scale": SCALE}
LAPLACE = {"mean": LOC, "H": SCALE**-2 - 3, "prior_precision": [3.0]}
HESSIAN = "mean=mean,precision=H+prior_precision"


@pytest.mark.parametrize(
    ("arrays", "format"),
    [
        (DIAGONAL, "numpyro"),
        (LAPLACE, HESSIAN),
        (LAPLACE | {"H": SCALE**-2 - [1, 2, 3], "prior_precision": [1.0, 2, 3]}, HESSIAN),
    ],
)
def test_a_flat_vector_reaches_apply_as_it_was_saved(tmp_path, arrays, format):
    run = imported(tmp_path, arrays, model=flat, format=format, **GRID)
    assert kl_of(run) == pytest.approx(kl_from(0, 1), rel=1e-5)
    logits = run.model.apply(run.posterior.mean, X)
    np.testing.assert_allclose(logits[:, 1], X @ [2, -1.5] + 0.25, atol=1e-5)


@pytest.mark.parametrize(
    ("arrays", "format", "model", "message"),
    [
        (DIAGONAL, "numpyro", Dense(), "does not say in which order"),
        (DIAGONAL, "numpyro", apply, "does not say in which order"),
        (DIAGONAL | {"auto_cov_factor": np.ones((3, 1))}, "numpyro", flat, "are correlated"),
        (LAPLACE | {"prior_precision": None}, HESSIAN, flat, "no array prior_precision"),
        (LAPLACE | {"prior_precision": [3.0, 3]}, HESSIAN, flat, "one for each weight"),
        (LAPLACE | {"prior_precision": 0.0}, HESSIAN, flat, "negative, so it is no precision"),
        (LAPLACE | {"H": np.full(3, -3.0)}, HESSIAN, flat, "scale from H .* an infinity"),
        (LAPLACE | {"H": np.eye(3)}, HESSIAN, flat, r"but H has \(3, 3\)"),
    ],
)
def test_a_flat_vector_that_could_be_misread_is_refused(tmp_path, arrays, format, model, message):
    with pytest.raises(InputError, match=message):
        imported(tmp_path, arrays, model=model, format=format, **GRID)


def test_a_bounded_head_and_a_bare_array_are_read(tmp_path):
    head = {"head.kernel": np.eye(2), "head.bias": np.zeros(2)}
    arrays = named(gaussian=(head, dict.fromkeys(head, 1.0)))
    run = imported(tmp_path, arrays, model=BoundedHead(lambda _, x: x), **GRID)
    assert run.model.has_envelope and kl_of(run) == pytest.approx(1)
    arrays = {"mu": np.ones(2), "rho": np.zeros(2), "step": 3}
    run = imported(
        tmp_path, arrays, None, lambda w, x: x @ w, format="blackjax", **GRID, overwrite=True
    )
    assert kl_of(run) == pytest.approx(1)


def test_a_gaussian_in_memory_takes_a_grid_too(tmp_path):
    posterior = Gaussian(*({"fc": {n[3:]: a for n, a in p.items()}} for p in (MEANS, SCALES)))
    options = {"declare": "unseen", "out": tmp_path, "prior_scales": np.array([0.1, 1.5])}
    row = certified(esbounds.import_posterior(apply, posterior, None, DATA, **options))
    assert row.kl == pytest.approx(kl_from(0, 1.5), rel=1e-6)
