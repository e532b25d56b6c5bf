"""ARFF and LIBSVM, the text formats in which this field publishes its data sets."""

import io
import re
from collections.abc import Collection
from pathlib import Path

import numpy as np

from esbounds.data.limit import check_table
from esbounds.data.tables.table import Table
from esbounds.errors import InputError

_COMMENTS = rb"(?:\s*+[%#][^\r\n]*+)*+\s*+"
ARFF = re.compile(_COMMENTS + rb"@relation\s", re.IGNORECASE)
LIBSVM = re.compile(
    _COMMENTS
    + rb"(?:[-+\d.]++[ \t]*+[\r\n]++){0,50}"  # rows that are all zeros
    + rb"[-+\d.eE,]++(?:[ \t]++(?:qid|\d++):[-+\d.eE]++)++[ \t]*+(?:[#\r\n]|$)"
)
_ATTRIBUTE = r"""(?im)^(\s*@attribute\s+(?:'.*?'|".*?"|\S+)\s+)"""


def read_arff(path: Path, text: bytes, header: bool) -> Table:
    import arff
    import pyarrow as pa

    # The library cuts the fraction off an integer, which Weka does not, and it knows no dates.
    source = re.sub(_ATTRIBUTE + r"(integer|real)\b.*", r"\1numeric", text.decode())
    source = re.sub(_ATTRIBUTE + r"date\b.*", r"\1string", source)
    try:
        found = arff.load(io.StringIO(source, newline=None), return_type=arff.DENSE_GEN)
        check_table(path, cells=len(found["attributes"]) * source.count("\n"))
        rows = list(found["data"])
    except (arff.ArffException, ValueError) as error:
        raise InputError(
            f"cannot read {path} as ARFF: {str(error).replace(', at line -1', '')}"
        ) from error
    names, kinds = zip(*found["attributes"], strict=True)
    columns = {
        name: pa.array([row[i] for row in rows], pa.float64() if kind == "NUMERIC" else pa.string())
        for i, (name, kind) in enumerate(found["attributes"])
    }
    table = Table(path, names if header else None, pa.table(columns))
    own = table.header
    table.codes = [name for name, kind in zip(own, kinds, strict=True) if isinstance(kind, list)]
    return table


def read_libsvm(path: Path, text: bytes, header_has: Collection[str] | None) -> Table:
    """The columns label, x1, x2, ... A wanted one that no line mentions is all zeros."""
    import pyarrow as pa
    from sklearn.datasets import load_svmlight_file

    try:
        x, y = load_svmlight_file(io.BytesIO(text), zero_based=True)
    except (ValueError, OverflowError) as error:
        raise InputError(f"cannot read {path} as LIBSVM, with one label a line: {error}") from error
    wanted = [int(name[1:]) for name in header_has or () if re.fullmatch(r"x\d{1,9}", name)]
    first = 0 if 0 in wanted or (x.indices == 0).any() else 1
    x.resize(len(y), max(x.shape[1], max(wanted, default=0) + 1))
    check_table(path, cells=len(y) * x.shape[1])
    columns = {"label": y} | {f"x{i}": c for i, c in enumerate(np.asarray(x.T.todense("C")))}
    if first:
        del columns["x0"]
    table = Table(path, None if header_has is None else list(columns), pa.table(columns))
    table.is_sparse = True
    return table
