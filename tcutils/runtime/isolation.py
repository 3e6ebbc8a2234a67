"""Compiling in a process of its own, for options that NVRTC would not forget.

After one compilation with -G, NVRTC 13.0 makes slower code of every later kernel in the process
that has a __grid_constant__ parameter, and the cache would keep that code.
"""

import pickle
import subprocess
import sys
from collections.abc import Sequence

from tcutils.runtime import nvrtc
from tcutils.runtime.errors import CompileError
from tcutils.runtime.nvrtc import Binary
from tcutils.runtime.sources import Source

_CHILD = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"


def compile_source(
    source: Source, arch: str, options: Sequence[str], expressions: Sequence[str]
) -> Binary:
    """Here if the options only define macros, and otherwise in a new process."""
    if all(option.startswith("-D") for option in options):
        return nvrtc.compile_source(source, arch, options, expressions)
    job = pickle.dumps((source, arch, options, expressions))
    done = subprocess.run([sys.executable, "-c", _CHILD, *sys.path], input=job, capture_output=True)
    if done.returncode:
        said = done.stderr.decode(errors="replace")
        raise CompileError(f"the compiler ended with status {done.returncode}:\n{said}")
    if isinstance(outcome := pickle.loads(done.stdout), CompileError):
        raise outcome
    return outcome


def serve() -> None:
    try:
        outcome: Binary | CompileError = nvrtc.compile_source(*pickle.load(sys.stdin.buffer))
    except CompileError as error:
        outcome = error
    pickle.dump(outcome, sys.stdout.buffer)
