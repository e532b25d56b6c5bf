"""Every public formula against mpmath: on the safe side of the truth, and close to it."""

import itertools
import math

import oracle
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import seeded

from esbounds import bounds
from esbounds.bounds.methods import METHODS

RISKS = [0, 5e-324, 1e-12, 0.02, 0.5, 0.9, 1 - 1e-12, 1 - 2**-53, 1]
FEW_RISKS = [0, 1e-12, 0.02, 1 - 2**-53, 1]
KLS, SIZES, DELTAS = [0, 12.5, 1e7], [8, 30_000, 10**9], [1e-12, 0.035, 0.9]
SIDES, FORMS = ["upper", "lower"], ["tight", "printed"]
PROXIES = [0, 1e-18, 3e-5, 1, 1e6]
YS = [1e-12, 1e-7, 1e-2]


def every(**values):
    return [dict(zip(values, case, strict=True)) for case in itertools.product(*values.values())]


def joined(*tables):
    return [
        {name: value for part in parts for name, value in part.items()}
        for parts in itertools.product(*tables)
    ]


def capped(formula):
    return lambda *arguments: min(1, formula(*arguments))


def theorem_5(s, kl, n, delta, form):
    return {"printed": oracle.theorem_5, "tight": oracle.theorem_5_tight}[form](s, kl, n, delta)


SETTINGS = every(kl=KLS, n=SIZES, delta=DELTAS)
SMALL_SIZES = every(kl=[0, 0.5], n=[1, 2, 7], delta=[0.5])
CLASSICAL = joined(every(empirical_risk=RISKS), SETTINGS)
CLASSICAL_ANY_N = joined(every(empirical_risk=RISKS), SETTINGS + SMALL_SIZES)
BUDGETS = every(q=RISKS, c=[0, 1e-18, 1e-9, 1e-3, 1, 50, 700, 1e7])
# A₁ and A₂ as shares of b and b². A clip of 3.7 makes the rescaling inexact.
CLIPPED = [
    {"clipped_risk": q * b, "clipped_second_moment": s * b**2, "clip": b, "clip_choices": choices}
    for q, s, b, choices in [
        (0, 0, 12.0, 1),
        (1e-12, 1e-20, 3.7, 24),
        (0.025, 0.003, 3.7, 24),
        (1, 1, 1e4, 5),
    ]
]
ENVELOPED = joined(CLIPPED, every(tails=[(0, 0), (1e-3, 0.07)]), SETTINGS)
SAMPLES, TINY_SAMPLES = every(n=SIZES, delta=DELTAS), every(n=[1, 2, 7], delta=[0.5])
# At the centre, on the faces, next to them, and with three classes.
CUBES = [
    *every(weights=[[0.0], [1.0, -1.0], [1 - 2**-53, -0.999, 0.3, 1e-300]], classes=[2]),
    {"weights": [[1.0, -1.0, 0.2], [0.0, 0.9, -1.0]], "classes": 3},
]
# From far inside the cube to far beyond it; r = 1 and r = 2 just reach a face.
HALF_WIDTHS = [
    {"gamma": gamma, "l1_bound": l1_bound}
    for gamma, l1_bound in [(1e-60, 1e60), (1e-9, 3.7), (0.1, 3.7), (2, 1), (4, 1), (1e60, 1e-60)]
]

# Each oracle takes a case's values in order.
FORMULAS = {
    "kl_inverse_upper": (oracle.kl_inverse, BUDGETS),
    "kl_inverse_lower": (lambda q, c: oracle.kl_inverse(q, c, "lower"), BUDGETS),
    "pac_bayes_kl": (oracle.maurer, joined(CLASSICAL, every(side=SIDES))),
    "pac_bayes_kl_any_n": (
        oracle.any_n,
        joined(every(empirical_risk=FEW_RISKS), SETTINGS + SMALL_SIZES, every(side=SIDES)),
    ),
    "mcallester": (capped(oracle.mcallester), CLASSICAL),
    "refined_pinsker": (capped(oracle.refined_pinsker), CLASSICAL),
    "pac_bayes_quadratic": (capped(oracle.quadratic), CLASSICAL),
    "pac_bayes_lambda": (
        capped(oracle.thiemann),
        joined(CLASSICAL, every(lam=[None, 1e-4, 0.3, 1.999])),
    ),
    "catoni": (
        capped(oracle.catoni),
        joined(CLASSICAL_ANY_N, every(lambdas=[None, [1e-7], [0.1, 2, 900]])),
    ),
    "unexpected_bernstein": (
        capped(oracle.unexpected_bernstein),
        joined(
            every(empirical_risk=FEW_RISKS, empirical_second_moment=[0, 0.003, 1]),
            SETTINGS + SMALL_SIZES,
            every(etas=[None, [1e-4], [1e-9, 0.4, 1 - 1e-9]]),
        ),
    ),
    "betting": (
        capped(oracle.betting),
        joined(
            every(
                empirical_risk=FEW_RISKS,
                empirical_second_moment=[0, 0.003, 1],
                empirical_fourth_moment=[None, 1e-4],
            ),
            SETTINGS + SMALL_SIZES,
        ),
    ),
    "hold_out": (oracle.hoeffding, every(empirical_risk=RISKS, n=[1, *SIZES], delta=DELTAS)),
    "monte_carlo_kl": (
        oracle.hoeffding,
        [
            case
            for top in (1, 3.7)
            for case in every(
                mean=[top * q for q in FEW_RISKS],
                draws=[1, *SIZES],
                delta=DELTAS,
                ceiling=[top],
                side=SIDES,
            )
        ],
    ),
    "mcdiarmid_radius": (
        oracle.mcdiarmid,
        every(differences=[[0], [1e-200] * 2, [0.01] * 100, [0, 3, 1e200]], delta=DELTAS),
    ),
    "efron_stein_radius": (
        lambda v, kl, delta, y, form: oracle.radius(v, kl, delta, [y], form),
        every(variance_proxy=PROXIES, kl=KLS, delta=DELTAS, y=YS, form=FORMS),
    ),
    "efron_stein_grid_radius": (
        oracle.radius,
        every(variance_proxy=PROXIES, kl=KLS, delta=DELTAS, ys=[YS, [5.0, 1e-5]], form=FORMS),
    ),
    "efron_stein_y_free_radius": (
        oracle.y_free,
        every(variance_proxy=PROXIES, mean_variance_proxy=PROXIES, kl=KLS, delta=DELTAS),
    ),
    "statistic_y_free_radius": (
        oracle.y_free_of_one,
        every(variance_proxy=PROXIES, mean_variance_proxy=PROXIES, delta=DELTAS),
    ),
    "bounded_loss_radius": (
        theorem_5,
        joined(every(empirical_second_moment=[*FEW_RISKS, 0.45]), SETTINGS, every(form=FORMS))
        + joined(every(empirical_second_moment=RISKS), SMALL_SIZES, every(form=["printed"])),
    ),
    "theorem_5": (
        lambda q, *rest: min(1, q + theorem_5(*rest)),
        joined(
            every(empirical_risk=[0, 0.5], empirical_second_moment=[0.02]),
            SETTINGS,
            every(form=FORMS),
        ),
    ),
    "corollary_1": (
        lambda q, s, m2, kl, n, delta, form: (
            q + oracle.radius((s + m2) / n, kl, delta, [16.0**k for k in range(-18, 14)], form)
        ),
        joined(
            every(empirical_risk=[0, 7.5], empirical_second_moment=[60.0], second_moment=[0, 1e4]),
            SETTINGS,
            every(form=[*FORMS, "sharp"]),
        ),
    ),
    "enveloped_loss_bound": (
        oracle.corollary_1,
        joined(ENVELOPED, every(form=FORMS, ys=[None, YS], side=SIDES)),
    ),
    "declared_moment_bound": (
        oracle.declared_moment,
        joined(
            CLIPPED,
            every(second_moment=[0, 0.7]),
            SETTINGS + SMALL_SIZES[:1],
            every(form=FORMS, ys=[None, YS], side=SIDES),
        ),
    ),
    "linear_margin_bound": (
        capped(oracle.printed_cube),
        joined(
            every(margin_loss=RISKS),
            [
                {"dim": d, "gamma": g}
                for d in (1, 50, 10**6)
                for g in (1e-60, 0.1, 3.999 * d, 4 * d)
            ],
            SAMPLES + TINY_SAMPLES,
        ),
    ),
    "margin_cube_bound": (
        oracle.tight_cube,
        joined(every(margin_loss=FEW_RISKS), CUBES, HALF_WIDTHS, SAMPLES),
    ),
    "margin_gaussian_bound": (
        capped(oracle.gaussian_head),
        joined(every(surrogate_risk=RISKS, kl=KLS, shift=[-10, -5, -1, 0, 2, 8.2, 40]), SAMPLES),
    ),
    "single_draw_bound": (
        oracle.single_draw,
        joined(every(empirical_risk=RISKS, log_density_ratio=[-1e7, -20, -1.5, *KLS]), SAMPLES),
    ),
    "majority_vote_bound": (capped(oracle.majority_vote), every(stochastic_risk=RISKS)),
    "gibbs_posterior_bound": (
        oracle.theorem_8,
        joined(
            every(empirical_risk=RISKS, gamma=[0, 1e-9, 0.5, 1, 1000, 1e9, 1e60]),
            SAMPLES + TINY_SAMPLES,
        ),
    ),
}
CHECKED_BY_A_TEST_OF_THEIR_OWN = set()


def checks(name):
    CHECKED_BY_A_TEST_OF_THEIR_OWN.add(name)
    return lambda test: test


def assert_just_outside(value, truth, side="upper", *, relative=1e-10, absolute=1e-320, case=None):
    excess = value - truth if side == "upper" else truth - value
    assert type(value) is float
    assert value >= 0, case
    assert excess >= 0, f"{value} is on the unsafe side of {truth} at {case}"
    assert excess <= relative * truth + absolute, f"{value} is far from {truth} at {case}"


def assert_agrees(name, formula, cases):
    for case in cases:
        side = case.get("side", "lower" if name.endswith("lower") else "upper")
        # A lower end is a difference, which is only as exact as its larger term.
        absolute = 1e-320 + (side == "lower") * 1e-11 * case.get("clipped_risk", 0)
        value, truth = getattr(bounds, name)(**case), formula(*case.values())
        assert_just_outside(value, truth, side, absolute=absolute, case=case)


@checks("hold_out_betting")
@pytest.mark.parametrize("errors", [1, 6, 40])
def test_the_best_bet_on_errors_is_the_kl_bound(errors):
    found = bounds.hold_out_betting(losses=[1] * errors + [0] * (60 - errors), delta=0.1)
    assert_just_outside(found, oracle.hoeffding(errors / 60, 60, 0.1), relative=1e-7)


def test_every_public_name_has_an_oracle():
    with_cases = {name for name, (_, cases) in FORMULAS.items() if cases}
    assert with_cases | CHECKED_BY_A_TEST_OF_THEIR_OWN == set(bounds.__all__)


def test_every_method_for_an_enveloped_loss_has_an_oracle():
    names = {m.name for m in METHODS if "enveloped" in m.losses and not m.is_estimate}
    assert names == {"efron-stein", "betting", *oracle.CLIPPED_ROWS}  # betting is in row_oracle


@pytest.mark.parametrize("name", FORMULAS)
def test_the_formula_is_just_outside_the_truth(name):
    assert_agrees(name, *FORMULAS[name])


@pytest.mark.parametrize("method", oracle.CLIPPED_ROWS)
def test_a_classical_method_on_a_clipped_loss_is_just_outside_the_truth(method):
    sides = SIDES if method.startswith("pac-bayes-kl") else ["upper"]
    cases = joined(ENVELOPED, every(method=[method], side=sides))
    assert_agrees("enveloped_loss_bound", oracle.clipped_row, cases)


@pytest.mark.parametrize(
    ("name", "defaults"),
    [
        ("pac_bayes_kl", {"side": "upper"}),
        ("pac_bayes_kl_any_n", {"side": "upper"}),
        ("monte_carlo_kl", {"side": "upper", "ceiling": 1}),
        ("efron_stein_radius", {"form": "tight"}),
        ("efron_stein_grid_radius", {"form": "tight"}),
        ("bounded_loss_radius", {"form": "printed"}),
        ("enveloped_loss_bound", {"side": "upper", "form": "tight"}),
        ("declared_moment_bound", {"side": "upper", "form": "tight"}),
    ],
)
def test_leaving_an_option_out_gives_the_documented_bound(name, defaults):
    function, (_, cases) = getattr(bounds, name), FORMULAS[name]
    matching = [case for case in cases if defaults.items() <= case.items()]
    assert matching
    for case in matching:
        assert function(**{k: v for k, v in case.items() if k not in defaults}) == function(**case)


@seeded
@given(st.floats(0, 1), st.floats(-18, 4))
def test_kl_inverses_never_fall_inside_the_root(q, exponent):
    c = 10**exponent
    upper, lower = bounds.kl_inverse_upper(q, c), bounds.kl_inverse_lower(q, c)
    assert 0 <= lower <= q <= upper <= 1
    assert upper == 1 or oracle.kl(q, upper) >= c
    assert lower == 0 or oracle.kl(q, lower) >= c


def test_kl_inverses_at_the_ends():
    assert bounds.kl_inverse_upper(1, 0.1) == bounds.kl_inverse_upper(0.2, math.inf) == 1
    assert bounds.kl_inverse_lower(0, 0.1) == bounds.kl_inverse_lower(0.2, math.inf) == 0
    assert bounds.kl_inverse_upper(0.3, 0) == bounds.kl_inverse_lower(0.3, 0) == 0.3


@pytest.mark.parametrize("risk", FEW_RISKS)
def test_a_density_ratio_that_cancels_the_confidence_term_stays_safe(risk):
    for sample, offset in itertools.product(SAMPLES, [-1e-9, -4e-15, 0, 4e-15, 1e-13, 1e-9, 1e-3]):
        ratio = offset - math.log(2 * math.sqrt(sample["n"]) / sample["delta"])
        value = bounds.single_draw_bound(empirical_risk=risk, log_density_ratio=ratio, **sample)
        truth, ceiling = (oracle.single_draw(risk, ratio + e, **sample) for e in (0, 1e-12))
        assert truth <= value <= ceiling * (1 + 1e-10), (sample, offset)


@checks("monte_carlo_bernstein")
@pytest.mark.parametrize("side", SIDES)
@pytest.mark.parametrize("top", [1, 3.7])
def test_empirical_bernstein_is_just_outside_the_truth(top, side):
    for q, spread in itertools.product(RISKS, [0, 1e-14, 0.1, 1]):
        mean, square = top * q, top**2 * min(1, q**2 + spread * q * (1 - q))
        for case in every(
            mean=[mean], mean_square=[square], draws=[2, *SIZES], delta=DELTAS, ceiling=[top]
        ):
            value = bounds.monte_carlo_bernstein(**case, side=side)
            truth = oracle.bernstein_end(*case.values(), side)
            # A variance under 10⁻¹² of the mean square is rounding noise, and is raised to that.
            noise = math.sqrt(3e-12 * square * math.log(2 / case["delta"]) / (case["draws"] - 1))
            absolute = 1e-11 * mean + (noise if spread * (1 - q) < 1e-3 else 0) + 1e-320
            assert_just_outside(value, truth, side, absolute=absolute, case=case)


@checks("clopper_pearson")
@pytest.mark.parametrize(
    ("errors", "n"),
    [
        *[(0, 1), (0, 8), (3, 8), (7, 8), (17, 750), (400, 30_000), (29_999, 30_000)],
        *[(errors, 10**9) for errors in (0, 1, 3, 10, 2 * 10**7, 5 * 10**8, 10**9 - 2)],
        # SciPy's inverse of the beta distribution is far off where a shape is exactly 1000.
        *[(999, 10**6), (999, 10**9), (10**9 - 1000, 10**9)],
    ],
)
def test_clopper_pearson_is_just_above_the_rate_that_leaves_delta_in_the_tail(errors, n):
    for delta in DELTAS:
        p = bounds.clopper_pearson(errors=errors, n=n, delta=delta)
        assert p <= 1
        assert oracle.binomial_tail(errors, n, p) <= delta, f"unsafe at δ = {delta}"
        assert oracle.binomial_tail(errors, n, p * (1 - 1e-7)) > delta, f"loose at δ = {delta}"


@pytest.mark.parametrize("n", [1, *SIZES])
def test_clopper_pearson_is_one_when_every_example_is_wrong(n):
    assert bounds.clopper_pearson(errors=n, n=n, delta=0.9) == 1


# Standard deviations from the threshold to the clip.
DEVIATIONS = [-1.5, 0, 0.7, 6, 29]


@checks("cross_entropy_tails")
@pytest.mark.parametrize("deviations", DEVIATIONS)
@pytest.mark.parametrize(("classes", "gap", "spread"), [(2, 0, 0.3), (1000, 40, 7), (4, 40, 1e-9)])
def test_cross_entropy_tails_are_just_above_their_integrals(classes, gap, spread, deviations):
    clip = math.log(classes) + gap + deviations * spread
    tails = bounds.cross_entropy_tails(clip=clip, classes=classes, mean_gap=gap, spread=spread)
    for power, value in zip((1, 2), tails, strict=True):
        truth = oracle.tail(power, clip, classes, gap, spread)
        assert_just_outside(value, truth, relative=tail_tolerance(clip, spread))


@checks("squared_loss_tails")
@pytest.mark.parametrize("deviations", DEVIATIONS)
@pytest.mark.parametrize(("gap", "spread"), [(2, 0.5), (300, 170), (5, 1e-9)])
def test_squared_loss_tails_are_just_above_their_integrals(gap, spread, deviations):
    root = gap + deviations * spread
    tails = bounds.squared_loss_tails(clip=root**2, mean_gap=gap, spread=spread)
    for power, value in zip((1, 2), tails, strict=True):
        truth = oracle.squared_tail(power, root**2, gap, spread)
        assert_just_outside(value, truth, relative=tail_tolerance(root, spread))


def tail_tolerance(position, spread):
    """A narrow tail magnifies the rounding of where it starts."""
    return 1e-7 + 1e-13 * position / spread


def test_the_squared_loss_of_a_centred_prediction_has_the_moments_of_a_normal():
    tails = bounds.squared_loss_tails(clip=1e-60, mean_gap=0, spread=2)
    for value, truth in zip(tails, [2**2, 3 * 2**4], strict=True):
        assert_just_outside(value, truth, relative=1e-7)


@pytest.mark.parametrize("deviations", [31, 45])
def test_tails_too_far_out_to_compute_are_tiny_and_still_safe(deviations):
    clip = math.log(10) + 5 + deviations
    entropy = bounds.cross_entropy_tails(clip=clip, classes=10, mean_gap=5, spread=1)
    squared = bounds.squared_loss_tails(clip=(5 + deviations) ** 2, mean_gap=5, spread=1)
    for power in (1, 2):
        assert oracle.tail(power, clip, 10, 5, 1) <= entropy[power - 1] < 1e-190
        assert (
            oracle.squared_tail(power, (5 + deviations) ** 2, 5, 1) <= squared[power - 1] < 1e-190
        )


@checks("y_grid")
@pytest.mark.parametrize("ratio", [1.5, 2, 4, 10])
def test_the_y_grid_runs_from_one_over_n_squared_to_one_over_n(ratio):
    for n in [1, 63, 64, 65, 1000, *SIZES]:
        expected = [float(y) for y in oracle.default_ys(n, ratio)]
        assert bounds.y_grid(n=n, ratio=ratio) == pytest.approx(expected, rel=1e-13, abs=0)
