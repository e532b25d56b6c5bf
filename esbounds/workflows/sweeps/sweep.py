"""`sweep`: from a grid to one table, whose winner is a certificate."""

import logging
import os
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal

import jax

from esbounds.certificates.certificate import Certificate
from esbounds.certificates.results import Certification
from esbounds.common.config import Config, flat
from esbounds.common.devices.job import is_alone
from esbounds.common.devices.layout import without_mesh
from esbounds.common.documents import write_checksummed
from esbounds.common.files import (
    WriteFailed,
    check_can_be_folder,
    public_name,
    user_path,
    write_atomically,
)
from esbounds.common.text import printable
from esbounds.data.dataset import Dataset
from esbounds.errors import InputError, TrainingDiverged
from esbounds.models.own.given import OwnModel
from esbounds.report.document.sweep import FILES, SweepRow, SweepTable
from esbounds.report.outline import Outline
from esbounds.report.progress import checked_log_folder, progress_display
from esbounds.runs.folder import locked
from esbounds.training.networks.user_inputs import UserInputs
from esbounds.workflows.sweeps.grid import SEED, described, points_of
from esbounds.workflows.sweeps.plan import PLAN, Plan, planned, read_plan
from esbounds.workflows.sweeps.rows import (
    certified,
    declare_tries,
    draws_seed,
    prior_sources,
    run_folder,
    train_row,
)

_WINNER = "winner.json"
_ROWS_BETWEEN_CLEARINGS = 20
_log = logging.getLogger(__name__)


@without_mesh()
def sweep(
    data: Dataset,
    config: Config | None = None,
    *,
    out: str | os.PathLike[str],
    grid: Mapping[str, Iterable[Any]] | None = None,
    seeds: int = 1,
    model: Any = None,
    declare: Literal["unseen"] | None = None,
    tensorboard: str | os.PathLike[str] | None = None,
    quiet: bool = False,
) -> Certification:
    """Train and certify each point of a grid, and return the certification of the best.

    The list of rows is saved before any is trained, and each pays for all the priors in it. The
    winner is certified again with fresh draws, so its bounds hold although it was picked by one.
    Call it again to resume. New points are added to the list, as an adaptive search.

    Args:
        data: i.i.d. labelled examples.
        config: the settings that the rows share; the defaults if left out.
        out: the sweep's folder. It gets the tables, and each row's run in `runs/NAME`, where NAME
            is the certification's `run.name`.
        grid: the values of each setting, such as `{"prior.scale": [0.01, 0.03]}`.
        seeds: how many values of `train.seed` each point gets, counting up from the config's.
        model: a network of your own, as in `train`. Give the same one to resume.
        declare: `"unseen"`, of each `data.backbone` and of any weights in `model`, as in `train`.
        tensorboard: a folder to log each row's training under.
        quiet: do not show progress on standard error, or the table on standard output.

    Raises:
        InputError: for a bad grid, or other data or settings than the sweep was begun with. These
            are checked before `out` is touched.
        TrainingDiverged: if every row diverges.
    """
    if not isinstance(data, Dataset):
        raise InputError(f"a sweep needs a Dataset, and not {type(data).__name__}")
    if not is_alone():
        raise InputError("a sweep runs in one process; start it without ESBOUNDS_DISTRIBUTED")
    config, folder = config or Config(), user_path(out).absolute()
    points = points_of({} if grid is None else grid, seeds, config)
    logs = None if tensorboard is None else checked_log_folder(tensorboard)
    check_can_be_folder(folder)
    earlier = read_plan(folder)
    inputs = UserInputs() if model is None else UserInputs(OwnModel.of(model), declare=declare)
    plan = planned(data, config, points, earlier, inputs)
    _check_declaration(declare, plan, inputs)
    with locked(folder):
        if read_plan(folder) != earlier:
            raise InputError(f"another process has just changed the sweep in {folder}; run again")
        _write_down(folder, plan, earlier)
        is_trained = _train(folder, plan, data, inputs, logs, quiet)
        table = _certify(folder, plan, data, inputs.model, is_trained, quiet)
        table = _with_winner(table, folder, plan, data, inputs.model)
        for name, content in table.files().items():
            write_atomically(folder / name, content)
        if not quiet:
            print(table.as_text())
        if table.winner is None:
            error = InputError if any(is_trained) else TrainingDiverged
            raise error(f"no row of the sweep in {folder} has a certificate, so it has no winner")
        certification = table.winner.outline and table.winner.outline.source.result
        assert isinstance(certification, Certification)
        write_atomically(folder / _WINNER, certification.to_json().encode())
    return certification


def _check_declaration(declare: str | None, plan: Plan, inputs: UserInputs) -> None:
    needed = "unseen" if any(row.config.data.backbone for row in plan.rows) else None
    if declare not in (needed, "unseen" if inputs.model else needed):
        raise InputError(
            "give --declare unseen (in Python, declare='unseen') with data.backbone or a model "
            "that holds weights, and only then: your word that those never saw these examples, "
            "and were chosen without them"
        )


def _write_down(folder: Path, plan: Plan, earlier: Plan | None) -> None:
    if earlier is None or earlier.model_dump() != plan.model_dump():
        for name in (*FILES, _WINNER):  # they may have paid for less
            (folder / name).unlink(missing_ok=True)
        write_checksummed(folder / PLAN, plan)
    if earlier and plan.additions > earlier.additions:
        _log.warning(
            "the list grows from %d to %d rows, which makes it an adaptive search: all of them are "
            "certified again, and their bounds are conditional",
            *(len(earlier.rows), len(plan.rows)),
        )
    for row in plan.rows:
        declare_tries(run_folder(folder, row), plan.tries)


def _train(
    folder: Path, plan: Plan, data: Dataset, inputs: UserInputs, logs: Path | None, quiet: bool
) -> list[bool]:
    """Trains every row, and says which did not diverge."""
    sources, is_trained = prior_sources(plan), []
    for number, row in enumerate(plan.rows, start=1):
        source = sources[row.name]
        shared = "" if source is row else f", on the prior of {source.name}"
        _say(f"Row {row.name} of {len(plan.rows)}: {described(row.point)}{shared}", quiet)
        with progress_display(
            lasting=False, tensorboard=logs and logs / row.name, quiet=quiet
        ) as show:
            is_trained.append(train_row(folder, row, source, data, inputs, plan.tries, show))
        if number % _ROWS_BETWEEN_CLEARINGS == 0:
            jax.clear_caches()  # each config has programs of its own, which JAX would keep
    return is_trained


def _certify(
    folder: Path,
    plan: Plan,
    data: Dataset,
    model: OwnModel | None,
    is_trained: list[bool],
    quiet: bool,
) -> SweepTable:
    seed, rows = draws_seed(plan, "comparison"), []
    keys = [key for key in dict.fromkeys(k for row in plan.rows for k in row.point) if key != SEED]
    for row, has_posterior in zip(plan.rows, is_trained, strict=True):
        outline = None
        if has_posterior:
            _say(f"Certifying row {row.name} of {len(plan.rows)}", quiet)
            outline = _if_certifiable(run_folder(folder, row), data, model, seed)
        settings = flat(row.config.model_dump(mode="json"))
        failure = "no certificate" if has_posterior else "diverged"
        settings["data.backbone"] = public_name(settings["data.backbone"])
        swept = {key: settings[key] for key in keys}
        rows.append(SweepRow(row.name, swept, settings[SEED], outline, failure))
    return SweepTable(rows, plan.tries["prior.priors_tried"], plan.additions)


def _if_certifiable(run: Path, data: Dataset, model: OwnModel | None, seed: int) -> Outline | None:
    """The row's outline. One row whose loss overflows must not cost the others their table."""
    try:
        outline = certified(run, data, model, seed)
    except WriteFailed:
        raise
    except InputError as error:
        _log.warning("row %s has no certificate: %s", run.name, error)
        return None
    return outline if outline.headline else None


def _with_winner(
    table: SweepTable, folder: Path, plan: Plan, data: Dataset, model: OwnModel | None
) -> SweepTable:
    """The table with its best row certified again.

    The list pays for every PAC-Bayes event, but not for each posterior's Monte-Carlo event. Draws
    that had no part in the choice need no union over the rows.
    """
    leading = {at: row.entry.certificate for at, row in enumerate(table.rows) if row.entry}
    if not leading:
        return table
    rivals = [at for at, c in leading.items() if c.loss == leading[min(leading)].loss]
    best = min(rivals, key=lambda at: _rank(leading[at], plan.rows[at].config))
    winner = run_folder(folder, plan.rows[best])
    outline = certified(winner, data, model, draws_seed(plan, "winner"))
    rows = [*table.rows]
    rows[best] = rows[best]._replace(outline=outline)
    return table._replace(rows=rows, winner=rows[best])


def _rank(c: Certificate, config: Config) -> tuple[float, float, float]:
    """A key that is least for the best of several certificates on one loss."""
    # Each row narrows its tolerance until its bound is near the wanted risk, so that decides.
    risk = config.certify.tolerance_risk if "tolerance" in c.inputs else 0.0
    return max(c.bound - risk, 0.0), c.inputs.get("tolerance", 0.0), c.bound


def _say(text: str, quiet: bool) -> None:
    if not quiet:
        print(printable(text), file=sys.stderr, flush=True)
