"""Fixtures that give tests the book's own exercises and recorded measurements."""

import functools
import gc
import re
from dataclasses import dataclass

import nbformat
import numpy as np
import pytest

import tcutils as tc
from tcutils import teach
from tcutils.bench import records
from tcutils.paths import notebooks
from tcutils.runtime.cell import CudaCell


@pytest.fixture(autouse=True)
def give_memory_back(request):
    """Tests run in several processes, whose pools would each keep the largest test's arrays."""
    yield
    if request.node.get_closest_marker("gpu"):
        import cupy

        cupy.get_default_memory_pool().free_all_blocks()


@pytest.fixture
def no_collector():
    """A test of a race needs this: to free an earlier test's garbage may wait for the device."""
    gc.disable()
    yield
    gc.enable()


@dataclass
class Printed:
    """An exercise as its chapter prints it."""

    options: str | None  # of its %%cuda cell, or None for Python
    starter: str
    grading: str
    solution: str

    def grade(self, answer):
        names = {"np": np, "tc": tc, "teach": teach}
        if self.options is None:
            exec(answer, names)
        else:
            names.update(CudaCell(self.options, answer).compile()[0])
        return eval(self.grading, names)


@functools.cache
def _printed(name):
    chapter = name.split("/")[0]
    for path in (path for path in notebooks() if path.stem.startswith(chapter)):
        cells = nbformat.read(path, 4).cells
        for i, folded in enumerate(cells):
            if folded.metadata.get("solution") != name:
                continue
            after = folded.source.partition("Solution</summary>")[2]
            language, solution = re.search(r"```(cuda|python)\n(.*?)```", after, re.DOTALL).groups()
            *earlier, grading = (cell.source for cell in cells[:i])
            if language == "python":
                return Printed(None, earlier[-1], grading, solution)
            starter = [source for source in earlier if source.startswith("%%cuda")][-1]
            options, _, text = starter.removeprefix("%%cuda").partition("\n")
            return Printed(options, text, grading, solution)
    raise LookupError(f"no chapter has a solution for {name}")


@pytest.fixture
def printed():
    return _printed


@pytest.fixture
def mistake():
    """The verdict on an exercise's solution, with `right` replaced by `wrong`."""

    def verdict(name, right, wrong):
        exercise = _printed(name)
        assert right in exercise.solution
        return exercise.grade(exercise.solution.replace(right, wrong))

    return verdict


@pytest.fixture
def recorded():
    """The recorded value of a %%measure cell, or what it printed if it has none."""

    def value(name):
        data = records.read(name).data
        return data.get("value", data["printed"])

    return value
