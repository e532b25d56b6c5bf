"""Predictions as CSV."""

import csv
import io

from esbounds.predictions.predictor import LoadedPredictor, Predictions
from esbounds.report.text import inert, printable


def as_csv(predictor: LoadedPredictor, found: Predictions) -> str:
    """A column `prediction`, and then a column `probability_LABEL` for each class or action."""
    text = io.StringIO()
    writer, values = csv.writer(text, lineterminator="\n"), map(inert, found.values.tolist())
    if found.probabilities is None:
        writer.writerows([["prediction"], *zip(values)])
        return text.getvalue()
    writer.writerow(["prediction", *(printable(f"probability_{c}") for c in predictor.classes)])
    for value, chances in zip(values, found.probabilities.tolist(), strict=True):
        writer.writerow([value, *(f"{chance:.9g}" for chance in chances)])
    return text.getvalue()
