"""ONNX Runtime's CPU provider. docs/engines/onnxruntime.md derives the contract."""

import re
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from strain.call import Call, Unsupported
from strain.compiler import Compiler, Mode, Recording
from strain.engine import Failure, Promise, head_from
from strain.engines import arrays, onnx_head
from strain.engines.onnx_nodes import DTYPES
from strain.engines.onnx_rows import LARGEST_IN_POWER, ROWS
from strain.engines.onnx_samples import sample_of

# The head turns telemetry off, so it must be the first to import the runtime.
_ORT = vars(onnx_head)["ort"]
_ERRORS = _ORT.capi.onnxruntime_pybind11_state
_REFUSALS = (_ERRORS.Fail, _ERRORS.InvalidArgument, _ERRORS.InvalidGraph, _ERRORS.NotImplemented)

_LEVELS = {
    "none": "ORT_DISABLE_ALL",
    "basic": "ORT_ENABLE_BASIC",
    "extended": "ORT_ENABLE_EXTENDED",
    "all": "ORT_ENABLE_ALL",
}
# The shares at those levels. Each level has the passes of those before it, and with initialisers
# alone, constant folding leaves the other passes nothing to do.
_FEEDS = {
    "": ("", (2, 1, 1, 8)),
    " with constant weights": (", inputs=1", (1, 1, 2, 12)),
    " with initialisers": (", inputs=0", (0, 0, 0, 1)),
}
_MODES = tuple(
    Mode(f"optimisation level {name}{feed}", f'in_session($program, "{level}"{inputs})', shares[k])
    for k, (name, level) in enumerate(_LEVELS.items())
    for feed, (inputs, shares) in _FEEDS.items()
)
# Its page on the high-level design lets several threads call Run on one session.
_CONCURRENT = Mode("concurrent runs", 'in_session($program, "ORT_ENABLE_ALL", inputs=1, callers=3)')

_PROMISES = (
    Promise("has_views", False),
    Promise("refuses_invalid", False),
    Promise("picks_first_of_ties", True),
    Promise("floors_rounded_quotient", True),
    Promise("function_ulps", 4),
    Promise("function_ulps", 9, "tanh"),
    Promise("function_ulps", 9, "gelu"),
    Promise("function_error", 2**-149 / 4.89e-3, "tanh"),
    *(Promise("function_error", 2**-22, op) for op in ("sigmoid", "silu", "glu")),
    Promise("function_ulps", 9, "mish"),
    Promise("function_error", 2**-149 / 4.89e-3, "mish"),
    Promise("accumulates_in_f32", False, "var"),
    *(Promise("regroups_sums", True, op) for op in ("conv1d", "conv2d", "conv3d")),
    *(
        Promise("flushes_subnormals", True, op, "f32")
        for op in ("softmax", "log_softmax", "scaled_dot_product_attention")
    ),
    *(Promise("takes_infinity", False, op) for op in ("clamp", "hardtanh")),
    *(Promise("largest_operand", n, "pow", dtype) for dtype, n in LARGEST_IN_POWER.items()),
    *(
        Promise("takes_nan", False, op)
        for op in """sign amax amin max min argmax argmin sort topk max_pool2d adaptive_max_pool2d
            scatter_reduce""".split()
    ),
)

_NODES = re.compile(r'op\.\w+|(?:reduction|approximate)="\w+"')
# A status code, a place in the source with its function, and the name of a node.
_NOISE = re.compile(
    r"\[ONNXRuntimeError\] : \d+ : |\S+\.(?:cc|h|cpp):\d+ (?:.*?\)(?: const)?(?: \[with .*?\])? )?"
    r"|Non-zero status code returned while running | Name:'.*?' Status Message:"
)


def _is_lack(error: Exception) -> bool:
    """There is no kernel for a dtype, or the op's schema does not allow it."""
    words = ("Type Error: Type '", "data type is not supported with Scatter")
    return isinstance(error, _ERRORS.NotImplemented) or any(each in str(error) for each in words)


class OnnxRuntime(Compiler, arrays.ArrayEngine):
    name = "onnxruntime"
    version = _ORT.__version__
    head = head_from(onnx_head) + arrays.HEAD.removeprefix("import numpy as np")
    dtypes = DTYPES
    ops = ROWS
    modes = (*_MODES, _CONCURRENT)
    promises = _PROMISES

    def __init__(self, settings: Mapping[str, str]) -> None:
        super().__init__(settings)
        np.seterr(all="ignore")
        self._lacks: dict[Hashable, str | None] = {}
        self._computes: dict[tuple[str, str], bool] = {}

    def warm_up(self) -> None:
        for op in self.ops:
            for dtype in self.dtypes:
                self.computes_in(op, dtype)

    def computes_in(self, op: str, dtype: str) -> bool:
        if op not in self.ops:
            return False
        if (op, dtype) not in self._computes:
            try:
                self.spell(sample_of(op, dtype))
                self._computes[op, dtype] = True
            except Unsupported:
                self._computes[op, dtype] = False
        return self._computes[op, dtype]

    def spell(self, call: Call) -> str:
        text = super().spell(call)
        key = (
            call.op,
            call.compute,
            *(each.dtype for each in call.operands),
            *_NODES.findall(text),
        )
        if key not in self._lacks:
            self._lacks[key] = self._lack_in(call, text)
        if lack := self._lacks[key]:
            raise Unsupported(lack)
        return text

    def _lack_in(self, call: Call, text: str) -> str | None:
        """Why the runtime has no kernel for the line, alone and with no optimisation."""
        feed = {each.name: np.zeros(each.shape, self._types[each.dtype]) for each in call.operands}

        def program(*names: str) -> Sequence[str]:
            made = eval(text, self.namespace, {name: name for name in names})
            return made if isinstance(made, list) else [made]

        try:
            model = self.namespace["model_of"](program, feed)
            session = self.namespace["session_of"](model, _LEVELS["none"])
            # These kernels say which reductions they lack only when they run.
            if "op.Scatter" in text:
                session.run(None, feed)
        except (*_REFUSALS, _ERRORS.RuntimeException) as error:
            # Any other error comes again when the program runs, and is a finding then.
            return self.message(error) if _is_lack(error) else None
        return None

    def run(self, mode: Mode, recording: Recording, outputs: Sequence[str]) -> Sequence[Any]:
        try:
            return super().run(mode, recording, outputs)
        except Exception as error:
            if not _is_lack(error):
                raise
            # It is a finding if an optimisation has brought in what the runtime lacks.
            try:
                super().run(self.modes[0], recording, outputs)
            except Exception as plain:
                if _is_lack(plain):
                    raise Unsupported(self.message(plain)) from plain
            raise

    def classify(self, error: Exception) -> Failure:
        return "refusal" if isinstance(error, _REFUSALS) else "internal"

    def message(self, error: Exception) -> str:
        is_of_runtime = type(error).__module__ == _ERRORS.__name__
        return _NOISE.sub("", str(error)) if is_of_runtime else super().message(error)
