"""Which certificates a result leads with.

The choice reads their names alone. One that read a bound, or anything that follows from one, would
be a choice among certificates that δ has not paid for.
"""

from collections.abc import Sequence

from esbounds.claims.certificate import Certificate
from esbounds.loss_names import BOUNDED_CROSS_ENTROPY, CROSS_ENTROPY, REWARD, SQUARED, ZERO_ONE

# Each in order of preference. Names that are not listed come after, in the result's own order.
_PREDICTORS = ("stochastic", "margin-head", "single-draw", "majority-vote")
_LOSSES = (ZERO_ONE, CROSS_ENTROPY, SQUARED)
# The first two are Corollary 1, which only an unbounded loss has.
_METHODS = ("efron-stein", "efron-stein-declared-moment", "best", "pac-bayes-kl")


def headline_of(certificates: Sequence[Certificate]) -> list[str]:
    """The ids of the certificates to lead with: no estimate, and a user's bound only if alone."""
    bounds = [c for c in certificates if c.status != "estimate"]
    bounds = [c for c in bounds if "own_method" not in c.inputs] or bounds
    values = [c for c in bounds if c.loss == REWARD and c.side == "lower"]
    risks = [c for c in bounds if c.loss != REWARD and c.side == "upper"]
    return [c.id for c in (_of_policies(values) if values else _of_risks(risks))]


def _of_policies(bounds: list[Certificate]) -> list[Certificate]:
    """The first method's bound on each policy. They share δ, and so hold together."""
    first = bounds[0]
    return [c for c in bounds if (c.predictor, c.method) == (first.predictor, first.method)]


def _of_risks(bounds: list[Certificate]) -> list[Certificate]:
    """One bound on each loss of one predictor. Each holds at its own δ."""
    ranked = sorted(bounds, key=_preference)
    by_loss: dict[str, Certificate] = {}
    for c in ranked:
        if c.predictor == ranked[0].predictor:
            by_loss.setdefault(c.loss, c)
    if len(by_loss) > 1:
        by_loss.pop(BOUNDED_CROSS_ENTROPY, None)
    return list(by_loss.values())


def _preference(c: Certificate) -> tuple[int, ...]:
    return (
        _position(c.predictor, _PREDICTORS),
        _position(c.loss, _LOSSES),
        _position(c.method, _METHODS),
        c.id.endswith("/interval-upper"),
        c.form == "printed",
    )


def _position(name: str, order: Sequence[str]) -> int:
    return order.index(name) if name in order else len(order)
