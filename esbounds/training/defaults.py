"""Every default that depends on the data, on the user's model or on another setting.

The others are the fields' own, in `common/config/tables.py`. A run stores them all, so that a later
change here cannot change it.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from esbounds.bounds import grids
from esbounds.bounds.method import Method
from esbounds.bounds.methods import METHODS, sharpest_form
from esbounds.common.config import Config, given_in
from esbounds.common.config.values import CLIPPED_SQUARED, CUSTOM, DRAWS, SMOOTHED_CROSS_ENTROPY

Settings = dict[str, Any]

POLICY_METHODS = ("log-smoothing", "efron-stein", "betting")
OF_ANY_POLICY: Settings = {
    "model.name": "linear",
    "model.radius": 4.0,
    "prior.epochs": 30,
    "prior.learning_rate": 0.003,
    "prior.weight_decay": 0.1,
    "prior.shift_probability": 0.0,
    "train.sampling": "outputs",
    "train.posterior": "factorized",
    "head.objective": "none",
    "certify.draws": 1000,
    "certify.y_grid_ratio": 4.0,
    "certify.methods": POLICY_METHODS,
}
# A posterior should barely leave a learnt prior, and has to travel far from a data-free one.
_LEARNT = {
    "prior.scale": 0.003,
    "train.epochs": 5,
    "train.learning_rate": 1e-4,
    "train.kl_warmup": 0.0,
    "head.epochs": 5,
}
_DATA_FREE = {
    "prior.scale": 0.3,
    "train.epochs": 20,
    "train.learning_rate": 0.02,
    "train.kl_warmup": 0.2,
    "head.epochs": 30,
}
_HIDDEN = {"linear": (), "mlp": (100,), "cnn": (256,), "own": ()}  # with no learnt prior to size by
# From so many numbers in the prior's part: the width of an MLP's two layers, its rate and radius.
_SIZES = (
    (0, 64, 0.01, 6.0),
    (20_000, 128, 0.01, 8.0),
    (200_000, 256, 0.003, 8.0),
    (800_000, 512, 0.001, 8.0),
)
# With m draws for each example, their margin is about 1/√m of the gap, and needs that share of δ.
_DRAWS_EACH = 1000
_FEW, _SHARE_WITH_FEW = 750, 0.05  # So few examples get at least 400 draws each.
_WIDE = 256  # from here on, the products are most of a step
_SMALLEST_SHIFTED = 16  # in a smaller image, a pixel is too much of the figure
_FEWEST_POLICY_STEPS = 1000  # a small log needs more epochs to get anywhere


class Situation(NamedTuple):
    """What the defaults depend on, besides the settings that were given."""

    # Nothing that is fixed with the prior may read `unseen`, since the groups' sizes are data.
    seen: int  # rows in the prior's part
    unseen: int  # rows in the certification part
    n: int  # independent examples in it
    input_shape: tuple[int, ...]
    classes: int | None
    is_policy: bool = False
    has_behaviour: bool = False  # a log with the logger's probability of every action
    is_import: bool = False  # nothing is trained here

    # What the user brought.
    own_model: bool = False
    own_head: bool = False  # that model has a bounded head
    takes_integers: bool = False
    draws: int | None = None  # as many as suit that model
    is_pretrained: bool = False  # the prior's weights are declared unseen
    starts_trained: bool = False  # the posterior starts from the user's weights
    own_loss: bool = False
    loss_bound: float | None = None
    own_objective: Method | None = None


def with_defaults(config: Config, situation: Situation) -> Config:
    """The config with every default filled in. What is given wins, and then each earlier rule."""
    rules: list[Callable[[Config, Situation], Settings]]
    if situation.is_import:
        rules = [_of_an_own_model, _of_the_clips]
    elif situation.is_policy:
        rules = [_of_a_policy, _of_any_run]
    else:
        rules = [_of_an_own_model, _of_given_weights, _of_the_objective, _of_the_data]
        rules += [_of_the_clips, _of_any_run]
    for rule in rules:
        config = config.with_values(rule(config, situation) | given_in(config))
    return config


def before_the_split(config: Config, *, is_trained: bool) -> Config:
    """The config with the one default that the split needs. Trained weights are a prior."""
    return config.with_values({"prior.fraction": 0.0} | given_in(config)) if is_trained else config


def radius_of(config: Config) -> float:
    """The radius, which a user's model needs before it can be built."""
    if config.data.is_regression:  # its envelope grows with (R‖μ‖)²
        usual = 1.0
    elif config.prior.fraction:
        usual = config.model.radius
    else:
        usual = 4.0 if config.data.backbone else 2.0
    return given_in(config).get("model.radius", usual)


def _of_an_own_model(config: Config, situation: Situation) -> Settings:
    if not situation.own_model:
        return {}
    # Our augmentation is for our networks; on tokens it would make no sense.
    settings: Settings = {"model.name": "own", "model.hidden": ()}
    settings |= {"prior.input_dropout": 0.0, "prior.shift_probability": 0.0}
    settings |= {"data.scaling": "none"} if situation.takes_integers else {}
    return settings | ({"certify.draws": situation.draws} if situation.draws else {})


def _of_given_weights(config: Config, situation: Situation) -> Settings:
    unscaled = {"data.scaling": "none"}  # the weights were trained on the inputs as they are
    if situation.starts_trained:  # A data-free prior's usual noise would undo that training.
        return unscaled | {"train.kl_warmup": 0.0, "prior.scale": 0.03}
    return unscaled | _LEARNT if situation.is_pretrained else {}


def _of_the_objective(config: Config, situation: Situation) -> Settings:
    has_envelope = situation.own_head if situation.own_model else config.model.bounded_head
    settings: Settings = {} if has_envelope else {"head.objective": "none"}
    own = situation.own_objective
    if situation.own_loss:
        settings["train.objective"] = (
            "pac-bayes-kl" if situation.loss_bound else "efron-stein-plug-in"
        )
    elif config.data.target_range:
        methods = [own] if own else [m for m in METHODS if m.name == config.train.objective]
        if any("enveloped" in m.losses and not m.is_estimate for m in methods):
            settings["train.loss"] = CLIPPED_SQUARED
    elif config.data.regression or not has_envelope:
        is_smoothed = config.train.loss == SMOOTHED_CROSS_ENTROPY
        settings["train.objective"] = "efron-stein" if is_smoothed else "pac-bayes-kl"
    return settings | ({"train.objective": CUSTOM + own.name} if own else {})


def _of_the_data(config: Config, situation: Situation) -> Settings:
    settings: Settings = {"model.radius": radius_of(config)}
    if len(sides := situation.input_shape[:2]) == 2 and min(sides) < _SMALLEST_SHIFTED:
        settings["prior.shift_probability"] = 0.0
    rows = situation.seen
    # The share is fixed with the prior, so it does not follow draws that were given.
    if situation.n < _FEW and not situation.own_model:
        settings["certify.draws"] = min(DRAWS, _DRAWS_EACH * situation.n)
        settings["certify.monte_carlo_share"] = _SHARE_WITH_FEW
    if config.data.is_regression:
        return settings | _of_a_regression(config, rows)
    if config.data.backbone:
        return settings | _of_a_backbone(config)
    if rows and config.model.name == "mlp" and config.model.hidden is None:
        numbers = rows * math.prod(situation.input_shape)
        *_, (_, width, rate, radius) = (size for size in _SIZES if numbers >= size[0])
        settings |= {"model.hidden": (width, width), "prior.learning_rate": rate}
        settings["model.radius"] = radius
    return settings


def _of_a_regression(config: Config, rows: int) -> Settings:
    settings: Settings = {"prior.learning_rate": 0.01, "prior.input_dropout": 0.0}
    settings["prior.shift_probability"] = 0.0  # a move may change the target
    if config.model.name != "linear":
        settings["model.hidden"] = (128, 128)
    if rows:
        settings["prior.epochs"] = round(min(120, max(35, 1.5e6 / rows)))
        settings["prior.weight_decay"] = float(f"{7.5 / rows**0.5:.2g}")
        settings["prior.scale"] = 0.001
    return settings


def _of_a_backbone(config: Config) -> Settings:
    """A backbone's features have a norm of 1, and need little more than a last layer."""
    is_mlp = config.model.name == "mlp"
    if config.prior.fraction or config.model.name == "own":
        return {"model.hidden": (256,)} if is_mlp else {}
    return {"model.hidden": (), "prior.initial_gain": 0, "prior.scale": 1.0 if is_mlp else 4.0}


def _of_the_clips(config: Config, situation: Situation) -> Settings:
    first = grids.OF_SQUARED_ERRORS.clips[0]
    return {"certify.clip_grid_start": first} if config.data.is_regression else {}


def _of_a_policy(config: Config, situation: Situation) -> Settings:
    settings, fraction = dict(OF_ANY_POLICY), config.prior.fraction
    if fraction:
        settings |= {"prior.scale": 0.01, "train.epochs": 10, "train.learning_rate": 0.003}
    else:
        settings |= {"prior.scale": 1.0, "prior.initial_gain": 0.0, "train.epochs": 50}
    settings["train.objective"] = "efron-stein" if situation.has_behaviour else "log-smoothing"
    for table, rows in (("prior", situation.seen), ("train", situation.unseen)):
        # F is a ratio of a batch's means, which a small batch of heavy weights would bias.
        settings[f"{table}.batch_size"] = size = min(500, max(100, int(rows / 50)))
        fewest = int(_FEWEST_POLICY_STEPS / max(1, rows // size))
        settings[f"{table}.epochs"] = max(settings[f"{table}.epochs"], min(fewest, 200))
    if given_in(config).get("model.name", "linear") != "linear":
        settings |= {"model.hidden": (100,), "prior.initial_gain": 1.0}
        settings |= {} if fraction else {"prior.scale": 0.1}
    return settings


def _of_any_run(config: Config, situation: Situation) -> Settings:
    model, fraction = config.model, config.prior.fraction
    widths = _HIDDEN[model.name] if model.hidden is None else model.hidden
    is_wide = model.name == "mlp" and model.stochastic == "all" and max(widths, default=0) >= _WIDE
    is_data_free = not (fraction or situation.is_pretrained)
    is_two_class = situation.classes == 2 or config.data.positive_classes
    margin = "margin-cube" if is_two_class and model.name == "linear" else "margin-gaussian"
    head = config.head.objective or (margin if situation.classes else "none")
    return {
        "model.hidden": widths,
        "prior.batch_size": _batch_size(situation.seen),
        "train.batch_size": _batch_size(situation.unseen),
        "train.posterior": "rotated" if is_data_free and model.name != "own" else "factorized",
        "train.form": sharpest_form(config.train.objective),
        # One draw of the weights for a batch is quicker, and will do near a learnt prior.
        "train.sampling": "weights" if is_wide and fraction else "outputs",
        "head.objective": head,
        "head.batch_size": _batch_size(situation.unseen),
        "head.learning_rate": 0.05 if head == "margin-cube" or not fraction else 0.001,
        **(_LEARNT if fraction else _DATA_FREE),
    }


def _batch_size(examples: int) -> int:
    """A batch size that gives a small data set enough steps in an epoch to learn in."""
    return min(250, max(16, int(examples / 50)))
