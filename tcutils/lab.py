"""`tcutils lab`: the reader's own copy of the chapters, in JupyterLab."""

import importlib.util
from collections.abc import Sequence
from pathlib import Path

from tcutils.files import write_atomically
from tcutils.paths import BOOK, PACKAGE
from tcutils.runtime.errors import Error

_FIRST_CHAPTER = "start/setup.ipynb"


def copy_chapters(folder: Path) -> tuple[list[Path], list[Path]]:
    """Copy the files that `folder` lacks. Returns those copied, and those left as they were."""
    if folder.resolve().is_relative_to(BOOK):
        raise ValueError(f"{folder} is inside the book itself; choose another folder")
    copied, kept = [], []
    for source in sorted(BOOK.rglob("*")):
        relative = source.relative_to(BOOK)
        if source.is_dir() or any(part.startswith((".", "_")) for part in relative.parts):
            continue
        target = folder / relative
        if target.exists() or target.is_symlink():
            kept.append(target)
            continue
        write_atomically(target, source.read_bytes())  # an interrupted copy must not be "kept"
        copied.append(target)
    return copied, kept


def run(folder: Path, jupyter_options: Sequence[str], start: bool) -> int:
    if start and importlib.util.find_spec("jupyterlab") is None:
        raise Error("JupyterLab is not installed: pip install jupyterlab, or add --copy-only")
    copied, kept = copy_chapters(folder)
    print(f"{folder}: copied {len(copied)} files, and left {len(kept)} of yours as they are.")
    if kept:
        print("For a fresh copy of a chapter, rename or delete yours and run this again.")
    if importlib.util.find_spec("nbformat"):
        _trust([path for path in copied if path.suffix == ".ipynb"])
    if start:
        from jupyterlab.labapp import LabApp

        options = [
            f"--ServerApp.root_dir={folder.resolve()}",
            f"--LabApp.extra_labextensions_path={PACKAGE / 'labextensions'}",
        ]
        if folder / _FIRST_CHAPTER in copied:
            options.append(f"--LabApp.default_url=/lab/tree/{_FIRST_CHAPTER}")
        LabApp.launch_instance([*options, *jupyter_options])
    return 0


def _trust(notebooks: list[Path]) -> None:
    """JupyterLab hides the saved drawings of a notebook that it has not been told to trust."""
    import nbformat
    from nbformat.sign import NotebookNotary

    notary = NotebookNotary()
    for path in notebooks:
        notary.sign(nbformat.read(path, as_version=nbformat.NO_CONVERT))
