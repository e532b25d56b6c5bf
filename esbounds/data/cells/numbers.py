"""Numbers as people write them. Each function takes a whole Arrow column of text."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

SPREADSHEET_ERROR = r"#(n/a|div/0!|value!|ref!|name\?|num!|null!)"
MISSING = rf"(?i)^(|na|n/a|<na>|[-+]?nan|null|none|\\N|[-–—?.]|{SPREADSHEET_ERROR})$"
# Among numbers and dates these mean the same, though they could be levels or labels.
GAP = rf"{MISSING}|^(missing|unknown|undefined|nil|nat|#na|n\.a\.?|n\.?d\.?|-{{2,}}|\.{{2,}}|\?+)$"
# 1,234 or 1.234: a thousand or a decimal, as the rest of the file decides.
AMBIGUOUS = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}(e-2)?$"
IS_MISSING = "the value is missing; correct it or remove the row"

_SPACERS = " \u00a0\u2009\u202f'’"
_OTHER = {".": ",", ",": "."}
_SAMPLE = 1000
# Wider than what is read, so that $5 or (5) is reported and does not become a category.
_NUMBER_LIKE = (
    rf"(?i)^[-+(\p{{Sc}} ]*([.,]?\p{{Nd}}+([.,．]\p{{Nd}}*|[{_SPACERS}]\d{{3}})*|inf|infinity)"
    r"(e[-+]?\d+)?[-)%\p{Sc}\p{Zs}]*$"
)


def matches(text: Any, pattern: str) -> np.ndarray:
    import pyarrow.compute as pc

    return np.asarray(pc.match_substring_regex(text, pattern))


def holds(text: Any, part: str) -> bool:
    import pyarrow.compute as pc

    return bool(pc.any(pc.match_substring(text, part)).as_py())


def parse_plain(text: Any) -> np.ndarray | None:
    """The values of a column of bare numbers whose first rows settle the decimal mark, or None."""
    import pyarrow as pa
    import pyarrow.compute as pc

    marks = marks_shown([text[:_SAMPLE]])
    if marks != {"."} and holds(text, "."):
        return None
    if marks == {","}:
        text = pc.replace_substring(text, ",", ".")
    with suppress(pa.ArrowInvalid):
        return np.array(text.cast(pa.float64()))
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


def marks_shown(columns: Iterable[Any]) -> set[str]:
    """The decimal marks that some cell has to be read with."""
    return {mark for text in columns for mark, count in mark_counts(text).items() if count}


def mark_counts(text: Any) -> dict[str, int]:
    if not (holds(text, ".") or holds(text, ",")):
        return {".": 0, ",": 0}
    point, comma = matches(text, _grammar(".")), matches(text, _grammar(","))
    return {".": int((point & ~comma).sum()), ",": int((comma & ~point).sum())}


def parse(text: Any, mark: str) -> np.ndarray:
    """The column's values, with NaN where a cell is not a number with this decimal mark."""
    import pyarrow as pa
    import pyarrow.compute as pc

    text = pc.if_else(matches(text, _grammar(mark)), text, "nan")
    text = pc.replace_substring_regex(text, f"[{_OTHER[mark]}{_SPACERS}]", "")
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
        f"{value!r} may be a decimal or hold a thousands separator, and the numbers in use do not "
        f"show what the {'comma' if ',' in value else 'point'} is; save the column without "
        f"thousands separators ({whole}), or with a fourth decimal ({decimal}), or give train "
        "data.decimal_mark"
    )


def _grammar(mark: str) -> str:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{_OTHER[mark]}{_SPACERS}]\d{{3}})+)"
    return rf"^[-+]?({whole}([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?$"
