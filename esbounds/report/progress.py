"""Training's progress, on the terminal and as TensorBoard events."""

import contextlib
import importlib.util
import os
import secrets
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from rich import progress as bars
from rich.console import Console

from esbounds.common.files import check_can_be_folder, failing_as, user_path
from esbounds.errors import InputError
from esbounds.training.loop import Progress

_SECONDS_BETWEEN_LINES = 5.0
_FORMATS = {
    "fit": "fit {:.4f}",
    "kl": "KL {:,.2f}",
    "bound": "bound {:.4f}",
    "validation_error": "validation error {:.4f}",
    "validation_value": "validation value {:.4f}",
}


@contextlib.contextmanager
def progress_display(
    *, lasting: bool = True, quiet: bool = False, tensorboard: str | os.PathLike[str] | None = None
) -> Iterator[Callable[[Progress], None]]:
    """A callback that shows progress unless `quiet`, and logs it in any `tensorboard` folder.

    Unless `lasting`, it leaves no line behind.
    """
    with contextlib.ExitStack() as held:
        callbacks = (
            [] if tensorboard is None else [held.enter_context(tensorboard_log(tensorboard))]
        )
        callbacks += [] if quiet else [held.enter_context(_on_standard_error(lasting))]

        def show(progress: Progress) -> None:
            for callback in callbacks:
                callback(progress)

        yield show


@contextlib.contextmanager
def _on_standard_error(lasting: bool) -> Iterator[Callable[[Progress], None]]:
    console = Console(stderr=True, highlight=False)
    if not console.is_terminal:
        yield _Lines(console) if lasting else lambda progress: None
        return
    columns = (
        bars.TextColumn("{task.description:9}"),
        bars.BarColumn(bar_width=16),
        bars.TextColumn("{task.fields[figures]}"),
        bars.TimeRemainingColumn(compact=True, elapsed_when_finished=True),
    )
    display = bars.Progress(*columns, console=console, redirect_stdout=False, transient=not lasting)
    with display:
        yield _Bars(display)


class _Bars:
    def __init__(self, display: bars.Progress) -> None:
        self.display = display
        self.tasks: dict[str, bars.TaskID] = {}
        self.metrics: dict[str, float] = {}

    def __call__(self, progress: Progress) -> None:
        if progress.stage not in self.tasks:
            self.metrics = {}
            self.tasks[progress.stage] = self.display.add_task(
                progress.stage, total=progress.epochs, completed=int(progress.epoch), figures=""
            )
        self.metrics |= progress.metrics  # the validation error stays up between epochs' ends
        figures = _figures(progress._replace(metrics=self.metrics))
        self.display.update(self.tasks[progress.stage], completed=progress.epoch, figures=figures)


class _Lines:
    def __init__(self, console: Console) -> None:
        self.console = console
        self.printed_at = time.monotonic()

    def __call__(self, progress: Progress) -> None:
        now = time.monotonic()
        if progress.epoch == progress.epochs or now - self.printed_at >= _SECONDS_BETWEEN_LINES:
            self.console.print(f"{progress.stage:9} {_figures(progress)}", soft_wrap=True)
            self.printed_at = now


def _figures(progress: Progress) -> str:
    metrics = progress.metrics
    shown = [form.format(metrics[name]) for name, form in _FORMATS.items() if name in metrics]
    return "  ".join([f"{int(progress.epoch)}/{progress.epochs}", *shown])


def checked_log_folder(given: str | os.PathLike[str]) -> Path:
    """The absolute path of a folder that events can be written to. It makes nothing."""
    if importlib.util.find_spec("tensorboardX") is None:
        raise InputError('--tensorboard needs an extra: pip install "esbounds[tensorboard]"')
    folder = user_path(given).absolute()  # so that tensorboardX takes no name for a URL
    check_can_be_folder(folder)
    return folder


@contextlib.contextmanager
def tensorboard_log(given: str | os.PathLike[str]) -> Iterator[Callable[[Progress], None]]:
    """A callback that logs each epoch's metrics as `stage/name`, with the epoch as the step."""
    folder = checked_log_folder(given)
    # SummaryWriter writes in a thread, where a full disk would hang training and not stop it.
    from tensorboardX.event_file_writer import EventsWriter
    from tensorboardX.proto.event_pb2 import Event
    from tensorboardX.summary import scalar

    writer: Any = None

    def log(progress: Progress) -> None:
        nonlocal writer
        if progress.epoch % 1:
            return
        with failing_as(folder):
            if writer is None:  # only now, since a new run refuses a folder that holds other files
                folder.mkdir(parents=True, exist_ok=True)
                writer = EventsWriter(str(folder / "events"), f".{secrets.token_hex(4)}")
            for name, value in progress.metrics.items():
                summary, step = scalar(f"{progress.stage}/{name}", value), int(progress.epoch)
                writer.write_event(Event(wall_time=time.time(), step=step, summary=summary))
            writer.flush()

    try:
        yield log
    finally:
        if writer is not None:
            with failing_as(folder):
                writer.close()
