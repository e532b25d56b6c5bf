"""Time esbounds against the same networks in plain jitted JAX, on whatever devices JAX finds.

    python -m experiments.speed [--data SOURCE] [--penguins FILE] [--only PART ...]
        [--quick] [--out FILE]

docs/results.md gives the method. With --only, the file keeps its other parts if they are from the
same hardware.
"""

import argparse
import json
import tempfile
from pathlib import Path

import jax

import esbounds
from experiments.files import write_json
from experiments.machine import hardware
from experiments.speed.benchmark import FULL, QUICK, Benchmark

RESULT = Path(__file__).parent / "results" / "benchmark.json"
# On a TPU a command cannot run once this process has started JAX, so the commands come first.
COMMANDS = ("commands", "small_job", "readme_job", "record", "large_images")
PARTS = (
    *COMMANDS,
    "mlp",
    "cnn",
    "counts",
    "compilations",
    "own_model",
    "own_cnn",
    "epoch",
    "scaling",
)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", metavar="SOURCE", help="images; mnist, or digits when quick")
    parser.add_argument("--penguins", type=Path, metavar="FILE", help="penguins.csv, for small_job")
    parser.add_argument("--only", nargs="+", choices=PARTS, metavar="PART")
    parser.add_argument("--quick", action="store_true", help="tiny sizes, to see that it runs")
    parser.add_argument("--out", type=Path, help="the JSON file; results/benchmark.json")
    options = parser.parse_args(arguments)
    parts = options.only or set(PARTS) - set(COMMANDS[1:] if options.quick else ())
    if "small_job" in parts and not options.penguins:
        parser.error("small_job needs --penguins; or name other parts with --only")
    source = options.data or ("digits" if options.quick else "mnist")
    print("timing", Path(esbounds.__file__).parent, flush=True)
    figures = {}
    with tempfile.TemporaryDirectory() as folder:
        benchmark = Benchmark(source, QUICK if options.quick else FULL, Path(folder))
        for part in (part for part in PARTS if part in parts):
            exact = json.dumps(
                getattr(benchmark, part)(*[options.penguins] * (part == "small_job"))
            )
            figures[part] = json.loads(exact, parse_float=lambda text: float(f"{float(text):.4g}"))
            print(part, json.dumps(figures[part]), flush=True)
    machine = hardware() | {"devices": f"{jax.device_count()} {jax.devices()[0].device_kind}"}
    print(json.dumps(machine))
    if out := options.out or (None if options.quick or options.data else RESULT):
        setting = {"hardware": machine, "data": source}
        kept = json.loads(out.read_text()) if out.exists() else {}
        write_json(out, (kept if setting.items() <= kept.items() else setting) | figures)


if __name__ == "__main__":
    main()
