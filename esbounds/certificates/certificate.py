"""The `Certificate` record, its δ ledger, its units, and the types of its fields."""

import math
from collections.abc import Mapping
from fractions import Fraction
from typing import Annotated, Any, Literal, NamedTuple, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from esbounds.bounds.method import Form
from esbounds.bounds.numerics import Side, round_down
from esbounds.common.ranges import TargetRange
from esbounds.common.text import printable
from esbounds.errors import InputError

# Covers float64 rounding in the sums and the formula, and lets `verify` agree on other machines.
OUTWARD = 1e-10

Status = Literal["certified", "conditional", "estimate"]
# Of a prior that esbounds did not draw: its mean was trained on other data, or not trained at all,
# or the whole of it came with an imported posterior.
Declaration = Literal["unseen", "initial", "imported"]
Count = Annotated[int, Field(ge=1)]
NonNegative = Annotated[float, Field(ge=0)]
Positive = Annotated[float, Field(gt=0)]
Share = Annotated[float, Field(ge=0, le=1)]
Probability = Annotated[float, Field(gt=0, lt=1)]
Grid = Annotated[list[Positive], Field(min_length=1)]
# A path's bytes need not be UTF-8, and JSON's must.
PathText = Annotated[str, AfterValidator(lambda s: s.encode(errors="backslashreplace").decode())]
_Value = TypeVar("_Value")


def book(delta: float, shares: Mapping[str, float]) -> dict[str, float]:
    """Each event's part of δ, rounded down so that the parts cannot sum to more."""
    return {event: round_down(delta * share) for event, share in shares.items()}


def required(value: _Value | None, name: str) -> _Value:
    """An optional field's value, where this claim needs it."""
    if value is None:
        raise InputError(f"{name} is missing")
    return value


class Record(BaseModel):
    """An immutable record, with finite numbers only."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Inputs(Record):
    """A part of a certificate's `inputs`, with no key that we do not know."""

    model_config = ConfigDict(extra="forbid", strict=True)


class Certificate(Record):
    """One bound, with all that is needed to recompute it. docs/formats.md explains each field."""

    model_config = ConfigDict(strict=True)

    id: str
    method: str
    form: Form | None
    predictor: str
    weights_hash: str
    loss: str
    bound: float
    side: Literal["upper", "lower"]
    status: Status
    vacuous: bool
    assumptions: list[str]
    delta: Probability
    delta_spent: dict[str, Probability]
    n: Count
    kl: NonNegative | None
    draws: Count | None
    empirical: float
    monte_carlo_slack: float
    complexity: float
    inputs: dict[str, Any]

    def __repr__(self) -> str:
        from esbounds.certificates.entries import Entry  # which imports this module

        entry = Entry(self, "")
        relation = {"≤": "<=", "≥": ">=", "≈": "~"}[entry.relation]  # any console can print these
        return (
            f"Certificate({printable(self.id)} {relation} {entry.bound:f}, {entry.status}, "
            f"delta = {self.delta}, n = {self.n})"
        )

    __str__ = __repr__


class Units(NamedTuple):
    """The values in the user's units that stand for 0 and 1."""

    low: float = 0.0
    high: float = 1.0
    from_costs: bool = False  # each reward is minus a cost

    @classmethod
    def declared(cls, ends: Any, name: str, *, from_costs: bool = False) -> "Units":
        return cls() if ends is None else cls(*TargetRange.checked(ends, name), from_costs)

    @property
    def is_declared(self) -> bool:
        return self != Units()

    @property
    def stated_range(self) -> list[float]:
        """The range as the user gave it: of costs, if it was of those."""
        return [0 - self.high, 0 - self.low] if self.from_costs else [self.low, self.high]

    def of(self, value: float) -> float:
        """The value in the user's units."""
        return self.low + (self.high - self.low) * value

    def rounded(self, bound: float, side: Side) -> float:
        """The bound in the user's units, rounded outward."""
        exact = Fraction(self.low) + (Fraction(self.high) - Fraction(self.low)) * Fraction(bound)
        nearest = float(exact)
        if side == "upper":
            return math.nextafter(nearest, math.inf) if nearest < exact else nearest
        return math.nextafter(nearest, -math.inf) if nearest > exact else nearest
