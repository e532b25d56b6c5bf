"""A network's stages of training, in their order."""

from collections.abc import Callable

import numpy as np

from esbounds.core.gaussian import Gaussian
from esbounds.data.dataset import Dataset
from esbounds.data.examples import Examples
from esbounds.errors import TrainingDiverged
from esbounds.measure.features import features_of, past_fixed_layers
from esbounds.models.model import Architecture
from esbounds.networks.learning.head import HEAD_STAGES, HeadStage, starting_head
from esbounds.networks.learning.mixture import mixture_prior
from esbounds.networks.learning.overrides import Overrides
from esbounds.networks.learning.stages import NetworkPosteriorStage, NetworkPriorStage
from esbounds.runs.networks import prior_head
from esbounds.runs.run import Run
from esbounds.runs.writer import Snapshot
from esbounds.training.loop import Progress
from esbounds.training.trainer import Trainer


def finish(
    run: Run, data: Dataset, on_progress: Callable[[Progress], None] | None, overrides: Overrides
) -> Run:
    """The run, trained to its end from its last checkpoint.

    New and resumed runs both set out from the disk, so they cannot come to differ.
    """
    data = run.checked_data(data)
    if run.status == "finished":
        return run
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
    if "head" not in components:  # once it is, the stored optimiser is the head's
        seen = len(rows) - len(unseen)
        stage = NetworkPosteriorStage(model, config, len(rows), overrides=overrides, seen=seen)
        trainer.fit(stage, prior, examples)
    if config.head.objective in HEAD_STAGES:
        if len(rows) > len(unseen):
            model, examples = run.model, trainer.examples("certification")
        _fit_head(trainer, HEAD_STAGES[config.head.objective], model, prior, examples)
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
) -> None:
    run, features = trainer.run, features_of(model, prior.mean, examples)
    stage = kind(run.model, run.config, len(features), run.has_learnt_prior)
    trainer.fit(stage, starting_head(stage, prior_head(prior, run.has_learnt_prior)), features)
