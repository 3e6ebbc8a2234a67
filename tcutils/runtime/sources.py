"""A snapshot of a CUDA source file together with the headers that it includes.

The compiler sees only the snapshot, never the files, so a cache key made from the snapshot
cannot go stale.
"""

import os
import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tcutils.paths import KERNELS

_INCLUDE = re.compile(r'^([ \t]*#[ \t]*include[ \t]*)(?:"([^"\n]+)"|<([^>\n]+)>)', re.MULTILINE)
_COARSEST_NS = 2 * 10**9  # the tick of any file system's timestamps


def read_text(path: Path) -> str:
    return path.read_text(encoding="utf-8-sig", errors="replace")


# NVRTC has no C library, yet most CUDA code includes some. What device code uses of it is built in
# (printf, assert, malloc, memcpy), in NVIDIA's headers, or in include/.
_C_LIBRARY = {
    "assert": "",
    "stddef": "",
    "stdio": "",
    "stdlib": "",
    "string": "",
    "limits": "#include <cuda/std/climits>",
    **{path.stem: read_text(path) for path in Path(__file__).with_name("include").glob("*.h")},
}
_STAND_INS = {form.format(name): name for name in _C_LIBRARY for form in ("{}.h", "c{}")}


@dataclass(frozen=True)
class Source:
    name: str
    text: str
    headers: tuple[tuple[str, str], ...]  # (name, text)
    # When each file that was read had last changed.
    stamps: dict[str, int | None] = field(default_factory=dict, compare=False)

    @property
    def files(self) -> dict[str, str]:
        """Every text by its name, the main file first."""
        return {self.name: self.text, **dict(self.headers)}

    def inside(self, namespace: str) -> "Source":
        """Its text in a namespace. Its headers come first, and so stay outside."""
        name = f"{namespace}/{self.name}"
        includes = "".join(f"{include[0]}\n" for include in _INCLUDE.finditer(self.text))
        text = f'{includes}namespace {namespace} {{\n#include "/{name}"\n}}\n'
        return Source(f"{namespace}.cu", text, (*self.headers, (name, self.text)), self.stamps)

    def is_current(self) -> bool:
        """True only if no file can have changed since it was read."""
        return are_current(self.stamps)


def are_current(stamps: Mapping[str, int | None]) -> bool:
    try:
        return all(_changed_at(path) == known for path, known in stamps.items())
    except OSError:
        return False


def _changed_at(path: str) -> int:
    status = os.stat(path)  # noqa: PTH116 (planning a call comes here often, and Path is slower)
    return max(status.st_mtime_ns, status.st_ctime_ns)


def stamp(path: Path | str, read_at: int | None = None) -> dict[str, int | None]:
    """Timestamps are coarse: a file that had only just changed could change again unnoticed."""
    changed_at, settled = _changed_at(str(path)), (read_at or time.time_ns()) - _COARSEST_NS
    return {str(path): changed_at if changed_at < settled else None}


def display_name(path: Path) -> str:
    """How messages name a file: by its place in kernels/, or else by its last part."""
    return path.relative_to(KERNELS).as_posix() if path.is_relative_to(KERNELS) else path.name


def snapshot(text: str, name: str, folder: Path, include_dirs: Sequence[Path] = ()) -> Source:
    """Gather the headers of `text`, looking in `folder`, `include_dirs` and kernels/.

    Each #include is rewritten to one name per file, so that `#pragma once` holds however a path
    was spelt. Headers found nowhere here are left for the compiler to find among NVIDIA's.
    """
    main = _plain(name)
    names: dict[Path, str] = {}
    headers: dict[str, str] = {}
    stamps: dict[str, int | None] = {}

    def gather(text: str, folder: Path) -> str:
        def rewrite(include: re.Match[str]) -> str:
            folders = [*([folder] if include[2] else []), *include_dirs, KERNELS]
            candidates = (place / (include[2] or include[3]) for place in folders)
            path = next((path.resolve() for path in candidates if path.is_file()), None)
            if path is None and (library := _STAND_INS.get(include[2] or include[3])):
                headers[f"libc/{library}.h"] = _C_LIBRARY[library]
                return f'{include[1]}"/libc/{library}.h"'
            if path is None:
                return include[0]
            if path not in names:
                header = _plain(display_name(path))
                if header == main or header in names.values():
                    header = f"{len(names)}/{header}"
                names[path] = header
                stamps.update(stamp(path))
                headers[header] = gather(read_text(path), path.parent)
            return f'{include[1]}"/{names[path]}"'

        return _INCLUDE.sub(rewrite, text)

    text = gather(text.removeprefix("\ufeff").replace("\r\n", "\n"), folder)
    return Source(main, text, tuple(headers.items()), stamps)


def _plain(name: str) -> str:
    """File names end up in the PTX, where the assembler accepts ASCII only."""
    return re.sub(r"[^A-Za-z0-9_./ +-]", "_", name)
