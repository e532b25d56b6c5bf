"""A labelled data set, checked once on the way in."""

import hashlib
import logging
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, NamedTuple

import numpy as np

from esbounds.bounds.checked.arguments import real_array
from esbounds.common.ranges import TargetRange
from esbounds.data.columns import Reading, as_floats, cells_by_column
from esbounds.data.frames import converted
from esbounds.data.groups import checked_groups, name_of_groups
from esbounds.data.labels import are_labels, is_fractional, is_quantity
from esbounds.errors import InputError

_ROWS_PER_HASH_BLOCK = 4096
_LARGEST_TARGET = 1e30
_log = logging.getLogger(__name__)


class Computed(NamedTuple):
    """What a `Dataset` of a backbone's features remembers."""

    backbone: Any  # its record
    fingerprint: str  # of the raw examples, since features differ a little between devices


@dataclass(frozen=True, eq=False)
class Dataset:
    """Examples `x` (n × ...) with labels or targets `y`, and optionally a test set.

    Images are n × height × width, or n × height × width × channels.
    Labels are any values; if they are 0..K−1, `classes` declares K and `labels` names them. For
    regression, `target_range` declares the (low, high) that no target can leave; it must not be
    read off the sample. Several targets are n × m, and the one range must hold for them all.
    Without one, `y` is taken for a `regression` if it is plainly a quantity: mostly
    fractional, or of many values that are not 0..K−1.
    `groups` has a label for each row, such as its patient. The rows that share one are then one
    example. A test set needs its own, in `groups_test`.
    `x` may be a data frame, which is read as a table is, and `y` and `groups` then name columns.
    `source` is what `load_data` needs to find the data again.

    >>> len(Dataset(np.zeros((20, 3)), np.arange(20) % 2))
    20
    """

    x: np.ndarray = field(repr=False)
    y: np.ndarray = field(repr=False)
    x_test: np.ndarray | None = field(default=None, repr=False)
    y_test: np.ndarray | None = field(default=None, repr=False)
    _: KW_ONLY
    classes: int | None = None
    target_range: tuple[float, float] | None = None
    regression: bool = False
    source: str | None = None
    labels: tuple[str, ...] | None = field(default=None, repr=False)
    groups: Any = field(default=None, repr=False)
    groups_test: Any = field(default=None, repr=False)
    _group: str | None = field(default=None, repr=False)  # what the groups are called
    _reading: Reading | None = field(default=None, repr=False)
    _backbone: Computed | None = field(default=None, repr=False)
    _are_found: bool = field(default=False, repr=False)  # the labels, in the sample

    def __post_init__(self) -> None:
        if self.y is None:
            raise InputError(
                "a Dataset needs labels or targets. For examples with none, write your own loss, "
                "train with esbounds.pac_bayes, and certify with esbounds.certify_posterior"
            )
        if (self.x_test is None) != (self.y_test is None):
            raise InputError("a test set needs both x_test and y_test")
        for name, value in converted(vars(self)).items():
            object.__setattr__(self, name, value)
        if reading := self._reading:
            # dataclasses.replace may have put other values in place of the table's.
            if not (self._backbone or all(map(_are_equal, reading.as_read, (self.x, self.y)))):
                object.__setattr__(self, "_reading", reading._replace(table=None, as_read=()))
        elif not self.regression and self.classes is self.labels is self.target_range is None:
            object.__setattr__(self, "regression", _is_quantity(real_array("y", self.y)))
        if self.target_range is not None:
            object.__setattr__(self, "regression", True)
        if self.regression and self.classes is not None:
            raise InputError("give classes, or target_range for regression, not both")
        if self.target_range is not None:
            object.__setattr__(self, "target_range", tuple(TargetRange.checked(self.target_range)))
        self._check_pair("x", "y")
        if self.x_test is not None:
            self._check_pair("x_test", "y_test")
            for name in ("x", "y"):
                own, test = (getattr(self, key).shape[1:] for key in (name, f"{name}_test"))
                if test != own:
                    raise InputError(
                        f"{name}_test's examples have shape {test}, but {name}'s have {own}"
                    )
        self._check_groups()
        if self.labels is not None:
            object.__setattr__(self, "labels", tuple(map(str, self.labels)))
            if self.classes not in (None, len(self.labels)):
                raise InputError(f"classes is {self.classes}, but labels has {len(self.labels)}")
            if not (self._reading or self._are_found):  # Those came from the sample.
                object.__setattr__(self, "classes", len(self.labels))
        if self.classes is not None:
            if not isinstance(self.classes, int | np.integer) or self.classes < 2:
                raise InputError(f"classes must be a whole number from 2, not {self.classes!r}")
            check_labels_below(self, self.classes)
        if self.target_range is not None:
            check_targets_within(self, self.target_range)

    def __len__(self) -> int:
        return len(self.y)

    def _check_groups(self) -> None:
        if (self.groups_test is None) != (self.groups is None or self.y_test is None):
            raise InputError("give groups_test if, and only if, there are groups and a test set")
        name = None if self.groups is None else self._group or name_of_groups(self.groups)
        object.__setattr__(self, "_group", name)
        for key, y in (("groups", self.y), ("groups_test", self.y_test)):
            if (labels := getattr(self, key)) is not None and y is not None:
                object.__setattr__(self, key, checked_groups(key, labels, len(y)))

    def _check_pair(self, x_name: str, y_name: str) -> None:
        read_y = _targets if self.regression else _labels
        x = checked_inputs(x_name, getattr(self, x_name), may_be_missing=self._reading is not None)
        y = read_y(y_name, getattr(self, y_name))
        if len(x) != len(y):
            raise InputError(f"{x_name} has {len(x)} examples but {y_name} has {len(y)} labels")
        object.__setattr__(self, x_name, x)
        object.__setattr__(self, y_name, y)


def check_labels_below(data: Dataset, classes: int, cure: str = "") -> None:
    if data.target_range is not None:
        raise InputError("this data has a target_range, so it is for regression and has no classes")
    if data.regression:
        raise InputError(
            "this data's y is a quantity, with no classes; or give Dataset its classes"
        )
    for name, labels in (("y", data.y), ("y_test", data.y_test)):
        if labels is not None and (outside := (labels < 0) | (labels >= classes)).any():
            row = np.argmax(outside)
            raise InputError(
                f"{name}[{row}] is the label {labels[row]}, out of range 0..{classes - 1}{cure}"
            )


def check_targets_within(data: Dataset, target_range: tuple[float, float]) -> None:
    for name, targets in (("y", data.y), ("y_test", data.y_test)):
        if targets is not None:
            TargetRange(*target_range).check_holds(name, targets, "target range")


def check_inputs_within(data: Dataset, input_range: tuple[float, float]) -> None:
    # The inputs may have been rounded to float32, so all is. The model clips what that hides.
    rounded = TargetRange(*np.array(input_range, np.float32).tolist())
    parts = [("x", data.x), ("x_test", data.x_test)]
    if data._reading:
        columns = cells_by_column(data._reading.columns, data.x)
        numbers = ((column, cells) for column, cells in columns if column.kind == "number")
        parts = [(repr(c.name), np.nan_to_num(cells, nan=rounded.low)) for c, cells in numbers]
    for name, inputs in parts:
        if inputs is not None:
            rounded.check_holds(name, inputs.astype(np.float32, copy=False), "data.input_range")


def fingerprint(data: Dataset) -> str:
    """SHA-256 of the training examples in order, with the inputs rounded to float32."""
    if data._backbone:
        return data._backbone.fingerprint
    digest = hashlib.sha256(str(data.x.shape).encode())
    for start in range(0, len(data), _ROWS_PER_HASH_BLOCK):
        digest.update(
            np.ascontiguousarray(data.x[start : start + _ROWS_PER_HASH_BLOCK], "<f4").data
        )
    if are_labels(data.y).all():
        digest.update(np.ascontiguousarray(data.y, "<i8").data)
    else:
        digest.update(b"targets" + np.ascontiguousarray(data.y, "<f8").tobytes())
    if data.groups is not None:
        digest.update(b"groups" + np.ascontiguousarray(data.groups, "<i8").tobytes())
    return digest.hexdigest()


def _are_equal(first: np.ndarray, second: Any) -> bool:
    return first is second or np.array_equal(first, second, equal_nan=True)


def checked_inputs(name: str, values: Any, *, may_be_missing: bool) -> np.ndarray:
    x = real_array(name, values)
    if x.ndim == 1:
        x = x[:, None]
    if x.dtype == np.uint8:
        return x
    x = as_floats(x)
    most = np.finfo(np.float32).max
    fits = ~((x > most) | (x < -most)) if may_be_missing else (x <= most) & (x >= -most)
    finite = fits.all(axis=tuple(range(1, x.ndim)))
    if not finite.all():
        raise InputError(
            f"{name}[{np.argmin(finite)}] holds a NaN, an infinity or a value too large for "
            "float32; inputs must be finite"
        )
    return x


def _squeezed(name: str, values: Any) -> np.ndarray:
    y = real_array(name, values)
    return y[:, 0] if y.shape[1:] == (1,) else y


def _labels(name: str, values: Any) -> np.ndarray:
    if (y := _squeezed(name, values)).ndim != 1:
        raise InputError(
            f"{name} must hold one label per example, not shape {y.shape}; for one-hot labels take "
            "argmax(axis=1). For several labels at once, write your own loss for "
            "esbounds.pac_bayes and esbounds.certify_posterior. If its columns are all "
            "quantities, set data.regression=true, or in Python regression=True"
        )
    if not (valid := are_labels(y)).all():
        row = np.argmin(valid)
        raise InputError(
            f"{name}[{row}] is the label {y[row]}, out of range: labels are whole numbers from 0. "
            "For regression, declare a target_range, as in --set 'data.target_range=[0, 100]', or "
            "set data.regression=true. In Python, they are arguments of Dataset and load_data"
        )
    return y.astype(np.int32)


def _targets(name: str, values: Any) -> np.ndarray:
    y = _squeezed(name, values).astype(np.float64)
    if y.ndim not in (1, 2) or y.shape[1:] == (0,):
        raise InputError(f"{name} must hold a target or a row of them per example, not {y.shape}")
    if not (usable := np.abs(y) <= _LARGEST_TARGET).all():
        row = np.argwhere(~usable)[0, 0]
        raise InputError(f"{name}[{row}] is {y[row]}; targets must be finite, and within ±1e30")
    return y


def _is_quantity(y: np.ndarray) -> bool:
    if (found := is_quantity(y)) and not is_fractional(y):
        _log.warning(
            "the target has %d values from %g to %g, so it is taken as a quantity. Set "
            "data.regression=true to say so, or else give its labels or its classes",
            *(len(np.unique(y)), y.min(), y.max()),
        )
    return found
