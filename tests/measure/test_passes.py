"""A pass gives the same losses however it is cut up, in few launches and from one upload."""

import jax
import numpy as np
import pytest
from support import blobs, losses_of, own_draws, random_gaussian, same_trees, small_config, unscaled

import esbounds
from esbounds import InputError
from esbounds.certificates.loss import Loss
from esbounds.common.devices.layout import Layout, job_layout
from esbounds.core.examples import Examples
from esbounds.core.losses import cross_entropy, zero_one
from esbounds.core.measure import forward, passes
from esbounds.core.measure.losses import SUM_ERROR
from esbounds.core.measure.measure import mean_loss, measure
from esbounds.core.measure.passes import Pass
from esbounds.models.built_in import BuiltIn
from esbounds.models.tasks import Classification
from esbounds.training import loop

MLP = BuiltIn(channels=(), widths=(6, 5, 4), task=Classification(3), radius=2.0)
CNN = BuiltIn(channels=(2, 3, 2), widths=(4, 4), task=Classification(3), radius=2.0)
MEMORY = "ESBOUNDS_DEVICE_MEMORY"


def random_examples(n, shape):
    rng = np.random.default_rng(0)
    return unscaled(rng.normal(size=(n, *shape)), rng.integers(3, size=n))


def calls_of(monkeypatch, owner, name):
    calls, function = [], getattr(owner, name)

    def watched(*arguments):
        calls.append((arguments, result := function(*arguments)))
        return result

    monkeypatch.setattr(owner, name, watched)
    return calls


@pytest.mark.parametrize(("model", "shape"), [(MLP, (6,)), (CNN, (9, 5, 2))])
def test_the_memory_changes_the_chunks_and_no_loss(model, shape, monkeypatch):
    weights, launches = random_gaussian(model, 0, 0.3), calls_of(monkeypatch, passes, "launch")
    found = []
    for memory in ("4GB", "200kB", "2kB"):
        monkeypatch.setenv(MEMORY, memory)
        drawn = own_draws(model, weights, random_examples(23, shape), 19)
        found.append(losses_of(drawn, (cross_entropy,)))
    assert len({arguments[4] for arguments, _ in launches}) == 3
    assert found[0].shape == (1, 23, 19)
    np.testing.assert_allclose(found[1:], [found[0]] * 2, atol=1e-4)


@pytest.mark.parametrize(("size", "draws_each"), [(11, 1), (11, 17), (3, 5)])
def test_a_ragged_last_chunk_counts_each_example_equally(size, draws_each, monkeypatch):
    monkeypatch.setenv(MEMORY, "12kB")
    weights, x = random_gaussian(MLP, 0, 1e-9), random_examples(size, (6,)).x
    y = np.array(MLP.apply(weights.mean, x).argmax(axis=1))
    y[-1] = (y[-1] + 1) % 3  # the only error is in the example that pads the chunk
    sampled = mean_loss(own_draws(MLP, weights, unscaled(x, y), draws_each), zero_one)
    assert (sampled.draws, sampled.mean) == (size * draws_each, 1 / size)
    fixed = mean_loss(Pass(forward.outputs, MLP, weights.mean, unscaled(x, y)), zero_one)
    assert (fixed.draws, fixed.mean) == (size, 1 / size)


@pytest.mark.parametrize("size", [1e-20, 1.0, 1e20])
def test_float32_sums_are_within_their_allowance_at_any_size(size):
    def heavy(logits, label):
        return size * cross_entropy(logits, label) ** 6

    drawn = own_draws(MLP, random_gaussian(MLP, 0, 0.3), random_examples(300, (6,)), 70)
    (values,) = np.minimum(3 * losses_of(drawn, (heavy,)), 900 * size)
    assert 0 < np.mean(values == 900 * size) < 0.5
    (found,) = measure(drawn, [Loss(name="", of=heavy, scale=3, limit=900 * size, trivial=size)])
    exact = [np.mean(values**power) for power in (1, 2, 4)]
    assert (found.draws, found.summary.sum_error) == (values.size, SUM_ERROR)
    moments = found.mean, found.summary.mean_square, found.summary.mean_fourth
    assert moments == pytest.approx(exact, rel=SUM_ERROR / 10, abs=0)


@pytest.mark.parametrize(("bad", "cause"), [(np.nan, "not finite"), (-1e-9, "negative")])
def test_one_bad_loss_among_the_sums_is_an_error_that_names_its_example(bad, cause):
    def loss(logits, label):
        return jax.numpy.where(label == 2, bad, cross_entropy(logits, label))

    examples = unscaled(np.ones((900, 6)), 2 * (np.arange(900) == 777))
    with pytest.raises(InputError, match=f"{cause} on example 777"):
        mean_loss(own_draws(MLP, random_gaussian(MLP, 0, 0.3), examples, 3), loss)


def test_two_million_draws_take_a_few_launches_of_one_program(monkeypatch):
    launches = calls_of(monkeypatch, passes, "launch")
    drawn = own_draws(MLP, random_gaussian(MLP, 0, 0.3), random_examples(2000, (6,)), 1000)
    assert mean_loss(drawn, zero_one).draws == 2_000_000
    assert 1 <= len(launches) <= 20
    assert len({arguments[4] for arguments, _ in launches}) == 1


def test_a_thousand_steps_take_a_few_launches(monkeypatch, tmp_path):
    launches = calls_of(monkeypatch, loop, "steps")
    config = small_config({"prior.fraction": 0, "train.epochs": 2, "train.batch_size": 4})
    esbounds.train(blobs(2000), config, out=tmp_path / "run")
    assert 1 <= len(launches) <= 25


def test_bytes_are_uploaded_once_as_bytes_or_streamed_with_the_same_result(monkeypatch, tmp_path):
    rng, uploads = np.random.default_rng(0), calls_of(monkeypatch, Examples, "_upload")
    data = esbounds.Dataset(rng.integers(256, size=(800, 8, 8), dtype="u1"), np.arange(800) % 3)
    config, runs, found, sizes = small_config({"prior.epochs": 2, "train.epochs": 2}), [], [], []
    for memory in ("4GB", "60kB"):
        monkeypatch.setenv(MEMORY, memory)
        runs.append(esbounds.train(data, config, out=tmp_path / memory))
        uploads.clear()
        found.append([c.bound for c in esbounds.certify(runs[-1], data)])
        sizes.append([stored.x.nbytes for _, stored in uploads])
    assert sizes[0] == [400 * 64] * 2  # the certification part, and the prior's for the centre
    assert max(sizes[1]) <= 60_000 / 8
    assert same_trees(runs[0].posterior, runs[1].posterior)
    assert found[1] == pytest.approx(found[0], rel=1e-5)


@pytest.mark.parametrize("platform", ["cpu", "gpu"])
@pytest.mark.parametrize("function", [forward.own_draws, forward.outputs])
def test_large_images_stay_within_the_chunks_share_of_memory(platform, function, monkeypatch):
    class Planned(Exception):
        pass

    def compile_only(*arguments):
        raise Planned(
            launch.jitted.lower(*arguments).compile().memory_analysis().temp_size_in_bytes
        )

    launch = passes.launch
    monkeypatch.setattr(passes, "launch", compile_only)
    monkeypatch.setattr(Layout, "platform", platform)
    monkeypatch.setenv(MEMORY, "4GB")
    model = BuiltIn((3, 32, 64), (56 * 56 * 64, 2 + (platform == "gpu")), Classification(3), 4.0)
    weights = random_gaussian(model, 0, 0.1)
    examples = unscaled(np.zeros((100, 224, 224, 3)), np.zeros(100, int))
    drawn = own_draws(model, weights, examples, 300)
    if function is forward.outputs:
        drawn = Pass(function, model, weights.mean, examples)
    with pytest.raises(Planned) as planned:
        next(drawn.launches())
    assert planned.value.args[0] <= job_layout().size * 4e9 / 8 * 1.25


@pytest.mark.parametrize("given", ["16", "lots", "-1GB"])
def test_a_memory_that_is_no_size_is_refused(given, run, data, monkeypatch):
    monkeypatch.setenv(MEMORY, given)
    with pytest.raises(InputError, match=f"{MEMORY} must be a size such as 16GB"):
        esbounds.certify(run, data)
