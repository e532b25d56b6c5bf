"""A certificate as every format shows it: its label, its marks and its rounded numbers."""

from decimal import Decimal
from typing import NamedTuple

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
from esbounds.certificates.own_bound import PREFIX
from esbounds.certificates.results import Certification
from esbounds.common.text import places_for, rounded_down, rounded_up

PARTS = ("empirical", "Monte Carlo", "complexity")
SELECTION = "Against the logger"
_SECTIONS = {
    ZERO_ONE: "Error rate",
    CROSS_ENTROPY: "Cross-entropy",
    BOUNDED_CROSS_ENTROPY: "Bounded cross-entropy",
    SQUARED: "Squared error",
    ABSOLUTE: "Absolute error",
    OUTSIDE_TOLERANCE: "Share outside the tolerance",
    REWARD: "Expected reward",
    "custom": "Loss",
}
_TESTED = (ZERO_ONE, SQUARED)  # the losses that `test_errors` are means of
_ENDS = {"interval-lower": "lower end", "interval-upper": "upper end"}


class Entry(NamedTuple):
    """One line of a table of certificates."""

    certificate: Certificate
    section: str
    test_error: float | None = None  # of the same predictor, on the same loss

    @property
    def whose(self) -> str:
        """The name of the predictor or the policy."""
        c = self.certificate
        return str(c.inputs.get("policy", c.predictor)) if c.loss == REWARD else c.predictor

    @property
    def end(self) -> str | None:
        """Which end of an interval it is, if any."""
        return _ENDS.get(self.certificate.id.rpartition("/")[2])

    @property
    def has_own_method(self) -> bool:
        return "own_method" in self.certificate.inputs

    @property
    def method(self) -> str:
        c = self.certificate
        if self.has_own_method:
            return f"the user's own {c.method.removeprefix(PREFIX)}"
        return f"best of {len(c.inputs['best_of'])}" if "best_of" in c.inputs else c.method

    @property
    def label(self) -> str:
        c = self.certificate
        form = None if c.status == "estimate" else c.form
        method = ", ".join(filter(None, (self.method, form, self.end)))
        is_implied = c.loss != REWARD and c.predictor in ("stochastic", c.method)
        return method if is_implied else f"{self.whose}: {method}"

    @property
    def marks(self) -> list[str]:
        return [self.certificate.status, *["vacuous"] * self.certificate.vacuous]

    @property
    def status(self) -> str:
        return ", ".join(self.marks)

    @property
    def marked_label(self) -> str:
        """The label with its marks, for where there is no column of statuses."""
        return with_marks(self.label, self.marks)

    @property
    def places(self) -> int:
        """The decimal places to show. A loss in the user's units can be of any size."""
        c = self.certificate
        if c.loss == REWARD:
            low, high = c.inputs.get("reward_range", (0, 1))
            is_rare = 0 < c.empirical - low < (high - low) / 100  # as clicks are
            return places_for(0.9 * (high - low)) + 2 * is_rare
        if ends := c.inputs.get("loss_range"):
            return places_for((ends[1] - ends[0]) / 10)
        in_users_units = {"second_moment", "unit"} & c.inputs.keys()
        return places_for(max(c.empirical, c.bound / 100) or 1.0) if in_users_units else 4

    @property
    def bound(self) -> Decimal:
        return self.outward(self.certificate.bound)

    @property
    def relation(self) -> str:
        if self.certificate.status == "estimate":
            return "≈"
        return "≤" if self.certificate.side == "upper" else "≥"

    @property
    def parts(self) -> list[Decimal | None]:
        c = self.certificate
        return [self.nearest(part) for part in (c.empirical, c.monte_carlo_slack, c.complexity)]

    @property
    def spans(self) -> list[tuple[float, float]]:
        """Where each part starts and ends. A lower bound's margins run back over its mean."""
        c = self.certificate
        origin = (c.inputs.get("reward_range") or c.inputs.get("loss_range") or [0.0])[0]
        sampled = c.empirical + c.monte_carlo_slack
        return [(origin, c.empirical), (c.empirical, sampled), (sampled, c.bound)]

    def outward(self, value: float) -> Decimal:
        rounded = rounded_up if self.certificate.side == "upper" else rounded_down
        return rounded(value, self.places)

    def nearest(self, value: float | None) -> Decimal | None:
        return None if value is None else Decimal(f"{value:z.{self.places}f}")


def with_marks(text: str, marks: list[str]) -> str:
    unusual = [mark for mark in marks if mark != "certified"]
    return f"{text} ({', '.join(unusual)})" if unusual else text


def entries_of(result: Certification) -> list[Entry]:
    """An entry for each certificate: the tested loss first, and a selection's last."""
    errors, bounded = result.test_errors or {}, result.test_losses or {}
    entries = [
        Entry(
            c,
            _SECTIONS.get(c.loss, f"The {c.loss} loss"),
            errors.get(c.predictor, bounded.get(f"{c.predictor}/{c.loss}"))
            if c.loss in _TESTED
            else None,
        )
        for c in sorted(result, key=lambda c: c.loss not in _TESTED)
    ]
    selection = result.selection
    return entries + [Entry(c, SELECTION) for c in (selection.certificates if selection else [])]
