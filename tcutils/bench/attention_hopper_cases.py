"""The benchmarks of "Attention on Hopper"."""

import dataclasses
from collections.abc import Mapping

from tcutils.bench.attention_cases import comparison
from tcutils.bench.experiment import Comparison
from tcutils.ops.attention_hopper import RUNGS, TILINGS, variant
from tcutils.ops.attention_operator import attention
from tcutils.ops.attention_problem import AttentionRung

_LONG, _NARROW, _SHORT = (4, 16, 4096, 128), (4, 16, 4096, 64), (16, 12, 1024, 64)


def _ladder(dim: int, consumers: int) -> dict[str, AttentionRung]:
    tiles = [*TILINGS[dim]][consumers - 1]
    hopper = {rung.name: variant(rung.name, tiles) for rung in RUNGS}
    return {"cp_async": attention.ladder["cp_async"], **hopper}


def _consumers(dim: int) -> dict[str, AttentionRung]:
    labels = ("one consumer", "two consumers", "three consumers")
    rungs = (variant(RUNGS[-1].name, tiles) for tiles in TILINGS[dim])
    return dict(zip(labels, rungs, strict=True))


def _case(
    name: str,
    shape: tuple[int, int, int, int],
    rungs: Mapping[str, AttentionRung],
    causal: bool = False,
) -> Comparison:
    case = comparison(*shape, rungs, causal=causal, libraries=["cuDNN"])
    return dataclasses.replace(case, name=f"attention_hopper/{name}")


def _few_queries(queries: int, heads: int, keys: int, dim: int) -> Comparison:
    case = comparison(1, heads, keys, dim, ("persistent", "auto"))
    of_queries = (1, heads, queries, dim)
    return dataclasses.replace(
        case,
        name="attention_hopper/few_queries",
        title=f"{case.title}, only {queries} queries",
        shapes=(of_queries, *case.shapes[1:3], of_queries),
        flops=case.flops // keys * queries,
    )


CASES = (
    _case("long", _LONG, _ladder(128, consumers=2)),
    _case("narrow", _NARROW, _ladder(64, consumers=3)),
    _case("short", _SHORT, _ladder(64, consumers=2), causal=True),
    _case("consumers-narrow", _NARROW, _consumers(64)),
    _case("consumers-short", _SHORT, _consumers(64), causal=True),
    _few_queries(128, heads=8, keys=16384, dim=128),
)
