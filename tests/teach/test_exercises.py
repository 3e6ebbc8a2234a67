"""Each exercise's starter and solution, as its chapter prints them, and typical wrong answers."""

import re

import pytest

from tcutils import teach
from tcutils.teach import exercises
from tcutils.teach.grading import Task, judge_task


@pytest.mark.parametrize("chapter", exercises.CHAPTERS)
def test_each_solution_passes_and_no_starter_does(chapter, printed):
    assert len(exercises.of_chapter(chapter)) >= 3
    for name in exercises.of_chapter(chapter):
        exercise = printed(name)
        solved, unsolved = exercise.grade(exercise.solution), exercise.grade(exercise.starter)
        assert solved.text.startswith("Solved."), f"{name}: {solved}"
        assert unsolved.text.startswith("Not solved yet."), f"{name}: {unsolved}"


@pytest.mark.parametrize(
    ("name", "right", "wrong", "message"),
    [
        (
            "first_kernel/relu",
            "if (i < n) ",
            "",
            r"4 elements, launched as relu\[1, 8\].*\nOut of bounds",
        ),
        ("first_kernel/relu", "i < n", "i <= n", "Out of bounds"),
        ("first_kernel/relu", "blockIdx.x * blockDim.x + ", "", "1,000 elements"),
        ("first_kernel/relu", "fmaxf(x[i], 0.0f)", "x[i] * (x[i] > 0) / (x[i] > 0)", "NaN"),
        ("first_kernel/relu", "fmaxf(x[i], 0.0f)", "fabsf(x[i])", "are wrong"),
        ("first_kernel/relu", "y[i] =", "y[i] = ((float*)x)[i] =", "x is an input"),
        ("first_kernel/relu", "int n, ", "int n, int extra, ", "takes 4 arguments"),
        ("first_kernel/relu", "if (i < n)", "if (i == 0) for (; i < n; ++i)", "Share out the work"),
        ("first_kernel/matmul", "float sum = 0;", "float sum;", ""),
        ("first_kernel/add_bias", "bias[col]", "bias[row]", "are wrong"),
        ("first_kernel/add_bias", "row < rows && col < cols", "row * cols + col < rows * cols", ""),
        ("first_kernel/saxpy", "gridDim.x * blockDim.x", "gridDim.x", "Race"),
        ("first_kernel/saxpy", "i += gridDim.x * blockDim.x", "i += n", "are wrong"),
        ("first_kernel/matmul", "b[i * n + col]", "b[i * k + col]", "are wrong"),
        ("first_kernel/matmul", "row >= m || col >= n", "row >= m && col >= n", ""),
        ("first_kernel/matmul", "blockIdx.y * blockDim.y + ", "", "m = 35"),
        ("gemm/barrier", "__syncthreads();  // nobody", "// nobody", "Race"),
        ("gemm/barrier", "__syncthreads();  // nobody", "__syncwarp(); // nobody", "Race"),
        ("gemm/coalesce", "Bs[x][y] =", "Bs[y][x] =", "are wrong"),
        ("gemm/banks", "Bs[32][33]", "Bs[32][32]", "Bank conflicts: 7,936"),
        ("gemm/banks", "Bs[32][33]", "Bs[32][34]", "Bank conflicts: 256"),
        ("gemm/patch", "if (row < m && col < n) ", "", ""),
        ("gemm/patch", "+= from_a[i] * from_b[j]", "= from_a[i] * from_b[j]", "are wrong"),
        (
            "gemm/patch",
            "from_a[i] * from_b[j]",
            "from_a[i] * ((volatile float*)Bs[step])[x + 16 * j]",
            "Shared load wavefronts",
        ),
    ],
)
def test_a_typical_mistake_fails(name, right, wrong, message, mistake):
    verdict = mistake(name, right, wrong)
    assert not verdict.solved
    assert re.search(message, verdict.text), verdict.text


def test_the_other_patch_layout_that_the_solution_mentions_passes(printed):
    patch = printed("gemm/patch")
    solid = patch.solution.replace("y + 16 * i", "4 * y + i").replace("x + 16 * j", "4 * x + j")
    assert patch.grade(solid).solved
    direct = solid.replace("from_a[i] * from_b[j]", "As[4 * y + i][step] * Bs[step][4 * x + j]")
    assert patch.grade(direct).solved


def test_misuse_is_explained():
    with pytest.raises(ValueError, match="first_kernel/relu"):
        teach.grade("relu", None)
    with pytest.raises(TypeError, match="pass the kernel itself"):
        teach.grade("first_kernel/relu", "relu")


def test_a_python_answer_that_raises_is_only_unsolved():
    task = Task("halve", lambda answer: f"It gives {answer(4)}.")
    assert judge_task(task, lambda x: x // 2).text == "Solved. It gives 2."
    failed = judge_task(task, lambda x: x // 0).text
    assert failed.startswith("Not solved yet.\nZeroDivisionError")
    assert failed.endswith(":  failed = judge_task(task, lambda x: x // 0).text")
