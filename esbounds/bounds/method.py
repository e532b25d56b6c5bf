"""`Method`: a PAC-Bayes bound as one object, for ours and for a user's."""

import functools
import inspect
import math
import numbers
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Literal, NamedTuple, get_args

from esbounds.bounds.numerics import Real, Side, maximum
from esbounds.errors import InputError

# What is known of a loss: that it lies in [0, 1], its tail, or its declared second moment.
LossKind = Literal["bounded", "enveloped", "declared"]
Form = Literal["tight", "printed", "sharp"]
Deltas = Mapping[str, float]  # each event's probability of failure
Statistic = Callable[[Real], Real]  # of one loss in [0, 1], and itself in [0, 1]

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.+-]{0,59}")


def identity(loss: Real) -> Real:
    return loss


def square(loss: Real) -> Real:
    return loss * loss


def fourth(loss: Real) -> Real:
    return loss**4


MEAN: Mapping[str, Statistic] = {"mean": identity}
MOMENTS: Mapping[str, Statistic] = {"mean": identity, "square": square}
POWERS: Mapping[str, Statistic] = {**MOMENTS, "fourth": fourth}  # every pass measures these


def reach(centre: Real) -> Real:
    """The furthest that a value in [0, 1] can be from the centre."""
    return maximum(centre, 1 - centre)


def monte_carlo_event(statistic: str) -> str:
    """The name of the event that the weight draws misjudge this statistic's mean."""
    return f"monte-carlo-{statistic}"


class Terms(NamedTuple):
    """What a formula can take besides its statistics and δ. The defaults suit a loss in [0, 1]."""

    kl: Real  # KL(Q‖P)
    n: int  # the examples that P never saw
    ys: Collection[float] = ()  # the declared grid of y
    lambdas: Collection[float] = ()  # the declared grid of λ
    clip: Real = 1.0  # b: the statistics are of min(ℓ, b)/b
    clip_choices: int = 1  # G_b: the size of the declared grid that b is from
    tail: Real = 0.0  # τ₁(b): the most that clipping hides of the mean loss
    tail_square: Real = 0.0  # τ₂(b): the same, of its square
    second_moment: float | None = None  # a declared m₂ ≥ Q[E ℓ²]
    centre: Real = 0.0  # c/b, for a method that `is_centred`


_SUPPLIED = (*Terms._fields, "delta", "deltas", "side")


@dataclass(frozen=True, eq=False)
class Method:
    """An upper bound on the risk Q[L] that holds for all posteriors Q at once.

    Give it to `pac_bayes` or `train` to minimise it, and to `certify` among the `methods`.
    docs/own-code.md works through the split-kl bound.

    Args:
        name: as it appears in a certificate's id.
        statistics: by name, functions from one example's loss in [0, 1] to [0, 1], written with
            `jax.numpy`. The formula gets an upper bound on the mean of each, over the sample and Q.
        shares: of δ, by event, summing to at most 1. Each statistic NAME has the event
            `monte-carlo-NAME`, which pays for that upper bound. The others are the formula's.
        formula: the bound. It is called with those of these keywords that it names: each
            statistic, `kl`, `n`, `delta` (the sum of its events' parts of δ), `deltas` (the same,
            by event), and the other fields of `Terms`.
        from_below: the statistics that the formula falls with. It gets a lower bound on those.
        losses: the kinds of loss that it is for. A method for `"bounded"` losses serves the
            others as b·(the formula on min(ℓ, b)/b, at δ/G_b) + τ₁(b).
        form: which of a built-in method's forms it is.
        two_sided: whether a built-in formula also takes `side="lower"`, on the same events.
        is_estimate: whether a built-in formula takes sampled means for true ones.

    >>> hoeffding = Method(
    ...     "hoeffding",
    ...     statistics={"risk": lambda loss: loss},
    ...     shares={"monte-carlo-risk": 0.2, "hoeffding": 0.8},
    ...     formula=lambda risk, kl, n, delta: risk + (kl - math.log(delta)) / n**0.5 + n**-0.5 / 8,
    ... )
    >>> round(hoeffding.bound({"risk": 0.1}, Terms(kl=5, n=10_000), {"hoeffding": 0.04}), 4)
    0.1834
    """

    name: str
    statistics: Mapping[str, Statistic]
    shares: Mapping[str, float]
    formula: Callable[..., Real]
    _: KW_ONLY
    from_below: Collection[str] = ()
    losses: Collection[LossKind] = ("bounded", "enveloped")
    form: Form | None = None
    two_sided: bool = False
    is_estimate: bool = False

    def __post_init__(self) -> None:
        # Copies, since all of it has to be fixed before the examples are read.
        for field in ("statistics", "shares"):
            if not isinstance(given := getattr(self, field), Mapping):
                raise InputError(f"a method's {field} must be a dict, by name, not {given!r}")
            object.__setattr__(self, field, dict(given))
        for field in ("from_below", "losses"):
            given = getattr(self, field)
            object.__setattr__(self, field, (given,) if isinstance(given, str) else tuple(given))
        self._check_names()
        self._check_shares()
        self._check_formula()

    @property
    def events(self) -> list[str]:
        """The formula's own events: all but the Monte-Carlo ones."""
        sampling = set(map(monte_carlo_event, self.statistics))
        return [event for event in self.shares if event not in sampling]

    @property
    def further_statistics(self) -> dict[str, Statistic]:
        """The statistics that it needs beyond the loss's `POWERS`, which are always measured."""
        return {name: f for name, f in self.statistics.items() if POWERS.get(name) is not f}

    @property
    def is_centred(self) -> bool:
        """Whether its `square` and `fourth` are of the distance from a centre, over its `reach`."""
        return self.form == "sharp" and self.takes("centre")

    def takes(self, keyword: str) -> bool:
        """Whether the formula reads this."""
        return keyword in self._parameters

    def bound(
        self, means: Mapping[str, Real], terms: Terms, deltas: Deltas, side: Side = "upper"
    ) -> Real:
        """The bound on Q[L], given each statistic's mean over the sample and Q."""
        in_unit_range = "bounded" in self.losses
        choices = terms.clip_choices if in_unit_range else 1  # each b makes another loss
        own = {event: deltas[event] / choices for event in self.events}
        given = {**means, **terms._asdict(), "delta": sum(own.values()), "deltas": own}
        value = self.formula(**{k: v for k, v in (given | {"side": side}).items() if self.takes(k)})
        if not in_unit_range:
            return value
        # Clipping only lowers a loss, so the lower end owes nothing for the tail.
        return terms.clip * value + (terms.tail if side == "upper" else 0.0)

    def _check_names(self) -> None:
        for name in (self.name, *self.shares):
            if not (isinstance(name, str) and all(map(_NAME.fullmatch, name.split("/")))):
                raise InputError(f"{name!r} cannot name a method or an event; use a-z, 0-9 and -")
        if "/" in self.name:
            raise InputError(f"a method's name cannot hold a slash, as {self.name!r} does")
        for name, function in self.statistics.items():
            if not (isinstance(name, str) and name.isidentifier()) or name in _SUPPLIED:
                raise InputError(f"{name!r} cannot name a statistic, which is a formula's keyword")
            if not callable(function):
                raise InputError(f"the statistic {name} must be a function of one loss")
        if unknown := [name for name in self.from_below if name not in self.statistics]:
            raise InputError(f"from_below names {unknown[0]!r}, which is not among the statistics")
        if not self.losses or not set(self.losses) <= set(get_args(LossKind)):
            raise InputError(f"losses must be among {get_args(LossKind)}, not {self.losses!r}")

    def _check_shares(self) -> None:
        shares = self.shares.values()
        are_shares = all(isinstance(share, numbers.Real) and share > 0 for share in shares)
        if not are_shares or math.fsum(shares) > 1 + 1e-15:
            raise InputError(
                f"the shares of {self.name} must be above 0 and sum to at most 1, not "
                f"{dict(self.shares)}"
            )
        # A float32 share would round its part of δ in either direction.
        exact = {event: float(share) for event, share in self.shares.items()}
        object.__setattr__(self, "shares", exact)
        for event in map(monte_carlo_event, () if self.is_estimate else self.statistics):
            if event not in self.shares:
                raise InputError(f"{self.name} needs a share for {event!r}, its statistic's event")
        if stray := [event for event in self.events if event.startswith(monte_carlo_event(""))]:
            raise InputError(f"{self.name} has a share for {stray[0]!r}, but no such statistic")
        if not (self.statistics and self.events):
            raise InputError(f"{self.name} needs a statistic, and a share for its formula's event")

    @functools.cached_property
    def _parameters(self) -> dict[str, inspect.Parameter]:
        return dict(inspect.signature(self.formula).parameters)

    def _check_formula(self) -> None:
        if not callable(self.formula):
            raise InputError(f"the formula of {self.name} must be a function")
        known = [*self.statistics, *_SUPPLIED]
        for name, parameter in self._parameters.items():
            if name not in known and parameter.default is parameter.empty:
                raise InputError(
                    f"the formula of {self.name} takes {name!r}, and can take {', '.join(known)}"
                )
