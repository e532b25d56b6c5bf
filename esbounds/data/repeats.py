"""Telling copied rows, which are not independent examples, from rows that are equal by chance."""

import itertools
import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from esbounds.data.columns import cells_by_column
from esbounds.data.dataset import Dataset
from esbounds.data.groups import first_rows
from esbounds.errors import InputError

Repeats = Literal["independent", "drop"]
SETTING = 'data.repeats = "{}"'

_NEGLIGIBLE = 0.01  # of the rows. Public data sets hold a few copies, which hardly move a bound.
_FEWEST_COPIES = 5
_ALLOWANCE = 3  # how many times its estimate chance is allowed
_FEW_VALUES = 20  # a column with no more is read as categories
_NEW_INFORMATION = 0.6  # in a column of a few whole numbers: such columns often go together
_MOST_IDS = 3
_LONGEST_KEY = 32  # bytes. A longer row is compared by its hash.
_ROUNDED = 2**24  # from here on, float32 merges neighbouring ids and times


class Rows(NamedTuple):
    """Examples as a flat table of inputs, and what was observed of each."""

    inputs: np.ndarray
    outcomes: np.ndarray
    codes: Sequence[int] = ()  # the inputs whose numbers only name categories
    dates: Sequence[int] = ()


class Copies(NamedTuple):
    """The rows that equal an earlier one."""

    repeated: np.ndarray  # a mask
    by_chance: bool
    ids: Sequence[int] = ()  # the columns in which they differ all the same


def independent_examples(data: Dataset, repeats: Repeats | None) -> np.ndarray:
    """`independent_rows` of a data set. A group stays or goes whole, as its first row does."""
    x, codes, dates = data.x.reshape(len(data), -1), [], []
    x = x.astype(np.float32, "C") if x.dtype == np.float64 else x  # A copy may have been rounded.
    columns = data._reading.columns if data._reading else ()
    for column, places in cells_by_column(columns, np.arange(x.shape[1])[None]):
        codes += places[0].tolist() * (column.kind == "category")
        dates += places[0].tolist() * bool(column.form)
    grouping = "name its column with --group (in Python, give groups)"
    if data.groups is None:
        return independent_rows(Rows(x, data.y, codes, dates), repeats, SETTING, grouping)
    first, members = first_rows(data.groups, len(data))
    kept = independent_rows(Rows(x[first], data.y[first], codes, dates), repeats, SETTING)
    return np.flatnonzero(np.isin(members, kept))


def independent_rows(
    rows: Rows, repeats: Repeats | None, setting: str, grouping: str = ""
) -> np.ndarray:
    """The numbers of the rows to use. Refuses copies, unless `repeats` says what they are.

    `setting` is how the user gives `repeats`, with `{}` for its value. `grouping` is how they
    give groups, if they can.
    """
    if repeats == "independent":
        return np.arange(len(rows.inputs))
    copies = find_copies(rows)
    count = int(copies.repeated.sum())
    found = f"{count:,} of the {len(rows.inputs):,} rows repeat an earlier one"
    found += " in all but a column of ids or times" * bool(copies.ids)
    if repeats is None and not copies.by_chance:
        raise InputError(
            f"{found}, which is more than chance explains. Copies (from oversampling or a join, "
            "say) are not independent examples, so no certificate would hold. If they are copies, "
            f"leave them out with {setting.format('drop')}. If they are separate draws, dropping "
            f"them would be wrong; declare that with {setting.format('independent')}"
            + f". If several rows come from one subject, {grouping}"
            * bool(grouping)
        )
    if repeats is None:
        return np.arange(len(rows.inputs))
    if copies.by_chance and are_many(count, len(rows.inputs)):
        raise InputError(
            f"{found}, as independent rows of so few values do. Dropping them would change the "
            f"distribution, and could give a false bound; leave out {setting.format('drop')}"
        )
    return np.flatnonzero(~copies.repeated)


def are_many(repeated: float, rows: int) -> bool:
    return repeated > max(_NEGLIGIBLE * rows, _FEWEST_COPIES)


def find_copies(rows: Rows) -> Copies:
    """The repeats without some ids, if those are copies; or else the repeats of whole rows."""
    everything = np.arange(rows.inputs.shape[1])
    for ids in filter(None, dict.fromkeys([_unique_columns(rows.inputs), _ids(rows)])):
        copies = _copies_in(rows, np.setdiff1d(everything, ids))
        if not copies.by_chance:
            return copies._replace(ids=ids)
    return _copies_in(rows, everything)


def groups_of(*parts: np.ndarray) -> np.ndarray:
    """A number from 0 for each row, which the rows that are equal in all these arrays share."""
    import pyarrow as pa

    def key(part: np.ndarray) -> np.ndarray:
        if part[:1].nbytes > _LONGEST_KEY:
            part = np.fromiter((hash(row.tobytes()) for row in part), np.int64)
        return np.ascontiguousarray(part + 0).reshape(len(part), -1).view(np.uint8)  # -0 is 0

    keys = np.hstack([key(part) for part in parts if part.size] or [key(np.zeros(len(parts[0])))])
    rows = pa.Array.from_buffers(pa.binary(keys.shape[1]), len(keys), [None, pa.py_buffer(keys)])
    return np.asarray(rows.dictionary_encode().indices, np.int64)


def _unique_columns(x: np.ndarray) -> tuple[int, ...]:
    """The columns in which nearly every row differs, if they are few enough to be ids."""

    def is_unique(column: np.ndarray) -> bool:
        return len(np.unique(column)) > 0.95 * len(column)

    if x.dtype == np.uint8:
        return ()
    unique = (j for j, column in enumerate(x.T) if is_unique(column[:300]) and is_unique(column))
    found = tuple(itertools.islice(unique, _MOST_IDS + 1))
    return found if len(found) <= _MOST_IDS else ()


def _ids(rows: Rows) -> tuple[int, ...]:
    """The columns of whole numbers or codes in which most rows differ, and those of times."""
    x, found = rows.inputs, []
    if x.dtype == np.uint8:
        return ()
    is_wide = np.fmax.reduce(x).astype(float) - np.fmin.reduce(x) >= len(x) / 2
    for j in sorted({*np.flatnonzero(is_wide).tolist(), *rows.dates}):
        column = x[~np.isnan(x[:, j]), j]
        is_id_like = j in rows.dates or (column == np.floor(column)).all()
        is_rounded = j in rows.dates or (np.abs(column) >= _ROUNDED).all()
        if is_id_like and (is_rounded or len(np.unique(column)) > len(x) / 2):
            found.append(j)
    return tuple(found)


def _copies_in(rows: Rows, columns: np.ndarray) -> Copies:
    x = rows.inputs if len(columns) == rows.inputs.shape[1] else rows.inputs[:, columns]
    groups = groups_of(x, rows.outcomes)
    _, first, counts = np.unique(groups, return_index=True, return_counts=True)
    places = np.argsort(np.argsort(groups, kind="stable"))
    earlier = places - (counts.cumsum() - counts)[groups]  # how many equal rows come before each
    if not are_many(len(x) - len(first), len(x)):
        return Copies(earlier > 0, by_chance=True)
    # Independent counts share the factor k with a probability of about k to the minus their number.
    factor = np.gcd.reduce(counts)
    is_multiplied = (len(counts) - 1) * math.log10(factor) > 9
    if x is not rows.inputs:  # Without its measurements, a balanced design has such counts too.
        is_multiplied &= len(counts) > _FEW_VALUES and counts.max() > factor
    counts = counts // factor if is_multiplied else counts
    unexplained = _unexplained(x[first], rows.outcomes[first], counts, np.isin(columns, rows.codes))
    if are_many(unexplained, counts.sum()):
        return Copies(earlier > 0, by_chance=False)
    if is_multiplied:  # The rows that were equal before they were copied must stay.
        return Copies(earlier >= counts[groups], by_chance=False)
    return Copies(earlier > 0, by_chance=True)


def _unexplained(x: np.ndarray, y: np.ndarray, counts: np.ndarray, is_code: np.ndarray) -> float:
    """How many repeats of these distinct rows, which occur `counts` times, are beyond chance.

    Chance repeats a row where the data is crowded: where the row's values are common enough to
    meet, or where other rows share each half of it. A copy is alone with its twins.
    """
    inputs, outcomes = groups_of(x), groups_of(y)
    has_other_outcome = _is_shared(inputs)
    varying = np.flatnonzero((x != x[0]).any(axis=0))
    expected = np.full(len(x), float(counts.sum()))
    for j in varying:
        expected *= _chances(x[:, j], counts, is_code[j])
    # An outcome that follows from the inputs makes a repeat no less likely.
    for column in y.reshape(len(y), -1).T:
        expected *= np.where(has_other_outcome, _chances(column, counts, False), 1)
    halves = (_is_shared(groups_of(x[:, half])) for half in np.array_split(varying, 2))
    common = (_is_shared(groups_of(c)) | ~has_other_outcome for c in y.reshape(len(y), -1).T)
    is_crowded = np.all([*halves, *common], axis=0)
    is_alone = ~is_crowded & (expected < 1)
    is_alone[counts.argmax()] = False  # One row may be common in its own right, as all zeros is.
    # Inputs that come again with another outcome do so with the same one too.
    same = np.sum((np.bincount(outcomes, counts) / counts.sum()) ** 2)
    again = (len(x) - 1 - inputs.max()) * same / (1 - same) if same < 1 else 0.0
    return float(np.sum(counts[is_alone] - 1) - _ALLOWANCE * (expected[is_alone].sum() + again))


def _chances(column: np.ndarray, counts: np.ndarray, is_code: bool) -> np.ndarray:
    """For each distinct row, about how often an independent one has its value in this column."""
    values, which = np.unique(np.nan_to_num(column).astype(float), return_inverse=True)
    chances = np.bincount(which, counts) / counts.sum()
    if len(values) <= _FEW_VALUES:
        chances **= _NEW_INFORMATION if (values == np.floor(values)).all() else 1
    elif not is_code:
        # A measurement that no other row has could as well have been any in the gap around it.
        gaps = np.diff(values)
        nearest = np.minimum(np.append(gaps, np.inf), np.append(np.inf, gaps))
        chances *= np.where(np.bincount(which) == 1, gaps.min() / nearest, 1)
    return chances[which]


def _is_shared(groups: np.ndarray) -> np.ndarray:
    return np.bincount(groups)[groups] > 1
