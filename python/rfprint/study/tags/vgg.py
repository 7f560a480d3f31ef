# SPDX-License-Identifier: GPL-3.0-or-later
"""VGG16 on wavelet scalograms. It needs PyTorch."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pywt
import torch
from torch import nn

from rfprint.errors import InputError
from rfprint.study.tags.data import Sample
from rfprint.workers import shared

NAME = "VGG16 on scalograms"
_STAGES = (
    (64, 2),
    (128, 2),
    (256, 3),
    (512, 3),
    (512, 3),
)  # channels, and convolutions before each pooling
NARROWING = 8  # of every layer when training from scratch, which fits two cores
# From the Nyquist rate to a quarter of the bit rate. 32 rows are the least that survive five
# poolings.
SCALES, COLUMNS = np.geomspace(2, 40, 32), 64
EPOCHS, BATCH = 20, 16  # what trains in seconds on a CPU


def scalograms(samples: Sequence[Sample]) -> torch.Tensor:
    waveforms = np.array([sample.waveform for sample in samples], np.float32)
    power = np.abs(pywt.cwt(waveforms, SCALES, "cmor1.5-1.0", method="fft")[0]).transpose(1, 0, 2)
    return torch.tensor(
        power.reshape(len(samples), 1, len(SCALES), COLUMNS, -1).mean(axis=-1), dtype=torch.float32
    )


def convolutions(inputs: int, narrowing: int, normalised: bool) -> nn.Sequential:
    """Without normalisation, its layers are numbered as in torchvision's weights."""
    layers: list[nn.Module] = []
    for channels, depth in _STAGES:
        for _ in range(depth):
            outputs = channels // narrowing
            layers += [
                nn.Conv2d(inputs, outputs, 3, padding=1),
                *[nn.BatchNorm2d(outputs)] * normalised,
                nn.ReLU(),
            ]
            inputs = outputs
        layers.append(nn.MaxPool2d(2))
    return nn.Sequential(*layers, nn.Flatten())


def pretrained(path: Path) -> nn.Sequential:
    network = convolutions(3, 1, normalised=False)
    try:
        if path.suffix.lower() == ".safetensors":
            from safetensors.torch import load_file

            weights = load_file(path)
        elif tuple(map(int, torch.__version__.split(".")[:2])) < (2, 6):
            raise ValueError("before PyTorch 2.6 such a file can run code; use .safetensors")
        else:
            weights = torch.load(path, map_location="cpu", weights_only=True)
        network.load_state_dict(
            {key[9:]: value for key, value in weights.items() if key.startswith("features.")}
        )
    except Exception as error:  # the loaders raise many kinds
        raise InputError(f"cannot use {path} as VGG16 weights: {str(error)[:300]}") from error
    return network.eval()


def vgg_method(
    train: Sequence[Sample], labels: np.ndarray, test: Sequence[Sample], weights: Path | None = None
) -> dict[str, np.ndarray]:
    """With `weights`, the convolutions are frozen and only the dense layers are trained."""
    torch.manual_seed(0)
    torch.set_num_threads(1)

    def standardised(known: Any, new: Any) -> tuple[Any, Any]:
        centre, spread = known.mean(0), (known - known.mean(0)).std() + 1e-6
        return (known - centre) / spread, (new - centre) / spread

    known, new = standardised(scalograms(train), scalograms(test))
    body: nn.Module = convolutions(1, NARROWING, normalised=True)
    if weights:
        frozen = shared(pretrained, weights)
        with torch.no_grad():
            known, new = standardised(
                *(frozen(images.expand(-1, 3, -1, -1)) for images in (known, new))
            )
        body = nn.Identity()
    classes, targets = np.unique(labels, return_inverse=True)
    width = 128  # VGG's own 4,096 would be absurd for some fifty rows
    network = nn.Sequential(
        body,
        nn.Linear(body(known[:2]).shape[1], width),
        nn.ReLU(),
        nn.Dropout(0.3),
        nn.Linear(width, width),
        nn.ReLU(),
        nn.Dropout(0.3),
        nn.Linear(width, len(classes)),
    )
    optimiser, wanted = torch.optim.Adam(network.parameters(), 1e-3), torch.tensor(targets)
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(known)).tensor_split(max(1, len(known) // BATCH)):
            optimiser.zero_grad()
            nn.functional.cross_entropy(network(known[batch]), wanted[batch]).backward()
            optimiser.step()
    with torch.no_grad():
        return {NAME: classes[network.eval()(new).argmax(1).numpy()]}
