# SPDX-License-Identifier: GPL-3.0-or-later
"""The numbers that come with a verdict, and the page that shows them."""

import csv
import json
import re
import sqlite3
from contextlib import closing
from html.parser import HTMLParser

import numpy as np
import pytest

from helpers import well_placed
from rfprint import InputError
from rfprint.recording import Recording
from rfprint.report import verdicts as report
from rfprint.sim.bench import Bench
from rfprint.sim.visits import enrol_chips, observe, observe_probed
from rfprint.tags.decode import Decoding
from rfprint.tags.evidence import READ_TRAITS, Evidence, with_traits
from rfprint.tags.portrait import corridor, lane, place
from rfprint.tags.store import Store
from rfprint.tags.verdict import VerdictRecord
from rfprint.tags.verifier import Verifier
from rfprint.tags.verifier.knowledge import Knowledge
from rfprint.tags.verifier.portrayal import of_enrolment
from rfprint.verdict import Verdict


def judged(store, evidence, **options):
    (verdict,) = Verifier(store, **options).judge(evidence)
    record = json.loads(json.dumps(verdict.record(), allow_nan=False))
    assert VerdictRecord.__required_keys__ <= record.keys() <= VerdictRecord.__annotations__.keys()
    return record


@pytest.fixture
def probed(probed_store):
    """Records of a genuine tag and of its clones, by kind."""
    bench, records = Bench(0, visit=2), {}
    with Store(probed_store) as store:
        for kind in ("genuine", "ordinary", "rewritable"):
            chip = bench.stock(0)
            well_placed(bench, chip if kind == "genuine" else bench.factory.clone(chip, kind, 12))
            records[kind] = judged(store, observe_probed(bench))
    return records


class Parsed(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = [], [], []
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.text.append(data)


def test_the_spreads_are_those_of_the_simulated_chips(store):
    """In the unit that the JSON names: genuine tags lie in one band, and clones in the other."""
    bench, own, others = Bench(0, visit=3, population="optimistic"), [], []
    for chip in map(bench.stock, range(20)):
        for subject, rows, key in (
            (chip, own, "enrolled"),
            (bench.factory.clone(chip), others, "model"),
        ):
            well_placed(bench, subject)
            traits = judged(store, observe(bench))["traits"].values()
            rows.append([(one["value"] - one[key]) / one[f"{key}_sd"] for one in traits])
    assert 0.6 < np.std(own) < 1.3
    assert 0.7 < np.std(others) < 1.6


def test_a_trait_is_given_as_the_reads_have_it(store):
    bench = Bench(0, visit=4, population="optimistic")
    well_placed(bench, bench.stock(0))  # its divider keeps to one step
    recording = Recording.from_array(bench.record(0.2), bench.sample_rate)
    reads = list(map(with_traits, Decoding(recording).reads()))
    traits = judged(store, Evidence(reads))["traits"]
    assert set(traits) == set(READ_TRAITS)
    for name, trait in traits.items():
        values = [read[name] for read in reads]
        assert trait["value"] == pytest.approx(np.mean(values), abs=0.3 * np.std(values)), name


@pytest.mark.parametrize(
    "number, options", [(99, {}), (1, {"product": ""}), (1, {"model_only": True})]
)
def test_with_no_enrolment_to_compare_the_traits_are_still_given(store, number, options):
    bench = Bench(0, visit=4, population="optimistic")
    well_placed(bench, bench.stock(number))
    clock = judged(store, observe(bench), **options)["traits"]["clock_ppm"]
    assert clock["value"] is not None and clock["enrolled"] is None
    assert (clock["model"] is not None) == (clock["sigmas"] is not None) == ("product" in options)


def test_the_staircase_shows_what_the_silicon_check_found(probed):
    def outside(record):
        sweep = record["staircase"]["slow"]
        assert np.mean(sweep["excess_us"]) == pytest.approx(
            record["silicon"]["slow_mean_us"]["value"], abs=0.02
        )
        low, high = corridor(sweep)
        return np.mean([not low - 0.05 < y < high + 0.05 for y in sweep["excess_us"]])

    assert outside(probed["genuine"]) < 0.1 < outside(probed["rewritable"])
    farthest = {
        kind: max(abs(one["allowances"] or 0) for one in record["silicon"].values())
        for kind, record in probed.items()
    }
    assert max(farthest["genuine"], farthest["ordinary"]) < 4.2 < 7 < farthest["rewritable"]
    # A clone that its TID gave away is still set beside the enrolment.
    assert probed["ordinary"]["code"] == "other-tid" and probed["ordinary"]["visits_assumed"]
    assert probed["ordinary"]["traits"]["clock_ppm"]["sigmas"] is not None


def test_the_reply_opens_with_the_preamble(probed):
    reply = probed["genuine"]["reply"]
    times_us = reply["start_us"] + reply["step_us"] * np.arange(len(reply["percent"]))
    levels = np.interp(12.7 * (np.arange(12) + 0.5), times_us, reply["percent"])
    assert "".join(str(int(level > 0)) for level in levels) == "110100100011"


@pytest.mark.parametrize("name, knee", [("clock_ppm", 0), ("jitter_ns2", 3000)])
def test_a_dot_is_inside_a_band_just_when_the_numbers_say_so(name, knee):
    def shown(centre, sd=0):
        return (knee * np.sinh(centre), sd * knee * np.cosh(centre)) if knee else (centre, sd)

    rng = np.random.default_rng(0)
    for value, own, model, own_sd, model_sd in rng.uniform(0.05, 2, (300, 5)):
        keys = "enrolled", "enrolled_sd", "model", "model_sd"
        trait = dict(zip(keys, (*shown(own, own_sd), *shown(model, model_sd))))
        found = lane(name, trait | {"sigmas": (value - own) / own_sd})
        for (low, high), centre, sd in (
            (found.enrolled, own, own_sd),
            (found.model, model, model_sd),
        ):
            assert (low < found.tag < high) == (abs(value - centre) < 2 * sd)
    assert (place(-1e9), place(0), place(1e9)) == (-1, 0, 1)


def test_the_page_stands_alone_and_holds_the_records_numbers(probed, tmp_path):
    report.write_report(tmp_path / "r.html", probed.values())
    page = Parsed(tmp_path / "r.html")
    assert (page.tags.count("section"), page.tags.count("polyline")) == (3, 9)
    assert not {"script", "link", "img", "iframe"} & set(page.tags)
    assert all(value[0] == "#" for name, value in page.attributes if name in ("href", "src"))
    numbers = set(
        map(float, re.findall(r"-?\d+\.?\d*(?:e-?\d+)?", " ".join(page.text).replace("E", " ")))
    )
    for record in probed.values():
        assert record["code"] in page.text and record["time"] in page.text
        for trait in [*record["traits"].values(), *record["silicon"].values()]:
            if trait.get("allowance") != 0:
                assert {x for x in trait.values() if isinstance(x, float)} <= numbers
    assert "silicon: fail" in page.text


def test_users_text_stays_text(probed, tmp_path):
    hostile = '"><script>alert(1)</script>'
    keys = ("name", "station", "recording", "product", "lot", "reason", "epc", "verdict", "code")
    record = probed["genuine"] | dict.fromkeys(keys, hostile) | {"checks": {hostile: hostile}}
    record["traits"][hostile] = record["traits"]["clock_ppm"]
    report.write_report(tmp_path / "r.html", [record], hostile, [hostile])
    page = Parsed(tmp_path / "r.html")
    assert "script" not in page.tags and hostile in page.text


def test_a_long_log_is_counted_whole_and_failures_are_shown_first(tmp_path, monkeypatch):
    monkeypatch.setattr(report, "MOST_SHOWN", 5)
    words = ["counterfeit"] * 2 + ["genuine"] * 1000
    records = ({"verdict": word, "reason": "", "name": f"t{n}"} for n, word in enumerate(words))
    report.write_report(tmp_path / "r.html", records)
    text = Parsed(tmp_path / "r.html").text
    assert [word for word in text if re.fullmatch(r"t\d+", word)] == [
        "t0",
        "t1",
        "t999",
        "t1000",
        "t1001",
    ]
    assert "1,000" in text


def test_a_damaged_record_is_named(tmp_path):
    with pytest.raises(InputError, match="record of a is damaged"):
        report.write_report(
            tmp_path / "r.html", [{"verdict": "", "reason": "", "name": "a", "reply": {}}]
        )


def test_verify_writes_the_page_but_never_over_another_file(rfprint, store_path, tmp_path):
    rfprint("simulate", "made", "--tags", 1, "--placements", 1)
    before = store_path.read_bytes()
    for path, cause in ((store_path, "not an HTML file"), ("none/r.html", "no folder")):
        assert rfprint("verify", store_path, "made/genuine", "--report", path).refused(cause)
    assert store_path.read_bytes() == before
    (record,) = rfprint("verify", store_path, "made/genuine", "--report", "r.html", "--json").lines
    assert f"{record['traits']['clock_ppm']['value']:g}" in Parsed(tmp_path / "r.html").text


def test_a_trait_has_one_name_and_one_unit_in_every_output(rfprint, tmp_path):
    rfprint("simulate", "made", "--tags", 1, "--placements", 1, "--seconds", 0.5)
    rfprint("enroll", "s.db", "made/enroll")
    rfprint("tags", "export", "s.db", "s.csv")
    rows = list(csv.DictReader(rfprint("features", "made/enroll").out.splitlines()))
    (exported,) = csv.DictReader((tmp_path / "s.csv").read_text("utf-8-sig").splitlines())
    (shown,) = rfprint("tags", "show", "s.db", "type1-tag01", "--json").lines
    (verdict,) = rfprint("verify", "s.db", "made/enroll", "--json").lines
    for name in READ_TRAITS:
        values = [float(row[name]) for row in rows]
        given = [float(exported[name]), shown[name], verdict["traits"][name]["enrolled"]]
        assert given == pytest.approx([np.mean(values)] * 3, abs=0.2 * np.std(values)), name


def test_the_stores_report_shows_its_log_and_says_if_that_was_altered(rfprint, tmp_path):
    def shown(*words):
        done = rfprint("tags", "report", "s.db", "r.html", *words)
        page = Parsed(tmp_path / "r.html")
        return done.status, page.tags.count("section"), " ".join(page.text)

    rfprint("simulate", "made", "--tags", 5, "--placements", 1, "--probe")
    rfprint("enroll", "s.db", "made/enroll")
    _, count, text = shown()
    assert count == text.count("it has had no verdict") == text.count("slow_step_us") == 5
    # As a shell's * would give them: each recording by both its halves.
    both = sorted(map(str, tmp_path.glob("made/[gc]*/*01-*")))
    assert (
        len(rfprint("verify", "s.db", *both, "--lot", "A<1>", "--json").lines) == len(both) / 2 == 2
    )
    status, count, text = shown()
    assert (status, count) == (0, 6) and "A<1>" in text
    assert rfprint("tags", "audit", "s.db", "--check", "--json").lines[0]["hash"] in text
    assert shown("--tag", "type1-tag01")[1] == 2
    assert shown("--verdict", "counterfeit", "--lot", "a<1>")[1] == 1
    assert rfprint("tags", "report", "s.db", "--tag", "nobody").refused("nobody")
    assert rfprint("tags", "report", "s.db", "s.db").refused("not an HTML file")
    with closing(sqlite3.connect(tmp_path / "s.db")) as editor, editor:
        editor.execute("UPDATE audit SET record = replace(record, 'counterfeit', 'genuine')")
    status, _, text = shown()
    assert (
        status == 1 and "The log was ALTERED" in text and text.count("This entry was altered") == 1
    )


def test_a_models_spread_leaves_out_tags_whose_tids_name_another(probed_store):
    def model_of_first(store):
        return of_enrolment(Knowledge(store, None), store.tags()[0])["traits"]["clock_ppm"][
            "model_sd"
        ]

    bench = Bench(0, visit=5)
    with Store(probed_store) as store:
        before = model_of_first(store)
        enrol_chips(bench, store, [bench.stock(number, 3) for number in range(3)], 1, probes=True)
        assert model_of_first(store) == before > 0


def test_the_log_can_pass_over_the_evidence_and_nothing_else(store):
    bench = Bench(0, visit=4, population="optimistic")
    well_placed(bench, bench.stock(1))
    (verdict,) = Verifier(store).judge(observe(bench))
    named = verdict.about(name='", "traits": {"clock_ppm": {"unit": ')
    reordered = Verdict(verdict.verdict, verdict.reason, verdict.score, verdict.details)
    store.log([named, reordered], "A1")
    (*_, brief, other), (*_, whole, whole_other) = store.audit(evidence=False), store.audit()
    assert whole.keys() - brief.keys() == {"traits", "visits_assumed", "reply"}
    assert whole | brief == whole == store.audit_entry(brief["entry"])
    assert other == whole_other
