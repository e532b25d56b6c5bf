"""Time the whole `offpolicy evaluate` command on large logs of ten actions. Linux only.

    python -m experiments.speed.logs

Writes results/policy-benchmark.json.
"""

import multiprocessing
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv, parquet
from scipy.special import softmax

from experiments.files import write_json
from experiments.machine import hardware, timed
from experiments.policies.bandits import faulty_logger, good_target

RESULT = Path(__file__).parent / "results" / "policy-benchmark.json"
ACTIONS, REPEATS = 10, 3
LOGS = [("npz", 250_000), ("npz", 10**6), ("npz", 4 * 10**6), ("parquet", 10**6), ("csv", 10**6)]


def write_log(path: Path, n: int) -> None:
    """Writes n rows, each with probabilities of its own, which no format can compress away."""
    rng = np.random.default_rng(0)
    context, rounds = faulty_logger(0.5, ACTIONS).rounds(rng, n)
    rounds["target"] = softmax(np.log(good_target(ACTIONS)[context]) + rng.random((n, ACTIONS)), 1)
    rounds["behaviour"] *= 1 + 1e-9 * rng.random((n, ACTIONS))
    if path.suffix == ".npz":
        np.savez(path, **rounds)
        return
    columns = {name: rounds[name] for name in ("action", "reward")}
    for name in ("behaviour", "target"):
        columns |= {f"{name}_{a}": rounds[name][:, a] for a in range(ACTIONS)}
    (csv.write_csv if path.suffix == ".csv" else parquet.write_table)(pa.table(columns), path)


def measure(suffix: str, n: int) -> dict[str, object]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / f"log.{suffix}"
        # In a process of its own, since a child's peak memory starts from its parent's.
        writer = multiprocessing.Process(target=write_log, args=(path, n))
        writer.start()
        writer.join()
        costs = [timed("offpolicy", "evaluate", str(path), "--json")[1] for _ in range(REPEATS)]
    return {"format": suffix, "rows": n} | {key: max(c[key] for c in costs) for key in costs[0]}


if __name__ == "__main__":
    rows = [measure(*log) for log in LOGS]
    write_json(RESULT, {"hardware": hardware(), "slowest_of": REPEATS, "logs": rows})
    print(RESULT.read_text(), end="")
