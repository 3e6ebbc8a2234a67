"""A step of decoding as five kernels a layer. kernels/llm/layer.cuh says what each does."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tcutils.llm.config import Config
from tcutils.llm.decoder import Decoder
from tcutils.llm.model import Model
from tcutils.llm.sampling import GREEDY, Sampling
from tcutils.ops.ladder import CppType, instance
from tcutils.ops.quantisation_decode import Int4Arrays
from tcutils.ops.quantisation_format import Quantized
from tcutils.paths import KERNELS
from tcutils.runtime.arrays import empty, zeros
from tcutils.runtime.configuration import ceil_div
from tcutils.runtime.devices import Device
from tcutils.runtime.dtypes import DType, bfloat16
from tcutils.runtime.kernel import Kernel
from tcutils.runtime.memos import remembered
from tcutils.runtime.module import open_module
from tcutils.runtime.values import Array, Struct
from tcutils.sim.types import WARP

# As in kernels/llm.
SLAB, TILE, WARPS, MOST_HELD, MOST_SPLITS = 32, 16, 8, 6, 8
THREADS = WARPS * WARP
_LARGEST_HEAD = 128

Launch = Callable[[], None]


@dataclass(frozen=True)
class Product:
    """A GEMV's matrix, and how many tiles of its rows a block takes."""

    rows: int
    cols: int
    tiles: int = 1

    @property
    def blocks(self) -> int:
        return ceil_div(self.rows, TILE * self.tiles)

    @property
    def slabs(self) -> int:
        """Those that each warp multiplies, over all the block's tiles."""
        return self.tiles * ceil_div(self.cols // SLAB, WARPS)

    def grown(self) -> Product:
        return replace(self, tiles=self.tiles + 1)

    def as_kernel(self) -> Product:
        """Two tiles if they leave registers for the next kernels' blocks, and otherwise one."""
        return self.grown() if self.grown().slabs <= MOST_HELD else self


def products(config: Config) -> dict[str, Product]:
    """The four of a layer, by the names of their matrices."""
    queries, keys = config.heads * config.head_dim, config.kv_heads * config.head_dim
    return {
        "qkv": Product(queries + 2 * keys, config.hidden),
        "out": Product(config.hidden, queries),
        "gate_up": Product(2 * config.intermediate, config.hidden),
        "down": Product(config.hidden, config.intermediate),
    }


class Fused(Decoder):
    dependent = False  # whether a kernel may start before the last has ended

    @staticmethod
    def unmet(config: Config, dtype: DType, device: Device) -> str | None:
        if dtype != bfloat16:
            return f"it takes bfloat16, not {dtype}"
        for name in ("hidden", "intermediate", "head_dim"):
            if (size := getattr(config, name)) % SLAB:
                return f"the {name} size, {size:,}, is not a multiple of {SLAB}"
        if config.head_dim > _LARGEST_HEAD:
            return f"the head_dim size, {config.head_dim:,}, is above {_LARGEST_HEAD}"
        return None

    def __init__(self, model: Model, capacity: int, sampling: Sampling = GREEDY) -> None:
        super().__init__(model, capacity, sampling)
        c = self.config
        self.format = "Int4Weights" if isinstance(self.weights.head, Quantized) else "Bf16Weights"
        sizes = c.hidden, c.intermediate, c.heads, c.kv_heads, c.head_dim
        self.layer_type = CppType("Layer").of(self.format, *sizes)
        self.context = Struct(
            cursor=self.cursor,
            rope_table=self.rope_table,
            capacity=np.int32(capacity),
            eps=np.float32(c.eps),
        )
        # The floats of attention.cuh's Meeting, and the values of layer.cuh's Activations.
        self.meetings = zeros((c.layers, c.heads, MOST_SPLITS * 2 * c.head_dim + 8), np.float32)
        self.activation_size = 2 * (c.hidden + (c.heads + c.kv_heads) * c.head_dim) + c.intermediate
        turns = ceil_div(capacity, THREADS)  # of attention, if one block took a whole head
        self.splits = 1 if turns <= 2 else min(turns, MOST_SPLITS)
        self.launches = self.prepare()
        self._launch_all = remembered(functools.partial(_each, self.launches), fixed=True)

    def prepare(self) -> list[Launch]:
        """The launches of `forward`. They are the same for every token."""
        self.activations = empty((1, self.activation_size), self.dtype)
        shared = self.activations[0]  # by all the layers
        attention = instance("llm/fused.cu", "llm_attention", self.layer_type)
        phases = {"attention": (attention, self.config.heads * self.splits)}
        for name, product in products(self.config).items():
            cut = product.as_kernel()
            kernel = instance("llm/fused.cu", f"llm_{name}", self.layer_type, cut.tiles)
            phases[name] = kernel, cut.blocks

        launches = [self.begin(shared[: self.config.hidden])]
        for i in range(self.config.layers):
            layer = self.layer(i, shared, shared)
            for name in ("qkv", "attention", "out", "gate_up", "down"):
                launches.append(self.chained(*phases[name], layer, self.context))
        return [*launches, self.head(shared)]

    def forward(self) -> None:
        self._launch_all()

    def begin(self, activations: Array) -> Launch:
        """Never dependent: the kernels after it read the cursor and the cache before they wait."""
        kernel, words = open_module(KERNELS / "llm/begin.cu").llm_begin, activations.size // 2
        arguments = self.cursor, self.weights.embedding, self.config.hidden, activations, words
        return bind(kernel, ceil_div(words, THREADS), *arguments)

    def head(self, x: Array) -> Launch:
        config, weights = self.config, self.weights
        product = Product(config.vocab, config.hidden).as_kernel()
        sizes = config.vocab, config.hidden, product.tiles
        kernel = instance("llm/fused.cu", "llm_head", self.format, *sizes)
        arguments = _matrix(weights.head), x, weights.norm, config.eps, self.logits
        return self.chained(kernel, product.blocks, *arguments)

    def layer(self, index: int, own: Array, following: Array) -> Struct:
        weights = self.weights.layers[index]
        return Struct(
            own=own,
            next=following,
            attention_norm=weights.attention_norm,
            mlp_norm=weights.mlp_norm,
            keys=self.keys[index],
            values=self.values[index],
            meetings=self.meetings[index],
            **{name: _matrix(getattr(weights, name)) for name in products(self.config)},
        )

    def chained(self, kernel: Kernel, blocks: int, *arguments: Any) -> Launch:
        return bind(kernel.dependent if self.dependent else kernel, blocks, *arguments)


def bind(kernel: Kernel, blocks: int, *arguments: Any) -> Launch:
    return functools.partial(kernel[blocks, THREADS], *arguments)


def _each(launches: list[Launch]) -> None:
    for launch in launches:
        launch()


def _matrix(weights: Array | Quantized) -> Struct:
    if not isinstance(weights, Quantized):
        return Struct(values=weights)
    words, scales, zero_points, _ = Int4Arrays.of(weights)
    return Struct(words=words, scales=scales, zero_points=zero_points)
