"""NumPy, with `out=`, negative strides and overlap. docs/engines/numpy.md derives the contract."""

import warnings
from collections.abc import Mapping

import numpy as np

from strain.call import Call, Row, Unsupported
from strain.engine import Failure, Promise
from strain.engines import arrays
from strain.engines.array_rows import (
    BINARY,
    REDUCTIONS,
    UNARY,
    ArrayRows,
    along,
    dim_of,
    result_of,
    subscript_of,
)

_HELPERS = """


def sorted_with_indices(x, axis, kind):
    return np.sort(x, axis, kind), np.argsort(x, axis, kind)


def places_along(index, axis):
    places = list(np.indices(index.shape, sparse=True))
    places[axis] = index
    return tuple(places)"""

_DTYPES = {**arrays.DTYPES, **arrays.SMALL_INTEGERS}
_UFUNCS = [op for op in (*UNARY, *BINARY, "ldexp") if op not in ("isnan", "isinf", "isfinite")]
_NEVER_IN_PLACE = ("minimum", "maximum", "fmin", "fmax", "logaddexp")
_AT = {"sum": "add", "prod": "multiply", "amax": "maximum", "amin": "minimum"}
_WITH_OUT = [
    *_UFUNCS,
    *REDUCTIONS,
    *"clamp cumsum cumprod var std any all argmax argmin".split(),
    *"cat stack matmul mm bmm index_select".split(),
]


class _Rows(ArrayRows):
    def function(self, name: str, call: Call, *arguments: object) -> str:
        destination = call[0] if call.form == "in_place" else call.out
        if destination is None:
            text = super().function(name, call, *arguments)
            # NumPy gives a scalar in the place of an array without dims.
            return f"np.asarray({text})" if not call.results or call.results[0].rank == 0 else text
        converts = call.results and destination.dtype != call.results[0].dtype
        if converts and name == "round":
            raise Unsupported("round takes no rule for casting")
        casting = 'casting="unsafe"' if converts else ""
        return super().function(name, call, *arguments, f"out={destination}", casting)

    def unary(self, call: Call) -> str:
        if call.op == "sign" and call.compute == "bool":
            raise Unsupported("sign has no loop for bools")
        return super().unary(call)

    def reduction(self, call: Call) -> str:
        # Without a dtype, NumPy would sum small integers in a wider one.
        widens = call.op in ("sum", "prod") and "f" not in call.compute
        if call.op in ("amax", "amin") or (call[0].dtype == call.compute and not widens):
            return super().reduction(call)
        dtype = f"dtype={self.dtypes[call.compute]}"
        return self.function(REDUCTIONS[call.op], call, call[0], self.axes(call), dtype)

    def cumsum(self, call: Call) -> str:
        dtype = f"dtype={self.dtypes[call.compute]}"
        return self.function(call.op, call, call[0], dim_of(call), dtype)

    def index_put(self, call: Call) -> str:
        places = "np.s_" + subscript_of(call, call.operands[1:-1])
        result_of(call)
        if call.attributes["accumulate"]:
            return f"np.add.at({call[0]}, {places}, {call[-1]})"
        return f"{call[0]}.__setitem__({places}, {call[-1]})"

    def contiguous(self, call: Call) -> str:
        return f'np.asarray({call[0]}, order="C")'

    def unfold(self, call: Call) -> str:
        dim, given = dim_of(call, "dimension"), call.attributes
        windows = f"np.lib.stride_tricks.sliding_window_view({call[0]}, {given['size']}, {dim}"
        return f"{windows}, writeable=True){along(dim, '::' + str(min(given['step'], 2**24)))}"

    def sort(self, call: Call) -> str:
        if call.attributes["descending"]:
            raise Unsupported("it sorts upward only")
        kind = '"stable"' if call.attributes["stable"] else None
        return f"sorted_with_indices({call[0]}, {dim_of(call)}, {kind})"

    def index_add(self, call: Call) -> str:
        if call[1].rank != 1 or call[2].rank != call[0].rank:
            raise Unsupported("the index needs one dim")
        places = f"np.s_{along(dim_of(call), call[1].name)}"
        return f"np.add.at({call[0]}, {places}, {self.scaled(call, 'alpha', call[2].name)})"

    def scatter(self, call: Call) -> str:
        dim, index = dim_of(call), call[1]
        if any(each.rank != call[0].rank for each in call.operands):
            raise Unsupported("the index needs the rank of the array")
        places = f"places_along({index}, {dim})"
        if len(call.operands) == 2:
            return f"{call[0]}.__setitem__({places}, {self.number(call, 'value')})"
        source = f"{call[2]}[{', '.join(f':{size}' for size in index.shape)}]"
        if call.op == "scatter":
            return f"{call[0]}.__setitem__({places}, {source})"
        reduce = call.attributes.get("reduce", "sum")
        if reduce not in _AT or not call.attributes.get("include_self", True):
            raise Unsupported("ufunc.at always includes the array's own elements, and has no mean")
        return f"np.{_AT[reduce]}.at({call[0]}, {places}, {source})"


_ROWS = _Rows("np", _DTYPES)
_OPS: dict[str, Row] = {
    **_ROWS.table(),
    "contiguous": _ROWS.contiguous,
    "unfold": _ROWS.unfold,
    "sort": _ROWS.sort,
    "clone": "np.copy({0})",
    "masked_select": "{0}[{1}]",
    "nonzero": "np.argwhere({0})",
    "cholesky": "np.linalg.cholesky({0})",
    "eigh": "np.linalg.eigh({0})",
    "detach": "{0}.view()",
    "to": "{0}.astype({dtype}, copy=False)",
}


class NumPy(arrays.ArrayEngine):
    name = "numpy"
    version = np.__version__
    head = arrays.HEAD + _HELPERS
    dtypes = _DTYPES
    ops = _OPS
    out_ops = {op: _OPS[op] for op in _WITH_OUT}
    in_place_ops = {
        **{
            op: _OPS[op]
            for op in [*_UFUNCS, "clamp", "cumsum", "cumprod"]
            if op not in _NEVER_IN_PLACE
        },
        **dict.fromkeys(("scatter", "scatter_add", "scatter_reduce"), _ROWS.scatter),
        "index_add": _ROWS.index_add,
        "index_put": _ROWS.index_put,
        "copy": 'np.copyto({0}, {1}, casting="unsafe")',
        "fill": lambda call: f"{call[0]}.fill({_ROWS.number(call, 'value')})",
        "masked_fill": lambda call: (
            f"np.copyto({call[0]}, {_ROWS.number(call, 'value')}, where={call[1]})"
        ),
    }
    promises = (
        Promise("function_ulps", 4),
        Promise("refuses_invalid", False),
        Promise("takes_huge_tensors", True),
        # Its page "Thread Safety" lets threads own their arrays, and share those that none writes.
        Promise("calls_concurrently", True),
        Promise("flips_as_view", True, "flip"),
        Promise("takes_nan", False, "sign"),
        Promise("floors_as_python", True),
        *(Promise("mixes_factors", True, op) for op in ("matmul", "mm", "bmm", "linear")),
        Promise("picks_first_of_ties", True),
        *(
            Promise("accumulates_in_f32", False, op)
            for op in """sum prod var std vector_norm cumsum cumprod index_add index_put scatter_add
                scatter_reduce""".split()
        ),
        *(Promise("handles_overlap", False, op) for op in ("cat", "stack")),
    )

    def __init__(self, settings: Mapping[str, str]) -> None:
        super().__init__(settings)
        warnings.simplefilter("ignore")
        np.seterr(all="ignore")

    def spell(self, call: Call) -> str:
        """NumPy's `as_strided` is not the op, but a reproducer lays a huge tensor out with it."""
        if call.op != "as_strided":
            return super().spell(call)
        given = call.attributes
        strides = f"np.array({given['stride']}, int) * {call[0]}.itemsize"
        start = f"{call[0]}[{given.get('storage_offset', 0)}:]"
        return f"np.lib.stride_tricks.as_strided({start}, {given['shape']}, {strides})"

    def classify(self, error: Exception) -> Failure:
        # The results of `broadcast_to` and `diagonal` are documented to be read-only.
        if "read-only" in str(error) or "negative integer powers" in str(error):
            return "unsupported"
        is_refusal = isinstance(error, OverflowError | MemoryError)
        return "refusal" if is_refusal else super().classify(error)
