"""One small function per method, from evidence and the events' shares of δ to a bound."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Literal, NamedTuple

from esbounds import certificate as ledger
from esbounds.bounds import classical, efron_stein, means
from esbounds.bounds.efron_stein import Form
from esbounds.certification.evidence import (
    BOUNDED_CROSS_ENTROPY,
    CROSS_ENTROPY,
    ZERO_ONE,
    Evidence,
)

Deltas = Mapping[str, float]


class Result(NamedTuple):
    sample_risk: float  # the measured mean with its Monte-Carlo slack
    bound: float


def corollary_1(e: Evidence, deltas: Deltas, *, form: Form) -> Result:
    mean = e.mean_at_most(deltas["monte-carlo-mean"])
    tail, tail_square = e.tails
    proxy = efron_stein.enveloped_variance_proxy(
        clipped_square=e.square_at_most(deltas["monte-carlo-square"]),
        tail_square=tail_square,
        clip=e.ceiling,
        kl=e.kl,
        n=e.n,
        delta=deltas["second-moment"] / e.clip_choices,
    )
    radius = efron_stein.grid_radius(proxy, e.kl, deltas["radius"], e.inputs.y_grid, form)
    return Result(mean, mean + tail + radius)


def plug_in(e: Evidence, deltas: Deltas) -> Result:
    """Takes the sample's second moment for the population's, which no sample can justify."""
    proxy = 2 * e.inputs.mean_square / e.n
    radius = efron_stein.grid_radius(proxy, e.kl, deltas["radius"], e.inputs.y_grid, "tight")
    return Result(e.empirical, e.empirical + radius)


def theorem_5_tight(e: Evidence, deltas: Deltas) -> Result:
    mean, square = _both_moments(e, deltas)
    proxy = efron_stein.bounded_variance_proxy(square, e.kl, e.n, deltas["second-moment"])
    radius = efron_stein.grid_radius(proxy, e.kl, deltas["radius"], e.inputs.y_grid, "tight")
    return Result(mean, mean + radius)


def theorem_5_printed(e: Evidence, deltas: Deltas) -> Result:
    mean, square = _both_moments(e, deltas)
    radius = efron_stein.printed_bounded_radius(square, e.kl, e.n, deltas["theorem-5"])
    return Result(mean, mean + radius)


def pac_bayes_kl(e: Evidence, deltas: Deltas) -> Result:
    mean = e.mean_at_most(deltas["monte-carlo-mean"])
    delta = deltas["pac-bayes-kl"] / e.clip_choices
    clipped = e.ceiling * classical.pac_bayes_kl(mean / e.ceiling, e.kl, e.n, delta)
    return Result(mean, clipped + e.tails[0])


def hold_out(e: Evidence, deltas: Deltas) -> Result:
    """Each example with its own draw is an i.i.d. trial, so there is no Monte-Carlo event.

    The clip comes from the prior alone, so its grid costs nothing.
    """
    mean = min(1.0, e.empirical / e.ceiling)
    clipped = e.ceiling * means.hoeffding_kl(mean, e.n, deltas["hold-out"])
    return Result(e.empirical, clipped + e.tails[0])


def exact_hold_out(e: Evidence, deltas: Deltas) -> Result:
    errors = round(e.empirical * e.n)
    return Result(e.empirical, classical.clopper_pearson(errors, e.n, deltas["hold-out"]))


def _both_moments(e: Evidence, deltas: Deltas) -> tuple[float, float]:
    mean = e.mean_at_most(deltas["monte-carlo-mean"])
    return mean, mean if e.loss == ZERO_ONE else e.square_at_most(deltas["monte-carlo-square"])


class Method(NamedTuple):
    name: str
    form: Form | None
    predictor: str
    losses: tuple[str, ...]
    shares: Mapping[str, float]
    compute: Callable[[Evidence, Deltas], Result]
    status: Literal["certified", "estimate"] = "certified"

    def shares_on(self, loss: str) -> dict[str, float]:
        shares = dict(self.shares)
        if loss == ZERO_ONE and "monte-carlo-square" in shares:  # it is its own square
            shares["monte-carlo-mean"] += shares.pop("monte-carlo-square")
        return shares


_UNBOUNDED = (CROSS_ENTROPY,)
_BOUNDED = (ZERO_ONE, BOUNDED_CROSS_ENTROPY)
_ALL = _UNBOUNDED + _BOUNDED

# fmt: off
METHODS = (
    Method("efron-stein", "tight", "stochastic", _UNBOUNDED,
           ledger.COROLLARY_1_SHARES, partial(corollary_1, form="tight")),
    Method("efron-stein", "printed", "stochastic", _UNBOUNDED,
           ledger.COROLLARY_1_SHARES, partial(corollary_1, form="printed")),
    Method("theorem-5", "tight", "stochastic", _BOUNDED,
           ledger.THEOREM_5_TIGHT_SHARES, theorem_5_tight),
    Method("theorem-5", "printed", "stochastic", _BOUNDED,
           ledger.THEOREM_5_PRINTED_SHARES, theorem_5_printed),
    Method("pac-bayes-kl", None, "stochastic", _ALL,
           ledger.PAC_BAYES_KL_SHARES, pac_bayes_kl),
    Method("efron-stein-plug-in", "tight", "stochastic", _UNBOUNDED,
           ledger.PLUG_IN_SHARES, plug_in, status="estimate"),
    Method("hold-out", None, "prior", _ALL,
           ledger.HOLD_OUT_SHARES, hold_out),
    Method("hold-out", None, "prior-mean", (ZERO_ONE,),
           ledger.HOLD_OUT_SHARES, exact_hold_out),
)
# fmt: on
