# SPDX-License-Identifier: GPL-3.0-or-later
"""The paper's live loop: a sensor reports a slot, tags are asked to send, and each is given a slot
and told to stop. It has no sockets and no clock of its own."""

import math
from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from rfprint.database import now
from rfprint.errors import InputError
from rfprint.locate.drift import SENSOR_ERRORS, Arbiter, Finding, stay_mean
from rfprint.locate.extent import SilenceWatch
from rfprint.locate.model import LocationModel
from rfprint.locate.occupancy import Occupancy, Slot
from rfprint.locate.patterns import Patterns, Read, plain_name

Event = dict[str, Any]
MOST_TAGS, MOST_READS = 1000, 20  # being heard at once; kept from each receiver
LESSON_SHARE = 0.25  # of a slot's training rows that one disagreement counts for
ENOUGH_LESSONS = 8  # after which a slot learns only from disagreements
MOST_DISPUTES = 10  # of one sensor, that are judged together
SURE = 0.95  # of the slot, for any arrival to be learned where the survey is stale
UNCHANGED = 0.2  # the chance of drift, below which a stay is as surveyed
LONGEST_OVERTAKING_S = 3600  # an event dated further back than this is from a clock that was reset


@dataclass(frozen=True)
class Timing:
    reads: int = 5  # that are enough to go on
    patience_s: float = 4.0  # for late reports, before an arrival is settled with what there is

    @property
    def repeat_s(self) -> float:
        return self.patience_s / 4

    @property
    def forget_s(self) -> float:
        return 3 * self.patience_s


@dataclass
class _Heard:
    first_s: float
    last_s: float = 0
    told_to_stop_s: float = -math.inf
    reads: dict[str, deque[Read]] = field(
        default_factory=lambda: defaultdict(lambda: deque(maxlen=MOST_READS))
    )
    # The latest thousand are enough to know a report that comes twice.
    packets: deque[tuple[str, Any]] = field(default_factory=lambda: deque(maxlen=1000))
    belief: np.ndarray | None = None

    @property
    def count(self) -> int:
        return max(map(len, self.reads.values()), default=0)


@dataclass
class _Decision:
    slot: str
    confidence: float | None = None  # the classifier's, unless there was a dispute
    learns: bool = False
    retires: str = ""  # the slot whose oldest lesson is out of date


class CarPark:
    """`publish` gets each event, after it is safely in the state."""

    def __init__(
        self,
        model: LocationModel,
        state: Occupancy,
        publish: Callable[[Event], None],
        timing: Timing | None = None,
    ) -> None:
        self._trained, self._state, self._publish = model, state, publish
        self._timing = timing or Timing()
        self._receivers = {plain_name(name): name for name in model.receivers}
        self.slots = state.slots(model.locations)
        for slot in list(self.slots.values()):  # a new model may have dropped the other slot
            if slot.reported_by and slot.reported_by not in self.slots:
                self._put(replace(slot, reported_by=None))
        self._numbers = {name: k for k, name in enumerate(model.locations)}
        self._arbiter, self._watch = Arbiter(model), SilenceWatch(model.extent, model.receivers)
        self.silent: tuple[str, ...] = ()
        self._heard: dict[str, _Heard] = {}
        self._arrived_s: dict[str, float] = {}
        self._reported_s: dict[str, float] = {}  # when each sensor was last believed
        self._disputes: dict[str, tuple[int, deque[np.ndarray]]] = {}  # the rival, and the stays
        self._asked_s = -math.inf
        self._lessons: dict[str, list[Patterns]] = {}
        self._teach(*self.slots)

    def _teach(self, *changed: str) -> None:
        trained, receivers = self._trained, self._trained.receivers
        for slot in changed:
            own = [one for one in self._state.lessons(slot) if set(one.receivers) == set(receivers)]
            self._lessons[slot] = [trained.prepared(one) for one in own]
        lessons, self._learned = [], {}
        for slot, own in self._lessons.items():
            if own:
                rows = max(1, round(LESSON_SHARE * np.sum(trained.training.location == slot)))
                lessons += [one[np.arange(max(rows, len(one))) % len(one)] for one in own]
                means = np.array([stay_mean(one.rss) for one in own])
                self._learned[self._numbers[slot]] = stay_mean(means)
        self.model = trained.with_more(Patterns.joined(lessons)) if lessons else trained
        self._forget_beliefs()

    def _forget_beliefs(self) -> None:
        for heard in self._heard.values():
            heard.belief = None

    def _put(self, *slots: Slot) -> None:
        self._state.put(*slots)
        self.slots |= {slot.name: slot for slot in slots}

    def where(self, tag: str) -> Slot | None:
        return next((slot for slot in self.slots.values() if slot.tag == tag), None)

    def free(self) -> list[str]:
        return [slot.name for slot in self.slots.values() if not slot.occupied]

    def presence(
        self, name: str, occupied: bool, now_s: float, sensor_time_s: float | None = None
    ) -> None:
        """With the sensor's own time, a report that was overtaken by a newer one is ignored."""
        if (slot := self.slots.get(name)) is None:
            raise InputError(f"the model has no slot {name!r}")
        if self._is_overtaken(slot, sensor_time_s, now_s):
            return
        self._reported_s[name] = now_s
        if slot.reported_by:  # its own sensor has not seen that car
            if not occupied:
                self._put(replace(slot, sensor_time_s=sensor_time_s))
                return
            slot = self._reopen(slot, now_s)
        if occupied == slot.occupied:
            if sensor_time_s is not None:
                self._put(replace(slot, sensor_time_s=sensor_time_s))
            return
        gone = [one for one in self.slots.values() if one.reported_by == name]
        self._put(
            Slot(name, occupied, since=now(), sensor_time_s=sensor_time_s),
            *(Slot(one.name, since=now(), sensor_time_s=one.sensor_time_s) for one in gone),
        )
        if occupied:
            self._arrived_s[name], self._asked_s = now_s, -math.inf
            self._publish({"type": "arrived", "slot": name, "tag": None})
            return
        for one in (slot, *gone):
            self._arrived_s.pop(one.name, None)
            self._heard.pop(one.tag or "", None)
            self._publish({"type": "left", "slot": one.name, "tag": one.tag})

    def _is_overtaken(self, slot: Slot, time_s: float | None, now_s: float) -> bool:
        """And not from a sensor whose clock has restarted, or been set back."""
        if time_s is None or slot.sensor_time_s is None or time_s > slot.sensor_time_s:
            return False
        back_s, longest_s = slot.sensor_time_s - time_s, self._timing.forget_s
        is_soon = now_s - self._reported_s.get(slot.name, -math.inf) <= longest_s
        if 0 <= time_s < back_s:  # nearer to a clock's start than to the last report
            return is_soon and back_s <= longest_s
        return back_s <= (LONGEST_OVERTAKING_S if is_soon else longest_s)

    def _reopen(self, slot: Slot, now_s: float) -> Slot:
        """A slot whose car another sensor reported now reports one itself. If that is soon, it is
        the same car. If not, the slot was free, and the other sensor was right."""
        other = self.slots[str(slot.reported_by)]
        if now_s - self._arrived_s.get(other.name, -math.inf) < self._timing.forget_s:
            self._put(replace(slot, reported_by=None))
        else:
            freed = Slot(slot.name, sensor_time_s=slot.sensor_time_s)
            self._put(freed, replace(other, tag=slot.tag, confidence=1 - SENSOR_ERRORS))
            self._publish(_located(self.slots[other.name], learned=False))
        return self.slots[slot.name]

    def report(self, tag: str, receiver: str, read: Read, now_s: float, packet: Any = None) -> None:
        """A repeated report of one `packet` counts once."""
        if (name := self._receivers.get(plain_name(receiver))) is None:
            raise InputError(f"the model has no receiver {receiver!r}")
        if tag not in self._heard and len(self._heard) >= MOST_TAGS:
            raise InputError(f"over {MOST_TAGS} tags are being heard at once")
        heard = self._heard.setdefault(tag, _Heard(now_s))
        if packet is None or (name, packet) not in heard.packets:
            heard.packets.append((name, packet))
            heard.reads[name].append(read)
            heard.last_s, heard.belief = now_s, None

    def _patterns(self, tag: str) -> Patterns:
        reads: Any = self._heard[tag].reads
        return self.model.prepared(Patterns.from_reads(self.model.receivers, reads))

    def _belief(self, tag: str) -> np.ndarray:
        heard = self._heard[tag]
        if heard.belief is None:
            heard.belief = self.model.without(self.silent).log_probabilities(self._patterns(tag))
        return heard.belief

    def _stop(self, tag: str, now_s: float) -> None:
        heard = self._heard[tag]
        if heard.last_s - heard.told_to_stop_s >= self._timing.repeat_s:
            heard.told_to_stop_s = now_s
            self._publish({"type": "stop", "tag": tag})

    def tick(self, now_s: float) -> None:
        """Call it several times a second."""
        timing = self._timing
        self._heard = {
            tag: one for tag, one in self._heard.items() if now_s - one.last_s < timing.forget_s
        }
        waiting = [slot.name for slot in self.slots.values() if slot.occupied and not slot.tag]
        explained = {slot.reported_by for slot in self.slots.values()}
        waiting = [name for name in waiting if name not in explained]
        age_s = {name: now_s - self._arrived_s.setdefault(name, now_s) for name in waiting}
        fresh = [name for name in waiting if age_s[name] < timing.forget_s]
        # A car with no tag keeps its slot waiting, so the asking slows down.
        if waiting and now_s - self._asked_s >= (
            timing.repeat_s if fresh else 10 * timing.forget_s
        ):
            self._asked_s = now_s
            self._publish({"type": "send", "slots": waiting})

        tags = []
        for tag in self._heard:
            if self.where(tag) and not self._has_moved(tag, waiting):
                self._stop(tag, now_s)
            else:
                tags.append(tag)
        if waiting and tags:
            self._assign(tags, waiting, fresh, age_s, now_s)

    def _has_moved(self, tag: str, waiting: list[str]) -> bool:
        """Its own slot's sensor may have missed it leaving."""
        heard = self._heard[tag]
        if not waiting or heard.count < self._timing.reads:
            return False
        belief = self._belief(tag)
        # Overruling a sensor takes near certainty.
        return self.model.locations[belief.argmax()] in waiting and belief.max() > math.log(0.99)

    def _assign(
        self,
        tags: list[str],
        waiting: list[str],
        fresh: list[str],
        age_s: dict[str, float],
        now_s: float,
    ) -> None:
        timing, names = self._timing, self.model.locations
        beliefs = np.array([self._belief(tag) for tag in tags])
        rows, columns = linear_sum_assignment(
            beliefs[:, list(map(names.index, waiting))], maximize=True
        )
        complete = len(tags) >= len(fresh) and all(
            self._heard[tag].count >= timing.reads
            and now_s - self._heard[tag].first_s >= timing.repeat_s
            for tag in tags
        )
        # Those that agree come first, and leave fewer free slots to explain the rest.
        pairs = [(names[beliefs[r].argmax()] != waiting[c], r, c) for r, c in zip(rows, columns)]
        for disagrees, row, column in sorted(pairs):
            tag, slot = tags[row], waiting[column]
            heard = self._heard[tag]
            waited = min(age_s[slot], now_s - heard.first_s) >= timing.patience_s
            if self.slots[slot].tag:
                continue
            # A disagreement is settled only if there is no doubt whose car the sensor saw.
            is_its_car = (
                slot in fresh
                and len(tags) == len(fresh)
                and heard.first_s >= self._arrived_s[slot] - timing.repeat_s
                and heard.count >= timing.reads
                and not self.where(tag)
            )
            if (waited and is_its_car) if disagrees else (complete or waited):
                self._settle(tag, slot, beliefs[row], is_its_car, now_s)

    def _judged(self, name: str, patterns: Patterns, stay: np.ndarray) -> tuple[Finding, bool]:
        """Also says whether the survey alone would have agreed with the sensor. Disputes with one
        rival are judged together, which shows a small drift, and shows up a wrong lesson."""
        reported, stays, learned = self._numbers[name], deque([stay], MOST_DISPUTES), self._learned
        rival = int(self._trained.without(self.silent).log_probabilities(patterns).argmax())
        if rival != reported:
            if self._disputes.get(name, (None,))[0] == rival:
                (stays := self._disputes[name][1]).append(stay)
                learned = {slot: one for slot, one in learned.items() if slot != reported}
            self._disputes[name] = rival, stays
        is_free = np.array([not slot.tag for slot in self.slots.values()])
        return self._arbiter.judge(stays, reported, is_free, learned), rival == reported

    def _decided(self, name: str, patterns: Patterns, heard_as: str) -> _Decision:
        stay, names = stay_mean(patterns.rss), self.model.locations
        finding, is_undisputed = self._judged(name, patterns, stay)
        is_there = names[finding.slot] == name
        is_stale = self._arbiter.is_survey_stale and finding.confidence > SURE
        is_as_surveyed = is_undisputed and finding.drifted < UNCHANGED
        if is_undisputed:
            self._arbiter.confirm(stay, self._numbers[name])
        if is_as_surveyed:
            self._disputes.pop(name, None)
        decision = _Decision(name)
        if heard_as != name or not is_undisputed:
            decision = _Decision(names[finding.slot], finding.confidence)
        if decision.slot != name:
            decision.retires = name
        elif is_there and (finding.drifted > 0.5 or is_stale):
            is_wanted = heard_as != name or len(self._lessons[name]) < ENOUGH_LESSONS
            # That a receiver is out of order is not to be learned as part of a slot.
            decision.learns = is_wanted and not self.silent
        elif is_as_surveyed:  # so its own lessons, or those that misled, are out of date
            decision.retires = heard_as
        return decision

    def _settle(
        self, tag: str, name: str, belief: np.ndarray, is_its_car: bool, now_s: float
    ) -> None:
        patterns, decision = self._patterns(tag), _Decision(name)
        self._note_silence(patterns)
        if is_its_car and np.isfinite(patterns.rss).any():
            decision = self._decided(name, patterns, self.model.locations[belief.argmax()])
        confidence = decision.confidence or float(np.exp(belief[self._numbers[name]]))
        found = replace(self.slots[decision.slot], tag=tag, confidence=round(confidence, 4))
        if not found.occupied:
            found = replace(found, occupied=True, since=now(), reported_by=name)
        changes = [found]
        if before := self.where(tag):
            emptied = replace(before, tag=None, confidence=None, reported_by=None)
            changes.insert(0, replace(emptied, occupied=not before.reported_by))
        retires = decision.retires if self._lessons.get(decision.retires) else ""
        with self._state.transaction():
            if decision.learns:
                self._state.add_lesson(name, patterns)
            if retires:
                self._state.retire_lesson(retires)
            self._put(*changes)
        if decision.learns or retires:
            self._teach(retires or name)
        self._heard[tag] = _Heard(now_s, now_s)
        self._publish(_located(found, decision.learns))
        self._stop(tag, now_s)

    def _note_silence(self, patterns: Patterns) -> None:
        before, self.silent = self.silent, self._watch.update(patterns.rss)
        for name in sorted({*before} ^ {*self.silent}):
            self._forget_beliefs()
            self._publish({"type": "receiver", "receiver": name, "silent": name in self.silent})


def _located(slot: Slot, learned: bool) -> Event:
    event = {"type": "located", "tag": slot.tag, "slot": slot.name, "confidence": slot.confidence}
    return event | {"learned": learned, "reported_by": slot.reported_by}
