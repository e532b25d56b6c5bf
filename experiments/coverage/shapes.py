"""Posteriors in a basis that the sample gives, and a prior scale for each group of weights."""

import numpy as np
from numpy.random import Generator
from scipy.special import ndtr

from experiments.coverage.cells import Stochastic

SCALES = np.array([0.25, 1.0, 4.0, 16.0])


def rotated(rng: Generator, *, law: np.ndarray, n: int) -> Stochastic:
    """A linear model whose inputs share one large part, with noise in their sample's eigenbasis."""
    counts = rng.multinomial(n, law.ravel()).reshape(law.shape)
    x = np.eye(len(law)) + 0.5  # a row for each input
    moment = x.T * counts.sum(axis=1) @ x
    strengths, basis = np.linalg.eigh(moment)
    basis = basis + 0.01 * np.triu(basis)  # The KL holds for any invertible one.
    scale = (1 + strengths / 50) ** -0.5
    mean = 3 * np.linalg.solve(moment + 5 * np.eye(len(x)), x.T @ (counts[:, 1] - counts[:, 0]))
    says_one = ndtr(x @ mean / np.linalg.norm(x @ basis * scale, axis=1))
    squares = mean @ mean + np.sum((basis * scale) ** 2)
    kl = (squares - len(x)) / 2 - np.log(scale).sum() - np.linalg.slogdet(basis)[1]
    return Stochastic(_risk(law, says_one), _risk(counts / n, says_one), float(kl), n)


def group_scales(rng: Generator, *, law: np.ndarray, n: int, is_paid: bool) -> Stochastic:
    """Each input has one weight, a group of its own, and predicts 1 where |w| > 1.

    The posterior is the chosen prior itself, so the scales alone hold all that was learnt.
    """
    counts = rng.multinomial(n, law.ravel()).reshape(law.shape)
    says_one = 2 * ndtr(-1 / np.where(counts[:, 1] > counts[:, 0], SCALES[-1], SCALES[0]))
    nats = len(law) * np.log(len(SCALES)) if is_paid else 0.0
    return Stochastic(_risk(law, says_one), _risk(counts / n, says_one), nats, n)


def _risk(shares: np.ndarray, says_one: np.ndarray) -> float:
    return float(shares[:, 0] @ says_one + shares[:, 1] @ (1 - says_one))
