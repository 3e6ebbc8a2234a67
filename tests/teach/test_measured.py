import dataclasses
import math

import nbformat
import pytest

from tcutils import teach
from tcutils.bench import records, registry, results
from tcutils.paths import notebooks
from tcutils.teach.measured import RECORDS


def test_losses_are_autos_and_the_worst_comes_first(monkeypatch):
    model = records.read("gemm/float32-4096")
    times = {
        "a/level": {"auto": 102},
        "a/behind": {"auto": 125, "another": 50},
        "a/far-behind": {"auto": 200},
        "a/low-rung": {"naive": 900},
    }

    def timings(medians):
        return {name: dict.fromkeys(["median", "low", "high"], x) for name, x in medians.items()}

    def read(name):
        data = model.data | {"ours": timings(times[name]), "peers": timings({"peer": 100})}
        return dataclasses.replace(model, name=name, data=data)

    case = registry.COMPARISONS[model.name]
    cases = {name: dataclasses.replace(case, name=name, ours={}) for name in times}
    monkeypatch.setattr(registry, "COMPARISONS", cases)
    monkeypatch.setattr(records, "read", read)
    rows = [line.split() for line in teach.losses().text.splitlines() if line.startswith("a/")]
    assert [(row[0], row[-1]) for row in rows] == [("a/far-behind", "0.50"), ("a/behind", "0.80")]


def test_records_from_one_machine_name_it_once():
    model = records.read("gemm/float32-4096")
    days = ["2026-02-01", "2026-01-01", "2026-02-01"]
    shown = [results.Result(dataclasses.replace(model, date=day), live=False) for day in days]
    recorded, live = results.sources([*shown, results.Result(model, live=True)]).splitlines()
    assert recorded.startswith(f"Recorded on 2026-01-01 and 2026-02-01: {model.card.name};")
    assert live.startswith("Measured just now: ")


@pytest.mark.gpu
def test_the_benchmarks_that_no_chapter_shows_run_too():
    shown = {
        name
        for path in notebooks()
        if path.stem != "benchmarks"
        for cell in nbformat.read(path, 4).cells
        for output in cell.get("outputs", [])
        for name in output.get("metadata", {}).get(RECORDS, {})
    }
    for name in sorted(registry.COMPARISONS.keys() - shown):
        ours = registry.COMPARISONS[name].run(brief=True)["ours"]
        assert all(0 < timing["median"] < math.inf for timing in ours.values()), name
