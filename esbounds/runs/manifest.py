"""`run.json`: the one file that says what a run is, and which checkpoints belong to it."""

import dataclasses
from importlib import metadata
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from esbounds.backbones.record import BackboneRecord
from esbounds.claims.certificate import Declaration
from esbounds.config import Config
from esbounds.config.tables import DataConfig
from esbounds.data.columns import Column
from esbounds.data.dataset import Dataset
from esbounds.data.fitting import Scope
from esbounds.data.sources import read_source
from esbounds.documents import read_checksummed, write_checksummed
from esbounds.errors import InputError
from esbounds.models.own.record import OwnRecord
from esbounds.runs.folder import MANIFEST
from esbounds.targets import TargetRange
from esbounds.tasks import Classification, Policy, Regression, Task, task_for

FORMAT = 1
_LIBRARIES = ("esbounds", "jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "numpy")

Part = Literal["prior", "validation", "certification"]
Status = Literal["training", "finished", "diverged"]


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class LogRecord(_Record):
    """How a policy's log was read, so that `certify` reads it the same way."""

    reward_range: tuple[float, float]
    from_costs: bool
    columns: dict[str, str | list[str]] = {}
    hashed_features: int = 256
    action_names: tuple[str, ...] | None = None  # as declared
    # How its contexts were laid out, for new rows. An older run has None.
    form: Literal["arrays", "table", "cb", "cb_adf"] | None = None
    positions: bool | None = None
    numeric_contexts: tuple[str, ...] = ()
    text_contexts: tuple[str, ...] = ()


class DataRecord(_Record):
    source: str | None
    fingerprint: str
    outcomes_hash: str | None = None  # of the labels or rewards, which new features leave alone
    examples: int
    input_shape: tuple[int, ...]
    classes: int | None  # None for regression; a policy's actions
    log: LogRecord | None = None
    labels: tuple[str, ...] | None = None  # the classes' names, or a policy's actions'
    columns: tuple[Column, ...] | None = None  # a table's inputs, fitted as the scaling is
    usual_targets: tuple[float, float] | None = None  # of a regression with no range, likewise
    class_numbers: tuple[int, ...] | None = None  # each class's value in y, unless 0..K−1 are all
    scope: Scope | None = None
    backbone: BackboneRecord | None = None  # `input_shape` is then that of its features

    def rows_in_scope(self, y: np.ndarray | None) -> np.ndarray:
        """The rows whose label is one of the run's classes."""
        y = np.zeros(0) if y is None else y
        return np.flatnonzero(np.isin(y, self.class_numbers or y))

    def task(self, settings: DataConfig) -> Task:
        if self.usual_targets:
            return Regression(TargetRange(*self.usual_targets), is_declared=False)
        if self.log and self.classes:
            return Policy(self.classes)
        if isinstance(task := task_for(settings, self.classes), Classification):
            return dataclasses.replace(task, numbers=self.class_numbers)
        return task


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
    """What of the user's own code trained it, by name, so that it is not resumed without that."""

    loss: str | None = None
    loss_bound: float | None = None
    optimisers: list[str] = []  # the stages that had one
    objective: str | None = None


class Manifest(_Record):
    format: int = FORMAT
    kind: Literal["classifier", "regressor", "policy"] = "classifier"
    status: Status = "training"
    versions: dict[str, str]
    config: Config
    data: DataRecord
    split: SplitRecord
    own_model: OwnRecord | None = None
    declared: Declaration | None = None
    recipe: OverridesRecord = OverridesRecord()
    prior_code: str | None = None  # a hash of the user's code and weights in the prior, if any
    priors_seen: tuple[str, ...] = ()  # a hash for each prior of a certified run that this replaced
    components: dict[str, Component] = {}
    history: dict[str, list[dict[str, float]]] = {}


def library_versions() -> dict[str, str]:
    return {name: metadata.version(name) for name in _LIBRARIES}


def write_manifest(folder: Path, manifest: Manifest) -> None:
    write_checksummed(folder / MANIFEST, manifest)


def read_manifest(folder: Path) -> Manifest:
    if not (folder / MANIFEST).is_file():
        raise InputError(f"{folder} is not a run folder: it has no {MANIFEST}")
    # The config decides the predictor and the grids, so an edit would void the certificate.
    return read_checksummed(
        folder / MANIFEST, Manifest, FORMAT, "restore it from a copy, or train again"
    )


def read_as_stored(source: str, manifest: Manifest) -> Dataset:
    """The data at `source`, read as it was for this run."""
    return read_source(source, manifest.config.data, manifest.data.columns)
