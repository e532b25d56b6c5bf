"""What the PAC-Bayes claims and the hold-outs have in common: a loss's measured moments."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from esbounds.bounds.refutation import moments_refute_mean
from esbounds.certificates.assumptions import refuted_moment
from esbounds.certificates.certificate import Certificate
from esbounds.certificates.claim import Claim
from esbounds.certificates.consistency import (
    check_envelope,
    check_loss,
    check_moments,
    loss_conflict,
)
from esbounds.certificates.measured import Measured
from esbounds.certificates.results import COUNT_OF_LOSSES

OF_THE_POSTERIOR = ("stochastic", "smoothed", "clipped", "majority-vote")


def drawn_from(predictor: str) -> str:
    """The predictor whose weight draws measured this one."""
    return "stochastic" if predictor in OF_THE_POSTERIOR else predictor


@dataclass(frozen=True)
class SampledClaim(Claim):
    """A bound on a risk that is a mean over the examples."""

    measured: Measured

    def check(self) -> None:
        check_loss(self.measured)
        check_moments(self.measured)
        if not self.measured.loss.envelope_declared:
            check_envelope(self.measured)

    def check_declarations(self) -> None:
        predictor, loss, mean, draws, own, _ = self.measured
        if loss.envelope_declared:
            check_envelope(self.measured)
        if not (most := loss.second_moment):
            return
        provenance = predictor.provenance
        sizes = predictor.n, (predictor.kl or provenance.code_nats) + provenance.nats, draws
        square = own.mean_square or own.sample_second_moment or 0.0
        if moments_refute_mean(mean, square, math.sqrt(most), *sizes) or (
            own.mean_fourth and moments_refute_mean(square, own.mean_fourth, most, *sizes)
        ):
            raise refuted_moment(most, own.sample_second_moment)

    def facts(self, certificate: Certificate) -> dict[str, object]:
        predictor, loss, mean, draws, own, _ = self.measured
        who = drawn_from(predictor.name)
        # Clopper-Pearson counts only each example's first draw.
        of_draws = f"{who}'s draws" + ", counted" * (own.hold_out == "clopper-pearson")
        # A limit or a declared moment makes another loss of the same name.
        whose = predictor.name if loss.limit else who
        of_loss = f"{whose}'s {loss.name}" + ", declared" * bool(loss.second_moment)
        return {
            **super().facts(certificate),
            **predictor.provenance.facts(uses_kl=who == "stochastic"),
            "n": predictor.n,
            f"{who}'s weights_hash": predictor.weights_hash,
            f"{who}'s kl": predictor.kl,
            **({of_draws: (draws, own.block_size)} if draws else {}),
            **{f"{key} of {of_loss}": value for key, value in self.measured.inputs.items()},
            of_loss: mean,
            **self._count_of_losses,
        }

    @property
    def _count_of_losses(self) -> dict[str, object]:
        """How many losses another framework gave, if they came from one."""
        predictor, _, _, draws, own, _ = self.measured
        if predictor.provenance.prior_declared not in ("outside", "outside-model"):
            return {}
        return {COUNT_OF_LOSSES: draws * (own.block_size or 1) if draws else predictor.n}

    @classmethod
    def contradiction(cls, result: Any, claims: Sequence[Claim]) -> str | None:
        drawn = (c.measured for c in claims if isinstance(c, SampledClaim) and c.measured.draws)
        once = {(m.predictor.name, m.loss.name, m.loss.kind): m for m in drawn}
        passes: dict[tuple[str, int | None], list[Measured]] = {}
        for m in once.values():
            passes.setdefault((drawn_from(m.predictor.name), m.draws), []).append(m)
        return next(filter(None, map(loss_conflict, passes.values())), None)
