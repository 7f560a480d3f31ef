# SPDX-License-Identifier: GPL-3.0-or-later
from collections import Counter

import rfprint
from rfprint.recording import Recording
from rfprint.sim.visits import observe
from rfprint.tags.decode import Decoding


def trace(samples, rate=2e6, all=True, magnitude=False):
    return list(Decoding(Recording.from_array(samples, rate), magnitude).events(all))


def reads(samples, rate=2e6, all=False):
    return list(Decoding(Recording.from_array(samples, rate)).reads(all))


def of_type(events, kind, key):
    return [event[key] for event in events if event["type"] == kind]


def reasons(events):
    return Counter(of_type(events, "failure", "reason"))


def receiver_chain(top, rate, epcs_only=False):
    """The first and last of the four receiving blocks, connected."""
    gate, demod = rfprint.gate(rate, epcs_only), rfprint.iq_demod()
    decoder, snr = rfprint.cluster_decoder(), rfprint.snr_estimator()
    top.msg_connect(gate, "out", demod, "in")
    top.msg_connect(demod, "out", decoder, "in")
    top.msg_connect(decoder, "ok", snr, "in")
    return gate, snr


def well_placed(bench, *chips):
    """A new visit at the best of a few distances."""

    def snr_at(distance_m):
        bench.move_to(distance_m)
        found = [sighting.placement() for sighting in observe(bench, 0.03).sightings()]
        return min((one.snr_db for one in found if one), default=0)

    setting = bench.present(*chips)
    bench.move_to(max((0.125, 0.175, 0.225, 0.35), key=snr_at))
    return setting
