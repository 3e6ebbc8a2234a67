"""Putting a race into words."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from .errors import KernelFault
from .explain import VERBS, fault, line_of, wrap
from .ordering import Engine, time_of
from .types import WARP

if TYPE_CHECKING:
    from .decode import Instruction
    from .machine import Machine
    from .regions import Touch

_ENGINES = {
    Engine.COPY: (
        "an asynchronous copy",
        "Wait for the copy first (cp.async.wait_group, or __pipeline_wait_prior). A thread waits "
        "only for its own copies, so __syncthreads() must follow before other threads use them.",
    ),
    Engine.BULK: (
        "a TMA store",
        "The thread that started the store must commit it and wait for it "
        "(cp.async.bulk.wait_group), and then meet the other threads at a barrier.",
    ),
    Engine.TENSOR: (
        "a wgmma",
        "A wgmma reads shared memory until wgmma.wait_group has seen it finish. Wait for it "
        "before you release or refill its tiles.",
    ),
    Engine.MBARRIER: (
        "a TMA load",
        "Wait on the load's mbarrier first. If you do, check the parity of the wait, and that "
        "expect_tx counts every byte that is copied.",
    ),
}
_ONE_WARP = (
    "The threads of a warp are not sure to run in step. Put __syncwarp() or __syncthreads() "
    "between the two accesses."
)
_ONE_BLOCK = (
    "Put __syncthreads() between the two accesses, so that every thread of the block has done the "
    "first before any thread starts the second."
)
_EACH_TURN = " In a loop, that means a barrier in every turn."
_STILL_NEEDED = (
    "One thread changes an element that another still needs. Read into a variable, call "
    "__syncthreads(), and then write; or, to add into one place, use atomicAdd."
)
_NEXT_TURN = " In a loop, a second barrier must keep the next turn from overwriting too early."
_TWO_BLOCKS = (
    "Blocks run in any order, and __syncthreads() does not reach across them. Give each block its "
    "own elements: does the index use blockIdx, and is a loop's stride the whole grid? If blocks "
    "must share one, add into it with atomicAdd, or split the work into two launches."
)
_ONE_CLUSTER = "Put a cluster barrier, such as cluster.sync(), between the two accesses."
_FLAG = " If a flag guards the data, call __threadfence() before setting it."
_SAME_ELEMENT = (
    "Two threads were given the same element: check the index, and the stride of any loop. If they "
    "are meant to share it, add into it with atomicAdd, or put __syncthreads() between a write and "
    "the reads."
)
_IN_PLACE = " If threads read their neighbours' elements, write the results to a second array."
_SKIPPED = (
    "Only some threads of the block reach the __syncthreads() in {}. Move it out of any `if` or "
    "loop that the others skip, and put the condition around the work alone."
)
_SAME_PLACE = (
    "Give each thread an element of its own (check the index), or let them combine their values "
    "with an atomic such as atomicAdd."
)
_REFILL = (
    "Before a buffer is filled again, every thread that uses it must be done with it: put a "
    "barrier between its last use and the next copy."
)


@dataclass(frozen=True)
class _Party:
    instruction: Instruction
    engine: Engine
    serial: int
    thread: int
    name: str


def _party(m: Machine, stamp: int) -> _Party:
    engine, serial, thread = m.launch.agents.describe(int(stamp))
    name = _ENGINES[engine][0] if engine else m.geometry.thread_name(serial, thread)
    return _Party(m.launch.events[time_of(stamp)], engine, serial, thread, name)


def _element(m: Machine, touch: Touch, row: int, offset: int) -> str:
    array, address = touch.region.array_at(m, touch.site, touch.index[row] * touch.width + offset)
    return array.element(address)


def race(
    m: Machine, touch: Touch, row: int, offset: int, stamp: int, other_wrote: bool = True
) -> KernelFault:
    """The access in `row` of `touch` conflicts, `offset` bytes in, with an earlier `stamp`."""
    first, second = _party(m, stamp), _party(m, touch.agents[row] | touch.mark)
    element = _element(m, touch, row, offset)
    lines = [first.instruction, second.instruction]
    does = f"{second.name} {VERBS[touch.site.kind]}"
    if first.engine:
        what = (
            f"Missing wait: {does} {element} ({line_of(second.instruction)}) while {first.name} "
            f"may still be {'writing' if other_wrote else 'reading'} it ({line_of(lines[0])})."
        )
        return fault("async", what, lines, _ENGINES[first.engine][1])
    atomic = first.instruction.opcode in ("atom", "red")
    did = VERBS["atomic" if atomic else "store" if other_wrote else "load"]
    what = (
        f"Race in {touch.region.space} memory: {first.name} {did} {element} "
        f"({line_of(first.instruction)}) and {does} it ({line_of(second.instruction)}), with "
        "nothing to decide which comes first."
    )
    return fault("race", what, lines, _cure(m, touch, first, second, other_wrote))


def _cure(m: Machine, touch: Touch, first: _Party, second: _Party, other_wrote: bool) -> str:
    if second.engine:
        return _REFILL if touch.site.kind != "load" else _ONE_BLOCK
    if first.serial == second.serial and (barrier := _skipped_barrier(m, first, second)):
        return _SKIPPED.format(line_of(barrier))
    in_place = _IN_PLACE if _overwrites_input(touch, other_wrote) else ""
    if first.serial != second.serial:
        if touch.region.space == "shared":
            return _ONE_CLUSTER
        flags = any(i.site and i.site.watches for i in m.launch.kernel.instructions)
        return _TWO_BLOCKS + (_FLAG if flags else in_place)
    if touch.region.space == "global":
        return _SAME_ELEMENT + in_place
    same_line = first.instruction.location == second.instruction.location
    if same_line and other_wrote and touch.site.kind == "store":
        return _SAME_PLACE
    if same_line and not other_wrote:
        return _STILL_NEEDED
    backwards = second.instruction.location.line < first.instruction.location.line
    if m.geometry.warps == 1 or (first.thread // WARP == second.thread // WARP and _warpwise(m)):
        return _ONE_WARP
    if same_line:
        return _ONE_BLOCK + _EACH_TURN
    return _ONE_BLOCK + (_NEXT_TURN if backwards and not other_wrote else "")


def _overwrites_input(touch: Touch, other_wrote: bool) -> bool:
    """Whether a store hits what another thread has read, with each thread at its own element."""
    spread = len(np.unique(touch.index)) == len(touch.index) > 1
    return touch.site.kind == "store" and not other_wrote and spread


def _skipped_barrier(m: Machine, first: _Party, second: _Party) -> Instruction | None:
    """A barrier written between the accesses, at which others wait for the second thread."""
    barrier = m.held_at.get(first.serial - m.first)
    before, after = (party.instruction.location.line for party in (first, second))
    return barrier if barrier and before <= barrier.location.line <= after else None


def _warpwise(m: Machine) -> bool:
    """Whether the running code is confined to one warp of each block."""
    return len(m.lanes.warps) == len(m.lanes.blocks)


def missing_proxy_fence(m: Machine, touch: Touch, row: int, stamp: int) -> KernelFault:
    first, second = _party(m, stamp), _party(m, touch.agents[row] | touch.mark)
    what = (
        f"Missing fence: {first.name} writes {_element(m, touch, row, 0)} "
        f"({line_of(first.instruction)}), but {second.name} that reads it "
        f"({line_of(second.instruction)}) may not see the new value."
    )
    cure = (
        "TMA and wgmma reach shared memory by a path of their own. Let each writing thread execute "
        "fence.proxy.async after its stores and before the barrier."
    )
    return fault("async", what, [first.instruction, second.instruction], cure)


def note_same_value(m: Machine, touch: Touch, row: int, stamp: int) -> None:
    first, second = _party(m, stamp), _party(m, touch.agents[row] | touch.mark)
    note = (
        f"{line_of(second.instruction)}: {second.name} and {first.name} both write "
        f"{_element(m, touch, row, 0)}. They write the same value, so one of them would do."
    )
    m.launch.notes.setdefault(second.instruction.location.line, wrap(note))
