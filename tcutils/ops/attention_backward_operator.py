"""`tc.ops.attention_backward`: its arguments, and the choice of a rung."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np
import numpy.typing as npt

from tcutils.ops import attention_reference, operands
from tcutils.ops.attention_arguments import causal_of, inputs, offset_of, scale_of
from tcutils.ops.attention_backward_reference import reference
from tcutils.ops.attention_backward_rungs import RUNGS, Backward, BackwardRung
from tcutils.ops.attention_layout import readable, writable
from tcutils.ops.attention_problem import Problem
from tcutils.ops.checking import check, poisoned
from tcutils.ops.elementwise_operator import fill
from tcutils.ops.ladder import Operator, name_of
from tcutils.runtime import backend
from tcutils.runtime.devices import Device
from tcutils.runtime.dtypes import DType
from tcutils.runtime.errors import Unsupported
from tcutils.runtime.memos import remembered
from tcutils.runtime.values import Array


class AttentionBackward(Operator[BackwardRung]):
    reference = staticmethod(reference)

    def __init__(self) -> None:
        super().__init__("attention_backward", RUNGS)

    @remembered
    def __call__(
        self,
        grad: Any,
        q: Any,
        k: Any,
        v: Any,
        result: Any,
        lse: Any,
        causal: bool = False,
        scale: float | None = None,
        query_offset: int = 0,
        *,
        rung: str | BackwardRung = "auto",
        out: Any = None,
    ) -> tuple[Array, Array, Array]:
        """The gradients (dq, dk, dv) of attention, given `grad`, the gradient of its result.

        `result` and `lse` are what `attention` returned with `return_lse`, for the same q, k, v,
        causal, scale and query_offset. `out`, if given, is three arrays.

        Workspace: 8 bytes for each query; for the rung "wgmma", dq in float32; where there are few
        keys, parts of dk and dv; a copy of any array whose rows are not contiguous, or on tensor
        cores not whole, aligned chunks of 16 bytes.
        """
        q, k, v = inputs(self.name, q, k, v)
        forward = Problem(
            q,
            k,
            v,
            out=self._saved("result", result, q.shape, q.dtype),
            lse=self._saved("lse", lse, q.shape[:3], np.dtype(np.float32)),
            scale=scale_of(self.name, scale, q.shape[3]),
            causal=causal_of(self.name, causal),
            query_offset=offset_of(self.name, query_offset),
        )
        grad, gradients = self._saved("grad", grad, q.shape, q.dtype), self._outputs(out, q, k, v)
        problem, device = Backward(forward, grad, *gradients), backend.device()
        chosen = self._choose(rung, forward, device)
        _run(chosen, problem)
        dq, dk, dv = gradients if out is None else out
        return dq, dk, dv

    def _saved(self, name: str, data: Any, shape: tuple[int, ...], dtype: DType) -> Array:
        array = operands.floats(self.name, name, data)
        if array.dtype != dtype:
            raise TypeError(f"{self.name} needs {name} in {dtype}, but it is {array.dtype}")
        if array.shape != shape:
            raise ValueError(f"{self.name} needs {name} of shape {shape}, but it has {array.shape}")
        return array

    def _outputs(self, out: Any, *like: Array) -> list[Array]:
        if out is not None and not (isinstance(out, tuple | list) and len(out) == len(like)):
            raise TypeError("out must be a tuple of three arrays, for dq, dk and dv")
        pairs = zip(out or (None,) * len(like), like, strict=True)
        arrays = [operands.output(self.name, given, x.shape, x.dtype) for given, x in pairs]
        starts = [x.data.ptr for x in arrays if x.size]
        if len(set(starts)) < len(starts):
            raise ValueError("out must be three different arrays, but two of them share memory")
        return arrays

    def _choose(self, rung: str | BackwardRung, forward: Problem, device: Device) -> BackwardRung:
        if rung == "auto":
            return next(
                each
                for each in reversed(self.ladder.values())
                if not each.needs.unmet(forward.dtype, device)
                and forward.dim <= each.widest(device)
            )
        named = self.resolve(rung, forward.dtype, device)
        if forward.dim > (widest := named.widest(device)):
            raise Unsupported(
                f"{self.name} rung {named.name!r} cannot run: on the {device.name} it takes heads "
                f"of size up to {widest}, not {forward.dim}"
            )
        return named

    def verify(
        self,
        rung: str | BackwardRung = "auto",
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
        grad, q = random.standard_normal((2, 1, 2, queries, dim)).astype(dtype)
        k, v = random.standard_normal((2, 1, 1, keys, dim)).astype(dtype)
        options = (causal, None, keys - queries)
        result, lse = attention_reference.reference(q, k, v, *options)
        arrays = (grad, q, k, v, result.values.astype(dtype), lse.values.astype(np.float32))
        with self._able_to_run(rung, dtype):
            out = [poisoned(x.shape, dtype) for x in (q, k, v)]
            self(*arrays, causal, query_offset=keys - queries, rung=rung, out=out)
        for gradient, expected in zip(out, reference(grad, q, k, v, *options), strict=True):
            check(gradient, expected)
        what = f"{queries} queries and {keys} keys of size {dim}" + ", causal," * causal
        return f"{name}: right on {what} in {dtype}"


def _run(rung: BackwardRung, problem: Backward) -> None:
    forward, aligned = problem.forward, rung.aligned
    # Keys that no query sees are never read, as in the forward pass, and have no gradient.
    seen = forward.seen_keys if forward.q.size else 0
    if seen:
        sources = (problem.grad, forward.q, forward.k[:, :, :seen], forward.v[:, :, :seen])
        grad, q, k, v, result = (readable(x, aligned) for x in (*sources, forward.out))
        lse = operands.contiguous(forward.lse)
        with (
            writable(problem.dq, aligned, grad, q, k, v) as dq,
            writable(problem.dk[:, :, :seen], aligned, grad, q, k, v) as dk,
            writable(problem.dv[:, :, :seen], aligned, grad, q, k, v) as dv,
        ):
            laid_out = dataclasses.replace(forward, q=q, k=k, v=v, out=result, lse=lse)
            rung.launch(rung, Backward(laid_out, grad, dq, dk, dv))
    else:
        fill(problem.dq, 0)
    if seen < forward.keys:
        fill(problem.dk[:, :, seen:], 0)
        fill(problem.dv[:, :, seen:], 0)


attention_backward = AttentionBackward()
