"""A network's two main stages of training: its prior's mean, then its posterior."""

import functools
import math
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from esbounds.common.config.values import SMOOTH_TOLERANCE
from esbounds.core.algorithm import PacBayes
from esbounds.core.gaussian import Gaussian, Params
from esbounds.core.objective import Estimate
from esbounds.models.built_in import BuiltIn
from esbounds.models.scale_groups import ScaleGroups
from esbounds.training.networks.adaptive import AdaptivePacBayes, Matrices
from esbounds.training.networks.augmentation import mix_pairs, move_images
from esbounds.training.networks.objectives import TrainingLoss, training_loss_for
from esbounds.training.networks.overrides import NO_OVERRIDES, Overrides
from esbounds.training.stages import Batch, Metrics, PosteriorStage, PriorStage, Stage, drop_inputs

_REFITTING, _MOST_REFITS = 0.75, 10  # the last epochs settle into the final bases and scales
_EXAMPLES_FOR_A_ROW, _FEWEST_ROWS = 8, 256  # of the inputs whose second moment gives a basis
_MOST_ROWS = 4096  # a wider kernel stays factorized, since its basis would cost too much


@dataclass(frozen=True)
class _NetworkStage(Stage):
    overrides: Overrides = field(default=NO_OVERRIDES, kw_only=True)

    @property
    def unit(self) -> float:
        return self.overrides.unit(self.model.task)


class NetworkPriorStage(_NetworkStage, PriorStage):
    """Fits the mean under the prior's own weight noise, so that it works as a random network."""

    def optimiser(self) -> optax.GradientTransformation:
        own = self.overrides.optimisers.get("prior", super().optimiser())
        statistics = self.model.statistics
        if statistics is None:
            return own
        # A plain step of 1 against the penalty's gradient takes each statistic to its new value.
        return optax.partition({False: own, True: optax.sgd(1.0)}, statistics)

    def objective(
        self, params: Params, start: Gaussian, batch: Batch, key: jax.Array, step: jax.Array
    ) -> tuple[jax.Array, Metrics]:
        (x, y), settings, keys = batch, self.config.prior, jax.random.split(key, 4)
        penalty: jax.Array | float
        x = move_images(x, keys[0], settings)
        x, share = mix_pairs(x, keys[1], settings.mixup)
        x = drop_inputs(x, keys[2], settings.input_dropout)
        if isinstance(self.model, BuiltIn) and settings.dropout is not None:
            outputs, penalty = self.model.under_dropout(params, x, keys[3], settings.dropout), 0.0
        else:
            # A prior that is being learnt has one scale for each array, which is the quicker.
            scales = jax.tree.map(lambda scale: scale.ravel()[0], start.scale)
            outputs, penalty = self.model.training_pass(Gaussian(params, scales), x, keys[3])
        losses = functools.partial(self.overrides.losses, self.model.task)
        fit = jnp.mean((1 - share) * losses(outputs, y) + share * losses(outputs, y[::-1]))
        if not (smoothing := settings.label_smoothing):
            return fit + penalty, {"fit": fit}
        against_uniform = -jnp.mean(jax.nn.log_softmax(outputs))
        return (1 - smoothing) * fit + smoothing * against_uniform + penalty, {"fit": fit}


@dataclass(frozen=True)
class NetworkPosteriorStage(_NetworkStage, PosteriorStage):
    @property
    def training_loss(self) -> TrainingLoss:
        return training_loss_for(self.config, self.model, self.counted or self.n, self.overrides)

    @property
    def unit(self) -> float:
        return 1.0 if self.training_loss.loss == SMOOTH_TOLERANCE else super().unit

    def optimiser(self) -> optax.GradientTransformation:
        return self.overrides.optimisers.get("posterior", super().optimiser())

    def estimate(self, key: jax.Array, posterior: Gaussian, batch: Batch) -> Estimate:
        losses = functools.partial(self.training_loss.sampled_losses, self.model, posterior)
        if (draws := min(self.config.train.draws, len(batch[1]))) == 1:
            values = losses(*batch, key)
        else:
            size = len(batch[1]) // draws
            x, y = (a[: draws * size].reshape(draws, size, *a.shape[1:]) for a in batch)
            values = jax.vmap(losses)(x, y, jax.random.split(key, draws)).ravel()
        return self.training_loss.estimate(values, self.model.envelope(posterior))

    def algorithm(self, prior: Gaussian) -> PacBayes:
        settings, rotated = self.config.prior, self._rotated
        if not (settings.scale and (settings.scale_grid or rotated)):
            return super().algorithm(prior)
        groups = ScaleGroups.of(self.model, settings, prior.mean)
        factors = tuple(scale / settings.scale for scale in settings.scale_grid or [settings.scale])
        return AdaptivePacBayes(
            prior, self.estimate, self.optimiser(), groups, factors, self.scalar_gain, rotated
        )

    def batches_to_refit(self, epoch: int) -> int:
        epochs = math.ceil(_REFITTING * self.settings.epochs)
        is_due = epoch < epochs and epoch % math.ceil(epochs / _MOST_REFITS) == 0
        if not (is_due and (self._rotated or self.config.prior.scale_groups == "bands")):
            return 0
        wanted = _EXAMPLES_FOR_A_ROW * max([_FEWEST_ROWS, *self._rotated.values()])
        return min(self.steps_per_epoch, math.ceil(wanted / self.batch_size))

    def refit(self, key: jax.Array, state: Any, start: Gaussian, inputs: jax.Array) -> Any:
        algorithm = self.algorithm(start)
        assert isinstance(algorithm, AdaptivePacBayes)
        posterior = algorithm.posterior(state)

        def add(moments: Matrices, batch: tuple[jax.Array, jax.Array]) -> tuple[Matrices, None]:
            found = self.model.kernel_inputs(posterior.sample(batch[0]), batch[1])
            return {
                name: total + found[name].T @ found[name] for name, total in moments.items()
            }, None

        zeros = {name: jnp.zeros((rows, rows), "f4") for name, rows in self._rotated.items()}
        moments, _ = jax.lax.scan(add, zeros, (jax.random.split(key, len(inputs)), inputs))
        return algorithm.refit(state, moments)

    @functools.cached_property
    def _rotated(self) -> dict[str, int]:
        """The kernels that get a basis, with their numbers of rows."""
        if self.config.train.posterior != "rotated":
            return {}
        kernels = (a for a in self.model.shapes().arrays() if np.ndim(a[2]) > 1)
        rows = {name: math.prod(mean.shape[:-1]) for name, mean, _ in kernels}
        return {name: count for name, count in rows.items() if count <= _MOST_ROWS}
