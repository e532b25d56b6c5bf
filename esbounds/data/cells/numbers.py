"""Numbers as people write them. Each function takes a whole Arrow column of text."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from esbounds.data.cells import arrow

SPREADSHEET_ERROR = r"#(n/a|div/0!|value!|ref!|name\?|num!|null!)"
MISSING = rf"(?i)^(|na|n/a|<na>|[-+]?nan|null|none|\\N|[-–—?.]|{SPREADSHEET_ERROR})$"
# Among numbers and dates these mean the same, though they could be levels or labels.
GAP = rf"{MISSING}|^(missing|unknown|undefined|nil|nat|#na|n\.a\.?|n\.?d\.?|-{{2,}}|\.{{2,}}|\?+)$"
# 1,234 or 1.234: a thousand or a decimal, as the rest of its column decides.
AMBIGUOUS = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}(e-2)?$"
IS_MISSING = "the value is missing; correct it or remove the row"

_SPACERS = " \u00a0\u2009\u202f'’"
OTHER_MARK = {".": ",", ",": "."}
HEAD = 20  # so many cells are tried by themselves first
_DIGITS = re.compile(r"[-+]?[\d.,]+([eE][-+]?\d+)?")
_BARE = re.compile(rf"{GAP}|^{_DIGITS.pattern}$")
_GRAMMARS = {
    mark: re.compile(
        rf"^[-+]?((\d+|[1-9]\d{{0,2}}([{other}{_SPACERS}]\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)"
        r"([eE][-+]?\d+)?$",
        re.ASCII,
    )
    for mark, other in OTHER_MARK.items()
}
# Wider than what is read, so that $5 or (5) is reported and does not become a category.
_NUMBER_LIKE = (
    rf"(?i)^[-+(\p{{Sc}} ]*([.,]?\p{{Nd}}+([.,．]\p{{Nd}}*|[{_SPACERS}]\d{{3}})*|inf|infinity)"
    r"(e[-+]?\d+)?[-)%\p{Sc}\p{Zs}]*$"
)


class Plain(NamedTuple):
    values: np.ndarray  # NaN for a gap
    mark: str  # the only one that its cells hold, read as the decimal mark


def matches(text: Any, pattern: str) -> np.ndarray:
    import pyarrow.compute as pc

    return np.asarray(pc.match_substring_regex(text, pattern))


def holds(text: Any, part: str) -> bool:
    import pyarrow.compute as pc

    return bool(pc.any(pc.match_substring(text, part)).as_py())


def parse_plain(text: Any) -> Plain | None:
    """A column of bare numbers and gaps, which needs no more than a cast; or else None."""
    import pyarrow as pa
    import pyarrow.compute as pc

    head = [cell or "" for cell in text[:HEAD].to_pylist()]
    if not all(_BARE.match(cell.strip()) for cell in head):
        return None
    mark = "," if any("," in cell for cell in head) else "."
    if mark == ",":
        if holds(text, "."):
            return None
        text = pc.replace_substring(text, ",", ".")
    if all(_DIGITS.fullmatch(cell) for cell in head):
        with suppress(pa.ArrowInvalid):
            if np.isfinite(values := np.asarray(text.cast(pa.float64()))).all():
                return Plain(values, mark)
    text = arrow.stripped(text)
    with suppress(pa.ArrowInvalid):
        gaps = matches(text, GAP)
        values = np.asarray(pc.if_else(pa.array(gaps), "nan", text).cast(pa.float64()))
        return Plain(values, mark) if (np.isfinite(values) | gaps).all() else None
    return None


def parse_integers(text: Any) -> np.ndarray | None:
    """The values of a column of int64 numbers with no padding of zeros, or None."""
    import pyarrow as pa

    with suppress(pa.ArrowInvalid):
        if (values := text.cast(pa.int64())).cast(pa.string()).equals(text):
            return np.array(values)
    return None


def respelled(text: Any) -> Any:
    """The text, with minus signs, percentages, true and false as a float parser reads them."""
    import pyarrow.compute as pc

    if not matches(text, "[−–%]|^[tTfF]").any():  # as in most columns
        return text
    # An exponent and not a division, which would round a second time.
    changes = {"^[−–]": "-", "([eE])−": r"\1-", r"\p{Zs}?%$": "e-2"}
    for pattern, replacement in (changes | {"(?i)^true$": "1", "(?i)^false$": "0"}).items():
        text = pc.replace_substring_regex(text, pattern, replacement)
    return text


def mark_shown(text: Any) -> str | None:
    """The decimal mark that the cells have to be read with, or most of them; or else None."""
    head = [(cell or "").strip() for cell in text[:HEAD].to_pylist()]  # which nearly always tells
    point, comma = (np.array([bool(_GRAMMARS[m].match(c)) for c in head]) for m in ".,")
    if (point == comma).all():
        if not (holds(text, ".") or holds(text, ",")):
            return None
        text = respelled(arrow.stripped(text))
        point, comma = (matches(text, _GRAMMARS[mark].pattern) for mark in ".,")
    return None if (point == comma).all() else "." if point.sum() >= comma.sum() else ","


def all_numbers(text: Any) -> bool:
    """Whether every cell is a number, with one decimal mark or the other."""
    text = respelled(text)
    return any(matches(text, grammar.pattern).all() for grammar in _GRAMMARS.values())


def parse(text: Any, mark: str) -> np.ndarray:
    """The column's values, with NaN where a cell is not a number with this decimal mark."""
    import pyarrow as pa
    import pyarrow.compute as pc

    text = pc.if_else(matches(text, _GRAMMARS[mark].pattern), text, "nan")
    text = pc.replace_substring_regex(text, f"[{OTHER_MARK[mark]}{_SPACERS}]", "")
    return np.array(pc.replace_substring(text, ",", ".").cast(pa.float64()))


def mostly_numbers(text: Any) -> bool:
    present = int((~matches(text, MISSING)).sum())
    return 2 * int(matches(respelled(text), _NUMBER_LIKE).sum()) >= present > 0


def are_numbers(levels: Sequence[str]) -> np.ndarray:
    import pyarrow as pa

    return matches(respelled(pa.array(levels, pa.string())), _NUMBER_LIKE)


def why_no_number(value: Any) -> str:
    if value is None or re.match(MISSING, str(value).strip()):
        return IS_MISSING if value in (None, "") else f"{value!r:.60} means that {IS_MISSING}"
    if isinstance(value, str) and re.fullmatch(r"\s*[-+−]?\d*[.,]\d+\s*", value):
        return f"{value!r:.60} has another decimal mark than the rest of the column; use one"
    return f"{value!r:.60} is not a finite number; write it like -1234.5 or remove the row"


def why_ambiguous(value: str) -> str:
    whole, decimal = re.sub("[.,]", "", value), re.sub(r"[.,]\d+", r"\g<0>0", value)
    return (
        f"{value!r} may be a decimal or hold a thousands separator, and its column does not show "
        f"what the {'comma' if ',' in value else 'point'} is; save it without thousands separators "
        f"({whole}) or with a fourth decimal ({decimal}), or else declare the decimal mark "
        "(data.decimal_mark; for a log, --decimal-mark)"
    )
