"""A call that cannot work names the one that does."""

import numpy as np
import pytest

import esbounds
from esbounds import Dataset, Gaussian, InputError
from esbounds.runs.writer import RunWriter

X = np.random.default_rng(0).normal(size=(40, 2))


@pytest.mark.parametrize("y", [None, (X > 0).astype(int)], ids=["unlabelled", "multi-label"])
def test_other_shapes_of_data_are_for_certify_posterior(y):
    with pytest.raises(InputError, match=r"pac_bayes.*certify_posterior"):
        Dataset(X, y)


@pytest.mark.parametrize(
    ("given", "call"), [(Gaussian(np.zeros(2), 1.0), "certify_posterior"), ("folder", "load_run")]
)
def test_certify_takes_only_a_run(given, call, data):
    with pytest.raises(InputError, match=call):
        esbounds.certify(given, data)


@pytest.mark.parametrize("size", [{}, {"second_moment": 1}])
def test_the_auc_is_for_pairs(run, data, size):
    with pytest.raises(InputError, match="certify_posterior on disjoint pairs"):
        esbounds.certify(run, data, loss="auc", **size)


def test_a_killed_import_can_be_run_again(tmp_path, monkeypatch):
    def imported():
        pair = Gaussian(np.eye(2), 0.5), Gaussian(np.zeros((2, 2)), 1.0)
        data, out = Dataset(X, X.argmax(axis=1)), tmp_path / "run"
        return esbounds.import_posterior(lambda w, x: x @ w, *pair, data, declare="unseen", out=out)

    def killed(*_, **__):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(RunWriter, "commit", killed)
        imported()
    with pytest.raises(InputError, match="import-posterior again"):
        esbounds.load_run(tmp_path / "run")
    assert imported().status == "finished"
    with pytest.raises(InputError, match="already holds a run; use --overwrite"):
        imported()
