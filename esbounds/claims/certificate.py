"""The `Certificate` record and its δ ledger."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from esbounds.bounds.numerics import round_down

# Covers float64 rounding in the sums and the formula, and lets `verify` agree on other machines.
OUTWARD = 1e-10

Status = Literal["certified", "conditional", "estimate"]
# Of a prior's weights that esbounds did not draw: trained on other data, or not trained at all.
Declaration = Literal["unseen", "initial"]
Probability = Annotated[float, Field(gt=0, lt=1)]
# A path's bytes need not be UTF-8, and JSON's must.
PathText = Annotated[str, AfterValidator(lambda s: s.encode(errors="backslashreplace").decode())]
OWN_CODE = (
    "The model's code and its initialiser hold nothing that came from the certification examples."
)


def search_declaration(priors: int) -> str:
    return (
        "Declared: the prior came from a search that was guided by bounds on the certification "
        "examples. Whatever those examples had been, it would have ended within one list of at "
        f"most {priors} priors."
    )


def book(delta: float, shares: Mapping[str, float]) -> dict[str, float]:
    """Each event's part of δ, rounded down so that the parts cannot sum to more."""
    return {event: round_down(delta * share) for event, share in shares.items()}


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Certificate(Record):
    """One bound, with all that is needed to recompute it. docs/formats.md explains each field."""

    model_config = ConfigDict(strict=True)

    id: str
    method: str
    form: Literal["tight", "printed"] | None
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
    n: Annotated[int, Field(ge=1)]
    kl: Annotated[float, Field(ge=0)] | None
    draws: Annotated[int, Field(ge=1)] | None
    empirical: float
    monte_carlo_slack: float
    complexity: float
    inputs: dict[str, Any]


def conditions(certificates: Iterable[Certificate]) -> list[str]:
    """The assumptions that rest on the user's word, each once. They are shown beside the bounds."""
    sentences = dict.fromkeys(s for c in certificates for s in c.assumptions)
    unchecked = f"{OWN_CODE} That is assumed: esbounds cannot check it."
    declared = [sentence for sentence in sentences if sentence.startswith("Declared:")]
    return declared + [unchecked] * (OWN_CODE in sentences)


def lacks_assumptions(c: Certificate, due: list[str]) -> str | None:
    """A saved certificate may add sentences of its own, but no declaration."""
    added = set(c.assumptions) - set(due)
    if set(due) <= set(c.assumptions) and not any(s.startswith("Declared:") for s in added):
        return None
    return "its assumptions are not those of its method, its inputs and what was declared"
