"""No argument out of range yields a number, and the error says which argument it was."""

import inspect
import math
import re

import jax.numpy as jnp
import numpy as np
import pytest

from esbounds import InputError, bounds

NEVER = [math.nan, -math.inf, -1, -5e-324, None, "many", [0.5, 0.5], 1j, -np.ones(2), object()]
NOT_FINITE = [*NEVER, math.inf, 10**400]
NOT_POSITIVE = [*NOT_FINITE, 0]
NOT_IN_UNIT = [*NOT_FINITE, 1 + 2**-52]
NOT_A_SCALE = [*NOT_POSITIVE, 1e-61, 1e61]
NOT_A_COUNT = [*NOT_POSITIVE, 100.5, 1e31]
NOT_A_REAL = [math.nan, -math.inf, math.inf, 10**400, None, "many", [0.5, 0.5], 1j, object()]
NOT_IN_THE_CUBE = [
    *([0.5, 10**400], np.array([0.5, 0.5j])),
    *(None, 0.5, "12", [], [[]], [[[0.5]]], [[0.5], [0.5, 0.5]]),
    *([0.5, value] for value in [math.nan, math.inf, None, "many", 1j, 1 + 2**-52, -1 - 2**-52]),
]
NOT_A_CHOICE = [None, 1, "", "Upper", ["upper"], math.nan]


def grids_of(bad_values):
    return [[], 0.5, "12", math.nan, *([0.5, value] for value in bad_values)]


# For each argument: a value that is accepted, and values that are not.
ARGUMENTS = {
    "c": (0.125, NEVER),
    "ceiling": (2.0, NOT_A_SCALE),
    "centre": (None, [value for value in NOT_FINITE if value is not None]),
    "classes": (10, [*NOT_A_COUNT, 1]),
    "clip": (8.0, NOT_A_SCALE),
    "clip_choices": (4, NOT_A_COUNT),
    "clipped_fourth_moment": (0.5, [value for value in NOT_FINITE if value is not None]),
    "clipped_risk": (0.5, [*NOT_FINITE, 8.001]),
    "clipped_second_moment": (0.5, [*NOT_FINITE, 64.001]),
    "delta": (0.0625, [*NOT_POSITIVE, 1, 5]),
    "differences": ([0.125, 0.25], [None, *grids_of(NOT_FINITE)]),
    "dim": (4, NOT_A_COUNT),
    "draws": (1000, NOT_A_COUNT),
    "empirical_fourth_moment": (0.03125, [value for value in NOT_IN_UNIT if value is not None]),
    "empirical_risk": (0.125, NOT_IN_UNIT),
    "empirical_second_moment": (0.0625, NOT_IN_UNIT),
    "errors": (3, [*NOT_FINITE, 2.5, 1001]),
    "etas": ([0.125, 0.5], grids_of([*NOT_POSITIVE, 1])),
    "form": ("tight", NOT_A_CHOICE),
    "gamma": (0.5, [*NOT_FINITE, 1e61]),
    "kl": (3.0, NOT_FINITE),
    "l1_bound": (2.0, NOT_A_SCALE),
    "lam": (0.5, [value for value in [*NOT_POSITIVE, 2] if value is not None]),
    "lambdas": ([0.5, 2.0], grids_of(NOT_A_SCALE)),
    "log_density_ratio": (-2.0, NOT_A_REAL),
    "losses": ([0.125, 0.5], [None, [], [[0.5]], [0.5, 2], [-0.5], [math.nan]]),
    "margin_loss": (0.125, NOT_IN_UNIT),
    "mean": (0.5, [*NOT_FINITE, 2.001]),
    "mean_gap": (2.0, [*NOT_FINITE, 1e61]),
    "mean_square": (0.375, [*NOT_FINITE, 4.001, 0.249]),
    "mean_variance_proxy": (0.25, NOT_FINITE),
    "method": ("efron-stein", [*NOT_A_CHOICE, "efron-stein-plug-in", "theorem-5"]),
    "n": (1000, NOT_A_COUNT),
    "q": (0.125, NOT_IN_UNIT),
    "ratio": (2.0, [*NOT_POSITIVE, 1, 0.5]),
    "second_moment": (1.0, NOT_FINITE),
    "shift": (2.0, [*NOT_A_REAL, -10.5, 40.5]),
    "side": ("upper", NOT_A_CHOICE),
    "spread": (0.5, NOT_A_SCALE),
    "stochastic_risk": (0.125, NOT_IN_UNIT),
    "surrogate_risk": (0.125, NOT_IN_UNIT),
    "tails": ((0.125, 0.25), [None, [0.1], [0.1] * 3, *grids_of(NOT_FINITE)]),
    "variance_proxy": (0.125, NOT_FINITE),
    "weights": ([0.5, -1.0], NOT_IN_THE_CUBE),
    "y": (0.25, NOT_POSITIVE),
    "ys": ([0.25, 0.5], grids_of(NOT_POSITIVE)),
}


def parameters(name):
    return inspect.signature(getattr(bounds, name)).parameters


def accepted(name):
    values = {argument: ARGUMENTS[argument][0] for argument in parameters(name)}
    return {argument: value for argument, value in values.items() if value is not None}


def assert_refused(name, argument, value, **others):
    with pytest.raises(InputError) as raised:
        found = getattr(bounds, name)(**accepted(name) | others | {argument: value})
        pytest.fail(f"{argument} = {value!r} gave {found}")
    assert re.match(f"(each of )?{argument} must", str(raised.value)), value


@pytest.mark.parametrize("name", bounds.__all__)
def test_every_argument_out_of_range_is_named(name):
    assert np.isfinite(getattr(bounds, name)(**accepted(name))).all()
    for argument in parameters(name):
        for value in ARGUMENTS[argument][1]:
            if not (name == "corollary_1" and "empirical" in argument and value is NOT_IN_UNIT[-1]):
                assert_refused(name, argument, value)
    if "ys" in parameters(name) and parameters(name)["ys"].default is not None:
        assert_refused(name, "ys", None)


@pytest.mark.parametrize("argument", ["empirical_second_moment", "kl", "n", "delta"])
def test_the_printed_theorem_5_checks_its_arguments_too(argument):
    for value in ARGUMENTS[argument][1]:
        assert_refused("bounded_loss_radius", argument, value, form="printed")


@pytest.mark.parametrize(
    ("name", "argument", "least"),
    [
        ("pac_bayes_kl", "n", 8),
        ("mcallester", "n", 8),
        ("refined_pinsker", "n", 8),
        ("pac_bayes_quadratic", "n", 8),
        ("pac_bayes_lambda", "n", 8),
        ("bounded_loss_radius", "n", 8),
        ("enveloped_loss_bound", "n", 8),
        ("margin_cube_bound", "n", 8),
        ("margin_gaussian_bound", "n", 8),
        ("single_draw_bound", "n", 8),
        ("monte_carlo_bernstein", "draws", 2),
    ],
)
def test_a_sample_too_small_for_the_theorem_is_refused(name, argument, least):
    assert getattr(bounds, name)(**accepted(name) | {argument: least}) > 0
    assert_refused(name, argument, least - 1)


@pytest.mark.parametrize("name", ["linear_margin_bound", "margin_cube_bound"])
def test_a_margin_of_zero_is_refused(name):
    assert_refused(name, "gamma", 0)


def test_the_printed_cube_refuses_a_margin_that_would_make_its_kl_negative():
    assert bounds.linear_margin_bound(**accepted("linear_margin_bound") | {"gamma": 12, "dim": 3})
    assert_refused("linear_margin_bound", "gamma", math.nextafter(12, 13), dim=3)


@pytest.mark.parametrize(
    "name", ["bounded_loss_radius", "enveloped_loss_bound", "declared_moment_bound"]
)
def test_a_delta_whose_shares_would_underflow_is_refused(name):
    assert_refused(name, "delta", 5e-324)


@pytest.mark.parametrize(
    "method",
    ["mcallester", "refined-pinsker", "quadratic", "lambda", "catoni", "unexpected-bernstein"],
)
def test_a_one_sided_method_has_no_lower_side(method):
    assert_refused("enveloped_loss_bound", "side", "lower", method=method)


@pytest.mark.parametrize("convert", [np.float32, jnp.asarray], ids=["numpy", "jax"])
@pytest.mark.parametrize("name", bounds.__all__)
def test_float32_arguments_are_evaluated_in_float64(name, convert):
    """The accepted values are exact in float32, so only the arithmetic could differ."""
    plain, function = accepted(name), getattr(bounds, name)
    narrow = {k: v if isinstance(v, str) else convert(v) for k, v in plain.items()}
    assert function(**narrow) == function(**plain)


@pytest.mark.parametrize(
    "name", [name for name in bounds.__all__ if {"n", "delta"} <= {*parameters(name)}]
)
def test_arrays_broadcast_to_what_each_number_gives(name):
    function, plain = getattr(bounds, name), accepted(name)
    sizes, deltas = np.array([1000, 20_000, 10**6]), np.array([[0.1], [0.001]])
    expected = [[function(**plain | {"n": n, "delta": d}) for n in sizes] for (d,) in deltas]
    assert function(**plain | {"n": sizes, "delta": deltas}).tolist() == expected


def test_arrays_of_tails_and_of_unlike_shapes():
    shape = {"mean_gap": 2, "spread": 0.5}
    first, second = bounds.squared_loss_tails(clip=np.array([4, 9, 16]), **shape)
    assert (first[1], second[1]) == bounds.squared_loss_tails(clip=9, **shape)
    with pytest.raises(InputError, match="broadcast together"):
        bounds.kl_inverse_upper(np.zeros(2), np.ones(3))
