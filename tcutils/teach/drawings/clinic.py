"""The diagrams of "The clinic"."""

import re

from tcutils.teach import markup, measured
from tcutils.teach.canvas import Canvas
from tcutils.teach.output import BLUE, GREEN, GREY, ORANGE, PURPLE, RED, Output

Span = tuple[float, float, str, str]  # start, end, colour, label


def triage() -> Output:
    causes = {
        "Is the answer right,\nevery time?": "a race, or a bad access",
        "Does it fit in memory,\nat the largest input?": "arrays too big,\nor alive too long",
        "Is the device busy\nall the time?": "the host is late:\nit waits, or is too slow",
        "Are these the kernels\nthat you expected?": "a shape, layout or dtype\nchose a slow path",
    }
    canvas, width, pitch = Canvas(196), 152, 188
    for i, (question, cause) in enumerate(causes.items()):
        x = 2 + i * pitch
        canvas.box(x, 4, width, 54, BLUE, 20, label=question, size=12)
        canvas.arrow(x + width / 2, 58, x + width / 2, 96)
        canvas.text(x + width / 2 + 8, 77, "no", "start", size=12)
        canvas.box(x, 97, width, 54, ORANGE, 20, label=cause, size=12)
        if i:
            canvas.arrow(x - pitch + width, 31, x - 1, 31)
            canvas.text(x - (pitch - width) / 2, 20, "yes", size=12)
    canvas.text(360, 178, "Make a kernel faster only when all four answers are yes.", bold=True)
    return canvas.output(
        "Four questions, in order. Is the answer right every time? Does it fit in memory? Is the "
        "device busy all the time? Are these the kernels that you expected? Only then tune."
    )


def row_starts() -> Output:
    canvas, left, cell, chunk, rows = Canvas(196), 8, 11, 8, 4
    for y, length in [(44, 13), (144, 16)]:
        canvas.text(left, y - 32, f"rows of {length} float16 values", "start", bold=True)
        for row in range(rows):
            x, aligned = left + row * length * cell, row * length % chunk == 0
            canvas.box(x, y, length * cell, 24, (BLUE, PURPLE)[row % 2], 35, label=f"row {row}")
            colour = GREEN if aligned else RED
            canvas.arrow(x, y - 18, x, y - 1, colour)
            canvas.text(x + 7, y - 11, f"byte {2 * row * length}", "start", size=12, colour=colour)
        for start in range(0, rows * length, chunk):
            canvas.box(left + start * cell, y + 28, chunk * cell, 18, label="16 bytes", size=11)
    return canvas.output(
        "With 13 float16 values in a row, the rows start at bytes 0, 26, 52 and 78, in the middle "
        "of 16-byte chunks. With 16 they start at 0, 32, 64 and 96, each on a chunk's boundary."
    )


def _lane(canvas: Canvas, y: float, name: str, spans: list[Span]) -> None:
    canvas.text(62, y + 14, name, "end")
    canvas.box(70, y, 648, 28, GREY, 10, outline=False)
    for start, end, colour, label in spans:
        canvas.box(70 + start, y, end - start, 28, colour, 35, label=label, size=12)


def hidden_wait() -> Output:
    canvas = Canvas(226)
    ahead: list[Span] = [
        (0, 400, GREY, "another client's batch, already in the queue"),
        (400, 440, BLUE, "peak"),
    ]
    canvas.text(70, 10, "the peak comes to the host", "start", bold=True)
    host: list[Span] = [
        (10, 70, BLUE, "launch"),
        (70, 455, RED, "waits"),
        (455, 515, BLUE, "launch"),
    ]
    _lane(canvas, 24, "host", [*host, (515, 648, GREEN, "other requests")])
    _lane(canvas, 66, "device", [*ahead, (515, 595, BLUE, "product")])
    canvas.arrow(510, 66, 525, 53, RED)
    canvas.text(547, 80, "idle", colour=RED, size=12)
    canvas.text(70, 134, "the peak stays on the device", "start", bold=True)
    _lane(canvas, 148, "host", [(10, 130, BLUE, "launch all"), (130, 648, GREEN, "other requests")])
    _lane(canvas, 190, "device", [*ahead, (440, 520, BLUE, "product"), (520, 566, BLUE, "divide")])
    return canvas.output(
        "To fetch the peak, the host waits for everything ahead of it in the queue, and the device "
        "then idles until the next launch. If the peak stays on the device, neither waits."
    )


def empty_card() -> Output:
    canvas, top, height = Canvas(206), 28, 150
    canvas.text(70, 12, "a launch for each customer", "start", bold=True)
    canvas.text(540, 12, "one launch for all", "start", bold=True)
    canvas.text(62, top + height / 2, "SMs", "end")
    for left, width in [(70, 430), (540, 178)]:
        canvas.box(left, top, width, height, GREY, 10, outline=False)
        canvas.arrow(left, top + height + 8, left + width, top + height + 8)
        canvas.text(left + width, top + height + 20, "time", "end", size=12)
    for launch in range(7):
        canvas.box(80 + 60 * launch, top + height - 7, 14, 7, BLUE, 70)
    canvas.box(550, top, 20, height, BLUE, 70)
    canvas.arrow(207, top + height - 12, 207, top + 6, ORANGE)
    canvas.text(199, top + 50, "too few blocks:\nmost SMs idle", "end", colour=ORANGE)
    canvas.arrow(357, top + 100, 357, top + height - 4, PURPLE)
    canvas.text(
        357, top + 80, "gaps: all SMs idle while\nthe host makes the next launch", colour=PURPLE
    )
    return canvas.output(
        "SMs against time. Tiny kernels leave the card empty both ways: each uses few SMs, "
        "and there is a gap after each. One launch for all fills the SMs for a moment."
    )


def overtaking() -> Output:
    canvas = Canvas(150)
    first: list[Span] = [
        (0, 110, BLUE, "write partial[0]"),
        (130, 230, BLUE, "read them all"),
        (230, 340, GREY, "square, shuffle"),
        (340, 450, ORANGE, "write partial[0]"),
    ]
    _lane(canvas, 30, "warp 0", first)
    _lane(
        canvas, 88, "warp 9", [(0, 110, BLUE, "write partial[9]"), (470, 570, RED, "read them all")]
    )
    canvas.lines([(190, 22, 190, 124)], GREEN)
    canvas.text(190, 11, "__syncthreads()", code=True, size=12, colour=GREEN)
    canvas.text(370, 102, "ready, but its scheduler is serving other warps", size=12)
    canvas.arrow(490, 58, 560, 87, RED)
    canvas.text(465, 11, "the second sum", size=12, colour=ORANGE)
    canvas.text(716, 134, "gets a sum of squares in its mean", "end", size=12, colour=RED)
    return canvas.output(
        "After the barrier, warp 0 reads the partial sums and then overwrites its own with the "
        "second sum's. Warp 9 reads only then, and gets a sum of squares in its mean."
    )


def wrong_rows(stage: str) -> Output:
    """How many rows each run got wrong, "before" or "after" the cure."""
    found = measured.latest("clinic/wrong_rows")
    rows = [
        [f"{int(batch):,}", *(f"{count:,}" for count in counts)]
        for batch, counts in found.value["wrong"][stage].items()
    ]
    runs = (f"run {run + 1}" for run in range(len(rows[0]) - 1))
    table = markup.table(["rows per launch", *runs], rows)
    title = f"Wrong rows, out of {found.value['rows']:,}"
    html = f"<b>{title}</b>{table.html}"
    return measured.labelled(html, f"{title}\n{table.text}", [found])


def pool(stage: str) -> Output:
    """The bytes in use after each layer, and the request that the pool refused, if any."""
    found = measured.latest("clinic/memory")
    used, cap, error = (found.value[stage][key] for key in ("used", "cap", "error"))
    canvas, left, bottom, pitch = Canvas(246), 70, 220, 22

    def height(size: float) -> float:
        return 160 * size / cap

    for size in range(0, cap + 1, cap // 4):
        canvas.box(left, bottom - height(size), 640, 1, GREY, 25, outline=False)
        canvas.text(left - 6, bottom - height(size), f"{size / 2**20:.0f} MiB", "end", size=12)
    canvas.lines([(left, bottom - height(cap), 710, bottom - height(cap))], RED)
    canvas.text(left + 4, bottom - height(cap) - 10, "the pool's cap", "start", colour=RED)
    for layer, size in enumerate(used):
        canvas.box(
            left + 4 + pitch * layer, bottom - height(size), pitch - 4, height(size), BLUE, 55
        )
    canvas.text(
        left + pitch * len(used) / 2, bottom + 16, f"in use after each of {len(used)} layers"
    )
    description = f"After the last of {len(used)} layers, {used[-1] / 2**20:.0f} MiB are in use."
    if refused := re.search(r"allocating ([\d,]+)", error):
        asked, x = int(refused[1].replace(",", "")), left + 20 + pitch * len(used)
        canvas.box(x, bottom - height(used[-1]), 70, height(used[-1]), BLUE, 55)
        canvas.box(x, bottom - height(used[-1] + asked), 70, height(asked), RED, 35)
        canvas.text(x + 35, bottom - height(used[-1] + asked / 4), "refused")
        canvas.text(x + 35, bottom + 16, "logits")
        description += f" A request for {asked / 2**20:.0f} MiB more would pass the pool's cap."
    message = markup.preformatted(f"OutOfMemoryError: {error}", wrap=True) if error else ""
    return measured.labelled(canvas.svg(description) + message, description, [found])


def speed(*stages: str) -> Output:
    """The layer's TFLOP/s, beside the ceilings of the H100's datasheet."""
    found = measured.latest("clinic/tensor_cores")
    canvas, left, scale = Canvas(46 + 30 * len(stages)), 60, 0.64
    for row, stage in enumerate(stages):
        y, tflops = 42 + 30 * row, found.value[stage]
        canvas.text(left - 8, y + 11, stage, "end")
        canvas.box(left, y, scale * tflops, 22, (BLUE, ORANGE)[row], 85)
        canvas.text(left + scale * max(tflops, 67) + 8, y + 11, f"{tflops:,} TFLOP/s", "start")
    for ceiling in (67, 989):
        canvas.lines([(left + scale * ceiling, 4, left + scale * ceiling, canvas.height)], GREY)
    canvas.text(
        left + scale * 67 + 8,
        18,
        "the H100's ceiling in float32,\non CUDA cores: 67",
        "start",
        size=12,
    )
    canvas.text(left + scale * 989 - 8, 18, "and in float16,\non tensor cores: 989", "end", size=12)
    speeds = ", ".join(f"{found.value[stage]} TFLOP/s {stage} the cure" for stage in stages)
    description = f"{speeds}. The H100's ceilings are 67 on CUDA cores and 989 on tensor cores."
    return measured.labelled(canvas.svg(description), description, [found])
