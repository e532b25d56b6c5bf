"""What today's code gives for each format-1 fixture."""

import shutil

import numpy as np
from logs import rounds
from own_models import linear, linear_weights
from support import FIXTURES, blobs

import esbounds
from esbounds.offpolicy import Log, evaluate

_EVERY_ROW = {"methods": "all", "two_sided": True}


def _certified(name, scratch, data=None, model=None, **options):
    copy = shutil.copytree(FIXTURES / name, scratch / name)
    return esbounds.certify(esbounds.load_run(copy, model=model), data, **options)


def _policy(scratch):
    log = Log(**{name: values for name, values in rounds(4000).items() if name != "target"})
    return _certified("policy-format-1", scratch, log)


def _own_model(scratch):
    model = esbounds.OwnModel(linear, linear_weights, stochastic="b")
    return _certified("own-model-format-1", scratch, blobs(), model, **_EVERY_ROW, quadrature=False)


def _table(scratch):
    data = esbounds.load_data(FIXTURES / "trees.csv", target="kind", ignore="id")
    return _certified("table-format-1", scratch, data, **_EVERY_ROW)


def _regressor(scratch):
    declared = {"loss": "absolute", "second_moment": 6000.0}
    return _certified("regressor-format-1", scratch, **declared, **_EVERY_ROW)


def _export(scratch):
    copy = shutil.copytree(FIXTURES / "linear-format-1", scratch / "run")
    return esbounds.export(esbounds.load_run(copy), scratch / "net", predictor="margin-head")


def _evaluation(scratch):
    full = rounds(2000)
    targets = {"good": full["target"], "uniform": [1 / 3] * 3}
    shifted = {"reward": full["reward"] - 5, "target": targets, "reward_range": (-5, -4)}
    return evaluate(Log(**full | shifted), two_sided=True)


def _losses(scratch):
    index = np.arange(4000)
    losses = 5 * np.random.RandomState(0).beta(1, 4, len(index)) - 1
    sample = {"example": index % 2000, "draw": index // 10}
    return esbounds.certify_losses(
        losses, **sample, kl=12.5, loss_range=(-1, 4), priors_tried=2, methods="all"
    )


# Each makes its fixture's kind of result again, in a scratch folder.
RECOMPUTED = {
    "run-format-1": lambda scratch: _certified("run-format-1", scratch, **_EVERY_ROW),
    "head-format-1": lambda scratch: _certified(
        "head-format-1", scratch, **_EVERY_ROW, quadrature=False
    ),
    "linear-format-1": lambda scratch: _certified("linear-format-1", scratch, quadrature=False),
    "regressor-format-1": _regressor,
    "table-format-1": _table,
    "own-model-format-1": _own_model,
    "policy-format-1": _policy,
    "export-format-1": _export,
    "evaluation-format-1.json": _evaluation,
    "losses-format-1.json": _losses,
}


def stored_certificates(name):
    fixture = FIXTURES / name
    files = (fixture, fixture / "certificates.json", fixture / "certifications" / "0001.json")
    return esbounds.verify(next(file for file in files if file.is_file()))


def exported_logits():
    network = esbounds.load_network(FIXTURES / "export-format-1")
    return np.asarray(network(esbounds.load_data("digits").x[:8])).ravel().tolist()
