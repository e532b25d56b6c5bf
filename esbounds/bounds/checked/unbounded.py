"""Bounds on a non-negative loss with no upper limit, from its moments when clipped at b.

b may be chosen from the posterior, among `clip_choices` values that were declared in advance.
"""

from collections.abc import Iterable

from esbounds.bounds import classical, grids
from esbounds.bounds.checked import arguments as check
from esbounds.bounds.efron_stein import FORMS
from esbounds.bounds.envelope import CrossEntropyEnvelope, SquaredEnvelope
from esbounds.bounds.method import POWERS, Form, Method, Terms, reach
from esbounds.bounds.methods import METHODS, method_named
from esbounds.bounds.numerics import Grid, Real, Side, round_down, round_up
from esbounds.errors import InputError

_OF_MOMENTS = [m for m in METHODS if m.statistics.items() <= POWERS.items() and not m.is_estimate]
_ENVELOPED = tuple(dict.fromkeys(m.name for m in _OF_MOMENTS if "enveloped" in m.losses))


@check.over_arrays
def cross_entropy_tails(
    *, clip: Real, classes: Real, mean_gap: Real, spread: Real
) -> tuple[Real, Real]:
    """τ₁(b) and τ₂(b): the most that clipping at b hides of the mean loss and of its square.

    Needs, at every input, Gaussian differences of logits with means of at most M = `mean_gap`
    and standard deviations of at most s = `spread`. Then for t ≥ ln K + M,
    P(ℓ > t) ≤ (K − 1)·Φ(−(t − ln K − M)/s), and τ_p(b) = ∫_b^∞ p·t^(p−1)·P(ℓ > t) dt.

    >>> [round(t, 4) for t in cross_entropy_tails(clip=10, classes=10, mean_gap=5, spread=1)]
    [0.0096, 0.1979]
    """
    envelope = CrossEntropyEnvelope(check.count("classes", classes, 2), *_shape(mean_gap, spread))
    return envelope.tails(check.magnitude("clip", clip))


@check.over_arrays
def squared_loss_tails(*, clip: Real, mean_gap: Real, spread: Real) -> tuple[Real, Real]:
    """τ₁(b) and τ₂(b) of the squared error, as in `cross_entropy_tails`.

    Needs, at every example, a Gaussian prediction whose mean is within M = `mean_gap` of the
    target, and whose standard deviation is at most s = `spread`. Then for t ≥ M²,
    P(ℓ > t) ≤ 2·Φ(−(√t − M)/s).

    >>> [round(t, 4) for t in squared_loss_tails(clip=9, mean_gap=2, spread=0.5)]
    [0.0538, 1.0899]
    """
    return SquaredEnvelope(*_shape(mean_gap, spread)).tails(check.magnitude("clip", clip))


@check.over_arrays
def enveloped_loss_bound(
    *,
    clipped_risk: Real,
    clipped_second_moment: Real,
    clip: Real,
    clip_choices: Real,
    tails: tuple[Real, Real],
    kl: Real,
    n: Real,
    delta: Real,
    method: str = "efron-stein",
    form: Form = "tight",
    ys: Iterable[Real] | None = None,
    side: Side = "upper",
    clipped_fourth_moment: Real | None = None,
    centre: Real | None = None,
) -> Real:
    """Q[L] ≤ A₁ + τ₁ + the radius at V = (A₂ + τ₂ + m₂)/n, with probability 1 − δ, for all Q.

    Here m₂ = b²·kl⁺(A₂/b², (KL + ln(2√n·G_b/δ′))/n) + τ₂, with δ′ = 2δ/15, and the radius gets the
    rest of δ. Needs n ≥ 8 i.i.d. examples that the prior never saw.
    Source: Kuzborskij and Szepesvári, "Efron-Stein PAC-Bayesian Inequalities", Corollary 1.

    Args:
        clipped_risk: A₁ ≥ Q[mean min(ℓ, b)]; for the lower side, a value that is at most that.
        clipped_second_moment: A₂ ≥ Q[mean min(ℓ, b)²].
        clip: b.
        clip_choices: G_b, the size of the declared grid that b was chosen from.
        tails: τ₁(b) and τ₂(b), true at every input, as from `cross_entropy_tails`.
        kl: KL(Q‖P).
        n: the number of examples.
        delta: the probability of failure.
        method: or a classical one, such as "pac-bayes-kl" or "catoni". That gives b times its
            formula on min(ℓ, b)/b at δ/G_b, not capped at 1, plus τ₁.
        form: of the Efron-Stein radius. The sharp one bounds m₂ by `betting`, and is the
            one that the certificates use.
        ys: its declared grid; by default `y_grid(n=n)`.
        side: the two sides hold together.
        clipped_fourth_moment: at least Q[mean min(ℓ, b)⁴], for betting; by default b²·A₂.
        centre: for the sharp form, a loss c that depends neither on the examples nor on b. The
            second and fourth moments are then those of min(ℓ, b) − c.

    >>> round(enveloped_loss_bound(clipped_risk=0.3, clipped_second_moment=0.5, clip=12,
    ...     clip_choices=24, tails=(1e-5, 1e-3), kl=10, n=30_000, delta=0.05), 4)
    0.3407
    """
    n = check.count("n", n, classical.FEWEST_EXAMPLES)
    hidden = check.each("tails", tails, check.non_negative)
    if len(hidden) != 2:
        raise InputError(f"tails must be the pair τ₁, τ₂, not {tails!r}")
    terms = _terms(clip, clip_choices, kl, n, ys, default_ys=grids.y_grid(n, 4))
    terms = terms._replace(tail=hidden[0], tail_square=hidden[1], lambdas=grids.lambda_grid(n))
    form = check.one_of("form", form, FORMS)
    name = check.one_of("method", method, _ENVELOPED)
    theorem = method_named(name, form if name == "efron-stein" else None)
    if centre is not None:
        if not theorem.is_centred:
            raise InputError("centre must be left out, except for the sharp form of efron-stein")
        terms = terms._replace(centre=check.up_to("centre", centre, terms.clip) / terms.clip)
    moments = clipped_risk, clipped_second_moment
    return _evaluate(theorem, *moments, terms, delta, side, clipped_fourth_moment)


@check.over_arrays
def declared_moment_bound(
    *,
    clipped_risk: Real,
    clipped_second_moment: Real,
    clip: Real,
    clip_choices: Real,
    second_moment: Real,
    kl: Real,
    n: Real,
    delta: Real,
    form: Form = "tight",
    ys: Iterable[Real] | None = None,
    side: Side = "upper",
) -> Real:
    """Q[L] ≤ A₁ + m₂/(4b) + the radius at V = (A₂ + m₂)/n and δ/G_b, with probability 1 − δ.

    It is conditional on m₂ = `second_moment` being at least Q[E ℓ²], a moment of the population
    that no sample reveals. It needs no tail, since (ℓ − b)₊ ≤ ℓ²/(4b). The other arguments are
    those of `enveloped_loss_bound`; the default `ys` are 16^k for k from −18 to 13.

    >>> round(declared_moment_bound(clipped_risk=0.3, clipped_second_moment=0.5, clip=64,
    ...     clip_choices=1, second_moment=1, kl=10, n=30_000, delta=0.05), 4)
    0.3473
    """
    terms = _terms(clip, clip_choices, kl, check.count("n", n, 1), ys, default_ys=grids.WIDE_YS)
    moment = check.non_negative("second_moment", second_moment)
    terms = terms._replace(second_moment=moment)
    method = method_named("efron-stein-declared-moment", check.one_of("form", form, FORMS))
    return _evaluate(method, clipped_risk, clipped_second_moment, terms, delta, side)


def _shape(mean_gap: Real, spread: Real) -> tuple[Real, Real]:
    return check.up_to("mean_gap", mean_gap, 1e60), check.magnitude("spread", spread)


def _terms(
    clip: Real, choices: Real, kl: Real, n: Real, ys: Iterable[Real] | None, default_ys: Grid
) -> Terms:
    return Terms(
        kl=check.non_negative("kl", kl),
        n=n,
        ys=default_ys if ys is None else check.each("ys", ys, check.positive),
        clip=check.magnitude("clip", clip),
        clip_choices=check.count("clip_choices", choices, 1),
    )


def _evaluate(
    method: Method,
    risk: Real,
    square: Real,
    terms: Terms,
    delta: Real,
    side: Side,
    fourth: Real = None,
) -> Real:
    """The method's bound, with all of δ for its own events: the caller paid for any sampling."""
    furthest = terms.clip * reach(terms.centre)
    means = {
        "mean": check.up_to("clipped_risk", risk, terms.clip) / terms.clip,
        "square": check.up_to("clipped_second_moment", square, furthest**2) / furthest**2,
    }
    means["fourth"] = means["square"]
    if fourth is not None:
        means["fourth"] = check.non_negative("clipped_fourth_moment", fourth) / furthest**4
    delta, total = check.divisible_delta(delta), sum(method.shares[e] for e in method.events)
    deltas = {event: delta * method.shares[event] / total for event in method.events}
    if check.side(side) == "lower" and not method.two_sided:
        raise InputError(f"side must be 'upper' for the method {method.name!r}")
    bound = check.nan_if_any(method.bound(means, terms, deltas, side), *means.values(), *terms)
    return round_up(bound) if side == "upper" else round_down(bound)
