"""Makes ggml and llama.cpp print their common messages. The argument is their lib folder."""

import ctypes
import shutil
import struct
import sys
from ctypes import c_bool, c_size_t, c_void_p
from ctypes import c_int64 as i64
from pathlib import Path

from transcript import print_native_output

F32, I32 = 0, 26
LIB = Path(sys.argv[1])
ggml = ctypes.CDLL(str(LIB / "libggml-cpu.so"))


class InitParams(ctypes.Structure):
    _fields_ = [("size", c_size_t), ("buffer", c_void_p), ("no_alloc", c_bool)]


def call(name: str, *arguments: object) -> c_void_p:
    function = getattr(ggml, name)
    function.restype = c_void_p
    return c_void_p(function(*arguments))


CONTEXT = call("ggml_init", InitParams(1 << 20, None, False))


def op(name: str, *arguments: object) -> c_void_p:
    return call(f"ggml_{name}", CONTEXT, *arguments)


def matrix(columns: int, rows: int, dtype: int = F32) -> c_void_p:
    return op("new_tensor_2d", dtype, i64(columns), i64(rows))


def compute(result: c_void_p, nodes: int = 16) -> None:
    graph = op("new_graph_custom", c_size_t(nodes), False)
    call("ggml_build_forward_expand", graph, result)
    op("graph_compute_with_ctx", graph, 1)


def get_row(row: int) -> None:
    compute(op("get_rows", matrix(2, 3), call("ggml_set_i32", matrix(1, 1, I32), row)))


def set_unallocated() -> None:
    context = call("ggml_init", InitParams(1 << 20, None, True))
    tensor = call("ggml_new_tensor_1d", context, F32, i64(1))
    call("ggml_backend_tensor_set", tensor, bytes(4), c_size_t(0), c_size_t(4))


class ModelParams(ctypes.Structure):
    """Room for llama_model_params, which is only passed on."""

    _fields_ = [("words", c_size_t * 32)]


def load_model(contents: bytes) -> None:
    Path("model.gguf").write_bytes(contents)
    llama = ctypes.CDLL(str(LIB / "libllama.so"))
    llama.llama_model_default_params.restype = ModelParams
    llama.llama_model_load_from_file(b"model.gguf", llama.llama_model_default_params())


def gguf_of(architecture: bytes) -> bytes:
    key, value = (
        struct.pack("<Q", len(text)) + text for text in (b"general.architecture", architecture)
    )
    return struct.pack("<4sIQQ", b"GGUF", 3, 0, 1) + key + struct.pack("<I", 8) + value


def start_openmp_twice() -> None:
    for copy in ("./first.so", "./second.so"):
        ctypes.CDLL(shutil.copy(LIB / "libomp.so", copy)).omp_get_num_procs()


print_native_output(
    [
        ("ggml/row-out-of-range: row index", lambda: get_row(3)),
        ("ggml/mul-mat-shapes", lambda: op("mul_mat", matrix(2, 3), matrix(3, 2))),
        ("ggml/broadcast", lambda: op("add", matrix(2, 3), matrix(3, 2))),
        ("ggml/element-count", lambda: op("reshape_1d", matrix(2, 3), i64(5))),
        ("ggml/element-count", lambda: op("cpy", matrix(2, 3), matrix(2, 2))),
        ("ggml/layout: strides", lambda: op("reshape_1d", op("transpose", matrix(2, 3)), i64(6))),
        (
            "ggml/layout: strides",
            lambda: op("mul_mat", op("transpose", matrix(2, 2)), matrix(2, 2)),
        ),
        ("ggml/context-full: mem_size", lambda: matrix(1024, 1024)),
        ("ggml/graph-full: more nodes", lambda: compute(op("neg", op("neg", matrix(1, 1))), 1)),
        ("ggml/unallocated", set_unallocated),
        ("ggml/assert", lambda: op("get_rows", matrix(2, 3), matrix(1, 1))),
        ("ggml/damaged-model", lambda: load_model(b"<html>" * 9)),
        ("ggml/unknown-architecture", lambda: load_model(gguf_of(b"unheard"))),
        ("native/two-openmp-runtimes: two copies", start_openmp_twice),
    ]
)
