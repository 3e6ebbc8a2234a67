"""The faults of a single access: out of bounds, misaligned, or through a wild pointer."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from .errors import KernelFault
from .explain import VERBS, fault, others
from .naming import Named
from .types import Array

if TYPE_CHECKING:
    from .machine import Machine
    from .spaces import Site

_GUARD = (
    "Check the index, and guard the access with a test such as `if (i < n)`: a launch usually has "
    "more threads than there are elements."
)
_NEGATIVE = "Check the index: look for a subtraction that goes below 0, or an int that overflows."
_WRAPPED = (
    "An unsigned index that goes below 0 wraps round to about 4 billion, and threadIdx and "
    "blockIdx are unsigned. Keep the index in an `int`, and test that it is not negative."
)
_SHARED = (
    "Check the index against the declared size. A shared array belongs to one block, so it is "
    "usually indexed with threadIdx, not with a thread's place in the whole grid."
)
_DYNAMIC = (
    "An `extern __shared__` array has the size given at the launch, in bytes, as in "
    "`kernel[grid, block, shared_bytes]`. Check that size, and the index."
)


def _who(m: Machine, site: Site, threads: Array) -> str:
    return f"{m.thread_name(threads[0])} {VERBS[site.kind]}"


def out_of_bounds(
    m: Machine, site: Site, array: Named, address: int, threads: Array
) -> KernelFault:
    element = array.element(address)
    if site.width > array.itemsize:
        element = f"{site.width // array.itemsize} elements starting at {element}"
    if (address - array.base) // array.itemsize >> 31 == 1:
        cure = _WRAPPED
    elif array.dynamic:
        cure = _DYNAMIC
    elif address < array.base:
        cure = _NEGATIVE
    else:
        cure = _GUARD if m.launch.program.memory.near(array.base) else _SHARED
    what = (
        f"Out of bounds: {_who(m, site, threads)} {element}, but {array.name} has {array.extent}."
        f"{others(len(np.unique(threads)))}"
    )
    return fault("out-of-bounds", what, [site.instruction], cure)


def outside_stack(m: Machine, site: Site, threads: Array) -> KernelFault:
    what = (
        f"Out of bounds: {_who(m, site, threads)} outside its local arrays.{others(len(threads))}"
    )
    cure = "Check the index against the size that the array is declared with."
    return fault("out-of-bounds", what, [site.instruction], cure)


def wild_pointer(m: Machine, site: Site, address: int, threads: Array) -> KernelFault:
    pointer = "a null pointer" if 0 <= address < 1 << 32 else "a pointer that leads to no array"
    what = f"Out of bounds: {_who(m, site, threads)} through {pointer}.{others(len(threads))}"
    cure = (
        "Check that the pointer was given an array that still exists, and that no huge or "
        "uninitialised index is added to it."
    )
    return fault("out-of-bounds", what, [site.instruction], cure)


def misaligned(
    m: Machine, site: Site, array: Named, address: int, thread: int, multiple: int = 0
) -> KernelFault:
    multiple = multiple or site.width
    what = (
        f"Misaligned access: {m.thread_name(thread)} {VERBS[site.kind]} memory starting at "
        f"{array.element(address)}, which is {address % multiple} bytes past a multiple of "
        f"{multiple}."
    )
    cure = (
        f"This access must start at a multiple of {multiple} bytes. Check the index and the length "
        f"of a row, or move the parts one by one. A shared array needs `__align__({multiple})` too."
    )
    return fault("misaligned", what, [site.instruction], cure)
