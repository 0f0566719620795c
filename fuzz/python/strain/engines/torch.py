"""Eager PyTorch, through its Python API. docs/engines/libtorch.md derives the contract."""

import os
import re
import warnings
from collections.abc import Mapping
from typing import Any

import torch

from strain.call import Call, Row, Unsupported
from strain.engine import Engine, Failure, Layout, Memory, Placed, Promise
from strain.engines import torch_rows
from strain.engines.derivatives import with_derivatives

_HEAD = """import torch


def new_tensor(values, dtype, shape, strides, offset):
    storage = torch.tensor(values, dtype=dtype, device="DEVICE").untyped_storage()
    return torch.empty(0, dtype=dtype, device="DEVICE").set_(storage, offset, shape, strides)


def end_at_guard_page(x):
    # Moves its storage to just before a page that cannot be touched.
    import ctypes
    import mmap

    old = torch.empty(0, dtype=torch.uint8).set_(x.untyped_storage())
    if len(old) > 0:
        page = mmap.PAGESIZE
        end = (len(old) // page + 2) * page
        pages = mmap.mmap(-1, end + page)
        new = torch.frombuffer(pages, dtype=old.dtype, offset=end - len(old), count=len(old))
        ctypes.CDLL(None).mprotect(ctypes.c_void_p(new.data_ptr() + len(old)), page, 0)
        with torch.no_grad():
            x.set_(new.copy_(old).untyped_storage(), x.storage_offset(), x.shape, x.stride())
"""

# For each `--cpu`: what oneDNN and MKL call it. Neither goes below SSE4.
_CAPABILITIES = {
    "default": ("SSE41", "SSE4_2"),
    "avx2": ("AVX2", "AVX2"),
    "avx512": ("AVX512_CORE", "AVX512"),
}
# Every op has kernels for f32 and f64, so an error that names one of those is a bug.
_LACK = re.compile(r"implemented for '(Half|BFloat16|Int|Long|Byte|Bool|Char|Short|Float8_\w+)'")
_STORAGE = (
    "untyped_storage()" if hasattr(torch.Tensor, "untyped_storage") else "storage().untyped()"
)
_storage_of = getattr(torch.Tensor, "untyped_storage", lambda tensor: tensor.storage().untyped())
_NEWER = re.compile(r"module 'torch[\w.]*' has no attribute|got an unexpected keyword argument")
_NO_DERIVATIVE = re.compile(
    "Trying to use forward AD with|Double backward is unsupported"
    "|derivative for .* is not implemented"
)
_KINKS = ("amax", "amin", "maximum", "minimum", "scatter_reduce", "relu", "abs")
_ONEDNN = """matmul mm bmm addmm addmv baddbmm linear conv1d conv2d conv3d conv_transpose1d
    conv_transpose2d conv_transpose3d gelu""".split()
_ATOMIC = (
    "cumsum",
    "cumprod",
    "index_put",
    "index_add",
    "scatter",
    "scatter_add",
    "scatter_reduce",
)

_EVERYWHERE = (
    Promise("handles_sparse_overlap", False),
    Promise("floors_as_python", True),
    Promise("picks_first_of_ties", True),
    Promise("accumulates_in_f32", False, "prod"),
    Promise("repeats_results", False, "index_put"),
    *(Promise("has_usual_kinks", True, op) for op in _KINKS),
    *(Promise("takes_numbers_in_f32", True, op) for op in ("mul", "div", "floor_divide")),
)
_ON_CPU = (
    Promise("function_ulps", 3.5),
    Promise("gelu_erf_error", 1.5e-7 + 40 * 2.0**-24),
    Promise("function_ulps", 20, "scaled_dot_product_attention"),
    Promise("flushes_subnormals", True, "scaled_dot_product_attention"),
)
_ON_CUDA = (
    Promise("function_ulps", 4.5),
    Promise("checks_indices", False),
    Promise("checks_divisors", False),
    Promise("divides_by_reciprocal", True),
    *(Promise("takes_numbers_in_f32", True, op) for op in ("add", "sub")),
    *(Promise("accumulates_in_f32", False, op) for op in _ATOMIC),
    *(Promise("repeats_results", False, op) for op in _ATOMIC),
)


# The last two are from "Multithreaded Autograd", in the notes on autograd mechanics.
_WHEN_EAGER = ("takes_huge_tensors", "calls_concurrently", "differentiates_concurrently")


def _cpu_flags() -> list[str]:
    with open("/proc/cpuinfo", encoding="utf-8") as file:
        return next((line.split() for line in file if line.startswith("flags")), [])


def _onednn_has_bf16() -> bool:
    if os.environ.get("ONEDNN_MAX_CPU_ISA", "").upper() in ("SSE41", "AVX", "AVX2", "AVX2_VNNI"):
        return False
    return not {"avx512bw", "avx_ne_convert"}.isdisjoint(_cpu_flags())


class Torch(Engine):
    """Also a base class for any engine that takes and gives PyTorch's tensors."""

    name = "torch"
    head = _HEAD + torch_rows.ROPE
    dtypes = torch_rows.DTYPES
    ops: Mapping[str, Row] = with_derivatives(torch_rows.OPS, dtypes, "torch.func", ".clone()")
    in_place_ops = torch_rows.IN_PLACE_OPS
    out_ops = torch_rows.OUT_OPS
    options = ("cpu", "device")
    has_gradients = True
    patterns: Mapping[str, str] = {
        "tensor": "new_tensor($data, $dtype, $shape, $strides, $offset)",
        "leaf": "new_tensor($data, $dtype, $shape, $strides, $offset).requires_grad_()",
        "grad": "torch.zeros_like($x) if $x.grad is None else $x.grad.clone()",
        "elements": "$x.flatten().tolist()",
        "shape": "$x.shape",
        "strides": "$x.stride()",
        "address": "$x.data_ptr()",
        "dtype": (
            'str($x.dtype)[6:].removesuffix("fn").replace("_", "")'
            '.replace("float", "f").replace("uint", "u").replace("int", "i")'
        ),
        "one_thread": "torch.set_num_threads(1)",
        "threads": "torch.set_num_threads($count)",
        "backward": "$x.backward($cotangent, retain_graph=$retain)",
        "drop": "del $x",
        "flat": "torch.frombuffer($data, dtype=$dtype)",
        "guard": "end_at_guard_page($x)",
    }

    def __init__(self, settings: Mapping[str, str]) -> None:
        self.device = settings.get("device", "cpu")
        self._check_settings(settings)
        warnings.simplefilter("ignore")
        self.head = self.head.replace(', device="DEVICE"', f', device="{self.device}"')
        self.head = self.head.replace(', device="cpu"', "")
        self.head = self.head.replace("untyped_storage()", _STORAGE)
        self.dtypes = {
            name: text
            for name, text in self.dtypes.items()
            if hasattr(torch, text.partition(".")[2])
        }
        super().__init__(settings)
        self.version = self.version or "+".join([torch.__version__, *settings.values()])
        self.has_device_memory = self.device != "cpu"
        self.can_fork = self.can_fork and self.device == "cpu"
        self.slow_call_seconds = max(self.slow_call_seconds, 0 if self.device == "cpu" else 10)
        if self.has_device_memory:
            self.patterns = {**self.patterns, "guard": ""}
        own = _ON_CUDA if self.has_device_memory else _ON_CPU
        flushes = _ONEDNN if self.device == "cpu" and _onednn_has_bf16() else []
        self.promises = [
            *_EVERYWHERE,
            *own,
            *(Promise(name, self.device == "cpu" and self.name == "torch") for name in _WHEN_EAGER),
            *(Promise("flushes_in_bf16", True, op) for op in flushes),
            *self.promises,
        ]
        self._types = {name: eval(text, self.namespace) for name, text in self.dtypes.items()}
        self._names = {dtype: name for name, dtype in self._types.items()}
        self.threads = 1
        torch.set_num_threads(1)

    def _check_settings(self, settings: Mapping[str, str]) -> None:
        if not re.fullmatch(r"cpu|cuda(:\d+)?", self.device):
            raise Unsupported(f"{self.name} has no device '{self.device}'; choose cpu or cuda")
        if self.device != "cpu" and not torch.cuda.is_available():
            raise Unsupported(f"torch {torch.__version__} finds no CUDA device")
        cpu = settings.get("cpu", "default")
        if cpu != "default" and cpu.replace("512", "512bw") not in _cpu_flags():
            raise Unsupported(f"this CPU lacks {cpu}")

    @classmethod
    def environment(cls, settings: Mapping[str, str]) -> Mapping[str, str]:
        if "cpu" not in settings:
            return {}
        cpu = settings["cpu"]
        if cpu not in _CAPABILITIES:
            raise Unsupported(f"{cls.name} has no kernels '{cpu}'; choose default, avx2 or avx512")
        names = ("ATEN_CPU_CAPABILITY", "ONEDNN_MAX_CPU_ISA", "MKL_ENABLE_INSTRUCTIONS")
        return dict(zip(names, (cpu, *_CAPABILITIES[cpu]), strict=True))

    def spell(self, call: Call) -> str:
        text = super().spell(call)
        is_placed = call.operands or self.device == "cpu"
        return text if is_placed else f'{text[:-1]}, device="{self.device}")'

    # A tensor from as_strided would be a view, which autograd treats otherwise than a base.
    def wrap(self, memory: Memory, layout: Layout, requires_grad: bool) -> Any:
        tensor = torch.empty(0, dtype=self._types[layout.dtype], device=self.device)
        storage = _storage_of(tensor)
        if len(memory) > 0:
            storage = _storage_of(torch.frombuffer(memory, dtype=torch.uint8).to(self.device))
        tensor.set_(storage, layout.offset, layout.shape, layout.strides)
        return tensor.requires_grad_(requires_grad)

    def describe(self, tensor: Any) -> Placed:
        storage = _storage_of(tensor)
        dtype = self._names.get(tensor.dtype) or str(tensor.dtype)
        layout = Layout(dtype, tuple(tensor.shape), tensor.stride(), tensor.storage_offset())
        return Placed(layout, storage.data_ptr(), storage.nbytes())

    def download(self, tensor: Any, host: Memory) -> None:
        stored = torch.empty(0, dtype=torch.uint8, device=tensor.device)
        stored.set_(_storage_of(tensor), 0, (len(host),), (1,))
        torch.frombuffer(host, dtype=torch.uint8).copy_(stored)

    def classify(self, error: Exception) -> Failure:
        text = str(error)
        if "INTERNAL ASSERT FAILED" in text or "CUDA error" in text:
            return "internal"
        if _LACK.search(text) or _NO_DERIVATIVE.search(text) or _NEWER.search(text):
            return "unsupported"
        is_refusal = isinstance(error, RuntimeError | ValueError | TypeError | IndexError)
        return "refusal" if is_refusal or isinstance(error, OverflowError) else "internal"

    def message(self, error: Exception) -> str:
        return str(error) if type(error) is RuntimeError else super().message(error)

    def set_threads(self, count: int) -> None:
        # Every program starts here. After one failed product, PyTorch turns oneDNN off for good.
        torch._C._set_mkldnn_enabled(True)
        if count != self.threads:
            self.threads = count
            torch.set_num_threads(count)

    def backward(self, root: Any, cotangent: Any | None, retain_graph: bool) -> None:
        root.backward(cotangent, retain_graph=retain_graph)

    def grad(self, leaf: Any) -> Any | None:
        return None if leaf.grad is None else leaf.grad.clone()
