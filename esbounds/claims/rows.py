"""Which rows a piece of evidence admits, and each row's δ ledger and arithmetic."""

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from esbounds.bounds import classical, derandomized, means
from esbounds.bounds.method import MEAN, Deltas, Method, Terms
from esbounds.bounds.methods import METHODS, best_of, method_named
from esbounds.bounds.numerics import Side
from esbounds.claims.certificate import Status
from esbounds.claims.evidence import Evidence, required
from esbounds.errors import InputError
from esbounds.loss_names import ZERO_ONE

MEAN_EVENT, SQUARE_EVENT = "monte-carlo-mean", "monte-carlo-square"
LOWER_MEAN_EVENT = "monte-carlo-mean-lower"


class Result(NamedTuple):
    sample_risk: float  # the measured mean with its Monte-Carlo slack
    bound: float


class Row(NamedTuple):
    method: Method
    evidence: Evidence
    end: Side | None = None  # of a two-sided interval, whose two rows share one ledger
    members: tuple[str, ...] = ()  # of `best`

    @property
    def id(self) -> str:
        parts = self.evidence.predictor, self.evidence.loss, self.method.name, self.method.form
        return "/".join(filter(None, (*parts, self.end and f"interval-{self.end}")))

    @property
    def side(self) -> Side:
        return self.end or "upper"

    @property
    def status(self) -> Status:
        if self.method.is_estimate:
            return "estimate"
        return "conditional" if self.evidence.is_conditional else "certified"

    @property
    def uses_lambdas(self) -> bool:
        return self.method.takes("lambdas")

    @property
    def shares(self) -> dict[str, float]:
        shares = dict(self.method.shares)
        if self.end:
            shares[MEAN_EVENT] = shares[LOWER_MEAN_EVENT] = shares[MEAN_EVENT] / 2
        if self.evidence.loss == ZERO_ONE and SQUARE_EVENT in shares:  # it is its own square
            shares[MEAN_EVENT] += shares.pop(SQUARE_EVENT)
        return shares

    def is_vacuous(self, bound: float) -> bool:
        return bound <= 0 if self.side == "lower" else bound >= self.evidence.chance

    def capped(self, bound: float) -> float:
        most = 1.0 if self.evidence.kind == "bounded" else self.evidence.inputs.loss_bound
        return min(most or math.inf, bound)

    def evaluate(self, spent: Deltas) -> Result:
        tried = self.evidence.inputs.priors
        deltas = {event: share / tried for event, share in spent.items()}
        if min(deltas.values()) < 1e-300:
            raise InputError("a share of delta is too small for float64")
        with np.errstate(all="ignore"):
            means, terms = self._terms(deltas)
            bound = float(self.method.bound(means, terms, deltas, self.side))
        if not math.isfinite(bound):
            raise InputError(
                f"the {self.method.name} bound on the {self.evidence.loss} loss is not finite"
            )
        return Result(means["mean"] * terms.clip, self.capped(bound))

    def _terms(self, deltas: Deltas) -> tuple[dict[str, float], Terms]:
        e, inputs = self.evidence, self.evidence.inputs
        mean = e.mean_bound(deltas[MEAN_EVENT], "upper") if MEAN_EVENT in deltas else e.empirical
        if self.method.is_estimate:
            square = inputs.mean_square
        elif SQUARE_EVENT in deltas:
            square = e.square_at_most(deltas[SQUARE_EVENT])
        else:  # no event was booked for it, but ℓ² ≤ b·ℓ surely
            square = e.ceiling * mean
        if self.side == "lower":
            mean = e.mean_bound(deltas[LOWER_MEAN_EVENT], "lower")
        tail, tail_square = e.tails
        return {"mean": mean / e.ceiling, "square": square / e.ceiling**2}, Terms(
            kl=e.kl,
            n=e.n,
            ys=inputs.y_grid,
            lambdas=required(inputs.lambda_grid, "inputs.lambda_grid") if self.uses_lambdas else (),
            clip=e.ceiling,
            clip_choices=e.clip_choices,
            tail=tail,
            tail_square=tail_square,
            second_moment=inputs.second_moment,
        )


class _HoldOut(Method):
    """Each example with its own draw is an i.i.d. trial, so there is no Monte-Carlo event."""

    def _check_shares(self) -> None:
        pass


def _hold_out(mean: float, n: int, delta: float, clip_choices: int) -> float:
    """The clip comes from the prior alone, so its grid costs nothing."""
    return means.hoeffding_kl(min(1.0, mean), n, delta * clip_choices)


def _exact_hold_out(mean: float, n: int, delta: float) -> float:
    return means.clopper_pearson(round(mean * n), n, delta)


def _majority_vote(mean: float, kl: float, n: int, delta: float) -> float:
    return derandomized.majority_vote(classical.pac_bayes_kl(mean, kl, n, delta))


_METHODS_OF = {
    "majority-vote": (
        Method("majority-vote", MEAN, method_named("pac-bayes-kl").shares, _majority_vote),
    ),
    "stochastic": METHODS,
    "prior": (_HoldOut("hold-out", MEAN, {"hold-out": 1.0}, _hold_out),),
    "prior-mean": (_HoldOut("hold-out", MEAN, {"hold-out": 1.0}, _exact_hold_out),),
}


def rows_for(
    evidence: Evidence, names: Collection[str], *, candidates: Sequence[str], two_sided: bool
) -> list[Row]:
    """The rows of the named methods that apply. `best` is among those `candidates` that do."""
    if evidence.predictor in ("prior-mean", "majority-vote") and evidence.loss != ZERO_ONE:
        return []
    known = [m for m in _METHODS_OF.get(evidence.predictor, ()) if evidence.kind in m.losses]
    rows = [Row(method, evidence) for method in known if method.name in names]
    ends: tuple[Side, ...] = ("lower", "upper") if two_sided else ()
    intervals = [row._replace(end=end) for row in rows if row.method.two_sided for end in ends]
    usable = {m.name for m in known if m in METHODS and not m.is_estimate}
    members = tuple(name for name in dict.fromkeys(candidates) if name in usable)
    if "best" in names and members:
        rows.append(Row(best_of([method_named(m) for m in members]), evidence, members=members))
    return rows + intervals
