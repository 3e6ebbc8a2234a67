"""What GEMM would launch on other cards. Their kernels are compiled and planned, but not run."""

import dataclasses

import numpy as np
import pytest

import tcutils as tc
from tcutils.ops import gemm
from tcutils.ops.ladder import Needs
from tcutils.runtime import backend
from tcutils.runtime.devices import VIRTUAL_H100, Device
from tcutils.runtime.nvrtc import diagnostics
from tcutils.runtime.planning import plan

SHARED_KB = {75: 64, 80: 163, 86: 99, 89: 99, 90: 227, 100: 227, 120: 99}


def card(capability):
    return Device("gpu", "card", capability, 80, SHARED_KB[capability] * 1024, 2**22)


def launches_on(device, dtype, size=4096, rung="auto"):
    with plan(device) as launches:
        a = tc.empty((size, size), dtype)
        gemm(a, a if dtype == np.float32 else a.T, rung=rung)
    return launches


@pytest.mark.parametrize("capability", SHARED_KB)
@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_auto_has_a_path_on_every_card(capability, dtype):
    expected = ("early_start", "fitted") if capability == 90 else ("mma_any_layout",)
    if dtype == "float32" or (dtype, capability) == ("bfloat16", 75):
        expected = ("any_layout",)
    last = launches_on(card(capability), np.dtype(dtype))[-1]
    assert last.entry.name.removeprefix("gemm_") in expected


@pytest.mark.parametrize("rung", gemm.rungs)
def test_each_rung_compiles_for_the_oldest_card_that_it_claims(rung):
    dtype, capability = min(gemm.ladder[rung].needs.dtypes.items(), key=lambda item: item[1])
    assert launches_on(card(capability), dtype, rung=rung)[-1].entry.name == f"gemm_{rung}"


@pytest.mark.parametrize("rung", gemm.rungs)
def test_the_compiler_has_no_complaint(rung):
    """It reports a serialised wgmma, or an ignored setmaxnreg, only as a notice."""
    dtype = next(iter(gemm.ladder[rung].needs.dtypes))
    (launch,) = launches_on(VIRTUAL_H100, dtype, rung=rung)
    assert diagnostics(launch.entry.binary.log) == ""


@pytest.mark.parametrize(
    ("capability", "rung", "message"),
    [(75, "mma", "needs sm_80"), (89, "wgmma", "Hopper"), (120, "persistent", "Hopper")],
)
def test_a_card_that_lacks_a_rung_is_told_why(capability, rung, message):
    with pytest.raises(tc.Unsupported, match=message):
        launches_on(card(capability), tc.bfloat16, rung=rung)


@pytest.mark.parametrize("dtype", [np.float32, tc.bfloat16])
def test_a_small_product_gets_small_tiles(dtype):
    (launch,) = launches_on(VIRTUAL_H100, dtype, size=512)
    assert np.prod(launch.grid) >= 64


@pytest.mark.gpu
def test_a_rung_that_the_gpu_lacks_is_verified_on_the_simulator(capsys):
    lacking = dataclasses.replace(
        gemm.ladder["tiled"], needs=Needs({np.dtype(np.float32): 90}, True)
    )
    card = dataclasses.replace(tc.device(), capability=86)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(backend.home(), "device", card)
        assert "right on" in gemm.verify(lacking)
    assert "Using the simulator for gemm rung 'tiled'" in capsys.readouterr().err
