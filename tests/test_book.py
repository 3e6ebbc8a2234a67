"""The saved notebooks. nbval runs them; these tests cover what it cannot see."""

import itertools
import re
import subprocess
import sys

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_notebook, new_output

from conftest import comparable
from tcutils.bench import records
from tcutils.paths import ROOT, notebooks
from tcutils.teach.measured import RECORDS
from tcutils.teach.refresh import refresh

each_notebook = pytest.mark.parametrize("path", notebooks(), ids=lambda path: path.stem)


def code_cells(path):
    return [cell for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]


@each_notebook
def test_it_was_saved_after_one_clean_run(path):
    """nbval does not compare a cell that was saved unexecuted."""
    cells = code_cells(path)
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    for cell in cells:
        assert "NBVAL_" not in cell.source
        assert not [tag for tag in cell.metadata.get("tags", []) if tag.startswith("nbval")]
        assert not [
            o for o in cell.outputs if o.output_type == "error" or o.get("name") == "stderr"
        ]


@each_notebook
def test_it_shows_the_current_records(path):
    outputs = [output for cell in code_cells(path) for output in cell.outputs]
    for output in outputs:
        for name, digest in output.get("metadata", {}).get(RECORDS, {}).items():
            assert digest == records.read(name).digest, "run `make refresh`"
        assert "Measured just now" not in output.get("data", {}).get("text/plain", "")


def test_each_chapter_leads_to_the_next():
    """JupyterLab lists files by name, and has no other way on."""
    pages = re.findall(r"file: (\S+)", (ROOT / "_toc.yml").read_text())
    for page, following in itertools.pairwise(pages[: pages.index("book/next") + 1]):
        last = nbformat.read(ROOT / f"{page}.ipynb", 4).cells[-1]
        assert last.metadata.get("tags") == ["remove-cell"], page
        link = re.fullmatch(r"\*\*Next:\*\* \[.+\]\((.+)\)", last.source)[1]
        target = ((ROOT / page).parent / link).resolve()
        assert target.is_file() and target.with_suffix("") == ROOT / following


def test_only_an_experiment_may_warn():
    warning = new_output("stream", name="stderr", text="from a library")
    figure = new_output("display_data", {"text/plain": "1 µs"}, metadata={RECORDS: {"a/b": "0"}})
    assert comparable([warning, figure]) == comparable([figure])
    assert comparable([warning]) == [warning]


def test_nbval_compares_verdicts_and_not_measurements(tmp_path):
    def passes_with(text):
        (tmp_path / "input.txt").write_text(text)
        command = [sys.executable, "-m", "pytest", "-q", "--nbval", "--nbval-current-env"]
        return subprocess.run([*command, path], cwd=tmp_path, capture_output=True).returncode == 0

    cell = """
from tcutils.runtime.notices import notify
from tcutils.teach.output import Output
verdict, measurement, listing = open("input.txt").read().split()
print(verdict)
notify(measurement)
print("done")
Output(measurement, listing)"""
    path = tmp_path / "chapter.ipynb"
    nbformat.write(new_notebook(cells=[new_code_cell(cell)]), path)
    (tmp_path / "conftest.py").write_bytes((ROOT / "conftest.py").read_bytes())
    (tmp_path / "input.txt").write_text("right 1ms old")
    refresh(path)
    assert passes_with("right 2ms old")
    assert not passes_with("wrong 1ms old")
    assert not passes_with("right 1ms new")
