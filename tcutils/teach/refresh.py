"""`make refresh`: run notebooks and save their outputs. With no arguments, all of the book's."""

import os
import sys
from pathlib import Path

import nbformat
from nbclient import NotebookClient

from tcutils.files import write_atomically
from tcutils.paths import notebooks


def refresh(path: Path) -> None:
    """Save only if every cell ran, and keep nothing that tells of this machine or this run."""
    notebook = nbformat.read(path, as_version=4)
    NotebookClient(
        notebook,
        record_timing=False,
        extra_arguments=["--IPKernelApp.log_level=ERROR"],
        coalesce_streams=True,
        resources={"metadata": {"path": path.parent}},
    ).execute(env={**os.environ, "TCUTILS_DEVICE": "sim"})  # so that experiments show the record
    notebook.metadata.language_info = {"name": "python", "pygments_lexer": "ipython3"}
    write_atomically(path, f"{nbformat.writes(notebook)}\n".encode())


if __name__ == "__main__":
    for path in [*map(Path, sys.argv[1:])] or notebooks():
        print(path, flush=True)
        refresh(path)
