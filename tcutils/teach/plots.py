"""Figures of the value of a %%measure cell: bars, curves and timelines."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tcutils.bench.results import Result
from tcutils.teach import measured
from tcutils.teach.canvas import WIDTH, Canvas
from tcutils.teach.markup import three_digits
from tcutils.teach.output import GREY, PALETTE, Output

_ROW = 24
_LETTER = 7  # about the width of one, at the canvas's usual size


def _value(name: str, part: str | None) -> tuple[Result, Any]:
    found = measured.latest(name)
    if not isinstance(found.value, dict) or not found.value:
        raise ValueError(f"the last line of `%%measure {name}` must be a dict of what to draw")
    if part is not None and part not in found.value:
        raise ValueError(f"{name} has no part {part!r}. It has: {[*found.value]}")
    return found, found.value if part is None else found.value[part]


def _finish(canvas: Canvas, kind: str, lines: list[str], found: Result) -> Output:
    return measured.labelled(canvas.svg(f"{kind}. {'; '.join(lines)}"), "\n".join(lines), [found])


def _legend(canvas: Canvas, colours: Mapping[str, str], left: float, y: float) -> float:
    """Names in rows that start at `y`. Returns where they end."""
    x = left
    for name, colour in colours.items():
        width = 34 + _LETTER * len(name)
        if x + width > WIDTH and x > left:
            x, y = left, y + 20
        canvas.box(x, y + 4, 12, 12, colour, 85)
        canvas.text(x + 18, y + 10, name, "start")
        x += width
    return y + 22


def amounts(name: str, unit: str, *, part: str | None = None, same_scale: bool = True) -> Output:
    """A bar for each of {label: number}, or of {group: {label: number}}."""
    found, value = _value(name, part)
    groups = value if isinstance(next(iter(value.values())), dict) else {"": value}
    left = min(16 + _LETTER * max(len(label) for bars in groups.values() for label in bars), 330)
    room = WIDTH - left - _LETTER * (len(unit) + 10)
    canvas, y, lines = Canvas(0), 0.0, []
    for (group, bars), colour in zip(groups.items(), itertools.cycle(PALETTE)):
        rivals = groups.values() if same_scale else [bars]
        largest = max(number for each in rivals for number in each.values()) or 1
        if group:
            canvas.text(left, y + _ROW / 2, group, "start", bold=True)
            y += _ROW
            lines.append(group)
        for label, number in bars.items():
            length, figure = max(room * number / largest, 1), f"{three_digits(number)} {unit}"
            canvas.text(left - 8, y + _ROW / 2, label, "end")
            canvas.box(left, y + 3, length, _ROW - 6, GREY if "PyTorch" in label else colour, 85)
            canvas.text(left + length + 7, y + _ROW / 2, figure, "start", size=12)
            lines.append(f"{label}: {figure}")
            y += _ROW
        y += _ROW / 3
    canvas.height = y
    return _finish(canvas, "Bar chart", lines, found)


@dataclass(frozen=True)
class _Axis:
    """Maps the numbers from `low` to `high` onto the page, from `start` to `end`."""

    low: float
    high: float
    start: float
    end: float
    log: bool = False

    def at(self, number: float) -> float:
        low, high, here = (math.log(n) if self.log else n for n in (self.low, self.high, number))
        return self.start + (self.end - self.start) * (here - low) / (high - low or 1)

    def ticks(self) -> list[float]:
        """Round numbers, some five to ten of them."""
        if self.log:
            powers = range(math.floor(math.log10(self.low)), math.ceil(math.log10(self.high)) + 1)
            leading = (1,) if self.high / self.low > 1e3 else (1, 2, 5)
            ticks = [digit * 10.0**power for power in powers for digit in leading]
        else:
            rough = (self.high - self.low or 1) / 8
            steps = (digit * 10.0 ** math.floor(math.log10(rough)) for digit in (1, 2, 5, 10))
            step = next(step for step in steps if step >= rough)
            first, last = math.floor(self.low / step), math.ceil(self.high / step)
            ticks = [step * i for i in range(first, last + 1)]
        return [tick for tick in ticks if self.low <= tick <= self.high]


def _x_ticks(axis: _Axis, xs: list[float]) -> list[float]:
    """The measured places where they are few, or are powers of two; else round numbers."""
    powers = [x for x in xs if x > 0 and math.log2(x).is_integer()]
    chosen = xs if len(xs) <= 16 else powers if axis.log and len(powers) > 3 else axis.ticks()
    kept = chosen[:1]
    for x in chosen[1:]:
        if axis.at(x) - axis.at(kept[-1]) >= _LETTER * (len(f"{x:,.10g}") + 1):
            kept.append(x)
    return kept


def curves(name: str, *, part: str | None = None, **style: Any) -> Output:
    """A line for each series of {series: {x: y}}. `style` is as for `curves_of`."""
    return curves_of(*_value(name, part), **style)


def curves_of(
    found: Result,
    value: Mapping[Any, Any],
    *,
    x: str,
    y: str,
    log_x: bool = False,
    log_y: bool = False,
    marks: Mapping[float, str] | None = None,
) -> Output:
    """Curves of a `value` that comes from `found`. `marks` are labelled places along x."""
    named = value if isinstance(next(iter(value.values())), dict) else {y: value}
    series = {key: sorted((float(a), b) for a, b in line.items()) for key, line in named.items()}
    xs = sorted({a for points in series.values() for a, _ in points})
    ys = [b for points in series.values() for _, b in points]
    if (log_x and xs[0] <= 0) or (log_y and min(ys) <= 0):
        raise ValueError("a logarithmic axis takes only positive numbers")
    colours = dict(zip(series, itertools.cycle(PALETTE)))

    canvas, left = Canvas(0), 64
    top = (_legend(canvas, colours, left, 0) if len(series) > 1 else 0) + 28
    bottom = top + 240
    across = _Axis(xs[0], xs[-1], left + 10, WIDTH - 38, log_x)
    limits = (min(ys) / 1.4, max(ys) * 1.4) if log_y else (min(0, *ys), max(ys) * 1.08)
    up = _Axis(*limits, bottom, top, log_y)
    canvas.text(4, top - 16, y, "start", bold=True)
    canvas.text((left + WIDTH) / 2, bottom + 36, x, bold=True)
    canvas.lines([(left, bottom, WIDTH - 8, bottom)])
    for tick in up.ticks():
        canvas.box(left, up.at(tick) - 0.5, WIDTH - 8 - left, 1, GREY, 25, outline=False)
        canvas.text(left - 6, up.at(tick), f"{tick:,.10g}", "end", size=12)
    for tick in _x_ticks(across, xs):
        canvas.lines([(across.at(tick), bottom, across.at(tick), bottom + 4)])
        canvas.text(across.at(tick), bottom + 15, f"{tick:,.10g}", size=12)
    for place, label in (marks or {}).items():
        if xs[0] <= place <= xs[-1]:
            at = across.at(place)
            canvas.lines([(at, h, at, h + 4) for h in range(int(top), int(bottom), 8)], GREY)
            canvas.text(at - 5, top + 8, label, "end", size=12)
    lines = []
    for i, (key, points) in enumerate(series.items(), 1):
        dot = min(5 + 2.5 * (len(series) - i), 9)  # so that a line shows under an equal one
        canvas.curve([(across.at(a), up.at(b)) for a, b in points], colours[key], dot)
        sample = points[:: math.ceil(len(points) / 24)]
        lines.append(f"{key}: " + ", ".join(f"{three_digits(b)} at {a:.10g}" for a, b in sample))
    canvas.height = bottom + 48
    return _finish(canvas, f"Line chart of {y} against {x}", lines, found)


def timeline(name: str, unit: str = "µs", *, part: str | None = None) -> Output:
    """A panel for each of {title: [(lane, label, start, end), ...]}, all on one scale of time."""
    found, panels = _value(name, part)
    spans = [span for panel in panels.values() for span in panel]
    colours = dict(zip(dict.fromkeys(str(span[1]) for span in spans), itertools.cycle(PALETTE)))
    left = 16 + _LETTER * max(len(str(span[0])) for span in spans)
    across = _Axis(min(0, *(s[2] for s in spans)), max(s[3] for s in spans), left, WIDTH - 24)

    canvas, lines = Canvas(0), []
    y = _legend(canvas, colours, left, 0) if len(colours) > 1 else 0
    for title, panel in panels.items():
        length = f"{three_digits(max(s[3] for s in panel) - min(s[2] for s in panel))} {unit}"
        canvas.text(left, y + _ROW / 2, f"{title}: {length}", "start", bold=True)
        lanes = list(dict.fromkeys(str(span[0]) for span in panel))
        lines.append(f"{title}: {len(panel)} spans on {', '.join(lanes)}, in {length}")
        for lane in lanes:
            y += _ROW
            canvas.text(left - 8, y + _ROW / 2, lane, "end")
            canvas.box(left, y + 3, across.end - left, _ROW - 6, GREY, 10, outline=False)
            for _, label, start, end in (span for span in panel if str(span[0]) == lane):
                tip = f"{label}: {three_digits(start)} to {three_digits(end)} {unit}"
                x, width = across.at(start), max(across.at(end) - across.at(start), 0.5)
                canvas.box(x, y + 3, width, _ROW - 6, colours[str(label)], 55, tip=tip)
        y += 1.3 * _ROW
    canvas.lines([(left, y, across.end, y)])
    for tick in across.ticks():
        canvas.lines([(across.at(tick), y, across.at(tick), y + 4)])
        canvas.text(across.at(tick), y + 15, f"{tick:,.10g}", size=12)
    canvas.text(left - 14, y + 15, unit, "end", bold=True)
    canvas.height = y + 28
    return _finish(canvas, "Timeline", lines, found)
