"""Numbers and users' text, made safe to print."""

from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal

_WIDE = Context(prec=400)  # room for any float64
_FORMULA_STARTS = tuple("=+-@＝＋－＠")


def rounded_up(value: float, places: int = 4) -> Decimal:
    """`value` rounded up, so that a printed upper bound is still one."""
    return Decimal(value).quantize(Decimal(10) ** -places, ROUND_CEILING, _WIDE)


def rounded_down(value: float, places: int = 4) -> Decimal:
    return Decimal(value).quantize(Decimal(10) ** -places, ROUND_FLOOR, _WIDE)


def places_for(value: float) -> int:
    """The decimal places that show four digits of `value`."""
    return max(0, 3 - Decimal(value).adjusted()) if value else 4


def confidence(delta: float) -> str:
    """1 − δ as a percentage, with every digit, so that it is never rounded up to 100%."""
    return f"{_WIDE.multiply(_WIDE.subtract(1, Decimal(repr(delta))), 100).normalize(_WIDE):f}%"


def printable(text: str) -> str:
    """The text with control characters spelt out, so that a name cannot drive the terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def inert(cell: object) -> object:
    """The cell as mere text. A spreadsheet runs even a quoted cell that starts like a formula."""
    if not isinstance(cell, str):
        return cell
    text = printable(cell)
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text
