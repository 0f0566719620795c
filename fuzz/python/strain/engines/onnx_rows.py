"""Each op as the nodes of ONNX's opset 21 that an exporter would choose for it."""

import math
import string
from collections.abc import Mapping, Sequence

import numpy as np

from strain.call import Call, Row, Unsupported, literal
from strain.engines.array_rows import dim_of, dims_of, range_of, result_of
from strain.engines.arrays import DTYPES

_TYPES = {
    "f16": "FLOAT16",
    "f32": "FLOAT",
    "f64": "DOUBLE",
    "i32": "INT32",
    "i64": "INT64",
    "u8": "UINT8",
    "bool": "BOOL",
}
_UNARY = """neg abs relu floor ceil round sign exp log sqrt reciprocal sin cos atan tanh sigmoid
    erf""".split()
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
_EMPTY_MEAN = "ONNX does not define the mean of nothing"

LARGEST_IN_POWER = {"i32": 9, "i64": 15}
"""The largest n whose nth power the dtype holds."""


def _node(op_type: str, *inputs: object, **attributes: object) -> str:
    """An attribute that is None keeps its default."""
    given = [f"{key}={literal(value)}" for key, value in attributes.items() if value is not None]
    return f"op.{op_type}({', '.join([*map(str, inputs), *given])})"


def _converted(x: object, dtype: str) -> str:
    return f"op.Cast({x}, to=onnx.TensorProto.{_TYPES[dtype]})"


def _operand(call: Call, index: int = 0) -> str:
    """In the dtype in which the line computes, since ONNX promotes nothing."""
    tensor = call[index]
    return tensor.name if tensor.dtype == call.compute else _converted(tensor, call.compute)


def _number(call: Call, value: float) -> str:
    if call.compute == "u8":
        value = int(value) % 256
    return f"{DTYPES[call.compute]}({literal(value)})"


def _is_float(call: Call) -> bool:
    return call.compute.startswith("f")


def _fits_attribute(call: Call, value: float) -> bool:
    """An attribute has 32 bits, whatever the tensors have."""
    return call.compute != "f64" or float(np.float32(value)) == value


def _scaled(call: Call, key: str, x: str) -> str:
    factor = call.attributes.get(key, 1)
    kind = "And" if call.compute == "bool" else "Mul"
    return x if factor == 1 else _node(kind, x, _number(call, factor))


def _second(call: Call) -> str:
    if len(call.operands) == 2:
        return _operand(call, 1)
    return _number(call, call.attributes["exponent" if call.op == "pow" else "other"])


def _axis(call: Call, key: str = "dim") -> int:
    """As the line gives it, so that a negative one reaches the optimisers."""
    return dim_of(call, key) - (call[0].rank if call.attributes[key] < 0 else 0)


def _corner(x: object, shape: Sequence[int], wanted: Sequence[int]) -> str:
    if tuple(shape) == tuple(wanted):
        return str(x)
    return _node("Slice", x, [0] * len(wanted), list(wanted))


def _reshape(call: Call) -> str:
    shape = call.attributes["shape"]
    return _node("Reshape", call[0], shape, allowzero=1 if 0 in shape else None)


def _expand(call: Call) -> str:
    return _node("Expand", call[0], [abs(size) for size in call.attributes["shape"]])


def _transpose(call: Call) -> str:
    order = list(range(call[0].rank))
    if call.op == "permute":
        order = [order[dim] for dim in call.attributes["dims"]]
    elif order:
        first, second = dim_of(call, "dim0"), dim_of(call, "dim1")
        order[first], order[second] = second, first
    return _node("Transpose", call[0], perm=order or None)


def _slice(call: Call) -> str:
    given, axes = call.attributes, [_axis(call)]
    if call.op == "narrow":
        kept = range_of(call)
        return _node("Slice", call[0], [kept.start], [kept.stop], axes)
    ends = [given.get("start", 0)], [given.get("end", _LAST)]
    return _node("Slice", call[0], *ends, axes, [given["step"]])


def _squeeze(call: Call) -> str:
    if "dim" not in call.attributes:
        return _node("Squeeze", call[0])
    axes = [dim for dim in call.attributes["dim"] if call[0].rank and call[0].shape[dim] == 1]
    return _node("Squeeze", call[0], axes) if axes else _node("Identity", call[0])


def _chunk(call: Call) -> str:
    sizes = [each.shape[dim_of(call)] for each in call.results]
    if len(sizes) == call.attributes["chunks"] and 0 not in sizes:
        return _node("Split", call[0], axis=_axis(call), num_outputs=len(sizes), outputs=len(sizes))
    return _node("Split", call[0], sizes, axis=_axis(call), outputs=len(sizes))


def _diagonal(call: Call) -> str:
    x, length = call[0].name, result_of(call).shape[-1]
    axes = [dim_of(call, "dim1"), dim_of(call, "dim2")]
    if any(call[0].shape[axis] != length for axis in axes):
        offset = call.attributes["offset"] if length else 0
        starts = [max(-offset, 0), max(offset, 0)]
        x = _node("Slice", x, starts, [start + length for start in starts], axes)
    letters = "".join("z" if k in axes else string.ascii_lowercase[k] for k in range(call[0].rank))
    return _node("Einsum", x, equation=f"{letters}->{letters.replace('z', '')}z")


def _unfold(call: Call) -> str:
    dim, size = dim_of(call, "dimension"), call.attributes["size"]
    count = result_of(call).shape[dim]
    step = call.attributes["step"] if count > 1 else 1
    places = f"np.add.outer({step} * np.arange({count}), np.arange({size}))"
    windows = _node("Gather", call[0], places, axis=dim)
    if dim == call[0].rank - 1:
        return windows
    order = [*range(dim + 1), *range(dim + 2, call[0].rank + 1), dim + 1]
    return _node("Transpose", windows, perm=order)


def _join(call: Call) -> str:
    rank, dim = result_of(call).rank, call.attributes["dim"]
    if call.op == "stack":
        parts = [_node("Unsqueeze", _operand(call, k), [dim]) for k in range(len(call.operands))]
        return _node("Concat", *parts, axis=dim)
    # PyTorch passes over an empty vector among tensors of any rank.
    parts = [_operand(call, k) for k, each in enumerate(call.operands) if each.rank == rank]
    return _node("Concat", *parts, axis=dim if -rank <= dim < rank else 0)


def _flip(call: Call) -> str:
    axes = list(dims_of(call, "dims") or ())
    if not axes:
        return _node("Identity", call[0])
    back = [-1] * len(axes)
    return _node("Slice", call[0], back, [-_LAST] * len(axes), axes, back)


def _roll(call: Call) -> str:
    shifts, dims = call.attributes["shifts"], dims_of(call, "dims")
    if len(shifts) != 1:
        raise Unsupported("ONNX has no roll, and its slices are written out for one dim only")
    x = call[0].name if dims else _node("Reshape", call[0], [-1])
    axis, size = (dims[0], call[0].shape[dims[0]]) if dims else (0, call[0].size)
    cut = [-shifts[0] % max(size, 1)]
    parts = _node("Slice", x, cut, [_LAST], [axis]), _node("Slice", x, [0], cut, [axis])
    rolled = _node("Concat", *parts, axis=axis)
    return rolled if dims else _node("Reshape", rolled, list(call[0].shape), allowzero=1)


def _triangle(call: Call) -> str:
    return _node("Trilu", call[0], call.attributes["diagonal"], upper=int(call.op == "triu"))


def _gelu(call: Call) -> str:
    if call.compute == "f64":
        raise Unsupported("ONNX defines Gelu with constants of 32 bits")
    return _node("Gelu", call[0], approximate=call.attributes["approximate"])


def _binary(call: Call) -> str:
    kind = _LOGICAL.get(call.op) if call.compute == "bool" else None
    return _node(kind or _BINARY[call.op], _operand(call), _scaled(call, "alpha", _second(call)))


def _divide(call: Call) -> str:
    quotient = _node("Div", _operand(call), _second(call))
    rounding = "floor" if call.op == "floor_divide" else call.attributes["rounding_mode"]
    if rounding == "floor" and _is_float(call):
        return _node("Floor", quotient)
    if rounding == ("trunc" if _is_float(call) else "floor") and call.compute != "u8":
        raise Unsupported("Div truncates integers, and only those")
    return quotient


def _modulo(call: Call) -> str:
    if _is_float(call) != (call.op == "fmod"):
        raise Unsupported("Mod is remainder for integers, and fmod for floats")
    return _node("Mod", _operand(call), _second(call), fmod=1 if _is_float(call) else None)


def _pow(call: Call) -> str:
    largest = LARGEST_IN_POWER.get(call.compute)
    if largest and not 0 <= call.attributes.get("exponent", -1) <= largest:
        raise Unsupported("Pow does not define an integer that overflows, or is a fraction")
    return _node("Pow", _operand(call), _second(call))


def _clamp(call: Call) -> str:
    bounds = [call.attributes.get(key) for key in ("min", "max")]
    if any(bound is not None and math.isnan(bound) for bound in bounds):
        raise Unsupported("Clip does not define a bound that is NaN")
    low, high = ('""' if bound is None else _number(call, bound) for bound in bounds)
    return _node("Clip", _operand(call), low, *([] if bounds[1] is None else [high]))


def _reduced(call: Call, op_type: str, x: str, keepdim: bool) -> str:
    dims = dims_of(call)
    return _node(op_type, x, *([list(dims)] if dims else []), keepdims=int(keepdim))


def _lane_length(call: Call) -> int:
    dims = dims_of(call)
    return math.prod(call[0].shape[dim] for dim in dims) if dims else call[0].size


def _reduce(call: Call) -> str:
    if call.op == "mean" and _lane_length(call) == 0:
        raise Unsupported(_EMPTY_MEAN)
    return _reduced(call, _REDUCTIONS[call.op], _operand(call), call.attributes["keepdim"])


def _var(call: Call) -> str:
    given, length = call.attributes, _lane_length(call)
    if length == 0:
        raise Unsupported(_EMPTY_MEAN)
    centred = _node("Sub", call[0], _reduced(call, "ReduceMean", call[0].name, True))
    squares = _reduced(call, "ReduceSumSquare", centred, given["keepdim"])
    divisor = max(length - given.get("correction", int(given["unbiased"])), 0)
    if call.compute == "f16" and float(np.float16(divisor)) != divisor:
        raise Unsupported("the divisor is a tensor of f16, which cannot hold it")
    return _node("Div", squares, _number(call, divisor))


def _index_of_extreme(call: Call) -> str:
    kind = "ArgMax" if call.op == "argmax" else "ArgMin"
    keepdim = call.attributes["keepdim"]
    if "dim" in call.attributes and call[0].rank:
        return _node(kind, call[0], axis=_axis(call), keepdims=int(keepdim))
    index = _node(kind, _node("Reshape", call[0], [-1]), keepdims=0)
    return _node("Reshape", index, [1] * call[0].rank) if keepdim and call[0].rank else index


def _top(call: Call) -> str:
    given = call.attributes
    return _node(
        "TopK",
        call[0],
        [result_of(call).shape[dim_of(call)]],
        axis=_axis(call),
        largest=int(given["largest" if call.op == "topk" else "descending"]),
        sorted=int(given.get("sorted", True)),
        outputs=2,
    )


def _added_product(call: Call) -> str:
    alpha, beta = call.attributes["alpha"], call.attributes["beta"]
    fits = _is_float(call) and _fits_attribute(call, alpha) and _fits_attribute(call, beta)
    # PyTorch does not read the input if beta is 0.
    if call.op == "addmm" and fits:
        inputs = [call[1], call[2], call[0]] if beta else [call[1], call[2]]
        return _node("Gemm", *inputs, alpha=float(alpha), beta=float(beta))
    product = _scaled(call, "alpha", _node("MatMul", call[1], call[2]))
    return _node("Add", product, _scaled(call, "beta", call[0].name)) if beta else product


def _index_vector(call: Call) -> str:
    return call[1].name if call[1].rank else _node("Unsqueeze", call[1], [0])


def _index_add(call: Call) -> str:
    dim, source = dim_of(call), _scaled(call, "alpha", call[2].name)
    if dim == 0:
        rows = _node("Unsqueeze", _index_vector(call), [1])
        return _node("ScatterND", call[0], rows, source, reduction="add")
    others = [k for k in range(call[0].rank) if k != dim]
    index = _node("Expand", _node("Unsqueeze", _index_vector(call), others), list(call[2].shape))
    return _node("ScatterElements", call[0], index, source, axis=_axis(call), reduction="add")


def _scatter(call: Call) -> str:
    given, index = call.attributes, call[1]
    reduce = None if call.op == "scatter" else given.get("reduce", "sum")
    if reduce == "mean" or not given.get("include_self", True):
        raise Unsupported("ScatterElements has no mean, and always includes the tensor's elements")
    if len(call.operands) == 2:
        source = f"np.full({index.shape}, {_number(call, given['value'])})"
    else:
        source = _corner(call[2], call[2].shape, index.shape)
    reduction = reduce and _SCATTER_REDUCTIONS[reduce]
    return _node("ScatterElements", call[0], index, source, axis=_axis(call), reduction=reduction)


def _layer_norm(call: Call) -> str:
    shape, eps = call.attributes["normalized_shape"], float(call.attributes["eps"])
    if 0 in shape:
        raise Unsupported(_EMPTY_MEAN)
    # Exports for older opsets have it written out, and several fusers look for that.
    if len(call.operands) == 1 and call.compute != "f16":
        return f"written_out_norm({call[0]}, {list(range(-len(shape), 0))}, {_number(call, eps)})"
    if not _fits_attribute(call, eps):
        raise Unsupported("epsilon has 32 bits")
    weights = call.operands[1:] or [f"np.ones({shape}, {DTYPES[call.compute]})"]
    return _node("LayerNormalization", call[0], *weights, axis=-len(shape), epsilon=eps)


def _cross_entropy(call: Call) -> str:
    given, is_batch = call.attributes, call[0].rank == 2
    if given["label_smoothing"]:
        raise Unsupported("SoftmaxCrossEntropyLoss has no label smoothing")
    if call[0].size == 0:
        raise Unsupported("ONNX defines the loss with a Reshape that takes no empty batch")
    inputs = (each if is_batch else _node("Unsqueeze", each, [0]) for each in call.operands)
    options = {key: given[key] for key in ("reduction", "ignore_index")}
    loss = _node("SoftmaxCrossEntropyLoss", *inputs, **options)
    return loss if is_batch or given["reduction"] != "none" else _node("Squeeze", loss, [0])


def _pair(call: Call, key: str) -> list[int]:
    values: list[int] = call.attributes.get(key) or call.attributes["kernel_size"]
    return values * 2 if len(values) == 1 else values


def _windowed(call: Call, op_type: str, **attributes: object) -> str:
    attributes.update(strides=_pair(call, "stride"), pads=_pair(call, "padding") * 2)
    if "dilation" in call.attributes:
        attributes.update(dilations=_pair(call, "dilation"))
    if call[0].rank == 4:
        return _node(op_type, *call.operands, **attributes)
    batch = _node("Unsqueeze", call[0], [0])
    return _node("Squeeze", _node(op_type, batch, *call.operands[1:], **attributes), [0])


def _pool(call: Call) -> str:
    given, kernel = call.attributes, _pair(call, "kernel_size")
    dilation = _pair(call, "dilation") if "dilation" in given else [1, 1]
    for k, size in enumerate(call[0].shape[-2:]):
        stride, padding = _pair(call, "stride")[k], _pair(call, "padding")[k]
        room = size + 2 * padding - dilation[k] * (kernel[k] - 1) - 1
        if given["ceil_mode"] and -(-room // stride) + 1 != result_of(call).shape[k - 2]:
            raise Unsupported("opset 21 keeps a last window that starts in the padding")
        if dilation[k] > size and kernel[k] > 1:
            raise Unsupported("MaxPool does not define a window that may hold only padding")
    options = {"kernel_shape": kernel, "ceil_mode": int(given["ceil_mode"])}
    if call.op == "max_pool2d":
        return _windowed(call, "MaxPool", **options)
    counts = int(given["count_include_pad"])
    return _windowed(call, "AveragePool", **options, count_include_pad=counts)


ROWS: Mapping[str, Row] = {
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
    "to": lambda call: _converted(call[0], result_of(call).dtype),
    **dict.fromkeys(("cat", "stack"), _join),
    "flip": _flip,
    "roll": _roll,
    **dict.fromkeys(("tril", "triu"), _triangle),
    **dict.fromkeys(_UNARY, lambda call: _node(call.op.capitalize(), _operand(call))),
    "rsqrt": lambda call: _node("Reciprocal", _node("Sqrt", _operand(call))),
    "gelu": _gelu,
    **dict.fromkeys(_BINARY, _binary),
    "ne": lambda call: _node("Not", _node("Equal", _operand(call), _second(call))),
    **dict.fromkeys(("div", "floor_divide"), _divide),
    **dict.fromkeys(("remainder", "fmod"), _modulo),
    "pow": _pow,
    "where": lambda call: _node("Where", call[0], _operand(call, 1), _operand(call, 2)),
    "clamp": _clamp,
    "masked_fill": lambda call: _node(
        "Where", call[1], _number(call, call.attributes["value"]), call[0]
    ),
    **dict.fromkeys(_REDUCTIONS, _reduce),
    "var": _var,
    "cumsum": lambda call: _node("CumSum", _operand(call), _axis(call)),
    "softmax": lambda call: _node("Softmax", _operand(call), axis=_axis(call)),
    "log_softmax": lambda call: _node("LogSoftmax", _operand(call), axis=_axis(call)),
    **dict.fromkeys(("argmax", "argmin"), _index_of_extreme),
    **dict.fromkeys(("sort", "topk"), _top),
    **dict.fromkeys(("matmul", "mm", "bmm"), "op.MatMul({0}, {1})"),
    **dict.fromkeys(("addmm", "addmv", "baddbmm"), _added_product),
    "gather": lambda call: _node("GatherElements", call[0], call[1], axis=_axis(call)),
    "index_select": lambda call: _node("Gather", call[0], _index_vector(call), axis=_axis(call)),
    "index_add": _index_add,
    **dict.fromkeys(("scatter", "scatter_add", "scatter_reduce"), _scatter),
    "layer_norm": _layer_norm,
    "cross_entropy": _cross_entropy,
    "conv2d": lambda call: _windowed(call, "Conv", group=call.attributes["groups"]),
    **dict.fromkeys(("max_pool2d", "avg_pool2d"), _pool),
}
