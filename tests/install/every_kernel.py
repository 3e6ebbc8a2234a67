"""A program that compiles every kernel for the H100, and exits 1 if one fails or is left out.

The rungs of the operators and of the language model also run, on the simulator.
"""

import json
import re
import sys
from functools import partial

import tcutils as tc
from tcutils import llm
from tcutils.bench import registry
from tcutils.ops import LADDERS
from tcutils.paths import KERNELS, notebooks
from tcutils.runtime import cache, module, nvrtc
from tcutils.runtime.cell import CudaCell
from tcutils.runtime.devices import VIRTUAL_H100
from tcutils.runtime.signature import declared_kernels
from tcutils.runtime.sources import Source

# An instance of each template that no rung's check or benchmark uses.
INSTANCES = {
    "attention/split_mma.cu": "attention_split_mma<__half, 32, 64, 128>",
    "convolution_backward/own_channels.cu": "own_channels<float>",
    "gemm/traced.cu": "gemm_traced<13, 4096, 4096>",
    "gemm_8bit/describe_lines.cu": "describe_lines<8>",
    "nn/indexing.cu": "take<float>",
    "nn/integers.cu": "reduce_rows<nn::Sum, int, long long>",
    "reduction/columns.cu": "reduce_columns<float, float, Plain<Sum>, 256, 4, 4>",
    "reduction/few_rows.cu": "reduce_few_rows<float, float, Plain<Sum>, 128, 16>",
    "reduction/small_slabs.cu": "reduce_small_slabs<float, float, Plain<Sum>, 2>",
    "reduction/strided.cu": "reduce_strided<float, float, Plain<Sum>, 256, 4, 1, 1, "
    "Strided<float, 1, int>, Strided<float, 2, int>>",
}
# The files of programs, with a main(), are for nvcc.
FILES = [p for p in sorted(KERNELS.glob("*/*.cu")) if "int main(" not in p.read_text("utf-8")]
symbols = set()


def compile_and_note(*arguments):
    binary = cache.compile_cached(*arguments)
    symbols.update(re.findall(r"\.entry (\w+)", binary.ptx))
    return binary


def compile_instance(file, name):
    tc.load(file)[name].compiled()


def jobs():
    for file, name in INSTANCES.items():
        yield f"compile {name}", partial(compile_instance, file, name)
    for operator in (operator for ladder in LADDERS.values() for operator in ladder):
        for rung in operator.rungs:
            yield f"run {operator.name}/{rung}", partial(operator.verify, rung)
    for rung in llm.LADDER:
        yield f"run llm/{rung}", partial(llm.verify, rung)
    for name, case in registry.COMPARISONS.items():
        yield f"compile {name}", partial(case.fingerprint, VIRTUAL_H100)
    for path in notebooks():
        for i, cell in enumerate(json.loads(path.read_bytes())["cells"]):
            line, _, text = "".join(cell["source"]).partition("\n")
            if cell["cell_type"] == "code" and line.startswith("%%cuda"):
                yield f"compile {path.stem}, cell {i}", CudaCell(line[6:], text).compile
    for path in FILES:
        if left_out(path):
            yield f"compile {path.name}", partial(tc.load, path)


def left_out(path):
    declared = declared_kernels(Source(path.name, path.read_text("utf-8"), ()))
    names = [name.split("::")[-1] for name, _ in declared]
    return [n for n in names if not any(s == n or f"{len(n)}{n}" in s for s in symbols)]


module.compile_cached = compile_and_note
print("NVRTC", nvrtc.version())
failed = []
for name, job in jobs():
    try:
        job()
        print("ok    ", name, flush=True)
    except tc.Error as error:
        failed.append(name)
        print("FAILED", name, error, flush=True)
missed = [name for path in [*FILES, *KERNELS.glob("*/*.cuh")] for name in left_out(path)]
print(f"{len(symbols)} kernels compiled. Failed: {failed}. Left out: {missed}.")
sys.exit(bool(failed or missed))
