# SPDX-License-Identifier: GPL-3.0-or-later
"""The paper's hypergraph network on Gramian angular fields, and its direct-CSI baseline.
docs/wifi.md lists the choices that the paper leaves open."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from rfprint.errors import InputError
from rfprint.packing import packable
from rfprint.wifi.csi import SUBCARRIERS
from rfprint.wifi.method import WINDOW, CsiSums, DeviceCapture, Likeness, cosines

# The paper gives none of these. They are our choices, sized to train in seconds on a CPU.
BITS, SEGMENTS, NODES, NEIGHBOURS = 8, 26, 5, 3
INCIDENCE_GAIN = 0.1  # the paper's alpha, beta and gamma
HIDDEN, EMBEDDED, STEPS, MOST_GRAPHS = 64, 32, 600, 4000


def amplitudes(csi: np.ndarray) -> np.ndarray:
    """Min-max normalised, of the packets that are not blank. The paper has one antenna and 52
    subcarriers; of more, the strongest antenna's first stream is stretched to that."""
    levels = np.abs(csi)
    if levels.ndim > 2:
        levels = levels[np.arange(len(levels)), levels[:, :, 0].sum(axis=2).argmax(axis=1), 0]
    if (count := levels.shape[1]) != len(SUBCARRIERS):
        levels = levels[:, np.rint(np.linspace(0, count - 1, len(SUBCARRIERS))).astype(int)]
    levels -= levels.min(axis=1, keepdims=True)
    tops = levels.max(axis=1)
    return levels[tops > 0] / tops[tops > 0, None]


def gramian_fields(values: np.ndarray) -> np.ndarray:
    """The summation field and the difference field of each row of values from 0 to 1."""
    cos = 2 * values[..., None] - 1
    sin = np.sqrt(np.maximum(1 - cos**2, 0))
    cos_across, sin_across = cos.swapaxes(-1, -2), sin.swapaxes(-1, -2)
    return np.stack([cos * cos_across - sin * sin_across, sin * cos_across - cos * sin_across], -3)


def hypergraphs(levels: np.ndarray, skew: float) -> tuple[np.ndarray, np.ndarray]:
    """One for each window of packets: its nodes' features, and its convolution's operator."""
    steps, count = 2**BITS - 1, len(levels) // WINDOW
    coded = np.rint(levels[: count * WINDOW] * steps) / steps
    shape = (count, NODES, WINDOW // NODES, SEGMENTS, levels.shape[1] // SEGMENTS)
    averaged = coded.reshape(shape).mean(axis=(2, 4))
    skews = np.full((count, NODES, 1), round(skew * steps) / steps, "f4")
    fields = gramian_fields(np.concatenate([skews, averaged], axis=2))
    fields = fields.reshape(count, NODES, 2 * (SEGMENTS + 1) ** 2)
    weights = 1 + INCIDENCE_GAIN * (skew + averaged.mean(axis=2) + np.abs(fields).mean(axis=2))
    after = np.subtract.outer(np.arange(NODES), np.arange(NODES - NEIGHBOURS + 1))
    incidence = weights[..., None] * ((after >= 0) & (after < NEIGHBOURS))
    scaled = incidence / np.sqrt(incidence.sum(2, keepdims=True) * incidence.sum(1, keepdims=True))
    return fields, scaled @ scaled.swapaxes(1, 2)


def _embedded(weights: Sequence[Any], fields: Any, operators: Any) -> Any:
    """Two hypergraph convolutions and a mean, on NumPy's arrays or PyTorch's."""
    first, bias, second = weights
    hidden = (fields.reshape(-1, len(first)) @ first).reshape(len(fields), NODES, HIDDEN)
    return (operators @ ((operators @ hidden + bias).clip(0) @ second)).mean(1)


class _ByWindow:
    DOUBTED: ClassVar[tuple[float, float]] = (0.6, 0.999)
    STEADY: ClassVar[bool] = True

    def at_most(self, stretches: np.ndarray, fingerprint: np.ndarray) -> np.ndarray:
        """The paper does not judge stretches."""
        return np.ones(len(stretches))

    def fingerprint(self, summary: np.ndarray) -> np.ndarray:
        return summary[1:] / max(summary[0], 1)


@packable
@dataclass
class Direct(_ByWindow):
    """The mean of the normalised amplitudes, compared as it is."""

    @classmethod
    def fit(cls, visits: Sequence[DeviceCapture]) -> "Direct":
        return cls()

    def summary(self, csi: np.ndarray, skew_ppm: float | None, claimed: Any = None) -> CsiSums:
        levels = amplitudes(csi)
        return CsiSums(np.r_[len(levels), levels.sum(axis=0)], len(levels))

    def likeness(self, summary: np.ndarray, fingerprints: np.ndarray) -> Likeness:
        # Amplitudes are from 0 to 1, and the 4 spreads their usual distances over a cosine's range.
        seen = 1 - 4 * np.sqrt(np.mean((fingerprints - self.fingerprint(summary)) ** 2, axis=1))
        return Likeness(seen, seen, seen)


@packable
@dataclass
class Hypergraph(_ByWindow):
    lowest_ppm: float
    highest_ppm: float
    centre: np.ndarray
    weights: list[np.ndarray]

    def _graphs(self, csi: np.ndarray, skew_ppm: float | None) -> tuple[np.ndarray, np.ndarray]:
        skew, span = 0.5, self.highest_ppm - self.lowest_ppm
        if skew_ppm is not None and span > 0:
            skew = float(np.clip((skew_ppm - self.lowest_ppm) / span, 0, 1))
        return hypergraphs(amplitudes(csi), skew)

    @classmethod
    def fit(cls, visits: Sequence[DeviceCapture]) -> "Hypergraph":
        try:
            import torch
        except ImportError as error:
            raise InputError(
                "--method paper needs PyTorch to train: install Debian's python3-torch, or this "
                "package's `torch` extra"
            ) from error
        names = sorted({visit.label for visit in visits})
        if len(names) < 2:
            raise InputError("--method paper needs CSI of at least two devices")
        skews = [visit.skew_ppm for visit in visits if visit.skew_ppm is not None] or [0]
        model = cls(min(skews), max(skews), np.zeros(0), [])
        most = WINDOW * max(MOST_GRAPHS // len(visits), 1)
        graphs = [model._graphs(visit.csi[:most], visit.skew_ppm) for visit in visits]
        fields, operators = (np.concatenate(part) for part in zip(*graphs))
        labels = np.repeat([names.index(one.label) for one in visits], [len(f) for f, _ in graphs])
        if not len(labels):
            raise InputError("the CSI is blank")
        model.centre = fields.mean(axis=(0, 1))
        inputs = torch.from_numpy(fields - model.centre), torch.from_numpy(operators)

        random, size = np.random.default_rng(0), len(model.centre)
        shapes = [(size, HIDDEN), (HIDDEN,), (HIDDEN, EMBEDDED), (EMBEDDED, len(names))]
        *weights, head = parameters = [
            torch.from_numpy(random.normal(0, one[0] ** -0.5, one).astype("f4")).requires_grad_()
            for one in shapes
        ]
        # Adam's default rate, and the weight decay usual for graph networks.
        optimiser = torch.optim.Adam(parameters, 1e-3, weight_decay=5e-4)
        unit, cross_entropy = torch.nn.functional.normalize, torch.nn.functional.cross_entropy
        for rows in torch.from_numpy(random.integers(len(labels), size=(STEPS, 64))):
            # Scored by cosine, as stored fingerprints will be.
            # The 10 lets cosines, which span only 2, give a sharp softmax.
            scores = (
                10 * unit(_embedded(weights, *(one[rows] for one in inputs))) @ unit(head, dim=0)
            )
            optimiser.zero_grad()
            cross_entropy(scores, torch.from_numpy(labels)[rows]).backward()
            optimiser.step()
        model.weights = [one.detach().numpy() for one in weights]
        return model

    def summary(self, csi: np.ndarray, skew_ppm: float | None, claimed: Any = None) -> CsiSums:
        fields, operators = self._graphs(csi, skew_ppm)
        rows = _embedded(self.weights, fields - self.centre, operators)
        rows /= np.linalg.norm(rows, axis=1, keepdims=True) + 1e-30
        return CsiSums(np.r_[len(rows), rows.sum(axis=0)], WINDOW * len(rows))

    def likeness(self, summary: np.ndarray, fingerprints: np.ndarray) -> Likeness:
        seen = cosines(self.fingerprint(summary), fingerprints)
        return Likeness(seen, seen, seen)
