"""A claim, the one function that issues its certificate, and the one that checks a certificate."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from esbounds.bounds.method import Deltas, Form
from esbounds.bounds.numerics import Side
from esbounds.certificates.assumptions import Assumption, check_stated, status_of
from esbounds.certificates.certificate import OUTWARD, Certificate, Units, book
from esbounds.certificates.loss import REWARD
from esbounds.certificates.measured import Measured
from esbounds.certificates.results import OF_A_POLICY
from esbounds.errors import InputError

UNKNOWN = "no known method has this name, form, predictor and loss"
_ROUNDING = 1e-9
_LABELS = ("id", "status", "side", "method", "form", "predictor", "weights_hash", "loss")


class Result(NamedTuple):
    """A claim's bound at given shares of δ, before rounding."""

    sample_risk: float  # the measured mean, with any Monte-Carlo margin
    bound: float
    recorded: Mapping[str, Any] = {}  # more `inputs`, for what a checker cannot recompute


class Claim(ABC):
    """A theorem, applied to a measurement. `issue` turns it into a certificate.

    Its numbers are never negative, and `units` maps them to the user's. A new kind of claim is a
    subclass, and a line of `KINDS`.
    """

    if TYPE_CHECKING:

        @property
        def measured(self) -> Measured: ...

    @classmethod
    @abstractmethod
    def parse(cls, certificate: Certificate) -> "Claim | None":
        """The claim that the certificate was issued from, or None if it is of another kind."""

    @property
    @abstractmethod
    def method(self) -> tuple[str, Form | None]:
        """The name and the form of its theorem."""

    @abstractmethod
    def evaluate(self, deltas: Deltas) -> Result:
        """The bound, given each event's probability of failure."""

    @abstractmethod
    def check(self) -> None:
        """Raises an `InputError` for inputs that no measurement could have given."""

    def check_declarations(self) -> None:  # noqa: B027
        """Raises an `InputError` if its measurements refute something that was declared."""

    @property
    def inputs(self) -> dict[str, Any]:
        """All that `parse` needs besides the certificate's own fields, as JSON."""
        return self.measured.inputs

    @property
    def assumptions(self) -> list[Assumption]:
        return self.measured.assumptions

    @property
    def shares(self) -> Mapping[str, float]:
        """The share of δ of each event that it rests on, fixed before the sample is read."""
        return {self.method[0]: 1.0}

    def part_of(self, delta: float) -> float:
        """This claim's part of δ, which is less than all if it must hold together with others."""
        return delta

    @property
    def side(self) -> Side:
        return "upper"

    @property
    def id(self) -> str:
        measured = self.measured
        return "/".join(filter(None, (measured.predictor.name, measured.loss.name, *self.method)))

    @property
    def units(self) -> Units:
        return self.measured.loss.units

    @property
    def magnitude(self) -> float:
        """The size of the terms that the bound sums, to which its rounding error is relative."""
        return self.measured.mean

    def facts(self, certificate: Certificate) -> dict[str, object]:
        """The values that must be equal in every certificate of one result, by name."""
        return {OF_A_POLICY: certificate.loss == REWARD}

    @classmethod
    def contradiction(cls, result: Any, claims: Sequence["Claim"]) -> str | None:
        """Anything on which a result's claims of this kind disagree, beyond their `facts`."""
        return None


_Claim = TypeVar("_Claim", bound=Claim)


def issue(claim: Claim, delta: float) -> Certificate:
    """The certificate that holds with probability 1 − δ if the claim's assumptions do."""
    claim.check_declarations()
    return _certificate(claim, delta, book(claim.part_of(delta), claim.shares), OUTWARD)


def tightest(claims: Iterable[_Claim], delta: float) -> _Claim:
    """The one with the least upper bound, among claims that each pay for that choice."""
    return min(claims, key=lambda c: evaluate(c, book(c.part_of(delta), c.shares)).bound)


def check(certificate: Certificate, claim: Claim) -> None:
    """Raises an `InputError` unless the claim justifies the certificate.

    A bound that is looser than the claim's own still holds, and so it passes.
    """
    c = certificate
    _check_ledger(c, claim)
    due = _certificate(claim, c.delta, c.delta_spent, margin=0.0)
    for key in (*_LABELS, "n", "draws"):
        if getattr(c, key) != getattr(due, key):
            raise InputError(f"its {key} should be {getattr(due, key)!r}")
    if c.side == "upper" and c.bound < due.bound:
        raise InputError(f"the bound {c.bound} is under {due.bound}, which its inputs give")
    if c.side == "lower" and c.bound > due.bound:
        raise InputError(f"the lower bound {c.bound} is over {due.bound}, which its inputs give")
    if stray := [k for k, value in c.inputs.items() if k not in due.inputs and value is not None]:
        raise InputError(f"its inputs hold {stray[0]}, which its method does not take")
    claim.check()
    claim.check_declarations()
    if _is_vacuous(claim, c.bound) and not c.vacuous:
        raise InputError("it is no better than chance, and is not marked vacuous")
    _check_parts(c, due, claim.units)
    check_stated(c.assumptions, claim.assumptions)


def evaluate(claim: Claim, spent: Deltas) -> Result:
    """The claim's bound on a ledger. Each event pays for every prior and loss that was tried."""
    measured = claim.measured
    deltas = {event: share / measured.choices for event, share in spent.items()}
    if min(deltas.values()) < 1e-300:
        raise InputError("a share of delta is too small for float64")
    with np.errstate(all="ignore"):
        result = claim.evaluate(deltas)
    if not math.isfinite(result.bound):
        raise InputError(
            f"the {claim.method[0]} bound on the {measured.loss.name} loss is not finite"
        )
    return result._replace(bound=min(measured.loss.ceiling, float(result.bound)))


def _certificate(claim: Claim, delta: float, spent: Deltas, margin: float) -> Certificate:
    measured, result, units = claim.measured, evaluate(claim, spent), claim.units
    outward = margin * max(result.bound, claim.magnitude) * (1 if claim.side == "upper" else -1)
    bound = min(measured.loss.ceiling, max(0.0, result.bound + outward))
    bound = units.rounded(bound, claim.side)
    empirical, sample_risk = units.of(measured.mean), units.of(result.sample_risk)
    return Certificate(
        predictor=measured.predictor.name,
        weights_hash=measured.predictor.weights_hash,
        loss=measured.loss.name,
        n=measured.predictor.n,
        kl=measured.predictor.kl,
        draws=measured.draws,
        empirical=empirical,
        id=claim.id,
        method=claim.method[0],
        form=claim.method[1],
        bound=bound,
        side=claim.side,
        status=status_of(claim.assumptions),
        vacuous=_is_vacuous(claim, bound),
        assumptions=[assumption.sentence for assumption in claim.assumptions],
        delta=delta,
        delta_spent=dict(spent),
        monte_carlo_slack=sample_risk - empirical,
        complexity=bound - sample_risk,
        inputs={**claim.inputs, **result.recorded},
    )


def _is_vacuous(claim: Claim, bound: float) -> bool:
    if claim.side == "lower":
        return bound <= claim.units.low
    return bound >= claim.units.rounded(claim.measured.loss.trivial, "upper")


def _check_ledger(c: Certificate, claim: Claim) -> None:
    if sorted(c.delta_spent) != sorted(claim.shares):
        raise InputError(f"delta_spent must book exactly the events {sorted(claim.shares)}")
    total, allowed = sum(map(Fraction, c.delta_spent.values())), claim.part_of(c.delta)
    if total > Fraction(allowed):
        raise InputError(
            f"the shares in delta_spent sum to {float(total)}, more than delta allows: {allowed}"
        )
    for event, share in claim.shares.items():
        if c.delta_spent[event] > share * allowed * (1 + _ROUNDING):
            raise InputError(f"delta_spent gives {event} more than its fixed share, {share:g}")


def _check_parts(c: Certificate, due: Certificate, units: Units) -> None:
    """The numbers that a report shows beside the bound."""
    if (c.kl is None) != (due.kl is None) or not math.isclose(
        c.kl or 0, due.kl or 0, abs_tol=1e-12
    ):
        raise InputError(f"its kl should be {due.kl}")
    rounding = _ROUNDING * max(map(abs, (due.bound, due.empirical, units.low)))
    for key, relative in (("empirical", 0.0), ("monte_carlo_slack", 1e-6)):
        if not math.isclose(getattr(c, key), getattr(due, key), rel_tol=relative, abs_tol=rounding):
            raise InputError(f"its {key} should be {getattr(due, key)}")
    low, high = sorted((due.bound, c.bound))
    if not low - rounding <= c.empirical + c.monte_carlo_slack + c.complexity <= high + rounding:
        raise InputError("empirical, monte_carlo_slack and complexity do not add up to the bound")
