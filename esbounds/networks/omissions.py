"""Why something that was asked for has no certificate."""

from esbounds.claims.certificate import Certificate
from esbounds.config import Config
from esbounds.config.values import DETERMINISTIC
from esbounds.runs.run import Run


def omissions(run: Run, config: Config, certificates: list[Certificate]) -> dict[str, str]:
    reasons = {}
    if run.is_imported:
        reasons["hold-out"] = "it tests a prior that train learnt, and this run was imported"
    elif not run.has_learnt_prior:
        reasons["hold-out"] = "it tests a learnt prior, and this one is data-free"
    if config.data.target_range:
        reason = "the deterministic bounds are for error rates, and this run is a regression"
        reasons |= dict.fromkeys(DETERMINISTIC, reason)
    elif ("margin-cube", "printed") not in {(c.method, c.form) for c in certificates}:
        reasons["margin-cube/printed"] = "it needs --model linear, two classes and gamma <= 4d"
    if not run.model.has_envelope:
        cure = "make it a BoundedHead" if run.is_imported else "train it with bounded_head=True"
        reason = f"this model has no envelope; {cure}"
        moment = f"{reason}, or certify its loss with --second-moment or --loss-bound"
        reasons = {name: why for name, why in reasons.items() if name != "margin-cube/printed"}
        reasons |= {"efron-stein": moment} | dict.fromkeys(
            ["margin-gaussian", "margin-cube"], reason
        )
        if any(c.method.startswith("efron-stein") and c.form for c in certificates):
            del reasons["efron-stein"]
    asked = config.certify.methods
    found = {name: reason for name, reason in reasons.items() if name.split("/")[0] in asked}
    if config.certify.two_sided and all(c.side == "upper" for c in certificates):
        found["intervals"] = "only the Efron-Stein and PAC-Bayes-kl methods have two sides"
    return found
