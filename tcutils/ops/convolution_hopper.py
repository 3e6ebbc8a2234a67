"""Convolution's rungs that build on GEMM's for Hopper, and which of them `auto` should take."""

from tcutils.ops import convolution_gathered, convolution_patch, convolution_pointwise
from tcutils.ops.convolution_order import Order
from tcutils.ops.convolution_problem import Convolution, ConvolutionRung
from tcutils.ops.gemm_hopper import HOPPER
from tcutils.ops.operands import EVERY_CARD
from tcutils.runtime.devices import Device

_NARROW = 32  # channels. TMA is slow to gather pixels that fill only half of a step, or less.
_MANY_PIXELS = 2**15


def _gathering_suits(problem: Convolution, device: Device) -> bool:
    g = problem.geometry
    return g.channels > (_NARROW // 2 if g.is_pointwise else _NARROW)  # one tap is one gather


def _patches_suit(problem: Convolution, device: Device) -> bool:
    g = problem.geometry
    if g.terms == g.group_channels or g.channels < 16:  # nothing to share, or half-empty wgmmas
        return False
    others = GATHERED.schedule(g, device).clocks * (1 if _gathering_suits(problem, device) else 1.5)
    return PATCH.schedule(g, device).clocks(device) < others


def _gemm_suits(problem: Convolution, device: Device) -> bool:
    """Rung 6 is a little quicker on a very tall product, provided that it need copy nothing."""
    return not (
        problem.geometry.pixels >= _MANY_PIXELS
        and all(map(Order.CHANNELS_LAST.holds, (problem.x, problem.w, problem.y)))
        and GATHERED.serves(problem, device)
    )


GATHERED = convolution_gathered.GatheredRung(
    "tma_im2col",
    "GEMM's pipeline for Hopper, with tiles that TMA gathers",
    "convolution/06_tma_im2col.cu",
    HOPPER,
    convolution_gathered.run,
    images=Order.CHANNELS_LAST,
    weights=Order.CHANNELS_LAST,
    refusal=convolution_gathered.refusal,
    suits=_gathering_suits,
    example={"x": (3, 72, 13, 11), "w": (40, 72, 3, 2), "stride": (2, 1), "padding": (1, 2)},
)
PATCH = convolution_patch.PatchRung(
    "patch",
    "a patch is loaded once, and each tap is another descriptor",
    "convolution/07_patch.cu",
    HOPPER,
    convolution_patch.run,
    images=Order.CHANNELS_LAST,
    weights=Order.CHANNELS_LAST,
    refusal=convolution_patch.refusal,
    suits=_patches_suit,
    example={"x": (2, 72, 13, 11), "w": (72, 72, 3, 2), "padding": (1, 2)},
)
POINTWISE = ConvolutionRung(
    "pointwise",
    "a 1 × 1 filter is a plain matrix product",
    "gemm/17_early_start.cu",
    EVERY_CARD,
    convolution_pointwise.run,
    refusal=convolution_pointwise.refusal,
    suits=_gemm_suits,
    example={"x": (2, 19, 7, 5), "w": (35, 19, 1, 1)},
)

RUNGS = (GATHERED, PATCH, POINTWISE)
