"""Time esbounds against the same networks in plain jitted JAX, on whatever devices JAX finds.

    python experiments/benchmark.py [--data SOURCE] [--only PART ...] [--quick] [--out FILE]

Each ratio comes from one run, with its two sides compiled beforehand. To time the passes apart from
the commands, this reads the library's private parts. With --only, the file keeps its other parts if
they are from the same hardware.
"""

import argparse
import contextlib
import functools
import json
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

# The timed commands need room on the accelerator beside this process.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

import jax
import numpy as np
import plain_jax
from machine import hardware, timed

import esbounds
from esbounds.core.losses import cross_entropy, zero_one
from esbounds.data.scaling import Examples
from esbounds.devices.layout import job_layout
from esbounds.measure import margins, passes
from esbounds.measure.moments import moments_of_one
from esbounds.training.loop import epochs_after, first_epoch
from esbounds.training.stages import PosteriorStage

RESULT = Path(__file__).resolve().parent / "results" / "benchmark.json"
DRAWS_EACH = 10
BRIEF = {"prior.epochs": 1, "train.epochs": 1, "head.epochs": 1}  # speed does not need good weights
COMPILED_PASSES = {
    passes: ("sampled_outputs", "fixed_outputs", "_losses_of"),
    margins: ("_logits_and_norm",),
}
Work = Callable[[], Any]
Figures = dict[str, Any]


class Sizes(NamedTuple):
    repeats: int
    batches: tuple[int, ...]
    mlp_examples: int
    cnn_examples: int
    general_examples: int
    settings: dict[str, Any]


FULL = Sizes(3, (64, 125, 250, 500, 1000, 3000), 3000, 500, 2, {})
QUICK = Sizes(1, (25,), 50, 50, 2, {"model.hidden": [16], "certify.draws": 7500})


def seconds(works: dict[Any, Work], repeats: int) -> dict[Any, float]:
    """Each one's median, after a first call that compiles it."""
    times: dict[Any, list[float]] = {name: [] for name in works}
    for _ in range(repeats + 1):
        for name, work in works.items():
            started = time.perf_counter()
            jax.block_until_ready(work())
            times[name].append(time.perf_counter() - started)
    return {name: statistics.median(found[1:]) for name, found in times.items()}


def first(run: esbounds.Run, data: esbounds.Dataset, count: int) -> Examples:
    return run.examples(data.x, data.y, np.arange(count))


def on_device(examples: Examples, size: int) -> list[Any]:
    """The plain side is spared the scaling and the transfers, and a last short batch."""
    starts = range(0, len(examples) - size + 1, size)
    return jax.device_put([examples.batch(start + np.arange(size)) for start in starts])


def drawing(run: esbounds.Run, examples: Examples, draws_each: int = DRAWS_EACH) -> Work:
    given = run.model, (cross_entropy, zero_one), run.prior, examples
    options = {"draws_each": draws_each, "key": jax.random.key(0)}
    return lambda: moments_of_one(passes.sampled_losses(*given, **options))


def per_draw(run: esbounds.Run, examples: Examples, sizes: Sizes) -> Figures:
    params = jax.device_put(run.prior.mean)
    batches = {size: on_device(examples, size) for size in sizes.batches if size <= len(examples)}
    tiles = (None, 4) if "convolutions" in params else (None,)  # ours gain by that, so theirs may
    works: dict[Any, Work] = {
        (size, tile): lambda own=own, tile=tile: [plain_jax.errors(params, *b, tile) for b in own]
        for size, own in batches.items()
        for tile in tiles
    }
    found = seconds(works | {"ours": drawing(run, examples)}, sizes.repeats)
    plain = {
        size: 1e6 * min(found[size, tile] for tile in tiles) / (size * len(own))
        for size, own in batches.items()
    }
    ours = 1e6 * found["ours"] / (len(examples) * DRAWS_EACH)
    return {"microseconds": ours, "plain_by_batch": plain, "ratio": ours / min(plain.values())}


class Benchmark:
    def __init__(self, source: str, sizes: Sizes, folder: Path) -> None:
        self.data, self.sizes, self.folder = esbounds.load_data(source), sizes, folder
        self.source, self.config = source, esbounds.Config().with_values(BRIEF | sizes.settings)

    def certify(self) -> Figures:
        """It comes first, since on a TPU a command cannot run once this process has started JAX."""
        settings = [f"--set={k}={json.dumps(v)}" for k, v in (BRIEF | self.sizes.settings).items()]
        command = "certify", self.folder / "mlp", "--json"
        with mock.patch.dict(os.environ, JAX_COMPILATION_CACHE_DIR=str(self.folder / "compiled")):
            timed("train", "--data", self.source, "--out", self.folder / "mlp", *settings)
            cold, *warm = (timed(*command)[1] for _ in range(1 + self.sizes.repeats))
            draws = self.config.certify.draws // 5
            few, many = (timed(*command, f"--draws={k * draws}")[1] for k in (1, 10))
        whole = statistics.median(cost["seconds"] for cost in warm)
        alone = self._compiled_passes()
        return {
            "seconds": whole,
            "first_time_seconds": cold["seconds"],
            "passes_seconds": alone,
            "ratio": whole / alone,
            "peak_gigabytes_by_draws": {
                draws: few["peak_gigabytes"],
                10 * draws: many["peak_gigabytes"],
            },
            "help_seconds": timed("--help")[1]["seconds"],
        }

    def mlp(self) -> Figures:
        return per_draw(self._mlp, first(self._mlp, self.data, self.sizes.mlp_examples), self.sizes)

    def cnn(self) -> Figures:
        run = self._untrained("cnn", {"model.name": "cnn"})
        return per_draw(run, first(run, self.data, self.sizes.cnn_examples), self.sizes)

    def general(self) -> Figures:
        """The same MLP as a user's own model, for which every weight is drawn."""
        built_in, sizes = self._mlp.model, self.sizes
        own = esbounds.OwnModel(built_in.apply, built_in.init)
        run = self._untrained("own", {"model.hidden": None}, model=own)
        counts = {self._mlp: sizes.mlp_examples, run: sizes.general_examples}
        draws = 12  # which fill the general path's chunks, of three
        works = {run: drawing(run, first(run, self.data, n), draws) for run, n in counts.items()}
        found = seconds(works, sizes.repeats)
        ours, general = (1e6 * found[run] / (n * draws) for run, n in counts.items())
        return {"microseconds": ours, "general_microseconds": general, "ratio": ours / general}

    def epoch(self) -> Figures:
        run = self._mlp
        examples = run.examples(self.data.x, self.data.y, run.split.certification)
        usual = run.config.train.batch_size
        works = {("outputs", usual): self._posterior_epoch(examples, {"train.sampling": "outputs"})}
        for size in {usual, *(size for size in self.sizes.batches if size > usual)}:
            works["ours", size] = self._posterior_epoch(examples, {"train.batch_size": size})
            works["plain", size] = self._plain_epoch(examples, size)
        found = dict(sorted(seconds(works, self.sizes.repeats).items()))
        ours, plain = (
            {size: time for (whose, size), time in found.items() if whose == side}
            for side in ("ours", "plain")
        )
        return {
            "seconds_by_batch": ours,
            "plain_by_batch": plain,
            "ratio": min(ours.values()) / min(plain.values()),
            "ratio_at_the_default_batch": ours[usual] / plain[usual],
            "the_same_with_sampled_outputs": found["outputs", usual] / plain[usual],
        }

    def scaling(self) -> Figures:
        few, many = (first(self._mlp, self.data, k * self.sizes.mlp_examples // 3) for k in (1, 10))
        works = {
            "once": drawing(self._mlp, few),
            "examples": drawing(self._mlp, many),
            "draws": drawing(self._mlp, few, 10 * DRAWS_EACH),
        }
        found = seconds(works, self.sizes.repeats)
        return {f"ten_times_the_{key}": found[key] / found["once"] for key in ("examples", "draws")}

    @functools.cached_property
    def _mlp(self) -> esbounds.Run:
        if (self.folder / "mlp").exists():
            return esbounds.load_run(self.folder / "mlp")
        return self._untrained("mlp", {"prior.fraction": 0.5})

    def _untrained(self, name: str, settings: dict[str, Any], **given: Any) -> esbounds.Run:
        nothing = {"prior.fraction": 0, "train.epochs": 0, "head.objective": "none"}
        config = self.config.with_values(nothing | settings)
        return esbounds.train(self.data, config, out=self.folder / name, **given)

    def _compiled_passes(self) -> float:
        """The time inside the compiled programs of one `certify`, each waited for."""
        spent: list[float] = []

        def waited_for(program: Callable[..., Any], *arguments: Any) -> Any:
            started = time.perf_counter()
            result = jax.block_until_ready(program(*arguments))
            spent.append(time.perf_counter() - started)
            return result

        totals = []
        with contextlib.ExitStack() as patches:
            for module, names in COMPILED_PASSES.items():
                for name in names:
                    timer = functools.partial(waited_for, getattr(module, name))
                    patches.enter_context(mock.patch.object(module, name, timer))
            for _ in range(1 + self.sizes.repeats):
                spent.clear()
                esbounds.certify(self._mlp, self.data)
                totals.append(sum(spent))
        return statistics.median(totals[1:])

    def _posterior_epoch(self, examples: Examples, settings: dict[str, Any]) -> Work:
        run = self._mlp
        config = run.config.with_values({"train.epochs": 1} | settings)
        stage, prior = PosteriorStage(run.model, config, len(examples)), run.prior
        start = first_epoch(stage, prior)
        return lambda: next(epochs_after(start, stage, prior, examples, lambda _: None)).state

    def _plain_epoch(self, examples: Examples, size: int) -> Work:
        batches, mean = on_device(examples, size), self._mlp.prior.mean

        def work() -> Any:
            state = jax.tree.map(jax.numpy.array, (mean, plain_jax.OPTIMISER.init(mean)))
            for batch in batches:
                state = plain_jax.step(state, *batch)
            return state

        return work


PARTS = ("certify", "mlp", "cnn", "general", "epoch", "scaling")


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", metavar="SOURCE", help="images; mnist, or digits when quick")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS, metavar="PART")
    parser.add_argument("--quick", action="store_true", help="tiny sizes, to see that it runs")
    parser.add_argument("--out", type=Path, help="the JSON file; results/benchmark.json")
    options = parser.parse_args(arguments)
    source = options.data or ("digits" if options.quick else "mnist")
    figures = {}
    with tempfile.TemporaryDirectory() as folder:
        benchmark = Benchmark(source, QUICK if options.quick else FULL, Path(folder))
        for part in (part for part in PARTS if part in options.only):
            exact = json.dumps(getattr(benchmark, part)())
            figures[part] = json.loads(exact, parse_float=lambda text: float(f"{float(text):.4g}"))
            print(part, json.dumps(figures[part]), flush=True)
    machine = hardware() | {"devices": job_layout().description}
    print(json.dumps(machine))
    if out := options.out or (None if options.quick or options.data else RESULT):
        setting = {"hardware": machine, "data": source}
        kept = json.loads(out.read_text()) if out.exists() else {}
        kept = kept if setting.items() <= kept.items() else setting
        out.write_text(json.dumps(kept | figures, indent=2) + "\n")


if __name__ == "__main__":
    main()
