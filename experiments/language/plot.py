"""The smoothed model's bounds against the number of documents."""

import math
from collections.abc import Sequence
from pathlib import Path

import matplotlib.pyplot as plt

import esbounds
from experiments.language.model import SYMBOLS

NAMES = {
    "efron-stein/sharp": "Efron-Stein",
    "betting": "betting",
    "custom:exact-betting": "betting, exact",
    "pac-bayes-kl": "PAC-Bayes-kl",
    "mcallester": "Hoeffding",
}


def draw(results: Sequence[esbounds.Certification], path: Path) -> None:
    results = sorted(results, key=lambda result: result[0].n)
    sizes = [result[0].n for result in results]
    figure, axes = plt.subplots(figsize=(7, 4.2), layout="constrained")
    for (method, name), style in zip(NAMES.items(), ["o-", "s--", "d--", "^-", "v--"], strict=True):
        bounds = [result[f"stochastic/custom-clipped/{method}"].bound for result in results]
        axes.plot(sizes, [bound / math.log(2) for bound in bounds], style, label=name)
    losses = [result[0].empirical / math.log(2) for result in results]
    axes.plot(sizes, losses, "k.:", label="the loss on the sample")
    axes.axhline(math.log2(SYMBOLS), color="0.6", linewidth=1, label="guessing")
    axes.set(xscale="log", xlabel="documents, n", ylabel="bits a character")
    axes.set_xticks(sizes, [f"{n:,}" for n in sizes])
    axes.minorticks_off()
    axes.set_title("Upper bounds on a language model's cross-entropy")
    figure.legend(loc="outside right center", frameon=False)
    figure.savefig(path, dpi=110)
    plt.close(figure)
