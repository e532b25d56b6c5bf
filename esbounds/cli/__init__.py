"""The command line. It parses arguments, calls the public API and prints."""

import io
import logging
import sys

from esbounds.cli.commands import app
from esbounds.errors import InputError, TrainingDiverged, VerificationFailed
from esbounds.report.text import printable


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("warning: %(message)s"))
    logger = logging.getLogger("esbounds")
    logger.handlers, logger.propagate = [handler], False
    try:
        app(prog_name="esbounds")
    except (InputError, OSError, MemoryError) as error:
        _exit(error, 2)
    except (TrainingDiverged, VerificationFailed) as error:
        _exit(error, 1)
    except RuntimeError as error:
        if "RESOURCE_EXHAUSTED" not in str(error):  # JAX has no type of its own for this
            raise
        _exit(MemoryError(f"out of memory; use a smaller model or batch ({error})"), 2)


def _exit(error: Exception, status: int) -> None:
    message = "\n".join(map(printable, (str(error) or repr(error)).split("\n")))
    print(f"error: {message}", file=sys.stderr)
    sys.exit(status)
