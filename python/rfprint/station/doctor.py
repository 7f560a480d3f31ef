# SPDX-License-Identifier: GPL-3.0-or-later
"""Finding the power and gain at which tags read, or the reason that none does."""

from collections import Counter
from collections.abc import Iterator
from statistics import median
from typing import Any

import numpy as np

from rfprint.station.blocks import describe_loop
from rfprint.station.meter import Gauge
from rfprint.station.radios import DriverRadio
from rfprint.tags.decode import ADVICE, why_no_epc

POWER_STEPS_DB = (-12, -6, 0)  # below the amplitude asked for, which is never exceeded
HEADROOM = 0.7  # of full scale; the leak's phase decides how near it comes to clipping I or Q


def sweep(gauge: Gauge, seconds: float = 0.15) -> Iterator[dict[str, Any]]:
    """Up to the reader's amplitude, and on from there as far as the radio's gain may go."""
    radio, reader = gauge.radio, gauge.reader
    powers: list[tuple[float | None, float | None]] = [(None, None)]
    if reader:
        amplitude = reader.settings()["amplitude"]
        powers = [(amplitude * 10 ** (step / 20), radio.tx_gain_db) for step in POWER_STEPS_DB]
        powers += [(amplitude, gain_db) for gain_db in radio.higher_tx_gains_db]
    for level, tx_gain_db in powers:
        if tx_gain_db is not None:
            reader.set(amplitude=level)
            if tx_gain_db != radio.tx_gain_db:
                radio.set_tx_gain(tx_gain_db)
        for gain_db in radio.rx_gains_db:
            radio.set_rx_gain(gain_db)
            found = gauge.measure(seconds)
            leak = median(found.carrier_levels or [0])
            yield {
                "type": "sweep",
                "tx_gain_db": tx_gain_db if isinstance(radio, DriverRadio) else None,
                "amplitude": level and round(level, 3),
                "rx_gain_db": gain_db,
                "leak_dbfs": round(20 * np.log10(leak), 1) if leak else None,
                "clipping": found.clipped > 0 or leak > 1,
                "reads": len(found.snr_db),
                "snr_db": found.median_snr_db,
                "failures": dict(found.failures),
            }


def _mostly_reads(row: dict[str, Any]) -> bool:
    """Whether most ACKs bring an EPC. A lucky read does not make a setting work."""
    return row["reads"] > sum(row["failures"].get(reason, 0) for reason in ("late ACK", "bad CRC"))


def diagnose(rows: list[dict[str, Any]], status: dict[str, Any] | None = None) -> dict[str, Any]:
    """The best setting, or why none works; and from the reader's status, what its loop allows."""
    diagnosis = _diagnose_tags(rows)
    if status and status["round_trip_us"]:
        diagnosis["reason"] += f"; {describe_loop(status)}"
        diagnosis |= {"round_trip_us": round(status["round_trip_us"]), "way": status["way"]}
    return diagnosis


def _diagnose_tags(rows: list[dict[str, Any]]) -> dict[str, Any]:
    clean = [row for row in rows if not row["clipping"]]
    # Latency is the same at every setting, so all the rows together are the evidence for it.
    if sum(row["failures"].get("late ACK", 0) for row in clean) > sum(row["reads"] for row in rows):
        return {"type": "diagnosis", "ok": False, "reason": why_no_epc({"late ACK": 1})}
    reading = [row for row in clean if _mostly_reads(row)]
    roomy = [row for row in reading if row["leak_dbfs"] <= 20 * np.log10(HEADROOM)] or reading
    if roomy:
        # Within a decibel of the best, less power and gain is better.
        top = max(row["snr_db"] for row in roomy)
        best = next(row for row in roomy if row["snr_db"] >= top - 1)
        power = f"--amplitude {best['amplitude']:g} " if best["amplitude"] else ""
        if best.get("tx_gain_db") is not None:
            power += f"--tx-gain {best['tx_gain_db']:g} "
        return {
            "type": "diagnosis",
            "ok": True,
            "reason": (
                f"tags read at {best['snr_db']:.0f} dB with {power}--rx-gain {best['rx_gain_db']:g}"
            ),
        }
    failures = sum((Counter(row["failures"]) for row in clean), Counter[str]())
    if not clean:
        reason = (
            "leak: the carrier clips the receiver at every setting; turn the antennas away "
            "from each other or add attenuation"
        )
    elif any(map(_mostly_reads, rows)):
        reason = f"clipping: tags answer only where {ADVICE['clipping']}"
    elif all(row["leak_dbfs"] is None for row in rows):
        reason = (
            "no carrier: no command is heard; check the cables, the antenna ports and the frequency"
        )
    else:
        reason = why_no_epc(failures)
    return {"type": "diagnosis", "ok": False, "reason": reason}
