"""The diagrams of "Decoding"."""

import itertools
import math
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
import numpy.typing as npt

from tcutils.runtime.run import Run
from tcutils.teach import markup
from tcutils.teach.canvas import Canvas
from tcutils.teach.output import BLUE, GREEN, GREY, ORANGE, PALETTE, PURPLE, Output

_WORDS = ("The", "cat", "sat", "on", "the", "mat", "and", "fell", "asleep")
_PROMPT = 4


def generation() -> Output:
    description = (
        "At each step the newest token adds one key and one value to the cache. Its query then "
        "reads the whole cache, and the model chooses the next token."
    )

    def frame(length: int) -> str:
        canvas, left, pitch = Canvas(196), 90, 68
        for y, label in [(14, "tokens"), (56, "query"), (122, "keys"), (154, "values")]:
            canvas.text(left - 12, y, label, "end")
        newest = left + pitch * (length - 1) + 31
        for position, word in enumerate(_WORDS):
            x = left + pitch * position
            colour = BLUE if position < length - 1 else ORANGE if position < length else None
            for y in (108, 140):
                canvas.box(x, y, 62, 28, colour, 35)
            if position < length:
                canvas.text(x + 31, 14, word, colour=colour, bold=True)
                canvas.lines([(newest, 70, x + 31, 108)], ORANGE)
            elif position == length:
                canvas.text(x + 31, 14, f"{word}?", colour=GREY)
        canvas.box(newest - 31, 42, 62, 28, ORANGE, 35)
        canvas.text(left, 184, "kept from earlier steps", "start", colour=BLUE)
        canvas.text(newest, 184, "new", colour=ORANGE)
        canvas.text(left + pitch * len(_WORDS) - 6, 184, "not yet used", "end", colour=GREY)
        return canvas.svg(description)

    frames = {(i,): frame(length) for i, length in enumerate(range(_PROMPT + 1, len(_WORDS)))}
    return Output(markup.stepper(["step"], frames), description)


def _keys_read(run: Run) -> tuple[dict[int, set[int]], int]:
    """The rows of keys that each traced block loaded, and how many rows a sequence has room for.

    The cache has one head, and no gaps.
    """
    launch = run.launches[0]
    keys = next(label for label in launch.labels if label.name.endswith("cache.k"))
    read: dict[int, set[int]] = {}
    for access in launch.report.accesses:
        if access.array == keys.name:
            rows = (access.addresses[access.active] - keys.address) // keys.strides[2]
            read.setdefault(access.block, set()).update(rows.tolist())
    return read, keys.shape[2]


def readers(run: Run) -> Output:
    """Which keys of its one sequence each block of a traced run loaded."""
    read, length = _keys_read(run)
    canvas, left, room, pitch = Canvas(20 * len(read) + 26), 70, 620, 20
    for block, tokens in sorted(read.items()):
        y = pitch * block + 2
        canvas.text(left - 10, y + 8, f"block {block}", "end", size=12)
        canvas.box(left, y, room, 16)
        for _, stretch in itertools.groupby(enumerate(sorted(tokens)), lambda x: x[1] - x[0]):
            first, *others = (token for _, token in stretch)
            x, width = left + room * first / length, room * (1 + len(others)) / length
            canvas.box(x, y, width, 16, BLUE, 45)
    for tick in range(0, length + 1, length // 4):
        label = str(tick) if tick else "key 0"
        canvas.text(left + room * tick / length, pitch * len(read) + 14, label, size=12)
    times = sum(map(len, read.values())) / length
    summary = f"{len(read)} blocks. Each key is loaded by {times:g} of them."
    return Output(canvas.svg(summary) + markup.caption(summary), summary)


def shares(runs: Mapping[str, Run]) -> Output:
    """How many keys of each sequence each block loaded, in several traced runs."""
    loads: dict[str, list[Counter[int]]] = {}
    for title, run in runs.items():
        read, capacity = _keys_read(run)
        loads[title] = [Counter(row // capacity for row in read[block]) for block in sorted(read)]
    most = {title: max(own.total() for own in blocks) for title, blocks in loads.items()}
    lines = [f"{title}: the busiest block has {keys:,} keys" for title, keys in most.items()]

    canvas, left, y, scale = Canvas(0), 70, 0, 620 / max(most.values())
    for line, blocks in zip(lines, loads.values(), strict=True):
        canvas.text(left, y + 12, line, "start", bold=True)
        y += 26
        for block, own in enumerate(blocks):
            canvas.text(left - 10, y + 8, f"block {block}", "end", size=12)
            x = float(left)
            for sequence, keys in sorted(own.items()):
                colour = PALETTE[sequence % len(PALETTE)]
                canvas.box(x, y, scale * keys, 16, colour, 45, label=str(keys), size=11)
                x += scale * keys
            y += 20
        y += 8
    canvas.height = y
    description = f"{'; '.join(lines)}."
    note = markup.caption(
        "A box is the keys that a block loaded. Each sequence has its own colour."
    )
    return Output(canvas.svg(description) + note, description)


def teams() -> Output:
    canvas, left, cell = Canvas(176), 120, 22
    canvas.text(left + 8 * cell, 10, "128 columns, 8 to a lane", size=12)
    for team, (y, colour) in enumerate([(24, BLUE), (52, PURPLE), (80, GREEN), (140, ORANGE)]):
        number = 15 if team == 3 else team
        canvas.text(left - 10, y + 12, f"team {number}, key {number}", "end", size=12)
        for lane in range(16):
            label = str(lane + 16 * (number % 2))
            canvas.box(left + cell * lane, y, cell, 24, colour, 30, label=label, size=11)
        canvas.arrow(left + 16 * cell + 6, y + 12, 500, y + 12, colour)
        canvas.box(506, y, 96, 24, colour, 30, label="max, sum, out", size=12)
        canvas.lines([(602, y + 12, 646, 94)], colour)
    canvas.text(left + 8 * cell, 122, "⋮")
    canvas.box(646, 78, 68, 32, GREY, 25, label="merge")
    return canvas.output(
        "Each team of 16 lanes loads one whole key, 8 columns to a lane, so a warp has two teams. "
        "A team keeps a maximum, a sum and an output of its own. The 16 teams merge at the end."
    )


def group_as_rows() -> Output:
    canvas, cell, top, group = Canvas(244), 8, 44, 4

    def heads(x: float, cols: int, title: str, colour: str) -> None:
        canvas.text(x + cols * cell / 2, 22, title)
        canvas.box(x, top, cols * cell, 16 * cell, GREY, 10)
        canvas.box(x, top, cols * cell, group * cell, colour, 45)
        canvas.grid(x, top, cols, 16, cell)

    heads(96, 24, "queries\n16 × head size", ORANGE)
    canvas.text(88, top + 2 * cell, "the group's\n4 heads", "end", size=12, colour=ORANGE)
    canvas.text(88, top + 10 * cell, "12 rows\nof zeros", "end", size=12, colour=GREY)
    canvas.text(322, top + 8 * cell, "×", size=20)
    canvas.text(356 + 8 * cell, 22, "a tile of keys, transposed\nhead size × 16 keys")
    canvas.box(356, top, 16 * cell, 24 * cell, BLUE, 45)
    canvas.grid(356, top, 16, 24, cell)
    canvas.text(494, 214, "this comes from memory,\nand all of it is used", "start", colour=BLUE)
    canvas.text(524, top + 8 * cell, "=", size=20)
    heads(564, 16, "scores\n16 heads × 16 keys", GREEN)
    return canvas.output(
        "The four queries of a group fill the top four of an mma's 16 rows, and zeros the rest. "
        "They are multiplied by a full tile of 16 keys. Three quarters of the scores are thrown "
        "away, but no byte that is loaded is wasted."
    )


def pages(
    table: npt.NDArray[np.int32], lengths: Sequence[int], page_size: int, pool: int
) -> Output:
    canvas, left, pitch = Canvas(30 * len(table) + 130), 20, 680 / pool
    floor, slot = 30 * len(table) + 76, (pitch - 8) / page_size
    canvas.text(300, 10, "the block table", "start", bold=True)
    canvas.text(
        left, floor - 26, "the pool of pages, with each token's position", "start", bold=True
    )
    for page in range(pool):
        canvas.box(left + pitch * page, floor - 10, pitch - 8, 28)
        canvas.text(left + pitch * (page + 0.5) - 4, floor + 34, f"page {page}", size=12)
    for sequence, (row, length) in enumerate(zip(table.tolist(), lengths, strict=True)):
        y, colour = 24 + 30 * sequence, PALETTE[sequence]
        canvas.text(290, y + 12, f"sequence {sequence}, of length {length}", "end", colour=colour)
        for entry, page in enumerate(row):
            used = entry * page_size < length
            label = str(page).replace("-", "−")
            canvas.box(300 + 40 * entry, y, 40, 24, colour if used else None, 35, label=label)
        for position in range(length):
            x = left + pitch * row[position // page_size] + slot * (position % page_size)
            canvas.box(x, floor - 10, slot, 28, colour, 35, label=str(position), size=11)
    return canvas.output(
        f"A block table with the rows {table.tolist()}, for lengths of {list(lengths)}. Each "
        f"sequence's tokens lie {page_size} to a page, in pages scattered over one pool. Only its "
        "last page can be partly empty."
    )


def dials() -> Output:
    description = (
        "Four pairs of columns of a query and a key, as hands on dials. Each dial turns at its own "
        "speed as the position grows. Moving both tokens on turns both hands, and leaves the "
        "angle between them as it was."
    )
    speeds, radius = (1, 0.3, 0.1, 0.03), 54

    def frame(key: int, distance: int) -> str:
        canvas = Canvas(190)
        canvas.text(350, 10, f"a key at position {key}", "end", colour=BLUE, bold=True)
        canvas.text(370, 10, f"a query at {key + distance}", "start", colour=ORANGE, bold=True)
        for pair, speed in enumerate(speeds):
            x, y = 105 + 170 * pair, 86

            def rim(angle: float, x: float = x, y: float = y) -> tuple[float, float]:
                return x + radius * math.cos(angle), y - radius * math.sin(angle)

            canvas.curve([rim(math.tau * i / 42) for i in range(43)], GREY)
            canvas.curve([(x, y), rim(speed * key)], BLUE)
            canvas.curve([(x, y), rim(0.6 + speed * (key + distance))], ORANGE)
            apart = round(math.degrees(0.6 + speed * distance))
            label = f"pair {pair}: θ = {speed:g}\n{min(apart, 360 - apart)}° apart"
            canvas.text(x, 166, label, size=12)
        return canvas.svg(description)

    frames = {(i, j): frame(2 + 2 * i, 1 + 2 * j) for i in range(5) for j in range(3)}
    return Output(markup.stepper(["move both", "move the query"], frames), description)
