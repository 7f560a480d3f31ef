# SPDX-License-Identifier: GPL-3.0-or-later
"""Transients, location and Wi-Fi on one core, against the plain alternatives"""

from collections import deque
from pathlib import Path

import csiread
import dpkt
import numpy as np
from gnuradio import blocks, gr
from scipy.ndimage import uniform_filter1d
from scipy.signal import fftconvolve, hilbert
from sklearn.ensemble import RandomForestClassifier

import other_tools
import rfprint
from benchmarks.timing import cpu_s
from rfprint import locate, transient, wifi
from rfprint.sim import transmitters
from rfprint.sim.carpark import Site
from rfprint.sim.wifi import like_radios, write_csi
from rfprint.study.transient import Simulated
from rfprint.transient.envelope import phase_onset
from rfprint.transient.envelope import transient as envelope
from rfprint.wifi.capture import packets_in
from rfprint.wifi.csi import SUBCARRIERS


def _best_s(work: object) -> float:
    return min(cpu_s(work) for _ in range(3))


def _plain_onset_and_envelope(samples: np.ndarray) -> None:
    """With NumPy and SciPy at their best: running sums, and transforms by FFT."""
    steps = np.diff(np.unwrap(np.angle(hilbert(samples))))
    variance = uniform_filter1d(steps**2, 16) - uniform_filter1d(steps, 16) ** 2
    before, sums = np.arange(1, len(variance)), np.cumsum(variance - variance.mean())[:-1]
    onset = np.argmax(sums**2 / (before * (len(variance) - before)))
    samples, time = samples[min(onset, 2000) :][:2000], np.arange(-140, 141)
    carrier = np.abs(np.fft.rfft(samples, 4096)).argmax() * 2 * np.pi / 4096
    wavelet = np.exp(-0.5 * (time / 35) ** 2 + 1j * carrier * time)
    levels = np.abs(fftconvolve(samples, wavelet, "same"))
    np.interp(np.linspace(0, 1999, 1024), np.arange(2000), levels)


def _transients(folder: Path) -> None:
    random, radios = np.random.default_rng(91), transmitters.like_transmitters(8, 91)
    model = transient.train(Simulated(91).draw(0, 50))
    bursts = [radio.burst(15, random) for radio in radios * 100]
    recordings = [rfprint.Recording.from_array(one, 5e6) for one in bursts]

    def the_papers_steps() -> None:
        for burst in (transient.Burst(one.astype("c8"), 5e6) for one in bursts):
            envelope(burst, phase_onset(burst), 2000)

    whole = _best_s(lambda: [list(model.identify(one)) for one in recordings]) / len(bursts)
    steps = _best_s(the_papers_steps) / len(bursts)
    plain = _best_s(lambda: list(map(_plain_onset_and_envelope, bursts))) / len(bursts)
    print(f"a burst, samples to verdict: {1e3 * whole:.2f} ms")
    print(
        f"the paper's onset and envelope: {1e3 * steps:.2f} ms, {plain / steps:.1f} times the plain"
    )
    stream = transmitters.stream(
        [one.burst(15, random, real=False) for one in radios * 500], random
    )
    stream.tofile(path := folder / "stream.cf32")

    def detect() -> None:
        top = gr.top_block()
        top.connect(blocks.file_source(8, str(path)), rfprint.burst_detector(20e6))
        top.run()

    print(f"burst_detector, with its file source: {len(stream) / _best_s(detect) / 1e6:.0f} MS/s")


def _location() -> None:
    site = Site(91)
    known, rows = site.survey(), site.survey(2500)
    model, forest = locate.train(known), RandomForestClassifier(random_state=0)
    forest.fit(np.nan_to_num(known.rss, nan=-200), known.location)
    ours = _best_s(lambda: model.predict(rows))
    plain = _best_s(lambda: forest.predict(np.nan_to_num(rows.rss, nan=-200)))
    print(f"locating {len(rows):,} rows: {ours:.3f} s, {plain / ours:.1f} times the forest")


def _wifi(folder: Path) -> None:
    random, radios, count = np.random.default_rng(91), like_radios(4, 91), 100_000
    devices = {one.mac: [one.visit(random, 20, 60, 500) for _ in range(4)] for one in radios}
    model, forest = wifi.train(devices), RandomForestClassifier(random_state=0)
    rows = [csi for own in devices.values() for one in own for csi in one.csi.values()]
    forest.fit(np.abs(np.concatenate(rows)), np.repeat(list(devices), 2000))
    write_csi(path := folder / "csi.pcap", radios[0].mac, radios[0].csi(random, 20, 60, count))

    def with_a_forest() -> None:
        capture = csiread.Nexmon(str(path), "43455c0", 20, if_report=False)
        capture.read()
        forest.predict(np.abs(capture.csi[:, SUBCARRIERS]))

    ours, plain = _best_s(lambda: list(wifi.identify(model, path))), _best_s(with_a_forest)
    print(
        f"Wi-Fi: {count / ours:,.0f} packets a second, {plain / ours:.1f} times csiread with trees"
    )


def _captures(folder: Path) -> None:
    """Why pcap is not read with dpkt."""
    with (folder / "csi.pcapng").open("wb") as file:
        writer = dpkt.pcapng.Writer(file)
        for _, _, time_s, data, _ in packets_in(folder / "csi.pcap"):
            writer.writepkt(data, time_s)

    def compare(path: Path, reader: type) -> None:
        def with_dpkt() -> None:
            with path.open("rb") as file:
                deque(reader(file), 0)

        ours = _best_s(lambda: deque(packets_in(path), 0))
        print(f"reading {path.suffix}: {_best_s(with_dpkt) / ours:.1f} times dpkt")

    compare(folder / "csi.pcap", dpkt.pcap.Reader)
    compare(folder / "csi.pcapng", dpkt.pcapng.Reader)


def _intel(folder: Path) -> None:
    random, count = np.random.default_rng(91), 50_000
    for way in ("alone", "paired"):
        csi = [other_tools.sent(device, random, way, packets=1000) for device in range(4)]
        for device, packets in enumerate(csi):
            (own := folder / way / str(device)).mkdir(parents=True)
            (own / "a.dat").write_bytes(other_tools.intel_log(packets))
        (path := folder / "long.dat").write_bytes((own / "a.dat").read_bytes() * (count // 1000))
        model, forest = (
            wifi.train(wifi.read_devices(folder / way)),
            RandomForestClassifier(random_state=0),
        )
        forest.fit(np.abs(np.concatenate(csi)).reshape(4000, -1), np.repeat(range(4), 1000))
        ours, plain = _intel_s(model, forest, path, csi[0].shape[3])
        print(
            f"Intel 5300, {way}: {count / ours:,.0f} packets a second, "
            f"{plain / ours:.1f} times csiread with trees"
        )


def _intel_s(
    model: wifi.WifiModel, forest: RandomForestClassifier, path: Path, streams: int
) -> tuple[float, float]:
    def with_a_forest() -> None:
        log = csiread.Intel(str(path), 3, streams, if_report=False)
        log.read()
        forest.predict(np.abs(log.csi).reshape(log.count, -1))

    return _best_s(lambda: list(wifi.identify(model, path))), _best_s(with_a_forest)


def run(folder: Path) -> None:
    _transients(folder)
    _location()
    _wifi(folder)
    _captures(folder)
    _intel(folder)
