"""`tc.ops.cross_entropy`: softmax and the loss of a classifier, with its gradient if wanted."""

from __future__ import annotations

import contextlib
import numbers
from typing import Any

import numpy as np
import numpy.typing as npt

from tcutils.ops import operands
from tcutils.ops.checking import Expected, check, poisoned
from tcutils.ops.fusion_cross_entropy_rungs import RUNGS, Batch, Labels, LossRung, fastest, tally
from tcutils.ops.fusion_outputs import output_pair
from tcutils.ops.ladder import Operator, name_of
from tcutils.ops.softmax_operator import log_softmax, softmax
from tcutils.runtime import backend
from tcutils.runtime.arrays import empty, to_numpy
from tcutils.runtime.fallback import simulated_if_refused
from tcutils.runtime.memos import remembered
from tcutils.runtime.values import Array

_REDUCTIONS = ("mean", "sum", "none")
_LABEL_DTYPES = tuple(map(np.dtype, (np.int64, np.int32, np.uint8)))
_MOST_CLASSES = 2**30  # so that a column, and the step past it, fit in an int


class CrossEntropy(Operator[LossRung]):
    def __init__(self) -> None:
        super().__init__("cross_entropy", RUNGS)

    @remembered
    def __call__(
        self,
        logits: Any,
        labels: Any,
        *,
        ignore_index: int = -100,
        reduction: str = "mean",
        return_gradient: bool = False,
        rung: str | LossRung = "auto",
        out: Any = None,
    ) -> Any:
        """-log_softmax(logits)[label] for each example, reduced by "mean", "sum" or "none".

        As in PyTorch, the classes are along axis 1, or the only axis. A label that is out of range
        gives NaN. With `return_gradient`, the result and `out` are pairs: the loss, and its
        gradient with respect to the logits, which it may overwrite.

        Workspace: 4 bytes an example for a reduction, and a copy of any array that is not
        contiguous once its classes are put last.
        """
        logits = operands.floats(self.name, "logits", logits)
        labels = operands.floats(self.name, "labels", labels, _LABEL_DTYPES)
        _check_arguments(logits.shape, labels.shape, ignore_index, reduction)
        shape, gradient = labels.shape if reduction == "none" else (), None
        if not return_gradient:
            loss = operands.output(self.name, out, shape, logits.dtype)
        elif out is None:
            loss = empty(shape, logits.dtype)
            gradient = _classes_back(empty(_classes_last(logits).shape, logits.dtype))
        else:
            loss, gradient = output_pair(self.name, out, (shape, logits.shape), logits.dtype)
        named = None if rung == "auto" else self.resolve(rung, logits.dtype, backend.device())
        if loss.size:
            flat = Labels(operands.contiguous(labels).reshape(-1), int(ignore_index))
            self._run(named, logits, flat, reduction, loss, gradient)
        if out is not None:
            return tuple(out) if return_gradient else out
        return (loss, gradient) if return_gradient else loss

    def _run(
        self,
        named: LossRung | None,
        logits: Array,
        labels: Labels,
        reduction: str,
        loss: Array,
        gradient: Array | None,
    ) -> None:
        logits, device = operands.contiguous(_classes_last(logits)), backend.device()
        shape, mean = (labels.data.size, logits.shape[-1]), reduction == "mean"
        with contextlib.ExitStack() as outputs:
            result = outputs.enter_context(operands.writing(loss, logits, labels.data))
            of_all = None
            if gradient is not None:
                place = operands.writing(
                    _classes_last(gradient), logits, labels.data, in_place=True
                )
                gradient = outputs.enter_context(place).reshape(shape)
                of_all = tally(labels, None, None, mean) if mean else None
            losses = result if reduction == "none" else empty(shape[0])
            if losses.size:
                batch = Batch(logits.reshape(shape), gradient, losses, labels, of_all)
                rung = named or self.ladder[fastest(batch, device)]
                rung.launch(rung, batch, device)
            if reduction != "none":
                tally(labels, losses, result, mean)

    @staticmethod
    def reference(
        logits: Any,
        labels: Any,
        *,
        ignore_index: int = -100,
        reduction: str = "mean",
        return_gradient: bool = False,
    ) -> Any:
        """The same in float64, for `tc.ops.check`."""
        logits, labels = _classes_last(to_numpy(logits)), to_numpy(labels).astype(np.int64)
        classes, counted = logits.shape[-1], labels != ignore_index
        one_hot = (labels[..., None] == np.arange(classes)) & counted[..., None]
        weights = np.where(one_hot.any(-1), 1, np.where(counted, np.nan, 0))
        logs = log_softmax.reference(logits)
        assert logs.magnitude is not None
        losses = weights * np.where(one_hot, -logs.values, 0).sum(-1)
        sizes = np.where(one_hot, logs.magnitude, 0).sum(-1)
        with np.errstate(all="ignore"):
            share = 1 / counted.sum() if reduction == "mean" else 1
            if reduction != "none":
                losses, sizes = losses.sum() * share, sizes.sum() * share
            loss = Expected(np.asarray(losses), np.asarray(sizes), classes)
            if not return_gradient:
                return loss
            scale, shares = (
                np.where(counted, weights * share, 0)[..., None],
                softmax.reference(logits),
            )
            values, sizes = scale * (shares.values - one_hot), scale * (shares.magnitude + one_hot)
        return loss, Expected(_classes_back(values), _classes_back(sizes), classes)

    def verify(
        self,
        rung: str | LossRung = "auto",
        shape: tuple[int, int] = (7, 301),
        dtype: npt.DTypeLike = np.float32,
    ) -> str:
        """Check a rung's mean loss and its gradient, on random logits and some ignored labels."""
        random, dtype = np.random.default_rng(0), np.dtype(dtype)
        logits = (3 * random.standard_normal(shape)).astype(dtype)
        labels = random.integers(shape[1], size=shape[0])
        labels[1::3] = -100
        loss, gradient = self.reference(logits, labels, return_gradient=True)
        with simulated_if_refused(lambda: self(logits, labels, return_gradient=True, rung=rung)):
            check(self(logits, labels, rung=rung, out=poisoned((), dtype)), loss)
            out = poisoned((), dtype), poisoned(shape, dtype)
            self(logits, labels, return_gradient=True, rung=rung, out=out)
        check(out[0], loss)
        check(out[1], gradient)
        return f"{name_of(rung)}: right on {shape[0]} × {shape[1]:,} in {dtype}, the gradient too"


def _check_arguments(
    logits: tuple[int, ...], labels: tuple[int, ...], ignore_index: Any, reduction: Any
) -> None:
    if not logits:
        raise ValueError("cross_entropy needs an axis of classes, but logits is a scalar")
    axis = min(1, len(logits) - 1)
    if labels != (wanted := logits[:axis] + logits[axis + 1 :]):
        raise ValueError(
            f"labels has shape {labels}, but logits of shape {logits}, whose classes are along "
            f"axis {axis}, need {wanted}"
        )
    if logits[axis] > _MOST_CLASSES:
        raise ValueError(f"cross_entropy takes up to {_MOST_CLASSES:,} classes")
    if not isinstance(ignore_index, numbers.Integral):
        raise TypeError(f"ignore_index must be an integer, not {ignore_index!r}")
    if not -(2**63) <= int(ignore_index) < 2**63:
        raise ValueError(f"ignore_index must fit in an int64, and {ignore_index} does not")
    if reduction not in _REDUCTIONS:
        raise ValueError(f"reduction must be 'mean', 'sum' or 'none', not {reduction!r}")


def _classes_last(array: Array) -> Array:
    return array.transpose(0, *range(2, array.ndim), 1) if array.ndim > 2 else array


def _classes_back(array: Array) -> Array:
    last = array.ndim - 1
    return array.transpose(0, last, *range(1, last)) if array.ndim > 2 else array


cross_entropy = CrossEntropy()
