"""From a claim to its `Certificate`: whose value it is, in what units, and at which part of δ."""

from typing import Annotated, Any, Literal, NamedTuple

from pydantic import Field

from esbounds.bounds.method import Deltas
from esbounds.bounds.numerics import Side
from esbounds.claims.certificate import (
    OUTWARD,
    Certificate,
    Record,
    Status,
    book,
    search_declaration,
)
from esbounds.claims.policies.bounds import Claim, LoggersMean
from esbounds.claims.results import Selection
from esbounds.claims.units import Units
from esbounds.loss_names import REWARD
from esbounds.offpolicy.log import UNNAMED, Log

Role = Literal["alone", "interval-lower", "interval-upper", "selected", "compared"]
# The two ends of an interval hold together, and so do the selected policy and the logger.
PORTIONS: dict[Role, float] = {
    "alone": 1.0,
    "interval-lower": 0.5,
    "interval-upper": 0.5,
    "selected": 0.8,
    "compared": 0.2,
}
_AS_JSON: dict[str, Any] = {"mode": "json", "exclude_none": True}


class Setting(Record):
    """What a certificate's `inputs` hold beside its claim."""

    policy: str
    tries: Annotated[int, Field(ge=1)]  # the policies, or priors, that share δ
    reward_range: tuple[float, float]
    from_costs: bool
    adaptive: bool = False  # of the logger
    adaptive_search: Literal[True] | None = None  # for the prior

    @classmethod
    def of(cls, log: Log, policy: str, tries: int, **declared: Any) -> "Setting":
        low, high, from_costs = log._units
        return cls(
            policy=policy,
            tries=tries,
            reward_range=(low, high),
            from_costs=from_costs,
            **declared,
        )

    @property
    def units(self) -> Units:
        return Units.declared(self.reward_range, from_costs=self.from_costs)


class Statement(NamedTuple):
    """All of a certificate that is fixed before anything is measured."""

    predictor: str
    weights_hash: str
    setting: Setting
    delta: float
    role: Role = "alone"

    @property
    def side(self) -> Side:
        return "upper" if self.role in ("interval-upper", "compared") else "lower"

    def ledger(self, shares: Deltas) -> dict[str, float]:
        return book(self.delta * PORTIONS[self.role] / self.setting.tries, shares)

    def id_of(self, claim: Claim) -> str:
        name = self.setting.policy
        is_named = self.predictor == "policy" and name != UNNAMED and not claim.weight_draws
        whose = f"policy:{name}" if is_named else self.predictor
        role = None if self.role == "alone" else self.role
        return "/".join(filter(None, (whose, REWARD, claim.method, claim.form, role)))

    def certificate(self, claim: Claim, margin: float = OUTWARD) -> Certificate:
        units, spent = self.setting.units, self.ledger(claim.shares)
        distance = max(0.0, claim.lower(spent) - margin)
        bound, assumptions = units.end(distance, self.side), self._assumptions(claim)
        empirical, sample_value = (
            units.of(value if self.side == "lower" else 1 - value)
            for value in (claim.estimate, claim.estimate_below(spent))
        )
        if self.side == "upper" and claim.reward_estimate is not None:
            empirical = sample_value = units.of(claim.reward_estimate)
        declared = any(sentence.startswith("Declared:") for sentence in assumptions)
        status: Status = "conditional" if declared else "certified"
        return Certificate(
            id=self.id_of(claim),
            method=claim.method,
            form=claim.form,
            predictor=self.predictor,
            weights_hash=self.weights_hash,
            loss=REWARD,
            bound=bound,
            side=self.side,
            status=status,
            vacuous=bound == units.end(0.0, self.side),
            assumptions=assumptions,
            delta=self.delta,
            delta_spent=spent,
            n=claim.rows,
            kl=claim.divergence,
            draws=claim.weight_draws,
            empirical=empirical,
            monte_carlo_slack=sample_value - empirical,
            complexity=bound - sample_value,
            inputs=self.setting.model_dump(**_AS_JSON) | claim.model_dump(**_AS_JSON),
        )

    def _assumptions(self, claim: Claim) -> list[str]:
        sentences = [_ADAPTIVE if self.setting.adaptive else _FIXED_LOGGER]
        if self.setting.adaptive_search:
            sentences.append(search_declaration(self.setting.tries))
        elif self.predictor != "logger":
            fixed = "policy" if claim.divergence is None and self.predictor == "policy" else "prior"
            among = f"is one of {self.setting.tries} that were" if self.setting.tries > 1 else "was"
            sentences.append(f"The {fixed} {among} fixed without these {claim.rows} rows.")
        if getattr(claim, "contexts", None) is False:
            sentences.append("The probabilities of the actions are the same in every context.")
        units = self.setting.units
        what = "cost" if units.from_costs else "reward"
        within = f"{what} that can occur lies in {units.stated_range}"
        if units.from_costs:
            within += ", and the reward is minus the cost"
        sentences.append(f"Declared: every {within}." if units.is_declared else f"Every {within}.")
        return sentences


_FIXED_LOGGER = (
    "The rows are independent draws from the distribution that the value is about, and the logger "
    "took each action with the recorded probability, and did not adapt."
)
_ADAPTIVE = (
    "Declared: the rows are in the order of time, the logger took each action with the recorded "
    "probability, and the policy's value is the same in every round, whatever came before."
)


def selection_of(winner: Certificate, log: Log) -> Selection:
    """`winner` has the role `selected`, which leaves the logger its part of δ."""
    logger = None
    if not winner.inputs["adaptive"]:
        statement = Statement("logger", "", Setting.of(log, "logger", 1), winner.delta, "compared")
        claim = LoggersMean(rows=len(log), estimate=float((1 - log._reward).mean()))
        logger = statement.certificate(claim)
    return Selection(
        winner=winner.inputs["policy"],
        beats_logger=beats(winner, logger),
        policy=winner,
        logger=logger,
    )


def beats(policy: Certificate, logger: Certificate | None) -> bool:
    return logger is not None and policy.bound > logger.bound
