"""The Markdown table and the figure that set each objective against each certificate."""

import itertools
import re
from pathlib import Path
from typing import Any

import matplotlib as mpl
from matplotlib.figure import Figure

from experiments.tables.cells import up

Row = dict[str, Any]
COLUMNS = {
    "stochastic/cross-entropy/efron-stein/sharp": "Corollary 1",
    "stochastic/cross-entropy/pac-bayes-kl": "PAC-Bayes-kl",
    "stochastic/cross-entropy/unexpected-bernstein": "unexpected Bernstein",
    "stochastic/cross-entropy/betting": "betting",
    "prior/cross-entropy/hold-out": "hold-out",
    "stochastic/zero-one/theorem-5/sharp": "Theorem 5",
    "stochastic/zero-one/pac-bayes-kl": "PAC-Bayes-kl",
    "stochastic/zero-one/catoni": "Catoni",
    "prior/zero-one/hold-out": "hold-out",
}
LOSSES = {"cross-entropy": "cross-entropy", "zero-one": "error"}
STYLES = {
    "Corollary 1": "oC0",
    "Theorem 5": "oC9",
    "PAC-Bayes-kl": "sC1",
    "unexpected Bernstein": "^C2",
    "betting": "DC3",
    "Catoni": "vC4",
    "hold-out": "--k",
    "test error": "xC7",
}


def as_markdown(rows: list[Row]) -> str:
    bounds = [f"{LOSSES[key.split('/')[1]]}: {name}" for key, name in COLUMNS.items()]
    lines = [["data", "config", "objective", "status", "KL", *bounds, "test error"]]
    lines.append(["---"] * 4 + ["---:"] * (len(bounds) + 2))
    for row in rows:
        names = [_as_text(row[key]) for key in ("data", "config")]
        test = "" if row["test_error"] is None else f"{row['test_error']:.4f}"
        cells = [_cell(row, key) for key in COLUMNS]
        lines.append([*names, row["objective"], row["status"], f"{row['kl']:,.2f}", *cells, test])
    table = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    deltas = {_as_text(row["config"]): row["delta"] for row in rows}
    return f"{table}\n\nδ is {', '.join(f'{delta} for {name}' for name, delta in deltas.items())}."


def _cell(row: Row, key: str) -> str:
    if key not in row["bounds"]:
        return ""
    if key in row["vacuous"]:
        return "vacuous"
    return up(row["bounds"][key])


def _as_text(name: str) -> str:
    return re.sub(r"([^\w\s.-]|_)", lambda found: f"&#{ord(found[0])};", " ".join(name.split()))


@mpl.rc_context({"text.parse_math": False, "font.size": 9})
def draw(rows: list[Row], path: Path) -> None:
    settings = itertools.groupby(rows, _title)
    groups = [(title, list(group)) for title, group in settings]
    figure = Figure((max(7, 2.9 * len(groups)), 5.6), layout="constrained")
    panels, handles = figure.subplots(2, len(groups), sharex=True, squeeze=False), {}
    for line, (loss, label) in zip(panels, LOSSES.items(), strict=True):
        line[0].set_ylabel(f"bound on the {label}")
        for panel, (title, group) in zip(line, groups, strict=True):
            for name, values in _series(group, loss).items():
                if any(value is not None for value in values):
                    objectives = [row["objective"] for row in group]
                    (handles[name],) = panel.plot(
                        objectives, values, STYLES[name], fillstyle="none"
                    )
            panel.set(title=title if loss == "cross-entropy" else "", xlim=(-0.4, 2.4))
            panel.grid(axis="y", alpha=0.3)
    figure.supxlabel("trained against (vacuous bounds are left out)", fontsize=9)
    figure.legend(handles.values(), handles.keys(), loc="outside upper center", ncols=len(handles))
    figure.savefig(path, dpi=110)


def _title(row: Row) -> str:
    return f"{row['data']}, {row['config']}" + "\n(conditional)" * (row["status"] == "conditional")


def _series(group: list[Row], loss: str) -> dict[str, list[float | None]]:
    series = {
        name: [None if key in row["vacuous"] else row["bounds"].get(key) for row in group]
        for key, name in COLUMNS.items()
        if key.split("/")[1] == loss
    }
    if loss == "zero-one":
        series["test error"] = [row["test_error"] for row in group]
    return series
