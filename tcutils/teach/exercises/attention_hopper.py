"""The exercises of "Attention on Hopper"."""

import re
from typing import Any

import numpy as np
import numpy.typing as npt

from tcutils.ops import Mismatch, check, poisoned
from tcutils.ops.attention_hopper import Tiles
from tcutils.ops.attention_problem import Problem
from tcutils.ops.attention_reference import reference
from tcutils.ops.checking import Widened
from tcutils.runtime.arrays import asarray
from tcutils.runtime.errors import KernelFault
from tcutils.runtime.kernel import Kernel
from tcutils.runtime.run import Run
from tcutils.runtime.simulation import simulate
from tcutils.sim.types import WARP
from tcutils.teach.grading import Budget, Exercise, Task, Trial, unwritten

_TILES, _DIM = Tiles(BM=128, BN=16, stages=2, query_stages=1), 64
_STEP_FLOPS = 4 * 64 * _TILES.BN * _DIM  # of one consumer's two products
_RINGS = "\n\nHere the rings see to all that, if every consumer acquires and releases every stage."


def _head(queries: int, keys: int) -> list[npt.NDArray[Any]]:
    random = np.random.default_rng(keys)
    shapes = [(1, 1, length, _DIM) for length in (queries, keys, keys)]
    return [random.standard_normal(shape).astype(np.float16) for shape in shapes]


def _attend(
    kernel: Kernel, what: str, qkv: list[npt.NDArray[Any]], offset: int | None = None
) -> Run:
    """Checks one launch, which is causal if it has an offset."""
    q, k, v = map(asarray, qkv)
    out, scale, causal = poisoned(q.shape, q.dtype), _DIM**-0.5, offset is not None
    problem = Problem(q, k, v, out, None, scale, causal, offset or 0)
    configuration = _TILES.jobs(problem), _TILES.threads, _TILES.shared_bytes(_DIM)
    try:
        with simulate() as run:
            kernel[configuration](_TILES.struct(problem))
        check(out, reference(q, k, v, causal, scale, offset or 0)[0])
    except (KernelFault, Mismatch) as error:
        advice = _RINGS if str(error).startswith("Deadlock") else ""
        raise Mismatch(f"It fails on {what}.\n\n{error}{advice}") from None
    return run


def _late_fade(kernel: Kernel) -> str:
    keys = 3 * _TILES.BN
    _attend(kernel, "random numbers", _head(70, keys))
    for favourite in (1, keys // 2, keys - 2):
        q, k, v = _head(70, keys)
        q[..., 0], k[:, :, favourite, 0] = 4, 30
        _attend(kernel, f"{keys} keys, of which all queries favour number {favourite}", [q, k, v])
    return "Right wherever the largest score comes."


def _skip(kernel: Kernel) -> str:
    _attend(kernel, "40 keys with no mask", _head(128, 40))
    _attend(kernel, "a query_offset of 17", _head(100, 117), 17)
    _attend(kernel, "a query_offset of -70", _head(128, 58), -70)
    run = _attend(kernel, "128 positions under a causal mask", _head(128, 128), 0)
    steps, needed = run.counts.flops // _STEP_FLOPS, (64 + 128) // _TILES.BN
    if steps > needed:
        raise Mismatch(
            f"The results are right, but on 128 positions the two consumers do {steps} steps of "
            f"arithmetic between them, and {needed} would be enough."
        )
    return f"Right, with {steps} steps of arithmetic on 128 positions."


def _powers(what: str, exponents: npt.ArrayLike) -> Trial:
    x = np.asarray(exponents, np.float32)
    y = np.exp2(x.astype(np.float64))
    # A weight too small to be a normal float does not count, but a masked one must be exactly 0.
    slack = np.where(x == -np.inf, 0, np.maximum(2.0**-11 * y, 2.0**-126))
    return Trial(what, x.size // WARP, WARP, (x, unwritten(x.size)), Widened(y, slack=slack))


def _needs_no_special_unit(kernel: Kernel, _: Run) -> str:
    if found := re.search(r"\b(MUFU|F2I|I2F|F2F|FRND)\b", kernel.sass()):
        raise Mismatch(f"But its machine code has {found[0]}, which is as slow as the exponential.")
    return "It leaves the special function units alone."


EXERCISES = (
    Task("attention_hopper/late_fade", _late_fade),
    Task("attention_hopper/skip", _skip),
    Exercise(
        "attention_hopper/exp2",
        lambda: [
            _powers("exponents from -1 to 1", np.linspace(-1, 1, 8 * WARP)),
            _powers("exponents from -140 to 8", np.linspace(-140, 8, 32 * WARP)),
            _powers("huge negative exponents", -np.geomspace(100, 1e38, WARP)),
            _powers("masked scores", np.resize([-np.inf, 0], WARP)),
        ],
        (Budget("Instructions", ("instructions",), 40, "A short polynomial is enough."),),
        requirements=(_needs_no_special_unit,),
    ),
)
