"""`tcutils lab`, in a browser: what a reader does with an exercise."""

import os
import subprocess
import sys

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_notebook

CELLS = [
    "import tcutils as tc\nfrom tcutils import teach",
    "%%cuda\n__global__ void relu(int n, const float* x, float* y) {\n"
    "  int i = blockIdx.x * blockDim.x + threadIdx.x;\n  y[i] = fmaxf(x[i], 0);\n}",
    'teach.grade("first_kernel/relu", relu)',
]
KERNEL = {"name": "python3", "display_name": "Python 3"}


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    home = tmp_path_factory.mktemp("lab")
    folder = home / "my café"
    folder.mkdir()
    notebook = new_notebook(cells=[*map(new_code_cell, CELLS)], metadata={"kernelspec": KERNEL})
    nbformat.write(notebook, folder / "mine.ipynb")
    private = {f"JUPYTER_{kind}_DIR": str(home) for kind in ("CONFIG", "DATA", "RUNTIME")}
    options = ["--no-browser", "--allow-root", "--ip=127.0.0.1"]
    options += ["--LabApp.news_url=None", "--LabApp.extension_manager=readonly"]  # stay offline
    command = [sys.executable, "-m", "tcutils", "lab", folder, *options]
    lab = subprocess.Popen(command, env=os.environ | private, stderr=subprocess.PIPE, text=True)
    try:
        address = next(line.split()[-1] for line in lab.stderr if "?token=" in line)
        yield address.replace("/start/setup.ipynb?", "/mine.ipynb?reset&")
    finally:
        lab.terminate()
        lab.communicate()


@pytest.fixture
def page(browser, url):
    with browser.new_page() as page:
        page.set_default_timeout(60_000)
        page.goto(url)
        page.get_by_text("| Idle").wait_for()
        yield page


def test_a_cuda_cell_is_edited_as_cpp_with_numbered_lines(page):
    first, cuda = (page.locator(".jp-CodeCell").nth(i) for i in range(2))
    cuda.locator(".cm-lineNumbers").get_by_text("5").wait_for()
    assert first.locator(".cm-lineNumbers").count() == 0
    for cell, comment in ((cuda, "// %%cuda"), (first, "# import tcutils as tc")):
        cell.locator(".cm-line").first.click()
        page.keyboard.press("Control+/")
        assert cell.locator(".cm-line").first.inner_text() == comment
    cuda.locator(".cm-lineNumbers").wait_for(state="detached")  # it is no longer a %%cuda cell


def test_a_wrong_answer_is_shown_its_line(page):
    page.locator(".jp-CodeCell").first.click()
    for _ in CELLS:
        page.keyboard.press("Shift+Enter")
    verdict = page.locator(".jp-OutputArea-output .tcutils").inner_text()
    assert "Out of bounds" in verdict
    assert "line 4:  y[i] = fmaxf(x[i], 0);" in verdict
