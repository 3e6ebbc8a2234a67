"""`@remembered`: a call like an earlier one repeats its launches, without checks or planning.

Checking and planning take hundreds of microseconds of Python, and a small kernel takes two. Calls
are alike if only the values and the addresses of their arrays differ, and those addresses are
aligned alike and overlap alike.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import os
import time
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from tcutils.paths import KERNELS
from tcutils.runtime import backend, recording
from tcutils.runtime.arrays import on_device
from tcutils.runtime.mirror import byte_bounds
from tcutils.runtime.recording import Recording, Result, Step, Unrepeatable
from tcutils.runtime.sources import Source, are_current, stamp
from tcutils.runtime.values import Array, Struct

F = TypeVar("F", bound=Callable[..., Any])

ALIGNMENT = 128  # a plan may depend on an address's remainder by this, and on no more of it
LOOK_SECONDS = 0.05  # how long an edit in kernels/ can go unnoticed
_MOST_MEMOS = 1024  # of one function
_MOST_ARRAYS = 64  # to compare every pair of more takes longer than planning
_KERNELS = f"{KERNELS}{os.sep}"
_PLAIN = frozenset({int, bool, str, type(None)})


class HoldsArrays:
    """As an argument, such an object counts by its attributes, and not by which one it is."""


class _Memo(NamedTuple):
    era: int
    own_files: dict[str, int | None]  # outside kernels/: a script may write one, and use it at once
    steps: list[Step]
    result: Result

    def is_current(self) -> bool:
        return self.era == _files.era() and (not self.own_files or are_current(self.own_files))


class _Files:
    """Those that the remembered kernels came from. An edit ends the era, and all its memos."""

    def __init__(self) -> None:
        self._era, self._next_look = 0, 0.0
        self._stamps: dict[str, int | None] = {}

    def era(self) -> int:
        if (now := time.monotonic()) >= self._next_look:
            self._next_look = now + LOOK_SECONDS
            if not are_current(self._stamps):
                self.end_era()
        return self._era

    def end_era(self) -> None:
        self._era, self._stamps = self._era + 1, {}

    def watch(self, sources: Iterable[Source], read_at: int) -> tuple[int, dict[str, int | None]]:
        """A memo's era and own files. Raises Unrepeatable if it may be out of date already."""
        stamps: dict[str, int | None] = {}
        try:
            for path in {path for source in sources for path in source.stamps}:
                stamps |= stamp(path, read_at)
        except OSError:
            raise Unrepeatable from None
        if any(self._stamps.get(path, new) != new for path, new in stamps.items()):
            self.end_era()
        if None in stamps.values():
            raise Unrepeatable
        self._stamps = self._stamps | stamps
        return self._era, {path: at for path, at in stamps.items() if not path.startswith(_KERNELS)}


_files = _Files()
forget = _files.end_era


def remembered(function: F, fixed: bool = False) -> F:
    """For a function that only allocates and launches. Otherwise it runs in full each time.

    So it does if it uses an array that is not among its arguments, unless those are `fixed`: they
    are always the same ones, and live as long as the function.
    """
    # For each kind of call: the distances at which its arrays overlap, and a memo for each overlap.
    known: dict[Hashable, tuple[list[tuple[int, ...]], dict[Hashable, _Memo]]] = {}

    @functools.wraps(function)
    def call(*arguments: Any, **named: Any) -> Any:
        target = backend.current()
        # One operator's launches belong in the memo of another that calls it, and a graph has to
        # see each launch to keep its arrays alive.
        if not target.repeater or recording.current.get() or target.captures():
            return function(*arguments, **named)
        arrays: list[Array] = []
        given: list[Any] = []
        values = (*arguments, *named.values())
        try:
            key = (*named, _describe(values, target.array_type, arrays, given))
            kind = known.get(key)
        except TypeError:  # it cannot be hashed, as a NumPy array cannot
            key = None
        if key is None or len(arrays) > _MOST_ARRAYS:
            return function(*arguments, **named)

        pairs, memos = kind or (_pairs(arrays), {})
        at = [array.data.ptr for array in arrays]
        overlaps = tuple([d if lo < (d := at[j] - at[i]) < hi else None for i, j, lo, hi in pairs])
        if (memo := memos.get(overlaps)) and memo.is_current():
            for step in memo.steps:
                step(arrays, at)
            return memo.result(arrays, given)

        began = time.time_ns()
        token = recording.current.set(noted := Recording(arrays, target.repeater, fixed))
        try:
            result = function(*arguments, **named)
        finally:
            recording.current.reset(token)
        if noted.repeatable and noted.steps:
            with contextlib.suppress(Unrepeatable):
                watched = _files.watch(noted.sources, began)
                _keep(memos, overlaps, _Memo(*watched, noted.steps, noted.result(result, given)))
                _keep(known, key, (pairs, memos))
        return result

    return cast(F, call)


def _describe(
    values: Iterable[Any], array_type: type, arrays: list[Array], given: list[Any]
) -> tuple[Any, ...]:
    """All that a plan can depend on. It collects the arrays, and what a call might hand back."""
    key: list[Any] = []
    for value in values:
        kind: type = type(value)
        if kind is array_type:
            arrays.append(value)
            given.append(value)
            key.append((value.shape, value.strides, value.dtype, value.data.ptr % ALIGNMENT))
        elif kind in _PLAIN:
            key.append((kind, value))  # since 1 == True
        else:
            key.append((kind, _describer(kind)(value, array_type, arrays, given)))
    return tuple(key)


@functools.cache
def _describer(kind: type) -> Callable[..., Hashable]:
    if issubclass(kind, np.generic):
        return lambda value, *_: value.tobytes()
    if issubclass(kind, float):
        return lambda value, *_: value.hex()  # since 0.0 == -0.0, and no NaN equals another
    if issubclass(kind, tuple | list):
        return _describe
    if issubclass(kind, Struct):
        return lambda value, *rest: _describe(value.fields.values(), *rest)
    if issubclass(kind, HoldsArrays):
        return _describe_holder
    return _describe_foreign if hasattr(kind, "__dlpack__") else lambda value, *_: value


def _describe_holder(value: Any, array_type: type, arrays: list[Array], given: list[Any]) -> Any:
    given.append(value)
    return _describe(vars(value).values(), array_type, arrays, given)


def _describe_foreign(value: Any, array_type: type, arrays: list[Array], given: list[Any]) -> Any:
    """Another library's array."""
    if type(array := on_device(value)) is not array_type:
        raise TypeError("an array that has to be copied")
    given.append(value)
    return _describe([array], array_type, arrays, [])


def _pairs(arrays: Sequence[Array]) -> list[tuple[int, ...]]:
    """(i, j, low, high), where array j overlaps array i if it starts that much after it."""
    reach = [[end - x.data.ptr for end in byte_bounds(x)] for x in arrays]
    return [
        (i, j, min(reach[i][0] - reach[j][1], -1), max(reach[i][1] - reach[j][0], 1))
        for i, j in itertools.combinations(range(len(arrays)), 2)
    ]


def _keep(table: dict[Hashable, Any], key: Hashable, value: Any) -> None:
    if len(table) >= _MOST_MEMOS:
        table.clear()
    table[key] = value
