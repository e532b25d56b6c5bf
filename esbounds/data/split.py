"""Which examples the prior may read, and the label set that it is built for."""

from typing import NamedTuple

import numpy as np

from esbounds.bounds.classical import FEWEST_EXAMPLES
from esbounds.common.config import Config
from esbounds.common.noise import Purpose, permutation
from esbounds.data.dataset import Dataset, check_labels_below
from esbounds.data.groups import first_rows
from esbounds.errors import InputError


class Split(NamedTuple):
    """The row numbers of each part. `prior` and `validation` together are the prior's part."""

    prior: np.ndarray
    validation: np.ndarray
    certification: np.ndarray

    @property
    def prior_part(self) -> np.ndarray:
        return np.concatenate([self.validation, self.prior])

    def sizes(self, groups: np.ndarray | None = None) -> tuple[int, int, int]:
        """The rows of the prior's part, those of the other, and the examples that those make."""
        rows = self.certification
        n = len(rows if groups is None else np.unique(groups[rows]))
        return len(self.prior_part), len(rows), n


def random_split(size: int, *, fraction: float, validation_fraction: float, seed: int) -> Split:
    """A split by a seeded permutation.

    Reads no example. For one seed, a smaller fraction's part lies inside a larger one's.
    """
    order = permutation(size, Purpose.SPLIT, seed)
    taken = round(size * fraction)
    held_back = int(taken * validation_fraction)
    if fraction and not taken:
        raise InputError(
            f"prior.fraction = {fraction} of {size} examples is none; "
            "raise it, or use 0 for a data-free prior"
        )
    if size - taken < FEWEST_EXAMPLES:
        raise InputError(
            f"only {size - taken} of {size} examples are left to certify on, and the bounds need "
            f"{FEWEST_EXAMPLES}; lower prior.fraction or add data"
        )
    return Split(*map(np.sort, (order[held_back:taken], order[:held_back], order[taken:])))


def with_split_seed(config: Config, fingerprint: str) -> Config:
    """The config with a seed for the split: the given one, or else one from the data's hash.

    A constant would pick the same positions from every file, which are no sample of a sorted one.
    """
    given = config.data.split_seed
    return config.with_values(
        {"data.split_seed": int(fingerprint[:8], 16) if given is None else given}
    )


def split_for(rows: np.ndarray, config: Config, groups: np.ndarray | None = None) -> Split:
    """The config's split of the rows with these numbers. It keeps any groups whole."""
    assert config.data.split_seed is not None
    first, members = first_rows(None if groups is None else groups[rows], len(rows))
    parts = random_split(
        len(first),
        fraction=config.prior.fraction,
        validation_fraction=config.prior.validation_fraction,
        seed=config.data.split_seed,
    )
    return Split(*(rows[np.isin(members, part)] for part in parts))


def check_split_is_random(y: np.ndarray, config: Config) -> None:
    """Refuses a seed that was plainly not drawn at random, on rows that are plainly sorted."""
    if config.prior.fraction and config.data.split_seed == 0 and looks_sorted(y):
        raise InputError(
            "the examples are sorted by their labels, and data.split_seed = 0 picks the same "
            "positions from all data of this size. The certificates need a random split, so train "
            "without that setting"
        )


def looks_sorted(values: np.ndarray) -> bool:
    """Whether neighbouring rows are far more alike than independent ones would be."""
    if values.ndim == 2:
        return any(map(looks_sorted, values.T))
    ranks = np.unique(values, return_inverse=True)[1].astype(np.float64)
    steps = np.diff(ranks)
    if steps.any() and (steps.min() >= 0 or steps.max() <= 0):  # a rare value shows only so
        return True
    centred = ranks - ranks.mean()
    products = centred[:-1] * centred[1:]
    spread = max(np.sum(products**2), len(products) * np.mean(centred**2) ** 2) ** 0.5
    return bool(products.sum() > 5 * spread)


def count_classes(data: Dataset, split: Split, declared: int | None) -> int:
    """The number of classes K, where the labels are 0..K−1.

    It shapes the prior, so it is declared, or else read from the prior's part if there is one.
    """
    if classes := declared or data.classes:
        check_labels_below(data, classes)
        return int(classes)
    cure = "correct the label, or declare the number of classes with --set data.classes=K"
    present = np.unique(data.y)
    if present[-1] >= len(present):
        absent = np.argmax(present != np.arange(len(present)))
        raise InputError(
            f"y[{np.argmax(data.y)}] is the label {present[-1]}, which looks out of range, "
            f"since no example has the label {absent}; {cure}"
        )
    readable = data.y[split.prior_part] if len(split.prior) else data.y
    classes = int(readable.max()) + 1
    check_labels_below(data, classes, f" of the labels that the prior may read; {cure}")
    if classes < 2:
        raise InputError(f"every label is 0, and a classifier needs two classes; {cure}")
    return classes
