"""The defaults that depend on the data and on other settings."""

from esbounds.bounds import grids
from esbounds.bounds.methods import sharpest_form
from esbounds.config import Config, flat, given_in

_HIDDEN_DEFAULTS = {"linear": (), "mlp": (600, 600, 600), "cnn": (256,), "own": ()}
_BEST_OF = ("efron-stein/sharp", "betting")  # the field's own default is for runs that lack it
_WIDE = 256  # from here on, the products are most of a step
# A posterior should barely leave a learnt prior, and has to travel far from a data-free one.
LEARNT_DEFAULTS = {
    "prior.scale": 0.003,
    "train.epochs": 5,
    "train.learning_rate": 1e-4,
    "train.kl_warmup": 0.0,
    "head.epochs": 5,
}
_DATA_FREE_DEFAULTS = {
    "prior.scale": 0.3,
    "train.epochs": 20,
    "train.learning_rate": 0.02,
    "train.kl_warmup": 0.2,
    "head.epochs": 30,
}
_DATA_FREE_RADIUS = 2.0
# The squared loss's envelope grows with (R‖μ‖)², so the radius is small.
_REGRESSION_DEFAULTS = {
    "model.radius": 1.0,
    "prior.learning_rate": 0.01,
    "prior.input_dropout": 0.0,
    "prior.shift_probability": 0.0,  # a move may change the target
    "certify.clip_grid_start": 1.0,
}


def with_defaults_filled(config: Config, examples: int, classes: int | None) -> Config:
    """The config with every default filled in, so that later defaults cannot change a run."""
    if config.data.is_regression:
        config = config.with_values(_regression_defaults(config, examples) | given_in(config))
    elif config.data.backbone:
        config = config.with_values(_backbone_defaults(config) | given_in(config))
    elif not config.prior.fraction:
        config = config.with_values({"model.radius": _DATA_FREE_RADIUS} | given_in(config))
    defaults = {
        "prior.batch_size": _default_batch_size(examples * config.prior.fraction),
        "train.batch_size": _default_batch_size(examples * (1 - config.prior.fraction)),
        "head.batch_size": _default_batch_size(examples * (1 - config.prior.fraction)),
        **_head_defaults(config, classes),
        "model.hidden": _HIDDEN_DEFAULTS[config.model.name],
        "train.form": sharpest_form(config.train.objective),
        # A stored run without these two keeps the rules that it was trained under.
        "certify.y_grid_end": grids.Y_END,
        "certify.hold_out": "betting",
        "train.sampling": _default_sampling(config),
        **(LEARNT_DEFAULTS if config.prior.fraction else _DATA_FREE_DEFAULTS),
    }
    config = config.with_values({"certify.best_of": _BEST_OF} | given_in(config))
    values = flat(config.model_dump())
    return config.with_values({key: defaults[key] for key in defaults if values[key] is None})


def _regression_defaults(config: Config, examples: int) -> dict[str, object]:
    defaults: dict[str, object] = dict(_REGRESSION_DEFAULTS)
    if config.model.name != "linear":
        defaults["model.hidden"] = (128, 128)
    if rows := examples * config.prior.fraction:
        defaults["prior.epochs"] = round(min(120, max(35, 1.5e6 / rows)))
        defaults["prior.weight_decay"] = float(f"{7.5 / rows**0.5:.2g}")
        defaults["prior.scale"] = 0.001
    return defaults


def _backbone_defaults(config: Config) -> dict[str, object]:
    """Its features have a norm of 1, and need little more than a last layer."""
    is_mlp = config.model.name == "mlp"
    if config.prior.fraction or config.model.name == "own":
        return {"model.hidden": (256,)} if is_mlp else {}
    centred = {"prior.initial_gain": 0, "prior.scale": 1.0 if is_mlp else 4.0}
    return {"model.hidden": (), "model.radius": 4.0, **centred}


def _head_defaults(config: Config, classes: int | None) -> dict[str, object]:
    two_class = classes == 2 or config.data.positive_classes
    fitting = "margin-cube" if two_class and config.model.name == "linear" else "margin-gaussian"
    objective = config.head.objective or (fitting if classes else "none")
    travels = objective == "margin-cube" or not config.prior.fraction
    return {"head.objective": objective, "head.learning_rate": 0.05 if travels else 0.001}


def _default_sampling(config: Config) -> str:
    """What training samples. One draw of the weights is quicker, and does near a learnt prior."""
    model = config.model
    widths = _HIDDEN_DEFAULTS[model.name] if model.hidden is None else model.hidden
    is_wide = model.name == "mlp" and model.stochastic == "all" and max(widths, default=0) >= _WIDE
    return "weights" if is_wide and config.prior.fraction else "outputs"


def _default_batch_size(examples: float) -> int:
    """A batch size that gives a small data set enough steps in an epoch to learn in."""
    return min(250, max(16, int(examples / 50)))
