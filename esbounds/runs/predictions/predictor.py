"""One predictor, whole: its weights, how it reads its inputs, and what it makes of its outputs."""

import functools
import zlib
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy.special import softmax

from esbounds.certificates.results import Certification
from esbounds.common.devices.layout import Layout, without_mesh
from esbounds.common.noise import Purpose, key_for, seed_or_fresh
from esbounds.core.examples import Examples, Stored
from esbounds.core.gaussian import Gaussian, Params
from esbounds.core.measure import forward
from esbounds.core.measure.passes import Pass
from esbounds.core.scaling import Scaling
from esbounds.models.architecture import Architecture
from esbounds.models.own.wrapped import WrappedModel
from esbounds.models.tasks import Policy, Regression
from esbounds.runs.predictions.inputs import InputReader

VOTERS = 101  # The vote's bound holds for any number: where it errs, half of the voters do.
_UNCLIPPED = ("stochastic", "prior")


class Predictions(NamedTuple):
    values: np.ndarray  # labels, actions or quantities, which for several targets are n × m
    probabilities: np.ndarray | None = None  # n × K


class _StoredWithDigests(Stored):
    def inputs(self, positions: jax.Array) -> Any:
        return super().inputs(positions), self.y[positions]


class _WithDigests(Examples):
    """Examples whose `y` is a digest of each input. A pass gets the two as a pair."""

    @property
    def one_input(self) -> Any:
        return super().one_input, jax.ShapeDtypeStruct((), jnp.uint32)

    def on_devices(self, positions: np.ndarray, layout: Layout) -> tuple[Stored, jax.Array]:
        stored, at = super().on_devices(positions, layout)
        return _StoredWithDigests(*stored), at


@dataclass(frozen=True, eq=False)
class LoadedPredictor:
    name: str
    model: Architecture
    weights: Gaussian | Params  # a distribution is drawn from anew for each input
    scaling: Scaling
    read: InputReader
    certification: Certification | None  # with its own certificates alone

    @property
    def labels(self) -> tuple[str, ...] | None:
        return self.read.network.output_labels

    @property
    def is_drawn(self) -> bool:
        return isinstance(self.weights, Gaussian)

    @functools.cached_property
    def _sampler(self) -> Architecture:
        """The model, drawing its weights as it did when it was certified."""
        return self.model.sampling(self.weights) if self.is_drawn else self.model

    @property
    def classes(self) -> np.ndarray:
        """Each output's label: a number if all are written as plain numbers, and else its name."""
        if self.labels is None:
            return self.read.first_label + np.arange(self.model.task.outputs)
        for kind in (np.int64, np.float64):
            try:
                numbers = np.array(self.labels).astype(kind)
            except (ValueError, OverflowError):
                continue
            if tuple(map(str, numbers.tolist())) == self.labels and np.isfinite(numbers).all():
                return numbers
        return np.array(self.labels)

    @without_mesh()
    def __call__(self, inputs: Any, seed: int | None) -> Predictions:
        key = key_for(Purpose.PREDICT, seed_or_fresh(seed))
        x, on_host, offered = self.read.in_full(inputs)
        if isinstance(self.model, WrappedModel):
            self.model.check_inputs(x)
        rows, task = np.arange(len(x)), self.model.task
        step: forward.Forward = forward.outputs
        examples = Examples(x, rows, rows, self.scaling)
        if self.is_drawn:
            # Scaled inputs and a backbone's features would not do: devices round them differently.
            digests = np.array([zlib.crc32(row.astype(float).tobytes()) for row in on_host], "u4")
            step, examples = forward.fresh_draws, _WithDigests(x, digests, rows, self.scaling)
        drawn = Pass(step, self._sampler, self.weights, examples, key=key, locally=True)
        if self.name == "majority-vote":
            return self._vote(drawn)
        table = drawn.table()[:, 0].astype(np.float64)
        outputs = table[:, : task.outputs]
        if isinstance(task, Regression):
            return Predictions(self.quantities(outputs))
        if offered is not None:  # the bound counted an action that a round lacks as the worst
            outputs = np.where(np.arange(task.outputs) < offered[:, None], outputs, -np.inf)
        probabilities = self.smoothed(softmax(outputs, axis=1))
        if isinstance(task, Policy):
            chosen = (probabilities.cumsum(axis=1)[:, :-1] <= table[:, -1:]).sum(axis=1)
        else:
            chosen = outputs.argmax(axis=1)
        return Predictions(self.classes[chosen], probabilities)

    def quantities(self, outputs: Any) -> Any:
        """A regression's outputs in the user's units, and clipped where they are certified so."""
        task = self.model.task
        assert isinstance(task, Regression)
        values = task.prediction(outputs)
        is_clipped = task.is_declared and self.name not in _UNCLIPPED
        return values.clip(*task.targets) if is_clipped else values

    def smoothed(self, probabilities: Any) -> Any:
        """(1 − α)·p + α/K for the smoothed predictor, with its certificates' α; else p itself."""
        if self.name != "smoothed":
            return probabilities
        assert self.certification is not None
        (alpha,) = {c.inputs["smoothing"] for c in self.certification if c.predictor == self.name}
        return (1 - alpha) * probabilities + alpha / probabilities.shape[1]

    def draw(self, x: jax.Array, scaled: jax.Array, key: jax.Array) -> jax.Array:
        """The outputs of scaled inputs, each under weights of its own. JAX can trace it."""
        assert isinstance(self.weights, Gaussian)
        bits = jax.lax.bitcast_convert_type(x.reshape(len(x), -1), jnp.uint32)
        multipliers = jax.random.bits(key, bits.shape[1:], jnp.uint32) | 1
        digests = jnp.sum((bits ^ (bits >> 16)) * multipliers, axis=1, dtype=jnp.uint32)
        chunk = forward.Chunk((scaled, digests), jnp.arange(len(x)), jnp.arange(1), key)
        return forward.fresh_draws(self._sampler, jax.device_put(self.weights), chunk)[:, 0, :-1]

    def _vote(self, drawn: Pass) -> Predictions:
        rows = np.arange(len(drawn.examples))
        votes = np.zeros((len(rows), self.model.task.outputs))
        for voter in range(VOTERS):
            votes[rows, drawn.table(voter)[:, 0, :-1].argmax(axis=1)] += 1
        return Predictions(self.classes[votes.argmax(axis=1)], votes / VOTERS)
