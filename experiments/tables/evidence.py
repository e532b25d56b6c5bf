"""The tables of docs/evidence.md."""

from collections import defaultdict
from functools import partial
from typing import Any

from experiments.tables.cells import down, markdown, stored, up

Count = dict[str, Any]


def _counts(name: str) -> list[Count]:
    """One experiment's rows, with the private ones of its kind: a policy's bounds are lower."""
    private = [
        row | {"mark": " †"}
        for row in stored("coverage", "coverage-private")["rows"]
        if (row["sides"] == "lower") == (name == "coverage-off-policy")
    ]
    return stored("coverage", name)["rows"] + private


def _problem(row: Count) -> str:
    return f"`{row['problem']}`{row.get('mark', '')}"


def coverage(name: str) -> str:
    counts = [row for row in _counts(name) if row["status"] in ("certified", "conditional")]
    families = defaultdict(list)
    for row in counts:
        families[row["bound"].removeprefix("clipped ").partition(",")[0]].append(row)
    rows = []
    for family, members in families.items():
        worst = max(members, key=lambda row: (row["violations"], row["gap_used"]))
        rows.append(
            {
                "bound": family,
                "worst problem": _problem(worst),
                "violations": f"{worst['rate']:.2%}",
                "gap used": f"{max(row['gap_used'] for row in members):.2f}",
            }
        )
    caption = (
        f"Of {len(counts)} certified and conditional rows, on "
        f"{len({row['problem'] for row in counts})} problems, "
        f"**{sum(row['above_delta'] for row in counts)} are significantly above δ**. "
        f"{sum(not row['violations'] for row in counts)} never fail, and "
        f"{sum(row['vacuous'] > 0.9 for row in counts)} are vacuous on over 90% of the samples."
    )
    return markdown(rows, text_columns=2, caption=caption)


def controls(name: str) -> str:
    rows = (
        {"control": row["bound"], "problem": _problem(row), "violations": f"{row['rate']:.2%}"}
        for row in _counts(name)
        if row["status"] == "control"
    )
    return markdown(rows, text_columns=2)


def moment_conditions() -> str:
    found = stored("coverage", "moment-conditions")
    cells = {name: up(mean, 6) for name, mean in found["conditions"].items()}
    cells |= {f"{name} (control)": down(mean, 6) for name, mean in found["controls"].items()}
    return markdown({"with": name, "largest mean": mean} for name, mean in cells.items())


def formulas() -> str:
    found, rows = stored("comparison", "comparison"), defaultdict(dict)
    for loss, ours in (("bounded", "Theorem 5"), ("unbounded", "Corollary 1")):
        for rival, score in found[loss]["rivals"].items():
            rows[rival] |= {
                "rival": rival,
                f"{ours}: cells won": f"{score['share_won']:.0%}",
                f"{ours}: ratio": "{smallest_ratio:.2f} to {largest_ratio:.2f}".format_map(score),
            }
    return markdown(rows.values())


def gibbs() -> str:
    names, rows = {"theorem-8": "Theorem 8", "pac-bayes-kl": "PAC-Bayes-kl"}, defaultdict(dict)
    for run in stored("comparison", "gibbs")["rows"]:
        cell = f"{up(run['bound'])} ({run['test_error']:.4f}, {run['gamma']:,.0f})"
        rows[run["class"], run["n"]] |= {
            "class": run["class"],
            "n": f"{run['n']:,}",
            f"{names[run['method']]} (test error, γ)": cell,
        }
    return markdown(rows.values())


def any_statistic() -> str:
    return markdown(
        (
            {
                "statistic": row["statistic"],
                "Theorem 1's status": row["status"],
                "n": f"{row['n']:,}",
                "95th percentile": f"{row['simulated_95th_percentile']:.3f}",
                "Theorem 1": up(row["radius"], 3),
                "McDiarmid": up(row["mcdiarmid_radius"], 3) or "does not apply",
            }
            for row in stored("comparison", "any-statistic")["rows"]
        ),
        text_columns=2,
    )


TABLES = {
    "coverage": partial(coverage, "coverage"),
    "controls": partial(controls, "coverage"),
    "moment-conditions": moment_conditions,
    "off-policy-coverage": partial(coverage, "coverage-off-policy"),
    "off-policy-controls": partial(controls, "coverage-off-policy"),
    "formulas": formulas,
    "gibbs": gibbs,
    "any-statistic": any_statistic,
}
