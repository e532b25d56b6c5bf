"""Training's progress on standard error: bars on a terminal, plain lines in a log."""

import contextlib
import os
import time
from collections.abc import Callable, Iterator

from rich import progress as bars
from rich.console import Console

from esbounds.report.tensorboard import tensorboard_log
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
