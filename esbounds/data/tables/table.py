"""A table's columns as numbers, vectors or categories. Only a column that is asked for raises."""

import copy
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from esbounds.data.cells import arrow, numbers, spellings
from esbounds.data.ids import ROUNDED, integers, rounded
from esbounds.errors import InputError

_UNNAMED = re.compile(r"|Unnamed: \d+|__index_level_\d+__")  # The last two are pandas's.
_EVIDENCE_ROWS = 10_000


def normalised(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFC", name).casefold().strip())


def search_key(name: str) -> str:
    return normalised(name.removeprefix("# "))  # numpy.savetxt starts a header so.


def shown(value: Any) -> str:
    text = repr(value)
    return text if len(text) <= 60 else f"{text[:57]}..."


def listed(names: Sequence[Any], most: int = 20) -> str:
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(shown, names[:most])) + rest


class Table:
    """Arrow `cells` under a `header`, or else under the names 1, 2, ... `lines` are a text's."""

    def __init__(
        self,
        path: Path,
        header: Sequence[str] | None,
        cells: Any,
        *,
        lines: np.ndarray | None = None,
        blank_lines: Sequence[int] = (),
        point_is_usual: bool = True,
    ) -> None:
        if not len(cells):
            raise InputError(f"{path} has no rows; export it again with its data")
        header = header or [str(i + 1) for i in range(cells.num_columns)]
        named = [i for i, name in enumerate(header) if not _UNNAMED.fullmatch(name.strip())]
        self.path, self.names = path, tuple(header[i].strip() for i in named)
        self._columns = {name: cells.column(i) for name, i in zip(self.names, named, strict=True)}
        self._by_key: dict[str, list[str]] = {}
        for name in self.names:
            self._by_key.setdefault(search_key(name), []).append(name)
        self._rows, self._all_rows = np.arange(len(cells)), len(cells)
        self._lines, self._point_is_usual = lines, point_is_usual
        self.blank_lines = blank_lines  # below the header; they are no rows
        self._marks_by_names: list[tuple[Sequence[str], set[str]]] = []

    def __len__(self) -> int:
        return len(self._rows)

    def where(self, kept: np.ndarray) -> "Table":
        """Only these rows, given by a mask or by their numbers."""
        part = copy.copy(self)
        part._rows, part._marks_by_names = np.sort(self._rows[kept]), []
        if not len(part):
            raise InputError(f"{self.path} has no rows; export it again with its data")
        return part

    def place(self, row: int) -> str:
        row = self._rows[row]
        return f"row {row}" if self._lines is None else f"line {self._lines[row]}"

    def find(self, name: str) -> str | None:
        """The column of exactly this name, or else the one with the same normalised name."""
        found = self._by_key.get(search_key(name), [])
        if len(found := [n for n in found if n == name] or found) > 1:
            raise InputError(
                f"{self.path} has {len(found)} columns that match {name!r} "
                f"({', '.join(map(repr, found))}); rename all but one"
            )
        return found[0] if found else None

    def holds_numbers(self, name: str) -> bool:
        """Whether at least half of the cells that are not missing are written as numbers."""
        if self.is_typed(name):
            return arrow.is_number(self._column(name).type)
        values = numbers.parse_plain(text := self.text(name))
        return (values is not None and not np.isnan(values).all()) or numbers.mostly_numbers(text)

    def numbers(
        self,
        name: str,
        beside: Sequence[str] = (),
        *,
        gaps: bool = False,
        text: Any = None,
        mark: str | None = None,
    ) -> np.ndarray:
        """Finite float64 values, correctly rounded. With `gaps`, a missing one is NaN.

        `beside` are the columns that the caller reads as quantities. Only they can settle a
        decimal `mark` that this column leaves open: elsewhere, "0,1" may be a list or a code.
        `text` stands for the cells, as it does once their unit is taken off.
        """
        column = self._column(name)
        if arrow.is_number(column.type):
            values = arrow.floats(column)
        elif arrow.is_text(column.type):
            values = self._parse(name, self.text(name) if text is None else text, beside, mark)
        else:
            raise self._wrong_type(name, "numbers")
        if (bad := ~np.isfinite(values)).any() and gaps:
            bad &= ~numbers.matches(self.text(name), numbers.GAP)
        if bad.any():
            raise self.error(name, bad, numbers.why_no_number(column[int(bad.argmax())].as_py()))
        return values

    def decimal_mark(self, text: Any, beside: Sequence[str]) -> str | None:
        """The mark that these cells show, or else the one that the columns `beside` agree on."""
        if any((counts := numbers.mark_counts(numbers.respelled(text))).values()):
            return max(counts, key=counts.__getitem__)
        return next(iter(marks)) if len(marks := self._marks(beside)) == 1 else None

    def ids(self, name: str, beside: Sequence[str] = ()) -> np.ndarray:
        """Numbers that name things: integers with every digit, or floats that have lost none."""
        column = self._column(name)
        plain = None if arrow.is_float(column.type) else numbers.parse_integers(self.text(name))
        if plain is not None:
            return plain
        values = self.numbers(name, beside)  # which refuses a cell that is no number
        which, written = self.spellings(name)
        if all(re.match(spellings.INTEGER, spelling) for spelling in written):
            values = integers(list(map(int, written)))[which]
        self._check_digits(name, values)
        rows = np.unique(which, return_index=True)[1]
        if twins := spellings.two_codes(written, values[rows].tolist()):
            raise self._twins_error(name, which, written, twins)
        return values

    def is_typed(self, name: str) -> bool:
        """Whether the column holds values, and so no longer shows how they were spelt."""
        return not arrow.is_text(self._column(name).type)

    def precision(self, name: str) -> Any:
        """The NumPy type of a column of floats, and float64 for any other."""
        kind = self._column(name).type
        return np.dtype(f"f{kind.byte_width}") if arrow.is_float(kind) else np.float64

    def vectors(self, name: str, *, gaps: bool = False) -> np.ndarray | None:
        """The n × K values of a column of lists or tensors, or None for any other column."""
        import pyarrow.compute as pc

        if not arrow.is_list((column := self._column(name)).type):
            return None
        owners = np.arange(len(self))
        while arrow.is_list(column.type):
            owners = owners.repeat(np.asarray(pc.list_value_length(column).fill_null(0)))
            column = arrow.plain(pc.list_flatten(column))
        if not arrow.is_number(column.type):
            raise self._wrong_type(name, "lists of numbers")
        lengths = np.bincount(owners, minlength=len(self))
        width = lengths[(lengths > 0).argmax()] or 1
        if (ragged := (lengths != width) & (lengths > 0)).any():
            problem = f"the list has {lengths[ragged][0]} values, and others have {width}"
            raise self.error(name, ragged, f"{problem}; give all the same length")
        values = np.full((len(self), width), np.nan)
        values[lengths > 0] = arrow.floats(column).reshape(-1, width)
        if (bad := np.isinf(values) if gaps else ~np.isfinite(values)).any():
            problem = "the list holds a missing or infinite value; correct it or remove the row"
            raise self.error(name, bad.sum(axis=1) > 0, problem)
        return values

    def levels(self, name: str) -> tuple[np.ndarray, list[str]]:
        """Each row's index into the sorted levels, and those levels. A blank one is empty."""
        which, written = self.spellings(name)
        levels, codes = np.unique(
            np.array([*map(spellings.tidy, written)], object), return_inverse=True
        )
        return codes[which], levels.tolist()

    def categories(self, name: str) -> tuple[np.ndarray, list[str]]:
        """`levels`, of which none may be blank, or another's word in a second spelling."""
        which, levels = self.levels(name)
        if not levels[0]:
            raise self.error(name, which == 0, numbers.IS_MISSING)
        seen: dict[str, int] = {}
        for i in which[np.sort(np.unique(which, return_index=True)[1])]:
            if (first := seen.setdefault(spellings.folded(levels[i]), i)) != i:
                raise self._twins_error(name, which, levels, (first, i))
        return which, levels

    def texts(self, name: str) -> list[str]:
        """Each cell's text. A missing one is empty."""
        cells = self.text(name).to_pylist()
        return [unicodedata.normalize("NFC", cell).replace("\r\n", "\n") for cell in cells]

    def text(self, name: str) -> Any:
        """The cells as an Arrow column of text, without padding."""
        import pyarrow as pa

        try:
            return arrow.stripped(self._column(name))
        except pa.ArrowException as error:
            raise self._wrong_type(name, "numbers or text") from error

    def spellings(self, name: str) -> tuple[np.ndarray, list[str]]:
        """Each row's index into the column's distinct texts, and those texts."""
        import pyarrow.compute as pc

        if arrow.is_float((column := self._column(name)).type):
            self._check_digits(name, arrow.floats(column).astype(self.precision(name)))
        distinct = (text := self.text(name)).unique()
        return np.asarray(pc.index_in(text, distinct)), distinct.to_pylist()

    def error(self, name: str, rows: int | np.ndarray, problem: str) -> InputError:
        """An error at one row, or at the first of a mask's."""
        first, *others = np.flatnonzero(rows).tolist() if isinstance(rows, np.ndarray) else [rows]
        where = f"{self.path}, {self.place(first)}, column {self.find(name)!r}"
        more = f" and {len(others) - 3:,} more" * (len(others) > 3)
        also = f" (see also {', '.join(map(self.place, others[:3]))}{more})" * bool(others)
        return InputError(f"{where}: {problem}{also}")

    def _check_digits(self, name: str, codes: np.ndarray) -> None:
        if (lost := rounded(codes)).any():
            raise self.error(name, int(lost.argmax()), f"{codes[lost][0]} {ROUNDED}")

    def _twins_error(
        self, name: str, which: np.ndarray, levels: list[str], twins: tuple[int, int]
    ) -> InputError:
        first, second = (shown(levels[i]) for i in twins)
        problem = (
            f"{second} is also written {first}; spell them alike, or rename one if they differ"
        )
        return self.error(name, which == twins[1], problem)

    def _column(self, name: str) -> Any:
        if (found := self.find(name)) is None:
            raise InputError(f"{self.path} has no column {name!r}; it has {listed(self.names)}")
        return self._kept(self._columns[found])

    def _kept(self, column: Any, most: int | None = None) -> Any:
        column = arrow.plain(column)
        return column[:most] if len(self) == self._all_rows else column.take(self._rows[:most])

    def _parse(self, name: str, text: Any, beside: Sequence[str], mark: str | None) -> np.ndarray:
        if mark is None and (values := numbers.parse_plain(text)) is not None:
            return values
        respelled = numbers.respelled(text)
        if mark := mark or self.decimal_mark(text, ()):
            return numbers.parse(respelled, mark)
        if (ambiguous := numbers.matches(respelled, numbers.AMBIGUOUS)).any():
            mark = self.decimal_mark(text, beside)
            if mark == "," and self._point_is_usual:  # another column's "0,1" may be a list
                mark = None
            # Another column cannot prove that a point groups thousands, but it casts doubt.
            if self._point_is_usual and "," not in self._marks(self.names):
                ambiguous = ambiguous & numbers.matches(respelled, ",")
            if not mark and ambiguous.any():
                row = int(ambiguous.argmax())
                raise self.error(name, row, numbers.why_ambiguous(text[row].as_py()))
        return numbers.parse(respelled, mark or ".")

    def _marks(self, names: Sequence[str]) -> set[str]:
        """The decimal marks that the first rows of these columns show, if they are numeric."""
        for known, marks in self._marks_by_names:
            if known is names or known == names:  # Hashing would read every name for each column.
                return marks
        columns = (
            self._kept(self._columns[n], _EVIDENCE_ROWS) for n in names if n in self._columns
        )
        heads = (arrow.stripped(column) for column in columns if str(column.type) in arrow.STRINGS)
        marks = numbers.marks_shown(
            numbers.respelled(h) for h in heads if numbers.mostly_numbers(h)
        )
        self._marks_by_names.append((names, marks))
        return marks

    def _wrong_type(self, name: str, wanted: str) -> InputError:
        return InputError(
            f"{self.path}, column {self.find(name)!r}: it holds {self._column(name).type}; "
            f"convert it to {wanted} or remove it"
        )
