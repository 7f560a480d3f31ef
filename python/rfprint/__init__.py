# SPDX-License-Identifier: GPL-3.0-or-later
"""Tell who a radio really is from the physics of its signal.

The GNU Radio blocks are attributes of this package. They load on first use, so that commands
which need no flowgraph start quickly.
"""

from rfprint.lazy import lazy_names

_HOMES = {
    "_blocks": [
        "gate",
        "iq_demod",
        "cluster_decoder",
        "snr_estimator",
        "tag_receiver",
        "burst_detector",
    ],
    "blocks.transient": ["transient_identifier"],
    "blocks.locate": ["rss_locator", "rss_reporter"],
    "blocks.wifi": ["csi_source", "wifi_identifier"],
    "blocks.reader": ["reader"],
    "blocks.features": ["features"],
    "blocks.verifier": ["verifier"],
    "blocks.risk_control": ["risk_control"],
    "blocks.positioner_link": ["positioner_link"],
    "blocks.line_trigger": ["line_trigger"],
    "blocks.verdict_sink": ["verdict_sink"],
    "blocks.recording": ["recording_source", "recording_sink"],
    "blocks.dashboard": ["dashboard"],
    "station.blocks": ["tag_station"],
    "station.radios": ["Usrp", "Soapy"],
    "station.reading": ["TagReader"],
    "sim.blocks": ["simulated_bench", "bench_source", "bench_sink", "bench_operator", "BenchRadio"],
    "errors": ["InputError"],
    "recording": ["Recording", "open_recording"],
}
__all__, __getattr__, __dir__ = lazy_names(__name__, _HOMES)
