"""Random streams, kept apart by purpose: certification can never reuse a training key."""

import secrets
from enum import IntEnum
from typing import TYPE_CHECKING, Any

import numpy as np

from esbounds.bounds.checked import arguments as check

if TYPE_CHECKING:
    import jax

_ROTATIONS = (13, 15, 26, 6), (17, 29, 16, 24)
_PARITY = np.uint32(0x1BD11BDA)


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


def key_for(purpose: Purpose, seed: int, *more: int) -> "jax.Array":
    """JAX's key of this seed, with the purpose and any `more` folded in. It compiles nothing."""
    import jax  # splitting and shuffling should not wait for JAX

    words: Any = np.array([[0], [seed]], np.uint32)
    for number in (purpose.value, *more):
        words = np.array(threefry(words, np.array([number], np.uint32)))
    return jax.random.wrap_key_data(words[:, 0], impl="threefry2x32")


def threefry(key: Any, counts: Any) -> tuple[Any, Any]:
    """The two words of Threefry-2x32-20 at (0, count), for NumPy's or JAX's arrays.

    Salmon, Moraes, Dror and Shaw, "Parallel Random Numbers: As Easy as 1, 2, 3".
    """
    words = key[0], key[1], key[0] ^ key[1] ^ _PARITY
    a, b = words[0], counts + words[1]
    for group in range(5):
        for turn in _ROTATIONS[group % 2]:
            a = a + b
            b = ((b << turn) | (b >> (32 - turn))) ^ a
        a, b = a + words[(group + 1) % 3], b + (words[(group + 2) % 3] + np.uint32(group + 1))
    return a, b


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
