"""Results of experiments, and the JSON files that keep one of each."""

from __future__ import annotations

import dataclasses
import datetime
import importlib.metadata
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tcutils.bench import fingerprint, peers
from tcutils.bench.experiment import Experiment
from tcutils.bench.script import Script
from tcutils.bench.timing import require_gpu
from tcutils.files import write_atomically
from tcutils.runtime import backend, nvrtc
from tcutils.runtime.devices import Device
from tcutils.runtime.errors import CompileError, Error

FORMAT = 1
FOLDER = Path(__file__).with_name("results")


class RecordError(Error):
    """A recorded result is missing or unreadable, or would be lost."""


@dataclass(frozen=True)
class Record:
    name: str
    card: Device
    versions: dict[str, str]
    date: str
    fingerprint: str  # of what was run
    data: dict[str, Any]

    @property
    def digest(self) -> str:
        """Identifies this very result, so that a notebook can say which one it shows."""
        return fingerprint.of_text([json.dumps(dataclasses.asdict(self), sort_keys=True)])

    def outdated(self) -> Record:
        """Stale until it is recorded again: for a change that its fingerprint does not cover."""
        return dataclasses.replace(self, fingerprint="")

    def can_check(self, experiment: Experiment) -> bool:
        """Only a script's fingerprint is of source. The others are of PTX, from one compiler."""
        try:
            return isinstance(experiment, Script) or self.versions["NVRTC"] == nvrtc.version()
        except CompileError:  # there is no compiler
            return False

    def is_stale(self, experiment: Experiment) -> bool:
        """Whether the experiment is known to run something else now."""
        if not self.can_check(experiment):
            return False
        try:
            return experiment.fingerprint(self.card) != self.fingerprint
        except CompileError:  # code that no longer compiles is not the code that was measured
            return True


def measure(experiment: Experiment, brief: bool = False) -> Record:
    """Run an experiment on this machine's GPU."""
    require_gpu()
    card, data = backend.device(), experiment.run(brief)
    today = datetime.date.today().isoformat()
    return Record(experiment.name, card, _versions(), today, experiment.fingerprint(card), data)


def _versions() -> dict[str, str]:
    import cupy

    driver = cupy.cuda.runtime.driverGetVersion()
    versions = {
        "CUDA driver": f"{driver // 1000}.{driver % 1000 // 10}",
        "NVRTC": nvrtc.version(),
        "CuPy": cupy.__version__,
    }
    if torch := peers.pytorch():
        versions["PyTorch"] = str(torch.__version__)
        for wheel in importlib.metadata.distributions(name="nvidia-cublas"):
            versions["cuBLAS"] = wheel.version
    return versions


def path_of(name: str) -> Path:
    return FOLDER / f"{name}.json"


def read(name: str) -> Record:
    path = path_of(name)
    if not path.is_file():
        raise RecordError(f"{name} has no record. On a GPU: tcutils bench --record {name}")
    try:
        fields = json.loads(path.read_bytes())
        if (found := fields.pop("format")) != FORMAT:
            raise RecordError(f"{path} has format {found}, and this tcutils reads format {FORMAT}")
        return Record(**{**fields, "card": Device(**fields["card"])})
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise RecordError(f"{path} is damaged ({error!r}). Restore or delete it.") from error


def check_replaceable(name: str, card: Device) -> None:
    """The book's prose describes the recorded card, so another must not replace it by accident."""
    if path_of(name).is_file() and (recorded := read(name).card.name) != card.name:
        raise RecordError(
            f"{name} was recorded on an {recorded}, and this is an {card.name}. "
            f"To replace it, first delete {path_of(name)}."
        )


def write(record: Record) -> None:
    check_replaceable(record.name, record.card)
    text = json.dumps({"format": FORMAT, **dataclasses.asdict(record)}, indent=1)
    write_atomically(path_of(record.name), f"{text}\n".encode())
