import dataclasses
from importlib import metadata

import pytest

from tcutils.bench import results
from tcutils.cli import main
from tcutils.ops import LADDERS, gemm
from tcutils.paths import BOOK, KERNELS, notebooks


def test_doctor_runs_a_kernel(capsys):
    assert main(["doctor"]) == 0
    assert "gave the right result" in capsys.readouterr().out


@pytest.mark.parametrize("wheels", [["cupy-cuda11x"], ["cupy-cuda12x", "cupy-cuda13x"]])
def test_doctor_names_a_mixture_of_cuda_versions(wheels, monkeypatch, capsys):
    monkeypatch.setattr(metadata, "packages_distributions", lambda: {"cupy": wheels})
    monkeypatch.setattr(metadata, "version", lambda wheel: "14.2.0")
    assert main(["doctor"]) == 1
    assert "PROBLEM: this environment mixes versions of CUDA" in capsys.readouterr().out


def test_ladder_checks_every_rung_and_prints_its_speed(capsys):
    assert main(["ladder", "gemm"]) == 0
    printed = capsys.readouterr().out
    assert printed.count("right on 35 × 79 × 19") == len(gemm.rungs)
    assert "bfloat16, 8192 × 8192 × 8192" in printed


@pytest.mark.parametrize("name", [name for name in LADDERS if name != "gemm"])
def test_every_other_ladder_runs_too(name, capsys, monkeypatch):
    monkeypatch.setattr(results, "obtain", results.recorded)  # the chapters run them live
    assert main(["ladder", name]) == 0
    printed = capsys.readouterr().out
    rungs = sum(len(operator.rungs) for operator in LADDERS[name])
    assert sum(map(printed.count, ("right on", "exact on", "not run"))) == rungs
    assert "GB/s" in printed
    assert "{" not in printed  # as the bare value of a chapter's %%measure cell would be


def test_ladder_fails_on_a_broken_rung(tmp_path, monkeypatch, capsys):
    source = (KERNELS / "gemm/01_naive.cu").read_text().replace("a * b", "a + b")
    (tmp_path / "broken.cu").write_text(source)
    broken = dataclasses.replace(gemm.ladder["naive"], source=str(tmp_path / "broken.cu"))
    monkeypatch.setattr(gemm, "ladder", {"naive": broken})
    assert main(["ladder", "gemm"]) == 1
    assert "WRONG" in capsys.readouterr().out


def test_unknown_names_and_options_are_refused(capsys):
    assert main(["bench", "gem"]) == 1
    assert "no experiment or group 'gem'" in capsys.readouterr().err
    with pytest.raises(SystemExit):
        main(["bench", "--recrod-all"])


@pytest.fixture
def workbook(tmp_path, monkeypatch):
    monkeypatch.setenv("JUPYTER_DATA_DIR", str(tmp_path / "jupyter"))
    return tmp_path / "mes leçons"


def test_lab_never_overwrites_the_readers_work(workbook):
    assert main(["lab", str(workbook), "--copy-only"]) == 0
    edited, deleted = (workbook / path.relative_to(BOOK) for path in notebooks()[:2])
    edited.write_text("mine")
    deleted.unlink()
    assert main(["lab", str(workbook), "--copy-only"]) == 0
    assert edited.read_text() == "mine"
    assert deleted.read_bytes() == notebooks()[1].read_bytes()


def test_lab_starts_jupyter_with_its_default_protections(workbook, monkeypatch):
    lab_app = pytest.importorskip("jupyterlab.labapp").LabApp
    started = []
    monkeypatch.setattr(lab_app, "launch_instance", started.append)
    for _ in range(2):
        assert main(["lab", str(workbook), "--port=9000"]) == 0
    first, (root, extensions, *others) = started
    assert first == [root, extensions, "--LabApp.default_url=/lab/tree/start/setup.ipynb", *others]
    assert root == f"--ServerApp.root_dir={workbook.resolve()}"
    assert extensions.startswith("--LabApp.extra_labextensions_path=")
    assert others == ["--port=9000"]


def test_lab_refuses_a_folder_that_cannot_serve(workbook, capsys):
    workbook.write_text("a file")
    for folder in (workbook, BOOK / "copy"):
        assert main(["lab", str(folder), "--copy-only"]) == 1
        assert folder.name in capsys.readouterr().err
