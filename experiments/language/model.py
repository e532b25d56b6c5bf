"""The documents as symbols, a small Flax model of the next symbol, and its two losses."""

import math
import string
from collections.abc import Callable
from pathlib import Path
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pyarrow.csv

import esbounds

LENGTH = 128
SYMBOLS = 32  # the 30 of `_KEPT`, any digit, and any other character
_KEPT = {character: code for code, character in enumerate(string.ascii_lowercase + " .,-")}
_DIGIT, _OTHER, _PADDING = 30, 31, -1

Loss = Callable[[Any, jax.Array], jax.Array]


def read_documents(path: Path, column: str) -> np.ndarray:
    """A row of symbols for each text: of a CSV file's column, or of any other file's lines."""
    if path.suffix.lower() == ".csv":
        options = pyarrow.csv.ParseOptions(newlines_in_values=True)
        texts = pyarrow.csv.read_csv(path, parse_options=options)[column].to_pylist()
    else:
        texts = path.read_text("utf-8-sig").splitlines()
    texts = [text.lower()[:LENGTH] for text in texts if text and text.strip()]
    documents = np.full((len(texts), LENGTH), _PADDING, np.int8)
    for row, text in zip(documents, texts, strict=True):
        row[: len(text)] = [_KEPT.get(c, _DIGIT if c.isdigit() else _OTHER) for c in text]
    return documents


class Context(nn.Module):
    """Features of the symbols before each position: dense layers on them, and the last as it is."""

    symbols: int
    embedding: int
    hidden: tuple[int, ...]

    @nn.compact
    def __call__(self, documents: jax.Array) -> jax.Array:
        earlier = jax.nn.one_hot(
            jnp.pad(documents, [(0, 0), (self.symbols, 0)], constant_values=_PADDING), SYMBOLS
        )
        embedded = nn.Dense(self.embedding, use_bias=False)(earlier) if self.embedding else earlier
        h = jnp.concatenate([embedded[:, k : k + LENGTH] for k in range(self.symbols)], axis=-1)
        for width in self.hidden:
            h = nn.relu(nn.Dense(width)(h))
        return jnp.concatenate([h, earlier[:, self.symbols - 1 : -1]], axis=-1)


def initial_weights(body: Context, key: jax.Array) -> dict[str, Any]:
    """A random body, under a head that finds every symbol equally likely."""
    features, variables = body.init_with_output(key, jnp.zeros((1, LENGTH), jnp.int8))
    head = {"kernel": jnp.zeros((features.shape[-1], SYMBOLS)), "bias": jnp.zeros(SYMBOLS)}
    return {"body": variables, "head": head}


def cross_entropy(model: esbounds.BoundedHead, smoothing: float = 0.0) -> Loss:
    """A document's mean loss over its own positions, in nats, for (1 − α)·p + α/K."""

    def loss(params: Any, documents: jax.Array) -> jax.Array:
        logs = jax.nn.log_softmax(model(params, documents))
        own = jnp.sum(logs * jax.nn.one_hot(documents, SYMBOLS), axis=-1)
        if smoothing:
            own = jnp.logaddexp(own + math.log1p(-smoothing), math.log(smoothing / SYMBOLS))
        return -jnp.mean(own, axis=1, where=documents != _PADDING)

    return loss
