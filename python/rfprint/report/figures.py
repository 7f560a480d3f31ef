# SPDX-License-Identifier: GPL-3.0-or-later
from collections.abc import Mapping, Sequence

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import ndtri

from rfprint.report.statistics import Estimate, Rate

matplotlib.rcParams.update({"axes.spines.top": False, "axes.spines.right": False, "font.size": 9})


def _plain(labels: Sequence[str]) -> list[str]:
    """In users' text a dollar sign does not start mathematics."""
    # A longer label would leave no room for the plot.
    shown = ("".join(filter(str.isprintable, str(label)))[:60] for label in labels)
    return [label.replace("$", r"\$") for label in shown]


def axes(
    title: str, across: str, up: str, size: tuple[float, float] = (6.4, 3.6)
) -> tuple[Figure, Axes]:
    figure = Figure(size, constrained_layout=True)
    return figure, figure.add_subplot(title=_plain([title])[0], xlabel=across, ylabel=up)


def snr_heat_map(
    title: str, distances_m: np.ndarray, snr_db: np.ndarray, rows: Sequence[str]
) -> Figure:
    figure, plot = axes(title, "distance (cm)", "", (6.4, min(1.6 + 0.25 * len(rows), 12)))
    # Nothing is read below 5 dB, and a fixed top lets two maps be compared by colour.
    image = plot.imshow(snr_db, aspect="auto", cmap="viridis", vmin=5, vmax=max(35, snr_db.max()))
    ticks = range(0, len(distances_m), 1 + len(distances_m) // 16)
    plot.set_xticks(ticks, [f"{100 * distances_m[k]:.3g}" for k in ticks])
    plot.set_yticks(range(len(rows)), _plain(rows))
    figure.colorbar(image, label="SNR (dB)")
    return figure


def det_curves(curves: Mapping[str, tuple[np.ndarray, np.ndarray]]) -> Figure:
    figure, plot = axes(
        "Detection error trade-off", "clones passed (%)", "genuine tags not passed (%)", (5.2, 4.4)
    )
    ticks = np.array([0.1, 0.5, 1, 2, 5, 10, 20, 50, 80, 95])
    # Rates of 0 and 1 lie at infinity, so they are drawn just outside the axes.
    for label, rates in curves.items():
        plot.plot(
            *(ndtri(np.clip(rate, 5e-4, 0.999)) for rate in rates), label=f" {_plain([label])[0]}"
        )
    for put_ticks, put_limits in (
        (plot.set_xticks, plot.set_xlim),
        (plot.set_yticks, plot.set_ylim),
    ):
        put_ticks(ndtri(ticks / 100), [f"{tick:g}" for tick in ticks])
        put_limits(ndtri(8e-4), ndtri(0.98))
    plot.grid(alpha=0.3)
    plot.legend(loc="upper right")
    return figure


def confusion(
    title: str, counts: np.ndarray, truths: Sequence[str], answers: Sequence[str]
) -> Figure:
    figure, plot = axes(
        title, "answer", "truth", (max(4.8, 1.8 + 0.5 * len(answers)), 1.7 + 0.4 * len(truths))
    )
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    plot.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    for (row, column), count in np.ndenumerate(counts):
        plot.text(
            column,
            row,
            str(count),
            ha="center",
            va="center",
            color="white" if shares[row, column] > 0.5 else "black",
        )
    plot.set_xticks(range(len(answers)), _plain(answers), rotation=30 if len(answers) > 4 else 0)
    plot.set_yticks(range(len(truths)), _plain(truths))
    return figure


def rate_curves(
    title: str,
    across: str,
    steps: Sequence[float],
    series: Mapping[str, Sequence[Rate]],
    up: str = "accuracy (%)",
) -> Figure:
    figure, plot = axes(title, across, up, (5.2, 3.6))
    for label, rates in series.items():
        (line,) = plot.plot(
            steps, [100 * rate.value for rate in rates], "o-", label=label, markersize=3
        )
        plot.fill_between(
            steps,
            *(100 * np.array([rate.interval for rate in rates]).T),
            color=line.get_color(),
            alpha=0.1,
            linewidth=0,
        )
    plot.grid(alpha=0.3)
    plot.legend()
    return figure


def estimates(title: str, across: str, series: Mapping[str, Mapping[str, Estimate]]) -> Figure:
    """A row for each name, and in it a point and its interval for each series."""
    names = list(dict.fromkeys(name for one in series.values() for name in one))
    height = 1.1 + len(names) * (0.22 + 0.04 * len(series))
    figure, plot = axes(title, across, "", (7.2, height))
    marks = []
    for number, own in enumerate(series.values()):
        rows = np.array([names.index(name) for name in own]) + 0.7 * (
            (number + 0.5) / len(series) - 0.5
        )
        (mark,) = plot.plot([one.value for one in own.values()], rows, "o", markersize=4)
        ends = np.array([one.interval or (one.value,) * 2 for one in own.values()]).reshape(-1, 2)
        plot.hlines(rows, *ends.T, color=mark.get_color(), linewidth=1)
        marks.append(mark)
    plot.set_yticks(range(len(names)), _plain(names))
    plot.set_ylim(len(names) - 0.5, -0.5)
    plot.grid(axis="x", alpha=0.3)
    if len(series) > 1:  # Matplotlib passes over a label that starts with an underscore
        plot.legend(
            marks,
            [f" {label}" for label in _plain(list(series))],
            loc="upper left",
            bbox_to_anchor=(1, 1),
        )
    return figure


def weights(title: str, values: np.ndarray, rows: Sequence[str], columns: Sequence[str]) -> Figure:
    figure, plot = axes(title, "", "", (10, 3.6))
    reach = np.abs(values).max()
    image = plot.imshow(
        values.reshape(len(rows), -1), cmap="RdBu_r", vmin=-reach, vmax=reach, aspect="auto"
    )
    plot.set_xticks(
        range(len(columns)), [name.replace("_", " ") for name in columns], rotation=50, ha="right"
    )
    plot.set_yticks(range(len(rows)), rows)
    figure.colorbar(image, label="weight")
    return figure
