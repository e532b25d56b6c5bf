"""A run's certifications. They are only ever added to: the best of several is no certificate."""

import logging
from pathlib import Path

from esbounds.certificate import Certification

CERTIFICATIONS = "certifications"
_log = logging.getLogger(__name__)


def append_certification(run_folder: Path, certification: Certification) -> Certification:
    """Saves it under the next free number, and returns it with that number."""
    folder = run_folder / CERTIFICATIONS
    number = max((int(f.stem) for f in folder.glob("*.json") if f.stem.isdecimal()), default=0)
    numbered = certification.model_copy(update={"number": number + 1})
    try:
        folder.mkdir(exist_ok=True)
        while not _create(folder / f"{numbered.number:04}.json", numbered.to_json()):
            numbered = numbered.model_copy(update={"number": numbered.number + 1})
    except OSError as error:
        _log.warning(
            "cannot record this certification in %s (%s), so later ones will not count it",
            folder,
            error.strerror,
        )
    return numbered


def _create(path: Path, text: str) -> bool:
    try:
        with path.open("xb") as file:
            file.write(text.encode())
    except FileExistsError:  # another process took this number
        return False
    return True
