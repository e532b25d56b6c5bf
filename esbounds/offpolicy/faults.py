"""Several faults of one log, in one error."""

from collections.abc import Iterator
from contextlib import contextmanager

from esbounds.errors import InputError

_SHOWN = 5


class Faults(list[str]):
    """The messages of independent checks, so that one try shows them all."""

    @contextmanager
    def noted(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.append(str(error))

    def raise_any(self) -> None:
        messages = list(dict.fromkeys(self))
        if len(messages) == 1:
            raise InputError(messages[0])
        if messages:
            first = f". The first {_SHOWN}" if len(messages) > _SHOWN else ""
            heading = f"there are {len(messages):,} faults{first}:"
            raise InputError("\n  ".join([heading, *messages[:_SHOWN]]))
