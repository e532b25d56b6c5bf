"""The deterministic networks that a run holds. Each is fixed by the run alone."""

import hashlib
from typing import Any

import jax
import numpy as np

from esbounds.common.arrays import flatten, hash_arrays
from esbounds.core.gaussian import Gaussian, Params
from esbounds.core.rotation import is_rotated
from esbounds.runs.run import Run


def weights_hash(weights: Gaussian | Params) -> str:
    """The hash by which a certificate names a distribution, or fixed weights."""
    return hash_arrays(flatten(weights if isinstance(weights, Gaussian) else {"mean": weights}))


def prior_head(prior: Gaussian, learnt: bool) -> Params:
    """The margin bound's prior head W₀. It is 0 under a data-free prior, whose own is random."""
    head = prior.mean["head"]
    return head if learnt else jax.tree.map(np.zeros_like, head)


def margin_network(run: Run) -> Params:
    """A last layer that is free, on hidden layers that never saw the certification examples.

    The hidden layers can only come from the prior: the posterior's were trained on those examples.
    """
    if "head" in run.components:
        head = run.restore("head", run.prior.part("head")).mean
    else:
        head = run.posterior.mean["head"]
    return {**run.prior.mean, "head": head}


def single_draw(posterior: Gaussian) -> Params:
    """One draw of all the weights, in float64.

    The noise is seeded by the posterior's hash, so no posterior can be fitted to it. NumPy's frozen
    stream gives the same draw on every device and JAX version.
    """
    digest = hashlib.sha256(f"single-draw {hash_arrays(flatten(posterior))}".encode()).digest()
    noise = np.random.RandomState(np.frombuffer(digest, "<u4"))

    def draw(mean: np.ndarray, scale: Any) -> np.ndarray:
        drawn = noise.standard_normal(np.shape(mean))
        if is_rotated(scale):
            return scale.in_float64().times(drawn) + np.asarray(mean)
        drawn *= np.asarray(scale)  # in place, to spare a large layer's float64 copies
        drawn += np.asarray(mean)
        return drawn

    return jax.tree.map(draw, *posterior)


def in_float32(params: Params) -> Params:
    return jax.tree.map(lambda leaf: np.asarray(leaf, np.float32), params)


NETWORKS = {
    "margin-head": margin_network,
    "single-draw": lambda run: in_float32(single_draw(run.posterior)),
    "prior-mean": lambda run: run.prior.mean,
}
