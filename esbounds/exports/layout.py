"""What an exported folder holds."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from esbounds.backbones.record import BackboneRecord
from esbounds.config.tables import ModelConfig
from esbounds.core.gaussian import Gaussian, Params
from esbounds.data.columns import Column
from esbounds.data.scaling import Scaling
from esbounds.models.own.record import OwnRecord
from esbounds.runs.manifest import LogRecord
from esbounds.targets import TargetRange
from esbounds.tasks import Classification, Policy, Regression, Task

FORMAT = 1
DESCRIPTION = "network.json"
CHECKPOINT = "checkpoint"
CERTIFICATES = "certificates.json"


class Description(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    format: int = FORMAT
    kind: Literal["classifier", "regressor", "policy"] = "classifier"
    predictor: str
    weights_hash: str
    model: ModelConfig
    input_shape: tuple[int, ...]
    classes: int | None  # None for a regression; a policy's actions
    positive_classes: tuple[int, ...] | None
    target_range: tuple[float, float] | None = None
    usual_targets: tuple[float, float] | None = None  # of a regression with no range
    labels: tuple[str, ...] | None = None  # of the data's classes, before any grouping
    columns: tuple[Column, ...] | None = None
    log: LogRecord | None = None
    backbone: BackboneRecord | None = None
    own_model: OwnRecord | None = None
    sha256: str  # of the checkpoint's arrays
    files: dict[str, str]  # each one's SHA-256

    @property
    def task(self) -> Task:
        if targets := self.target_range or self.usual_targets:
            return Regression(TargetRange(*targets), is_declared=self.target_range is not None)
        assert self.classes is not None
        return (Policy if self.kind == "policy" else Classification)(self.classes)


def state_of(weights: Gaussian | Params, scaling: Scaling) -> dict[str, Any]:
    """The checkpoint's tree. A stochastic network's has `mean` and `scale` under `network`."""
    network = weights._asdict() if isinstance(weights, Gaussian) else weights
    return {"network": network, **scaling._asdict()}
