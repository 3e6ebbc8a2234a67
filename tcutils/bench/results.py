"""An experiment's result as a reader sees it: live or recorded, labelled, and as a table."""

from __future__ import annotations

import os
import pprint
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tcutils.bench import records
from tcutils.bench.experiment import COPY, Experiment
from tcutils.bench.records import Record
from tcutils.bench.roofline import Roofline
from tcutils.bench.script import Script
from tcutils.bench.timing import Timing
from tcutils.ops import Mismatch
from tcutils.runtime import backend
from tcutils.runtime.errors import KernelFault, Unsupported
from tcutils.runtime.notices import notify


@dataclass(frozen=True)
class Row:
    name: str
    timing: Timing
    tflops: float
    gigabytes_per_second: float
    ratio: float  # the yardstick's time over this one's


@dataclass(frozen=True)
class Result:
    record: Record
    live: bool
    stale: bool = False

    @property
    def machine(self) -> str:
        record = self.record
        versions = ", ".join(f"{name} {version}" for name, version in record.versions.items())
        return f"{record.card.name}; {versions}"

    @property
    def value(self) -> Any:
        """What the last line of a %%measure cell gave."""
        return self.record.data.get("value")

    @property
    def title(self) -> str:
        return self.record.data["title"]

    @property
    def roofline(self) -> Roofline:
        return Roofline(**self.record.data["roofline"])

    @property
    def yardstick(self) -> Row:
        """The fastest peer, or without PyTorch the card's roofline."""
        data = self.record.data
        peers = {name: Timing(**timing) for name, timing in data["peers"].items()}
        if not peers:
            floor = self.roofline.floor(data["flops"], data["bytes"], data["tensor_cores"])
            peers = {"roofline": Timing(floor, floor, floor)}
        name = min(peers, key=lambda name: peers[name].median)
        return self._row(name, peers[name], peers[name])

    @property
    def rows(self) -> list[Row]:
        yardstick = self.yardstick.timing
        ours = self.record.data["ours"]
        return [self._row(name, Timing(**timing), yardstick) for name, timing in ours.items()]

    @property
    def landmarks(self) -> list[Row]:
        """What our rows are shown beside: a plain copy if one was timed, then the yardstick."""
        copy, yardstick = self.record.data.get("copy"), self.yardstick
        return (
            [self._row(COPY, Timing(**copy), yardstick.timing), yardstick] if copy else [yardstick]
        )

    def _row(self, name: str, timing: Timing, yardstick: Timing) -> Row:
        data, microseconds = self.record.data, timing.median
        rates = data["flops"] / microseconds / 1e6, data["bytes"] / microseconds / 1e3
        return Row(name, timing, *rates, yardstick.median / microseconds)

    def text(self) -> str:
        data = self.record.data
        if "printed" in data:
            if self.value is None or "title" in data:  # a benchmark prints its value as a table
                return data["printed"].rstrip()
            value = pprint.pformat(self.value, compact=True, sort_dicts=False)
            return (data["printed"] + value).rstrip()
        width = max(36, len(self.title))
        lines = [
            f"{self.title:<{width}}{'µs':>12}{'spread':>8}{'TFLOP/s':>9}{'GB/s':>8}{'ratio':>7}"
        ]
        lines += [
            f"  {row.name:<{width - 2}}{row.timing.median:>12,.1f}{row.timing.spread:>8.1%}"
            f"{row.tflops:>9.1f}{row.gigabytes_per_second:>8,.0f}{row.ratio:>7.2f}"
            for row in (*self.rows, *self.landmarks)
        ]
        return "\n".join([*lines, *(f"  {reason}" for reason in data["unsupported"].values())])


def recorded(experiment: Experiment) -> Result:
    record = records.read(experiment.name)
    return Result(record, live=False, stale=record.is_stale(experiment))


def obtain(experiment: Experiment) -> Result:
    """Measured now if this machine has all that it needs, and otherwise as recorded."""
    if backend.device().kind != "gpu":
        return recorded(experiment)
    brief = os.environ.get("TCUTILS_BRIEF") == "1"
    try:
        return Result(records.measure(experiment, brief), live=True)
    except Exception as error:
        if not _record_stands_in(experiment, error):
            raise
        reason = str(error).rstrip(".")
        notify(f"Showing the record of {experiment.name}, which cannot run here: {reason}.")
        return recorded(experiment)


def _record_stands_in(experiment: Experiment, error: Exception) -> bool:
    """An experiment was written for the recorded card, and another can refuse it in any way.

    That excuses neither a wrong result, nor a mistake in a cell that the reader has changed.
    """
    if isinstance(error, Mismatch | KernelFault) or not records.path_of(experiment.name).is_file():
        return False
    if isinstance(error, Unsupported | ModuleNotFoundError):
        return True
    record = records.read(experiment.name)
    edited = isinstance(experiment, Script) and record.is_stale(experiment)
    return record.card.name != backend.device().name and not edited


def sources(results: Sequence[Result]) -> str:
    """Where some results come from, and which of them are out of date."""
    dates: dict[tuple[bool, str], set[str]] = {}
    for result in results:
        dates.setdefault((result.live, result.machine), set()).add(result.record.date)
    lines = []
    for (live, machine), days in dates.items():
        when = "Measured just now" if live else f"Recorded on {' and '.join(sorted(days))}"
        lines.append(f"{when}: {machine}.")
    if stale := [result.record.name for result in results if result.stale]:
        lines.append(f"STALE, as the code has changed since it was measured: {', '.join(stale)}.")
    return "\n".join(lines)


def report(results: Sequence[Result]) -> str:
    """Each result's table, and then their sources."""
    tables = (result.text() + "\n  (stale)" * result.stale for result in results)
    return "\n\n".join([*tables, sources(results)])
