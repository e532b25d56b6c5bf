"""What a new policy run starts from: its settings, its split, its scaling and its prior."""

from typing import Any

from esbounds.bounds.methods import sharpest_form
from esbounds.config import Config, flat, given_in
from esbounds.data.repeats import SETTING
from esbounds.data.split import split_for, with_split_seed
from esbounds.errors import InputError
from esbounds.offpolicy.diagnostics import warn_of_a_deterministic_logger
from esbounds.offpolicy.learning.action_set import action_set
from esbounds.offpolicy.learning.stages import OBJECTIVES
from esbounds.offpolicy.log import Log
from esbounds.offpolicy.rounds import sound_rounds
from esbounds.runs.arrays import hash_arrays
from esbounds.runs.manifest import DataRecord, LogRecord
from esbounds.training.defaults import with_defaults_filled
from esbounds.training.setup import Setup, first_setup

METHODS = ("log-smoothing", "efron-stein", "betting")
_DEFAULTS = {
    "model.name": "linear",
    "model.radius": 4.0,
    "prior.epochs": 30,
    "prior.learning_rate": 0.003,
    "prior.weight_decay": 0.1,
    "prior.shift_probability": 0.0,
    "train.sampling": "outputs",
    "head.objective": "none",
    "certify.draws": 1000,
    "certify.y_grid_ratio": 4.0,
    "certify.methods": METHODS,
}
_LEARNT_DEFAULTS = {"prior.scale": 0.01, "train.epochs": 10, "train.learning_rate": 0.003}
_DATA_FREE_DEFAULTS = {"prior.scale": 1.0, "prior.initial_gain": 0.0, "train.epochs": 50}
_FEWEST_STEPS = 1000  # a small log needs more epochs to get anywhere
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
        config = _with_policy_defaults(config, log)
    _check_objective(config, log)
    config = with_split_seed(config, fingerprint := log._fingerprint())
    rows, x = sound_rounds(log, config.data.repeats, SETTING), log._context
    split = split_for(rows, config)
    actions, names = action_set(log, split, config.data.classes)
    reading = {**log._origin.reading, **log._origin.layout()}
    low, high, from_costs = log._units
    record = DataRecord(
        source=log._origin.source,
        fingerprint=fingerprint,
        outcomes_hash=hash_arrays({"y": log._reward}),
        examples=len(log),
        input_shape=x.shape[1:],
        classes=actions,
        labels=names,
        log=LogRecord(reward_range=(low, high), from_costs=from_costs, **reading),
    )
    warn_of_a_deterministic_logger(log)
    return first_setup(with_defaults_filled(config, len(log), actions), record, split, x)


def _with_policy_defaults(config: Config, log: Log) -> Config:
    given = given_in(config)
    usual = flat(Config().model_dump())
    for key, value in given.items():
        table, name = key.split(".")
        taken = name in _TAKEN.get(table, "").split()
        if not taken and value not in (usual[key], _DEFAULTS.get(key)):
            raise InputError(f"{key} is not a setting of a policy; leave it out")
    fraction, has_table = config.prior.fraction, log._behaviour is not None
    defaults: dict[str, Any] = _DEFAULTS | (_LEARNT_DEFAULTS if fraction else _DATA_FREE_DEFAULTS)
    defaults["train.objective"] = "efron-stein" if has_table else "log-smoothing"
    for table, rows in (("prior", len(log) * fraction), ("train", len(log) * (1 - fraction))):
        # F is a ratio of a batch's means, which a small batch of heavy weights would bias.
        defaults[f"{table}.batch_size"] = size = min(500, max(100, int(rows / 50)))
        fewest = int(_FEWEST_STEPS / max(1, rows // size))
        defaults[f"{table}.epochs"] = max(defaults[f"{table}.epochs"], min(fewest, 200))
    if given.get("model.name", "linear") != "linear":
        defaults |= {"model.hidden": (100,), "prior.initial_gain": 1.0}
        defaults |= {} if fraction else {"prior.scale": 0.1}
    return config.with_values(defaults | given)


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
