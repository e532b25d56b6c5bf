"""Calling Orbax from one process of a job, by way of a child process that is in no job.

Inside a job, Orbax waits for every process, even with `active_processes` set. A full disk in one
would hang the rest, and a call by one alone would put the user's own checkpoints out of step.
"""

import contextlib
import functools
import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from typing import Any, TypeVar

from esbounds.common.devices.job import is_alone

Result = TypeVar("Result")


def apart(function: Callable[..., Result], *arguments: Any) -> Result:
    """Calls `function`: directly if this process is alone, and else in the child process.

    `function` is a module's own. In a job, whatever it raises becomes an OSError.
    """
    if is_alone():
        return function(*arguments)
    child = _child()
    try:
        pickle.dump((function, arguments), child.stdin)
        child.stdin.flush()
        failure, result = pickle.load(child.stdout)
    except BaseException as error:  # its next answer would be to this question
        _child.cache_clear()
        child.kill()
        if isinstance(error, EOFError | BrokenPipeError | pickle.UnpicklingError):
            raise OSError("the process that reads and writes checkpoints has stopped") from error
        raise
    if failure:
        raise OSError(failure)
    return result


@functools.cache
def _child() -> Any:
    """The child process. It ends when its input does, so it outlives this one by at most a call."""
    own = {"JAX_PLATFORMS": "cpu", "PYTHONPATH": os.pathsep.join(sys.path)}
    return subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | own,
    )


def _serve() -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # so that nothing printed gets among them
    with contextlib.suppress(EOFError, BrokenPipeError, pickle.UnpicklingError, KeyboardInterrupt):
        while True:
            pickle.dump(_answer(*pickle.load(sys.stdin.buffer)), answers)
            answers.flush()


def _answer(function: Callable[..., Any], arguments: tuple[Any, ...]) -> tuple[str | None, Any]:
    try:
        return None, function(*arguments)
    except Exception as error:
        return str(error) or repr(error), None


if __name__ == "__main__":
    _serve()
