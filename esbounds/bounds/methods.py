"""Every method: a bound on Q[L] from a sample's moments, and how it divides its δ.

Certificates evaluate these in float64, and training differentiates them.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Literal, NamedTuple

from esbounds.bounds import classical, efron_stein, grids
from esbounds.bounds.binary_kl import lower_inverse, upper_inverse
from esbounds.bounds.efron_stein import Form
from esbounds.bounds.numerics import Real, lower_end

# What is known of a loss: that it lies in [0, 1], its tail, or its declared second moment.
Kind = Literal["bounded", "enveloped", "declared"]
Deltas = Mapping[str, float]

MEAN_EVENT = "monte-carlo-mean"
SQUARE_EVENT = "monte-carlo-square"


class Terms(NamedTuple):
    """What is known of one posterior and one loss. The defaults are those of a bounded loss."""

    mean: Real  # A₁ ≥ Q[mean min(ℓ, b)]; for an interval's lower end, a value below it
    square: Real  # A₂ ≥ Q[mean min(ℓ, b)²]
    kl: Real
    n: int
    ys: Sequence[float]
    lambdas: Sequence[float] = ()
    clip: Real = 1.0  # b
    clip_choices: int = 1  # G_b
    tail: float = 0.0  # τ₁(b)
    tail_square: float = 0.0  # τ₂(b)
    second_moment: float | None = None  # a declared m₂


Rule = Callable[[Terms, Deltas], Real]


class Method(NamedTuple):
    name: str
    form: Form | None
    kinds: tuple[Kind, ...]
    shares: Mapping[str, float]  # of δ, for each event that it rests on; fixed before any data
    upper: Rule
    lower: Rule | None = None  # rests on the same events as `upper`
    is_estimate: bool = False


def _corollary_1(t: Terms, deltas: Deltas, *, form: Form) -> Real:
    proxy = efron_stein.enveloped_variance_proxy(
        clipped_square=t.square,
        tail_square=t.tail_square,
        clip=t.clip,
        kl=t.kl,
        n=t.n,
        delta=deltas["second-moment"] / t.clip_choices,
    )
    return efron_stein.grid_radius(proxy, t.kl, deltas["radius"], t.ys, form)


def _declared_moment(t: Terms, deltas: Deltas, *, form: Form) -> Real:
    """Corollary 1 on min(ℓ, b), which is another loss for each b."""
    proxy = (t.square + t.second_moment) / t.n
    return efron_stein.grid_radius(proxy, t.kl, deltas["radius"] / t.clip_choices, t.ys, form)


def _plug_in(t: Terms, deltas: Deltas) -> Real:
    """Takes the sample's second moment for the population's, which no sample can justify."""
    proxy = 2 * t.square / t.n
    return t.mean + efron_stein.grid_radius(proxy, t.kl, deltas["radius"], t.ys, "tight")


def theorem_5_tight_radius(t: Terms, deltas: Deltas) -> Real:
    proxy = efron_stein.bounded_variance_proxy(t.square, t.kl, t.n, deltas["second-moment"])
    return efron_stein.grid_radius(proxy, t.kl, deltas["radius"], t.ys, "tight")


def _theorem_5_printed(t: Terms, deltas: Deltas) -> Real:
    return efron_stein.printed_bounded_radius(t.square, t.kl, t.n, deltas["theorem-5"])


def _y_free(t: Terms, deltas: Deltas) -> Real:
    """A loss in [0, 1] has V ≤ 1/n on every sample, so E[V] ≤ 1/n whatever the algorithm."""
    proxy = efron_stein.bounded_variance_proxy(t.square, t.kl, t.n, deltas["second-moment"])
    return efron_stein.y_free_radius(proxy, 1 / t.n, t.kl, deltas["radius"])


def _around_mean(radius: Rule) -> tuple[Rule, Rule]:
    """Clipping only lowers a loss, so the lower end owes nothing for the tail."""
    return (
        lambda t, deltas: t.mean + t.tail + radius(t, deltas),
        lambda t, deltas: lower_end(t.mean, radius(t, deltas)),
    )


def _on_clipped(event: str, row: Callable[[Terms, float], Real], *, upper: bool = True) -> Rule:
    """A bound for losses in [0, 1], applied to min(ℓ, b)/b at δ/G_b."""

    def rule(t: Terms, deltas: Deltas) -> Real:
        scaled = t._replace(mean=t.mean / t.clip, square=t.square / t.clip**2)
        return t.clip * row(scaled, deltas[event] / t.clip_choices) + (t.tail if upper else 0.0)

    return rule


def _from_kl(
    name: str,
    upper: Callable[[Real, Real], Real],
    lower: Callable[[float, float], float] | None = None,
    budget: Callable[[Real, int, float], Real] = classical.budget,
) -> Method:
    """A method that solves kl(Q[L̂]‖Q[L]) ≤ c for Q[L]."""

    def end(solve: Callable[[Real, Real], Real], *, upper: bool) -> Rule:
        return _on_clipped(
            "pac-bayes-kl", lambda t, delta: solve(t.mean, budget(t.kl, t.n, delta)), upper=upper
        )

    shares = {MEAN_EVENT: 0.25, "pac-bayes-kl": 0.75}
    ends = end(upper, upper=True), end(lower, upper=False) if lower else None
    return Method(name, None, _CLIPPABLE, shares, *ends)


def _catoni(t: Terms, delta: float) -> Real:
    return classical.catoni(t.mean, t.kl, t.n, delta, t.lambdas)


def _unexpected_bernstein(t: Terms, delta: float) -> Real:
    etas = grids.etas_from(t.lambdas)
    return classical.unexpected_bernstein(t.mean, t.square, t.kl, t.n, delta, etas)


_CLIPPABLE: tuple[Kind, ...] = ("bounded", "enveloped")
_COROLLARY_1 = {MEAN_EVENT: 0.2, SQUARE_EVENT: 0.05, "second-moment": 0.1, "radius": 0.65}
_DECLARED = {MEAN_EVENT: 0.2, SQUARE_EVENT: 0.05, "radius": 0.75}
_THEOREM_5 = {MEAN_EVENT: 0.15, SQUARE_EVENT: 0.05, "second-moment": 0.4, "radius": 0.4}

# Where a method has two forms, the first is its default.
# fmt: off
METHODS = (
    Method("efron-stein", "tight", ("enveloped",), _COROLLARY_1,
           *_around_mean(partial(_corollary_1, form="tight"))),
    Method("efron-stein", "printed", ("enveloped",), _COROLLARY_1,
           *_around_mean(partial(_corollary_1, form="printed"))),
    Method("efron-stein-declared-moment", "tight", ("declared",), _DECLARED,
           *_around_mean(partial(_declared_moment, form="tight"))),
    Method("efron-stein-declared-moment", "printed", ("declared",), _DECLARED,
           *_around_mean(partial(_declared_moment, form="printed"))),
    Method("theorem-5", "tight", ("bounded",), _THEOREM_5,
           *_around_mean(theorem_5_tight_radius)),
    Method("theorem-5", "printed", ("bounded",),
           {MEAN_EVENT: 0.15, SQUARE_EVENT: 0.05, "theorem-5": 0.8},
           *_around_mean(_theorem_5_printed)),
    Method("efron-stein-y-free", None, ("bounded",), _THEOREM_5, *_around_mean(_y_free)),
    _from_kl("pac-bayes-kl", upper_inverse, lower_inverse),
    _from_kl("pac-bayes-kl-any-n", upper_inverse, lower_inverse, classical.budget_for_any_n),
    _from_kl("mcallester", classical.mcallester),
    _from_kl("refined-pinsker", classical.refined_pinsker),
    _from_kl("quadratic", classical.quadratic),
    _from_kl("lambda", classical.with_lambda),
    Method("catoni", None, _CLIPPABLE, {MEAN_EVENT: 0.25, "catoni": 0.75},
           _on_clipped("catoni", _catoni)),
    Method("unexpected-bernstein", None, _CLIPPABLE,
           {MEAN_EVENT: 0.2, SQUARE_EVENT: 0.05, "unexpected-bernstein": 0.75},
           _on_clipped("unexpected-bernstein", _unexpected_bernstein)),
    Method("efron-stein-plug-in", "tight", ("enveloped",), {"radius": 1.0},
           _plug_in, is_estimate=True),
)
# fmt: on

USES_LAMBDAS = ("catoni", "unexpected-bernstein")


def method_named(name: str, form: Form | None = None) -> Method:
    return next(m for m in METHODS if m.name == name and form in (None, m.form))


def best_of(methods: Sequence[Method]) -> Method:
    """The least of methods that were named beforehand, each at an equal part of δ.

    They read the same weight draws, so each Monte-Carlo event is one event, with all its shares.
    """

    def booked_as(method: Method, event: str) -> str:
        return event if event in (MEAN_EVENT, SQUARE_EVENT) else f"{method.name}/{event}"

    def least(t: Terms, deltas: Deltas) -> Real:
        def own(method: Method) -> Deltas:
            return {e: deltas[booked_as(method, e)] for e in without_monte_carlo(method.shares)}

        return min(method.upper(t, own(method)) for method in methods)

    shares: dict[str, float] = {}
    for method in methods:
        for event, share in method.shares.items():
            key = booked_as(method, event)
            shares[key] = shares.get(key, 0.0) + share / len(methods)
    kinds = tuple(k for k in methods[0].kinds if all(k in method.kinds for method in methods))
    return Method("best", None, kinds, shares, least)


def without_monte_carlo(shares: Mapping[str, float]) -> dict[str, float]:
    return {e: share for e, share in shares.items() if e not in (MEAN_EVENT, SQUARE_EVENT)}
