"""All that a run takes from its data before training: its classes, and a table's columns."""

import logging
from typing import Literal, NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict

from esbounds.bounds.classical import FEWEST_EXAMPLES
from esbounds.common.config.tables import DataConfig
from esbounds.data.classes import find_classes, within
from esbounds.data.columns import Column, Reading
from esbounds.data.dataset import Dataset
from esbounds.data.groups import count_examples
from esbounds.data.labels import is_quantity
from esbounds.data.prior_rows import columns_of_the_prior
from esbounds.data.split import Split, looks_sorted
from esbounds.data.vocabulary import ONLY_A_COUNTER, counts_rows, fit_columns
from esbounds.errors import InputError

_log = logging.getLogger(__name__)


class Scope(BaseModel):
    """Which rows a run's certificates are about, and what they assume of its table."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    targets: int | None = None  # how many each row has, if several
    unlabelled_rows: int | None = None
    classes_from_prior: Literal[True] | None = None
    rows_of_other_labels: int | None = None
    columns_from_sample: Literal[True] | None = None

    def warn(self) -> None:
        """Says which rows were left out, since a printed guarantee lists no standing assumption."""
        for count, which in (
            (self.unlabelled_rows, "with no target"),
            (self.rows_of_other_labels, "with a label that the prior's part lacks"),
        ):
            if count:
                _log.warning("the certificates leave out rows %s (%d here)", which, count)


class Fitted(NamedTuple):
    split: Split  # without the rows that are left out
    classes: int | None
    labels: tuple[str, ...] | None
    class_numbers: tuple[int, ...] | None  # each class's value in `y`, unless those are 0..K−1
    columns: tuple[Column, ...] | None
    scope: Scope | None


def fit_data(data: Dataset, split: Split, settings: DataConfig) -> Fitted:
    """The classes and the columns, from the prior's part, and the certificates' scope."""
    if settings.is_regression and data.labels and (data._reading or data._are_found):
        raise InputError(
            "the target was read as classes, but [data] makes this a regression; give load_data "
            "regression=True, or the target_range"
        )
    classes = None if settings.is_regression else find_classes(data, split, settings)
    kept = within(classes, split, data.y) if classes else split
    if (n := count_examples(kept.certification, data.groups)) < FEWEST_EXAMPLES:
        raise InputError(f"only {n} groups have a label of the prior's part; set data.labels")
    size, labels, numbers, found_in = classes or (None, None, None, None)
    scope = {
        "targets": data.y.shape[1] if data.y.ndim == 2 else 0,
        # Said even if no row is left out, or else the sample would choose between two claims.
        "classes_from_prior": found_in == "prior",
        "rows_of_other_labels": len(split.certification) - len(kept.certification),
        # Only the whole of an array shows that its labels are not 0..K−1.
        "columns_from_sample": found_in == "sample"
        or bool(found_in and not (data._reading or data.labels)),
    }
    columns = None
    if reading := data._reading:
        is_counter = data.x.shape[1] == 1 and counts_rows(reading.columns[0], data.x)
        if is_counter and looks_sorted(data.y[data.x[:, 0].argsort()]):
            raise InputError(f"{ONLY_A_COUNTER}, and they are sorted by their targets")
        middle = sum(settings.input_range or ()) / 2
        own = columns_of_the_prior(reading, split.prior, settings)
        columns = fit_columns(own, data.x, split.prior, settings.category_width, middle)
        scope["unlabelled_rows"] = reading.unlabelled
        scope["columns_from_sample"] |= _needs_the_sample(data, reading, split.prior_part, settings)
    stated = {key: value for key, value in scope.items() if value}
    return Fitted(
        kept, size, labels, numbers, columns, Scope.model_validate(stated) if stated else None
    )


def _needs_the_sample(
    data: Dataset, reading: Reading, rows: np.ndarray, settings: DataConfig
) -> bool:
    """Whether the prior's rows fail to show the columns' kinds, the target's among them."""
    if not len(rows) or reading.table is None:
        return True
    if not reading.is_guessed or settings.classes or settings.target_range:
        return False
    if data.regression:
        return not is_quantity(data.y[rows])
    return settings.is_regression or (not data.labels and is_quantity(data.y[rows]))
