"""The disk cache of compiled kernels."""

import contextlib
import hashlib
import io
import json
import os
import zipfile
from collections.abc import Sequence
from pathlib import Path

import platformdirs

from tcutils.files import write_atomically
from tcutils.runtime import isolation, nvrtc
from tcutils.runtime.nvrtc import Binary
from tcutils.runtime.sources import Source


def folder() -> Path:
    return Path(os.environ.get("TCUTILS_CACHE") or platformdirs.user_cache_dir("tcutils"))


def compile_cached(
    source: Source, arch: str, options: Sequence[str], expressions: Sequence[str] = ()
) -> Binary:
    """Compile, unless this compiler has already seen exactly these texts and options."""
    compiler = [nvrtc.version(), nvrtc.header_folders(), nvrtc.OPTIONS]
    key = json.dumps([compiler, source.files, arch, list(options), list(expressions)])
    path = folder() / f"{hashlib.sha256(key.encode()).hexdigest()}.zip"
    with contextlib.suppress(OSError, zipfile.BadZipFile):  # absent or damaged: compile again
        return _read(path)
    binary = isolation.compile_source(source, arch, options, expressions)
    with contextlib.suppress(OSError):  # a full or read-only disk only costs time
        _write(path, binary)
    return binary


def _read(path: Path) -> Binary:
    with zipfile.ZipFile(path) as entry:
        return Binary(cubin=entry.read("cubin"), **json.loads(entry.read("text.json")))


def _write(path: Path, binary: Binary) -> None:
    with zipfile.ZipFile(content := io.BytesIO(), "w") as entry:
        entry.writestr("cubin", binary.cubin)
        text = {"ptx": binary.ptx, "log": binary.log, "lowered": binary.lowered}
        entry.writestr("text.json", json.dumps(text))
    write_atomically(path, content.getvalue())  # other processes must never see half an entry
