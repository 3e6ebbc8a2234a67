"""Writing a file so that a crash leaves either the old one or the new one."""

import os
import shutil
import uuid
from pathlib import Path


def write_atomically(path: Path, content: bytes) -> None:
    """Write beside `path` under a private name, and rename that once it is on the disk."""
    target = path.resolve()  # through a link, not over it
    draft = target.parent / f".{uuid.uuid4().hex}.part"
    try:
        if not target.parent.exists():
            target.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("xb") as file:
            if target.is_file():
                shutil.copymode(target, draft)  # a private file stays private
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise OSError(f"cannot write {path}: {error.strerror}") from error
    finally:
        if draft.exists():
            draft.unlink()
