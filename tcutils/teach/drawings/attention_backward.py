"""The diagrams of "Attention's backward pass"."""

from tcutils.teach import markup, measured
from tcutils.teach.canvas import Canvas
from tcutils.teach.output import BLUE, GREEN, GREY, ORANGE, PURPLE, RED, Output

_OWNERS = (BLUE, ORANGE, GREEN, PURPLE)


def flow() -> Output:
    canvas, side, thin = Canvas(262), 76, 34
    columns = (60, 250, 440, 630)

    def row(y: float, names: tuple[str, ...], steps: tuple[str, ...], colour: str) -> None:
        for x, name, width in zip(columns, names, (0, side, side, thin), strict=True):
            if width:
                shade = RED if width == side else colour
                canvas.box(x - width / 2, y - side / 2, width, side, shade, 22, label=name)
            else:
                for left, part in zip((x - thin - 3, x + 3), name.split(), strict=True):
                    canvas.box(left, y - side / 2, thin, side, colour, 22, label=part)
        for x, step in zip(columns, steps, strict=False):
            ends = (x + 48, x + 142) if colour == BLUE else (x + 142, x + 48)
            canvas.arrow(ends[0], y, ends[1], y, colour)
            canvas.text(x + 95, y - 16 - 8 * step.count("\n"), step, size=12)

    canvas.text(20, 11, "Forward", "start", bold=True, colour=BLUE)
    row(64, ("Q K", "S", "P", "O"), ("Q Kᵀ", "softmax", "P V"), BLUE)
    canvas.text(20, 139, "Backward", "start", bold=True, colour=ORANGE)
    row(192, ("dQ dK", "dS", "dP", "dO"), ("dS K\ndSᵀ Q", "P (dP − δ)", "dO Vᵀ"), ORANGE)
    canvas.text(540, 214, "dV = Pᵀ dO", size=12)
    canvas.text(345, 250, "queries × keys: never stored", colour=RED, bold=True)
    return canvas.output(
        "The forward pass goes from Q and K through the scores S and the weights P to the output "
        "O. The backward pass goes the other way, from dO through dP and dS to dQ and dK, and "
        "makes dV on the side. S, P, dP and dS are the large square matrices, and are never stored."
    )


def two_passes() -> Output:
    canvas, cell, top = Canvas(268), 42, 44
    count = len(_OWNERS)
    for left, by_rows in (90, True), (440, False):
        title = "A block holds queries" if by_rows else "A block holds keys"
        canvas.text(left + count * cell / 2, 11, title, bold=True)
        canvas.text(left + count * cell / 2, top - 11, "keys", size=12)
        canvas.text(left - 8, top + count * cell / 2, "queries", "end", size=12)
        for owner, colour in enumerate(_OWNERS):
            near, far = owner * cell, count * cell
            if by_rows:
                canvas.box(left, top + near, far, cell, colour, 18)
                canvas.box(left + far + 14, top + near, 50, cell, colour, 55, label="dQ")
                y = top + near + cell / 2
                canvas.arrow(left + 10, y, left + far + 11, y, colour)
            else:
                canvas.box(left + near, top, cell, far, colour, 18)
                canvas.box(left + near, top + far + 14, cell, 40, colour, 55, label="dK\ndV")
                x = left + near + cell / 2
                canvas.arrow(x, top + 10, x, top + far + 11, colour)
        canvas.grid(left, top, count, count, cell)
    return canvas.output(
        "The square of scores, twice. On the left each block walks along a row of tiles and sums "
        "its own part of dQ. On the right each walks down a column and sums its own part of dK and "
        "dV. Every tile is visited in both."
    )


def transposing() -> Output:
    canvas, band, top = Canvas(236), 32, 52
    side = band * len(_OWNERS)
    panels = [
        (90, "S = Q Kᵀ", "queries", "keys", RED, "every warp has a part\nof this key's sum"),
        (450, "Sᵀ = K Qᵀ", "keys", "queries", GREEN, "one warp has the whole\nof this key's sum"),
    ]
    for left, title, down, across, verdict, remark in panels:
        canvas.text(left + side / 2, 11, title, bold=True)
        canvas.text(left + side / 2, top - 12, across, size=12)
        canvas.text(left - 8, top + side / 2, down, "end", size=12)
        for warp, colour in enumerate(_OWNERS):
            y = top + warp * band
            canvas.box(left, y, side, band, colour, 22)
            canvas.text(left + side + 8, y + band / 2, f"warp {warp}", "start", colour=colour)
        if down == "queries":
            canvas.box(left + 40, top, 7, side, GREY, 85)
        else:
            canvas.box(left, top + 40, side, 7, GREY, 85)
        canvas.text(left + side / 2, top + side + 28, remark, colour=verdict, bold=True)
    return canvas.output(
        "Four warps each hold a band of rows of a tile. In the scores, one key is a column, which "
        "crosses all four warps. In the transposed scores it is a row, and lies within one warp."
    )


def one_pass() -> Output:
    cell, top, left, rows = 34, 46, 200, 6
    # Three blocks under a causal mask. Each has twice as many keys as a step has queries.
    starts = (0, 2, 4)

    def frame(step: int) -> Canvas:
        canvas, right = Canvas(top + rows * cell + 42), left + 2 * cell * len(starts)
        canvas.text(left - 10, top + rows * cell / 2, "queries", "end", size=12)
        canvas.text(right + 76, top - 12, "dQ, in global memory", size=12)
        for block, (start, colour) in enumerate(zip(starts, _OWNERS, strict=False)):
            x, now = left + 2 * cell * block, rows - 1 - step
            canvas.text(x + cell, top - 12, f"block {block}", colour=colour, bold=True)
            for tile in range(rows):
                y = top + tile * cell
                if tile < start:
                    canvas.box(x, y, 2 * cell, cell, GREY, 12, outline=False)
                    continue
                strength = 65 if tile == now else 22 if tile > now else 0
                canvas.box(x, y, 2 * cell, cell, colour, strength)
                if tile >= now:
                    canvas.box(right + 34 + 28 * block, y + 5, 24, 24, colour, strength, label="+")
                if tile == now:
                    level = y + 7 + 10 * block
                    canvas.arrow(x + 2 * cell - 8, level, right + 26, level, colour)
            label = "stored" if now < start else "dK, dV"
            canvas.text(x + cell, top + rows * cell + 16, label, colour=colour, size=12)
        for tile in range(rows):
            canvas.box(right + 30, top + tile * cell, 88, cell)
        canvas.text(right - cell, top + cell, "hidden", size=12)
        canvas.text(left - 10, top + rows * cell + 16, "in registers:", "end", size=12)
        return canvas

    description = (
        "Three blocks walk up their columns of a causal square of scores. Each keeps dK and dV "
        "to itself, and at every step adds a share into the dQ of the queries that it is passing. "
        "The last queries get a share from every block."
    )
    frames = {(step,): frame(step).svg(description) for step in range(rows)}
    return Output(markup.stepper(["step"], frames), description)


def three_warpgroups() -> Output:
    canvas, width, gap, left = Canvas(286), 92, 10, 112
    products = {"Sᵀ = K Qᵀ", "dPᵀ = V dOᵀ", "dV += Pᵀ dO", "dK += dSᵀ Q", "dS K"}

    def lane(y: float, title: str, steps: tuple[str, ...], colour: str, first: int = 0) -> None:
        canvas.text(left - 12, y + 20, title, "end", colour=colour, bold=True)
        for i, step in enumerate(steps, first):
            x, strength = left + i * (width + gap), 40 if step in products else 0
            canvas.box(x, y, width, 40, colour, strength, label=step, size=12)

    of_keys = ("Sᵀ = K Qᵀ", "Pᵀ", "dPᵀ = V dOᵀ", "dV += Pᵀ dO", "dSᵀ", "dK += dSᵀ Q")
    lane(8, "warpgroup 0\nkeys 0 to 63", of_keys, BLUE)
    lane(138, "warpgroup 1\nkeys 64 to 127", of_keys, ORANGE)
    of_queries = ("start the loads\nof a later step", "dS K", "TMA adds it\ninto dQ")
    lane(212, "warpgroup 2\nall the keys", of_queries, GREEN, first=2)
    x = left + 4 * (width + gap)
    turn, product = x - gap / 2, x - gap - width / 2
    for y, colour, start, end in (71, BLUE, 50, 69), (93, ORANGE, 136, 117):
        canvas.box(x, y, width, 22, colour, 12)
        canvas.arrow(x + width / 2, start, x + width / 2, end, colour)
    canvas.text(x + width + 8, 93, "dSᵀ, in shared\nmemory", "start", size=12)
    canvas.lines([(x, 93, turn, 93), (turn, 93, turn, 194), (turn, 194, product, 194)], GREEN)
    canvas.arrow(product, 194, product, 210, GREEN)
    note = "Filled boxes are products on the tensor cores. Warpgroup 2 runs behind the other two."
    canvas.text(410, 274, note, size=12)
    return canvas.output(
        "One step of a block. Each of two warpgroups does four products for its own 64 keys, and "
        "puts its half of the transposed dS in shared memory. A third multiplies the whole of dS "
        "by K, has TMA add the result into dQ, and starts the loads."
    )


def beside_both_libraries(name: str) -> Output:
    """A benchmark's times, with those of its slower peer too, which the bars leave out."""
    found = measured.result(name)
    timings = found.record.data["ours"] | found.record.data["peers"]
    times = sorted(((timing["median"], kernel) for kernel, timing in timings.items()), reverse=True)
    table = markup.table(["kernel", "µs"], [[kernel, f"{time:,.0f}"] for time, kernel in times])
    return measured.labelled(table.html, table.text, [found])
