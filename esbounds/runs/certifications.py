"""A run's certifications. They are only ever added to: the best of several is no certificate."""

import logging
from pathlib import Path

from esbounds.certificates.results import Certification, read_certification
from esbounds.common.devices.job import agree, by_leader
from esbounds.common.files import NO_ROOM, WriteFailed, write_atomically
from esbounds.errors import InputError
from esbounds.runs.folder import BRIEF_WAIT, CERTIFICATIONS, certification_files, locked
from esbounds.runs.manifest import read_manifest
from esbounds.runs.run import Run

_DECLARED = ("priors_tried", "adaptive_search", "second_moment")
_log = logging.getLogger(__name__)


def saved_certifications(run: Run) -> list[Certification]:
    """The run's certifications that can be read, oldest first."""
    saved = []
    for path in _oldest_first(run):
        try:
            saved.append(read_certification(path))
        except InputError as error:
            _log.warning("%s, so it is passed over", error)
    return saved


def check_tries_are_known(run: Run) -> None:
    """Refuses a run whose last certification is damaged, since that one held all declarations."""
    try:
        for path in _oldest_first(run)[-1:]:
            read_certification(path)
    except InputError as error:
        raise InputError(
            f"{error}. It may have declared tries, so restore it, or declare them again: certify "
            "with --priors-tried, and any --posteriors-tried and --adaptive-search"
        ) from None


def _oldest_first(run: Run) -> list[Path]:
    return sorted(certification_files(run.path), key=lambda path: int(path.stem))


def declared_tries(run: Run) -> dict[str, int]:
    """The largest counts of tries that its config or a certification declared, by config key.

    The search for a feature map of ours counts as declared.
    """
    config, saved = run.config, saved_certifications(run)
    inputs = [c.inputs for certification in saved for c in certification]
    maps = config.model.maps_searched
    priors = [own.get("priors_tried", 1) for own in inputs]
    searches = [bool(own.get("adaptive_search")) for own in inputs]
    posteriors = [certification.posteriors_tried for certification in saved]
    return {
        "prior.priors_tried": max(
            [config.model.priors_searched(config.prior.priors_tried), *priors]
        ),
        "prior.adaptive_search": any([config.prior.adaptive_search, maps > 1, *searches]),
        "train.posteriors_tried": max([config.train.posteriors_tried, *posteriors]),
    }


def tries_after(run: Run) -> dict[str, int]:
    """The counts of tries that a further run inherits. This run's single draw is one more."""
    tries = declared_tries(run)
    if any(c.method == "single-draw" for saved in saved_certifications(run) for c in saved):
        tries["train.posteriors_tried"] += 1
    return tries


def append_certification(run: Run, certification: Certification) -> Certification:
    """Saves it under the next free number, and returns it with that number. A job saves one."""
    agree(
        {
            "the run folder": str(run.path),
            "the certificates": [c.id for c in certification],
            "delta": sorted({c.delta for c in certification}),
            "the posteriors tried": certification.posteriors_tried,
            **{k: sorted({c.inputs.get(k) for c in certification} - {None}) for k in _DECLARED},
        }
    )
    return by_leader(lambda: _append(run, certification), Certification)


def _append(run: Run, certification: Certification) -> Certification:
    try:
        with locked(run.path, wait=BRIEF_WAIT):
            numbered = _numbered(run, certification)
            file = run.path / CERTIFICATIONS / f"{numbered.number:04}.json"
            write_atomically(file, numbered.to_json().encode())
            return numbered
    except WriteFailed as error:
        if error.errno in NO_ROOM:  # a run that we may not change can still be certified
            raise
        _log.warning(
            "%s; this certification is not recorded, so later ones will not count it", error
        )
        return _numbered(run, certification)


def _numbered(run: Run, certification: Certification) -> Certification:
    if read_manifest(run.path).components != run.components:
        raise InputError(f"the run in {run.path} has changed since it was loaded; load it again")
    last = max((int(path.stem) for path in certification_files(run.path)), default=0)
    return certification.model_copy(update={"number": last + 1})
