"""The records around a log's certificates: its summary, and the comparison with its logger."""

from typing import Any

from esbounds.certificates.certificate import Certificate
from esbounds.certificates.claim import issue
from esbounds.certificates.policies.bounds import LoggersMean
from esbounds.certificates.policies.claim import Estimand, PolicyClaim, PolicyInputs
from esbounds.certificates.results import Certification, LogSummary, Selection
from esbounds.common.files import public_name
from esbounds.data.logs.log import Log

Evaluation = Certification  # the manual's name for what `evaluate` returns


def evaluation_of(log: Log, **fields: Any) -> Certification:
    mean_reward = log._units.of(float(log._reward.mean()))
    summary = LogSummary(
        source=public_name(log._origin.source), rows=len(log), mean_reward=mean_reward
    )
    return Certification(log=summary, **fields)


def selection_of(winner: Certificate, log: Log) -> Selection:
    """The winner against the logger. Its role is `selected`, which leaves that a part of δ."""
    if winner.inputs["adaptive"]:
        return Selection.between(winner, None)
    inputs = PolicyInputs.of(log._units, "logger", 1, repeats=winner.inputs.get("repeats"))
    estimand = Estimand("logger", "", inputs, "compared")
    bound = LoggersMean(rows=len(log), estimate=float((1 - log._reward).mean()))
    return Selection.between(winner, issue(PolicyClaim(estimand, bound), winner.delta))
