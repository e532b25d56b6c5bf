"""Counting how often each bound fails on a table of problems, and judging the counts."""

import argparse
import functools
import json
import math
import sys
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import binomtest

from experiments.coverage.rules import Rule, Table
from experiments.coverage.trials import DELTA

RESULTS = Path(__file__).parent / "results"
REPETITIONS = 10_000
FALSE_ALARM = 0.01  # of the whole table; each row is tested at an equal share of it

Row = dict[str, Any]


class Problem(NamedTuple):
    """A sampler whose truth is known, and its tables of bounds by status."""

    description: str
    draw: Callable[[np.random.Generator], Any]  # one hashable trial, which has a `truth`
    tables: dict[str, Table]
    vacuous_from: float = math.inf  # chance, or else the largest loss


def measure(problems: dict[str, Problem], repetitions: int) -> list[Row]:
    """One row for each bound on each problem, with whether it fails more often than δ."""
    rows = [row for name in problems for row in _rows_of(name, problems[name], repetitions)]
    for row in rows:
        test = binomtest(row["violations"], repetitions, DELTA, alternative="greater")
        row["above_delta"] = bool(test.pvalue < FALSE_ALARM / len(rows))
    return rows


def is_wrong(row: Row) -> bool:
    """Whether a bound fails too often, or a control does not."""
    return row["status"] != "estimate" and row["above_delta"] != (row["status"] == "control")


def _rows_of(name: str, problem: Problem, repetitions: int) -> Iterator[Row]:
    # Seeded by name, so that a new problem leaves the others' samples as they were.
    rng = np.random.default_rng(zlib.crc32(name.encode()))
    trials = [problem.draw(rng) for _ in range(repetitions)]
    for status, table in problem.tables.items():
        for bound, rule in table.items():
            figures = _figures(rule, trials, problem.vacuous_from)
            yield {"problem": name, "bound": bound, "status": status, **figures}


def _figures(rule: Rule, trials: list[Any], vacuous_from: float) -> Row:
    centre, upper, lower = np.array(list(map(functools.cache(rule), trials))).T
    truth = np.array([trial.truth for trial in trials])
    violations = int(np.sum(~((lower <= truth) & (truth <= upper))))  # a NaN counts as one
    interval = binomtest(violations, len(trials)).proportion_ci(0.95, method="exact")
    has_upper, has_lower = np.isfinite(upper).all(), np.isfinite(lower).all()
    end, sign = (upper, 1) if has_upper else (lower, -1)
    used = sign * (truth - centre) / np.maximum(sign * (end - centre), 1e-12)
    return {
        "sides": "both" if has_upper and has_lower else "upper" if has_upper else "lower",
        "violations": violations,
        "rate": violations / len(trials),
        "interval": [_short(interval.low), _short(interval.high)],
        "truth": _short(np.median(truth)),
        "slack": _short(np.median(sign * (end - truth))),
        "gap_used": _short(np.quantile(used, 1 - DELTA)),
        "vacuous": float(np.mean(upper >= vacuous_from if has_upper else lower <= 0)),
    }


def _short(value: float) -> float:
    return float(f"{value:.4g}")


def as_markdown(rows: list[Row]) -> str:
    header = "problem | bound | status | sides | violations | rate | 95% interval | truth | slack"
    header += " | gap used | vacuous | verdict"
    lines = [header, " | ".join(["---"] * (header.count("|") + 1))]
    for row in rows:
        verdict = "WRONG" if is_wrong(row) else "fails" if row["above_delta"] else "passes"
        lines.append(
            "{problem} | {bound} | {status} | {sides} | {violations} | {rate:.2%} | "
            "{interval[0]:.2%} to {interval[1]:.2%} | {truth:.3g} | {slack:.3g} | {gap_used:.2f} | "
            "{vacuous:.0%} | {verdict}".format(**row, verdict=verdict)
        )
    return "\n".join(f"| {line} |" for line in lines)


def as_json(problems: dict[str, Problem], rows: list[Row], repetitions: int) -> str:
    described = {name: problem.description for name, problem in problems.items()}
    settings = {"delta": DELTA, "repetitions": repetitions, "false_alarm": FALSE_ALARM}
    document = json.dumps({**settings, "problems": described, "rows": None}, indent=2)
    # One row a line keeps the file short and its diffs readable.
    listed = ",\n".join(f"    {json.dumps(row, ensure_ascii=False)}" for row in rows)
    return document.replace('"rows": null', f'"rows": [\n{listed}\n  ]') + "\n"


def main(problems: dict[str, Problem], result: Path, arguments: list[str] | None = None) -> int:
    """Prints the table, and returns 1 if a row is wrong. A full run is written to `result`."""
    parser = argparse.ArgumentParser(description="Count how often each bound fails.")
    parser.add_argument("--repetitions", type=int, default=REPETITIONS, metavar="N")
    parser.add_argument("--out", type=Path, help=f"the JSON file; a full run's is {result.name}")
    options = parser.parse_args(arguments)
    if options.repetitions < 1:
        parser.error("--repetitions must be at least 1")
    rows = measure(problems, options.repetitions)
    print(as_markdown(rows))
    if out := options.out or (result if options.repetitions == REPETITIONS else None):
        out.write_text(as_json(problems, rows, options.repetitions), encoding="utf-8")
    wrong = [row for row in rows if is_wrong(row)]
    for row in wrong:
        message = "{problem}: {bound} ({status}) fails in {rate:.2%} of the repetitions"
        print(message.format(**row), file=sys.stderr)
    return 1 if wrong else 0
