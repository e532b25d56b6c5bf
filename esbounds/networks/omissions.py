"""Why something that was asked for has no certificate."""

from collections.abc import Collection

from esbounds.claims.certificate import Certificate
from esbounds.config import Config
from esbounds.config.values import DETERMINISTIC
from esbounds.runs.run import Run


def omissions(
    run: Run, config: Config, asked: Collection[str], certificates: list[Certificate]
) -> dict[str, str]:
    reasons = {}
    if run.is_imported:
        reasons["hold-out"] = "it tests a prior that train learnt, and this run was imported"
    elif not run.has_learnt_prior:
        reasons["hold-out"] = "it tests a learnt prior, and this one is data-free"
    if config.data.is_regression:
        reason = "it is for error rates, and this run is a regression"
        reasons |= {name: reason for name in DETERMINISTIC if name != "single-draw"}
        if not config.data.target_range:
            reasons["efron-stein"] = "a squared error needs data.target_range, or --second-moment"
    elif ("margin-cube", "printed") not in {(c.method, c.form) for c in certificates}:
        reasons["margin-cube/printed"] = "it needs --model linear, two classes and gamma <= 4d"
    if not (run.model.has_envelope or "efron-stein" in reasons):
        cure = "make it a BoundedHead" if run.is_imported else "train it with bounded_head=True"
        reason = f"this model has no envelope; {cure}"
        moment = f"{reason}, or certify its unbounded loss with --second-moment or --loss-bound"
        reasons = {name: why for name, why in reasons.items() if name != "margin-cube/printed"}
        reasons |= {"efron-stein": moment} | dict.fromkeys(
            ["margin-gaussian", "margin-cube"], reason
        )
    plain = (c for c in certificates if c.predictor == "stochastic" and c.form)
    if any(c.method.startswith("efron-stein") for c in plain):
        reasons.pop("efron-stein", None)
    found = {name: reason for name, reason in reasons.items() if name.split("/")[0] in asked}
    if config.certify.two_sided and all(c.side == "upper" for c in certificates):
        found["intervals"] = "only the Efron-Stein and PAC-Bayes-kl methods have two sides"
    return found
