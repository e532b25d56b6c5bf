"""Reading and writing the JSON and TOML documents that users keep."""

import hashlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from esbounds.common.files import write_atomically
from esbounds.errors import InputError

Record = TypeVar("Record", bound=BaseModel)
Migration = Callable[[dict[str, Any]], None]  # rewrites an older format's document in place

FORMAT = 2  # of runs, sweeps, exports and certificates alike


def read_document(path: Path, parse: Callable[[str], Any]) -> Any:
    """Parse a text file in UTF-8, or in the UTF-16 that PowerShell's `>` writes."""
    try:
        raw = path.read_bytes()
        return parse(raw.decode(json.detect_encoding(raw)))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is truncated or malformed: {error}") from error


def read_json(path: Path) -> Any:
    return read_document(path, lambda text: json.loads(text, object_pairs_hook=_without_repeats))


def read_stored(path: Path, migrate: Migration, cure: str | None = None) -> dict[str, Any]:
    """A JSON file of ours, in today's format. With a `cure` for damage, it has a checksum."""
    document = read_json(path)
    version = document.get("format") if isinstance(document, dict) else None
    if type(version) is not int or version < 1:
        raise InputError(f'{path} has no "format" version, so esbounds did not write it')
    if version > FORMAT:
        raise InputError(
            f"{path} has format {version}, newer than this esbounds reads ({FORMAT}); "
            "upgrade esbounds"
        )
    if cure and document.pop("checksum", None) != hash_json(document):
        raise InputError(
            f"{path} does not match its checksum, so it was edited or damaged after it was "
            f"written; {cure}"
        )
    if version < FORMAT:
        try:
            migrate(document)
        except (LookupError, TypeError, AttributeError, ValueError, ArithmeticError) as error:
            raise InputError(f"{path} is not a whole file of format {version}: {error!r}") from None
    return document | {"format": FORMAT}


def parse_record(schema: type[Record], document: Any, where: str | Path) -> Record:
    try:
        return schema.model_validate(document)
    except ValidationError as error:
        raise InputError(f"{where}: {first_problem(error)}") from None


def first_problem(error: ValidationError) -> str:
    problem = error.errors()[0]
    key = ".".join(map(str, problem["loc"]))
    message = problem["msg"].removeprefix("Value error, ").removeprefix("Input ")
    if problem["type"] == "missing":
        return f"{key} is missing"
    if isinstance(problem["input"], dict):
        return f"{key}: {message}" if key else message
    return f"{key} {message}, not {problem['input']!r}".strip()


def write_checksummed(path: Path, record: BaseModel) -> None:
    document = record.model_dump(mode="json")
    document["checksum"] = hash_json(document)
    write_atomically(path, f"{json.dumps(document, indent=2, allow_nan=False)}\n".encode())


def read_checksummed(path: Path, schema: type[Record], migrate: Migration, cure: str) -> Record:
    return parse_record(schema, read_stored(path, migrate, cure), path)


def hash_json(document: Any) -> str:
    return hashlib.sha256(json.dumps(document, sort_keys=True).encode()).hexdigest()


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    # A reader would see the first value of a repeated key, and we would check the last.
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f"the key {key!r} appears twice")
        found[key] = value
    return found
