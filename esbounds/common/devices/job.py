"""Keeping the processes of a `jax.distributed` job in step. Process 0 leads: it alone writes.

Values and errors travel by the same exchange, so a process that fails meets the others at
whichever one they reach next. That is why all work across devices begins with an exchange.
"""

import contextlib
import json
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

import jax
import numpy as np
from pydantic import TypeAdapter

from esbounds.common.devices.layout import job_layout
from esbounds.errors import InputError, TrainingDiverged, VerificationFailed

Result = TypeVar("Result")

_KINDS = (InputError, TrainingDiverged, VerificationFailed, OSError, RuntimeError)
# These can strike inside a step, where the others are waiting for a gradient and not for news.
_UNTOLD = (jax.errors.JaxRuntimeError, MemoryError)
_FEWEST_BYTES = 4096  # each size is compiled once


def is_alone() -> bool:
    return jax.process_count() == 1


def is_leader() -> bool:
    return is_alone() or jax.process_index() == 0


def exchange(value: Any = None) -> list[Any]:
    """Every process's JSON value, in their order. Raises if one of them failed instead."""
    if is_alone():
        return [value]
    messages = _all_messages({"value": value})
    if failure := _first_failure(messages):
        raise failure
    return [message["value"] for message in messages]


def agree(facts: Mapping[str, Any]) -> None:
    """Refuses a job whose processes differ in one of these JSON values."""
    first, *others = exchange(facts)
    for index, other in enumerate(others, start=1):
        for name in first | other:
            if first.get(name) != other.get(name):
                raise _told(
                    InputError(
                        f"the processes differ in {name}: process 0 has {first.get(name)}, and "
                        f"process {index} has {other.get(name)}. Give them all the same data, "
                        "settings and run folder"
                    )
                )


@contextlib.contextmanager
def together() -> Iterator[None]:
    """A context, or a decorator, in which one process's error is raised in all of them."""
    # On a TPU slice JAX spans the hosts unasked, but then none of them hears of another's death.
    if not (is_alone() or jax.distributed.is_initialized()):
        raise InputError(
            f"JAX's devices span {jax.process_count()} hosts, as on a TPU slice, but they have "
            "joined no job. Start the command on each with ESBOUNDS_DISTRIBUTED=auto, or in Python "
            "call jax.distributed.initialize() first"
        )
    try:
        yield
    except Exception as error:
        if is_alone() or is_told(error) or isinstance(error, _UNTOLD):
            raise
        failure = _tell(error)
        if failure is error:
            raise
        raise failure from error
    exchange()


def by_leader(action: Callable[[], Result], kind: Any = None) -> Result:
    """Has the leader do `action` once all have come this far, and gives all its result."""
    if is_alone():
        return action()
    exchange()
    adapter = TypeAdapter(kind)
    with together():
        result = adapter.dump_json(action()).decode() if is_leader() else None
    return adapter.validate_json(exchange(result)[0])


def is_told(error: BaseException) -> bool:
    """Whether every process is raising it."""
    return hasattr(error, "_told_to_job")


def _told(error: Exception) -> Exception:
    vars(error)["_told_to_job"] = True
    return error


def _tell(error: Exception) -> Exception:
    """Tells the others of an error, and returns the job's first failure, which all then raise."""
    known = [index for index, kind in enumerate(_KINDS) if isinstance(error, kind)]
    own = {"kind": known[0], "error": str(error)} if known else {"kind": -1, "error": repr(error)}
    try:
        messages = _all_messages(own)
    except (RuntimeError, ValueError):  # a process has gone, which may be the error itself
        return error
    failure = _first_failure(messages)
    first = next(message for message in messages if "error" in message)
    return failure if failure and first != own else _told(error)


def _first_failure(messages: list[dict[str, Any]]) -> Exception | None:
    for index, message in enumerate(messages):
        if "error" in message:
            return _told(_KINDS[message["kind"]](f"in process {index}: {message['error']}"))
    return None


def _all_messages(message: dict[str, Any]) -> list[dict[str, Any]]:
    text = json.dumps(message).encode()
    longest = int(_rows_of_all(np.array([len(text)], np.int32)).max())
    padded = text.ljust(max(_FEWEST_BYTES, 1 << longest.bit_length()))
    return [json.loads(row.tobytes()) for row in _rows_of_all(np.frombuffer(padded, np.uint8))]


def _rows_of_all(row: np.ndarray) -> np.ndarray:
    layout = job_layout()
    _, firsts = np.unique([device.process_index for device in layout.devices], return_index=True)
    return layout.gathered(row)[firsts]
