"""`check-device` passes on this machine, and fails on one that computes something else."""

import json

import jax
import pytest

from esbounds.cli.device_check import checks, verdict
from esbounds.models import layers as sampling


@pytest.fixture
def uncached():
    """A faulty program must neither come from the caches nor stay in them."""
    jax.clear_caches()
    yield
    jax.clear_caches()


def test_this_device_passes(cli, monkeypatch):
    monkeypatch.setattr(verdict, "_SECONDS", 1e-3)
    monkeypatch.setattr(verdict, "_EXAMPLES", 8)
    outcome = cli("check-device", "--json")
    found = json.loads(outcome.out)
    assert (outcome.status, found["passed"], len(found["checks"])) == (0, True, 10)
    assert all(0 <= check["difference"] <= check["allowed"] for check in found["checks"])
    assert min(found["draws_per_second"].values()) > 0


@pytest.mark.parametrize("bits", [7, 10], ids=["bfloat16", "TF32"])
def test_products_in_reduced_precision_fail(bits, cli, uncached, monkeypatch):
    """As on a device that ignores the request for full precision."""
    product = jax.lax.dot_general_p

    def rounded(*arrays, **settings):
        return bind(*(jax.lax.reduce_precision(a, 8, bits) for a in arrays), **settings)

    bind = product.bind
    monkeypatch.setattr(product, "bind", rounded)
    some = [checks.sampled_losses("MLP"), checks.losses_in_blocks("CNN")]
    assert not any(check.passed for check in some)
    monkeypatch.setattr(verdict, "all_checks", lambda: some)
    monkeypatch.setattr(verdict, "draws_per_second", lambda name: 1)
    outcome = cli("check-device")
    assert outcome.status == 1
    assert "FAIL  MLP: sampled losses" in outcome.out
    assert "Verdict: FAILED" in outcome.out


def test_noise_of_the_wrong_size_fails_the_distribution(uncached, monkeypatch):
    monkeypatch.setattr(sampling, "normal", lambda *given: 0.8 * jax.random.normal(*given))
    assert not checks.distribution("MLP").passed
