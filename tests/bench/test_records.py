import dataclasses
import json
import shutil

import numpy as np
import pytest

import tcutils as tc
from tcutils.bench import records, registry, results
from tcutils.bench.gemm_cases import comparison
from tcutils.bench.records import RecordError
from tcutils.bench.script import Script
from tcutils.cli import main
from tcutils.ops import Mismatch, gemm
from tcutils.paths import KERNELS
from tcutils.runtime.devices import VIRTUAL_H100

FLOAT32 = np.dtype(np.float32)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """A copy of the recorded results, to damage."""
    shutil.copytree(records.FOLDER, tmp_path / "results")
    monkeypatch.setattr(records, "FOLDER", tmp_path / "results")
    return records.FOLDER


def edited_rung(tmp_path, old, new):
    source = (KERNELS / "gemm/03_tiled.cu").read_text()
    assert old in source
    (tmp_path / "edited.cu").write_text(source.replace(old, new))
    return dataclasses.replace(gemm.ladder["tiled"], source=str(tmp_path / "edited.cu"))


def fingerprint(rung, size=64):
    return comparison(FLOAT32, size, size, size, {"rung": rung}).fingerprint(VIRTUAL_H100)


def test_a_fingerprint_follows_the_code_and_the_launch_only(tmp_path):
    tiled = gemm.ladder["tiled"]
    original = fingerprint(tiled)
    assert fingerprint(edited_rung(tmp_path, "// Rung 3", "\n\n// Third rung")) == original
    assert fingerprint(edited_rung(tmp_path, "sum += a * b", "sum -= a * b")) != original
    assert fingerprint(tiled.with_tiles(TILE=16)) != original
    assert fingerprint(tiled, size=63) != original


def test_every_record_opens_and_belongs_to_an_experiment():
    files = records.FOLDER.rglob("*.json")
    names = {path.relative_to(records.FOLDER).with_suffix("").as_posix() for path in files}
    assert names == {experiment.name for experiment in registry.select()}
    assert {records.read(name).card.kind for name in names} == {"gpu"}


def test_a_record_survives_writing_and_a_windows_editor(folder):
    record = records.read("gemm/float32-4096")
    records.write(record)
    path = records.path_of(record.name)
    path.write_text(path.read_text(), "utf-8-sig", newline="\r\n")
    assert records.read(record.name) == record


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{", "damaged"),
        ("[]", "damaged"),
        ('{"format": 1}', "damaged"),
        ('{"format": 2}', "format 2"),
    ],
)
def test_an_unreadable_record_is_named(folder, text, message):
    records.path_of("intro/card").write_text(text)
    with pytest.raises(RecordError, match=rf"card\.json .*{message}"):
        records.read("intro/card")


def test_another_card_does_not_replace_a_record(folder):
    record = records.read("intro/card")
    with pytest.raises(RecordError, match="first delete"):
        records.write(dataclasses.replace(record, card=dataclasses.replace(record.card, name="T4")))
    assert records.read("intro/card") == record


def test_check_lists_what_is_missing_or_stale(folder, capsys):
    for experiment in registry.select(["intro"]):
        record = records.read(experiment.name)
        records.write(dataclasses.replace(record, fingerprint=experiment.fingerprint(record.card)))
    assert main(["bench", "--check", "intro"]) == 0
    records.path_of("intro/card").unlink()
    records.write(dataclasses.replace(records.read("intro/grids"), fingerprint="older"))
    capsys.readouterr()
    assert main(["bench", "--check", "intro"]) == 1
    assert capsys.readouterr().out == "stale    intro/grids\nmissing  intro/card\n"


def test_an_outdated_record_keeps_its_figures_and_is_stale(folder, capsys):
    before = records.read("intro/card")
    assert main(["bench", "--outdate", "intro/card"]) == 0
    assert records.read("intro/card").data == before.data
    assert main(["bench", "--check", "intro/card"]) == 1
    assert capsys.readouterr().out == "stale    intro/card\n" * 2


def test_outdate_never_takes_every_record(folder, capsys):
    with pytest.raises(SystemExit):
        main(["bench", "--outdate"])
    assert "needs names" in capsys.readouterr().err


@pytest.mark.parametrize(("name", "stale"), [("intro/card", True), ("gemm/float32-4096", False)])
def test_another_compiler_leaves_a_record_of_ptx_unchecked(name, stale, folder, capsys):
    other = {"versions": {"NVRTC": "11.8.89"}, "fingerprint": "other"}
    records.write(dataclasses.replace(records.read(name), **other))
    assert results.recorded(*registry.select([name])).stale == stale
    assert main(["bench", "--check", name]) == 1
    assert ("stale" if stale else "cannot be checked") in capsys.readouterr().out


def test_a_stale_result_says_so():
    found = results.recorded(Script("intro/card", "print('something else')"))
    assert "STALE" in results.report([found])


def test_ratios_are_against_the_fastest_peer_or_else_the_roofline():
    def timing(microseconds):
        return dict.fromkeys(["median", "low", "high"], microseconds)

    record = records.read("gemm/float32-4096")
    data = json.loads(json.dumps(record.data))
    data.update(ours={"ours": timing(4000)}, peers={"slow": timing(8000), "fast": timing(3000)})
    found = results.Result(dataclasses.replace(record, data=data), live=False)
    assert (found.yardstick.name, found.rows[0].ratio) == ("fast", 0.75)
    data["peers"] = {}
    assert found.yardstick.name == "roofline"
    assert found.rows[0].ratio == pytest.approx(2 * 4096**3 / 67e12 / 4000e-6)


def test_the_simulator_measures_nothing(folder, capsys):
    with tc.simulate():
        assert main(["bench", "--record", "intro/card"]) == 1
    assert "needs a GPU" in capsys.readouterr().err


@pytest.mark.gpu
def test_a_wrong_kernel_is_not_timed(tmp_path):
    rung = edited_rung(tmp_path, "sum += a * b", "sum -= a * b")
    with pytest.raises(Mismatch):
        comparison(FLOAT32, 64, 64, 64, {"rung": rung}).run(brief=True)


@pytest.mark.gpu
def test_no_time_beats_the_roofline_and_the_naive_rung_is_slower(monkeypatch):
    monkeypatch.setattr("tcutils.bench.peers.pytorch", lambda: None)
    case = comparison(FLOAT32, 1024, 1024, 1024, ["naive", "auto"])
    naive, auto = results.Result(records.measure(case), live=True).rows
    assert 0 < naive.ratio < auto.ratio < 1
