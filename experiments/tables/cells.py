"""Reading stored results, and writing their figures as cells of Markdown tables."""

import json
from collections.abc import Iterable
from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal
from pathlib import Path
from typing import Any

from experiments.files import ROOT

Row = dict[str, str]
DATA_NAMES = {"mnist": "MNIST", "fashion-mnist": "Fashion-MNIST", "cifar-10": "CIFAR-10"}


def stored(experiment: str, name: str) -> Any:
    return read(ROOT / "experiments" / experiment / "results" / f"{name}.json")


def read(path: Path) -> Any:
    return json.loads(path.read_text("utf-8"))


def up(bound: float | None, places: int = 4) -> str:
    return _rounded(bound, places, ROUND_CEILING)


def down(bound: float | None, places: int = 4) -> str:
    return _rounded(bound, places, ROUND_FLOOR)


def _rounded(value: float | None, places: int, rounding: str) -> str:
    if value is None:
        return ""
    # From the digits in the file: the binary value of a stored 0.582 would round down to 0.581.
    return f"{Decimal(str(value)).quantize(Decimal(10) ** -places, rounding):,}"


def divergence(kl: float) -> str:
    return f"{kl:,.2f}" if kl < 100 else f"{kl:,.0f}"


def certificates(result: dict[str, Any]) -> dict[str, dict[str, Any]]:
    return {entry["id"]: entry for entry in result["certificates"]}


def upper_bound(result: dict[str, Any], key: str, places: int = 4) -> str:
    """A stored certificate's bound, or nothing if the result has no such certificate."""
    entry = certificates(result).get(key)
    if entry is None:
        return ""
    return "vacuous" if entry["vacuous"] else up(entry["bound"], places)


def markdown(rows: Iterable[Row], *, text_columns: int = 1, caption: str = "") -> str:
    """A table of the columns that hold anything. Those after `text_columns` align to the right."""
    rows = list(rows)
    columns = [name for name in max(rows, key=len) if any(row.get(name) for row in rows)]
    rule = ["---"] * text_columns + ["---:"] * (len(columns) - text_columns)
    lines = [columns, *([row.get(name, "") for name in columns] for row in rows)]
    header, *body = (f"| {' | '.join(line)} |" for line in lines)
    table = "\n".join([header, f"|{'|'.join(rule)}|", *body])
    return f"{table}\n\n{caption}" if caption else table
