"""Small tables, written as a user's files are."""

import csv

import numpy as np
from support import small_config

from esbounds.data.columns import encode
from esbounds.data.tabular import read_rows
from esbounds.training.networks.setup import describe_data

DATA_FREE = {"prior.fraction": 0}


def written(path, **columns):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])
    return path


def cycled(cells, n=60):
    return [cells[i % len(cells)] for i in range(n)]


def described(data, changes=None):
    """What a run would record of the data, and its split."""
    return describe_data(data, small_config(changes))[1:]


def encoded(record, rows):
    return np.asarray(encode(record.columns, read_rows(record.columns, rows)[0]))
