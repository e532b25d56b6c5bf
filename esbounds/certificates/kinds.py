"""The table of the kinds of claim, by which a certificate is read back."""

from collections.abc import Iterable

from esbounds.certificates.certificate import Certificate
from esbounds.certificates.claim import UNKNOWN, Claim
from esbounds.certificates.deterministic import DeterministicClaim
from esbounds.certificates.gibbs import GibbsClaim
from esbounds.certificates.hold_out import HoldOutClaim
from esbounds.certificates.policies.claim import PolicyClaim
from esbounds.certificates.posterior import PosteriorClaim
from esbounds.errors import InputError

# The first that parses a certificate has it.
KINDS: tuple[type[Claim], ...] = (
    PolicyClaim,
    PosteriorClaim,
    HoldOutClaim,
    DeterministicClaim,
    GibbsClaim,
)


def claim_of(certificate: Certificate) -> Claim:
    """The claim that it was issued from. Raises an `InputError` if there is none."""
    for kind in KINDS:
        if claim := kind.parse(certificate):
            return claim
    raise InputError(UNKNOWN)


def conditions(certificates: Iterable[Certificate]) -> list[str]:
    """The assumptions that rest on the user's word, each once. They are shown beside the bounds."""
    assumptions = dict.fromkeys(a for c in certificates for a in claim_of(c).assumptions)
    unchecked = "That is assumed: esbounds cannot check it."
    return [
        *(a.sentence for a in assumptions if a.kind == "declared"),
        *(f"{a.sentence} {unchecked}" for a in assumptions if a.kind == "unchecked"),
    ]
