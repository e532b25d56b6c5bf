"""`Dataset`'s arguments when they are data frames, or when its labels are words or below 0."""

from typing import Any

import numpy as np

from esbounds.common.config import Config
from esbounds.data.groups import group_cells, name_of_groups
from esbounds.data.labels import are_other_labels
from esbounds.data.tables import read_table
from esbounds.data.tables.typed import column_of, frame_cells, is_frame
from esbounds.data.tabular import read_tabular
from esbounds.data.target_column import labelled_rows, read_target, test_targets
from esbounds.errors import InputError

_DECLARATIONS = ("classes", "labels", "target_range")


def converted(given: dict[str, Any]) -> dict[str, Any]:
    """The fields to put in place of those `given`, which is none if they are arrays of numbers."""
    if is_frame(given["x"]) and not _is_array(given["x"]):
        return _of_frames(given)
    try:
        return _of_words(given) if _need_numbering(given) else {}
    except (TypeError, ValueError) as error:
        if isinstance(error, InputError):
            raise
        return {}  # Dataset says what is wrong with such a y.


def _need_numbering(given: dict[str, Any]) -> bool:
    y = np.asarray(given["y"])
    if y.dtype.kind not in "if":
        return y.dtype.kind in "OSU"
    is_declared = given["regression"] or any(given[key] is not None for key in _DECLARATIONS)
    return not is_declared and bool((y < 0).any()) and are_other_labels(y)


def _is_array(frame: Any) -> bool:
    """Whether a frame is an array in all but type: of bytes, or with names that tell nothing."""
    if not hasattr(frame, "shape"):  # a stream, which can be read only once
        return False
    cells = frame_cells(frame)
    kinds = set(map(str, cells.schema.types))
    has_names = len(set(read_table(cells).names)) == cells.num_columns
    return kinds == {"uint8"} or not (has_names or np.asarray(frame).dtype == object)


def _of_frames(given: dict[str, Any]) -> dict[str, Any]:
    y, labels = given["y"], given["labels"]
    if (given["x_test"] is None) != (given["y_test"] is None):
        return {}
    cells = frame_cells(given["x"])
    name = y if isinstance(y, str) else str(getattr(y, "name", None) or "target")
    if not isinstance(y, str) and name in cells.column_names and _is_column(cells, name, y):
        cells = cells.drop_columns(name)  # It is the target, and so no input.
    while not isinstance(y, str) and name in cells.column_names:
        name += "_"
    cells = _joined(cells, name, y, "y")
    # Beside numbers, labels are the classes' names; beside words, they are the words.
    has_numbers = read_table(cells).holds_numbers(name)
    classes = given["classes"] or (len(labels) if labels is not None else None)
    settings = {"target": name, "classes": classes, "labels": None if has_numbers else labels}
    settings |= {key: given[key] for key in ("target_range", "regression")}
    test = given["x_test"]
    if test is not None:
        test = frame_cells(test if is_frame(test) else _named(test, cells.column_names[:-1]))
        if name in test.column_names and not isinstance(given["y_test"], str):
            test = test.drop_columns(name)
        test = _joined(test, name, given["y_test"], "y_test")
    groups = given["groups"]
    column = groups if isinstance(groups, str) else name_of_groups(groups)
    if (
        groups is not None
        and column in cells.column_names
        and (column is groups or _is_column(cells, column, groups))
    ):
        settings["group"] = column  # and so it is no input
    elif isinstance(groups, str):
        raise InputError(f"x has no column {groups!r} for groups; it has {cells.column_names}")
    elif groups is not None:  # As a column, it loses the rows that have no target too.
        settings["group"] = column = column + "_" * (column in cells.column_names)
        cells = cells.append_column(column, group_cells("groups", groups, len(cells)))
    if test is not None and groups is not None and column not in test.column_names:
        test = test.append_column(
            column, group_cells("groups_test", given["groups_test"], len(test))
        )
    fields = read_tabular(cells, Config(data=settings).data, test=test)
    if labels is not None:
        fields["labels"] = labels
    return fields | {"classes": classes, "source": given["source"]}


def _is_column(cells: Any, name: str, y: Any) -> bool:
    return bool(cells[name].to_pylist() == _vector(y, "y").to_pylist())


def _named(rows: Any, names: list[str]) -> dict[str, Any]:
    if (array := np.asarray(rows)).shape[1:] != (len(names),):
        raise InputError(f"x_test has shape {array.shape}, but x has {len(names)} columns")
    return dict(zip(names, array.T, strict=True))


def _joined(cells: Any, name: str, y: Any, role: str) -> Any:
    if isinstance(y, str):
        return cells
    if len(column := _vector(y, role)) != len(cells):
        raise InputError(f"there are {len(cells)} examples but {role} has {len(column)} labels")
    return cells.append_column(name, column)


def _vector(y: Any, role: str) -> Any:
    if len(shape := np.shape(y)) != 1 and shape[1:] != (1,):
        raise InputError(
            f"{role} must hold one label per example, not shape {shape}; for a frame with several "
            "quantities to predict, use load_data(frame, target=[...])"
        )
    return column_of(y if hasattr(y, "to_numpy") and len(shape) == 1 else np.ravel(y))


def _of_words(given: dict[str, Any]) -> dict[str, Any]:
    """Words as class numbers. `_are_found` marks labels that the sample gave."""
    settings = Config(data={"labels": given["labels"]}).data
    tables = {}
    for role in ("y", "y_test"):
        if given[role] is not None:
            tables[role] = table = read_table({role: _vector(given[role], role)})
            if len(labelled_rows(table, [role], settings)) < len(table):
                raise InputError(f"{role} has missing labels; leave out those examples")
    target = read_target(tables["y"], "y", settings, is_settled=True)
    if target.labels is None or given["regression"] or given["target_range"]:
        return {}
    fields = {"y": target.y, "labels": target.labels, "_are_found": given["labels"] is None}
    if test := tables.get("y_test"):
        fields["y_test"], known = test_targets(test, "y_test", settings, target)
        if not known.all():
            raise test.error("y_test", ~known, "y has no such label; list them all in labels")
    return fields
