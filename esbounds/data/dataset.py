"""A labelled data set, checked once on the way in."""

import hashlib
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np

from esbounds.errors import InputError

_ROWS_PER_HASH_BLOCK = 4096


@dataclass(frozen=True, eq=False)
class Dataset:
    """Examples `x` (n × ...) with class labels `y` in 0..K−1, and optionally a test set.

    Images are n × height × width, or n × height × width × channels. `classes` declares K.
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
    source: str | None = None

    def __post_init__(self) -> None:
        if (self.x_test is None) != (self.y_test is None):
            raise InputError("a test set needs both x_test and y_test")
        self._check_pair("x", "y")
        if self.x_test is not None:
            self._check_pair("x_test", "y_test")
            if self.x_test.shape[1:] != self.x.shape[1:]:
                raise InputError(
                    f"x_test's examples have shape {self.x_test.shape[1:]}, "
                    f"but x's have {self.x.shape[1:]}"
                )
        if self.classes is not None:
            if not isinstance(self.classes, int | np.integer) or self.classes < 2:
                raise InputError(f"classes must be a whole number from 2, not {self.classes!r}")
            check_labels_below(self, self.classes)

    def __len__(self) -> int:
        return len(self.y)

    def _check_pair(self, x_name: str, y_name: str) -> None:
        x, y = _inputs(x_name, getattr(self, x_name)), _labels(y_name, getattr(self, y_name))
        if len(x) != len(y):
            raise InputError(f"{x_name} has {len(x)} examples but {y_name} has {len(y)} labels")
        object.__setattr__(self, x_name, x)
        object.__setattr__(self, y_name, y)


def check_labels_below(data: Dataset, classes: int, cure: str = "") -> None:
    for name, labels in (("y", data.y), ("y_test", data.y_test)):
        if labels is not None and (outside := (labels < 0) | (labels >= classes)).any():
            row = np.argmax(outside)
            raise InputError(
                f"{name}[{row}] is the label {labels[row]}, out of range 0..{classes - 1}{cure}"
            )


def fingerprint(data: Dataset) -> str:
    """SHA-256 of the training examples in order, as the network sees them, whatever their dtype."""
    digest = hashlib.sha256(str(data.x.shape).encode())
    for start in range(0, len(data), _ROWS_PER_HASH_BLOCK):
        digest.update(
            np.ascontiguousarray(data.x[start : start + _ROWS_PER_HASH_BLOCK], "<f4").data
        )
    digest.update(np.ascontiguousarray(data.y, "<i8").data)
    return digest.hexdigest()


def _numbers(name: str, values: Any) -> np.ndarray:
    if np.ma.is_masked(values):
        raise InputError(f"{name} has masked (missing) values; fill them in")
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise InputError(f"{name} is not a rectangular array: {error}") from error
    if array.dtype.kind not in "buif":
        raise InputError(f"{name} must hold real numbers, not {array.dtype}")
    if array.ndim == 0 or array.size == 0:
        raise InputError(f"{name} holds no examples (its shape is {array.shape})")
    return array


def _inputs(name: str, values: Any) -> np.ndarray:
    x = _numbers(name, values)
    if x.ndim == 1:
        x = x[:, None]
    if x.dtype == np.uint8:
        return x
    with np.errstate(over="ignore"):
        x = x.astype(np.float32, copy=False)
    finite = np.isfinite(x).all(axis=tuple(range(1, x.ndim)))
    if not finite.all():
        raise InputError(
            f"{name}[{np.argmin(finite)}] holds a NaN, an infinity or a value too large for "
            "float32; inputs must be finite"
        )
    return x


def _labels(name: str, values: Any) -> np.ndarray:
    y = _numbers(name, values)
    if y.ndim == 2 and y.shape[1] == 1:
        y = y[:, 0]
    if y.ndim != 1:
        raise InputError(
            f"{name} must hold one label per example, not shape {y.shape}; "
            "for one-hot labels take argmax(axis=1)"
        )
    exact = y.astype(np.float64)
    valid = (exact >= 0) & (exact < 2**31) & (exact == np.floor(exact))
    if not valid.all():
        row = np.argmin(valid)
        raise InputError(
            f"{name}[{row}] is the label {y[row]}, out of range: labels are whole numbers from 0"
        )
    return y.astype(np.int32)
