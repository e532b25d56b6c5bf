"""The `Certificate` record, its δ ledger, and the types of the fields that claims record."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from esbounds.bounds.method import Form
from esbounds.bounds.numerics import round_down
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
