"""What a user brings to a new run: a network, weights for it, and a declaration about those."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from esbounds.bounds.checked import arguments as check
from esbounds.certificates.certificate import Declaration
from esbounds.common.arrays import flatten, unflatten
from esbounds.common.config import Config, flat, given_in
from esbounds.common.config.values import CUSTOM
from esbounds.core.gaussian import Gaussian, Params
from esbounds.core.measure.draws import default_draws
from esbounds.errors import InputError
from esbounds.models.architecture import Architecture
from esbounds.models.own.binding import Binding
from esbounds.models.own.given import OwnModel
from esbounds.models.own.inspection import fitted_statistic
from esbounds.models.own.wrapped import WrappedModel
from esbounds.models.saved.checkpoints import weights_from
from esbounds.runs.manifest import DataRecord
from esbounds.training.defaults import Situation, before_the_split, with_defaults
from esbounds.training.networks.overrides import NO_OVERRIDES, Overrides

_NOT_FOR_OWN = (
    *(f"model.{key}" for key in ("features", "upright", "channels", "stochastic", "views")),
    *(f"model.{key}" for key in ("kernels", "strides", "pooled", "padded", "bounded_head")),
    *(f"model.{key}" for key in ("filters", "frequencies")),
    "prior.dropout",
    "prior.scale_by_fan_in",
    "prior.initial_gain",
    "prior.resamples",
)
_DECLARATIONS = (
    "declare='unseen' (--declare unseen) if they were made without these examples, or 'initial' "
    "if they are training's random initial weights. The bounds are then conditional on that"
)


class UserInputs(NamedTuple):
    model: OwnModel | None = None
    prior_weights: Any = None
    start_weights: Any = None
    declare: Declaration | None = None
    overrides: Overrides = NO_OVERRIDES
    leave_out: str | Sequence[str] = ()

    def checked_config(self, config: Config) -> Config:
        """The config, ready for the split. Refuses one that does not go with these inputs."""
        if self.declare is not None:
            check.one_of("declare", self.declare, ("unseen", "initial"))
        if self.leave_out and self.prior_weights is None and self.start_weights is None:
            raise InputError("leave_out (--leave-out) goes with prior_weights or start_weights")
        own = self.model
        is_whole = self.prior_weights is not None or (own is not None and own.holds_weights)
        is_trained = self.declare == "unseen" and is_whole and not (own and own.bounded_head)
        config = before_the_split(config, is_trained=self.start_weights is not None or is_trained)
        if self.start_weights is not None and config.prior.fraction:
            raise InputError(
                "start_weights are measured from the given prior; use prior.fraction 0"
            )
        if self.model and given_in(config).get("model.name", "own") != "own":
            raise InputError(
                f"give a model of your own or model.name = {config.model.name}, not both"
            )
        return config

    def with_defaults(
        self, config: Config, record: DataRecord, sizes: Sequence[int], own: Architecture | None
    ) -> Config:
        """The config with every default filled in, for a split of these `Split.sizes`."""
        if method := self.overrides.objective:
            given, name = given_in(config), CUSTOM + method.name
            if given.get("train.objective", name) != name or config.train.form in (
                "sharp",
                "printed",
            ):
                raise InputError("give an objective of your own, or train.objective and its form")
        situation = situation_of(config, record, sizes, own)._replace(
            is_pretrained=self.declare == "unseen",
            starts_trained=self.start_weights is not None,
            own_loss=bool(self.overrides.loss),
            loss_bound=self.overrides.loss_bound,
            own_objective=method,
        )
        return with_defaults(config, situation)

    def prior(self, drawn: Gaussian, own: Binding | None) -> Gaussian:
        undrawn = own.undrawn if own else None
        if self.prior_weights is None and undrawn is None:
            if self.start_weights is not None or (self.declare and not own):
                raise InputError(
                    "declare and start_weights need the prior's own weights; give prior_weights "
                    "(--prior-weights), or a model that holds them"
                )
            return drawn
        if self.declare is None:
            whose = (
                "prior_weights" if undrawn is None else f"the model's weights, such as {undrawn}"
            )
            raise InputError(
                f"esbounds did not draw {whose}, so they may have seen the examples that would "
                f"certify them. Give a function that builds a fresh model, or {_DECLARATIONS}"
            )
        statistics = own.model.adapter.statistics if own else frozenset()
        if self.prior_weights is not None:
            mean = self._loaded(self.prior_weights, drawn, "prior_weights", statistics=statistics)
            drawn = drawn._replace(mean=mean)
        if self.declare == "initial" and (
            name := fitted_statistic(_theirs(drawn.mean), statistics)
        ):
            raise InputError(
                f"the prior's weights are declared initial, but {name} has been fitted to data; "
                "give the weights from before the first batch"
            )
        return drawn

    def start(self, prior: Gaussian) -> Params | None:
        """The posterior's first mean."""
        if self.start_weights is None:
            return None
        scales = flatten(_theirs(prior.scale))
        fixed = [name for name, scale in scales.items() if not scale.any()]
        start = self._loaded(
            self.start_weights, prior, "start_weights", optional=fixed, statistics=fixed
        )
        before, after = flatten(_theirs(prior.mean)), flatten(_theirs(start))
        moved = [name for name in after if not np.array_equal(before[name], after[name])]
        if not moved:
            raise InputError(
                "start_weights equal the prior's weights, so those are the trained ones too; give "
                "the weights from before training as the prior"
            )
        if unpaid := [name for name in fixed if name in moved]:
            raise InputError(
                f"{unpaid[0]} was fitted on the certification examples, but it is a batch "
                "statistic, is of integers, or is outside the stochastic parameters, so no KL pays "
                "for it. Leave it out of start_weights to keep the prior's value, or make a "
                "parameter stochastic"
            )
        return start

    def _loaded(self, given: Any, like: Gaussian, what: str, **names: Collection[str]) -> Params:
        theirs = _theirs(like.mean)
        found = weights_from(given, flatten(theirs), what, leave_out=self.leave_out, **names)
        loaded = unflatten(jax.device_get(found), theirs, what)
        return like.mean | {"body": loaded} if "body" in like.mean else loaded


NO_INPUTS = UserInputs()


def situation_of(
    config: Config, record: DataRecord, sizes: Sequence[int], own: Architecture | None
) -> Situation:
    """The situation of a run on this data. Refuses built-in settings for a user's network."""
    seen, unseen, n = sizes
    situation = Situation(seen, unseen, n, record.input_shape, record.classes)
    if not isinstance(own, WrappedModel):
        return situation
    usual, values = flat(Config().model_dump()), flat(config.model_dump())
    changed = [key for key in _NOT_FOR_OWN if values[key] != usual[key]]
    if changed := changed + ["model.hidden"] * bool(config.model.hidden):
        raise InputError(f"{changed[0]} is a setting of the built-in models; leave it out")
    one_input = jax.ShapeDtypeStruct(record.input_shape, np.float32)
    return situation._replace(
        own_model=True,
        own_head=own.has_envelope,
        takes_integers=own.input_type == "int32",
        draws=default_draws(own, own.shapes(), one_input, unseen),
    )


def _theirs(params: Params) -> Params:
    """The user's parameters, without any head that we added."""
    return params.get("body", params)
