# SPDX-License-Identifier: GPL-3.0-or-later
"""Risk control for one tag: move it until the signal is good, then let its reads through."""

import math
import random
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from statistics import median
from typing import Any, Protocol

from rfprint.errors import InputError
from rfprint.tags.decode import Read, why_no_epc
from rfprint.tags.evidence import FEWEST_READS
from rfprint.tags.line_protocol import FAULT, NO_TAG, OUT_OF_TIME, TIMEOUT
from rfprint.tags.measurements.silicon import Probings
from rfprint.tags.measurements.tid import TidListener
from rfprint.tags.search import DEFAULT_THRESHOLD_DB, UNREAD_DB, SnrMap

DEFAULT_READS = 96  # about 0.65 s; with fewer, noise hides the finer traits
DEFAULT_MOVES = 6  # about half of the 13 places on a 30 cm rail
SETTLE_S = 0.02  # for a tag to stop shaking, and for samples still on their way from the radio
MOVE_WAIT_S = 60.0  # as long as the positioner link waits
MOST_READS = 10_000  # a minute's worth; each is held until the tag's position is found good
PROBE_READS = 3  # the fewest whose median SNR is not swayed by one stray read
PROBE_SLOTS = 40  # without a read, before a position counts as dead
SHORTEST_STAY_S = 0.1  # a fast link gets through those slots before a tag's EPC could be spelt out
SEARCH_LOOPS = 8  # round trips in which a slow reader gives up on one tag and asks for another
# Of the radio's time: four times what the usual reads take, and half that for each further tag.
LONGEST_STAY_S, STAY_PER_TAG_S = 3.0, 1.5
QUESTION_GAP_S = 0.4  # a tag that is being read bit by bit answers at least this often
SILENCE_S = 5.0  # of the wall clock's: longer than a radio takes to start, or a busy host stalls


class Freshness:
    """Tells which exchanges were on the air after some moment, however long they queued."""

    def __init__(self, moment: float, settle_s: float, from_s: float = math.inf) -> None:
        """`from_s` is the moment in the stream's time, where that is already known."""
        self._moment, self._settle_s, self._from_s = moment, settle_s, from_s

    def age_s(self, read: Read) -> float | None:
        """How long after the moment the exchange began; None if before."""
        if self._from_s == math.inf and read["host_time_s"] >= self._moment:
            self._from_s = read["newest_sample_s"] + self._settle_s
        age = read["command_start_s"] - self._from_s
        return age if age >= 0 else None


class _SureProbes:
    """The reader goes on probing a tag for a moment after it has been taken away, and names its TID
    in doing so. So a probe is held back until a tag with that EPC and TID has been heard."""

    def __init__(self) -> None:
        self._listener = TidListener()
        self._present: set[tuple[str, str]] = set()
        self._held: dict[tuple[str, str], list[Read]] = {}

    def let_through(self, read: Read) -> list[Read]:
        """The probe's exchanges that can be used, now that this one has been heard."""
        if "probed" in read:
            tag = read["probed"], read.get("tid", "")
            self._held.setdefault(tag, []).append(read)
            if tag[1] and read["type"] != "rn16" and tag not in self._present:
                return []
        else:
            tag = self._listener.hear(read) or (read.get("epc", ""), read.get("tid", ""))
        self._present.add(tag)
        return self._held.pop(tag, [])


@dataclass(frozen=True)
class Policy:
    snr_map: SnrMap | None = None  # None: there is no positioner
    threshold_db: float = DEFAULT_THRESHOLD_DB
    most_moves: int = DEFAULT_MOVES
    reads: int = DEFAULT_READS
    settle_s: float = SETTLE_S
    move_timeout_s: float = MOVE_WAIT_S
    paper_search: bool = False
    # Says of an EPC whether a silicon probe settles its verdict, so that few reads will do.
    needs_few_reads: Callable[[str], bool] = lambda _: False
    # How old the newest samples may be when they arrive, beyond `settle_s`.
    lag_s: Callable[[], float] = lambda: 0.0

    def __post_init__(self) -> None:
        if not (
            FEWEST_READS <= self.reads <= MOST_READS
            and self.most_moves >= 0
            and math.isfinite(self.threshold_db)
        ):
            raise InputError(
                f"risk control needs {FEWEST_READS} to {MOST_READS:,} reads, 0 or more moves, "
                "and a threshold in dB"
            )


class Outputs(Protocol):
    def request_move(self, distance_m: float) -> None: ...
    def report_reading(self, distance_m: float | None, snr_db: float) -> None: ...
    def want_probing(self, wanted: bool) -> None: ...
    def release(self, read: Read) -> None: ...
    def conclude(self, outcome: dict[str, Any]) -> None: ...


class Inspection:
    """`now` is always the monotonic clock. Exactly one `conclude` ends it. `from_s` is the
    stream time of the read that started it, if one did. `until_s` is a line's time limit on that
    clock; with one, a stream that breaks off is a fault however many reads it gave. It stays
    for at least `tags` tags, if they can be read."""

    def __init__(
        self,
        policy: Policy,
        outputs: Outputs,
        now: float,
        from_s: float = math.inf,
        until_s: float = math.inf,
        tags: int = 1,
    ) -> None:
        self._policy, self._outputs, self._until_s = policy, outputs, until_s
        self._tags = tags
        self._direction = random.choice((-1, 1)) if policy.paper_search else None
        self._readings: dict[int, float] = {}
        self._index = 0
        self._distance_m: float | None = None
        self._moves = -1 if policy.snr_map else 0  # going to the start is not a move of the search
        self._failures: Counter[str] = Counter()
        self._epcs: set[str] = set()
        self._fresh: Freshness | None = None
        self._reads: list[Read] = []
        self.done = False
        if policy.snr_map:
            self._move_on(now)
        else:
            self._listen(now, from_s)

    def arrived(self, distance_m: float, now: float) -> None:
        self._distance_m = distance_m
        self._listen(now, math.inf)

    def _listen(self, now: float, from_s: float) -> None:
        self._lag_s = self._policy.lag_s()
        self._probed_s = 0.0
        self._fresh = Freshness(now, self._policy.settle_s + self._lag_s, from_s)
        self._reads, self._slots, self._collisions = [], 0, 0
        self._asked_s, self._reads_when_asked = -math.inf, -math.inf
        self._counts: Counter[str] = Counter()
        self._probings, self._probed = Probings(), list[Read]()
        self._sure_probes = _SureProbes()
        self._unfinished: set[str] = set()
        self._whole: dict[str, bool] = {}  # whether few reads will do, once its probe is whole
        self._deadline = now + SILENCE_S

    def hear(self, read: Read, now: float) -> None:
        if self._fresh is None or (age_s := self._fresh.age_s(read)) is None:
            return
        self._deadline = now + SILENCE_S
        for probed in self._sure_probes.let_through(read):
            self._note_probed(probed)
        if "probed" in read:
            self._probed_s = age_s
        else:
            self._note(read, age_s)
        # Without a positioner nothing is gained by leaving early.
        sampled = len(self._reads) >= PROBE_READS and self._policy.snr_map is not None
        weak = sampled and read["type"] == "epc" and not self._is_good()
        # The reader may first finish probing a tag that has gone.
        searched_s = self._probed_s + SHORTEST_STAY_S + SEARCH_LOOPS * self._lag_s
        quiet = age_s > max(searched_s, self._asked_s + QUESTION_GAP_S)
        dead = not self._reads and self._slots >= PROBE_SLOTS and quiet
        longest_s = LONGEST_STAY_S + STAY_PER_TAG_S * (max(len(self._counts), self._tags) - 1)
        if dead or weak or age_s > longest_s or self._has_enough():
            self.leave(now)

    def _note(self, read: Read, age_s: float) -> None:
        if "asked" in read:
            self._asked_s, self._reads_when_asked = age_s, float(len(self._reads))
        elif read["type"] == "failure":
            self._failures[read["reason"]] += 1
            self._slots += 1
            self._collisions += read["reason"] == "collision"
        elif read["type"] == "epc":
            self._reads.append(read)
            self._counts[read["epc"]] += not read.get("contested")  # that is no evidence
            self._epcs.add(read["epc"])

    def _note_probed(self, read: Read) -> None:
        epc = read["probed"]
        if epc in self._whole:
            return
        self._probed.append(read)
        self._probings.add(read)
        self._unfinished.add(epc)
        if self._probings.is_whole(epc):
            self._unfinished.remove(epc)
            self._whole[epc] = self._policy.needs_few_reads(epc)
            all_probed = (
                len(self._whole) >= self._tags and self._counts.keys() <= self._whole.keys()
            )
            if all_probed and not all(self._whole.values()):
                self._outputs.want_probing(False)  # so that the reads come faster

    def _has_enough(self) -> bool:
        # While a reader spells out further tags, it reads each known one only once in a while.
        searching = len(self._reads) - self._reads_when_asked < 2 * len(self._counts)
        if len(self._counts) < self._tags or self._unfinished or searching:
            return False
        if min(self._counts.values()) < FEWEST_READS:
            return False
        quick = all(self._whole.get(epc) for epc in self._counts)
        return quick or len(self._reads) >= self._policy.reads * len(self._counts)

    def leave(self, now: float) -> None:
        """Stops listening here, and concludes or moves on."""
        self._outputs.want_probing(True)
        snr_db = self._snr_db()
        self._readings[self._index] = snr_db
        self._outputs.report_reading(self._distance_m, snr_db)
        if not self._is_good():
            self._move_on(now)
            return
        for read in (*self._reads, *self._probed):
            self._outputs.release(read)
        self._conclude(None)

    def tick(self, now: float) -> None:
        if now > self._until_s:
            self.fail(OUT_OF_TIME + ": the positioner had not arrived" * (not self._fresh), TIMEOUT)
        elif now <= self._deadline:
            return
        elif self._fresh is None:
            self.fail("the positioner did not answer in time")
        elif self._may_judge_a_part():
            self.leave(now)
        else:
            self.fail("no Gen2 command was heard; check the radio and the reader")

    def end_of_stream(self, now: float) -> None:
        if self._may_judge_a_part():
            self.leave(now)
        if not self.done:
            self.fail("the stream ended first")

    def fail(self, reason: str, outcome: str = FAULT) -> None:
        self._conclude(reason, outcome)

    def _may_judge_a_part(self) -> bool:
        """Another reader may well pause, and a recording ends."""
        return self._fresh is not None and bool(self._reads) and self._until_s == math.inf

    def _snr_db(self) -> float:
        return median(read["snr_db"] for read in self._reads) if self._reads else UNREAD_DB

    def _is_good(self) -> bool:
        return bool(self._reads) and self._snr_db() >= self._policy.threshold_db

    def _move_on(self, now: float) -> None:
        policy, index = self._policy, None
        if policy.snr_map:
            index = policy.snr_map.step(
                self._readings, policy.threshold_db, policy.most_moves, self._direction
            )
        if index is None or policy.snr_map is None:
            self.fail(self._why_giving_up(), FAULT if self._epcs else NO_TAG)
            return
        if now > self._until_s:
            self.fail(OUT_OF_TIME, TIMEOUT)
            return
        self._index, self._fresh, self._deadline = index, None, now + policy.move_timeout_s
        self._moves += 1
        self._outputs.request_move(float(policy.snr_map.distances_m[index]))

    def _why_giving_up(self) -> str:
        if not self._epcs:
            return f"no tag was read ({why_no_epc(self._failures)})"
        best, needed = max(self._readings.values()), self._policy.threshold_db
        best = math.floor(10 * best) / 10  # rounded up, it could seem to be enough
        cure = "turn the tag or raise the power"
        return f"the best SNR was {best} dB and {needed:g} dB is needed; {cure}"

    def _conclude(self, problem: str | None, outcome: str | None = None) -> None:
        self.done = True
        self._outputs.want_probing(True)
        end: dict[str, Any] = {"moves": max(self._moves, 0), "distance_m": self._distance_m}
        end |= {"problem": problem, "outcome": outcome, "threshold_db": self._policy.threshold_db}
        if problem is None:
            end["collisions"] = self._collisions
        elif len(self._epcs) == 1:
            end["epc"] = min(self._epcs)
        self._outputs.conclude(end)
