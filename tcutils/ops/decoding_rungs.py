"""The rungs of the decoding ladder, and how each is launched."""

from __future__ import annotations

import abc
import contextlib
import dataclasses
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from tcutils.ops import operands
from tcutils.ops.attention_problem import TENSOR_CORES, Problem, heads
from tcutils.ops.decoding_cache import LONGEST, Cache, PerSequence
from tcutils.ops.ladder import Needs, Rung, instance
from tcutils.ops.operands import EVERY_CARD
from tcutils.runtime import backend
from tcutils.runtime.arrays import empty
from tcutils.runtime.configuration import ceil_div, even_share, next_power_of_two
from tcutils.runtime.devices import Device
from tcutils.runtime.dtypes import DType
from tcutils.runtime.errors import Unsupported
from tcutils.runtime.kernel import Kernel
from tcutils.runtime.values import NULL, Array, Struct
from tcutils.sim.types import WARP

WIDEST, _WIDEST_TILE = 1024, 256  # head sizes: on CUDA cores, and on tensor cores
LONGEST_GRID_AXIS = 65_535  # of y and z, which count KV heads and splits
_TILE = 16  # rows, and keys, that a warp takes at once
_TEAM_THREADS, _MERGE_THREADS = 256, 128
_PARTIAL_BYTES = 32  # for four columns
_CUT_BYTES, _CUT_LANES = 8, 8
_LONG_WALK = 2048 * 128  # values of keys, which take a block several times what balancing costs


@dataclass(frozen=True, eq=False)
class Step:
    """One call. For a rung, rows are whole, aligned chunks, and `out` overlaps no input."""

    q: Array  # (batch, kv_heads, group, dim)
    cache: Cache
    lengths: PerSequence
    out: Array
    scale: float
    # For attention, a head has several rows, of which row i sees the keys up to i + offset.
    rows_per_head: int = 1
    offset: int = LONGEST
    lse: Array | None = None

    @property
    def dtype(self) -> DType:
        return np.dtype(self.q.dtype)

    @property
    def dim(self) -> int:
        return int(self.q.shape[3])

    @property
    def width(self) -> int:
        """The head size that a kernel is compiled for. Narrower heads are padded with zeros."""
        return max(64, next_power_of_two(self.dim))

    @property
    def group(self) -> int:
        """How many rows use each head of the cache."""
        return int(self.q.shape[2])

    @property
    def most_keys(self) -> int:
        """All that the host can know of the lengths."""
        return self.lengths.all if self.lengths.each is None else self.cache.capacity

    def grid(self, rows: int) -> tuple[int, int]:
        """The blocks of one split, if each takes `rows` of a group."""
        return len(self.q) * ceil_div(self.group, rows), self.q.shape[1]

    def struct(self, partials: Array | None) -> Struct:
        """The Decoding<T> of kernels/decoding/problem.cuh."""
        return Struct(
            q=heads(self.q),
            out=heads(self.out),
            cache=self.cache.struct(),
            lengths=self.lengths.struct(),
            partials=NULL if partials is None else partials,
            scale=np.float32(self.scale),
            rows_per_head=np.int32(self.rows_per_head),
            offset=np.int32(self.offset),
            lse=NULL if self.lse is None else self.lse,
        )


@dataclass(frozen=True, eq=False)
class DecodingRung(Rung, abc.ABC):
    splits: int | None = None  # None chooses by the shapes and the card

    def with_splits(self, splits: int) -> DecodingRung:
        """This rung, with each head's keys shared among just so many blocks."""
        if not 1 <= splits <= (1 if self.name == "per_head" else LONGEST_GRID_AXIS):
            raise ValueError(f"decode_attention rung {self.name!r} cannot make {splits} splits")
        return dataclasses.replace(self, splits=splits)

    @abc.abstractmethod
    def launch(self, step: Step, device: Device) -> None: ...

    def _kernel(self, step: Step, *arguments: int) -> Kernel:
        kernel = instance(self.source, f"decode_{self.name}", step.dtype, step.width, *arguments)
        return kernel.dependent


@dataclass(frozen=True, eq=False)
class OnCudaCores(DecodingRung):
    grouped: bool = False

    def launch(self, step: Step, device: Device) -> None:
        most = min(4, WIDEST // step.width) if self.grouped else 1  # as a lane has registers for
        rows = even_share(step.group, most)
        kernel = self._kernel(step, _TEAM_THREADS, *[rows] * self.grouped)
        wanted = 2 * device.sm_count // math.prod(step.grid(rows))
        splits = self.splits or max(1, min(wanted, ceil_div(step.most_keys, 128)))
        with _merging(step, splits) as problem:
            kernel[(*step.grid(rows), splits), _TEAM_THREADS](problem)


@dataclass(frozen=True, eq=False)
class OnTensorCores(DecodingRung):
    pipelined: bool = True

    def launch(self, step: Step, device: Device) -> None:
        grid = (*step.grid(_TILE), self.splits or _splits(step, device))
        kernel = self._configured(step, grid, device)
        with _merging(step, grid[2]) as problem:
            kernel(problem)

    def _configured(self, step: Step, grid: tuple[int, ...], device: Device) -> Callable[..., None]:
        """With large blocks if each has an SM to itself, and with small ones if not."""
        if step.width > _WIDEST_TILE:
            raise Unsupported(
                f"decode_attention rung {self.name!r} cannot run: it takes heads of up to "
                f"{_WIDEST_TILE} columns, not {step.dim}"
            )
        warps, stages = (8, 2) if math.prod(grid) <= device.sm_count else (4, 3)
        stages = stages if self.pipelined else 1
        tile_bytes = 2 * _TILE * step.width * step.dtype.itemsize

        def shared_bytes() -> int:  # a warp's results take a little more room than one tile
            return warps * max(stages * tile_bytes, tile_bytes + 1024)

        while shared_bytes() > device.shared_bytes_per_block:
            warps, stages = (warps, 2) if stages > 2 else (warps // 2, stages)
        kernel = self._kernel(step, warps, *[stages] * self.pipelined)
        return kernel[grid, warps * WARP, shared_bytes()]


@dataclass(frozen=True, eq=False)
class Balanced(OnTensorCores):
    """Its splits are of the whole batch's keys, and not of each sequence's."""

    def launch(self, step: Step, device: Device) -> None:
        batch, kv_heads = step.q.shape[:2]
        parts, pieces = ceil_div(step.group, _TILE), step.group * step.dim // 4
        # Narrow heads, and many starts and ends, need a second block to keep an SM's loads coming.
        crowded = step.width == 64 or math.prod(step.grid(_TILE)) > 8 * device.sm_count
        splits = self.splits or max(1, (1 + crowded) * device.sm_count // (parts * kv_heads))
        kernel = self._configured(step, (parts, kv_heads, splits), device)
        problem = step.struct(empty((kv_heads * pieces, batch + splits, _PARTIAL_BYTES), np.uint8))
        cuts = empty((splits, _CUT_BYTES), np.uint8)
        kernel(problem, cuts)
        grid = (ceil_div(pieces * _CUT_LANES, _MERGE_THREADS), kv_heads, splits)
        merge = instance("decoding/merge_cuts.cu", "merge_cuts", step.dtype, _CUT_LANES)
        merge.dependent[grid, _MERGE_THREADS](problem, cuts)


def _splits(step: Step, device: Device) -> int:
    """The fewest that keep the memory busy to the end, which takes nearly half of the SMs."""
    blocks, sms = math.prod(step.grid(_TILE)), device.sm_count
    if blocks > sms:
        most = step.most_keys * step.width // 2**16  # a shorter split is not worth its merge
    else:
        most = ceil_div(step.most_keys, 128) if step.most_keys > 256 else 1
        if step.width == 64 or step.group > _TILE:  # more work for each byte needs every SM
            return min(most, sms // blocks)
    for splits in range(1, most):
        full_waves, last_wave = divmod(blocks * splits - 1, sms)
        if full_waves >= 3 or last_wave + 1 >= sms * 7 // 16:
            return splits
    return max(most, 1)


@contextlib.contextmanager
def _merging(step: Step, splits: int) -> Iterator[Struct]:
    """The argument for a kernel whose splits, if there are several, are merged afterwards."""
    if splits == 1:
        yield step.struct(None)
        return
    pieces = step.q.size // 4
    yield (problem := step.struct(empty((pieces, splits, _PARTIAL_BYTES), np.uint8)))
    lanes, kv_heads = min(WARP, next_power_of_two(splits)), step.q.shape[1]
    grid = (ceil_div(pieces // kv_heads * lanes, _MERGE_THREADS), kv_heads)
    kernel = instance("decoding/merge.cu", "merge_splits", step.dtype, lanes)
    kernel.dependent[grid, _MERGE_THREADS](problem, splits)


_LADDER: tuple[tuple[str, str, Needs, Callable[..., DecodingRung]], ...] = (
    ("per_head", "a block for each query head", EVERY_CARD, partial(OnCudaCores, splits=1)),
    ("split", "several blocks share a head's keys", EVERY_CARD, OnCudaCores),
    ("grouped", "one read for a group of heads", EVERY_CARD, partial(OnCudaCores, grouped=True)),
    ("tensor_cores", "heads are rows", TENSOR_CORES, partial(OnTensorCores, pipelined=False)),
    ("pipelined", "each warp has a ring of tiles", TENSOR_CORES, OnTensorCores),
    ("paged", "look pages up a turn early", TENSOR_CORES, OnTensorCores),
    ("early_start", "prefetch while the kernel before ends", TENSOR_CORES, OnTensorCores),
    ("balanced", "equal shares of a batch of unequal lengths", TENSOR_CORES, Balanced),
)
RUNGS = {
    name: make(name, idea, f"decoding/{number:02}_{name}.cu", needs)
    for number, (name, idea, needs, make) in enumerate(_LADDER, start=1)
}


def choose(step: Step, device: Device) -> DecodingRung:
    if TENSOR_CORES.unmet(step.dtype, device) or step.width > _WIDEST_TILE:
        return RUNGS["grouped"]
    may_differ = step.lengths.each is not None and len(step.q) > 1
    if may_differ and step.most_keys * step.width > _LONG_WALK * _splits(step, device):
        return RUNGS["balanced"]
    one_wave = math.prod(step.grid(_TILE)) <= device.sm_count  # later waves cannot start early
    return RUNGS["early_start" if one_wave and step.cache.table is None else "pipelined"]


def serves(problem: Problem, device: Device) -> bool:
    """Whether a call of `tc.ops.attention` has so few queries that it is better run as decoding."""
    if problem.kv_heads > LONGEST_GRID_AXIS:
        return False
    if TENSOR_CORES.unmet(problem.dtype, device) or problem.dim > _WIDEST_TILE:
        return problem.queries == 1 and problem.dim <= WIDEST
    return problem.queries == 1 or (problem.queries <= _TILE and problem.keys >= 256)


def launch(problem: Problem) -> None:
    """Run a call that `serves` accepts, once its rows are whole, aligned chunks."""
    cache, lengths = Cache(problem.k, problem.v), PerSequence(None, problem.seen_keys)
    in_groups = (problem.batch, problem.kv_heads, -1, problem.dim)
    with operands.writing(problem.out) as out:
        q, out = operands.contiguous(problem.q).reshape(in_groups), out.reshape(in_groups)
        mask = problem.queries, problem.offset
        step = Step(q, cache, lengths, out, problem.scale, *mask, problem.lse)
        device = backend.device()
        choose(step, device).launch(step, device)
