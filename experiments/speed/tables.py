"""Time reading a CSV table against `pyarrow.csv.read_csv`, at two sizes each. Linux only.

    python -m experiments.speed.tables

Writes results/table-benchmark.json.
"""

import resource
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv

from esbounds import load_data
from experiments.files import write_json
from experiments.machine import hardware

RESULT = Path(__file__).parent / "results" / "table-benchmark.json"
SHAPES, REPEATS = [(500_000, 20), (5_000, 2_000), (5_000_000, 20), (5_000, 20_000)], 3
WIDEST_FOR_PYARROW = 2_000  # at ten times that, its default blocks take minutes and over 10 GB


def write_table(path: Path, rows: int, width: int) -> None:
    """Writes normal numbers with six decimals, and a label."""
    rng = np.random.default_rng(0)
    columns = {f"x{i}": rng.normal(size=rows).round(6) for i in range(width)}
    csv.write_csv(pa.table(columns | {"y": rng.integers(2, size=rows)}), path)


def cpu_seconds(read: Callable[[], Any]) -> float:
    times = []
    for _ in range(REPEATS):
        started = time.process_time()
        read()
        times.append(time.process_time() - started)
    return round(statistics.median(times), 2)


def measure(path: Path, beside_pyarrow: bool) -> dict[str, float | None]:
    own = cpu_seconds(lambda: load_data(path, target="y"))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    return {
        "cpu_seconds": own,
        "pyarrow_cpu_seconds": cpu_seconds(lambda: csv.read_csv(path)) if beside_pyarrow else None,
        "file_gigabytes": round(path.stat().st_size / 1e9, 2),
        "peak_gigabytes": round(peak / 1e9, 2),
    }


if __name__ == "__main__":
    tables = []
    # Each step has a process of its own, so that its peak memory is its own.
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, max_tasks_per_child=1) as pool,
    ):
        for rows, width in SHAPES:
            pool.submit(write_table, path := Path(folder) / "table.csv", rows, width).result()
            found = pool.submit(measure, path, width <= WIDEST_FOR_PYARROW).result()
            tables.append({"rows": rows, "columns": width} | found)
            print(tables[-1], flush=True)
    write_json(RESULT, {"hardware": hardware(), "median_of": REPEATS, "tables": tables})
