"""`tc.ops.attention`: its arguments, and the choice of a rung."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import numpy.typing as npt

from tcutils.ops import attention_hopper, attention_rungs, attention_split, decoding_rungs, operands
from tcutils.ops.attention_arguments import causal_of, inputs, offset_of, scale_of
from tcutils.ops.attention_layout import readable, writable
from tcutils.ops.attention_problem import AttentionRung, Problem
from tcutils.ops.attention_reference import reference
from tcutils.ops.checking import Expected, check, poisoned
from tcutils.ops.elementwise_operator import fill, mul
from tcutils.ops.ladder import Operator, name_of
from tcutils.runtime import backend
from tcutils.runtime.arrays import empty
from tcutils.runtime.devices import Device
from tcutils.runtime.errors import Unsupported
from tcutils.runtime.memos import remembered


class Attention(Operator[AttentionRung]):
    def __init__(self) -> None:
        super().__init__("attention", (*attention_rungs.RUNGS, *attention_hopper.RUNGS))

    @remembered
    def __call__(
        self,
        q: Any,
        k: Any,
        v: Any,
        causal: bool = False,
        scale: float | None = None,
        query_offset: int = 0,
        return_lse: bool = False,
        *,
        rung: str | AttentionRung = "auto",
        out: Any = None,
    ) -> Any:
        """softmax(scale · q kᵀ) v, for arrays of (batch, heads, sequence, dim) with any strides.

        `k` and `v` may have fewer heads than `q`, each serving a group of neighbouring query heads.
        If `causal`, query i sees only the keys up to i + `query_offset`. With `return_lse`, the
        result is a pair: the output, and the log-sum-exp of each query's scaled scores.

        Workspace: a copy of any array whose rows are not contiguous, or not whole, aligned chunks
        of 16 bytes (rungs 1 and 2 need no chunks); for the rung "three_kernels", 4 bytes for each
        score; where "auto" shares out the keys, 4 bytes for each element of each partial result.
        """
        q, k, v = inputs(self.name, q, k, v)
        if return_lse and not q.shape[3]:
            raise ValueError("attention has no log-sum-exp to return for heads of size 0")
        problem = Problem(
            q,
            k,
            v,
            out=operands.output(self.name, out, q.shape, q.dtype),
            lse=empty(q.shape[:3]) if return_lse else None,
            scale=scale_of(self.name, scale, q.shape[3]),
            causal=causal_of(self.name, causal),
            query_offset=offset_of(self.name, query_offset),
        )
        device = backend.device()
        named = None if rung == "auto" else self.resolve(rung, q.dtype, device)
        if q.size:
            self._run(problem, named, device)
        result = problem.out if out is None else out
        return (result, problem.lse) if return_lse else result

    def _run(self, problem: Problem, named: AttentionRung | None, device: Device) -> None:
        # The end of a cache, which no query sees, is never read: it may hold anything.
        seen = np.s_[:, :, : problem.seen_keys]
        problem = dataclasses.replace(problem, k=problem.k[seen], v=problem.v[seen])
        if not problem.keys:
            fill(problem.out, 0)
            if problem.lse is not None:
                fill(problem.lse, -math.inf)
            return
        problem = _with_positive_scale(problem)
        rung = named or attention_split.choose(problem, device)
        if not rung and decoding_rungs.serves(problem, device):
            _launch(decoding_rungs.launch, problem, aligned=True)
            return
        rung = rung or self._choose(problem, device)
        if reason := rung.refusal(problem, device):
            raise Unsupported(f"attention rung {rung.name!r} cannot run: {reason}")
        _launch(partial(rung.launch, rung), problem, rung.aligned)

    def _choose(self, problem: Problem, device: Device) -> AttentionRung:
        short = attention_rungs.is_short(problem, device)
        names = ["cp_async"] if short else ["persistent", "cp_async"]
        for rung in (self.ladder[name] for name in names):
            if not (rung.needs.unmet(problem.dtype, device) or rung.refusal(problem, device)):
                return rung
        return self.ladder["tiled"]

    @staticmethod
    def reference(
        q: Any,
        k: Any,
        v: Any,
        causal: bool = False,
        scale: float | None = None,
        query_offset: int = 0,
        return_lse: bool = False,
    ) -> Any:
        """The same in float64, for `tc.ops.check`."""
        both: tuple[Expected, Expected] = reference(q, k, v, causal, scale, query_offset)
        return both if return_lse else both[0]

    def verify(
        self,
        rung: str | AttentionRung = "auto",
        queries: int = 77,
        keys: int = 203,
        dim: int = 64,
        dtype: npt.DTypeLike = np.float16,
        causal: bool = True,
    ) -> str:
        """Check a rung on random input; on the simulator if this card cannot run it.

        Two query heads share a head of keys, and the last query is level with the last key.
        """
        name, dtype, random = name_of(rung), np.dtype(dtype), np.random.default_rng(0)
        shapes = ((1, 2, queries, dim), (1, 1, keys, dim), (1, 1, keys, dim))
        q, k, v = (random.standard_normal(shape).astype(dtype) for shape in shapes)
        arguments = (q, k, v, causal, None, keys - queries, True)
        with self._able_to_run(rung, dtype):
            results = self(*arguments, rung=rung, out=poisoned(q.shape, dtype))
        for result, expected in zip(results, self.reference(*arguments), strict=True):
            check(result, expected)
        what = f"{queries} queries and {keys} keys of size {dim}" + ", causal," * causal
        return f"{name}: right on {what} in {dtype}"


def _with_positive_scale(problem: Problem) -> Problem:
    """Kernels find a row's maximum before they scale it, so the scale's sign moves into q."""
    if (scale := float(np.float32(problem.scale))) > 0:
        return problem
    return dataclasses.replace(problem, q=mul(problem.q, float(np.sign(scale))), scale=-scale or 1)


def _launch(launch: Callable[[Problem], None], problem: Problem, aligned: bool) -> None:
    q, k, v = (readable(x, aligned) for x in (problem.q, problem.k, problem.v))
    with writable(problem.out, aligned, q, k, v) as out:
        launch(dataclasses.replace(problem, q=q, k=k, v=v, out=out))


attention = Attention()
