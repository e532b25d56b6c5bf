"""The contexts of new rows, read as a policy's log was."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from esbounds.bounds.checked import arguments as check
from esbounds.data.columns import Column
from esbounds.data.logs import vw_rounds
from esbounds.data.logs.arrays import fields_of_arrays
from esbounds.data.logs.columns import Columns, Origin
from esbounds.data.logs.contexts import Contexts
from esbounds.data.logs.formats import Format, format_of, located
from esbounds.data.logs.record import LogRecord
from esbounds.data.logs.roles import Fields, Role, chosen_roles
from esbounds.data.logs.table import columns_by_role, open_table
from esbounds.data.tabular import read_rows
from esbounds.errors import InputError

_CONTEXT, _POSITION = Role("context"), Role("position")
_WORDS = {"arrays": "arrays", "table": "a table", "vw": "Vowpal Wabbit lines"}


def read_contexts(
    source: Any, record: LogRecord, columns: Sequence[Column] | None
) -> tuple[np.ndarray, np.ndarray | None]:
    """The contexts, by a run's record of its log; and how many actions each round lists, if any."""
    source, origin = located(source)
    learnt = _learnt_format(record)
    given = format_of(source, expect_vw=learnt == "vw")
    # Arrays are contexts as they stand, but the formats count positions from different starts.
    interchangeable = given == "arrays" or (learnt, given) == ("arrays", "table")
    if learnt != given and (record.positions or not interchangeable):
        raise InputError(
            f"the policy was learnt from {_WORDS[learnt]}, and {origin.name} holds "
            f"{_WORDS[given]}; give the new rows as the log was given"
        )
    own = chosen_roles(record.columns if learnt == given else {})
    chosen = {role: names for role, names in own.items() if role in (_CONTEXT, _POSITION)}
    if given == "table":
        x = read_rows(columns, source)[0] if columns else _of_table(source, origin, record, chosen)
        return x, None
    if given == "vw":
        fields, origin = _of_vw(source, origin, record)
    else:
        fields = fields_of_arrays(source, chosen, only=(_CONTEXT, _POSITION))
    return _assembled(fields, origin, record), origin.offered


def _learnt_format(record: LogRecord) -> Format:
    return "table" if record.form == "table" else "arrays" if record.form == "arrays" else "vw"


def _of_vw(path: Path, origin: Origin, record: LogRecord) -> tuple[Fields, Origin]:
    lines, multiline = vw_rounds.read_lines(path), record.form == "cb_adf"
    if not multiline and (shared := next((line for line in lines if line.is_shared), None)):
        raise InputError(
            f"{path}, line {shared.number}: this is the --cb_adf form, and the policy was learnt "
            "from one line for each round; give the new rows as the log was given"
        )
    rounds = vw_rounds.rounds_of(path, lines, multiline=multiline)
    for each in rounds:
        if len(labelled := [line for line in each.actions if line.logged]) > 1:
            raise InputError(
                f"{path}, line {labelled[1].number}: this is its round's second label; the policy "
                "was learnt from the --cb_adf form, in which a blank line ends each round"
            )
    fields = {_CONTEXT: vw_rounds.contexts_of(rounds, record.hashed_features)}
    offered = np.array([len(each.actions) for each in rounds]) if multiline else None
    return fields, origin._replace(
        offered=offered, place=lambda k: f"line {rounds[k].lines[0].number}"
    )


def _of_table(
    source: Any, origin: Origin, record: LogRecord, chosen: dict[Role, list[str]]
) -> np.ndarray:
    """The contexts in a table, by their names alone, for a policy that recorded no columns."""
    table = open_table(source, chosen, keep_empty_rows=True)
    found = columns_by_role(table, chosen, _outcomes(record), only=(_CONTEXT, _POSITION))
    if _CONTEXT not in found:
        raise InputError(f"{origin.name} has no contexts; name them as in the policy's log")
    position = [name for name in found.get(_POSITION, ()) if table.holds_numbers(name)]
    position *= record.positions is not False
    return Contexts(table, found[_CONTEXT], position, record.hashed_features).as_array()


def _outcomes(record: LogRecord) -> dict[Role, list[str]]:
    """The user's names for the log's other columns, which a pattern must pass over again."""
    return {role: own for role, own in chosen_roles(record.columns).items() if role != _CONTEXT}


def _assembled(fields: Fields, origin: Origin, record: LogRecord) -> np.ndarray:
    if _CONTEXT not in fields:
        raise InputError(f"{origin.name} has no contexts; name them as in the policy's log")
    given = fields[_CONTEXT]
    x = check.real_array("context", given() if callable(given) else given)
    columns = Columns(len(x), origin)
    if record.positions and x.ndim <= 2 and _POSITION not in fields:
        raise InputError(f"{origin.name} has no position, which the policy reads; add it")
    if record.positions is False or _POSITION not in fields:
        return columns.contexts(x)
    return columns.contexts(columns.with_positions(x, columns.positions(fields[_POSITION])))
