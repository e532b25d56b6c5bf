"""A claim, the one function that issues its certificate, and the one that checks a certificate."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from typing import Any, ClassVar, NamedTuple, TypeVar

import numpy as np

from esbounds.bounds.method import Deltas, Form
from esbounds.bounds.numerics import Side
from esbounds.claims.assumptions import Assumption, check_sentences, status_of
from esbounds.claims.certificate import OUTWARD, Certificate, book
from esbounds.claims.results import Listing
from esbounds.claims.units import Units
from esbounds.errors import InputError
from esbounds.loss_names import REWARD

UNKNOWN = "no known method has this name, form, predictor and loss"
_ROUNDING = 1e-9
_LABELS = ("id", "status", "side", "method", "form", "predictor", "weights_hash", "loss")


class Measurement(NamedTuple):
    """One predictor's mean loss on the sample."""

    predictor: str
    weights_hash: str
    loss: str
    n: int
    empirical: float
    kl: float | None = None
    draws: int | None = None

    @classmethod
    def of(cls, certificate: Certificate) -> "Measurement":
        return cls(*(getattr(certificate, field) for field in cls._fields))


class Result(NamedTuple):
    """A claim's bound at given shares of δ, before rounding."""

    sample_risk: float  # the measured mean, with any Monte-Carlo margin
    bound: float
    recorded: Mapping[str, Any] = {}  # more `inputs`, for what a checker cannot recompute


class Claim(ABC):
    """What was measured and declared of one predictor, and the bound that follows from that alone.

    Its numbers are never negative, and `units` maps them to the user's. A new kind of claim is a
    subclass, and a line of `KINDS`.
    """

    listings: ClassVar[tuple[type[Listing], ...]]  # the results that can hold it

    @classmethod
    @abstractmethod
    def parse(cls, certificate: Certificate) -> "Claim | None":
        """The claim that the certificate was issued from, or None if it is of another kind."""

    @property
    @abstractmethod
    def method(self) -> tuple[str, Form | None]:
        """The name and the form of its theorem."""

    @property
    @abstractmethod
    def measurement(self) -> Measurement: ...

    @property
    @abstractmethod
    def inputs(self) -> dict[str, Any]:
        """All else that `parse` needs, as JSON."""

    @property
    @abstractmethod
    def assumptions(self) -> list[Assumption]: ...

    @property
    @abstractmethod
    def chance(self) -> float:
        """The upper bound that holds with no data. One that is no lower is vacuous."""

    @abstractmethod
    def evaluate(self, deltas: Deltas) -> Result:
        """The bound, given each event's probability of failure."""

    @abstractmethod
    def check(self) -> None:
        """Raises an `InputError` for inputs that no measurement could have given."""

    def check_declarations(self) -> None:  # noqa: B027
        """Raises an `InputError` if its measurements refute something that was declared."""

    @property
    def shares(self) -> Mapping[str, float]:
        """The share of δ of each event that it rests on, fixed before the sample is read."""
        return {self.method[0]: 1.0}

    def part_of(self, delta: float) -> float:
        """What it may spend of a δ that it holds at together with other claims."""
        return delta

    @property
    def priors(self) -> int:
        """How many the prior was chosen from. Every event pays the union over them."""
        return 1

    @property
    def side(self) -> Side:
        return "upper"

    @property
    def id(self) -> str:
        measured = self.measurement
        return "/".join(filter(None, (measured.predictor, measured.loss, *self.method)))

    @property
    def ceiling(self) -> float:
        """The most that the loss can be."""
        return 1.0

    @property
    def units(self) -> Units:
        return Units()

    @property
    def magnitude(self) -> float:
        """The size of the terms that the bound sums, to which its rounding error is relative."""
        return self.measurement.empirical

    def facts(self, certificate: Certificate) -> dict[str, object]:
        """By name, what it says that no other certificate of the same result may contradict."""
        return {"whether they are about a policy": certificate.loss == REWARD}

    @classmethod
    def contradiction(cls, listing: Any, claims: Sequence["Claim"]) -> str | None:
        """What else a result's claims cannot say together, beyond their `facts`."""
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
    """Issues the certificate again from its own claim, and raises an `InputError` if it says more.

    It may say less: a bound that was rounded outward still holds.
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
    check_sentences(c.assumptions, claim.assumptions)


def evaluate(claim: Claim, spent: Deltas) -> Result:
    """The claim's bound on a ledger, each event of which is shared among the priors."""
    deltas = {event: share / claim.priors for event, share in spent.items()}
    if min(deltas.values()) < 1e-300:
        raise InputError("a share of delta is too small for float64")
    with np.errstate(all="ignore"):
        result = claim.evaluate(deltas)
    if not math.isfinite(result.bound):
        raise InputError(
            f"the {claim.method[0]} bound on the {claim.measurement.loss} loss is not finite"
        )
    return result._replace(bound=min(claim.ceiling, float(result.bound)))


def _certificate(claim: Claim, delta: float, spent: Deltas, margin: float) -> Certificate:
    measured, result, units = claim.measurement, evaluate(claim, spent), claim.units
    outward = margin * max(result.bound, claim.magnitude) * (1 if claim.side == "upper" else -1)
    bound = units.rounded(min(claim.ceiling, max(0.0, result.bound + outward)), claim.side)
    empirical, sample_risk = units.of(measured.empirical), units.of(result.sample_risk)
    return Certificate(
        **measured._replace(empirical=empirical)._asdict(),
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
    return bound >= claim.units.rounded(claim.chance, "upper")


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
