"""Experiments in a chapter: live beside a GPU, and as recorded without one."""

import functools
from collections.abc import Sequence
from typing import Literal

from tcutils.bench import records, registry, results
from tcutils.bench.results import Result
from tcutils.bench.script import Script
from tcutils.runtime import backend
from tcutils.runtime.errors import CompileError, LaunchError
from tcutils.runtime.notices import notify
from tcutils.teach import markup
from tcutils.teach.output import Output

# Display metadata under this key names the records that an output shows.
RECORDS = "tcutils_records"

_latest: dict[str, Result] = {}


def result(name: str) -> Result:
    """The result of a benchmark, for a figure of all its kernels."""
    return together([name])[0]


def together(names: Sequence[str], upto: str = "") -> list[Result]:
    """Benchmarks for one figure, which needs their kernels as far as the one named `upto`.

    They are all live or all recorded, so that a figure never compares two cards.
    """
    found = [_as_run(name) for name in names]
    if not any(each.live for each in found) or all(_is_whole(each, upto) for each in found):
        return found
    notify(f"Showing the record, since the {backend.device().name} cannot run all of this figure.")
    return [results.recorded(registry.COMPARISONS[name]) for name in names]


def _is_whole(found: Result, upto: str) -> bool:
    """Whether this card timed each kernel that the recorded one did."""
    name = found.record.name
    wanted = _kernels(records.read(name)) if records.path_of(name).is_file() else []
    wanted = wanted[: wanted.index(upto) + 1] if upto in wanted else wanted
    return found.live and set(wanted) <= set(_kernels(found.record))


def _kernels(record: records.Record) -> list[str]:
    """The names of ours that were timed. A trace, which is a list, names none."""
    ours = record.data.get("value", record.data)["ours"]
    return [*ours] if isinstance(ours, dict) else []


def _as_run(name: str) -> Result:
    """A live result is kept until the code that it ran changes."""
    if name not in registry.COMPARISONS:
        raise ValueError(f"there is no benchmark {name!r}. There are: {[*registry.COMPARISONS]}")
    experiment = registry.COMPARISONS[name]
    try:
        fingerprint = experiment.fingerprint(backend.device())
    except (CompileError, LaunchError):  # running it will say so, or show the record
        return results.obtain(experiment)
    return _obtain(name, fingerprint)


@functools.cache
def _obtain(name: str, fingerprint: str) -> Result:
    return results.obtain(registry.COMPARISONS[name])


def labelled(html: str, text: str, shown: Sequence[Result]) -> Output:
    """A figure of measurements, with where they come from."""
    sources = results.sources(shown)
    digests = {result.record.name: result.record.digest for result in shown}
    return Output(
        html + markup.caption(sources),
        f"{text}\n{sources}",
        machine_dependent=True,
        metadata={RECORDS: digests},
    )


def speeds(*names: str, unit: Literal["TFLOP/s", "GB/s"] = "TFLOP/s", rung: str = "") -> Output:
    """A table of benchmarks: `rung`, or else our last kernel in each, beside its fastest peer."""
    shown = together(names, rung)
    rows = []
    for found in shown:
        ours = {row.name: row for row in found.rows}[rung] if rung else found.rows[-1]
        rate = f"{ours.tflops:,.1f}" if unit == "TFLOP/s" else f"{ours.gigabytes_per_second:,.0f}"
        times = (f"{row.timing.median:,.1f}" for row in (ours, found.yardstick))
        rows.append([found.title, *times, rate, f"{ours.ratio:.2f}"])
    peers = sorted({found.yardstick.name for found in shown})
    peer = peers[0] if peers[-1].startswith(peers[0]) else "best peer"
    table = markup.table(["case", "ours, µs", f"{peer}, µs", f"our {unit}", "ratio"], rows)
    return labelled(table.html, table.text, shown)


def losses(below: float = 0.97) -> Output:
    """The recorded benchmarks in which `auto` has a ratio under `below`, the worst first."""
    ratios = {}
    for name in registry.COMPARISONS:
        found = Result(records.read(name), live=False)
        if "auto" in _kernels(found.record):
            ratios[name] = next(row.ratio for row in found.rows if row.name == "auto")
    behind = sorted((name for name in ratios if ratios[name] < below), key=ratios.__getitem__)
    shown = [results.recorded(registry.COMPARISONS[name]) for name in behind]
    rows = [
        [name, found.yardstick.name, f"{ratios[name]:.2f}"]
        for name, found in zip(behind, shown, strict=True)
    ]
    table = markup.table(["benchmark", "peer", "ratio"], rows, left=2)
    return labelled(table.html, table.text, shown)


def all_results() -> Output:
    """Every benchmark's recorded table, with a fold for each group."""
    shown = [results.recorded(experiment) for experiment in registry.COMPARISONS.values()]
    tables: dict[str, list[str]] = {}
    for found in shown:
        name = found.record.name
        heading = name + " (stale)" * found.stale
        tables.setdefault(name.split("/")[0], []).append(f"{heading}\n{found.text()}")
    texts = {group: "\n\n".join(each) for group, each in tables.items()}
    folds = (markup.folded(group, markup.preformatted(text)) for group, text in texts.items())
    return labelled("".join(folds), "\n\n".join(texts.values()), shown)


def script(experiment: Script) -> Output | None:
    """What a %%measure cell prints. Its value is kept for a figure to draw."""
    found = _latest[experiment.name] = results.obtain(experiment)
    printed = found.record.data["printed"].rstrip()
    if not printed and found.value is not None:
        return None
    return labelled(markup.preformatted(printed), printed, [found])


def latest(name: str) -> Result:
    """The result of the %%measure cell of this name, as it was last run, or else its record."""
    if name in _latest:
        return _latest[name]
    return results.recorded(registry.select([name])[0])
