"""The PAC-Bayes claim: a Monte-Carlo margin on each measured mean, and then a method's formula."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import starmap
from typing import Annotated, Any

from pydantic import Field

from esbounds.bounds import classical, derandomized, grids
from esbounds.bounds.method import MEAN, Deltas, Form, Method, Terms, monte_carlo_event, reach
from esbounds.bounds.methods import METHODS, USUAL, BestOf, as_candidate, best_of, method_named
from esbounds.bounds.numerics import Side
from esbounds.certificates.assumptions import Assumption, standing
from esbounds.certificates.certificate import (
    Certificate,
    Grid,
    Inputs,
    NonNegative,
    Probability,
    required,
)
from esbounds.certificates.claim import UNKNOWN, Result
from esbounds.certificates.consistency import check_y_grid
from esbounds.certificates.loss import ZERO_ONE, Loss
from esbounds.certificates.measured import Measured, recorded
from esbounds.certificates.monte_carlo import Moments
from esbounds.certificates.own_bound import (
    OwnBound,
    OwnBoundInputs,
    RecordedBound,
    name_of,
    split_methods,
)
from esbounds.certificates.sampled import OF_THE_POSTERIOR, SampledClaim
from esbounds.errors import InputError

_MEAN = monte_carlo_event("mean")
_LOWER_MEAN = f"{_MEAN}-lower"
_PLUG_IN = Assumption(
    "heuristic",
    "Sampled means stand in for true ones, the population's second moment among them, so this "
    "value guarantees nothing.",
)
_FIXED_CENTRE = standing("The centre of the second moments is part of the prior.")


def _majority_vote(mean: float, kl: float, n: int, delta: float) -> float:
    return derandomized.majority_vote(classical.pac_bayes_kl(mean, kl, n, delta))


MAJORITY_VOTE = Method("majority-vote", MEAN, method_named("pac-bayes-kl").shares, _majority_vote)


class _MethodInputs(Inputs):
    """What a certificate records of its method."""

    y_grid: Grid
    lambda_grid: Grid | None = None
    centre_grid: Annotated[list[NonNegative], Field(min_length=1)] | None = None
    monte_carlo_share: Probability | None = None
    best_of: Annotated[list[str], Field(min_length=1)] | None = None
    statistics: dict[str, Moments] | None = None
    own_method: OwnBoundInputs | None = None


@dataclass(frozen=True)
class PosteriorClaim(SampledClaim):
    """A method's bound on the risk of the stochastic network, or of a predictor made from it."""

    theorem: Method
    ys: Sequence[float]
    lambdas: Sequence[float]
    monte_carlo_share: float | None = None  # of δ, in place of the method's own
    end: Side | None = None  # of an interval, whose two certificates share one ledger
    centres: Sequence[float] = (0.0,)  # of the second moments, as measured values

    @property
    def shares(self) -> dict[str, float]:
        method, shares = self.theorem, dict(self.theorem.shares)
        if self.measured.margin.is_sure:  # the formula's events get what the draws would have cost
            gain = math.fsum(shares.values()) / math.fsum(shares[e] for e in method.events)
            return {event: shares[event] * gain for event in method.events}
        if self.monte_carlo_share and not method.is_estimate:
            own = {event: shares.pop(event) for event in method.events}
            shares = _summing_to(self.monte_carlo_share, shares)
            shares |= _summing_to(1 - self.monte_carlo_share, own)
        if self.end:
            shares[_MEAN] = shares[_LOWER_MEAN] = shares[_MEAN] / 2
        for name in self._same_as_mean:
            shares[_MEAN] += shares.pop(monte_carlo_event(name))
        return shares

    def evaluate(self, deltas: Deltas) -> Result:
        """The result at the best centre. Only the mean's events are the same for all of them."""

        def about(index: int, centre: float) -> Result:
            share = grids.centre_share(index, len(self.centres))
            own = {e: d if e in (_MEAN, _LOWER_MEAN) else d * share for e, d in deltas.items()}
            return self._about(centre, own)

        best = min if self.side == "upper" else max
        return best(starmap(about, enumerate(self.centres)), key=lambda result: result.bound)

    def _about(self, centre: float, deltas: Deltas) -> Result:
        method, empirical = self.theorem, self.measured.mean
        terms = self._terms._replace(centre=centre / self.measured.loss.top)
        if self._further.keys() != method.further_statistics.keys():
            raise InputError(f"statistics must hold {list(method.further_statistics)}")
        sampled = {name: self._moments_of(name, centre).mean for name in method.statistics}
        if method.is_estimate:
            return Result(empirical, method.bound(sampled, terms, deltas))
        if isinstance(method, RecordedBound):
            value, margin = method.record.value, method.record.margin
            return Result(empirical + margin, value, method.inputs(value, margin))
        bounded = {name: self._with_margin(name, centre, deltas) for name in method.statistics}
        bound = method.bound(bounded, terms, deltas, self.side)
        if "mean" in bounded and not self._further:
            return Result(terms.clip * bounded["mean"], bound)
        # With no one mean to add it to, the margin is what the draws add to the bound.
        margin = max(0.0, bound - method.bound(sampled, terms, deltas))
        if not isinstance(method, OwnBound):
            return Result(empirical + margin, bound)
        opposite = {name: self._with_margin(name, centre, deltas, flip=True) for name in bounded}
        method.check_directions(bounded, (sampled, opposite), terms, deltas)
        return Result(empirical + margin, bound, method.inputs(bound, margin))

    def _with_margin(self, name: str, centre: float, deltas: Deltas, flip: bool = False) -> float:
        """A bound on the statistic's mean over the sample and Q: on the safe side, or flipped."""
        event, margin = monte_carlo_event(name), self.measured.margin
        side: Side = "lower" if (name in self.theorem.from_below) != flip else "upper"
        if name in self._same_as_mean:  # it has two values, and the mean says how often each occurs
            at_0, at_1 = (
                self.theorem.statistics[name]((v - centre) / reach(centre)) for v in (0, 1)
            )
            mean = margin.bound(self._moments_of("mean"), deltas.get(_MEAN, 0.0), side)
            return at_0 + max(0.0, at_1 - at_0) * mean
        if name == "mean" and self.end == "lower":
            event, side = _LOWER_MEAN, "lower"
        delta = 0.0 if margin.is_sure else deltas[event]
        return margin.bound(self._moments_of(name, centre), delta, side)

    @cached_property
    def _terms(self) -> Terms:
        predictor, loss = self.measured.predictor, self.measured.loss
        if loss.second_moment:  # draws cannot bound an unbounded mean
            required(loss.clip, "inputs.clip")
        tail, tail_square = loss.tails
        return Terms(
            kl=required(predictor.kl, "kl") + predictor.provenance.nats,
            n=predictor.n,
            ys=self.ys,
            lambdas=self.lambdas,
            clip=loss.top,
            clip_choices=len(loss.clip.grid) if loss.clip else 1,
            tail=tail,
            tail_square=tail_square,
            second_moment=loss.second_moment,
        )

    @property
    def _further(self) -> Mapping[str, Moments]:
        """The moments of the method's statistics that are not plain powers of the loss."""
        return self.measured.statistics.get(self.theorem.name, {}) if self._is_own else {}

    @property
    def _is_own(self) -> bool:
        return isinstance(self.theorem, OwnBound)

    @property
    def _same_as_mean(self) -> list[str]:
        """The powers of a binary loss, which equal the loss and so need no event of their own."""
        powers = [name for name in self.theorem.statistics if name not in self._further]
        is_same = bool(self.measured.loss.binary) and "mean" in powers
        return [name for name in powers if name != "mean"] * is_same

    def _moments_of(self, name: str, centre: float = 0.0) -> Moments:
        found = self._further.get(name) or self.measured.moments_about(centre).get(name)
        return required(found, f"the moments of {name}")

    @property
    def method(self) -> tuple[str, Form | None]:
        return name_of(self.theorem), self.theorem.form

    @property
    def side(self) -> Side:
        return self.end or "upper"

    @property
    def id(self) -> str:
        return super().id + (f"/interval-{self.end}" if self.end else "")

    @property
    def assumptions(self) -> list[Assumption]:
        if isinstance(self.theorem, OwnBound):
            return [*super().assumptions, self.theorem.assumption]
        fixed = [_FIXED_CENTRE] * (self.centres[0] > 0)
        return [*super().assumptions, *fixed, *[_PLUG_IN] * self.theorem.is_estimate]

    @property
    def inputs(self) -> dict[str, Any]:
        method = self.theorem
        own = _MethodInputs(
            y_grid=list(self.ys),
            lambda_grid=list(self.lambdas) if method.takes("lambdas") else None,
            centre_grid=list(self.centres) if any(self.centres) else None,
            monte_carlo_share=self.monte_carlo_share,
            best_of=[*map(as_candidate, method.members)] if isinstance(method, BestOf) else None,
            statistics=dict(self._further) or None,
        )
        return super().inputs | own.model_dump(exclude_none=True)

    @classmethod
    def parse(cls, certificate: Certificate) -> "PosteriorClaim | None":
        c = certificate
        if c.predictor not in OF_THE_POSTERIOR:
            return None
        measured, own = Measured.of(c), recorded(_MethodInputs, c)
        if c.predictor == "majority-vote":
            known = [MAJORITY_VOTE] * (c.loss == ZERO_ONE)
        elif own.own_method:
            known = [RecordedBound.of(c.method, own.statistics or (), own.own_method)]
            measured = measured._replace(statistics={known[0].name: own.statistics or {}})
        else:
            known = methods_for(measured.loss, own.best_of or ())
        for method in known:
            if (name_of(method), method.form) == (c.method, c.form) and (
                measured.loss.kind in method.losses
            ):
                if method.takes("lambdas"):
                    required(own.lambda_grid, "inputs.lambda_grid")
                is_end = method.two_sided and c.id.endswith(("/interval-lower", "/interval-upper"))
                end: Side = "lower" if c.id.endswith("-lower") else "upper"
                free = own.y_grid, own.lambda_grid or (), own.monte_carlo_share
                centres = (method.is_centred and own.centre_grid) or (0.0,)
                claim = cls(measured, method, *free, end if is_end else None, centres)
                if claim.inputs.get("best_of") == own.best_of:
                    return claim
        raise InputError(UNKNOWN)

    def check(self) -> None:
        super().check()
        predictor, loss, _, _, own, _ = self.measured
        if predictor.n < classical.FEWEST_EXAMPLES:
            raise InputError(f"n is under {classical.FEWEST_EXAMPLES}")
        if own.hold_out:
            raise InputError("hold_out is for a prior")
        check_y_grid(self.ys, loss, predictor.n)
        is_usual = tuple(self.lambdas) in ((), grids.lambda_grid(predictor.n))
        if not (predictor.provenance.is_of_a_run or is_usual):
            raise InputError("lambda_grid is not the fixed one")
        if len(self.centres) > 1 and tuple(self.centres) != grids.centre_grid(loss.trivial):
            raise InputError("centre_grid is not the fixed one")
        for name, moments in self._further.items():
            if not moments.fit_unit_range:
                raise InputError(f"statistics.{name} cannot be moments of values in [0, 1]")

    def facts(self, certificate: Certificate) -> dict[str, object]:
        interval = f"the delta of {super().id}'s interval"
        ledger = {interval: (certificate.delta, certificate.delta_spent)} if self.end else {}
        return super().facts(certificate) | ledger | {"monte_carlo_share": self.monte_carlo_share}


def posterior_claims(
    measured: Measured,
    methods: Sequence[Method],
    declared: grids.Grids = grids.DEFAULT,
    *,
    monte_carlo_share: float | None = None,
    two_sided: bool = False,
    centre: float | None = None,
) -> list[PosteriorClaim]:
    """A claim for each of the methods, and then the two ends of any intervals.

    A `centre` is a usual measured value, from other data. Without one, a grid of them is paid for.
    """
    loss, n = measured.loss, measured.predictor.n
    centres = grids.centre_grid(loss.trivial)
    if (
        centre is not None
    ):  # Past ½, only a lower bound on the mean would show a binary loss's gain.
        centres = (min(max(0.0, centre), 0.5 if loss.binary else loss.trivial),)
    ys = grids.WIDE_YS if loss.second_moment else declared.ys(n, loss.unit or 1.0)
    ends: tuple[Side, ...] = ("lower", "upper") if two_sided else ()
    wanted: list[tuple[Method, Side | None]] = [(method, None) for method in methods]
    wanted += [(method, end) for method in methods if method.two_sided for end in ends]
    free = ys, declared.lambdas(n), monte_carlo_share
    return [
        PosteriorClaim(measured, method, *free, end, centres if method.is_centred else (0.0,))
        for method, end in wanted
    ]


def methods_for(loss: Loss, candidates: Collection[str] = ()) -> list[Method]:
    """The built-in methods that suit the loss, and then the best of the `candidates` among them."""
    known = [method for method in METHODS if loss.kind in method.losses]
    usable = {as_candidate(method) for method in known if not method.is_estimate}
    members = [method_named(name) for name in dict.fromkeys(candidates) if name in usable]
    return [*known, best_of(members)] if members else known


_HINTS = {
    "efron-stein": ". For a loss in a known range, the Efron-Stein bound is theorem-5",
    "hold-out": ". For a hold-out bound, give certify_losses one loss for each example, and no kl",
}


def chosen_methods(loss: Loss, methods: Any) -> list[Method]:
    """The methods that an argument `methods` asks for. Refuses any that does not suit the loss."""
    (names, own), known = split_methods(methods), methods_for(loss)
    if unfit := [method.name for method in own if loss.kind not in method.losses]:
        raise InputError(
            f"this loss is {loss.kind}, and that is not among the losses of {unfit[0]}"
        )
    if names is None:
        return [method for method in known if as_candidate(method) in USUAL]
    listed = [name.strip() for name in names.split(",")] if isinstance(names, str) else names
    choices = [*dict.fromkeys(method.name for method in known), "all"]
    if (
        not isinstance(listed, list | tuple)
        or not (listed or own)
        or any(name not in choices for name in listed)
    ):
        hints = (
            hint for name, hint in _HINTS.items() if name not in choices and name in str(names)
        )
        raise InputError(
            f"for this loss, methods must be among {', '.join(choices)}, not {names!r}"
            + "".join(hints)
        )
    return [*(method for method in known if method.name in listed or "all" in listed), *own]


def _summing_to(total: float, shares: Mapping[str, float]) -> dict[str, float]:
    return {event: share / math.fsum(shares.values()) * total for event, share in shares.items()}
