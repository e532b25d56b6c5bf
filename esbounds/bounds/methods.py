"""The table of built-in methods. Certificates evaluate them, and training differentiates them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from esbounds.bounds import classical, efron_stein
from esbounds.bounds.method import Deltas, Form, Method, Terms
from esbounds.bounds.numerics import Real, Side

METHODS = (*efron_stein.METHODS, *classical.METHODS, efron_stein.PLUG_IN)
# A certification has those of these that suit each loss, unless the user names others.
USUAL = (
    "efron-stein/sharp",
    "efron-stein-declared-moment/sharp",
    "theorem-5/sharp",
    "pac-bayes-kl",
    "betting",
)


def method_named(name: str, form: Form | None = None) -> Method:
    """The method in that form, or else in its tight or only one. `NAME/sharp` names a form too."""
    name, _, named = name.partition("/")
    return next(m for m in METHODS if m.name == name and (form or named) in ("", m.form))


def sharpest_form(name: str) -> Form:
    """The form that a new run trains against. A method without forms counts as tight."""
    return "sharp" if any((m.name, m.form) == (name, "sharp") for m in METHODS) else "tight"


def as_candidate(method: Method) -> str:
    """The method's name in `certify.best_of` and in `USUAL`."""
    return f"{method.name}/sharp" if method.form == "sharp" else method.name


@dataclass(frozen=True, eq=False, kw_only=True)
class BestOf(Method):
    """The least of methods that were named beforehand, each at an equal part of δ."""

    members: tuple[Method, ...]

    def takes(self, keyword: str) -> bool:
        return any(member.takes(keyword) for member in self.members)

    def bound(
        self, means: Mapping[str, Real], terms: Terms, deltas: Deltas, side: Side = "upper"
    ) -> Real:
        return self.formula(
            m.bound(
                means, terms, {event: deltas[f"{as_candidate(m)}/{event}"] for event in m.events}
            )
            for m in self.members
        )


def best_of(members: Sequence[Method]) -> BestOf:
    """The `best` method. Its members read the same draws, so they pool each Monte-Carlo event."""
    shares: dict[str, float] = {}
    for method in members:
        for event, share in method.shares.items():
            key = f"{as_candidate(method)}/{event}" if event in method.events else event
            shares[key] = shares.get(key, 0.0) + share / len(members)
    return BestOf(
        "best",
        {name: function for method in members for name, function in method.statistics.items()},
        shares,
        lambda bounds=(): min(bounds),
        from_below=[name for method in members for name in method.from_below],
        losses=[kind for kind in members[0].losses if all(kind in m.losses for m in members)],
        members=tuple(members),
    )
