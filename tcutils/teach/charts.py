"""Charts of benchmarks: a ladder's bars, and the roofline."""

import contextlib
import io
import itertools
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal

import numpy as np

from tcutils.bench.results import Result, Row
from tcutils.teach import measured
from tcutils.teach.canvas import WIDTH, Canvas, framed
from tcutils.teach.markup import three_digits
from tcutils.teach.output import BLUE, GREEN, GREY, ORANGE, PURPLE, Output

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_ROW, _LEFT, _LONGEST_BAR = 24, 196, 330
_PAGE_COLOUR = "#010203"  # stands in for the page's text colour while Matplotlib draws


def bars(*names: str, upto: str = "", unit: Literal["TFLOP/s", "GB/s"] = "TFLOP/s") -> Output:
    """A bar for each kernel of these benchmarks, as far as the one named `upto`, and the peer's."""
    shown = measured.together(names, upto)
    groups = [(found, _rows_upto(found, upto)) for found in shown]

    def rate(row: Row) -> float:
        return row.tflops if unit == "TFLOP/s" else row.gigabytes_per_second

    fastest = max(rate(row) for found in shown for row in (*found.rows, *found.landmarks))
    canvas = Canvas(_ROW * sum(len(rows) + len(found.landmarks) + 1.3 for found, rows in groups))
    y, lines = 0.0, []
    for (found, rows), colour in zip(groups, itertools.cycle((BLUE, PURPLE, GREEN, ORANGE))):
        canvas.text(_LEFT, y + _ROW / 2, found.title, "start", bold=True)
        lines.append(found.title)
        for row in (*rows, *found.landmarks):
            y += _ROW
            ours, length = row in rows, max(_LONGEST_BAR * rate(row) / fastest, 1)
            strength = 85 if row.name == upto or not upto else 35
            figures = f"{three_digits(rate(row))} {unit} · {_duration(row.timing.median)}"
            figures += f" · {row.ratio:.0%}" * ours
            canvas.text(_LEFT - 8, y + _ROW / 2, row.name, "end", bold=row.name == upto)
            canvas.box(_LEFT, y + 3, length, _ROW - 6, colour if ours else GREY, strength)
            canvas.text(_LEFT + length + 7, y + _ROW / 2, figures, "start", size=12)
            lines.append(f"{row.name}: {figures}")
        y += 1.3 * _ROW
    text = "\n".join(lines)
    return measured.labelled(canvas.svg(f"Bar chart. {'; '.join(lines)}"), text, shown)


def _rows_upto(found: Result, upto: str) -> list[Row]:
    names = [row.name for row in found.rows]
    return found.rows[: names.index(upto) + 1] if upto in names else found.rows


def _duration(microseconds: float) -> str:
    power = int(microseconds >= 1e3) + int(microseconds >= 1e6)
    return f"{three_digits(microseconds / 1000**power)} {('µs', 'ms', 's')[power]}"


def roofline(name: str, intensities: dict[str, float]) -> Output:
    """A benchmark's kernels under the card's roofline, given the FLOPs per byte of each."""
    found = measured.result(name)
    limits, data = found.roofline, found.record.data
    peak = (limits.tensor_flops if data["tensor_cores"] else limits.float32_flops) / 1e12
    bandwidth, best = limits.bytes_per_second / 1e12, data["flops"] / data["bytes"]
    points = [(row.name, intensities[row.name], row.tflops) for row in found.rows]
    low, high = min(x for _, x, _ in points) / 2, best * 2

    with _axes() as (axes, svg):
        xs = np.array([low, peak / bandwidth, high])
        axes.loglog(xs, np.minimum(peak, bandwidth * xs), color=_PAGE_COLOUR, linewidth=1.5)
        axes.text(high / 1.15, peak * 1.15, f"arithmetic: {peak:.0f} TFLOP/s", ha="right")
        middle = (peak / bandwidth) / 4
        slope = f"memory: {bandwidth:.2f} TB/s"
        axes.text(middle, bandwidth * middle * 1.5, slope, ha="right", va="bottom")
        floor = min(bandwidth * low, *(y for *_, y in points))
        axes.vlines(best, floor / 1.5, peak, color=GREY, linestyle=":")
        axes.text(best / 1.1, floor, "each byte\nmoved once", ha="right", va="bottom")
        # Kernels with equal tiles crowd together, so labels are spread out downwards.
        label_y = peak
        for label, x, y in sorted(points, key=lambda point: -point[2]):
            axes.plot(x, y, "o", color=BLUE, markersize=5)
            if y > bandwidth * x:  # above the roof, where there is room overhead
                axes.text(x, y * 1.25, label, ha="center")
                continue
            label_y = min(y, label_y / 1.55)
            leader = {"arrowstyle": "-", "color": GREY, "linewidth": 0.7, "relpos": (0, 0.5)}
            axes.annotate(label, (x, y), (x * 1.6, label_y), va="center", arrowprops=leader)
        axes.set(xlim=(low, high), ylim=(floor / 1.5, peak * 2), ylabel="TFLOP/s")
        axes.set_xlabel("FLOPs per byte requested from global memory")
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter("{x:g}")

    text = f"Roofline of {found.title}. " + "; ".join(
        f"{label}: {x:.3g} FLOPs per byte, {y:.3g} TFLOP/s" for label, x, y in points
    )
    return measured.labelled(_inline(svg.getvalue(), text), text, [found])


@contextlib.contextmanager
def _axes() -> Iterator[tuple["Axes", io.StringIO]]:
    """Axes in the book's style, and where their SVG will be when the block ends."""
    import matplotlib
    from matplotlib.figure import Figure

    with matplotlib.rc_context(
        {
            "text.color": _PAGE_COLOUR,
            "axes.edgecolor": GREY,
            "axes.labelcolor": _PAGE_COLOUR,
            "axes.spines.top": False,
            "axes.spines.right": False,
            "xtick.color": _PAGE_COLOUR,
            "ytick.color": _PAGE_COLOUR,
            "font.size": 12.5,
            "svg.fonttype": "none",
            "svg.hashsalt": "tcutils",  # the same chart gives the same file
        }
    ):
        figure, svg = Figure((WIDTH / 72, 5), layout="constrained"), io.StringIO()
        yield figure.subplots(), svg
        figure.savefig(svg, format="svg", transparent=True)


def _inline(document: str, description: str) -> str:
    """Matplotlib's SVG file as part of a page, in the other figures' font and the page's colour."""
    width, height = map(float, re.findall(r'viewBox="0 0 ([\d.]+) ([\d.]+)"', document)[0])
    body = document[document.index('<g id="figure_1">') : document.rindex("</svg>")]
    body = re.sub(r'<g id="[^"]*"', "<g", body.replace(_PAGE_COLOUR, "currentColor"))
    body = re.sub(r"font-family: [^;\"]*;?", "", body)
    return framed(re.sub(r">\s+<", "><", body), width, height, description)
