"""Where a result comes from. Of a run, only `run.json` and the latest certification are read."""

import logging
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PureWindowsPath
from typing import Any

from pydantic import BaseModel

from esbounds.certificates.results import Certification
from esbounds.certificates.verify import verify
from esbounds.common import migration
from esbounds.common.config import flat
from esbounds.common.documents import hash_json, read_checksummed
from esbounds.common.files import public_name
from esbounds.common.text import printable
from esbounds.errors import InputError
from esbounds.runs.folder import MANIFEST, certification_files, settle
from esbounds.runs.manifest import Manifest, read_manifest

_PATHS = ("data.test", "data.backbone")
_PLAN, _WINNER = "sweep.json", "winner.json"
_log = logging.getLogger(__name__)

History = dict[str, list[dict[str, float]]]


@dataclass(frozen=True)
class Source:
    """A result, with what is known of the run, file or call that it came from."""

    name: str
    result: Certification | None  # None for a run that has no certification
    settings: dict[str, Any]  # by dotted key, with data.source and data.fingerprint
    path: Path = Path()
    kind: str | None = None
    training: str | None = None
    certifications: int | None = None  # a file cannot say how many its run has
    history: History = field(default_factory=dict)
    code: str | None = None  # a hash of what the user's own code and weights brought to training
    winner: Certification | None = None  # the certification with which it won its sweep


class _SweepRow(BaseModel):
    name: str


class _Sweep(BaseModel):
    """The part of a sweep's list that a report needs."""

    rows: list[_SweepRow]


def source_of(result: Certification, *, is_latest: bool = False) -> Source:
    """A result on its own. `is_latest` says that its run has no later certification."""
    if run := result.run:
        data = _data_settings(run.data_source, run.data_fingerprint)
        count = result.number if is_latest else None
        return Source(f"Run {run.name}", result, data, training=run.training, certifications=count)
    file = result.log or result.losses
    name = "Policies" if result.log else "Certificates"
    return Source(name, result, _data_settings(file and file.source, None))


def read_sources(paths: Sequence[Path]) -> list[Source]:
    """The verified result in each run folder or file, and in each run of a sweep's folder."""
    if not paths:
        raise InputError("there is nothing to report; give at least one run")
    sources = [source for path in paths for source in _read(path)]
    for path, times in Counter(source.path.resolve() for source in sources).items():
        if times > 1:
            raise InputError(f"{path} is given {times} times; give each run once")
    return _named_apart(sources)


def _read(path: Path) -> list[Source]:
    if path.is_file():
        return [_read_file(path)]
    return _read_sweep(path) if (path / _PLAN).is_file() else [read_run(path)]


def _read_sweep(folder: Path) -> list[Source]:
    """Every row on its list, so that one that diverged or has not begun is not overlooked."""
    plan = read_checksummed(folder / _PLAN, _Sweep, migration.of_sweep, "restore it from a copy")
    winner = verify(folder / _WINNER) if (folder / _WINNER).is_file() else None
    sources = []
    for run in (folder / "runs" / row.name for row in plan.rows):
        if not (run / MANIFEST).is_file():
            sources.append(Source(run.name, None, _data_settings(None, None), run))
            continue
        source = read_run(run)
        has_won = winner and source.result and winner.run == source.result.run
        sources.append(replace(source, winner=winner) if has_won else source)
    return sources


def read_run(folder: Path, number: int | None = None) -> Source:
    """The run with its latest certification, verified; or with that of this `number`."""
    settle(folder)
    if not (folder / MANIFEST).is_file():
        cause = "has no run.json" if folder.exists() else "does not exist"
        raise InputError(
            f"{folder} is not a run folder: it {cause}. Give a folder that train, "
            "sweep or offpolicy learn wrote, or a file from --json"
        )
    manifest, files = read_manifest(folder), certification_files(folder)
    saved, count = None, 0
    numbered = {int(path.stem): path for path in files}
    if number or numbered:
        if (file := numbered.get(number or max(numbered))) is None:
            raise InputError(f"{folder} does not hold its certification {number}")
        saved = _certification_of(manifest, folder, file)
        count = max(len(files), *numbered, saved.number or 0)  # a deleted try was still a try
    else:
        _log.warning("%s has no certification; run esbounds certify on it", printable(str(folder)))
    data = _data_settings(manifest.data.source, manifest.data.fingerprint)
    settings = flat(manifest.config.model_dump(mode="json"))
    settings |= {k: public_name(settings[k]) for k in _PATHS if k in settings}
    if manifest.declared == "imported":  # it was not trained here
        settings = {k: v for k, v in settings.items() if re.match(r"data|certify|.*_tried", k)}
    return Source(
        path=folder,
        name=folder.resolve().name,
        kind=manifest.kind,
        result=saved,
        settings=data | settings,
        training=manifest.status,
        certifications=count,
        history=manifest.history,
        code=_code_of(manifest),
    )


def _code_of(manifest: Manifest) -> str:
    record = manifest.model_dump(mode="json", include={"own_model", "overrides", "declared"})
    if own := record["own_model"]:  # its initial weights, and so its probe, depend on the seed
        return hash_json(record | {"own_model": own | {"seed": None, "probe": None}})
    return hash_json([record, manifest.prior_code])


def _certification_of(manifest: Manifest, folder: Path, file: Path) -> Certification:
    """The certification in `file`. No earlier one stands in: that would be a choice of tries."""
    try:
        saved = verify(file)
    except InputError as error:
        raise InputError(f"{error}; run esbounds certify on {folder} again") from None
    # The status covers the margin head, which may go on training after a divergence.
    hashes = {name: component.sha256 for name, component in manifest.components.items()}
    present = {
        **{f"{name}_hash": hashes.get(name) for name in ("posterior", "prior")},
        "data_fingerprint": manifest.data.fingerprint,
        "training": manifest.status,
    }
    if saved.run is None or saved.run.model_dump(include={*present}) != present:
        raise InputError(
            f"{file} is about other weights or data than the run has now; "
            f"run esbounds certify on {folder} again"
        )
    return saved


def _read_file(path: Path) -> Source:
    if path.name == MANIFEST:
        raise InputError(f"{path} holds no certificates; give its folder, {path.parent}")
    return replace(source_of(verify(path)), name=path.name, path=path)


def _data_settings(source: object, fingerprint: object) -> dict[str, Any]:
    # A report is passed around, so it names no folders. Windows' rules split at either slash.
    name = PureWindowsPath(source).name if isinstance(source, str) else None
    return {"data.source": name, "data.fingerprint": fingerprint}


def _named_apart(sources: list[Source]) -> list[Source]:
    """The sources, each named by as many of its parent folders as tell it from the others."""
    parts = [source.path.resolve().parts for source in sources]

    def name(own: tuple[str, ...]) -> str:
        tails = (own[-depth:] for depth in range(1, len(own) + 1))
        return "/".join(next(t for t in tails if sum(p[-len(t) :] == t for p in parts) == 1))

    return [replace(source, name=name(own)) for source, own in zip(sources, parts, strict=True)]
