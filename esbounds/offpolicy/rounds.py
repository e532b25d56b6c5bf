"""Which of a log's rows are independent rounds: not copies, and not the slots of one list."""

import contextlib

import numpy as np

from esbounds.bounds.checked import arguments as check
from esbounds.certificates.assumptions import DeclaredRepeats
from esbounds.data.logs.log import Log
from esbounds.data.repeats import Repeats, Rows, are_many, find_copies, groups_of, independent_rows
from esbounds.errors import InputError
from esbounds.offpolicy.diagnostics import check_propensities

OPTION = "--repeats {0} (in Python, repeats='{0}')"


def sound_rounds(log: Log, repeats: Repeats | None, setting: str = OPTION) -> np.ndarray:
    """The numbers of the rows to use. Refuses a log whose actions refute its propensities."""
    rows = _independent_rounds(log, repeats, setting)
    if (action := _actions(log)) is not None:
        check_propensities(action[rows], log._propensity[rows])
    return rows


def _independent_rounds(log: Log, repeats: Repeats | None, setting: str) -> np.ndarray:
    """Refuses dependent rows, unless `repeats` settles them."""
    rows = np.arange(len(log))
    if repeats is not None:
        check.one_of("repeats", repeats, ("independent", "drop"))
    if repeats == "independent":
        return rows
    if (positions := _several_positions(log)) is None:
        return independent_rows(_as_rows(log, rows, repeats), repeats, setting)
    if repeats is None:
        raise InputError(
            f"{log._origin.name} has several positions. The slots of one list are not independent "
            "rounds, so no bound would hold. Keep only the rows at the first position with "
            f"{setting.format('drop')}. If no two rows come from one list, declare that with "
            f"{setting.format('independent')}"
        )
    rows = rows[positions == positions.min()]
    copies = find_copies(_as_rows(log, rows, repeats))
    return rows if copies.by_chance else rows[~copies.repeated]


def declared_repeats(log: Log, repeats: Repeats | None) -> DeclaredRepeats | None:
    """What the certificates say of the rows that `sound_rounds` gives."""
    is_cut = repeats == "drop" and _several_positions(log) is not None
    return "first-position" if is_cut else repeats


def _several_positions(log: Log) -> np.ndarray | None:
    positions = log._origin.positions
    return positions if positions is not None and np.ptp(positions) else None


def _actions(log: Log) -> np.ndarray | None:
    with contextlib.suppress(InputError):  # evaluating can do without them
        return log._needed_action("learning")
    return None


def _as_rows(log: Log, rows: np.ndarray, repeats: Repeats | None) -> Rows:
    """The rounds as examples, whose outcomes are the action and the reward."""
    # One number stands for all of a round's probabilities, since they tell of the same context.
    chosen = (np.sqrt(i) * target.chosen for i, target in enumerate(log._targets.values(), 2))
    probabilities = sum(chosen, log._propensity)
    inputs, outcomes = np.zeros((len(log), 0), np.float32), [log._reward]
    codes: list[int] = []
    # The rest can be slow to read, and rounds that differ without it are no copies.
    alike = len(log) - len(np.unique(probabilities + np.pi * log._reward))
    if repeats == "drop" or are_many(alike, len(log)):
        if log._origin.other_columns:
            inputs, codes = log._origin.other_columns()
        else:
            with contextlib.suppress(InputError):
                inputs = log._context.reshape(len(log), -1)
        outcomes += [action] if (action := _actions(log)) is not None else []
    known = [inputs[rows], *(part[rows] for part in outcomes[1:])]
    if not inputs.size or groups_of(*known, probabilities[rows]).max() > groups_of(*known).max():
        known[0] = np.column_stack([known[0], probabilities[rows].astype(np.float32)])
    return Rows(known[0], np.column_stack(outcomes)[rows], codes)
