# SPDX-License-Identifier: GPL-3.0-or-later
"""What a flowgraph needs of a radio, from gr-uhd or gr-soapy. Only `open` touches a device."""

import math
from contextlib import suppress
from typing import Any

from rfprint.errors import InputError
from rfprint.station.presets import PRESETS, preset_named_by

START_DELAY_S = 0.2  # for the flowgraph to start before both streams do
# For a radio with no preset: how far below its highest transmit gain to start, and the receive
# gains, as shares of their range.
TX_BACKOFF_DB, RX_SHARE, RX_SHARES = 5.0, 1 / 3, (0.0, 1 / 6, 1 / 3, 1 / 2, 2 / 3)
TX_STEP_DB = 4.0


class Radio:
    """After `open`, it has a `source` block, and a `sink` if it transmits."""

    tune_port = "command"
    may_wait = False  # its time stops while the flowgraph is busy

    def __init__(self, sample_rate: float, description: str) -> None:
        self.sample_rate, self.description = sample_rate, description
        self.source: Any = None
        self.sink: Any = None
        self.rx_gains_db: tuple[float, ...] = ()  # worth trying
        self.tx_gain_db = 0.0
        self.higher_tx_gains_db: tuple[float, ...] = ()  # that may be tried

    def open(self, frequency_hz: float, transmit: bool) -> None:
        raise NotImplementedError

    def set_rx_gain(self, gain_db: float) -> None:
        raise NotImplementedError

    def set_tx_gain(self, gain_db: float) -> None:
        raise NotImplementedError

    def arm(self) -> None:
        """Call it just before the flowgraph starts."""


class DriverRadio(Radio):
    """A real radio. Gains that are not given come from the preset, which if not given comes from
    the arguments; with neither, from the device's own ranges."""

    driver = label = ""

    def __init__(
        self,
        arguments: str,
        sample_rate: float = 2e6,
        preset: str | None = None,
        rx_gain_db: float | None = None,
        tx_gain_db: float | None = None,
        rx_antenna: str | None = None,
        tx_antenna: str | None = None,
    ) -> None:
        super().__init__(sample_rate, f"{self.label} {arguments}".strip())
        preset = preset or preset_named_by(self.driver, arguments)
        if preset and preset not in PRESETS:
            raise InputError(f"there is no preset {preset}; there are {', '.join(PRESETS)}")
        self._preset = PRESETS[preset] if preset else None
        self._arguments, self._antennas = arguments, (rx_antenna, tx_antenna)
        self._asked_rx_db, self._asked_tx_db = rx_gain_db, tx_gain_db

    def open(self, frequency_hz: float, transmit: bool) -> None:
        if transmit and self._preset and self._preset.tx_gain_db is None:
            raise InputError(
                f"{self.description} cannot transmit while it receives; use --listen, or play a "
                "file from `rfprint probe` with one radio and record it with another"
            )
        try:
            self.source = self._open_end(False, frequency_hz)
            self._choose_rx_gain(*self._gain_range(self.source))
            if transmit:
                self.sink = self._open_end(True, frequency_hz)
                self._choose_tx_gain(*self._gain_range(self.sink))
        except (RuntimeError, LookupError, ValueError) as error:
            if isinstance(error, InputError):
                raise
            raise InputError(f"cannot open {self.description}: {str(error).strip()}") from error

    def set_rx_gain(self, gain_db: float) -> None:
        self._set_gain(self.source, gain_db)

    def set_tx_gain(self, gain_db: float) -> None:
        self._set_gain(self.sink, gain_db)
        self.tx_gain_db = gain_db

    def _choose_rx_gain(self, lowest: float, highest: float) -> None:
        usual, *others = (
            (self._preset.rx_gain_db, *self._preset.rx_gains_db)
            if self._preset
            else (round(lowest + share * (highest - lowest)) for share in (RX_SHARE, *RX_SHARES))
        )
        self.rx_gains_db = tuple(sorted({min(max(gain, lowest), highest) for gain in others}))
        self.set_rx_gain(self._chosen(self._asked_rx_db, usual, lowest, highest, "--rx-gain"))

    def _choose_tx_gain(self, lowest: float, highest: float) -> None:
        usual, ceiling = float(math.ceil(highest - TX_BACKOFF_DB)), highest
        if self._preset and self._preset.tx_gain_db is not None:
            usual, ceiling = self._preset.tx_gain_db, min(self._preset.tx_ceiling_db, highest)
        self.set_tx_gain(self._chosen(self._asked_tx_db, usual, lowest, highest, "--tx-gain"))
        if self._asked_tx_db is None:
            steps = math.ceil((ceiling - self.tx_gain_db) / TX_STEP_DB)
            self.higher_tx_gains_db = tuple(
                min(self.tx_gain_db + TX_STEP_DB * step, ceiling) for step in range(1, steps + 1)
            )

    def _chosen(
        self, asked: float | None, usual: float, lowest: float, highest: float, option: str
    ) -> float:
        if asked is not None and not lowest <= asked <= highest:
            raise InputError(f"{self.description} takes {option} from {lowest:g} to {highest:g}")
        return float(min(max(usual, lowest), highest) if asked is None else asked)

    def _check_rate(self, actual: float) -> None:
        if abs(actual / self.sample_rate - 1) > 1e-6:
            raise InputError(
                f"{self.description} cannot sample at {self.sample_rate:g} Hz; try --rate "
                f"{actual:.9g}"
            )

    def _open_end(self, transmit: bool, frequency_hz: float) -> Any:
        raise NotImplementedError

    def _gain_range(self, block: Any) -> tuple[float, float]:
        raise NotImplementedError

    def _set_gain(self, block: Any, gain_db: float) -> None:
        raise NotImplementedError


class Usrp(DriverRadio):
    driver, label = "usrp", "USRP"

    def _open_end(self, transmit: bool, frequency_hz: float) -> Any:
        from gnuradio import uhd

        preset = self._preset
        # The user's own arguments come last, so that they win.
        address = ",".join(filter(None, (preset.arguments if preset else "", self._arguments)))
        extra = preset.stream_arguments if preset and not transmit else ""
        stream = uhd.stream_args(cpu_format="fc32", args=extra, channels=[0])
        block = uhd.usrp_sink(address, stream, "") if transmit else uhd.usrp_source(address, stream)
        block.set_samp_rate(self.sample_rate)
        self._check_rate(block.get_samp_rate())
        block.set_center_freq(frequency_hz, 0)
        block.set_antenna(self._antennas[transmit] or ("TX/RX" if transmit else "RX2"), 0)
        if not transmit:
            # After a time-out the scheduler would rest for longer than the radio can buffer.
            block.set_recv_timeout(2 * START_DELAY_S, True)
            # The carrier lies at DC, where both corrections would work against it.
            block.set_auto_dc_offset(False, 0)
            with suppress(RuntimeError):  # from a radio that has no such tracking
                block.set_auto_iq_balance(False, 0)
        return block

    def _gain_range(self, block: Any) -> tuple[float, float]:
        gains = block.get_gain_range(0)
        return gains.start(), gains.stop()

    def _set_gain(self, block: Any, gain_db: float) -> None:
        block.set_gain(gain_db, 0)

    def arm(self) -> None:
        from gnuradio import uhd

        start = self.source.get_time_now() + uhd.time_spec(START_DELAY_S)
        for block in (self.source, self.sink) if self.sink else ():
            block.set_start_time(start)


class Soapy(DriverRadio):
    driver, label, tune_port = "soapy", "SoapySDR", "cmd"

    def _open_end(self, transmit: bool, frequency_hz: float) -> Any:
        from gnuradio import soapy

        block = (soapy.sink if transmit else soapy.source)(
            self._arguments, "fc32", 1, "", "", [""], [""]
        )
        block.set_sample_rate(0, self.sample_rate)
        self._check_rate(block.get_sample_rate(0))
        block.set_frequency(0, frequency_hz)
        if antenna := self._antennas[transmit]:
            block.set_antenna(0, antenna)
        if not transmit:
            # The carrier lies at DC, and its dips are the commands, so nothing may follow either.
            block.set_gain_mode(0, False)
            block.set_dc_offset_mode(0, False)
            if block.has_iq_balance_mode(0):
                block.set_iq_balance_mode(0, False)
        return block

    def _gain_range(self, block: Any) -> tuple[float, float]:
        gains = block.get_gain_range(0)
        return gains.minimum(), gains.maximum()

    def _set_gain(self, block: Any, gain_db: float) -> None:
        block.set_gain(0, gain_db)
