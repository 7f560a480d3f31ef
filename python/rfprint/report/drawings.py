# SPDX-License-Identifier: GPL-3.0-or-later
"""A verdict's small pictures, as SVG. Matplotlib would take a tenth of a second for each tag."""

from collections.abc import Sequence

import numpy as np

from rfprint.tags.portrait import AXIS_TICKS, Lane, ReplyStart, Staircase, corridor, place

STYLE = """
svg { display: block; overflow: visible; font: 11px system-ui, sans-serif }
svg text { fill: #52606d; text-anchor: middle }
svg .end { text-anchor: end }
svg .rule { stroke: #cbd2d9; fill: none }
svg .model { fill: #9aa5b1; opacity: .45 }
svg .own { fill: #2563eb; opacity: .45 }
svg .tag { fill: #1f2933; stroke: white }
svg .trace { fill: none; stroke: #1f2933; stroke-linejoin: round }
"""
_LANE_WIDTH, _LANE_HEIGHT = 400, 20
_WIDTH, _HEIGHT, _LEFT, _TOP, _BOTTOM = 500, 170, 48, 6, 34


def _svg(width: int, height: int, title: str, parts: Sequence[str]) -> str:
    size = f'width="{width}" height="{height}" viewBox="0 0 {width} {height}"'
    return f'<svg {size} role="img" aria-label="{title}">{"".join(parts)}</svg>'


def _across(spot: float) -> float:
    return _LANE_WIDTH * (spot + 1) / 2


def lane_drawing(lane: Lane) -> str:
    parts = [f'<path class="rule" d="M0 10H{_LANE_WIDTH}M{_LANE_WIDTH / 2} 0V{_LANE_HEIGHT}"/>']
    for kind, band, height in (("model", lane.model, 18), ("own", lane.enrolled, 8)):
        if band:
            left, right = map(_across, band)
            parts.append(
                f'<rect class="{kind}" x="{left:.1f}" y="{(_LANE_HEIGHT - height) / 2}" '
                f'width="{max(right - left, 2):.1f}" height="{height}"/>'
            )
    if lane.tag is not None:
        parts.append(f'<circle class="tag" cx="{_across(lane.tag):.1f}" cy="10" r="5"/>')
    return _svg(_LANE_WIDTH, _LANE_HEIGHT, "the tag against what is expected", parts)


def lane_axis() -> str:
    parts = [f'<text x="{_across(place(sds)):.1f}" y="12">{sds}</text>' for sds in AXIS_TICKS]
    return _svg(_LANE_WIDTH, 16, "distance from what is expected", parts)


def _ticks(low: float, high: float) -> np.ndarray:
    """Three to seven round numbers."""
    rough = (high - low) / 7
    steps = 10 ** np.floor(np.log10(rough)) * np.array([1, 2, 5, 10])
    step = steps[steps >= rough][0]
    return np.arange(np.ceil(low / step), np.floor(high / step) + 1) * step + 0.0


class _Axes:
    def __init__(self, x: np.ndarray, y: np.ndarray) -> None:
        self._x, self._y = (
            (values.min() - margin, values.max() + margin)
            for values in (x, y)
            for margin in [0.03 * np.ptp(values) or 1.0]
        )

    def x(self, values: np.ndarray) -> np.ndarray:
        return np.interp(values, self._x, (_LEFT, _WIDTH))

    def y(self, values: np.ndarray) -> np.ndarray:
        return np.interp(values, self._y, (_HEIGHT - _BOTTOM, _TOP))

    def line(self, x: np.ndarray, y: np.ndarray) -> str:
        points = " ".join(map("{:.1f},{:.0f}".format, self.x(x).tolist(), self.y(y).tolist()))
        return f'<polyline class="trace" points="{points}"/>'

    def drawing(self, across: str, up: str, parts: Sequence[str]) -> str:
        floor, xs, ys = _HEIGHT - _BOTTOM, _ticks(*self._x), _ticks(*self._y)
        frame = [
            f'<path class="rule" d="M{_LEFT} {_TOP}V{floor}H{_WIDTH}"/>',
            *(f'<text x="{at:.0f}" y="{floor + 14}">{x:g}</text>' for at, x in zip(self.x(xs), xs)),
            *(
                f'<text class="end" x="{_LEFT - 4}" y="{at + 4:.0f}">{y:g}</text>'
                for at, y in zip(self.y(ys), ys)
            ),
            f'<text x="{(_LEFT + _WIDTH) / 2}" y="{_HEIGHT - 4}">{across}</text>',
            f'<text transform="translate(10 {floor / 2}) rotate(-90)">{up}</text>',
        ]
        return _svg(_WIDTH, _HEIGHT, f"{up} against {across}", [*frame, *parts])


def staircase_drawing(sweeps: Sequence[Staircase]) -> str:
    points = [np.array([sweep["asked_us"], sweep["excess_us"]], float) for sweep in sweeps]
    bands = [corridor(sweep) for sweep in sweeps]
    asked, excess = np.hstack(points)
    axes = _Axes(asked, np.concatenate([excess, *filter(None, bands)]))
    parts = []
    for (x, y), band in zip(points, bands):
        if band:
            (left, right), (low, high) = axes.x(x[[0, -1]]), axes.y(np.array(band))
            parts.append(
                f'<rect class="model" x="{left:.1f}" y="{high:.1f}" '
                f'width="{right - left:.1f}" height="{low - high:.1f}"/>'
            )
        parts.append(axes.line(x, y))
    return axes.drawing("half cycle asked for (µs)", "answer less that (µs)", parts)


def reply_drawing(reply: ReplyStart) -> str:
    percent = np.array(reply["percent"], float)
    times_us = reply["start_us"] + reply["step_us"] * np.arange(len(percent))
    axes = _Axes(times_us, percent)
    return axes.drawing("time (µs)", "% of the carrier", [axes.line(times_us, percent)])
