"""Each op as a call of PyTorch's Python API, whose names and attributes the programs share."""

from strain.call import Call, Row, Unsupported, literal

DTYPES = {
    "f16": "torch.float16",
    "bf16": "torch.bfloat16",
    "f32": "torch.float32",
    "f64": "torch.float64",
    "i32": "torch.int32",
    "i64": "torch.int64",
    "u8": "torch.uint8",
    "bool": "torch.bool",
}

_ELEMENTWISE = """neg abs floor ceil round sign exp expm1 log log1p sqrt rsqrt reciprocal sin cos
    atan tanh sigmoid erf add sub mul eq ne lt le gt ge div floor_divide remainder fmod pow clamp"""
_IN_EVERY_FORM = f"""{_ELEMENTWISE} tril triu cumsum addmm addmv baddbmm index_add scatter
    scatter_add scatter_reduce""".split()
_WITH_OUT = """cat stack minimum maximum where sum prod mean amax amin var logsumexp softmax
    log_softmax argmax argmin matmul mm bmm gather index_select""".split()
_FUNCTIONS = """reshape transpose permute narrow select squeeze unsqueeze chunk diagonal clone flip
    roll relu masked_fill sort topk""".split()
_FUNCTIONAL = "gelu layer_norm cross_entropy conv2d max_pool2d avg_pool2d".split()

# A call leaves these out, as a user would.
_DEFAULTS = {
    "alpha": "1",
    "approximate": '"none"',
    "beta": "1",
    "ceil_mode": "False",
    "count_include_pad": "True",
    "descending": "False",
    "dilation": "1",
    "groups": "1",
    "ignore_index": "-100",
    "include_self": "True",
    "keepdim": "False",
    "label_smoothing": "0",
    "largest": "True",
    "padding": "0",
    "rounding_mode": '"none"',
    "sorted": "True",
    "unbiased": "True",
}
_LISTS = ("shape", "dims", "normalized_shape")
_NUMBER_OPERANDS = ("other", "exponent", "value")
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
    if call.op in ("sum", "prod", "mean", "var") and "dim" not in words:
        needs_dim = "keepdim" in words or call.out is not None
        if needs_dim and call.op == "prod":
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
    if call.op == "layer_norm":
        arguments.insert(1, words.pop("normalized_shape"))
    arguments += [words.pop(key) for key in _NUMBER_OPERANDS if key in words]
    if call.out is not None:
        words["out"] = call.out.name
    return arguments + [f"{key}={text}" for key, text in words.items()]


def _function(call: Call) -> str:
    home = "torch.nn.functional" if call.op in _FUNCTIONAL else "torch"
    return f"{home}.{call.op}({', '.join(_arguments(call))})"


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
    **dict.fromkeys(_IN_EVERY_FORM + _WITH_OUT + _FUNCTIONS + _FUNCTIONAL, _function),
    "view": "{0}.view({shape})",
    "expand": "{0}.expand({shape})",
    "slice": _slice,
    "unfold": "{0}.unfold({dimension}, {size}, {step})",
    "as_strided": _as_strided,
    "detach": "{0}.detach()",
    "contiguous": "{0}.contiguous()",
    "to": "{0}.to({dtype})",
}
IN_PLACE_OPS: dict[str, Row] = dict.fromkeys(
    [*_IN_EVERY_FORM, "copy", "fill", "relu", "masked_fill"], _in_place
)
OUT_OPS: dict[str, Row] = dict.fromkeys([*_IN_EVERY_FORM, *_WITH_OUT, "gelu"], _function)
