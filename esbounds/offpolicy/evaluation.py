"""The record that `evaluate` returns. docs/formats.md explains each field."""

from importlib import metadata
from typing import Annotated, Any

from pydantic import Field

from esbounds.certificate import FORMAT, Certificate, Listing, PathText, Record, Selection
from esbounds.offpolicy.log import Log


class Estimates(Record):
    """Of one target. They guarantee nothing."""

    importance_sampling: float
    weighted_importance_sampling: float
    effective_sample_size: float
    mean_weight: float
    largest_weight: float
    unsupported_mass: float | None  # known only from both policies' full tables


class LogSummary(Record):
    source: PathText | None
    rows: int
    mean_reward: float


class Evaluation(Listing):
    """Bounds on the values of fixed policies. It can be indexed and iterated as those."""

    format: int = FORMAT
    version: str
    log: LogSummary
    seed: int | None = None  # of Theorem 8's shuffle
    estimates: dict[str, Estimates]
    selection: Selection | None = None
    omitted: dict[str, str] = Field(default_factory=dict)  # why a method has no row
    certificates: Annotated[list[Certificate], Field(min_length=1)]


def evaluation_of(log: Log, **fields: Any) -> Evaluation:
    mean_reward = log._units.of(float(log._reward.mean()))
    summary = LogSummary(source=log._origin.source, rows=len(log), mean_reward=mean_reward)
    return Evaluation(version=metadata.version("esbounds"), log=summary, **fields)
