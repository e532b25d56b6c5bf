"""The one training loop. Its state after an epoch decides all that follows."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from esbounds.common.config import flat
from esbounds.common.devices.compiling import program
from esbounds.common.devices.job import agree, together
from esbounds.common.devices.layout import Layout, job_layout
from esbounds.common.noise import key_for, permutation
from esbounds.core.algorithm import State
from esbounds.core.examples import Examples, Stored, take
from esbounds.core.gaussian import Gaussian
from esbounds.errors import TrainingDiverged
from esbounds.training.stages import Metrics, Stage

_STEPS_PER_LAUNCH = 50  # progress and divergence show between launches
_LONE_STEPS_PER_REPORT = 10
_RATES = ("prior.learning_rate", "prior.weight_decay", "train.learning_rate", "head.learning_rate")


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


@program(static_argnums=(0, 1))
def steps(
    stage: Stage,
    layout: Layout,
    rates: Metrics,
    state: State,
    start: Gaussian,
    key: jax.Array,
    stored: Stored,
    batches: jax.Array,
    span: jax.Array,
) -> tuple[State, Metrics, Gaussian]:
    """Steps through `batches[first:stop]`. Gives the last state and weights, and all the metrics.

    `span` is first, stop and the index of `batches[0]` in the stage. They are traced, so that one
    program serves every launch, and the steps give the same bits however they are grouped.
    """
    (first, stop, offset), stage = span, stage.with_settings(rates)

    @jax.jit  # so that it is traced once, for its shapes and for the loop
    def step(at: jax.Array, state: State) -> tuple[State, Metrics]:
        # The objective sees one whole batch, so its noise and its means ignore the devices.
        positions, index = layout.shared_out(batches[at]), offset + at
        batch = layout.shared_out((stored.inputs(positions), take(stored.y, positions)))
        own_key = jax.random.fold_in(key, index)
        return layout.replicated(stage.step(own_key, state, start, batch, index))

    def recorded(at: jax.Array, so_far: tuple[State, Metrics]) -> tuple[State, Metrics]:
        state, metrics = step(at, so_far[0])
        return state, {name: so_far[1][name].at[at].set(metrics[name]) for name in metrics}

    shapes = step.eval_shape(first, state)[1]
    empty = {name: jnp.zeros(len(batches), like.dtype) for name, like in shapes.items()}
    if len(batches) == 1:
        state, metrics = recorded(first, (state, empty))
    else:
        state, metrics = jax.lax.fori_loop(first, stop, recorded, (state, empty))
    return layout.replicated((state, metrics, stage.result(state, start)))


def _without_numbers(stage: Stage) -> tuple[Stage, dict[str, np.float32]]:
    """The stage with its rates taken out, so that one program serves any rate, seed or scale.

    The seeds reach a step through its key, and the scale through `start`.
    """
    settings, prior = flat(stage.config.model_dump()), stage.config.prior
    blank: dict[str, Any] = dict.fromkeys([*_RATES, "train.seed", "data.split_seed"])
    blank |= {"prior.scale": 1.0} if prior.scale and not prior.scale_grid else {}
    return stage.with_settings(blank), {key: np.float32(settings[key] or 0) for key in _RATES}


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
    key = key_for(stage.purpose, seed, *([] if stream is None else [stream]))
    layout, (general, rates) = job_layout(), _without_numbers(stage)
    fitting = examples.most_at_once(layout) / stage.batch_size
    size = max(1, int(min(_STEPS_PER_LAUNCH, per_epoch, fitting)))
    if layout.platform == "cpu" and stage.convolves(start, examples.one_input):
        size = 1  # see `is_slow_in_a_cpu_loop`
    agree({"the stage": stage.name, "the first epoch": last.number, "the steps at once": size})
    rates, state, start, key = layout.replicate((rates, last.state, start, key))

    def launch(state: State, batches: Any, *span: int) -> tuple[State, Metrics, Gaussian]:
        numbers = layout.replicate(np.array(span, np.int32))
        return steps(general, layout, rates, state, start, key, *batches, numbers)

    for epoch in range(last.number, epochs):
        order = permutation(stage.n, stage.purpose, seed, epoch)[: per_epoch * stage.batch_size]
        if count := int(min(stage.batches_to_refit(epoch), max(1, fitting))):
            first = examples.on_devices(
                order[: count * stage.batch_size].reshape(count, -1), layout
            )
            state = _refit(general, layout, rates, state, start, key, *first)
        seen: list[Mapping[str, np.ndarray]] = []
        for done in range(0, per_epoch, size):
            positions = np.resize(order[done * stage.batch_size :], (size, stage.batch_size))
            batches, count = examples.on_devices(positions, layout), min(size, per_epoch - done)
            state, metrics, weights = launch(state, batches, 0, count, epoch * per_epoch + done)
            seen.append(_read(metrics, slice(count)))
            if done + count < per_epoch and (size > 1 or done % _LONE_STEPS_PER_REPORT == 0):
                with together():
                    means, share = _finite_means(seen, stage, epoch), (done + count) / per_epoch
                    on_progress(Progress(stage.name, epoch + share, epochs, means))
        # A step reports on the weights before its update, so the last update is still unchecked.
        _, metrics, _ = launch(state, batches, count - 1, count, epoch * per_epoch + done)
        after = _read(metrics, slice(count - 1, count))
        weights = jax.device_get(weights)
        with together():
            means = _finite_means(seen, stage, epoch)
            _finite_means([after], stage, epoch)
            if not weights.is_proper():
                raise _diverged(stage, epoch)
        yield Epoch(epoch + 1, state, weights, means)


@program(static_argnums=(0, 1))
def _refit(
    stage: Stage,
    layout: Layout,
    rates: Metrics,
    state: State,
    start: Gaussian,
    key: jax.Array,
    stored: Stored,
    batches: jax.Array,
) -> State:
    stage = stage.with_settings(rates)
    return layout.replicated(stage.refit(key, state, start, stored.inputs(batches)))


def _read(metrics: Metrics, taken: slice) -> dict[str, np.ndarray]:
    return {name: values[taken] for name, values in jax.device_get(metrics).items()}


def _finite_means(seen: list[Mapping[str, Any]], stage: Stage, epoch: int) -> dict[str, float]:
    each = {name: np.concatenate([part[name] for part in seen]).tolist() for name in seen[0]}
    means = {name: sum(values) / len(values) for name, values in each.items()}
    if not np.isfinite(list(means.values())).all():
        raise _diverged(stage, epoch)
    return {name: mean if name == "kl" else mean * stage.unit for name, mean in means.items()}


def _diverged(stage: Stage, epoch: int) -> TrainingDiverged:
    return TrainingDiverged(
        f"the {stage.name}'s objective or weights became non-finite in epoch {epoch + 1}, so "
        f"training stopped; the run keeps the last good checkpoint (epoch {epoch}). "
        f"Lower {stage.learning_rate_key}, or scale the inputs"
    )
