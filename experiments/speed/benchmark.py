"""The benchmark's parts, each of which times public calls of esbounds."""

import functools
import json
import math
import os
import shutil
import statistics
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import jax
import numpy as np

import esbounds
from experiments.files import CHECKPOINTS
from experiments.machine import timed
from experiments.speed import counts, plain_jax
from experiments.speed.counts import Work

DRAWS_EACH = 10
BRIEF = {"prior.epochs": 1, "train.epochs": 1, "head.epochs": 1}  # speed does not need good weights
UNTRAINED = {
    "prior.fraction": 0,
    "train.posterior": "factorized",
    "train.epochs": 0,
    "head.objective": "none",
    "certify.methods": ["pac-bayes-kl"],
}
ERROR_RATE = "stochastic/zero-one/pac-bayes-kl"
Figures = dict[str, Any]


class Sizes(NamedTuple):
    repeats: int
    pass_batches: tuple[int, ...]
    epoch_batches: tuple[int, ...]  # besides the default
    mlp_examples: int
    cnn_examples: int
    many_draws: int
    settings: dict[str, Any]
    cnn: dict[str, Any]


MLP, CNN = {"model.hidden": [600, 600, 600]}, {"model.name": "cnn", "model.hidden": [256]}
FULL = Sizes(3, (64, 125, 250, 500, 1000, 3000), (500, 1000), 3000, 250, 2_000_000, MLP, CNN)
QUICK = Sizes(
    1,
    (25,),
    (25,),
    50,
    50,
    20_000,
    {"model.hidden": [16], "certify.draws": 7500},
    CNN | {"model.hidden": [16], "model.channels": [4]},
)


def seconds(works: dict[Any, Work], repeats: int) -> dict[Any, float]:
    """The median time of each work, after a first call that compiles it. They take turns."""
    times: dict[Any, list[float]] = {name: [] for name in works}
    for _ in range(repeats + 1):
        for name, work in works.items():
            started = time.perf_counter()
            jax.block_until_ready(work())
            times[name].append(time.perf_counter() - started)
    return {name: statistics.median(found[1:]) for name, found in times.items()}


class Untrained(NamedTuple):
    """A run whose posterior is its data-free prior, so that all of `data` certifies it."""

    run: esbounds.Run
    data: esbounds.Dataset

    def certifying(self, draws_each: int) -> Work:
        return lambda: esbounds.certify(self.run, self.data, draws=draws_each * len(self.data))

    def microseconds_per_draw(self, few: int, many: int, repeats: int) -> float:
        """The time that `certify` takes longer for many draws each than for few, per draw added."""
        found = seconds({each: self.certifying(each) for each in (few, many)}, repeats)
        return 1e6 * (found[many] - found[few]) / ((many - few) * len(self.data))


def on_device(x: np.ndarray, y: np.ndarray, size: int) -> list[Any]:
    """Whole batches for the plain side, which is spared the scaling and the transfers."""
    x = np.float32(x / x.max())
    starts = range(0, len(y) - size + 1, size)
    return jax.device_put([(x[start : start + size], y[start : start + size]) for start in starts])


def plain_pass(params: Any, batches: list[Any], tile: int | None) -> Work:
    return lambda: [plain_jax.errors(params, *batch, tile) for batch in batches]


def plain_epoch(params: Any, batches: list[Any]) -> Work:
    def work() -> Any:
        state = jax.tree.map(jax.numpy.array, (params, plain_jax.OPTIMISER.init(params)))
        for batch in batches:
            state = plain_jax.step(state, *batch)
        return state

    return work


class Benchmark:
    """Each public method is one part, and returns its figures."""

    def __init__(self, source: str, sizes: Sizes, folder: Path) -> None:
        self.data, self.sizes, self.folder = esbounds.load_data(source), sizes, folder
        self.source, self.config = source, esbounds.Config().with_values(sizes.settings)

    def commands(self) -> Figures:
        """Whole processes on the MLP, from an empty cache of compiled programs."""
        run, draws = self.folder / "commands", self.config.certify.draws
        settings = [f"--set={k}={json.dumps(v)}" for k, v in (BRIEF | self.sizes.settings).items()]
        with mock.patch.dict(os.environ, JAX_COMPILATION_CACHE_DIR=str(self.folder / "compiled")):
            _, train = timed("train", "--data", self.source, "--out", run, *settings)
            cold, *warm = (timed("certify", run)[1] for _ in range(1 + self.sizes.repeats))
            _, few = timed("certify", run, f"--draws={draws // 10}")
        return {
            "train_seconds": train["seconds"],
            "certify_seconds": statistics.median(cost["seconds"] for cost in warm),
            "first_certify_seconds": cold["seconds"],
            "peak_gigabytes_by_draws": {
                draws // 10: few["peak_gigabytes"],
                draws: cold["peak_gigabytes"],
            },
            "help_seconds": timed("--help")[1]["seconds"],
        }

    def small_job(self, table: Path) -> Figures:
        """`train` and `certify` on penguins.csv, against a process that fits a plain MLP."""
        fit = "-c", "import sys, experiments.speed.plain_table as t; t.fit(*sys.argv[1:])"
        plain, ours = [], []
        for _ in range(self.sizes.repeats):
            plain.append(timed(table, "species", program=fit)[1]["cpu_seconds"])
            ours.append(self._job("--data", table, "--target", "species"))
        found = sorted(ours, key=lambda job: job["cpu_seconds"])[len(ours) // 2]
        return found | {"plain_cpu_seconds": statistics.median(plain)}

    def readme_job(self) -> Figures:
        """The README's five commands on Fashion-MNIST."""
        return self._job("--data", "fashion-mnist", is_whole=True)

    def _job(self, *data: Any, is_whole: bool = False) -> Figures:
        """Whole processes with the default settings, from an empty cache of compiled programs."""
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        run, saved = folder / "run", folder / "run" / "certifications" / "0001.json"
        commands = [("train", *data, "--out", run), ("certify", run)]
        commands += [
            ("verify", saved),
            ("export", run, "--out", folder / "out"),
            ("report", run, "--out", folder / "report.html"),
        ] * is_whole
        with mock.patch.dict(os.environ, JAX_COMPILATION_CACHE_DIR=str(folder / "compiled")):
            costs = [timed(*command)[1] for command in commands]
        result = esbounds.verify(saved)
        totals = {key: sum(cost[key] for cost in costs) for key in ("seconds", "cpu_seconds")}
        return totals | {"bounds": [result[name].bound for name in result.headline]}

    def mlp(self) -> Figures:
        """A weight draw of the MLP, against a plain pass."""
        return self._draw_against_pass(self._untrained(self.sizes.mlp_examples, {}))

    def cnn(self) -> Figures:
        """A weight draw of the CNN, against a plain pass."""
        untrained = self._untrained(self.sizes.cnn_examples, self.sizes.cnn)
        return self._draw_against_pass(untrained)

    def own_model(self) -> Figures:
        """One trained MLP's error bound: built in, as a user's own, and that again in blocks."""
        return self._own_against_built_in(len(self.data), {"prior.epochs": 1 + self.sizes.repeats})

    def own_cnn(self) -> Figures:
        """The same for the CNN, on fewer examples and with a fifth of the draws."""
        settings = self.sizes.cnn | {"certify.draws": self.config.certify.draws // 5}
        return self._own_against_built_in(24 * self.sizes.cnn_examples, settings)

    def _own_against_built_in(self, examples: int, settings: dict[str, Any]) -> Figures:
        x, y = self.data.x[:examples], self.data.y[:examples]
        data, plain = esbounds.Dataset(np.float32(x / x.max()), y), {"data.scaling": "none"}
        run = self._train(data, BRIEF | plain | {"model.radius": plain_jax.RADIUS} | settings)
        asked = {"methods": "pac-bayes-kl", "draws": run.config.certify.draws}
        unseen = esbounds.Dataset(*(part[run.split.certification] for part in (data.x, data.y)))
        out = tempfile.mkdtemp(dir=self.folder)
        own = esbounds.import_posterior(
            plain_jax.logits, run.posterior, run.prior, unseen, declare="unseen", out=out
        )
        calls = {
            "built_in": lambda: esbounds.certify(run, data, **asked),
            "own": lambda: esbounds.certify(own, unseen, **asked),
            "own_in_blocks": lambda: esbounds.certify(own, unseen, block_size=128, **asked),
        }
        figures = {}
        for name, call in calls.items():
            jax.clear_caches()  # a user's model is compiled for each call, so ours is too
            started, row = time.perf_counter(), call()[ERROR_RATE]
            figures[name] = {"seconds": time.perf_counter() - started, "bound": row.bound}
        return figures

    def counts(self) -> Figures:
        """Launches and uploads of whole calls on a small MLP."""
        small = {"model.hidden": [32], "train.batch_size": len(self.data) // 200}
        untrained = self._untrained(len(self.data), small)
        certifying = untrained.certifying(math.ceil(self.sizes.many_draws / len(self.data)))
        certifying()
        training = functools.partial(
            self._train, self.data, UNTRAINED | small | {"train.epochs": 5}
        )
        training()
        return {
            "launches_for_1000_steps": counts.launches(training),
            "launches_for_the_draws": counts.launches(certifying),
            "uploads_over_the_data": counts.uploaded_bytes(certifying) / self.data.x.nbytes,
        }

    def compilations(self) -> Figures:
        """The programs that train and certify the MLP."""
        return {
            "train": counts.compilations(lambda: self._trained),
            "certify": counts.compilations(lambda: esbounds.certify(self._trained, self.data)),
        }

    def record(self) -> Figures:
        """Whole processes that certify the data-free record, with and without the quadrature."""
        run = shutil.copytree(CHECKPOINTS / "data-free-mnist", self.folder / "record")
        flags = {
            "integrated": ["--draws=300000"],
            "sampled": ["--draws=20000000", "--no-quadrature"],
        }
        figures = {}
        for name, own in flags.items():
            found = [timed("certify", run, "--json", *own) for _ in range(1 + self.sizes.repeats)]
            (row,) = (c for c in json.loads(found[0][0])["certificates"] if c["id"] == ERROR_RATE)
            times = [cost["seconds"] for _, cost in found[1:]]
            figures[name] = {"seconds": statistics.median(times), "bound": row["bound"]}
        return figures

    def large_images(self) -> Figures:
        """A whole process's cost to certify the default CNN on 224 × 224 × 3 images.

        Two virtual devices take the accelerators' branch, and each holds a copy of the weights.
        """
        x = np.random.default_rng(0).integers(256, size=(200, 224, 224, 3), dtype=np.uint8)
        file, run = self.folder / "large.npz", self.folder / "large"
        np.savez(file, x=x, y=np.arange(len(x)) % 10)
        settings = [f"--set={key}={json.dumps(value)}" for key, value in UNTRAINED.items()]
        timed("train", "--data", file, "--out", run, "--model=cnn", *settings)
        with mock.patch.dict(os.environ, JAX_PLATFORMS="cpu", JAX_NUM_CPU_DEVICES="2"):
            return timed("certify", run, "--draws=800", "--methods=all")[1]

    def epoch(self) -> Figures:
        """An epoch of each stage of the MLP's training, and the posterior's against a plain one."""
        run, by_stage = self._timed_epochs({})
        usual = run.config.train.batch_size

        def posterior(settings: dict[str, Any]) -> float:
            alone = settings | {"head.objective": "none"}
            return self._timed_epochs(alone, prior_from=run.path)[1]["posterior"]

        ours = {usual: by_stage["posterior"]}
        ours |= {size: posterior({"train.batch_size": size}) for size in self.sizes.epoch_batches}
        sampled_outputs = posterior({"train.sampling": "outputs"})
        rest = slice(round(len(self.data) * run.config.prior.fraction), None)
        x, y = self.data.x[rest], self.data.y[rest]
        works = {size: plain_epoch(run.prior.mean, on_device(x, y, size)) for size in ours}
        plain = seconds(works, self.sizes.repeats)
        return {
            "seconds_by_stage": by_stage,
            "seconds_by_batch": ours,
            "plain_by_batch": plain,
            "ratio": min(ours.values()) / min(plain.values()),
            "ratio_at_the_default_batch": ours[usual] / plain[usual],
            "the_same_with_sampled_outputs": sampled_outputs / plain[usual],
        }

    def scaling(self) -> Figures:
        """How much longer a call of `certify` takes with ten times the examples, or the draws."""
        few, many = (self._untrained(k * (self.sizes.mlp_examples // 3), {}) for k in (1, 10))
        works = {
            "once": few.certifying(DRAWS_EACH),
            "examples": many.certifying(DRAWS_EACH),
            "draws": few.certifying(10 * DRAWS_EACH),
        }
        found = seconds(works, self.sizes.repeats)
        return {f"ten_times_the_{key}": found[key] / found["once"] for key in ("examples", "draws")}

    @functools.cached_property
    def _trained(self) -> esbounds.Run:
        return self._train(self.data, BRIEF)

    def _untrained(self, examples: int, settings: dict[str, Any], **given: Any) -> Untrained:
        x, y = self.data.x[:examples], self.data.y[:examples]
        data = esbounds.Dataset(x, y, classes=int(self.data.y.max()) + 1)
        return Untrained(self._train(data, UNTRAINED | settings, **given), data)

    def _train(
        self, data: esbounds.Dataset, settings: dict[str, Any], **given: Any
    ) -> esbounds.Run:
        out = tempfile.mkdtemp(dir=self.folder)
        return esbounds.train(data, self.config.with_values(settings), out=out, **given)

    def _draw_against_pass(self, untrained: Untrained) -> Figures:
        params, data = jax.device_put(untrained.run.prior.mean), untrained.data
        sizes = [size for size in self.sizes.pass_batches if size <= len(data)]
        batches = {size: on_device(data.x, data.y, size) for size in sizes}
        tiles = (None, 4) if "convolutions" in params else (None,)  # ours gain, so theirs may too
        works = {(n, tile): plain_pass(params, batches[n], tile) for n in sizes for tile in tiles}
        found = seconds(works, self.sizes.repeats)
        plain = {n: 1e6 * min(found[n, t] for t in tiles) / (n * len(batches[n])) for n in sizes}
        ours = untrained.microseconds_per_draw(DRAWS_EACH, 2 * DRAWS_EACH, self.sizes.repeats)
        return {"microseconds": ours, "plain_by_batch": plain, "ratio": ours / min(plain.values())}

    def _timed_epochs(
        self, settings: dict[str, Any], **given: Any
    ) -> tuple[esbounds.Run, dict[str, float]]:
        """A run, and for each stage the median time from one epoch's end to the next one's."""
        ends: dict[str, list[float]] = defaultdict(list)

        def note(progress: Any) -> None:
            if progress.epoch % 1 == 0:
                ends[progress.stage].append(time.perf_counter())

        epochs = dict.fromkeys(BRIEF, 1 + self.sizes.repeats)
        unsaved = {"train.checkpoint_seconds": 1e6}
        run = self._train(self.data, epochs | unsaved | settings, on_progress=note, **given)
        return run, {stage: float(np.median(np.diff(times))) for stage, times in ends.items()}
