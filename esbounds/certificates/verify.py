"""`verify`: check a saved result against its own recorded inputs, with no network or data."""

import json
import logging
import os
from collections import Counter
from collections.abc import Sequence

from esbounds.certificates.certificate import Certificate
from esbounds.certificates.claim import Claim, check
from esbounds.certificates.kinds import claim_of
from esbounds.certificates.results import Certification
from esbounds.certificates.tested import refutation
from esbounds.common import migration
from esbounds.common.documents import parse_record, read_stored
from esbounds.common.files import user_path
from esbounds.errors import InputError, VerificationFailed

_log = logging.getLogger(__name__)


def verify(path: str | os.PathLike[str]) -> Certification:
    """Check the JSON of any result's `to_json`, or of a command's `--json`, and return the result.

    This checks the arithmetic, the δ ledger, and that the recorded numbers can hold together.
    It takes the measurements, the declarations and the counts of tries on trust. It cannot
    recompute a user's own bound, and warns of that.

    Raises:
        VerificationFailed: naming each certificate that does not follow from its inputs.
        InputError: if the file cannot be read as certificates.
    """
    path = user_path(path)
    if path.is_dir():
        raise InputError(
            f"cannot read {path}, a folder; give a JSON file, such as a run's certifications hold"
        )
    document = read_stored(path, migration.of_result)
    saved = parse_record(Certification, document, path)
    certificates, claims, faults = saved.every_certificate, [], []
    times = Counter(c.id for c in certificates)
    for c in certificates:
        try:
            if times[c.id] > 1:
                raise InputError("it is listed twice")
            claims.append(_checked_claim(c, saved))
        except InputError as error:
            faults.append(f"{json.dumps(c.id)}: {error}")
        except (ValueError, ArithmeticError) as error:
            faults.append(f"{json.dumps(c.id)}: it cannot be recomputed: {error}")
    if faults:
        heading = f"{len(faults)} of {len(certificates)} entries in {path} do not hold:"
        raise VerificationFailed("\n  ".join([heading, *faults]))
    if contradiction := _contradiction(saved, claims):
        raise VerificationFailed(f"the entries in {path} disagree on {contradiction}")
    stated = document.get("headline", [])  # a file may keep only some of its certificates
    if not isinstance(stated, list) or any(i in stated and i not in saved.headline for i in times):
        raise VerificationFailed(f"the headline in {path} should be {json.dumps(saved.headline)}")
    if own := dict.fromkeys(c.method for c in certificates if "own_method" in c.inputs):
        _log.warning("could not recompute %s: a user's own bound is on trust", ", ".join(own))
    return saved


def _checked_claim(certificate: Certificate, saved: Certification) -> Claim:
    check(certificate, claim := claim_of(certificate))
    if reason := refutation(saved, certificate):
        raise InputError(reason)
    return claim


def _contradiction(saved: Certification, claims: Sequence[Claim]) -> str | None:
    """What the certificates disagree on. One result has one sample, measured once."""
    stated = saved.facts()
    for certificate, claim in zip(saved.every_certificate, claims, strict=True):
        for name, value in claim.facts(certificate).items():
            if stated.setdefault(name, value) != value:
                return name
    try:
        kinds = dict.fromkeys(type(claim) for claim in claims)
        found = (kind.contradiction(saved, claims) for kind in kinds)
        return next(filter(None, found), None)
    except (InputError, ArithmeticError) as error:
        return f"the sizes of their losses ({error})"
