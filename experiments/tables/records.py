"""The records beside the published figures: a row for each run of `experiments.records`."""

from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import esbounds
from experiments.files import ROOT
from experiments.records.__main__ import TABLES as RUNS
from experiments.tables.cells import (
    DATA_NAMES,
    Row,
    certificates,
    divergence,
    markdown,
    read,
    upper_bound,
)

FOLDER = ROOT / "experiments" / "records"
PUBLISHED = read(FOLDER / "published.json")
NOT_RUN = "not run"


class Record(NamedTuple):
    name: str
    source: str
    config: esbounds.Config
    result: dict[str, Any] | None

    @property
    def key(self) -> str:
        """The config fixes which certificate is the record, so none is picked by its value."""
        method = "catoni" if self.config.train.objective == "catoni" else "pac-bayes-kl"
        return f"stochastic/zero-one/{method}"


def records_of(table: str, results: Path = FOLDER / "results") -> list[Record]:
    found = []
    for name, commands in RUNS[table]:
        path, config = results / f"{name}.json", esbounds.Config.from_toml(FOLDER / commands.config)
        found.append(Record(name, commands.data, config, read(path) if path.exists() else None))
    return found


def full_table(table: str, results: Path = FOLDER / "results") -> str:
    records = records_of(table, results)
    costs = [record.result["cost"] for record in records if record.result]
    return markdown(map(_row, records), caption=_hardware(costs) if costs else "")


def headline(results: Path = FOLDER / "results") -> str:
    on_wavelets = [r for r in records_of("last-layer", results) if not r.config.prior.fraction]
    rows = (
        {
            "data": DATA_NAMES.get(record.source, record.source),
            "prior": _prior(record.config),
            "stochastic": "a last layer on fixed wavelets"
            if record in on_wavelets
            else "all weights",
            **_bound_and_status(record),
            "published": _published(record.name, with_delta=True),
        }
        for record in [*records_of("whole", results), *on_wavelets]
    )
    return markdown(rows, text_columns=3)


def ideas(results: Path = FOLDER / "results") -> str:
    """Each data-free record, beside its variants that lack one idea after another."""
    found = {r.name: r for table in RUNS for r in records_of(table, results)}
    columns = {
        "`gradient-spectrum`": "-gradients",
        "wavelets": "-one-scale",
        "and a scale for each group": "-factorized",
        "and rotated": "",
    }

    def bound(name: str) -> str:
        record = found.get(name)
        return upper_bound(record.result, record.key) if record and record.result else NOT_RUN

    names = [name.removesuffix("-factorized") for name in found if name.endswith("-factorized")]
    return markdown(
        {"record": f"`{name}`"} | {title: bound(name + end) for title, end in columns.items()}
        for name in names
    )


def _prior(config: esbounds.Config) -> str:
    prior = config.prior
    if not prior.fraction:
        return "data-free"
    is_augmented = prior.shift_probability or prior.mirror or prior.warp
    return f"learnt on {prior.fraction:.0%}" + ", augmented" * bool(is_augmented)


def sources() -> str:
    rows = (
        {
            "source": f'{authors}, "{source["title"]}"',
            "its figures are taken from": source["taken_from"],
            "δ": str(source["delta"] or "not known"),
        }
        for authors, source in PUBLISHED["sources"].items()
    )
    return markdown(rows, text_columns=2)


def _row(record: Record) -> Row:
    row = {"run": f"`{record.name}`", "bound": NOT_RUN, "published": _published(record.name)}
    if (result := record.result) is None:
        return row
    entry, test_errors = certificates(result)[record.key], result.get("test_errors")
    return row | {
        "bound": f"**{upper_bound(result, record.key)}**",
        "status": entry["status"],
        "n": f"{entry['n']:,}",
        "KL": divergence(entry["kl"]),
        "test error": f"{test_errors['stochastic']:.4f}" if test_errors else "",
        "cross-entropy": upper_bound(result, "stochastic/cross-entropy/efron-stein/sharp"),
        "hold-out": upper_bound(result, "prior/zero-one/hold-out"),
        "its mean's": upper_bound(result, "prior-mean/zero-one/hold-out"),
        "CPU minutes": _minutes(result["cost"]),
    }


def _bound_and_status(record: Record) -> Row:
    if record.result is None:
        return {"esbounds": NOT_RUN, "status": ""}
    status = certificates(record.result)[record.key]["status"]
    return {"esbounds": f"**{upper_bound(record.result, record.key)}**", "status": status}


def _published(name: str, *, with_delta: bool = False) -> str:
    cells = []
    for authors, (figure, what) in PUBLISHED["beside"].get(name, {}).items():
        delta = f", δ = {PUBLISHED['sources'][authors]['delta']}" if with_delta else ""
        cells.append(f"{figure} ({authors}{delta}: {what})")
    return "; ".join(cells)


def _minutes(cost: dict[str, Any]) -> str:
    steps = cost["train"], cost["certify"]
    if all("cpu_seconds" in step for step in steps):
        return "≥ " * cost["resumed"] + f"{sum(step['cpu_seconds'] for step in steps) / 60:.1f}"
    return f"≤ {cost['cores'] * sum(step['seconds'] for step in steps) / 60:.1f}"


def _hardware(costs: list[dict[str, Any]]) -> str:
    processors = "; ".join(sorted({cost["processor"] for cost in costs}))
    peak = max(cost[step]["peak_gigabytes"] for cost in costs for step in ("train", "certify"))
    return f"Peak memory: {peak:.1f} GB. Hardware: {processors}."


TABLES = {name: partial(full_table, name) for name in RUNS} | {
    "headline": headline,
    "ideas": ideas,
    "sources": sources,
}
