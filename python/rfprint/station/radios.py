"""What a flowgraph needs of a radio: a USRP, or the simulated bench in its place."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from rfprint.errors import InputError


@dataclass(frozen=True)
class Radio:
    sample_rate: float
    source: Any
    sink: Any  # None when only listening
    set_gain: Callable[[float], None]  # of the receiver, in dB
    gains_db: tuple[float, ...]  # worth trying
    description: str
    arm: Callable[[], None] = lambda: None  # called just before the flowgraph starts


@dataclass(frozen=True)
class Preset:
    arguments: str  # small frames, since a whole one is waited for before any sample is seen
    tx_gain_db: float
    rx_gain_db: float
    gains_db: tuple[float, ...]


PRESETS = {
    "n210": Preset("recv_frame_size=256,send_frame_size=256", 10, 15, (0, 10, 20, 30)),
    "b2xx": Preset(
        "recv_frame_size=264,send_frame_size=264,num_recv_frames=512,num_send_frames=512",
        65,
        25,
        (10, 25, 40, 55),
    ),
    "x3xx": Preset("recv_frame_size=272,send_frame_size=272", 10, 15, (0, 10, 20, 30)),
}
START_DELAY_S = 0.5


def usrp(
    arguments: str,
    preset: str | None,
    sample_rate: float,
    frequency_hz: float,
    transmit: bool,
    rx_gain_db: float | None = None,
    tx_gain_db: float | None = None,
) -> Radio:
    from gnuradio import uhd

    chosen = PRESETS[preset] if preset else Preset("", 0, 15, (0, 10, 20, 30))
    # The user's own arguments come last, so that they win.
    address = ",".join(part for part in (chosen.arguments, arguments) if part)

    def opened(make: Any, antenna: str, gain_db: float, *extra: str) -> Any:
        block = make(address, uhd.stream_args(cpu_format="fc32", channels=[0]), *extra)
        block.set_samp_rate(sample_rate)
        if abs(block.get_samp_rate() / sample_rate - 1) > 1e-6:
            raise InputError(
                f"this USRP cannot sample at {sample_rate:g} Hz; try --rate "
                f"{block.get_samp_rate():g}"
            )
        block.set_center_freq(frequency_hz, 0)
        block.set_antenna(antenna, 0)
        block.set_gain(gain_db, 0)
        return block

    try:
        source = opened(
            uhd.usrp_source, "RX2", chosen.rx_gain_db if rx_gain_db is None else rx_gain_db
        )
        # The carrier leak lies at DC, and the commands are read from it.
        source.set_auto_dc_offset(False, 0)
        sink = (
            opened(
                uhd.usrp_sink, "TX/RX", chosen.tx_gain_db if tx_gain_db is None else tx_gain_db, ""
            )
            if transmit
            else None
        )
    except (RuntimeError, LookupError) as error:
        raise InputError(f"cannot open the USRP {arguments!r}: {str(error).strip()}") from error

    def arm() -> None:
        start = source.get_time_now() + uhd.time_spec(START_DELAY_S)
        for block in (source, sink) if sink else ():
            block.set_start_time(start)

    return Radio(
        sample_rate,
        source,
        sink,
        lambda gain_db: source.set_gain(gain_db, 0),
        chosen.gains_db,
        f"USRP {arguments}".strip(),
        arm,
    )
