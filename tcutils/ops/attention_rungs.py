"""The rungs of the attention ladder that need no Hopper card, and how each is launched."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass

from tcutils.ops.attention_problem import TENSOR_CORES, AttentionRung, Problem
from tcutils.ops.ladder import instance
from tcutils.ops.operands import EVERY_CARD
from tcutils.runtime import backend
from tcutils.runtime.arrays import empty
from tcutils.runtime.configuration import ceil_div
from tcutils.runtime.devices import Device
from tcutils.sim.types import WARP, round_up

_ROWS, _THREADS = 64, 128  # BM and kThreads of block_product.cuh
_PADDING = 8  # values at the end of each row of a HeadTile
_WIDEST_OUTPUT = 256  # columns of sums that a warp has registers for


def _grid(problem: Problem, rows: int, columns: int) -> tuple[int, int]:
    """For blocks that each make `rows` x `columns` of one head's output."""
    tiles = problem.batch * problem.heads * ceil_div(problem.queries, rows)
    return tiles, ceil_div(problem.dim, columns)


def _columns(problem: Problem) -> int:
    return 64 if problem.dim <= 64 else 128


def _three_kernels(rung: AttentionRung, problem: Problem) -> None:
    rows, columns = problem.batch * problem.heads * problem.queries, _columns(problem)
    scores, grid = empty((rows, problem.keys)), _grid(problem, _ROWS, columns)
    store_scores = instance(rung.source, "store_scores", problem.dtype)
    to_weights = instance(rung.source, "scores_to_weights", _THREADS)
    weigh_values = instance(rung.source, "weigh_values", problem.dtype, columns)
    store_scores[grid[0], _THREADS](problem.struct(), scores)
    to_weights[ceil_div(rows * WARP, _THREADS), _THREADS](
        scores, problem.lse, rows, problem.keys, problem.scale
    )
    weigh_values[grid, _THREADS](problem.struct(), scores)


def _tiled(rung: AttentionRung, problem: Problem) -> None:
    columns = _columns(problem)
    kernel = instance(rung.source, "attention_tiled", problem.dtype, columns)
    kernel[_grid(problem, _ROWS, columns), _THREADS](problem.struct())


@dataclass(frozen=True)
class Tiles:
    """A block has BM queries and takes BN keys at a time. Each of its warps has WM queries."""

    BM: int
    BN: int
    WM: int

    def shared_bytes(self, dim: int) -> int:
        whole, part = (width + _PADDING for width in _widths(dim))
        return 2 * ((self.BM + self.BN) * whole + self.BN * part)

    def launch(self, rung: AttentionRung, problem: Problem, options: Sequence[bool] = ()) -> None:
        whole, part = _widths(problem.dim)
        sizes = (self.BM, self.BN, self.WM, whole, part, *options)
        kernel = instance(rung.source, f"attention_{rung.name}", problem.dtype, *sizes)
        grid, threads = _grid(problem, self.BM, part), self.BM // self.WM * WARP
        kernel[grid, threads, self.shared_bytes(problem.dim)](problem.struct())


def _widths(dim: int) -> tuple[int, int]:
    """The columns that a block reads of a key, and those that it makes of the output."""
    parts = ceil_div(dim, _WIDEST_OUTPUT)
    return round_up(dim, 16), round_up(ceil_div(dim, parts), 16)


def _is_tiny(problem: Problem) -> bool:
    """Whether a head is so short that larger tiles, Hopper's too, would be mostly padding."""
    return max(problem.queries, problem.keys) <= 32


def has_many_heads(problem: Problem, device: Device) -> bool:
    """Whether a block for each head would be more than two for each SM."""
    return problem.batch * problem.heads > 2 * device.sm_count


def is_short(problem: Problem, device: Device) -> bool:
    """Whether heads are all start and end, which blocks hide better if several share an SM."""
    one_tile = max(problem.queries, problem.keys) <= 64 and problem.dim <= 128
    return _is_tiny(problem) or (one_tile and has_many_heads(problem, device))


def _large_tiles(dim: int) -> Tiles:
    """A warp of 32 queries uses each key twice, for as long as its registers hold their output."""
    if dim <= 160:
        return Tiles(128, 64 if dim <= 128 else 32, 32)
    return Tiles(128, 64 if dim <= _WIDEST_OUTPUT else 32, 16)


def tiles_for(problem: Problem, device: Device) -> Tiles | None:
    """The fastest tiles that fit in the card's shared memory."""
    choices = [Tiles(64, 64, 16), Tiles(64, 32, 16), Tiles(32, 16, 16)]
    fills_card = math.prod(_grid(problem, 128, _WIDEST_OUTPUT)) > 1.5 * device.sm_count
    fills_rows = round_up(problem.queries, 128) <= 1.2 * round_up(problem.queries, 64)
    if _is_tiny(problem):
        choices.insert(0, Tiles(32, 32, 16))
    elif fills_card and fills_rows:
        choices.insert(0, _large_tiles(problem.dim))
    limit = device.shared_bytes_per_block
    return next((tiles for tiles in choices if tiles.shared_bytes(problem.dim) <= limit), None)


def tuned(BM: int, WM: int, lazy: bool = True) -> AttentionRung:
    """The rung "cp_async" with BM queries for a block and WM for a warp, fading lazily or not."""
    launch = functools.partial(Tiles(BM, 64, WM).launch, options=[lazy])
    return dataclasses.replace(RUNGS[-1], launch=launch)


def _on_tensor_cores(rung: AttentionRung, problem: Problem) -> None:
    tiles = tiles_for(problem, backend.device())
    assert tiles, "the operator asks for a refusal first"
    tiles.launch(rung, problem)


def _too_wide(problem: Problem, device: Device) -> str | None:
    if tiles_for(problem, device):
        return None
    return f"heads of size {problem.dim} do not fit in the shared memory of the {device.name}"


RUNGS = (
    AttentionRung(
        "three_kernels",
        "the score matrix goes through memory",
        "attention/01_three_kernels.cu",
        EVERY_CARD,
        _three_kernels,
        aligned=False,
    ),
    AttentionRung(
        "tiled",
        "tiles of scores, with an online softmax",
        "attention/02_tiled.cu",
        EVERY_CARD,
        _tiled,
        aligned=False,
    ),
    AttentionRung(
        "mma",
        "tensor cores, with the weights in registers",
        "attention/03_mma.cu",
        TENSOR_CORES,
        _on_tensor_cores,
        refusal=_too_wide,
    ),
    AttentionRung(
        "cp_async",
        "keys and values arrive in the background",
        "attention/04_cp_async.cu",
        TENSOR_CORES,
        _on_tensor_cores,
        refusal=_too_wide,
    ),
)
