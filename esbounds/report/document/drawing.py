"""Each kind of figure, drawn on axes that it is given."""

import contextlib
import functools
import math
import textwrap
from collections.abc import Iterator
from typing import Any

from matplotlib import font_manager, style, ticker
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from esbounds.certificates.entries import PARTS, Entry, with_marks
from esbounds.common.text import printable
from esbounds.report.document.comparison import Column, Row
from esbounds.report.document.curves import Curve
from esbounds.report.document.groups import GroupMean, mean, spread

# Okabe and Ito's, which stay apart for colour-blind readers.
PART_COLOURS = ("#0072b2", "#e69f00", "#9fd3f0")
_LINES = ("#0072b2", "#d55e00", "#009e73", "#cc79a7")
_INK, _GREY, _TEST = "#1c2430", "#6b7480", "#b0004e"
_LOOSEST = 2.5  # of a curve against y, in multiples of the certificate's own margin
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
_METRICS = {"bound": "objective", "kl": "KL"}
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # so a name with $ in it stays text
    "font.size": 9,
    "legend.fontsize": 8,
    "legend.frameon": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": _GREY,
    "axes.formatter.useoffset": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "esbounds",
    "pdf.fonttype": 42,  # journals refuse Type 3
}


@contextlib.contextmanager
def house_style() -> Iterator[None]:
    """Our style in place of the user's settings, such as text.usetex, which come back after."""
    with style.context(["default", _STYLE]):
        yield


def legible(text: str, width: int = 60, lines: int | None = None) -> str:
    """The text wrapped, with what the font cannot draw spelt out."""
    drawable = "".join(c if ord(c) in _glyphs() else ascii(c)[1:-1] for c in printable(text))
    wrapped = textwrap.wrap(drawable, width)
    if lines and len(wrapped) > lines:  # names that are alike mostly differ at their ends
        kept = (lines * width - 1) // 2
        return textwrap.fill(f"{drawable[:kept]}…{drawable[-kept:]}", width)
    return "\n".join(wrapped)


def extent_of(entries: list[Entry]) -> tuple[float, float]:
    """One scale for a section's bars. A vacuous bound may run off it, and not squash the rest."""
    telling = [entry for entry in entries if not entry.certificate.vacuous]
    if not any(
        e.certificate.side == "upper" and e.certificate.status != "estimate" for e in telling
    ):
        telling = entries
    ends = [end for entry in telling for span in entry.spans for end in span]
    ends += [end for entry in entries for end in entry.spans[0]]
    ends += [entry.test_error for entry in entries if entry.test_error is not None]
    low, high = min(ends), max(ends)
    return low, low + (1.06 * (high - low) or 1.0)


def parts(entries: list[Entry], axes: Axes) -> None:
    low, high = extent_of(entries)
    for line, entry in enumerate(entries):
        faded = entry.certificate.vacuous or entry.certificate.status == "estimate"
        for (start, end), colour in zip(entry.spans, PART_COLOURS, strict=True):
            axes.barh(line, end - start, 0.36, start, color=colour)
        if faded:
            axes.barh(line, high - low, 0.38, low, color="white", alpha=0.55)
        axes.plot(entry.certificate.bound, line, "|", color=_INK, markersize=11)
        if entry.test_error is not None:
            axes.plot(entry.test_error, line, **_test_marker())
        _above(axes, line - 0.22, legible(entry.marked_label, 76, lines=1))
        number = f" {entry.relation} {entry.bound:f}"
        axes.text(1, line, number, va="center", transform=axes.get_yaxis_transform())
    _as_lines(axes, len(entries))
    axes.set_xlim(low, high)
    keys: dict[str, Artist] = {p: Patch(color=c) for p, c in zip(PARTS, PART_COLOURS, strict=True)}
    if any(entry.test_error is not None for entry in entries):
        keys["test error"] = Line2D([], [], **_test_marker())
    _legend(axes, keys, columns=4)


def against_y(curves: list[tuple[Entry, Curve]], axes: Axes) -> None:
    keys: dict[str, Artist] = {}
    for (entry, curve), colour in zip(curves, _LINES * len(curves), strict=False):
        axes.plot(*_near(entry, curve.unpaid), "--", color=colour, linewidth=1)
        keys[_keyed(entry)] = _paid(axes, _near(entry, curve.paid), curve, colour)
    keys["not paid for"] = Line2D([], [], linestyle="--", color=_GREY, linewidth=1)
    _against(axes, "y", keys)


def against_gamma(curves: list[tuple[Entry, Curve]], axes: Axes) -> None:
    keys: dict[str, Artist] = {}
    for (entry, curve), colour in zip(curves, _LINES * len(curves), strict=False):
        keys[_keyed(entry)] = _paid(axes, ([*curve.paid], [*curve.paid.values()]), curve, colour)
    inputs = curves[0][0].certificate.inputs
    losses = sorted(zip(inputs["gamma_grid"], inputs["margin_losses"], strict=True))
    (keys["margin loss (measured)"],) = axes.plot(*zip(*losses, strict=True), color=_GREY, lw=1)
    keys["chance"] = axes.axhline(1 - 1 / inputs["classes"], color=_GREY, linestyle=":", lw=1)
    axes.set_ylim(0, 1.05)
    _against(axes, "γ", keys)


def history(epochs: list[dict[str, float]], unit: str, axes: Axes) -> None:
    keys: dict[str, Artist] = {}
    metrics = sorted({name for epoch in epochs for name in epoch}, key=lambda m: (m != "fit", m))
    for index, name in enumerate(metrics):
        points = [(number, e[name]) for number, e in enumerate(epochs, 1) if name in e]
        label, on = _METRICS.get(name, name.replace("_", " ")), axes
        look: dict[str, Any] = {"color": _LINES[index % len(_LINES)]}
        if name == "kl":
            label, on, look = "KL (right axis)", axes.twinx(), {"color": _GREY, "linestyle": ":"}
            on.spines["right"].set_visible(True)
            on.yaxis.set_major_formatter("{x:.4g}")
        marker = "." if len(points) <= 10 else ""
        (keys[label],) = on.plot(*zip(*points, strict=True), marker=marker, **look)
    axes.xaxis.set_major_locator(ticker.MaxNLocator(6, integer=True, min_n_ticks=1))
    axes.set_xlabel(unit)
    _legend(axes, keys, columns=3)


def comparison(summaries: list[GroupMean], averaged: bool, axes: Axes) -> None:
    dot: dict[str, Any] = {"marker": "o", "linestyle": "", "color": _LINES[0], "markersize": 5}
    keys: dict[str, Artist] = {
        f"{summaries[0].first.certificate.side} bound": Line2D([], [], **dot)
    }
    for line, summary in enumerate(summaries):
        for values, look in ((summary.bounds, dot), (summary.test_errors, _test_marker())):
            axes.plot(values, [line] * len(values), **look, alpha=0.8, clip_on=False)
            if averaged and (middle := mean(values)) is not None:
                bar = {"xerr": spread(values), "color": look["color"], "capsize": 2}
                axes.errorbar(middle, line + 0.2, fmt="|", linewidth=1, **bar)
        if summary.test_errors:
            keys["test error"] = Line2D([], [], **_test_marker())
        name = legible(summary.group.name, 48, lines=1)
        _above(axes, line - 0.17, with_marks(name, summary.marks))
        axes.axhline(line, color="#dfe3e8", linewidth=0.8, zorder=0)
    _as_lines(axes, len(summaries))
    axes.set_xlim(left=min(0.0, axes.get_xlim()[0]), right=axes.get_xlim()[1])
    _legend(axes, keys, columns=2)


def settings(rows: list[Row], columns: list[Column], axes: Axes) -> None:
    keys: dict[str, Artist] = {}
    step = 1 / (len(columns) + 1.5)
    for at, column in enumerate(columns):
        shape = "os^vP"[at // len(_LINES) % 5]  # the colours repeat
        look: dict[str, Any] = {"marker": shape, "linestyle": "", "color": _LINES[at % len(_LINES)]}
        look = look | {"markersize": 4} if column.is_bound else _test_marker()
        keys[column.label] = Line2D([], [], **look)
        for line, row in enumerate(rows):
            if cell := row.cells.get(column):
                height = line - 0.6 + (at + 1.3) * step
                axes.plot(cell.values, [height] * len(cell.values), **look, alpha=0.6)
                bar = {"xerr": spread(cell.values), "color": look["color"], "linewidth": 1}
                axes.errorbar(mean(cell.values) or 0.0, height, fmt="|", markersize=8, **bar)
                edge = axes.get_yaxis_transform()
                axes.text(1, height, f" {cell.text}", va="center", fontsize=7, transform=edge)
    for line, row in enumerate(rows):
        _above(axes, line - 0.6 + 0.7 * step, legible(row.name, 76, lines=1))
        axes.axhline(line + 0.4 - 0.5 * step, color="#dfe3e8", linewidth=0.8, zorder=0)
    _as_lines(axes, len(rows))
    axes.set_ylim(len(rows) - 0.6 - 0.5 * step, -0.6 - 0.5 * step)
    axes.set_xlim(left=min(0.0, axes.get_xlim()[0]), right=axes.get_xlim()[1])
    _legend(axes, keys, columns=2)


def _near(entry: Entry, points: dict[float, float]) -> tuple[list[float], list[float]]:
    c = entry.certificate
    limit = _LOOSEST * abs(c.bound - c.empirical)
    kept = {at: bound for at, bound in points.items() if abs(bound - c.empirical) <= limit}
    return [*kept], [*kept.values()]


def _paid(axes: Axes, points: tuple[list[float], list[float]], curve: Curve, colour: str) -> Artist:
    ring: dict[str, Any] = {"markersize": 11, "markerfacecolor": "none", "color": colour}
    axes.plot(curve.chosen, curve.paid[curve.chosen], "o", **ring)
    return axes.plot(*points, "o", color=colour, markersize=4)[0]


def _against(axes: Axes, parameter: str, keys: dict[str, Artist]) -> None:
    axes.set(xscale="log", xlabel=parameter, ylabel="bound")
    axes.margins(y=0.08)
    axes.xaxis.set_major_locator(ticker.LogLocator(numticks=6))
    axes.xaxis.set_major_formatter(_power_of_ten)
    axes.xaxis.set_minor_locator(ticker.NullLocator())
    _legend(axes, keys, columns=1)


def _power_of_ten(value: float, _position: float) -> str:
    """A tick's label, without the mathtext that Matplotlib's own needs."""
    return "10" + str(round(math.log10(value))).translate(_SUPERSCRIPTS)


def _keyed(entry: Entry) -> str:
    return with_marks(f"{entry.label} {entry.relation} {entry.bound:f}", entry.marks)


def _above(axes: Axes, height: float, label: str) -> None:
    text = label.replace("\n", " ")
    axes.text(0, height, text, va="bottom", fontsize=8, transform=axes.get_yaxis_transform())


def _as_lines(axes: Axes, count: int) -> None:
    axes.set(ylim=(count - 0.55, -0.7), yticks=[])
    axes.spines["left"].set_visible(False)
    axes.xaxis.set_major_locator(ticker.MaxNLocator(6))


def _test_marker() -> dict[str, Any]:
    return {"marker": "D", "linestyle": "", "color": _TEST, "mec": "white", "markersize": 6}


def _legend(axes: Axes, keys: dict[str, Artist], columns: int) -> None:
    axes.legend(
        list(keys.values()),
        [legible(label, 56, lines=2) for label in keys],
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=columns,
        borderaxespad=0.2,
        borderpad=0,
        columnspacing=1.2,
        handlelength=1.5,
        handletextpad=0.5,
    )


@functools.cache
def _glyphs() -> set[int]:
    return set(font_manager.get_font(font_manager.findfont("DejaVu Sans")).get_charmap())
