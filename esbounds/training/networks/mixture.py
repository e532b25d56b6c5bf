"""A prior that approximates E_S[Q], which is the best one on average (Dekel's notes, Lemma 6).

Posteriors are fitted on resamples of the prior's part, from one common start. The prior is the
Gaussian with their mixture's mean and variance.
"""

import dataclasses
from collections.abc import Callable, Sequence

import jax
import numpy as np

from esbounds.common.config import Config
from esbounds.common.devices.job import together
from esbounds.common.noise import Purpose, resample
from esbounds.core.examples import Examples
from esbounds.core.gaussian import Gaussian
from esbounds.models.architecture import Architecture
from esbounds.training.loop import Progress, epochs_after, first_epoch
from esbounds.training.networks.stages import NetworkPosteriorStage


class _ResampleStage(NetworkPosteriorStage):
    name = "resample"
    purpose = Purpose.TRAIN_RESAMPLE
    learning_rate_key = "prior.resample_learning_rate"


def mixture_prior(
    model: Architecture,
    config: Config,
    start: Gaussian,
    examples: Examples,
    on_progress: Callable[[Progress], None],
) -> tuple[Gaussian, list[dict[str, float]]]:
    """The mixture prior, from the prior's `examples` alone, and each resample's last metrics."""
    stage = _ResampleStage(model, _own_settings(config), len(examples))
    count, posteriors, history = config.prior.resamples, [], []
    for number in range(count):
        rows = examples.rows[resample(len(examples), config.train.seed, number)]
        own = dataclasses.replace(examples, rows=rows)
        first = first_epoch(stage, start)
        for last in epochs_after(first, stage, start, own, lambda _: None, stream=number):
            done = number + last.number / stage.settings.epochs
            with together():
                on_progress(Progress(stage.name, done, count, last.metrics))
        posteriors.append(last.weights)
        history.append(last.metrics)
    return moments_of_mixture(posteriors), history


def moments_of_mixture(parts: Sequence[Gaussian]) -> Gaussian:
    stacked = jax.tree.map(lambda *leaves: np.stack(leaves, dtype=np.float64), *parts)
    mean = jax.tree.map(lambda means: means.mean(axis=0), stacked.mean)
    scale = jax.tree.map(lambda m, s: np.sqrt(m.var(axis=0) + (s**2).mean(axis=0)), *stacked)
    return jax.tree.map(lambda leaf: leaf.astype(np.float32), Gaussian(mean, scale))


def _own_settings(config: Config) -> Config:
    """A resample's config. It reads only the seed of [train], so the rest can be tuned freely."""
    prior = config.prior
    return Config(
        train={
            "seed": config.train.seed,
            "epochs": prior.resample_epochs,
            "learning_rate": prior.resample_learning_rate,
            "batch_size": prior.batch_size,
            "kl_warmup": 0.0 if prior.epochs else 0.2,
        }
    )
