# SPDX-License-Identifier: GPL-3.0-or-later
"""`read` and `write`, as commands, in Python, and as messages."""

import csv
import queue
from contextlib import closing

import pmt
import pytest

import rfprint as package
from helpers import well_placed
from rfprint.blocks.messages import MessageBlock, pack, unpack
from rfprint.sim.bench import Bench

SIM = "--sim", "--visit", "5", "--amplitude", "1"
NEW, CHIP = "111122223333444455556666", Bench().stock(0)


@pytest.fixture
def reader():
    with closing(package.simulated_bench(0, visit=21)) as bench:
        well_placed(bench, bench.stock(0))
        yield package.TagReader(package.BenchRadio(bench), region="fcc")


def test_read_as_json_csv_and_a_table(rfprint):
    words = "read", *SIM, "--seconds", "0.3", "--tid-words", "6"
    lines = rfprint(*words, "--json").lines
    assert {(line["epc"], line["tid"]) for line in lines} == {(CHIP.epc, CHIP.tid)}
    assert 0.25 < lines[-1]["time_s"] <= 0.3
    rows = list(
        csv.DictReader(rfprint(*words, "--csv", "--bank", "TID", "--words", "2").out.splitlines())
    )
    assert {row["data"] for row in rows} == {CHIP.tid[:8]}
    table = rfprint("read", *SIM, "--count", "3").out.splitlines()
    assert [CHIP.epc in line for line in table] == [False, True, True, True]


def test_write_takes_hex_as_people_copy_it(rfprint):
    done = rfprint("write", *SIM, "--epc", "0x1111 2222-3333:4444 5555 6666", "--json")
    assert (done.status, done.lines[0]["epc"], done.lines[0]["was"]) == (0, NEW, CHIP.epc)


def test_a_write_that_fails_says_so(rfprint):
    done = rfprint("write", *SIM, "--bank", "user", "--data", "0001", "--json")
    assert (done.status, done.lines[0]["ok"]) == (1, False)
    assert "no memory there. No word changed." in done.err


@pytest.mark.parametrize(
    "words, cause",
    [
        (["write", "--epc", "123"], "four hex digits"),
        (["write", "--epc", "12G4"], "hex digits"),
        (["write", "--epc", NEW, "--select", ""], "hex digits"),
        (["write", "--data", "1234"], "bank"),
        (["read", "--words", "2"], "--bank"),
        (["read", "--bank", "user", "--password", "1"], "eight hex digits"),
    ],
)
def test_refusals(rfprint, words, cause):
    assert rfprint(*words, "--sim").refused(cause)


def test_in_python(reader):
    with reader:
        assert {read["epc"] for read in reader.reads(0.1)} == {CHIP.epc}
        assert reader.write(epc=NEW)["was"] == CHIP.epc
        assert {read["epc"] for read in reader.reads(0.2)} == {NEW}
        with pytest.raises(package.InputError, match="hex"):
            reader.write(epc="nonsense")


def test_as_messages(reader):
    results = queue.Queue()
    listener = MessageBlock({"in": lambda message: results.put(unpack(message))})
    reader.msg_connect(reader.loop, "results", listener, "in")

    def request(**fields):
        reader.reader.to_basic_block()._post(pmt.intern("request"), pack(fields))

    with reader:
        for bad in (
            {"op": "kill"},
            {"op": "write", "epc": NEW, "select": "AB"},
            {"op": "read", "amplitude": 1},
        ):
            request(**bad)
            assert results.get(timeout=60)["problem"].startswith("bad request")
        request(op="write", epc=NEW, select_epc=CHIP.epc[:8])
        result = results.get(timeout=60)
        assert (result["ok"], result["epc"], result["changed"]) == (True, NEW, [2, 3, 4, 5, 6, 7])
        request(op="read", bank="epc", address=2, words=1)
        assert next(read for read in reader.reads(60) if "data" in read)["data"] == "1111"
