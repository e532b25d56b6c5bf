"""Tables whose columns have types: Parquet files, and data frames."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from esbounds.data.tables.limit import check_size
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
    return pa.array([None if value is None else str(value) for value in values])


def parts_of(folder: Path) -> Iterator[Path]:
    """A folder's Parquet files, which may lie in partitions named KEY=VALUE."""
    for path in sorted(folder.glob("[!._]*")):
        if path.is_dir() and "=" in path.name:
            yield from parts_of(path)
        elif path.name.lower().endswith(PARQUET):
            yield path


def read_parquet(path: Path, header: bool) -> Table:
    import pyarrow as pa

    files = list(parts_of(path)) if path.is_dir() else [path]
    if len({n for n in ("train", "test", "valid") for f in files if f.name.startswith(n)}) > 1:
        raise InputError(f"{path} holds several splits; give one file, or a folder of one split")
    parts: list[Any] = []
    size = 0
    for file in files:
        cells = _read_part(file, size)
        for key, _, value in (f.partition("=") for f in file.relative_to(path).parts[:-1]):
            if key not in cells.column_names:
                value = value.replace("__HIVE_DEFAULT_PARTITION__", "")
                cells = cells.append_column(key, pa.repeat(value, len(cells)))
        if parts and sorted(cells.column_names) != sorted(parts[0].column_names):
            raise InputError(f"{file} has other columns than {files[0]}; keep one table's parts")
        parts.append(cells)
        size += max(cells.nbytes, 8 * len(cells) * cells.num_columns)
    try:
        cells = pa.concat_tables(parts, promote_options="permissive") if parts[1:] else parts[0]
    except (pa.ArrowException, IndexError) as error:
        raise InputError(f"{path} does not hold the parts of one Parquet table: {error}") from error
    return Table(path, cells.column_names if header else None, cells)


def _read_part(path: Path, size: int) -> Any:
    """One file's cells, after others of this `size`."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(path, page_checksum_verification=True) as file:
            # Totals only: PyArrow aborts the process on a column's damaged metadata.
            metadata = file.metadata
            own = sum(metadata.row_group(i).total_byte_size for i in range(file.num_row_groups))
            check_size(path, size=size + own, cells=metadata.num_rows * metadata.num_columns)
            batches = []
            for batch in file.iter_batches(_BATCH_ROWS):
                size += batch.nbytes  # Lists and repeated text can outgrow those totals.
                check_size(path, size=size)
                batches.append(batch)
            if sum(map(len, batches)) != metadata.num_rows:
                raise pa.ArrowInvalid("rows are missing")
            cells = pa.Table.from_batches(batches, file.schema_arrow)
            cells.validate(full=True)
            return cells.rename_columns(cells.column_names)  # A damaged name fails only here.
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise InputError(
            f"{path} is truncated, damaged or not a Parquet file; copy or export it again"
        ) from error
