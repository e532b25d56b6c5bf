"""Tables whose columns have types: Parquet files, and data frames."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from esbounds.data.cells.numbers import AMBIGUOUS
from esbounds.data.limit import check_table
from esbounds.data.tables.table import Table
from esbounds.errors import InputError

PARQUET = (".parquet", ".pq")
_BATCH_ROWS = 8192


def is_frame(source: Any) -> bool:
    """Whether it is a table with Arrow's interface. A single column has that too."""
    is_column = len(source.shape) != 2 if hasattr(source, "shape") else hasattr(source, "type")
    return hasattr(source, "__arrow_c_stream__") and not is_column


def frame_cells(frame: Any) -> Any:
    """A data frame, or a dict of columns, as an Arrow table."""
    import pyarrow as pa

    try:
        if hasattr(frame, "items"):  # which leaves out pandas's index
            pairs = list(frame.items())
            frame = pa.table([column_of(v) for _, v in pairs], [str(name) for name, _ in pairs])
        return pa.table(frame)
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise InputError(
            f"rows must be a table's path, a data frame, or a list for each column: {error}"
        ) from error


def column_of(values: Any) -> Any:
    """An Arrow column. One of mixed types, as 5 beside "?", is read as its text."""
    import pyarrow as pa

    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    with suppress(pa.ArrowException, OverflowError):
        cells = list(values) if getattr(values, "ndim", 1) == 2 else values
        if "pandas.interval" not in str((column := pa.array(cells, from_pandas=True)).type):
            return column
    if any(isinstance(value, np.ndarray) for value in values):
        return pa.array([None if value is None else np.ravel(value) for value in values])
    return pa.array([None if value is None else _written(value) for value in values])


def _written(value: Any) -> str:
    """A float such as 1.234 gets a fourth decimal, lest its point be read as a separator."""
    is_ambiguous = isinstance(value, float | np.floating) and re.match(AMBIGUOUS, str(value))
    return str(value) + "0" * bool(is_ambiguous)


def parts_of(folder: Path) -> Iterator[Path]:
    """A folder's Parquet files, which may lie in partitions named KEY=VALUE."""
    for path in sorted(folder.glob("[!._]*")):
        if path.is_dir() and "=" in path.name:
            yield from parts_of(path)
        elif path.name.lower().endswith(PARQUET):
            yield path


def read_parquet(path: Path, header: bool) -> Table:
    """A Parquet file, or a folder of them with the columns that its partitions name."""
    import pyarrow as pa

    files = list(parts_of(path)) if path.is_dir() else [path]
    if len({n for n in ("train", "test", "valid") for f in files if f.name.startswith(n)}) > 1:
        raise InputError(f"{path} holds several splits; give one file, or a folder of one split")
    for other in sorted(set(path.glob("[!._]*/**/[!._]*")) - set(files)):
        is_hidden = any(part[0] in "._" for part in other.relative_to(path).parts)
        if other.name.lower().endswith(PARQUET) and other.is_file() and not is_hidden:
            raise InputError(
                f"{other} is in a folder that is not named KEY=VALUE, so it may be no part of this "
                "table; move it beside the other parts, or away"
            )
    try:
        parts, batches, size = _dataset(path, files), [], 0
        check_table(path, cells=(rows := parts.count_rows()) * len(parts.schema))
        for batch in parts.to_batches(batch_size=_BATCH_ROWS):
            check_table(path, size=(size := size + batch.nbytes))  # Text and lists outgrow cells.
            batches.append(batch)
        cells = pa.Table.from_batches(batches, parts.schema)
        cells.validate(full=True)
        if len(cells) != rows:
            raise pa.ArrowInvalid("rows are missing")
        return Table(path, cells.column_names if header else None, cells)
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        why = str(error).partition("\n")[0].rpartition("': ")[2]
        raise InputError(
            f"cannot read {path} as Parquet ({why}); copy or export it again"
        ) from error


def _dataset(path: Path, files: list[Path]) -> Any:
    import pyarrow as pa
    import pyarrow.dataset as ds
    import pyarrow.parquet as pq

    # Arrow would go by the first part, and drop what the others add.
    schemas = list(map(pq.read_schema, files))
    for file, schema in zip(files, schemas, strict=True):
        if sorted(schema.names) != sorted(schemas[0].names):
            raise InputError(f"{file} has other columns than {files[0]}; keep one table's parts")
    stored = pa.unify_schemas(schemas, promote_options="permissive") if files[1:] else schemas[0]
    folders = [f.partition("=")[0] for file in files for f in file.relative_to(path).parts[:-1]]
    keys = [pa.field(key, pa.string()) for key in dict.fromkeys(folders) if key not in stored.names]
    return ds.dataset(
        list(map(str, files)),
        pa.schema([*stored, *keys]),
        ds.ParquetFileFormat(page_checksum_verification=True),
        partitioning=ds.partitioning(pa.schema(keys), flavor="hive"),
        partition_base_dir=str(path),
    )
