"""Every bound as a function from a trial to a claim, in tables by what the bound needs.

Where both sides hold together the claim has both, which is the harder one to pass.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from esbounds import bounds
from experiments.coverage.models import Draws
from experiments.coverage.trials import DELTA, Trial


class Claim(NamedTuple):
    """An interval [lower, upper] for the truth, and the sample's value that it was built on."""

    centre: float
    upper: float
    lower: float = -math.inf


Rule = Callable[[Any], Claim]
Table = dict[str, Rule]


def around(centre: float, radius: float) -> Claim:
    return Claim(centre, centre + radius, centre - radius)


def both_sides(centre: float, bound: Callable[..., float]) -> Claim:
    return Claim(centre, bound(side="upper"), bound(side="lower"))


def classical(t: Trial, name: str, *, two_sided: bool = False, **options: Any) -> Claim:
    terms = {"empirical_risk": t.risk, "kl": t.kl, "n": t.n, "delta": t.delta}
    bound = partial(getattr(bounds, name), **terms, **options)
    return both_sides(t.risk, bound) if two_sided else Claim(t.risk, bound())


def unexpected_bernstein(t: Trial) -> Claim:
    return classical(t, "unexpected_bernstein", empirical_second_moment=t.square)


def betting(t: Trial) -> Claim:
    moments = {"empirical_second_moment": t.square, "empirical_fourth_moment": t.clipped_fourth}
    return classical(t, "betting", **moments)


def theorem_5(t: Trial, form: str = "tight") -> Claim:
    terms = {"empirical_second_moment": t.square, "kl": t.kl, "n": t.n, "delta": t.delta}
    return around(t.risk, bounds.bounded_loss_radius(**terms, form=form))


def best(t: Trial, rules: list[Rule]) -> Claim:
    share = t._replace(delta=t.delta / len(rules))
    return Claim(t.observed, min(rule(share).upper for rule in rules))


def hold_out(t: Trial) -> Claim:
    return Claim(t.risk, bounds.hold_out(empirical_risk=t.risk, n=t.n, delta=t.delta))


def clopper_pearson(t: Trial) -> Claim:
    return Claim(t.risk, bounds.clopper_pearson(errors=round(t.risk * t.n), n=t.n, delta=t.delta))


def kl_interval(t: Trial) -> Claim:
    c = math.log(2 / t.delta) / t.n
    return Claim(t.risk, bounds.kl_inverse_upper(t.risk, c), bounds.kl_inverse_lower(t.risk, c))


def mcdiarmid(t: Trial) -> Claim:
    return around(t.risk, bounds.mcdiarmid_radius(differences=[1 / t.n] * t.n, delta=t.delta))


def radius(t: Trial, name: str, **options: Any) -> Claim:
    return around(t.risk, getattr(bounds, name)(variance_proxy=t.proxy, delta=t.delta, **options))


def one_y_radius(t: Trial, form: str) -> Claim:
    return radius(t, "efron_stein_radius", kl=t.kl, y=t.fixed_proxy / 10, form=form)


def grid_radius(t: Trial) -> Claim:
    return radius(t, "efron_stein_grid_radius", kl=t.kl, ys=bounds.y_grid(n=t.n))


def clipped(t: Trial, name: str, *, two_sided: bool, **options: Any) -> Claim:
    terms = {"clipped_second_moment": t.clipped_square, "kl": t.kl, "n": t.n, "delta": t.delta}
    clip = {"clip": t.clip, "clip_choices": t.clip_choices}
    bound = partial(getattr(bounds, name), **terms, **clip, **options)
    lower = bound(clipped_risk=t.clipped_risk_below, side="lower") if two_sided else -math.inf
    return Claim(t.observed, bound(clipped_risk=t.clipped_risk), lower)


def enveloped(t: Trial, *, two_sided: bool = False, **options: Any) -> Claim:
    known = {"tails": t.tails, "clipped_fourth_moment": t.clipped_fourth}
    return clipped(t, "enveloped_loss_bound", two_sided=two_sided, **known, **options)


def declared_moment(t: Trial, form: str = "tight") -> Claim:
    moment = t.second_moment
    return clipped(t, "declared_moment_bound", two_sided=True, second_moment=moment, form=form)


def monte_carlo_kl(d: Draws, side: str) -> Claim:
    end = bounds.monte_carlo_kl(
        mean=d.mean, draws=d.draws, delta=DELTA, ceiling=d.ceiling, side=side
    )
    return _one_side(d.mean, end, side)


def monte_carlo_bernstein(d: Draws, side: str) -> Claim:
    drawn = {"mean": d.mean, "mean_square": d.mean_square, "draws": d.draws, "ceiling": d.ceiling}
    return _one_side(d.mean, bounds.monte_carlo_bernstein(**drawn, delta=DELTA, side=side), side)


def shared_draws(d: Draws, counted: int) -> Claim:
    return monte_carlo_kl(d._replace(mean=d.shared_mean, draws=counted), "upper")


def _one_side(centre: float, end: float, side: str) -> Claim:
    return Claim(centre, end) if side == "upper" else Claim(centre, math.inf, end)


def one_catoni(lam: float) -> Table:
    """Catoni's bound at one λ. With no grid to pay for, it is the nearest of all to failing."""
    return {"Catoni, one λ": partial(classical, name="catoni", lambdas=[lam])}


BOUNDED: Table = {
    "Theorem 5, tight": theorem_5,
    "Theorem 5, printed": partial(theorem_5, form="printed"),
    "Theorem 5, sharp": partial(theorem_5, form="sharp"),
    "PAC-Bayes-kl": partial(classical, name="pac_bayes_kl", two_sided=True),
    "PAC-Bayes-kl, any n": partial(classical, name="pac_bayes_kl_any_n", two_sided=True),
    "McAllester": partial(classical, name="mcallester"),
    "refined Pinsker": partial(classical, name="refined_pinsker"),
    "quadratic": partial(classical, name="pac_bayes_quadratic"),
    "lambda": partial(classical, name="pac_bayes_lambda"),
    "Catoni": partial(classical, name="catoni"),
    "unexpected Bernstein": unexpected_bernstein,
    "betting": betting,
}
BOUNDED["best of 3"] = partial(best, rules=[theorem_5, BOUNDED["Catoni"], unexpected_bernstein])

FIXED_ZERO_ONE: Table = {
    "hold-out": hold_out,
    "Clopper-Pearson": clopper_pearson,
    "kl interval": kl_interval,
    "McDiarmid": mcdiarmid,
}

EXACT_PROXY: Table = {
    "radius, tight": partial(one_y_radius, form="tight"),
    "radius, printed": partial(one_y_radius, form="printed"),
    "radius, sharp": partial(one_y_radius, form="sharp"),
    "radius, y-grid": grid_radius,
}
Y_FREE: Table = {
    "radius, y-free": lambda t: radius(
        t, "efron_stein_y_free_radius", mean_variance_proxy=t.mean_proxy, kl=t.kl
    ),
}
FIXED_Y_FREE: Table = {
    "Theorem 1, y-free": lambda t: radius(
        t, "statistic_y_free_radius", mean_variance_proxy=t.mean_proxy
    ),
}

ENVELOPED: Table = {
    "Corollary 1, tight": partial(enveloped, two_sided=True),
    "Corollary 1, printed": partial(enveloped, two_sided=True, form="printed"),
    "Corollary 1, sharp": partial(enveloped, two_sided=True, form="sharp"),
    "clipped PAC-Bayes-kl": partial(enveloped, two_sided=True, method="pac-bayes-kl"),
    "clipped PAC-Bayes-kl, any n": partial(enveloped, two_sided=True, method="pac-bayes-kl-any-n"),
    "clipped McAllester": partial(enveloped, method="mcallester"),
    "clipped refined Pinsker": partial(enveloped, method="refined-pinsker"),
    "clipped quadratic": partial(enveloped, method="quadratic"),
    "clipped lambda": partial(enveloped, method="lambda"),
    "clipped Catoni": partial(enveloped, method="catoni"),
    "clipped unexpected Bernstein": partial(enveloped, method="unexpected-bernstein"),
    "clipped betting": partial(enveloped, method="betting"),
}
ENVELOPED["clipped best of 3"] = partial(
    best, rules=[enveloped, ENVELOPED["clipped Catoni"], ENVELOPED["clipped unexpected Bernstein"]]
)

DECLARED: Table = {
    "declared moment, tight": declared_moment,
    "declared moment, printed": partial(declared_moment, form="printed"),
    "declared moment, sharp": partial(declared_moment, form="sharp"),
}

MONTE_CARLO: Table = {
    "Monte-Carlo kl, upper": partial(monte_carlo_kl, side="upper"),
    "Monte-Carlo kl, lower": partial(monte_carlo_kl, side="lower"),
    "Monte-Carlo Bernstein, upper": partial(monte_carlo_bernstein, side="upper"),
    "Monte-Carlo Bernstein, lower": partial(monte_carlo_bernstein, side="lower"),
    "Monte-Carlo kl, one value a pass": lambda d: shared_draws(d, counted=d.passes),
}

STATISTIC: Table = {
    "Theorem 1, concentration": lambda s: around(s.found.value, s.found.radius),
    "Theorem 1, sharp": lambda s: around(s.sharp.value, s.sharp.radius),
}

# Each of these breaks one condition of a bound above.
PLUG_IN: Table = {
    "plug-in second moment": lambda t: grid_radius(t._replace(proxy=2 * t.square / t.n)),
}
PRIOR_FROM_THE_SAMPLE: Table = {
    "prior picked on the sample": lambda t: BOUNDED["PAC-Bayes-kl"](t._replace(kl=0.0)),
}
NO_TAIL: Table = {
    "clipped loss without its tail": lambda t: enveloped(t._replace(tails=(0.0, 0.0))),
}
SMALL_MOMENT: Table = {
    "declared moment 100 times too small": lambda t: declared_moment(
        t._replace(second_moment=t.second_moment / 100)
    ),
}
SHARED_DRAW: Table = {
    "shared draw counted once an example": lambda d: shared_draws(d, counted=d.draws),
}
