"""What a new policy run starts from: its settings, its split, its scaling and its prior."""

import numpy as np

from esbounds.bounds.methods import sharpest_form
from esbounds.common.arrays import hash_arrays
from esbounds.common.config import Config, flat, given_in
from esbounds.data.columns import encode
from esbounds.data.fitting import Scope
from esbounds.data.logs.log import Log
from esbounds.data.logs.record import LogRecord
from esbounds.data.repeats import SETTING
from esbounds.data.split import split_for, with_split_seed
from esbounds.errors import InputError
from esbounds.offpolicy.diagnostics import warn_of_a_deterministic_logger
from esbounds.offpolicy.learning.action_set import action_set
from esbounds.offpolicy.learning.stages import OBJECTIVES
from esbounds.offpolicy.rounds import sound_rounds
from esbounds.runs.manifest import DataRecord
from esbounds.training.defaults import OF_ANY_POLICY, Situation, with_defaults
from esbounds.training.setup import Setup, first_setup

# A policy has no use for the other settings, so one that is changed would be a surprise.
_TAKEN = {
    "data": "split_seed repeats classes scaling",
    "model": "name features cell hidden channels radius",
    "prior": "fraction scale priors_tried adaptive_search initial_gain validation_fraction epochs "
    "batch_size learning_rate weight_decay input_dropout",
    "train": "objective form seed epochs batch_size learning_rate kl_warmup checkpoint_seconds",
    "certify": "delta draws seed methods y_grid_ratio",
}


def prepare(log: Log, config: Config, *, stored: bool) -> Setup:
    """The setup of a new run. It does all the checking, and writes nothing."""
    if not stored:
        _check_settings(config)
    config = with_split_seed(config, fingerprint := log._fingerprint(log._context))
    rows, x = sound_rounds(log, config.data.repeats, SETTING), log._context
    split, origin = split_for(rows, config), log._origin
    columns = origin.contexts.fitted(x, split.prior, config.data) if origin.contexts else None
    x = encode(columns, x)
    actions, names = action_set(log, split, config.data.classes)
    situation = Situation(
        *split.sizes(),
        x.shape[1:],
        actions,
        is_policy=True,
        has_behaviour=log._behaviour is not None,
    )
    config = with_defaults(config, situation)
    _check_objective(config, log)
    reading = {**origin.reading, "form": origin.form, "positions": origin.positions is not None}
    low, high, from_costs = log._units
    record = DataRecord(
        source=origin.source,
        fingerprint=fingerprint,
        outcomes_hash=hash_arrays({"y": log._reward}),
        examples=len(log),
        input_shape=x.shape[1:],
        columns=columns,
        float64=x.dtype == np.float64,
        scope=Scope(columns_from_sample=True) if columns and not len(split.prior) else None,
        classes=actions,
        labels=names,
        log=LogRecord(reward_range=(low, high), from_costs=from_costs, **reading),
    )
    warn_of_a_deterministic_logger(log)
    return first_setup(config, record, split, x)


def _check_settings(config: Config) -> None:
    usual = flat(Config().model_dump())
    for key, value in given_in(config).items():
        table, name = key.split(".")
        taken = name in _TAKEN.get(table, "").split()
        if not taken and value not in (usual[key], OF_ANY_POLICY.get(key)):
            raise InputError(f"{key} is not a setting of a policy; leave it out")


def _check_objective(config: Config, log: Log) -> None:
    objective = config.train.objective
    if objective not in OBJECTIVES:
        raise InputError(f"a policy's objective is {' or '.join(OBJECTIVES)}, not {objective}")
    if config.train.form not in (None, "tight", sharpest_form(objective)):
        raise InputError(
            f"a policy's objective {objective} has no train.form = {config.train.form}"
        )
    if objective == "efron-stein" and log._behaviour is None:
        raise InputError(
            "the objective efron-stein needs the logger's probability of every action "
            f"(behaviour), and {log._origin.name} has only the logged action's; "
            "use --objective log-smoothing"
        )
