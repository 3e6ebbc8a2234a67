"""Saving a model, or a whole run, in one safetensors file. Nothing in such a file is executed.

The weights have PyTorch's names. Other arrays are called "part/name", and everything that is not
an array is JSON in the file's metadata.
"""

import hashlib
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol, TypeAlias

import numpy as np
import numpy.typing as npt
import safetensors
import safetensors.numpy

from tcutils.files import write_atomically
from tcutils.nn.module import Module
from tcutils.nn.random import default_generator

VERSION = 1
_Arrays: TypeAlias = dict[str, npt.NDArray[Any]]
_States: TypeAlias = dict[str, dict[str, Any]]  # by part


class Part(Protocol):
    def state_dict(self) -> Mapping[str, Any]: ...

    def load_state_dict(self, saved: Mapping[str, Any], /) -> Any: ...


def save(
    path: str | os.PathLike[str],
    model: Module,
    optimizer: Part | None = None,
    scheduler: Part | None = None,
    loader: Part | None = None,
) -> None:
    """Write the parts that are given. With an optimiser, the random generator is written too."""
    states = _snapshot(_parts(model, optimizer, scheduler, loader))
    arrays = states.pop("model")
    for part, state in states.items():
        for name in [name for name, value in state.items() if isinstance(value, np.ndarray)]:
            arrays[f"{part}/{name}"] = state.pop(name)
    arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    text = json.dumps(states)
    metadata = {"tcutils.version": str(VERSION), "state": text, "sha256": _checksum(arrays, text)}
    write_atomically(Path(path).expanduser(), safetensors.numpy.save(arrays, metadata))


def load(
    path: str | os.PathLike[str],
    model: Module,
    optimizer: Part | None = None,
    scheduler: Part | None = None,
    loader: Part | None = None,
) -> None:
    """Restore the parts that are given, in place. After an error, all are as they were."""
    saved, parts = _read(Path(path).expanduser()), _parts(model, optimizer, scheduler, loader)
    if missing := [name for name in parts if name not in saved]:
        raise ValueError(f"{path} was saved without the {missing[0]}")
    before = _snapshot(parts)
    try:
        for name, part in parts.items():
            part.load_state_dict(saved[name])
    except (ValueError, TypeError, KeyError, RuntimeError) as error:
        for name, part in parts.items():
            part.load_state_dict(before[name])
        raise ValueError(f"{path} does not fit: {error}") from error


class _Generator:
    def state_dict(self) -> dict[str, Any]:
        return dict(zip(("seed", "draws"), default_generator().get_state(), strict=True))

    def load_state_dict(self, saved: Mapping[str, Any]) -> None:
        default_generator().set_state((saved["seed"], saved["draws"]))


def _parts(model: Module, *others: Part | None) -> dict[str, Part]:
    if not isinstance(model, Module):
        raise TypeError(
            f"a checkpoint takes a path and then a Module, not a {type(model).__name__}"
        )
    named = zip(("optimizer", "scheduler", "loader"), others, strict=True)
    parts: dict[str, Part] = {"model": model}
    parts |= {name: part for name, part in named if part is not None}
    return parts | {"generator": _Generator()} if "optimizer" in parts else parts


def _snapshot(parts: Mapping[str, Part]) -> _States:
    states = {name: dict(part.state_dict()) for name, part in parts.items()}
    states["model"] = {name: t.numpy().copy() for name, t in states["model"].items()}
    return states


def _read(path: Path) -> _States:
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder, but a checkpoint is one file")
    if not path.is_file():
        raise FileNotFoundError(f"there is no file {path}")
    try:
        with safetensors.safe_open(path, "numpy") as file:
            metadata, names = file.metadata() or {}, file.keys()
            arrays = {name: file.get_tensor(name) for name in names}
    except (safetensors.SafetensorError, TypeError, AttributeError) as error:
        raise ValueError(f"{path} is damaged, or is not a safetensors file: {error}") from None
    if not {"tcutils.version", "sha256"} & metadata.keys():  # bare weights, as PyTorch saves them
        return {"model": arrays}
    if (version := metadata.get("tcutils.version")) not in (str(VERSION), None):
        raise ValueError(
            f"{path} has format {version}, and this tcutils reads {VERSION}: upgrade it"
        )
    text = metadata.get("state", "")
    if version is None or metadata.get("sha256") != _checksum(arrays, text):
        raise ValueError(f"{path} is damaged: its content does not match its checksum")
    states: _States = {"model": {}, **json.loads(text)}
    for name, array in arrays.items():
        part, _, key = name.partition("/")
        if key and part in states:
            states[part][key] = array
        else:
            states["model"][name] = array
    return states


def _checksum(arrays: _Arrays, text: str) -> str:
    """safetensors notices a truncated file, but not a changed byte."""
    digest = hashlib.sha256(text.encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype} {list(array.shape)}".encode() + array.tobytes())
    return digest.hexdigest()
