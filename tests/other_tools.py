# SPDX-License-Identifier: GPL-3.0-or-later
"""CSI of senders with two chains, and writers of the Intel 5300, Atheros and ESP32 logs."""

import struct

import numpy as np

from rfprint.wifi.csi import SUBCARRIERS, TONES

INTEL = TONES["Intel 5300, 20 MHz"]
MAC = "02:00:00:00:00:0a"


def noise(random, *shape):
    return random.normal(0, 0.5**0.5, (*shape, 2)).view(complex)[..., 0]


def sent(device, random, way, tones=INTEL, packets=100, antennas=3):
    """By packet, subcarrier, antenna and stream, in a new room. Each chain has its own ripple."""
    ripples = 1 + 0.015 * noise(np.random.default_rng(device), 2, 1, len(tones))
    delays = np.r_[0, random.uniform(0, 1.5, 4)]
    paths = (
        noise(random, 2, antennas, 5) * 0.2
        + np.exp(6j * random.random((2, antennas, 1))) * np.eye(5)[0]
    )
    first, second = ripples * (paths @ np.exp(-2j * np.pi * np.outer(delays, tones) / 64))
    early = second * np.exp(2j * np.pi * 8 * tones / 64)
    streams = {
        "alone": [first],
        "shifted": [first + early],
        "paired": [first, second],
        "early": [first, early],
    }
    late = np.exp(
        2j * np.pi * (random.random((packets, 1)) - random.uniform(2, 4, (packets, 1)) * tones / 64)
    )
    csi = np.transpose(streams[way]) * late[:, :, None, None]
    return np.round(30 * (csi + 0.02 * noise(random, *csi.shape)))


def packed(values, bits):
    return sum((int(value) % (1 << bits)) << (bits * k) for k, value in enumerate(values))


def intel_log(csi, order=(0, 1, 2), flags=0x100):
    records = []
    for packet in csi:
        _, antennas, streams = packet.shape
        size = 60 * antennas * streams + 12
        rows = np.ascontiguousarray(packet).view(float).reshape(30, -1)
        body = packed([packed(row, 8) << 3 for row in rows], 3 + 16 * antennas * streams)
        header = struct.pack("<B8x2B5xBHH", 0xBB, antennas, streams, packed(order, 2), size, flags)
        records.append(struct.pack(">H", 21 + size) + header + body.to_bytes(size, "little"))
    return b"".join(records)


def atheros_log(csi, order="<", lead=b""):
    records, frame = [lead], bytes(10) + bytes.fromhex(MAC.replace(":", "")) + bytes(14)
    for packet in csi:
        size = packet.size * 20 // 8
        body = packed(np.stack([packet.imag, packet.real], -1).ravel(), 10).to_bytes(size, "little")
        header = struct.pack(f"{order}8xHH4x3B4xH", size, 2437, *packet.shape, len(frame))
        records.append(struct.pack(f"{order}H", 25 + size + len(frame)) + header + body + frame)
    return b"".join(records)


def esp32_log(csi, dialect="tool", centre=0):
    rows = np.zeros((len(csi), 64), complex)
    rows[:, SUBCARRIERS + centre] = csi
    lines = ["I (312) wifi: mode : sta", "type,role,mac,rssi,rate,len,CSI_DATA"]
    for row in np.stack([rows.imag, rows.real], -1).reshape(-1, 128).astype(int).astype(str):
        if dialect == "tool":
            lines.append(f"CSI_DATA,AP,{MAC.upper()},-60,{'1,' * 19}80.5,1,[{' '.join(row)} ]")
        else:
            lines.append(f'CSI_DATA,7,{MAC},-60,{"1," * 18}128,0,"[{",".join(row)}]"')
    return "\r\n".join(lines).encode()
