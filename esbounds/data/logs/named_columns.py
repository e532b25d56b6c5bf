"""Tables of probabilities whose columns end in the actions' names, as `behaviour_red` does."""

import re

from esbounds.data.logs.actions import Names, some
from esbounds.data.logs.roles import OF_EVERY_ACTION, Role, role_of
from esbounds.data.tables import Table, normalised
from esbounds.errors import InputError

Family = dict[str, str]  # the columns with one stem, by the rest of their names


def columns_by_name(
    table: Table, action: str, declared: Names | None
) -> tuple[dict[Role, list[str]], Names | None]:
    """Each table's columns in the order of the actions, and the actions' names if they are known.

    Unless they are declared, the names are the header's, sorted.
    """
    if not (candidates := _families(table)):
        return {}, declared
    wanted = {normalised(name) for name in declared or table.categories(action)[1]}
    families = {
        role: family
        for role, family in candidates.items()
        # One match can be chance: target_dark_red is not the column "red" of a target "dark".
        if len(wanted & set(map(normalised, family))) >= min(2, len(wanted))
    }
    if not families:
        return {}, declared
    # The target's columns include those of target_new, so the smallest family shows the names.
    shown = families.get(Role("behaviour")) or min(families.values(), key=len)
    names = declared or tuple(sorted(shown, key=normalised))
    return {role: _in_order(table, role, own, names) for role, own in families.items()}, names


def _families(table: Table) -> dict[Role, Family]:
    families: dict[Role, Family] = {}
    for column in table.names:
        if (own := role_of(column)) and own.kind not in OF_EVERY_ACTION:
            continue
        for gap in re.finditer(r"[\s_-]+", column):
            stem = role_of(column[: gap.start()])
            if stem and stem.kind in OF_EVERY_ACTION and table.holds_numbers(column):
                families.setdefault(stem, {})[column[gap.end() :]] = column
    return families


def _in_order(table: Table, role: Role, family: Family, names: Names) -> list[str]:
    loose = {normalised(ending): column for ending, column in family.items()}
    columns = [family.get(name) or loose.get(normalised(name), "") for name in names]
    if lacking := [n for n, c in zip(names, columns, strict=True) if columns.count(c) > 1 or not c]:
        raise InputError(
            f"{table.path} has {some(family.values())}, but no {role.kind} column for "
            f"{some(lacking)}; give each action its own"
        )
    return columns
