"""How NumPy's functions become lines: directly, or by way of other functions."""

import math
import string
from collections.abc import Callable
from typing import Any

import numpy as np

from strain.checking.numpy_symbol import TRACE, convert, name_of, real
from strain.checking.recorder import Untraceable

# It gets the real result and then the call's arguments, and gives the name of the result.
Rule = Callable[..., str]


def _elementwise(op: str, number: str = "") -> Rule:
    def rule(result: Any, *operands: Any, dtype: Any = None) -> str:
        compares = result.dtype.kind == "b"
        computed = np.result_type(*real(operands)) if compares else result.dtype
        if number and type(operands[1]) in (int, float) and computed.kind != "b":
            return TRACE.lines.emit(op, name_of(operands[0], computed), **{number: operands[1]})
        return TRACE.lines.emit(op, *(name_of(each, computed) for each in operands))

    return rule


def _reduction(op: str) -> Rule:
    def rule(result: Any, a: Any, axis: Any = None, dtype: Any = None, **options: Any) -> str:
        if options.keys() - {"keepdims", "ddof"}:
            raise TypeError(*options)
        x = name_of(a, None if op.startswith("arg") else result.dtype)
        correction = options.get("ddof", 0) if op == "var" else None
        y = TRACE.lines.emit(op, x, dim=axis, correction=correction)
        return TRACE.lines.reshape(_as(result, y), result.shape)

    return rule


def _as(result: Any, name: str) -> str:
    """The model sums all integers in i64."""
    return TRACE.lines.emit("to", name, dtype="i32") if result.dtype == np.int32 else name


def _cumsum(result: Any, a: Any, axis: int | None = None, dtype: Any = None) -> str:
    x = TRACE.lines.reshape(name_of(a, result.dtype), result.shape)
    return _as(result, TRACE.lines.emit("cumsum", x, dim=axis or 0))


def _where(result: Any, condition: Any, x: Any, y: Any) -> str:
    return TRACE.lines.emit(
        "where", name_of(condition, bool), name_of(x, result.dtype), name_of(y, result.dtype)
    )


def _take_along_axis(result: Any, array: Any, indices: Any, axis: int = -1) -> str:
    index = TRACE.lines.emit("expand", name_of(indices, np.int64), shape=result.shape)
    shape = list(result.shape)
    shape[axis] = array.shape[axis]
    return TRACE.lines.emit(
        "gather", TRACE.lines.emit("expand", name_of(array), shape=shape), index, dim=axis
    )


def _copy(result: Any, a: Any, dtype: Any = None, order: Any = None) -> str:
    return TRACE.lines.emit("clone", name_of(a, result.dtype))


_UNARY = "exp expm1 log log1p sqrt reciprocal sin cos tanh floor ceil sign"
_RENAMED = {"negative": "neg", "absolute": "abs", "fabs": "abs", "arctan": "atan", "rint": "round"}
_BINARY = {
    "add": "add",
    "subtract": "sub",
    "multiply": "mul",
    "divide": "div",
    "floor_divide": "floor_divide",
    "remainder": "remainder",
    "fmod": "fmod",
    "equal": "eq",
    "not_equal": "ne",
    "less": "lt",
    "less_equal": "le",
    "greater": "gt",
    "greater_equal": "ge",
}
_REDUCTIONS = {"max": "amax", "min": "amin"} | {
    op: op for op in ("sum", "mean", "prod", "var", "amax", "amin", "argmax", "argmin")
}

RULES: dict[Any, Rule] = {
    **{getattr(np, op): _elementwise(op) for op in _UNARY.split()},
    **{getattr(np, name): _elementwise(op) for name, op in _RENAMED.items()},
    **{getattr(np, name): _elementwise(op, "other") for name, op in _BINARY.items()},
    **{getattr(np, op): _elementwise(op) for op in ("minimum", "maximum", "matmul")},
    **{getattr(np, name): _reduction(op) for name, op in _REDUCTIONS.items()},
    np.power: _elementwise("pow", "exponent"),
    np.cumsum: _cumsum,
    np.where: _where,
    np.take_along_axis: _take_along_axis,
    np.sort: lambda result, a, axis=-1: TRACE.lines.emit("sort", name_of(a), dim=axis),
    np.copy: _copy,
    convert: _copy,
}

_MOVES = """reshape transpose swapaxes moveaxis squeeze expand_dims ravel broadcast_to diagonal
    flip roll repeat tile tril triu diag split array_split concatenate stack hstack vstack
    pad take"""
# Each only moves the elements of its first argument, and may add zeros.
MOVES = {getattr(np, name) for name in _MOVES.split()} | {np.lib.stride_tricks.sliding_window_view}
_LIKES = "zeros_like ones_like empty_like full_like shape ndim size result_type"
TAKE_NO_VALUES = {getattr(np, name) for name in _LIKES.split()}


def _einsum(subscripts: str, *operands: Any, optimize: Any = False) -> Any:
    inputs, arrow, output = subscripts.replace(" ", "").partition("->")
    spare = "".join(letter for letter in string.ascii_letters if letter not in subscripts)
    words = inputs.split(",")
    extra = [
        each.ndim - len(word.replace("...", "")) for word, each in zip(words, operands, strict=True)
    ]
    if not arrow:
        output = "..." + "".join(
            sorted(c for c in set(inputs) if c.isalpha() and inputs.count(c) == 1)
        )
    words = [
        word.replace("...", spare[len(spare) - n :]) for word, n in zip(words, extra, strict=True)
    ]
    output = output.replace("...", spare[len(spare) - max(extra) :])
    letters = [*output, *sorted(set("".join(words)) - set(output))]
    product = None
    for word, operand in zip(words, operands, strict=True):
        if len(set(word)) < len(word):
            raise Untraceable("calls einsum with a letter twice in one operand")
        ordered = operand.transpose([word.index(letter) for letter in letters if letter in word])
        factor = ordered[tuple(slice(None) if letter in word else None for letter in letters)]
        product = factor if product is None else product * factor
    summed = tuple(range(len(output), len(letters)))
    return np.sum(product, summed) if summed else product


def _dot(a: Any, b: Any) -> Any:
    if np.ndim(b) > 2:
        raise Untraceable("calls dot on over two dims", "Use matmul")
    return a * b if 0 in (np.ndim(a), np.ndim(b)) else a @ b


def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    if ord is not None and (ord != 2 or not (isinstance(axis, int) or x.ndim == 1)):
        raise Untraceable(f"calls norm with ord={ord}")
    return np.sqrt(np.sum(x * x, axis, keepdims=keepdims))


def _clip(a: Any, a_min: Any = None, a_max: Any = None, **bounds: Any) -> Any:
    low, high = bounds.get("min", a_min), bounds.get("max", a_max)
    a = a if low is None else np.maximum(a, low)
    return a if high is None else np.minimum(a, high)


def _of_bools(name: str, rule: Callable[..., Any]) -> Callable[..., Any]:
    def checked(*operands: Any) -> Any:
        if np.result_type(*real(operands)).kind != "b":
            raise Untraceable(f"calls {name} on integers")
        return rule(*operands)

    return checked


def _along_first(function: Any) -> Callable[..., Any]:
    return lambda array, axis=0, **options: function(array, axis, **options)


# These run while the trace goes on.
COMPOSITES: dict[Any, Callable[..., Any]] = {
    np.square: lambda x: x * x,
    np.positive: np.copy,
    np.exp2: lambda x: np.exp(x * math.log(2)),
    np.log2: lambda x: np.log(x) / math.log(2),
    np.log10: lambda x: np.log(x) / math.log(10),
    np.tan: lambda x: np.sin(x) / np.cos(x),
    np.sinh: lambda x: (np.expm1(x) - np.expm1(-x)) / 2,
    np.cosh: lambda x: (np.exp(x) + np.exp(-x)) / 2,
    np.logaddexp: lambda x, y: np.maximum(x, y) + np.log1p(np.exp(-np.abs(x - y))),
    np.round: lambda x, decimals=0: (
        np.rint(x * 10**decimals) / 10**decimals if decimals else np.rint(x)
    ),
    np.isnan: lambda x: ~(x <= math.inf),
    np.isinf: lambda x: np.abs(x) == math.inf,
    np.isfinite: lambda x: np.abs(x) < math.inf,
    np.logical_not: lambda x: x.astype(bool) == np.False_,
    np.logical_and: lambda x, y: np.minimum(x.astype(bool), y.astype(bool)),
    np.logical_or: lambda x, y: np.maximum(x.astype(bool), y.astype(bool)),
    np.invert: _of_bools("invert", np.logical_not),
    np.bitwise_and: _of_bools("bitwise_and", np.minimum),
    np.bitwise_or: _of_bools("bitwise_or", np.maximum),
    np.bitwise_xor: _of_bools("bitwise_xor", np.not_equal),
    np.any: lambda x, axis=None, **options: np.sum(x.astype(bool), axis, **options) > 0,
    np.all: lambda x, axis=None, **options: np.sum(~x.astype(bool), axis, **options) == 0,
    np.std: lambda *given, **options: np.sqrt(np.var(*given, **options)),
    np.clip: _clip,
    np.dot: _dot,
    np.outer: lambda a, b: np.ravel(a)[:, None] * np.ravel(b),
    np.einsum: _einsum,
    np.linalg.norm: _norm,
    np.add.reduce: _along_first(np.sum),
    np.maximum.reduce: _along_first(np.max),
    np.minimum.reduce: _along_first(np.min),
    np.add.accumulate: _along_first(np.cumsum),
}
