"""How PyTorch's dispatcher ops become lines: directly, or by way of other ops.

An op that is in neither table is traced through PyTorch's own decomposition of it.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

import torch

from strain.checking.recorder import Recorder, Untraceable, dtype_name


class Names(Protocol):
    lines: Recorder

    def name(self, value: Any, dtype: Any = None) -> str:
        """Of a tensor, or of a new one of `dtype` that holds a number."""

    def depends(self, tensor: Any) -> bool: ...


Arguments = Mapping[str, Any]
# It gets the call's arguments by name, and its real result. It gives the names of the results.
Rule = Callable[[Names, Arguments, Any], str | Sequence[str]]


def _attribute(value: Any) -> Any:
    return (
        dtype_name(str(value).removeprefix("torch.")) if isinstance(value, torch.dtype) else value
    )


def line_rule(op: str, operands: str = "self", attributes: str = "", number: str = "") -> Rule:
    """Attributes keep their names. The operand `number` becomes an attribute if it is a number."""

    def rule(names: Names, given: Arguments, result: Any) -> str | Sequence[str]:
        values = {key: _attribute(given.get(key)) for key in attributes.split()}
        tensors = []
        for key in operands.split():
            if key == number and not isinstance(given[key], torch.Tensor):
                values[key] = given[key]
            elif given.get(key) is not None:
                tensors.append(names.name(given[key], getattr(result, "dtype", None)))
        if op not in ("sort", "topk", "cummax", "cummin", "max", "min"):
            return names.lines.emit(op, *tensors, **values)
        both = [names.lines.fresh(), names.lines.fresh() + "_indices"]
        names.lines.add(both, op, *tensors, **values)
        return both

    return rule


def _reshape(names: Names, given: Arguments, result: Any) -> str:
    return names.lines.reshape(names.name(given["self"]), result.shape)


def _convert(names: Names, given: Arguments, result: Any) -> str:
    op = "clone" if result.dtype == given["self"].dtype else "to"
    return names.lines.emit(
        op, names.name(given["self"]), dtype=_attribute(result.dtype) if op == "to" else None
    )


def _cat(names: Names, given: Arguments, result: Any) -> str:
    # PyTorch passes over an empty vector, whatever the others' shapes are.
    tensors = [each for each in given["tensors"] if each.dim() == result.dim()]
    return names.lines.cat([names.name(each) for each in tensors], given["dim"])


def _layer_norm(names: Names, given: Arguments, result: Any) -> list[str]:
    x, weight, bias = given["input"], given["weight"], given["bias"]
    plain = weight is not None and all(
        each is None or each.dtype == x.dtype for each in (weight, bias)
    )
    operands = [each for each in ((x, weight, bias) if plain else (x,)) if each is not None]
    shape = list(given["normalized_shape"])
    y = names.lines.emit(
        "layer_norm", *map(names.name, operands), normalized_shape=shape, eps=given["eps"]
    )
    for op, other in (("mul", weight), ("add", bias)):
        if other is not None and not plain:
            y = names.lines.emit(op, y, names.name(other))
    return [names.lines.emit("to", y, dtype=_attribute(result[0].dtype))]


def _convolution(names: Names, given: Arguments, result: Any) -> str:
    kind = "conv_transpose" if given["transposed"] else "conv"
    windows = "stride padding dilation groups" + (" output_padding" if given["transposed"] else "")
    rule = line_rule(f"{kind}{given['weight'].dim() - 2}d", "input weight bias", windows)
    return str(rule(names, given, result))


def _pool(op: str, attributes: str) -> Rule:
    def rule(names: Names, given: Arguments, result: Any) -> list[str]:
        if given.get("divisor_override") is not None:
            raise Untraceable("calls avg_pool2d with divisor_override")
        values = {key: given[key] for key in attributes.split() if given[key] != []}
        return [names.lines.emit(op, names.name(given["self"]), **values)]

    return rule


def _places(names: Names, given: Arguments) -> tuple[str, list[int]]:
    picks: list[tuple[str, Sequence[int]] | None] = []
    for index in given["indices"]:
        if index is not None and index.dtype == torch.bool:
            if names.depends(index):
                raise Untraceable(
                    "indexes by a mask of its inputs", "Use torch.where or masked_fill"
                )
            picks += [(names.name(each), each.shape) for each in index.nonzero(as_tuple=True)]
        else:
            picks.append(None if index is None else (names.name(index), index.shape))
    return names.lines.positions(given["self"].shape, picks)


def _index(names: Names, given: Arguments, result: Any) -> str:
    x = given["self"]
    return names.lines.take(names.name(x), x.numel(), _places(names, given)[0], result.shape)


def _index_put(names: Names, given: Arguments, result: Any) -> str:
    x, (mask, *others), values = given["self"], given["indices"], given["values"]
    if not others and mask.dtype == torch.bool and values.numel() == 1 and not given["accumulate"]:
        spread = names.lines.reshape(names.name(mask), [*mask.shape, *[1] * (x.dim() - mask.dim())])
        return names.lines.emit(
            "where", spread, names.lines.reshape(names.name(values), []), names.name(x)
        )
    op = "scatter_add" if given["accumulate"] else "scatter"
    return names.lines.put(names.name(x), x.shape, _places(names, given), names.name(values), op)


def _scatter(names: Names, given: Arguments, result: Any) -> str | Sequence[str]:
    if "reduce" in given:
        raise Untraceable("calls scatter with reduce=", "Use scatter_reduce")
    return line_rule("scatter", "self index src", "dim value")(names, given, result)


def _var(names: Names, given: Arguments, result: Any) -> str:
    correction = 1 if given["correction"] is None else given["correction"]
    if correction != int(correction):
        raise Untraceable("calls var with a fractional correction")
    options = {"dim": given["dim"], "keepdim": given["keepdim"], "correction": int(correction)}
    return names.lines.emit("var", names.name(given["self"]), **options)


def _clamp(names: Names, given: Arguments, result: Any) -> str:
    y = names.name(given["self"])
    for key, op in (("min", "maximum"), ("max", "minimum")):
        if isinstance(given.get(key), torch.Tensor):
            y = names.lines.emit(op, y, names.name(given[key]))
        elif given.get(key) is not None:
            y = names.lines.emit("clamp", y, **{key: given[key]})
    return y


def _masked_fill(names: Names, given: Arguments, result: Any) -> str:
    x, mask, value = names.name(given["self"]), names.name(given["mask"]), given["value"]
    if not isinstance(value, torch.Tensor):
        return names.lines.emit("masked_fill", x, mask, value=value)
    return names.lines.emit(
        "where", mask, names.lines.emit("to", names.name(value), dtype=_attribute(result.dtype)), x
    )


_UNARY = """neg abs relu floor ceil sign exp expm1 log log1p sqrt rsqrt reciprocal sin cos atan tanh
    sigmoid erf erfc clone detach trunc exp2 log2 log10 asin acos sinh cosh asinh acosh atanh isnan
    isinf logical_not bitwise_not"""
_BINARY = """mul eq ne lt le gt ge floor_divide remainder fmod bitwise_and bitwise_or bitwise_xor
    bitwise_left_shift bitwise_right_shift"""
_PAIRS = "minimum maximum fmin fmax atan2 hypot logical_and logical_or logical_xor"
_RESHAPES = "view _unsafe_view _reshape_alias squeeze unsqueeze alias lift_fresh"

RULES: dict[str, Rule] = {
    **{op: line_rule(op) for op in _UNARY.split()},
    **{op: line_rule(op, "self other", number="other") for op in _BINARY.split()},
    **{op: line_rule(op, "self other", "alpha", "other") for op in ("add", "sub")},
    **{op: line_rule(op, "self other") for op in _PAIRS.split()},
    **{op: line_rule(op, "self", "dim") for op in ("logcumsumexp", "cummax", "cummin")},
    "__lshift__": line_rule("bitwise_left_shift", "self other", number="other"),
    "__rshift__": line_rule("bitwise_right_shift", "self other", number="other"),
    "cumprod": line_rule("cumprod", "self", "dim dtype"),
    **{op: line_rule(op, "self", "dim keepdim dtype") for op in ("sum", "mean", "prod")},
    **{
        op: line_rule(op, "self", "dim keepdim")
        for op in ("amax", "amin", "argmax", "argmin", "logsumexp")
    },
    **{op: line_rule(op, "self", "diagonal") for op in ("tril", "triu")},
    **{op: line_rule(op, "self index", "dim") for op in ("gather", "index_select")},
    **{op: line_rule("matmul", "self mat2 vec tensor") for op in ("mm", "bmm", "mv", "dot")},
    **dict.fromkeys(_RESHAPES.split(), _reshape),
    **dict.fromkeys(("clamp", "clamp_min", "clamp_max"), _clamp),
    "round.default": line_rule("round"),
    "gelu": line_rule("gelu", "self", "approximate"),
    "div": line_rule("div", "self other", "rounding_mode", "other"),
    "pow": line_rule("pow", "self exponent", number="exponent"),
    "where": line_rule("where", "condition self other"),
    "masked_fill": _masked_fill,
    "_to_copy": _convert,
    "expand": lambda names, given, result: names.lines.emit(
        "expand", names.name(given["self"]), shape=list(result.shape)
    ),
    "transpose": line_rule("transpose", "self", "dim0 dim1"),
    "permute": line_rule("permute", "self", "dims"),
    "slice": line_rule("slice", "self", "dim start end step"),
    "select": line_rule("select", "self", "dim index"),
    "diagonal": line_rule("diagonal", "self", "offset dim1 dim2"),
    "unfold": line_rule("unfold", "self", "dimension size step"),
    "flip": line_rule("flip", "self", "dims"),
    "roll": line_rule("roll", "self", "shifts dims"),
    "cat": _cat,
    "var.correction": _var,
    "cumsum": line_rule("cumsum", "self", "dim dtype"),
    "sort": line_rule("sort", "self", "dim descending stable"),
    "topk": line_rule("topk", "self", "k dim largest sorted"),
    "_softmax": line_rule("softmax", "self", "dim"),
    "_log_softmax": line_rule("log_softmax", "self", "dim"),
    "_safe_softmax": line_rule("softmax", "self", "dim dtype"),
    "addmm": line_rule("addmm", "self mat1 mat2", "beta alpha"),
    "addmv": line_rule("addmv", "self mat vec", "beta alpha"),
    "baddbmm": line_rule("baddbmm", "self batch1 batch2", "beta alpha"),
    "index_add": line_rule("index_add", "self index source", "dim alpha"),
    "scatter": _scatter,
    "scatter_add": line_rule("scatter_add", "self index src", "dim"),
    "scatter_reduce": line_rule("scatter_reduce", "self index src", "dim reduce include_self"),
    "index": _index,
    "index_put": _index_put,
    "native_layer_norm": _layer_norm,
    "convolution": _convolution,
    "max_pool2d_with_indices": _pool("max_pool2d", "kernel_size stride padding dilation ceil_mode"),
    "avg_pool2d": _pool("avg_pool2d", "kernel_size stride padding ceil_mode count_include_pad"),
}


def _extreme(values: Any, indices: Any) -> Callable[..., Any]:
    def rule(x: Any, dim: int, keepdim: bool = False) -> Any:
        return values(x, dim, keepdim), indices(x, dim, keepdim)

    return rule


def _parts(x: Any, sizes: Sequence[int], dim: int = 0) -> list[Any]:
    starts = [0]
    for size in sizes:
        starts.append(starts[-1] + size)
    return [x.narrow(dim, start, size) for start, size in zip(starts, sizes, strict=False)]


def _split(x: Any, size: int, dim: int = 0) -> list[Any]:
    length = x.shape[dim]
    return _parts(x, [min(size, length - at) for at in range(0, length, size or 1)] or [0], dim)


def _count(x: Any, dim: Any = None, keepdim: bool = False) -> Any:
    return x.ne(0).sum(dim, keepdim=keepdim)


def _norm(
    x: Any, order: float = 2, dim: Any = None, keepdim: bool = False, dtype: Any = None
) -> Any:
    x = x.to(dtype or x.dtype)
    if math.isinf(order):
        return (torch.amax if order > 0 else torch.amin)(x.abs(), dim or (), keepdim)
    # PyTorch sums the powers of a half in f32.
    total = (
        x.to(torch.promote_types(x.dtype, torch.float32)).abs().pow(order).sum(dim, keepdim=keepdim)
    )
    return (total.sqrt() if order == 2 else total.pow(1 / order)).to(x.dtype)


def _one_hot(index: Any, num_classes: int = -1) -> Any:
    if num_classes < 0:
        raise Untraceable("calls one_hot without num_classes", "Give it that number")
    return (index[..., None] == torch.arange(num_classes, device=index.device)).long()


def _var_mean(x: Any, dim: Any = None, *, correction: Any = None, keepdim: bool = False) -> Any:
    return torch.var(x, dim, correction=correction, keepdim=keepdim), x.mean(dim, keepdim=keepdim)


def _group_norm(x: Any, weight: Any, bias: Any, *sizes: Any) -> Any:
    batch, channels, area, groups, eps = sizes
    grouped = x.reshape(batch, groups, channels // groups * area)
    y, mean, scale = torch.native_layer_norm(grouped, grouped.shape[2:], None, None, eps)
    y = y.reshape(batch, channels, area)
    y = y if weight is None else y * weight[:, None]
    return (y if bias is None else y + bias[:, None]).reshape(x.shape), mean, scale


def _repeat(x: Any, repeats: Sequence[int]) -> Any:
    shape = [1] * (len(repeats) - x.dim()) + list(x.shape)
    pairs = list(zip(repeats, shape, strict=True))
    spread = x.reshape([each for size in shape for each in (1, size)])
    return (
        spread.expand([each for pair in pairs for each in pair])
        .clone()
        .reshape([a * b for a, b in pairs])
    )


# These run while the trace goes on.
COMPOSITES: dict[str, Callable[..., Any]] = {
    "t": lambda x: x.transpose(0, -1),
    "rsub": lambda x, other, alpha=1: x * -alpha + other,
    "silu": lambda x: x * x.sigmoid(),
    "tan": lambda x: x.sin() / x.cos(),
    "xlogy": lambda x, y: x * torch.where(x == 0, 1, torch.as_tensor(y)).log(),
    "max.default": torch.amax,
    "min.default": torch.amin,
    "max.dim": _extreme(torch.amax, torch.argmax),
    "min.dim": _extreme(torch.amin, torch.argmin),
    "any": lambda *given, **options: _count(*given, **options) > 0,
    "all": lambda x, *given, **options: _count(x == 0, *given, **options) == 0,
    "std.correction": lambda *given, **options: _var_mean(*given, **options)[0].sqrt(),
    "var_mean.correction": _var_mean,
    "linalg_vector_norm": _norm,
    "stack": lambda tensors, dim=0: torch.cat([each.unsqueeze(dim) for each in tensors], dim),
    "unbind": lambda x, dim=0: [x.select(dim, at) for at in range(x.shape[dim])],
    "split.Tensor": _split,
    "unsafe_split": _split,
    "split_with_sizes": _parts,
    "repeat": _repeat,
    "native_group_norm": _group_norm,
    "embedding": lambda table, index, padding=-1, *_: (
        table[index]
        if padding < 0
        else torch.where((index == padding)[..., None], table[index].detach(), table[index])
    ),
    "fill": lambda x, value: torch.empty_like(x).copy_(torch.as_tensor(value, dtype=x.dtype)),
    "zero": torch.zeros_like,
}

# These stand in for functions of the Python API, which look at values on their way to an op.
FUNCTIONS: dict[Any, Callable[..., Any]] = {torch.nn.functional.one_hot: _one_hot}
