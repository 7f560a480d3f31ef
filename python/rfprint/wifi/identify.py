# SPDX-License-Identifier: GPL-3.0-or-later
"""Verdicts on every sender in a capture or a stream, in flat memory."""

from collections import OrderedDict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from rfprint.calibration import FALSE_ACCEPT, check_false_accept
from rfprint.errors import InputError
from rfprint.verdict import COUNTERFEIT, Verdict
from rfprint.wifi.csi import Batch
from rfprint.wifi.dataset import SenderEvidence
from rfprint.wifi.heard import Heard
from rfprint.wifi.judging import decided, fit_of, judge
from rfprint.wifi.method import WINDOW
from rfprint.wifi.model import WifiModel
from rfprint.wifi.nexmon import Nexmon
from rfprint.wifi.skew import Skew, skews_of
from rfprint.wifi.sources import PacketCapture

LIVE_WINDOW = 100  # packets: five windows, as one is often too few to pass
MOST_SENDERS = 10_000  # at once; beyond it, the one heard longest ago is judged early


@dataclass
class _Sender:
    heard: Heard
    held: np.ndarray  # packets that are too few yet to be worth summarising
    was_judged: bool = False


class Identifier:
    """Gives a verdict for each `window` packets of a sender, or without it, one at the end.
    With `name`, every sender is checked against that device, whatever its address."""

    def __init__(
        self,
        model: WifiModel,
        window: int | None = None,
        skews: Iterable[Skew] = (),
        false_accept: float = FALSE_ACCEPT,
        name: str | None = None,
    ) -> None:
        if window is not None and window < WINDOW:
            raise InputError(f"a window must be of at least {WINDOW} packets")
        self._model, self._window = model, window
        self._judge = partial(judge, model, false_accept=check_false_accept(false_accept))
        self._claim = None if name is None else model.number_of(name)
        self.skews = {skew.bssid: skew for skew in skews}
        self._senders: OrderedDict[tuple[str, str], _Sender] = OrderedDict()

    def take(self, batch: Batch) -> Iterator[Verdict]:
        key = batch.mac, self._model.enrolled_as(batch.receiver)
        sender = self._senders.pop(key, None) or _Sender(Heard(*key, self._claim), batch.csi[:0])
        heard, csi = sender.heard, np.concatenate([sender.held, batch.csi])
        heard.skew = self.skews.get(batch.mac)
        while self._window and heard.packets + len(csi) >= self._window:
            heard.time_s, count = batch.time_s, self._window - heard.packets
            heard.absorb(self._model, csi[:count])
            yield self._judge(heard)
            heard, csi = Heard(*key, self._claim, skew=heard.skew), csi[count:]
            sender.was_judged = True
        if count := len(csi) // WINDOW * WINDOW:
            heard.absorb(self._model, csi[:count])
        heard.time_s = batch.time_s
        self._senders[key] = _Sender(heard, csi[count:].copy(), sender.was_judged)
        if len(self._senders) > MOST_SENDERS:
            yield from self._ended(self._senders.popitem(last=False)[1])

    def _ended(self, sender: _Sender) -> Iterator[Verdict]:
        heard = sender.heard
        heard.skew = self.skews.get(heard.mac)
        heard.absorb(self._model, sender.held)
        # The few packets after a sender's last full window are no news.
        if heard.packets >= WINDOW or not sender.was_judged:
            yield self._judge(heard)

    def finish(self, beacons_only: Iterable[Skew] = ()) -> Iterator[Verdict]:
        """Judges what is left, and those of `beacons_only` that sent no CSI."""
        senders, self._senders = self._senders, OrderedDict()
        for key in sorted(senders):
            yield from self._ended(senders[key])
        macs = {mac for mac, _ in senders}
        for skew in beacons_only:
            if skew.bssid not in macs:
                yield self._judge(Heard(skew.bssid, None, self._claim, skew=skew))


def identify(
    model: WifiModel,
    path: str | Path,
    nexmon: Nexmon | None = None,
    window: int | None = None,
    skews: Iterable[Skew] = (),
    false_accept: float = FALSE_ACCEPT,
    name: str | None = None,
) -> Iterator[Verdict]:
    """`skews` are from beacons that were captured beside this file."""
    capture = PacketCapture(path, nexmon)
    identifier = Identifier(model, window, skews, false_accept, name)

    def verdicts() -> Iterator[Verdict]:
        has_csi = False
        for batch in capture.batches():
            has_csi = True
            yield from identifier.take(batch)
        if not (own := skews_of(capture.beacons)) and not has_csi:
            raise capture.lacks("CSI or beacons")
        identifier.skews |= {skew.bssid: skew for skew in own}
        yield from identifier.finish(own)

    return (verdict.about(file=str(path)) for verdict in verdicts())


def check_enrolment(model: WifiModel, name: str, evidence: Sequence[SenderEvidence]) -> None:
    """Raises if adding these captures would blend another radio into an enrolled device."""
    if all(device.name != name for device in model.devices):
        return
    claim = model.number_of(name)
    for one in evidence:
        for receiver in one.csi or [None]:
            heard = Heard(one.mac, receiver and model.enrolled_as(receiver), claim, skew=one.skew)
            if receiver:
                heard.absorb(model, one.csi[receiver])
            if decided(model, heard, fit_of(model, heard), claim)[0] == COUNTERFEIT:
                raise InputError(
                    f"{one.file} is unlike what is enrolled as {name}; if the device has changed, "
                    "enrol it with --replace"
                )
