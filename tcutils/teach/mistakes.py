"""Showing a mistake on purpose."""

import contextlib
from collections.abc import Iterator

from tcutils.runtime.errors import KernelFault


@contextlib.contextmanager
def expect(kind: type[Exception]) -> Iterator[None]:
    """Print the error of this kind that the block raises. It is an error if there is none."""
    try:
        yield
    except kind as error:
        gap = "\n" if isinstance(error, KernelFault) else " "  # a fault's lines are full already
        print(f"{type(error).__name__}:{gap}{error}")
    else:
        raise AssertionError(f"this was meant to raise {kind.__name__}, and it did not")
