"""The one training loop. Its state after an epoch decides all that follows."""

import functools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import jax
import numpy as np

from esbounds.core.descent import State
from esbounds.core.gaussian import Gaussian
from esbounds.data.examples import Examples
from esbounds.devices.job import agree, together
from esbounds.devices.layout import job_layout
from esbounds.errors import TrainingDiverged
from esbounds.noise import key_for, permutation
from esbounds.training.stages import Batch, Metrics, Stage

_STEPS_PER_REPORT = 20  # each report waits for the device


class Progress(NamedTuple):
    """How far a stage is, with the epoch's mean `fit`, and a posterior's `kl` and `bound`."""

    stage: str
    epoch: float
    epochs: int
    metrics: dict[str, float]


class Epoch(NamedTuple):
    number: int
    state: State
    weights: Gaussian
    metrics: dict[str, float]


def first_epoch(stage: Stage, start: Gaussian) -> Epoch:
    return Epoch(0, stage.init(start), start, {})


@functools.partial(jax.jit, static_argnums=0)
def step(
    stage: Stage, state: State, start: Gaussian, batch: Batch, key: jax.Array, index: jax.Array
) -> tuple[State, Metrics]:
    # The objective sees one whole batch, so its noise and its means ignore the devices.
    layout = job_layout()
    batch = layout.unpadded(batch, stage.batch_size)
    return layout.replicated(stage.step(jax.random.fold_in(key, index), state, start, batch, index))


def epochs_after(
    last: Epoch,
    stage: Stage,
    start: Gaussian,
    examples: Examples,
    on_progress: Callable[[Progress], None],
    stream: int | None = None,
) -> Iterator[Epoch]:
    """Yields each remaining epoch, and only ever a sound one. Reports progress within them.

    A stage that is run several times gets other noise for each `stream`.
    """
    seed, epochs, per_epoch = stage.config.train.seed, stage.settings.epochs, stage.steps_per_epoch
    key = key_for(stage.purpose, seed)
    if stream is not None:
        key = jax.random.fold_in(key, stream)
    agree({"the stage": stage.name, "the first epoch": last.number})
    layout = job_layout()
    state, start, key = layout.replicate((last.state, start, key))
    for epoch in range(last.number, epochs):
        order = permutation(stage.n, stage.purpose, seed, epoch)
        seen: list[Metrics] = []
        for done, positions in enumerate(
            order[: per_epoch * stage.batch_size].reshape(per_epoch, -1), start=1
        ):
            x, y = examples.batch(layout.own_share(positions))
            batch, index = (layout.spread(x), layout.spread(y)), epoch * per_epoch + done - 1
            state, metrics = step(stage, state, start, batch, key, index)
            seen.append(metrics)
            if done % _STEPS_PER_REPORT == 0 and done < per_epoch:
                seen = jax.device_get(seen)
                with together():
                    means = _finite_means(seen, stage, epoch)
                    on_progress(Progress(stage.name, epoch + done / per_epoch, epochs, means))
        # A step reports on the weights before its update, so the last update is still unchecked.
        _, after = step(stage, state, start, batch, key, index)
        seen, after, weights = jax.device_get((seen, after, _result(stage, state, start)))
        with together():
            means = _finite_means(seen, stage, epoch)
            _finite_means([after], stage, epoch)
            if not weights.is_proper():
                raise _diverged(stage, epoch)
        yield Epoch(epoch + 1, state, weights, means)


@functools.partial(jax.jit, static_argnums=0)
def _result(stage: Stage, state: State, start: Gaussian) -> Gaussian:
    return job_layout().replicated(stage.result(state, start))


def _finite_means(seen: list[Metrics], stage: Stage, epoch: int) -> dict[str, float]:
    means = {name: sum(float(metrics[name]) for metrics in seen) / len(seen) for name in seen[0]}
    if not np.isfinite(list(means.values())).all():
        raise _diverged(stage, epoch)
    return {name: mean if name == "kl" else mean * stage.unit for name, mean in means.items()}


def _diverged(stage: Stage, epoch: int) -> TrainingDiverged:
    return TrainingDiverged(
        f"the {stage.name}'s objective or weights became non-finite in epoch {epoch + 1}, so "
        f"training stopped; the run keeps the last good checkpoint (epoch {epoch}). "
        f"Lower {stage.learning_rate_key}, or scale the inputs"
    )
