"""A table's columns as numbers, vectors or categories. Only a column that is asked for raises."""

import logging
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from esbounds.data.ids import ROUNDED, integers, rounded
from esbounds.data.tables import numbers, spellings
from esbounds.errors import InputError

_UNNAMED = re.compile(r"|Unnamed: \d+|__index_level_\d+__")  # The last two are pandas's.
_STRINGS = ("string", "large_string", "string_view")
_NO_LEVEL = re.compile(rf"|nan|NaN|(?i:{numbers.SPREADSHEET_ERROR})")
_EVIDENCE_ROWS = 10_000
_MISSING = "the value is missing; fill it in or remove the row"
_log = logging.getLogger(__name__)


def normalised(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFC", name).casefold().strip())


def search_key(name: str) -> str:
    return normalised(name.removeprefix("# "))  # numpy.savetxt starts a header so.


def shown(value: Any) -> str:
    text = repr(value)
    return text if len(text) <= 60 else f"{text[:57]}..."


def listed(names: Sequence[str], most: int = 20) -> str:
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(shown, names[:most])) + rest


class Table:
    """Arrow `cells` under a `header`. `keep` marks the rows that count, `lines` are theirs."""

    def __init__(
        self,
        path: Path,
        header: Sequence[str],
        cells: Any,
        *,
        keep: np.ndarray | None = None,
        lines: np.ndarray | None = None,
        blank_lines: Sequence[int] = (),
        point_is_usual: bool = True,
    ) -> None:
        named = [i for i, name in enumerate(header) if not _UNNAMED.fullmatch(name.strip())]
        self.path, self.blank_lines = path, blank_lines
        self.names = tuple(header[i].strip() for i in named)
        self._columns = [cells.column(i) for i in named]
        self._length = len(cells) if lines is None else len(lines)
        self._keep, self._lines, self._point_is_usual = keep, lines, point_is_usual
        self._marks_by_names: dict[tuple[str, ...], set[str]] = {}

    def __len__(self) -> int:
        return self._length

    def place(self, row: int) -> str:
        return f"row {row}" if self._lines is None else f"line {self._lines[row]}"

    def find(self, name: str) -> str | None:
        """The column of exactly this name, or else the one with the same normalised name."""
        found = [n for n in self.names if n == name]
        found = found or [n for n in self.names if search_key(n) == search_key(name)]
        if len(found) > 1:
            raise InputError(
                f"{self.path} has {len(found)} columns that match {name!r} "
                f"({', '.join(map(repr, found))}); rename all but one"
            )
        return found[0] if found else None

    def holds_numbers(self, name: str) -> bool:
        """Whether at least half of the cells that are not missing are written as numbers."""
        column = self._column(name)
        if not _is_text(column.type):
            return _is_number(column.type)
        text = self._text(name, column)
        values = numbers.parse_plain(text)
        return (values is not None and not np.isnan(values).all()) or numbers.mostly_numbers(text)

    def numbers(self, name: str, beside: Sequence[str] = (), *, gaps: bool = False) -> np.ndarray:
        """Finite float64 values, correctly rounded. With `gaps`, a missing one is NaN.

        `beside` are the columns that the caller reads as quantities. Only they can settle a
        decimal mark that this column leaves open: elsewhere, "0,1" may be a list or a code.
        """
        column = self._column(name)
        if _is_number(column.type):
            values = _floats(column)
        elif _is_text(column.type):
            values = self._parse(name, self._text(name, column), beside)
        else:
            raise self._wrong_type(name, column, "numbers")
        finite = np.isfinite(values)
        if gaps and not finite.all():
            missing = numbers.matches(self._text(name, column), numbers.MISSING)
            values, finite = np.where(missing, np.nan, values), finite | missing
        if not finite.all():
            row = int(finite.argmin())
            raise self.error(name, row, _why_no_number(column[row].as_py()))
        return values

    def ids(self, name: str, beside: Sequence[str] = ()) -> np.ndarray:
        """Numbers that name things: integers with every digit, or floats that have lost none."""
        column = self._column(name)
        plain = None if _is_float(column.type) else numbers.parse_integers(self._text(name, column))
        if plain is not None:
            return plain
        values = self.numbers(name, beside)  # which refuses a cell that is no number
        which, written = self._spellings(name)
        if all(re.match(spellings.INTEGER, spelling) for spelling in written):
            values = integers(list(map(int, written)))[which]
        self._check_digits(name, values)
        rows = np.unique(which, return_index=True)[1]
        if twins := spellings.two_codes(written, values[rows].tolist()):
            raise self._twins_error(name, which, written, twins)
        return values

    def is_typed(self, name: str) -> bool:
        """Whether the column holds values, and so no longer shows how they were spelt."""
        return not _is_text(self._column(name).type)

    def precision(self, name: str) -> Any:
        """The NumPy type of a column of floats, and float64 for any other."""
        kind = self._column(name).type
        return np.dtype(f"f{kind.byte_width}") if _is_float(kind) else np.float64

    def vectors(self, name: str) -> np.ndarray | None:
        """The n × K values of a column of lists, or None for any other column."""
        import pyarrow as pa
        import pyarrow.compute as pc

        column = self._column(name)
        if not isinstance(column.type, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
            return None
        if not _is_number(column.type.value_type):
            raise self._wrong_type(name, column, "lists of numbers")
        lengths = np.asarray(pc.list_value_length(column).fill_null(0))
        if not lengths.all():
            raise self.error(name, int(lengths.argmin()), _MISSING)
        if (ragged := lengths != lengths[0]).any():
            row = int(ragged.argmax())
            problem = f"the list has {lengths[row]} values, and that of row 0 has {lengths[0]}"
            raise self.error(name, row, f"{problem}; give all the same length")
        values = _floats(pc.list_flatten(column)).reshape(len(self), -1)
        if not (finite := np.isfinite(values).all(axis=1)).all():
            problem = "the list holds a missing or infinite value; correct it or remove the row"
            raise self.error(name, int(finite.argmin()), problem)
        return values

    def categories(self, name: str) -> tuple[np.ndarray, list[str]]:
        """Each row's index into the sorted levels, and those levels."""
        which, written = self._spellings(name)
        if (missing := np.array([bool(_NO_LEVEL.fullmatch(level)) for level in written])).any():
            raise self.error(name, int(missing[which].argmax()), _MISSING)
        tidy = [_tidy_level(level) for level in written]
        if twins := _near_twins(tidy):
            raise self._twins_error(name, which, tidy, twins)
        levels, codes = np.unique(np.array(tidy, object), return_inverse=True)
        return codes[which], levels.tolist()

    def texts(self, name: str) -> list[str]:
        """Each cell's text. A missing one is empty."""
        cells = self._text(name, self._column(name)).to_pylist()
        return [unicodedata.normalize("NFC", cell).replace("\r\n", "\n") for cell in cells]

    def _spellings(self, name: str) -> tuple[np.ndarray, list[str]]:
        """Each row's index into the column's distinct texts, and those texts."""
        import pyarrow.compute as pc

        column = self._column(name)
        if _is_float(column.type):
            self._check_digits(name, _floats(column).astype(self.precision(name)))
        text = self._text(name, column)
        distinct = text.unique()
        return np.asarray(pc.index_in(text, distinct)), distinct.to_pylist()

    def _check_digits(self, name: str, codes: np.ndarray) -> None:
        if (lost := rounded(codes)).any():
            raise self.error(name, int(lost.argmax()), f"{codes[lost][0]} {ROUNDED}")

    def _twins_error(
        self, name: str, which: np.ndarray, levels: list[str], twins: tuple[int, int]
    ) -> InputError:
        first, second = (shown(levels[i]) for i in twins)
        return self.error(
            name,
            int((which == twins[1]).argmax()),
            f"{second} is also written {first}; spell them alike, or rename one if they differ",
        )

    def _column(self, name: str) -> Any:
        import pyarrow as pa

        if (found := self.find(name)) is None:
            raise InputError(f"{self.path} has no column {name!r}; it has {', '.join(self.names)}")
        column = self._columns[self.names.index(found)]
        if pa.types.is_dictionary(column.type):
            return column.cast(column.type.value_type)
        return column if self._keep is None else column.filter(self._keep)

    def _text(self, name: str, column: Any) -> Any:
        import pyarrow as pa

        try:
            return _stripped(column)
        except pa.ArrowException as error:
            raise self._wrong_type(name, column, "numbers or text") from error

    def _parse(self, name: str, text: Any, beside: Sequence[str]) -> np.ndarray:
        if (values := numbers.parse_plain(text)) is not None:
            return values
        respelled = numbers.respelled(text)
        counts = numbers.mark_counts(respelled)
        mark = max(counts, key=counts.__getitem__)
        if not counts[mark] and (ambiguous := numbers.matches(respelled, numbers.AMBIGUOUS)).any():
            if len(marks := self._marks(tuple(beside))) == 1:
                if marks == {","} and self._point_is_usual:  # "0,1" may be a list, and no number
                    _log.warning(
                        "%s, column %r: the comma in %r is read as a decimal mark, as in other "
                        "columns. If it groups thousands, remove it",
                        *(self.path, name, text[int(ambiguous.argmax())].as_py()),
                    )
                return numbers.parse(respelled, *marks)
            # Another column cannot prove that a point groups thousands, but it casts doubt.
            if self._point_is_usual and "," not in self._marks(self.names):
                ambiguous = ambiguous & numbers.matches(respelled, ",")
            if ambiguous.any():
                row = int(ambiguous.argmax())
                raise self.error(name, row, _why_ambiguous(text[row].as_py()))
        return numbers.parse(respelled, mark)

    def _marks(self, names: tuple[str, ...]) -> set[str]:
        """The decimal marks that the first rows of these columns show, if they are numeric."""
        if names not in self._marks_by_names:
            wanted = set(names)
            columns = (c for n, c in zip(self.names, self._columns, strict=True) if n in wanted)
            heads = (_stripped(c[:_EVIDENCE_ROWS]) for c in columns if str(c.type) in _STRINGS)
            numeric = (numbers.respelled(h) for h in heads if numbers.mostly_numbers(h))
            self._marks_by_names[names] = numbers.marks_shown(numeric)
        return self._marks_by_names[names]

    def error(self, name: str, row: int, problem: str) -> InputError:
        return InputError(f"{self.path}, {self.place(row)}, column {self.find(name)!r}: {problem}")

    def _wrong_type(self, name: str, column: Any, wanted: str) -> InputError:
        return InputError(
            f"{self.path}, column {self.find(name)!r}: it holds {column.type}; "
            f"convert it to {wanted} or remove it"
        )


def _is_number(kind: Any) -> bool:
    from pyarrow import types

    tests = types.is_floating, types.is_integer, types.is_boolean, types.is_decimal
    return any(test(kind) for test in tests)


def _is_float(kind: Any) -> bool:
    return str(kind) in ("halffloat", "float", "double")


def _is_text(kind: Any) -> bool:
    return str(kind) in (*_STRINGS, "binary", "large_binary", "null")


def _stripped(column: Any) -> Any:
    import pyarrow as pa
    import pyarrow.compute as pc

    padding = " \t\r\n\0\u00a0\u2009\u200b\u202f\u3000\ufeff"
    return pc.utf8_trim(column.cast(pa.string()).fill_null(""), padding)


def _floats(column: Any) -> np.ndarray:
    import pyarrow as pa

    if pa.types.is_decimal(column.type):  # Arrow's direct cast is not correctly rounded.
        column = column.cast(pa.string())
    return np.array(column.cast(pa.float64(), safe=False).fill_null(np.nan))


def _why_no_number(value: Any) -> str:
    if value is None or re.match(numbers.MISSING, str(value).strip()):
        return _MISSING if value in (None, "") else f"{shown(value)} means that {_MISSING}"
    if isinstance(value, str) and re.fullmatch(r"\s*[-+−]?\d*[.,]\d+\s*", value):
        return f"{shown(value)} has another decimal mark than the rest of the column; use one"
    return f"{shown(value)} is not a finite number; write it like -1234.5 or remove the row"


def _why_ambiguous(value: str) -> str:
    whole, decimal = re.sub("[.,]", "", value), re.sub(r"[.,]\d+", r"\g<0>0", value)
    return (
        f"{value!r} may be a decimal or hold a thousands separator, and the numbers in use do not "
        f"show what the {'comma' if ',' in value else 'point'} is; save the column without "
        f"thousands separators ({whole}), or with a fourth decimal ({decimal})"
    )


def _tidy_level(level: str) -> str:
    level = unicodedata.normalize("NFC", level).replace("\u00a0", " ").replace("\r\n", "\n")
    return level.lower() if level.lower() in ("true", "false") else level


def _near_twins(levels: list[str]) -> tuple[int, int] | None:
    """The first two levels that look like one word typed in two ways, as cat and Cat do."""
    seen: dict[str, int] = {}
    for i, level in enumerate(levels):
        key = unicodedata.normalize("NFKC", level).casefold().removesuffix(".")
        first = seen.setdefault(key, i)
        # In letters and short codes, such as Co and CO, case carries meaning.
        if levels[first] != level and (len(key) > 2 or key == "no"):
            return first, i
    return None
