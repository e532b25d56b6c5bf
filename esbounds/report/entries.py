"""A certificate as every format shows it: its name, its marks and its rounded numbers."""

from decimal import Decimal
from typing import NamedTuple

from esbounds.claims.certificate import Certificate
from esbounds.claims.kinds import conditions
from esbounds.loss_names import BOUNDED_CROSS_ENTROPY, CROSS_ENTROPY, REWARD, SQUARED, ZERO_ONE
from esbounds.report.notes import places_of
from esbounds.report.sources import Source
from esbounds.report.text import places_for, rounded_down, rounded_up

PARTS = ("empirical", "Monte Carlo", "complexity")
SELECTION = "Against the logger"
_TITLES = {
    ZERO_ONE: "Error rate",
    CROSS_ENTROPY: "Cross-entropy",
    BOUNDED_CROSS_ENTROPY: "Bounded cross-entropy",
    SQUARED: "Squared error",
    REWARD: "Expected reward",
}
_TESTED = (ZERO_ONE, SQUARED)  # the losses that `test_errors` are means of
_ROLES = {"interval-lower": "lower end", "interval-upper": "upper end"}


class Entry(NamedTuple):
    certificate: Certificate
    section: str
    test_error: float | None  # of the same predictor, on the same loss

    @property
    def whose(self) -> str:
        c = self.certificate
        return str(c.inputs.get("policy", c.predictor)) if c.loss == REWARD else c.predictor

    @property
    def is_interval(self) -> bool:
        return self.certificate.id.rpartition("/")[2] in _ROLES

    @property
    def method(self) -> str:
        c = self.certificate
        return f"best of {len(c.inputs['best_of'])}" if "best_of" in c.inputs else c.method

    @property
    def label(self) -> str:
        c = self.certificate
        unnamed = ("stochastic", c.method) if c.loss != REWARD else ()
        method = ", ".join(filter(None, (self.method, c.form, _ROLES.get(c.id.rpartition("/")[2]))))
        return method if self.whose in unnamed else f"{self.whose}: {method}"

    @property
    def marks(self) -> list[str]:
        return [self.certificate.status, *["vacuous"] * self.certificate.vacuous]

    @property
    def status(self) -> str:
        return ", ".join(self.marks)

    @property
    def marked_label(self) -> str:
        """For where there is no column of statuses."""
        return with_marks(self.label, self.marks)

    @property
    def declarations(self) -> list[str]:
        c = self.certificate
        return conditions([c]) or (c.assumptions if c.status == "conditional" else [])

    @property
    def places(self) -> int:
        c = self.certificate
        if c.loss == REWARD:
            low, high = c.inputs.get("reward_range", (0, 1))
            return places_for(0.9 * (high - low)) + 2 * (0 < c.empirical - low < (high - low) / 100)
        return places_of(c)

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
        origin, sampled = c.inputs.get("reward_range", [0.0])[0], c.empirical + c.monte_carlo_slack
        return [(origin, c.empirical), (c.empirical, sampled), (sampled, c.bound)]

    def outward(self, value: float) -> Decimal:
        return (rounded_up if self.certificate.side == "upper" else rounded_down)(
            value, self.places
        )

    def nearest(self, value: float | None) -> Decimal | None:
        return None if value is None else Decimal(f"{value:z.{self.places}f}")


def with_marks(text: str, marks: list[str]) -> str:
    unusual = [mark for mark in marks if mark != "certified"]
    return f"{text} ({', '.join(unusual)})" if unusual else text


def entries_of(source: Source) -> list[Entry]:
    if (saved := source.saved) is None:
        return []
    errors = getattr(saved, "test_errors", None) or {}
    own = [
        Entry(
            c,
            _TITLES.get(c.loss, f"The {c.loss} loss"),
            errors.get(c.predictor) if c.loss in _TESTED else None,
        )
        for c in saved
    ]
    own.sort(key=lambda entry: entry.certificate.loss not in _TESTED)
    compared = saved.selection.certificates if saved.selection else []
    return own + [Entry(c, SELECTION, None) for c in compared]


def sections_of(source: Source) -> dict[str, list[Entry]]:
    sections: dict[str, list[Entry]] = {}
    for entry in entries_of(source):
        sections.setdefault(entry.section, []).append(entry)
    return sections


def headline_of(source: Source) -> Entry | None:
    """Picked by name and never by value, which would be an unpaid choice."""
    selection = source.saved.selection if source.saved else None

    def rank(entry: Entry) -> tuple[bool, ...]:
        c = entry.certificate
        if selection:  # its winner was paid for, by sharing δ among the policies
            return entry.whose != selection.winner, c.method != selection.policy.method
        return (
            c.status == "estimate",
            c.predictor not in ("stochastic", "policy"),
            c.loss not in _TESTED,
            c.side != ("lower" if c.loss == REWARD else "upper"),
            entry.is_interval,
            c.method != "best",
            c.method != ("pac-bayes-kl" if c.loss == ZERO_ONE else "efron-stein"),
        )

    return min(entries_of(source), key=rank, default=None)


def extent_of(entries: list[Entry]) -> tuple[float, float]:
    """One scale for a section's bars. A vacuous bound may run off it, and not squash the rest."""
    telling = [entry for entry in entries if not entry.certificate.vacuous]
    if not any(
        e.certificate.side == "upper" and e.certificate.status != "estimate" for e in telling
    ):
        telling = entries
    ends = [end for entry in telling for span in entry.spans for end in span]
    ends += [end for entry in entries for end in entry.spans[0]]
    ends += [entry.test_error for entry in entries if entry.test_error is not None]
    low, high = min(ends), max(ends)
    return low, low + (1.06 * (high - low) or 1.0)
