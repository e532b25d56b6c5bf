"""Random streams, kept apart by purpose: certification can never reuse a training key."""

import secrets
from enum import IntEnum
from typing import TYPE_CHECKING

import numpy as np

from esbounds.bounds.checked import arguments as check

if TYPE_CHECKING:
    import jax


class Purpose(IntEnum):
    """What a random stream is for. The numbers are part of a seed's meaning: never change one."""

    SPLIT = 0
    INITIALISE = 1
    TRAIN_PRIOR = 2
    TRAIN_POSTERIOR = 3
    VALIDATE = 4
    CERTIFY = 5
    HOLD_OUT = 6
    TEST = 7
    REPLACE = 8
    TRAIN_HEAD = 9
    RESAMPLE = 10
    TRAIN_RESAMPLE = 11
    SHUFFLE_LOG = 12
    CERTIFY_WHOLE_LOG = 13
    ACT = 14
    PREDICT = 15


def key_for(purpose: Purpose, seed: int) -> "jax.Array":
    import jax  # splitting and shuffling should not wait for JAX

    return jax.random.fold_in(jax.random.key(seed, impl="threefry2x32"), purpose.value)


def seed_or_fresh(seed: int | None) -> int:
    if seed is None:
        return secrets.randbits(32)
    wanted = "a whole number from 0 to 2^32 - 1"
    return int(check.number("seed", seed, wanted, lambda v: 0 <= v < 2**32 and v.is_integer()))


def permutation(size: int, purpose: Purpose, seed: int, epoch: int = 0) -> np.ndarray:
    # NumPy promises to keep RandomState's stream, and not Generator's.
    return np.random.RandomState([purpose.value, seed, epoch]).permutation(size)


def resample(size: int, seed: int, number: int) -> np.ndarray:
    """Positions drawn with replacement."""
    return np.random.RandomState([Purpose.RESAMPLE.value, seed, number]).randint(size, size=size)
