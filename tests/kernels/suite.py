"""The kernels of this folder, each with its reference and its spec, and their planted faults."""

import ctypes
import functools
import importlib.util
import math
import subprocess
import sys
import tomllib
from pathlib import Path
from typing import NamedTuple

import torch
import torch.nn.functional as F

import strain

HERE = Path(__file__).parent
SOURCES = {"c": "kernels.c", "python": "python_kernels.py", "triton": "triton_kernels.py"}
DTYPES = {
    "c": ["f32", "bf16", "f16"],
    "python": ["f32", "bf16", "f64"],
    # The interpreter's bf16 is broken.
    "triton": ["f32", "f16"],
}


def softmax(x):
    return torch.softmax(x, -1)


def rms_norm(x, w, eps):
    wide = x.to(torch.promote_types(x.dtype, torch.float32))
    return (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + eps) * w).to(x.dtype)


def layer_norm(x, w, b, eps):
    return F.layer_norm(x, w.shape, w, b, eps)


def rotary(x):
    positions, _, d = x.shape
    speeds = 1 / 10000 ** (torch.arange(0, d, 2).float() / d)
    angles = torch.outer(torch.arange(positions).float(), speeds).repeat(1, 2)[:, None]
    first, second = x.float().chunk(2, -1)
    return (x * angles.cos() + torch.cat([-second, first], -1) * angles.sin()).to(x.dtype)


def attention(q, k, v):
    return F.scaled_dot_product_attention(q, k, v, is_causal=True)


def swiglu(x):
    gate, value = x.chunk(2, -1)
    return F.silu(gate) * value


def cross_entropy(x, target):
    return F.cross_entropy(x, target, reduction="none")


def matmul(a, b):
    return a @ b


def scan(x):
    return x.cumsum(-1)


class Problem(NamedTuple):
    reference: object
    arguments: list
    usual_sizes: dict
    """The one shape that a test by `assert_close` would have."""
    sizes: dict = {}


_EPS = strain.Scalar(1e-5, 1e-6)
_ROWS = {"b": 16, "n": 256}
PROBLEMS = {
    "softmax": Problem(softmax, ["b n"], _ROWS),
    "rms_norm": Problem(rms_norm, ["b n", "n", _EPS], _ROWS),
    "layer_norm": Problem(layer_norm, ["b n", "n", "n", _EPS], _ROWS, {"n": strain.Size(min=1)}),
    "rotary": Problem(rotary, ["s h d"], {"s": 32, "h": 4, "d": 64}, {"d": range(2, 257, 2)}),
    "attention": Problem(
        attention, ["h s d"] * 3, {"h": 2, "s": 64, "d": 32}, {"d": range(1, 129)}
    ),
    "swiglu": Problem(swiglu, ["b 2*n"], _ROWS, {"n": strain.Size(min=1)}),
    "cross_entropy": Problem(
        cross_entropy, ["b n", strain.Index("b", below="n", also=[-100])], _ROWS
    ),
    "matmul": Problem(matmul, ["m k", "k n"], {"m": 64, "k": 128, "n": 64}),
    "scan": Problem(scan, ["b n"], _ROWS),
}
_IN_PYTHON = ["softmax", "rms_norm", "layer_norm", "swiglu", "attention", "cross_entropy"]
KERNELS = [
    *(f"c/{name}" for name in PROBLEMS),
    *(f"python/{name}" for name in _IN_PYTHON),
    *(f"triton/{name}" for name in ("softmax", "rms_norm", "swiglu")),
]
FAULTS = tomllib.loads((HERE / "faults.toml").read_text(encoding="utf-8"))


class CTensor(ctypes.Structure):
    _fields_ = [
        ("data", ctypes.c_void_p),
        ("dtype", ctypes.c_int64),
        ("size", ctypes.c_int64 * 4),
        ("stride", ctypes.c_int64 * 4),
    ]


_C_DTYPES = [torch.float32, torch.bfloat16, torch.float16, torch.int64]


def _c_argument(value):
    if isinstance(value, float):
        return ctypes.c_float(value)
    dtype = _C_DTYPES.index(value.dtype)
    return ctypes.byref(CTensor(value.data_ptr(), dtype, tuple(value.shape), value.stride()))


def result_shape(name, x, *others):
    if name == "matmul":
        return x.shape[0], others[0].shape[1]
    if name == "swiglu":
        return x.shape[0], x.shape[1] // 2
    return x.shape[:1] if name == "cross_entropy" else x.shape


def _call_c(function, name, *arguments):
    tensors = [each for each in arguments if isinstance(each, torch.Tensor)]
    result = tensors[0].new_empty(result_shape(name, *tensors))
    function(*map(_c_argument, [*tensors, result, *arguments[len(tensors) :]]))
    return result


def source_of(language, fault, folder):
    text = (HERE / SOURCES[language]).read_text(encoding="utf-8")
    edits = FAULTS[fault]["edits"] if fault else []
    for old, new in edits:
        assert text.count(old) == 1, f"{fault}: {old!r} stands {text.count(old)} times"
        text = text.replace(old, new)
    path = Path(folder, f"{fault or 'correct'}_{SOURCES[language]}".replace("-", "_"))
    path.write_text(text, encoding="utf-8")
    return path


def load(kernel, fault, folder):
    """The forward, and the backward or None, of a copy of the kernel with the fault or None."""
    language, name = kernel.split("/")
    path = source_of(language, fault, folder)
    if language == "c":
        library = path.with_suffix(".so")
        subprocess.run(["cc", "-O1", "-shared", "-fPIC", path, "-o", library, "-lm"], check=True)
        return functools.partial(_call_c, getattr(ctypes.CDLL(library), name), name), None
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = sys.modules[path.stem] = importlib.util.module_from_spec(spec)
    sys.path.append(str(folder))
    spec.loader.exec_module(module)
    return getattr(module, name), getattr(module, f"{name}_backward", None)


def save_inputs(ctx, inputs, output):
    ctx.inputs = inputs


def gradients_by(backward):
    def run(ctx, dy):
        gradients = backward(dy, *ctx.inputs)
        return *gradients, *[None] * (len(ctx.inputs) - len(gradients))

    return run


def differentiable(forward, backward):
    members = {"forward": forward, "setup_context": save_inputs, "backward": gradients_by(backward)}
    methods = {name: staticmethod(function) for name, function in members.items()}
    return type("Kernel", (torch.autograd.Function,), methods).apply


def check(name, fault, folder, **options):
    language, op = name.split("/")
    forward, backward = load(name, fault, folder)
    kernel = differentiable(forward, backward) if backward else forward
    problem = PROBLEMS[op]
    options = {"dtypes": DTYPES[language], "sizes": problem.sizes, "save": None, **options}
    return strain.check(
        kernel, problem.reference, problem.arguments, grad=bool(backward), **options
    )


def usual_inputs(name, dtype):
    """Normal data of the usual shape, as a test by `assert_close` would have."""
    problem = PROBLEMS[name.split("/")[1]]

    def shape_of(words):
        factors = [word.split("*") for word in words.split()]
        return [
            math.prod(int(problem.usual_sizes.get(each, each)) for each in dim) for dim in factors
        ]

    def draw(argument):
        if isinstance(argument, strain.Index):
            return torch.randint(problem.usual_sizes[argument.below], shape_of(argument.shape))
        if isinstance(argument, strain.Scalar):
            return argument.choices[0]
        return torch.randn(shape_of(argument), dtype=dtype)

    return [draw(argument) for argument in problem.arguments]
