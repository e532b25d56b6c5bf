"""The `Evaluation` of a log."""

from importlib import metadata
from typing import Any

from esbounds.claims.results import Evaluation, LogSummary
from esbounds.offpolicy.log import Log


def evaluation_of(log: Log, **fields: Any) -> Evaluation:
    mean_reward = log._units.of(float(log._reward.mean()))
    summary = LogSummary(source=log._origin.source, rows=len(log), mean_reward=mean_reward)
    return Evaluation(version=metadata.version("esbounds"), log=summary, **fields)
