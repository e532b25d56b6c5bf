"""Taking a stored run through its remaining epochs, with checkpoints."""

import functools
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from esbounds.certificates.loss import Loss
from esbounds.common.devices.job import exchange, is_leader, together
from esbounds.common.noise import Purpose, key_for
from esbounds.core.examples import Examples
from esbounds.core.gaussian import Gaussian
from esbounds.core.measure.draws import estimating_pass
from esbounds.core.measure.measure import mean_loss
from esbounds.errors import TrainingDiverged
from esbounds.runs.manifest import Part
from esbounds.runs.run import Run
from esbounds.runs.writer import RunWriter, Snapshot
from esbounds.training.folder import load_together
from esbounds.training.loop import Epoch, Progress, epochs_after, first_epoch
from esbounds.training.stages import PriorStage, Stage


class Trainer:
    """Runs a stage's remaining epochs, and keeps the folder in step with them."""

    def __init__(
        self,
        run: Run,
        x: np.ndarray,
        y: Any,
        on_progress: Callable[[Progress], None] | None,
        validation: Loss,
    ) -> None:
        self.run, self.x, self.y = run, x, y
        self.on_progress = on_progress if on_progress and is_leader() else lambda _: None
        self.validation = validation
        self.writer = RunWriter(run.path, run.manifest)
        self.history = {stage: list(epochs) for stage, epochs in run.history.items()}

    def fit_prior(self, stage: PriorStage) -> Gaussian:
        if stage.n and self.run.components["prior"].epochs < stage.settings.epochs:
            return self.fit(stage, self.run.prior, self.examples("prior"))
        return self.run.prior

    def finished(self) -> Run:
        self.writer.commit({}, status="finished")
        return load_together(self.run.path).with_model(self.run.own_model)

    def fit(self, stage: Stage, start: Gaussian, examples: Examples) -> Gaussian:
        last, saved_at = self._resume_point(stage, start), time.monotonic()
        try:
            for epoch in epochs_after(last, stage, start, examples, self.on_progress):
                last = epoch
                metrics = last.metrics | self._validate(stage, last)
                self.history.setdefault(stage.name, []).append(metrics)
                with together():
                    epochs = stage.settings.epochs
                    self.on_progress(Progress(stage.name, last.number, epochs, metrics))
                due = time.monotonic() - saved_at >= stage.config.train.checkpoint_seconds
                if exchange(due)[0]:  # by the leader's clock
                    self._save(stage, last)
                    saved_at = time.monotonic()
        except TrainingDiverged:
            self._save(stage, last, status="diverged")
            raise
        self._save(stage, last)
        return last.weights

    def _resume_point(self, stage: Stage, start: Gaussian) -> Epoch:
        first = first_epoch(stage, start)
        stored = self.run.components.get(stage.name)
        if stored is None or "optimiser" not in self.run.components:
            return first
        state = self.run.restore("optimiser", first.state)
        return Epoch(stored.epochs, state, self.run.restore(stage.name, start), {})

    def _validate(self, stage: Stage, epoch: Epoch) -> dict[str, float]:
        """The prior's error on its validation slice: the one figure that may guide its tuning."""
        examples = self._validation_examples
        if not (isinstance(stage, PriorStage) and len(examples)):
            return {}
        key = key_for(Purpose.VALIDATE, stage.config.train.seed, epoch.number)
        error = self.validation
        drawn = estimating_pass(stage.model, epoch.weights, examples, key, draws_each=1)
        return {error.name: error.scale * mean_loss(drawn, error.of).mean}

    @functools.cached_property
    def _validation_examples(self) -> Examples:
        return self.examples("validation")

    def _save(self, stage: Stage, epoch: Epoch, status: str = "training") -> None:
        saw = self.run.components["prior"].saw
        if not isinstance(stage, PriorStage):
            saw = (*saw, "certification")
        trees = {stage.name: epoch.weights, "optimiser": epoch.state}
        snapshots = {name: Snapshot(tree, saw, epoch.number) for name, tree in trees.items()}
        self.writer.commit(snapshots, history=self.history, status=status)

    def examples(self, part: Part) -> Examples:
        return self.run.examples(self.x, self.y, getattr(self.run.split, part))
