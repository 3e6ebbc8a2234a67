"""The diagrams of "Streams, events and graphs"."""

from tcutils.teach.canvas import Canvas
from tcutils.teach.output import BLUE, GREEN, GREY, ORANGE, PALETTE, PURPLE, Output

_LAUNCH, _TRAVEL = 30, 10  # widths of one launch on the host, and of its way to the GPU


def _launches(canvas: Canvas, top: float, title: str, kernel: int, waits: bool) -> None:
    """Four launches of kernels that are `kernel` wide, each run as early as it can be."""
    canvas.text(1, top, title, "start", bold=True)
    canvas.text(44, top + 26, "host", "end")
    canvas.text(44, top + 64, "GPU", "end")
    host = gpu = 56.0
    for i, colour in enumerate(PALETTE[:4]):
        canvas.box(host, top + 15, _LAUNCH, 22, colour, 15, label=str(i))
        host += _LAUNCH
        start = max(gpu + 6, host + _TRAVEL)
        canvas.box(start, top + 53, kernel, 22, colour, 55, label=str(i))
        canvas.lines([(host, top + 37, start, top + 53)], colour)
        gpu = start + kernel
        if waits:
            canvas.box(host, top + 15, gpu + _TRAVEL - host, 22, label="waits", size=12)
            host = gpu + _TRAVEL


def who_sets_the_pace() -> Output:
    canvas = Canvas(336)
    _launches(canvas, 10, "Long kernels: the GPU sets the pace", 112, waits=False)
    canvas.text(190, 36, "the host is free, and the queue keeps the GPU busy", "start", size=12)
    _launches(canvas, 116, "Short kernels: the host sets the pace", 12, waits=False)
    canvas.text(214, 180, "the queue is empty, and the GPU idles between kernels", "start", size=12)
    _launches(canvas, 222, "A wait after every kernel: they take turns", 112, waits=True)
    canvas.arrow(56, 320, 672, 320, GREY)
    canvas.text(680, 320, "time", "start", size=12)
    return canvas.output(
        "Three sketches of four launches. Long kernels run back to back while the host is free. "
        "Short kernels end before the next is launched, so the GPU idles. If the host waits for "
        "each kernel, the GPU idles during every launch."
    )


def event() -> Output:
    canvas = Canvas(206)
    for y, name in [(30, "host"), (92, "first"), (166, "second")]:
        canvas.text(62, y, name, "end", code=name != "host")
    calls = [("layer 1", BLUE), ("record", PURPLE), ("wait_event", PURPLE), ("layer 2", ORANGE)]
    for i, (call, colour) in enumerate(calls):
        canvas.box(74 + 78 * i, 16, 78, 28, colour, 15, label=call, size=12)
    canvas.text(398, 30, "all four calls return at once", "start", size=12)
    canvas.box(160, 77, 320, 30, BLUE, 55, label="layer 1 writes hidden")
    canvas.box(482, 71, 6, 42, PURPLE, 100)
    canvas.text(498, 92, "the event: first has got this far", "start", size=12, colour=PURPLE)
    canvas.box(316, 151, 169, 30, label="held back")
    canvas.arrow(485, 113, 485, 150, PURPLE)
    canvas.box(488, 151, 226, 30, ORANGE, 55, label="layer 2 reads hidden")
    canvas.arrow(74, 198, 672, 198, GREY)
    canvas.text(680, 198, "time", "start", size=12)
    return canvas.output(
        "The host queues layer 1 and an event on the first stream, and a wait and layer 2 on the "
        "second, without stopping. The second is held back until the first reaches the event."
    )


def three_routes() -> Output:
    canvas, width = Canvas(262), 104
    pageable, pinned, device, kernel = 10, 204, 442, 606
    canvas.box(1, 24, 317, 236)
    canvas.text(160, 11, "host", bold=True)
    canvas.text(375, 11, "PCIe", bold=True)
    canvas.box(432, 24, 287, 236)
    canvas.text(575, 11, "device", bold=True)

    def hop(source: float, target: float, y: float, mover: str) -> None:
        canvas.arrow(source + width, y + 20, target, y + 20)
        middle = 375 if source == pinned else (source + width + target) / 2
        canvas.text(middle, y + 9, mover, size=12)

    for route, y in [("pageable", 56), ("pinned", 132), ("zero-copy", 208)]:
        canvas.text(pageable, y - 14, route, "start", bold=True)
        canvas.box(kernel, y, width, 40, BLUE, label="kernel")
        if route == "pageable":
            canvas.box(pageable, y, width, 40, GREY, label="your array")
            hop(pageable, pinned, y, "the CPU")
            canvas.box(
                pinned, y, width, 40, GREEN, 12, label="the driver's\npinned buffer", size=12
            )
        else:
            canvas.box(pinned, y, width, 40, GREEN, label="your array,\npinned", size=12)
        if route == "zero-copy":
            hop(pinned, kernel, y, "every load")
        else:
            hop(pinned, device, y, "a copy engine")
            canvas.box(device, y, width, 40, ORANGE, label="global memory")
            hop(device, kernel, y, "loads")
    return canvas.output(
        "Three routes from a host array to a kernel. The CPU copies pageable memory to a pinned "
        "buffer, and a copy engine takes that to global memory. Pinned memory skips the first "
        "step. With zero-copy, the kernel's own loads cross PCIe."
    )


def fork_and_join() -> Output:
    canvas, width, height = Canvas(176), 62, 30
    colours = dict(zip(("stem", "left", "right", "merge"), PALETTE, strict=False))
    queued = {"stem": (50, 46), "left": (150, 46), "right": (150, 120), "merge": (270, 46)}
    nodes = {"stem": (440, 83), "left": (546, 46), "right": (546, 120), "merge": (652, 83)}
    for places in (queued, nodes):
        for name, (x, y) in places.items():
            canvas.box(x, y, width, height, colours[name], 45, label=name)

    canvas.text(190, 12, "what you queue", bold=True)
    for y, name in [(61, "main"), (135, "side")]:
        canvas.text(40, y, name, "end", code=True)
    canvas.lines([(112, 61, 150, 61), (212, 61, 270, 61)], GREY)
    for x, y, to_x, to_y in [(120, 42, 148, 135), (218, 116, 262, 63)]:
        canvas.box(x, y, 5, 38, PURPLE, 100)
        canvas.arrow(x + 5, y + 19, to_x, to_y, PURPLE)
    canvas.text(126, 104, "fork", "end", size=12, colour=PURPLE)
    canvas.text(250, 104, "join", "start", size=12, colour=PURPLE)

    canvas.arrow(352, 98, 416, 98, GREY)
    canvas.text(384, 85, "capture", size=12)
    canvas.text(577, 12, "what the graph keeps", bold=True)
    for source, target in [
        ("stem", "left"),
        ("stem", "right"),
        ("left", "merge"),
        ("right", "merge"),
    ]:
        (x1, y1), (x2, y2) = nodes[source], nodes[target]
        canvas.arrow(x1 + width, y1 + height / 2, x2, y2 + height / 2)
    return canvas.output(
        "Four kernels on two streams, with an event to fork and an event to join, are captured as "
        "a diamond: left and right both follow stem, and merge follows both."
    )
