"""The rungs of the softmax ladder, and how each is launched."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tcutils.ops import rows
from tcutils.ops.ladder import Needs, Rung, instance
from tcutils.ops.matrices import CHUNK
from tcutils.ops.operands import EVERY_CARD, FLOATS
from tcutils.runtime import backend
from tcutils.runtime.arrays import empty
from tcutils.runtime.configuration import ceil_div
from tcutils.runtime.devices import Device
from tcutils.runtime.errors import Unsupported
from tcutils.runtime.values import Array, Struct
from tcutils.sim.types import WARP

NARROW_BYTES = 128  # a shorter row has too few packs for even the smallest team
_THREADS = 128
_PIECE_BYTES = 16 * 1024
_UNROLLED_WIDTH = 31  # the most that gets a kernel of its own
_AHEAD_OF_L2 = 1 / 7  # what is fetched much further ahead is pushed out again before its turn


@dataclass(frozen=True, eq=False)
class SoftmaxRung(Rung):
    # Called with this rung, contiguous matrices x and y, and whether y is the logarithm.
    launch: Callable[["SoftmaxRung", Array, Array, bool], None]


Launcher = Callable[[SoftmaxRung, Array, Array, bool], None]


def _streaming(threads_per_row: int) -> Launcher:
    def launch(rung: SoftmaxRung, x: Array, y: Array, log: bool) -> None:
        kernel = instance(rung.source, f"softmax_{rung.name}", x.dtype, log)
        kernel[ceil_div(len(x) * threads_per_row, _THREADS), _THREADS](x, y, *x.shape)

    return launch


def _holding(
    planner: Callable[[Array, Device], rows.RowPlan | None],
    holder: str,
    arguments: Callable[[rows.RowPlan, Array, Device], tuple[object, ...]],
) -> Launcher:
    """`arguments` gives those of the kernel's template that follow the dtype and `log`."""

    def launch(rung: SoftmaxRung, x: Array, y: Array, log: bool) -> None:
        device, width = backend.device(), x.shape[1]
        if (plan := planner(x, device)) is None:
            raise Unsupported(
                f"softmax rung {rung.name!r} cannot run: a row of {width:,} {x.dtype} values does "
                f"not fit in the shared memory that {holder} can have on the {device.name}"
            )
        more = arguments(plan, x, device)
        kernel = instance(rung.source, f"softmax_{rung.name}", x.dtype, log, *more)
        kernel.dependent[plan.launch(len(x))](x, y, *x.shape)

    return launch


def _split(rung: SoftmaxRung, x: Array, y: Array, log: bool) -> None:
    (height, width), size = x.shape, _PIECE_BYTES // x.itemsize
    count = ceil_div(width, size)
    pieces = Struct(width=np.int64(width), size=np.int32(size), count=np.int32(count))
    of_piece, of_row = empty((height * count, 2)), empty((height, 2))
    each_piece = (height * count, _THREADS, _PIECE_BYTES)
    instance(rung.source, "summarise_pieces", x.dtype)[each_piece](x, y, pieces, of_piece)
    instance(rung.source, "merge_pieces", _THREADS)[height, _THREADS](of_piece, count, of_row)
    instance(rung.source, "softmax_split", x.dtype, log)[each_piece](x, y, pieces, of_row)


def _block_for_each(x: Array, device: Device) -> rows.RowPlan | None:
    return rows.in_block(x.shape[1], x.dtype, device)


def _cluster_for_each(x: Array, device: Device) -> rows.RowPlan | None:
    return rows.in_cluster(x.shape[1], x.dtype, device, len(x))


def _thread_for_each(x: Array, device: Device) -> rows.RowPlan | None:
    row_bytes = x.shape[1] * x.itemsize
    threads = _THREADS if row_bytes < NARROW_BYTES else WARP
    plan = rows.RowPlan("", threads, ceil_div(row_bytes, CHUNK), rows_per_block=threads)
    return plan if plan.shared_bytes <= device.shared_bytes_per_block else None


def _team(plan: rows.RowPlan, x: Array, device: Device) -> tuple[str]:
    return (plan.team,)


def _team_and_ahead(plan: rows.RowPlan, x: Array, device: Device) -> tuple[str, int]:
    """While a lone block computes, only a prefetch can keep its SM's share of the memory busy."""
    ahead = int(_AHEAD_OF_L2 * device.l2_bytes) // (x.shape[1] * x.itemsize)
    return plan.team, ahead if plan.is_lone(device) else 0


def _known_width(plan: rows.RowPlan, x: Array, device: Device) -> tuple[int]:
    return (x.shape[1] if x.shape[1] <= _UNROLLED_WIDTH else 0,)


_LADDER = (
    ("naive", "the formula as written, which overflows", EVERY_CARD, _streaming(1)),
    ("three_passes", "subtract the maximum first", EVERY_CARD, _streaming(1)),
    ("online", "the maximum and the sum in one pass", EVERY_CARD, _streaming(1)),
    ("warp", "a warp for each row", EVERY_CARD, _streaming(WARP)),
    (
        "on_chip",
        "read the row once, and hold it",
        EVERY_CARD,
        _holding(_block_for_each, "a block", _team),
    ),
    (
        "cluster",
        "several blocks share a long row",
        Needs(dict.fromkeys(FLOATS, rows.FIRST_WITH_CLUSTERS)),
        _holding(_cluster_for_each, "a cluster", _team_and_ahead),
    ),
    ("split", "pieces of a row meet between launches", EVERY_CARD, _split),
    (
        "narrow",
        "many short rows move as one",
        EVERY_CARD,
        _holding(_thread_for_each, "a thread", _known_width),
    ),
)

RUNGS = tuple(
    SoftmaxRung(name, idea, f"softmax/{number:02}_{name}.cu", needs, launch)
    for number, (name, idea, needs, launch) in enumerate(_LADDER, start=1)
)
