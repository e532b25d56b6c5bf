"""Amounts with a currency or a unit, such as $1,200 and 72 kg."""

import re
from typing import NamedTuple

_CODES = "usd|eur|gbp|chf|jpy|cny|inr|cad|aud|nzd|sek|nok|dkk|pln|czk|brl|mxn|zar|kr|rs"
_CURRENCY = rf"[A-Z]{{0,2}}[$¢-¥₠-₿]|(?i:{_CODES})"
# Only these count with no space before them, since 3B and 1st are no amounts.
_FAMILIAR = re.compile(
    rf"{_CURRENCY}|°[CFcf]?|(?i:[km]g|lbs?|oz|[kcmµμn]m|mi|ft|in|[mcd]l|ms|secs?|mins?|hrs?|yrs?"
    r"|[kmgt]i?b|[kmg]?hz|[km]wh?|mah|hp|mp[gh]|km/h|m/s|k?m[²³23]|sqft|kcal|bpm|ppm|db)|[gmlsh]"
)
_AMOUNT = re.compile(
    rf"(?P<open>\()?(?P<sign>[-+−]?)\s?(?P<before>{_CURRENCY})?\s?"
    r"(?P<number>[-+−]?[.,]?\d+(?:[.,\s'’]\d+)*)"
    r"(?:(?P<space>\s?)(?P<after>(?:[^\W\d_]|[$¢-¥₠-₿°/])+[23]?)\.?)?(?(open)\))"
)
POINT_CURRENCIES = ("$", "£", "¥", "₹", "us$", "usd", "gbp")  # A comma in these groups thousands.


class Amount(NamedTuple):
    number: str
    unit: str  # in one spelling: kg for KG, and year for years
    is_familiar: bool


def amount_in(cell: str) -> Amount | None:
    if not (match := _AMOUNT.fullmatch(cell)):
        return None
    before, after = match["before"] or "", match["after"] or ""
    is_familiar = bool(before or _FAMILIAR.fullmatch(after))
    if not (is_familiar or match["space"]):
        return None
    if not re.match("[mM][A-Z]", after):  # mW is not MW
        after = after.lower().removesuffix("s" * (len(after) > 2 and "/" not in after))
    sign = "-" * bool(match["open"]) + match["sign"]  # Accounts put a loss in brackets.
    return Amount(sign + match["number"], f"{before.lower()} {after}".strip(), is_familiar)
