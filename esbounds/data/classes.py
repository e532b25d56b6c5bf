"""A run's classes. They shape the prior, so they are declared or else read from its part."""

import logging
from typing import Literal, NamedTuple

import numpy as np

from esbounds.bounds.classical import FEWEST_EXAMPLES
from esbounds.common.config.tables import DataConfig
from esbounds.data.cells.spellings import folded
from esbounds.data.dataset import Dataset, check_labels_below
from esbounds.data.labels import are_other_labels
from esbounds.data.levels import merged_levels
from esbounds.data.split import Split, count_classes
from esbounds.data.tables.table import listed
from esbounds.data.target_column import DECLARE
from esbounds.errors import InputError

_log = logging.getLogger(__name__)


class Classes(NamedTuple):
    size: int
    labels: tuple[str, ...] | None
    numbers: tuple[int, ...] | None = None  # each one's value in `y`, unless those are all 0..K−1
    found_in: Literal["prior", "sample"] | None = None  # None if they need no such remark


def find_classes(data: Dataset, split: Split, settings: DataConfig) -> Classes:
    """The declared classes; or else the labels in the prior's part, if it has one."""
    declared, present = settings.classes, np.unique(data.y)
    is_open = data.classes is None and bool(
        data._reading or data.labels or are_other_labels(data.y)
    )
    if not is_open or (declared and not data.labels and present[-1] < declared):
        size = count_classes(data, split, declared)
        return Classes(size, data.labels if len(data.labels or ()) == size else None)
    check_labels_below(data, 2**31)  # which refuses a regression
    names = {value: data.labels[value] if data.labels else str(value) for value in present.tolist()}
    _check_count(list(names.values()), len(data), declared)
    seen = np.unique(data.y[split.prior_part])
    # A declared count says that the sample has them all, but only the prior's part may order them.
    is_from_prior = len(seen) > 0 and (not declared or len(seen) == declared)
    if is_from_prior:
        names = _in_the_priors_part(data, names, split.prior_part)
    labels, numbers = tuple(names.values()), tuple(names)
    is_plain = labels == tuple(map(str, range(len(labels))))
    is_whole = numbers == tuple(range(len(present)))
    is_misread = any(
        str(p) in labels and labels.index(str(p)) != p for p in settings.positive_classes or ()
    )
    if settings.positive_classes and (
        not (is_whole or is_plain) or (is_misread and not settings.labels)
    ):
        raise InputError(
            "data.positive_classes counts classes from 0, and here a label may be taken for "
            f"another's number; {DECLARE}"
        )
    return Classes(
        len(labels),
        None if is_plain else labels,
        None if is_whole else numbers,
        "sample" if not is_from_prior else None if declared else "prior",
    )


def within(classes: Classes, split: Split, y: np.ndarray) -> Split:
    """The split without the rows of any other label.

    Given the prior's part, those that stay are independent draws from the rows with its labels.
    """
    if classes.numbers is None:
        return split
    kept = split.certification[np.isin(y[split.certification], classes.numbers)]
    if lost := len(split.certification) - len(kept):
        problem = (
            f"{lost:,} of the {len(split.certification):,} certification rows have a label that "
            "the prior's part lacks"
        )
        if len(kept) < FEWEST_EXAMPLES:
            raise InputError(f"{problem}, which leaves too few; {DECLARE}")
        _log.warning(
            "%s. They are left out, and the certificates are about the other labels. To keep "
            "them, %s",
            *(problem, DECLARE),
        )
    return split._replace(certification=kept)


def has_labels(data: Dataset, labels: tuple[str, ...], numbers: tuple[int, ...] | None) -> bool:
    """Whether the data's names of its labels are those of a run's classes."""
    given = dict(enumerate(data.labels or ()))
    names = [given.get(number, "") for number in numbers or given]
    return list(map(folded, names)) == list(map(folded, labels))


def _check_count(names: list[str], examples: int, declared: int | None) -> None:
    if len(names) < 2:
        raise InputError(f"every label is {names[0]!r}, and a classifier needs two classes")
    if declared not in (None, len(names)):
        raise InputError(
            f"data.classes is {declared}, but the labels are {listed(names)}; {DECLARE}"
        )
    if not declared and 2 * len(names) > examples:
        raise InputError(
            f"the {examples:,} examples have {len(names):,} different labels ({listed(names, 3)}); "
            f"check the target column, set data.regression=true for a quantity, or {DECLARE}"
        )


def _in_the_priors_part(data: Dataset, names: dict[int, str], rows: np.ndarray) -> dict[int, str]:
    """The labels of these rows, in the spelling and the order that they alone would give."""
    seen = {value: names[value] for value in np.unique(data.y[rows]).tolist()}
    if len(seen) < 2:
        raise InputError(
            f"every label in the prior's part is {listed([*seen.values()])}, and a classifier "
            f"needs two classes; {DECLARE}"
        )
    if not data.labels:
        return seen
    if not ((reading := data._reading) and reading.table):  # Other rows may have lent a spelling.
        return dict(sorted(seen.items(), key=lambda pair: folded(pair[1])))
    own, target = reading.table.where(rows), reading.settings["target"]
    if own.holds_numbers(target):
        return seen
    values = {folded(name): value for value, name in seen.items()}
    return {values[folded(name)]: name for name in merged_levels(own, target)[1]}
