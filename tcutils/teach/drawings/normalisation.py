"""The diagrams of "Normalisation"."""

import math

import numpy as np

from tcutils.teach.canvas import Canvas
from tcutils.teach.output import BLUE, GREEN, GREY, ORANGE, PALETTE, PURPLE, RED, Output

_FLOAT32_BITS = 24


def cancellation(means: tuple[int, ...] = (1, 100, 10_000)) -> Output:
    """Which bits of a variance of 1 are among the 24 that float32 keeps of mean² + 1."""
    canvas, left, cell, top, bottom = Canvas(76 + 42 * len(means)), 112, 11.4, 27, -23

    def x_of(power: float) -> float:
        return left + (top - power) * cell

    for power, label in [(20, "a million"), (10, "a thousand"), (0, "1"), (-10, "a thousandth")]:
        canvas.text(x_of(power - 0.5), 10, label, size=12)
        canvas.lines([(x_of(power - 0.5), 20, x_of(power - 0.5), 27)], GREY)
    canvas.text(left - 10, 10, "a bit is worth", "end", size=12)
    told = []
    for row, mean in enumerate(means):
        y, first = 32 + 42 * row, math.floor(math.log2(mean**2 + 1))
        last = first - _FLOAT32_BITS + 1
        canvas.text(left - 10, y + 11, f"mean {mean:,}", "end", bold=True)
        for power in range(first, bottom, -1):
            colour = RED if power < last else BLUE if power > 0 else GREEN
            if power >= last or power <= 0:
                strength = 20 if colour == RED else 55
                canvas.box(x_of(power), y, cell - 1.4, 22, colour, strength, outline=False)
        told.append(f"{max(1 - last, 0)} with a mean of {mean:,}")
    y = 50 + 42 * len(means)
    for x, colour, strength, label in [
        (left, BLUE, 55, "spent on mean²"),
        (left + 150, GREEN, 55, "the variance's bits, kept"),
        (left + 355, RED, 20, "the variance's bits, lost"),
    ]:
        canvas.box(x, y - 8, 10, 16, colour, strength, outline=False)
        canvas.text(x + 16, y, label, "start")
    return canvas.output(
        "A float32 keeps 24 bits of the mean of the squares, from its highest bit down. The bits "
        f"left for a variance of 1 are {', '.join(told)}."
    )


def merge() -> Output:
    groups = [("a", np.array([1, 2, 6]), BLUE), ("b", np.array([8, 10]), ORANGE)]
    both = np.concatenate([values for _, values, _ in groups])
    canvas = Canvas(222)

    def x_of(value: float) -> float:
        return 10 + 42 * value

    def moments(values: np.typing.NDArray[np.int64]) -> str:
        return f"count {len(values)}, mean {values.mean():g}, m2 {len(values) * values.var():g}"

    for y, shown in [(34, groups[:1]), (100, groups[1:]), (184, groups)]:
        canvas.lines([(x_of(0.3), y, x_of(10.7), y)], GREY)
        for _, values, colour in shown:
            for value in values:
                canvas.box(x_of(value) - 11, y - 11, 22, 22, colour, 45, label=str(value), size=12)
        name, values, colour = shown[0] if len(shown) == 1 else ("both", both, GREEN)
        centre = x_of(values.mean())
        canvas.box(centre - 1.5, y - 18, 3, 36, colour, 100, outline=False)
        canvas.text(centre, y + (28 if len(shown) > 1 else -26), "mean", colour=colour, size=12)
        canvas.text(480, y, f"{name}: {moments(values)}", "start", colour=colour, bold=True)
        if len(shown) == 1:
            canvas.arrow(
                centre, y + 20, x_of(both.mean()) + (colour == ORANGE) * 8 - 4, 162, colour
            )
    (_, a, _), (_, b, _) = groups
    delta = b.mean() - a.mean()
    canvas.arrow(x_of(a.mean()) + 8, 60, x_of(b.mean()), 60)
    canvas.text(x_of(7.4), 50, f"δ = {delta:g}")
    parts = " + ".join(f"{len(values) * values.var():g}" for values in (a, b))
    canvas.text(480, 207, f"m2 = {parts} + {delta:g}² × {len(a)} × {len(b)} / {len(both)}", "start")
    return canvas.output(
        f"Group a has {moments(a)}, and group b has {moments(b)}. Together they have "
        f"{moments(both)}: most of that comes from the distance between their means."
    )


def trips() -> Output:
    rungs = [
        ("two_pass", ["mean", "variance", "normalise"], False),
        ("welford,\nvectors", ["mean and variance", "normalise"], False),
        ("on_chip", ["mean", "variance", "normalise"], True),
    ]
    canvas, left, span = Canvas(346), 100, 480
    for row, (name, passes, held) in enumerate(rungs):
        y, width = 4 + 124 * row, span / len(passes)
        canvas.text(left - 14, y + 42, name, "end", code=True)
        canvas.box(left, y, span - 8, 22, ORANGE, label="x, in global memory", size=12)
        if held:
            canvas.box(left, y + 36, span - 8, 18, GREEN, label="the row, on the chip", size=12)
            canvas.arrow(left + 40, y + 22, left + 40, y + 36, RED)
        for i, work in enumerate(passes):
            x = left + i * width
            canvas.box(x, y + 68, width - 8, 22, BLUE, label=work, size=12)
            start, colour = (y + 54, GREEN) if held else (y + 22, RED)
            canvas.arrow(x + 40, start, x + 40, y + 68, colour)
        canvas.arrow(left + span - 8, y + 79, left + span + 30, y + 79, RED)
        canvas.box(left + span + 30, y + 68, 100, 22, ORANGE, label="y", size=12)
        reads = 1 if held else len(passes)
        canvas.text(
            left + span + 80, y + 36, f"{reads} read{'s' * (reads > 1)},\n1 write", bold=True
        )
    return canvas.output(
        "Rung 1 reads x from global memory three times, and rungs 2 and 3 twice. Rung 4 reads it "
        "once, and makes its three passes over a copy on the chip."
    )


def channel_columns(channels: int = 3, pixels: int = 4, images: int = 4) -> Output:
    canvas, cell, pitch = Canvas(212), 26, channels * pixels
    colours = (*PALETTE[:2], PURPLE)
    for left, title, run in [(30, "channels first", pixels), (392, "channels last", 1)]:
        canvas.text(left + pitch * cell / 2, 10, f"{title}: run = {run}", bold=True)
        for place in range(images * pitch):
            (row, col), channel = divmod(place, pitch), place // run % channels
            x, y, strength = left + col * cell, 56 + row * cell, 60 if 2 <= col < 4 else 18
            canvas.box(x, y, cell, cell, colours[channel], strength, label=str(channel), size=12)
        canvas.arrow(left, 44, left + pitch * cell, 44)
        canvas.text(left + pitch * cell / 2, 33, "one pitch of neighbouring values", size=12)
        x, y = left + 3 * cell, 56 + images * cell
        canvas.arrow(x, y + 24, x, y + 4)
        canvas.text(x - 30, y + 36, "one thread's packs", "start")
    return canvas.output(
        f"{images} images of {channels} channels and {pixels} pixels, each value marked by its "
        "channel. In either memory order, the values cut into rows so that each column has one "
        "channel. A thread takes the same few columns of several rows."
    )
