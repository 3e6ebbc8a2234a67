"""The rungs of LayerNorm, RMSNorm and BatchNorm, and how each is launched."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from tcutils.ops import reduction_rungs, rows
from tcutils.ops.ladder import CppType, Needs, Rung, instance
from tcutils.ops.matrices import CHUNK
from tcutils.ops.operands import EVERY_CARD, FLOATS
from tcutils.ops.reduction_job import Job, Reducer
from tcutils.paths import KERNELS
from tcutils.runtime.arrays import empty
from tcutils.runtime.configuration import ceil_div, next_power_of_two
from tcutils.runtime.devices import Device
from tcutils.runtime.module import template_id
from tcutils.runtime.values import NULL, Array, Struct
from tcutils.sim.types import WARP

_THREADS, _MOST_THREADS = 256, 1024
_WARP_BLOCK = 128  # threads in a block whose teams are warps, or parts of them
_TURNS, _MOST_TURNS = 4, 8  # packs for each thread: where there is a choice, and in registers
_WIDEST_ONE_BY_ONE = 2**22  # a float32 sum that takes more terms, one at a time, drifts
_FOR_A_BLOCK, _FOR_A_CLUSTER = 2**16, 2**20  # bytes: the longest rows that `auto` gives them
_LEAST_PITCH = 4096  # bytes, so that a warp's packs are nearly always neighbours


@dataclass(frozen=True)
class Rows:
    """A call of LayerNorm or RMSNorm, with every array contiguous."""

    x: Array
    weight: Array | None
    bias: Array | None
    eps: float
    y: Array

    @property
    def width(self) -> int:
        return int(self.x.shape[-1])

    @property
    def count(self) -> int:
        return int(self.x.size) // self.width

    @property
    def pack(self) -> int:
        """Values in 16 bytes if every row and vector is made of such aligned packs, or else 1."""
        whole = self.width * self.x.itemsize % CHUNK == 0
        return _pack(self.x, self.y, self.weight, self.bias) if whole else 1

    @property
    def arguments(self) -> tuple[int, Array, Struct, float, Array]:
        affine = Struct(weight=_pointer(self.weight), bias=_pointer(self.bias))
        return self.width, self.x, affine, self.eps, self.y


@dataclass(frozen=True, eq=False)
class RowsRung(Rung):
    # Called with the file, the kernel's name, the call and the card.
    launch: Callable[[str, str, Rows, Device], None]
    takes: Callable[[Rows, Device], bool] = lambda _, __: True  # whether rows can be so long


def _one_by_one(source: str, name: str, call: Rows, _: Device) -> None:
    instance(source, name, call.x.dtype)[call.count, _THREADS](*call.arguments)


def _in_packs(source: str, name: str, call: Rows, _: Device) -> None:
    threads = min(ceil_div(call.width, call.pack * _TURNS * WARP) * WARP, _MOST_THREADS)
    instance(source, name, call.x.dtype, call.pack)[call.count, threads](*call.arguments)


def _on_chip(source: str, name: str, call: Rows, device: Device) -> None:
    plan = _in_registers(call) or rows.in_block(call.width, call.x.dtype, device)
    assert plan
    held, shared_bytes = _holder(call, plan)
    blocks, threads, _ = plan.launch(call.count)
    kernel = instance(source, name, call.x.dtype, plan.team, held)
    kernel.dependent[blocks, threads, shared_bytes](call.count, *call.arguments)


def _in_registers(call: Rows) -> rows.RowPlan | None:
    """None unless the rows are whole, aligned packs, and a block's registers can hold one."""
    packs = call.width // call.pack
    if call.pack == 1 or packs > _MOST_THREADS * _MOST_TURNS:
        return None
    if packs <= WARP * _TURNS:
        wanted = max(ceil_div(packs, _TURNS), min(packs, 4))  # a load covers whole sectors
        lanes = next_power_of_two(wanted)
        team, turns = f"FixedTeam<{lanes}>", ceil_div(packs, lanes)
        return rows.RowPlan(team, _WARP_BLOCK, turns, rows_per_block=_WARP_BLOCK // lanes)
    # While it can, a block stays small enough for two to share an SM, and cover each other's waits.
    turns = min(max(ceil_div(packs, _MOST_THREADS // 2), _TURNS), _MOST_TURNS)
    threads = ceil_div(packs, turns * WARP) * WARP
    return rows.RowPlan(f"FixedTeam<{threads}>", threads, ceil_div(packs, threads))


def _cluster(source: str, _: str, call: Rows, device: Device, *, centred: bool) -> None:
    plan = _in_cluster(call, device)
    assert plan
    held, shared_bytes = _holder(call, plan)
    kernel = instance(source, "norm_cluster", call.x.dtype, centred, plan.team, held)
    blocks = call.count * plan.blocks_per_row
    kernel.dependent[blocks, plan.threads, shared_bytes](call.count, *call.arguments)


def _split(source: str, _: str, call: Rows, __: Device, *, centred: bool) -> None:
    reducer = Reducer(CppType("FindStatistics", (KERNELS / source,)).of(centred), state_words=3)
    reduction, statistics = reduction_rungs.RUNGS[-1], empty(call.count, np.int64)
    job = Job(reducer, call.x, call.count, call.width, 1, divisor=call.width, out=statistics)
    reduction.launch(reduction, job)

    plan = rows.RowPlan("BlockTeam", _THREADS, _TURNS)
    piece = plan.shared_bytes // call.x.itemsize
    held, shared_bytes = _holder(call, plan)
    kernel = instance(source, "norm_split", call.x.dtype, centred, held)
    blocks = call.count * ceil_div(call.width, piece)
    kernel[blocks, plan.threads, shared_bytes](*call.arguments, call.count, piece, statistics)


def _holder(call: Rows, plan: rows.RowPlan) -> tuple[str, int]:
    """The type that holds a team's values, and the shared memory that it needs."""
    if call.pack > 1 and plan.turns <= _MOST_TURNS:
        return template_id("RegisterRow", call.x.dtype, plan.team, plan.turns), 0
    return template_id("Row", call.x.dtype, plan.team), plan.shared_bytes


def _in_cluster(call: Rows, device: Device) -> rows.RowPlan | None:
    return rows.in_cluster(call.width, call.x.dtype, device, call.count)


def _short(call: Rows, _: Device) -> bool:
    return call.width <= _WIDEST_ONE_BY_ONE


def _fits(call: Rows, device: Device) -> bool:
    return bool(_in_registers(call) or rows.in_block(call.width, call.x.dtype, device))


def best(call: Rows, device: Device) -> str:
    """The rung that `auto` takes."""
    row_bytes = call.width * call.x.itemsize
    few = rows.are_few(call.count, call.width, call.x.dtype, device)
    for_a_cluster = row_bytes >= _FOR_A_BLOCK if few else row_bytes > _FOR_A_BLOCK
    longest = _FOR_A_CLUSTER if call.pack > 1 else _FOR_A_CLUSTER // 2
    if for_a_cluster and row_bytes <= longest and _in_cluster(call, device):
        return "cluster"
    return "on_chip" if _fits(call, device) else "split"


def _file(name: str) -> str:
    return f"normalisation/{name}.cu"


def _for_long_rows(*, centred: bool) -> tuple[RowsRung, ...]:
    return (
        RowsRung(
            "cluster",
            "several blocks share a long row",
            _file("09_cluster"),
            Needs(dict.fromkeys(FLOATS, rows.FIRST_WITH_CLUSTERS)),
            functools.partial(_cluster, centred=centred),
            lambda call, device: bool(_in_cluster(call, device)),
        ),
        RowsRung(
            "split",
            "a reduction, then a block for each piece",
            _file("10_split"),
            EVERY_CARD,
            functools.partial(_split, centred=centred),
        ),
    )


LAYER_NORM_RUNGS = (
    RowsRung(
        "two_pass",
        "the mean, then the variance",
        _file("01_two_pass"),
        EVERY_CARD,
        _one_by_one,
        _short,
    ),
    RowsRung("welford", "both in one pass", _file("02_welford"), EVERY_CARD, _one_by_one, _short),
    RowsRung("vectors", "16 bytes at a time", _file("03_vectors"), EVERY_CARD, _in_packs),
    RowsRung("on_chip", "read the row once", _file("04_on_chip"), EVERY_CARD, _on_chip, _fits),
    *_for_long_rows(centred=True),
)

RMS_NORM_RUNGS = (
    RowsRung("vectors", "16 bytes at a time", _file("05_rms_vectors"), EVERY_CARD, _in_packs),
    RowsRung("on_chip", "read the row once", _file("06_rms_on_chip"), EVERY_CARD, _on_chip, _fits),
    *_for_long_rows(centred=False),
)


@dataclass(frozen=True)
class Channels:
    """A call of BatchNorm, with every array contiguous. See kernels/normalisation/channels.cuh."""

    x: Array
    vectors: Sequence[Array]  # mean, variance, weight and bias, of which the last two may be None
    run: int
    eps: float
    relu: bool
    y: Array

    @property
    def count(self) -> int:
        return len(self.vectors[0])

    @property
    def arguments(self) -> tuple[int, Array, Struct, bool, Array]:
        names = ("mean", "variance", "weight", "bias")
        pointers = dict(zip(names, map(_pointer, self.vectors), strict=True))
        sizes = {"count": np.int64(self.count), "run": np.int64(self.run)}
        channels = Struct(**pointers, **sizes, eps=np.float32(self.eps))
        return self.x.size, self.x, channels, self.relu, self.y


@dataclass(frozen=True, eq=False)
class ChannelsRung(Rung):
    launch: Callable[[str, Channels], None]  # called with the file


def _scalar(source: str, call: Channels) -> None:
    kernel = instance(source, "batch_norm_scalar", call.x.dtype, call.vectors[0].dtype)
    kernel[ceil_div(call.x.size, _THREADS), _THREADS](*call.arguments)


def _columns(source: str, call: Channels) -> None:
    x, pack = call.x, _pack(call.x, call.y)
    band = _TURNS if call.run > pack else _MOST_TURNS  # more look-ups need more rows
    repeat = math.lcm(call.count * call.run, pack)
    pitch = min(repeat * ceil_div(_LEAST_PITCH, repeat * x.itemsize), ceil_div(x.size, pack) * pack)
    if x.size < 2 * band * pitch and call.run % (band * pack) == 0:
        pitch = call.run // band  # too few images to fill the bands, so each run makes one
    threads = ceil_div(x.size, pitch * band) * pitch // pack
    types = (x.dtype, call.vectors[0].dtype)
    kernel = instance(source, "batch_norm_columns", *types, pack, band)
    kernel[ceil_div(threads, _THREADS), _THREADS](*call.arguments, pitch)


BATCH_NORM_RUNGS = (
    ChannelsRung(
        "scalar", "a thread for each value", _file("07_batch_scalar"), EVERY_CARD, _scalar
    ),
    ChannelsRung(
        "columns", "a thread keeps its channels", _file("08_batch_columns"), EVERY_CARD, _columns
    ),
)


def _pack(x: Array, *others: Array | None) -> int:
    """How many values one access can move: 16 bytes' worth if all the arrays are aligned."""
    aligned = all(array is None or array.data.ptr % CHUNK == 0 for array in (x, *others))
    return CHUNK // x.itemsize if aligned else 1


def _pointer(array: Array | None) -> Array:
    return NULL if array is None else array
