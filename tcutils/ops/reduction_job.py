"""What a reduction is asked to do, and the sizes that the plans of its kernels share."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from tcutils.ops.ladder import CppType, instance
from tcutils.ops.matrices import CHUNK
from tcutils.runtime.arrays import empty
from tcutils.runtime.configuration import even_share
from tcutils.runtime.kernel import Kernel
from tcutils.runtime.values import Array, Struct

THREADS = 256
LOADS, LONG_LOADS = 4, 8  # that a thread has in flight; more where there is plenty to read
TILE_BYTES = THREADS * LOADS * CHUNK  # that a block copies to shared memory
# Work is split until there are about this many blocks, which is enough for any card. No plan
# depends on the card, so neither does the order of a sum.
BLOCKS = 512
UNSPLIT_TURNS = 4  # one block does this many turns of its loop sooner than several could meet


@dataclass(frozen=True)
class Reducer:
    """A struct of kernels/reduction/reducers.cuh."""

    cpp: str | CppType
    state_words: int  # of four bytes


@dataclass(frozen=True)
class Job:
    """Reduce the middle axis of `x`, as (outer, n, inner), into `out`.

    Both are contiguous, unless `x` has a `pitch` or the job is for `reduction_strided`.
    """

    reducer: Reducer
    x: Array
    outer: int
    n: int
    inner: int
    divisor: float
    out: Array
    pitch: int | None = None  # from `reduction_rows.pitch_of`

    def kernel(self, source: str, name: str, *more: int | str) -> Kernel:
        return instance(source, name, self.x.dtype, self.out.dtype, self.reducer.cpp, *more)

    @property
    def rows(self) -> Struct:
        """`x` as a Pitched (kernels/reduction/fold.cuh), if `inner` is 1."""
        return Struct(data=self.x, pitch=np.int64(self.n if self.pitch is None else self.pitch))

    def partials(self, each: int) -> Array:
        """Room for `each` partial results of every result."""
        return empty(each * self.out.size * self.reducer.state_words)


def parts_for(groups: int, turns: int) -> int:
    """How many blocks should share the `turns` of each of `groups` independent pieces of work."""
    if turns <= UNSPLIT_TURNS or groups >= BLOCKS:
        return 1
    return even_share(turns, BLOCKS // groups)
