"""What a test set says of the certificates beside it."""

from esbounds.bounds.refutation import FALSE_ALARM, least_risk
from esbounds.certificates.certificate import Certificate
from esbounds.certificates.claim import issue
from esbounds.certificates.kinds import claim_of
from esbounds.certificates.loss import ZERO_ONE
from esbounds.certificates.results import Certification
from esbounds.errors import InputError


def without_refuted(result: Certification) -> Certification:
    """The result, without any bound that its test set refutes.

    Honest data breaks a bound with probability δ, and a large test set can show that. If even the
    bound at a δ of `FALSE_ALARM` is broken, the data is at fault, and the whole result is refused.
    """
    reasons = {c.id: reason for c in result if (reason := refutation(result, c))}
    for name, reason in reasons.items():
        surest = issue(claim_of(result[name]), FALSE_ALARM)
        if refutation(result, surest) or len(reasons) == len(result):
            raise InputError(
                f"{name} does not hold: {reason}. So nothing is guaranteed. Most likely the "
                "examples are not independent, or the test set comes from another distribution. If "
                "several rows come from one subject, name its column with --group (in Python, "
                "give groups)"
            )
    kept = [c for c in result if c.id not in reasons]
    return result.model_copy(update={"certificates": kept, "omitted": result.omitted | reasons})


def refutation(result: Certification, c: Certificate) -> str | None:
    """How the result's test set refutes this upper bound, if it does."""
    # The vote's bound is twice one on the stochastic network, so that one is tested.
    whose, times = ("stochastic", 2) if c.predictor == "majority-vote" else (c.predictor, 1)
    errors = result.test_errors if c.loss == ZERO_ONE else None
    mean = (result.test_losses or {}).get(f"{whose}/{c.loss}", (errors or {}).get(whose))
    if mean is None or not result.test_examples or c.side != "upper" or c.status == "estimate":
        return None
    most = claim_of(c).measured.loss.ceiling
    share = min(1.0, mean / most)
    is_drawn = whose in ("stochastic", "clipped")
    least = least_risk(share, result.test_examples, result.test_draws if is_drawn else None)
    if most * min(1.0, times * least) <= c.bound:
        return None
    return (
        f"the test set refutes its bound of {c.bound:.4g}: {whose} has a mean loss of {mean:.4g} "
        f"on {result.test_examples:,} examples"
    )
