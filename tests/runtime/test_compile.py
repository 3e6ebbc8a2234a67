import subprocess
import sys

import numpy as np
import pytest

import tcutils as tc
from tcutils.runtime import nvrtc, simulator
from tcutils.runtime.module import compiler_warnings

KERNEL = '#include "value.cuh"\n__global__ void get(int* out) { *out = kValue; }\n'


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TCUTILS_CACHE", str(tmp_path / "cache é"))
    return tmp_path / "cache é"


def value_of(module):
    out = tc.empty(1, np.int32)
    module.get[1, 1](out)
    return out.item()


def test_an_edited_header_is_never_stale(tmp_path, monkeypatch, cache):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "get.cu").write_text(KERNEL)
    (tmp_path / "value.cuh").write_text('#include "deep/inner.cuh"')
    (tmp_path / "deep").mkdir()
    for value in (1, 2, 1, 3):
        (tmp_path / "deep/inner.cuh").write_text(f"constexpr int kValue = {value};")
        assert value_of(tc.load("get.cu")) == value
        assert value_of(tc.compile(KERNEL)) == value


def test_files_as_windows_saves_them(tmp_path, monkeypatch):
    folder = tmp_path / "mes noyaux é"
    folder.mkdir()
    monkeypatch.chdir(folder)
    source = "// café\n" + KERNEL.replace("value.cuh", "la valeur é.cuh")
    (folder / "noyau é.cu").write_text(source, "utf-8-sig", newline="\r\n")
    (folder / "la valeur é.cuh").write_text("#define kValue \\\n 5\n", "utf-8-sig", newline="\r\n")
    assert value_of(tc.load(folder / "noyau é.cu")) == 5


def test_headers_by_two_spellings_and_with_one_name(tmp_path):
    for folder, text in [("a", "constexpr int kA = 1;"), ("b", "constexpr int kB = 20;")]:
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "x.cuh").write_text(f"#pragma once\n{text}")
    source = """
        #include "a/x.cuh"
        #include "b/../a/x.cuh"
        #include <b/x.cuh>
        __global__ void get(int* out) { *out = kA + kB; }"""
    assert value_of(tc.compile(source, [f"-I{tmp_path}"])) == 21


def test_the_cache_is_keyed_on_options_and_compiler(cache, monkeypatch):
    source = "__global__ void get(int* out) { *out = VALUE; }"
    assert [value_of(tc.compile(source, [f"-DVALUE={n}"])) for n in (1, 2)] == [1, 2]

    def no_compiler(*_):
        raise RuntimeError("compiled again")

    monkeypatch.setattr(nvrtc, "compile_source", no_compiler)
    assert value_of(tc.compile(source, ["-DVALUE=1"])) == 1
    monkeypatch.setattr(nvrtc, "version", lambda: "99.0.0")
    with pytest.raises(RuntimeError, match="compiled again"):
        tc.compile(source, ["-DVALUE=1"])


def test_a_damaged_or_unwritable_cache_only_costs_time(cache, monkeypatch):
    source = "__global__ void get(int* out) { *out = 4; }"
    value_of(tc.compile(source))
    for entry in cache.iterdir():
        entry.write_bytes(entry.read_bytes()[:100])
    assert value_of(tc.compile(source)) == 4
    monkeypatch.setenv("TCUTILS_CACHE", str(entry / "under a file"))
    assert value_of(tc.compile(source)) == 4


def test_several_processes_share_the_cache(cache):
    program = (
        "import tcutils as tc; out = tc.empty(1, 'int32');"
        "tc.compile('__global__ void get(int* out) { *out = 6; }').get[1, 1](out);"
        "print(out.item())"
    )
    processes = [
        subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE, text=True)
        for _ in range(3)
    ]
    assert [process.communicate()[0] for process in processes] == ["6\n"] * 3
    assert {entry.suffix for entry in cache.iterdir()} == {".zip"}


@pytest.mark.parametrize("statement", ["*out = nonsense;", 'asm("nonsense;");'])
def test_a_compile_error_shows_the_readers_line(statement):
    with pytest.raises(tc.CompileError) as error:
        tc.compile(f"#include <cuda_fp16.h>\n__global__ void get(int* out) {{\n  {statement}\n}}")
    assert "kernel.cu(3): error" in str(error.value)
    assert statement in str(error.value)


def test_a_missing_file_and_an_unknown_option_are_named():
    with pytest.raises(FileNotFoundError, match=r"absent\.cu"):
        tc.load("absent.cu")
    with pytest.raises(tc.CompileError, match="--no-such-option"):
        tc.compile("", ["--no-such-option"])


def test_overloads_are_refused_without_harming_their_neighbours():
    module = tc.compile("""
        __global__ void twin(int) {}
        __global__ void twin(float) {}
        __global__ void get(int* out) { *out = 3; }""")
    assert value_of(module) == 3
    with pytest.raises(tc.CompileError, match="2 kernels are named twin"):
        module["twin"]


@pytest.mark.parametrize(("options", "flushed"), [([], False), (["--ftz=true"], True)])
def test_subnormals_are_flushed_only_on_request(options, flushed):
    x = tc.asarray(np.array([2.0**-126], np.float32))
    tc.compile("__global__ void halve(float* x) { *x *= 0.5f; }", options).halve[1, 1](x)
    assert x.item() == (0 if flushed else 2.0**-127)


@pytest.mark.parametrize("form", ["{}.h", "c{}"])
def test_the_usual_c_headers_work(form):
    names = ["assert", "float", "limits", "math", "stddef", "stdint", "stdio", "stdlib", "string"]
    source = "".join(f"#include <{form.format(name)}>\n" for name in names)
    source += """
        #include <cuda_runtime.h>
        #include <cuda_fp16.h>
        #include <cuda/std/cmath>
        #include <cooperative_groups.h>
        __global__ void get(double* out) {
          constexpr float lowest = -INFINITY;
          assert(isnan(NAN));
          out[0] = lowest, out[1] = FLT_MAX, out[2] = INT_MAX, out[3] = M_PI;
          out[4] = uint8_t(259 + threadIdx.x), out[5] = std::sqrt(std::uint32_t(16) * 1.0f);
        }"""
    module, out = tc.compile(source), tc.empty(6, np.float64)
    module.get[1, 1](out)
    assert tc.to_numpy(out).tolist() == [-np.inf, np.finfo("f4").max, 2**31 - 1, np.pi, 3, 4]
    assert compiler_warnings(module) == ""


def test_infinity_needs_no_header():
    out = tc.empty(1)
    tc.compile("__global__ void get(float* out) { *out = fmaxf(-INFINITY, NAN); }").get[1, 1](out)
    assert out.item() == -np.inf


def test_the_simulator_forgets_old_kernels_but_never_their_variables(monkeypatch):
    monkeypatch.setattr(simulator, "_KEPT_PROGRAMS", 1)
    counter = tc.compile("__device__ int n; __global__ void count(int* x) { *x = ++n; }")
    others = [tc.compile(f"__global__ void put(int* x) {{ *x = {i}; }}") for i in range(4)]
    with tc.simulate(everything=True):
        x = tc.zeros(1, np.int32)
        for turn in (1, 2):
            counter.count[1, 1](x)
            assert tc.to_numpy(x) == turn
            for i, other in enumerate(others):
                other.put[1, 1](x)
                assert tc.to_numpy(x) == i
    assert sum(not program.allocations for program in simulator._programs.values()) <= 2


def test_a_debug_build_leaves_later_builds_as_they_were(tmp_path, monkeypatch):
    source = """
    struct Job { float* y; int n; };
    __global__ void constant(const __grid_constant__ Job job) {
      asm volatile("prefetch.L2 [%0];" ::"l"(&job));
      job.y[threadIdx.x] = job.n;
    }"""
    monkeypatch.setenv("TCUTILS_CACHE", str(tmp_path))
    assert tc.compile(source, ["-G"]).constant.ptx.count("ld.param") == 0
    assert tc.compile(source).constant.ptx.count("ld.param") == 2


def test_an_error_comes_back_from_a_build_with_options():
    with pytest.raises(tc.CompileError, match='identifier "oops" is undefined'):
        tc.compile("__global__ void wrong() { oops; }", ["--use_fast_math"])
