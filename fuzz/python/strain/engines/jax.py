"""JAX, with `jit` and `vjp`. docs/engines/jax.md derives the contract."""

import warnings
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from strain.call import Unsupported
from strain.compiler import Compiler, Mode, Recording
from strain.engine import Failure, Layout, Memory, Promise, head_from
from strain.engines import arrays, jax_head, jax_rows
from strain.engines.derivatives import with_derivatives

_CONSTANTS = Mode("jit with constants", "Staged(jit_with_constants, $program)", 2)
_SETS_OF_CONSTANTS = 2

_ON_CPU = 'jax.config.update("jax_platforms", "cpu")'
_ON_CUDA = """jax.config.update("jax_platforms", "cuda")
# By default, a product of f32 matrices may round its factors to TF32.
jax.config.update("jax_default_matmul_precision", "highest")"""

# From JAX's page "Numerical accuracy": f32 and f64 on the CPU, then the same on an NVIDIA GPU.
_ULPS = {
    "acos": (1.5, 1, 1.5, 1.5),
    "acosh": (4.5, 3.5, 2.5, 2.5),
    "asinh": (3.5, 2, 2, 2.5),
    "atanh": (3, 2.5, 3.5, 3.5),
    "cosh": (25, 496, 2.5, 2.5),
    "sinh": (25, 496, 3, 2.5),
    "erfc": (66, 350, 66.5, 350),
    "exp2": (68.5, 719, 69, 719),
    "log10": (3, 2, 2.5, 2.5),
    "log2": (2.5, 1.5, 2, 1.5),
    "tan": (0.5, 0.5, 3.5, 2.5),
    "atan": (5.5, 3.5, 1.5, 2.5),
    "cos": (0.5, 0.5, 2, 1.5),
    "erf": (7, 2.5, 6.5, 2.5),
    "exp": (1.5, 2, 2, 1.5),
    "expm1": (6.5, 4.5, 1.5, 1.5),
    "log": (1.5, 0.5, 1, 1.5),
    "log1p": (3, 2, 1, 1.5),
    "rsqrt": (2, 1.5, 2, 1.5),
    "sigmoid": (2.5, 3.5, 4, 4.5),
    "sin": (0.5, 0.5, 1.5, 2.5),
    "sqrt": (0.5, 0.5, 1, 0.5),
    "tanh": (5, 7, 5.5, 3.5),
}
# hypot is x * sqrt(1 + (y / x)**2), whose five roundings weigh 1/2, 1/4, 1/2, 1 and 1.
_HYPOT_ULPS = 3.25
_GATED = ("sigmoid", "silu", "glu")
# The same for the functions that round several steps to a half, in that half's own ulps.
_HALF_ULPS = {
    **{(op, dtype): 1.5 for op in ("acos", "asin", "asinh", "atanh") for dtype in ("bf16", "f16")},
    **{(op, dtype): 2 for op in ("acosh", "log2", "log10") for dtype in ("bf16", "f16")},
    **{(op, "bf16"): 2.5 for op in _GATED},
    **{(op, "f16"): 2 for op in _GATED},
    **{("hypot", dtype): _HYPOT_ULPS for dtype in ("bf16", "f16")},
    ("expm1", "f16"): 2.5,
    ("exp2", "bf16"): 101,
    ("exp2", "f16"): 14,
}
_F32_ULPS_IN_ONE = {"bf16": 2**16, "f16": 2**13}
_LEAST_F16 = 2.0**-24
_IN_OWN_DTYPE = ("avg_pool2d", "cumsum", "cumprod", "vector_norm")
_SCATTERS = ("index_add", "index_put", "scatter", "scatter_add", "scatter_reduce")

_EVERYWHERE = (
    Promise("has_views", False),
    Promise("checks_indices", False),
    Promise("checks_divisors", False),
    Promise("flushes_subnormals", True),
    Promise("function_ulps", 2),
    Promise("function_ulps", _HYPOT_ULPS, "hypot"),
    *(Promise("function_ulps", 7, op) for op in ("gelu", "mish")),
    *(Promise("function_ulps", 4.5, op) for op in ("silu", "glu", "softplus", "logsigmoid")),
    # The page's figure for asin is that of taking twice the least normal number for zero.
    Promise("function_ulps", 2.5, "asin"),
    *(Promise("mixes_factors", True, op) for op in ("matmul", "mm", "bmm", "linear")),
    Promise("divides_by_reciprocal", True),
    Promise("regroups_sums", True),
    Promise("floors_as_python", True),
    Promise("picks_first_of_ties", True),
    Promise("takes_nan", False, "sign"),
    *(Promise("accumulates_in_f32", False, op) for op in _IN_OWN_DTYPE),
    *(Promise("repeats_results", False, op) for op in _SCATTERS),
)


def _accuracy(is_cuda: bool) -> list[Promise]:
    promises = []
    for op, row in _ULPS.items():
        single, double = row[2:] if is_cuda else row[:2]
        promises += [
            Promise("function_ulps", single, op),
            Promise("function_ulps", double, op, "f64"),
        ]
    for (op, dtype), ulps in _HALF_ULPS.items():
        promises.append(Promise("function_ulps", ulps * _F32_ULPS_IN_ONE[dtype], op, dtype))
        if dtype == "f16":
            promises.append(Promise("function_error", ulps * _LEAST_F16, op, dtype))
    return promises


class Jax(Compiler, arrays.ArrayEngine):
    """A fork hangs if its parent has computed anything, so nothing does before the first run."""

    name = "jax"
    head = head_from(jax_head) + arrays.HEAD.removeprefix("import numpy as np")
    dtypes = jax_rows.DTYPES
    ops = with_derivatives(jax_rows.OPS, dtypes, "jax")
    options = ("device",)
    has_gradients = True
    modes = (
        Mode("op-by-op mode", "Staged(op_by_op, $program)", 0),
        Mode("jit", "Staged(jax.jit, $program)", 6),
        _CONSTANTS,
        Mode("jit with donated buffers", "Staged(jit_with_donation, $program)", 2),
        # Its page "Concurrency" lets threads call its functions, though not share a tracer.
        Mode("jit on several threads", "Staged(jit_on_threads, $program)"),
    )
    programs_per_compile = 4
    kept_programs = 16
    slow_call_seconds = 30.0
    patterns: Mapping[str, str] = {
        **arrays.ArrayEngine.patterns,
        "leaf": "as_leaf(new_array($data, $dtype, $shape, $strides, $offset))",
        "backward": "run_backward($x, $cotangent)",
        "grad": "$x.grad.copy()",
    }

    def __init__(self, settings: Mapping[str, str]) -> None:
        device = settings.get("device", "cpu")
        if device not in ("cpu", "cuda"):
            raise Unsupported(f"jax has no device '{device}'; choose cpu or cuda")
        is_cuda = device == "cuda"
        if is_cuda:
            self.head = self.head.replace(_ON_CPU, _ON_CUDA)
        super().__init__(settings)
        if is_cuda:
            self._check_gpu()
        warnings.simplefilter("ignore")
        np.seterr(all="ignore")
        self.version = "+".join([jax.__version__, *settings.values()])
        self.can_fork = not is_cuda
        self.promises = [*_EVERYWHERE, *_accuracy(is_cuda)]
        self._is_campaign = True
        self._constants: dict[Hashable, set[int]] = {}

    @staticmethod
    def _check_gpu() -> None:
        try:
            jax.devices("cuda")
        except (RuntimeError, AssertionError) as error:
            reason = str(error) or "it needs a GPU, and the plugin of jax[cuda12] or jax[cuda13]"
            raise Unsupported(f"jax {jax.__version__} finds no CUDA device: {reason}") from error

    @classmethod
    def environment(cls, settings: Mapping[str, str]) -> Mapping[str, str]:
        is_cuda = settings.get("device") == "cuda"
        return {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"} if is_cuda else {}

    def warm_up(self) -> None:
        # Only a process that serves replays and reductions is warmed up.
        self._is_campaign = False

    def computes_in(self, op: str, dtype: str) -> bool:
        return dtype != "bool" or op not in ("sign", "index_add", "index_put", "scatter_add")

    def wrap(self, memory: Memory, layout: Layout, requires_grad: bool) -> Any:
        array = super().wrap(memory, layout, requires_grad)
        return self.namespace["as_leaf"](array) if requires_grad else array

    def run(self, mode: Mode, recording: Recording, outputs: Sequence[str]) -> Sequence[Any]:
        if mode == _CONSTANTS and self._is_campaign:
            self._limit_constants(recording, outputs)
        return super().run(mode, recording, outputs)

    def _limit_constants(self, recording: Recording, outputs: Sequence[str]) -> None:
        """Ends a batch early, which would otherwise be compiled for each of its sets of data."""
        data = hash(tuple(each.tobytes() for each in recording.inputs.values()))
        tried = self._constants.setdefault((recording.source(outputs), *recording.layouts), set())
        if data not in tried and len(tried) == _SETS_OF_CONSTANTS:
            raise Unsupported("each further set of constants would need a compile of its own")
        tried.add(data)

    def forget(self) -> None:
        self._constants.clear()
        jax.clear_caches()

    def classify(self, error: Exception) -> Failure:
        if isinstance(error, jax.errors.JaxRuntimeError):
            return "internal"
        return "refusal" if isinstance(error, OverflowError) else super().classify(error)

    def backward(self, root: Any, cotangent: Any | None, retain_graph: bool) -> None:
        self.namespace["run_backward"](root, cotangent)

    def grad(self, leaf: Any) -> Any | None:
        return leaf.grad.copy()
