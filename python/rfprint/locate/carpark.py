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
from rfprint.locate.model import LocationModel
from rfprint.locate.occupancy import Occupancy, Slot
from rfprint.locate.patterns import Patterns, Read, plain_name

Event = dict[str, Any]
MOST_TAGS, MOST_READS = 1000, 20  # being heard at once; kept from each receiver
LESSON_SHARE = 0.25  # of a slot's training rows that one disagreement counts for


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
    packets: deque[tuple[str, Any]] = field(default_factory=lambda: deque(maxlen=1000))
    belief: np.ndarray | None = None

    @property
    def count(self) -> int:
        return max(map(len, self.reads.values()), default=0)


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
        self.model = self._taught()
        self._heard: dict[str, _Heard] = {}
        self._arrived_s: dict[str, float] = {}
        self._asked_s = -math.inf

    def _taught(self) -> LocationModel:
        lessons = []
        for slot in self.slots:
            rows = max(1, round(LESSON_SHARE * np.sum(self._trained.training.location == slot)))
            for lesson in self._state.lessons(slot):
                if set(lesson.receivers) == set(self._trained.receivers):
                    lessons.append(lesson[np.arange(max(rows, len(lesson))) % len(lesson)])
        return self._trained.with_more(Patterns.joined(lessons)) if lessons else self._trained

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
        if None not in (sensor_time_s, slot.sensor_time_s) and sensor_time_s <= slot.sensor_time_s:  # type: ignore[operator]
            return
        if occupied == slot.occupied:
            if sensor_time_s is not None:
                self._put(replace(slot, sensor_time_s=sensor_time_s))
            return
        self._put(Slot(name, occupied, since=now(), sensor_time_s=sensor_time_s))
        if occupied:
            self._arrived_s[name], self._asked_s = now_s, -math.inf
        else:
            self._arrived_s.pop(name, None)
            self._heard.pop(slot.tag or "", None)
        self._publish({"type": "arrived" if occupied else "left", "slot": name, "tag": slot.tag})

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
        return Patterns.from_reads(self.model.receivers, self._heard[tag].reads)  # type: ignore[arg-type]

    def _belief(self, tag: str) -> np.ndarray:
        heard = self._heard[tag]
        if heard.belief is None:
            heard.belief = self.model.log_probabilities(self._patterns(tag))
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
        for row, column in zip(rows, columns):
            tag, slot, belief = tags[row], waiting[column], beliefs[row]
            heard, confidence = self._heard[tag], float(np.exp(belief[names.index(slot)]))
            agrees = names[belief.argmax()] == slot
            waited = min(age_s[slot], now_s - heard.first_s) >= timing.patience_s
            if agrees and (complete or waited):
                self._record(tag, slot, confidence, now_s)
            # The sensor beats the classifier only if there is no doubt whose car it saw.
            elif (
                waited
                and slot in fresh
                and len(tags) == len(fresh)
                and heard.first_s >= self._arrived_s[slot] - timing.repeat_s
                and heard.count >= timing.reads
                and not self.where(tag)
            ):
                self._record(tag, slot, confidence, now_s, learn=True)

    def _record(
        self, tag: str, name: str, confidence: float, now_s: float, learn: bool = False
    ) -> None:
        confidence, before = round(confidence, 4), self.where(tag)
        changes = [replace(before, tag=None, confidence=None)] if before else []
        with self._state.transaction():
            if learn:
                self._state.add_lesson(name, self._patterns(tag))
            self._put(*changes, replace(self.slots[name], tag=tag, confidence=confidence))
        if learn:
            self.model = self._taught()
            for heard in self._heard.values():
                heard.belief = None
        self._heard[tag] = _Heard(now_s, now_s)
        self._publish(
            {
                "type": "located",
                "tag": tag,
                "slot": name,
                "confidence": confidence,
                "learned": learn,
            }
        )
        self._stop(tag, now_s)
