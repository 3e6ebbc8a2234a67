"""The rungs of the attention ladder that need a Hopper card, their tiles, and their launches."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tcutils.ops.attention_problem import HOPPER, AttentionRung, Problem
from tcutils.ops.ladder import instance
from tcutils.runtime import backend
from tcutils.runtime.configuration import ceil_div
from tcutils.runtime.devices import Device
from tcutils.runtime.kernel import Kernel
from tcutils.runtime.module import template_id
from tcutils.runtime.values import NULL, Array, Struct, TensorMap
from tcutils.sim.types import WARP, round_up

_PANEL = 64  # values in one swizzled row of 128 bytes
_CONSUMER_ROWS, _WARP_ROWS = 64, 16
_BARRIER_BYTES = 3 * 1024  # those of each ring are padded to the alignment of its tiles
_START_UP = 128  # starting and ending a job costs about as much as this many keys


def panels(array: Array, rows: int) -> TensorMap:
    """The map that a TmaTile of so many rows is copied by."""
    return TensorMap(array, (1, 1, rows, _PANEL), swizzle=128)


class Tiles(NamedTuple):
    """A block has BM queries and takes BN keys at a time. The rest are the lengths of its rings."""

    BM: int
    BN: int
    stages: int
    query_stages: int

    @property
    def threads(self) -> int:
        return (self.BM // _CONSUMER_ROWS + 1) * 4 * WARP

    def shared_bytes(self, dim: int) -> int:
        panels = ceil_div(dim, _PANEL)
        rows = self.query_stages * self.BM + 2 * self.stages * self.BN
        return 2 * _PANEL * (rows * panels + self.BM * min(panels, 2)) + _BARRIER_BYTES

    def jobs(self, problem: Problem) -> int:
        return problem.batch * problem.heads * ceil_div(problem.queries, self.BM)

    def scores_of_busiest_sm(self, problem: Problem, sms: int) -> float:
        """Roughly, and with those that overhang an edge or the mask."""
        last_queries = np.arange(self.BM, problem.queries + self.BM, self.BM)
        ends = np.clip(last_queries + problem.offset, 1, problem.keys)
        keys = -(-ends // self.BN) * self.BN + _START_UP
        # The last round ends unevenly unless there are short jobs to fill it with.
        rounds = self.jobs(problem) / sms
        return float(self.BM * max(keys.max(), rounds * keys.mean() + -rounds % 1 * keys.min()))

    def struct(self, problem: Problem, band: int = 1) -> Struct:
        """The HopperAttention of kernels/attention/hopper.cuh."""
        return Struct(
            q=panels(problem.q, self.BM),
            k=panels(problem.k, self.BN),
            v=panels(problem.v, self.BN),
            out=panels(problem.out, _WARP_ROWS),
            lse=NULL if problem.lse is None else problem.lse,
            mask=problem.mask(),
            scale=np.float32(problem.scale),
            batches=np.int32(problem.batch),
            heads=np.int32(problem.heads),
            queries=np.int32(problem.queries),
            group=np.int32(problem.heads // problem.kv_heads),
            band=np.int32(band),
        )


# By the largest head size that they serve, each with its time per score on an H100, relative to
# that of two consumers.
TILINGS = {
    64: {Tiles(64, 128, 3, 2): 1.4, Tiles(128, 128, 3, 2): 1.0, Tiles(192, 128, 3, 2): 0.85},
    128: {Tiles(64, 128, 2, 2): 1.4, Tiles(128, 128, 2, 2): 1.0, Tiles(192, 80, 3, 1): 0.93},
    192: {Tiles(64, 96, 2, 2): 1.4, Tiles(128, 96, 2, 1): 1.0},
    256: {Tiles(64, 64, 2, 2): 1.4, Tiles(128, 64, 2, 1): 1.0},
}


def tilings_for(problem: Problem) -> dict[Tiles, float]:
    return TILINGS[round_up(problem.dim, _PANEL)]


def times_for(problem: Problem, device: Device) -> dict[Tiles, float]:
    """How long each tiling should take, in units of a score of two consumers."""
    return {
        tiles: slowness * tiles.scores_of_busiest_sm(problem, device.sm_count)
        for tiles, slowness in tilings_for(problem).items()
    }


def tiles_for(problem: Problem, device: Device) -> Tiles:
    """Those that should finish first."""
    times = times_for(problem, device)
    return min(times, key=times.__getitem__)


def band_for(problem: Problem, tiles: Tiles, blocks: int) -> int:
    """The heads in a band of kernels/attention/job_schedule.cuh. A band lasts about two rounds."""
    if problem.offset >= problem.keys - 1:  # every query sees every key, so all jobs are alike
        return 1
    bands = max(1, round(tiles.jobs(problem) / (2 * blocks)))
    return ceil_div(problem.batch * problem.heads, bands)


@dataclass(frozen=True)
class Launcher:
    """A rung's `launch`."""

    persistent: bool = False
    tiles: Tiles | None = None  # in place of those that suit the problem
    consumer: str = "Consumer"  # a class template of the rung's source

    def _kernel(self, rung: AttentionRung, problem: Problem, tiles: Tiles) -> Kernel:
        block = template_id("Block", problem.dtype, round_up(problem.dim, 16), *tiles)
        consumer = template_id(self.consumer, block)
        return instance(rung.source, f"attention_{rung.name}", block, consumer)

    def __call__(self, rung: AttentionRung, problem: Problem) -> None:
        device = backend.device()
        tiles = self.tiles or tiles_for(problem, device)
        kernel, jobs = self._kernel(rung, problem, tiles), tiles.jobs(problem)
        block = tiles.threads, tiles.shared_bytes(problem.dim)
        if self.persistent:
            blocks = min(jobs, device.sm_count)
            argument = tiles.struct(problem, band_for(problem, tiles, blocks))
            kernel.dependent[(blocks, *block)](argument)
        else:
            kernel[(jobs, *block)](tiles.struct(problem))


def _too_wide(problem: Problem, _: Device) -> str | None:
    widest = max(TILINGS)
    return (
        f"it takes heads up to size {widest}, not {problem.dim}" if problem.dim > widest else None
    )


def _rung(number: int, name: str, idea: str, persistent: bool = False) -> AttentionRung:
    source = f"attention/{number:02}_{name}.cu"
    return AttentionRung(name, idea, source, HOPPER, Launcher(persistent), refusal=_too_wide)


RUNGS = (
    _rung(5, "warp_specialized", "TMA and wgmma, with a producer and consumers"),
    _rung(6, "overlap", "the softmax runs beside the last step's product"),
    _rung(7, "ping_pong", "the consumers take turns to start their products"),
    _rung(8, "persistent", "a block for each SM, with jobs dealt out evenly", persistent=True),
)


def variant(
    name: str, tiles: Tiles | None = None, source: str = "", consumer: str = "Consumer"
) -> AttentionRung:
    """One of these rungs, with tiles of your choice, or a consumer that another file defines."""
    rung = {rung.name: rung for rung in RUNGS}[name]
    assert isinstance(rung.launch, Launcher)
    launch = Launcher(rung.launch.persistent, tiles, consumer)
    return dataclasses.replace(rung, launch=launch, source=source or rung.source)
