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


@pytest.mark.parametrize("sentinel", ["-200", "0", "100", "nan"])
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
