"""Train and certify a character-level language model, with one document as one example.

    python -m experiments.language FILE [NAME ...] [--column text] [--out FOLDER] [--quick]

FILE is a CSV file, or has a document on each line. Each run's certificates go to FOLDER/NAME.json,
and the plot against n to FOLDER/against-n.png. By default they replace the committed results.
"""

import argparse
import hashlib
import json
import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

import esbounds
from experiments.files import FIGURES, write_json
from experiments.language.betting import EXACT_BETTING
from experiments.language.model import (
    SYMBOLS,
    Context,
    Loss,
    cross_entropy,
    initial_weights,
    read_documents,
)
from experiments.language.plot import draw
from experiments.machine import hardware

RESULTS = Path(__file__).parent / "results"
DELTA = 0.035
METHODS = ["efron-stein", "betting", EXACT_BETTING, "pac-bayes-kl", "mcallester"]
# Bounds on AG News guided the settings below. The search could have reached ten values of each of
# the context, the width, the radius, the two scales and the smoothing.
SEARCH = {"priors_tried": 10**6, "adaptive_search": True}
_BATCH = 16


class Settings(NamedTuple):
    body: Context
    radius: float
    body_scale: float
    head_scale: float
    smoothing: float = 0.0  # with none, the whole cross-entropy is certified under its envelope
    prior_epochs: int = 0  # on half of the documents; with none, the prior is data-free
    epochs: int = 30
    share: float = 1.0  # of the documents


_DATA_FREE = Settings(
    Context(3, 0, (16,)), radius=4, body_scale=0.3, head_scale=0.6, smoothing=0.25
)
_LEARNT = Settings(Context(8, 12, (256, 192)), 8, 0.002, 0.002, prior_epochs=12, epochs=1)
RUNS = {
    "data-free-smoothed": _DATA_FREE,
    "data-free-whole": _DATA_FREE._replace(radius=3, head_scale=0.2, smoothing=0),
    "learnt-smoothed": _LEARNT._replace(smoothing=0.002),
    "learnt-whole": _LEARNT,
    **{f"data-free-smoothed-over-{k}": _DATA_FREE._replace(share=1 / k) for k in (2, 4, 8, 16)},
}


def descend(step: Callable[..., Any], state: Any, documents: np.ndarray, steps: int) -> Any:
    """The state after `step(key, state, batch)` on so many random batches."""

    def on_a_batch(state: Any, key: jax.Array) -> tuple[Any, None]:
        picking, drawing = jax.random.split(key)
        return step(drawing, state, jax.random.choice(picking, stored, (_BATCH,))), None

    stored = jnp.asarray(documents)
    return jax.lax.scan(on_a_batch, state, jax.random.split(jax.random.key(steps), steps))[0]


def learnt_mean(loss: Loss, mean: Any, documents: np.ndarray, epochs: int) -> Any:
    steps = max(1, epochs * len(documents) // _BATCH)
    optimiser = optax.adamw(optax.cosine_decay_schedule(0.004, steps), weight_decay=0.1)

    def step(_: jax.Array, state: Any, batch: jax.Array) -> Any:
        gradient = jax.grad(lambda params: loss(params, batch).mean())(state[0])
        updates, moments = optimiser.update(gradient, state[1], state[0])
        return optax.apply_updates(state[0], updates), moments

    return descend(step, (mean, optimiser.init(mean)), documents, steps)[0]


def certified(settings: Settings, documents: np.ndarray, draws: int) -> esbounds.Certification:
    """The certificates of one run, with so many `draws` for each of the shuffled documents."""
    documents = documents[: round(settings.share * len(documents))]
    model = esbounds.BoundedHead(settings.body.apply, settings.radius)
    loss, centre = cross_entropy(model, settings.smoothing), None
    mean = initial_weights(settings.body, jax.random.key(0))
    if settings.prior_epochs:
        half = len(documents) // 2
        held_back, seen, documents = np.split(documents, [math.ceil(half / 50), half])
        mean = learnt_mean(cross_entropy(model), mean, seen, settings.prior_epochs)
        centre = float(loss(mean, held_back).mean())
    head = dict.fromkeys(mean["head"], settings.head_scale)
    body = jax.tree.map(lambda _: settings.body_scale, mean["body"])
    prior = esbounds.Gaussian(mean, {"body": body, "head": head})

    size = (
        {"loss_bound": math.log(SYMBOLS / settings.smoothing)}
        if settings.smoothing
        else {"head": model}
    )
    steps = max(1, settings.epochs * len(documents) // _BATCH)
    optimiser = optax.adam(optax.cosine_decay_schedule(0.001 if centre else 0.01, steps))
    algorithm = esbounds.pac_bayes(
        loss, prior, "efron-stein", n=len(documents), delta=DELTA, optimiser=optimiser, **size
    )
    state = descend(lambda *given: algorithm.step(*given)[0], algorithm.init(), documents, steps)
    how = {"centre": centre, "delta": DELTA, "draws": draws * len(documents), "methods": METHODS}
    posterior = algorithm.posterior(state)
    return esbounds.certify_posterior(loss, posterior, prior, documents, **size, **how, **SEARCH)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("file", type=Path)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(RUNS))
    parser.add_argument("--column", default="text", help="a CSV file's column of texts")
    parser.add_argument("--out", type=Path, metavar="FOLDER")
    parser.add_argument("--quick", action="store_true", help="one epoch and one draw, as a trial")
    options = parser.parse_args(arguments)
    if unknown := set(options.names) - RUNS.keys():
        parser.error(f"unknown runs {sorted(unknown)}; choose from {list(RUNS)}")
    if options.quick and not options.out:
        parser.error("--quick needs --out")
    (folder := options.out or RESULTS).mkdir(parents=True, exist_ok=True)

    documents = read_documents(options.file, options.column)
    # A file may be sorted, so no constant seed gives a random split. A hash of the whole does.
    seed = int.from_bytes(hashlib.sha256(documents.tobytes()).digest()[:8])
    documents = np.random.default_rng(seed).permutation(documents)
    for name in options.names or RUNS:
        settings, started = RUNS[name], time.monotonic()
        if options.quick:
            settings = settings._replace(epochs=1, prior_epochs=min(1, settings.prior_epochs))
        result = certified(settings, documents, 1 if options.quick else 8)
        cost = hardware() | {"seconds": round(time.monotonic() - started)}
        write_json(folder / f"{name}.json", {"cost": cost, **json.loads(result.to_json())})
        for c in result:
            print(f"{name}: {c.id}: {c.bound / math.log(2):.3f} bits a character", flush=True)
    curve = [esbounds.verify(path) for path in folder.glob("data-free-smoothed*.json")]
    if len(curve) > 1:
        draw(curve, folder / "against-n.png" if options.out else FIGURES / "language.png")


if __name__ == "__main__":
    main()
