"""A claim on a policy's value: whose it is, in what units, and at which part of δ."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from esbounds.bounds.method import Deltas, Form
from esbounds.bounds.numerics import Side
from esbounds.certificates.assumptions import (
    Assumption,
    DeclaredRepeats,
    adaptive_search,
    declared,
    fixed_among,
    of_repeats,
    standing,
)
from esbounds.certificates.certificate import Certificate, Count, Record, Units, book
from esbounds.certificates.claim import UNKNOWN, Claim, Result
from esbounds.certificates.loss import REWARD, Loss
from esbounds.certificates.measured import Measured, Predictor
from esbounds.certificates.policies.bounds import (
    OF_FIXED_POLICIES,
    OF_POSTERIORS,
    SequentialBetting,
    ValueBound,
)
from esbounds.certificates.policies.contradictions import policy_contradiction
from esbounds.certificates.provenance import KINDS_OF_COLUMN
from esbounds.common.documents import parse_record
from esbounds.errors import InputError

_REWARD = Loss(name=REWARD, trivial=1.0)
UNNAMED = "target"  # the name of a log's only target
Role = Literal["alone", "interval-lower", "interval-upper", "selected", "compared"]
# The two ends of an interval hold together, and so do the selected policy and the logger.
_PORTIONS: dict[Role, float] = {
    "alone": 1.0,
    "interval-lower": 0.5,
    "interval-upper": 0.5,
    "selected": 0.8,
    "compared": 0.2,
}
_FIXED_LOGGER = standing(
    "The rows are independent draws from the distribution that the value is about, and the logger "
    "took each action with the recorded probability, and did not adapt."
)
_ADAPTIVE_LOGGER = declared(
    "the rows are in the order of time, the logger took each action with the recorded "
    "probability, and the policy's value is the same in every round, whatever came before."
)


class PolicyInputs(Record):
    """The facts about a policy and its log that each of its certificates records."""

    policy: str
    priors_tried: Count  # the policies, or priors, that share δ
    reward_range: tuple[float, float]
    from_costs: bool
    adaptive: bool = False  # of the logger
    adaptive_search: Literal[True] | None = None  # for the prior
    repeats: DeclaredRepeats | None = None
    columns_from_sample: Literal[True] | None = None

    @classmethod
    def of(cls, units: Units, policy: str, tries: int, **declared: Any) -> "PolicyInputs":
        ends = units.low, units.high
        return cls(
            policy=policy,
            priors_tried=tries,
            reward_range=ends,
            from_costs=units.from_costs,
            **declared,
        )


class Estimand(NamedTuple):
    """The value to be bounded, and on which side: all that is fixed before the log is measured."""

    predictor: str
    weights_hash: str
    inputs: PolicyInputs
    role: Role = "alone"

    @property
    def side(self) -> Side:
        return "upper" if self.role in ("interval-upper", "compared") else "lower"

    def part_of(self, delta: float) -> float:
        return delta * _PORTIONS[self.role] / self.inputs.priors_tried

    def ledger(self, delta: float, shares: Deltas) -> dict[str, float]:
        """Each event's probability of failure, for a method that needs it while it measures."""
        return book(self.part_of(delta), shares)


@dataclass(frozen=True)
class PolicyClaim(Claim):
    """A bound on an estimand. An upper one is 1 − the lower bound for the rewards 1 − R."""

    magnitude = 1.0

    estimand: Estimand
    bound: ValueBound

    @classmethod
    def parse(cls, certificate: Certificate) -> "PolicyClaim | None":
        c = certificate
        if c.loss != REWARD:
            return None
        inputs = parse_record(PolicyInputs, c.inputs, "inputs")
        kinds: tuple[type[ValueBound], ...] = OF_POSTERIORS if c.draws else OF_FIXED_POLICIES
        role: Role = next((role for role in _PORTIONS if c.id.endswith(f"/{role}")), "alone")
        estimand = Estimand(
            c.predictor, c.weights_hash, inputs, "compared" if c.predictor == "logger" else role
        )
        for kind in (SequentialBetting,) if inputs.adaptive else kinds:
            if (kind.method, kind.form) == (c.method, c.form) and c.predictor in kind.predictors:
                return cls(estimand, parse_record(kind, c.inputs, "inputs"))
        raise InputError(UNKNOWN)

    @property
    def method(self) -> tuple[str, Form | None]:
        return self.bound.method, self.bound.form

    @property
    def side(self) -> Side:
        return self.estimand.side

    @property
    def id(self) -> str:
        role = None if self.estimand.role == "alone" else self.estimand.role
        return "/".join(filter(None, (self._whose, REWARD, *self.method, role)))

    @property
    def measured(self) -> Measured:
        (predictor, identity, _, _), bound = self.estimand, self.bound
        whose = Predictor(predictor, identity, bound.rows, bound.divergence)
        return Measured(whose, _REWARD, self._in_rewards(bound.estimate), bound.weight_draws)

    @property
    def inputs(self) -> dict[str, Any]:
        records = self.estimand.inputs, self.bound
        first, second = (r.model_dump(mode="json", exclude_none=True) for r in records)
        return first | second

    @property
    def assumptions(self) -> list[Assumption]:
        (predictor, _, inputs, _), bound, units = self.estimand, self.bound, self.units
        found = [_ADAPTIVE_LOGGER if inputs.adaptive else _FIXED_LOGGER]
        found += of_repeats(inputs.repeats)
        found += [KINDS_OF_COLUMN] if inputs.columns_from_sample else []
        if inputs.adaptive_search:
            found.append(adaptive_search(inputs.priors_tried))
        elif predictor != "logger":
            what = "policy" if bound.divergence is None and predictor == "policy" else "prior"
            fixed = fixed_among(inputs.priors_tried)
            found.append(standing(f"The {what} {fixed} without these {bound.rows} rows."))
        if getattr(bound, "contexts", None) is False:
            found.append(
                standing("The probabilities of the actions are the same in every context.")
            )
        what = "cost" if units.from_costs else "reward"
        within = f"{what} that can occur lies in {units.stated_range}"
        within += ", and the reward is minus the cost." if units.from_costs else "."
        ranged = declared(f"every {within}") if units.is_declared else standing(f"Every {within}")
        return [*found, ranged]

    @property
    def units(self) -> Units:
        inputs = self.estimand.inputs
        return Units.declared(inputs.reward_range, "reward_range", from_costs=inputs.from_costs)

    @property
    def shares(self) -> dict[str, float]:
        return self.bound.shares

    def part_of(self, delta: float) -> float:
        return self.estimand.part_of(delta)

    def evaluate(self, deltas: Deltas) -> Result:
        lower = self.bound.lower(deltas)
        estimate = self._in_rewards(self.bound.estimate_below(deltas))
        return Result(estimate, lower if self.side == "lower" else 1 - lower)

    def check(self) -> None:
        """Each bound refuses impossible measurements as it is evaluated."""

    def facts(self, certificate: Certificate) -> dict[str, object]:
        inputs, bound = self.estimand.inputs, self.bound
        facts = super().facts(certificate) | {"delta": certificate.delta}
        facts |= inputs.model_dump(include={"reward_range", "from_costs", "adaptive", "repeats"})
        if self.estimand.predictor == "logger":
            return facts
        facts |= inputs.model_dump(include={"priors_tried", "adaptive_search"})
        facts |= {"n": bound.rows, f"{self._whose}'s weights_hash": self.estimand.weights_hash}
        optional = {
            "kl": bound.divergence,
            f"whether {self._whose} reads contexts": getattr(bound, "contexts", None),
        }
        return facts | {name: value for name, value in optional.items() if value is not None}

    @classmethod
    def contradiction(cls, result: Any, claims: Sequence[Claim]) -> str | None:
        return policy_contradiction(result)

    @property
    def _whose(self) -> str:
        predictor, name = self.estimand.predictor, self.estimand.inputs.policy
        is_named = predictor == "policy" and name != UNNAMED and not self.bound.weight_draws
        return f"policy:{name}" if is_named else predictor

    def _in_rewards(self, estimate: float) -> float:
        """An estimate of R itself. Unless the weights average 1, that is not 1 − that of 1 − R."""
        if self.side == "lower":
            return estimate
        return 1 - estimate if self.bound.reward_estimate is None else self.bound.reward_estimate
