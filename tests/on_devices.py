"""What test_devices.py runs in new processes, since JAX fixes its devices when it starts."""

import contextlib
import functools
import io
import itertools
import json
import os
import sys
import types
from pathlib import Path

import jax
import numpy as np
from flax import nnx
from jax._src.lib import _jax
from support import blobs, losses_of, own_draws, random_gaussian, small_config, unscaled

import esbounds
from esbounds.cli import main
from esbounds.core.measure import passes
from esbounds.models.built_in import BuiltIn
from esbounds.models.tasks import Policy
from esbounds.offpolicy.learning.feedback import drawn_policies
from esbounds.runs import writer
from esbounds.training import folder, loop, trainer

POLICY = BuiltIn((), (5,), Policy(3), np.inf)


def policies(n=11):
    examples = unscaled(np.random.default_rng(0).normal(size=(n, 5)), np.zeros(n, int))
    weights = random_gaussian(POLICY, 0, 0.3)
    return drawn_policies(POLICY, weights, examples, draws=9, key=jax.random.key(0))


def exact_target(output, target):
    return target


def measurements():
    """Of 301 equal examples, so that only their noise and their float64 targets differ."""
    examples = unscaled(np.ones((301, 5)), 1 + 1e-12 * np.arange(301))
    losses = (lambda output, _: abs(output[0]).astype(float), exact_target)
    drawn = own_draws(POLICY, random_gaussian(POLICY, 0, 0.3), examples, 1)
    noisy, targets = losses_of(drawn, losses, examples.y)[..., 0].tolist()
    found = {"noisy": noisy, "targets": targets, "policies": np.array(list(policies())).tolist()}
    return found | {"own loss": [own_loss_bound(size) for size in (1, 7)]}


def own_loss_bound(block_size):
    def loss(table, batch):
        return jax.nn.sigmoid((table[batch["token"]] * batch["x"]).sum(axis=1))

    x, weights = np.random.default_rng(0).normal(size=(301, 2)), esbounds.Gaussian(np.eye(2), 1.0)
    examples, how = {"x": x, "token": np.arange(301) % 2}, {"draws": 900, "block_size": block_size}
    return esbounds.certify_posterior(loss, weights, weights, examples, **how)[0].bound


def four_devices():
    found, steps, launch = {}, loop.steps, passes.launch

    def watched_steps(stage, *arguments):
        if stage.name not in found:
            found[stage.name] = steps.jitted.lower(stage, *arguments).compile().as_text()
        return steps(stage, *arguments)

    def watched_launch(*arguments):
        if "pass" not in found:
            found["pass"] = launch.jitted.lower(*arguments).compile().as_text()
            found["chunk"] = arguments[4].height * arguments[4].width
        return launch(*arguments)

    loop.steps = watched_steps
    run = esbounds.train(blobs(), small_config(), out="run")
    passes.launch = watched_launch
    esbounds.certify(run, blobs())
    return found | measurements() | {"compiled steps": steps.quick._cache_size()}


def under_a_mesh():
    def bounds(name, **given):
        config = small_config({"model.hidden": None if given else [16], "prior.epochs": 1})
        esbounds.train(blobs(), config, out=name, **given)
        run = esbounds.load_run(name, **given)
        return [c.bound for c in esbounds.certify(run, blobs(), methods="pac-bayes-kl")]

    def network(annotate):
        def make(rngs):
            first = nnx.Linear(5, 8, kernel_init=annotate(nnx.initializers.normal()), rngs=rngs)
            return nnx.Sequential(first, nnx.relu, nnx.Linear(8, 3, rngs=rngs))

        return make

    found = {"built-in": bounds("a"), "plain": bounds("b", model=network(lambda init: init))}
    annotated = network(lambda init: nnx.with_partitioning(init, (None, "model")))
    with jax.set_mesh(jax.make_mesh((2,), ("model",))):
        found["built-in under a mesh"] = bounds("c")
        found["annotated"] = bounds("d", model=annotated)
        sharded = annotated(nnx.Rngs(0))
        assert not sharded.layers[0].kernel[...].is_fully_replicated
        config = small_config({"model.hidden": None, "prior.epochs": 1})
        run = esbounds.train(blobs(), config, out="e", model=sharded, declare="initial")
        esbounds.certify(run, blobs(), methods="pac-bayes-kl")
    return found


def command(line):
    sys.argv, errors = ["esbounds", *line.split()], io.StringIO()
    try:
        with contextlib.redirect_stderr(errors):
            main()
    except SystemExit as stop:
        return stop.code, errors.getvalue()


def one_of_two_processes():
    # Left alone, the CPU collectives listen on whatever address the host's name has.
    _jax.make_gloo_tcp_collectives = functools.partial(
        _jax.make_gloo_tcp_collectives, hostname="127.0.0.1"
    )
    index = int(os.environ["ESBOUNDS_PROCESS_INDEX"])
    if index:  # it has nothing to write with
        writer.write_manifest = writer.save_arrays = folder.locked = None
    # Only the second process's clock says that checkpoints are due.
    trainer.time = types.SimpleNamespace(monotonic=itertools.count(step=1e6 * index).__next__)
    new = "train --out new --set model.hidden=[16] --data"
    lines = {
        "resume": "train --out run --data data.npz --resume",
        "certify": "certify run --data data.npz --json",
        "export": "export run --data data.npz --out network",
        "overwrite": "train --out old --data data.npz --prior-from run --overwrite --epochs 0 "
        "--set head.objective=none",
        "exists": "train --out run --data data.npz",
        "missing": f"{new} {('data', 'missing')[index]}.npz",
        "usage": f"{new} data.npz {('', '--no-such-option')[index]}",
        "data": f"{new} {('data', 'other')[index]}.npz",
        "settings": f"{new} data.npz --seed {index}",
        "certify's data": f"certify run --data {('data', 'other')[index]}.npz",
        "certify's seed": f"certify run --data data.npz --seed {index}",
        "certify's delta": f"certify run --data data.npz --delta 0.0{index + 1}",
        "diverges": "train --out diverged --data data.npz --prior-from run "
        "--set train.learning_rate=1e30 --set train.batch_size=200",
    }
    found = {name: command(line) for name, line in lines.items()}
    return found | measurements()


if __name__ == "__main__":
    _, scenario, file = sys.argv
    Path(file).write_text(json.dumps(globals()[scenario]()))
