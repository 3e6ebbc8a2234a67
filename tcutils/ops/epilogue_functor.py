"""`tc.ops.Epilogue`: a struct in C++ that a matrix product applies to each of its sums."""

import functools
from pathlib import Path
from typing import Any

import numpy as np

from tcutils.ops.elementwise_functor import is_number
from tcutils.ops.ladder import CppType
from tcutils.runtime.arrays import asarray, on_device
from tcutils.runtime.dtypes import cpp_name
from tcutils.runtime.memos import HoldsArrays
from tcutils.runtime.module import Module, compile, enclosed, uncompiled
from tcutils.runtime.values import Array, Struct


class Epilogue(HoldsArrays):
    """The struct called `name` in C++ text or a compiled module, with values for its members.

    It has `__device__ float operator()(float sum, int batch, int row, int col) const`. Give every
    member, in order: a Python number for a float, a NumPy scalar for any other number, and a
    contiguous array for a pointer. The compiler checks each against the struct.
    """

    def __init__(self, source: str | Module | Path, name: str, /, **members: Any) -> None:
        if not isinstance(source, str | Module | Path):
            raise TypeError(f"source must be C++ text or a module, not a {type(source).__name__}")
        if not isinstance(name, str):
            raise TypeError(f"name must be the name of a struct, as a string, not {name!r}")
        self.value = Struct(**{field: _member(field, value) for field, value in members.items()})
        self.name = name
        if isinstance(source, Path):  # a header of kernels/
            declared = CppType(name, (source,))
        else:  # its names may be any, even those that the kernel uses
            module = _compiled(source) if isinstance(source, str) else source
            declared = CppType("own::Epilogue_", (enclosed(module, "own"), _alias(name)))
        checks = _layout_checks(declared.name, _layout(self.value))
        self.type = CppType(declared.name, (*declared.sources, checks))

    @property
    def arrays(self) -> list[Array]:
        return [x for x in self.value.fields.values() if not isinstance(x, np.generic)]

    def __repr__(self) -> str:
        return f"<epilogue {self.name}({', '.join(self.value.fields)})>"


def _member(field: str, value: Any) -> Any:
    if isinstance(value, np.generic):
        return value
    if is_number(value):
        return np.float32(value)
    if not isinstance(value, np.ndarray) and on_device(value) is None:
        raise TypeError(f"{field} must be a number or an array, not a {type(value).__name__}")
    array = asarray(value)
    if not array.flags.c_contiguous:
        raise ValueError(f"{field} becomes a plain pointer, so it must be contiguous")
    return array


@functools.lru_cache(64)
def _compiled(text: str) -> Module:
    return compile(text, name="epilogue.cu")


@functools.lru_cache(64)
def _alias(name: str) -> Module:
    """Unlike own::name, this also finds a struct of a header that the source includes."""
    return uncompiled(f"namespace own {{ using Epilogue_ = {name}; }}", "name.cu")


def _layout(value: Struct) -> tuple[tuple[str, str, bool], ...]:
    """Each member's name, its C++ type, and whether it is a pointer to that."""
    return tuple(
        (field, cpp_name(x.dtype), not isinstance(x, np.generic))
        for field, x in value.fields.items()
    )


@functools.lru_cache(256)
def _layout_checks(name: str, layout: tuple[tuple[str, str, bool], ...]) -> Module:
    """A launch only copies bytes, so a member that is missing or mistyped would go unnoticed."""
    fields = [field for field, _, _ in layout]
    lines = [
        '#include "core/types.cuh"',
        f"inline __device__ void check_members(const {name}& e_) {{",
    ]
    if fields:
        in_order = ", ".join(f".{field} = {field}" for field in fields)
        lines += [
            f"const auto& [{', '.join(fields)}] = e_;  // give a value for every member",
            f"(void){name}{{{in_order}}};  // give the members by name, in the struct's order",
        ]
    else:
        lines.append(f'static_assert(__is_empty({name}), "give a value for every member");')
    for field, given, is_pointer in layout:
        star = "*" * is_pointer
        is_given = (f"kSame<decltype(({star}e_.{field})), {c}{given}&>" for c in ("const ", ""))
        message = f"{field} was given as {given}{star}, but is declared otherwise"
        lines.append(f'static_assert({" || ".join(is_given)},\n  "{message}");')
    return uncompiled("\n".join([*lines, "}"]), "members.cu")
