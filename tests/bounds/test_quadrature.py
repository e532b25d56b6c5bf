import mpmath as mp
import numpy as np
import pytest

from esbounds.bounds.quadrature import chance_of_error


def exact(means, deviations):
    """The chance that class 0 loses, with a break wherever a rival's factor turns."""
    (m, *rivals), (s, *spreads) = ([mp.mpf(float(v)) for v in row] for row in (means, deviations))
    turns = {
        (r - m + k * d) / s for r, d in zip(rivals, spreads, strict=True) for k in (-8, -2, 0, 2, 8)
    }

    def right(t):
        beaten = ((m + s * t - r) / d for r, d in zip(rivals, spreads, strict=True))
        return mp.npdf(t) * mp.fprod(mp.ncdf(max(-40, min(40, z))) for z in beaten)

    with mp.workdps(20):
        return 1 - mp.quad(right, sorted({-9, -3, 0, 3, 9, *(t for t in turns if abs(t) < 9)}))


def ends(means, deviations, label=0):
    rows = np.array([means], float), np.array([deviations], float), np.array([label])
    return [chance_of_error(*rows, side)[0] for side in ("lower", "upper")]


@pytest.mark.parametrize("seed", range(8))
def test_ordinary_logits_are_bracketed_closely(seed):
    rng = np.random.default_rng(seed)
    classes = rng.integers(3, 7)
    means, deviations = rng.normal(size=classes), rng.uniform(0.7, 1.4, classes)
    means[0] += seed
    (lower, upper), truth = ends(means, deviations), exact(means, deviations)
    assert lower <= truth <= upper
    assert upper - truth < 3e-3
    assert truth - lower < 0.02


@pytest.mark.parametrize("ratio", [1e-12, 1e-5, 1e-2, 30, 1e3, 1e5, 1e12])
@pytest.mark.parametrize("size", [1e-20, 1, 1e15])
def test_extreme_scales_stay_on_the_safe_side(ratio, size):
    deviations = size * np.array([ratio, 1, 2]) / max(1, ratio)
    means = size * np.array([0.3, 0.0, 0.1])
    (lower, upper), truth = ends(means, deviations), exact(means, deviations)
    assert lower <= truth <= upper < truth + 0.09  # at worst one cell's mass


def test_one_rival_is_exact_and_a_sure_answer_costs_only_the_allowance():
    assert ends([1, 0], [3, 4]) == pytest.approx([float(mp.ncdf(-0.2))] * 2, abs=1e-7)
    assert ends([0, 50, 0], [1, 1, 1], label=1) == pytest.approx([0, 1e-8], abs=1e-12)
    assert ends([0, 50, 0], [1, 1, 1])[1] == 1


@pytest.mark.parametrize("deviation", [0, 1e-12])
@pytest.mark.parametrize("means", [[1, 1, 0], [1, 1, 1], [1 + 1e-8, 1, 0]])
def test_a_tie_in_float32_is_an_error(means, deviation):
    assert ends(means, [deviation] * 3)[1] == 1


def test_a_scale_of_zero_hides_no_error():
    assert ends([0, 0, 0], [0, 0, 0])[1] == 1
    for deviations, truth in [([0, 1, 1], 0.75), ([1, 0, 0], 0.5), ([1, 0, 1], 0.625)]:
        lower, upper = ends([0, 0, 0], deviations)
        assert lower <= truth <= upper


def test_examples_do_not_affect_each_other():
    rng = np.random.default_rng(0)
    means, deviations = 6 * rng.normal(size=(60, 5)), rng.uniform(0.1, 2, (60, 5))
    labels = np.where(rng.random(60) < 0.7, means.argmax(axis=1), 0)
    alone = [ends(*example)[1] for example in zip(means, deviations, labels, strict=True)]
    assert chance_of_error(means, deviations, labels) == pytest.approx(alone, abs=1e-14)
