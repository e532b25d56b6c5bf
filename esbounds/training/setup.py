"""What a new run starts from: its split, its scaling and its prior, made here or borrowed."""

import os
from pathlib import Path
from typing import NamedTuple

from esbounds.config import Config, inherit
from esbounds.data.dataset import Dataset, check_targets_within, fingerprint
from esbounds.data.scaling import constant_scaling, fit_scaling
from esbounds.data.split import Split, count_classes, random_split
from esbounds.errors import InputError
from esbounds.models.built_in import build_model
from esbounds.runs.certifications import declared_priors_tried
from esbounds.runs.manifest import DataRecord, Part
from esbounds.runs.run import Run, load_run
from esbounds.runs.writer import RunWriter, Snapshot
from esbounds.tasks import task_for
from esbounds.training.defaults import with_defaults_filled
from esbounds.training.objectives import objective_for
from esbounds.training.stages import initial_prior

_PRIOR_PART: tuple[Part, ...] = ("prior", "validation")


class Setup(NamedTuple):
    config: Config
    data: DataRecord
    split: Split
    components: dict[str, Snapshot]
    prior_history: list[dict[str, float]]

    def write(self, folder: Path) -> None:
        writer = RunWriter.begin(folder, self.config, self.data, self.split)
        writer.commit(self.components, history={"prior": self.prior_history, "posterior": []})


def prepare(data: Dataset, config: Config, prior_from: str | os.PathLike[str] | None) -> Setup:
    """Does all the checking of a new run, and writes nothing."""
    if prior_from is None:
        setup = _new_setup(data, config)
    else:
        setup = _borrowed_setup(data, config, load_run(prior_from))
    config = setup.config
    if set(config.certify.methods) == {"hold-out"} and not config.prior.fraction:
        raise InputError("hold-out needs a learnt prior; add another of certify.methods")
    task = task_for(setup.data.classes, config.data.target_range)
    objective_for(config, task, len(setup.split.certification))
    return setup


def _with_target_range(config: Config, data: Dataset) -> Config:
    target_range = config.data.target_range or data.target_range
    if target_range is None:
        return config
    if config.data.classes:
        raise InputError("data.classes is set, but a target_range makes this a regression")
    check_targets_within(data, target_range)
    return config.with_values({"data.target_range": target_range})


def _new_setup(data: Dataset, config: Config) -> Setup:
    config = with_defaults_filled(_with_target_range(config, data), len(data))
    target_range = config.data.target_range
    split = random_split(
        len(data),
        fraction=config.prior.fraction,
        validation_fraction=config.prior.validation_fraction,
        seed=config.data.split_seed,
    )
    record = DataRecord(
        source=data.source,
        fingerprint=fingerprint(data),
        examples=len(data),
        input_shape=data.x.shape[1:],
        classes=None if target_range else count_classes(data, split, config.data.classes),
    )
    model = build_model(config.model, record.input_shape, task_for(record.classes, target_range))
    if config.data.scaling == "auto":
        scaling = fit_scaling(data.x[split.prior])
    else:
        scaling = constant_scaling(record.input_shape)
    saw = _PRIOR_PART if config.prior.fraction else ()
    components = {
        "scaling": Snapshot(scaling, saw),
        "prior": Snapshot(initial_prior(model, config), saw),
    }
    return Setup(config, record, split, components, [])


def _borrowed_setup(data: Dataset, config: Config, lender: Run) -> Setup:
    """The prior comes with its split and its scaling, or it could have seen our examples."""
    lender._check_data(data)
    if "posterior" not in lender._manifest.components:
        raise InputError(f"the prior in {lender.path} has not finished training")
    fixed = [f"prior.{key}" for key in type(config.prior).model_fields if key != "priors_tried"]
    config = inherit(config, lender.config, keys=["data", "model", *fixed], source=str(lender.path))
    tried = max(config.prior.priors_tried, declared_priors_tried(lender))
    config = with_defaults_filled(config.with_values({"prior.priors_tried": tried}), len(data))
    stored = lender._manifest.components
    components = {
        name: Snapshot(tree, stored[name].saw, stored[name].epochs)
        for name, tree in (("scaling", lender._scaling), ("prior", lender.prior))
    }
    record = lender._manifest.data.model_copy(update={"source": data.source})
    return Setup(config, record, lender._split, components, lender.history["prior"])
