"""Which certificates a result leads with.

The choice reads their names alone. One that read a bound, or anything that follows from one, would
be a choice among certificates that δ has not paid for.
"""

from collections.abc import Sequence

from esbounds.certificates.certificate import Certificate
from esbounds.certificates.loss import (
    ABSOLUTE,
    BOUNDED_CROSS_ENTROPY,
    CROSS_ENTROPY,
    OUTSIDE_TOLERANCE,
    REWARD,
    SQUARED,
    ZERO_ONE,
)

# Each in order of preference. Names that are not listed come after, in the result's own order.
_PREDICTORS = ("stochastic", "margin-head", "single-draw", "majority-vote")
_LOSSES = (ZERO_ONE, CROSS_ENTROPY, SQUARED, OUTSIDE_TOLERANCE)
# The first two are Corollary 1, which only an unbounded loss has.
_METHODS = ("efron-stein", "efron-stein-declared-moment", "best", "pac-bayes-kl")
_LIMITED = ("smoothed", "clipped")  # the stochastic network, with its loss bounded


def headline_of(certificates: Sequence[Certificate]) -> list[str]:
    """The ids of the certificates to lead with: no estimate, and a user's bound only if alone."""
    bounds = [c for c in certificates if c.status != "estimate"]
    bounds = [c for c in bounds if "own_method" not in c.inputs] or bounds
    values = [c for c in bounds if c.loss == REWARD and c.side == "lower"]
    risks = [c for c in bounds if c.loss != REWARD and c.side == "upper"]
    return [c.id for c in (_of_policies(values) if values else _of_risks(risks))]


def _of_policies(bounds: list[Certificate]) -> list[Certificate]:
    """The first method's bound on each policy. They share δ, and so hold together.

    A learnt prior leads, since its bet pays for no KL and no grid.
    """
    bounds = [c for c in bounds if c.predictor == "prior"] or bounds
    kinds = [(c.predictor, c.method, c.form) for c in bounds]
    return [c for c, kind in zip(bounds, kinds, strict=True) if kind == kinds[0]]


def _of_risks(bounds: list[Certificate]) -> list[Certificate]:
    """One bound on each loss of one network. Each holds at its own δ."""
    ranked = sorted(bounds, key=_preference)
    by_loss: dict[str, Certificate] = {}
    for c in ranked:
        if _network(c) == _network(ranked[0]):
            by_loss.setdefault(c.loss, c)
    return [c for c in by_loss.values() if c is ranked[0] or not _is_secondary(c)]


def _network(c: Certificate) -> str:
    return "stochastic" if c.predictor in _LIMITED else c.predictor


def _is_secondary(c: Certificate) -> bool:
    is_declared = {"second_moment", "loss_bound"} & c.inputs.keys()
    return c.loss in (BOUNDED_CROSS_ENTROPY, OUTSIDE_TOLERANCE, ABSOLUTE) and not is_declared


def _preference(c: Certificate) -> tuple[int, ...]:
    is_limited = c.predictor in _LIMITED
    # An unbounded loss leads, unless it is the squared error or training was for the smoothed one.
    leads = c.loss == SQUARED or "trained_for" in c.inputs
    return (
        _position(_network(c), _PREDICTORS),
        _position(c.loss, _LOSSES),
        (-1 if leads else 1) * is_limited,
        _position(c.method, ("best", "betting", *_METHODS) if is_limited else _METHODS),
        c.id.endswith("/interval-upper"),
        c.form != "sharp",
        c.form == "printed",
    )


def _position(name: str, order: Sequence[str]) -> int:
    return order.index(name) if name in order else len(order)
