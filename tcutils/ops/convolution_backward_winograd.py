"""The weights' gradient by Winograd's algorithm: three transforms, around a batch of GEMMs."""

from tcutils.ops import convolution_winograd as forward
from tcutils.ops.convolution_backward_problem import Backward, BackwardRung
from tcutils.ops.convolution_mma import divisor
from tcutils.ops.convolution_order import Order, tensor
from tcutils.ops.gemm_operator import gemm
from tcutils.ops.ladder import instance
from tcutils.runtime.arrays import empty
from tcutils.runtime.devices import Device


def _run(rung: BackwardRung, whole: Backward, device: Device) -> None:
    g, dw, last = whole.geometry, whole.w, Order.of(whole.x) is Order.CHANNELS_LAST
    first = forward.Tiling.of(g).piece()
    of_x, of_dy = empty(first.values * g.channels), empty(first.values * g.filters)
    sums = empty((first.points, g.filters, g.channels))
    for start in range(0, g.batch, first.g.batch):
        problem = whole.images(start, first.g.batch)
        tiling = first.images(len(problem.x))
        x = tiling.turn(forward.SOURCE, "winograd_input", problem.x, last, of_x)
        dy = tiling.turn(rung.source, "winograd_gradients", problem.dy, last, of_dy)
        operands = (dy.swapaxes(1, 2), x) if last else (dy, x.swapaxes(1, 2))
        gemm(*operands, sums, beta=float(start > 0), out=sums)
    kernel = instance(rung.source, "winograd_weights", first.side, dw.dtype)
    kernel.dependent[forward.launch_for(sums)](sums, sums[0].size, divisor(g.channels), tensor(dw))


RUNG = BackwardRung(
    "winograd",
    "Winograd's algorithm, transposed, with sums over its tiles",
    "convolution_backward/11_winograd.cu",
    forward.FLOAT32,
    _run,
    forward.refusal,
    lambda g, dtype: forward.pays(g),
    example=forward.RUNGS[0].example,
)
