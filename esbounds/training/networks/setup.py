"""The setup of a run on labelled examples, with a prior that is made here or reused."""

import math

import numpy as np

from esbounds.common.arrays import hash_arrays
from esbounds.common.config import Config, flat, given_in, inherit
from esbounds.common.ranges import TargetRange
from esbounds.data.columns import Column, encode
from esbounds.data.dataset import Dataset, check_inputs_within, check_targets_within, fingerprint
from esbounds.data.fitting import fit_data
from esbounds.data.repeats import independent_examples
from esbounds.data.split import Split, check_split_is_random, split_for, with_split_seed
from esbounds.data.tables.table import listed
from esbounds.data.tabular import settings_as_read
from esbounds.errors import InputError
from esbounds.models.own.binding import bind
from esbounds.models.own.given import OwnModel
from esbounds.models.own.wrapped import WrappedModel
from esbounds.runs.architecture import task_of
from esbounds.runs.certifications import tries_after
from esbounds.runs.manifest import DataRecord, UsualTargets
from esbounds.runs.run import Run
from esbounds.runs.writer import Snapshot
from esbounds.training.defaults import radius_of
from esbounds.training.networks.user_inputs import UserInputs
from esbounds.training.setup import Setup, first_setup, has_fitted_cube


def describe_data(data: Dataset, config: Config) -> tuple[Config, DataRecord, Split]:
    """The config with the data's own settings, the record of the data, and its split."""
    if config.data.backbone and not data._backbone:
        raise InputError("data.backbone is only for train")
    config = config.with_values(settings_as_read(data._reading, config.data))
    config = _with_input_range(_with_target_range(config, data), data)
    if config.data.group not in (None, data._group):
        raise InputError(
            f"the config has data.group = {config.data.group!r}, but the data was not grouped so; "
            "give load_data the same group=, or Dataset that column as groups="
        )
    config = config.with_values({"data.group": data._group} if data._group else {})
    config = with_split_seed(config, identity := fingerprint(data))
    settings = config.data
    split = split_for(independent_examples(data, settings.repeats), config, data.groups)
    split, classes, labels, numbers, columns, scope = fit_data(data, split, settings)
    check_split_is_random(data.y, config)
    if (positive := settings.positive_classes) and not set(positive) < set(range(classes or 0)):
        raise InputError(
            "data.positive_classes must be some, and not all, of the labels "
            f"0..{(classes or 0) - 1}, not {list(positive)}"
        )
    has_no_range = settings.regression and not settings.target_range
    record = DataRecord(
        source=data.source,
        fingerprint=identity,
        outcomes_hash=hash_arrays({"y": data.y}),
        examples=len(data),
        input_shape=_input_shape(data, columns, settings.shape),
        float64=data.x.dtype == np.float64,
        classes=classes,
        labels=labels,
        class_numbers=numbers,
        scope=scope,
        columns=columns,
        targets=_target_names(data, settings.targets),
        usual_targets=_usual_targets(data.y[split.prior]) if has_no_range else None,
        backbone=data._backbone.backbone if data._backbone else None,
    )
    return config, record, split


def new_setup(data: Dataset, config: Config, inputs: UserInputs) -> Setup:
    config, record, split = describe_data(data, config)
    x, own = record.inputs(data.x), None
    if inputs.model:
        task, seed = task_of(record.network(config)), config.train.seed
        own = bind(inputs.model, record.input_shape, task, radius=radius_of(config), seed=seed)
        own.model.check_inputs(x)
    model = own.model if own else None
    config = inputs.with_defaults(config, record, split.sizes(data.groups), model)
    setup = first_setup(config, record, split, x, model)
    drawn = setup.components["prior"]
    prior = drawn._replace(tree=inputs.prior(drawn.tree, own))
    manifest_fields = {"own_model": own and own.record, "declared": inputs.declare}
    return setup._replace(
        components=setup.components | {"prior": prior}, manifest_fields=manifest_fields
    )


def setup_with_prior_of(data: Dataset, config: Config, source: Run, inputs: UserInputs) -> Setup:
    """A setup with the prior of `source`, and so with its split and its scaling."""
    source.checked_data(data)
    if source.is_imported:
        raise InputError(f"{source.path} was imported; give its prior's mean as prior_weights")
    if "posterior" not in source.components:
        raise InputError(f"the prior in {source.path} has not finished training")
    tries = tries_after(source)
    fixed = {f"prior.{key}" for key in type(config.prior).model_fields} - tries.keys()
    config = inherit(config, source.config, keys=["data", "model", *fixed], source=str(source.path))
    own = flat(config.model_dump())
    config = config.with_values({key: max(own[key], count) for key, count in tries.items()})
    kept = source.manifest
    inputs = inputs._replace(declare=kept.declared)
    if kept.own_model:
        _check_same_posterior(inputs.model, source)
        config = config.with_values(
            {"certify.draws": source.config.certify.draws} | given_in(config)
        )
    config = inputs.with_defaults(config, kept.data, source.split.sizes(data.groups), source.model)
    stored = source.components
    components = {
        name: Snapshot(tree, stored[name].saw, stored[name].epochs)
        for name, tree in (("scaling", source.scaling), ("prior", source.prior))
    }
    record = source.data_record.model_copy(update={"source": data.source})
    history = {k: v for k, v in source.history.items() if k in ("prior", "resample")}
    manifest_fields = {
        key: getattr(kept, key) for key in ("own_model", "declared", "prior_code", "priors_seen")
    }
    return Setup(config, record, source.split, components, history, source.model, manifest_fields)


def _target_names(data: Dataset, columns: tuple[str, ...]) -> tuple[str, ...] | None:
    """The names of several targets. Those of an array are numbered."""
    if data.y.ndim == 1:
        return None
    count = data.y.shape[1]
    return columns if len(columns) == count else tuple(f"prediction_{i}" for i in range(count))


def _usual_targets(y: np.ndarray) -> UsualTargets:
    return TargetRange.usual(y) if y.ndim == 1 else tuple(map(TargetRange.usual, y.T))


def _input_shape(
    data: Dataset, columns: tuple[Column, ...] | None, image: tuple[int, ...] | None
) -> tuple[int, ...]:
    shape = encode(columns, data.x[:1]).shape[1:]
    if image is None:
        return shape
    if not columns:
        raise InputError("data.shape is for a table; give arrays the shape of their images")
    if odd := [c.name for c in columns if c.inputs and (c.kind != "number" or c.marks_gaps)]:
        raise InputError(
            f"data.shape makes an image of the inputs, but there are words or gaps in "
            f"{listed(odd, 5)}; correct them, or leave the columns out with data.ignore"
        )
    if math.prod(image) != shape[0]:
        raise InputError(
            f"data.shape = {list(image)} needs {math.prod(image):,} inputs, and the table has "
            f"{shape[0]:,}; correct it, or leave columns out with data.ignore"
        )
    return image


def _check_same_posterior(given: OwnModel | None, source: Run) -> None:
    model = source.model
    assert given is not None and isinstance(model, WrappedModel)
    other_subset = given.stochastic is not None and given.stochastic_names(model.adapter) != [
        *model.stochastic
    ]
    if other_subset or (given.bounded_head and not model.has_envelope):
        raise InputError(
            f"the prior in {source.path} has other stochastic parameters or another head than this "
            "model; give the model as it was, or train a new prior"
        )


def _with_target_range(config: Config, data: Dataset) -> Config:
    target_range = config.data.target_range or data.target_range
    if not (data.regression or config.data.is_regression):
        return config
    if config.data.classes or config.data.positive_classes or config.data.labels:
        cause = "a target_range makes this" if target_range else "the target is that of"
        raise InputError(f"[data] names classes, but {cause} a regression")
    if target_range is None:
        return config.with_values({"data.regression": True})
    check_targets_within(data, target_range)
    return config.with_values({"data.target_range": target_range})


def _with_input_range(config: Config, data: Dataset) -> Config:
    """The config with a linear model's input range: by default from their type, never values."""
    if config.model.name != "linear":
        if config.data.input_range:
            raise InputError(
                "data.input_range is for --model linear; the others bound their features"
            )
        return config
    if not config.data.input_range and has_fitted_cube(config, data.x):
        return config
    input_range = config.data.input_range or ((0, 255) if data.x.dtype == np.uint8 else (-1, 1))
    try:
        check_inputs_within(data, input_range)
    except InputError as error:
        if config.data.input_range:
            raise
        raise InputError(f"{error}. That range is the default; set data.input_range") from None
    return config.with_values({"data.input_range": input_range})
