"""The command line. It parses arguments, calls the public API and prints."""

import atexit
import contextlib
import functools
import gc
import io
import logging
import os
import sys
import traceback
from typing import NoReturn

from esbounds.cli.cache import keep_compiled_programs
from esbounds.cli.commands import app
from esbounds.common.files import failing_as
from esbounds.common.text import printable
from esbounds.errors import InputError, TrainingDiverged, VerificationFailed

_NEEDS_NO_JOB = {"--help", "--version"}


def main() -> None:
    # Imports and tracing make millions of objects that last, and searching them took seconds.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("warning: %(message)s"))
    logger = logging.getLogger("esbounds")
    logger.handlers, logger.propagate = [handler], False
    arguments = set(sys.argv[1:])
    if arguments and not arguments & _NEEDS_NO_JOB:
        keep_compiled_programs(os.environ)
        # JAX would reserve 75% of each GPU at once, and a backbone may need that room.
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
        if os.environ.get("ESBOUNDS_DISTRIBUTED"):
            _run_in_job(logger)
    try:
        _run_app()
    except Exception as error:
        sys.exit(_report(error))


def _run_app() -> None:
    try:
        app(prog_name="esbounds")
    finally:
        _flush_standard_output()


def _flush_standard_output() -> None:
    """Flushes now, since Python would report a full disk only at exit, with another status."""
    try:
        with failing_as("the standard output"):
            sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise


def _run_in_job(logger: logging.Logger) -> NoReturn:
    from esbounds.common.devices import job
    from esbounds.common.devices.joining import join

    _keep_standard_output_for_python()
    try:
        join(os.environ)
    except InputError as error:
        sys.exit(_report(error))
    try:
        with job.together(), contextlib.ExitStack() as stack:
            job.exchange()  # the first has a time limit, so it comes before any slow reading
            if not job.is_leader():
                stack.enter_context(contextlib.redirect_stdout(io.StringIO()))
                logger.handlers = [logging.NullHandler()]
            _run_command()
    except BaseException as error:
        if job.is_told(error):
            sys.exit(_report(error))
        # A clean exit would wait for the others, which are waiting for this one.
        status = 130 if isinstance(error, KeyboardInterrupt) else 1
        try:
            status = _report(error)
        except Exception:
            traceback.print_exc()
        finally:
            os._exit(status)
    sys.exit(0)


@functools.cache
def _keep_standard_output_for_python() -> None:
    """Sends what C libraries print to standard error. Their greetings would spoil --json."""
    encoding = sys.stdout.encoding
    sys.stdout = os.fdopen(os.dup(1), "w", 1, encoding=encoding, errors="backslashreplace")
    os.dup2(2, 1)


def _run_command() -> None:
    """Runs the command, and turns Typer's exit into an error that other processes can hear of."""
    try:
        _run_app()
    except SystemExit as stop:
        if stop.code == 130:
            raise KeyboardInterrupt from None
        if stop.code:
            raise InputError("the command line is not valid; see esbounds --help") from None


def _report(error: BaseException) -> int:
    """Prints an expected error and returns its exit status. Raises any other again."""
    # JAX has no type of its own for this.
    if isinstance(error, MemoryError) or (
        isinstance(error, RuntimeError) and "RESOURCE_EXHAUSTED" in str(error)
    ):
        error = MemoryError(f"out of memory; use a smaller model or batch ({error})")
    if isinstance(error, InputError | OSError | MemoryError):
        status = 2
    elif isinstance(error, TrainingDiverged | VerificationFailed):
        status = 1
    else:
        raise error
    message = "\n".join(map(printable, (str(error) or repr(error)).split("\n")))
    print(f"error: {message}", file=sys.stderr, flush=True)
    return status
