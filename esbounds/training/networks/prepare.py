"""Checking all of a request to train, before anything is written."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from esbounds.common.arrays import flatten, hash_arrays
from esbounds.common.config import Config, inherit
from esbounds.common.documents import hash_json
from esbounds.core.gaussian import Gaussian
from esbounds.data.dataset import Dataset
from esbounds.data.sources import read_source
from esbounds.errors import InputError
from esbounds.models.architecture import Architecture
from esbounds.models.own.inspection import hash_program
from esbounds.models.own.probe import check_gives_logits
from esbounds.runs.folder import MANIFEST
from esbounds.runs.manifest import read_manifest
from esbounds.runs.run import load_run, read_as_stored
from esbounds.runs.writer import Snapshot
from esbounds.training.networks.objectives import training_loss_for
from esbounds.training.networks.overrides import NO_OVERRIDES, Overrides
from esbounds.training.networks.setup import new_setup, setup_with_prior_of
from esbounds.training.networks.stages import NetworkPosteriorStage, NetworkPriorStage
from esbounds.training.networks.user_inputs import NO_INPUTS, UserInputs
from esbounds.training.setup import Setup
from esbounds.training.stages import Stage


def read_for_training(source: str, config: Config, earlier: Path | None) -> Dataset:
    """The data, as the run in `earlier` read it if there is one to resume or to reuse."""
    if earlier is None or not (earlier / MANIFEST).is_file():
        return read_source(source, config.data)
    manifest = read_manifest(earlier)
    inherit(config, manifest.config, keys=["data"], source=str(earlier))
    return read_as_stored(source, manifest)


def prepare(
    data: Dataset,
    config: Config,
    prior_from: str | os.PathLike[str] | None,
    inputs: UserInputs = NO_INPUTS,
) -> Setup:
    """The setup of a new run. It does all the checking, and writes nothing."""
    if prior_from is None:
        setup = new_setup(data, inputs.checked_config(config), inputs)
    elif inputs.prior_weights is not None or inputs.start_weights is not None:
        raise InputError("give prior_from, or weights of your own, not both")
    else:
        setup = setup_with_prior_of(data, config, load_run(prior_from, model=inputs.model), inputs)
    config = setup.config
    is_learnt = config.prior.fraction or setup.manifest_fields["declared"] == "unseen"
    if set(config.certify.methods or ()) == {"hold-out"} and not is_learnt:
        raise InputError("hold-out needs a learnt prior; add another of certify.methods")
    if config.data.is_regression and config.head.objective != "none":
        raise InputError("head.objective is a margin bound, and a regression has no margins")
    if config.head.objective != "none" and not setup.model.has_envelope:
        raise InputError("head.objective fits our last layer, so it needs bounded_head=True")
    _check_prior_settings(config, setup.data.input_shape)
    _check_bases_and_bands(config, setup.model)
    training_loss_for(config, setup.model, len(setup.split.certification), inputs.overrides)
    if inputs.model or inputs.overrides is not NO_OVERRIDES:
        _rehearse(setup, inputs.overrides)
    check_gives_logits(setup.model, setup.data.input_shape)
    fields: dict[str, Any] = {"overrides": inputs.overrides.record}
    if prior_from is None:
        fields["prior_code"] = prior_code(setup, inputs)
    return _with_start(setup._replace(manifest_fields={**setup.manifest_fields, **fields}), inputs)


def prior_code(setup: Setup, inputs: UserInputs) -> str | None:
    """A hash of the user's own weights and code that make the prior, if there are any."""
    model, config, overrides = setup.model, setup.config, inputs.overrides
    prior, parts = setup.components["prior"].tree, []
    if inputs.model or inputs.prior_weights is not None:
        parts.append(hash_arrays(flatten(prior)))
    if inputs.model:
        x = np.zeros((1, *setup.data.input_shape), np.float32)
        parts.append(hash_program(model.apply, prior.mean, x))
    if config.prior.fraction and (
        inputs.model or overrides.loss or "prior" in overrides.optimisers
    ):
        stage = NetworkPriorStage(model, config, len(setup.split.prior), overrides=overrides)
        parts.append(hash_program(_first_step(stage, setup), prior, jax.random.key(0)))
    return hash_json(parts) if parts else None


def _check_prior_settings(config: Config, input_shape: tuple[int, ...]) -> None:
    prior = config.prior
    if (prior.mirror or prior.warp) and len(input_shape) not in (2, 3):
        raise InputError(
            f"prior.mirror and prior.warp are for images, but an example has shape {input_shape}"
        )
    if prior.label_smoothing and config.data.is_regression:
        raise InputError("prior.label_smoothing is for classes, and this is a regression")
    if prior.resamples and config.model.stochastic == "head":
        raise InputError('prior.resamples mixes every layer, so it needs model.stochastic = "all"')


def _check_bases_and_bands(config: Config, model: Architecture) -> None:
    if config.train.posterior == "rotated" and (
        config.model.name == "own" or config.prior.resamples
    ):
        raise InputError(
            'train.posterior = "rotated" is for a built-in model with no prior.resamples'
        )
    if config.prior.scale_groups == "bands" and not model.bands:
        raise InputError(
            'prior.scale_groups = "bands" needs wavelet features or model.frequencies, and a '
            'stochastic layer that reads them; this model can have "layers"'
        )


def _rehearse(setup: Setup, overrides: Overrides) -> None:
    """Traces a step of each stage, so that the user's code fails before a run is replaced."""
    model, config, prior = setup.model, setup.config, setup.components["prior"].tree
    n = len(setup.split.certification)
    stages: list[Stage] = [NetworkPosteriorStage(model, config, n, overrides=overrides)]
    if config.prior.fraction:
        stages.append(NetworkPriorStage(model, config, len(setup.split.prior), overrides=overrides))
    for stage in stages:
        try:
            jax.eval_shape(_first_step(stage, setup), prior, jax.random.key(0))
        except InputError:
            raise
        except Exception as error:  # the user's code can raise anything
            cause = str(error).partition("\n")[0]
            raise InputError(
                f"the model, loss, objective and optimiser cannot take a step of the "
                f"{stage.name}'s training: {type(error).__name__}: {cause}"
            ) from error


def _first_step(stage: Stage, setup: Setup) -> Callable[[Gaussian, jax.Array], Any]:
    """A step from given weights and a key, on a made-up batch. It is only for tracing."""

    def step(start: Gaussian, key: jax.Array) -> Any:
        task = setup.model.task
        y = jnp.asarray(task.for_network(np.zeros((2, *task.y_shape), np.int32)))
        batch = jnp.zeros((2, *setup.data.input_shape), jnp.float32), y
        return stage.step(key, stage.init(start), start, batch, jnp.int32(0))

    return step


def _with_start(setup: Setup, inputs: UserInputs) -> Setup:
    """The setup with any given weights as the posterior's checkpoint after no epochs."""
    prior = setup.components["prior"].tree
    if (mean := inputs.start(prior)) is None:
        return setup
    stage = NetworkPosteriorStage(
        setup.model, setup.config, setup.data.examples, overrides=inputs.overrides
    )
    algorithm = stage.algorithm(prior)
    state = algorithm.init(mean)
    trees = {"posterior": algorithm.posterior(state), "optimiser": state}
    started = {name: Snapshot(tree, ("certification",)) for name, tree in trees.items()}
    return setup._replace(components=setup.components | started)
