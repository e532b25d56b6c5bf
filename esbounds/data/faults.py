"""Several faults of one table or log, in one error."""

from collections.abc import Iterator
from contextlib import contextmanager

from esbounds.errors import InputError

_SHOWN = 10


class Faults(list[str]):
    """The messages of independent checks, so that one try shows them all."""

    def __init__(self) -> None:
        self._cures: list[str] = []

    @contextmanager
    def noted(self, cure: str = "") -> Iterator[None]:
        """Notes the block's `InputError` and goes on. Each `cure` is given once, at the end."""
        try:
            yield
        except InputError as error:
            self.append(str(error))
            self._cures.append(cure)

    def raise_any(self) -> None:
        found, cures = list(dict.fromkeys(self)), dict.fromkeys(filter(None, self._cures))
        if len(found) == 1:
            raise InputError(". ".join([*found, *cures]))
        if found:
            first = f". The first {_SHOWN}" if len(found) > _SHOWN else ""
            heading = f"there are {len(found):,} faults{first}:"
            raise InputError("\n".join(["\n  ".join([heading, *found[:_SHOWN]]), *cures]))
