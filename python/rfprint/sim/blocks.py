# SPDX-License-Identifier: GPL-3.0-or-later
"""The simulated bench in a flowgraph."""

import atexit
import itertools
import tempfile
from functools import cached_property
from pathlib import Path
from typing import Any

import pmt

from rfprint import _blocks
from rfprint.blocks.messages import MessageBlock, pack
from rfprint.errors import InputError
from rfprint.positioner.server import PositionerServer
from rfprint.sim.bench import SAMPLE_RATE, Bench
from rfprint.sim.chips import MEASURED
from rfprint.sim.designs import CLONES
from rfprint.sim.visits import enrol_chips
from rfprint.station.radios import Radio
from rfprint.tags.store import Store

DEMO_TAGS = 20


class simulated_bench(Bench):
    """A bench with a radio for `bench_source` and `bench_sink`, and a positioner served over
    ZeroMQ. It starts with the first tag of its stock in the holder."""

    def __init__(
        self,
        seed: int = 0,
        visit: int = 0,
        sample_rate: float = SAMPLE_RATE,
        transport_s: float = 50e-6,
        real_time: bool = False,
        population: str = MEASURED,
    ) -> None:
        super().__init__(seed, visit, sample_rate, population)
        self.radio = _blocks.SimulatedRadio(self.air, transport_s, real_time)
        self._folder = tempfile.TemporaryDirectory(prefix="rfprint-")
        self._server = PositionerServer(self, "tcp://127.0.0.1:*").start()
        self.positioner_address = self._server.address
        self._enrolment = Bench(seed, visit + 1, sample_rate, population)
        self.present(self.stock(0))
        atexit.register(self.close)

    @cached_property
    def store(self) -> str:
        """A temporary store in which the first tags of the stock are enrolled."""
        path = Path(self._folder.name) / "tags.db"
        with Store(path, create=True) as store:
            enrol_chips(self._enrolment, store, map(self.stock, range(DEMO_TAGS)), 1, probes=True)
        return str(path)

    def close(self) -> None:
        atexit.unregister(self.close)
        self._server.stop()
        self._folder.cleanup()


def bench_source(bench: simulated_bench) -> Any:
    return _blocks.bench_source(bench.radio)


def bench_sink(bench: simulated_bench) -> Any:
    return _blocks.bench_sink(bench.radio)


class BenchRadio(Radio):
    """The bench where a station takes a radio."""

    may_wait = True

    def __init__(self, bench: simulated_bench) -> None:
        super().__init__(bench.sample_rate, "the simulated bench")
        self._bench, self.rx_gains_db = bench, (0, 8, 16)

    def open(self, frequency_hz: float, transmit: bool) -> None:
        if not transmit:
            raise InputError("the simulated bench has no other reader to listen to")
        self.source, self.sink = bench_source(self._bench), bench_sink(self._bench)

    def set_rx_gain(self, gain_db: float) -> None:
        self._bench.set_gain(gain_db)


class bench_operator(MessageBlock):
    """On the symbol `genuine`, puts the next enrolled tag in the holder. On `clone`, puts a clone
    of the last one in the same place, of each kind in turn. It says so on `placed`, and presents a
    genuine one when the flowgraph starts."""

    def __init__(self, bench: simulated_bench) -> None:
        super().__init__({"present": self._present}, ["placed"])
        self._bench, self._numbers = bench, itertools.cycle(range(DEMO_TAGS))
        # The first has the TID too, so that it takes the physics to refuse it.
        self._kinds = itertools.cycle(sorted(CLONES, key=lambda kind: kind != "rewritable"))
        self._genuine = bench.stock(0)
        self.post(pmt.intern("present"), pmt.intern("genuine"))

    def _present(self, message: Any) -> None:
        placed = {"truth": {"genuine": "genuine", "clone": "counterfeit"}[str(message)]}
        if placed["truth"] == "genuine":
            self._genuine = self._bench.stock(next(self._numbers))
            self._bench.present(self._genuine)
        else:
            placed["clone"] = kind = next(self._kinds)
            clone = self._bench.factory.clone(self._genuine, kind)
            self._bench.present(clone, setting=self._bench.setting)
        self.send("placed", pack(placed))
