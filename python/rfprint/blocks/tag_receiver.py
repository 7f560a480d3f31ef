from gnuradio import gr

from rfprint import _blocks


class tag_receiver(gr.hier_block2):
    """Gate, demodulator, decoder and SNR estimator in one. Replies leave on `ok`, failures on
    `fail`."""

    def __init__(self, sample_rate: float, magnitude: bool = False) -> None:
        super().__init__(
            "tag_receiver", gr.io_signature(1, 1, gr.sizeof_gr_complex), gr.io_signature(0, 0, 0)
        )
        self.message_port_register_hier_out("ok")
        self.message_port_register_hier_out("fail")
        gate, demod = _blocks.gate(sample_rate), _blocks.iq_demod(magnitude)
        decoder, snr = _blocks.cluster_decoder(), _blocks.snr_estimator()
        self.connect(self, gate)
        self.msg_connect(gate, "out", demod, "in")
        self.msg_connect(demod, "out", decoder, "in")
        self.msg_connect(decoder, "ok", snr, "in")
        self.msg_connect(snr, "out", self, "ok")
        self.msg_connect(decoder, "fail", self, "fail")
