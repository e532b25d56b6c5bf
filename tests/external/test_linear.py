"""Linear classifiers: a user's own, and `--model linear` with its fixed feature maps."""

import jax
import numpy as np
import pytest
from row_oracle import assert_agrees
from sklearn.linear_model import LogisticRegression
from support import small_config

import esbounds
from esbounds import Dataset, InputError, bounds, certify_linear
from esbounds.models.features import ORIENTATIONS, FeatureMap

LINEAR = {
    "model.name": "linear",
    "model.hidden": None,
    "prior.fraction": 0,
    "train.epochs": 1,
    "head.objective": None,
    "head.epochs": 10,
}


def points(n, classes=2, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.integers(classes, size=n)
    return np.clip(3 + 4 * np.eye(classes, 4)[y] + rng.normal(size=(n, 4)), 0, 10), y


def bars(n, seed=0):
    """Bytes: noise, with a bright third that depends on the label."""
    rng = np.random.default_rng(seed)
    y, x = rng.integers(3, size=n), rng.integers(100, size=(n, 6, 5))
    return (x + 150 * (np.arange(6) // 2 == y[:, None])[..., None]).astype(np.uint8), y


@pytest.mark.parametrize("classes", [2, 3])
def test_a_scikit_learn_classifier_is_certified_as_it_predicts(classes):
    x, y = points(5000, classes)
    fitted = LogisticRegression().fit(x, y)
    rows = certify_linear(fitted.coef_, x, y, intercept=fitted.intercept_, input_range=(0, 10))
    assert [c.form for c in rows] == ["tight", "printed"][: 4 - classes]
    for c in rows:
        assert_agrees(c)
        assert c.empirical == pytest.approx(1 - fitted.score(x, y))
        assert 1 - fitted.score(*points(50_000, classes, seed=1)) < c.bound < 0.12
        assert (c.status, "lies in [0.0, 10.0]" in c.assumptions[-1]) == ("conditional", True)


def test_the_bound_is_that_of_the_classifier_mapped_into_the_cube():
    (x, y), w, b = points(3000), np.array([-2.0, 2.0, 0.1, 0.0]), 0.3
    tight, printed = certify_linear(w, x, 2 * y - 1, intercept=b, input_range=(0, 10), gammas=[0.1])
    mapped = np.append(5 * w, b + 5 * w.sum()) / 10
    margins = (2 * y - 1) * (np.column_stack([x / 5 - 1, np.ones(3000)]) @ mapped)
    shared = {"margin_loss": np.mean(margins <= 0.1), "gamma": 0.1, "n": 3000, "delta": 0.05}
    assert tight.bound == pytest.approx(
        bounds.margin_cube_bound(weights=mapped, classes=2, l1_bound=5, **shared)
    )
    assert printed.bound == pytest.approx(bounds.linear_margin_bound(dim=5, **shared))


def test_only_the_direction_of_the_weights_matters_and_a_tie_is_an_error():
    x, y = points(500)
    x = x / 5 - 1
    small, large = (certify_linear(size * np.array([-1, 1, 0, 0]), x, y) for size in (1e-9, 1e9))
    assert [c.bound for c in small] == pytest.approx([c.bound for c in large])
    assert small[0].inputs["dim"] == 4
    assert {(c.empirical, c.bound, c.vacuous) for c in certify_linear([0] * 4, x, y)} == {
        (1, 1, True)
    }


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"input_range": (0, 5)}, r"x\[\d+\] holds .* outside the declared input range"),
        ({"input_range": (2.0**52, 2.0**52 + 2)}, "too narrow"),
        ({"input_range": (1, 0)}, "input_range must"),
        ({"weights": [1, 2, 3]}, "examples of 3 features"),
        ({"weights": [1, np.nan, 0, 0]}, "weights must be finite"),
        ({"weights": [1e308] * 4}, "too large"),
        ({"intercept": [1, 2]}, "intercept must hold 1"),
        ({"y": np.arange(20) % 3}, r"y\[2\] is 2"),
        ({"y": np.arange(20) % 3 - 1}, r"y\[0\] is -1"),
        ({"y": [0, 1]}, "y has 2 labels"),
        ({"gammas": [0.1, 0]}, "each of gammas"),
        ({"delta": 1}, "delta must"),
    ],
)
def test_bad_arguments_are_named(change, message):
    x, y = points(20)
    with pytest.raises(InputError, match=message):
        certify_linear(**{"weights": [1, 0, 0, 0], "x": x, "y": y, "input_range": (0, 10)} | change)


def test_a_margin_that_only_rounding_gives_is_a_loss():
    signs = np.tile([1.0, -1.0], 1000)
    x = np.column_stack([np.ones(2000), signs, np.ones(2000), signs])
    rows = certify_linear([1, -2e-17, -1, 1e-17], x, signs, gammas=[1e-18])
    assert {c.bound for c in rows} == {1}


def test_a_linear_run_on_grouped_classes_gets_the_bounds_of_its_weights(tmp_path):
    x, y = bars(3000)
    settings = {"model.features": "pooled", "model.cell": 2, "data.positive_classes": [0, 2]}
    data = Dataset(x, y, classes=3)
    run = esbounds.train(data, small_config(LINEAR | settings), out=tmp_path / "run")
    rows = esbounds.export(run, tmp_path / "network", data)
    assert run.config.head.objective == "margin-cube"
    assert "1 for the classes [0, 2]" in rows[0].assumptions[0]

    head = esbounds.load_network(tmp_path / "network").network.head
    pooled = x[:, :, :4].reshape(-1, 3, 2, 2, 2).mean(axis=(2, 4)).reshape(-1, 6)
    weights, bias = np.diff(head.kernel[...])[:, 0], np.diff(head.bias[...])
    for c in certify_linear(weights, pooled / 127.5 - 1, y != 1, intercept=bias):
        own = rows[c.id.replace("linear", "margin-head")]
        assert (own.bound, own.status) == (pytest.approx(c.bound, rel=1e-4), "certified")
        assert own.bound < 0.1
        assert_agrees(own)

    # The range holds by construction: the certified network clips what lies outside it.
    module = esbounds.load_network(tmp_path / "network")
    np.testing.assert_array_equal(module(np.full((1, 6, 5), 999)), module(np.full((1, 6, 5), 255)))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, r"outside the declared data.input_range \[-1.0, 1.0\]"),
        ({"data.input_range": [0, 9]}, r"x\[\d+\] holds"),
        ({"data.input_range": [0, 10], "model.hidden": [4]}, "no hidden layers"),
        ({"data.input_range": [0, 10], "model.features": "pooled"}, "needs images"),
        ({"data.input_range": [0, 10], "model.name": "mlp"}, "is for --model linear"),
        ({"data.input_range": [0, 10], "data.positive_classes": [0, 1]}, "and not all"),
        ({"data.input_range": [0, 10], "data.positive_classes": [7]}, "labels 0..1"),
        (
            {
                "data.input_range": [0, 10],
                "data.target_range": [0, 1],
                "head.objective": "margin-cube",
            },
            "no margins",
        ),
    ],
)
def test_bad_settings_write_nothing(tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        esbounds.train(Dataset(*points(400)), small_config(LINEAR | settings), out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_oriented_gradients_find_an_edges_direction_at_any_contrast():
    feature_map = FeatureMap("oriented-gradients", 3)
    edge = np.tile(np.arange(9) > 4, (10, 1)).astype("f4")
    images = np.stack([edge, 1 - edge, 5 + 40 * edge, 0 * edge])
    rising, falling, stronger, blank = jax.jit(jax.vmap(feature_map))(images)
    assert rising.shape == feature_map.output_shape(edge.shape) == (3, 3, ORIENTATIONS)
    assert (rising[1, 1].argmax(), falling[1, 1].argmax()) == (0, ORIENTATIONS // 2)
    assert feature_map(edge.T)[1, 1].argmax() == ORIENTATIONS // 4
    np.testing.assert_allclose(stronger, rising, atol=2e-3)
    np.testing.assert_allclose(blank, 0, atol=1e-3)
