"""Every public bound under `jit`, `grad` and `vmap`, against its checked path and mpmath."""

import functools
import inspect
import itertools
import math
import subprocess
import sys

import jax
import jax.numpy as jnp
import mpmath as mp
import numpy as np
import oracle
import pytest

from esbounds import InputError, bounds
from esbounds.bounds.checked.arguments import untraced

# For each argument: a usual value, values at the edges of its range, and values outside it.
UNIT = (0.125, [0, 1], [-0.125, 1.125])
SIZE = (3.0, [0], [-1, math.inf])
NUMBERS = {
    "c": (0.125, [0, 2**-60, math.inf], [-1]),
    "ceiling": (2.0, [], [0, 0.25, math.inf]),
    "classes": (200, [2], [1, 2.5]),
    "clip": (8.0, [1, 4096], [0, math.inf]),
    "clip_choices": (200, [1], [0, 1.5]),
    "clipped_risk": (0.5, [0, 8], [-1, 8.5]),
    "clipped_second_moment": (0.75, [0, 64], [-1, 65]),
    "delta": (0.0625, [2**-80, 0.875], [0, 1, -1]),
    "differences": ([0.125, 0.25], [[0, 0], [2**-80] * 2], [[0.5, -1]]),
    "dim": (200, [1], [0, 1.5]),
    "draws": (100_000, [2, 2**30], [0, 2.5]),
    "empirical_risk": UNIT,
    "empirical_second_moment": (0.0625, *UNIT[1:]),
    "errors": (600, [0, 99_999, 100_000], [-1, 0.5, 100_001]),
    "etas": ([0.03125, 0.5], [], [[0.5, 1], [0, 0.5]]),
    "gamma": (0.5, [512], [-1, math.inf]),
    "kl": (3.0, [0, 2**30], [-0.125, math.inf]),
    "l1_bound": (2.0, [2**-10], [0]),
    "lam": (0.5, [], [0, 2]),
    "lambdas": ([0.125, 2.0], [], [[1, 0]]),
    "log_density_ratio": (-2.0, [-1024], [-math.inf, math.inf]),
    "losses": ([0.125, 0.5], [], []),
    "margin_loss": UNIT,
    "mean": (0.5, [0], [-1, 2.5]),
    "mean_gap": (2.0, [0], [-1]),
    "mean_square": (0.375, [4], [0.125, 4.5]),
    "mean_variance_proxy": SIZE,
    "n": (100_000, [1023, 1024, 4**11 - 1, 4**11, 4**15], [0, -1000, 1000.5]),
    "q": UNIT,
    "second_moment": SIZE,
    "shift": (2.0, [-10, 40], [-11, 41]),
    "spread": (0.75, [], [0]),
    "stochastic_risk": UNIT,
    "surrogate_risk": UNIT,
    "tails": ([0.125, 0.25], [[0, 0]], [[-1, 0], [0, -1]]),
    "variance_proxy": SIZE,
    "weights": ([0.5, -0.96875], [[1, -1]], [[0.5, 1.125]]),
    "y": (0.25, [], [0]),
    "ys": ([2**-20, 0.5], [], [[0.5, 0]]),
}
# Edges that take two arguments to reach. A variance of 0 is one.
CORNERS = [
    {"q": 0, "c": 0},
    {"empirical_risk": 0, "kl": 0},
    {"mean": 0, "mean_square": 0},
    {"mean": 2, "mean_square": 4},
    {"variance_proxy": 0, "mean_variance_proxy": 0},
]
QUICKLY = {"xla_backend_optimization_level": 0}
# Each function is tried with its defaults, and some again with these.
VARIANTS = [
    *((name, {}) for name in bounds.__all__ if name not in ("y_grid", "hold_out_betting")),
    ("pac_bayes_kl", {"side": "lower"}),
    ("monte_carlo_kl", {"side": "lower", "ceiling": ...}),
    ("monte_carlo_bernstein", {"side": "lower", "ceiling": ...}),
    ("pac_bayes_lambda", {"lam": ...}),
    ("catoni", {"lambdas": ...}),
    ("unexpected_bernstein", {"etas": ...}),
    ("bounded_loss_radius", {"form": "tight"}),
    ("enveloped_loss_bound", {"side": "lower", "form": "printed", "ys": ...}),
    ("enveloped_loss_bound", {"method": "catoni", "ys": ...}),
]
every_variant = pytest.mark.parametrize(
    ("name", "options"), VARIANTS, ids=["-".join([name, *options]) for name, options in VARIANTS]
)


def prepared(name, options):
    """The function with its static options, and usual values for the numbers that it takes."""
    function = getattr(bounds, name)
    static = {key: value for key, value in options.items() if value is not ...}
    usual = {
        key: NUMBERS[key][0]
        for key, parameter in inspect.signature(function).parameters.items()
        if parameter.default is parameter.empty or options.get(key) is ... or key == "ceiling"
    }
    return functools.partial(function, **static), usual


def total(result):
    return sum(result) if isinstance(result, tuple) else result


def traced(function, cases):
    """The values and gradients at all cases, with every number traced, from one compilation."""
    columns = {key: np.array([case[key] for case in cases], float) for key in cases[0]}
    both = jax.value_and_grad(lambda numbers: total(function(**numbers)))
    return jax.device_get(jax.jit(jax.vmap(both), compiler_options=QUICKLY)(columns))


def differences(function, numbers, key):
    """Central differences of the checked path, in each entry of one argument."""
    value = np.array(numbers[key], float)
    for index in np.ndindex(value.shape):
        step = np.zeros_like(value)
        step[index] = 1 if isinstance(numbers[key], int) else 1e-5 * value[index]
        up, down = (total(function(**numbers | {key: value + s})) for s in (step, -step))
        yield (up - down) / (2 * step[index])


@every_variant
def test_traced_values_and_gradients_are_those_of_the_checked_path(name, options):
    assert_traced_like_checked(name, options, x64=False)


@pytest.mark.parametrize(
    "name", ["kl_inverse_lower", "clopper_pearson", "squared_loss_tails", "enveloped_loss_bound"]
)
def test_under_x64_they_agree_to_float64_s_precision(name):
    assert_traced_like_checked(name, {}, x64=True)


def assert_traced_like_checked(name, options, *, x64):
    function, usual = prepared(name, options)
    edges = [{key: edge} for key in usual for edge in NUMBERS[key][1]]
    edges += [corner for corner in CORNERS if set(corner) <= set(usual)]
    valid = [usual | change for change in [{}, *edges]]
    invalid = [
        usual | {key: value}
        for key in usual
        for value in [*NUMBERS[key][2], np.full(np.shape(usual[key]), math.nan)]
    ]
    if name == "corollary_1":  # Its loss is unbounded, so either moment may exceed 1.
        above = [usual | {key: 1.125} for key in ("empirical_risk", "empirical_second_moment")]
        valid, invalid = valid + above, [case for case in invalid if case not in above]
    with jax.enable_x64(x64):
        values, slopes = traced(function, valid + invalid)

    # The checked path's outward margins are 1e-12, and up to 1e-8 in these two.
    margin = 2e-8 if name.endswith(("_tails", "_pearson")) else 1e-10
    for i, case in enumerate(valid):
        expected = total(function(**case))
        assert values[i] == pytest.approx(expected, rel=margin if x64 else 1e-5, abs=1e-30), case
        assert all(np.isfinite(slope[i]).all() for slope in slopes.values()), case
    for case, value in zip(invalid, values[len(valid) :], strict=True):
        assert np.isnan(value), case
    for key, value in usual.items():
        expected = np.array(list(differences(function, usual, key)))
        tolerance = 1e-6 if x64 and not isinstance(value, int) else 2e-4
        assert np.ravel(slopes[key][0]) == pytest.approx(expected, rel=tolerance, abs=1e-13), key


@every_variant
def test_any_one_argument_can_be_traced_while_the_others_are_checked(name, options):
    function, usual = prepared(name, options)
    usual |= {key: 10**12 for key in ("n", "draws") if key in usual}  # too large for an int32
    for key, other in zip(usual, [*usual][1:] + [*usual][:1], strict=True):

        def call(value, key=key, **changes):
            return total(function(**usual | changes | {key: value}))

        assert jax.eval_shape(call, NUMBERS[key][0]).shape == ()
        if other != key:
            refused = functools.partial(call, **{other: np.full(np.shape(usual[other]), math.nan)})
            with pytest.raises(InputError, match=other):
                jax.eval_shape(refused, NUMBERS[key][0])


@pytest.mark.parametrize("side", ["upper", "lower"])
def test_the_kl_inverses_keep_float32_s_precision_at_any_budget(side):
    grid = itertools.product(np.float32([1e-9, 0.02, 0.5, 0.9999]), np.float32([1e-14, 1e-6, 1e-3]))
    cases = [{"q": float(q), "c": float(c)} for q, c in grid] + [{"q": 0.5, "c": 4.0}]
    values, slopes = traced(getattr(bounds, f"kl_inverse_{side}"), cases)
    end, h = int(side == "upper"), mp.mpf(10) ** -24
    for i, case in enumerate(cases):
        q, c = case.values()
        root = oracle.kl_root(q, c, end)
        expected = [(oracle.kl_root(*at, end) - root) / h for at in [(q + h, c), (q, c + h)]]
        assert values[i] == pytest.approx(float(root), rel=2e-6, abs=1e-30), case
        found = [slopes["q"][i], slopes["c"][i]]
        assert found == pytest.approx(list(map(float, expected)), rel=2e-5, abs=1e-15), case


def test_an_int32_n_does_not_wrap_around_when_it_is_squared():
    function, usual = prepared("enveloped_loss_bound", {})
    assert usual["n"] ** 2 > 2**31
    assert jax.jit(function)(**usual) == pytest.approx(function(**usual), rel=1e-6)


def test_a_matrix_of_weights_needs_more_than_two_classes_even_if_they_are_traced():
    function, usual = prepared("margin_cube_bound", {})
    usual["weights"] = [[0.5, -0.25], [0.0, 1.0]]
    assert jax.jit(function)(**usual) == pytest.approx(function(**usual), rel=1e-6)
    assert np.isnan(jax.jit(function)(**usual | {"classes": 2}))


@pytest.mark.parametrize(
    ("name", "key"),
    [("catoni", "lambdas"), ("efron_stein_grid_radius", "ys"), ("margin_cube_bound", "weights")],
)
def test_one_bad_entry_of_a_long_array_gives_nan(name, key):
    """At this length XLA's own `min` and `max` skip it."""
    function, usual = prepared(name, {})
    values = np.full(10_000, 0.5)
    values[77] = math.nan
    assert np.isnan(jax.jit(lambda values: function(**usual | {key: values}))(values))


def test_a_large_batch_keeps_its_nans():
    function, usual = prepared("catoni", {})
    kls = jnp.full(10_000, -1.0)
    assert np.isnan(jax.jit(jax.vmap(lambda kl: function(**usual | {"kl": kl})))(kls)).all()


def test_the_y_grid_needs_static_arguments():
    assert jax.jit(bounds.y_grid, static_argnames="n")(n=16) == (1 / 256, 1 / 64, 1 / 16)
    with pytest.raises(InputError, match="make them static"):
        jax.jit(bounds.y_grid)(n=16)


@pytest.mark.parametrize("transform", [jax.jit, lambda function: function], ids=["jit", "concrete"])
def test_an_array_in_place_of_a_number_is_told_to_use_vmap(transform):
    with pytest.raises(InputError, match=r"q must be one number.*jax\.vmap"):
        transform(bounds.kl_inverse_upper)(jnp.array([0.1, 0.2]), 0.5)


def test_a_concrete_grid_is_still_checked_under_jit():
    function, usual = prepared("catoni", {})
    lambdas = jnp.array([1.0, -1.0])
    with pytest.raises(InputError, match="each of lambdas"):
        jax.jit(functools.partial(function, lambdas=lambdas))(**usual)


def test_a_formula_cannot_reach_the_traced_path_while_it_certifies():
    formula = jax.jit(bounds.kl_inverse_upper)
    with jax.enable_x64(True):
        unrounded, checked = float(formula(0.125, 0.25)), bounds.kl_inverse_upper(0.125, 0.25)
        with untraced():
            assert formula(0.125, 0.25) == formula(jnp.asarray(0.125), 0.25) == checked > unrounded
            with pytest.raises(InputError, match="q must not be traced"):
                jax.vmap(formula)(jnp.zeros(2), jnp.ones(2))
        assert jax.eval_shape(bounds.kl_inverse_lower, 0.125, 0.25).shape == ()


def test_plain_numbers_do_not_import_jax():
    calls = [(name, prepared(name, {})[1]) for name in bounds.__all__]
    program = (
        "import sys; from esbounds import bounds\n"
        f"for name, numbers in {calls}: getattr(bounds, name)(**numbers)\n"
        "assert 'jax' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
