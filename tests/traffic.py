# SPDX-License-Identifier: GPL-3.0-or-later
"""Scripts for `synth.Air`: one for each way that an exchange can go."""

import numpy as np

from synth import EPC, Air, bits_of, epc_reply, hex_bits, legal_link, standard_recording, with_crc16

RATE = 2e6
HANDLE = hex_bits("BEEF")


def no_reply(air):
    air.command(air.link.query())
    air.wait(48 * air.link.miller / air.link.blf)


def collision(air):
    air.command(air.link.query())
    air.reply(hex_bits("1234"), clock=0.01, channel=0.02)
    air.reply(hex_bits("F0A5"), clock=-0.01, channel=0.015j)


def crowd(air):
    air.command(air.link.query())
    for k in range(6):
        air.reply(
            bits_of(0x1357 * (k + 3), 16), clock=0.01 * (k - 3), channel=0.02 * np.exp(1j * k)
        )


def late_ack(air):
    air.command(air.link.query())
    air.reply(hex_bits("1234"), t2=60)
    air.command("01" + hex_bits("1234"))
    air.wait(4e-3)


def bad_crc(air):
    air.command("01" + hex_bits("1234"))
    reply = epc_reply(EPC)
    air.reply(reply[:40] + "01"[reply[40] == "0"] + reply[41:])


def damaged_command(air):
    query = air.link.query()
    air.command(query[:-1] + "01"[query[-1] == "0"])
    air.wait(1.2e-3)


def no_carrier(air):
    air.command(air.link.query())
    air.wait(200e-6)
    air.carrier_gap(2e-3)
    air.wait(1.5e-3)


def interrupted(air):
    air.command(air.link.query())
    start_s = air.reply(hex_bits("1234"))["time_s"]
    air.now = start_s + 14 / air.link.blf
    no_reply(air)


def access(air):
    """A Read that is answered, one that is refused, and a NAK, to which no reply is due."""
    for answer in ("0" + hex_bits("E280"), "1" + hex_bits("04")):
        air.command(with_crc16("11000010" + "10" + bits_of(0, 8) + bits_of(1, 8) + HANDLE))
        air.reply(with_crc16(answer + HANDLE))
    air.command("11000000")
    air.wait(300e-6)


def everything():
    air = Air()
    air.round()
    for script in (no_reply, collision, late_ack, bad_crc, damaged_command, no_carrier, access):
        script(air)
    air.round(xpc="0001")
    return air


def after_a_round(script, link=None, ebn0_db=25):
    air = Air(link=link)
    air.round()
    script(air)
    air.round()
    return air.render(ebn0_db)


def slots(ebn0_db):
    air = Air()
    for _ in range(20):
        air.command(air.link.query())
        air.reply(hex_bits("5A3C"))
    return air.render(ebn0_db)


def clipped():
    samples = after_a_round(no_reply, ebn0_db=20) * np.complex64(3 + 1.5j)
    return np.clip(samples.view("f4"), -1, 1).view("c8")


def noise(carrier):
    return carrier + np.random.default_rng(0).standard_normal(200_000, dtype="f4").view("c8")


# For each kind that can be picked, samples at RATE that hold one.
EXAMPLES = {
    "epc": lambda: after_a_round(no_reply),
    "rn16": lambda: after_a_round(no_reply, legal_link(250e3, 4, pilot=True)),
    "reply": lambda: after_a_round(access),
    "repaired": lambda: standard_recording(20, 6)[0],
    "parted": lambda: after_a_round(collision),
    "collision": lambda: after_a_round(crowd),
    "no reply": lambda: after_a_round(no_reply),
    "too weak": lambda: slots(4),
    "late ACK": lambda: after_a_round(late_ack),
    "bad CRC": lambda: standard_recording(20, 4)[0],
    "no carrier": lambda: after_a_round(no_carrier),
    "interrupted by the reader": lambda: after_a_round(interrupted),
    "clipping": clipped,
    "recording ends": lambda: after_a_round(no_reply)[:-4000],
    "sample rate too low": lambda: after_a_round(no_reply, legal_link(1e6)),
    "no Gen2 commands": lambda: noise(30),
}
