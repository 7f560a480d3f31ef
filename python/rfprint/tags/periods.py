# SPDX-License-Identifier: GPL-3.0-or-later
"""Dates and times as people type them."""

import re
from datetime import datetime, timedelta

from dateutil import parser, tz
from dateutil.relativedelta import relativedelta

from rfprint.errors import InputError

_UNITS = ("year", "month", "day", "hour", "minute", "second")
# They differ in every field, so a field that comes out the same from both was typed. Both are in
# leap years and long months, so that any day fits.
_DEFAULTS = datetime(2000, 1, 1), datetime(2004, 3, 2, 1, 1, 1)
_DAYS_BACK = {"today": 0, "yesterday": 1}
_AGO = re.compile(r"(\d{1,6}) ?(min(?:ute)?|h|hour|d|day|w|week)s?(?: ago)?")
_AGO_UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_YEAR_LAST = re.compile(r"(?<![\d:./-])(\d\d?)([-/. ]) ?(\d\d?)\2 ?(\d{4})\b")


def period(text: str, now: datetime | None = None) -> tuple[datetime, datetime]:
    """The start of the year, month, day, hour, minute or second that `text` names, and the start of
    the next. It is in local time unless it gives a zone."""
    now = (now or datetime.now()).astimezone()
    words = " ".join(text.lower().split())
    try:
        if ago := _AGO.fullmatch("0 days" if words == "now" else words):
            start = now - timedelta(**{_AGO_UNITS[ago[2][0]]: int(ago[1])})
            return start.replace(microsecond=0), start.replace(microsecond=0) + timedelta(seconds=1)
        return _named(_plain(words, now), now)
    except InputError:
        raise
    except (ValueError, OverflowError) as error:
        raise InputError(
            f"cannot read {text!r} as a date; write it like 2027-03-14, 14 March 2027 15:30, "
            "yesterday or 7d"
        ) from error


def _plain(words: str, now: datetime) -> str:
    """Rewrites what dateutil does not know, or would guess at."""
    for word, days in _DAYS_BACK.items():
        words = words.replace(word, str(now.date() - timedelta(days)))
    words = re.sub(r"(utc|gmt) ?(?=[+-]\d)", "", words)  # it would turn the sign round
    if found := _YEAR_LAST.search(words):
        first, separator, second, year = int(found[1]), found[2], int(found[3]), found[4]
        if separator != "." and first != second and max(first, second) <= 12:
            raise InputError(
                f"{found[0]} may be {year}-{second:02}-{first:02} or {year}-{first:02}-{second:02}"
                "; write the one that you mean"
            )
        day, month = (first, second) if second <= 12 else (second, first)
        words = words.replace(found[0], f"{year}-{month:02}-{day:02}")
    if found := re.match(r"(\d{4})[-/.](\d\d?)(?:[-/.](\d\d?))?(?![\d.])", words):
        if int(found[2]) > 12:  # it would take that for the day
            raise ValueError("no such month")
        words = "-".join(filter(None, found.groups())) + words[found.end() :]
    return words.upper()


def _zone(name: str | None, offset_s: int | None) -> tz.tzoffset | None:
    if name and offset_s is None:
        raise InputError(f"give the zone {name} as an offset, such as +01:00")
    return None if offset_s is None else tz.tzoffset(name, offset_s)


def _named(words: str, now: datetime) -> tuple[datetime, datetime]:
    start, other = (parser.parse(words, default=one, tzinfos=_zone) for one in _DEFAULTS)
    typed = [unit for unit in _UNITS if getattr(start, unit) == getattr(other, unit)]
    if typed[:1] == ["hour"] and not re.search(r"\b(MON|TUE|WED|THU|FRI|SAT|SUN)", words):
        start = start.replace(now.year, now.month, now.day)
    elif typed != list(_UNITS[: len(typed)]) or f"{start.year:04}" not in words or not typed:
        raise ValueError("it has no year of four digits")
    start = start.replace(microsecond=0)
    return start.astimezone(), (start + relativedelta(**{f"{typed[-1]}s": 1})).astimezone()
