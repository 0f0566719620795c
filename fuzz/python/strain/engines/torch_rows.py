"""Each op as a call of PyTorch's Python API, whose names and attributes the programs share."""

from collections.abc import Sequence

from strain.call import Call, Operand, Row, Unsupported, literal

DTYPES = {
    "f16": "torch.float16",
    "bf16": "torch.bfloat16",
    "f32": "torch.float32",
    "f64": "torch.float64",
    "i32": "torch.int32",
    "i64": "torch.int64",
    "u8": "torch.uint8",
    "bool": "torch.bool",
    "i8": "torch.int8",
    "i16": "torch.int16",
    "f8e4m3": "torch.float8_e4m3fn",
    "f8e5m2": "torch.float8_e5m2",
}

ROPE = """

def rope(x, offset, base, interleaved):
    wide = torch.promote_types(x.dtype, torch.float32)
    length, pairs = x.shape[-2], x.shape[-1] // 2
    frequencies = base ** (torch.arange(pairs, dtype=wide, device=x.device) / -pairs)
    places = torch.arange(offset, offset + length, dtype=wide, device=x.device)
    angles = places[:, None] * frequencies
    cos, sin = angles.cos().to(x.dtype), angles.sin().to(x.dtype)
    a, b = (x[..., 0::2], x[..., 1::2]) if interleaved else x.chunk(2, -1)
    turned = (a * cos - b * sin, a * sin + b * cos)
    return torch.stack(turned, -1).flatten(-2) if interleaved else torch.cat(turned, -1)"""

_ELEMENTWISE = """neg abs floor ceil round trunc frac sign square exp exp2 expm1 log log2 log10
    log1p sqrt rsqrt reciprocal sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh sigmoid
    erf erfc nan_to_num add sub mul eq ne lt le gt ge div floor_divide remainder fmod pow clamp clip
    atan2 hypot copysign ldexp lerp addcmul addcdiv logical_not logical_and logical_or logical_xor
    bitwise_not bitwise_and bitwise_or bitwise_xor bitwise_left_shift bitwise_right_shift"""
_IN_EVERY_FORM = f"""{_ELEMENTWISE} tril triu cumsum cumprod addmm addmv baddbmm index_add scatter
    scatter_add scatter_reduce""".split()
_WITH_OUT = """cat stack minimum maximum fmin fmax logaddexp where sum prod mean amax amin var std
    any all vector_norm logsumexp logcumsumexp softmax log_softmax argmax argmin matmul mm bmm
    gather index_select""".split()
_FUNCTIONS = """reshape transpose permute narrow select squeeze unsqueeze chunk diagonal clone flip
    roll relu masked_fill sort topk isnan isinf isfinite max min cummax cummin count_nonzero
    embedding masked_select nonzero searchsorted zeros ones full eye arange linspace""".split()
_ACTIVATIONS = "silu mish leaky_relu elu selu hardtanh hardsigmoid hardswish".split()
_FUNCTIONAL = (
    _ACTIVATIONS
    + """gelu softplus logsigmoid glu layer_norm rms_norm
    cross_entropy linear pad conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d
    max_pool2d avg_pool2d adaptive_avg_pool2d adaptive_max_pool2d
    scaled_dot_product_attention""".split()
)
_LINALG = "vector_norm solve solve_triangular inv det cholesky qr eigh".split()

# A call leaves these out, as a user would.
_DEFAULTS = {
    "alpha": "1",
    "approximate": '"none"',
    "beta": "1",
    "ceil_mode": "False",
    "count_include_pad": "True",
    "descending": "False",
    "dilation": "1",
    "enable_gqa": "False",
    "groups": "1",
    "ignore_index": "-100",
    "include_self": "True",
    "is_causal": "False",
    "keepdim": "False",
    "label_smoothing": "0",
    "largest": "True",
    "output_padding": "0",
    "padding": "0",
    "padding_idx": "-1",
    "rounding_mode": '"none"',
    "sorted": "True",
    "unbiased": "True",
}
_LISTS = ("shape", "dims", "normalized_shape", "pad")
# These follow the tensors, in this order.
_POSITIONAL = "other exponent weight shape fill_value n m start end step steps".split()
_TAKES_DIM_FIRST = (
    "gather",
    "index_select",
    "index_add",
    "scatter",
    "scatter_add",
    "scatter_reduce",
)


def _attributes(call: Call) -> dict[str, str]:
    words = {}
    for key, value in call.attributes.items():
        is_one = isinstance(value, list) and len(value) == 1 and key not in _LISTS
        text = DTYPES[value] if key == "dtype" else literal(value[0] if is_one else value)
        if _DEFAULTS.get(key) != text:
            words[key] = text
    if "correction" in words:
        words.pop("unbiased", None)
    words.pop("count", None)
    if call.op in ("sum", "prod", "mean", "var", "std", "any", "all") and "dim" not in words:
        needs_dim = "keepdim" in words or (call.out is not None and call.op not in ("any", "all"))
        if needs_dim and call.op in ("prod", "any", "all"):
            raise Unsupported("it needs a dim")
        if needs_dim:
            words["dim"] = "None"
    return words


def _arguments(call: Call) -> list[str]:
    words = _attributes(call)
    arguments = [each.name for each in call.operands]
    if call.op in ("cat", "stack"):
        arguments = [f"[{', '.join(arguments)}]"]
    if call.op in _TAKES_DIM_FIRST:
        arguments.insert(1, words.pop("dim"))
    for key in {"normalized_shape", "num_groups"} & words.keys():
        arguments.insert(1, words.pop(key))
    if call.op in ("fill", "masked_fill", "scatter") and "value" in words:
        arguments.append(words.pop("value"))
    if call.op not in ("narrow", "reshape"):
        arguments += [words.pop(key) for key in _POSITIONAL if key in words]
    if call.out is not None:
        words["out"] = call.out.name
    return arguments + [f"{key}={text}" for key, text in words.items()]


def _function(call: Call) -> str:
    home = "torch.linalg" if call.op in _LINALG else "torch"
    home = "torch.nn.functional" if call.op in _FUNCTIONAL else home
    return f"{home}.{call.op}({', '.join(_arguments(call))})"


def _activation_in_place(call: Call) -> str:
    return f"{_function(call)[:-1]}, inplace=True)"


def _subscripts(call: Call, indices: Sequence[Operand]) -> list[str]:
    return [*["None"] * call.attributes["dim"], *map(str, indices)]


def _index(call: Call) -> str:
    return f"{call[0]}[{', '.join(_subscripts(call, call.operands[1:])).replace('None', ':')}]"


def _index_put(call: Call) -> str:
    name = "index_put_" if call.form == "in_place" else "index_put"
    indices = ", ".join(_subscripts(call, call.operands[1:-1]))
    accumulates = call.attributes["accumulate"]
    return f"torch.ops.aten.{name}({call[0]}, [{indices}], {call[-1]}, {accumulates})"


def _batch_norm(call: Call) -> str:
    training = len(call.operands) == 3
    pattern = "{0}, None, None, {1}, {2}, training=True" if training else "{0}, {3}, {4}, {1}, {2}"
    return call.fill(f"torch.nn.functional.batch_norm({pattern}, eps={{eps}})", DTYPES)


def _interpolate(call: Call) -> str:
    size, mode = call.attributes["size"], call.attributes["mode"].replace("_", "-")
    corners = ", align_corners=True" if call.attributes["align_corners"] else ""
    sizes = size[0] if len(size) == 1 else size
    return f'torch.nn.functional.interpolate({call[0]}, {sizes}, mode="{mode}"{corners})'


def _rope(call: Call) -> str:
    if not call.results:
        raise Unsupported("PyTorch has no rope of its own that could refuse this")
    return call.fill("rope({0}, {offset}, {base}, {interleaved})", DTYPES)


def _in_place(call: Call) -> str:
    first, *rest = _arguments(call)
    return f"{first}.{call.op}_({', '.join(rest)})"


def _slice(call: Call) -> str:
    ends = (literal(call.attributes.get(key)) for key in ("dim", "start", "end", "step"))
    return f"torch.ops.aten.slice({call[0]}, {', '.join(ends)})"


def _as_strided(call: Call) -> str:
    offset = ", {storage_offset}" if "storage_offset" in call.attributes else ""
    return call.fill("{0}.as_strided({shape}, {stride}" + offset + ")", DTYPES)


OPS: dict[str, Row] = {
    **dict.fromkeys(_IN_EVERY_FORM + _WITH_OUT + _FUNCTIONS + _FUNCTIONAL + _LINALG, _function),
    # That of `torch.nn.functional` refuses a group of one element.
    "group_norm": _function,
    "view": "{0}.view({shape})",
    "expand": "{0}.expand({shape})",
    "slice": _slice,
    "unfold": "{0}.unfold({dimension}, {size}, {step})",
    "as_strided": _as_strided,
    "detach": "{0}.detach()",
    "contiguous": "{0}.contiguous()",
    "to": "{0}.to({dtype})",
    "repeat": "{0}.repeat({repeats})",
    "index": _index,
    "index_put": _index_put,
    "batch_norm": _batch_norm,
    "interpolate": _interpolate,
    "rope": _rope,
    "svd": "torch.linalg.svd({0}, full_matrices=False)",
}
IN_PLACE_OPS: dict[str, Row] = {
    **dict.fromkeys([*_IN_EVERY_FORM, "copy", "fill", "relu", "masked_fill"], _in_place),
    **dict.fromkeys(_ACTIVATIONS, _activation_in_place),
    "index_put": _index_put,
}
OUT_OPS: dict[str, Row] = dict.fromkeys([*_IN_EVERY_FORM, *_WITH_OUT, "gelu"], _function)
