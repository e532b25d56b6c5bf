"""`train`: start or resume a run on labelled examples, and take it through its stages."""

import os
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np

from esbounds.bounds.method import Method
from esbounds.common.config import Config
from esbounds.common.devices.compiling import small_job
from esbounds.core.examples import Examples
from esbounds.core.gaussian import Gaussian
from esbounds.core.losses import LossFunction
from esbounds.data.dataset import Dataset
from esbounds.data.groups import count_examples
from esbounds.errors import InputError, TrainingDiverged
from esbounds.models.architecture import Architecture
from esbounds.models.backbones.features import through_new_backbone
from esbounds.models.last_layer import features_of, past_fixed_layers
from esbounds.models.own.given import OwnModel
from esbounds.runs.manifest import Manifest
from esbounds.runs.networks import prior_head
from esbounds.runs.run import Run, load_run
from esbounds.runs.writer import Snapshot
from esbounds.training.folder import train_in
from esbounds.training.loop import Progress
from esbounds.training.networks.head import HEAD_STAGES, HeadStage, starting_head
from esbounds.training.networks.mixture import mixture_prior
from esbounds.training.networks.overrides import Overrides, checked_overrides
from esbounds.training.networks.prepare import prepare
from esbounds.training.networks.stages import NetworkPosteriorStage, NetworkPriorStage
from esbounds.training.networks.user_inputs import UserInputs
from esbounds.training.setup import Setup
from esbounds.training.trainer import Trainer


def train(
    data: Dataset,
    config: Config | None = None,
    *,
    out: str | os.PathLike[str],
    prior_from: str | os.PathLike[str] | None = None,
    resume: bool = False,
    overwrite: bool = False,
    on_progress: Callable[[Progress], None] | None = None,
    model: Any = None,
    loss: LossFunction | None = None,
    loss_bound: float | None = None,
    optimiser: Any = None,
    objective: Method | None = None,
    prior_weights: Any = None,
    start_weights: Any = None,
    leave_out: str | Sequence[str] = (),
    declare: Literal["unseen", "initial"] | None = None,
    backbone: str | os.PathLike[str] | None = None,
) -> Run:
    """Train a prior (unless it is data-free), then a posterior, and save both in `out`.

    Args:
        data: i.i.d. labelled examples.
        config: the settings; the defaults if left out.
        out: the run folder. It must be new or empty, unless `resume` or `overwrite` is set.
        prior_from: a run on the same data whose prior, split and scaling to reuse.
        resume: continue an interrupted run with its stored config, or start it if there is none.
        overwrite: replace the run in `out` and its certifications, once the new one has finished.
        on_progress: called every few steps with `stage`, `epoch`, `epochs` and `metrics`.
        model: a network of your own: an `OwnModel`, or the first argument of one.
        loss: a JAX function of one example's logits and label, or prediction and target, to train
            on. It is never negative.
        loss_bound: where the posterior's objective clips that loss.
        optimiser: an Optax one for both stages, or a dict for `prior`, `posterior` or both.
        objective: a bound of your own for the posterior to minimise, in place of `train.objective`.
        prior_weights: the prior's first mean: an Orbax checkpoint's folder, a tree or a module.
        start_weights: the same for the posterior. These may have been trained on all of `data`.
        leave_out: patterns of the arrays in those weights that the model does not have.
        declare: of the prior's weights, if esbounds did not draw them: `"unseen"` if they were
            made without `data`, or `"initial"` if they are untrained. The bounds are conditional.
        backbone: a Hugging Face model's name or folder. It is frozen, turns images or a table's
            text into the network's inputs, and needs `declare="unseen"`.

    Raises:
        InputError: for bad data or settings, which are checked before `out` is touched.
        TrainingDiverged: if the objective stops being finite.
    """
    own = None if model is None else OwnModel.of(model)
    overrides = checked_overrides(loss, loss_bound, optimiser, objective)
    inputs = UserInputs(own, prior_weights, start_weights, declare, overrides, leave_out)
    if backbone is not None:
        config = (config or Config()).with_values({"data.backbone": os.fspath(backbone)})

    def setup_for(settings: Config, _: bool) -> Setup:
        nonlocal data  # so that a backbone is loaded only once
        if prior_from is not None:
            data = load_run(prior_from).checked_data(data)
            return prepare(data, settings, prior_from, inputs)
        own_inputs = _after_declaring(settings.data.backbone, inputs)
        data = through_new_backbone(data, settings.data)
        return prepare(data, settings, None, own_inputs)

    def check_resumed(manifest: Manifest) -> None:
        if manifest.status != "finished" and manifest.overrides != overrides.record:
            raise InputError(
                f"the run was begun with {manifest.overrides}, and not {overrides.record}; to "
                "resume it, give the same loss, loss_bound and optimiser, and the same objective"
            )
        if declare not in (None, "unseen" if manifest.data.backbone else manifest.declared):
            raise InputError(f"the run to resume was begun with declare = {manifest.declared}")
        if prior_from is not None:
            _check_same_prior(manifest, load_run(prior_from))

    return train_in(
        out,
        config,
        prepare=setup_for,
        finish=lambda run: finish(run.with_model(own), data, on_progress, overrides),
        resume=resume,
        overwrite=overwrite,
        check_resumed=check_resumed,
    )


def _after_declaring(backbone: str | None, inputs: UserInputs) -> UserInputs:
    """The inputs, with the declaration only if it is about more than the backbone."""
    if backbone is None:
        return inputs
    if inputs.declare != "unseen":
        raise InputError(
            f"esbounds cannot check that {backbone} never saw these examples, and that you chose "
            "it without them. If so, give --declare unseen (in Python, declare='unseen')"
        )
    has_weights = inputs.model is not None or inputs.prior_weights is not None
    return inputs if has_weights else inputs._replace(declare=None)


def _check_same_prior(manifest: Manifest, source: Run) -> None:
    if manifest.components["prior"].sha256 != source.components["prior"].sha256:
        raise InputError(f"the run to resume does not have the prior of {source.path}")


def finish(
    run: Run, data: Dataset, on_progress: Callable[[Progress], None] | None, overrides: Overrides
) -> Run:
    """The run, trained to its end from its last checkpoint.

    New and resumed runs both set out from the disk, so they cannot come to differ.
    """
    data = run.checked_data(data)
    if run.status == "finished":
        return run
    config = run.config
    epochs = config.prior.epochs + config.prior.resamples * config.prior.resample_epochs
    later = (config.train.epochs or 0) + (config.head.epochs or 0)
    examples = epochs * len(run.split.prior) + later * len(run.split.certification)
    with small_job(run.model.is_small(examples)):
        return _trained(run, data, on_progress, overrides)


def _trained(
    run: Run, data: Dataset, on_progress: Callable[[Progress], None] | None, overrides: Overrides
) -> Run:
    config, components = run.config, run.components
    validation = run.model.task.error.but(name="validation_error")
    trainer = Trainer(run, data.x, data.y, on_progress, validation)
    prior = trainer.fit_prior(
        NetworkPriorStage(run.model, config, len(run.split.prior), overrides=overrides)
    )
    if config.prior.resamples and not run.history.get("resample"):
        prior = _mix(trainer, prior)
    unseen = run.split.certification
    rows = np.concatenate([unseen, run.split.prior, run.split.validation])
    rows = rows if config.train.examples == "all" else unseen
    model, examples = past_fixed_layers(run.model, prior.mean, run.examples(data.x, data.y, rows))
    n = count_examples(unseen, data.groups)
    if "head" not in components:  # once it is, the stored optimiser is the head's
        stage = NetworkPosteriorStage(model, config, len(rows), overrides=overrides, counted=n)
        trainer.fit(stage, prior, examples)
    if config.head.objective in HEAD_STAGES:
        if len(rows) > len(unseen):
            model, examples = run.model, trainer.examples("certification")
        _fit_head(trainer, HEAD_STAGES[config.head.objective], model, prior, examples, n)
    return trainer.finished()


def _mix(trainer: Trainer, start: Gaussian) -> Gaussian:
    """The mixture prior. It is saved only when whole, so an interrupted one starts again."""
    run, writer = trainer.run, trainer.writer
    stored = writer.manifest.components["prior"]
    try:
        prior, trainer.history["resample"] = mixture_prior(
            run.model, run.config, start, trainer.examples("prior"), trainer.on_progress
        )
    except TrainingDiverged:
        writer.commit({}, status="diverged")
        raise
    writer.commit({"prior": Snapshot(prior, stored.saw, stored.epochs)}, history=trainer.history)
    return prior


def _fit_head(
    trainer: Trainer,
    kind: type[HeadStage],
    model: Architecture,
    prior: Gaussian,
    examples: Examples,
    n: int,
) -> None:
    run, features = trainer.run, features_of(model, prior.mean, examples)
    stage = kind(run.model, run.config, len(features), run.has_learnt_prior, counted=n)
    trainer.fit(stage, starting_head(stage, prior_head(prior, run.has_learnt_prior)), features)
