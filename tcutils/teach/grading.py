"""Grades an exercise: correctness on the simulator, then its budget, then its speed on a GPU."""

import linecache
import re
import traceback
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from html import escape
from typing import Any

import numpy as np
import numpy.typing as npt

from tcutils.bench.timing import time_in_turn
from tcutils.ops import Expected, Mismatch, check
from tcutils.runtime import backend
from tcutils.runtime.arrays import asarray, to_numpy
from tcutils.runtime.errors import CompileError, Error, LaunchError
from tcutils.runtime.kernel import Kernel
from tcutils.runtime.notices import notify
from tcutils.runtime.run import Run
from tcutils.runtime.simulation import simulate
from tcutils.teach import listings, markup
from tcutils.teach.output import GREEN, ORANGE, Output, wash


@dataclass(frozen=True)
class Trial:
    """One launch. Arrays among the arguments are on the host; the last one takes the result."""

    description: str
    grid: int | tuple[int, ...]
    block: int | tuple[int, ...]
    arguments: tuple[Any, ...]
    expected: Expected
    shared_bytes: int = 0


@dataclass(frozen=True)
class Budget:
    """A limit on what the last trial may spend."""

    what: str
    counts: tuple[str, ...]  # fields of sim.Counts, which are added up
    limit: int
    advice: str


@dataclass(frozen=True)
class Exercise:
    name: str
    trials: Callable[[], Iterable[Trial]]
    budgets: tuple[Budget, ...] = ()
    timed: Callable[[], Trial] | None = None
    # Given the kernel and its last trial, each says what it found, or raises Mismatch.
    requirements: tuple[Callable[[Kernel, Run], str], ...] = ()


@dataclass(frozen=True)
class Task:
    """An exercise that trials cannot express, such as one whose answer is a Python function."""

    name: str
    examine: Callable[[Any], str]  # says what it found, or raises


@dataclass(frozen=True, repr=False)
class Verdict(Output):
    solved: bool = False

    def _repr_mimebundle_(self, **_: Any) -> tuple[dict[str, str], dict[str, Any]]:
        data, metadata = super()._repr_mimebundle_()
        # In place of a collapsed output, JupyterLab shows the first line of its HTML.
        data["text/html"] = "<!-- Run this cell to grade your answer. -->\n" + data["text/html"]
        return data, metadata


def unwritten(*shape: int) -> npt.NDArray[np.float32]:
    """An output for a trial."""
    return np.full(shape, np.nan, np.float32)


def judge(exercise: Exercise, kernel: Kernel) -> Verdict:
    """A wrong answer gives a verdict and not an exception, so that "Run All" carries on."""
    if not isinstance(kernel, Kernel):
        raise TypeError(f"pass the kernel itself, as a %%cuda cell defines it, not {kernel!r}")
    passed = 0
    for trial in exercise.trials():
        try:
            with simulate() as run:
                _run_and_check(kernel, trial)
        except Error as error:
            return _failure(kernel, trial, error)
        passed += 1

    summary = f"Right in all {passed} trials."
    for budget in exercise.budgets:
        spent = sum(getattr(run.counts, name) for name in budget.counts)
        summary += f" {budget.what}: {spent:,}, with a budget of {budget.limit:,}."
        if spent > budget.limit:
            lines = listings.annotated(run, budget.counts)
            return _verdict(False, f"{summary} {budget.advice}", lines)
    for requirement in exercise.requirements:
        try:
            with simulate():  # so that it sees the kernel as compiled for the H100
                summary += f" {requirement(kernel, run)}"
        except Mismatch as error:
            return _verdict(False, f"{summary} {error}")
    if exercise.timed and backend.device().kind == "gpu":
        trial = exercise.timed()
        try:
            _time(kernel, trial)
        except Mismatch as error:
            return _failure(kernel, trial, error)
        except (CompileError, LaunchError, MemoryError) as lack:  # the simulator had no complaint
            notify(f"It was not timed, since the {backend.device().name} cannot run it: {lack}")
    return _verdict(True, summary)


def judge_task(task: Task, answer: Any) -> Verdict:
    try:
        with simulate(everything=True):
            return _verdict(True, task.examine(answer))
    except Error as error:
        return _verdict(False, "", _reason(str(error)))
    except Exception as error:  # the answer is the reader's own Python, which can raise anything
        reason = f"{type(error).__name__}: {error}{_line_in(answer, error)}"
        return _verdict(False, "", _reason(reason))


def _line_in(answer: Any, error: Exception) -> str:
    """The last line of the answer's own module on the way to the error, if there is one."""
    quoted = ""
    for frame, number in traceback.walk_tb(error.__traceback__):
        line = linecache.getline(frame.f_code.co_filename, number).strip()
        if line and frame.f_globals.get("__name__") == getattr(answer, "__module__", ""):
            quoted = f"\n\n    line {number}:  {line}"
    return quoted


def _run_and_check(kernel: Kernel, trial: Trial) -> list[Any]:
    arguments = [asarray(x) if isinstance(x, np.ndarray) else x for x in trial.arguments]
    kernel[trial.grid, trial.block, trial.shared_bytes](*arguments)
    check(arguments[-1], trial.expected)
    for parameter, before, after in zip(
        kernel.parameters[:-1], trial.arguments, arguments, strict=False
    ):
        if isinstance(before, np.ndarray) and not np.array_equal(before, to_numpy(after)):
            raise Mismatch(f"{parameter.name} is an input, but the kernel changed it.")
    return arguments


def _time(kernel: Kernel, trial: Trial) -> None:
    with backend.current().Stream() as stream:
        arguments = _run_and_check(kernel, trial)
        launch = kernel[trial.grid, trial.block, trial.shared_bytes]
        timing = time_in_turn({"": lambda _: launch(*arguments)}, 1, stream)[""]
    notify(f"On the {backend.device().name}, {trial.description} takes {timing.median:,.1f} µs.")


def _failure(kernel: Kernel, trial: Trial, error: Error) -> Verdict:
    shared = f", {trial.shared_bytes}" if trial.shared_bytes else ""
    launch = f"{kernel.name}[{trial.grid}, {trial.block}{shared}]"
    summary = f"It fails on {trial.description}, launched as {launch}."
    return _verdict(False, summary, _reason(str(error)))


def _reason(text: str) -> Output:
    flowing = re.sub(r"(?<=\S)\n(?=\S)", " ", text)  # the page wraps it to its own width
    return Output(markup.preformatted(flowing, wrap=True), text)


def _verdict(solved: bool, summary: str, detail: Output | None = None) -> Verdict:
    title, colour = ("Solved.", GREEN) if solved else ("Not solved yet.", ORANGE)
    style = f"border-left:4px solid {colour};background:{wash(colour, 10)};padding:.5em .8em"
    body = f"<b>{title}</b> {escape(summary)}" + (detail.html if detail else "")
    text = f"{title} {summary}".rstrip() + (f"\n{detail.text}" if detail else "")
    return Verdict(f'<div style="{style}">{body}</div>', text, solved=solved)
