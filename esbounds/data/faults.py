"""Several faults of one table, reported together."""

from collections.abc import Iterator
from contextlib import contextmanager

from esbounds.errors import InputError

_MOST_SHOWN = 10


class Faults:
    """The errors of the checks so far."""

    def __init__(self) -> None:
        self._found: dict[str, str] = {}

    @contextmanager
    def noted(self, cure: str = "") -> Iterator[None]:
        """Notes the block's `InputError` and goes on. Each `cure` is given once, at the end."""
        try:
            yield
        except InputError as error:
            self._found.setdefault(str(error), cure)

    def refuse(self) -> None:
        """Raises all that were noted, if any were."""
        found, cures = list(self._found), list(dict.fromkeys(filter(None, self._found.values())))
        if len(found) == 1:
            raise InputError(". ".join(found + cures))
        if found:
            more = [f"and {len(found) - _MOST_SHOWN:,} more"] * (len(found) > _MOST_SHOWN)
            lines = [f"- {fault}" for fault in found[:_MOST_SHOWN] + more]
            raise InputError("\n".join([f"the table has {len(found):,} faults:", *lines, *cures]))
