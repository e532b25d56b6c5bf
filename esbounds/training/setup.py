"""What a new run starts from: its settings, its split, its scaling and its prior."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from esbounds.common.config import Config
from esbounds.core.scaling import Scaling, constant_scaling, fit_scaling, range_scaling
from esbounds.data.columns import indicators
from esbounds.data.split import Split
from esbounds.models.architecture import Architecture
from esbounds.models.building import build_model
from esbounds.runs.architecture import task_of
from esbounds.runs.manifest import DataRecord, Part
from esbounds.runs.writer import RunWriter, Snapshot
from esbounds.training.stages import initial_prior

_DEVIATIONS_IN_THE_CUBE = 3  # the network clips what lies further out
_PRIOR_PART: tuple[Part, ...] = ("prior", "validation")


class Setup(NamedTuple):
    """A new run, checked and not yet written."""

    config: Config
    data: DataRecord
    split: Split
    components: dict[str, Snapshot]
    prior_history: dict[str, list[dict[str, float]]]
    model: Architecture
    manifest_fields: Mapping[str, Any]  # such as the record of the user's model

    def write(self, folder: Path) -> RunWriter:
        writer = RunWriter.begin(folder, self.config, self.data, self.split)
        history = {**self.prior_history, "posterior": []}
        writer.commit(self.components, history=history, **self.manifest_fields)
        return writer


def has_fitted_cube(config: Config, x: np.ndarray) -> bool:
    """Whether the prior's examples, and not a range, scale a linear model's inputs to [−1, 1].

    A range that holds a feature's rare peaks would squeeze its usual values into a corner.
    """
    is_plain = config.model.name == "linear" and config.model.features == "none"
    may_fit = config.prior.fraction > 0 and config.data.scaling == "auto"
    return is_plain and may_fit and x.dtype != np.uint8 and x.ndim == 2


def first_setup(
    config: Config,
    record: DataRecord,
    split: Split,
    x: np.ndarray,
    model: Architecture | None = None,
) -> Setup:
    """A setup with the scaling of the inputs `x`, and an untrained prior."""
    model = model or build_model(config.model, record.input_shape, task_of(record.network(config)))
    if has_fitted_cube(config, x):
        shift, deviation = fit_scaling(x[split.prior])
        scaling = Scaling(shift, _DEVIATIONS_IN_THE_CUBE * deviation)
    elif config.data.input_range:
        scaling = range_scaling(record.input_shape, config.data.input_range)
    elif config.data.scaling == "auto":
        scaling = fit_scaling(x[split.prior])
    else:
        scaling = constant_scaling(record.input_shape)
    if record.columns:
        scaling = scaling.sparing(indicators(record.columns).reshape(record.input_shape))
    saw = _PRIOR_PART if config.prior.fraction else ()
    components = {
        "scaling": Snapshot(scaling, saw),
        "prior": Snapshot(initial_prior(model, config), saw),
    }
    return Setup(config, record, split, components, {"prior": []}, model, {})
