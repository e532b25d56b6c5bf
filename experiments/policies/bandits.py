"""Bandit problems whose true values are known, for the off-policy experiments."""

from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.special import softmax


class Bandit(NamedTuple):
    """A logger and the rates of reward, each contexts × actions. Contexts are equally likely."""

    behaviour: np.ndarray
    rates: np.ndarray  # of a Bernoulli reward

    def value(self, policy: np.ndarray) -> float:
        return float(np.mean(np.sum(policy * self.rates, axis=1)))

    def rounds(self, rng: Generator, n: int) -> tuple[np.ndarray, dict[str, Any]]:
        """The contexts of n logged rounds, and the arguments of their `Log`."""
        context = rng.integers(len(self.rates), size=n)
        behaviour = self.behaviour[context]
        action = sampled_actions(rng, behaviour)
        reward = (rng.random(n) < self.rates[context, action]).astype(float)
        return context, {"action": action, "reward": reward, "behaviour": behaviour}


def sampled_actions(rng: Generator, probabilities: np.ndarray) -> np.ndarray:
    cumulative = probabilities.cumsum(axis=1)
    return (rng.random((len(cumulative), 1)) * cumulative[:, -1:] >= cumulative).sum(axis=1)


def faulty_logger(temperature: float, actions: int = 5) -> Bandit:
    """A bandit whose logger prefers a wrong action in two contexts.

    Action c pays at 0.9 in context c, and the others at 0.1.
    """
    contexts = np.arange(actions)
    favourite = np.eye(actions)[np.where(contexts < 2, contexts + 1, contexts)]
    return Bandit(softmax(favourite / temperature, axis=1), 0.1 + 0.8 * np.eye(actions))


def good_target(actions: int = 5) -> np.ndarray:
    return softmax(np.eye(actions) / 0.2, axis=1)
