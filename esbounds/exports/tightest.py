"""Which of a classifier's fixed networks has the tightest certificate."""

from esbounds.claims.loss import ZERO_ONE
from esbounds.predictions.catalogue import latest_certification
from esbounds.report.text import confidence, rounded_up
from esbounds.runs.networks import NETWORKS
from esbounds.runs.run import Run


def tightest(run: Run, exported: str) -> str | None:
    """A comparison of those in the certification that `exported` came from, if it has several."""
    saved = latest_certification(run, exported)
    rivals = [c for c in saved or () if c.predictor in NETWORKS and c.loss == ZERO_ONE]
    rivals.sort(key=lambda c: c.bound)
    least = {c.predictor: c.bound for c in reversed(rivals)}
    if len(least) < 2:
        return None
    best, spent = rivals[0].predictor, round(sum(c.delta for c in rivals), 12)
    names = sorted(least, key=least.__getitem__)
    bounds = ", ".join(f"{name} {rounded_up(least[name]) * 100:.2f}%" for name in names)
    how = "" if best == exported else f"; export it with --predictor {best}"
    return (
        f"The tightest fixed network is {best}{how}. Their error rates are at most: {bounds}. "
        f"If you choose by these bounds, the confidence is {confidence(min(spent, 1.0))}, since "
        f"all {len(rivals)} must hold."
    )
