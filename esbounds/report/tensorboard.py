"""Training's metrics as TensorBoard events."""

import contextlib
import importlib.util
import os
import secrets
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from esbounds.errors import InputError
from esbounds.files import check_can_be_folder, failing_as, user_path
from esbounds.training.loop import Progress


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
