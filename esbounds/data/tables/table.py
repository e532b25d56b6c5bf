"""A table's columns as numbers, vectors or categories. Only a column that is asked for raises."""

import contextlib
import copy
import functools
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from esbounds.data.cells import arrow, numbers, spellings
from esbounds.data.ids import ROUNDED, integers, rounded
from esbounds.errors import InputError

_UNNAMED = re.compile(r"Unnamed: \d+(\.\d+)*")  # as pandas has it, which adds .1 to a second
_EVIDENCE_ROWS = 10_000
_INDEX = re.compile(r"__index_level_\d+__")


@functools.lru_cache(2**16)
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
    """Arrow `cells` under a `header`, or else under the names 1, 2, ...

    A column with no name is called as pandas calls it. `names` lacks it if it is empty, or is the
    rows' index. `lines` gives each row's line, for a text or a sheet.
    """

    declared_mark: str | None = None  # the decimal mark, by a setting
    codes: Collection[str] = ()  # the columns that the file itself declares categorical
    with_points: Collection[str] = ()  # the columns whose numbers we wrote as text ourselves
    is_sparse = False  # whether the file leaves out its zeros, and so does not list its columns
    is_known = False  # whether it should be a run's own, which the fingerprint is going to check
    _quantities: Sequence[str] | None = None  # the columns that a run reads as numbers

    def __init__(
        self,
        path: Path,
        header: Sequence[str] | None,
        cells: Any,
        *,
        lines: Callable[[], Sequence[int]] | None = None,
        delimiter: str = ",",
    ) -> None:
        if not len(cells):
            raise InputError(f"{path} has no rows; export it again with its data")
        header = header or [str(i + 1) for i in range(cells.num_columns)]
        self.header = [name.strip() or f"Unnamed: {i}" for i, name in enumerate(header)]
        self.path, self._lines, self.delimiter = path, lines, delimiter
        self._cells, self._columns = cells, dict(zip(self.header, cells.columns, strict=False))
        self._by_key: dict[str, list[str]] = {}
        for name in self.header:
            self._by_key.setdefault(search_key(name), []).append(name)
        self._rows = np.arange(len(cells))
        self._plain: dict[str, numbers.Plain | None] = {}  # of all rows, so that parts share it
        self.names = tuple(name for name in self.header if not self.is_spare(name))

    def __len__(self) -> int:
        return len(self._rows)

    def where(self, kept: np.ndarray) -> "Table":
        """Only these rows, given by a mask or by their numbers."""
        part = self._copy()
        part._rows = np.sort(self._rows[kept])
        if not len(part):
            raise InputError(f"{self.path} has no rows; export it again with its data")
        return part

    def for_a_run(self, quantities: Iterable[str], *, is_known: bool = False) -> "Table":
        """The table, for a run that has already settled which columns are `quantities`."""
        table = self._copy()
        table._quantities, table.is_known = [*filter(None, map(self.find, quantities))], is_known
        return table

    def without_empty_rows(self) -> "Table":
        """A text or a sheet without the rows that spreadsheets leave blank."""
        empty = self._rows if self._lines else self._rows[:0]
        for column in self._cells.columns:
            if not len(empty):
                return self
            column = column if len(empty) == len(column) else column.take(empty)
            empty = empty[arrow.are_blank(column)]
        return self.where(~np.isin(self._rows, empty))

    def has_cells_past(self, width: int) -> bool:
        return not all(arrow.are_blank(column).all() for column in self._cells.columns[width:])

    def place(self, row: int) -> str:
        row = self._rows[row]
        return f"row {row}" if self._lines is None else f"line {self._lines()[row]}"

    def find(self, name: str) -> str | None:
        """The column of exactly this name, or else the one with the same normalised name."""
        found = self._by_key.get(search_key(name), [])
        if len(found := [n for n in found if n == name] or found) > 1:
            raise InputError(
                f"{self.path} has {len(found)} columns that match {name!r} "
                f"({', '.join(map(repr, found))}); rename all but one"
            )
        return found[0] if found else None

    def plain(self, name: str) -> numbers.Plain | None:
        """The values of a column of text that holds only bare numbers and gaps; or else None."""
        if (name := self._found(name)) not in self._plain:
            is_text = str((column := self._columns[name]).type) in ("string", "large_string")
            self._plain[name] = numbers.parse_plain(column) if is_text else None
        if (plain := self._plain[name]) and len(self) < len(self._cells):
            return plain._replace(values=plain.values[self._rows])
        return plain

    def holds_numbers(self, name: str) -> bool:
        """Whether at least half of the cells that are not missing are written as numbers."""
        if self.is_typed(name):
            return arrow.is_number(self._type(name))
        if plain := self.plain(name):
            return not np.isnan(plain.values).all()
        return numbers.mostly_numbers(self.text(name))

    def numbers(
        self, name: str, *, gaps: bool = False, text: Any = None, usual_mark: str | None = None
    ) -> np.ndarray:
        """Finite float64 values, correctly rounded. With `gaps`, a missing one is NaN.

        `text` stands for the cells, as it does once their unit is taken off. `usual_mark` is the
        decimal mark of the column's currency, or that which a run found in it.
        """
        if arrow.is_number(self._type(name)):
            values = arrow.floats(self._column(name))
        elif not arrow.is_text(self._type(name)):
            raise self._wrong_type(name, "numbers")
        else:
            plain, mark = self.plain(name), self.settled_mark(name, text, usual_mark)
            if plain and mark in (None, plain.mark):
                if gaps or not np.isnan(plain.values).any():
                    return plain.values
                values = plain.values
            else:
                values = self._parse(name, self.text(name) if text is None else text, mark or ".")
        if (bad := ~np.isfinite(values)).any() and gaps:
            bad &= ~numbers.matches(self.text(name), numbers.GAP)
        if bad.any():
            cell = self._column(name)[int(bad.argmax())].as_py()
            raise self.error(name, bad, numbers.why_no_number(cell))
        return values

    def settled_mark(self, name: str, text: Any = None, usual: str | None = None) -> str | None:
        """The column's decimal mark, or None if no value depends on it.

        A setting decides, or else its own cells. If those are all like 1,234, the `usual` mark or
        the delimiter does. Other columns never decide, but they can make that too doubtful.
        """
        if self._found(name) in self.with_points:
            return "."
        if mark := self.declared_mark or self._mark_shown(name, text):
            return mark
        text = self.text(name) if text is None else text
        if not (written := {mark for mark in ".," if numbers.holds(text, mark)}):
            return None
        if not (ambiguous := numbers.matches(numbers.respelled(text), numbers.AMBIGUOUS)).any():
            return None
        if self.is_known:
            return usual or ("," if self._marks == {","} else ".")
        # A run records no mark for a column that it read with plain decimal points.
        has_points = self._quantities is not None and "." in self._marks
        mark = usual or ("," if self.delimiter == ";" and not has_points else ".")
        if (usual or written == {mark}) and numbers.OTHER_MARK[mark] not in self._marks:
            return mark
        row = int(ambiguous.argmax())
        raise self.error(name, row, numbers.why_ambiguous(text[row].as_py()))

    def ids(self, name: str) -> np.ndarray:
        """Numbers that name things: integers with every digit, or floats that have lost none."""
        plain = (
            None if arrow.is_float(self._type(name)) else numbers.parse_integers(self.text(name))
        )
        if plain is not None:
            return plain
        values = self.numbers(name)  # which refuses a cell that is no number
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
        return not arrow.is_text(self._type(name))

    def precision(self, name: str) -> Any:
        """The NumPy type of a column of floats, and float64 for any other."""
        kind = self._type(name)
        return np.dtype(f"f{kind.byte_width}") if arrow.is_float(kind) else np.float64

    def vectors(self, name: str, *, gaps: bool = False) -> np.ndarray | None:
        """The n × K values of a column of lists or tensors, or None for any other column."""
        import pyarrow.compute as pc

        if not arrow.is_list(self._type(name)):
            return None
        column, owners = self._column(name), np.arange(len(self))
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

    def categories(
        self, name: str, *, gaps: bool = False, in_any_case: bool = False
    ) -> tuple[np.ndarray, list[str]]:
        """`levels`, of which none is another's word in a second spelling, or else blank."""
        which, levels = self.levels(name)
        if not (levels[0] or gaps):
            raise self.error(name, which == 0, numbers.IS_MISSING)
        seen: dict[str, int] = {}
        for i in which[np.sort(np.unique(which, return_index=True)[1])]:
            key = spellings.folded(levels[i])
            if (first := seen.setdefault(key.casefold() if in_any_case else key, i)) != i:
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

        if arrow.is_float(self._type(name)):
            self._check_digits(name, arrow.floats(self._column(name)).astype(self.precision(name)))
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

    def _found(self, name: str) -> str:
        if (found := self.find(name)) is None:
            raise InputError(f"{self.path} has no column {name!r}; it has {listed(self.names)}")
        return found

    def _type(self, name: str) -> Any:
        return arrow.plain_type(self._columns[self._found(name)].type)

    def _column(self, name: str) -> Any:
        column = arrow.plain(self._columns[self._found(name)])
        return column if len(self) == len(column) else column.take(self._rows)

    def _copy(self) -> "Table":
        table = copy.copy(self)
        vars(table).pop("_marks", None)
        return table

    def is_spare(self, name: str) -> bool:
        """Whether it has no name, and holds nothing or else only the rows' numbers or names."""
        if not _UNNAMED.fullmatch(name) or arrow.is_list(self._type(name)):
            return bool(_INDEX.fullmatch(name))
        cells = (text := self.text(name)).filter(~arrow.are_blank(text))
        # An index repeats where frames were joined, but not as often as a category does.
        is_varied = 4 * len(cells.unique()) > len(cells)
        is_first = name.partition(".")[0] == "Unnamed: 0"
        has_fractions = numbers.matches(cells, r"^[-+]?\d*[.,]\d*[1-9]\d*([eE].*)?$").any()
        return not len(cells) or (is_first and is_varied and not has_fractions)

    def _parse(self, name: str, text: Any, mark: str) -> np.ndarray:
        values = numbers.parse(numbers.respelled(text), mark)
        percentages = numbers.matches(text, "%")
        if percentages.any() and (bare := ~percentages & (np.abs(values) > 0)).any():
            cell = shown(text[int(bare.argmax())].as_py())
            raise self.error(name, bare, f"{cell} lacks the % that other cells have; correct it")
        return values

    def _mark_shown(self, name: str, text: Any) -> str | None:
        if text is None and self.plain(name):  # Its first rows nearly always tell.
            first = self._rows[: numbers.HEAD]
            head = self._columns[self._found(name)][: first[-1] + 1].take(first)
            if mark := numbers.mark_shown(head):
                return mark
        return numbers.mark_shown(self.text(name) if text is None else text)

    @functools.cached_property
    def _marks(self) -> set[str | None]:
        """The decimal marks that the columns of numbers show."""
        names = self.names if self._quantities is None else self._quantities
        head, found = self.where(np.arange(min(len(self), _EVIDENCE_ROWS))), set()
        for name in names:
            with contextlib.suppress(InputError):  # which matters only if that column is used
                if not head.is_typed(name) and head.holds_numbers(name):
                    found.add(head._mark_shown(name, None))
        return found - {None}

    def _wrong_type(self, name: str, wanted: str) -> InputError:
        return InputError(
            f"{self.path}, column {self.find(name)!r}: it holds {self._type(name)}; "
            f"convert it to {wanted} or remove it"
        )
