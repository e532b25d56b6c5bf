"""Losses with their labels, from arrays or a file, and as one block for each weight draw.

The blocks' means average to Q[L̂] in expectation only if every loss has the same weight in them.
"""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from esbounds.bounds.checked import arguments as check
from esbounds.bounds.classical import FEWEST_EXAMPLES
from esbounds.common.files import user_path
from esbounds.data.ids import ROUNDED, id_array, rounded
from esbounds.data.npz import read_arrays
from esbounds.data.tables import Table, is_table, normalised, read_table
from esbounds.errors import InputError

KEEP_THE_ROW = "Do not drop the row, which would bias the mean"
_NAMES = ("loss", "example", "draw")
_MEANINGS = {
    "loss": "one example's loss",
    "example": "which example each loss is of",
    "draw": "which weight draw produced each loss; losses that share weights share a label. A "
    "deterministic model has no draws, and no kl",
}
_NEEDS_KL = (
    "these losses are labelled by draw, so their model is stochastic; give its kl (--kl). A "
    "deterministic model's have no draw"
)


class Labels(NamedTuple):
    codes: np.ndarray  # each loss's index into `names`
    names: np.ndarray

    def name(self, code: Any) -> str:
        name = self.names[code]
        return repr(str(name)) if isinstance(name, str) else str(int(name))


class Sample(NamedTuple):
    loss: np.ndarray  # flat, in float64
    example: Labels
    draw: Labels | None  # None for a deterministic model
    place: Callable[[int], str]  # of a loss, as the user would look it up
    source: str | None


def sample_from(losses: Any, example: Any, draw: Any, *, has_draws: bool) -> Sample:
    """The sample. A deterministic model's needs no labels, and may not have those of draws."""
    if not isinstance(losses, str | os.PathLike):
        return _of_arrays(losses, example, draw, None, has_draws)
    path = user_path(losses)
    if example is not None or draw is not None:
        raise InputError(f"example and draw are read from {path}; leave them out")
    if path.is_file() and path.name.lower().endswith(".npz"):
        return _of_npz(path, has_draws)
    if path.is_file() and is_table(path):
        return _of_table(read_table(path, header_has=_NAMES, keep_empty_rows=True), has_draws)
    problem = "is not a kind of file that esbounds reads" if path.exists() else "does not exist"
    raise InputError(f"'{path}' {problem}; give an .npz, or a CSV or Parquet table")


def _of_npz(path: Path, has_draws: bool) -> Sample:
    names, found = read_arrays(path, lambda name: normalised(name) in _NAMES)
    arrays = {normalised(name): array for name, array in found.items()}
    if len(arrays) < len(found) or "loss" not in arrays:
        wanted = "each of loss, example and draw" if has_draws else "named loss"
        raise InputError(f"{path} must hold one array {wanted}, not {names}")
    return _of_arrays(arrays["loss"], arrays.get("example"), arrays.get("draw"), path, has_draws)


def _of_table(table: Table, has_draws: bool) -> Sample:
    def place(row: int) -> str:
        return f"{table.path}, {table.place(row)}"

    def labels(name: str) -> Labels:
        if table.find(name) is None:
            return _numbered(len(table))
        if table.holds_numbers(name):  # as text, 1 and 1.0 would pass for two draws
            return _labels(name, table.ids(name), place)
        codes, levels = table.categories(name)
        return Labels(codes, np.array(levels, object))

    if not has_draws and table.find("draw") is not None:
        raise InputError(_NEEDS_KL)
    for name in _NAMES if has_draws else ["loss"]:
        if table.find(name) is None:
            raise InputError(
                f"{table.path} has no column {name!r}, only {', '.join(table.names)}; "
                f"add one that holds {_MEANINGS[name]}"
            )
    if len(table.names) > 1:
        table = table.without_empty_rows()
    elif len(table.without_empty_rows()) < len(table):  # which is how one column holds a NaN
        raise InputError(
            f"{place(table.texts('loss').index(''))} is blank, so a loss may be missing; fill it "
            f"in, or delete the line if it stands for no example. {KEEP_THE_ROW}"
        )
    try:
        columns = table.numbers("loss"), labels("example"), labels("draw") if has_draws else None
    except InputError as error:  # the reader's cure suits a data set, and not a measurement
        message = str(error).replace(" or remove the row", f". {KEEP_THE_ROW}")
        raise InputError(message) from None
    return Sample(*columns, place, str(table.path.resolve()))


def _of_arrays(losses: Any, example: Any, draw: Any, path: Path | None, has_draws: bool) -> Sample:
    loss = check.real_array("loss", losses)
    if not has_draws:
        if draw is not None:
            raise InputError(_NEEDS_KL)
        if loss.shape[1:] not in ((), (1,)):
            raise InputError(
                f"a deterministic model has one loss for each example, and not the shape "
                f"{loss.shape}. For a stochastic one, give kl (--kl) and draw"
            )
        loss = loss.ravel()
        example = np.arange(len(loss)) if example is None else example
    if loss.ndim > 2:
        raise InputError(
            f"loss must be a vector or an examples × draws matrix, not of shape {loss.shape}"
        )

    def place(index: int) -> str:
        row, *column = np.unravel_index(index, loss.shape)
        return f"{path}, " * bool(path) + f"row {row}" + "".join(f", column {c}" for c in column)

    def labels(name: str, given: Any) -> Labels:
        if given is None:
            raise InputError(f"{name} is missing; give {_MEANINGS[name]}")
        array = _label_array(name, given)
        if array.shape not in (loss.shape, loss.shape[-1:]):
            columns = ", or one for each column if the rows are the examples" * (loss.ndim == 2)
            raise InputError(
                f"{name} has shape {array.shape} and loss has {loss.shape}; "
                f"give one label for each loss{columns}"
            )
        return _labels(name, np.broadcast_to(array, loss.shape).ravel(), place)

    if loss.ndim == 2:
        if example is not None:
            raise InputError(
                "the rows of a matrix of losses are its examples; leave example out, "
                "or flatten loss, example and draw"
            )
        example = np.indices(loss.shape)[0]
    columns = labels("example", example), labels("draw", draw) if has_draws else None
    source = str(path.resolve()) if path else None
    return Sample(loss.astype(np.float64).ravel(), *columns, place, source)


def _numbered(count: int) -> Labels:
    return Labels(np.arange(count), np.arange(count))


def _label_array(name: str, given: Any) -> np.ndarray:
    try:
        # NumPy would turn a list's missing label into the text "nan".
        array = np.asarray(given, object if isinstance(given, list | tuple) else None)
    except (TypeError, ValueError):
        return check.real_array(name, given)
    if array.dtype.kind in "OSUT" and not np.ma.is_masked(given):
        if array.dtype.kind == "S":
            return np.char.decode(array, errors="backslashreplace")
        if all(isinstance(label, str) for label in array.flat):
            return array
        if any(label is None or isinstance(label, str) for label in array.flat):
            raise InputError(f"{name} must be all whole numbers or all text, with none missing")
        given = array.tolist()
    return id_array(name, given)


def _labels(name: str, values: np.ndarray, place: Callable[[int], str]) -> Labels:
    if values.dtype.kind == "f":
        whole = np.isfinite(values) & (values == np.floor(values))
        if not whole.all():
            at = int(whole.argmin())
            raise InputError(
                f"{place(at)}: the {name} is {values[at]}; label each with a whole number or text"
            )
    if (lost := rounded(values)).any():
        raise InputError(f"{place(int(lost.argmax()))}: the {name} {values[lost][0]} {ROUNDED}")
    names, codes = np.unique(values, return_inverse=True)
    return Labels(codes, names)


def blocks_of(sample: Sample) -> np.ndarray:
    """The losses as a draws × block size matrix, whatever order they came in."""
    example, draw = sample.example, sample.draw
    assert draw is not None
    order = np.lexsort((example.codes, draw.codes))
    repeats = (np.diff(example.codes[order]) == 0) & (np.diff(draw.codes[order]) == 0)
    if repeats.any():
        at = order[repeats.argmax() + 1]
        raise InputError(
            f"{sample.place(at)}: example {example.name(example.codes[at])} appears a second time "
            f"under draw {draw.name(draw.codes[at])}; remove padding and copied rows, and number "
            "the examples and the draws through the whole evaluation, not within a batch or a pass"
        )
    if uneven := _uneven("draw", draw):
        raise InputError(
            f"every draw must serve equally many examples, but {uneven}. If that is a short last "
            "batch, evaluate again with a batch size that divides the number of examples, "
            f"{len(example.names):,}; do not drop or pad it"
        )
    if uneven := _uneven("example", example):
        raise InputError(
            f"every example must be evaluated equally often, but {uneven}. Evaluate again in "
            "whole passes over all the examples, with none dropped or padded in"
        )
    if len(example.names) < FEWEST_EXAMPLES:
        raise InputError(
            f"the bounds need at least {FEWEST_EXAMPLES} examples, and there are "
            f"{len(example.names)}; in a matrix of losses, they are the rows"
        )
    return sample.loss[order].reshape(len(draw.names), -1)


def one_for_each(sample: Sample) -> np.ndarray:
    """A deterministic model's losses, as a column. An example that is counted twice is refused."""
    codes = sample.example.codes
    if (counts := np.bincount(codes)).max() > 1:
        at = int(np.flatnonzero(codes == counts.argmax())[1])
        raise InputError(
            f"{sample.place(at)}: example {sample.example.name(codes[at])} appears a second time; "
            "a deterministic model has one loss for each. Remove padding and copied rows, or for "
            "a stochastic model give kl (--kl) and draw"
        )
    return sample.loss[:, None]


def _uneven(kind: str, labels: Labels) -> str | None:
    counts = np.bincount(labels.codes)
    most, fewest = counts.argmax(), counts.argmin()
    if counts[most] == counts[fewest]:
        return None
    return (
        f"{kind} {labels.name(most)} has {counts[most]:,} losses and "
        f"{kind} {labels.name(fewest)} has {counts[fewest]:,}"
    )
