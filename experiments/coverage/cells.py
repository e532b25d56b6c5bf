"""Linear models with one weight for each value of a finite input, which memorise noisy labels.

A `law` or `counts` has a row for each input and a column for each label.
"""

import itertools
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.special import ndtr

from esbounds import bounds
from experiments.coverage.rules import Claim, Table
from experiments.coverage.trials import DELTA

MARGINS = (0.25, 0.5, 0.99, 1.98)
SIGMAS, SHIFTS = (0.1, 0.2, 0.3, 0.45), (1.0, 2.0, 3.0)
PRIOR_SCALES = tuple(2 ** (k / 4) for k in range(-4, 12))
RESAMPLES = 8


def noisy_cells(cells: int, classes: int) -> np.ndarray:
    """A law with half its mass on one input of a sure label, and else nearly uniform labels."""
    labels = np.ones((cells, classes))
    labels[:, 0] = np.linspace(0.98, 1.02, cells)
    labels[0, 1:] = 0
    mass = np.r_[0.5, np.full(cells - 1, 0.5 / (cells - 1))]
    return mass[:, None] * labels / labels.sum(axis=1, keepdims=True)


def _sample(rng: Generator, n: int, law: np.ndarray) -> np.ndarray:
    return rng.multinomial(n, law.ravel()).reshape(law.shape)


@dataclass(frozen=True, eq=False)
class Head:
    """A linear classifier of one-hot inputs, so ‖x‖₁ = 1, with its true and sample risks."""

    truth: float
    risk: float
    n: int
    classes: int
    chosen: np.ndarray  # the label predicted for each input

    @property
    def weights(self) -> np.ndarray:
        """Each input's logits, at a corner of the cube, which gives the widest margins."""
        return np.where(self.chosen[:, None] == np.arange(self.classes), 1.0, -1.0)


def memorising_head(rng: Generator, *, law: np.ndarray, n: int) -> Head:
    counts = _sample(rng, n, law)
    chosen = counts.argmax(axis=1).astype(np.uint8)
    right = np.arange(len(law)), chosen
    return Head(1 - law[right].sum(), 1 - counts[right].sum() / n, n, law.shape[1], chosen)


def cube(head: Head, *, printed: bool = False, fitted_features: bool = False) -> Claim:
    """The cube's margin bound, at the best γ of a grid.

    With `fitted_features` the input is the predicted label, which the head passes on.
    """
    classes, weights, risk = head.classes, head.weights, head.risk
    if fitted_features:  # one-hot, so ‖x‖₁ is still 1
        weights = 2 * np.eye(classes) - 1
    # A right label leads by 2 among logits of ±1, and by 1 as y⟨w, x⟩; a wrong one trails.
    weights, lead = (weights[:, 1], 1) if classes == 2 else (weights, 2)
    if printed:
        bound = partial(bounds.linear_margin_bound, dim=len(weights))
    else:
        bound = partial(bounds.margin_cube_bound, weights=weights, classes=classes, l1_bound=1)
    terms = {"n": head.n, "delta": DELTA / len(MARGINS)}
    ends = [bound(margin_loss=risk if g < lead else 1, gamma=g, **terms) for g in MARGINS]
    return Claim(risk, min(ends))


def gaussian_head(head: Head, *, fitted_features: bool = False) -> Claim:
    """The Gaussian margin bound, at the best σ and shift of a grid.

    The prior head and the biases are 0, and the constant feature makes ‖h‖ = √2.
    """
    classes, risk = head.classes, head.risk
    squared_norm = classes**2 if fitted_features else head.weights.size
    # z_y − z_j for the j ≠ y: on an example that the head gets right, and on one that it does not.
    leads = np.array([[2.0] * (classes - 1), [-2.0] + [0.0] * (classes - 2)])
    terms = {"n": head.n, "delta": DELTA / (len(SIGMAS) * len(SHIFTS))}

    def bound(sigma: float, shift: float) -> float:
        right, wrong = np.minimum(1, ndtr(shift - leads / (2 * sigma)).sum(axis=1))
        surrogate, kl = right + risk * (wrong - right), squared_norm / (2 * sigma**2)
        return bounds.margin_gaussian_bound(surrogate_risk=surrogate, kl=kl, shift=shift, **terms)

    return Claim(risk, min(itertools.starmap(bound, itertools.product(SIGMAS, SHIFTS))))


class Gaussian(NamedTuple):
    """A Gaussian on the weights of a two-class model. A positive weight predicts the label 1."""

    mean: np.ndarray
    scale: np.ndarray | float

    def risk(self, shares: np.ndarray) -> float:
        says_one = ndtr(self.mean / self.scale)
        return float(shares[:, 0] @ says_one + shares[:, 1] @ (1 - says_one))

    def kl(self, prior: "Gaussian") -> float:
        ratio, shift = (self.scale / prior.scale) ** 2, (self.mean - prior.mean) / prior.scale
        return float(np.sum(ratio - 1 - np.log(ratio) + shift**2) / 2)


class Stochastic(NamedTuple):
    truth: float
    risk: float
    kl: float
    n: int
    priors: int = 1


def _fit(counts: np.ndarray) -> Gaussian:
    """The posterior whose mean follows the votes, which buys the most sample risk for its KL."""
    votes = (counts[:, 1] - counts[:, 0]) / np.sqrt(1 + counts.sum(axis=1))
    return Gaussian(np.clip(votes, -4, 4), 1.0)


def scale_from_a_grid(rng: Generator, *, law: np.ndarray, n: int) -> Stochastic:
    counts = _sample(rng, n, law)
    posterior = _fit(counts)
    kl = min(posterior.kl(Gaussian(np.zeros(len(law)), scale)) for scale in PRIOR_SCALES)
    return Stochastic(posterior.risk(law), posterior.risk(counts / n), kl, n, len(PRIOR_SCALES))


def resampled_prior(rng: Generator, *, law: np.ndarray, n: int, separate: bool) -> Stochastic:
    """A trial under Lemma 6's prior: the moments of a mixture of posteriors on resamples."""
    counts = _sample(rng, n, law)
    prior_part = _sample(rng, n, law) if separate else counts
    fits = [_fit(_sample(rng, n, prior_part / n)) for _ in range(RESAMPLES)]
    means, within = np.array([fit.mean for fit in fits]), np.mean([fit.scale**2 for fit in fits])
    prior = Gaussian(means.mean(axis=0), np.sqrt(means.var(axis=0) + within))
    posterior = Gaussian(prior.mean + _fit(counts).mean / 2, prior.scale)
    return Stochastic(posterior.risk(law), posterior.risk(counts / n), posterior.kl(prior), n)


def pac_bayes_kl(s: Stochastic) -> Claim:
    terms = {"empirical_risk": s.risk, "kl": s.kl, "n": s.n, "delta": DELTA / s.priors}
    return Claim(s.risk, bounds.pac_bayes_kl(**terms))


MARGIN: Table = {"margin cube, tight": cube, "Gaussian head": gaussian_head}
PRINTED_MARGIN: Table = {"margin cube, printed": partial(cube, printed=True)}
FITTED_FEATURES: Table = {
    "margin cube on features fitted on the sample": partial(cube, fitted_features=True),
    "Gaussian head on features fitted on the sample": partial(gaussian_head, fitted_features=True),
}
