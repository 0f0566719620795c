"""Each op as the nodes of ONNX's opset 21 that an exporter would choose for it."""

import math
import string
from collections.abc import Mapping, Sequence

import numpy as np

from strain.call import Call, Operand, Row, Unsupported
from strain.engines.array_rows import dim_of, dims_of, range_of, result_of, widths_of
from strain.engines.onnx_layer_rows import LAYER_ROWS
from strain.engines.onnx_nodes import (
    EMPTY_MEAN,
    axis_of,
    converted,
    fits_attribute,
    is_float,
    node,
    number,
    operand_of,
    scaled,
    second,
)

_UNARY = """neg abs relu floor ceil round sign exp log sqrt reciprocal sin cos tan asin acos atan
    sinh cosh tanh asinh acosh atanh sigmoid erf""".split()
_BINARY = {
    "add": "Add",
    "sub": "Sub",
    "mul": "Mul",
    "minimum": "Min",
    "maximum": "Max",
    "eq": "Equal",
    "lt": "Less",
    "le": "LessOrEqual",
    "gt": "Greater",
    "ge": "GreaterOrEqual",
}
_LOGICAL = {"add": "Or", "maximum": "Or", "mul": "And", "minimum": "And"}
_REDUCTIONS = {
    "sum": "ReduceSum",
    "prod": "ReduceProd",
    "mean": "ReduceMean",
    "amax": "ReduceMax",
    "amin": "ReduceMin",
    "logsumexp": "ReduceLogSumExp",
}
_SCATTER_REDUCTIONS = {"sum": "add", "prod": "mul", "amax": "max", "amin": "min"}
_LAST = 2**63 - 1

LARGEST_IN_POWER = {"i32": 9, "i64": 15}
"""The largest n whose nth power the dtype holds."""


def _corner(x: object, shape: Sequence[int], wanted: Sequence[int]) -> str:
    if tuple(shape) == tuple(wanted):
        return str(x)
    return node("Slice", x, [0] * len(wanted), list(wanted))


def _reshape(call: Call) -> str:
    shape = call.attributes["shape"]
    return node("Reshape", call[0], shape, allowzero=1 if 0 in shape else None)


def _expand(call: Call) -> str:
    return node("Expand", call[0], [abs(size) for size in call.attributes["shape"]])


def _transpose(call: Call) -> str:
    order = list(range(call[0].rank))
    if call.op == "permute":
        order = [order[dim] for dim in call.attributes["dims"]]
    elif order:
        first, second = dim_of(call, "dim0"), dim_of(call, "dim1")
        order[first], order[second] = second, first
    return node("Transpose", call[0], perm=order or None)


def _slice(call: Call) -> str:
    given, axes = call.attributes, [axis_of(call)]
    if call.op == "narrow":
        kept = range_of(call)
        return node("Slice", call[0], [kept.start], [kept.stop], axes)
    ends = [given.get("start", 0)], [given.get("end", _LAST)]
    return node("Slice", call[0], *ends, axes, [given["step"]])


def _squeeze(call: Call) -> str:
    if "dim" not in call.attributes:
        return node("Squeeze", call[0])
    axes = [dim for dim in call.attributes["dim"] if call[0].rank and call[0].shape[dim] == 1]
    return node("Squeeze", call[0], axes) if axes else node("Identity", call[0])


def _chunk(call: Call) -> str:
    sizes = [each.shape[dim_of(call)] for each in call.results]
    if len(sizes) == call.attributes["chunks"] and 0 not in sizes:
        return node(
            "Split", call[0], axis=axis_of(call), num_outputs=len(sizes), outputs=len(sizes)
        )
    return node("Split", call[0], sizes, axis=axis_of(call), outputs=len(sizes))


def _diagonal(call: Call) -> str:
    x, length = call[0].name, result_of(call).shape[-1]
    axes = [dim_of(call, "dim1"), dim_of(call, "dim2")]
    if any(call[0].shape[axis] != length for axis in axes):
        offset = call.attributes["offset"] if length else 0
        starts = [max(-offset, 0), max(offset, 0)]
        x = node("Slice", x, starts, [start + length for start in starts], axes)
    letters = "".join("z" if k in axes else string.ascii_lowercase[k] for k in range(call[0].rank))
    return node("Einsum", x, equation=f"{letters}->{letters.replace('z', '')}z")


def _unfold(call: Call) -> str:
    dim, size = dim_of(call, "dimension"), call.attributes["size"]
    count = result_of(call).shape[dim]
    step = call.attributes["step"] if count > 1 else 1
    places = f"np.add.outer({step} * np.arange({count}), np.arange({size}))"
    windows = node("Gather", call[0], places, axis=dim)
    if dim == call[0].rank - 1:
        return windows
    order = [*range(dim + 1), *range(dim + 2, call[0].rank + 1), dim + 1]
    return node("Transpose", windows, perm=order)


def _join(call: Call) -> str:
    rank, dim = result_of(call).rank, call.attributes["dim"]
    if call.op == "stack":
        parts = [node("Unsqueeze", operand_of(call, k), [dim]) for k in range(len(call.operands))]
        return node("Concat", *parts, axis=dim)
    # PyTorch passes over an empty vector among tensors of any rank.
    parts = [operand_of(call, k) for k, each in enumerate(call.operands) if each.rank == rank]
    return node("Concat", *parts, axis=dim if -rank <= dim < rank else 0)


def _flip(call: Call) -> str:
    axes = list(dims_of(call, "dims") or ())
    if not axes:
        return node("Identity", call[0])
    back = [-1] * len(axes)
    return node("Slice", call[0], back, [-_LAST] * len(axes), axes, back)


def _roll(call: Call) -> str:
    shifts, dims = call.attributes["shifts"], dims_of(call, "dims")
    if len(shifts) != 1:
        raise Unsupported("ONNX has no roll, and its slices are written out for one dim only")
    x = call[0].name if dims else node("Reshape", call[0], [-1])
    axis, size = (dims[0], call[0].shape[dims[0]]) if dims else (0, call[0].size)
    cut = [-shifts[0] % max(size, 1)]
    parts = node("Slice", x, cut, [_LAST], [axis]), node("Slice", x, [0], cut, [axis])
    rolled = node("Concat", *parts, axis=axis)
    return rolled if dims else node("Reshape", rolled, list(call[0].shape), allowzero=1)


def _triangle(call: Call) -> str:
    return node("Trilu", call[0], call.attributes["diagonal"], upper=int(call.op == "triu"))


def _gelu(call: Call) -> str:
    if call.compute == "f64":
        raise Unsupported("ONNX defines Gelu with constants of 32 bits")
    return node("Gelu", call[0], approximate=call.attributes["approximate"])


def _binary(call: Call) -> str:
    kind = _LOGICAL.get(call.op) if call.compute == "bool" else None
    return node(kind or _BINARY[call.op], operand_of(call), scaled(call, "alpha", second(call)))


def _divide(call: Call) -> str:
    quotient = node("Div", operand_of(call), second(call))
    rounding = "floor" if call.op == "floor_divide" else call.attributes["rounding_mode"]
    if rounding == "floor" and is_float(call):
        return node("Floor", quotient)
    if rounding == ("trunc" if is_float(call) else "floor") and call.compute != "u8":
        raise Unsupported("Div truncates integers, and only those")
    return quotient


def _modulo(call: Call) -> str:
    if is_float(call) != (call.op == "fmod"):
        raise Unsupported("Mod is remainder for integers, and fmod for floats")
    return node("Mod", operand_of(call), second(call), fmod=1 if is_float(call) else None)


def _pow(call: Call) -> str:
    largest = LARGEST_IN_POWER.get(call.compute)
    if largest and not 0 <= call.attributes.get("exponent", -1) <= largest:
        raise Unsupported("Pow does not define an integer that overflows, or is a fraction")
    return node("Pow", operand_of(call), second(call))


def _clamp(call: Call) -> str:
    bounds = [call.attributes.get(key) for key in ("min", "max")]
    if any(bound is not None and math.isnan(bound) for bound in bounds):
        raise Unsupported("Clip does not define a bound that is NaN")
    low, high = ('""' if bound is None else number(call, bound) for bound in bounds)
    return node("Clip", operand_of(call), low, *([] if bounds[1] is None else [high]))


def _reduced(call: Call, op_type: str, x: str, keepdim: bool) -> str:
    dims = dims_of(call)
    return node(op_type, x, *([list(dims)] if dims else []), keepdims=int(keepdim))


def _lane_length(call: Call) -> int:
    dims = dims_of(call)
    return math.prod(call[0].shape[dim] for dim in dims) if dims else call[0].size


def _reduce(call: Call) -> str:
    if call.op == "mean" and _lane_length(call) == 0:
        raise Unsupported(EMPTY_MEAN)
    return _reduced(call, _REDUCTIONS[call.op], operand_of(call), call.attributes["keepdim"])


def _var(call: Call) -> str:
    given, length = call.attributes, _lane_length(call)
    if length == 0:
        raise Unsupported(EMPTY_MEAN)
    centred = node("Sub", call[0], _reduced(call, "ReduceMean", call[0].name, True))
    squares = _reduced(call, "ReduceSumSquare", centred, given["keepdim"])
    divisor = max(length - given.get("correction", int(given["unbiased"])), 0)
    if call.compute == "f16" and float(np.float16(divisor)) != divisor:
        raise Unsupported("the divisor is a tensor of f16, which cannot hold it")
    return node("Div", squares, number(call, divisor))


def _index_of_extreme(call: Call) -> str:
    kind = "ArgMax" if call.op.endswith("max") else "ArgMin"
    keepdim = call.attributes["keepdim"]
    if "dim" in call.attributes and call[0].rank:
        return node(kind, call[0], axis=axis_of(call), keepdims=int(keepdim))
    index = node(kind, node("Reshape", call[0], [-1]), keepdims=0)
    return node("Reshape", index, [1] * call[0].rank) if keepdim and call[0].rank else index


def _top(call: Call) -> str:
    given = call.attributes
    return node(
        "TopK",
        call[0],
        [result_of(call).shape[dim_of(call)]],
        axis=axis_of(call),
        largest=int(given["largest" if call.op == "topk" else "descending"]),
        sorted=int(given.get("sorted", True)),
        outputs=2,
    )


def _added_product(call: Call) -> str:
    alpha, beta = call.attributes["alpha"], call.attributes["beta"]
    fits = is_float(call) and fits_attribute(call, alpha) and fits_attribute(call, beta)
    # PyTorch does not read the input if beta is 0.
    if call.op == "addmm" and fits:
        inputs = [call[1], call[2], call[0]] if beta else [call[1], call[2]]
        return node("Gemm", *inputs, alpha=float(alpha), beta=float(beta))
    product = scaled(call, "alpha", node("MatMul", call[1], call[2]))
    return node("Add", product, scaled(call, "beta", call[0].name)) if beta else product


def _index_vector(call: Call) -> str:
    return call[1].name if call[1].rank else node("Unsqueeze", call[1], [0])


def _index_add(call: Call) -> str:
    dim, source = dim_of(call), scaled(call, "alpha", call[2].name)
    if dim == 0:
        rows = node("Unsqueeze", _index_vector(call), [1])
        return node("ScatterND", call[0], rows, source, reduction="add")
    others = [k for k in range(call[0].rank) if k != dim]
    index = node("Expand", node("Unsqueeze", _index_vector(call), others), list(call[2].shape))
    return node("ScatterElements", call[0], index, source, axis=axis_of(call), reduction="add")


def _scatter(call: Call) -> str:
    given, index = call.attributes, call[1]
    reduce = None if call.op == "scatter" else given.get("reduce", "sum")
    if reduce == "mean" or not given.get("include_self", True):
        raise Unsupported("ScatterElements has no mean, and always includes the tensor's elements")
    if len(call.operands) == 2:
        source = f"np.full({index.shape}, {number(call, given['value'])})"
    else:
        source = _corner(call[2], call[2].shape, index.shape)
    reduction = reduce and _SCATTER_REDUCTIONS[reduce]
    return node("ScatterElements", call[0], index, source, axis=axis_of(call), reduction=reduction)


def _truth(call: Call, index: int = 0) -> str:
    x = operand_of(call, index)
    return x if call.compute == "bool" else converted(x, "bool")


def _logical(call: Call) -> str:
    kind = call.op.split("_")[1].capitalize()
    if call.op.startswith("logical"):
        return node(kind, *(_truth(call, k) for k in range(len(call.operands))))
    others = [] if kind == "Not" else [second(call)]
    return node(kind if call.compute == "bool" else "Bitwise" + kind, operand_of(call), *others)


def _shift(call: Call) -> str:
    return node("BitShift", operand_of(call), second(call), direction=call.op.split("_")[1].upper())


def _norm(call: Call) -> str:
    if call.attributes["ord"] not in (1, 2):
        raise Unsupported("ONNX has the norms of order 1 and 2")
    return _reduced(
        call, f"ReduceL{call.attributes['ord']:.0f}", call[0].name, call.attributes["keepdim"]
    )


def _extreme_with_index(call: Call) -> str:
    values = _reduced(call, _REDUCTIONS["a" + call.op], call[0].name, call.attributes["keepdim"])
    return f"[{values}, {_index_of_extreme(call)}]"


def _repeat(call: Call) -> str:
    added = list(range(result_of(call).rank - call[0].rank))
    return node(
        "Tile", node("Unsqueeze", call[0], added) if added else call[0], call.attributes["repeats"]
    )


def _pad(call: Call) -> str:
    widths = widths_of(call)
    if not widths:
        raise Unsupported("Pad needs a dim")
    mode = {"replicate": "edge", "circular": "wrap"}.get(
        call.attributes["mode"], call.attributes["mode"]
    )
    value = [number(call, call.attributes["value"])] if "value" in call.attributes else []
    return node(
        "Pad", call[0], [pair[side] for side in (0, 1) for pair in widths], *value, mode=mode
    )


def _places(call: Call, indices: Sequence[Operand]) -> str:
    """For GatherND and ScatterND."""
    if call.attributes["dim"] != 0:
        raise Unsupported("these index the leading dims")
    shape = list(np.broadcast_shapes(*(each.shape for each in indices)))
    spread = (
        each if list(each.shape) == shape else node("Expand", each, shape) for each in indices
    )
    return node("Concat", *(node("Unsqueeze", each, [-1]) for each in spread), axis=-1)


def _index(call: Call) -> str:
    if len(call.operands) == 2:
        return node("Gather", call[0], call[1], axis=call.attributes["dim"])
    return node("GatherND", call[0], _places(call, call.operands[1:]))


def _index_put(call: Call) -> str:
    if not call.attributes["accumulate"]:
        raise Unsupported("without a reduction, ScatterND forbids an index that repeats")
    indices = call.operands[1:-1]
    shape = [
        *np.broadcast_shapes(*(each.shape for each in indices)),
        *call[0].shape[len(indices) :],
    ]
    return node(
        "ScatterND",
        call[0],
        _places(call, indices),
        node("Expand", call[-1], shape),
        reduction="add",
    )


def _full(call: Call) -> str:
    value = number(call, call.attributes.get("fill_value", int(call.op == "ones")))
    shape = list(result_of(call).shape)
    return f"op.ConstantOfShape({shape}, value=onnx.numpy_helper.from_array(np.array([{value}])))"


def _arange(call: Call) -> str:
    ends = [call.attributes[key] for key in ("start", "end", "step")]
    if any(4 * each != round(4 * each) for each in ends):
        raise Unsupported("Range takes its length from ends that are rounded to the dtype")
    return node("Range", *(number(call, each) for each in ends))


ROWS: Mapping[str, Row] = {
    **LAYER_ROWS,
    **{
        kind + op: _logical
        for kind in ("logical_", "bitwise_")
        for op in ("not", "and", "or", "xor")
    },
    **dict.fromkeys(("bitwise_left_shift", "bitwise_right_shift"), _shift),
    **dict.fromkeys(("max", "min"), _extreme_with_index),
    **dict.fromkeys(("zeros", "ones", "full"), _full),
    "arange": _arange,
    "eye": lambda call: node("EyeLike", _full(call)),
    "isnan": "op.IsNaN({0})",
    "isinf": "op.IsInf({0})",
    "square": "op.Mul({0}, {0})",
    "vector_norm": _norm,
    "repeat": _repeat,
    "pad": _pad,
    "index": _index,
    "index_put": _index_put,
    "embedding": "op.Gather({0}, {1})",
    "masked_select": "op.Compress(op.Reshape({0}, [-1]), op.Reshape({1}, [-1]))",
    "nonzero": "op.Transpose(op.NonZero({0}))",
    "det": "op.Det({0})",
    **dict.fromkeys(("view", "reshape"), _reshape),
    "expand": _expand,
    **dict.fromkeys(("transpose", "permute"), _transpose),
    **dict.fromkeys(("slice", "narrow"), _slice),
    "select": "op.Gather({0}, {index}, axis={dim})",
    "squeeze": _squeeze,
    "unsqueeze": "op.Unsqueeze({0}, [{dim}])",
    "chunk": _chunk,
    "diagonal": _diagonal,
    "unfold": _unfold,
    **dict.fromkeys(("detach", "contiguous", "clone"), "op.Identity({0})"),
    "to": lambda call: converted(call[0], result_of(call).dtype),
    **dict.fromkeys(("cat", "stack"), _join),
    "flip": _flip,
    "roll": _roll,
    **dict.fromkeys(("tril", "triu"), _triangle),
    **dict.fromkeys(_UNARY, lambda call: node(call.op.capitalize(), operand_of(call))),
    "rsqrt": lambda call: node("Reciprocal", node("Sqrt", operand_of(call))),
    "gelu": _gelu,
    **dict.fromkeys(_BINARY, _binary),
    "ne": lambda call: node("Not", node("Equal", operand_of(call), second(call))),
    **dict.fromkeys(("div", "floor_divide"), _divide),
    **dict.fromkeys(("remainder", "fmod"), _modulo),
    "pow": _pow,
    "where": lambda call: node("Where", call[0], operand_of(call, 1), operand_of(call, 2)),
    "clamp": _clamp,
    "masked_fill": lambda call: node(
        "Where", call[1], number(call, call.attributes["value"]), call[0]
    ),
    **dict.fromkeys(_REDUCTIONS, _reduce),
    "var": _var,
    "cumsum": lambda call: node("CumSum", operand_of(call), axis_of(call)),
    "softmax": lambda call: node("Softmax", operand_of(call), axis=axis_of(call)),
    "log_softmax": lambda call: node("LogSoftmax", operand_of(call), axis=axis_of(call)),
    **dict.fromkeys(("argmax", "argmin"), _index_of_extreme),
    **dict.fromkeys(("sort", "topk"), _top),
    **dict.fromkeys(("matmul", "mm", "bmm"), "op.MatMul({0}, {1})"),
    **dict.fromkeys(("addmm", "addmv", "baddbmm"), _added_product),
    "gather": lambda call: node("GatherElements", call[0], call[1], axis=axis_of(call)),
    "index_select": lambda call: node("Gather", call[0], _index_vector(call), axis=axis_of(call)),
    "index_add": _index_add,
    **dict.fromkeys(("scatter", "scatter_add", "scatter_reduce"), _scatter),
}
