"""Draw where Efron-Stein gives a smaller gap than each classical bound, and where a larger one.

    python -m experiments.comparison.formulas

A gap is the upper bound less the sample risk. Writes results/comparison.json and two figures.
"""

import itertools
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.colors import BoundaryNorm

from esbounds import bounds
from experiments.files import FIGURES, write_json

RESULT = Path(__file__).parent / "results" / "comparison.json"
DELTA = 0.05
SIZES = (1_000, 30_000, 1_000_000)
KLS = np.geomspace(0.1, 10_000, 31)
# Of the largest variance that the mean allows, so every cell has q² ≤ second moment ≤ q·b.
VARIANCE_SHARES = np.geomspace(0.001, 1, 31)
CLIP, CLIP_CHOICES = 16.0, 24
ENVELOPE = {"classes": 10, "mean_gap": 8.0, "spread": 1.0}
RATIO_LEVELS = (1 / 8, 1 / 4, 1 / 2, 2 / 3, 0.8, 1, 1.25, 1.5, 2, 4, 8)

# The function for a loss in [0, 1], and the `method` for a clipped one.
RIVALS = {
    "PAC-Bayes-kl": (bounds.pac_bayes_kl, "pac-bayes-kl"),
    "kl, any n": (bounds.pac_bayes_kl_any_n, "pac-bayes-kl-any-n"),
    "McAllester": (bounds.mcallester, "mcallester"),
    "refined Pinsker": (bounds.refined_pinsker, "refined-pinsker"),
    "quadratic, lambda": (bounds.pac_bayes_quadratic, "quadratic"),
    "Catoni": (bounds.catoni, "catoni"),
    "unexpected Bernstein": (bounds.unexpected_bernstein, "unexpected-bernstein"),
}


class Setting(NamedTuple):
    title: str
    ceiling: float
    risks: tuple[float, ...]
    drawn_risk: float
    uppers: Callable[[float, float, float, int], list[float]]  # Efron-Stein's, then the rivals'


def bounded_uppers(risk: float, square: float, kl: float, n: int) -> list[float]:
    terms = {"kl": kl, "n": n, "delta": DELTA}
    moment = {"empirical_second_moment": square}
    return [risk + bounds.bounded_loss_radius(**terms, **moment, form="tight")] + [
        rival(empirical_risk=risk, **terms, **moment if name == "unexpected Bernstein" else {})
        for name, (rival, _) in RIVALS.items()
    ]


def unbounded_uppers(risk: float, square: float, kl: float, n: int) -> list[float]:
    terms = {"clipped_risk": risk, "clipped_second_moment": square, "kl": kl, "n": n}
    tails = bounds.cross_entropy_tails(clip=CLIP, **ENVELOPE)
    clip = {"clip": CLIP, "clip_choices": CLIP_CHOICES, "tails": tails}
    methods = ["efron-stein", *(method for _, method in RIVALS.values())]
    return [bounds.enveloped_loss_bound(**terms, **clip, delta=DELTA, method=m) for m in methods]


SETTINGS = {
    "bounded": Setting(
        "Theorem 5, tight, on a loss in [0, 1]", 1.0, (0.005, 0.02, 0.1, 0.3), 0.02, bounded_uppers
    ),
    "unbounded": Setting(
        f"Corollary 1 on a cross-entropy clipped at {CLIP:g}",
        CLIP,
        (0.05, 0.3, 1.0, 2.0),
        0.3,
        unbounded_uppers,
    ),
}


def gap_ratios(setting: Setting) -> np.ndarray:
    """Efron-Stein's gap over each rival's, indexed by rival, risk, n, KL and variance.

    It is NaN where neither bound is under the ceiling.
    """
    axes, top = (setting.risks, SIZES, KLS, VARIANCE_SHARES), setting.ceiling
    ratios = []
    for risk, n, kl, share in itertools.product(*axes):
        square = min(risk**2 + share * risk * (top - risk), risk * top)
        uppers = np.minimum(setting.uppers(risk, square, kl, n), top)
        ours, theirs = uppers[0], uppers[1:]
        useful = np.minimum(ours, theirs) < top
        ratios.append(np.where(useful, (ours - risk) / (theirs - risk), np.nan))
    return np.transpose(ratios).reshape(len(RIVALS), *map(len, axes))


def score(ratios: np.ndarray, risks: tuple[float, ...]) -> dict[str, Any]:
    def share_won(cells: np.ndarray) -> float:
        return round(float(np.sum(cells < 1) / np.isfinite(cells).sum()), 4)

    return {
        "cells": int(np.isfinite(ratios).sum()),
        "share_won": share_won(ratios),
        "share_won_by_risk": dict(zip(risks, map(share_won, ratios), strict=True)),
        "share_won_at_largest_variance": share_won(ratios[..., -1]),
        "smallest_ratio": round(float(np.nanmin(ratios)), 3),
        "largest_ratio": round(float(np.nanmax(ratios)), 3),
    }


def draw(setting: Setting, ratios: np.ndarray, path: Path) -> None:
    figure, panels = plt.subplots(
        len(SIZES), len(RIVALS), figsize=(12.5, 6.3), sharex=True, sharey=True, layout="constrained"
    )
    colours = plt.get_cmap("RdBu_r").with_extremes(bad="0.6")
    norm = BoundaryNorm(RATIO_LEVELS, colours.N, extend="both")
    for (row, n), (column, rival) in itertools.product(enumerate(SIZES), enumerate(RIVALS)):
        panel = panels[row, column]
        cells = ratios[column, setting.risks.index(setting.drawn_risk), row]
        mesh = panel.pcolormesh(VARIANCE_SHARES, KLS, cells, cmap=colours, norm=norm)
        if np.nanmin(cells) < 1 < np.nanmax(cells):
            panel.contour(VARIANCE_SHARES, KLS, cells, levels=[1], colors="black", linewidths=1.2)
        panel.set(xscale="log", yscale="log", xlim=VARIANCE_SHARES[[0, -1]], ylim=KLS[[0, -1]])
        panel.set_xticks([0.01, 0.1, 1], ["0.01", "0.1", "1"])
        panel.set_yticks([1, 100, 10_000], ["1", "100", "10,000"])
        panel.minorticks_off()
        panel.set_title(rival if row == 0 else "", fontsize=11)
        panel.set_ylabel(f"n = {n:,}\nKL" if column == 0 else "", fontsize=11)
    bar = figure.colorbar(mesh, ax=panels, ticks=RATIO_LEVELS, format="%.3g", pad=0.01, aspect=30)
    bar.set_label("Efron-Stein's gap ÷ the rival's gap", fontsize=11)
    figure.suptitle(
        f"{setting.title}, at sample risk {setting.drawn_risk}\n"
        "Blue: Efron-Stein wins. Red: it loses. Line: break-even. Grey: both trivial."
    )
    figure.supxlabel("sample variance, as a share of the largest that this risk allows")
    figure.savefig(path, dpi=100)
    plt.close(figure)


def main() -> None:
    grid = {
        "n": SIZES,
        "kl": {"from": KLS[0], "to": KLS[-1], "geometric_steps": len(KLS)},
        "variance_share": {
            "from": VARIANCE_SHARES[0],
            "to": VARIANCE_SHARES[-1],
            "geometric_steps": len(VARIANCE_SHARES),
        },
        "unbounded": {"clip": CLIP, "clip_choices": CLIP_CHOICES, **ENVELOPE},
    }
    summary: dict[str, Any] = {"delta": DELTA, "grid": grid}
    FIGURES.mkdir(exist_ok=True)
    print("| loss | rival | cells won | smallest ratio | largest ratio |\n|---|---|---|---|---|")
    for name, setting in SETTINGS.items():
        ratios = gap_ratios(setting)
        draw(setting, ratios, FIGURES / f"comparison-{name}.png")
        against = dict(zip(RIVALS, ratios, strict=True))
        against["the least of them"] = np.fmax.reduce(ratios)
        scores = {rival: score(cells, setting.risks) for rival, cells in against.items()}
        summary[name] = {"bound": setting.title, "risks": setting.risks, "rivals": scores}
        for rival, found in scores.items():
            figures = "{share_won:.1%} | {smallest_ratio} | {largest_ratio}".format(**found)
            print(f"| {name} | {rival} | {figures} |")
    write_json(RESULT, summary)


if __name__ == "__main__":
    main()
