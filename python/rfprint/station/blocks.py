# SPDX-License-Identifier: GPL-3.0-or-later
"""The station's wiring, for the commands and for Companion alike."""

import sys
from pathlib import Path
from typing import Any

from gnuradio import gr

import rfprint
from rfprint.blocks.messages import MessageBlock, unpack
from rfprint.errors import InputError
from rfprint.positioner.client import Client
from rfprint.positioner.protocol import MOVE_TIMEOUT_S, PositionerError
from rfprint.station.radios import Radio
from rfprint.tags.search import power_db

Settings = dict[str, Any]
NO_STREAM = gr.io_signature(0, 0, 0)
ONE_STREAM = gr.io_signature(1, 1, gr.sizeof_gr_complex)
# Every read would take over twice as long with its TID.
OCCASIONAL_TID = {"tid_words": 6, "tid_period_s": 1.0}
LISTENING_BUFFER = 1 << 20  # samples: half a second at the usual rate, for a host that stalls
LINK_GRACE_S = 2  # so that the positioner link, which knows why a move failed, gives up first
WAYS = {
    "direct": "each ACK follows its RN16",
    "streaming": "each ACK starts before its RN16 is all in",
    "no-ack": "tags are read by Select and Query, with no ACK",
}


def describe_loop(status: Settings) -> str:
    trip_us = status["round_trip_us"]
    # Four digits of microseconds are easy to hold against T2; beyond that, milliseconds are.
    trip = f"{trip_us:.0f} us" if trip_us < 2000 else f"{trip_us / 1000:.1f} ms"
    bound = "at most " if trip_us == status["latency_us"] else ""
    return f"the round trip is {bound}{trip}, and {WAYS[status['way']]} ({status['way']})"


class _WayHerald(MessageBlock):
    def __init__(self) -> None:
        super().__init__({"in": self._note})
        self._way = "direct"

    def _note(self, message: Any) -> None:
        status = unpack(message)
        if status["way"] != self._way:
            self._way = status["way"]
            print(f"rfprint: {describe_loop(status)}", file=sys.stderr, flush=True)


class RadioLoop(gr.hier_block2):
    """A radio and our reader, with what was received as its output. `reader` holds the reader
    block's arguments; with None it only listens, on `frequency_hz`. However slow the blocks after
    it are, the reader does not wait for them."""

    def __init__(self, radio: Radio, reader: Settings | None, frequency_hz: float = 0.0) -> None:
        gr.hier_block2.__init__(self, "radio_loop", NO_STREAM, ONE_STREAM)
        self.radio, self.reader, self.power_db = radio, None, 0.0
        if reader is None:
            if not frequency_hz:
                raise InputError("listening needs the other reader's frequency")
            radio.open(frequency_hz, transmit=False)
            radio.source.set_min_output_buffer(LISTENING_BUFFER)
            self.connect(radio.source, self)
            return
        # The reader refuses bad settings, or no region, before any device is opened.
        self.reader = rfprint.reader(radio.sample_rate, may_wait=radio.may_wait, **reader)
        settings = self.reader.settings()
        radio.open(settings["channels_hz"][0], transmit=True)
        self.power_db = power_db(settings["amplitude"], radio.tx_gain_db)
        if not radio.may_wait:
            self.reader.ask_for_priority()
        self.connect(radio.source, self.reader, radio.sink)
        self.connect((self.reader, 1), self)
        for end in (radio.source, radio.sink):
            self.msg_connect(self.reader, "tune", end, radio.tune_port)
        self.message_port_register_hier_in("request")
        self.msg_connect(self, "request", self.reader, "request")
        self._herald = _WayHerald()
        self.msg_connect(self.reader, "status", self._herald, "in")
        for port in ("reads", "status", "results"):
            self.message_port_register_hier_out(port)
            self.msg_connect(self.reader, port, self, port)


def travel_of(positioner: str) -> tuple[float, float]:
    try:
        return Client(positioner).travel_m()
    except PositionerError as error:
        raise InputError(
            f"the positioner does not give its travel ({error}); start it, or add --travel"
        ) from error


class tag_station(gr.hier_block2):
    """The whole station: radio, reader, receiver, risk control, positioner and verifier.

    `reader`, `risk` and `verifier` hold those blocks' arguments. With no `reader` it only listens.
    Given a sample rate in place of a radio, it listens to its stream input. Risk control takes its
    threshold and map from the verifier's store, and the travel from the positioner, unless `risk`
    says otherwise. The reader reads TIDs and probes the silicon, unless
    `reader` says otherwise. `trigger` is an address at which a line can ask for inspections, or the
    line trigger's arguments; none then starts by itself. Call `arm` just before the flowgraph
    starts."""

    def __init__(
        self,
        radio: Radio | float,
        reader: Settings | None,
        risk: Settings,
        verifier: Settings,
        positioner: str | None = None,
        move_timeout_s: float = MOVE_TIMEOUT_S,
        frequency_hz: float = 0.0,
        trigger: str | Settings | None = None,
    ) -> None:
        has_radio = isinstance(radio, Radio)
        gr.hier_block2.__init__(
            self, "tag_station", NO_STREAM if has_radio else ONE_STREAM, NO_STREAM
        )
        risk = {key: value for key, value in risk.items() if value is not None}
        self.trigger = None
        if trigger:
            settings = {"address": trigger} if isinstance(trigger, str) else trigger
            self.trigger = rfprint.line_trigger(**settings)
            risk["automatic"] = False
        if positioner and not risk.get("travel_m"):
            risk["travel_m"] = travel_of(positioner)
        if (store := Path(verifier["store"])).exists() and store.stat().st_size:  # or it is new
            risk.setdefault("store", verifier["store"])
        if reader is not None:
            reader = OCCASIONAL_TID | {"probe": True} | reader
        self.loop = RadioLoop(radio, reader, frequency_hz) if isinstance(radio, Radio) else None
        self.reader = self.loop.reader if self.loop else None
        risk.setdefault("power_db", self.loop.power_db if self.loop else 0.0)
        if our_reader := self.reader:
            # A reply that the reader has not yet seen answers a command at most this old.
            risk.setdefault("lag_s", lambda: our_reader.status()["latency_us"] / 1e6)

        self.receiver = rfprint.tag_receiver(getattr(radio, "sample_rate", radio))
        self.features, self.verifier = rfprint.features(), rfprint.verifier(**verifier)
        if "reads" not in risk:
            risk["needs_few_reads"] = self.verifier.needs_few_reads
        self.risk = rfprint.risk_control(move_timeout_s=move_timeout_s + LINK_GRACE_S, **risk)
        self.link = rfprint.positioner_link(positioner, move_timeout_s) if positioner else None
        self.message_port_register_hier_in("start")
        for port in ("verdict", "reads", "search", "reader"):
            self.message_port_register_hier_out(port)

        self.connect(self.loop or self, self.receiver)
        for wire in self._wires():
            self.msg_connect(*wire)

    def _wires(self) -> list[tuple[Any, str, Any, str]]:
        wires = [
            (self, "start", self.risk, "start"),
            (self.receiver, "ok", self.risk, "in"),
            (self.receiver, "fail", self.risk, "in"),
            (self.risk, "out", self.features, "in"),
            (self.features, "out", self.verifier, "in"),
            (self.verifier, "out", self, "verdict"),
            (self.receiver, "ok", self, "reads"),
            (self.risk, "status", self, "search"),
        ]
        if self.reader:
            wires += [
                (self.loop, "reads", self.verifier, "tids"),
                (self.loop, "status", self, "reader"),
            ]
        if self.reader and self.reader.settings()["probe"]:
            wires.append((self.risk, "request", self.loop, "request"))
        if self.trigger:
            wires += [
                (self.trigger, "start", self.risk, "start"),
                (self.verifier, "answer", self.trigger, "answer"),
            ]
        if self.link:
            wires += [
                (self.risk, "move", self.link, "move"),
                (self.link, "position", self.risk, "position"),
            ]
        return wires

    def arm(self) -> None:
        """Gives the radio's two streams one start time, where its driver can."""
        if self.loop:
            self.loop.radio.arm()
