"""`run.json`: the one file that says what a run is, and which checkpoints belong to it."""

from importlib import metadata
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from esbounds.certificates.certificate import Declaration
from esbounds.common import migration
from esbounds.common.config import Config
from esbounds.common.config.tables import ModelConfig
from esbounds.common.documents import FORMAT, read_checksummed, write_checksummed
from esbounds.data.columns import InputRecord
from esbounds.data.fitting import Scope
from esbounds.data.logs.record import LogRecord
from esbounds.errors import InputError
from esbounds.models.backbones.record import BackboneRecord
from esbounds.models.own.record import OwnRecord
from esbounds.runs.folder import MANIFEST

_OF_THE_DATA = (
    "input_shape",
    "class_numbers",
    "labels",
    "targets",
    "usual_targets",
    "columns",
    "float64",
    "log",
    "backbone",
)
_LIBRARIES = ("esbounds", "jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "numpy")

Kind = Literal["classifier", "regressor", "policy"]
Part = Literal["prior", "validation", "certification"]
Status = Literal["training", "finished", "diverged"]
UsualTargets = tuple[float, float] | tuple[tuple[float, float], ...]  # a range for each target


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class DataRecord(InputRecord):
    source: str | None
    fingerprint: str
    outcomes_hash: str | None = None  # of the labels or rewards, which new features leave alone
    examples: int
    classes: int | None  # None for regression; a policy's actions
    log: LogRecord | None = None
    labels: tuple[str, ...] | None = None  # the classes' names, or a policy's actions'
    targets: tuple[str, ...] | None = None  # their names, if a regression has several
    usual_targets: UsualTargets | None = None  # of a regression with no range, likewise
    class_numbers: tuple[int, ...] | None = None  # each class's value in y, unless 0..K−1 are all
    scope: Scope | None = None
    backbone: BackboneRecord | None = None  # `input_shape` is then that of its features

    def rows_in_scope(self, y: np.ndarray | None) -> np.ndarray:
        """The rows whose label is one of the run's classes."""
        y = np.zeros(0) if y is None else y
        numbers = self.class_numbers
        return np.flatnonzero(np.isin(y, numbers)) if numbers else np.arange(len(y))

    def network(self, config: Config, own_model: OwnRecord | None = None) -> "NetworkRecord":
        """The network that these settings make of this data."""
        positive = config.data.positive_classes
        return NetworkRecord(
            kind="policy" if self.log else "regressor" if self.classes is None else "classifier",
            model=config.model,
            own_model=own_model,
            classes=2 if positive else self.classes,
            positive_classes=positive,
            target_range=config.data.target_range,
            **{key: getattr(self, key) for key in _OF_THE_DATA},
        )


class NetworkRecord(InputRecord):
    """All that says what a network is, but its weights. A run and its exports share it."""

    kind: Kind = "classifier"
    model: ModelConfig
    own_model: OwnRecord | None = None
    classes: int | None  # its outputs; None for a regression
    positive_classes: tuple[int, ...] | None
    class_numbers: tuple[int, ...] | None = None
    labels: tuple[str, ...] | None = None  # of the data's classes, before any grouping
    target_range: tuple[float, float] | None = None
    targets: tuple[str, ...] | None = None
    usual_targets: UsualTargets | None = None
    log: LogRecord | None = None
    backbone: BackboneRecord | None = None

    @property
    def output_labels(self) -> tuple[str, ...] | None:
        """The names of its outputs, where `positive_classes` may have grouped the classes."""
        labels, positive = self.labels, self.positive_classes
        if not (labels and positive):
            return labels or self.targets
        return tuple(
            " or ".join(label for i, label in enumerate(labels) if (i in positive) == side)
            for side in (False, True)
        )


class SplitRecord(_Record):
    sizes: dict[Part, int]
    sha256: str  # of the row numbers in split.json


class Component(_Record):
    folder: Annotated[str, Field(pattern=r"^[a-z]+-[0-9a-f]+$")]
    sha256: str  # of the arrays
    saw: tuple[Part, ...]
    epochs: int
    files: dict[str, str]  # each one's SHA-256


class OverridesRecord(_Record):
    """The names of the user's own loss, objective and optimisers, which resuming needs again."""

    loss: str | None = None
    loss_bound: float | None = None
    optimisers: list[str] = []  # the stages that had one
    objective: str | None = None


class Manifest(_Record):
    format: int = FORMAT
    kind: Kind = "classifier"
    status: Status = "training"
    versions: dict[str, str]
    config: Config
    data: DataRecord
    split: SplitRecord
    own_model: OwnRecord | None = None
    declared: Declaration | None = None
    overrides: OverridesRecord = OverridesRecord()
    prior_code: str | None = None  # a hash of the user's code and weights in the prior, if any
    priors_seen: tuple[str, ...] = ()  # a hash for each prior of a certified run that this replaced
    components: dict[str, Component] = {}
    history: dict[str, list[dict[str, float]]] = {}

    @property
    def network(self) -> NetworkRecord:
        return self.data.network(self.config, self.own_model)


def library_versions() -> dict[str, str]:
    return {name: metadata.version(name) for name in _LIBRARIES}


def write_manifest(folder: Path, manifest: Manifest) -> None:
    write_checksummed(folder / MANIFEST, manifest)


def read_manifest(folder: Path) -> Manifest:
    if not (folder / MANIFEST).is_file():
        raise InputError(f"{folder} is not a run folder: it has no {MANIFEST}")
    # The config decides the predictor and the grids, so an edit would void the certificate.
    cure = "restore it from a copy, or train again"
    return read_checksummed(folder / MANIFEST, Manifest, migration.of_run, cure)
