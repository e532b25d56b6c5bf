"""Random networks and examples, to check a device on and to time it."""

import math
from typing import Literal, NamedTuple

import jax
import numpy as np

from esbounds.common.config import Config
from esbounds.common.noise import Purpose, key_for
from esbounds.core.examples import Examples
from esbounds.core.gaussian import Gaussian
from esbounds.core.scaling import constant_scaling
from esbounds.models.building import build_model
from esbounds.models.built_in import BuiltIn
from esbounds.models.tasks import Classification
from esbounds.training.defaults import Situation, with_defaults

KEY = key_for(Purpose.TEST, 0)
RADIUS = 4.0
_CLASSES = 10
_SMALL = {"MLP": {"model.hidden": [12, 8]}, "CNN": {"model.channels": [3, 4], "model.hidden": [8]}}


class Problem(NamedTuple):
    model: BuiltIn
    weights: Gaussian
    examples: Examples


def problem(name: str, *, examples: int, size: Literal["default", "small"] = "default") -> Problem:
    """The default "MLP" or "CNN" on 28 × 28 images, or one small enough to draw many times."""
    own, shape = ({}, (28, 28, 1)) if size == "default" else (_SMALL[name], (4, 4, 2))
    config = Config().with_values({"model.name": name.lower(), "model.radius": RADIUS} | own)
    half = (examples + 1) // 2
    settings = with_defaults(config, Situation(half, half, half, shape, _CLASSES)).model
    model = build_model(settings, shape, Classification(_CLASSES))
    noise = np.random.default_rng(0)

    def mean(like: jax.ShapeDtypeStruct) -> np.ndarray:
        fan_in = like.size / like.shape[-1]
        return noise.normal(0, 2 / math.sqrt(fan_in + 8), like.shape).astype(np.float32)

    means = jax.tree.map(mean, model.shapes().mean)
    scales = jax.tree.map(lambda m: np.float32(m.std() * noise.uniform(0.1, 0.5, m.shape)), means)
    x, y = noise.normal(size=(examples, *shape)), noise.integers(_CLASSES, size=examples)
    rows = Examples(x.astype(np.float32), y, np.arange(examples), constant_scaling(()))
    return Problem(model, Gaussian(means, scales), rows)
