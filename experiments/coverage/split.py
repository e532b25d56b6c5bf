"""A file that is sorted by a feature, under the split that `train` makes of it.

It calls the library's private split, since training 10,000 priors would add nothing but time.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from coverage_bounds import Claim, Table
from coverage_trials import DELTA
from numpy.random import Generator

import esbounds
from esbounds import bounds
from esbounds.data.dataset import fingerprint
from esbounds.data.split import split_for, with_split_seed

_SPLITS = {"default": esbounds.Config(), "constant": esbounds.Config(data={"split_seed": 0})}


class SortedFile(NamedTuple):
    truth: float
    n: int
    default: int  # the errors among each split's certification examples
    constant: int


def sorted_file(rng: Generator, *, rows: int, band: tuple[float, float]) -> SortedFile:
    """The feature is uniform, and the label is 1 in a band of it. The predictor always says 0."""
    x = np.sort(rng.random(rows))
    data = esbounds.Dataset(x, (band[0] <= x) & (x < band[1]))
    errors = {}
    for name, config in _SPLITS.items():
        part = split_for(rows, with_split_seed(config, fingerprint(data))).certification
        errors[name] = int(data.y[part].sum())
    return SortedFile(band[1] - band[0], len(part), **errors)


def hold_out(file: SortedFile, split: str) -> Claim:
    errors = getattr(file, split)
    return Claim(errors / file.n, bounds.clopper_pearson(errors=errors, n=file.n, delta=DELTA))


HASHED_SPLIT: Table = {"Clopper-Pearson, default split": partial(hold_out, split="default")}
CONSTANT_SPLIT: Table = {"split with a constant seed": partial(hold_out, split="constant")}
