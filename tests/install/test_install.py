"""The course, installed away from the checkout, needs nothing but its Python environment."""

import os
import re
import subprocess
import sys
import tomllib
import zipfile
from importlib import metadata
from pathlib import Path

import nbformat
import pytest
from packaging.requirements import Requirement

from tcutils.bench import registry, results
from tcutils.paths import ROOT

HERE = Path(__file__).parent
AWKWARD = "mes leçons"


def run(*command, cwd, **environment):
    inherited = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    environment = {
        **inherited,
        "TCUTILS_DEVICE": "sim",
        "JUPYTER_DATA_DIR": cwd / "jupyter",
        **environment,
    }
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    builder = pytest.importorskip("hatchling.builders.wheel").WheelBuilder(str(ROOT))
    (built,) = builder.build(directory=str(tmp_path_factory.mktemp("dist")), versions=["standard"])
    return Path(built)


@pytest.fixture(scope="module")
def unpacked(wheel, tmp_path_factory):
    """A folder in which Python finds the wheel's package, and not the checkout's."""
    folder = tmp_path_factory.mktemp("unpacked") / AWKWARD
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder)
    return folder


def test_the_wheel_has_every_file_of_the_package_the_kernels_and_the_book(unpacked):
    def files(folder):
        paths = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
        return {path for path in paths if not re.search(r"__pycache__|(^|/)\.", path.as_posix())}

    beside = {name / path for name in map(Path, ("kernels", "book")) for path in files(ROOT / name)}
    assert files(unpacked / "tcutils") == files(ROOT / "tcutils") | beside


def test_the_commands_work_from_the_wheel(unpacked):
    program = """
import sys
sys.modules["torch"] = None  # slow to import
from tcutils.cli import main
for command in ("doctor", "bench intro/card", "lab workbook --copy-only"):
    assert main(command.split()) == 0
"""
    printed = run(sys.executable, "-c", program, cwd=unpacked)
    assert str(unpacked.resolve() / "tcutils" / "kernels") in printed
    assert "Recorded on" in printed
    assert (unpacked / "workbook/start/first_kernel.ipynb").is_file()


def test_no_chapter_reaches_outside_the_copy_that_a_reader_gets():
    book = ROOT / "book"
    for path in book.glob("*/*.ipynb"):
        for cell in nbformat.read(path, 4).cells:
            if cell.cell_type == "code":
                assert not re.search(r"""["']\.\./""", cell.source), path
            for link in re.findall(r"\]\((\.\./[^)#]*)", cell.source):
                assert (path.parent / link).resolve().is_relative_to(book), (path, link)


def check_origins(python, folder):
    """A system toolkit would silently stand in for a missing wheel."""
    prefix, *used = run(python, HERE / "cuda_files.py", cwd=folder).splitlines()
    for name in ("libnvrtc.so", "libnvrtc-builtins", "nvdisasm", "cuda_fp16.h", "crt/mma.h"):
        assert any(name in path for path in used), name
    assert [path for path in used if not Path(path).is_relative_to(prefix)] == []


linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc, and a Linux venv")


@linux
def test_every_cuda_header_and_library_comes_from_the_python_environment(tmp_path):
    if not any(metadata.distributions(name="tcutils")):
        pytest.skip("this environment was not made from pyproject.toml")
    check_origins(sys.executable, tmp_path)


def test_the_cuda_12_requirements_differ_from_the_usual_only_in_cuda():
    def others(lines):
        found = (Requirement(line) for line in lines if line.strip())
        versioned = ("cupy-", "cuda-toolkit", "cuda-bindings")
        return {(r.name, r.specifier) for r in found if not r.name.startswith(versioned)}

    usual = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["dependencies"]
    older = re.sub(r"#.*", "", (ROOT / "requirements-cuda12.txt").read_text("utf-8"))
    assert others(older.splitlines()) == others(usual)


def environment(folder, *installs):
    """A new virtual environment's folder of programs."""
    run(sys.executable, "-m", "venv", AWKWARD, cwd=folder)
    programs = folder / AWKWARD / "bin"
    for arguments in installs:
        run(programs / "python", "-m", "pip", "install", "--no-compile", *arguments, cwd=folder)
    return programs


@linux
@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_a_full_install(source, wheel, tmp_path):
    what = wheel if source == "wheel" else f"git+{ROOT.as_uri()}"
    programs = environment(tmp_path, [what])
    check_origins(programs / "python", tmp_path)

    def tcutils(*arguments):
        return run(programs / "tcutils", *arguments, cwd=tmp_path)

    assert "gave the right result" in tcutils("doctor")
    ladder = tcutils("ladder", "gemm")
    assert "right on" in ladder and "Recorded on" in ladder
    # Installing changes no kernel, so the records are as current there as they are here.
    stale = [case for case in registry.select(["gemm"]) if results.recorded(case).stale]
    assert ladder.count("(stale)") == len(stale)
    assert "accuracy" in tcutils("train").lower()

    tcutils("lab", "my work", "--copy-only")
    mine = tmp_path / "my work/start/first_kernel.ipynb"
    mine.write_text("mine")
    tcutils("lab", "my work", "--copy-only")
    assert mine.read_text() == "mine"

    run(programs / "python", "-m", "pip", "install", "nbclient", "ipykernel", cwd=tmp_path)
    search_path = f"{programs}{os.pathsep}{os.environ['PATH']}"
    chapter = "my work/start/cpp_and_ptx.ipynb"
    run(programs / "jupyter-execute", chapter, cwd=tmp_path, PATH=search_path)


@linux
@pytest.mark.slow
def test_every_kernel_compiles_under_nvrtc_12(wheel, tmp_path):
    requirements = ["-r", ROOT / "requirements-cuda12.txt"]
    python = environment(tmp_path, requirements, ["--no-deps", wheel]) / "python"
    check_origins(python, tmp_path)
    assert "STALE" not in run(python, "-m", "tcutils", "bench", "gemm", cwd=tmp_path)
    printed = run(python, HERE / "every_kernel.py", cwd=tmp_path, TCUTILS_CACHE=tmp_path / "cache")
    assert printed.startswith("NVRTC 12.")
