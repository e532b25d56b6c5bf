"""Draw the cube's margin bound against γ, above the margins of the exported classifier.

    python -m experiments.networks.margins

Writes results/margins.json and a figure.
"""

import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import esbounds
from esbounds import bounds
from experiments.files import FIGURES, write_json

HERE = Path(__file__).parent


def measure() -> tuple[esbounds.Certification, np.ndarray]:
    """The certificates, and each example's margin under weights whose largest size is 1."""
    data = esbounds.load_data("fashion-mnist")
    config = esbounds.Config.from_toml(HERE / "margin-cube-footwear.toml")
    with tempfile.TemporaryDirectory() as scratch:
        run = esbounds.train(data, config, out=Path(scratch) / "run")
        certification = esbounds.export(run, Path(scratch) / "network", data)
        module = esbounds.load_network(Path(scratch) / "network")
    head = module.network.head
    size = np.abs(np.diff(np.vstack([head.kernel[...], head.bias[...]]))).max()
    signs = np.where(np.isin(data.y, config.data.positive_classes), 1, -1)
    return certification, signs * np.diff(module(data.x))[:, 0] / size


def curves(tight: esbounds.Certificate) -> dict[str, list[float]]:
    """Both bounds and the margin loss at each γ. Every point pays for the whole grid."""
    given = tight.inputs
    points = list(zip(given["gamma_grid"], given["margin_losses"], given["kls"], strict=True))
    shared = {"n": tight.n, "delta": tight.delta / len(points) / given["priors_tried"]}
    return {
        "gamma": given["gamma_grid"],
        "printed": [
            bounds.linear_margin_bound(margin_loss=loss, dim=given["dim"], gamma=gamma, **shared)
            for gamma, loss, _ in points
        ],
        "tight": [bounds.pac_bayes_kl(empirical_risk=q, kl=kl, **shared) for _, q, kl in points],
        "margin loss": given["margin_losses"],
    }


def draw(lines: dict[str, list[float]], margins: np.ndarray) -> None:
    gammas = np.array(lines["gamma"])
    figure, (top, bottom) = plt.subplots(
        2, sharex=True, figsize=(7, 5.5), height_ratios=(2, 1), layout="constrained"
    )
    for name in ("printed", "tight"):
        (line,) = top.loglog(gammas, lines[name], label=f"{name} bound")
        best = np.argmin(lines[name])
        top.plot(gammas[best], lines[name][best], "o", color=line.get_color())
    top.loglog(gammas, lines["margin loss"], "k--", label="share of margins up to γ")
    top.set(ylabel="error rate", title="Footwear against the rest, on 49 pooled pixels")
    top.legend()
    bottom.hist(margins, np.geomspace(gammas.min(), gammas.max(), 80), color="grey", log=True)
    bottom.set(xlabel="γ, and the margin", ylabel="examples")
    wrong = f"not shown: {np.sum(margins <= 0):,} of {len(margins):,} misclassified"
    bottom.text(0.02, 0.85, wrong, transform=bottom.transAxes)
    figure.savefig(FIGURES / "margins.png", dpi=100)


if __name__ == "__main__":
    found, own_margins = measure()
    measured = curves(found["margin-head/zero-one/margin-cube/tight"])
    write_json(HERE / "results" / "margins.json", measured)
    draw(measured, own_margins)
