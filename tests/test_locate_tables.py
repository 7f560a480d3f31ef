# SPDX-License-Identifier: GPL-3.0-or-later
"""Tables as people save them give the same patterns as clean ones."""

import numpy as np
import openpyxl
import pytest

from rfprint import InputError
from rfprint.locate import read_patterns, train

CLEAN = "location,north,south\ndock,-50.5,-70\ndock,-51,\ngate,-72,-48\n"
RSS = [[-50.5, -70], [-51, np.nan], [-72, -48]]
LOG = """timestamp,antenna,rssi,epc,phase_angle,channel_index,location
2025-04-28T17:50:55,1,-62,AA,3236,42,dock
2025-04-28T17:50:55,1,-40,BB,12,42,gate
2025-04-28T17:50:56,2,-68,AA,512,49,dock
2025-04-28T17:50:57,1,-63,AA,1024,7,dock
"""


def read(tmp_path, text, name="table.csv", **options):
    (tmp_path / name).write_text(text, newline="")
    return read_patterns(tmp_path / name, labelled=True, **options)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        CLEAN.replace("-50.5", '"-50,5"'),
        CLEAN.replace("location,north,south", "LOCATION, North ,SOUTH"),
        "Survey of 3 May 2026\n\n" + CLEAN.replace("\ngate", "\n,,\n\ngate") + "\n\n",
        CLEAN.replace("south\n", "south\n,(dBm),(dBm)\n") + "Total,-173.5,-118\n",
        CLEAN.replace("south\n", "south\n,-,-\n"),
        CLEAN.replace("-72", "\N{MINUS SIGN}72 dBm").replace("-51,", "-51,N/A"),
        "dock,-50.5,-70\ndock,-51,\ngate,-72,-48\n",
        "date,north,south,EPC,Room\n03/05/26,-50.5,-70,E2,dock\n3 May,-51,,E2,dock\n"
        "2026-05-03,-72,-48,E2,gate\n",
    ],
)
def test_one_table_in_many_spellings(tmp_path, text):
    patterns = read(tmp_path, text)
    np.testing.assert_array_equal(patterns.rss, RSS)
    assert patterns.location.tolist() == ["dock", "dock", "gate"]


def test_a_workbook(tmp_path):
    book = openpyxl.Workbook()
    for row in (["Survey"], [], ["location", "north", "south"], [1, -50.5, -70], [1, -51]):
        book.active.append(row)
    book.active.append([2, -72, -48])
    book.save(tmp_path / "survey.xlsx")
    patterns = read_patterns(tmp_path / "survey.xlsx", labelled=True)
    np.testing.assert_array_equal(patterns.rss, RSS)
    assert patterns.location.tolist() == ["1", "1", "2"]


@pytest.mark.parametrize(
    "text",
    [LOG, LOG.replace(",1,", ",1.0,").replace("3236", '"3,236"').replace("1024", '"1,024"')],
)
def test_a_log_is_grouped_by_tag_and_round(tmp_path, text):
    patterns = read(tmp_path, text)
    assert (patterns.receivers, patterns.tag.tolist()) == (["1", "2"], ["AA", "BB", "AA"])
    np.testing.assert_array_equal(patterns.rss, [[-62, -68], [-40, np.nan], [-63, np.nan]])
    np.testing.assert_allclose(patterns.phase[::2, 0], [3236 * np.pi / 2048, np.pi / 2])


def test_a_file_for_each_position_gives_coordinates(tmp_path):
    for name, level in (("(0,1.5)", -40), ("(3,5.5)", -60)):
        (tmp_path / f"{name}.csv").write_text("a,b\n" + f"{level},-50\n{level - 1},-51\n" * 3)
    patterns = read_patterns(tmp_path, labelled=True)
    assert patterns.places == {"(0,1.5)": (0, 1.5), "(3,5.5)": (3, 5.5)}
    model, patterns.location = train(patterns), patterns.location[::-1]
    assert {record["error"] for record in model.records(patterns)} == {5.0}


@pytest.mark.parametrize("sentinel", ["-200", "-128", "0", "100", "nan"])
def test_sentinels_mean_not_heard(tmp_path, sentinel):
    model = train(read(tmp_path, CLEAN.replace("-51,", f"-51,{sentinel}")))
    np.testing.assert_array_equal(model.training.rss, RSS)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no table of numbers"),
        ("location,north\n", "no rows"),
        (CLEAN.replace("-72", "#REF!"), "line 4: '#REF!' in the column north"),
        (CLEAN.replace("-50.5", "-50,5"), "line 2: it has more cells"),
        (CLEAN.replace("gate", ""), "line 4: the location is blank"),
        (CLEAN.replace("location", "what"), "no location column"),
        (CLEAN.replace("south", "North"), "two receivers of one name"),
        (LOG.replace(",2,", ",n/a,"), "line 4: the read has no antenna"),
    ],
)
def test_what_cannot_be_read_names_its_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, text)


@pytest.mark.parametrize("seed", range(5))
def test_damage_gives_patterns_or_a_message(tmp_path, seed):
    random, outcomes = np.random.default_rng(seed), set()
    for _ in range(100):
        text = list((CLEAN, LOG)[seed % 2])
        for at in random.integers(len(text), size=3):
            text[at] = random.choice(list(',;\n"\0 -.e9'))
        try:
            outcomes.add(len(read(tmp_path, "".join(text))) > 0)
        except InputError:
            outcomes.add("refused")
    assert outcomes == {True, "refused"}


def told(tmp_path, text, **options):
    lines = []
    return read(tmp_path, text, announce=lines.append, **options), lines[0]


@pytest.mark.parametrize("separator", ",;")
def test_itemtest(tmp_path, separator):
    for place in ("dock", "gate"):
        rows = (
            f"2024-02-01T10:00:0{k}.0-03:00,3034AA,,{k % 3 + 1},-5{k}.5,90{k}.75,192.0.2.1,,,"
            for k in range(6)
        )
        body = "\n".join(rows)
        if separator == ";":
            body = body.replace(",", ";").replace(".5", ",5").replace(".75", ",75")
        (tmp_path / f"{place}.csv").write_text(
            "// 01/02/2024 10:00:00\n// ReaderName=192.0.2.1, AntennaIDs=1,2,3, Mode=2, Q=8, S=1\n"
            "// Timestamp, EPC, TID, Antenna, RSSI, Frequency, Hostname, PhaseAngle, "
            f"DopplerFrequency, CRHandle\n{body}\n"
        )
    patterns = read_patterns(tmp_path, True)
    assert patterns.receivers == ["1", "2", "3"]
    assert patterns.location.tolist() == ["dock", "dock", "gate", "gate"]
    assert patterns.rss[1].tolist() == [-53.5, -54.5, -55.5]
    assert patterns.channel[0].tolist() == [900.75, 901.75, 902.75]


def test_a_receiver_is_a_reader_and_an_antenna(tmp_path):
    head = "location,reader,antenna,rssi\n"
    rows = "{0},10.0.1.11,1,-{1}0\n{0},10.0.11.1,1,-{2}0\n"
    model = train(read(tmp_path, head + 3 * (rows.format("a", 4, 7) + rows.format("b", 7, 4))))
    assert model.receivers == ["10.0.1.11/1", "10.0.11.1/1"]
    alone = read(tmp_path, head + "b,10.0.11.1,1,-40\n")
    assert alone.receivers == ["1"]
    np.testing.assert_array_equal(alone.heard_by(model.receivers).rss, [[np.nan, -40]])


def test_impinjs_own_units(tmp_path):
    text = (
        "slot,EPC-96,AntennaID,ImpinjPeakRSSI,ImpinjRFPhaseAngle\na,E,1,-5300,256\na,E,2,-6050,0\n"
    )
    patterns, line = told(tmp_path, text)
    assert (patterns.rss.tolist(), patterns.phase[0, 0]) == ([[-53, -60.5]], np.pi / 8)
    assert "hundredths" in line


@pytest.mark.parametrize("name", ["# 1", "#1", "Total", "Mean", "1_0"])
def test_a_location_may_be_called_anything(tmp_path, name):
    for text in (CLEAN, CLEAN + "dock,-1,-1\n" + "gate,-72,-48\n"):
        patterns = read(tmp_path, text.replace("dock", name))
        assert patterns.location.tolist()[:3] == [name, name, "gate"]


def test_a_receiver_may_be_called_like_a_role(tmp_path):
    patterns = read(tmp_path, CLEAN.replace("north,south", "Gateway,T"))
    assert patterns.receivers == ["Gateway", "T"]


def test_spellings_of_a_location_are_one_and_that_is_said(tmp_path):
    names = ["Caf\xe9 2", "Caf\xe9 2", "CAF\xc9  2", "Cafe\u0301 2"]
    patterns, line = told(tmp_path, "room,a,b\n" + "".join(f"{n},-50,-60\n" for n in names))
    assert set(patterns.location) == {"Caf\xe9 2"}
    assert line.count("is taken as") == 2


def test_what_is_not_used_is_said(tmp_path):
    text = "Survey\nlocation,floor,latitude,north,south\na,1,-33.9,-50,-60\n"
    text += "b,2,-33.8,-60,-50\nTotal,,,-110,-110\n"
    patterns, line = told(tmp_path, text)
    assert patterns.receivers == ["north", "south"]
    assert "unused: floor, latitude; 2 lines" in line


def test_options_settle_what_names_do_not(tmp_path):
    text = "location,Antenne,RSSI\n" + "a,1,-50\na,2,-60\n" * 2
    for unclear in (text, "1,7,-50\n2,8,-60\n" * 2):
        with pytest.raises(InputError, match="--receiver-column"):
            read(tmp_path, unclear)
    assert read(tmp_path, text, columns={"receiver": ["2"]}).rss.tolist() == [[-50, -60]] * 2
    assert read(tmp_path, CLEAN, columns={"ignore": ["NORTH"]}).receivers == ["south"]
    with pytest.raises(InputError, match="no column west"):
        read(tmp_path, CLEAN, columns={"rss": ["west"]})


def test_the_end_of_a_byte_is_a_level_only_beside_others(tmp_path):
    weak = train(read(tmp_path, CLEAN.replace("-51,", "-126,-128")))
    assert weak.training.rss[1].tolist() == [-126, -128]


def test_missing_signs_are_named(tmp_path):
    model = train(read(tmp_path, CLEAN))
    with pytest.raises(InputError, match="minus signs are missing"):
        model.predict(read(tmp_path, CLEAN.replace("-", "")))


@pytest.mark.parametrize("seed", range(4))
def test_large_and_small_files_are_read_alike(tmp_path, seed, monkeypatch):
    def outcome(text):
        try:
            patterns = read(tmp_path, text)
        except InputError as error:
            return str(error)
        return repr([patterns.rss.tolist(), patterns.location.tolist(), patterns.line.tolist()])

    random, readable = np.random.default_rng(seed), 0
    for _ in range(40):
        text = list(["Title\n\n" + CLEAN, LOG][seed % 2] + "\n")
        for at in random.integers(len(text), size=2):
            text[at] = random.choice(list(",;\n -.9"))
        small = outcome("".join(text))
        with monkeypatch.context() as large:
            large.setattr("rfprint.table.PANDAS_FROM_BYTES", 0)
            assert outcome("".join(text)) == small
        readable += small.startswith("[")
    assert readable


def test_predict_takes_the_options_that_train_takes(rfprint, tmp_path):
    rows = "".join(
        f"{n},-{50 + k % 3 + d},-{70 - d}\n" for k in range(9) for n, d in (("a", 0), ("b", 15))
    )
    (tmp_path / "t.csv").write_text("wo,north,south\n" + rows)
    (tmp_path / "p.csv").write_text("name,y,x\nA,0,0\nB,4,3\n")
    (tmp_path / "now.csv").write_text("wo,north,south,east\nb,-51,-70,-9\nb,-99,-99,-9\n")
    options = ["--location-column=wo", "--not-heard=-99"]
    assert (
        "receivers north, south; location from wo"
        in rfprint("locate", "train", "m", "t.csv", options[0]).err
    )
    done = rfprint("locate", "predict", "m", "now.csv", *options, "--places=p.csv", "--json")
    assert [(one["location"], one.get("error")) for one in done.lines] == [("a", 5), (None, None)]
    assert "no such receiver: east" in done.err
    assert rfprint("locate", "predict", "m", "now.csv", "--receivers=p.csv").refused("lateration")
