"""Numbers and users' text, made safe to print."""

from decimal import ROUND_CEILING, Context, Decimal

_WIDE = Context(prec=400)  # room for any float64


def rounded_up(value: float, places: int = 4) -> Decimal:
    """A printed upper bound must still be one."""
    return Decimal(value).quantize(Decimal(10) ** -places, ROUND_CEILING, _WIDE)


def confidence(delta: float) -> str:
    """1 − δ as a percentage, with every digit, so that it is never rounded up to 100%."""
    return f"{_WIDE.multiply(_WIDE.subtract(1, Decimal(repr(delta))), 100).normalize(_WIDE):f}%"


def printable(text: str) -> str:
    """Control characters spelt out, so that a name cannot drive the terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
