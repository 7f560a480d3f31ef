# SPDX-License-Identifier: GPL-3.0-or-later
"""Which of a table's columns or a file's arrays are the samples, and what gives their rate."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rfprint.errors import InputError
from rfprint.files import reading
from rfprint.recording.samples import Options, Recording, check_loaded_size
from rfprint.table import TextTable, is_complex, number_in

# Matched against a name's letters and digits, in lower case, without its unit.
ROLES = {
    "i": r"i|re|real(part)?|inphase|i(data|samples?|value)",
    "q": r"q|im|imag(inary)?(part)?|quad(rature)?|q(data|samples?|value)",
    "time": r"t|time(stamp)?|sec(onds?)?|xaxis|in",
    "index": r"index|idx|unnamed0|seq(uence)?|counter|nr|n",
    "signal": r"(c|ch|chan|channel)([a-h]|\d+).*|\d|m?v|volt(s|age)?|(y|value|data|signal)\d*",
    "frequency": r"freq(uency)?[kmg]?(hz)?",
    "phase": r"phase|angle",
}
GIVEN_ROLES = ("time", "i", "q", "signal", "skip")
# What instruments call the time between samples, or its inverse. Short names must start a line.
STATED = (
    (r"sampl(?:e|ing)[ _]?(?:interval|period)|t(?:ime)? ?interval|[xt] ?inc|(?:x ?)?increment", -1),
    (r"h ?resolution|delta[ _]?[xt]", -1),
    (r"samp(?:le|ling)?[ _]?(?:rate|frequency)|^[#%/ ]*(?:fs|rate)", 1),
    (r"^[#%/ ]*dt", -1),
)
PREFIXES = {"p": 1e-12, "n": 1e-9, "m": 1e-3, "": 1, "k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9}
PREFIXES |= dict.fromkeys("u\N{MICRO SIGN}\N{GREEK SMALL LETTER MU}\N{REPLACEMENT CHARACTER}", 1e-6)
_PREFIX = f"[{''.join(PREFIXES)}]?"
_SECONDS = re.compile(rf"(?:^|[\[(/_ ])({_PREFIX})[sS](?:ec(?:ond)?s?)?[\])]?$")
MOST_NAMED, MOST_QUOTED = (
    8,
    40,
)  # columns, and letters of a cell: a message should fit a line or two
# A ramp is about half way up at its middle, and falls only where its numbers were rounded.
RAMP_MIDDLE, RAMP_FALLS = (0.25, 0.75), 0.01
LONGEST_STEP = 2.1  # of the usual: a time that is a digit out can double a step, and no more
STATED_WITHIN = 1e-3  # times are printed with few digits, so a stated rate this near is the truer
SAMPLED_ROWS = 8  # show how the numbers are written, though some of them may be plain zeros
SETTINGS_ROWS = 40  # instruments that write settings beside the samples have fewer than these


@dataclass(eq=False)
class Series:
    name: str
    values: np.ndarray
    unit: str = ""

    @property
    def is_ramp(self) -> bool:
        values = self.values
        if values.dtype.kind == "c" or not values[0] < values[-1]:
            return False
        # A signal may rise through a few steps, but does not then rise evenly.
        middle = (values[len(values) // 2] - values[0]) / (values[-1] - values[0])
        falls = np.mean(values[1:] < values[:-1])
        return RAMP_MIDDLE[0] < middle < RAMP_MIDDLE[1] and falls < RAMP_FALLS

    def role(self, is_first: bool) -> str:
        texts = [re.sub(r"[\[(].*|[\W_]", "", one.lower()) for one in (self.name, self.unit)]
        named = [role for text in texts for role, one in ROLES.items() if re.fullmatch(one, text)]
        if named[:1] == ["frequency"] or {"i", "q", "time"} & set(named[:1]):
            return named[0]
        if (is_first or "index" in named or _SECONDS.search(self.name)) and self.is_ramp:
            return "index" if (np.diff(self.values) == 1).all() else "time"
        return next((role for role in named if role in ("signal", "phase")), "")


def stated_rate(settings: str) -> float:
    """From text such as `Sample Interval, 5e-07` or `# Sample rate: 2 MHz`; 0 if it has none."""
    for names, power in STATED:
        pattern = (
            rf"(?m)(?<!\w)(?i:{names})(?:[ _]?[\[(]?({_PREFIX})(?i:s|hz|sa?/s)[\])]?)?"
            rf"[\s:=(]+(?:CH\d:\s*)?\+?(\d+[.,]?\d*(?:[eE][-+]?\d+)?) ?(?:({_PREFIX})(?i:s|hz))?"
        )
        if (match := re.search(pattern, settings)) and (value := number_in(match[2])):
            return float(f"{(value * PREFIXES[match[1] or match[3] or '']) ** power:.9g}")
    return 0


def _rate_of(path: Path, time: Series, stated: float) -> float:
    values, unit = time.values, _SECONDS.search(time.unit) or _SECONDS.search(time.name)
    places = np.flatnonzero(np.isfinite(values))
    values = values[places] - values[places].mean()
    steps = np.diff(values) / np.diff(places)
    if len(values) < 2 or (not unit and np.allclose(steps, 1)):
        return stated
    places = places - places.mean()
    step = places @ values / (places @ places)
    # Times that were rounded stand still, and then jump. Others may be a digit out.
    strays = np.abs(values - step * places).max() > steps.max()
    if (
        not step > 0
        or steps.min() < 0
        or (strays if steps.min() == 0 else steps.max() > LONGEST_STEP * step)
    ):
        raise InputError(
            f"{path}: the times in {time.name} are uneven, so it has gaps or several segments; "
            "add --rate HZ to take its samples as one run"
        )
    rate = 1 / (step * PREFIXES[unit[1] if unit else ""])
    # An export may be thinned out, while its settings still give the converter's rate.
    return stated if abs(stated / rate - 1) < STATED_WITHIN else float(f"{rate:.7g}")


def _channels(
    path: Path, columns: list[Series], roles: list[str], options: Options, is_table: bool
) -> list[list[Series]]:
    """Each is one column, or I and Q."""
    of = {role: [one for one, own in zip(columns, roles) if own == role] for role in {*ROLES, ""}}
    if of["i"] and len(of["i"]) == len(of["q"]):
        return [list(pair) for pair in zip(of["i"], of["q"])]
    rest = [one for one, role in zip(columns, roles) if role not in ("time", "index", "skip")]
    names = ", ".join(one.name for one in rest[:MOST_NAMED])
    if of["frequency"] or not rest:
        raise InputError(f"{path} holds {'a spectrum, and ' * bool(rest)}no samples in time")
    is_plain = is_table and all(one.name.startswith("column ") for one in rest)
    if options.channels and 2 * options.channels == len(rest):
        return [rest[k : k + 2] for k in range(0, len(rest), 2)]
    is_pair = is_plain and len(rest) == len(columns) == 2 and rest[0].values.dtype.kind != "c"
    if is_pair and not (options.channels or options.channel or options.columns):
        return [rest]
    are_named = rest == of["signal"] or (of["time"] and not is_plain and not of["phase"])
    if (
        len(rest) > 1
        and options.channel is None
        and not (options.channels or (is_table and are_named))
    ):
        raise InputError(
            f"{path}: {names} could be I and Q, or separate signals; name each column, as in "
            "--columns time,i,q, or choose one with --channel"
        )
    return [[one] for one in rest]


def from_columns(
    path: Path, columns: list[Series], stated: float, options: Options, is_table: bool = True
) -> Recording:
    roles = [one.role(k == 0) if columns[1:] else "signal" for k, one in enumerate(columns)]
    for k, one in enumerate(columns):
        if roles[0] == "time" and np.array_equal(one.values, columns[0].values):
            roles[k] = "time"  # written again for each channel
        elif roles[0] == "time" and stated and not roles[k]:
            roles[k] = "signal"  # only an instrument states its settings too
        one.name = one.name or f"column {k + 1}"
    if options.columns:
        roles = [role.strip() for role in options.columns.lower().split(",")]
        if len(roles) != len(columns) or set(roles) - set(GIVEN_ROLES):
            raise InputError(
                f"{path}: --columns needs one of {', '.join(GIVEN_ROLES)} for each of "
                f"{', '.join(one.name for one in columns[:MOST_NAMED])}"
            )
    channels = _channels(path, columns, roles, options, is_table)
    parts = channels[options.check_channels(path, len(channels))]
    time = columns[roles.index("time")] if "time" in roles else None
    samples = np.column_stack([one.values for one in parts]) if parts[1:] else parts[0].values
    # One channel of an oscilloscope may start later than the times, or end sooner.
    filled = np.flatnonzero(~np.isnan(parts[0].values))
    kept = slice(filled[0], filled[-1] + 1) if time and len(filled) else slice(None)
    rate = options.rate or (_rate_of(path, time, stated) if time else stated)
    recording = Recording.from_parts(str(path), samples[kept], rate)
    names = " and ".join(one.name for one in parts)
    recording.notes.append(
        f"read from {names}" + " as I and Q" * (len(parts) > 1 and names != "I and Q")
    )
    if not options.rate:
        recording.notes.append(f"the rate from {time.name if time else 'its settings'}")
    if unused := [one.name for one in columns if one not in (time, *parts)]:
        choice = " (--channel picks another)" * (len(channels) > 1)
        recording.notes.append(f"unused: {', '.join(unused[:MOST_NAMED])}{choice}")
    if blank := len(samples) - len(filled):
        recording.notes.append(f"{blank} rows hold no number")
    return recording


def _has_decimal_commas(table: TextTable, roles: str | None) -> bool:
    """Whether `0,12` is one number. No whole number is written as 012 or -0, and I is not fixed."""
    rows = [row for row in table.head[table.start :] if row]
    if table.separator != "," or len(table.header) > 1 or not rows:
        return False
    if not all(re.fullmatch(r"\s*[-+]?\d+(,\d+([eE][-+]?\d+)?)?\s*", ",".join(r)) for r in rows):
        return False
    if roles:
        return "," not in roles
    is_odd = any(re.match(r"\s*-0,|.*,(0\d|\d+[eE])", ",".join(row)) for row in rows)
    return is_odd or len({row[0] for row in rows}) == 1 or {len(row) for row in rows} == {1, 2}


def _untidy_numbers(table: TextTable, wanted: Sequence[int], parse: Callable) -> np.ndarray:
    """Passes over empty rows, comments and closing remarks, and names any other fault."""
    cells = table.columns()
    columns = [cells[k] for k in wanted]
    rows = np.any([one.each(bool) for one in columns], axis=0)
    rows &= ~cells[0].each(lambda text: text.startswith(("# ", "%", "//")))
    values = np.column_stack([one.each(parse, object) for one in columns])
    is_text = np.equal(values, None)  # type: ignore[call-overload]
    rows[max(np.flatnonzero(rows & ~is_text[:, 0]), default=0) + 1 :] = False
    faults = np.c_[is_text, cells[-1].each(bool)] & rows[:, None]
    if faults.any():
        row, k = np.argwhere(faults)[0]
        column = [*columns, cells[-1]][k]
        raise InputError(
            f"{table.name}, line {table.start + row + 1}: "
            f"{column.texts[column.codes[row]][:MOST_QUOTED]!r} "
            + ("is not a number" if k < len(columns) else "is past the last column")
        )
    return values[rows]


def _complex_in(cell: str) -> complex | None:
    return (
        complex(cell.replace(" ", "").lower().replace("i", "j"))
        if is_complex(cell)
        else number_in(cell)
    )


def open_text(path: Path, options: Options) -> Recording:
    check_loaded_size(path, path.stat().st_size)
    with reading(path, "a table of samples"):
        # Instruments write the µ of a unit in many encodings, and it is read as one all the same.
        table = TextTable(path, errors="replace")
        if _has_decimal_commas(table, options.columns):
            table = TextTable(path, separators="\t", errors="replace")
        if table.start >= len(table.head):
            raise InputError(f"{path} has no rows of numbers")
        wanted, rows = table.numeric, table.head[table.start :]
        kind = (
            complex
            if any(is_complex(cell) for row in rows[-SAMPLED_ROWS:] for cell in row)
            else float
        )
        try:
            values = table.numbers(wanted, kind)
        except ValueError:
            values = _untidy_numbers(table, wanted, _complex_in if kind is complex else number_in)
            values = values.astype(kind)
    header, units = ([*row, *[""] * table.width] for row in (table.header, table.units))
    columns = [
        Series(header[k], one if one.imag.any() else one.real, units[k].strip())
        for k, one in zip(wanted, values.T)
    ]
    # Settings stand above the rows, or beside them, or under their names in the header.
    settings = [*table.head[: table.start], *(row[: wanted[0]] for row in rows[:SETTINGS_ROWS])]
    settings += map(list, zip(table.header, table.units or rows[0]))
    stated = stated_rate("\n".join(" ".join(row) + ";" for row in settings))
    recording = from_columns(path, columns, stated, options)
    if texts := [header[k] or f"column {k + 1}" for k in table.used if k not in wanted]:
        recording.notes.append(f"not numbers: {', '.join(texts[:MOST_NAMED])}")
    return recording
