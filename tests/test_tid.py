# SPDX-License-Identifier: GPL-3.0-or-later
from dataclasses import replace

import pytest

import rfprint as package
from helpers import reads, well_placed
from rfprint import InputError
from rfprint.blocks.messages import pack
from rfprint.sim.bench import Bench
from rfprint.sim.visits import observe
from rfprint.tags.enrolment import enrol
from rfprint.tags.evidence import Evidence
from rfprint.tags.measurements.tid import check_tid, chip_name
from rfprint.tags.store import Store
from rfprint.tags.verifier import Verifier

MONZA = "E2801160200074CF085909AB"


@pytest.mark.parametrize(
    "enrolled, read, outcome",
    [
        (MONZA, MONZA, "pass"),
        (MONZA, MONZA + "1234", "pass"),
        (MONZA, MONZA[:-1] + "C", "fail"),
        (MONZA, MONZA[:16], "not made"),
        (MONZA, "E2003412", "fail"),
        (MONZA, MONZA[:8] + "0" * 16, "not made"),
        (MONZA, "0" * 24, "not made"),
        ("", MONZA, "not made"),
        ("E2003412", "E2003412", "not made"),
        ("E20034120137F300", "E20034120137F301", "fail"),
        ("E004010012345678", "E004010012345678", "pass"),
    ],
)
def test_comparing_tids(enrolled, read, outcome):
    assert check_tid(enrolled, read) == outcome


def test_naming_chips():
    assert list(map(chip_name, (MONZA, "E2003412", "E2C06F92", "E29FF001", "0000"))) == [
        "Impinj Monza R6",
        "Alien Higgs-3",
        "NXP UCODE DNA",
        "designer 1FF model 001",
        None,
    ]


@pytest.fixture
def bench():
    return Bench(0, visit=9, population="optimistic")


def with_tid(bench, chip):
    well_placed(bench, chip)
    return observe(bench, 0.4, tid_words=6)


def test_a_clone_with_another_tid_is_counterfeit(store, bench):
    chip, verifier = bench.stock(0), Verifier(store)
    assert verifier.judge(with_tid(bench, chip))[0].details["checks"]["tid"] == "not made"
    assert enrol(store, [("", with_tid(bench, chip))])[0]["tid"] == chip.tid
    twin = replace(chip, serial=1)  # alike in every trait
    same, other = (verifier.judge(with_tid(bench, one))[0] for one in (chip, twin))
    assert (same.details["checks"]["tid"], same.details["tid"]) == ("pass", chip.tid)
    assert (other.verdict, other.details["code"]) == ("counterfeit", "other-tid")
    with pytest.raises(InputError, match="has the TID"):
        enrol(store, [("", with_tid(bench, twin))])

    joined = with_tid(bench, chip)
    joined.add_tid(chip.epc, twin.tid)
    assert verifier.judge(joined)[0].details["code"] == "two-tags"


def test_a_tid_alone_passes_nothing_and_one_under_two_epcs_is_reported(tmp_path, bench):
    chip = bench.stock(0)
    with Store(tmp_path / "s.db", create=True) as store:
        enrol(store, [("", with_tid(bench, chip))])
        (found,) = Verifier(store).judge(with_tid(bench, chip))
        assert (found.verdict, found.details["checks"]["tid"]) == ("inconclusive", "pass")
        bench.present()
        (record,) = enrol(store, [("", with_tid(bench, replace(chip, epc="AB" * 12)))])
    assert f"also enrolled with the EPC {chip.epc}" in record["status"]


def test_the_block_takes_no_tid_from_before_or_after_a_placement(store_path, bench):
    well_placed(bench, chip := bench.stock(0))
    found, block = reads(bench.record(0.1)), package.verifier(str(store_path))
    for time_s, tid in ((found[0]["time_s"], MONZA), (found[5]["time_s"], chip.tid), (9.0, MONZA)):
        block._note_tid(pack({"epc": chip.epc, "tid": tid, "time_s": time_s}))
    block._evidence, block._first_s, block._last_s = Evidence(found[2:]), found[2]["time_s"], 0.1
    assert block._gathered().presentations()[0].tid == chip.tid
    block.close()
