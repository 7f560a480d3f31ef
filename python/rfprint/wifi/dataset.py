# SPDX-License-Identifier: GPL-3.0-or-later
"""What a device's captures hold of it. They may hold other senders too."""

import logging
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from rfprint.errors import InputError
from rfprint.labelled import labelled_files
from rfprint.packing import packable
from rfprint.wifi.nexmon import Nexmon
from rfprint.wifi.skew import Skew, skews_of
from rfprint.wifi.sources import PacketCapture, captures_among
from rfprint.workers import Workers

log = logging.getLogger(__name__)

MOST_PACKETS = 5000  # that are learned from, of one sender in one capture


@packable
@dataclass
class SenderEvidence:
    """Of one sender in one capture."""

    mac: str
    file: str = ""
    csi: dict[str, np.ndarray] = field(default_factory=dict)  # by receiver
    skew: Skew | None = None
    count: int = 0  # of its packets and beacons


Devices = dict[str, list[SenderEvidence]]


def senders_in(path: Path, nexmon: Nexmon) -> dict[str, SenderEvidence]:
    capture, senders = PacketCapture(path, nexmon), dict[str, SenderEvidence]()
    parts: dict[tuple[str, str], list[np.ndarray]] = defaultdict(list)
    for batch in capture.batches():
        sender = senders.setdefault(batch.mac, SenderEvidence(batch.mac, str(path)))
        if sender.count < MOST_PACKETS:
            parts[batch.mac, batch.receiver].append(batch.csi[: MOST_PACKETS - sender.count])
        sender.count += len(batch.csi)
    for (mac, receiver), rows in parts.items():
        senders[mac].csi[receiver] = np.concatenate(rows)
    for skew in skews_of(capture.beacons):
        sender = senders.setdefault(skew.bssid, SenderEvidence(skew.bssid, str(path)))
        sender.skew, sender.count = skew, sender.count + skew.beacons
    if not senders:
        raise capture.lacks("CSI or beacons")
    return senders


def _own(
    name: str,
    captures: Sequence[dict[str, SenderEvidence]],
    others: Collection[str],
    macs: Sequence[str],
) -> list[SenderEvidence]:
    """In each capture, the sender that is in `macs`; or else the one heard in most of the captures
    and then most often, unless it is also among `others`, as an access point would be."""
    files = Counter(mac for senders in captures for mac in senders)
    counts = Counter[str]()
    for senders in captures:
        counts.update({mac: one.count for mac, one in senders.items()})
    chosen = []
    for senders in captures:
        ranked = sorted(senders, key=lambda m: (m in macs, m not in others, files[m], counts[m]))
        best, file = ranked[-1], senders[ranked[-1]].file
        if len(ranked) > 1 and best not in macs:
            rival = ranked[-2]
            alike = (rival in others, files[rival]) == (best in others, files[best])
            if alike and 2 * counts[rival] > counts[best]:
                raise InputError(
                    f"{file} holds both {best} and {rival}; say which is {name} with --mac"
                )
            log.warning("%s: took %s for %s, of %d senders", file, best, name, len(ranked))
        chosen.append(senders[best])
    return chosen


def read_device(
    name: str,
    files: Sequence[str | Path],
    nexmon: Nexmon | None = None,
    macs: Sequence[str] = (),
    others: Collection[str] = (),
) -> list[SenderEvidence]:
    """`others` are addresses known to be other devices'."""
    captures = [senders_in(Path(file), nexmon or Nexmon()) for file in files]
    for file, senders in zip(files, captures):
        if macs and not senders.keys() & set(macs):
            raise InputError(f"{file} holds nothing from {' or '.join(macs)}")
    return _own(name, captures, others, macs)


def read_devices(
    folder: str | Path,
    nexmon: Nexmon | None = None,
    macs: Sequence[str] = (),
    workers: Workers | None = None,
) -> Devices:
    """From a folder with a folder of captures for each device."""
    files = labelled_files(Path(folder), captures_among, "captures or logs of CSI")
    tasks = [(file.path.absolute(), nexmon or Nexmon()) for file in files]
    captures: dict[str, list[dict[str, SenderEvidence]]] = defaultdict(list)
    for file, senders in zip(files, (workers or Workers(1)).each(senders_in, tasks)):
        captures[file.label].append(senders)
    heard = Counter(mac for own in captures.values() for mac in set().union(*own))
    shared = {mac for mac, count in heard.items() if count > 1}
    return {name: _own(name, own, shared, macs) for name, own in captures.items()}
