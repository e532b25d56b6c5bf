"""The demo's reading of its table, for someone who has not seen one before."""

from esbounds.claims.certificate import Certificate
from esbounds.claims.results import Certification
from esbounds.report.layout import wrap
from esbounds.report.text import rounded_up


def explain(certification: Certification) -> str:
    def row(loss: str, method: str, predictor: str = "stochastic") -> Certificate:
        wanted = (loss, method, predictor)
        return next(c for c in certification if (c.loss, c.method, c.predictor) == wanted)

    errors = row("zero-one", "pac-bayes-kl")
    points = [
        "Each bound is the loss measured on the examples (empirical), plus a margin for having "
        "only sampled the weights (Monte Carlo), plus the price of generalising to new examples "
        "(complexity). Lower is better.",
        "Cross-entropy has no upper limit, and is the case that Efron-Stein is made for: "
        + _contest(
            ("Efron-Stein", row("cross-entropy", "efron-stein")),
            ("PAC-Bayes-kl", row("cross-entropy", "pac-bayes-kl")),
        ),
        "Unexpected Bernstein is the other bound that uses the loss's second moment: "
        + _contest(
            ("unexpected Bernstein", row("cross-entropy", "unexpected-bernstein")),
            ("Efron-Stein", row("cross-entropy", "efron-stein")),
        ),
        "On the error rate: "
        + _contest(
            ("Efron-Stein (Theorem 5)", row("zero-one", "theorem-5")), ("PAC-Bayes-kl", errors)
        ),
        "The prior was trained on other examples, so it can simply be tested on these: "
        + _contest(
            ("that hold-out bound", row("zero-one", "hold-out", "prior")), ("PAC-Bayes-kl", errors)
        ),
    ]
    return "\n\n".join(["How to read this", *map(wrap, points)])


def _contest(*rivals: tuple[str, Certificate]) -> str:
    (winner, best), (loser, other) = sorted(rivals, key=lambda rival: rival[1].bound)
    return (
        f"here {winner} is tighter, with {rounded_up(best.bound)} "
        f"against {rounded_up(other.bound)} for {loser}."
    )
