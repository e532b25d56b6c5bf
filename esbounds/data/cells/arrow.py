"""Arrow columns of any type, as numbers or as text."""

from typing import Any

import numpy as np

_STRINGS = ("string", "large_string", "string_view")
_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


def plain_type(kind: Any) -> Any:
    """The type in which every Arrow function takes these values."""
    import pyarrow as pa

    if isinstance(kind, pa.BaseExtensionType):
        kind = kind.storage_type
    if pa.types.is_dictionary(kind):
        return pa.large_string() if str(kind.value_type) in _STRINGS else kind.value_type
    return pa.large_string() if pa.types.is_string_view(kind) else kind


def plain(column: Any) -> Any:
    """The column in its `plain_type`."""
    import pyarrow as pa

    if column.type == (kind := plain_type(column.type)):
        return column
    if pa.types.is_dictionary(column.type):
        column = column.cast(pa.dictionary(column.type.index_type, kind))
    return column.cast(kind)


def is_list(kind: Any) -> bool:
    return str(kind).startswith(("list<", "large_list<", "fixed_size_list<"))


def is_number(kind: Any) -> bool:
    from pyarrow import types

    tests = types.is_floating, types.is_integer, types.is_boolean, types.is_decimal
    return any(test(kind) for test in (*tests, types.is_duration))


def is_float(kind: Any) -> bool:
    return str(kind) in ("halffloat", "float", "double")


def is_text(kind: Any) -> bool:
    return str(kind) in (*_STRINGS, "binary", "large_binary", "null")


def stripped(column: Any) -> Any:
    """The cells as text without padding. A missing one is empty."""
    import pyarrow as pa
    import pyarrow.compute as pc

    padding = " \t\r\n\0\u00a0\u2009\u200b\u202f\u3000\ufeff"
    return pc.utf8_trim(column.cast(pa.string()).fill_null(""), padding)


def are_blank(column: Any) -> np.ndarray:
    import pyarrow.compute as pc

    return np.asarray(pc.binary_length(stripped(column))) == 0


def floats(column: Any) -> np.ndarray:
    """The values in float64, with NaN for a missing one. A duration is in seconds."""
    import pyarrow as pa

    if pa.types.is_duration(column.type):
        return floats(column.cast(pa.int64())) / _PER_SECOND[column.type.unit]
    if pa.types.is_decimal(column.type):  # Arrow's direct cast is not correctly rounded.
        column = column.cast(pa.string())
    return np.array(column.cast(pa.float64(), safe=False).fill_null(np.nan))
