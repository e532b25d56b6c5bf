"""Count how often each bound fails, on problems whose true risk is known exactly.

    python experiments/coverage.py [--off-policy] [--repetitions N] [--out FILE]

Exits with 1 if a certified or conditional bound fails significantly more often than δ, or if a
control, which breaks a condition on purpose, does not. docs/evidence.md explains the columns.
"""

import argparse
import functools
import json
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from coverage_bounds import Rule
from coverage_offpolicy import OFF_POLICY_PROBLEMS
from coverage_problems import PROBLEMS, Problem
from coverage_trials import DELTA
from scipy.stats import binomtest

RESULT = Path(__file__).resolve().parent / "results" / "coverage.json"
OFF_POLICY_RESULT = RESULT.with_name("coverage-off-policy.json")
REPETITIONS = 10_000
FALSE_ALARM = 0.01  # of the whole table; each row is tested at an equal share of it

Row = dict[str, Any]


def measure(problems: dict[str, Problem], repetitions: int) -> list[Row]:
    rows = [row for name in problems for row in _rows_of(name, problems[name], repetitions)]
    for row in rows:
        test = binomtest(row["violations"], repetitions, DELTA, alternative="greater")
        row["above_delta"] = bool(test.pvalue < FALSE_ALARM / len(rows))
    return rows


def is_wrong(row: Row) -> bool:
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


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--off-policy", action="store_true", help="the off-policy bounds instead")
    parser.add_argument("--repetitions", type=int, default=REPETITIONS, metavar="N")
    parser.add_argument("--out", type=Path, help="the JSON file; a full run's is in results/")
    options = parser.parse_args(arguments)
    if options.repetitions < 1:
        parser.error("--repetitions must be at least 1")
    problems = OFF_POLICY_PROBLEMS if options.off_policy else PROBLEMS
    result = OFF_POLICY_RESULT if options.off_policy else RESULT
    rows = measure(problems, options.repetitions)
    print(as_markdown(rows))
    if out := options.out or (result if options.repetitions == REPETITIONS else None):
        out.write_text(as_json(problems, rows, options.repetitions), encoding="utf-8")
    wrong = [row for row in rows if is_wrong(row)]
    for row in wrong:
        message = "{problem}: {bound} ({status}) fails in {rate:.2%} of the repetitions"
        print(message.format(**row), file=sys.stderr)
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
